/**
 * Cursor's `login` notes the account, and the team that pays, as `authInfo` in `cli-config.json`. Ours runs in a
 * scratch profile, and the user's file is not ours to write, so that note is kept in our state.
 */
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { readText, writePrivate } from "../core/files.ts";
import { type Env, foldersOf } from "../core/folders.ts";
import { parseObject } from "../wire/json.ts";
import { readUserConfig, type UserConfig } from "./user-config.ts";

export function loginRecordFile(env: Env): string {
  return join(foldersOf(env).state, "login.json");
}

/** After a logout, `authInfo` is `undefined`. */
export async function recordLogin(env: Env, authInfo: unknown): Promise<void> {
  const supersedes = (await readUserConfig(env)).settings.authInfo;
  await writePrivate(loginRecordFile(env), JSON.stringify({ authInfo, supersedes }));
}

/** The `authInfo` of the latest login: the one that we recorded, unless the user's has changed since. */
export async function currentAuthInfo(env: Env, { settings }: UserConfig): Promise<unknown> {
  const record = parseObject((await readText(loginRecordFile(env)).catch(() => "")) ?? "");
  return record && isDeepStrictEqual(record.supersedes, settings.authInfo) ? record.authInfo : settings.authInfo;
}
