/** open-cursor is an older bridge. Beside cursorx it would list every model twice, and it registers tools of its own. */
import { lstat } from "node:fs/promises";
import { join, resolve } from "node:path";
import { readText } from "../core/files.ts";
import type { Env } from "../core/folders.ts";
import { printable } from "../core/printable.ts";
import { isObject } from "../wire/json.ts";
import { openCodeConfigFolder } from "./host-files.ts";

const PROVIDER = "cursor-acp";
const PLUGIN_ENTRY = /(?:^|[\\/])(?:open-cursor|cursor-acp)(?:$|[@\\/.])/;
const CONFIG_FILES = ["opencode.json", "opencode.jsonc", "config.json"];
const PLUGIN_FILES = ["plugin", "plugins"].flatMap((folder) => [
  join(folder, `${PROVIDER}.js`),
  join(folder, PROVIDER),
]);

/** One sentence for each leftover of open-cursor, the user's or the project's, saying how to remove it. */
export async function openCursorLeftovers(env: Env, project: string): Promise<string[]> {
  const folders = [openCodeConfigFolder(env), join(project, ".opencode")];
  const configs = new Set(pathsIn([...folders, project], CONFIG_FILES));
  if (env.OPENCODE_CONFIG) configs.add(resolve(env.OPENCODE_CONFIG));
  const found = await Promise.all([
    ...Array.from(configs, inConfig),
    ...Array.from(new Set(pathsIn(folders, PLUGIN_FILES)), asPluginFile),
  ]);
  return found.flat().map(printable);
}

function pathsIn(folders: string[], names: string[]): string[] {
  return folders.flatMap((folder) => names.map((name) => join(folder, name)));
}

async function inConfig(path: string): Promise<string[]> {
  const config = await readConfig(path);
  const entries = ["plugin", "plugins"].flatMap((key) =>
    [config[key]]
      .flat()
      .map(packageOf)
      .filter((name) => PLUGIN_ENTRY.test(name))
      .map((name) => `open-cursor is still loaded: remove ${JSON.stringify(name)} from "${key}" in ${path}.`),
  );
  const providers = ["provider", "providers"]
    .filter((key) => PROVIDER in recordOf(config[key]))
    .map((key) => `open-cursor's models are still listed: remove "${PROVIDER}" from "${key}" in ${path}.`);
  const defaults = ["model", "small_model"]
    .filter((key) => typeof config[key] === "string" && config[key].startsWith(`${PROVIDER}/`))
    .map((key) => `"${key}" in ${path} still names open-cursor's provider: use an id from \`opencode models\`.`);
  return [...entries, ...providers, ...defaults];
}

/** Its installer makes a link, which may dangle by now. */
function asPluginFile(path: string): Promise<string[]> {
  return lstat(path).then(
    () => [`open-cursor's plugin is still there: delete ${path}.`],
    () => [],
  );
}

async function readConfig(path: string): Promise<Record<string, unknown>> {
  try {
    return recordOf(Bun.JSONC.parse((await readText(path)) ?? "{}"));
  } catch {
    // The file is OpenCode's, and so is the complaint about it.
    return {};
  }
}

/** An entry is a name, `[name, options]` or `{ package, options }`. */
function packageOf(entry: unknown): string {
  const name: unknown = Array.isArray(entry) ? entry[0] : (recordOf(entry).package ?? entry);
  return typeof name === "string" ? name : "";
}

function recordOf(value: unknown): Record<string, unknown> {
  return isObject(value) ? value : {};
}
