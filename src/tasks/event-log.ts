/** A task's events, one to a line, in numbered files. The oldest file goes as a new one begins, which bounds the log. */
import { appendFileSync, closeSync, existsSync, openSync, readdirSync, rmSync } from "node:fs";
import { open } from "node:fs/promises";
import { basename, dirname } from "node:path";
import type { AgentEvent } from "../agent/events.ts";
import { errorCodeOf } from "../core/files.ts";
import { truncate } from "../core/printable.ts";
import { LineSplitter } from "../wire/lines.ts";

const LOG_BOUNDS = { fileBytes: 4 * 2 ** 20, files: 4 };
const READ_BYTES = 256 * 1024;
const GAP: AgentEvent = { type: "notice", text: "Earlier events are left out, since the task's log is full." };
const CUT: AgentEvent = { type: "notice", text: "An event was too large for the task's log, and is cut short." };
/** In an event that is too large, each text keeps this share of a file. */
const KEPT_SHARE = 1 / 64;

/** Writes a log. It never throws: a full disk costs the followers their events, and the task goes on. */
export class EventLogWriter implements Disposable {
  #number = -1;
  #file: number | undefined;
  #bytes = 0;

  constructor(
    private readonly prefix: string,
    private readonly bounds = LOG_BOUNDS,
  ) {}

  add(event: AgentEvent): void {
    const { fileBytes } = this.bounds;
    const whole = Buffer.from(`${JSON.stringify(event)}\n`);
    if (whole.length <= fileBytes) return this.#append(whole);
    const kept = fileBytes * KEPT_SHARE;
    const shorten = (_key: string, value: unknown): unknown =>
      typeof value === "string" ? truncate(value, kept) : value;
    const short = Buffer.from(`${JSON.stringify(event, shorten)}\n`);
    if (short.length <= fileBytes) this.#append(short);
    this.add(CUT);
  }

  [Symbol.dispose](): void {
    if (this.#file !== undefined) closeSync(this.#file);
    this.#file = undefined;
  }

  #append(line: Buffer): void {
    try {
      if (this.#file === undefined || this.#bytes + line.length > this.bounds.fileBytes) this.#beginFile();
      appendFileSync(this.#file!, line);
      this.#bytes += line.length;
    } catch {
      // Half a line may have been written, so the next event begins a new file.
      this[Symbol.dispose]();
    }
  }

  #beginFile(): void {
    this[Symbol.dispose]();
    this.#file = openSync(logFile(this.prefix, this.#number + 1), "w", 0o600);
    this.#bytes = 0;
    this.#number++;
    rmSync(logFile(this.prefix, this.#number - this.bounds.files), { force: true });
  }
}

/** Reads a log from its start, while it grows. */
export class EventLogReader {
  #number = 0;
  #offset = 0;
  #splitter = new LineSplitter(Infinity);

  constructor(private readonly prefix: string) {}

  /** Yields the events that have been written since the last call. */
  async *read(): AsyncGenerator<AgentEvent> {
    for (;;) {
      // Once the next file exists, nothing more is written to this one.
      const isWhole = existsSync(logFile(this.prefix, this.#number + 1));
      const chunk = await this.#readChunk();
      if (chunk?.length) {
        for (const line of this.#splitter.push(chunk)) yield* parseEvent(line);
        continue;
      }
      const next = chunk ? (isWhole ? this.#number + 1 : undefined) : this.#findOldest();
      if (next === undefined) return;
      if (!chunk) yield GAP;
      this.#number = next;
      this.#offset = 0;
      this.#splitter = new LineSplitter(Infinity);
    }
  }

  /** Gives `undefined` if the file is not there, either yet or any more. */
  async #readChunk(): Promise<Buffer | undefined> {
    try {
      await using file = await open(logFile(this.prefix, this.#number));
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(READ_BYTES), 0, READ_BYTES, this.#offset);
      this.#offset += bytesRead;
      return buffer.subarray(0, bytesRead);
    } catch (error) {
      if (errorCodeOf(error) === "ENOENT") return undefined;
      throw error;
    }
  }

  /** The number of the oldest file that is left, if that lies beyond the one being read. */
  #findOldest(): number | undefined {
    const names = existsSync(dirname(this.prefix)) ? readdirSync(dirname(this.prefix)) : [];
    const ours = names.filter((name) => name.startsWith(`${basename(this.prefix)}.`) && name.endsWith(".jsonl"));
    const oldest = Math.min(...ours.map((name) => Number(name.split(".").at(-2))));
    return oldest > this.#number && oldest < Infinity ? oldest : undefined;
  }
}

function logFile(prefix: string, number: number): string {
  return `${prefix}.${number}.jsonl`;
}

function parseEvent(line: string): AgentEvent[] {
  try {
    return [JSON.parse(line) as AgentEvent];
  } catch {
    // A power cut has left a line that is no event.
    return [];
  }
}
