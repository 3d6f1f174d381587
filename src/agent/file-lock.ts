import { Database, SQLiteError } from "bun:sqlite";
import { writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { makePrivateFolder } from "../core/files.ts";

/**
 * Takes an exclusive lock on `path`, or gives `undefined` while another holds it. SQLite is here for
 * its portable use of the system's file locks, which end with their process: a kill leaves none stale.
 */
export async function tryLock(path: string): Promise<Disposable | undefined> {
  await makePrivateFolder(dirname(path));
  // Never open a file that exists: closing it would drop this process's own lock on it.
  await writeFile(path, "", { flag: "wx", mode: 0o600 }).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== "EEXIST") throw error;
  });
  const database = new Database(path);
  try {
    database.run("PRAGMA journal_mode = MEMORY");
    database.run("BEGIN IMMEDIATE");
    return database;
  } catch (error) {
    database.close();
    if (error instanceof SQLiteError && error.code === "SQLITE_BUSY") return undefined;
    throw error;
  }
}
