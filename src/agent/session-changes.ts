/** Shows, undoes and applies the changes of a saved session that the caller has neither opened nor locked. */
import { CursorxError } from "../core/errors.ts";
import type { ChangeList, DiffOptions, TurnCount, UndoHistory } from "../workspace/history.ts";
import type { Patch } from "../workspace/patch.ts";
import type { ApplyReport, UndoReport } from "../workspace/report.ts";
import type { UndoOptions } from "../workspace/rewinder.ts";
import type { SavedSession } from "./saved-session.ts";
import type { SessionStore } from "./session-store.ts";
import { countTurns } from "./undoable-turn.ts";

/** Lists the files that the session or its last turn changed. Only counting `lines` runs git. No turn is held up. */
export async function listChanges(
  store: SessionStore,
  name: string,
  options: { lines?: boolean; lastTurn?: boolean; loaded?: SavedSession } = {},
): Promise<ChangeList> {
  const { history, count } = await loadWithHistory(store, name, options.loaded);
  return history.listChanges(count, options);
}

export async function diffSession(store: SessionStore, name: string, options: DiffOptions = {}): Promise<Patch> {
  using lock = await store.lockAtOnce(name).catch(() => undefined);
  const { history, count } = await loadWithHistory(store, name);
  return await history.diff(count, { ...options, meanwhile: !lock });
}

export async function undoSession(store: SessionStore, name: string, options?: UndoOptions): Promise<UndoReport> {
  using _lock = await store.lockAtOnce(name);
  const { history, count } = await loadWithHistory(store, name);
  return await history.undo(count, options);
}

export async function redoSession(store: SessionStore, name: string, signal?: AbortSignal): Promise<UndoReport> {
  using _lock = await store.lockAtOnce(name);
  const { history, count } = await loadWithHistory(store, name);
  return await history.redo(count, signal);
}

/** Merges what is new in the session's worktree into the project. With any conflict, nothing is changed. */
export async function applySession(store: SessionStore, name: string): Promise<ApplyReport> {
  using _lock = await store.lockAtOnce(name);
  const { session, history, count } = await loadWithHistory(store, name);
  if (!session.worktree) {
    throw new CursorxError("usage", `The session ${name} has no worktree, so its changes are in the project already.`);
  }
  const report = await history.apply(count);
  // This makes the session the folder's latest, which is the one that a bare undo takes.
  if (report.applied.length > 0) await store.save(name, { ...session, updatedAt: new Date().toISOString() });
  return report;
}

async function loadWithHistory(
  store: SessionStore,
  name: string,
  loaded?: SavedSession,
): Promise<{ session: SavedSession; history: UndoHistory; count: TurnCount }> {
  await store.assertExists(name);
  const session = loaded ?? (await store.load(name))!;
  return { session, history: store.history(name, session.cwd, session.worktree), count: countTurns(session.turns) };
}
