import { emitKeypressEvents, type Interface, type Key as NodeKey } from "node:readline";
import type { ReadStream } from "node:tty";
import { pause } from "../../core/time-limit.ts";
import type { TerminalOutput } from "../display/screen.ts";
import { inert } from "./paste.ts";

/** `name` is as in `left`, `ctrl-a` or `alt-return`. Typed and pasted text is named `text`. */
export interface Key {
  name: string;
  text: string;
}

const TYPING_PAUSE_MS = 1500;
/** Esc is a key of its own if nothing follows it this soon. */
const ESCAPE_MS = 100;

/** The terminal's keys. Only the latest listener hears them, and they wait while there is none. */
export class Keyboard implements Disposable {
  readonly #listeners: ((key: Key) => void)[] = [];
  /** Typed ahead, for the next prompt. */
  backlog: Key[] = [];
  #paste: string | undefined;
  #lastKeyAt = 0;
  /** What may still come of an answer that was taken at its first key. */
  #rest: string | undefined;

  constructor(
    private readonly input: ReadStream,
    private readonly output: TerminalOutput,
  ) {
    emitKeypressEvents(input, { escapeCodeTimeout: ESCAPE_MS } as unknown as Interface);
    input.on("keypress", (_text: unknown, key: NodeKey) => this.#decode(key));
    this.#capture(true);
  }

  listen(listener: (key: Key) => void): Disposable {
    this.#listeners.push(listener);
    return { [Symbol.dispose]: () => void this.#listeners.splice(this.#listeners.indexOf(listener), 1) };
  }

  /** Resolves once the user is not in the middle of typing a line ahead, or the signal has aborted. */
  async pauseInTyping(signal: AbortSignal): Promise<void> {
    while (this.backlog.at(-1)?.text && !signal.aborted) {
      const left = this.#lastKeyAt + TYPING_PAUSE_MS - performance.now();
      if (left <= 0) return;
      await pause(left, signal);
    }
  }

  /** Drops the keys that follow at once, as far as they spell `rest`, and the Enter that ends them. */
  discardRest(rest: string): void {
    this.#rest = rest;
    this.#lastKeyAt = performance.now();
  }

  /** Gives the terminal back as it was found, for as long as `action` blocks. */
  lend<T>(action: () => T): T {
    this.#capture(false);
    try {
      return action();
    } finally {
      this.#capture(true);
    }
  }

  [Symbol.dispose](): void {
    this.#capture(false);
  }

  #capture(on: boolean): void {
    this.input.setRawMode(on);
    // Bracketed paste: the terminal marks where a paste starts and ends.
    this.output.write(on ? "\x1b[?2004h" : "\x1b[?2004l");
    if (on) this.input.resume();
    else this.input.pause();
  }

  #decode({ name = "", sequence = "", ctrl, meta }: NodeKey): void {
    if (name === "paste-start") this.#paste = "";
    else if (name === "paste-end") {
      this.#send({ name: "text", text: inert(this.#paste ?? "") });
      this.#paste = undefined;
    } else if (this.#paste !== undefined) this.#paste += sequence;
    else if (name === "escape") this.#send({ name, text: "" });
    else if (/^\P{Cc}+$/u.test(sequence)) this.#send({ name: "text", text: sequence });
    else this.#send({ name: `${ctrl ? "ctrl-" : ""}${meta ? "alt-" : ""}${name}`, text: "" });
  }

  #send(key: Key): void {
    const rest = performance.now() - this.#lastKeyAt < TYPING_PAUSE_MS ? this.#rest : undefined;
    this.#lastKeyAt = performance.now();
    this.#rest = key.text && rest?.startsWith(key.text.toLowerCase()) ? rest.slice(key.text.length) : undefined;
    if (this.#rest !== undefined || (rest !== undefined && key.name === "return")) return;
    const listener = this.#listeners.at(-1);
    if (listener) listener(key);
    else this.backlog.push(key);
  }
}
