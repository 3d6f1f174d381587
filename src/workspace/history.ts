/** All that one conversation has done to its workspace, and the way back. */
import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join, relative, sep } from "node:path";
import type { TextPart } from "../core/content.ts";
import { hexDigest } from "../core/digest.ts";
import type { Env } from "../core/folders.ts";
import { undoNote } from "../cursor/prompts.ts";
import { tryLock } from "../wire/file-lock.ts";
import { isFileChange, type Transition } from "./file-state.ts";
import { findGit, NO_GIT, requireGit } from "./git.ts";
import { Ledger } from "./ledger.ts";
import { FileMover, joinAdjacent } from "./moves.ts";
import { type ChangedFile, countLines, formatPatch, netChanges, type Patch } from "./patch.ts";
import { type RecordedTurn, type RecordingPlace, TurnRecorder } from "./recorder.ts";
import { importUndoFile } from "./old-undo-file.ts";
import type { ApplyReport, UndoReport } from "./report.ts";
import { Rewinder, type UndoOptions } from "./rewinder.ts";
import { Snapshot, type SnapshotLimits } from "./snapshot.ts";
import { type HistoryFile, SnapshotStore } from "./store.ts";
import { WorktreeChanges } from "./worktree-changes.ts";
import { findSetAside, type WorktreeRef } from "./worktree.ts";

export interface HistoryOptions {
  env: Env;
  workspace: string;
  /** The saved session that owns the history. Without one, the history ends with `discard`, or soon after its process. */
  session?: {
    name: string;
    /** Where 0.2.0 kept the session's edits. */
    undoFile: string;
  };
  /** The worktree that the workspace lies in. */
  worktree?: WorktreeRef;
  limits?: Partial<SnapshotLimits>;
}

/** What the history needs to know of the conversation's transcript. */
export interface TurnCount {
  turns: number;
  /** Whether the last turn made a call that can write. */
  lastCouldWrite: boolean;
}

export interface DiffOptions {
  /** The latest turn with changes before the last one. */
  earlier?: boolean;
  /** The whole session, without what has been undone. */
  all?: boolean;
  /** Gives binary files whole. */
  binary?: boolean;
  /** The caller lacks the session's lock, since a turn is running. That turn is left out, and nothing is saved. */
  meanwhile?: boolean;
}

/** A turn that is being recorded. `end` must be called, and gives the paths of the files that it changed. */
export interface Recording {
  recorder: TurnRecorder;
  /** Another turn was writing in the workspace when this one began. */
  isCrowded: boolean;
  end(): Promise<string[]>;
}

export interface ChangeList {
  files: ChangedFile[];
  /** With a worktree that has changes: whether the project has them all. */
  applied?: boolean;
}

const FILES_IN_A_NOTE = 100;
const UNRECORDED = "Other files may have changed, which were not recorded.";
const OLDEST_DROPPED = "The session's oldest turns are no longer kept, and are left out.";
const BEYOND_REACH = "What its commands did in ignored folders or outside the workspace was not recorded.";
/** An apply takes a number this far past the last, which keeps it before the next turn's. */
const APPLY_STEP = 2 ** -20;

/** Whether a turn that can write is running in this folder, in any process. */
export function isBeingWritten(env: Env, workspace: string): Promise<boolean> {
  return SnapshotStore.of(env, workspace).isBeingWritten();
}

/** Calls of its methods must not overlap, in one process or across several: the session's lock sees to that. */
export class UndoHistory {
  readonly #place: RecordingPlace;
  readonly #session: HistoryOptions["session"];
  readonly #worktree: WorktreeChanges | undefined;
  /** The lock that keeps an unsaved history alive. */
  #ownership: Disposable | undefined;
  #usedStore = false;

  constructor({ env, workspace, session, worktree, limits }: HistoryOptions) {
    const name = session ? historyName(session.name) : crypto.randomUUID();
    this.#place = { store: SnapshotStore.of(env, workspace), workspace, name, limits };
    this.#session = session;
    this.#worktree = worktree && new WorktreeChanges(this.#place, worktree);
  }

