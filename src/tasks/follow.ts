/** Following a task from another process. A follower reads files, so it never slows the task, and may leave at will. */
import { setTimeout as sleep } from "node:timers/promises";
import type { AgentEvent } from "../agent/events.ts";
import { SessionStore } from "../agent/session-store.ts";
import { HungUp } from "../control/link.ts";
import { CursorxError } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import { attend } from "./attendance.ts";
import { EventLogReader } from "./event-log.ts";
import { callTask, type TaskHooks } from "./protocol.ts";
import type { RunFiles } from "./run-files.ts";
import { describeEnd, describeRun, findTask, isLive, readTask, type TaskStatus } from "./status.ts";

export interface FollowOptions {
  /** Ends the following, and leaves the task running. */
  signal?: AbortSignal;
  /** They answer Cursor's requests meanwhile. */
  hooks?: TaskHooks;
  /** Is called at first, and whenever the state or the activity changes. */
  onStatus?: (status: TaskStatus) => void;
}

const POLL_MS = 50;
/** A turn that is no task can be followed only by reading its whole transcript. */
const TRANSCRIPT_POLL_MS = 500;

/** Resolves to the status once the session's turn is over, or after an abort to the live one. */
export async function waitForTask(env: Env, name: string, options: FollowOptions = {}): Promise<TaskStatus> {
  const { status, run } = await findTask(new SessionStore(env), name);
  using _attending = isLive(status) && run ? await attendTask(env, run.key, options.hooks) : undefined;
  let last = status;
  for await (last of watch(env, status, run?.files, options));
  return last;
}

/**
 * Yields the events of the session's latest turn from its start. The last is a `done` or an `error`, unless the signal
 * aborts first. A hook is called only once all the events before its request have been read.
 */
export async function* followTask(env: Env, name: string, options: FollowOptions = {}): AsyncGenerator<AgentEvent> {
  const { status, run } = await findTask(new SessionStore(env), name);
  let caughtUp = Promise.withResolvers<void>();
  using _attending =
    isLive(status) && run ? await attendTask(env, run.key, options.hooks, () => caughtUp.promise) : undefined;
  const log = run && new EventLogReader(run.files.prefix);
  for await (const { end, answer } of watch(env, status, run?.files, options)) {
    const asked = caughtUp;
    caughtUp = Promise.withResolvers();
    for await (const event of log?.read() ?? []) {
      if (options.signal?.aborted) return;
      yield event;
    }
    asked.resolve();
    if (!log && answer) yield { type: "text", text: answer };
    if (end) yield end;
  }
}

/** Cancels the session's task, as Esc does a turn, and resolves once it has ended. */
export async function cancelTask(env: Env, name: string): Promise<void> {
  const store = new SessionStore(env);
  const { status, run } = await findTask(store, name);
  if (!isLive(status)) return;
  using link = run && (await callTask(env, run.key));
  await link?.request("cancel").catch((thrown: unknown) => {
    if (!(thrown instanceof HungUp)) throw thrown;
  });
  if (link || !isLive(await readTask(store, name))) return;
  throw new CursorxError("busy", `The turn of ${name} runs in another cursorx.`, { hint: "`cursorx stop` ends it." });
}

/** Yields the status at each poll, until the turn is over or the signal aborts. */
async function* watch(
  env: Env,
  first: TaskStatus,
  files: RunFiles | undefined,
  { signal, onStatus }: FollowOptions,
): AsyncGenerator<TaskStatus> {
  const { name } = first;
  let told: TaskStatus | undefined;
  for (let status = first; ;) {
    if (status.state !== told?.state || status.activity !== told.activity) onStatus?.((told = status));
    yield status;
    if (!isLive(status)) return;
    await sleep(files ? POLL_MS : TRANSCRIPT_POLL_MS, undefined, { signal }).catch(() => {});
    if (signal?.aborted) return;
    if (!files) status = await readTask(new SessionStore(env), name);
    else {
      const { record, live } = await files.read();
      status = record ? describeRun(name, record, live) : { ...status, ...describeEnd(undefined) };
    }
  }
}

/** A task that cannot be reached is still followed, and refuses its requests. */
async function attendTask(
  env: Env,
  key: string,
  hooks?: TaskHooks,
  ready?: () => Promise<void>,
): Promise<Disposable | undefined> {
  const link = hooks && (await callTask(env, key).catch(() => undefined));
  if (!link) return undefined;
  const attending = attend(link, hooks, ready);
  return { [Symbol.dispose]: () => [attending, link].forEach((each) => each[Symbol.dispose]()) };
}
