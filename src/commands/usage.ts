import { usageRows } from "../engine/journal-queries.ts";
import { JOURNAL_BOUNDS } from "../engine/journal.ts";
import { jsonText, styleOf } from "../repl/display/style.ts";
import { usageReport } from "./activity-view.ts";
import { defineCommand } from "./command.ts";
import { countOf, print } from "./listing.ts";
import { log } from "./messages.ts";

const DEFAULT_DAYS = 7;

export default defineCommand({
  flags: {
    days: { type: "string", valueHint: "n", description: `How many days, today included (default: ${DEFAULT_DAYS})` },
    json: { type: "boolean", description: "Print a list with a row for each day, host and model" },
  },

  async run({ flags, env }) {
    const days = countOf("--days", flags.days, 1) ?? DEFAULT_DAYS;
    const period = days === 1 ? "today" : `in the last ${Math.min(days, JOURNAL_BOUNDS.days)} days`;
    const rows = usageRows(env, days);
    if (flags.json) await print([jsonText(rows, 2)]);
    else if (rows.length === 0) log.info(`No prompt was sent ${period}.`);
    else await print(usageReport(rows, styleOf(process.stdout, env)));
    return 0;
  },
});