  /** Deletes a session's history, in whichever workspace. Its bytes go with the next `sweep`. */
  static async remove(env: Env, session: string): Promise<void> {
    for (const store of await SnapshotStore.all(env)) await store.removeHistory(historyName(session));
  }

  /** Deletes all the bytes that no history needs. */
  static async sweep(env: Env): Promise<void> {
    for (const store of await SnapshotStore.all(env)) await store.sweep();
  }

  /** Copies what the first snapshot will need, so that the first turn need not wait for that. */
  async warmUp(signal?: AbortSignal): Promise<void> {
    const { store, workspace, limits } = this.#place;
    await requireGit(store.env);
    await using _store = await this.#open();
    await new Snapshot(store, workspace, { limits }).take(signal);
  }

  /** Takes the first snapshot of the turn that follows those counted. */
  async record({ turns }: TurnCount, signal?: AbortSignal): Promise<Recording> {
    const { store } = this.#place;
    await requireGit(store.env);
    const inUse = await this.#open();
    const recorder = new TurnRecorder(this.#place, turns + 1);
    // The mark only serves a warning, and the recorder reports a store that cannot be written.
    const isCrowded = await store.isBeingWritten().catch(() => false);
    const writing = await store.markWriting().catch(() => undefined);
    await recorder.start(signal);
    // What cannot be cleared up now is tried again with the next turn.
    const clearing = SnapshotStore.clearAbandoned(store.env).catch(() => {});
    const end = async (): Promise<string[]> => {
      await using _store = inUse;
      using _writing = writing;
      const turn = await recorder.finish();
      await Promise.all([this.#keep(turn), clearing]);
      return turn ? listChangedPaths(turn.steps) : [];
    };
    return { recorder, isCrowded, end };
  }

  /** Catches up on a kill or an upgrade, and gives what the model must be told. Call it before each turn. */
  async beforeTurn(count: TurnCount): Promise<TextPart | undefined> {
    if (!this.#exists) return undefined;
    await using _store = await this.#open();
    const ledger = await this.#load(count);
    const { undone, kept, redone } = ledger.takeNews();
    if (undone.length + redone.length === 0) return undefined;
    await ledger.save();
    const cut = (paths: string[]): string[] =>
      paths.length > FILES_IN_A_NOTE ? [...paths.slice(0, FILES_IN_A_NOTE), `… ${paths.length} in all`] : paths;
    return undoNote({ undone: cut(undone), kept: cut(kept), redone: cut(redone) });
  }

  /** Call it once a turn that carried the note of `beforeTurn` has completed, since Cursor can forget any other. */
  async noteWasHeard(): Promise<void> {
    const ledger = await Ledger.load(this.#file("json"));
    ledger.confirmNews();
    await ledger.save();
  }

  async undo(count: TurnCount, options: UndoOptions = {}): Promise<UndoReport> {
    await using _store = this.#exists ? await this.#open() : undefined;
    const ledger = await this.#load(count);
    const last = lastNumber(ledger, count);
    const report = await this.#rewinder(ledger).undo(last, options);
    if (report) return report;
    if (!options.earlier && ledger.undos.some(({ at, redone }) => at === last && !redone)) {
      const complete = ledger.turns.every((turn) => listChangedPaths(ledger.standing(turn)).length === 0);
      const remark = complete ? "There is nothing more to undo." : "Nothing more can be undone. What was left stays.";
      return { complete, files: [], remarks: [remark] };
    }
    return { files: [], ...(await this.#explainNoChanges(ledger, count, options)) };
  }

  async redo(count: TurnCount, signal?: AbortSignal): Promise<UndoReport> {
    await using _store = this.#exists ? await this.#open() : undefined;
    const report = await this.#rewinder(await this.#load(count)).redo(signal);
    return report ?? { complete: true, files: [], remarks: ["There is nothing to redo."] };
  }

  async diff(count: TurnCount, options: DiffOptions = {}): Promise<Patch> {
    const { store, workspace } = this.#place;
    const { earlier, all, binary, meanwhile } = options;
    await using _store = this.#exists ? await this.#open() : undefined;
    const ledger = await (meanwhile ? Ledger.load(this.#file("json")) : this.#load(count));
    const last = Math.floor(lastNumber(ledger, count));
    const turn = earlier ? ledger.earlierTurn(last, true) : ledger.turn(last);
    const steps = all ? (await this.#findAll(ledger)).steps : (turn?.steps ?? []);

    const { bytes, remarks } = await formatPatch(store, workspace, steps, { binary, net: all });
    // A worktree is compared with its start, so what the ledger lacks does not matter there.
    const isFromLedger = !all || !this.hasWorktreeStarted;
    if (meanwhile) remarks.push("A turn is running, so this may not be all.");
    else if (!all && steps.length === 0)
      remarks.push(...(await this.#explainNoChanges(ledger, count, options)).remarks);
    else if (all && isFromLedger && ledger.lacksOldest) remarks.push(OLDEST_DROPPED);
    else if (isFromLedger && (all ? hasGaps(ledger, count) : turn?.incomplete)) remarks.push(UNRECORDED);
    else if (steps.length === 0) remarks.push("No change of this session stands.");
    if (!all && turn && ledger.moves(turn).length > 0) remarks.push("This turn has since been undone.");
    return { bytes, remarks };
  }

  /** Lists the files that the session, or its last turn, has changed. It saves nothing, and so needs no lock. */
  async listChanges(
    count: TurnCount,
    { lines, lastTurn }: { lines?: boolean; lastTurn?: boolean },
  ): Promise<ChangeList> {
    if (!this.#exists) return { files: [] };
    const { store } = this.#place;
    await using _store = await this.#open();
    const ledger = await Ledger.load(this.#file("json"));
    const { steps, applied } = await this.#findAll(ledger);
    const chosen = lastTurn ? (ledger.turn(count.turns)?.steps ?? []) : steps;
    const files = lines
      ? await countLines(store, await netChanges(store, chosen))
      : listChangedPaths(chosen).map((path) => ({ path }));
    return { files, ...(applied !== undefined && { applied }) };
  }

  /** Whether the worktree has been made and set up. */
  get hasWorktreeStarted(): boolean {
    return this.#worktree?.hasStart ?? false;
  }

  /** Notes the worktree as it is now, for `apply` to compare it with. */
  async startWorktree(): Promise<void> {
    await using _store = await this.#open();
    await this.#worktree?.markStart();
  }

  async apply(count: TurnCount): Promise<ApplyReport> {
    if (!this.#worktree || (count.turns === 0 && !this.hasWorktreeStarted)) return { applied: [], conflicts: [] };
    await using _store = await this.#open();
    const ledger = await this.#load(count);
    const report = await this.#worktree.apply(ledger, lastNumber(ledger, count) + APPLY_STEP);
    const setAside = await findSetAside(this.#place.store.env, this.#worktree.worktree);
    return setAside.length > 0 ? { ...report, setAside } : report;
  }

  /** For a conversation that was never saved: deletes its history, and all the bytes that only it needed. */
  async discard(): Promise<void> {
    if (!this.#usedStore) return;
    // A named history is left alone, since another command may have taken the name by now.
    this.#ownership?.[Symbol.dispose]();
    if (!this.#session) await this.#place.store.removeHistory(this.#place.name);
    await this.#place.store.sweep();
  }

  get #exists(): boolean {
    const files = [this.#file("json"), this.#file("turn"), this.#file("base"), this.#session?.undoFile];
    return files.some((file) => file && existsSync(file));
  }

  async #open(): Promise<AsyncDisposable> {
    const inUse = await this.#place.store.open();
    this.#usedStore = true;
    // A lock that cannot be made shows a store that cannot be written, which its next use reports.
    if (!this.#session) this.#ownership ??= await tryLock(this.#file("owner")).catch(() => undefined);
    return inUse;
  }

  /** All of the session's changes that stand: in a worktree, all that differs from its start. */
  async #findAll(ledger: Ledger): Promise<{ steps: Transition[]; applied?: boolean }> {
    if (!this.#worktree?.hasStart) return { steps: ledger.ownTurns.flatMap((turn) => ledger.standing(turn)) };
    const { all, unapplied } = await this.#worktree.find(ledger);
    const { store, workspace } = this.#place;
    const { worktree } = this.#worktree;
    const fromTop = (path: string): string => relative(workspace, join(worktree.path, path)).replaceAll(sep, "/");
    const hasMore = unapplied.some(isFileChange) || (await findSetAside(store.env, worktree)).length > 0;
    const applied = hasMore ? false : all.some(isFileChange) || undefined;
    return { steps: all.map((change) => ({ ...change, path: fromTop(change.path) })), applied };
  }

  /** The ledger, with all that a kill or 0.2.0 has left taken in. */
  async #load({ turns }: TurnCount): Promise<Ledger> {
    const undoFile = this.#session?.undoFile;
    if (undoFile && existsSync(undoFile)) {
      const ledger = await Ledger.load(this.#file("json"));
      await importUndoFile(undoFile, ledger, this.#place, turns);
      await ledger.save();
      await rm(undoFile);
    }
    if (existsSync(this.#file("turn"))) {
      const killed = await TurnRecorder.recover(this.#place);
      // A turn that the transcript lacks was killed before its prompt was sent.
      await this.#keep(killed && killed.number <= turns ? killed : undefined);
    }
    const ledger = await Ledger.load(this.#file("json"));
    await this.#rewinder(ledger).recover();
    return ledger;
  }

  /** Puts a turn in the ledger, in place of the notes that were taken of it. */
  async #keep(turn: RecordedTurn | undefined): Promise<void> {
    if (turn) {
      const ledger = await Ledger.load(this.#file("json"));
      const droppedOthers = ledger.add(turn);
      await ledger.save();
      if (droppedOthers) await this.#place.store.sweep();
    }
    for (const ending of ["turn", "start"] as const) await rm(this.#file(ending), { force: true });
  }

  async #explainNoChanges(
    ledger: Ledger,
    count: TurnCount,
    { earlier }: { earlier?: boolean },
  ): Promise<Omit<UndoReport, "files">> {
    if (earlier) return { complete: true, remarks: ["No earlier turn has edits that can still be undone."] };
    const last = lastNumber(ledger, count);
    const turn = ledger.turn(Math.floor(last));
    if (turn ? turn.incomplete : count.lastCouldWrite) {
      const lacksGit = !(await findGit(this.#place.store.env));
      return { complete: false, remarks: [lacksGit ? NO_GIT.message : "What the last turn changed was not recorded."] };
    }
    const hint = ledger.earlierTurn(last, false) ? " Add --earlier for the latest one that did." : "";
    const remark = turn?.steps.length ? "The last turn is undone already." : `The last turn edited no file.${hint}`;
    return { complete: true, remarks: turn?.commands.length ? [remark, BEYOND_REACH] : [remark] };
  }

  #rewinder(ledger: Ledger): Rewinder {
    return new Rewinder(ledger, new FileMover(this.#place.store, this.#place.workspace));
  }

  #file(ending: HistoryFile): string {
    return this.#place.store.historyFile(this.#place.name, ending);
  }
}

function historyName(session: string): string {
  return hexDigest(session).slice(0, 24);
}

/** The number of the last turn or apply. A transcript that could not be saved may lack turns that were recorded. */
function lastNumber(ledger: Ledger, { turns }: TurnCount): number {
  return Math.max(turns, ledger.turns.at(-1)?.number ?? 0);
}

/** Whether a turn is known to have changed files that the ledger lacks. */
function hasGaps(ledger: Ledger, { turns, lastCouldWrite }: TurnCount): boolean {
  return ledger.turns.some(({ incomplete }) => incomplete) || (lastCouldWrite && !ledger.turn(turns));
}

/** The paths of the files that the steps leave changed. */
function listChangedPaths(steps: readonly Transition[]): string[] {
  const byPath = Map.groupBy(steps, ({ path }) => path);
  return [...byPath].flatMap(([path, own]) => (joinAdjacent(own).some(isFileChange) ? path : []));
}
