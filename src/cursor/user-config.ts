/** Reads the user's and the project's Cursor configuration. Nothing here ever writes to it. */
import { existsSync, realpathSync } from "node:fs";
import { join } from "node:path";
import * as v from "valibot";
import { MAX_CONFIG_BYTES, parseConfig, readConfigFile } from "../core/config-file.ts";
import { CursorxError, messageOf } from "../core/errors.ts";
import { readRegularFile } from "../core/files.ts";
import { type Env, foldersOf, listAncestry, realDirectory } from "../core/folders.ts";
import { suggest } from "../core/suggest.ts";
import { isObject, type JsonObject } from "../wire/json.ts";
import { coversPath, findMistake, parseRule, spellOut } from "./permission-rules.ts";

export interface UserConfig {
  /** The whole of the user's `cli-config.json`. */
  settings: JsonObject;
  allow: string[];
  /** The user's and the project's. A project's allow rules are left out: a repository must not grant itself tools. */
  deny: DenyRule[];
}

export interface DenyRule {
  rule: string;
  file: string;
  /** The rule, and those that say the same in a form that Cursor matches. */
  spellings: string[];
}

/** Cursor loads these from its workspace and from every folder above it. */
export const RULE_FILES = ["AGENTS.md", "CLAUDE.md", "CLAUDE.local.md", ".cursorrules", ".cursor/rules"];

const RuleList = v.nullish(v.array(v.string()), []);
/** To valibot, a list is an object too. */
const PlainObject = v.custom<JsonObject>(isObject, "it must be an object");
const Permissions = v.pipe(PlainObject, v.looseObject({ allow: RuleList, deny: RuleList }));
const Config = v.pipe(PlainObject, v.looseObject({ permissions: v.nullish(Permissions, {}) }));
type Config = v.InferOutput<typeof Config>;

/** Where the user's own Cursor CLI keeps its settings. */
export function userConfigFolder(env: Env): string {
  const xdg = env.XDG_CONFIG_HOME && join(env.XDG_CONFIG_HOME, "cursor");
  return env.CURSORX_USER_CONFIG_DIR || env.CURSOR_CONFIG_DIR || xdg || join(foldersOf(env).home, ".cursor");
}

/** Where the user's own Cursor CLI keeps its trust markers, MCP approvals and transcripts. */
export function userDataFolder(env: Env): string {
  return env.CURSORX_USER_DATA_DIR || env.CURSOR_DATA_DIR || join(foldersOf(env).home, ".cursor");
}

/**
 * The variables that name the user's own folders to all that Cursor starts. A cursorx among those would else take a
 * profile for the user's, and lose their deny rules once that profile is deleted.
 */
export function userFolderVariables(env: Env): Env {
  return {
    CURSORX_USER_CONFIG_DIR: userConfigFolder(env),
    CURSORX_USER_DATA_DIR: userDataFolder(env),
    CURSOR_DATA_DIR: env.CURSOR_DATA_DIR && userDataFolder(env),
  };
}

/** The part of a data folder that is about `workspace`. */
export function projectData(dataFolder: string, workspace: string): string {
  return join(dataFolder, "projects", workspace.replace(/[^a-zA-Z0-9]+/g, "-").replace(/^-|-$/g, ""));
}

/** A file that cannot be read is an error, since going on would drop its deny rules. */
export async function readUserConfig(env: Env, cwd?: string): Promise<UserConfig> {
  const own = join(userConfigFolder(env), "cli-config.json");
  const settings = await readPermissionFile(own);
  const deny = settings.permissions.deny.map((rule) => ({ rule, file: own, spellings: spellOut(rule, { env, cwd }) }));
  for (const folder of projectFolders(cwd)) {
    const file = join(folder, ".cursor", "cli.json");
    const rules = (await readPermissionFile(file)).permissions.deny;
    deny.push(...rules.map((rule) => ({ rule, file, spellings: spellOut(rule, { env, cwd, folder }) })));
  }
  return { settings, allow: settings.permissions.allow, deny };
}

