import { unlinkSync } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import * as v from "valibot";
import type { ErrorCode } from "../core/errors.ts";
import { readText, writePrivate } from "../core/files.ts";
import type { Cursor } from "../cursor/session.ts";
import { MemoryRecord } from "../engine/memory.ts";
import { digest } from "./history.ts";
import { bestMatch } from "./match.ts";
import type { PreparedRequest } from "./prepared-request.ts";
import { Seen } from "./seen.ts";

const IndexEntry = v.object({
  version: v.literal(3),
  /** Tells an eviction by this process from a restart. */
  writer: v.string(),
  scope: v.string(),
  id: v.string(),
  hostSession: v.optional(v.string()),
  failures: v.array(v.custom<ErrorCode>((code) => typeof code === "string")),
  ref: v.optional(v.object({ backend: v.picklist(["acp", "print"]), profile: v.string(), id: v.string() })),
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
   * Returns the name to `claim` it by, unless it could not be written. No name is used twice, so a
   * claim fails if anyone has had the session since the claimant last saw it.
   */
  async put(entry: Omit<IndexEntry, "version" | "writer">): Promise<string | undefined> {
    const name = `${prefixOf(entry.scope, entry.seen.marks[0]?.digest)}${crypto.randomUUID()}.json`;
    const stored: IndexEntry = { version: 3, writer: this.#writer, ...entry };
    return writePrivate(join(this.folder, name), JSON.stringify(stored)).then(
      () => name,
      () => undefined,
    );
  }

  /** Every warm prompt waits for this, and a trip to the thread pool would take longer than the call. */
  claim(name: string): boolean {
    try {
      unlinkSync(join(this.folder, name));
      return true;
    } catch {
      return false;
    }
  }

  /** Claims the session that knows the most of this request's history, and says how it came to be here, or why none did. */
  async take(request: PreparedRequest): Promise<IndexLookUp> {
    const { same, edited } = bestMatch(await this.candidatesFor(request), request);
    if (!same || !this.claim(same.name)) return { why: edited ? "edited" : "first" };
    return { entry: same.known, why: same.known.writer === this.#writer ? "evicted" : "restart" };
  }

  /** The entries that open as this request does. */
  async candidatesFor({ chat, digests, history }: PreparedRequest): Promise<{ name: string; known: IndexEntry }[]> {
    // A first message has a past only if Cursor's own tools ran for it before.
    if (!history.hasReplies && !chat.builtIns) return [];
    const prefix = prefixOf(digests.scope, history.digests[0]);
    const found = [];
    for (const name of await this.#names()) {
      const known = name.startsWith(prefix) ? await this.#read(name) : undefined;
      if (known) found.push({ name, known });
    }
    return found;
  }

  /** Forgets the oldest sessions beyond its size. */
  async prune(): Promise<void> {
    const names = await this.#names();
    if (names.length <= this.size) return;
    const dated = await Promise.all(names.map(async (name) => ({ name, at: await this.#dateOf(name) })));
    for (const { name } of dated.sort((a, b) => b.at - a.at).slice(this.size)) {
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

  #dateOf(name: string): Promise<number> {
    return stat(join(this.folder, name)).then(
      ({ mtimeMs }) => mtimeMs,
      () => 0,
    );
  }
}

function prefixOf(scope: string, opening: string | undefined): string {
  return `${digest(`${scope} ${opening}`)}-`;
}
