/** What `logs`, `usage` and `ps` show to people. */
import { sep } from "node:path";
import type { RunningEntry } from "../control/requests.ts";
import { type JournalRow, localTime, type PromptTotals, type UsageRow } from "../engine/journal-queries.ts";
import { counted, type Style, type Tone } from "../repl/display/style.ts";
import { type Column, Table } from "./table.ts";

/** `logs --conversation` and `stop` take an id by its start. */
const ID_CUT = { least: 12, keepsStart: true } as const;
const MODEL_WIDTH = 20;
const DIRECTORY_WIDTH = 24;
const BAR_WIDTH = 20;

const OUTCOME_TONES: Partial<Record<JournalRow["outcome"], Tone>> = {
  failed: "red",
  unconfirmed: "yellow",
  interrupted: "yellow",
  running: "cyan",
};

export function logTable(style: Style): Table<JournalRow> {
  return new Table<JournalRow>(
    [
      { heading: "TIME", text: ({ time }) => localTime(time).slice(5) },
      { heading: "HOST", text: ({ host }) => host },
      { heading: "CONVERSATION", ...ID_CUT, text: ({ conversation }) => conversation },
      { heading: "MODEL", least: MODEL_WIDTH, folds: true, text: ({ model }) => model },
      { heading: "PURPOSE", folds: true, text: ({ purpose }) => purpose },
      {
        heading: "SESSION",
        folds: true,
        text: ({ session, why }) => (session && why ? `${session} (${why})` : session),
        tone: ({ session }) => (session === "rebuilt" ? "yellow" : undefined),
      },
      { heading: "SENT", numeric: true, folds: true, text: ({ session, sentBytes }) => session && sizeOf(sentBytes) },
      {
        heading: "CALLS",
        numeric: true,
        folds: true,
        text: ({ ms, toolCalls }) => (ms === undefined ? ms : String(toolCalls)),
      },
      { heading: "FIRST", numeric: true, text: ({ firstTokenMs }) => timeOf(firstTokenMs) },
      { heading: "TOTAL", numeric: true, text: ({ ms }) => timeOf(ms) },
      {
        heading: "OUTCOME",
        least: 22,
        keepsStart: true,
        text: ({ outcome, error }) => (error ? `${outcome}: ${error}` : outcome),
        tone: ({ outcome }) => OUTCOME_TONES[outcome],
      },
    ],
    style,
  );
}

export function usageReport(rows: UsageRow[], style: Style): string[] {
  const days = [...Map.groupBy(rows, ({ day }) => day)].map(([day, ofDay]) => ({ day, ...sumOf(ofDay) }));
  const busiest = Math.max(1, ...days.map(({ prompts }) => prompts));
  const figures: Column<PromptTotals>[] = [
    { heading: "PROMPTS", numeric: true, text: ({ prompts }) => grouped(prompts) },
    { heading: "WARM", numeric: true, text: warmShare },
    { heading: "SENT", numeric: true, text: ({ sentBytes }) => sizeOf(sentBytes) },
    { heading: "CALLS", numeric: true, text: ({ toolCalls }) => grouped(toolCalls) },
    { heading: "FAILED", numeric: true, text: ({ failures }) => grouped(failures) },
  ];
  const tokens = (heading: string, kind: keyof NonNullable<PromptTotals["usage"]>): Column<PromptTotals> => ({
    heading,
    numeric: true,
    text: ({ usage }) => usage && grouped(usage[kind]),
  });
  const subject: Column<UsageRow>[] = [
    { heading: "DAY", text: ({ day }) => day },
    { heading: "HOST", text: ({ host }) => host },
    { heading: "MODEL", least: 10, text: ({ model }) => model },
  ];
  const spent = new Table<UsageRow>(
    [
      ...subject,
      tokens("TOKENS IN", "inputTokens"),
      tokens("OUT", "outputTokens"),
      tokens("CACHE READ", "cacheReadTokens"),
      tokens("WRITE", "cacheWriteTokens"),
    ],
    style,
  ).lines(rows.filter(({ usage }) => usage));
  const chart = new Table<(typeof days)[number]>(
    [
      { heading: "DAY", text: ({ day }) => day },
      ...figures.slice(0, 2),
      {
        heading: "",
        text: ({ prompts }) => "█".repeat(Math.ceil((prompts / busiest) * BAR_WIDTH)),
        tone: () => "cyan",
      },
    ],
    style,
  );

  const total = sumOf(rows);
  const warm = total.prompts > 0 ? `, of which ${warmShare(total)} found a warm session` : "";
  const source =
    spent.length > 0
      ? "Tokens are Cursor's own counts, of the prompts for which it gave any."
      : "Cursor gave no token counts for these prompts.";
  const summary = [
    `${counted(total.prompts, "prompt")}${warm}.`,
    style.paint("dim", source),
    style.paint("dim", "The rest is counted by cursorx. Nothing is estimated, and no price is known."),
  ];
  const sections = [new Table([...subject, ...figures], style).lines(rows), spent, chart.lines(days), summary];
  return sections.flatMap((lines) => (lines.length > 0 ? ["", ...lines] : [])).slice(1);
}

export function runningTable(entries: RunningEntry[], home: string, style: Style): string[] {
  const now = Date.now();
  const short = (path: string): string =>
    `${path}${sep}`.startsWith(home + sep) ? `~${path.slice(home.length)}` : path;
  return new Table<RunningEntry>(
    [
      { heading: "ID", ...ID_CUT, text: ({ id }) => id },
      { heading: "HOST", text: ({ host }) => host },
      { heading: "DIRECTORY", least: DIRECTORY_WIDTH, folds: true, text: ({ cwd }) => short(cwd) },
      { heading: "MODEL", least: MODEL_WIDTH, text: ({ model }) => model },
      { heading: "STATE", text: ({ state }) => state },
      { heading: "AGE", numeric: true, text: ({ since }) => timeOf(Math.max(1000, now - since), 0) },
      { heading: "CURSOR PID", numeric: true, text: ({ pid }) => pid?.toString() },
    ],
    style,
  ).lines(entries);
}

function sumOf(rows: PromptTotals[]): PromptTotals {
  const sum = (name: Exclude<keyof PromptTotals, "usage">): number => rows.reduce((all, row) => all + row[name], 0);
  return {
    prompts: sum("prompts"),
    warm: sum("warm"),
    rebuilt: sum("rebuilt"),
    sentBytes: sum("sentBytes"),
    toolCalls: sum("toolCalls"),
    failures: sum("failures"),
  };
}

function warmShare({ prompts, warm }: PromptTotals): string | undefined {
  return prompts > 0 ? `${Math.round((100 * warm) / prompts)}%` : undefined;
}

function grouped(count: number): string {
  return count.toLocaleString("en-US");
}

function sizeOf(bytes: number): string {
  if (bytes < 1000) return `${bytes} B`;
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} KB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

function timeOf(ms: number | undefined, decimals = 1): string | undefined {
  if (ms === undefined) return undefined;
  if (ms < 1000) return `${ms} ms`;
  if (ms < 120_000) return `${(ms / 1000).toFixed(decimals)} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${Math.round(ms / 3_600_000)} h`;
}
