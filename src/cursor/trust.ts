/** Cursor runs a project's hooks without asking, so it starts in a project that has any only once that is trusted. */
import { hash } from "node:crypto";
import { existsSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import { CursorxError } from "../core/errors.ts";
import { writePrivate } from "../core/files.ts";
import { type Env, foldersOf, isWithin, realDirectory, requireDirectory } from "../core/folders.ts";
import { isObject } from "../wire/json.ts";
import { isSealed, type SessionOptions } from "./session.ts";
import { projectData, projectFolders, readConfigFile, userDataFolder } from "./user-config.ts";

export interface UntrustedHooks {
  /** The folder to trust: the root of the repository, if there is one. */
  project: string;
  files: string[];
}

const CURSOR_HOOKS = ".cursor/hooks.json";
/** Cursor also loads the hooks of Claude Code, and a plugin can bring some. These files hold other settings too. */
const SETTINGS = [".claude/settings.json", ".claude/settings.local.json", ".cursor/settings.json"];
const HOOK_KEYS = ["hooks", "plugins", "enabledPlugins"];
export const HOOK_FILES = [CURSOR_HOOKS, ...SETTINGS];

/** Throws `untrusted` unless Cursor may start in `cwd`. */
export async function requireTrust(env: Env, { cwd, policy }: Pick<SessionOptions, "cwd" | "policy">): Promise<void> {
  if (isSealed(policy) || policy.trust || policy.approve === "all") return;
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
  const files = (await Promise.all(theirs.map(hookFilesIn))).flat();
  if (files.length === 0) return undefined;
  const trusted = folders.some((folder) => existsSync(trustFile(env, folder))) || (await trustedInCursor(env, folders));
  return trusted ? undefined : { project: theirs.at(-1)!, files };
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
  const folders = project.slice(0, 1);
  for (
    let above = dirname(project[0]!);
    !isWithin(above, home) && above.split(sep).length > 3;
    above = dirname(above)
  ) {
    folders.push(above);
  }
  const candidates = [...folders, ...project.filter((folder) => folder !== home)];
  return (await Promise.all(candidates.map((folder) => hasTrustMarker(env, folder)))).includes(true);
}

async function hookFilesIn(folder: string): Promise<string[]> {
  const files = existsSync(join(folder, CURSOR_HOOKS)) ? [join(folder, CURSOR_HOOKS)] : [];
  for (const file of SETTINGS.map((name) => join(folder, name))) {
    // What we cannot read, Cursor still might.
    if (await readConfigFile(file).then(hasHooks, () => true)) files.push(file);
  }
  return files;
}

function hasHooks(settings: unknown): boolean {
  return isObject(settings) && HOOK_KEYS.some((key) => Object.keys(settings[key] ?? {}).length > 0);
}

function trustFile(env: Env, project: string): string {
  return join(foldersOf(env).state, "trusted", hash("sha256", project).slice(0, 32));
}
