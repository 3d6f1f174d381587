import { printable } from "../../core/printable.ts";
import { type Style, withoutTabs, wrapped } from "../../terminal/style.ts";

/** Turns lines of text into lines for the terminal. */
export interface LineRenderer {
  /** Takes a line, or a piece of a very long one, and gives the lines that are final now. */
  add(line: string, whole: boolean): string[];
  /** What it holds back and then the unfinished `line`, of which the last `room` lines are enough. */
  preview(line: string, room: number): string[];
  /** Gives up what it holds back. */
  end(): string[];
}

/** The bar tells thinking from the answer where there is no colour. */
export function thinking(style: Style): LineRenderer {
  const add = (line: string): string[] =>
    line.trim() ? wrapped(line, style.columns - 2).map((row) => style.paint("dim", `┊ ${row}`)) : [];
  return { add, preview: add, end: () => [] };
}

/** A longer line settles in pieces, so that no frame takes longer than the one before. */
const PIECE_LENGTH = 4000;

/**
 * Text that is rendered while it streams. A line goes to the scrollback once it has ended.
 * Until then it is drawn afresh, so that a half-written `**` corrects itself.
 */
export class Prose {
  #unsettled = "";
  #midLine = false;
  /** Blank lines become one, which waits for the next text. */
  #last: "nothing" | "text" | "gap" = "nothing";

  constructor(private readonly renderer: LineRenderer) {}

  push(text: string): void {
    this.#unsettled += text;
  }

  /** Gives the lines that are final, and the last `room` of those that may still change. */
  take(room: number): { settled: string[]; open: string[] } {
    const lines = this.#unsettled.split("\n").map(cutIntoPieces);
    this.#unsettled = lines.at(-1)!.pop()!;
    const settled = lines.flatMap((pieces, index) => {
      const ended = index < lines.length - 1;
      const whole = ended && pieces.length === 1 && !this.#midLine;
      this.#midLine = !ended && (this.#midLine || pieces.length > 0);
      return this.#spaced(pieces.flatMap((piece) => this.renderer.add(shown(piece), whole)));
    });
    const open = this.renderer.preview(shown(this.#unsettled), room);
    return { settled, open: (this.#last === "gap" && open.length > 0 ? ["", ...open] : open).slice(-room) };
  }

  /** All the lines that have not yet settled. */
  end(): string[] {
    if (this.#unsettled && !this.#unsettled.endsWith("\n")) this.push("\n");
    return [...this.take(1).settled, ...this.#spaced(this.renderer.end())];
  }

  #spaced(lines: string[]): string[] {
    return lines.flatMap((line) => {
      if (!line) {
        if (this.#last === "text") this.#last = "gap";
        return [];
      }
      const spaced = this.#last === "gap" ? ["", line] : [line];
      this.#last = "text";
      return spaced;
    });
  }
}

/** Cuts after a space where there is one, and never within a character. */
function cutIntoPieces(line: string): string[] {
  const pieces: string[] = [];
  let start = 0;
  while (line.length - start > PIECE_LENGTH) {
    const longest = line.slice(start, start + PIECE_LENGTH).replace(/[\ud800-\udbff]$/, "");
    const piece = longest.slice(0, longest.lastIndexOf(" ") + 1) || longest;
    pieces.push(piece);
    start += piece.length;
  }
  return [...pieces, line.slice(start)];
}

function shown(text: string): string {
  return withoutTabs(printable(text));
}
