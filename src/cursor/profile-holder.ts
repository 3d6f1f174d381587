/** A file in an open profile names the process that holds it. It is still there if that process was killed. */
import { existsSync } from "node:fs";
import { readdir, readFile, readlink } from "node:fs/promises";
import { hostname } from "node:os";
import { join } from "node:path";
import * as v from "valibot";
import { hexDigest } from "../core/digest.ts";
import { readText, writePrivate } from "../core/files.ts";
import { isRunning, readOwnStart } from "../core/pid.ts";

export const HOLDER_FILE = "holder";

/** Where Cursor keeps what was said, under ACP and in print mode, and its transcripts. */
const STORES = ["acp-sessions", "chats", "data"];

const Holder = v.object({
  pid: v.pipe(v.number(), v.integer(), v.minValue(1)),
  start: v.optional(v.string()),
  /** Where the id means something. A state folder can be shared with a container or another machine. */
  machine: v.optional(v.string()),
  /** Digests of the keys that the session's tools could have printed. */
  keys: v.optional(v.array(v.string()), []),
});
export type Holder = v.InferOutput<typeof Holder>;

let machine: Promise<string> | undefined;

export async function holdProfile(folder: string, keys: readonly string[]): Promise<void> {
  const start = readOwnStart();
  const holder: Holder = { pid: process.pid, start, machine: await thisMachine(), keys: keys.map(digestKey) };
  await writePrivate(join(folder, HOLDER_FILE), JSON.stringify(holder));
}

/** `undefined` for a profile that was closed. The file may also hold nothing but the process's id. */
export async function readHolder(folder: string): Promise<Holder | undefined> {
  try {
    const stored: unknown = JSON.parse((await readText(join(folder, HOLDER_FILE))) ?? "");
    return v.parse(Holder, typeof stored === "number" ? { pid: stored } : stored);
  } catch {
    return undefined;
  }
}

/** Whether the holder is certain to have ended. */
export async function hasEnded(holder: Holder): Promise<boolean> {
  // The start can take a program to read, and this process's own profiles are the most common.
  if (holder.pid === process.pid && holder.start === readOwnStart()) return false;
  return (holder.machine ?? (await thisMachine())) === (await thisMachine()) && !isRunning(holder.pid, holder.start);
}

/** Whether Cursor has stored one of `keys` in the profile, as when a tool printed it. */
export async function storesKey(folder: string, keys: readonly string[]): Promise<boolean> {
  if (keys.length === 0) return false;
  for (const store of STORES.map((name) => join(folder, name)).filter(existsSync)) {
    for (const entry of await readdir(store, { recursive: true, withFileTypes: true })) {
      const bytes = entry.isFile() && (await readFile(join(entry.parentPath, entry.name)));
      if (bytes && keys.some((key) => bytes.includes(key))) return true;
    }
  }
  return false;
}

export function digestKey(key: string): string {
  return hexDigest(key).slice(0, 16);
}

function thisMachine(): Promise<string> {
  // Only Linux has namespaces for process ids.
  return (machine ??= readlink("/proc/self/ns/pid").then(
    (namespace) => `${hostname()} ${namespace}`,
    () => hostname(),
  ));
}
