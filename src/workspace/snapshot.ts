/** The state of a whole workspace, kept up to date. Git knows too little of modes, so the files are listed here. */
import { existsSync, statfsSync, type Stats } from "node:fs";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { setImmediate as breathe } from "node:timers/promises";
import { readText, replaceFile } from "../core/files.ts";
import { foldersOf, isWithin, realDirectory } from "../core/folders.ts";
import {
  ELSEWHERE_ID,
  type FileState,
  folderState,
  isFile,
  isFolder,
  isSame,
  isUnknown,
  MAX_FILE_BYTES,
  readState,
  statExactly,
  UNKNOWN,
  workspacePath,
} from "./file-state.ts";
import type { KnownFile } from "./git-index.ts";
import { PathMap } from "./path-map.ts";
import type { TrackedFile } from "./repository.ts";
import { now, type Sighting } from "./sightings.ts";
import { blobId, type SnapshotStore } from "./store.ts";
import { attempt, isPauseDue, TooLarge, tooMany, Walker } from "./walker.ts";

export interface SnapshotLimits {
  files: number;
  /** This limit and the next count only what git does not hold already. */
  filesToCopy: number;
  megabytesToCopy: number;
}

const SNAPSHOT_LIMITS: SnapshotLimits = { files: 500_000, filesToCopy: 100_000, megabytesToCopy: 1000 };

interface SnapshotOptions {
  /** It is called for each change that is found after the first snapshot. */
  onSighting?: (sighting: Sighting) => void;
  limits?: Partial<SnapshotLimits>;
}

/** Enough to go on with a snapshot in another process. A folder's files are in columns, which are faster to write. */
export interface SavedSnapshot {
  folders: { prefix: string; names: string[]; ids: string[]; modes: number[]; sizes: number[] }[];
  skipped: string[];
  takenAt: number;
  inodes: number[];
}

interface Entry {
  state: FileState;
  mtimeMs: number;
  ctimeMs: number;
  checkedAt: number;
}

/** Up to this much of nested repositories is copied, although git holds it. */
const MAX_EXPOSED = { files: 10_000, bytes: 100 * 2 ** 20 };

export class Snapshot {
  readonly #limits: SnapshotLimits;
  readonly #walker: Walker;
  #entries = new PathMap<Entry>();
  /** When the last whole scan began. Unset, nothing is known of a path that has no entry. */
  #scannedAt: number | undefined;
  #lendersStamp = "";
  /** When the first snapshot began, and the inodes of the files that it holds or has followed since. */
  #takenAt = 0;
  #inodes: number[] = [];
  /** It is built only when it is needed, as that would slow the first snapshot of a large project. */
  #inodeSet: Set<number> | undefined;

  constructor(
    private readonly store: SnapshotStore,
    private readonly workspace: string,
    private readonly options: SnapshotOptions = {},
  ) {
    this.#limits = { ...SNAPSHOT_LIMITS, ...options.limits };
    this.#walker = new Walker(store, workspace, this.#limits.files, (path) => this.#entries.has(path));
  }

  get saved(): SavedSnapshot {
    const folders = Array.from(this.#entries.folders, ([prefix, entries]) => {
      const folder: SavedSnapshot["folders"][number] = { prefix, names: [], ids: [], modes: [], sizes: [] };
      entries.forEach(({ state }, name) => {
        if (!state) return;
        folder.names.push(name);
        folder.ids.push(state.id);
        folder.modes.push(state.mode);
        folder.sizes.push(state.size);
      });
      return folder;
    });
    const skipped = this.#walker.skipped.select().map(([path]) => path);
    return { folders, skipped, takenAt: this.#takenAt, inodes: this.#inodes };
  }

