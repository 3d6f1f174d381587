/** The files that cursorx keeps in each host's folder. A host's own configuration is never touched. */
import { rm, rmdir } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { CursorxError, messageOf } from "../core/errors.ts";
import { readText, writePrivate } from "../core/files.ts";
import { type Env, foldersOf } from "../core/folders.ts";
import { type Installation, piFolder } from "../core/installation.ts";

export const HOST_NAMES = { pi: "Pi", opencode: "OpenCode" } as const;
export type Host = keyof typeof HOST_NAMES;

const MARK = "// Written by `cursorx install`, which overwrites any edit.";
const DECLARATION = "const INSTALLATION = ";

/**
 * OpenCode 2 loads a plugin into its terminal only from a folder, which must hold one for its server too.
 * These two never change: the code is in the main file, and they do nothing without it.
 */
const TERMINAL_FILES = {
  "index.js": terminalPlugin("() => {}"),
  "tui.js": terminalPlugin("(context) => main?.setUpTerminal?.(context)"),
};

function terminalPlugin(setup: string): string {
  return `const main = await import("../cursorx.js").catch(() => {});
export default { id: (main?.default.id ?? "cursorx") + "-terminal", setup: ${setup} };`;
}

export function openCodeConfigFolder(env: Env): string {
  const xdg = env.XDG_CONFIG_HOME || join(foldersOf(env).home, ".config");
  return resolve(env.OPENCODE_CONFIG_DIR || join(xdg, "opencode"));
}

/** Where `host` looks for our file: in the user's folder, or in `project` when that is given. */
export function hostFilePath(host: Host, env: Env, project?: string): string {
  if (host === "opencode") {
    return join(project ? join(project, ".opencode") : openCodeConfigFolder(env), "plugins", "cursorx.js");
  }
  return join(project ? join(project, ".pi") : piFolder(env), "extensions", "cursorx.js");
}

/** The extension for `pi -e` and `pi install`. It is outside Pi's folders, so that Pi loads it only when told to. */
export function looseExtensionPath(env: Env): string {
  return join(foldersOf(env).state, "pi", "cursorx.js");
}

export function renderHostFile(code: string, installation: Installation): string {
  return `${MARK}\n${DECLARATION}${JSON.stringify(installation)};\n${code}`;
}

/** What the file at `path` was installed with, if it is there and intact. */
export async function readInstallation(path: string): Promise<Installation | undefined> {
  const line = (await readText(path))?.split(/\r?\n/, 2)[1];
  try {
    return JSON.parse(line?.slice(DECLARATION.length, -1) ?? "") as Installation;
  } catch {
    // A missing or edited file has no installation to report.
    return undefined;
  }
}

/** Writes `host`'s file at `path`, and any that go with it. */
export async function installHost(
  host: Host,
  path: string,
  text: string,
): Promise<"installed" | "updated" | "current"> {
  const outcome = await writeHostFile(path, text);
  for (const [companion, code] of listCompanions(host, path)) await writeHostFile(companion, `${MARK}\n${code}\n`);
  return outcome;
}

/** Resolves to whether `host`'s file was there. */
export async function uninstallHost(host: Host, path: string): Promise<boolean> {
  for (const [companion] of listCompanions(host, path).toReversed()) {
    // The folder goes with the last of them, unless the user keeps more in it.
    if (await removeHostFile(companion)) await rmdir(dirname(companion)).catch(() => {});
  }
  return removeHostFile(path);
}

function listCompanions(host: Host, path: string): [path: string, code: string][] {
  const files = host === "opencode" ? Object.entries(TERMINAL_FILES) : [];
  return files.map(([name, code]) => [join(dirname(path), "cursorx-terminal", name), code]);
}

/** Writes nothing when the file is current, since OpenCode reloads a plugin that changes. */
export async function writeHostFile(path: string, text: string): Promise<"installed" | "updated" | "current"> {
  const present = await readOurs(path);
  if (present === text) return "current";
  await writePrivate(path, text).catch(cannot("write", path));
  return present === undefined ? "installed" : "updated";
}

async function removeHostFile(path: string): Promise<boolean> {
  if ((await readOurs(path)) === undefined) return false;
  await rm(path).catch(cannot("remove", path));
  return true;
}

async function readOurs(path: string): Promise<string | undefined> {
  const text = await readText(path).catch(cannot("read", path));
  if (text === undefined || text.startsWith(MARK)) return text;
  throw new CursorxError("failed", `${path} was not written by cursorx, so it is left as it is.`, {
    hint: "Move it away, and run the command again.",
  });
}

function cannot(verb: string, path: string): (cause: unknown) => never {
  return (cause) => {
    throw new CursorxError("failed", `Cannot ${verb} ${path}: ${messageOf(cause)}.`, { cause });
  };
}