/** Gives a function that names the `Read` rule, if any, that denies an absolute path or what it links to. */
export async function readDenier(
  env: Env,
  cwd: string,
  extraDeny: readonly string[] = [],
): Promise<(path: string) => string | undefined> {
  const { deny } = await readUserConfig(env, cwd);
  const extra = extraDeny.map((rule) => ({ rule, spellings: spellOut(rule, { env, cwd }) }));
  const rules = [...deny, ...extra].filter(({ rule }) => parseRule(rule).tool === "read");
  const workspaces = [...projectFolders(cwd), ...projectFolders(realDirectory(cwd))];
  return (path) => {
    const names = existsSync(path) ? [path, realpathSync.native(path)] : [path];
    const covers = (pattern: string): boolean =>
      names.some((name) => workspaces.some((workspace) => coversPath(pattern, name, workspace, env)));
    return rules.find(({ spellings }) => spellings.some((each) => covers(parseRule(each).pattern)))?.rule;
  };
}

/** The ids of the MCP servers that Cursor would start by itself. */
export async function ownMcpServers(env: Env, cwd?: string): Promise<string[]> {
  const readIds = async (folder: string): Promise<string[]> => {
    // Cursor starts nothing from a file that cannot be parsed, but a wrong encoding does not stop it.
    const config = await readRegularFile(join(folder, ".cursor", "mcp.json"), MAX_CONFIG_BYTES)
      .then((bytes) => parseConfig(new TextDecoder().decode(bytes)))
      .catch(() => undefined);
    return isObject(config) && isObject(config.mcpServers) ? Object.keys(config.mcpServers) : [];
  };
  const ids = await Promise.all([foldersOf(env).home, ...projectFolders(cwd)].map(readIds));
  return [...new Set(ids.flat())];
}

/** From `cwd` up to the root of its repository, or `cwd` alone outside one. */
export function projectFolders(cwd: string | undefined): string[] {
  if (cwd === undefined) return [];
  const folders = listAncestry(cwd);
  const root = folders.findIndex((folder) => existsSync(join(folder, ".git")));
  return folders.slice(0, Math.max(root, 0) + 1);
}

async function readPermissionFile(file: string): Promise<Config> {
  try {
    const config = v.parse(Config, (await readConfigFile(file, ["permissions", "deny"])) ?? {});
    checkSpelling(config);
    return config;
  } catch (cause) {
    const where = v.isValiError(cause) ? `${v.getDotPath(cause.issues[0]) ?? "the top level"}: ` : "";
    throw new CursorxError("settings", `Cannot read ${file}: ${where}${messageOf(cause)}.`, {
      hint: "Correct or remove the file. It may hold deny rules, so cursorx does not go on without it.",
    });
  }
}

/** Throws for a deny rule that would have no effect, and for rules under a wrong key. */
function checkSpelling({ permissions: { allow: _, deny, ...otherLists }, ...settings }: Config): void {
  for (const rule of deny) {
    const mistake = findMistake(rule);
    if (mistake) throw new Error(`the deny rule ${JSON.stringify(rule)} would have no effect, since ${mistake}`);
  }
  // Cursor adds keys of its own, so only one that looks meant for rules is an error.
  const stray =
    Object.keys(settings).find((key) => holdsMisplacedRules(key, settings[key])) ??
    Object.keys(otherLists).find((key) => meansDeny(key) || resembles(key, "allow"));
  if (stray === undefined) return;
  throw new Error(
    `it has the key ${JSON.stringify(stray)}, but rules belong in "permissions", under "allow" or "deny"`,
  );
}

function holdsMisplacedRules(key: string, value: unknown): boolean {
  if (isObject(value)) return isRuleList(value.deny) || resembles(key, "permissions");
  return isRuleList(value) && (meansDeny(key) || resembles(key, "permissions"));
}

function isRuleList(value: unknown): boolean {
  return Array.isArray(value) && /^\w+\(/.test(String(value[0]));
}

function meansDeny(key: string): boolean {
  return /den[yi]|block|disallow/i.test(key) || resembles(key, "deny");
}

function resembles(key: string, word: string): boolean {
  return suggest(key, [word]).length > 0;
}
