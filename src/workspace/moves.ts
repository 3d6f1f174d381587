/** Changing the workspace's files. What is replaced is in the store first, and each file is whole at every moment. */
import { existsSync, lstatSync } from "node:fs";
import { chmod, chown, mkdir, rm, rmdir, symlink, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { hexDigest } from "../core/digest.ts";
import { messageOf } from "../core/errors.ts";
import { renamePatiently } from "../core/files.ts";
import { listAncestry } from "../core/folders.ts";
import {
  ELSEWHERE_ID,
  type FileState,
  isFile,
  isFolder,
  isLink,
  isSame,
  readState,
  statExactly,
  type Transition,
  workspacePath,
} from "./file-state.ts";
import { merge } from "./merge.ts";
import { encodeNames } from "./names.ts";
import type { SnapshotStore } from "./store.ts";
import { listNames } from "./walker.ts";

export const CHANGED_SINCE = "it has changed since";
export const NOT_KNOWN = "what it held before is not known";
export const NOT_KEPT = "it is too large to keep, or cannot be read";
export const HOLDS_FILES = "it is a folder that holds other files";

/** The mode that lets a folder's owner change what it holds. */
const OPEN = 0o700;

/** Moves a workspace's files from state to state. A `string` in a result says why a file must stay. */
export class FileMover {
  constructor(
    private readonly store: SnapshotStore,
    private readonly workspace: string,
  ) {}

  /** What the path holds now, which the store has from then on. */
  read(path: string): FileState {
    const absolute = resolve(this.workspace, path);
    return readState(absolute, statExactly(absolute), (bytes) => this.store.put(bytes));
  }

  /** What `current` becomes once the changes, which are given oldest first, are taken out of it. */
  async rewind(current: FileState, changes: readonly Transition[]): Promise<FileState | string> {
    let state = current;
    for (const { before, after } of joinAdjacent(changes).reverse()) {
      const merged = await merge(this.store, { base: after, wanted: before, current: state });
      if (merged === undefined) return CHANGED_SINCE;
      state = merged;
    }
    if (isSame(state, current)) return state;
    if (state?.id === ELSEWHERE_ID) return "it was moved here from a place that undo does not cover";
    if (!this.#isKept(state)) return NOT_KNOWN;
    return this.#isKept(current) ? state : NOT_KEPT;
  }

  /** A folder goes only if all that it holds goes too. Gives the reason for each path whose folder must stay. */
  async findFullFolders(moves: readonly Transition[]): Promise<Map<string, string>> {
    const full = new Map<string, string>();
    const removed = new Set<string>();
    for (const { path, before, after } of moves.toSorted(deepestFirst)) {
      const absolute = resolve(this.workspace, path);
      const names = isFolder(before) && !isFolder(after) ? await listNames(absolute).catch(() => undefined) : [];
      const goes = (name: string): boolean => removed.has(workspacePath(this.workspace, join(absolute, name)));
      if (!names) full.set(path, "it is a folder that cannot be read");
      else if (!names.every(goes)) full.set(path, names.includes(".git") ? "it holds a git repository" : HOLDS_FILES);
      else if (!after) removed.add(path);
    }
    return full;
  }

  /** The paths whose present content the moves would leave behind under another hard link. */
  findLinked(moves: readonly Transition[]): string[] {
    const replaced = moves.filter(({ before, after }) => isFile(before) && after && before!.id !== after.id);
    const files = replaced.map(({ path }) => ({ path, stats: statExactly(resolve(this.workspace, path)) }));
    const byInode = Map.groupBy(files, ({ stats }) => stats?.ino);
    return [...byInode.values()].flatMap((own) => ((own[0]!.stats?.nlink ?? 0) > own.length ? own[0]!.path : []));
  }

  /** Makes the moves, and gives the reason for each path whose move failed. An abort stops it between two files. */
  async apply(moves: readonly Transition[], signal?: AbortSignal): Promise<Map<string, string>> {
    const faults = new Map<string, string>();
    const each = async (some: Transition[], act: (move: Transition) => Promise<void>): Promise<void> => {
      for (const move of some.filter(({ path }) => !faults.has(path))) {
        if (signal?.aborted) faults.set(move.path, "the work was interrupted");
        else await act(move).catch((error: unknown) => faults.set(move.path, messageOf(error)));
      }
    };
    const setMode = (path: string, mode: number): Promise<void> => chmod(this.#locate(path), mode & 0o7777);
    const real = moves.filter(({ before, after }) => !isSame(before, after)).sort(deepestFirst);
    // A folder's mode may forbid changes in it, so folders are opened first and get their modes last.
    const closed = real.filter(({ before }) => isFolder(before) && (before!.mode & OPEN) !== OPEN);
    await each(closed.toReversed(), async ({ path, before }) => {
      this.#assertStill(path, before);
      await setMode(path, before!.mode | OPEN);
    });
    await each(real.filter(makesWay), async (move) => {
      if (!closed.includes(move)) this.#assertStill(move.path, move.before);
      await (isFolder(move.before) ? rmdir : rm)(this.#locate(move.path));
    });
    await each(real.filter(({ after }) => after).reverse(), (move) => this.#write(move));
    const folders = real.filter(({ after }) => isFolder(after));
    await each(folders, ({ path, after }) => setMode(path, after!.mode));
    for (const { path, before } of closed.filter((move) => faults.has(move.path))) {
      // The folder is named already, and may be gone.
      if (isFolder(this.read(path))) await setMode(path, before!.mode).catch(() => {});
    }
    return faults;
  }

  /** Removes what a kill in the middle of this path's move may have left beside it. */
  async removeDraft(path: string): Promise<void> {
    // Its folder may be gone, or be a file by now.
    await rm(draftPath(resolve(this.workspace, path))).catch(() => {});
  }

  async #write(move: Transition): Promise<void> {
    const { path, before, after } = move;
    const absolute = resolve(this.workspace, path);
    const existing = listAncestry(dirname(absolute)).find((folder) => existsSync(encodeNames(folder)))!;
    if (!statExactly(existing)?.isDirectory()) throw new Error("its folder is now a link or a file");
    await mkdir(encodeNames(isFolder(after) ? absolute : dirname(absolute)), { recursive: true });
    if (isFolder(after)) return;

    const draft = draftPath(absolute);
    const bytes = this.store.read(after!.id)!;
    try {
      await rm(draft, { force: true });
      if (isLink(after)) await symlink(bytes, draft);
      else {
        await writeFile(draft, bytes, { mode: 0o600, flag: "wx" });
        const owner = statExactly(absolute);
        // Only root can give a file away, and only root needs to.
        if (owner) await chown(draft, owner.uid, owner.gid).catch(() => {});
        await chmod(draft, after!.mode & 0o7777);
      }
      this.#assertStill(path, makesWay(move) ? null : before);
      await renamePatiently(draft, encodeNames(absolute));
    } catch (error) {
      await this.removeDraft(path);
      throw error;
    }
  }

  /** Throws if the path has changed since the move was planned, as it can while the user is asked a question. */
  #assertStill(path: string, expected: FileState): void {
    if (!isSame(this.read(path), expected)) throw new Error("it has changed just now");
    // On macOS and Windows, a rename would replace that file, of which the store has no copy.
    if (!expected && lstatSync(this.#locate(path), { throwIfNoEntry: false })) {
      throw new Error("another file has its name, in other capitals");
    }
  }

  #locate(path: string): string | Buffer {
    return encodeNames(resolve(this.workspace, path));
  }

  #isKept(state: FileState): boolean {
    return !state || isFolder(state) || this.store.has(state.id);
  }
}

/** Makes one change of each run in which one begins where the last ended. */
export function joinAdjacent(changes: readonly Transition[]): Transition[] {
  const joined: Transition[] = [];
  for (const change of changes) {
    const continues = joined.length > 0 && isSame(joined.at(-1)!.after, change.before);
    joined.push(continues ? { ...change, before: joined.pop()!.before } : change);
  }
  return joined;
}

/** Whether what is there has to be removed, since no rename can replace it. */
function makesWay({ before, after }: Transition): boolean {
  return before !== null && (after === null || isFolder(before) !== isFolder(after));
}

function deepestFirst(a: Transition, b: Transition): number {
  return b.path.length - a.path.length;
}

function draftPath(absolute: string): string | Buffer {
  return encodeNames(join(dirname(absolute), `.cursorx-${hexDigest(absolute).slice(0, 12)}.tmp`));
}
