/**
 * A model's Markdown, for a terminal. A conforming parser would change what programmers write outside code spans:
 * `__init__.py`, a glob, a Windows path, a list's numbers. So only what is plainly markup is taken for it, a line
 * at a time, and all else stays as written.
 */
import { padded, type Style, widest, wrapped } from "../../terminal/style.ts";
import type { LineRenderer } from "./prose.ts";

const FENCE = /^( *)((?:[-*+]|\d+[.)]) +)?(`{3,}(?!.*`)|~{3,})(.*)/;
const HEADING = /^ {0,3}#{1,6} +(\S.*)/;
const RULE = /^ {0,3}([-*_])(?: ?\1){2,} *$/;
const LIST_ITEM = /^( *)([-*+]|\d+[.)]) +(.*)/;
const QUOTE = /^ {0,3}>(?: |$)/;
const TABLE_ROW = /^ *\|/;

const CODE = /(?<!`)(?<ticks>`+)(?!`)(?<code>.+?)(?<!`)\k<ticks>(?!`)/u.source;
/** Scripts without spaces have their markup directly between letters. */
const BEFORE = String.raw`(?<=^|[\s(["'\p{Lo}]|[^\0-\x7f\p{L}\p{N}])`;
const AFTER = String.raw`(?=[-']\p{L}|[.,:;!?)\]"']*(?:$|\s|\p{Lo}|[^\0-\x7f\p{L}\p{N}]))`;
const EMPHASIS = String.raw`(?<mark>\*{2,3}|~~|(?<!["'])\*(?!\.))(?![\s*/\\,)])(?<inner>(?:\x60[^\x60]*\x60|(?!\k<mark>)[^\x60]){1,500}?)(?<![\s*/\\])\k<mark>`;
const LINK = String.raw`!?\[(?<label>[^\[\]]+)\]\((?<target>(?:[^\s()]|\([^\s()]*\))+)\)`;
const INLINE = new RegExp(`${CODE}|${BEFORE}(?:${EMPHASIS}${AFTER}|${LINK})`, "gu");
const CELL_TOKEN = new RegExp(String.raw`${CODE}|\\\||\||<br ?/?>|[^|\x60\\<]+|.`, "gu");

const MIN_CELL_COLUMNS = 12;
const MIN_QUOTE_COLUMNS = 10;

export class Markdown implements LineRenderer {
  #fence: { marker: string; indent: string; language: string } | undefined;
  /** The table or the quotation that the last line was part of. */
  #block: MarkdownTable | Quotation | undefined;
  /** Within a list, indented text is prose. Elsewhere it is code. */
  #inList = false;

  constructor(private readonly style: Style) {}

  add(line: string, whole: boolean): string[] {
    const Block = this.#findBlockKind(line, whole);
    if (Block) {
      const ended = this.#block instanceof Block ? [] : this.end();
      return [...ended, ...(this.#block ??= new Block(this.style)).add(line, whole)];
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
    if (!this.#fence && QUOTE.test(line)) {
      return (this.#block instanceof Quotation ? this.#block : new Quotation(this.style)).preview(line, room);
    }
    return [...(this.#block?.preview("", room) ?? []), ...(line ? this.#render(line) : [])];
  }

  end(): string[] {
    const lines = this.#block?.end() ?? [];
    this.#block = undefined;
    return lines;
  }

  #findBlockKind(line: string, whole: boolean): typeof Quotation | typeof MarkdownTable | undefined {
    if (this.#fence) return undefined;
    if (QUOTE.test(line)) return Quotation;
    return whole && TABLE_ROW.test(line) ? MarkdownTable : undefined;
  }

  #closesFence(line: string): boolean {
    const [, indent = "", item, marker, info] = FENCE.exec(line) ?? [];
    const fence = this.#fence!;
    return !item && !info?.trim() && indent.length < fence.indent.length + 4 && !!marker?.startsWith(fence.marker);
  }

  #render(line: string): string[] {
    const style = this.style;
    const dim = (text: string): string => style.paint("dim", text);
    const prose = (marker: string, text: string): string[] => wrapped(inline(text, style), style.columns, marker);
    /** A list is set in, and so is all that belongs to its items. */
    const inset = (indent: string): string => (indent && this.#inList ? `  ${indent}` : indent);
    if (this.#fence) {
      const { indent, language } = this.#fence;
      if (this.#closesFence(line)) return [inset(indent) + dim("└─")];
      const code = line.startsWith(indent) ? line.slice(indent.length) : line;
      return [inset(indent) + dim("│ ") + (style.colors ? highlighted(code, language) : code)];
    }

    if (!line.trim()) return [""];
    const fence = FENCE.exec(line);
    if (fence) return [inset(fence[1]! + (fence[2] ?? "")) + dim(`┌─ ${fence[4]!.trim()}`.trim())];
    if (line.startsWith("    ") && !this.#inList) return [line];
    const heading = HEADING.exec(line);
    if (heading) return prose("", heading[1]!).map((text) => style.paint("bold", text));
    if (RULE.test(line)) return [dim("─".repeat(Math.min(style.columns, 40)))];
    const item = LIST_ITEM.exec(line);
    if (item) return prose(`  ${item[1]}${style.paint("cyan", item[2]!.replace(/[-*]/, "•"))} `, item[3]!);
    const text = line.trimStart();
    return prose(inset(line.slice(0, -text.length)), text);
  }
}

function inline(text: string, style: Style): string {
  return text.replace(INLINE, (written: string, ...rest: unknown[]) => {
    const { code, mark, inner, label, target } = rest.at(-1) as Record<string, string | undefined>;
    if (code) return style.paint("yellow", code.replace(/^ (`.*|.*`) $/, "$1"));
    if (label && target) {
      const repeats = bareAddress(label) === bareAddress(target);
      return repeats ? target : `${inline(label, style)} ${style.paint("dim", `(${target})`)}`;
    }
    // Without its marks or its line, struck text would read as if it stood.
    if (mark === "~~") return style.colors ? style.paint("strikethrough", inline(inner!, style)) : written;
    // Single stars around anything but words are pointers or products.
    if (mark === "*" && !/^[\p{L}\p{N} ,.'’!?-]+$/u.test(inner!)) return `*${inline(inner!, style)}*`;
    return style.paint(mark === "*" ? "italic" : "bold", inline(inner!, style));
  });
}

function bareAddress(text: string): string {
  return text.replace(/^`?(?:https?:\/\/|mailto:)?|\/?`?$/g, "");
}

function highlighted(code: string, language: string): string {
  const fence = "~".repeat(code.length + 3);
  const [, line = ""] = Bun.markdown.ansi(`${fence} ${language}\n${code}\n${fence}`, { colors: true }).split("\n");
  return Bun.sliceAnsi(line, "│ ".length);
}

/** Lines that begin with `>`, which hold Markdown of their own. */
class Quotation implements LineRenderer {
  readonly #bar: string;
  /** Unset where the window has no room for one more level. */
  readonly #content: Markdown | undefined;

  constructor(style: Style) {
    this.#bar = style.paint("dim", "│ ");
    if (style.columns > MIN_QUOTE_COLUMNS) this.#content = new Markdown({ ...style, columns: style.columns - 2 });
  }

  add(line: string, whole: boolean): string[] {
    return this.#barred(this.#content?.add(line.replace(QUOTE, ""), whole)) ?? [line];
  }

  preview(line: string, room: number): string[] {
    return this.#barred(this.#content?.preview(line.replace(QUOTE, ""), room)) ?? [];
  }

  end(): string[] {
    return this.#barred(this.#content?.end()) ?? [];
  }

  #barred(lines: string[] | undefined): string[] | undefined {
    return lines?.map((line) => this.#bar + line);
  }
}

/** Lines that begin with a bar. They are held until the last, since any row can widen a column. */
class MarkdownTable implements LineRenderer {
  readonly #written: string[] = [];
  readonly #rows: string[][] = [];
  /** For each column, the width of its longest line, and of its longest word. */
  readonly #columns: { line: number; word: number }[] = [];
  /** The cells of the second line, if that is the one of dashes which makes this a table. */
  #alignments: string[] | undefined;

  constructor(private readonly style: Style) {}

  add(line: string): string[] {
    const cells = splitCells(line, this.#alignments?.length ?? 0);
    if (this.#written.push(line) === 2 && cells.every((cell) => /^:?-+:?$/.test(cell))) {
      this.#alignments = cells;
      return [];
    }
    const row = cells.map((cell) => inline(cell, this.style));
    row.forEach((cell, index) => {
      const column = (this.#columns[index] ??= { line: 0, word: 0 });
      column.line = Math.max(column.line, widest(cell.split("\n")));
      column.word = Math.max(column.word, widest(cell.split(/\s|(?=\p{Lo})/u)));
    });
    this.#rows.push(row);
    return [];
  }

  preview(_line: string, room: number): string[] {
    const style = this.style;
    if (!this.#alignments) return this.#written.slice(-room);
    const header = this.#rows[0]!.map((cell) => style.paint("bold", cell));
    const body = this.#rows.slice(Math.max(1, this.#rows.length - room));
    const widths = this.#widths();
    if (!widths) {
      // Too wide for the window, so each cell gets a line, after its heading.
      const labelled = (cell: string, index: number): string => (header[index] ? `${header[index]}: ${cell}` : cell);
      const records = body.length > 0 ? body.map((row) => row.map(labelled)) : [header];
      return records.flatMap((cells) => [...cells.flatMap((cell) => wrapped(cell, style.columns)), ""]);
    }
    const rule = (left: string, joint: string, right: string): string =>
      style.paint("dim", left + widths.map((width) => "─".repeat(width + 2)).join(joint) + right);
    const rows = body.map((row) => this.#rowLines(row, widths));
    // Where a row takes several lines, only a rule shows where the next begins.
    const between = rows.some((lines) => lines.length > 1) ? [rule("├", "┼", "┤")] : [];
    return [
      rule("┌", "┬", "┐"),
      ...this.#rowLines(header, widths),
      rule("├", "┼", "┤"),
      ...rows.flatMap((lines, index) => (index > 0 ? [...between, ...lines] : lines)),
      rule("└", "┴", "┘"),
    ];
  }

  end(): string[] {
    return this.preview("", Infinity);
  }

  /** Narrows the widest columns until the table fits, unless that would split a word or leave a mere strip. */
  #widths(): number[] | undefined {
    const room = this.style.columns - 3 * this.#columns.length - 1;
    const longest = Math.max(MIN_CELL_COLUMNS, ...this.#columns.map(({ line }) => line));
    for (let limit = Math.min(room, longest); limit >= MIN_CELL_COLUMNS; limit--) {
      const widths = this.#columns.map(({ line, word }) => Math.max(word, Math.min(line, limit)));
      if (widths.reduce((sum, width) => sum + width) <= room) return widths;
    }
    return undefined;
  }

  #rowLines(row: string[], widths: number[]): string[] {
    const bar = this.style.paint("dim", "│");
    const cells = widths.map((width, index) => wrapped(row[index] ?? "", width));
    return Array.from({ length: Math.max(...cells.map((lines) => lines.length)) }, (_, line) => {
      const filled = cells.map((lines, index) => {
        const align = /^-+:$/.test(this.#alignments?.[index] ?? "") ? "right" : "left";
        return padded(lines[line] ?? "", widths[index]!, align);
      });
      return `${bar} ${filled.join(` ${bar} `)} ${bar}`;
    });
  }
}

/** A bar within a code span divides nothing, unless only that gives the row its `expected` cells. */
function splitCells(row: string, expected: number): string[] {
  const content = row.trim().replace(/^\||(?<!\\)\|$/g, "");
  const cells = [""];
  for (const [token] of content.matchAll(CELL_TOKEN)) {
    if (token === "|") cells.push("");
    else cells[cells.length - 1] += /^<br ?\/?>$/.test(token) ? "\n" : token;
  }
  const atEveryBar = content.split(/(?<!\\)\|/);
  const chosen = cells.length < expected && atEveryBar.length === expected ? atEveryBar : cells;
  return chosen.map((cell) => cell.replaceAll("\\|", "|").trim());
}
