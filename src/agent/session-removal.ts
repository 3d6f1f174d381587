/** Deletes saved sessions, with their worktrees, undo histories and tasks' files. */
import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { UndoHistory } from "../workspace/history.ts";
import { removeTree, worktreeHome } from "../workspace/worktree.ts";
import type { SavedSession } from "./saved-session.ts";
import { type OnDamage, type SessionStore, toStem } from "./session-store.ts";
import { removeAbandonedWorktrees } from "./session-worktree.ts";
import { countTurns } from "./undoable-turn.ts";

/** What became of a session that was to be deleted. It is gone unless it is `inUse` or `unapplied`. */
interface Removal {
  name: string;
  /** Unset if its file was damaged. */
  session?: SavedSession;
  inUse?: boolean;
  /** Its worktree has changes that the project lacks, or may have. */
  unapplied?: boolean;
}

/** The files that kills have left of unfinished saves, by the stem of their session. */
type Drafts = Map<string | undefined, string[]>;

const DRAFT = /^([^.]+)\.(?:json|undo)\.[\da-f-]{36}\.tmp$/;

/** One unknown name leaves all the sessions in place. Only `force` deletes work that was never applied. */
export async function* removeSessions(
  store: SessionStore,
  names: Iterable<string>,
  { force = false } = {},
): AsyncGenerator<Removal> {
  const wanted = new Set(names);
  for (const name of wanted) await store.assertExists(name);
  const drafts = await findDrafts(store);
  await using _sweep = sweepAfterwards(store);
  for (const name of wanted) {
    using _lock = await store.lockAtOnce(name);
    // A damaged file is the likeliest reason for a removal.
    const session = await store.load(name).catch(() => undefined);
    const unapplied = !force && (await hasUnapplied(store, name, session));
    if (!unapplied) await deleteWhole(store, name, drafts);
    yield { name, session, ...(unapplied && { unapplied }) };
  }
}

/** Removes the sessions that were last used before `time`, as `removeSessions` does. A session that is open stays. */
export async function* pruneSessions(
  store: SessionStore,
  time: number,
  { dryRun, force, onDamage }: { dryRun: boolean; force?: boolean; onDamage: OnDamage },
): AsyncGenerator<Removal & { session: SavedSession }> {
  const drafts = await findDrafts(store);
  await using _sweep = dryRun ? undefined : sweepAfterwards(store);
  for (const { name, updatedAt } of await store.stamps(onDamage)) {
    if (Date.parse(updatedAt) >= time) continue;
    using lock = await store.tryLock(name, "exclusive");
    // A turn may have ended since the stamps were read.
    const session = await store.loadOrReport(name, onDamage);
    if (session?.updatedAt !== updatedAt) continue;
    const unapplied = lock && !force && (await hasUnapplied(store, name, session));
    if (lock && !unapplied && !dryRun) await deleteWhole(store, name, drafts);
    yield { name, session, inUse: !lock, unapplied };
  }
}

/** Clears up after a session that was opened and never saved, unless it is still open. */
export async function tidyUnsavedSession(store: SessionStore, name: string): Promise<void> {
  if (store.has(name) || !existsSync(store.path(name, "lock"))) return;
  // Clearing up must not fail the work, nor hide why that failed.
  using lock = await store.tryLock(name, "exclusive").catch(() => undefined);
  if (lock && !store.has(name)) await deleteFiles(store, name);
}

/**
 * Deletes a session that was saved only for its worktree, and has had no turn and no task. `--continue` would otherwise
 * lead there. Returns false if the session is open elsewhere or holds anything.
 */
export async function removeUnusedSession(store: SessionStore, name: string): Promise<boolean> {
  using lock = await store.tryLock(name, "exclusive");
  const session = lock && (await store.load(name));
  if (!session?.worktree || session.turns.length > 0 || existsSync(store.taskFolder(name))) return false;
  if (await hasUnapplied(store, name, session)) return false;
  await deleteWhole(store, name);
  return true;
}

async function hasUnapplied(store: SessionStore, name: string, session: SavedSession | undefined): Promise<boolean> {
  if (!existsSync(session?.worktree?.path ?? worktreeHome(store.env, name))) return false;
  if (!session?.worktree) return true;
  const history = store.history(name, session.cwd, session.worktree);
  if (!history.hasWorktreeStarted) return session.turns.length > 0;
  // A worktree that cannot be compared may hold work.
  const changes = await history.listChanges(countTurns(session.turns), {}).catch(() => ({ applied: false }));
  return changes.applied === false;
}

async function deleteWhole(store: SessionStore, name: string, drafts?: Drafts): Promise<void> {
  await removeTree(worktreeHome(store.env, name));
  await deleteFiles(store, name, drafts);
}

async function deleteFiles(store: SessionStore, name: string, drafts?: Drafts): Promise<void> {
  await UndoHistory.remove(store.env, name);
  const stem = toStem(name);
  for (const file of [...(drafts?.get(stem) ?? []), `${stem}.undo`, `${stem}.task`, `${stem}.json`]) {
    await rm(join(store.folder, file), { recursive: true, force: true });
  }
  // Windows cannot delete a file that is open, and an empty one does no harm.
  await rm(store.path(name, "lock")).catch(() => {});
}

async function findDrafts(store: SessionStore): Promise<Drafts> {
  return Map.groupBy(await store.listFiles(), (file) => DRAFT.exec(file)?.[1]);
}

/** Clears up what the removals have freed, and what kills have left behind. */
function sweepAfterwards(store: SessionStore): AsyncDisposable {
  return {
    async [Symbol.asyncDispose]() {
      for (const name of await store.names("lock")) await tidyUnsavedSession(store, name);
      await UndoHistory.sweep(store.env);
      await removeAbandonedWorktrees(store.env);
    },
  };
}
