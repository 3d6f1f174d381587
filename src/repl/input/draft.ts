import { withoutTabs } from "../../terminal/style.ts";
import { literal } from "./paste.ts";

const graphemes = new Intl.Segmenter();

/** The text being edited. The cursor moves by what a person sees as one character. */
export class Draft {
  text = "";
  cursor = 0;

  get before(): string {
    return this.text.slice(0, this.cursor);
  }

  set(text: string): void {
    this.text = text;
    this.cursor = text.length;
  }

  insert(text: string): void {
    this.text = this.before + text + this.text.slice(this.cursor);
    this.cursor += text.length;
  }

  /** Removes and returns what lies between the cursor and `position`. */
  cutTo(position: number): string {
    const start = Math.min(this.cursor, position);
    const end = Math.max(this.cursor, position);
    const cut = this.text.slice(start, end);
    this.text = this.text.slice(0, start) + this.text.slice(end);
    this.cursor = start;
    return cut;
  }

  get left(): number {
    return graphemes.segment(this.text).containing(this.cursor - 1)?.index ?? 0;
  }

  get right(): number {
    const next = graphemes.segment(this.text).containing(this.cursor);
    return next ? next.index + next.segment.length : this.cursor;
  }

  get wordLeft(): number {
    const trimmed = this.before.trimEnd();
    return Math.max(trimmed.lastIndexOf(" "), trimmed.lastIndexOf("\n"), trimmed.lastIndexOf("\t")) + 1;
  }

  get wordRight(): number {
    return this.cursor + /^\s*\S*/.exec(this.text.slice(this.cursor))![0].length;
  }

  get lineStart(): number {
    return this.before.lastIndexOf("\n") + 1;
  }

  get lineEnd(): number {
    const end = this.text.indexOf("\n", this.cursor);
    return end < 0 ? this.text.length : end;
  }

  /** Moves a line up or down, keeping the column. False when there is no such line. */
  moveLine(direction: -1 | 1): boolean {
    const target = direction < 0 ? this.lineStart - 1 : this.lineEnd + 1;
    if (target < 0 || target > this.text.length) return false;
    const column = this.cursor - this.lineStart;
    this.cursor = target;
    const position = Math.min(this.lineStart + column, this.lineEnd);
    this.cursor = graphemes.segment(this.text).containing(position)?.index ?? position;
    return true;
  }

  /** Folds the text into rows of `width` columns, and finds the cursor among them. */
  layout(width: number): { rows: string[]; row: number; column: number } {
    const rows: string[] = [];
    let row = 0;
    let column = 0;
    let offset = 0;
    for (const line of literal(this.text).split("\n")) {
      const at = this.cursor - offset;
      offset += line.length + 1;
      if (at >= 0 && at <= line.length) {
        // Folded with the character under the cursor, which decides whether that starts a new row.
        const under = literal(this.text.slice(this.cursor, this.right)).replace(/^\s?$/, " ");
        const upToCursor = fold(line.slice(0, at) + under, width);
        row = rows.length + upToCursor.length - 1;
        column = Bun.stringWidth(upToCursor.at(-1)!) - Bun.stringWidth(under);
      }
      for (const piece of fold(line, width)) rows.push(piece);
      if (row === rows.length) rows.push("");
    }
    return { rows, row, column };
  }
}

function fold(line: string, width: number): string[] {
  const text = withoutTabs(line);
  if (Bun.stringWidth(text) <= width) return [text];
  return Bun.wrapAnsi(text, width, { hard: true, wordWrap: false, trim: false }).split("\n");
}
