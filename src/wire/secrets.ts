import { withTimeLimit } from "../core/time-limit.ts";
import { closingQuote } from "./json-limits.ts";

export const REDACTED = "[redacted]";

/** Anything shorter is no credential, and hiding it would only garble the text. */
const SHORTEST_SECRET = 6;
/** How long a line whose text ends as a key begins waits for the next: briefly if a few letters agree, as by chance. */
const CHANCE_WAIT_MS = 100;
const LIKELY_WAIT_MS = 5_000;
const TEXT_FIELD = /"text":\s*"/;

export function isLongEnough(secret: string): boolean {
  return secret.length >= SHORTEST_SECRET;
}

/** The longest go first, since one secret may hold another. */
export function redact(text: string, secrets: readonly string[]): string {
  return secrets
    .filter(isLongEnough)
    .sort((a, b) => b.length - a.length)
    .reduce((rest, secret) => rest.replaceAll(secret, REDACTED), text);
}

/** Removes keys from lines of JSON, also one that is spelt out over the `text` fields of several. */
export function withoutKeys(batches: AsyncIterable<string[]>, keys: readonly string[]): AsyncIterable<string[]> {
  const spellings = keys.filter(isLongEnough).map((key) => JSON.stringify(key).slice(1, -1));
  return spellings.length > 0 ? filtered(batches, new KeyFilter([...new Set(spellings)])) : batches;
}

async function* filtered(batches: AsyncIterable<string[]>, filter: KeyFilter): AsyncGenerator<string[]> {
  const source = batches[Symbol.asyncIterator]();
  try {
    for (let ended = false; !ended;) {
      const next = source.next();
      // A failure is met below, unless the reader has left by then.
      const arrived = next.then(Boolean, Boolean);
      if (filter.waitMs > 0 && !(await withTimeLimit(arrived, filter.waitMs, () => false))) yield filter.release();
      const result = await next;
      ended = result.done === true;
      const lines = result.done ? filter.release() : result.value.flatMap((line) => filter.push(line));
      if (lines.length > 0) yield lines;
    }
  } finally {
    void source.return?.();
  }
}

/** A line, cut around its text as JSON spells it. */
interface Delta {
  before: string;
  text: string;
  after: string;
}

/** Holds whole lines back, and never joins any, since how Cursor cuts its text tells a failure from an answer. */
class KeyFilter {
  #held: Delta[] = [];
  /** The end of the text so far, if a key begins like it. Part of it may be out already. */
  #keyStart = "";

  constructor(private readonly keys: string[]) {}

  /** 0 while nothing is held. */
  get waitMs(): number {
    if (this.#held.length === 0) return 0;
    return this.#keyStart.length < SHORTEST_SECRET ? CHANCE_WAIT_MS : LIKELY_WAIT_MS;
  }

  /** The lines that can go out now. */
  push(raw: string): string[] {
    const line = this.keys.some((key) => raw.includes(key)) ? redact(raw, this.keys) : raw;
    const field = TEXT_FIELD.exec(line);
    if (!field) return [...this.release(), line];
    const from = field.index + field[0].length;
    const to = closingQuote(line, from - 1);
    const delta = { before: line.slice(0, from), text: line.slice(from, to), after: line.slice(to) };

    let joined = this.#keyStart + delta.text;
    const key = this.#keyStart ? this.keys.find((each) => joined.includes(each)) : undefined;
    if (key) {
      const start = joined.indexOf(key);
      this.#dropLast(this.#keyStart.length - start);
      joined = joined.slice(start + key.length);
      delta.text = REDACTED + joined;
    }
    this.#keyStart = this.#findKeyStart(joined);
    // The held lines must stay only if what may be a key reaches back into them.
    const free = this.#keyStart.length > delta.text.length ? [] : this.release();
    if (!this.#keyStart) return [...free, key ? joinDelta(delta) : line];
    this.#held.push(delta);
    return free;
  }

  release(): string[] {
    return this.#held.splice(0).map(joinDelta);
  }

  /** Takes `count` characters off the end of the held text. */
  #dropLast(count: number): void {
    for (const delta of this.#held.toReversed()) {
      const dropped = Math.min(count, delta.text.length);
      delta.text = delta.text.slice(0, delta.text.length - dropped);
      count -= dropped;
    }
  }

  /** The longest end of `text` that is the start of a key. */
  #findKeyStart(text: string): string {
    let longest = "";
    for (const key of this.keys) {
      let at = text.indexOf(key[0]!, text.length - key.length + 1);
      while (at >= 0 && !key.startsWith(text.slice(at))) at = text.indexOf(key[0]!, at + 1);
      if (at >= 0 && text.length - at > longest.length) longest = text.slice(at);
    }
    return longest;
  }
}

function joinDelta({ before, text, after }: Delta): string {
  return before + text + after;
}
