/**
 * The state of a whole workspace, kept up to date. It holds what git would track, the files of nested repositories,
 * and small ignored files outside ignored folders. Git knows too little of modes, so the files are listed here.
 */
import { existsSync, lstatSync, readdirSync, type Stats } from "node:fs";
import { isAbsolute, join, resolve } from "node:path";
import { setImmediate as breathe } from "node:timers/promises";
import { readText, replaceFile } from "../core/files.ts";
import { foldersOf, isWithin, realDirectory } from "../core/folders.ts";
import {
  type FileState,
  isSame,
  MAX_FILE_BYTES,
  readState,
  statExactly,
  UNKNOWN,
  workspacePath,
} from "./file-state.ts";
import { type KnownFile, Repository } from "./repository.ts";
import { now, type Sighting } from "./sightings.ts";
import { blobId, type SnapshotStore } from "./store.ts";

export interface SnapshotLimits {
  files: number;
  /** These two count only what git does not hold already. */
  filesToCopy: number;
  megabytesToCopy: number;
}

const SNAPSHOT_LIMITS: SnapshotLimits = { files: 500_000, filesToCopy: 100_000, megabytesToCopy: 1000 };

interface SnapshotOptions {
  /** Hears of each change after the first snapshot. */
  onSighting?: (sighting: Sighting) => void;
  limits?: SnapshotLimits;
}

/** The workspace is past a limit. The message follows "This workspace ". */
export class TooLarge extends Error {}

/** Enough to go on with a snapshot in another process. */
export interface SavedSnapshot {
  files: [path: string, state: FileState][];
  skipped: string[];
}

interface Entry {
  state: FileState;
  mtimeMs: number;
  ctimeMs: number;
  checkedAt: number;
}

type Found = [path: string, stats: Stats | undefined];

const MAX_IGNORED_BYTES = 2 ** 20;
/** Blocking calls are several times as fast, so they are used, with a pause after this many. */
const CALLS_AT_ONCE = 200;

export class Snapshot {
  readonly #limits: SnapshotLimits;
  readonly #entries = new Map<string, Entry>();
  /** What is ignored stays so, or a change of the rules would make old files look new. */
  readonly #skipped = new Set<string>();
  readonly #repositories = new Map<string, Repository>();
  /** When the last whole scan began. Unset, nothing is known of a path that has no entry. */
  #scannedAt: number | undefined;
  /** False while the first snapshot is taken, in which nothing is a change. */
  #reports = true;
  #calls = 0;
  #signal: AbortSignal | undefined;

  constructor(
    private readonly store: SnapshotStore,
    private readonly workspace: string,
    private readonly options: SnapshotOptions = {},
  ) {
    this.#limits = options.limits ?? SNAPSHOT_LIMITS;
  }

