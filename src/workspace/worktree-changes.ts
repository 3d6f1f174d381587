/** How a worktree differs from its start, whoever changed it and whatever was committed there, and the merge back. */
import { existsSync } from "node:fs";
import { isAbsolute, join, resolve } from "node:path";
import { CursorxError } from "../core/errors.ts";
import { readText, replaceFile } from "../core/files.ts";
import { foldersOf } from "../core/folders.ts";
import {
  isFile,
  isFileChange,
  isFolder,
  isInGitFolder,
  isLink,
  isSame,
  isUnknown,
  type Transition,
  workspacePath,
} from "./file-state.ts";
import type { Ledger } from "./ledger.ts";
import { CHANGED_SINCE, FileMover, NOT_KEPT, NOT_KNOWN } from "./moves.ts";
import { encodeNames } from "./names.ts";
import type { RecordingPlace } from "./recorder.ts";
import type { ApplyReport } from "./report.ts";
import { Repository } from "./repository.ts";
import { type SavedSnapshot, Snapshot } from "./snapshot.ts";
import { waitForLock } from "./store.ts";
import type { WorktreeRef } from "./worktree.ts";

/** The reasons for which an undo leaves a file, as they read for an apply. */
const CONFLICTS: Record<string, string> = { [CHANGED_SINCE]: "the project has changed it too", [NOT_KNOWN]: NOT_KEPT };

/** The store must be open while its methods run. */
export class WorktreeChanges {
  constructor(
    private readonly place: RecordingPlace,
    readonly worktree: WorktreeRef,
  ) {}

