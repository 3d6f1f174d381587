/** The state of a session's latest turn, whether that is a task or runs in somebody's terminal. */
import type { AgentEnd } from "../agent/events.ts";
import { FinalText } from "../agent/result.ts";
import { restoreCall, type SavedSession, type SavedTurn } from "../agent/saved-session.ts";
import type { SessionStore } from "../agent/session-store.ts";
import { reviveError } from "../control/link.ts";
import { CursorxError, type ErrorCode } from "../core/errors.ts";
import { quoteForShell } from "../core/printable.ts";
import { cancelled } from "../cursor/failures.ts";
import { isInDoubt } from "./outcome.ts";
import { TaskFiles, type TaskRecord } from "./task-files.ts";

export type TaskState = "waiting" | "running" | "completed" | "failed" | "cancelled" | "unfinished";

export interface TaskStatus extends Pick<
  TaskRecord,
  "turnIndex" | "prompt" | "model" | "activity" | "refused" | "notices" | "files" | "answer" | "value" | "inDoubt"
> {
  name: string;
  state: TaskState;
  /** The turn's last event, once it is over. */
  end?: AgentEnd;
  /** Why the state is `failed`, `cancelled` or `unfinished`. */
  error?: CursorxError;
}

type Ending = Pick<TaskStatus, "state" | "end" | "error">;

export function isLive({ state }: TaskStatus): boolean {
  return state === "waiting" || state === "running";
}

/** Rejects if there is no such session. A caller that has `loaded` it spares a second reading. */
export async function readTask(store: SessionStore, name: string, loaded?: SavedSession): Promise<TaskStatus> {
  return (await findTask(store, name, loaded)).status;
}

/** Gives the status of the session's latest turn, and its files and key if that turn was a task. */
export async function findTask(
  store: SessionStore,
  name: string,
  loaded?: SavedSession,
): Promise<{ status: TaskStatus; run?: { files: TaskFiles; key: string } }> {
  await store.assertExists(name);
  const files = await TaskFiles.latest(store, name);
  const { record, live } = (await files?.read()) ?? { live: false };
  const found = files && record && { status: describeRecord(name, record, live), run: { files, key: record.key } };
  if (found && live) return found;
  const session = loaded ?? (await requireSession(store, name));
  if (found && session.turns.length <= record.turns) return found;
  return { status: await describeTranscript(store, name, session) };
}

/** Throws `busy` while the session's task waits or runs. */
export async function requireNoTask(store: SessionStore, name: string): Promise<void> {
  if ((await (await TaskFiles.latest(store, name))?.read())?.live) throw taskStillRuns(name);
}

export function taskStillRuns(name: string): CursorxError {
  const word = quoteForShell(name);
  return new CursorxError("busy", `The session ${name} has a task that has not ended.`, {
    hint: `Run \`cursorx sessions wait ${word}\` or \`cursorx stop ${word}\` first.`,
  });
}

/** The status of a turn that was a task. `live` says whether its process still runs. */
export function describeRecord(name: string, record: TaskRecord, live: boolean): TaskStatus {
  const { key: _key, turns: _turns, waiting, activity, end, ...facts } = record;
  if (live) return { name, state: waiting ? "waiting" : "running", activity, ...facts };
  if (!end) return { name, ...describeUnfinished({ begun: record.turnIndex !== undefined }), ...facts };
  const revived = end.type === "error" ? { ...end, error: reviveError(end.error) } : end;
  return { name, ...describeEnd(revived), ...facts };
}

/** The ending of a turn whose process is gone and has left no word. */
export function describeUnfinished({ begun }: { begun: boolean }): Ending {
  const error = begun
    ? new CursorxError("crashed", "cursorx ended in the middle of this turn.", {
        hint: "It may have done part of its work. Send another message to go on.",
      })
    : new CursorxError("crashed", "cursorx ended before it had sent Cursor a prompt.", {
        hint: "Nothing was done. Give the prompt again.",
      });
  return { state: "unfinished", end: { type: "error", error }, error };
}

function describeEnd(end: AgentEnd): Ending {
  if (end.type === "error") {
    const { error } = end;
    return { state: error.code === "stopped" || error.code === "cancelled" ? "cancelled" : "failed", end, error };
  }
  return end.stopReason === "cancelled" ? { state: "cancelled", end, error: cancelled() } : { state: "completed", end };
}

/** The status of a turn that was no task. */
async function describeTranscript(store: SessionStore, name: string, loaded: SavedSession): Promise<TaskStatus> {
  const facts = { name, model: loaded.model, refused: [], notices: [], files: [] };
  let turn = loaded.turns.at(-1);
  // A session with a worktree is saved before its first turn begins.
  if (!turn || turn.outcome === "unfinished") {
    const free = await store.tryLock(name);
    if (!free) return { ...facts, state: "running" };
    // The lock is released at once, since others take a locked session for running.
    free[Symbol.dispose]();
    // The turn may have ended since the session was loaded, and another may have begun.
    const { turns } = await requireSession(store, name);
    if (turns.length > loaded.turns.length) return describeTranscript(store, name, { ...loaded, turns });
    turn = turns.at(-1);
  }
  if (!turn) return { ...facts, ...describeUnfinished({ begun: false }) };
  return { ...facts, turnIndex: loaded.turns.length - 1, ...recallTurn(turn) };
}

/** Rebuilds a turn's ending and its answer from the transcript. */
function recallTurn(turn: SavedTurn): Ending & Pick<TaskStatus, "answer" | "inDoubt"> {
  const { outcome, error: code, message = `The turn failed with the error code ${code}.`, stopReason, reply } = turn;
  if (outcome === "unfinished") return describeUnfinished({ begun: true });
  if (code || outcome === "failed")
    return describeEnd({ type: "error", error: new CursorxError((code ?? "failed") as ErrorCode, message) });
  if (outcome === "cancelled") return describeEnd({ type: "done", stopReason: "cancelled" });
  const final = new FinalText();
  for (const step of reply) final.add(step.type === "text" ? step : { type: "tool", call: restoreCall(step) });
  const end: AgentEnd = { type: "done", stopReason: stopReason ?? "end_turn" };
  return { ...describeEnd(end), answer: final.text, inDoubt: isInDoubt(end, false) };
}

async function requireSession(store: SessionStore, name: string): Promise<SavedSession> {
  const session = await store.load(name);
  if (session) return session;
  throw new CursorxError("usage", `The session ${name} has been removed.`);
}
