import { surveyRunning } from "../control/requests.ts";
import { foldersOf } from "../core/folders.ts";
import { jsonText, styleOf } from "../repl/display/style.ts";
import { runningTable } from "./activity-view.ts";
import { defineCommand } from "./command.ts";
import { print } from "./listing.ts";
import { log } from "./messages.ts";

export default defineCommand({
  flags: { json: { type: "boolean", description: "Print the list as JSON" } },

  async run({ flags, env }) {
    const { answers, faults } = await surveyRunning(env);
    const entries = answers
      .flatMap(({ listing, answer }) => answer.map((entry) => ({ ...entry, cursorxPid: listing.pid })))
      .sort((one, other) => one.since - other.since);

    if (flags.json) {
      const now = Date.now();
      const rows = entries.map(({ since, ...entry }) => ({ ...entry, since: new Date(since), ageMs: now - since }));
      await print([jsonText(rows, 2)]);
    } else if (entries.length > 0) {
      await print(runningTable(entries, foldersOf(env).home, styleOf(process.stdout, env)));
    } else if (faults.length === 0) {
      log.info("Nothing is running.");
    }
    for (const fault of faults) log.warn(fault);
    return 0;
  },
});