  get hasStart(): boolean {
    return existsSync(this.#startFile);
  }

  async markStart(): Promise<void> {
    const snapshot = new Snapshot(this.place.store, this.worktree.path);
    await snapshot.take();
    await replaceFile(this.#startFile, JSON.stringify(snapshot.saved), 0o600);
  }

  /** The changes since the start, and those since each file was last applied. Paths start at the worktree's top. */
  async find(ledger: Ledger): Promise<{ all: Transition[]; unapplied: Transition[] }> {
    const { store, workspace } = this.place;
    const { path: top, repository } = this.worktree;
    const text = existsSync(top) ? await readText(this.#startFile) : undefined;
    if (text === undefined)
      throw new CursorxError("failed", `The worktree ${top}, or the record of its start, is gone.`);
    const found: Transition[] = [];
    const onSighting = ({ path, before, after }: Transition): void => {
      // A socket or a pipe, as a server leaves behind, is no work.
      if (!after || isFile(after) || isLink(after) || isFolder(after)) found.push({ path, before, after });
    };
    const snapshot = new Snapshot(store, top, { onSighting });
    await snapshot.resume(JSON.parse(text) as SavedSnapshot);
    await store.adopt(found.flatMap(({ before, after }) => [before, after]));

    // What Cursor edits is part of the work, ignored or not. What a command leaves in an ignored file is not.
    const edits = Map.groupBy(
      ledger.ownTurns.flatMap(({ steps }) => steps.filter(({ during }) => !during)),
      ({ path }) => workspacePath(top, resolve(workspace, path)),
    );
    const ignored = await this.#findIgnored(found);
    const all = found.filter(({ path }) => edits.has(path) || !ignored.has(path));
    const mover = new FileMover(store, top);
    const known = new Set(found.map(({ path }) => path));
    for (const [path, [first]] of edits) {
      if (known.has(path) || isAbsolute(path) || isInGitFolder(path) || !isUnknown(snapshot.stateAt(path))) continue;
      // The set-up may have made a file that the project lacks.
      const before = existsSync(encodeNames(join(repository, path))) ? first!.before : null;
      const after = mover.read(path);
      if (!isSame(first!.before, after) && !isSame(before, after)) all.push({ path, before, after });
    }

    const unapplied = new Map(all.map((change) => [change.path, change]));
    for (const turn of ledger.turns) {
      const standing = new Set(ledger.standing(turn));
      for (const { path, after } of turn.applies?.filter((_, place) => standing.has(turn.steps[place]!)) ?? []) {
        const current = unapplied.get(path) ?? { after: mover.read(path) };
        unapplied.set(path, { path, before: after, after: current.after });
      }
    }
    return { all, unapplied: [...unapplied.values()].filter(({ before, after }) => !isSame(before, after)) };
  }

  /** Merges what is new into the project, all of it or none. The ledger keeps that as a turn, which undo can take back. */
  async apply(ledger: Ledger, number: number): Promise<ApplyReport> {
    const { repository, path: top } = this.worktree;
    if (!existsSync(repository)) {
      const hint = `Move it back, or copy the work from ${top}.`;
      throw new CursorxError("failed", `The project is no longer at ${repository}.`, { hint });
    }
    // Applies take turns, or two would merge into the same old file and one would overwrite the other.
    using _alone = await waitForLock(join(foldersOf(this.place.store.env).state, "apply.lock"), "writer");
    const mover = new FileMover(this.place.store, this.place.workspace);
    const planned: (Transition & { change: Transition })[] = [];
    const conflicts: ApplyReport["conflicts"] = [];
    for (const change of (await this.find(ledger)).unapplied) {
      const path = resolve(repository, change.path);
      const before = mover.read(path);
      // To make a change is to take back its reverse.
      const after = await mover.rewind(before, [{ path, before: change.after, after: change.before }]);
      if (typeof after !== "string") planned.push({ path, before, after, change });
      else conflicts.push({ path: change.path, reason: CONFLICTS[after] ?? after });
    }
    const full = await mover.findFullFolders(planned);
    for (const { path, change } of planned) {
      if (change.after && full.has(path)) conflicts.push({ path: change.path, reason: full.get(path)! });
    }
    const moves = planned.filter(({ path }) => !full.has(path));
    if (conflicts.length > 0 || moves.length === 0) return { applied: [], conflicts };

    // The turn is saved first, so that an apply which is killed can be undone, and counts as not applied.
    const turn = { number, steps: moves.map(({ change: _change, ...step }) => step), commands: [], applies: [] };
    ledger.add(turn);
    await ledger.save();
    const faults = await mover.apply(moves);
    if (faults.size === 0) Object.assign(turn, { applies: moves.map(({ change }) => change) });
    else {
      const made = moves.filter(({ path }) => !faults.has(path));
      const stuck = await mover.apply(made.map(({ path, before, after }) => ({ path, before: after, after: before })));
      if (stuck.size > 0)
        throw new CursorxError("failed", "Only a part could be applied.", { hint: "Apply again, or undo." });
      ledger.turns.pop();
    }
    await ledger.save();
    const failed = moves.flatMap(({ path, change }) =>
      faults.has(path) ? { path: change.path, reason: faults.get(path)! } : [],
    );
    if (failed.length > 0) return { applied: [], conflicts: failed };
    const files = moves.map(({ change }) => change).filter(isFileChange);
    const removed = files.flatMap(({ path, after }) => (after ? [] : path));
    return { applied: files.map(({ path }) => path), conflicts, ...(removed.length > 0 && { removed }) };
  }

  /** Those of the changed paths that git ignores and does not track. */
  async #findIgnored(changes: Transition[]): Promise<Set<string>> {
    const repository = new Repository(this.place.store, this.worktree.path, "");
    // Git refuses a question about a path in a folder that has become a link.
    const links = changes.filter(({ before, after }) => isFolder(before) && isLink(after));
    const asked = changes.filter(({ path }) => !links.some((link) => path.startsWith(`${link.path}/`)));
    const ignored = await repository.ignored(asked.map(({ path }) => path));
    for (const { path } of ignored.size > 0 ? await repository.tracked() : []) ignored.delete(path);
    return ignored;
  }

  get #startFile(): string {
    return this.place.store.historyFile(this.place.name, "base");
  }
}
