/** The files of a session's tasks. They are numbered in its task folder, and only the last two are kept. */
import { readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { SessionStore } from "../agent/session-store.ts";
import type { SentError } from "../control/link.ts";
import type { StopReason } from "../core/events.ts";
import { readText, writePrivate } from "../core/files.ts";
import { tryLock } from "../wire/file-lock.ts";

/** What a task tells of itself. Its process rewrites this as the turn goes on. */
export interface TaskRecord {
  /** The key of its process's listing in the control channel. */
  key: string;
  /** How many turns the session had when the task last looked. A later turn makes the record stale. */
  turns: number;
  /** The index of its own turn in the session. It is set before that turn is first saved. */
  turnIndex?: number;
  /** The task waits for a place, or for another turn in its session. */
  waiting: boolean;
  /** The start of its prompt, which the session saves only once Cursor has started. */
  prompt?: string;
  model: string;
  activity?: string;
  /** The headings of the calls that did not run. */
  refused: string[];
  /** What a one-shot would have said on stderr: cursorx's notices, and the model's plans. */
  notices: string[];
  /** The paths of the files that the turn changed. */
  files: string[];
  /** The final text, which with a schema is the JSON of `value`. */
  answer?: string;
  value?: unknown;
  /** The answer may be cut short, or under `strict` a call was refused. */
  inDoubt?: boolean;
  end?: { type: "done"; stopReason: Exclude<StopReason, "tool_calls"> } | { type: "error"; error: SentError };
}

/** A claim is tried several times, since a follower holds the lock for a moment to learn that it is free. */
const CLAIM_PAUSES_MS = [5, 10, 20, 40, 80, 160];

/** One task's files. The task's process holds a lock on them, which ends with it however it ends. */
export class TaskFiles {
  /** Begins the path of each of its files. */
  readonly prefix: string;

  private constructor(
    private readonly folder: string,
    private readonly number: number,
  ) {
    this.prefix = join(folder, String(number));
  }

  static async latest(store: SessionStore, name: string): Promise<TaskFiles | undefined> {
    const folder = store.taskFolder(name);
    const number = await findLatest(folder);
    return number > 0 ? new TaskFiles(folder, number) : undefined;
  }

  /** Begins the session's next task, or gives `undefined` if its last still runs. */
  static async claim(store: SessionStore, name: string): Promise<{ files: TaskFiles; lock: Disposable } | undefined> {
    const folder = store.taskFolder(name);
    for (const pause of CLAIM_PAUSES_MS) {
      const lock = await tryLock(join(folder, "lock"), "exclusive");
      if (!lock) {
        await sleep(pause);
        continue;
      }
      const number = (await findLatest(folder)) + 1;
      // The last task's files stay, for a follower that has yet to read their end.
      const old = (await readdir(folder)).filter((file) => Number.parseInt(file) < number - 1);
      await Promise.allSettled(old.map((file) => rm(join(folder, file))));
      return { files: new TaskFiles(folder, number), lock };
    }
    return undefined;
  }

  write(record: TaskRecord): Promise<void> {
    return writePrivate(`${this.prefix}.json`, JSON.stringify(record));
  }

  /** `live` says whether the task's process still runs it. The record is absent if it is gone or damaged. */
  async read(): Promise<{ record?: TaskRecord; live: boolean }> {
    const record = await this.#readRecord();
    if (!record || record.end) return { record, live: false };
    using free = await tryLock(join(this.folder, "lock"), "reader");
    if (!free && (await findLatest(this.folder)) === this.number) return { record, live: true };
    // The task may have ended since its record was read.
    return { record: await this.#readRecord(), live: false };
  }

  async #readRecord(): Promise<TaskRecord | undefined> {
    try {
      return JSON.parse((await readText(`${this.prefix}.json`))!) as TaskRecord;
    } catch {
      // The session's own transcript then says how its last turn ended.
      return undefined;
    }
  }
}

async function findLatest(folder: string): Promise<number> {
  const files = await readdir(folder).catch(() => []);
  return Math.max(0, ...files.filter((file) => /^\d+\.json$/.test(file)).map((file) => Number.parseInt(file)));
}
