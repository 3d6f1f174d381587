/** What `logs`, `usage` and `ps` show to people. */
import { sep } from "node:path";
import type { RunningEntry } from "../control/requests.ts";
import { type JournalRow, localTime, type PromptTotals, type UsageRow } from "../engine/journal-queries.ts";
import { clipped, counted, oneLine, type Style, type Tone } from "../repl/display/style.ts";

interface Column<Row> {
  heading: string;
  text(row: Row): string | undefined;
  /** Aligned to the right. */
  numeric?: true;
  tone?(row: Row): Tone | undefined;
}

/** Aligned columns. They keep their widths from one call of `lines` to the next, and only grow. */
class Table<Row> {
  readonly #columns: Column<Row>[];
  readonly #style: Style;
  #widths: number[] | undefined;

  constructor(columns: Column<Row>[], style: Style) {
    this.#columns = columns;
    this.#style = style;
  }

  /** The first rows come with the headings. */
  lines(rows: Row[]): string[] {
    if (rows.length === 0) return [];
    const body = rows.map((row) =>
      this.#columns.map((column) => ({ text: oneLine(column.text(row) ?? "-"), tone: column.tone?.(row) })),
    );
    if (!this.#widths) body.unshift(this.#columns.map(({ heading }) => ({ text: heading, tone: "dim" })));
    const widths = this.#columns.map((_, at) =>
      body.reduce((widest, cells) => Math.max(widest, Bun.stringWidth(cells[at]!.text)), this.#widths?.[at] ?? 0),
    );
    this.#widths = widths;
    return body.map((cells) => {
      const padded = cells.map(({ text, tone }, at) => {
        const room = " ".repeat(widths[at]! - Bun.stringWidth(text));
        const painted = tone ? this.#style.paint(tone, text) : text;
        return this.#columns[at]!.numeric ? room + painted : painted + room;
      });
      return padded.join("  ").trimEnd();
    });
  }
}

const CONVERSATION_WIDTH = 22;
const BAR_WIDTH = 20;

const OUTCOME_TONES: Partial<Record<JournalRow["outcome"], Tone>> = {
  failed: "red",
  unconfirmed: "yellow",
  interrupted: "yellow",
  running: "cyan",
};

export function logTable(style: Style): Pick<Table<JournalRow>, "lines"> {
  return new Table<JournalRow>(
    [
      { heading: "TIME", text: ({ time }) => localTime(time).slice(5) },
      { heading: "HOST", text: ({ host }) => host },
      { heading: "CONVERSATION", text: ({ conversation }) => clipped(oneLine(conversation), CONVERSATION_WIDTH) },
      { heading: "MODEL", text: ({ model }) => model },
      { heading: "PURPOSE", text: ({ purpose }) => purpose },
      {
        heading: "SESSION",
        text: ({ session, why }) => (session && why ? `${session} (${why})` : session),
        tone: ({ session }) => (session === "rebuilt" ? "yellow" : undefined),
      },
      { heading: "SENT", numeric: true, text: ({ session, sentBytes }) => session && sizeOf(sentBytes) },
      { heading: "CALLS", numeric: true, text: ({ ms, toolCalls }) => (ms === undefined ? ms : String(toolCalls)) },
      { heading: "FIRST", numeric: true, text: ({ firstTokenMs }) => timeOf(firstTokenMs) },
      { heading: "TOTAL", numeric: true, text: ({ ms }) => timeOf(ms) },
      {
        heading: "OUTCOME",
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
  const hasTokens = rows.some(({ usage }) => usage);
  const details = new Table<UsageRow>(
    [
      { heading: "DAY", text: ({ day }) => day },
      { heading: "HOST", text: ({ host }) => host },
      { heading: "MODEL", text: ({ model }) => model },
      ...figures,
      ...(hasTokens
        ? [
            tokens("TOKENS IN", "inputTokens"),
            tokens("OUT", "outputTokens"),
            tokens("CACHE READ", "cacheReadTokens"),
            tokens("WRITE", "cacheWriteTokens"),
          ]
        : []),
    ],
    style,
  );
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
  const source = hasTokens
    ? "Tokens are Cursor's own counts, and cover only the prompts for which it gave any."
    : "Cursor gave no token counts for these prompts.";
  return [
    ...details.lines(rows),
    "",
    ...chart.lines(days),
    "",
    `${counted(total.prompts, "prompt")}${warm}.`,
    style.paint("dim", source),
    style.paint("dim", "The rest is counted by cursorx. Nothing is estimated, and cursorx knows no prices."),
  ];
}

export function runningTable(entries: RunningEntry[], home: string, style: Style): string[] {
  const now = Date.now();
  const short = (path: string): string =>
    `${path}${sep}`.startsWith(home + sep) ? `~${path.slice(home.length)}` : path;
  return new Table<RunningEntry>(
    [
      { heading: "ID", text: ({ id }) => id },
      { heading: "HOST", text: ({ host }) => host },
      { heading: "DIRECTORY", text: ({ cwd }) => short(cwd) },
      { heading: "MODEL", text: ({ model }) => model },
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
