/** The deny rules of Claude Code's settings, in Cursor's notation, so that delegating is no way round them. */
import { readdirSync } from "node:fs";
import { dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import { readConfigFile } from "../core/config-file.ts";
import { CursorxError, messageOf } from "../core/errors.ts";
import { claudeFolder, type Env, expandHome, isWithin, realDirectory } from "../core/folders.ts";
import { parseRule } from "../cursor/permission-rules.ts";
import { CLAUDE_SETTINGS } from "../cursor/trust.ts";
import { projectFolders } from "../cursor/user-config.ts";
import { objectOrEmpty } from "../wire/json.ts";

const MANAGED_FOLDERS: Partial<Record<NodeJS.Platform, string>> = {
  linux: "/etc/claude-code",
  darwin: "/Library/Application Support/ClaudeCode",
  win32: "C:\\Program Files\\ClaudeCode",
};

/** Cursor's names for Claude Code's tools. Claude Code edits no file that it may not read. */
const TOOLS: Record<string, string[]> = {
  read: ["Read", "Write"],
  edit: ["Write"],
  write: ["Write"],
  bash: ["Shell"],
  powershell: ["Shell"],
};
const KNOWN_TOOL = new RegExp(`^(?:${Object.keys(TOOLS).join("|")})\\b`, "i");
/** A character that would have a meaning in a rule, or in a pattern as in `.gitignore`. */
const ESCAPED = /\\([()[\] #])/g;
/** A tool's name, perhaps with a pattern. Two rules in one string would pass for one with a long pattern. */
const ONE_RULE = /^\w+\s*(?:\((?!.*\)[,; ]+[A-Z]\w+\().*\))?$/s;

interface Place {
  env: Env;
  cwd: string;
  /** Where a pattern that begins with one slash starts. */
  anchors: string[];
}

/** A rule that could be read in two ways is given the wider reading. Throws if a file or a rule cannot be read. */
export async function readClaudeDenyRules(env: Env, cwd: string): Promise<string[]> {
  const rules = listSettingsFiles(env, cwd).map(async ({ path, anchors }) => {
    try {
      const { permissions } = objectOrEmpty(await readConfigFile(path, ["permissions", "deny"]));
      return [objectOrEmpty(permissions).deny ?? []]
        .flat()
        .flatMap((rule) => translateRule(rule, { env, cwd, anchors }));
    } catch (cause) {
      throw new CursorxError("settings", `Cannot read Claude Code's deny rules in ${path}: ${messageOf(cause)}.`, {
        hint: "Ask the user to mend the file, since Cursor must keep to those rules.",
        cause,
      });
    }
  });
  return [...new Set((await Promise.all(rules)).flat())];
}

function listSettingsFiles(env: Env, cwd: string): { path: string; anchors: string[] }[] {
  const managed = MANAGED_FOLDERS[process.platform];
  const dropIns = managed && realDirectory(join(managed, "managed-settings.d"));
  const everywhere = [
    join(claudeFolder(env), "settings.json"),
    ...(managed ? [join(managed, "managed-settings.json")] : []),
    ...(dropIns ? readdirSync(dropIns).flatMap((name) => (name.endsWith(".json") ? join(dropIns, name) : [])) : []),
  ];
  return [
    ...everywhere.map((path) => ({ path, anchors: [dirname(path), cwd] })),
    ...[cwd, env.CLAUDE_PROJECT_DIR || cwd]
      .flatMap(projectFolders)
      .flatMap((folder) => CLAUDE_SETTINGS.map((name) => ({ path: join(folder, name), anchors: [folder] }))),
  ];
}

function translateRule(rule: unknown, place: Place): string[] {
  if (typeof rule === "string" && !KNOWN_TOOL.test(rule.trim())) return [];
  if (typeof rule !== "string" || !ONE_RULE.test(rule.trim()))
    throw new Error(`${JSON.stringify(rule)} is not one rule`);
  const { tool, pattern: escaped } = parseRule(rule);
  const pattern = escaped.replace(ESCAPED, "$1");
  const names = TOOLS[tool]!;
  const patterns = names.includes("Shell")
    ? listCommands(pattern).flatMap(translateCommand)
    : translatePath(pattern, place);
  return names.flatMap((name) => patterns.map((each) => `${name}(${each})`));
}

/** Cursor judges each command of a line alone, so a rule for a line such as `curl * | sh` also denies its last command. */
function listCommands(pattern: string): string[] {
  const last = pattern.split(/\|\|?|&&|;/).findLast((command) => /^\s*\w/.test(command));
  return last ? [pattern, last.trim()] : [pattern];
}

/** Claude Code matches a whole command, as in `git push:*`, and Cursor the program and its arguments: `git:push*`. */
function translateCommand(pattern: string): string[] {
  const [program = "", ...words] = pattern
    .replace(/[: ]\*$/, "")
    .trim()
    .split(/\s+/);
  if (words.length === 0)
    return program.startsWith("*") && program !== "*" ? [program, `*:${program}`] : [program || "*"];
  const given = words.join(" ");
  const endings = /[: ]\*$/.test(pattern) ? [given, `${given} *`] : [given];
  // A leading wildcard may stand for several words.
  const all = program.startsWith("*") ? [...endings, ...endings.map((ending) => `* ${ending}`)] : endings;
  return all.map((each) => `${program}:${each}`);
}

/** A path in the project is given both as relative, which holds in a worktree, and as absolute, which holds from one. */
function translatePath(pattern: string, { env, cwd, anchors }: Place): string[] {
  if (pattern === "") return ["**", "/**"];
  // An exception would only narrow another rule.
  if (pattern.startsWith("!")) return [];
  const expanded = expandHome(pattern, env);
  let paths: string[];
  if (pattern.startsWith("//")) paths = [pattern.slice(1)];
  else if (pattern.startsWith("/")) paths = anchors.map((anchor) => join(anchor, pattern));
  else if (isAbsolute(expanded) || /^\.\.?\//.test(pattern)) paths = [resolve(cwd, expanded)];
  // As in .gitignore, a bare name counts at any depth.
  else paths = [join(cwd, pattern), join(cwd, "**", pattern)];
  return paths
    .flatMap((path) => (isWithin(cwd, path) ? [relative(cwd, path) || "**", path] : [path]))
    .map((path) => path.replaceAll(sep, "/"));
}
