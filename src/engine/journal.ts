import type { DatabaseSync } from "node:sqlite";
import { CursorxError, messageOf } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import { readOwnStart } from "../core/pid.ts";
import { classifySqliteFault } from "../wire/sqlite.ts";
import { journalPath, LOCK_WAIT_MS, writeJournal } from "./journal-file.ts";
import type { PromptEnd, PromptObserver, PromptOrigin, PromptStart, PromptWatch } from "./observer.ts";

export const HOUR_MS = 3_600_000;

/** Failures before a prompt have a bound of their own, so that a client which loops on one pushes out no prompt. */
export const JOURNAL_BOUNDS = { days: 90, prompts: 50_000, failures: 5000 };

/** Counting the rows takes milliseconds, so only every so many rows do. */
const COUNT_EVERY = 100;
const MAX_NAME_CHARS = 200;
const MAX_PATH_CHARS = 1000;
/** Once a lock has been held against us for `LOCK_WAIT_MS`, later prompts do not wait that long again. */
const STUCK_LOCK_WAIT_MS = 20;
/** A prompt from further in the future was sent under a wrong clock, and must not hold the budget until then. */
export const CLOCK_SLACK_MS = 60_000;

/** What this process knows of a journal without reading it. */
interface LocalState {
  /** The times of this process's recent prompts. */
  sentAt: number[];
  /** This process's last write found the file locked. */
  stuck: boolean;
  warned: boolean;
}

/** The state for each journal's path. All engines share it, since a program may make an engine for each agent. */
const localStates = new Map<string, LocalState>();

/**
 * Writes a row for each prompt, and holds all of the user's processes to `maxPromptsPerHour`. It is told no word
 * of a conversation, and of an error it keeps only the code. The one error that it throws is `budget`.
 */
export class Journal implements PromptObserver {
  maxPromptsPerHour: number;
  readonly #path: string;
  readonly #local: LocalState;

  constructor(env: Env, maxPromptsPerHour: number) {
    this.maxPromptsPerHour = maxPromptsPerHour;
    this.#path = journalPath(env);
    this.#local = localStates.get(this.#path) ?? { sentAt: [], stuck: false, warned: false };
    localStates.set(this.#path, this.#local);
  }

  /** Refuses a prompt over the budget before a process is started for it. Only `prompt` counts one. */
  admit(origin: PromptOrigin): void {
    if (this.maxPromptsPerHour > 0) this.#withinBudget(origin, () => {});
  }

  prompt(start: PromptStart): PromptWatch {
    const { result: row, fault } = this.#withinBudget(start, (database, time) => ({
      id: insertRow(database, time, start),
      time,
    }));
    this.#local.sentAt = [...this.#ownOfLastHour(), Date.now()];
    if (!row) return { end() {}, notice: this.#warnOnce(fault) };
    return {
      end: (end) => {
        this.#write((database) => {
          completeRow(database, row, end);
          pruneRows(database, row.id);
        });
      },
    };
  }

  failed(origin: PromptOrigin, error: CursorxError): void {
    this.#write((database) => {
      const model = isKnownModel(database, origin.model) ? origin.model : "unknown";
      pruneRows(database, insertRow(database, Date.now(), { ...origin, model }, error));
    });
  }

  /** The count and `work` are one transaction, which makes the budget exact. */
  #withinBudget<T>(origin: PromptOrigin, work: (database: DatabaseSync, now: number) => T): Written<T> {
    const limit = this.maxPromptsPerHour;
    try {
      const written = this.#write((database) => {
        const now = Date.now();
        if (limit > 0) checkBudget(limit, nthLatestPrompt(database, limit, now));
        return work(database, now);
      });
      if (limit > 0 && written.fault) checkBudget(limit, this.#ownOfLastHour().at(-limit));
      return written;
    } catch (refusal) {
      this.failed(origin, CursorxError.from(refusal));
      throw refusal;
    }
  }

  /** What the budget counts while the journal cannot. */
  #ownOfLastHour(): number[] {
    const now = Date.now();
    return this.#local.sentAt.filter((time) => time > now - HOUR_MS && time <= now + CLOCK_SLACK_MS);
  }

  #write<T>(work: (database: DatabaseSync) => T): Written<T> {
    try {
      const result = writeJournal(this.#path, this.#local.stuck ? STUCK_LOCK_WAIT_MS : LOCK_WAIT_MS, work);
      this.#local.stuck = false;
      return { result };
    } catch (fault) {
      if (fault instanceof CursorxError) throw fault;
      this.#local.stuck = classifySqliteFault(fault) === "busy";
      return { fault };
    }
  }

  #warnOnce(fault: unknown): string | undefined {
    if (this.#local.warned) return undefined;
    this.#local.warned = true;
    return `Cannot write ${this.#path}: ${messageOf(fault)}. This process counts maxPromptsPerHour for itself.`;
  }
}

