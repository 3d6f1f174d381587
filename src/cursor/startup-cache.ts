/** Cursor fetches about a megabyte at its start in any profile that lacks it. That is all that a failure here costs. */
import { constants, existsSync } from "node:fs";
import { chmod, copyFile, rename, rm, stat, utimes } from "node:fs/promises";
import { join } from "node:path";
import { makePrivateFolder } from "../core/files.ts";
import { type Env, foldersOf } from "../core/folders.ts";
import { userConfigFolder } from "./user-config.ts";

const NAME = "statsig-cache.json";

/** Copies the newer of the user's and ours into `profile`, with its age. */
export async function borrowStartupCache(env: Env, profile: string): Promise<void> {
  const files = [userConfigFolder(env), foldersOf(env).cache].map((folder) => join(folder, NAME));
  try {
    const found = files.filter((file) => existsSync(file)).map(async (file) => ({ file, stats: await stat(file) }));
    const [newest] = (await Promise.all(found)).sort((a, b) => b.stats.mtimeMs - a.stats.mtimeMs);
    if (!newest) return;
    await copyFile(newest.file, join(profile, NAME), constants.COPYFILE_FICLONE);
    await utimes(join(profile, NAME), newest.stats.atime, newest.stats.mtime);
  } catch {
    await discard(profile);
  }
}

/** Moves it out again, so that the next profile gets Cursor's latest, and a resting one stays small. */
export async function returnStartupCache(env: Env, profile: string): Promise<void> {
  try {
    await chmod(join(profile, NAME), 0o600);
    await makePrivateFolder(foldersOf(env).cache);
    await rename(join(profile, NAME), join(foldersOf(env).cache, NAME));
  } catch {
    await discard(profile);
  }
}

function discard(profile: string): Promise<void> {
  return rm(join(profile, NAME), { force: true }).catch(() => {});
}
