import type { Env } from "../../src/core/folders.ts";
import { until } from "./waiting.ts";

const graphemes = new Intl.Segmenter();
const ESC = "\x1b";
const TOKENS = new RegExp(String.raw`${ESC}\[([\d;?]*)([A-Za-z])|\p{Cc}|\P{Cc}+`, "gu");
const UNFINISHED = new RegExp(String.raw`${ESC}(?:\[[\d;?]*)?$`);

/** How text is drawn. `color` is one of the codes 30 to 37. */
export interface Pen {
  color?: number;
  bold?: boolean;
  dim?: boolean;
}

export interface Cell {
  /** Empty in the second half of a wide character. */
  text: string;
  pen: Pen;
}

/** Enough of a terminal to show what a user would see. It notes every control that it does not know. */
export class VirtualTerminal {
  readonly isTTY = true;
  /** All that was written to it. */
  raw = "";
  strays: string[] = [];
  row = 0;
  column = 0;
  readonly cells: Cell[][] = [[]];
  #pen: Pen = {};
  #unfinished = "";

  constructor(
    public columns = 80,
    public rows = 24,
  ) {}

  /** The scrollback and the window. */
  get text(): string {
    const lines = this.cells.map((line) => Array.from(line, (cell) => cell?.text ?? " ").join(""));
    return lines.join("\n").replace(/ +$/gm, "").trimEnd();
  }

  write(chunk: string): void {
    this.raw += chunk;
    const text = this.#unfinished + chunk;
    this.#unfinished = UNFINISHED.exec(text)?.[0] ?? "";
    const whole = text.slice(0, text.length - this.#unfinished.length);
    for (const [token, count, command] of whole.matchAll(TOKENS)) {
      if (command) this.#obey(command, count!);
      else if (token === "\r") this.column = 0;
      else if (token === "\n") this.#newLine();
      else if (/\p{Cc}/u.test(token)) this.strays.push(token);
      else for (const { segment } of graphemes.segment(token)) this.#put(segment);
    }
  }

  #obey(command: string, count: string): void {
    const top = Math.max(0, this.cells.length - this.rows);
    if (command === "A") this.row = Math.max(top, this.row - Number(count || 1));
    else if (command === "C") this.column++;
    else if (command === "G") this.column = Number(count) - 1;
    else if (command === "H") [this.row, this.column] = [top, 0];
    else if (command === "K" || command === "J") {
      this.cells[this.row]!.splice(this.column);
      if (command === "J") for (const line of this.cells.slice(this.row + 1)) line.length = 0;
    } else if (command === "m") this.#pen = penAfter(this.#pen, Number(count));
    else if (count !== "?2004") this.strays.push(count + command);
  }

  #newLine(): void {
    this.column = 0;
    this.cells[++this.row] ??= [];
  }

  #put(character: string): void {
    const width = Bun.stringWidth(character);
    if (this.column + width > this.columns) this.#newLine();
    for (let cell = 0; cell < width; cell++) {
      this.cells[this.row]![this.column++] = { text: cell === 0 ? character : "", pen: this.#pen };
    }
  }
}

function penAfter(pen: Pen, code: number): Pen {
  if (code >= 30 && code <= 37) return { ...pen, color: code };
  const changes: Record<number, Pen> = {
    1: { bold: true },
    2: { dim: true },
    22: { bold: false, dim: false },
    39: { color: undefined },
  };
  return code === 0 ? {} : { ...pen, ...changes[code] };
}

export const KEY = {
  escape: ESC,
  ctrlC: "\x03",
  ctrlD: "\x04",
  ctrlG: "\x07",
  up: "\x1b[A",
  down: "\x1b[B",
  left: "\x1b[D",
};

export function pasted(text: string): string {
  return `\x1b[200~${text}\x1b[201~`;
}

/** A program in a pseudo-terminal. Disposing of it kills the program. */
export class Pty implements AsyncDisposable {
  readonly screen: VirtualTerminal;
  readonly child: Bun.Subprocess;

  constructor(argv: string[], options: { env: Env; cwd: string; columns?: number; rows?: number }) {
    const screen = (this.screen = new VirtualTerminal(options.columns, options.rows));
    const decoder = new TextDecoder();
    const data = (_: unknown, bytes: Uint8Array): void => screen.write(decoder.decode(bytes, { stream: true }));
    this.child = Bun.spawn(argv, {
      cwd: options.cwd,
      env: { TERM: "xterm-256color", ...options.env },
      terminal: { cols: screen.columns, rows: screen.rows, data },
    });
  }

  type(keys: string): void {
    this.child.terminal!.write(keys);
  }

  /** Waits until the terminal shows `expected`. */
  async sees(expected: string | RegExp): Promise<void> {
    const shows = (text: string): boolean =>
      typeof expected === "string" ? text.includes(expected) : expected.test(text);
    await until(() => shows(this.screen.text)).catch(() => {
      throw new Error(`The terminal never showed ${expected}:\n${this.screen.text}`);
    });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.child.kill("SIGKILL");
    await this.child.exited;
    this.child.terminal!.close();
  }
}
