import { startInBackground } from "../control/background.ts";
import { HungUp } from "../control/link.ts";
import { CursorxError } from "../core/errors.ts";
import { type Env, foldersOf } from "../core/folders.ts";
import { isRunning } from "../core/pid.ts";
import { ownCommand } from "../wire/own-command.ts";
import { MARK } from "../wire/spawn-plan.ts";
import { attend } from "./attendance.ts";
import {
  callTask,
  DEPTH,
  KEY_PREFIX,
  listTasks,
  type StartParams,
  type StartReply,
  type TaskHooks,
  type TaskSpec,
} from "./protocol.ts";

export interface StartOptions {
  /** These hooks answer Cursor's requests from the start, until the result is disposed of. */
  hooks?: TaskHooks;
  /** The task is cancelled when this process ends, even by a kill. */
  endsWithStarter?: boolean;
}

export interface StartedTask extends StartReply, Disposable {}

/** A task's model may start tasks, and theirs may not. */
const MAX_DEPTH = 2;
/** The limit counts waiting tasks too, since each is a process. */
const MAX_TASKS = 128;

/** Starts a turn in a process of its own. It resolves once that has accepted the task, and before Cursor starts. */
export async function startTask(
  env: Env,
  task: TaskSpec,
  { hooks, endsWithStarter }: StartOptions = {},
): Promise<StartedTask> {
  const depth = (Number(env[DEPTH]) || 0) + 1;
  if (depth > MAX_DEPTH) {
    throw new CursorxError("usage", "A task that another task started cannot start a third.", {
      hint: "Do this work in the task itself.",
    });
  }
  if ((await listTasks(env)).filter(({ pid }) => isRunning(pid)).length >= MAX_TASKS) {
    throw new CursorxError("busy", `${MAX_TASKS} tasks are already running or waiting.`, {
      hint: "Wait for some of them first.",
      retryable: true,
    });
  }
  const key = KEY_PREFIX + crypto.randomUUID();
  // Without the mark, a task that one of Cursor's commands starts is not ended with that Cursor.
  const launch = {
    command: [...ownCommand(), "task"],
    env: { ...env, [MARK]: undefined, [DEPTH]: String(depth) },
    input: { key },
  };
  const link = await startInBackground(launch, () => callTask(env, key));
  if (!link) throw didNotStart(env);

  const left = new AbortController();
  if (hooks) attend(link, hooks, left.signal);
  const leave = (): void => {
    left.abort();
    // The task takes a hang-up for the end of its starter.
    if (!endsWithStarter) link[Symbol.dispose]();
  };
  try {
    const reply = await link.request<StartReply>("start", { ...task, endsWithStarter } satisfies StartParams);
    link.unref();
    return { ...reply, [Symbol.dispose]: leave };
  } catch (thrown) {
    link[Symbol.dispose]();
    throw thrown instanceof HungUp ? didNotStart(env) : thrown;
  }
}

function didNotStart(env: Env): CursorxError {
  return new CursorxError("failed", "The task's process did not start.", {
    hint: `Check that ${foldersOf(env).state} is yours to write.`,
  });
}