  /** Takes the first snapshot, and copies as little as it can. If it fails, only `look` is of use. */
  async take(signal?: AbortSignal): Promise<void> {
    const { home, state, cache } = foldersOf(this.store.env);
    if (isWithin(this.workspace, realDirectory(home) ?? home) && !existsSync(join(this.workspace, ".git"))) {
      throw new TooLarge("This workspace holds your home folder.");
    }
    for (const own of [state, cache])
      this.#walker.skipped.set(workspacePath(this.workspace, realDirectory(own) ?? own), true);

    const began = now();
    const entries = new PathMap<Entry>();
    const note = (stats: Stats): Entry => {
      this.#inodes.push(stats.ino);
      return createEntry(unread(stats), stats, began);
    };
    const indexes: Promise<TrackedFile[]>[] = [];
    await this.#walker.walk({
      signal,
      // Without its index, a repository's files are copied.
      onRepository: (repository) => indexes.push(repository.tracked().catch(() => [])),
      visit: (prefix, name, stats) => entries.folder(prefix).set(name, note(stats)),
    });
    const tracked = (await Promise.all(indexes)).flat();
    const exposed = tracked.filter(({ isExposed }) => isExposed);
    if (exposed.length <= MAX_EXPOSED.files && exposed.reduce((sum, { size }) => sum + size, 0) <= MAX_EXPOSED.bytes) {
      for (const file of exposed) file.id = undefined;
    }
    // A tracked file is held even where the walk does not go.
    for (const file of tracked.filter((each) => !borrow(entries, each))) {
      const stats = this.#walker.isSkipped(file.path) && this.#stat(file.path)?.stats;
      if (!stats) continue;
      entries.set(file.path, note(stats));
      borrow(entries, file);
    }
    const unborrowed = entries.select(isUnread);
    if (unborrowed.length > 0) await this.#copyRest(new Map(unborrowed), tracked, signal);
    this.#entries = entries;
    this.#takenAt = this.#scannedAt = began;
    this.#lendersStamp = this.store.lendersStamp;
  }

  /**
   * Takes a snapshot in place of one that was saved, and reports what differs from that. A turn that was killed passes
   * its sightings, so that only the rest is reported.
   */
  async resume({ folders, skipped, takenAt, inodes }: SavedSnapshot, killed?: readonly Sighting[]): Promise<void> {
    for (const path of skipped) this.#walker.skipped.set(path, true);
    await this.take();
    this.#takenAt = takenAt;
    this.#inodes = inodes;
    const earlier = new Map<string, FileState>();
    for (const { prefix, names, ids, modes, sizes } of folders) {
      names.forEach((name, row) => earlier.set(prefix + name, { id: ids[row]!, mode: modes[row]!, size: sizes[row]! }));
    }
    for (const { path, after } of killed ?? []) earlier.set(path, after);
    for (const path of new Set([...earlier.keys(), ...this.#entries.select().map(([path]) => path)])) {
      let before = earlier.get(path) ?? null;
      const { state: after } = this.#entries.get(path) ?? this.#read(path).entry;
      const stats = killed && after && !before && this.#stat(path)?.stats;
      if (stats && this.#wasMovedIn(stats, now())) before = { ...after, id: ELSEWHERE_ID };
      const at = now();
      if (!isSame(before, after)) this.options.onSighting?.({ path, before, after, from: 0, to: at, at });
    }
  }

  /** Brings the snapshot up to date. */
  async scan(): Promise<void> {
    const began = now();
    const changed = new Map<string, Stats | undefined>();
    const check = (path: string, entry: Entry | undefined, stats: Stats | undefined): void => {
      if (entry && isCurrent(entry, stats)) entry.checkedAt = began;
      else changed.set(path, stats);
    };
    await this.#walker.walk({
      visit: (prefix, name, stats) => check(prefix + name, this.#entries.folder(prefix).get(name), stats),
    });
    // The entries that the walk did not meet are gone, or lie where the walk does not go.
    for (const [path, entry] of this.#entries.select(({ checkedAt }) => checkedAt < began)) {
      const found = !changed.has(path) && this.#stat(path);
      if (found) check(path, entry, found.stats);
    }
    this.#assertFewEnough([...changed.values()].map((stats) => stats?.size ?? 0));
    // Moving a folder changes its own time, and not the times of what it holds.
    const folderTimes = new Map<string, number>();
    for (const [path, stats] of changed) {
      const notBefore = folderTimes.get(dirname(path)) ?? 0;
      if (stats?.isDirectory()) folderTimes.set(path, Math.max(notBefore, stats.ctimeMs));
      this.look(path, { notBefore });
      if (isPauseDue()) await breathe();
    }
    this.#scannedAt = began;
    if (this.#lendersStamp !== this.store.lendersStamp) await this.#copyLost();
  }

  /**
   * Reads one path at once, wherever it lies, and follows it from now on. `always` reports it even if it is unchanged.
   * A change is dated by the file's own time, or by `notBefore` if that is later.
   */
  look(path: string, { always = false, notBefore = 0 } = {}): void {
    let before = this.stateAt(path);
    const from = this.#entries.get(path)?.checkedAt ?? (isUnknown(before) ? 0 : this.#scannedAt!);
    const { entry, stats } = this.#read(path, before?.id);
    const after = entry.state;
    const at = now();
    this.#entries.set(path, entry);
    if (after && !before && this.#wasMovedIn(stats!, notBefore)) before = { ...after, id: ELSEWHERE_ID };
    if (stats && isUnknown(before)) {
      this.#inodes.push(stats.ino);
      this.#inodeSet?.add(stats.ino);
    }
    if (isSame(before, after) && !always) return;
    const changedAt = stats && !isSame(before, after) ? Math.max(stats.ctimeMs, notBefore) + granuleMs(stats) : at;
    // That time is believed only if it lies after the path was last seen unchanged.
    this.options.onSighting?.({ path, before, after, from, to: changedAt > from ? Math.min(changedAt, at) : at, at });
  }

  /** What the path held when it was last seen. */
  stateAt(path: string): FileState {
    const entry = this.#entries.get(path);
    if (entry) return entry.state;
    return this.#scannedAt === undefined || isAbsolute(path) || this.#walker.isSkipped(path) ? UNKNOWN : null;
  }

  /** After a failed scan, this makes a path that was never seen count as unknown, and not as absent. */
  abandon(): void {
    this.#scannedAt = undefined;
  }

  /** Whether a file under a new name is older than the snapshot and unknown to it, and so may be an only copy. */
  #wasMovedIn(stats: Stats, notBefore: number): boolean {
    const { birthtimeMs, ctimeMs, mtimeMs, ino, nlink } = stats;
    if (stats.isDirectory() || nlink > 1) return false;
    // Some disks state no time of birth, and macOS moves it back when a file is unpacked with an old date.
    if (birthtimeMs === 0 || (process.platform === "darwin" && birthtimeMs === mtimeMs)) return false;
    // A move counts as a change. On a disk whose clock is behind, a new file looks old but shows no such change.
    const began = this.#takenAt - granuleMs(stats);
    if (birthtimeMs >= began || Math.max(ctimeMs, notBefore) < began) return false;
    return !(this.#inodeSet ??= new Set(this.#inodes)).has(ino);
  }

  /** Reads the files that no index vouches for, unless an earlier snapshot has copied them as they are. */
  async #copyRest(entries: Map<string, Entry>, tracked: KnownFile[], signal?: AbortSignal): Promise<void> {
    const list = this.store.path("copied.json");
    const text = (await readText(list)) ?? "[]";
    for (const file of attempt(() => JSON.parse(text) as KnownFile[]) ?? []) {
      if (file.id && this.store.has(file.id)) borrow(entries, file);
    }
    const rest = [...entries].filter(([, entry]) => isUnread(entry));
    this.#assertFewEnough(rest.map(([, { state }]) => state!.size));

    const lent = new Map(tracked.flatMap(({ path, id }) => (entries.has(path) ? [[path, id]] : [])));
    for (const [path, entry] of rest) {
      Object.assign(entry, this.#read(path, lent.get(path)).entry);
      if (isPauseDue()) await breathe(undefined, { signal });
    }
    const copied = [...entries].flatMap(([path, { state, mtimeMs, ctimeMs }]) =>
      state && mtimeMs && state.id !== lent.get(path) ? { path, id: state.id, size: state.size, mtimeMs, ctimeMs } : [],
    );
    if (rest.length > 0) await replaceFile(list, JSON.stringify(copied), 0o600);
  }

  /** Copies the files whose borrowed blobs a command has removed from the project's repository. */
  async #copyLost(): Promise<void> {
    this.#lendersStamp = this.store.lendersStamp;
    const files = this.#entries
      .select()
      .flatMap(([path, { state }]) => (state && isFile(state) ? { path, ...state } : []));
    const sizes = await this.store.findSizes(files.map(({ id }) => id));
    const lost = files.filter((_, place) => Number.isNaN(sizes[place]));
    this.#assertFewEnough(lost.map(({ size }) => size));
    for (const { path } of lost) {
      this.#read(path);
      if (isPauseDue()) await breathe();
    }
  }

  #assertFewEnough(sizes: number[]): void {
    const { filesToCopy, megabytesToCopy } = this.#limits;
    if (sizes.length > filesToCopy) throw tooMany(filesToCopy, "files that git does not hold");
    const bytes = sizes.reduce((sum, size) => sum + (size > MAX_FILE_BYTES ? 0 : size), 0);
    if (bytes > megabytesToCopy * 2 ** 20) throw tooMany(megabytesToCopy, "MB that git does not hold");
    // On a disk that the copies have filled, Cursor's own writes would fail. Some disks state no size.
    const { blocks, bavail, bsize } = statfsSync(this.store.folder);
    if (blocks > 0 && bytes > (bavail * bsize) / 2)
      throw new TooLarge("The disk has too little room for a copy of this workspace.");
  }

  /** Copies the file into the store, unless it is the blob `held`, which can be had already. */
  #read(path: string, held?: string): { entry: Entry; stats?: Stats } {
    const absolute = resolve(this.workspace, path);
    const checkedAt = now();
    const stats = statExactly(absolute);
    const state = readState(absolute, stats, (bytes) => {
      const id = blobId(bytes);
      return id === held ? id : this.store.put(bytes, id);
    });
    const entry = createEntry(state, stats, checkedAt);
    // A file that has only just changed can change again within the same tick of its clock.
    if (stats && stats.ctimeMs + granuleMs(stats) > checkedAt) entry.mtimeMs = NaN;
    return { entry, stats };
  }

  /** Returns `undefined` for a path that cannot be reached, which is not the same as one that is gone. */
  #stat(path: string): { stats: Stats | undefined } | undefined {
    return attempt(() => ({ stats: statExactly(resolve(this.workspace, path)) }));
  }
}

