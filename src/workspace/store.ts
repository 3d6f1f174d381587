/**
 * One workspace's private git repository, in the state folder:
 *
 *     objects/      the bytes of files, as loose blobs
 *     histories/    for each session, the files of `HistoryFile`
 *     copied.json   which files are in `objects/` already, to spare reading them again
 *     edits.jsonl   which session is editing what
 *     growth        how many bytes were added since the last sweep
 */
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { readdir, rm, writeFile } from "node:fs/promises";
import { delimiter, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { hexDigest } from "../core/digest.ts";
import { errorCodeOf, readText } from "../core/files.ts";
import { type Env, foldersOf } from "../core/folders.ts";
import { tryLock } from "../wire/file-lock.ts";
import type { FileState } from "./file-state.ts";
import { requireGit, runGit } from "./git.ts";

/**
 * The endings of a history's files. `json` is its ledger, `start` and `turn` are the running turn's first snapshot and
 * its notes, `base` is the snapshot of a new worktree, and `owner` is the lock that keeps an unsaved history alive.
 */
export type HistoryFile = "json" | "start" | "turn" | "base" | "owner";

const BLOB_ID = /\b[\da-f]{40}\b/g;
const LOCK_POLL_MS = 25;
/** Larger files are mostly compressed already, and would only be slow. */
const COMPRESSED_BYTES = 2 ** 20;
const BATCH_BYTES = 32 * 2 ** 20;
/** Each version of a growing log or database is copied, and no turn needs most of them. */
const GROWTH_BETWEEN_SWEEPS = 200 * 2 ** 20;

/** Loading `node:zlib` or `node:crypto` is slow, so a command that reads no blob does not load them. */
const zlib = (): typeof import("node:zlib") => process.getBuiltinModule("node:zlib");

export function blobId(bytes: Uint8Array): string {
  const { createHash } = process.getBuiltinModule("node:crypto");
  return createHash("sha1").update(`blob ${bytes.length}\0`).update(bytes).digest("hex");
}

export class SnapshotStore {
  /** The object folders of the project's repositories. They are only ever read. */
  readonly lenders = new Set<string>();
  /** The bytes that this process has added, and the `growth` file does not count yet. */
  #added = 0;

  private constructor(
    readonly env: Env,
    readonly folder: string,
  ) {}

  static of(env: Env, workspace: string): SnapshotStore {
    return new SnapshotStore(env, join(storesFolder(env), hexDigest(workspace).slice(0, 16)));
  }

  static async all(env: Env): Promise<SnapshotStore[]> {
    const names = (await list(storesFolder(env))).filter((name) => /^[\da-f]{16}$/.test(name));
    return names.map((name) => new SnapshotStore(env, join(storesFolder(env), name)));
  }

  /** Deletes the unsaved histories that kills have left, since no turn may ever come to their workspaces again. */
  static async clearAbandoned(env: Env): Promise<void> {
    for (const store of await SnapshotStore.all(env)) {
      if ((await list(store.path("histories"))).some((file) => file.endsWith(".owner"))) await store.#tidy();
    }
  }

  /** Readies the store. Until the result is disposed of, no process sweeps it. */
  async open(): Promise<AsyncDisposable> {
    const lock = await waitForLock(`${this.folder}.lock`, "reader");
    try {
      for (const name of ["objects", "refs", "histories"]) mkdirSync(this.path(name), { recursive: true, mode: 0o700 });
      if (!existsSync(this.path("HEAD"))) writeFileSync(this.path("HEAD"), "ref: refs/heads/main\n", { mode: 0o600 });
    } catch (error) {
      lock[Symbol.dispose]();
      throw error;
    }
    return {
      [Symbol.asyncDispose]: async () => {
        lock[Symbol.dispose]();
        // What cannot be cleared up now is still due, and must not fail the work that was done.
        await this.#tidy().catch(() => {});
      },
    };
  }

  /** Shows, until it is disposed of, that a turn is writing in the workspace. The store is open. */
  markWriting(): Promise<Disposable> {
    return waitForLock(this.path("writing.lock"), "reader");
  }

  async isBeingWritten(): Promise<boolean> {
    if (!existsSync(this.path("writing.lock"))) return false;
    using alone = await tryLock(this.path("writing.lock"), "exclusive");
    return !alone;
  }

  path(...names: string[]): string {
    return join(this.folder, ...names);
  }

  historyFile(name: string, ending: HistoryFile): string {
    return this.path("histories", `${name}.${ending}`);
  }

  /** Keeps the bytes, and returns their id. It blocks, so that what is read and what is kept never drift apart. */
  put(bytes: Uint8Array, id = blobId(bytes)): string {
    if (this.has(id)) return id;
    const file = this.#objectPath(id);
    const draft = `${file}.${crypto.randomUUID()}`;
    const level = bytes.length > COMPRESSED_BYTES ? 0 : 1;
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    const object = Buffer.concat([Buffer.from(`blob ${bytes.length}\0`), bytes]);
    try {
      writeFileSync(draft, zlib().deflateSync(object, { level }), { mode: 0o600 });
      renameSync(draft, file);
    } catch (error) {
      // Half an object would keep a full disk full.
      rmSync(draft, { force: true });
      throw error;
    }
    this.#added += bytes.length;
    return id;
  }

  has(id: string): boolean {
    const size = statSync(this.#objectPath(id), { throwIfNoEntry: false })?.size;
    // A power cut can leave a new object empty, and git would stumble over it.
    if (size === 0) rmSync(this.#objectPath(id), { force: true });
    return Boolean(size);
  }

  /** Gives `undefined` for bytes that were never kept. */
  read(id: string | undefined): Buffer | undefined {
    if (id === undefined || !this.has(id)) return undefined;
    const object = zlib().inflateSync(readFileSync(this.#objectPath(id)));
    return object.subarray(object.indexOf(0) + 1);
  }

  /** Copies in what was only borrowed, so that nothing done to the project's repository can take it away. */
  async adopt(states: FileState[]): Promise<void> {
    if (this.lenders.size === 0) return;
    const wanted = states.flatMap((state) => (state?.id.match(BLOB_ID) && !this.has(state.id) ? [state] : []));
    let bytes = 0;
    const batches = Map.groupBy(wanted, ({ size }) => Math.floor((bytes += size) / BATCH_BYTES));
    for (const batch of batches.values()) {
      const input = batch.map(({ id }) => `${id}\n`).join("");
      const output = await this.git(["cat-file", "--buffer", "--batch=%(objectsize)"], { input, borrowing: true });
      for (let at = 0; at < output.length;) {
        const start = output.indexOf("\n", at) + 1;
        const size = Number(output.toString("latin1", at, start));
        // The line of an object that is missing holds no number.
        at = Number.isNaN(size) ? start : start + size + 1;
        if (at > start) this.put(output.subarray(start, at - 1));
      }
    }
  }

  /** The size of each blob in the lenders or the store, and `NaN` for one that is in neither. */
  async findSizes(ids: string[]): Promise<number[]> {
    const input = ids.join("\n");
    const sizes = await this.git(["cat-file", "--buffer", "--batch-check=%(objectsize)"], { input, borrowing: true });
    return sizes.toString().split("\n").map(Number);
  }

  /** This text changes when a lender may have lost objects, as by `git gc` or its removal. */
  get lendersStamp(): string {
    const packs = [...this.lenders].map((folder) => statSync(join(folder, "pack"), { throwIfNoEntry: false }));
    return packs.map((stats) => stats?.ctimeMs).join();
  }

  /** Runs git in the store, with none of the user's settings. Never write while `borrowing`: git would touch the lender. */
  async git(args: string[], options: { input?: string; borrowing?: boolean; index?: string } = {}): Promise<Buffer> {
    const { PATH, Path, SystemRoot } = this.env;
    const lenders = options.borrowing ? [...this.lenders].map((folder) => JSON.stringify(folder)) : [];
    const env = {
      PATH: PATH ?? Path,
      SystemRoot,
      HOME: this.folder,
      GIT_DIR: this.folder,
      GIT_CONFIG_NOSYSTEM: "1",
      GIT_ATTR_NOSYSTEM: "1",
      ...(options.index && { GIT_INDEX_FILE: options.index }),
      ...(lenders.length > 0 && { GIT_ALTERNATE_OBJECT_DIRECTORIES: lenders.join(delimiter) }),
    };
    return runGit(await requireGit(this.env), args, { cwd: this.folder, env, input: options.input });
  }

  /** Deletes the files of one history. Its bytes go with the next sweep. */
  async removeHistory(name: string): Promise<void> {
    for (const ending of ["json", "turn", "start", "base"] as const)
      await rm(this.historyFile(name, ending), { force: true });
  }

  /** Deletes all the bytes that no history needs: now, or else as soon as nobody has the store open. */
  async sweep(): Promise<void> {
    if (!existsSync(this.folder)) return;
    await writeFile(this.path("sweep-due"), "", { mode: 0o600 });
    await this.#tidy();
  }

  async #tidy(): Promise<void> {
    using alone = await tryLock(`${this.folder}.lock`, "exclusive");
    if (!alone) return;
    // A turn that was killed must still be told apart from the edits that others make until it is recovered.
    const hasKilledTurn = (await list(this.path("histories"))).some((file) => file.endsWith(".turn"));
    if (!hasKilledTurn) await rm(this.path("edits.jsonl"), { force: true });
    const hasLostHistory = (await this.#removeAbandoned()) || existsSync(this.path("sweep-due"));
    if (!hasLostHistory && !(await this.#hasGrown())) return;

    const histories = (await list(this.path("histories"))).filter((file) => !file.endsWith(".tmp"));
    if (hasLostHistory && histories.length === 0) {
      await rm(this.folder, { recursive: true, force: true });
      // Windows cannot delete a file that is open, and an empty one does no harm.
      return await rm(`${this.folder}.lock`).catch(() => {});
    }
    // The copies on this list only save the next snapshot work, and may hold files of the session that is gone.
    if (hasLostHistory) await rm(this.path("copied.json"), { force: true });
    // To close a lock's file would drop this process's own lock on it.
    const lists = histories.filter((file) => !file.endsWith(".owner")).map((file) => this.path("histories", file));
    const needed = await readBlobIds([...lists, this.path("copied.json")]);
    for (const start of await list(this.path("objects"))) {
      const spent = (await list(this.path("objects", start))).filter((rest) => !needed.has(start + rest));
      await Promise.all(spent.map((rest) => rm(this.path("objects", start, rest))));
    }
    for (const file of ["sweep-due", "growth"]) await rm(this.path(file), { force: true });
  }

  /** Brings the `growth` file up to date, and returns whether it calls for a sweep. */
  async #hasGrown(): Promise<boolean> {
    if (this.#added === 0) return false;
    const growth = (Number(await readText(this.path("growth"))) || 0) + this.#added;
    this.#added = 0;
    await writeFile(this.path("growth"), String(growth), { mode: 0o600 });
    return growth > GROWTH_BETWEEN_SWEEPS;
  }

  /** An unsaved history lasts while its `.owner` is locked. Returns whether a kill had left one behind. */
  async #removeAbandoned(): Promise<boolean> {
    let found = false;
    for (const file of await list(this.path("histories"))) {
      const lock = file.endsWith(".owner") && (await tryLock(this.path("histories", file)));
      if (!lock) continue;
      lock[Symbol.dispose]();
      await this.removeHistory(file.slice(0, -".owner".length));
      await rm(this.path("histories", file), { force: true });
      found = true;
    }
    return found;
  }

  #objectPath(id: string): string {
    return this.path("objects", id.slice(0, 2), id.slice(2));
  }
}

/** Reads the files as mere text, so that a damaged one keeps its bytes. */
async function readBlobIds(files: string[]): Promise<Set<string>> {
  const ids = new Set<string>();
  for (const file of files) for (const [id] of (await readText(file))?.matchAll(BLOB_ID) ?? []) ids.add(id);
  return ids;
}

export async function waitForLock(file: string, kind: "reader" | "writer"): Promise<Disposable> {
  for (; ; await sleep(LOCK_POLL_MS)) {
    const lock = await tryLock(file, kind);
    // A sweep that empties the store deletes its lock too.
    if (lock && existsSync(file)) return lock;
    lock?.[Symbol.dispose]();
  }
}

function storesFolder(env: Env): string {
  return join(foldersOf(env).state, "snapshots");
}

function list(folder: string): Promise<string[]> {
  return readdir(folder).catch((error: unknown) => {
    if (errorCodeOf(error) === "ENOENT") return [];
    throw error;
  });
}
