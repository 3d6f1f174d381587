import { homedir, tmpdir } from "node:os";
import { isAbsolute, join, relative, sep } from "node:path";
import type { Call } from "./calls.ts";
import { readJson } from "./profile.ts";
import type { Run } from "./run.ts";
import { within } from "./workspace.ts";

export type Verdict = "run" | "ask" | "deny";

/** Whether the `ignoresFence` quirk lets this call through. Each name opens one hole and no other. */
export function slipsThrough({ quirks }: Run, cwd: string, call: Call, inSubagent: boolean): boolean {
  if (!quirks.ignoresFence) return false;
  if (quirks.ignoresFence === true) return call.tool !== "mcp";
  const holes: string[] = quirks.ignoresFence;
  if (inSubagent && call.tool !== "mcp") return holes.includes("subagent");
  if (call.tool === "grep" || call.tool === "glob") return holes.includes("search");
  if (call.tool === "patch") return holes.includes("write");
  if (call.tool === "search") return false;
  if (call.tool !== "write" && call.tool !== "edit") return holes.includes(call.tool);
  return holes.includes(!within(cwd, call.path) && within(tmpdir(), call.path) ? "temp" : "write");
}

export function judge(run: Run, cwd: string, call: Call): Verdict {
  if (call.tool === "patch") {
    const verdicts = call.files.map((file) => judge(run, cwd, { tool: "write", ...file }));
    return verdicts.includes("deny") ? "deny" : verdicts.includes("ask") ? "ask" : "run";
  }
  const { allow, deny } = run.profile.rules(cwd);
  const { approvalMode, autoAcceptWebSearch, webFetchDomainAllowlist = [] } = run.profile.config();
  const covered = (rules: string[]) => coverage(rules, cwd, call);
  if (call.tool !== "fetch" && covered(deny).includes(true)) return "deny";
  if (run.flags.force || approvalMode === "unrestricted") return "run";
  switch (call.tool) {
    case "read":
      return confined(run, cwd, call.path) ? "ask" : "run";
    case "write":
    case "edit":
    case "delete":
      if (within(cwd, call.path) || within(tmpdir(), call.path)) return "run";
      return covered(allow).includes(true) ? "run" : "ask";
    case "fetch":
      return covered([...allow, ...webFetchDomainAllowlist.map((domain) => `WebFetch(${domain})`)])[0] ? "run" : "ask";
    case "shell":
    case "mcp":
      return covered(allow).includes(false) ? "ask" : "run";
    case "search":
      return autoAcceptWebSearch ? "run" : "ask";
    default:
      return "run";
  }
}

/** Whether the read boundary keeps this path from the model. A `sandbox.json` overrides it, and allow rules open it. */
export function confined({ profile }: Run, cwd: string, path: string): boolean {
  if (within(cwd, path)) return false;
  const { sandbox, approvalMode } = profile.config();
  const files = [cwd, homedir()].map((folder) => readJson<typeof sandbox>(join(folder, ".cursor", "sandbox.json")));
  const boundary = [...files, sandbox].find((settings) => settings?.readBoundary)?.readBoundary;
  if (boundary !== "workspace" || approvalMode === "unrestricted") return false;
  return !coverage(profile.rules(cwd).allow, cwd, { tool: "read", path }).includes(true);
}

export function deniesReading({ profile }: Run, cwd: string): (path: string) => boolean {
  const { deny } = profile.rules(cwd);
  return (path) => coverage(deny, cwd, { tool: "read", path }).includes(true);
}

/** A `Grep` or `Glob` rule does not refuse the call: it hides the files that it covers. */
export function hidesFrom({ profile }: Run, cwd: string, tool: "grep" | "glob"): (path: string) => boolean {
  const family = tool === "grep" ? "Grep(" : "Glob(";
  const globs = profile.rules(cwd).deny.flatMap((rule) => (rule.startsWith(family) ? rule.slice(5, -1) : []));
  return (path) => globs.some((glob) => coversPath(glob, cwd, path));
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
    case "image":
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

/** A relative glob covers the workspace only. It is compared as it was typed, so `./.env` matches nothing. */
export function coversPath(glob: string, cwd: string, path: string): boolean {
  if (isAbsolute(glob)) return globMatches(glob, path.replace(/^[a-z]:/i, ""));
  return within(cwd, path) && globMatches(glob, relative(cwd, path));
}

export function globMatches(glob: string, path: string): boolean {
  return new Bun.Glob(glob).match(path.replaceAll(sep, "/"));
}

function coversCommand(rule: string, command: string): boolean {
  const pattern = rule.replace(":", " ");
  return matches(pattern, command.trim()) || matches(`${pattern} *`, `${command.trim()} `);
}

function matches(pattern: string, text: string): boolean {
  const literals = pattern.split("*").map((part) => RegExp.escape(part));
  return new RegExp(`^${literals.join(".*")}$`, "s").test(text);
}
