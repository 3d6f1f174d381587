/** Changing the workspace's files. What is replaced is in the store first, and each file is whole at every moment. */
import { existsSync, lstatSync, readdirSync } from "node:fs";
import { chmod, chown, mkdir, rm, rmdir, symlink, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { hexDigest } from "../core/digest.ts";
import { messageOf } from "../core/errors.ts";
import { renamePatiently } from "../core/files.ts";
import { listAncestry, realDirectory } from "../core/folders.ts";
import {
  type FileState,
  isFolder,
  isLink,
  isSame,
  readState,
  statExactly,
  type Transition,
  workspacePath,
} from "./file-state.ts";
import { merge } from "./merge.ts";
import type { SnapshotStore } from "./store.ts";

export const CHANGED_SINCE = "it has changed since";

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
    if (!this.#isKept(state)) return "what it held before is not known";
    return this.#isKept(current) ? state : "it is too large to keep, or cannot be read";
  }

  /** Those of the moves that can be made: a folder goes only if all that it holds goes too. */
  withoutFullFolders<Move extends Transition>(moves: Move[]): Move[] {
    const removed = new Set<string>();
    const possible = moves.toSorted(deepestFirst).filter(({ path, before, after }) => {
      const absolute = resolve(this.workspace, path);
      const goes = (name: string): boolean => removed.has(workspacePath(this.workspace, join(absolute, name)));
      if (isFolder(before) && !isFolder(after) && !readdirSync(absolute).every(goes)) return false;
      if (!after) removed.add(path);
      return true;
    });
    const kept = new Set(possible);
    return moves.filter((move) => kept.has(move));
  }

  /** Makes the moves, and gives the reason for each path whose move failed. An abort stops it between two files. */
  async apply(moves: readonly Transition[], signal?: AbortSignal): Promise<Map<string, string>> {
    const faults = new Map<string, string>();
    const each = async (some: Transition[], act: (move: Transition, absolute: string) => Promise<void>) => {
      for (const move of some.filter(({ path }) => !faults.has(path))) {
        if (signal?.aborted) faults.set(move.path, "the work was interrupted");
        else
          await act(move, resolve(this.workspace, move.path)).catch((error) => faults.set(move.path, messageOf(error)));
      }
    };
    const real = moves.filter(({ before, after }) => !isSame(before, after)).sort(deepestFirst);
    await each(real.filter(makesWay), async (move, absolute) => {
      this.#assertStill(move.path, move.before);
      await (isFolder(move.before) ? rmdir(absolute) : rm(absolute));
    });
    await each(real.filter(({ after }) => after).reverse(), (move, absolute) => this.#write(move, absolute));
    // Last, since a folder's mode may forbid writing into it.
    const folders = real.filter(({ after }) => isFolder(after));
    await each(folders, ({ after }, absolute) => chmod(absolute, after!.mode & 0o7777));
    return faults;
  }

  /** Removes what a kill in the middle of this path's move may have left beside it. */
  async removeDraft(path: string): Promise<void> {
    // Its folder may be gone, or be a file by now.
    await rm(draftPath(resolve(this.workspace, path))).catch(() => {});
  }

  async #write(move: Transition, absolute: string): Promise<void> {
    const { path, before, after } = move;
    const existing = listAncestry(dirname(absolute)).find((folder) => existsSync(folder))!;
    if (realDirectory(existing) !== existing) throw new Error("its folder is now a link or a file");
    await mkdir(isFolder(after) ? absolute : dirname(absolute), { recursive: true });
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
      await renamePatiently(draft, absolute);
    } catch (error) {
      await this.removeDraft(path);
      throw error;
    }
  }

  /** The user may have been asked a question since the move was planned. */
  #assertStill(path: string, expected: FileState): void {
    if (!isSame(this.read(path), expected)) throw new Error("it has changed just now");
    // On macOS and Windows, a rename would replace that file, of which the store has no copy.
    if (!expected && lstatSync(resolve(this.workspace, path), { throwIfNoEntry: false })) {
      throw new Error("another file has its name, in other capitals");
    }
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

function draftPath(absolute: string): string {
  return join(dirname(absolute), `.cursorx-${hexDigest(absolute).slice(0, 12)}.tmp`);
}
