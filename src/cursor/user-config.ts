/** Reads the user's and the project's Cursor configuration. Nothing here ever writes to it. */
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import * as v from "valibot";
import { parseConfig } from "../core/config-file.ts";
import { CursorxError, messageOf } from "../core/errors.ts";
import { readText } from "../core/files.ts";
import { type Env, foldersOf } from "../core/folders.ts";
import { isObject, type JsonObject } from "../wire/json.ts";

export interface UserConfig {
  /** The whole of the user's `cli-config.json`. */
  settings: JsonObject;
  allow: string[];
  /** The user's and the project's. A project's allow rules are left out: a repository must not grant itself tools. */
  deny: { rule: string; file: string }[];
}

const Rules = v.nullish(v.array(v.string()), []);
const Config = v.looseObject({ permissions: v.nullish(v.object({ allow: Rules, deny: Rules }), {}) });

function userConfigFile(env: Env): string {
  const xdg = env.XDG_CONFIG_HOME && join(env.XDG_CONFIG_HOME, "cursor");
  return join(env.CURSOR_CONFIG_DIR || xdg || join(foldersOf(env).home, ".cursor"), "cli-config.json");
}

/** A file that cannot be read is an error, since going on would drop its deny rules. */
export async function readUserConfig(env: Env, cwd?: string): Promise<UserConfig> {
  const projectFiles = cwd ? projectFolders(cwd).map((folder) => join(folder, ".cursor", "cli.json")) : [];
  const files = [userConfigFile(env), ...projectFiles];
  const configs = await Promise.all(files.map(readConfig));
  return {
    settings: configs[0]!,
    allow: configs[0]!.permissions.allow,
    deny: configs.flatMap(({ permissions }, index) => permissions.deny.map((rule) => ({ rule, file: files[index]! }))),
  };
}

/** The ids of the MCP servers that Cursor would start by itself. */
export async function ownMcpServers(env: Env, cwd: string): Promise<string[]> {
  const idsIn = async (folder: string): Promise<string[]> => {
    // Cursor starts nothing from a file that cannot be read.
    const config: unknown = await readText(join(folder, ".cursor", "mcp.json"))
      .then((text = "{}") => Bun.JSONC.parse(text))
      .catch(() => undefined);
    return isObject(config) && isObject(config.mcpServers) ? Object.keys(config.mcpServers) : [];
  };
  const ids = await Promise.all([foldersOf(env).home, ...projectFolders(cwd)].map(idsIn));
  return [...new Set(ids.flat())];
}

/** From `cwd` up to the root of its repository, or `cwd` alone outside one. */
export function projectFolders(cwd: string): string[] {
  const folders = [cwd];
  for (let folder = cwd; !existsSync(join(folder, ".git")); folders.push(folder)) {
    if (folder === dirname(folder)) return [cwd];
    folder = dirname(folder);
  }
  return folders;
}

async function readConfig(file: string): Promise<v.InferOutput<typeof Config>> {
  try {
    return v.parse(Config, parseConfig(existsSync(file) ? await readText(file) : undefined));
  } catch (cause) {
    const where = v.isValiError(cause) ? `${v.getDotPath(cause.issues[0]) ?? "the top level"}: ` : "";
    throw new CursorxError("settings", `Cannot read ${file}: ${where}${messageOf(cause)}.`, {
      hint: "Correct or remove the file. It may hold deny rules, so cursorx does not go on without it.",
    });
  }
}
