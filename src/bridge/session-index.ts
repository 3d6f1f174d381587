import { unlinkSync } from "node:fs";
import { readdir, stat, utimes } from "node:fs/promises";
import { join } from "node:path";
import * as v from "valibot";
import type { ErrorCode } from "../core/errors.ts";
import { readText, writePrivate } from "../core/files.ts";
import { BACKENDS } from "../core/settings.ts";
import type { Cursor } from "../cursor/session.ts";
import { MemoryRecord } from "../engine/memory.ts";
import { fastDigest } from "./history.ts";
import { bestMatch, Seen } from "./match.ts";
import type { PreparedRequest } from "./prepared-request.ts";

/** Marks the name of an entry that has had one exchange, as nearly all of a script's have. */
const SHORT = "-short";

const IndexEntry = v.object({
  version: v.literal(3),
  /** Tells an eviction by this process from a restart. */
  writer: v.string(),
  scope: v.string(),
  id: v.string(),
  hostSession: v.optional(v.string()),
  failures: v.array(v.custom<ErrorCode>((code) => typeof code === "string")),
  ref: v.optional(v.object({ backend: v.picklist(BACKENDS), profile: v.string(), id: v.string() })),
  seen: Seen,
  memory: MemoryRecord,
});
export type IndexEntry = v.InferOutput<typeof IndexEntry>;
type IndexLookUp = { entry: IndexEntry; why: "evicted" | "restart" } | { entry?: undefined; why: "first" | "edited" };

/**
 * Keeps on disk what each resting session knows, so that it can be loaded again after an eviction or
 * a restart. Whoever removes a session's file has the sole right to prompt it, which keeps several
 * cursorx processes apart. It is only a cache: whatever fails here costs a rebuild from the host's history.
 */
export class SessionIndex {
  readonly #writer = crypto.randomUUID();

  constructor(
    private readonly folder: string,
    private readonly cursor: Cursor,
    private readonly size: number,
  ) {}

  /**
   * Writes an entry, and returns the name to `claim` it by, or `undefined` if the write failed. No name is used twice,
   * so a claim fails if anyone has had the session meanwhile. The file is dated `runsForMs` ahead, which keeps it from
   * being pruned while its process may run, and lapses by itself after a kill.
   */
  async put(entry: Omit<IndexEntry, "version" | "writer">, runsForMs = 0): Promise<string | undefined> {
    const { marks } = entry.seen;
    const name = `${namePrefix(entry.scope, marks[0]?.digest)}${crypto.randomUUID()}${marks.length > 2 ? "" : SHORT}.json`;
    const stored: IndexEntry = { version: 3, writer: this.#writer, ...entry };
    try {
      await writePrivate(join(this.folder, name), JSON.stringify(stored));
    } catch {
      return undefined;
    }
    await this.#setDate(name, Date.now() + runsForMs);
    return name;
  }

  /** Notes that the process of this entry has ended, and forgets the oldest sessions beyond the index's size. */
  async retire(name: string | undefined): Promise<void> {
    if (name) await this.#setDate(name, Date.now());
    await this.prune();
  }

  /** Takes an entry for this process alone, if nobody has. It is synchronous, since every warm prompt waits for it. */
  claim(name: string): boolean {
    try {
      unlinkSync(join(this.folder, name));
      return true;
    } catch {
      return false;
    }
  }

  /** Claims the session that knows most of this request's history. `why` says why it was stored, or why none fits. */
  async take(request: PreparedRequest): Promise<IndexLookUp> {
    const { same, edited } = bestMatch(await this.findCandidates(request), request);
    if (!same || !this.claim(same.name)) return { why: edited ? "edited" : "first" };
    return { entry: same.known, why: same.known.writer === this.#writer ? "evicted" : "restart" };
  }

  /** Lists the entries whose first message is this request's. */
  async findCandidates({ chat, digests, history }: PreparedRequest): Promise<{ name: string; known: IndexEntry }[]> {
    // A first message has a past only if Cursor's own tools ran for it before.
    if (!history.hasReplies && !chat.builtIns) return [];
    const prefix = namePrefix(digests.scope, history.digests[0]);
    const found = [];
    for (const name of await this.#names()) {
      const known = name.startsWith(prefix) ? await this.#read(name) : undefined;
      if (known) found.push({ name, known });
    }
    return found;
  }

  /**
   * Forgets the oldest sessions. Those of one exchange go first once they fill half the index, so that a batch of them
   * pushes out no chat.
   */
  async prune(): Promise<void> {
    const names = await this.#names();
    if (names.length <= this.size) return;
    const dated = await Promise.all(names.map(async (name) => ({ name, at: await this.#readDate(name) })));
    const resting = dated
      .filter(({ at }) => at <= Date.now() + 1)
      .sort((a, b) => a.at - b.at)
      .map(({ name }) => name);
    const short = resting.filter((name) => name.endsWith(`${SHORT}.json`));
    const surplus = new Set([...short.slice(0, -Math.ceil(this.size / 2)), ...resting]);
    for (const name of [...surplus].slice(0, names.length - this.size)) {
      const entry = await this.#read(name);
      if (this.claim(name) && entry?.ref) await this.cursor.forget(entry.ref);
    }
  }

  async #names(): Promise<string[]> {
    const names = await readdir(this.folder).catch((): string[] => []);
    return names.filter((name) => name.endsWith(".json"));
  }

  #read(name: string): Promise<IndexEntry | undefined> {
    return readText(join(this.folder, name))
      .then((text) => v.parse(IndexEntry, JSON.parse(text ?? "")))
      .catch(() => undefined);
  }

  async #setDate(name: string, time: number): Promise<void> {
    // Another cursorx may have taken the entry.
    await utimes(join(this.folder, name), time / 1000, time / 1000).catch(() => {});
  }

  async #readDate(name: string): Promise<number> {
    return (await stat(join(this.folder, name)).catch(() => undefined))?.mtimeMs ?? 0;
  }
}

function namePrefix(scope: string, opening: string | undefined): string {
  return `${fastDigest(`${scope} ${opening}`)}-`;
}
