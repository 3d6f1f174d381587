/** `cursorx sessions wait`. */
import type { SessionStore } from "../agent/session-store.ts";
import { Stop } from "../control/stop.ts";
import { CursorxError } from "../core/errors.ts";
import { isEnd } from "../core/events.ts";
import type { Env } from "../core/folders.ts";
import { oneLine, printable } from "../core/printable.ts";
import { onTermination } from "../core/signals.ts";
import { jsonLine, type ScriptEvent } from "../repl/script-output.ts";
import { followTask, waitForTask } from "../tasks/follow.ts";
import { EXIT_IN_DOUBT } from "../tasks/outcome.ts";
import { isLive, type TaskStatus } from "../tasks/status.ts";
import { write } from "../terminal/output.ts";
import { parseTimeout } from "./shared/command.ts";
import { toExitCode } from "./shared/exit-codes.ts";
import { log, reportError } from "./shared/messages.ts";

interface WaitInput {
  names: string[];
  flags: { json?: boolean; timeout?: string };
  store: SessionStore;
  env: Env;
}

/** Resolves to the exit code of the first session, in the order given, that has one other than 0. */
export async function waitForSessions({ names: given, flags, store, env }: WaitInput): Promise<number> {
  const names = [...new Set(given)];
  using stop = new Stop(parseTimeout(flags.timeout));
  using _signals = onTermination(() => stop.interrupt());
  for (const name of names) await store.assertExists(name);
  const labelled = names.length > 1;

  const waits = names.map(async (name) => {
    const status = flags.json
      ? await streamEvents(name, { store, env, stop, labelled })
      : await waitForTask(env, name, { signal: stop.signal });
    return isLive(status) ? { ...status, error: gaveUp(name, stop) } : status;
  });
  // The loop below throws a failure when it comes to that session.
  void Promise.allSettled(waits);
  let exitCode = 0;
  try {
    for (const [index, wait] of waits.entries()) {
      const status = await wait;
      const label = `${index > 0 ? "\n" : ""}== ${oneLine(status.name)}: ${status.state}\n`;
      if (!flags.json) await printResult(status, labelled ? label : "");
      exitCode ||= status.error ? toExitCode(status.error) : status.inDoubt ? EXIT_IN_DOUBT : 0;
    }
  } finally {
    stop.interrupt();
  }
  return exitCode;
}

async function printResult({ answer = "", notices, error }: TaskStatus, label: string): Promise<void> {
  const text = label + (answer && !answer.endsWith("\n") ? `${answer}\n` : answer);
  if (text) await write(process.stdout.isTTY ? printable(text) : text);
  for (const notice of notices) log.info(printable(notice));
  if (error) reportError(error);
}

/** Prints what `-p --json` would have. Among several sessions, each line names its own. */
async function streamEvents(
  name: string,
  { store, env, stop, labelled }: Pick<WaitInput, "store" | "env"> & { stop: Stop; labelled: boolean },
): Promise<TaskStatus> {
  const show = async (event: ScriptEvent): Promise<void> => {
    if (!(await write(jsonLine({ ...event, ...(labelled && { session: name }) })))) stop.interrupt();
  };
  let status: TaskStatus | undefined;
  let ended = false;
  await show({ type: "session", name, cwd: (await store.load(name))!.cwd });
  for await (const event of followTask(env, name, { signal: stop.signal, onStatus: (latest) => (status = latest) })) {
    ended = isEnd(event);
    await show(ended && status!.error ? { type: "error", error: status!.error } : event);
  }
  if (ended) return status!;
  await show({ type: "error", error: gaveUp(name, stop) });
  return { ...status!, state: "running" };
}

function gaveUp(name: string, stop: Stop): CursorxError {
  return new CursorxError(stop.reason.code, `Stopped waiting for ${name}, which goes on.`, {
    hint: "Wait again, or end it with `cursorx stop`.",
  });
}
