/** Cursor runs a project's hooks without asking, so it starts in a project that has any only once that is trusted. */
import { existsSync } from "node:fs";
import { join, sep } from "node:path";
import { readConfigFile } from "../core/config-file.ts";
import { hexDigest } from "../core/digest.ts";
import { CursorxError } from "../core/errors.ts";
import { writePrivate } from "../core/files.ts";
import { type Env, foldersOf, isWithin, listAncestry, realDirectory, requireDirectory } from "../core/folders.ts";
import type { Approve } from "../core/settings.ts";
import { isObject, objectOrEmpty } from "../wire/json.ts";
import { isSealed, type SessionOptions } from "./session.ts";
import { projectData, projectFolders, userDataFolder } from "./user-config.ts";

export interface UntrustedHooks {
  /** The folder to trust: the root of the repository, if there is one. */
  project: string;
  files: string[];
}

/** This file serves nothing but hooks, so it counts whatever it holds. */
const CURSOR_HOOKS = ".cursor/hooks.json";
/** Cursor also loads the hooks of Claude Code, and a plugin can bring some. These files hold other settings too. */
export const CLAUDE_SETTINGS = [".claude/settings.json", ".claude/settings.local.json"];
const SETTINGS = [...CLAUDE_SETTINGS, ".cursor/settings.json"];
export const HOOK_FILES = [CURSOR_HOOKS, ...SETTINGS];
const HOOK_KEYS = ["hooks", "plugins", "enabledPlugins"];

/** Whether a run's own flags trust the project. A user who approves every command has nothing to fear from a hook. */
export function grantsTrust(policy: { trust?: boolean } | undefined, approve: Approve | undefined): boolean {
  return Boolean(policy?.trust) || approve === "all";
}

/** Throws `untrusted` unless Cursor may start in `cwd`. */
export async function requireTrust(env: Env, { cwd, policy }: Pick<SessionOptions, "cwd" | "policy">): Promise<void> {
  if (isSealed(policy) || grantsTrust(policy, policy.approve)) return;
  const found = await untrustedHooks(env, cwd);
  if (!found) return;
  throw new CursorxError("untrusted", `Cursor would run this project's hooks, from ${found.files.join(" and ")}.`, {
    hint: "Read them first. To trust the project, run `cursorx repl` in it and answer yes, or pass --trust (`trust` in the library).",
  });
}

export async function untrustedHooks(env: Env, cwd: string): Promise<UntrustedHooks | undefined> {
  const folders = projectFolders(requireDirectory(cwd));
  const home = realDirectory(foldersOf(env).home);
  // The hooks in the home folder are the user's own.
  const theirs = folders.filter((folder) => folder !== home);
  const files = (await Promise.all(theirs.map(findHookFiles))).flat();
  if (files.length === 0) return undefined;
  return (await isTrusted(env, cwd)) ? undefined : { project: theirs.at(-1)!, files };
}

/** Whether the user has trusted the project, whatever it brings. */
export async function isTrusted(env: Env, cwd: string): Promise<boolean> {
  const folders = projectFolders(requireDirectory(cwd));
  return folders.some((folder) => existsSync(trustFile(env, folder))) || trustedInCursor(env, folders);
}

/** Keeps the user's answer in our own state. It covers that project, and no repository inside it. */
export function rememberTrust(env: Env, project: string): Promise<void> {
  return writePrivate(trustFile(env, requireDirectory(project)), `${project}\n`);
}

/** Whether the user has trusted this very folder in Cursor. */
export async function hasTrustMarker(env: Env, folder: string): Promise<boolean> {
  const file = join(projectData(userDataFolder(env), folder), ".workspace-trusted");
  const marker = await readConfigFile(file).catch(() => undefined);
  // `/a/b-c` and `/a/b/c` share one marker, which says whose it is.
  return (
    isObject(marker) && (typeof marker.workspacePath !== "string" || realDirectory(marker.workspacePath) === folder)
  );
}

/** As in Cursor, trust passes down to subfolders, but not from the home folder or above, nor from near the root. */
async function trustedInCursor(env: Env, project: string[]): Promise<boolean> {
  const home = realDirectory(foldersOf(env).home) ?? sep;
  const passesDown = (folder: string): boolean => !isWithin(folder, home) && folder.split(sep).length > 3;
  const [cwd, ...above] = listAncestry(project[0]!);
  const candidates = [cwd!, ...above.filter(passesDown), ...project.filter((folder) => folder !== home)];
  return (await Promise.all(candidates.map((folder) => hasTrustMarker(env, folder)))).includes(true);
}

async function findHookFiles(folder: string): Promise<string[]> {
  const files = [join(folder, CURSOR_HOOKS)].filter(existsSync);
  for (const file of SETTINGS.map((name) => join(folder, name))) {
    // What we cannot read, Cursor still might.
    const hooks = await readHooks(file).catch(() => undefined);
    if (!hooks || hooks.length > 0) files.push(file);
  }
  return files;
}

/** One event with hooks, or one plugin, which can bring some. */
export interface HookEntry {
  /** The key of the settings that it stands under, such as `hooks`. */
  key: string;
  name: string;
  value: unknown;
}

/** Lists what a settings file makes Cursor run, in a fixed order. Rejects if the file cannot be read. */
export async function readHooks(file: string): Promise<HookEntry[]> {
  const settings = objectOrEmpty(await readConfigFile(file));
  // An event with no hook, and a plugin that is switched off, run nothing.
  const isIdle = (entry: unknown): boolean =>
    entry === false || (Array.isArray(entry) ? entry.length === 0 : isObject(entry) && entry.enabled === false);
  return HOOK_KEYS.flatMap((key) =>
    Object.entries(settings[key] ?? {})
      .flatMap(([name, value]: [string, unknown]) => (isIdle(value) ? [] : { key, name, value }))
      .sort((a, b) => (a.name < b.name ? -1 : 1)),
  );
}

function trustFile(env: Env, project: string): string {
  return join(foldersOf(env).state, "trusted", hexDigest(project).slice(0, 32));
}
