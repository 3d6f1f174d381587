import { CursorxError } from "../core/errors.ts";

/** Room for a prompt as large as the proxy takes, which print mode echoes on one line. */
export const MAX_LINE_BYTES = 128 * 1024 * 1024;

const NEWLINE = 10;
const RETURN = 13;
const BYTE_ORDER_MARK = 0xfeff;

/**
 * Splits UTF-8 bytes into lines, in time linear in the input: only the new chunk is searched, an
 * unfinished line is joined once, and only whole lines are decoded, so no character is cut in two.
 * Line endings, byte-order marks and empty lines are dropped.
 */
export class LineSplitter {
  #unfinished: Buffer[] = [];
  #unfinishedBytes = 0;
  readonly #maxLineBytes: number;

  constructor(maxLineBytes = MAX_LINE_BYTES) {
    this.#maxLineBytes = maxLineBytes;
  }

  /** The lines that this chunk completes. It keeps a view of the rest, and throws once a line is too long. */
  push(chunk: Uint8Array): string[] {
    const bytes = Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length);
    const lines: string[] = [];
    // No line inside a piece of this size can be too long, which spares measuring each one.
    const step = this.#maxLineBytes;
    for (let at = 0; at < bytes.length; at += step) this.#split(bytes.subarray(at, at + step), lines);
    return lines;
  }

  /** The last line, if the input ended without a newline. */
  end(): string[] {
    const lines: string[] = [];
    this.#finishLine(lines);
    return lines;
  }

  #split(bytes: Buffer, lines: string[]): void {
    const first = bytes.indexOf(NEWLINE);
    if (first < 0) return this.#keep(bytes);

    let start = 0;
    if (this.#unfinishedBytes > 0) {
      this.#keep(bytes.subarray(0, first));
      this.#finishLine(lines);
      start = first + 1;
    }
    // One decoding for all the whole lines costs less than one for each.
    const end = bytes.lastIndexOf(NEWLINE) + 1;
    const text = bytes.toString("utf8", start, end);
    for (let from = 0, to; (to = text.indexOf("\n", from)) >= 0; from = to + 1) addLine(lines, text, from, to);
    if (end < bytes.length) this.#keep(bytes.subarray(end));
  }

  #keep(bytes: Buffer): void {
    this.#unfinished.push(bytes);
    this.#unfinishedBytes += bytes.length;
    if (this.#unfinishedBytes > this.#maxLineBytes) {
      throw new CursorxError("protocol", `A line is longer than the limit of ${this.#maxLineBytes} bytes.`);
    }
  }

  #finishLine(lines: string[]): void {
    const text = Buffer.concat(this.#unfinished, this.#unfinishedBytes).toString();
    this.#unfinished = [];
    this.#unfinishedBytes = 0;
    addLine(lines, text, 0, text.length);
  }
}

/** A stream's lines, in one batch for each chunk, since awaiting every line would cost more than splitting it. */
export async function* readLines(stream: AsyncIterable<Uint8Array>, maxLineBytes?: number): AsyncGenerator<string[]> {
  const splitter = new LineSplitter(maxLineBytes);
  for await (const chunk of stream) {
    const lines = splitter.push(chunk);
    if (lines.length > 0) yield lines;
  }
  const last = splitter.end();
  if (last.length > 0) yield last;
}

function addLine(lines: string[], text: string, from: number, to: number): void {
  if (text.charCodeAt(from) === BYTE_ORDER_MARK) from++;
  if (text.charCodeAt(to - 1) === RETURN) to--;
  if (from < to) lines.push(text.slice(from, to));
}
