/** What the journal tells: its rows, and sums of them. */
import { existsSync } from "node:fs";
import type { DatabaseSync } from "node:sqlite";
import { CursorxError, type ErrorCode, messageOf } from "../core/errors.ts";
import type { Usage } from "../core/events.ts";
import type { Env } from "../core/folders.ts";
import { isRunning } from "../core/pid.ts";
import { stringOr } from "../wire/json.ts";
import { classifySqliteFault } from "../wire/sqlite.ts";
import { damagedPath, JOURNAL_VERSION, journalPath, readJournal } from "./journal-file.ts";
import { CLOCK_SLACK_MS, HOUR_MS, JOURNAL_BOUNDS } from "./journal.ts";
import type { PromptEnd, PromptOrigin, PromptStart } from "./observer.ts";

export type TokenCounts = NonNullable<Usage["spend"]>;

/** A prompt, or a failure before one, which has no `session`. `logs --json` prints these. */
export interface JournalRow extends PromptOrigin, Partial<Pick<PromptStart, "effort" | "session" | "why">> {
  version: number;
  /** When the prompt was sent, in ISO 8601. */
  time: string;
  sentBytes: number;
  toolCalls: number;
  firstTokenMs?: number;
  ms?: number;
  usage?: TokenCounts;
  /** `interrupted` means that cursorx ended before the turn did. */
  outcome: PromptEnd["outcome"] | "running" | "interrupted";
  error?: ErrorCode;
}

export interface RowFilter {
  host?: string;
  /** The id, or its start. */
  conversation?: string;
  failed?: boolean;
}

export interface PromptTotals {
  prompts: number;
  /** How many of the prompts found their session running, took a spare, or had their session rebuilt. */
  warm: number;
  spare: number;
  rebuilt: number;
  sentBytes: number;
  toolCalls: number;
  /** Includes the failures that came before any prompt. */
  failures: number;
  /** Summed over the prompts that Cursor counted. */
  usage?: TokenCounts;
}

export interface UsageRow extends PromptTotals {
  /** In local time, as 2026-12-31. */
  day: string;
  host: string;
  model: string;
}

export interface JournalFigures {
  conversation: PromptTotals;
  today: PromptTotals;
  /** What `maxPromptsPerHour` counts. */
  lastHour: PromptTotals;
}

type Columns = Record<string, unknown>;

const MATCHING = `($host IS NULL OR host = $host) AND ($conversation IS NULL OR instr(conversation, $conversation) = 1)`;

/** Naming both values of `sent` lets SQLite use the index. */
const DURING = "sent IN (0, 1) AND time >= ? AND time < ?";

const TOTALS = `total(sent) AS prompts, total(session = 'warm') AS warm, total(session = 'spare') AS spare,
  total(session = 'rebuilt') AS rebuilt, total(sentBytes) AS sentBytes, total(toolCalls) AS toolCalls,
  total(outcome = 'failed') AS failures,
  sum(inputTokens) AS inputTokens, sum(outputTokens) AS outputTokens,
  sum(cacheReadTokens) AS cacheReadTokens, sum(cacheWriteTokens) AS cacheWriteTokens`;

/** The latest `count` rows that match, oldest first. */
export function latestRows(env: Env, count: number, filter: RowFilter = {}): JournalRow[] {
  return query(env, (database) => selectLatest(database, count, filter))?.map(toRow) ?? [];
}

/** Gives the latest `count` rows at its first call, and then the new ones. A row comes once, when its turn is over. */
export function rowFollower(env: Env, count: number, filter: RowFilter): () => JournalRow[] {
  let lastId: number | undefined;
  let runningIds: unknown[] = [];

  const read = (database: DatabaseSync): Columns[] => {
    database.exec("BEGIN");
    const after = lastId;
    lastId = Number(database.prepare("SELECT max(id) AS id FROM journal").get()!.id);
    if (after === undefined) {
      const unfinished = database.prepare(`SELECT * FROM journal WHERE outcome IS NULL AND ${MATCHING}`);
      const running = unfinished.all(matching(filter)).filter(isUnderWay);
      return [...selectLatest(database, count, filter).filter((columns) => !isUnderWay(columns)), ...running];
    }
    const newOrRunning = "(id > $after OR id IN (SELECT value FROM json_each($running)))";
    // A file that has replaced the one we followed counts from 1 again.
    const values = { after: lastId < after ? 0 : after, running: JSON.stringify(runningIds), ...matching(filter) };
    return database.prepare(`SELECT * FROM journal WHERE ${newOrRunning} AND ${MATCHING} ORDER BY id`).all(values);
  };

  return () => {
    const { running = [], over = [] } = Object.groupBy(query(env, read) ?? [], (columns) =>
      isUnderWay(columns) ? "running" : "over",
    );
    lastId ??= 0;
    runningIds = running.map(({ id }) => id);
    return over.map(toRow).filter(({ outcome }) => !filter.failed || outcome === "failed");
  };
}

