import { tmpdir } from "node:os";
import { isAbsolute, relative } from "node:path";
import type { Call } from "./calls.ts";
import type { Run } from "./run.ts";

export type Verdict = "run" | "ask" | "deny";

/** Whether the `ignoresFence` quirk lets this call through. Each name opens one hole and no other. */
export function slipsThrough({ quirks }: Run, cwd: string, call: Call, inSubagent: boolean): boolean {
  if (call.tool === "mcp" || !quirks.ignoresFence) return false;
  if (quirks.ignoresFence === true) return true;
  const holes: string[] = quirks.ignoresFence;
  if (inSubagent) return holes.includes("subagent");
  if (call.tool !== "write" && call.tool !== "edit") return holes.includes(call.tool);
  return holes.includes(!within(cwd, call.path) && within(tmpdir(), call.path) ? "temp" : "write");
}

export function judge(run: Run, cwd: string, call: Call): Verdict {
  const { allow, deny } = run.profile.rules(cwd);
  const { approvalMode, autoAcceptWebSearch } = run.profile.config();
  const covered = (rules: string[]) => coverage(rules, cwd, call);
  if (call.tool !== "fetch" && covered(deny).includes(true)) return "deny";
  if (run.flags.force || approvalMode === "unrestricted") return "run";
  switch (call.tool) {
    case "write":
    case "edit":
    case "delete":
      if (within(cwd, call.path) || within(tmpdir(), call.path)) return "run";
      return covered(allow).includes(true) ? "run" : "ask";
    case "shell":
    case "fetch":
    case "mcp":
      return covered(allow).includes(false) ? "ask" : "run";
    case "search":
      return autoAcceptWebSearch ? "run" : "ask";
    default:
      return "run";
  }
}

/** Whether the rules cover each part of the call. Only a shell command can have several. */
function coverage(rules: string[], cwd: string, call: Call): boolean[] {
  const any = (family: string, test: (pattern: string) => boolean) =>
    rules.some((rule) => rule.startsWith(`${family}(`) && test(rule.slice(family.length + 1, -1)));
  switch (call.tool) {
    case "read":
      return [any("Read", (glob) => coversPath(glob, cwd, call.path))];
    case "write":
    case "edit":
    case "delete":
      return [any("Write", (glob) => coversPath(glob, cwd, call.path))];
    case "shell":
      return call.command.split(/&&|\|\||[;|\n]/).map((part) => any("Shell", (rule) => coversCommand(rule, part)));
    case "fetch":
      return [any("WebFetch", (domain) => matches(domain, URL.parse(call.url)?.hostname ?? ""))];
    case "mcp":
      return [any("Mcp", (pattern) => matches(pattern, `${call.server}:${call.name}`))];
    default:
      return [];
  }
}

/** A relative glob covers the workspace only. */
function coversPath(glob: string, cwd: string, path: string): boolean {
  if (isAbsolute(glob)) return new Bun.Glob(glob).match(path);
  return within(cwd, path) && new Bun.Glob(glob).match(relative(cwd, path));
}

function coversCommand(rule: string, command: string): boolean {
  const pattern = rule.replace(":", " ");
  return matches(pattern, command.trim()) || matches(`${pattern} *`, `${command.trim()} `);
}

function matches(pattern: string, text: string): boolean {
  const literals = pattern.split("*").map((part) => RegExp.escape(part));
  return new RegExp(`^${literals.join(".*")}$`, "s").test(text);
}

function within(folder: string, path: string): boolean {
  return relative(folder, path).split("/")[0] !== "..";
}
