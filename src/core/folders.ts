import { homedir } from "node:os";
import { posix, win32 } from "node:path";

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