/** Sums up the last `days` days, today included, by day, host and model. */
export function usageRows(env: Env, days: number): UsageRow[] {
  const length = Math.min(days, JOURNAL_BOUNDS.days + 1);
  const rows = query(env, (database) => {
    // A query for each day takes a fraction of the time that SQLite needs to find every row's local date.
    const sums = database.prepare(
      `SELECT ? AS day, host, model, ${TOTALS} FROM journal WHERE ${DURING} GROUP BY host, model ORDER BY host, model`,
    );
    return Array.from({ length }, (_, index) => index + 1 - length).flatMap((offset) => {
      const from = startOfDay(offset);
      const to = startOfDay(offset + 1);
      return sums.all(localTime(from).slice(0, 10), from, to);
    });
  });
  return (rows ?? []).map((row) => withUsage<UsageRow>(row));
}

/** Gives the figures for a front end's status, or `undefined` if the journal is empty or cannot be read. */
export function journalFigures(env: Env, conversation: string): JournalFigures | undefined {
  return queryQuietly(env, (database) => ({
    conversation: sumRows(database, "conversation = ?", conversation),
    today: sumRows(database, DURING, startOfDay(0), startOfDay(1)),
    lastHour: sumRows(database, DURING, Date.now() - HOUR_MS, Date.now() + CLOCK_SLACK_MS),
  }));
}

/** What this process has sent. It gives `undefined` if the journal is empty or cannot be read. */
export function ownTotals(env: Env): PromptTotals | undefined {
  const since = Math.floor(performance.timeOrigin);
  return queryQuietly(env, (database) => sumRows(database, `${DURING} AND pid = ?`, since, Infinity, process.pid));
}

/** A warning for whoever reads the figures, for as long as a damaged journal lies beside the repaired one. */
export function describeDamage(env: Env): string | undefined {
  const path = damagedPath(journalPath(env));
  return existsSync(path)
    ? `The journal was repaired, and may lack rows. Delete ${path} to end this warning.`
    : undefined;
}

function query<T>(env: Env, work: (database: DatabaseSync) => T): T | undefined {
  const path = journalPath(env);
  try {
    return readJournal(path, work);
  } catch (cause) {
    throw new CursorxError("failed", `Cannot read ${path}: ${messageOf(cause)}.`, {
      hint:
        classifySqliteFault(cause) === "busy"
          ? "Another program has it open, or a cursorx was suspended while it wrote."
          : "Deleting it loses only these figures.",
      cause,
    });
  }
}

function queryQuietly<T>(env: Env, work: (database: DatabaseSync) => T): T | undefined {
  try {
    return query(env, work);
  } catch {
    // These figures only adorn a status. `logs` and `usage` name the fault.
    return undefined;
  }
}

function sumRows(database: DatabaseSync, condition: string, ...values: (string | number)[]): PromptTotals {
  return withUsage(database.prepare(`SELECT ${TOTALS} FROM journal WHERE ${condition}`).get(...values)!);
}

function selectLatest(database: DatabaseSync, count: number, filter: RowFilter): Columns[] {
  const failed = filter.failed ? "AND outcome = 'failed'" : "";
  return database
    .prepare(`SELECT * FROM journal WHERE ${MATCHING} ${failed} ORDER BY id DESC LIMIT $count`)
    .all({ count, ...matching(filter) })
    .reverse();
}

function matching({ host, conversation }: RowFilter): { host: string | null; conversation: string | null } {
  return { host: host ?? null, conversation: conversation ?? null };
}

function isUnderWay({ outcome, pid, pidStart }: Columns): boolean {
  return outcome === null && isRunning(Number(pid), stringOr(pidStart, undefined));
}

function toRow(columns: Columns): JournalRow {
  const { id: _id, sent: _sent, pid: _pid, pidStart: _pidStart, time, ...shown } = columns;
  const outcome = columns.outcome ?? (isUnderWay(columns) ? "running" : "interrupted");
  return withUsage({ version: JOURNAL_VERSION, time: new Date(Number(time)).toISOString(), ...shown, outcome });
}

/** The columns under their own names, less those that are null, and with the token counts as one `usage`. */
function withUsage<Row>({ inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens, ...rest }: Columns): Row {
  const usage = inputTokens === null ? null : { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens };
  return Object.fromEntries(Object.entries({ ...rest, usage }).filter(([, value]) => value !== null)) as Row;
}

function startOfDay(daysFromToday: number): number {
  const now = new Date();
  return new Date(now.getFullYear(), now.getMonth(), now.getDate() + daysFromToday).getTime();
}

/** Writes a time as in 2026-12-31 23:59:59. */
export function localTime(time: number | string): string {
  const date = new Date(time);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19).replace("T", " ");
}
