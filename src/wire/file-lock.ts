import { writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { CursorxError, messageOf } from "../core/errors.ts";
import { errorCodeOf, makePrivateFolder } from "../core/files.ts";
import { classifySqliteFault, openDatabase } from "./sqlite.ts";

/** One `writer` at a time, beside any number of `reader`s. `exclusive` suffers no other holder. */
const STATEMENTS = {
  reader: "BEGIN; SELECT * FROM sqlite_schema",
  writer: "BEGIN IMMEDIATE",
  exclusive: "BEGIN EXCLUSIVE",
};

/**
 * Takes a lock on `path`, or gives `undefined` while another's is in the way. SQLite is here for
 * its portable use of the system's file locks, which end with their process: a kill leaves none stale.
 */
export async function tryLock(path: string, kind: keyof typeof STATEMENTS = "writer"): Promise<Disposable | undefined> {
  let database: ReturnType<typeof openDatabase> | undefined;
  try {
    await makePrivateFolder(dirname(path));
    // Never open a file that exists: closing it would drop this process's own lock on it.
    await writeFile(path, "", { flag: "wx", mode: 0o600 }).catch((error: unknown) => {
      if (errorCodeOf(error) !== "EEXIST") throw error;
    });
    database = openDatabase(path);
    database.exec(`PRAGMA journal_mode = MEMORY; ${STATEMENTS[kind]}`);
  } catch (cause) {
    database?.close();
    if (classifySqliteFault(cause) === "busy") return undefined;
    throw new CursorxError("failed", `Cannot lock ${path}: ${messageOf(cause)}.`, {
      hint: "Check that its folder is yours to write. The file holds no data, and may be deleted.",
      cause,
    });
  }
  return {
    [Symbol.dispose]() {
      database?.close();
      database = undefined;
    },
  };
}
