import {
  describeDamage,
  type PromptTotals,
  type TokenCounts,
  type UsageRow,
  usageRows,
} from "../engine/journal-queries.ts";
import { JOURNAL_BOUNDS } from "../engine/journal.ts";
import { counted, formatSize, grouped, jsonText } from "../terminal/format.ts";
import { print } from "../terminal/output.ts";
import { createStyle, type Style } from "../terminal/style.ts";
import { type Column, Table } from "../terminal/table.ts";
import { defineCommand, parseCount } from "./shared/command.ts";
import { log } from "./shared/messages.ts";

const DEFAULT_DAYS = 7;
const BAR_WIDTH = 20;

const DAY: Column<{ day: string }> = { heading: "DAY", text: ({ day }) => day };
const SUBJECT: Column<UsageRow>[] = [
  DAY,
  { heading: "HOST", text: ({ host }) => host },
  { heading: "MODEL", minWidth: 10, text: ({ model }) => model },
];
const PROMPTS: Column<PromptTotals>[] = [
  { heading: "PROMPTS", numeric: true, text: ({ prompts }) => grouped(prompts) },
  { heading: "WARM", numeric: true, text: (totals) => formatShare(totals.warm, totals) },
  { heading: "AHEAD", numeric: true, text: (totals) => formatShare(totals.spare, totals) },
];
const WORK: Column<PromptTotals>[] = [
  { heading: "SENT", numeric: true, text: ({ sentBytes }) => formatSize(sentBytes) },
  { heading: "CALLS", numeric: true, text: ({ toolCalls }) => grouped(toolCalls) },
  { heading: "FAILED", numeric: true, text: ({ failures }) => grouped(failures) },
];
const TOKENS = [
  tokenColumn("TOKENS IN", "inputTokens"),
  tokenColumn("OUT", "outputTokens"),
  tokenColumn("CACHE READ", "cacheReadTokens"),
  tokenColumn("WRITE", "cacheWriteTokens"),
];

export default defineCommand({
  flags: {
    days: {
      type: "string",
      valueHint: "n",
      description: `Count this many days, today included (default: ${DEFAULT_DAYS})`,
    },
    json: { type: "boolean", description: "Print JSON, with a row for each day, host and model" },
  },

  async run({ flags, env }) {
    const days = parseCount("--days", flags.days, 1) ?? DEFAULT_DAYS;
    const period = days === 1 ? "today" : `in the last ${Math.min(days, JOURNAL_BOUNDS.days)} days`;
    const rows = usageRows(env, days);
    const damage = describeDamage(env);
    if (damage) log.warn(damage);
    if (flags.json) await print([jsonText(rows, 2)]);
    else if (rows.length === 0) log.info(`No prompt was sent ${period}.`);
    else await print(usageReport(rows, createStyle(process.stdout, env)));
    return 0;
  },
});

export function usageReport(rows: UsageRow[], style: Style): string[] {
  const sections = [
    new Table<UsageRow>([...SUBJECT, ...PROMPTS, ...WORK], style).lines(rows),
    new Table<UsageRow>([...SUBJECT, ...TOKENS], style).lines(rows.filter(({ usage }) => usage)),
    dailyChart(rows, style),
    summary(rows, style),
  ];
  return sections.flatMap((lines) => (lines.length > 0 ? ["", ...lines] : [])).slice(1);
}

function dailyChart(rows: UsageRow[], style: Style): string[] {
  const days = [...Map.groupBy(rows, ({ day }) => day)].map(([day, ofDay]) => ({ day, ...sumTotals(ofDay) }));
  const busiest = Math.max(1, ...days.map(({ prompts }) => prompts));
  const bar: Column<PromptTotals> = {
    heading: "",
    text: ({ prompts }) => "█".repeat(Math.ceil((prompts / busiest) * BAR_WIDTH)),
    tone: () => "cyan",
  };
  return new Table<(typeof days)[number]>([DAY, ...PROMPTS, bar], style).lines(days);
}

function summary(rows: UsageRow[], style: Style): string[] {
  const total = sumTotals(rows);
  const warm = total.prompts > 0 ? `, of which ${formatShare(total.warm, total)} found a warm session` : "";
  const ahead = total.spare > 0 ? `, and ${formatShare(total.spare, total)} one started ahead` : "";
  const source = rows.some(({ usage }) => usage)
    ? "Tokens are Cursor's own counts, of the prompts for which it gave any."
    : "Cursor gave no token counts for these prompts.";
  return [
    `${counted(total.prompts, "prompt")}${warm}${ahead}.`,
    style.paint("dim", source),
    style.paint("dim", "The rest is counted by cursorx. Nothing is estimated, and no price is known."),
  ];
}

function tokenColumn(heading: string, kind: keyof TokenCounts): Column<PromptTotals> {
  return { heading, numeric: true, text: ({ usage }) => usage && grouped(usage[kind]) };
}

function sumTotals(rows: PromptTotals[]): PromptTotals {
  const sum = (name: Exclude<keyof PromptTotals, "usage">): number => rows.reduce((all, row) => all + row[name], 0);
  return {
    prompts: sum("prompts"),
    warm: sum("warm"),
    spare: sum("spare"),
    rebuilt: sum("rebuilt"),
    sentBytes: sum("sentBytes"),
    toolCalls: sum("toolCalls"),
    failures: sum("failures"),
  };
}

function formatShare(count: number, { prompts }: PromptTotals): string | undefined {
  return prompts > 0 ? `${Math.round((100 * count) / prompts)}%` : undefined;
}
