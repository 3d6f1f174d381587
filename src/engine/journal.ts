import type { DatabaseSync } from "node:sqlite";
import { CursorxError, messageOf } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import { sqliteFaultOf } from "../wire/sqlite.ts";
import { checkHourlyBudget, HOUR_MS, PromptTally } from "./budget.ts";
import { journalPath, LOCK_WAIT_MS, writeJournal } from "./journal-file.ts";
import type { PromptEnd, PromptObserver, PromptOrigin, PromptStart, PromptWatch } from "./observer.ts";

/** Failures before a prompt have a bound of their own, so that a client which loops on one pushes out no prompt. */
export const JOURNAL_BOUNDS = { days: 90, prompts: 50_000, failures: 5000 };

/** Counting the rows takes milliseconds, so only every so many rows do. */
const COUNT_EVERY = 100;
const MAX_NAME_CHARS = 200;
const MAX_PATH_CHARS = 1000;
/** Once a lock has been held against us for `LOCK_WAIT_MS`, later prompts do not wait that long again. */
const STUCK_LOCK_WAIT_MS = 20;
/** A row from further in the future was written under a wrong clock, and must not hold the budget until then. */
const CLOCK_SLACK_MS = 60_000;

/** What a process knows of a journal, shared by all its engines: a program may make one for each agent. */
const processes = new Map<string, { tally: PromptTally; stuck: boolean; warned: boolean }>();

/**
 * Writes a row for each prompt, and holds all of the user's processes to `maxPromptsPerHour`. It is told no word
 * of a conversation, and of an error it keeps only the code. The one error that it throws is `budget`.
 */
export class Journal implements PromptObserver {
  maxPromptsPerHour: number;
  readonly #path: string;
  readonly #own;

  constructor(env: Env, maxPromptsPerHour: number) {
    this.maxPromptsPerHour = maxPromptsPerHour;
    this.#path = journalPath(env);
    this.#own = processes.get(this.#path) ?? { tally: new PromptTally(), stuck: false, warned: false };
    processes.set(this.#path, this.#own);
  }

  /** Spares a spent budget the start of a process. It takes no place in the budget: `prompt` does. */
  admit(origin: PromptOrigin): void {
    if (this.maxPromptsPerHour > 0) this.#withinBudget(origin, () => {});
  }

  prompt(start: PromptStart): PromptWatch {
    const { result: row, fault } = this.#withinBudget(start, (database, time) => ({
      id: insert(database, time, start),
      time,
    }));
    this.#own.tally.add(Date.now());
    if (!row) return { end() {}, notice: this.#warnOnce(fault) };
    return {
      end: (end) =>
        void this.#write((database) => {
          complete(database, row, end);
          prune(database, row.id);
        }),
    };
  }

  failed(origin: PromptOrigin, error: CursorxError): void {
    this.#write((database) => prune(database, insert(database, Date.now(), origin, error)));
  }

  /** The count and `work` are one transaction, which makes the budget exact. */
  #withinBudget<T>(origin: PromptOrigin, work: (database: DatabaseSync, now: number) => T): Written<T> {
    const limit = this.maxPromptsPerHour;
    try {
      const written = this.#write((database) => {
        const now = Date.now();
        checkHourlyBudget(limit, now, (n) => nthLatestPrompt(database, n, now));
        return work(database, now);
      });
      if (written.fault) checkHourlyBudget(limit, Date.now(), (n) => this.#own.tally.nthLatest(n));
      return written;
    } catch (refusal) {
      this.failed(origin, CursorxError.from(refusal));
      throw refusal;
    }
  }

  #write<T>(work: (database: DatabaseSync) => T): Written<T> {
    try {
      const result = writeJournal(this.#path, this.#own.stuck ? STUCK_LOCK_WAIT_MS : LOCK_WAIT_MS, work);
      this.#own.stuck = false;
      return { result };
    } catch (fault) {
      if (fault instanceof CursorxError) throw fault;
      this.#own.stuck = sqliteFaultOf(fault) === "busy";
      return { fault };
    }
  }

  #warnOnce(fault: unknown): string | undefined {
    if (this.#own.warned) return undefined;
    this.#own.warned = true;
    return `Cannot write ${this.#path}: ${messageOf(fault)}. This process counts maxPromptsPerHour for itself.`;
  }
}

