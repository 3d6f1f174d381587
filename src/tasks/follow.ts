/** Following a task from another process. A follower reads files, so it never slows the task, and may leave at will. */
import type { AgentEvent } from "../agent/events.ts";
import { SessionStore } from "../agent/session-store.ts";
import { HungUp } from "../control/link.ts";
import { CursorxError } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import { pause } from "../core/time-limit.ts";
import { abortable } from "../cursor/waiting.ts";
import { attend } from "./attendance.ts";
import { EventLogReader } from "./event-log.ts";
import { callTask, type TaskHooks } from "./protocol.ts";
import { describeRecord, describeUnfinished, findTask, isLive, readTask, type TaskStatus } from "./status.ts";
import type { TaskFiles } from "./task-files.ts";

export interface FollowOptions {
  /** Ends the following, and leaves the task running. */
  signal?: AbortSignal;
  /** These hooks answer Cursor's requests while the task is followed. */
  hooks?: TaskHooks;
  /** Called at the start, and whenever the state or the activity changes. */
  onStatus?: (status: TaskStatus) => void;
}

type FoundTask = Awaited<ReturnType<typeof findTask>>;

interface WatchOptions extends FollowOptions {
  /** How often to look while the task runs. */
  pollMs: number;
  /** Awaited before a hook is called. */
  ready?: () => Promise<void>;
}

/** How often the events of a running task are read. */
const EVENTS_POLL_MS = 50;
/** How often a state is read. The end of a task is noticed at once, since its process hangs up. */
const STATE_POLL_MS = 500;

/** Resolves to the status once the session's turn is over, or after an abort to the live one. */
export async function waitForTask(env: Env, name: string, options: FollowOptions = {}): Promise<TaskStatus> {
  const found = await findTask(new SessionStore(env), name);
  let last = found.status;
  for await (const status of watch(env, found, { ...options, pollMs: STATE_POLL_MS })) last = status;
  return last;
}

/**
 * Yields the events of the session's latest turn from its start. The last is a `done` or an `error`, unless the signal
 * aborts first. A hook is called only once all the events before its request have been read.
 */
export async function* followTask(env: Env, name: string, options: FollowOptions = {}): AsyncGenerator<AgentEvent> {
  const found = await findTask(new SessionStore(env), name);
  const log = found.run && new EventLogReader(found.run.files.prefix);
  let caughtUp = Promise.withResolvers<void>();
  const ready = (): Promise<void> => caughtUp.promise;
  for await (const { end, answer } of watch(env, found, { ...options, pollMs: EVENTS_POLL_MS, ready })) {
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

/** Yields the status at each poll, and has the hooks answer requests, until the turn is over or the signal aborts. */
async function* watch(
  env: Env,
  { status, run }: FoundTask,
  { signal = new AbortController().signal, hooks, onStatus, pollMs, ready }: WatchOptions,
): AsyncGenerator<TaskStatus> {
  const left = new AbortController();
  using _leaving = { [Symbol.dispose]: () => left.abort() };
  let wake = new AbortController();
  // A task that cannot be reached is still followed through its files, and refuses its requests.
  const calling = run && isLive(status) ? callTask(env, run.key, left.signal).catch(() => undefined) : undefined;
  const connected = Promise.resolve(calling).then((link) => {
    void link?.closed.then(() => wake.abort());
    if (link && hooks) attend(link, hooks, AbortSignal.any([signal, left.signal]), ready);
  });
  if (hooks) await abortable(connected, signal).catch(() => {});

  let previous: TaskStatus | undefined;
  for (;;) {
    if (status.state !== previous?.state || status.activity !== previous.activity) onStatus?.(status);
    previous = status;
    yield status;
    if (!isLive(status)) return;
    const pauseMs = run && status.state === "running" ? pollMs : STATE_POLL_MS;
    await pause(pauseMs, AbortSignal.any([signal, wake.signal]));
    if (signal.aborted) return;
    wake = new AbortController();
    status = run ? await readAgain(status, run.files) : await readTask(new SessionStore(env), status.name);
  }
}

/** Reads the same task's record, even if the session has begun another turn since. */
async function readAgain(earlier: TaskStatus, files: TaskFiles): Promise<TaskStatus> {
  const { record, live } = await files.read();
  return record ? describeRecord(earlier.name, record, live) : { ...earlier, ...describeUnfinished({ begun: true }) };
}
