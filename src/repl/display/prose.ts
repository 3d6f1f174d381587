import { printable } from "../../core/printable.ts";
import { type Style, withoutTabs, wrapped } from "./style.ts";

export type Renderer = (source: string, style: Style) => string[];

const LINK_DEFINITION = /^( {0,3}(?:(?:[-*+>]|\d+[.)]) +)*)(?=\[[^\]]+\]:)/;

export const markdown: Renderer = (source, { colors, columns }) => {
  // Markdown would join a line to the next, and hide one such as `[1]: https://…`. A model means neither.
  const asWritten = (line: string): string => `${line.replace(LINK_DEFINITION, "$1\\")}  `;
  const lines = Array.from(scan(source), ({ line, fenced }) => (fenced || !line.trim() ? line : asWritten(line)));
  const text = Bun.markdown.ansi(lines.join("\n"), { colors, columns });
  return text.trim() ? withoutTabs(text).replace(/\n+$/, "").split("\n") : [];
};

/** The bar tells thinking from the answer where there is no colour. */
export const thinking: Renderer = (source, style) =>
  source.trim() ? wrapped(source.trim(), style.columns - 2).map((line) => style.paint("dim", `┊ ${line}`)) : [];

const FENCE = /^\s*(?:(?:[-*+]|\d+[.)])\s+)?(`{3,}(?!.*`)|~{3,})(.*)/;
const TABLE_AT_END = /(?:^|\n)[ \t]*\|.*\n?$/;

/**
 * Text that is rendered while it streams. A block goes to the scrollback once the next has begun.
 * Until then it is drawn afresh, so that a half-written `**` or table row corrects itself.
 */
export class Prose {
  readonly render: Renderer;
  readonly #style: Style;
  #source = "";
  /** How many lines of the open block have already gone to the scrollback, and at what width. */
  #spilled: { count: number; style: Style } | undefined;

  constructor(render: Renderer, style: Style) {
    this.render = render;
    this.#style = style;
  }

  push(text: string): void {
    this.#source += text;
  }

  /** Gives the lines that are final, and at most `room` that may still change, unless they are a table's. */
  take(room: number): { settled: string[]; open: string[] } {
    const blocks = splitBlocks(this.#source);
    this.#source = blocks.pop()!;
    const settled = blocks.flatMap((block) => {
      const lines = this.#linesOf(block);
      const visible = lines.length > 0 || this.#spilled;
      this.#spilled = undefined;
      return visible ? [...lines, ""] : [];
    });
    const open = this.#linesOf(this.#source);
    if (open.length > room && !TABLE_AT_END.test(this.#source)) {
      const spill = open.splice(0, open.length - room);
      const { count, style } = this.#spilled ?? { count: 0, style: { ...this.#style } };
      this.#spilled = { count: count + spill.length, style };
      return { settled: settled.concat(spill), open };
    }
    return { settled, open };
  }

  /** All the lines that have not yet settled. */
  end(): string[] {
    const { settled, open } = this.take(Infinity);
    return settled.concat(open);
  }

  #linesOf(block: string): string[] {
    return this.render(printable(block), this.#spilled?.style ?? this.#style).slice(this.#spilled?.count);
  }
}

/** Cuts where an unindented line follows a blank one outside a code fence. The last piece is still open. */
function splitBlocks(source: string): string[] {
  const blocks: string[] = [];
  let [start, offset, afterBlank] = [0, 0, false];
  for (const { line, fenced } of scan(source)) {
    if (!fenced && afterBlank && /^\S/.test(line)) {
      blocks.push(source.slice(start, offset));
      start = offset;
    }
    afterBlank = line.trim() === "";
    offset += line.length + 1;
  }
  return [...blocks, source.slice(start)];
}

/** Each line, and whether a code fence was open before it. */
function* scan(source: string): Generator<{ line: string; fenced: boolean }> {
  let fence: string | undefined;
  for (const line of source.split("\n")) {
    yield { line, fenced: fence !== undefined };
    const [, marker, info] = FENCE.exec(line) ?? [];
    if (!fence) fence = marker;
    else if (marker?.startsWith(fence) && !info?.trim()) fence = undefined;
  }
}
