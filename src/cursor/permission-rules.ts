/** Cursor's notation for permissions, such as `Shell(git)`, `Read(src/**)` and `Mcp(server:tool)`. */
import { existsSync } from "node:fs";
import { isAbsolute, posix, relative, resolve, sep } from "node:path";
import { CursorxError } from "../core/errors.ts";
import { type Env, expandHome, isWithin, listAncestry, realDirectory } from "../core/folders.ts";

const TOOLS = ["Shell", "Read", "Write", "Grep", "Glob", "WebFetch", "Mcp"];
const PATH_TOOLS = ["Read", "Write", "Grep", "Glob"];
/** Other agents' names for Cursor's tools. Their rules look the same. */
const OTHER_NAMES = new Map([
  ["bash", "Shell"],
  ["edit", "Write"],
  ["multiedit", "Write"],
  ["fetch", "WebFetch"],
]);
const FORMS = "Shell(command), Read(glob), Write(glob), WebFetch(domain) or Mcp(server:tool)";
const RULE = /^(\w+)\((\S(?:.*\S)?)\)$/;
const SERVER_AND_TOOL = /^[^:]+:.+$/;
/** Matches the pattern of a rule that was meant as a list of rules, such as `Shell(a), Read(b)`. */
const SEVERAL_RULES = new RegExp(`\\)[,; ]+(${TOOLS.join("|")})\\(`);

