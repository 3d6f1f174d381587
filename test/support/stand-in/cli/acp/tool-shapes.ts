import { basename } from "node:path";
import type { Call, Change, Outcome } from "../calls.ts";
import { changesOf } from "../tools.ts";

export interface Heading {
  kind: string;
  /** The title under which the call is announced before its arguments are known. Reads and commands have none. */
  placeholder?: string;
  title: string;
  rawInput: object;
  locations?: { path: string }[];
}

/** An edit's content is never on the wire. The shapes of delete, ls, search, a watch and an image are guesses: no recording has them. */
export function heading(call: Call): Heading {
  const about = (path: string) => ({ rawInput: { path }, locations: [{ path }] });
  switch (call.tool) {
    case "read":
      return { kind: "read", title: `Read ${basename(call.path)}`, ...about(call.path) };
    case "write":
    case "edit":
      return { kind: "edit", placeholder: "Edit File", title: `Edit \`${call.path}\``, ...about(call.path) };
    case "patch":
      return heading({ tool: "write", ...call.files[0]! });
    case "lints":
      return { kind: "read", title: "Read Lints", rawInput: { paths: call.paths } };
    case "watch":
      return { kind: "other", title: `Watching: ${call.reason}`, rawInput: {} };
    case "image": {
      const rawInput = { _toolName: "generateImage", description: call.description };
      return { kind: "other", placeholder: "Generate Image", title: `Generate Image: ${call.description}`, rawInput };
    }
    case "delete":
      return { kind: "delete", placeholder: "Delete File", title: `Delete \`${call.path}\``, ...about(call.path) };
    case "ls":
      return { kind: "search", placeholder: "List", title: `List \`${call.path}\``, ...about(call.path) };
    case "shell":
      return { kind: "execute", title: `\`${call.command}\``, rawInput: { command: call.command } };
    case "grep": {
      const { pattern, path } = call;
      return { kind: "search", placeholder: "grep", title: `grep "${pattern}"`, rawInput: { pattern, path } };
    }
    case "glob": {
      const rawInput = { pattern: call.pattern, ...(call.aimed && { path: call.path }) };
      return { kind: "search", placeholder: "Find", title: `Find \`${call.pattern}\``, rawInput };
    }
    case "fetch":
      return { kind: "fetch", placeholder: "Web Fetch", title: `Web Fetch: ${call.url}`, rawInput: { url: call.url } };
    case "search": {
      const rawInput = { searchTerm: call.term };
      return { kind: "search", placeholder: "Web Search", title: `Web Search: "${call.term}"`, rawInput };
    }
    case "mcp": {
      const rawInput = { providerIdentifier: call.server, toolName: call.name, args: call.args };
      return { kind: "other", placeholder: "MCP: tool", title: `${call.server}: ${call.name}`, rawInput };
    }
  }
}

/** `failed` is never sent: a built-in that did not run is `completed` with nothing to show. */
export function completion(call: Call, { status, text, reason, changes, exit, files, matches }: Outcome): object {
  if (call.tool === "mcp" && status === "error") return { rawOutput: { error: text } };
  if (call.tool === "mcp" && status === "denied") return { rawOutput: { permissionDenied: true } };
  if (status === "rejected" && (reason || call.tool === "fetch" || call.tool === "search")) {
    return { rawOutput: { rejected: true, reason: reason ?? "User Rejected" } };
  }
  if (call.tool === "mcp" && status === "rejected") return { rawOutput: { rejected: true } };
  if (status !== "ran" || call.tool === "watch" || call.tool === "image") return {};
  if (changes) return { content: changes.map(diff) };
  if (call.tool === "lints") return { rawOutput: { totalDiagnostics: 0, totalFiles: call.paths.length } };
  if (files) return { rawOutput: { totalFiles: files.length, truncated: false } };
  if (matches) return { rawOutput: { totalMatches: matches.length, truncated: false } };
  return { rawOutput: exit ?? (call.tool === "read" ? { content: text } : { success: true }) };
}

function diff({ path, before, after }: Change): object {
  if (before !== undefined) return { type: "diff", path, oldText: before, newText: after };
  return { type: "diff", path, oldText: "-- /dev/null", newText: `++ b/${path}\n${after.replace(/\n$/, "")}` };
}

/** What a permission request says of its call, and the rule that "allow-always" would save. */
export function petition(call: Call): { title: string; content?: object[]; rule?: string } {
  const note = (text: string) => [{ type: "content", content: { type: "text", text } }];
  const { title } = heading(call);
  switch (call.tool) {
    case "shell": {
      const [program] = call.command.split(" ");
      return { title, content: note(`Not in allowlist: ${program}`), rule: `Shell(${program})` };
    }
    case "mcp":
      return {
        title: `${call.server}-${call.name}: ${call.name}`,
        content: note(`\`\`\`json\n${JSON.stringify(call.args, null, 2)}\n\`\`\``),
        rule: `Mcp(${call.server}:${call.name})`,
      };
    case "write":
    case "edit":
      return { title: `Write ${call.path}`, content: proposedDiff(call), rule: `Write(${call.path})` };
    case "patch":
      return petition({ tool: "write", ...call.files[0]! });
    case "fetch":
      return { title: `Fetch ${call.url}`, rule: `WebFetch(${URL.parse(call.url)?.hostname})` };
    default:
      return { title };
  }
}

function proposedDiff(call: Extract<Call, { tool: "write" | "edit" }>): object[] | undefined {
  try {
    return changesOf(call).map(({ path, before, after }) => ({
      type: "diff",
      path,
      oldText: before ?? null,
      newText: after,
    }));
  } catch {
    // An edit that cannot apply says so when it runs.
    return undefined;
  }
}