interface Written<T> {
  result?: T;
  fault?: unknown;
}

/** `oldest` is the time of the hour's `limit`-th latest prompt, if it has that many. The next is free an hour after it. */
function checkBudget(limit: number, oldest: number | undefined): void {
  if (oldest === undefined) return;
  const prompts = limit === 1 ? "1 prompt" : `${limit} prompts`;
  const minutes = Math.max(1, Math.ceil((oldest + HOUR_MS - Date.now()) / 60_000));
  throw new CursorxError("budget", `cursorx has sent ${prompts} in the last hour, all that maxPromptsPerHour allows.`, {
    hint:
      `Send your message again in ${minutes} min, or raise maxPromptsPerHour in cursorx's ` +
      "config.json (0 is no limit). `cursorx logs` shows what sent them.",
  });
}

function nthLatestPrompt(database: DatabaseSync, n: number, now: number): number | undefined {
  const row = database
    .prepare("SELECT time FROM journal WHERE sent = 1 AND time > ? AND time <= ? ORDER BY time DESC LIMIT 1 OFFSET ?")
    .get(now - HOUR_MS, now + CLOCK_SLACK_MS, Math.min(n - 1, 2 ** 31 - 1));
  return row && Number(row.time);
}

/** Until Cursor has taken it for a prompt, a model's name is whatever a client wrote, which may be a message or a key. */
function isKnownModel(database: DatabaseSync, model: string): boolean {
  const taken = database.prepare("SELECT 1 FROM journal WHERE sent = 1 AND model = ? ORDER BY time DESC LIMIT 1");
  return model === "auto" || taken.get(model) !== undefined;
}

/** Adds a row for a prompt that is about to be sent, or with `error` for a failure before one. Returns the row's id. */
function insertRow(
  database: DatabaseSync,
  time: number,
  { host, cwd, conversation, model, effort, purpose, session, why, sentBytes }: PromptOrigin & Partial<PromptStart>,
  error?: CursorxError,
): number {
  const { lastInsertRowid } = database
    .prepare(
      `INSERT INTO journal (time, sent, pid, pidStart, host, cwd, conversation, model, effort, purpose, session, why,
         sentBytes, outcome, error)
       VALUES ($time, $sent, $pid, $pidStart, $host, $cwd, $conversation, $model, $effort, $purpose, $session, $why,
         $sentBytes, $outcome, $error)`,
    )
    .run({
      time,
      sent: error ? 0 : 1,
      pid: process.pid,
      pidStart: readOwnStart() ?? null,
      // A client chooses these, and the journal's size must not depend on it.
      host: host.slice(0, MAX_NAME_CHARS),
      cwd: cwd.slice(0, MAX_PATH_CHARS),
      conversation: conversation.slice(0, MAX_NAME_CHARS),
      model: model.slice(0, MAX_NAME_CHARS),
      effort: effort ?? null,
      purpose,
      session: session ?? null,
      why: why ?? null,
      sentBytes: error ? 0 : (sentBytes ?? 0),
      outcome: error ? "failed" : null,
      error: error?.code ?? null,
    });
  return Number(lastInsertRowid);
}

/** Writes how the turn ended. The time must match too, since another file may have replaced ours and reused the id. */
function completeRow(database: DatabaseSync, row: { id: number; time: number }, end: PromptEnd): void {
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

/** Deletes old and surplus rows. The last hour's prompts always stay, since the budget counts them. */
function pruneRows(database: DatabaseSync, latestId: number): void {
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
