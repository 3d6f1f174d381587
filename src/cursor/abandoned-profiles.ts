/** Clears up after a cursorx that was killed while it had profiles open. */
import { readdir, readFile, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { type Env, foldersOf } from "../core/folders.ts";
import { storableKeys } from "./credentials.ts";
import { PLUGIN_FOLDER, profilesFolder, removeProfileFolder } from "./profile-folders.ts";
import { digestKey, hasEnded, type Holder, HOLDER_FILE, readHolder, storesKey } from "./profile-holder.ts";

interface Abandoned {
  folder: string;
  holder: Holder;
}

/**
 * Removes each abandoned profile that holds a key or that no conversation needs, and closes the rest. The one that is
 * being `resumed` is needed, even if its entry has just been taken out of an index. It never rejects.
 */
export async function clearAbandonedProfiles(env: Env, resumed?: string): Promise<void> {
  const abandoned: Abandoned[] = [];
  for (const folder of await listPaths(profilesFolder(env))) {
    const holder = await readHolder(folder);
    if (holder && (await hasEnded(holder))) abandoned.push({ folder, holder });
  }
  if (abandoned.length === 0) return;

  const keys = storableKeys(env);
  const names = abandoned.map(({ folder }) => basename(folder));
  const needed = await findNeeded(env, names);
  if (resumed) needed.add(resumed);
  const clear = async ({ folder, holder }: Abandoned): Promise<void> => {
    // A key that this process was not given cannot be looked for.
    const unknownKey = holder.keys.some((digest) => !keys.map(digestKey).includes(digest));
    const keep = needed.has(basename(folder)) && !unknownKey && !(await storesKey(folder, keys));
    // Another process may have resumed it meanwhile.
    if (!isDeepStrictEqual(await readHolder(folder), holder)) return;
    await (keep ? removeSecrets(folder) : removeProfileFolder(folder));
  };
  await Promise.allSettled(abandoned.map(clear));
}

/**
 * Picks the profiles that a stored `SessionRef` names. Saved sessions and the bridge's index are JSON files in folders
 * beside the profiles, and a profile's name is random, so finding it takes no knowledge of their formats.
 */
async function findNeeded(env: Env, profiles: string[]): Promise<Set<string>> {
  const needed = new Set<string>();
  const folders = (await listPaths(foldersOf(env).state)).filter((folder) => folder !== profilesFolder(env));
  const files = (await Promise.all(folders.map(listPaths))).flat().filter((file) => file.endsWith(".json"));
  for (const file of files) {
    const bytes = await readFile(file).catch(() => undefined);
    for (const name of profiles) if (bytes?.includes(`"${name}"`)) needed.add(name);
  }
  return needed;
}

/** Removes the copies of MCP servers' logins and headers, which closing the profile would have removed. */
async function removeSecrets(folder: string): Promise<void> {
  const projects = await listPaths(join(folder, "data", "projects"));
  const logins = projects.map((project) => join(project, "mcp-auth.json"));
  for (const path of [...logins, join(folder, PLUGIN_FOLDER), join(folder, HOLDER_FILE)]) {
    await rm(path, { recursive: true, force: true });
  }
}

/** The paths in a folder, and none if it is no folder. */
async function listPaths(folder: string): Promise<string[]> {
  const names = await readdir(folder).catch(() => []);
  return names.map((name) => join(folder, name));
}
