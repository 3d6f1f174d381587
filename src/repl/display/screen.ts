import { clipped } from "../../terminal/style.ts";

export interface TerminalOutput {
  columns: number;
  rows: number;
  write(text: string): unknown;
}

/** What is drawn below the scrollback, and replaced at every refresh. */
export interface Frame {
  lines: string[];
  /** Without one, the cursor rests after the last line. */
  cursor?: { row: number; column: number };
}

/** tmux tells of a new size at most every 250 ms, and meanwhile has a width that we do not know. */
const SETTLE_MS = 300;

/**
 * Ordinary scrollback with a live frame under it: the line being edited, or the spinner and the
 * paragraph still arriving. The frame always fits the window, since what scrolls off cannot be erased.
 */
export class Screen {
  #frame: () => Frame = () => ({ lines: [] });
  /** The widths of the frame's lines, up to the cursor and with a character under it. */
  #drawn: number[] = [];
  /** Blank rows above the frame, which keep its last row in place after a resize, until more is printed. */
  #padding = 0;
  /** While the window is being resized: what has been printed meanwhile. */
  #resizing: { withheld: string; timer: Timer } | undefined;
  #afterGap = true;

  constructor(private readonly output: TerminalOutput) {}

  get rows(): number {
    return this.output.rows || 24;
  }

  get #columns(): number {
    return this.output.columns || 80;
  }

  /** Makes `frame` the live one, until the result is disposed of and the one before it returns. */
  show(frame: () => Frame): Disposable {
    const previous = this.#frame;
    this.#frame = frame;
    this.refresh();
    return {
      [Symbol.dispose]: () => {
        this.#frame = previous;
        this.refresh();
      },
    };
  }

  /** Adds lines to the scrollback. They must already be safe for a terminal. */
  print(lines: readonly string[]): void {
    if (lines.length === 0) return;
    this.#afterGap = lines.at(-1) === "";
    this.#draw(`${lines.join("\n")}\n`);
  }

  /** One blank line, however often it is asked for. */
  gap(): void {
    if (!this.#afterGap) this.print([""]);
  }

  refresh(): void {
    this.#draw("");
  }

  /** Holds all output back until the window has kept its size for a moment. */
  resized(): void {
    clearTimeout(this.#resizing?.timer);
    this.#resizing = { withheld: this.#resizing?.withheld ?? "", timer: setTimeout(() => this.#settle(), SETTLE_MS) };
  }

  clear(): void {
    this.#drawn = [];
    this.#draw("\x1b[H\x1b[2J");
  }

  /** A window that shrinks folds the frame upwards. Without the padding, each resize would leave it nearer the top. */
  #settle(): void {
    const { withheld } = this.#resizing!;
    this.#resizing = undefined;
    this.#padding = Math.max(0, this.#drawnRows - 1 - this.#fitted(this.#frame()).cursor.row);
    this.#draw(withheld);
  }

  #draw(scrollback: string): void {
    if (this.#resizing) {
      this.#resizing.withheld += scrollback;
      return;
    }
    if (scrollback) this.#padding = 0;
    const erase = this.#erase();
    const { lines, cursor } = this.#fitted(this.#frame(), this.#padding);
    const widths = lines.map((line) => Bun.stringWidth(line));
    this.#drawn = [...widths.slice(0, cursor.row), Math.min(cursor.column + 1, widths[cursor.row] ?? 0)];
    const place = `${up(lines.length - 1 - cursor.row)}\x1b[${cursor.column + 1}G`;
    this.output.write(erase + scrollback + lines.join("\n") + place);
  }

  /** Counted at the present width, because a window that shrank has folded the lines. */
  get #drawnRows(): number {
    return this.#drawn.reduce((sum, width) => sum + Math.max(1, Math.ceil(width / this.#columns)), 0);
  }

  #erase(): string {
    // The first row is erased by itself: tmux keeps a copy of a screen that is erased from its top corner.
    return `${up(this.#drawnRows - 1)}\r\x1b[K\x1b[C\x1b[J\r`;
  }

  #fitted({ lines: own, cursor }: Frame, padding = 0): Required<Frame> {
    const lines = own.length > 0 ? [...Array<string>(padding).fill(""), ...own] : own;
    const row = cursor ? padding + cursor.row : Math.max(0, lines.length - 1);
    const height = Math.max(1, this.rows - 1);
    const top = Math.max(0, row + 1 - height);
    const visible = lines.slice(top, top + height).map((line) => clipped(line, this.#columns));
    const column = cursor?.column ?? Bun.stringWidth(visible.at(-1) ?? "");
    return { lines: visible, cursor: { row: row - top, column: Math.min(column, this.#columns - 1) } };
  }
}

function up(rows: number): string {
  return rows > 0 ? `\x1b[${rows}A` : "";
}
