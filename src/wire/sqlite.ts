import type { DatabaseSync } from "node:sqlite";

/** SQLite's primary result codes, as far as we tell them apart. */
const RESULTS: Record<number, SqliteFault> = { 5: "busy", 11: "damaged", 26: "damaged" };

export type SqliteFault = "busy" | "damaged";

let sqlite: typeof import("node:sqlite") | undefined;

/** Opens a database, and loads SQLite on first use. */
export function openDatabase(path: string): DatabaseSync {
  sqlite ??= loadQuietly();
  const database = new sqlite.DatabaseSync(path);
  // Node has it only from 22.15.
  database[Symbol.dispose] ??= () => database.close();
  return database;
}

export function classifySqliteFault(thrown: unknown): SqliteFault | undefined {
  return thrown instanceof Error && "errcode" in thrown ? RESULTS[Number(thrown.errcode) & 0xff] : undefined;
}

/** Node 22 warns that the module is experimental, and the library never prints. */
function loadQuietly(): typeof import("node:sqlite") {
  const original = Object.getOwnPropertyDescriptor(process, "emitWarning")!;
  process.emitWarning = () => {};
  try {
    return process.getBuiltinModule("node:sqlite");
  } finally {
    Object.defineProperty(process, "emitWarning", original);
  }
}
