/** The journal's file: one SQLite table, which every cursorx process of the user shares. */
import { existsSync, mkdirSync, renameSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { DatabaseSync } from "node:sqlite";
import { type Env, foldersOf } from "../core/folders.ts";
import { classifySqliteFault, openDatabase } from "../wire/sqlite.ts";

/** Rises when a column changes its meaning or goes. */
export const JOURNAL_VERSION = 1;

/** `sent` is 0 for a failure before any prompt. `outcome` is null until the turn ends, and `pid` is the writer. */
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

/** These columns are added to a file that lacks them. They may be null, so an earlier release can still write. */
const LATER_COLUMNS = ["effort", "pidStart"];

/** How many ids that cannot be read a rescue steps over, before it gives up on the older rows. */
const MAX_LOST_ROWS = 10_000;

/** A writer holds the lock for well under a millisecond, so only a stuck one makes another wait this long. */
export const LOCK_WAIT_MS = 3000;

export function journalPath(env: Env): string {
  return join(foldersOf(env).state, "journal.db");
}

/** Where a damaged journal is set aside. */
export function damagedPath(path: string): string {
  return `${path}.damaged`;
}

/** Runs `work` in a transaction that no other process can write in. */
export function writeJournal<T>(path: string, lockWaitMs: number, work: (database: DatabaseSync) => T): T {
  createPrivately(path);
  return repairing(path, () => transact(path, lockWaitMs, work));
}

/** Gives `undefined` while nothing has been written. */
export function readJournal<T>(path: string, work: (database: DatabaseSync) => T): T | undefined {
  if (!existsSync(path)) return undefined;
  return repairing(path, () => {
    // The file is opened for writing, since the first reader after a killed writer has to roll its write back.
    using database = openDatabase(path);
    database.exec(`PRAGMA busy_timeout = ${LOCK_WAIT_MS}`);
    return listColumns(database).length > 0 ? work(database) : undefined;
  });
}

function transact<T>(path: string, lockWaitMs: number, work: (database: DatabaseSync) => T): T {
  using database = openDatabase(path);
  // Without a sync a power cut may damage the file, which is a smaller cost than a disk's delay in every turn.
  database.exec(`PRAGMA busy_timeout = ${lockWaitMs}; PRAGMA synchronous = OFF; BEGIN IMMEDIATE`);
  const columns = listColumns(database);
  if (columns.length === 0) database.exec(SCHEMA);
  for (const name of LATER_COLUMNS) {
    if (!columns.includes(name)) database.exec(`ALTER TABLE journal ADD COLUMN ${name} TEXT`);
  }
  const result = work(database);
  database.exec("COMMIT");
  return result;
}

/** If SQLite finds the file damaged, this replaces it with the rows that can still be read, and tries once more. */
function repairing<T>(path: string, attempt: () => T): T {
  const identity = statSync(path).ino;
  try {
    return attempt();
  } catch (thrown) {
    // Another process may have met the same damage first, and its new file must stay.
    if (statSync(path, { throwIfNoEntry: false })?.ino !== identity) {
      createPrivately(path);
      return attempt();
    }
    if (classifySqliteFault(thrown) !== "damaged") throw thrown;
  }
  renameSync(path, damagedPath(path));
  createPrivately(path);
  transact(path, LOCK_WAIT_MS, (database) => rescueRows(damagedPath(path), database));
  return attempt();
}

/** Copies row by row, from the newest, so that a bad page costs only its own rows. */
function rescueRows(damaged: string, database: DatabaseSync): void {
  try {
    using source = openDatabase(damaged);
    const columns = listColumns(source);
    const before = source.prepare("SELECT * FROM journal WHERE id < ? ORDER BY id DESC LIMIT 1");
    const insert = database.prepare(
      `INSERT OR IGNORE INTO journal (${columns.join()}) VALUES ($${columns.join(", $")})`,
    );
    let id = Number(source.prepare("SELECT seq FROM sqlite_sequence").get()!.seq) + 1;
    for (let lost = 0; id > 0 && lost < MAX_LOST_ROWS;) {
      try {
        const row = before.get(id);
        if (!row) return;
        insert.run(row);
        id = Math.min(id - 1, Number(row.id));
      } catch {
        id--;
        lost++;
      }
    }
  } catch {
    // The file's own description of its table is lost, and with it every row.
  }
}

/** Lists the table's columns. A file in which nothing has been written has none. */
function listColumns(database: DatabaseSync): string[] {
  const version = Number(database.prepare("PRAGMA user_version").get()!.user_version);
  if (version > JOURNAL_VERSION) throw new Error("a newer cursorx wrote it");
  return database
    .prepare("PRAGMA table_info(journal)")
    .all()
    .map(({ name }) => String(name));
}

/** Creates the file if it is missing, since SQLite would let everybody read one that it creates. */
function createPrivately(path: string): void {
  if (!existsSync(path)) {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    writeFileSync(path, "", { flag: "a", mode: 0o600 });
  }
}
