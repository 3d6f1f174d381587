import { styleText } from "node:util";
import type { Env } from "../core/folders.ts";

export type Tone = "bold" | "dim" | "italic" | "strikethrough" | "red" | "green" | "yellow" | "cyan";

/** How text is drawn on one stream. */
export interface Style {
  readonly colors: boolean;
  /** The present width, or `Infinity` when the stream is no terminal. */
  readonly columns: number;
  paint(tone: Tone, text: string): string;
}

export function createStyle(stream: { isTTY?: boolean; columns?: number }, env: Env): Style {
  const colors = Boolean(stream.isTTY) && !env.NO_COLOR && env.TERM !== "dumb";
  return {
    colors,
    get columns() {
      return stream.isTTY ? stream.columns || 80 : Infinity;
    },
    paint: (tone, text) => (colors && text ? styleText(tone, text, { validateStream: false }) : text),
  };
}

export function withoutTabs(text: string): string {
  return text.replaceAll("\t", "    ");
}

export function clipped(line: string, columns: number): string {
  return Bun.stringWidth(line) > columns ? Bun.sliceAnsi(line, 0, columns, "…") : line;
}

/**
 * Wraps at words. `marker` leads the first line, and the rest are indented under it. A path or URL that is
 * longer than a line is left for the terminal to fold, so that it can be copied and clicked.
 */
export function wrapped(text: string, columns: number, marker = ""): string[] {
  const indent = Bun.stringWidth(marker);
  const room = Math.max(1, columns - indent);
  const rows = (line: string): string[] => {
    const words = Bun.stripANSI(line).match(/[!-~]+/g) ?? [];
    const hard = !words.some((word) => word.length > room && /[/\\]/.test(word));
    return Bun.wrapAnsi(line, room, { hard }).split("\n");
  };
  return withoutTabs(text)
    .split("\n")
    .flatMap((line) => (Bun.stringWidth(line) > room ? rows(line) : [line]))
    .map((line, index) => (index === 0 ? marker : " ".repeat(indent)) + line);
}

/** Wrapped and dim, for what is said on the side. */
export function dimmed(text: string, style: Style, marker?: string): string[] {
  return wrapped(text, style.columns, marker).map((line) => style.paint("dim", line));
}

/** Fills `text` up to `width` columns, with spaces on the side that it is not aligned to. */
export function padded(text: string, width: number, align: "left" | "right" = "left"): string {
  const spaces = " ".repeat(Math.max(0, width - Bun.stringWidth(text)));
  return align === "left" ? text + spaces : spaces + text;
}

export function widest(texts: string[]): number {
  return Math.max(...texts.map((text) => Bun.stringWidth(text)));
}
