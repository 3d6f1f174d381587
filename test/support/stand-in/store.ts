/** Cursor's `store.db`, as far as others have described it: SQLite in WAL mode, with a protobuf message as its root blob. */
import { Database } from "bun:sqlite";
import { createHash } from "node:crypto";

export function varint(value: number): number[] {
  return value < 0x80 ? [value] : [(value % 0x80) | 0x80, ...varint(Math.floor(value / 0x80))];
}

/** One field of a protobuf message: a number, or bytes. */
export function field(id: number, value: number | number[]): number[] {
  if (typeof value === "number") return [...varint(id * 8), ...varint(value)];
  return [...varint(id * 8 + 2), ...varint(value.length), ...value];
}

/** The counts stand between a message's id and a timestamp, and have a breakdown of their own. */
export function rootBlob(usedTokens: number, maxTokens: number): Uint8Array {
  const counts = [...field(1, usedTokens), ...field(2, maxTokens), ...field(3, field(1, 512))];
  return Uint8Array.from([...field(1, Array(32).fill(0x2a)), ...field(5, counts), ...field(26, 1_790_000_000_000)]);
}

export function openStore(path: string): Database {
  const store = new Database(path);
  store.run("PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL");
  store.run("CREATE TABLE IF NOT EXISTS blobs (id TEXT PRIMARY KEY, data BLOB)");
  store.run("CREATE TABLE IF NOT EXISTS meta (key TEXT PRIMARY KEY, value TEXT)");
  return store;
}

export function writeCheckpoint(store: Database, root: Uint8Array): void {
  const latestRootBlobId = createHash("sha256").update(root).digest("hex");
  const meta = Buffer.from(JSON.stringify({ latestRootBlobId, name: "A Conversation" })).toString("hex");
  store.run("INSERT OR REPLACE INTO blobs VALUES (?, ?)", [latestRootBlobId, root]);
  store.run("INSERT OR REPLACE INTO meta VALUES ('0', ?)", [meta]);
}
