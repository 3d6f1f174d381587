/** Where profiles lie, what they are called, and when they go. */
import { existsSync } from "node:fs";
import { lstat, readdir, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { CursorxError, messageOf } from "../core/errors.ts";
import { makePrivateFolder } from "../core/files.ts";
import { type Env, foldersOf } from "../core/folders.ts";
import { isRunning } from "../core/pid.ts";
import { removeAtExit } from "../wire/janitor.ts";
import { readHolder } from "./profile-holder.ts";

/** `stored` stays for a later `resume`, `ephemeral` goes with this process, and `scratch` serves one short run. */
export type Lifetime = "stored" | "ephemeral" | "scratch";

export const CONFIG_FILE = "cli-config.json";
/** The plugin that carries a session's MCP servers in print mode. */
export const PLUGIN_FOLDER = "cursorx";
/** The longest path at which Cursor can open a session's store on Windows. */
export const WINDOWS_STORE_LIMIT = 251;

const DAY_MS = 24 * 60 * 60_000;
const STORED_DAYS = 30;
/** A prefix for the lifetime, and 12 hex digits. Stored sessions may also name a profile by a UUID. */
const OUR_NAME = /^(scratch-|cursorx-)?([0-9a-f]{12}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})$/;

/** How the names of this process's ephemeral profiles begin. */
const EPHEMERAL_PREFIX = `cursorx-${randomHex(6)}`;

export function profilesFolder(env: Env): string {
  return join(foldersOf(env).state, "profiles");
}

/** An example of the longest path that Cursor stores a session under, which is print mode's. */
export function sessionStorePath(env: Env): string {
  const profile = EPHEMERAL_PREFIX + "0".repeat(6);
  const workspaceHash = "0".repeat(32);
  const chatId = "0".repeat(36);
  return join(profilesFolder(env), profile, "chats", workspaceHash, chatId, "store.db");
}

export function isEphemeral(name: string): boolean {
  return name.startsWith(EPHEMERAL_PREFIX);
}

/** Where the profile of this name is, or was. */
export function findProfileFolder(env: Env, name: string): string {
  // The name may come from a stored file.
  if (!/^[\w-]+$/.test(name)) throw new CursorxError("session_lost", `${JSON.stringify(name)} is not a profile.`);
  const inTemp = join(tempFolder(env), name);
  return isEphemeral(name) && existsSync(inTemp) ? inTemp : join(profilesFolder(env), name);
}

/** Makes a folder for `fill` to write to: in the state folder, or an ephemeral one in temp if that fails. */
export async function createProfileFolder<T>(
  env: Env,
  lifetime: Lifetime,
  fill: (folder: string) => Promise<T>,
): Promise<T> {
  const createIn = async (parent: string, kind: Lifetime): Promise<T> => {
    const prefix = { stored: "", scratch: "scratch-", ephemeral: EPHEMERAL_PREFIX }[kind];
    const folder = join(parent, prefix + randomHex(kind === "ephemeral" ? 6 : 12));
    try {
      await makePrivateFolder(folder);
      if (kind === "ephemeral") await removeAtExit(join(parent, prefix));
      return await fill(folder);
    } catch (error) {
      await removeProfileFolder(folder).catch(() => {});
      throw error;
    }
  };
  try {
    return await createIn(profilesFolder(env), lifetime);
  } catch (cause) {
    if (cause instanceof CursorxError) throw cause;
    return createIn(tempFolder(env), "ephemeral").catch(() => {
      throw new CursorxError("settings", `Cannot write to ${profilesFolder(env)}: ${messageOf(cause)}.`, {
        hint: "Make sure that it is writable and has room, or set XDG_STATE_HOME to another folder.",
        cause,
      });
    });
  }
}

/** The profiles folder may be a link to one that holds other things, which are left alone. */
export async function removeProfileFolder(folder: string): Promise<void> {
  if (OUR_NAME.test(basename(folder))) await rm(folder, { recursive: true, force: true, maxRetries: 3 });
}

/** Removes profiles that have long gone unused, and short-lived ones that a kill left behind. It never rejects. */
export async function pruneProfiles(env: Env): Promise<void> {
  const prune = async (name: string): Promise<void> => {
    const folder = join(profilesFolder(env), name);
    const stats = await lstat(folder);
    const days = /^(scratch|cursorx)-/.test(name) ? 1 : STORED_DAYS;
    if (!stats.isDirectory() || Date.now() - stats.mtimeMs < days * DAY_MS) return;
    if (existsSync(join(folder, CONFIG_FILE)) && !(await isHeld(folder))) await removeProfileFolder(folder);
  };
  const names = await readdir(profilesFolder(env)).catch(() => []);
  await Promise.allSettled(names.map(prune));
}

async function isHeld(folder: string): Promise<boolean> {
  const holder = await readHolder(folder);
  return holder !== undefined && isRunning(holder.pid);
}

function tempFolder(env: Env): string {
  return env.TMPDIR || tmpdir();
}

function randomHex(digits: number): string {
  return crypto.randomUUID().slice(-digits);
}
