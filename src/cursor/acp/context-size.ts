/**
 * Reads the size of a session's context from Cursor's own store, since ACP does not report it. The format is
 * undocumented: SQLite, whose one `meta` row is JSON in hex that names the root blob, a protobuf message.
 */
import { existsSync } from "node:fs";
import { pathToFileURL } from "node:url";
import type { Usage } from "../../core/events.ts";
import { parseObject } from "../../wire/json.ts";
import { openDatabase } from "../../wire/sqlite.ts";

/** Protobuf field numbers: of the counts in the root message, and of each count in those. */
const FIELDS = { counts: 5, usedTokens: 1, sizeTokens: 2 };
const VARINT = 0;
const LENGTH_DELIMITED = 2;
/** The lengths of the wire types that have a fixed one. */
const FIXED_BYTES: Record<number, number> = { 1: 8, 5: 4 };

const LARGEST_ROW_BYTES = 16 * 1024 * 1024;
/** Numbers outside this range are not a context window, so the format has changed. */
const WINDOW_TOKENS = { least: 1_000, most: 100_000_000 };

/** The count at Cursor's latest checkpoint, or `undefined` if the store is missing, busy or not as expected. */
export function readContextSize(store: string): Usage["window"] {
  if (!existsSync(store)) return undefined;
  try {
    return decodeContextSize(readRootBlob(store));
  } catch {
    // Callers estimate the size instead.
    return undefined;
  }
}

/** The counts in a root blob. It never throws, whatever the bytes. */
export function decodeContextSize(root: Uint8Array): Usage["window"] {
  const counts = decodeMessage(root)?.get(FIELDS.counts);
  const fields = counts instanceof Uint8Array ? decodeMessage(counts) : undefined;
  const usedTokens = fields?.get(FIELDS.usedTokens);
  const sizeTokens = fields?.get(FIELDS.sizeTokens);
  if (typeof usedTokens !== "number" || typeof sizeTokens !== "number") return undefined;
  const isWindow = sizeTokens >= WINDOW_TOKENS.least && sizeTokens <= WINDOW_TOKENS.most;
  // A context can outgrow its window until Cursor summarises it, but not by far.
  return isWindow && usedTokens > 0 && usedTokens <= 2 * sizeTokens ? { usedTokens, sizeTokens } : undefined;
}

/**
 * Writes nothing, waits for nothing and never holds Cursor up. While Cursor has the store open, the latest rows are in
 * its write-ahead log, whose readers block no writer. With no log, only `immutable` keeps SQLite from creating one.
 */
function readRootBlob(store: string): Uint8Array {
  const access = existsSync(`${store}-wal`) ? "readonly_shm=1" : "immutable=1";
  const database = openDatabase(`${pathToFileURL(store).href}?mode=ro&${access}`);
  const select = (column: string, from: string, key: string): unknown =>
    database.prepare(`SELECT ${column} FROM ${from} = ? AND length(${column}) <= ${LARGEST_ROW_BYTES}`).get(key)?.[
      column
    ];
  try {
    const meta = parseObject(Buffer.from(String(select("value", "meta WHERE key", "0")), "hex").toString());
    const root = select("data", "blobs WHERE id", String(meta?.latestRootBlobId));
    return root instanceof Uint8Array ? root : new Uint8Array();
  } finally {
    database.close();
  }
}

/** The last value of each field of a protobuf message, or `undefined` if the bytes are not one. */
function decodeMessage(bytes: Uint8Array): Map<number, number | Uint8Array> | undefined {
  const fields = new Map<number, number | Uint8Array>();
  let at = 0;
  const varint = (): number => {
    for (let value = 0, shift = 0; shift < 70 && at < bytes.length; shift += 7) {
      const byte = bytes[at++]!;
      value += (byte & 0x7f) * 2 ** shift;
      if (byte < 0x80) return value;
    }
    return NaN;
  };
  while (at < bytes.length) {
    const tag = varint();
    const field = Math.floor(tag / 8);
    const type = tag % 8;
    const number = type === VARINT || type === LENGTH_DELIMITED ? varint() : (FIXED_BYTES[type] ?? NaN);
    const end = type === VARINT ? at : at + number;
    if (field === 0 || Number.isNaN(number) || end > bytes.length) return undefined;
    if (type === VARINT) fields.set(field, number);
    if (type === LENGTH_DELIMITED) fields.set(field, bytes.subarray(at, end));
    at = end;
  }
  return fields;
}