function createEntry(state: FileState, stats: Stats | undefined, checkedAt: number): Entry {
  return { state, mtimeMs: stats?.mtimeMs ?? NaN, ctimeMs: stats?.ctimeMs ?? NaN, checkedAt };
}

/** A state whose id is yet to be found. */
function unread({ mode, size }: Stats): FileState {
  const state = { id: "", mode, size };
  return isFolder(state) ? folderState(mode) : state;
}

function isUnread({ state }: Entry): boolean {
  return state?.id === "";
}

function isCurrent({ state, mtimeMs, ctimeMs }: Entry, stats: Stats | undefined): boolean {
  if (!state || !stats) return !state && !stats;
  if (stats.mode !== state.mode) return false;
  return stats.isDirectory() || (stats.size === state.size && stats.mtimeMs === mtimeMs && stats.ctimeMs === ctimeMs);
}

/** Gives the file's entry the known id, if the file is unchanged. Returns whether the file has an entry. */
function borrow(entries: Pick<PathMap<Entry>, "get">, known: KnownFile): boolean {
  const entry = entries.get(known.path);
  if (!entry?.state || !known.id || !isFile(entry.state)) return entry !== undefined;
  // On Windows, git notes the time of creation instead.
  const hasItsTimes =
    isClose(known.mtimeMs, entry.mtimeMs) && (isClose(known.ctimeMs, entry.ctimeMs) || process.platform === "win32");
  if (hasItsTimes && known.size === entry.state.size) entry.state.id = known.id;
  return true;
}

function isClose(oneMs: number, otherMs: number): boolean {
  return Math.abs(oneMs - otherMs) < 0.01;
}

/** How much later than its stated time a change may have come. Some file systems count in whole seconds. */
function granuleMs({ ctimeMs }: Stats): number {
  return ctimeMs % 1000 === 0 ? 2000 : 20;
}