/** As in `Read([".env", "keys"])`. */
const QUOTED_LIST = /^\[\s*(["'].*["'])\s*\]$/;
/** A comma inside braces belongs to the glob. */
const PATH_SEPARATOR = /[,;|](?![^{]*\})/;
/** A comma may also be part of a command's argument, so a list holds only plain commands and names. */
const LISTED_NAME = /^(?!\*$)[\w*][\w.:*/ -]*$/;
/** As in `Shell(git: push)`. */
const SPACED_COLON = /^([^\s:]+) *: */;
/** A kind of file, such as `*.pem`. People mean it for every folder, as in `.gitignore`. */
const KIND_OF_FILE = /^\*+([^\\/]*)$/;
/** A project's rules may have been written on Windows. Before a bracket or a space, a backslash is an escape. */
const WINDOWS_SEPARATOR = /\\(?![[\](){} ])/g;
/** A variable at the start of a path, which a shell leaves as it is inside single quotes. */
const FOLDER_VARIABLE = /^(?:\$(\w+)|\$\{(\w+)\}|%(\w+)%)(?=[\\/]|$)/;
/** The domain in the address of a page. */
const PAGE = /^(?:https?:\/\/)?([^/:]+)(?::\d+)?(?:\/.*)?$/;
/** Other ways to name a domain: `domain:example.com`, as in Claude Code, and `https://example.com/`. */
const WHOLE_SITE = /^(?:domain:|https?:\/\/)([^/]+)\/?\**$/;
/** A command with arguments, as Claude Code writes it: `git push`, `git push *` or `git push:*`. */
const COMMAND_LINE = /^([^\s:,]+) +(.+?)(?:[: ]\*)?$/;

/** A wildcard of two stars, a set in brackets, alternatives in braces, or one character. */
const GLOB_TOKEN = /\*\*\/|\/\*\*$|\*\*|\[!?[^\]\\[]+\]|\{[^{}]*\}|./gs;
const WILDCARDS = new Map([
  ["**/", "(?:.*/)?"],
  ["/**", "(?:/.*)?"],
  ["**", ".*"],
  ["*", "[^/]*"],
  ["?", "[^/]"],
]);

/** Read leniently, with the tool in lower case, since Cursor may do the same. */
export function parseRule(rule: string): { tool: string; pattern: string } {
  const [, tool = rule, pattern = ""] = /^([^(]*)\((.*)\)$/s.exec(rule.trim()) ?? [];
  return { tool: tool.trim().toLowerCase(), pattern: pattern.trim() };
}

/** Throws for a rule that Cursor would not understand, and would ignore without a word. */
export function checkRules(rules: readonly string[]): void {
  for (const rule of rules) {
    const [, tool = "", pattern = ""] = RULE.exec(rule) ?? [];
    const fitsTool = tool !== "Mcp" || SERVER_AND_TOOL.test(pattern);
    if (TOOLS.includes(tool) && fitsTool && !SEVERAL_RULES.test(pattern)) continue;
    const meant = toolMeantBy(tool);
    throw new CursorxError("usage", `${JSON.stringify(rule)} is not one of Cursor's permission rules.`, {
      hint: meant && meant !== tool ? `Did you mean ${meant}?` : `A rule is ${FORMS}.`,
    });
  }
}

/** What is wrong with a rule in a file. Cursor may know more tools than we do, so a name unlike any of ours passes. */
export function findMistake(rule: string): string | undefined {
  const [, tool = rule.trim(), pattern] = RULE.exec(rule.trim()) ?? [];
  const meant = toolMeantBy(tool);
  if (meant && meant !== tool) return `Cursor calls that tool ${meant}`;
  const sound = pattern === undefined ? !meant && /^[A-Z]\w+$/.test(tool) : !SEVERAL_RULES.test(pattern);
  return sound ? undefined : `a rule is ${FORMS}`;
}

/** The tool of which `name` is another agent's name or a typo: both agree once each has lost at most a letter. */
function toolMeantBy(name: string): string | undefined {
  const shortened = (word: string): string[] =>
    Array.from({ length: word.length + 1 }, (_, at) => (word.slice(0, at) + word.slice(at + 1)).toLowerCase());
  const typed = new Set(shortened(name.slice(0, 20)));
  return OTHER_NAMES.get(name.toLowerCase()) ?? TOOLS.find((tool) => shortened(tool).some((word) => typed.has(word)));
}

/** Where a rule is read: Cursor's workspace, and the folder that the rule was written for, if that is above it. */
export interface RulePlace {
  env: Env;
  cwd?: string;
  folder?: string;
}

/**
 * The rule as typed, then the rules that say what it means in a form that Cursor matches. Cursor compares a pattern
 * with a plain relative or absolute path, so `./.env`, `tests/`, `~/.ssh` and `".env"` alone would match nothing.
 */
export function spellOut(rule: string, place: RulePlace): string[] {
  const [, tool, pattern] = RULE.exec(rule.trim()) ?? [];
  if (!tool || !pattern) return [rule];
  const isPath = PATH_TOOLS.includes(tool);
  const items = pattern
    .replace(QUOTED_LIST, "$1")
    .split(isPath ? PATH_SEPARATOR : ",")
    .map((item) => unquote(item.trim()));
  const isList = items.every((item) => (isPath ? item !== "" : LISTED_NAME.test(item)));
  const meant = [unquote(pattern), ...(isList ? items : [])];
  const patterns = meant.flatMap((each) => (isPath ? spellOutPath(each, place) : each.replace(SPACED_COLON, "$1:")));
  if (tool === "WebFetch") patterns.push(...meant.map((site) => site.replace(WHOLE_SITE, "$1")));
  return [...new Set([rule, ...patterns.map((each) => `${tool}(${each})`)])];
}

function unquote(text: string): string {
  return /^(["'`])((?:(?!\1).)+)\1$/.exec(text)?.[2] ?? text.replace(/^[“‘]([^“”‘’]+)[”’]$/, "$1");
}

function spellOutPath(typed: string, { env, cwd, folder = cwd }: RulePlace): string[] {
  const path = posix.normalize(slashed(expandHome(expandVariable(typed, env), env)).replace(WINDOWS_SEPARATOR, "/"));
  // The wider form is absolute, so that an allow rule cannot reach out of the project by it.
  const kind = folder !== undefined && typed !== "**" && KIND_OF_FILE.exec(typed);
  const wider = kind ? [slashed(resolve(folder, `**/*${kind[1]}`))] : [];
  const paths = [path, ...wider].flatMap((each) => listPlaces(each, cwd, folder));
  // Any name can be a folder's, and its rule then covers what is in it. A wildcard says itself how far it reaches.
  const mayBeFolder = path.endsWith("/") || !posix.basename(path).includes("*");
  return paths.flatMap((each) => {
    const name = each.replace(/\/$/, "");
    if (name === ".") return "**";
    return mayBeFolder ? [name || "/", `${name}/**`] : name;
  });
}

function expandVariable(path: string, env: Env): string {
  return path.replace(FOLDER_VARIABLE, (variable, bare?: string, braced?: string, windows?: string) => {
    const name = (bare ?? braced ?? windows)!;
    if (name === "HOME" || name === "userHome") return "~";
    if (name === "PWD" || name === "workspaceFolder") return ".";
    // Any other value may be a secret.
    return isAbsolute(env[name] ?? "") ? env[name]! : variable;
  });
}

/** Lists the paths by which Cursor may know `path`, in a rule that was written for `folder`. */
function listPlaces(path: string, cwd: string | undefined, folder: string | undefined): string[] {
  if (isAbsolute(path)) {
    // In `.gitignore` and in Claude Code's rules, a leading slash is the project's root.
    const top = /^\/[^/]+/.exec(path)?.[0];
    const inProject = top && !existsSync(top) ? listPlaces(path.slice(1), cwd, folder) : [];
    return [path, followLinks(path), ...inProject];
  }
  // Cursor starts a relative path at its workspace, and matches it only there.
  const leaves = path === ".." || path.startsWith("../");
  const anchored = folder !== undefined && (leaves || folder !== cwd);
  return [...(leaves ? [] : [path]), ...(anchored ? [slashed(resolve(folder, path))] : [])];
}

/** Cursor works under a folder's real name, which the user's shell may not show. */
function followLinks(path: string): string {
  const existing = listAncestry(path).find(realDirectory);
  return existing ? slashed(resolve(realDirectory(existing)!, relative(existing, path))) : path;
}

function slashed(path: string): string {
  return path.replaceAll(sep, "/");
}

/**
 * Adds the rules that a denial needs in order to hold. A `Read` rule does not hold grep and glob back in the workspace.
 * A `WebFetch` rule is compared with a domain, and a `Shell` rule with a command's first word, unless a colon comes
 * before the arguments. Brackets in a path may be part of a name, as in `app/[id]`, which a glob takes for a set.
 */
export function widenDenials(deny: readonly string[]): string[] {
  const literal = deny.flatMap((rule) =>
    /^(?:Read|Write|Grep|Glob)\(.*\[/.test(rule) ? rule.replace(/(?<!\\)[[\]]/g, "\\$&") : [],
  );
  const added = [...deny, ...literal].flatMap((rule) => {
    const { tool, pattern } = parseRule(rule);
    if (tool === "read" && pattern) return [`Grep(${pattern})`, `Glob(${pattern})`];
    if (tool === "webfetch") return `WebFetch(${pattern.replace(PAGE, "$1")})`;
    const [, program, args] = (tool === "shell" && COMMAND_LINE.exec(pattern)) || [];
    return program ? [`Shell(${program}:${args})`, `Shell(${program}:${args} *)`] : [];
  });
  return [...new Set([...deny, ...literal, ...added])];
}

/** Whether a pattern for an MCP server or tool covers `name`. */
export function matchesName(pattern: string, name: string): boolean {
  return matchesGlob(pattern.trim(), name, true);
}

/**
 * Whether a `Read` or `Write` pattern covers the file, or a folder that it is in. A relative pattern holds only in
 * `workspace`. Where Cursor's own reading is unknown this takes the wider one: a bare name counts at any depth.
 */
export function coversPath(pattern: string, path: string, workspace: string, env: Env): boolean {
  const glob = slashed(expandHome(pattern, env)).replace(/\/$/, "");
  const ignoreCase = process.platform !== "linux";
  if (isAbsolute(glob)) return matchesGlob(`${glob.replace(/^\/\*\*/, "**")}/**`, slashed(path), ignoreCase);
  if (!isWithin(workspace, path)) return glob.startsWith("**") && matchesGlob(`${glob}/**`, slashed(path), ignoreCase);
  const anchored = glob.includes("/") ? glob.replace(/^\.\//, "") : `**/${glob}`;
  return matchesGlob(`${anchored}/**`, slashed(relative(workspace, path)), ignoreCase);
}

/** `matchesGlob` of `node:path` will not do, since its wildcards skip names that begin with a dot. */
function matchesGlob(glob: string, text: string, ignoreCase: boolean): boolean {
  return new RegExp(`^${translateGlob(glob.normalize())}$`, ignoreCase ? "is" : "s").test(text.normalize());
}

/** The glob as the source of a regular expression. */
function translateGlob(glob: string): string {
  return glob.replace(GLOB_TOKEN, (token) => {
    const wildcard = WILDCARDS.get(token);
    if (wildcard) return wildcard;
    if (token.length === 1) return token.replace(/[$()+.[\\\]^{|}]/, "\\$&");
    if (token.startsWith("{")) return `(?:${token.slice(1, -1).split(",").map(translateGlob).join("|")})`;
    // A folder such as `[slug]` is as likely to be meant as a set of characters.
    const set = token.replace(/^\[!/, "[^").replace(/(.)-(.)/g, (range, from, to) => (from <= to ? range : ""));
    return `(?:${set}|\\[${translateGlob(token.slice(1, -1))}\\])`;
  });
}