interface Written<T> {
  result?: T;
  fault?: unknown;
}

function nthLatestPrompt(database: DatabaseSync, n: number, now: number): number | undefined {
  const row = database
    .prepare("SELECT time FROM journal WHERE sent = 1 AND time BETWEEN ? AND ? ORDER BY time DESC LIMIT 1 OFFSET ?")
    .get(now - HOUR_MS, now + CLOCK_SLACK_MS, Math.min(n - 1, 2 ** 31 - 1));
  return row && Number(row.time);
}

/** A prompt that is about to be sent, or with `error` a failure before one. Returns the row's id. */
function insert(
  database: DatabaseSync,
  time: number,
  { host, cwd, conversation, model, purpose, session, why, sentBytes }: PromptOrigin & Partial<PromptStart>,
  error?: CursorxError,
): number {
  const { lastInsertRowid } = database
    .prepare(
      `INSERT INTO journal (time, sent, pid, host, cwd, conversation, model, purpose, session, why, sentBytes, outcome, error)
       VALUES ($time, $sent, $pid, $host, $cwd, $conversation, $model, $purpose, $session, $why, $sentBytes, $outcome, $error)`,
    )
    .run({
      time,
      sent: error ? 0 : 1,
      pid: process.pid,
      // A client chooses these, and the journal's size must not depend on it.
      host: host.slice(0, MAX_NAME_CHARS),
      cwd: cwd.slice(0, MAX_PATH_CHARS),
      conversation: conversation.slice(0, MAX_NAME_CHARS),
      model: model.slice(0, MAX_NAME_CHARS),
      purpose,
      session: session ?? null,
      why: why ?? null,
      sentBytes: error ? 0 : (sentBytes ?? 0),
      outcome: error ? "failed" : null,
      error: error?.code ?? null,
    });
  return Number(lastInsertRowid);
}

/** The time tells the row from one with its id in a file that has replaced ours meanwhile. */
function complete(database: DatabaseSync, row: { id: number; time: number }, end: PromptEnd): void {
  const { outcome, error, toolCalls, firstTokenMs, ms, usage } = end;
  database
    .prepare(
      `UPDATE journal SET outcome = $outcome, error = $error, toolCalls = $toolCalls, firstTokenMs = round($firstTokenMs),
         ms = round($ms), inputTokens = $inputTokens, outputTokens = $outputTokens, cacheReadTokens = $cacheReadTokens,
         cacheWriteTokens = $cacheWriteTokens
       WHERE id = $id AND time = $time`,
    )
    .run({
      ...row,
      outcome,
      error: error?.code ?? null,
      toolCalls,
      firstTokenMs: firstTokenMs ?? null,
      ms,
      inputTokens: usage?.inputTokens ?? null,
      outputTokens: usage?.outputTokens ?? null,
      cacheReadTokens: usage?.cacheReadTokens ?? null,
      cacheWriteTokens: usage?.cacheWriteTokens ?? null,
    });
}

/** The last hour's prompts always stay, since the budget counts them. */
function prune(database: DatabaseSync, latestId: number): void {
  const now = Date.now();
  database
    .prepare("DELETE FROM journal WHERE sent IN (0, 1) AND time < ?")
    .run(now - JOURNAL_BOUNDS.days * 24 * HOUR_MS);
  if (latestId % COUNT_EVERY !== 0) return;
  const surplus = database.prepare(
    `DELETE FROM journal WHERE time < $before
       AND id IN (SELECT id FROM journal WHERE sent = $sent ORDER BY time DESC LIMIT -1 OFFSET $kept)`,
  );
  surplus.run({ sent: 1, kept: JOURNAL_BOUNDS.prompts, before: now - HOUR_MS });
  surplus.run({ sent: 0, kept: JOURNAL_BOUNDS.failures, before: Infinity });
}
