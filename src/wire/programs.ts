/** Programs are started by their whole path, since Windows looks for a bare name in the current folder first. */
import { accessSync, constants, statSync } from "node:fs";
import { posix, win32 } from "node:path";
import type { Env } from "../core/folders.ts";

/** One that comes with Windows, such as `cmd.exe`. */
export function systemProgram(name: string): string {
  return win32.join(process.env.SystemRoot || "C:\\Windows", "System32", name);
}

/** The folders of PATH, without the relative ones, which would let a project supply the program. */
export function searchPath(env: Env, platform = process.platform): string[] {
  const path = platform === "win32" ? win32 : posix;
  return (env.PATH ?? env.Path ?? "").split(path.delimiter).filter((folder) => path.isAbsolute(folder));
}

export function findProgram(name: string, env: Env, platform = process.platform, runs = canRun): string | undefined {
  const path = platform === "win32" ? win32 : posix;
  const endings = platform === "win32" && !/\.(exe|com|cmd|bat)$/i.test(name) ? [".exe", ".com", ".cmd", ".bat"] : [""];
  return searchPath(env, platform)
    .flatMap((folder) => endings.map((ending) => path.join(folder, name + ending)))
    .find((file) => runs(file));
}

export function canRun(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}
