/** The journal's file: one SQLite table, which every cursorx process of the user shares. */
import { existsSync, mkdirSync, renameSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { DatabaseSync } from "node:sqlite";
import { type Env, foldersOf } from "../core/folders.ts";
import { openDatabase, sqliteFaultOf } from "../wire/sqlite.ts";

/** Rises when a column changes its meaning or goes. */
export const JOURNAL_VERSION = 1;

/** `sent` is 0 for a failure before any prompt. `outcome` is null until the turn ends, and `pid` is its writer. */
const SCHEMA = `
  CREATE TABLE journal (
    id INTEGER PRIMARY KEY AUTOINCREMENT, time INTEGER NOT NULL, sent INTEGER NOT NULL, pid INTEGER NOT NULL,
    host TEXT NOT NULL, cwd TEXT NOT NULL, conversation TEXT NOT NULL, model TEXT NOT NULL, purpose TEXT NOT NULL,
    session TEXT, why TEXT, sentBytes INTEGER NOT NULL, toolCalls INTEGER NOT NULL DEFAULT 0,
    firstTokenMs INTEGER, ms INTEGER, outcome TEXT, error TEXT,
    inputTokens INTEGER, outputTokens INTEGER, cacheReadTokens INTEGER, cacheWriteTokens INTEGER
  );
  CREATE INDEX by_time ON journal (sent, time);
  PRAGMA user_version = ${JOURNAL_VERSION};`;

/** A writer holds the lock for well under a millisecond, so only a stuck one makes another wait this long. */
export const LOCK_WAIT_MS = 3000;

export function journalPath(env: Env): string {
  return join(foldersOf(env).state, "journal.db");
}

/** Runs `work` in a transaction that no other process can write in. A damaged file is set aside for a new one. */
export function writeJournal<T>(path: string, lockWaitMs: number, work: (database: DatabaseSync) => T): T {
  const attempt = (): T => {
    using database = openDatabase(path);
    // Without a sync a power cut may damage the file, which is a smaller cost than a disk's delay in every turn.
    database.exec(`PRAGMA busy_timeout = ${lockWaitMs}; PRAGMA synchronous = OFF; BEGIN IMMEDIATE`);
    if (!hasTable(database)) database.exec(SCHEMA);
    const result = work(database);
    database.exec("COMMIT");
    return result;
  };

  const identity = createPrivately(path);
  try {
    return attempt();
  } catch (thrown) {
    const fault = sqliteFaultOf(thrown);
    const replaced = statSync(path, { throwIfNoEntry: false })?.ino !== identity;
    if (!replaced && fault !== "damaged" && fault !== "schema") throw thrown;
    // Another process may have met the same damage first, and its new file must stay.
    if (!replaced) renameSync(path, `${path}.damaged`);
    createPrivately(path);
    return attempt();
  }
}

/** Gives `undefined` while nothing has been written. */
export function readJournal<T>(path: string, work: (database: DatabaseSync) => T): T | undefined {
  if (!existsSync(path)) return undefined;
  // Not read-only, since the first reader after a killed writer has to undo its half of a write.
  using database = openDatabase(path);
  database.exec(`PRAGMA busy_timeout = ${LOCK_WAIT_MS}`);
  return hasTable(database) ? work(database) : undefined;
}

function hasTable(database: DatabaseSync): boolean {
  const version = Number(database.prepare("PRAGMA user_version").get()!.user_version);
  if (version > JOURNAL_VERSION) throw new Error("a newer cursorx wrote it");
  return version > 0;
}

/** SQLite would let everybody read a file that it creates. Returns the file's inode. */
function createPrivately(path: string): number {
  if (!existsSync(path)) {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    writeFileSync(path, "", { flag: "a", mode: 0o600 });
  }
  return statSync(path).ino;
}
