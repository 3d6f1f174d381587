import { stopRunning, surveyRunning } from "../control/requests.ts";
import { CursorxError } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import { oneLine } from "../core/printable.ts";
import { jsonText } from "../terminal/format.ts";
import { print } from "../terminal/output.ts";
import { defineCommand } from "./shared/command.ts";
import { log } from "./shared/messages.ts";

const PS_HINT = "`cursorx ps` lists what runs.";
/** Matches a generated id. Only those can be named by their start, since `job-1` must never stop `job-10`. */
const GENERATED_ID = /^([\da-f]{8}|ses_\w{8})/;
const LEAST_START = 4;

export default defineCommand({
  flags: {
    all: { type: "boolean", description: "Stop everything that `cursorx ps` lists" },
    json: { type: "boolean", description: "Print the ids that were stopped, as JSON" },
  },
  operands: {
    name: "id",
    description: "One or more ids from `cursorx ps`. A task's id is its session's name",
    complete: (_, env) => runningIds(env),
  },

  async run({ flags: { all = false, json }, operands, env }) {
    if (all && operands.length > 0) throw new CursorxError("usage", "Give ids or --all, not both.", { hint: PS_HINT });
    if (!all && operands.length === 0) throw new CursorxError("usage", "Give an id, or --all.", { hint: PS_HINT });
    const running = all ? [] : await runningIds(env);
    const ids = operands.map((typed) => resolveId(typed, running));
    const surveys = await Promise.all(all ? [stopRunning(env)] : ids.map((id) => stopRunning(env, id)));
    const stopped = new Set(surveys.flatMap(({ answers }) => answers.flatMap(({ answer }) => answer)));
    const faults = new Set(surveys.flatMap(({ faults }) => faults));
    const missing = ids.find((id) => !stopped.has(id));

    if (json) await print([jsonText([...stopped])]);
    else for (const id of stopped) log.info(`Stopped ${oneLine(id)}.`);
    if (faults.size > 0 && (all || missing !== undefined)) throw new CursorxError("failed", [...faults].join("\n"));
    if (missing !== undefined) {
      throw new CursorxError("usage", `Nothing runs under the id ${JSON.stringify(missing)}.`, { hint: PS_HINT });
    }
    if (stopped.size === 0 && !json) log.info("Nothing is running.");
    return 0;
  },
});

async function runningIds(env: Env): Promise<string[]> {
  const { answers } = await surveyRunning(env);
  return [...new Set(answers.flatMap(({ answer }) => answer.map(({ id }) => id)))];
}

/** The typed id may be whole, as `ps` cuts or cleans it, or the start of a generated one. */
function resolveId(typed: string, running: string[]): string {
  if (running.includes(typed)) return typed;
  const start = typed.replace(/…$/, "");
  const mayBeStart = (id: string): boolean => start.length >= LEAST_START && (start !== typed || GENERATED_ID.test(id));
  const meant = running.filter((id) => (mayBeStart(id) ? oneLine(id).startsWith(start) : oneLine(id) === typed));
  if (meant.length <= 1) return meant[0] ?? typed;
  throw new CursorxError("usage", `${JSON.stringify(typed)} fits more than one id.`, {
    hint: `Give one of ${meant.map(oneLine).join(", ")}.`,
  });
}
