/** Cursor's notation for permissions, such as `Shell(git)`, `Read(src/**)` and `Mcp(server:tool)`. */
import { isAbsolute, relative, sep } from "node:path";
import { CursorxError } from "../core/errors.ts";
import { type Env, expandHome, isWithin } from "../core/folders.ts";
import { didYouMean } from "../core/suggest.ts";

const TOOLS = ["Shell", "Read", "Write", "WebFetch", "Mcp"];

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
    const [, tool = "", pattern = ""] = /^(\w+)\((\S(?:.*\S)?)\)$/.exec(rule) ?? [];
    const several = new RegExp(`\\)[,; ]+(${TOOLS.join("|")})\\(`).test(pattern);
    if (TOOLS.includes(tool) && !several && (tool !== "Mcp" || /^[^:]+:.+$/.test(pattern))) continue;
    const guess = tool && !TOOLS.includes(tool) ? didYouMean(tool, TOOLS) : undefined;
    throw new CursorxError("usage", `${JSON.stringify(rule)} is not one of Cursor's permission rules.`, {
      hint: guess ?? "A rule is Shell(command), Read(glob), Write(glob), WebFetch(domain) or Mcp(server:tool).",
    });
  }
}

/** For a rule in a file. Cursor may know more tools than we do, so only what looks like a slip counts. */
export function isMisspelt(rule: string): boolean {
  const { tool } = parseRule(rule);
  if (tool.includes("(")) return true;
  const letters = (word: string): string => word.toLowerCase().split("").sort().join("");
  return TOOLS.some((known) => tool !== known.toLowerCase() && letters(tool) === letters(known));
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
  const slashed = (name: string): string => name.replaceAll(sep, "/");
  const glob = slashed(expandHome(pattern, env)).replace(/\/$/, "");
  const ignoreCase = process.platform !== "linux";
  if (isAbsolute(glob)) return matchesGlob(`${glob.replace(/^\/\*\*/, "**")}/**`, slashed(path), ignoreCase);
  if (!isWithin(workspace, path)) return glob.startsWith("**") && matchesGlob(`${glob}/**`, slashed(path), ignoreCase);
  const anchored = glob.includes("/") ? glob.replace(/^\.\//, "") : `**/${glob}`;
  return matchesGlob(`${anchored}/**`, slashed(relative(workspace, path)), ignoreCase);
}

/** Not the one of `node:path`, whose wildcards skip names that begin with a dot. */
function matchesGlob(glob: string, text: string, ignoreCase: boolean): boolean {
  return new RegExp(`^${sourceOf(glob.normalize())}$`, ignoreCase ? "is" : "s").test(text.normalize());
}

function sourceOf(glob: string): string {
  return glob.replace(GLOB_TOKEN, (token) => {
    const wildcard = WILDCARDS.get(token);
    if (wildcard) return wildcard;
    if (token.length === 1) return token.replace(/[$()+.[\\\]^{|}]/, "\\$&");
    if (token.startsWith("{")) return `(?:${token.slice(1, -1).split(",").map(sourceOf).join("|")})`;
    // A folder such as `[slug]` is as likely to be meant as a set of characters.
    const set = token.replace(/^\[!/, "[^").replace(/(.)-(.)/g, (range, from, to) => (from <= to ? range : ""));
    return `(?:${set}|\\[${sourceOf(token.slice(1, -1))}\\])`;
  });
}
