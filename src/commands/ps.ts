import { type RunningEntry, surveyRunning } from "../control/requests.ts";
import { foldersOf } from "../core/folders.ts";
import { formatDuration, jsonText, shortenHome } from "../terminal/format.ts";
import { print } from "../terminal/output.ts";
import { createStyle, type Style } from "../terminal/style.ts";
import { ID_CUT, MODEL_CUT, Table } from "../terminal/table.ts";
import { defineCommand } from "./shared/command.ts";
import { log } from "./shared/messages.ts";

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
      await print(runningTable(entries, foldersOf(env).home, createStyle(process.stdout, env)));
    } else if (faults.length === 0) {
      log.info("Nothing is running.");
    }
    for (const fault of faults) log.warn(fault);
    return 0;
  },
});

export function runningTable(entries: RunningEntry[], home: string, style: Style): string[] {
  const now = Date.now();
  return new Table<RunningEntry>(
    [
      { heading: "ID", ...ID_CUT, text: ({ id }) => id },
      { heading: "HOST", text: ({ host }) => host },
      { heading: "DIRECTORY", minWidth: 24, folds: true, text: ({ cwd }) => shortenHome(cwd, home) },
      { heading: "MODEL", ...MODEL_CUT, text: ({ model }) => model },
      { heading: "STATE", text: ({ state }) => state },
      { heading: "AGE", numeric: true, text: ({ since }) => formatDuration(Math.max(1000, now - since), 0) },
      { heading: "CURSOR PID", numeric: true, text: ({ pid }) => pid?.toString() },
    ],
    style,
  ).lines(entries);
}
