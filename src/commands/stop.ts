import { stopRunning, surveyRunning } from "../control/requests.ts";
import { CursorxError } from "../core/errors.ts";
import { jsonText, oneLine } from "../repl/display/style.ts";
import { defineCommand } from "./command.ts";
import { print } from "./listing.ts";
import { log } from "./messages.ts";

const PS_HINT = "`cursorx ps` lists what runs.";

export default defineCommand({
  flags: {
    all: { type: "boolean", description: "Stop every conversation, spare and keeper" },
    json: { type: "boolean", description: "Print the ids that were stopped, as a list" },
  },
  operands: {
    name: "id",
    description: "One or more ids from `cursorx ps`",
    complete: async (_, env) => (await surveyRunning(env)).answers.flatMap(({ answer }) => answer.map(({ id }) => id)),
  },

  async run({ flags: { all = false, json }, operands: ids, env }) {
    if (all === ids.length > 0) {
      throw new CursorxError("usage", all ? "Give ids or --all, not both." : "Give an id, or --all.", {
        hint: PS_HINT,
      });
    }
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
