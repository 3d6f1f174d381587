/** The checks that only look at files, and need no Cursor CLI. */
import { existsSync } from "node:fs";
import { rm, rmdir, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { messageOf } from "../../core/errors.ts";
import { readText, writePrivate } from "../../core/files.ts";
import { type Env, foldersOf } from "../../core/folders.ts";
import type { Installation } from "../../core/installation.ts";
import { type Settings, settingsFile } from "../../core/settings.ts";
import { VERSION } from "../../core/version.ts";
import { profilesFolder } from "../../cursor/profile.ts";
import { readUserConfig } from "../../cursor/user-config.ts";
import { type Host, hostFilePath, readInstallation } from "../host-files.ts";
import { openCursorLeftovers } from "../open-cursor.ts";
import { failed, type Finding, passed, skipped, warning } from "./check.ts";
import { makeScratchFolder } from "./rehearsal.ts";

export function describeSettings({ backend, model }: Settings, env: Env): Finding {
  const file = settingsFile(env);
  return passed(`Backend ${backend}, model ${model}${existsSync(file) ? `; read ${file}` : ""}`);
}

export async function checkCursorConfig(env: Env, cwd: string): Promise<Finding> {
  const { allow, deny } = await readUserConfig(env, cwd);
  return passed(`Rules: ${allow.length} allow, ${deny.length} deny`);
}

export async function checkStateFolder(env: Env): Promise<Finding> {
  const { state } = foldersOf(env);
  const probe = join(profilesFolder(env), `${crypto.randomUUID()}.probe`);
  try {
    await writePrivate(probe, "");
    await rm(probe);
  } catch (cause) {
    const hint = "Make it a folder that you own, or set XDG_STATE_HOME to another place.";
    return failed(`Cannot write in ${state}: ${messageOf(cause)}.`, hint);
  }
  const open = process.platform !== "win32" && ((await stat(state)).mode & 0o077) !== 0;
  return open ? warning(`Other users have access to ${state}.`, "Set its mode to 700 with chmod.") : passed(state);
}

export async function checkTempFolder(env: Env): Promise<Finding> {
  try {
    const folder = await makeScratchFolder(env);
    await rmdir(folder);
    return passed(dirname(folder));
  } catch (cause) {
    return failed(`Cannot make a temp folder: ${messageOf(cause)}.`, "Set TMPDIR to a folder that you can write in.");
  }
}

/** Compares the user's and the project's file with `current`, which is what `install` would write. */
export async function checkHost(host: Host, env: Env, cwd: string, current: () => Promise<string>): Promise<Finding> {
  const places = [
    { path: hostFilePath(host, env), install: `cursorx install ${host}` },
    { path: hostFilePath(host, env, cwd), install: `cursorx install ${host} --local` },
  ];
  const installed: string[] = [];
  for (const { path, install } of places) {
    const text = (await readText(path))?.replaceAll("\r\n", "\n");
    if (text === undefined) continue;
    const [wanted, found] = await Promise.all([current(), readInstallation(path)]);
    if (!Array.isArray(found?.command)) {
      return failed(`${path} is damaged, or was not written by cursorx.`, `Move it away, and run \`${install}\`.`);
    }
    if (text !== wanted) return failed(`${path} ${differenceOf(found, wanted)}.`, `Run \`${install}\`.`);
    installed.push(path);
  }
  if (installed.length === 0) return skipped(`Not installed. \`${places[0]!.install}\` adds it.`);

  const leftovers = host === "opencode" ? await openCursorLeftovers(env, cwd) : [];
  if (leftovers.length > 0) return warning("It is current, but open-cursor is in its way.", leftovers.join("\n"));
  return passed(installed.join(", "));
}

function differenceOf({ command, version }: Installation, wanted: string): string {
  if (!wanted.includes(JSON.stringify(command))) return `starts ${command.at(-1)}, not this cursorx`;
  if (version !== VERSION) return `is from cursorx ${version}, not ${VERSION}`;
  return "differs from what this cursorx installs";
}
