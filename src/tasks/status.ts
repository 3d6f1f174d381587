/** The state of a session's latest turn, whether that is a task or runs in somebody's terminal. */
import type { TurnEnd } from "../agent/events.ts";
import type { SavedSession, SavedTurn } from "../agent/saved-session.ts";
import { asArgument, type SessionStore } from "../agent/session-store.ts";
import { reviveError } from "../control/link.ts";
import { CursorxError, type ErrorCode } from "../core/errors.ts";
import { cancelled } from "../cursor/failures.ts";
import { RunFiles, type RunRecord } from "./run-files.ts";

export type TaskState = "waiting" | "running" | "completed" | "failed" | "cancelled" | "unfinished";

export interface TaskStatus extends Pick<
  RunRecord,
  "model" | "activity" | "refused" | "notices" | "files" | "answer" | "value" | "inDoubt"
> {
  name: string;
  state: TaskState;
  /** The turn's last event, once it is over. */
  end?: TurnEnd;
  /** Why it is `failed`, `cancelled` or `unfinished`. */
  error?: CursorxError;
}

export function isLive({ state }: TaskStatus): boolean {
  return state === "waiting" || state === "running";
}

/** Rejects if there is no such session. */
export async function readTask(store: SessionStore, name: string): Promise<TaskStatus> {
  return (await findTask(store, name)).status;
}

/** Also gives the task's files and key, unless the latest turn was no task. */
export async function findTask(
  store: SessionStore,
  name: string,
): Promise<{ status: TaskStatus; run?: { files: RunFiles; key: string } }> {
  await store.assertExists(name);
  const files = await RunFiles.latest(store, name);
  const { record, live } = (await files?.read()) ?? { live: false };
  const found = files && record && { status: describeRun(name, record, live), run: { files, key: record.key } };
  if (found && live) return found;
  const session = await load(store, name);
  if (found && session.turns.length <= record.turns) return found;
  return { status: await describeTranscript(store, name, session) };
}

/** Throws `busy` while the session's task waits or runs. */
export async function requireNoTask(store: SessionStore, name: string): Promise<void> {
  if ((await (await RunFiles.latest(store, name))?.read())?.live) throw taskStillRuns(name);
}

export function taskStillRuns(name: string): CursorxError {
  const word = asArgument(name);
  return new CursorxError("busy", `The session ${name} has a task that has not ended.`, {
    hint: `Run \`cursorx sessions wait ${word}\` or \`cursorx stop ${word}\` first.`,
  });
}

export function describeRun(name: string, record: RunRecord, live: boolean): TaskStatus {
  const { key: _key, turns: _turns, waiting, activity, end, ...facts } = record;
  if (live) return { name, state: waiting ? "waiting" : "running", activity, ...facts };
  return {
    name,
    ...describeEnd(end?.type === "error" ? { type: "error", error: reviveError(end.error) } : end),
    ...facts,
  };
}

/** Without an end, the turn's process died before it. */
export function describeEnd(end: TurnEnd | undefined): Pick<TaskStatus, "state" | "end" | "error"> {
  if (!end) {
    const error = new CursorxError("crashed", "cursorx ended in the middle of this turn.", {
      hint: "It may have done part of its work. Send another message to go on.",
    });
    return { state: "unfinished", end: { type: "error", error }, error };
  }
  if (end.type === "error")
    return { state: end.error.code === "stopped" ? "cancelled" : "failed", end, error: end.error };
  return end.stopReason === "cancelled" ? { state: "cancelled", end, error: cancelled() } : { state: "completed", end };
}

async function describeTranscript(store: SessionStore, name: string, loaded: SavedSession): Promise<TaskStatus> {
  const facts = { name, model: loaded.model, refused: [], notices: [], files: [] };
  let turn = loaded.turns.at(-1);
  if (turn?.outcome === "unfinished") {
    using free = await store.lockAtOnce(name).catch(() => undefined);
    if (!free) return { ...facts, state: "running" };
    // The turn may have ended since the session was loaded.
    turn = (await load(store, name)).turns.at(-1);
  }
  const status = { ...facts, ...describeEnd(turn && recallEnd(turn)) };
  if (status.state !== "completed") return status;
  const final = turn!.reply.slice(turn!.reply.findLastIndex(({ type }) => type === "tool") + 1);
  return {
    ...status,
    answer: final
      .map((step) => (step.type === "text" ? step.text : ""))
      .join("")
      .replace(/^\n+/, ""),
  };
}

/** A transcript keeps only the code of an error. */
function recallEnd({ outcome, error = "failed" }: SavedTurn): TurnEnd | undefined {
  if (outcome === "unfinished") return undefined;
  if (outcome === "failed")
    return { type: "error", error: new CursorxError(error as ErrorCode, `The turn failed with ${error}.`) };
  return { type: "done", stopReason: outcome === "completed" ? "end_turn" : "cancelled" };
}

async function load(store: SessionStore, name: string): Promise<SavedSession> {
  const session = await store.load(name);
  if (session) return session;
  throw new CursorxError("usage", `The session ${name} has been removed.`);
}
