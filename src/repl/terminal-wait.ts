import { Stop } from "../control/stop.ts";
import { oneLine } from "../core/printable.ts";
import { Spinner } from "./display/spinner.ts";
import type { TurnView } from "./display/turn-view.ts";
import type { Key, Keyboard } from "./input/keyboard.ts";
import { literal } from "./input/paste.ts";
import type { Terminal } from "./terminal.ts";

export type Progress = Pick<TurnView, "label"> & Partial<Pick<TurnView, "open" | "advance">>;

export interface WaitOptions {
  timeoutSeconds?: number;
  /** What keys do, in place of Ctrl-C and Esc stopping the wait. */
  keys?: Record<string, () => unknown>;
}

/** Covers a wait with a spinner. Meanwhile Ctrl-C or Esc stops it, and other keys are kept for the next prompt. */
export class TerminalWait extends Stop {
  readonly #held = new DisposableStack();
  readonly #keyboard: Keyboard;
  readonly #keys: Record<string, () => unknown>;

  constructor({ screen, keyboard, style }: Terminal, progress: Progress, { timeoutSeconds, keys }: WaitOptions = {}) {
    super(timeoutSeconds);
    this.#keyboard = keyboard;
    this.#keys = keys ?? { "ctrl-c": () => this.interrupt(), escape: () => this.interrupt() };
    // What was typed ahead was meant to follow work that has now been stopped.
    this.signal.addEventListener("abort", () => (keyboard.backlog = []));
    const redraw = (): void => {
      progress.advance?.();
      screen.refresh();
    };
    const spinner = this.#held.use(new Spinner(style, redraw));
    const lines = (): string[] => {
      const typed = oneLine(literal(keyboard.backlog.map((key) => key.text || " ").join("")));
      const label = this.signal.aborted ? "Cancelling" : progress.label;
      return [...(progress.open ?? []), spinner.line(label), ...(typed ? [style.paint("dim", `› ${typed}`)] : [])];
    };
    this.#held.use(screen.show(() => ({ lines: lines() })));
    this.#held.use(keyboard.listen((key) => this.#press(key)));
  }

  /** Does what the key of that name stands for. Returns false if it stands for nothing. */
  obey(name: string): boolean {
    if (!Object.hasOwn(this.#keys, name)) return false;
    this.#keys[name]!();
    return true;
  }

  get active(): boolean {
    return !this.#held.disposed;
  }

  override [Symbol.dispose](): void {
    this.#held.dispose();
    super[Symbol.dispose]();
  }

  #press(key: Key): void {
    const { backlog } = this.#keyboard;
    if (this.obey(key.name)) return;
    if (key.name === "backspace" && backlog.at(-1)?.text) backlog.pop();
    else backlog.push(key);
  }
}
