import { setTimeout as sleep } from "node:timers/promises";
import { type JournalRow, latestRows, localTime, rowFollower } from "../engine/journal-queries.ts";
import { formatDuration, formatSize, jsonText } from "../terminal/format.ts";
import { print } from "../terminal/output.ts";
import { createStyle, type Style, type Tone } from "../terminal/style.ts";
import { ID_CUT, MODEL_CUT, Table } from "../terminal/table.ts";
import { defineCommand, parseCount } from "./shared/command.ts";
import { log } from "./shared/messages.ts";

const DEFAULT_ROWS = 20;
const FOLLOW_EVERY_MS = 250;

const OUTCOME_TONES: Partial<Record<JournalRow["outcome"], Tone>> = {
  failed: "red",
  unconfirmed: "yellow",
  interrupted: "yellow",
  running: "cyan",
};

export default defineCommand({
  flags: {
    lines: {
      type: "string",
      short: "n",
      valueHint: "n",
      description: `Show this many prompts (default: ${DEFAULT_ROWS})`,
    },
    follow: { type: "boolean", short: "f", description: "Keep running, and show each new prompt when its turn ends" },
    host: { type: "string", valueHint: "host", description: "Show only this host's prompts, such as pi or repl" },
    conversation: {
      type: "string",
      valueHint: "prefix",
      description: "Show only the conversation whose id begins like this",
    },
    failed: { type: "boolean", description: "Show only the prompts that failed" },
    json: { type: "boolean", description: "Print each prompt as a line of JSON" },
  },

  async run({ flags, env }) {
    const count = parseCount("--lines", flags.lines, 0) ?? DEFAULT_ROWS;
    // An id may be pasted as the table cuts it.
    const filter = { ...flags, conversation: flags.conversation?.replace(/…$/, "") };
    const table = logTable(createStyle(process.stdout, env));
    const show = (rows: JournalRow[]): Promise<boolean> =>
      print(flags.json ? rows.map((row) => jsonText(row)) : table.lines(rows));

    if (flags.follow) {
      const next = rowFollower(env, count, filter);
      while (await show(next())) await sleep(FOLLOW_EVERY_MS);
      return 0;
    }
    const rows = latestRows(env, count, filter);
    const filtered = count === 0 || flags.failed || (flags.host ?? flags.conversation) !== undefined;
    if (rows.length === 0 && !flags.json) log.info(filtered ? "No prompt matches." : "No prompt has been sent yet.");
    await show(rows);
    return 0;
  },
});

export function logTable(style: Style): Table<JournalRow> {
  return new Table<JournalRow>(
    [
      { heading: "TIME", text: ({ time }) => localTime(time).slice(5) },
      { heading: "HOST", text: ({ host }) => host },
      { heading: "CONVERSATION", ...ID_CUT, text: ({ conversation }) => conversation },
      {
        heading: "MODEL",
        ...MODEL_CUT,
        folds: true,
        text: ({ model, effort }) => (effort ? `${model}:${effort}` : model),
      },
      { heading: "PURPOSE", folds: true, text: ({ purpose }) => purpose },
      {
        heading: "SESSION",
        folds: true,
        text: ({ session, why }) => (session && why ? `${session} (${why})` : session),
        tone: ({ session }) => (session === "rebuilt" ? "yellow" : undefined),
      },
      {
        heading: "SENT",
        numeric: true,
        folds: true,
        text: ({ session, sentBytes }) => session && formatSize(sentBytes),
      },
      {
        heading: "CALLS",
        numeric: true,
        folds: true,
        text: ({ ms, toolCalls }) => (ms === undefined ? ms : String(toolCalls)),
      },
      { heading: "FIRST", numeric: true, text: ({ firstTokenMs }) => formatDuration(firstTokenMs) },
      { heading: "TOTAL", numeric: true, text: ({ ms }) => formatDuration(ms) },
      {
        heading: "OUTCOME",
        minWidth: 22,
        keepsStart: true,
        text: ({ outcome, error }) => (error ? `${outcome}: ${error}` : outcome),
        tone: ({ outcome }) => OUTCOME_TONES[outcome],
      },
    ],
    style,
  );
}
