/**
 * A model's Markdown, for a terminal. A conforming parser would change what programmers write outside code spans:
 * `__init__.py`, a glob, a Windows path, a list's numbers. So only what is plainly markup is taken for it, a line
 * at a time, and all else stays as written.
 */
import type { LineRenderer } from "./prose.ts";
import { type Style, wrapped } from "./style.ts";

const FENCE = /^( *)((?:[-*+]|\d+[.)]) +)?(`{3,}(?!.*`)|~{3,})(.*)/;
const HEADING = /^ {0,3}#{1,6} +(\S.*)/;
const RULE = /^ {0,3}(?:-{3,}|\*{3,}|_{3,}) *$/;
const LIST_ITEM = /^( *)([-*+]|\d+[.)]) +(.*)/;
const QUOTE = /^( {0,3})>(?: |$)(.*)/;
const TABLE_ROW = /^ *\|/;

const CODE = /(?<!`)(?<ticks>`+)(?!`)(?<code>.+?)(?<!`)\k<ticks>(?!`)/u.source;
/** Scripts without spaces have their markup directly between letters. */
const BEFORE = String.raw`(?<=^|[\s(["'\p{Lo}]|[^\0-\x7f\p{L}\p{N}])`;
const AFTER = String.raw`(?=[.,:;!?)\]"']*(?:$|\s|\p{Lo}|[^\0-\x7f\p{L}\p{N}]))`;
const EMPHASIS = String.raw`(?<mark>\*{1,3}|~~)(?![\s*/\\.,)])(?<inner>(?:\x60[^\x60]*\x60|[^\x60]){1,500}?)(?<![\s*/\\])\k<mark>`;
const LINK = String.raw`!?\[(?<label>[^\[\]]+)\]\((?<target>[^\s()]+)\)`;
const INLINE = new RegExp(`${CODE}|${BEFORE}(?:${EMPHASIS}${AFTER}|${LINK})`, "gu");
const CELL_TOKEN = new RegExp(String.raw`${CODE}|\\\||\||[^|\x60\\]+|.`, "gu");

export class Markdown implements LineRenderer {
  readonly #style: Style;
  #fence: { marker: string; indent: string; language: string } | undefined;
  #table: MarkdownTable | undefined;
  /** Within a list, indented text is prose. Elsewhere it is code. */
  #inList = false;

  constructor(style: Style) {
    this.#style = style;
  }

  add(line: string, whole: boolean): string[] {
    if (!this.#fence && whole && TABLE_ROW.test(line)) {
      (this.#table ??= new MarkdownTable(this.#style)).add(line);
      return [];
    }
    const lines = [...this.end(), ...this.#render(line)];
    const [, indent = "", item = "", marker, info = ""] = FENCE.exec(line) ?? [];
    if (this.#fence) {
      if (this.#closesFence(line)) this.#fence = undefined;
    } else if (marker) this.#fence = { marker, indent: indent + " ".repeat(item.length), language: info.trim() };
    else if (/^ {0,3}\S/.test(line)) this.#inList = LIST_ITEM.test(line) || (this.#inList && line.startsWith(" "));
    return lines;
  }

  preview(line: string, room: number): string[] {
    return [...(this.#table?.lines(room) ?? []), ...(line ? this.#render(line) : [])];
  }

  end(): string[] {
    const lines = this.#table?.lines(Infinity) ?? [];
    this.#table = undefined;
    return lines;
  }

  #closesFence(line: string): boolean {
    const [, indent = "", item, marker, info] = FENCE.exec(line) ?? [];
    const fence = this.#fence!;
    return !item && !info?.trim() && indent.length < fence.indent.length + 4 && !!marker?.startsWith(fence.marker);
  }

  #render(line: string): string[] {
    const style = this.#style;
    const dim = (text: string): string => style.paint("dim", text);
    const prose = (marker: string, text: string): string[] => wrapped(inline(text, style), style.columns, marker);
    if (this.#fence) {
      const { indent, language } = this.#fence;
      if (this.#closesFence(line)) return [indent + dim("└─")];
      const code = line.startsWith(indent) ? line.slice(indent.length) : line;
      return [indent + dim("│ ") + (style.colors ? highlighted(code, language) : code)];
    }

    let match;
    if (!line.trim()) return [""];
    if ((match = FENCE.exec(line))) return [match[1]! + (match[2] ?? "") + dim(`┌─ ${match[4]!.trim()}`.trim())];
    if (line.startsWith("    ") && !this.#inList) return [line];
    if ((match = HEADING.exec(line))) return prose("", match[1]!).map((text) => style.paint("bold", text));
    if (RULE.test(line)) return [dim("─".repeat(Math.min(style.columns, 40)))];
    if ((match = QUOTE.exec(line))) return prose(match[1]! + dim("│ "), match[2]!);
    if ((match = LIST_ITEM.exec(line))) {
      return prose(`  ${match[1]}${style.paint("cyan", match[2]!.replace(/[-*]/, "•"))} `, match[3]!);
    }
    const text = line.trimStart();
    return prose(line.slice(0, -text.length) + (this.#inList && text !== line ? "  " : ""), text);
  }
}

function inline(text: string, style: Style): string {
  return text.replace(INLINE, (written: string, ...rest: unknown[]) => {
    const { code, mark, inner, label, target } = rest.at(-1) as Record<string, string | undefined>;
    if (code) return style.paint("yellow", code);
    if (label) return label === target ? label : `${inline(label, style)} ${style.paint("dim", `(${target})`)}`;
    // Without its marks or its line, struck text would read as if it stood.
    if (mark === "~~") return style.colors ? style.paint("strikethrough", inline(inner!, style)) : written;
    // Single stars around anything but words are pointers or products.
    if (mark === "*" && !/^[\p{L}\p{N} ,.'’!?-]+$/u.test(inner!)) return `*${inline(inner!, style)}*`;
    return style.paint(mark === "*" ? "italic" : "bold", inline(inner!, style));
  });
}

function highlighted(code: string, language: string): string {
  const fence = "~".repeat(code.length + 3);
  const [, line = ""] = Bun.markdown.ansi(`${fence} ${language}\n${code}\n${fence}`, { colors: true }).split("\n");
  return Bun.sliceAnsi(line, "│ ".length);
}

/** Lines that begin with a bar. They are held until the last, since any row can widen a column. */
class MarkdownTable {
  readonly #style: Style;
  readonly #written: string[] = [];
  readonly #rows: string[][] = [];
  readonly #widths: number[] = [];
  /** The cells of the second line, if that is the one of dashes which makes this a table. */
  #alignments: string[] | undefined;

  constructor(style: Style) {
    this.#style = style;
  }

  add(line: string): void {
    const cells = cellsOf(line);
    if (this.#written.push(line) === 2 && cells.every((cell) => /^:?-+:?$/.test(cell))) {
      this.#alignments = cells;
      return;
    }
    const row = cells.map((cell) => inline(cell, this.#style));
    row.forEach((cell, column) => (this.#widths[column] = Math.max(this.#widths[column] ?? 0, Bun.stringWidth(cell))));
    this.#rows.push(row);
  }

  /** With only the last `count` rows of its body. */
  lines(count: number): string[] {
    const style = this.#style;
    if (!this.#alignments) return this.#written.slice(-count);
    const header = this.#rows[0]!.map((cell) => style.paint("bold", cell));
    const body = this.#rows.slice(Math.max(1, this.#rows.length - count));
    const rule = (left: string, joint: string, right: string): string =>
      style.paint("dim", left + this.#widths.map((width) => "─".repeat(width + 2)).join(joint) + right);
    const top = rule("┌", "┬", "┐");
    if (Bun.stringWidth(top) <= style.columns) {
      return [top, this.#row(header), rule("├", "┼", "┤"), ...body.map((row) => this.#row(row)), rule("└", "┴", "┘")];
    }
    // Too wide for the window, so each cell gets a line, after its heading.
    const labelled = (cell: string, column: number): string => (header[column] ? `${header[column]}: ${cell}` : cell);
    const records = body.length > 0 ? body.map((row) => row.map(labelled)) : [header];
    return records.flatMap((cells) => [...cells.flatMap((cell) => wrapped(cell, style.columns)), ""]);
  }

  #row(cells: string[]): string {
    const bar = this.#style.paint("dim", "│");
    const padded = this.#widths.map((width, column) => {
      const cell = cells[column] ?? "";
      const gap = " ".repeat(width - Bun.stringWidth(cell));
      return /^-+:$/.test(this.#alignments?.[column] ?? "") ? gap + cell : cell + gap;
    });
    return `${bar} ${padded.join(` ${bar} `)} ${bar}`;
  }
}

/** A bar within a code span divides nothing. */
function cellsOf(row: string): string[] {
  const cells = [""];
  for (const [token] of row.trim().slice(1).matchAll(CELL_TOKEN)) {
    if (token === "|") cells.push("");
    else cells[cells.length - 1] += token.replaceAll("\\|", "|");
  }
  if (cells.length > 1 && cells.at(-1) === "") cells.pop();
  return cells.map((cell) => cell.trim());
}
