import { chmod, link, rm } from "node:fs/promises";
import { join } from "node:path";
import { CursorxError, messageOf } from "../core/errors.ts";
import { errorCodeOf, readText, writePrivate } from "../core/files.ts";
import { type Env, foldersOf } from "../core/folders.ts";

export function tokenFile(env: Env): string {
  return join(foldersOf(env).state, "proxy-token");
}

export function newToken(): string {
  return `cursorx-${crypto.getRandomValues(new Uint8Array(24)).toHex()}`;
}

/** The token in `path`, generated at the first call. Only the user can read the file. */
export async function storedToken(path: string): Promise<string> {
  let token: string | undefined;
  try {
    token = ((await readText(path)) ?? (await create(path)))?.trim();
    await chmod(path, 0o600);
  } catch (cause) {
    throw new CursorxError("settings", `Cannot keep the proxy's token in ${path}: ${messageOf(cause)}.`, { cause });
  }
  if (token && /^[!-~]+$/.test(token)) return token;
  throw new CursorxError("settings", `${path} does not hold a token.`, { hint: "Delete it to have a new one made." });
}

/** A link cannot replace a file, so proxies that start together all end up with the first one's token. */
async function create(path: string): Promise<string | undefined> {
  const draft = `${path}.${crypto.randomUUID()}.new`;
  await writePrivate(draft, `${newToken()}\n`);
  try {
    await link(draft, path);
  } catch (error) {
    if (errorCodeOf(error) !== "EEXIST") throw error;
  } finally {
    await rm(draft);
  }
  return readText(path);
}