  get saved(): SavedSnapshot {
    return { files: Array.from(this.#entries, ([path, { state }]) => [path, state]), skipped: [...this.#skipped] };
  }

  /** Takes the first snapshot, or else compares the workspace with one that was `saved`. It copies as little as it can. */
  async take({ saved, signal }: { saved?: SavedSnapshot; signal?: AbortSignal } = {}): Promise<void> {
    this.#signal = signal;
    const { home, state, cache } = foldersOf(this.store.env);
    if (isWithin(this.workspace, realDirectory(home) ?? home) && !existsSync(join(this.workspace, ".git"))) {
      throw new TooLarge("holds your home folder");
    }
    for (const own of [state, cache]) this.#skipped.add(workspacePath(this.workspace, realDirectory(own) ?? own));
    for (const path of saved?.skipped ?? []) this.#skipped.add(path);
    for (const [path, held] of saved?.files ?? []) this.#entries.set(path, unstamped(held, 0));
    if (saved) this.#scannedAt = 0;
    else this.#reports = false;

    const began = now();
    const indexes: ReturnType<Repository["tracked"]>[] = [];
    const found = await this.#findChanged(began, (repository) => {
      // Without its index, a repository's files are copied.
      indexes.push(repository.tracked().catch(() => new Map()));
    });
    const [tracked = new Map<string, KnownFile | undefined>(), ...nested] = await Promise.all(indexes);
    for (const [path, file] of nested.flatMap((index) => [...index])) tracked.set(path, file);
    for (const path of tracked.keys()) if (this.#isSkipped(path)) found.push(...this.#stat(path));

    const copied = await this.#loadCopied();
    const unknown = found.filter(([path, stats]) => {
      if (!stats?.isFile()) return true;
      const known = matching(tracked.get(path), stats) ?? matching(copied.get(path), stats);
      if (known) this.#note(path, { id: known.id, mode: stats.mode, size: stats.size }, stats, began);
      return !known;
    });
    await this.#copy(unknown, tracked);
    if (unknown.some(([, stats]) => stats?.isFile())) await this.#saveCopied(tracked);
    this.#scannedAt = began;
    this.#reports = true;
  }

  /** Brings the snapshot up to date. */
  async scan(): Promise<void> {
    this.#signal = undefined;
    const began = now();
    await this.#copy(await this.#findChanged(began));
    this.#scannedAt = began;
  }

  /** Reads one path at once, wherever it lies, and follows it from now on. `always` reports it even if it is unchanged. */
  look(path: string, { always = false, borrowed = "" } = {}): void {
    const absolute = resolve(this.workspace, path);
    const checkedAt = now();
    const stats = statExactly(absolute);
    const keep = (bytes: Buffer): string => {
      const id = blobId(bytes);
      return id === borrowed || id === this.#entries.get(path)?.state?.id ? id : this.store.put(bytes, id);
    };
    this.#note(path, readState(absolute, stats, keep), stats, checkedAt, always);
  }

  /** What the path held when it was last seen. */
  stateAt(path: string): FileState {
    const entry = this.#entries.get(path);
    if (entry) return entry.state;
    return this.#scannedAt === undefined || isAbsolute(path) || this.#isSkipped(path) ? UNKNOWN : null;
  }

  /** Call it after a failure. Only `look` is of use then, and nothing is assumed of a path that was not seen. */
  abandon(): void {
    this.#scannedAt = undefined;
    this.#reports = true;
  }

  /** The paths whose size, mode or times are not as they were. */
  async #findChanged(began: number, onRepository?: (repository: Repository) => void): Promise<Found[]> {
    const changed: Found[] = [];
    const reached = new Set<Entry>();
    await this.#walk(onRepository, (path, stats) => {
      const entry = this.#entries.get(path);
      if (entry && isCurrent(entry, stats)) return void (entry.checkedAt = began);
      if (entry) reached.add(entry);
      changed.push([path, stats]);
    });
    // These are gone, or lie where the walk does not go.
    for (const [path, entry] of this.#entries) {
      if (entry.checkedAt === began || reached.has(entry)) continue;
      for (const found of this.#stat(path)) {
        if (isCurrent(entry, found[1])) entry.checkedAt = began;
        else changed.push(found);
      }
    }
    return changed;
  }

  /** Goes level by level, so that git is asked once for each about what is ignored. */
  async #walk(
    onRepository: ((repository: Repository) => void) | undefined,
    visit: (path: string, stats: Stats) => void,
  ): Promise<void> {
    let count = 0;
    let folders: { prefix: string; outer?: Repository }[] = [{ prefix: "" }];
    while (folders.length > 0) {
      const below: typeof folders = [];
      const doubtful: { path: string; stats: Stats; repository: Repository }[] = [];
      const admit = (path: string, stats: Stats, outer: Repository): void => {
        visit(path, stats);
        if (stats.isDirectory()) below.push({ prefix: `${path}/`, outer });
      };
      for (const { prefix, outer } of folders) {
        const base = join(this.workspace, prefix, "/");
        const names = attempt(() => readdirSync(base)) ?? [];
        if ((count += names.length) > this.#limits.files) throw tooMany(this.#limits.files, "files");
        const repository = outer && !names.includes(".git") ? outer : this.#repositoryAt(prefix, onRepository);
        for (const name of names) {
          if (++this.#calls % CALLS_AT_ONCE === 0) await this.#pause();
          const path = prefix + name;
          const stats = name === ".git" || this.#skipped.has(path) ? undefined : attempt(() => lstatSync(base + name));
          if (!stats) continue;
          const mayBeLeftOut = (stats.isDirectory() || stats.size > MAX_IGNORED_BYTES) && !this.#entries.has(path);
          if (mayBeLeftOut) doubtful.push({ path, stats, repository });
          else admit(path, stats, repository);
        }
      }
      for (const [repository, asked] of Map.groupBy(doubtful, (each) => each.repository)) {
        const ignored = await repository.ignored(asked.map(({ path }) => path));
        for (const { path, stats } of asked) {
          if (ignored.has(path)) this.#skipped.add(path);
          else admit(path, stats, repository);
        }
      }
      folders = below;
    }
  }

  #repositoryAt(prefix: string, onNew?: (repository: Repository) => void): Repository {
    let repository = this.#repositories.get(prefix);
    if (!repository) {
      this.#repositories.set(prefix, (repository = new Repository(this.store, this.workspace, prefix)));
      onNew?.(repository);
    }
    return repository;
  }

  async #copy(found: Found[], tracked?: Map<string, KnownFile | undefined>): Promise<void> {
    const { filesToCopy, megabytesToCopy } = this.#limits;
    const sizes = found.flatMap(([, stats]) => (stats?.isFile() && stats.size <= MAX_FILE_BYTES ? stats.size : []));
    if (sizes.length > filesToCopy) throw tooMany(filesToCopy, "files that git does not hold");
    if (sizes.reduce((sum, size) => sum + size, 0) > megabytesToCopy * 2 ** 20) {
      throw tooMany(megabytesToCopy, "MB that git does not hold");
    }
    let pauseAt = performance.now() + 5;
    for (const [path] of found) {
      this.look(path, { borrowed: tracked?.get(path)?.id });
      if (performance.now() < pauseAt) continue;
      await this.#pause();
      pauseAt = performance.now() + 5;
    }
  }

  #note(path: string, after: FileState, stats: Stats | undefined, checkedAt: number, always = false): void {
    const entry = this.#entries.get(path);
    if (this.#reports) {
      const before = this.stateAt(path);
      const from = entry?.checkedAt ?? (before === UNKNOWN ? 0 : this.#scannedAt!);
      const at = now();
      const changedAt = stats && !isSame(before, after) ? stats.ctimeMs + granuleMs(stats) : at;
      // A file's own time is believed only if it fits what was seen: a folder's move does not change it.
      const to = changedAt > from ? Math.min(changedAt, at) : at;
      if (always || !isSame(before, after)) this.options.onSighting?.({ path, before, after, from, to, at });
    }
    // A file that has only just changed can change again within the same tick of its clock.
    const isSettled = stats && stats.ctimeMs + granuleMs(stats) < checkedAt;
    const { mtimeMs, ctimeMs } = isSettled ? stats : unstamped(after, checkedAt);
    this.#entries.set(path, { state: after, mtimeMs, ctimeMs, checkedAt });
  }

  async #pause(): Promise<void> {
    await breathe();
    this.#signal?.throwIfAborted();
  }

  /** Nothing for a path that cannot be reached, which is not the same as one that is gone. */
  #stat(path: string): Found[] {
    return attempt((): Found[] => [[path, statExactly(resolve(this.workspace, path))]]) ?? [];
  }

  #isSkipped(path: string): boolean {
    for (let end = path.length; end > 0; end = path.lastIndexOf("/", end - 1)) {
      if (this.#skipped.has(path.slice(0, end)) || path.endsWith("/.git", end)) return true;
    }
    return path === ".git" || path.startsWith(".git/");
  }

  async #loadCopied(): Promise<Map<string, KnownFile>> {
    const text = (await readText(this.store.path("copied.json"))) ?? "[]";
    return attempt(() => new Map(JSON.parse(text) as [string, KnownFile][])) ?? new Map();
  }

  async #saveCopied(tracked: Map<string, KnownFile | undefined>): Promise<void> {
    const copied: [string, KnownFile][] = [];
    for (const [path, { state, mtimeMs, ctimeMs }] of this.#entries) {
      if (!state || state.id === tracked.get(path)?.id || Number.isNaN(mtimeMs)) continue;
      copied.push([path, { id: state.id, size: state.size, mtimeMs, ctimeMs }]);
    }
    await replaceFile(this.store.path("copied.json"), JSON.stringify(copied), 0o600);
  }
}

