/** How Cursor's calls, todos and plans read to a person, in every front end. The caller makes the text safe to show. */
import { sep } from "node:path";
import type { FileDiff, Plan, Todo, ToolCall, ToolKind } from "./events.ts";

const TOOL_NAMES: Partial<Record<ToolKind, string>> = {
  shell: "Shell",
  read: "Read",
  edit: "Edit",
  write: "Write",
  delete: "Delete",
  grep: "Grep",
  glob: "Glob",
  ls: "Ls",
  todo: "Todo",
  fetch: "WebFetch",
  search: "WebSearch",
  mcp: "MCP",
  task: "Task",
};

export const TODO_MARKS: Record<Todo["status"], string> = {
  pending: "[ ]",
  in_progress: "[>]",
  completed: "[x]",
  cancelled: "[-]",
};

/** The tool, and what it acts on: `Shell` and `npm test`. A path inside `cwd` is relative to it. */
export function callLabel(call: ToolCall, cwd?: string): { tool: string; subject: string } {
  // Under ACP, a new file is reported as an edit of nothing.
  const isNew = call.kind === "edit" && call.diff && call.diff.oldText === undefined;
  const subject = findSubject(call, cwd) ?? call.title.replace(/^Task: /, "");
  return { tool: TOOL_NAMES[isNew ? "write" : call.kind] ?? "Tool", subject };
}

/** The label as one phrase, or Cursor's own title for a call whose arguments say nothing. */
export function callHeading(call: ToolCall, cwd?: string): string {
  if (findSubject(call, cwd) === undefined) return call.title;
  const { tool, subject } = callLabel(call, cwd);
  return `${tool} ${subject}`;
}

/** How a call ended, such as `exit 1`. Empty while it runs, and for a success that needs no word. */
export function callOutcome(call: ToolCall): string {
  const { status, reason, interrupted, exitCode } = call;
  if (status === "rejected") return reason ? `not allowed: ${reason}` : "not allowed";
  if (interrupted) return "interrupted";
  if (exitCode !== undefined) return `exit ${exitCode}`;
  return status === "failed" ? "failed" : "";
}

/** A Markdown task list. */
export function todosText(todos: readonly Todo[]): string {
  return todos.map(({ status, content }) => `- ${TODO_MARKS[status]} ${content}`).join("\n");
}

/** A plan as Markdown. */
export function planText({ name, overview, text, todos }: Plan): string {
  return [name && `**Plan: ${name}**`, overview, text.trim(), todosText(todos)].filter(Boolean).join("\n\n");
}

/** Markdown that shows the text as it is, whatever backticks it holds. */
export function codeBlock(text: string, language = ""): string {
  const longest = text.matchAll(/`{3,}/g).reduce((length, [run]) => Math.max(length, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}${language}\n${text.replace(/\n$/, "")}\n${fence}`;
}

/** Every file that a call changed. */
export function listDiffs({ diff, moreDiffs = [] }: ToolCall): FileDiff[] {
  return diff ? [diff, ...moreDiffs] : [];
}

export function shortPath(path: string, cwd?: string): string {
  if (path === cwd) return ".";
  return cwd && path.startsWith(cwd + sep) ? path.slice(cwd.length + 1) : path;
}

function findSubject(call: ToolCall, cwd: string | undefined): string | undefined {
  const { kind, mcp, arguments: given } = call;
  if (mcp) return `${mcp.server}: ${mcp.tool} ${JSON.stringify(given)}`;
  // A saved MCP call has lost its server, and only its title still names the tool.
  if (kind === "mcp" || !TOOL_NAMES[kind]) return undefined;
  const [main] = texts(given.command, given.pattern, given.url, given.searchTerm);
  const paths = texts(given.path, ...listDiffs(call).map(({ path }) => path)).map((path) => shortPath(path, cwd));
  const place = [...new Set(paths)].join(", ") || undefined;
  return main && place && place !== "." && kind !== "shell" ? `${main} in ${place}` : (main ?? place);
}

function texts(...values: unknown[]): string[] {
  return values.flatMap((value) => (typeof value === "string" && value ? [value] : []));
}
