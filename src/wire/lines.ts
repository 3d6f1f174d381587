import type { Writable } from "node:stream";
import { CursorxError } from "../core/errors.ts";

/** Room for a prompt as large as the proxy takes, which print mode echoes on one line. */
export const MAX_LINE_BYTES = 128 * 1024 * 1024;

/** A buffer above this size shares its memory with no other, and is worth freeing as soon as it has been decoded. */
const LONG_LINE_BYTES = 1024 * 1024;

const NEWLINE = 10;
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
    let from = 0;
    for (let to; (to = bytes.indexOf(NEWLINE, from)) >= 0; from = to + 1) {
      if (this.#unfinishedBytes > 0) {
        this.#keep(bytes.subarray(from, to));
        this.#finishLine(lines);
      } else {
        // Decoded together, all the lines would become UTF-16 for the sake of one, and parse more slowly.
        addLine(lines, bytes.toString("utf8", from, to));
      }
    }
    if (from < bytes.length) this.#keep(bytes.subarray(from));
  }

  #keep(bytes: Buffer): void {
    this.#unfinished.push(bytes);
    this.#unfinishedBytes += bytes.length;
    if (this.#unfinishedBytes > this.#maxLineBytes) {
      throw new CursorxError("protocol", `A line is longer than the limit of ${this.#maxLineBytes} bytes.`);
    }
  }

  #finishLine(lines: string[]): void {
    const joined = Buffer.concat(this.#unfinished, this.#unfinishedBytes);
    addLine(lines, joined.toString());
    // Freed at once, its pages serve whoever parses the line.
    if (joined.length > LONG_LINE_BYTES) joined.buffer.transfer(0);
    this.#unfinished = [];
    this.#unfinishedBytes = 0;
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

export interface LineWriter {
  /** While the reader lags, it returns a promise that resolves once there is room. It never rejects. */
  write(line: string): Promise<void> | void;
}

/** Writes lines to a stream. Those for a reader that has gone are dropped, and the stream's `error` event says so. */
export function writeLines(stream: Writable): LineWriter {
  return {
    write(line) {
      const taken = Promise.withResolvers<void>();
      return stream.destroyed || stream.write(`${line}\n`, () => taken.resolve()) ? undefined : taken.promise;
    },
  };
}

function addLine(lines: string[], text: string): void {
  const from = text.charCodeAt(0) === BYTE_ORDER_MARK ? 1 : 0;
  const to = text.endsWith("\r") ? text.length - 1 : text.length;
  if (from < to) lines.push(text.slice(from, to));
}
