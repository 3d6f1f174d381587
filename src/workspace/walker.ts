/**
 * Finds the paths that a snapshot holds: what git would track, the files of nested repositories, and small ignored files
 * outside ignored folders.
 */
import { lstatSync, type Stats } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { setImmediate as breathe } from "node:timers/promises";
import { decodeNames, encodeNames, hasSpelledBytes, mayBeMisread } from "./names.ts";
import { PathMap } from "./path-map.ts";
import { Repository } from "./repository.ts";
import type { SnapshotStore } from "./store.ts";

/** The workspace is past one of the limits. */
export class TooLarge extends Error {}

interface FoundPath {
  prefix: string;
  name: string;
  stats: Stats;
  repository: Repository;
}

interface Walk {
  visit: (prefix: string, name: string, stats: Stats) => unknown;
  /** It is called for each repository that no walk has met before. */
  onRepository?: (repository: Repository) => unknown;
  signal?: AbortSignal;
}

const MAX_IGNORED_BYTES = 2 ** 20;
/** Blocking calls are several times as fast, so they are used, with a pause after this long. */
const BLOCKING_MS = 3;
const NAMES_AT_ONCE = 256;
const FOLDERS_AHEAD = 512;

let pauseAt = 0;

export class Walker {
  /** What is ignored stays so, or a change of the rules would make old files look new. */
  readonly skipped = new PathMap<true>();
  readonly #repositories = new Map<string, Repository>();

  constructor(
    private readonly store: SnapshotStore,
    private readonly workspace: string,
    private readonly maxFiles: number,
    /** A path that is followed already is visited, whatever the ignore rules say. */
    private readonly isFollowed: (path: string) => boolean,
  ) {}

  /** Goes level by level, so that git is asked once for each about what is ignored. */
  async walk({ visit, onRepository, signal }: Walk): Promise<void> {
    let count = 0;
    let folders: { prefix: string; outer?: Repository }[] = [{ prefix: "" }];
    while (folders.length > 0) {
      const below: typeof folders = [];
      const doubtful: FoundPath[] = [];
      const admit = ({ prefix, name, stats, repository }: FoundPath): void => {
        visit(prefix, name, stats);
        if (stats.isDirectory()) below.push({ prefix: `${prefix}${name}/`, outer: repository });
      };
      for (const { folder, base, listing } of listAhead(this.workspace, folders)) {
        const { prefix, outer } = folder;
        const names = await listing;
        if ((count += names.length) > this.maxFiles) throw tooMany(this.maxFiles, "files");
        // Git cannot be started in a folder whose name is not text.
        const isNested = names.includes(".git") && !hasSpelledBytes(prefix);
        const repository = outer && !isNested ? outer : this.#repositoryAt(prefix, onRepository);
        const meet = (name: string, stats: Stats): void => {
          if (stats.size <= MAX_IGNORED_BYTES && !stats.isDirectory()) visit(prefix, name, stats);
          else if (this.isFollowed(prefix + name)) admit({ prefix, name, stats, repository });
          else doubtful.push({ prefix, name, stats, repository });
        };
        for (let start = 0; start < names.length; start += NAMES_AT_ONCE) {
          if (isPauseDue()) await breathe(undefined, { signal });
          this.#statEach(base, prefix, names.slice(start, start + NAMES_AT_ONCE), meet);
        }
      }
      for (const [repository, asked] of Map.groupBy(doubtful, (each) => each.repository)) {
        const ignored = await repository.ignored(asked.map(({ prefix, name }) => prefix + name));
        for (const found of asked) {
          const path = found.prefix + found.name;
          if (ignored.has(path)) this.skipped.set(path, true);
          else admit(found);
        }
      }
      folders = below;
    }
  }

  /** Passes on each of these names that is not skipped. `base` is the absolute path of their folder. */
  #statEach(base: string, prefix: string, names: string[], meet: (name: string, stats: Stats) => void): void {
    const skipped = this.skipped.folders.get(prefix);
    for (const name of names) {
      if (name === ".git" || skipped?.has(name)) continue;
      const stats = attempt(() => lstatSync(encodeNames(base + name)));
      if (stats) meet(name, stats);
    }
  }

  #repositoryAt(prefix: string, onNew: Walk["onRepository"]): Repository {
    let repository = this.#repositories.get(prefix);
    if (!repository) {
      this.#repositories.set(prefix, (repository = new Repository(this.store, this.workspace, prefix)));
      onNew?.(repository);
    }
    return repository;
  }

  /** Whether no walk reaches the path, since it or a folder above it is ignored or is `.git`. */
  isSkipped(path: string): boolean {
    for (let end = path.length; end > 0; end = path.lastIndexOf("/", end - 1)) {
      if (this.skipped.has(path.slice(0, end)) || path.endsWith("/.git", end)) return true;
    }
    return path === ".git" || path.startsWith(".git/");
  }
}

/** Whether blocking calls have run for long enough that the event loop should have a turn. */
export function isPauseDue(): boolean {
  const time = performance.now();
  if (time < pauseAt) return false;
  pauseAt = time + BLOCKING_MS;
  return true;
}

/** Has other threads list the next folders, while the caller looks at the files of one. */
function* listAhead<Folder extends { prefix: string }>(
  workspace: string,
  folders: Folder[],
): Generator<{ folder: Folder; base: string; listing: Promise<string[]> }> {
  for (let start = 0; start < folders.length; start += FOLDERS_AHEAD) {
    yield* folders.slice(start, start + FOLDERS_AHEAD).map((folder) => {
      const base = join(workspace, folder.prefix, "/");
      return { folder, base, listing: listNames(base).catch(() => []) };
    });
  }
}

export async function listNames(folder: string): Promise<string[]> {
  const names = await readdir(encodeNames(folder));
  return names.some(mayBeMisread) ? (await readdir(encodeNames(folder), "buffer")).map(decodeNames) : names;
}

export function tooMany(limit: number, what: string): TooLarge {
  return new TooLarge(`This workspace has over ${limit.toLocaleString("en-US")} ${what}.`);
}

/** Gives `undefined` if reading fails. Cursor runs as the same user, so it cannot change what cannot be reached here. */
export function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
