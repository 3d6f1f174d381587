import { readdirSync } from "node:fs";
import { posix, win32 } from "node:path";
import { CursorxError } from "../core/errors.ts";
import { type Env, expandHome, foldersOf, realDirectory } from "../core/folders.ts";
import { canRun, searchPath } from "../wire/programs.ts";

/** What the search needs to know of the machine. */
export interface Machine {
  platform: NodeJS.Platform;
  canRun(path: string): boolean;
  /** The names in a folder; none if there is no such folder. */
  list(folder: string): string[];
  /** What the command prints for `--version`. */
  readVersion(command: string[]): Promise<string>;
}

export const CURSOR_VERSION = /^\d{4}\.\d\d\.\d\d-[\w-]+$/;

const INSTALL_HINT =
  "Install it from https://cursor.com/cli and run `cursorx login`, or set CURSOR_AGENT_PATH to where it is.";

/** The argv that starts the Cursor CLI. */
export async function findCli(env: Env, machine: Machine): Promise<string[]> {
  const path = machine.platform === "win32" ? win32 : posix;
  const { home } = foldersOf(env, machine.platform);
  const folders = [...new Set([...searchPath(env, machine.platform), ...installFolders(env, home, machine.platform)])];
  const commandsNamed = (name: string): string[][] =>
    folders.flatMap((folder) => commandsAt(path.join(folder, name), machine));

  const variable = ["CURSOR_AGENT_PATH", "AGENT_PATH"].find((name) => env[name]);
  if (variable) {
    const named = expandHome(env[variable]!, env, machine.platform);
    const [command] = path.basename(named) === named ? commandsNamed(named) : commandsAt(path.resolve(named), machine);
    if (command) return command;
    throw new CursorxError("cli_missing", `${variable} names ${named}, which is not a program that can be run.`, {
      hint: "Correct it, or unset it to let cursorx look for the Cursor CLI.",
    });
  }

  const [certain] = commandsNamed("cursor-agent");
  if (certain) return certain;
  // Other vendors install an `agent` too.
  for (const command of commandsNamed("agent")) {
    if (CURSOR_VERSION.test(await machine.readVersion(command))) return command;
  }
  throw new CursorxError("cli_missing", "The Cursor CLI is not installed.", { hint: INSTALL_HINT });
}

/** Desktop apps often start with a PATH that lacks these. */
function installFolders(env: Env, home: string, platform: NodeJS.Platform): string[] {
  if (platform === "win32") {
    return [win32.join(env.LOCALAPPDATA || win32.join(home, "AppData", "Local"), "cursor-agent")];
  }
  return [`${home}/.local/bin`, `${home}/.cursor/bin`, "/opt/homebrew/bin", "/usr/local/bin", "/usr/bin"];
}

/** The ways to start the program at `file`, best first. */
function commandsAt(file: string, machine: Machine): string[][] {
  if (machine.platform !== "win32") return machine.canRun(file) ? [[file]] : [];

  const files = /\.(exe|cmd|ps1)$/i.test(file) ? [file] : [`${file}.exe`, `${file}.cmd`, `${file}.ps1`];
  return files
    .filter((each) => machine.canRun(each))
    .map((each) => (/\.exe$/i.test(each) ? [each] : (bundledNode(win32.dirname(each), machine) ?? [each])));
}

/** Cursor's Windows launchers go through cmd.exe and PowerShell, which split arguments anew. This goes round them. */
function bundledNode(folder: string, machine: Machine): string[] | undefined {
  const versions = win32.join(folder, "versions");
  const builds = machine.list(versions).filter((name) => CURSOR_VERSION.test(name));
  return [folder, ...builds.sort().map((name) => win32.join(versions, name))]
    .map((build) => [win32.join(build, "node.exe"), win32.join(build, "index.js")])
    .findLast((files) => files.every((file) => machine.canRun(file)));
}

export const FILE_SYSTEM: Omit<Machine, "readVersion"> = {
  platform: process.platform,
  canRun,
  list: (folder) => (realDirectory(folder) ? readdirSync(folder) : []),
};
