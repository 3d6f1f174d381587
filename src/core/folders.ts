import { realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, isAbsolute, join, posix, relative, resolve, sep, win32 } from "node:path";
import { CursorxError } from "./errors.ts";

/** The environment is always passed in, so that one process can serve several and tests need no globals. */
export type Env = Readonly<Record<string, string | undefined>>;

export interface Folders {
  home: string;
  /** Holds `config.json`. */
  config: string;
  /** Profiles, sessions and the proxy's token. */
  state: string;
  /** Whatever can be rebuilt. */
  cache: string;
}

/** Where cursorx keeps its files: the XDG folders, or by default AppData on Windows. */
export function foldersOf(env: Env, platform: NodeJS.Platform = process.platform): Folders {
  const windows = platform === "win32";
  const path = windows ? win32 : posix;
  const home = (windows ? env.USERPROFILE : env.HOME) || homedir();
  const roaming = env.APPDATA || path.join(home, "AppData", "Roaming");
  const local = env.LOCALAPPDATA || path.join(home, "AppData", "Local");

  // XDG says to ignore a relative value, which here would point into the workspace.
  const locate = (xdg: string | undefined, onPosix: string, onWindows: string[]): string => {
    if (xdg && path.isAbsolute(xdg)) return path.join(xdg, "cursorx");
    return windows ? path.join(...onWindows) : path.join(home, onPosix, "cursorx");
  };
  return {
    home,
    config: locate(env.XDG_CONFIG_HOME, ".config", [roaming, "cursorx"]),
    state: locate(env.XDG_STATE_HOME, ".local/state", [local, "cursorx", "state"]),
    cache: locate(env.XDG_CACHE_HOME, ".cache", [local, "cursorx", "cache"]),
  };
}

/** Where Claude Code keeps the user's settings. */
export function claudeFolder(env: Env): string {
  return resolve(env.CLAUDE_CONFIG_DIR || join(foldersOf(env).home, ".claude"));
}

/** Where Codex keeps the user's settings and chats. */
export function codexFolder(env: Env): string {
  return resolve(env.CODEX_HOME || join(foldersOf(env).home, ".codex"));
}

/** Replaces the `~` of `~`, `~/…` and `~\…` with the home folder. */
export function expandHome(path: string, env: Env, platform: NodeJS.Platform = process.platform): string {
  if (!/^~($|[\\/])/.test(path)) return path;
  return (platform === "win32" ? win32 : posix).join(foldersOf(env, platform).home, path.slice(2));
}

/** The one name of a directory, through any links and in its own case, or `undefined` if it is none. */
export function realDirectory(path: string): string | undefined {
  try {
    // Only the system's own call corrects the case, on Windows and macOS.
    return statSync(path).isDirectory() ? realpathSync.native(path) : undefined;
  } catch {
    return undefined;
  }
}

export function requireDirectory(path: string): string {
  const directory = realDirectory(path);
  if (directory) return directory;
  throw new CursorxError("usage", `There is no directory ${resolve(path)}.`);
}

/** Whether `path` is `folder` or lies in it, by their names alone. A relative `path` starts from `folder`. */
export function isWithin(folder: string, path: string): boolean {
  const route = relative(folder, resolve(folder, path));
  return route.split(sep)[0] !== ".." && !isAbsolute(route);
}

/** The folder and all above it, up to the root. */
export function listAncestry(folder: string): string[] {
  return folder === dirname(folder) ? [folder] : [folder, ...listAncestry(dirname(folder))];
}