function unstamped(state: FileState, checkedAt: number): Entry {
  return { state, mtimeMs: NaN, ctimeMs: NaN, checkedAt };
}

function isCurrent({ state, mtimeMs, ctimeMs }: Entry, stats: Stats | undefined): boolean {
  if (!state || !stats) return !state && !stats;
  if (stats.mode !== state.mode) return false;
  return stats.isDirectory() || (stats.size === state.size && stats.mtimeMs === mtimeMs && stats.ctimeMs === ctimeMs);
}

function matching(known: KnownFile | undefined, { size, mtimeMs, ctimeMs }: Stats): KnownFile | undefined {
  const isClose = (one: number, other: number): boolean => Math.abs(one - other) < 0.01;
  // On Windows, git notes the time of creation instead.
  const fits = known?.size === size && isClose(known.mtimeMs, mtimeMs);
  return fits && (isClose(known.ctimeMs, ctimeMs) || process.platform === "win32") ? known : undefined;
}

/** How much later than its stated time a change may have come. Some file systems count in whole seconds. */
function granuleMs({ ctimeMs }: Stats): number {
  return ctimeMs % 1000 === 0 ? 2000 : 20;
}

function tooMany(limit: number, what: string): TooLarge {
  return new TooLarge(`has over ${limit.toLocaleString("en-US")} ${what}`);
}

/** What cannot be read is passed over: Cursor runs as the same user, and cannot change it either. */
function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
