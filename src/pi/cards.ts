/** How the calls of Cursor's own tools read in Pi. */
import { sep } from "node:path";
import { unifiedDiff } from "../core/diff.ts";
import type { Todo, ToolCall, ToolKind } from "../core/events.ts";
import { printable } from "../core/printable.ts";
import type { Card, CardOutcome } from "./protocol.ts";

const LABELS: Partial<Record<ToolKind, string>> = {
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
  other: "Tool",
};

const TODO_MARKS: Record<Todo["status"], string> = { pending: " ", in_progress: ">", completed: "x", cancelled: "-" };

/** Pi saves every card in the session file. Its own tools keep about as much. */
const KEPT_CHARACTERS = 50_000;
const LINES_IN_THINKING = 12;

/** Paths inside `cwd` are shown relative to it. */
export function cardOf(call: ToolCall, cwd: string): Card {
  // Under ACP, a new file is reported as an edit of nothing.
  const kind = call.kind === "edit" && call.diff && call.diff.oldText === undefined ? "write" : call.kind;
  return { tool: LABELS[kind] ?? kind, subject: printable(subjectOf(call, cwd)), arguments: call.arguments };
}

export function headingOf(call: ToolCall, cwd: string): string {
  const { tool, subject } = cardOf(call, cwd);
  return `${tool} ${subject}`;
}

export function outcomeOf(call: ToolCall): CardOutcome {
  const failed = call.status === "failed" || call.status === "rejected";
  if (call.diff && !failed) {
    return { text: shorten(unifiedDiff(call.diff).join("\n") || "No change", "head"), failed, view: "diff" };
  }
  const view = call.kind === "shell" ? "tail" : "head";
  const output = shorten(call.output?.trimEnd() ?? "", view);
  return { text: [output, verdictOf(call)].filter(Boolean).join("\n") || "Done", failed, view };
}

/** What stands in for a card where Pi would not show one. Pi renders thinking as Markdown. */
export function asThinking(call: ToolCall, cwd: string): string {
  const { text, view } = outcomeOf(call);
  const lines = text.split("\n");
  const kept = view === "tail" ? lines.slice(-LINES_IN_THINKING) : lines.slice(0, LINES_IN_THINKING);
  if (kept.length < lines.length) kept.splice(view === "tail" ? 0 : kept.length, 0, "…");
  const body = [headingOf(call, cwd), ...kept].join("\n");
  const longestRun = (body.match(/`+/g) ?? []).reduce((longest, run) => Math.max(longest, run.length), 2);
  const fence = "`".repeat(longestRun + 1);
  return `\n\n${fence}${view === "diff" ? "diff" : ""}\n${body}\n${fence}\n\n`;
}

/** The list as a finished call, since the call that changed it carries only the change. */
export function todoCall(todos: Todo[]): ToolCall {
  const done = todos.filter(({ status }) => status === "completed").length;
  return {
    id: crypto.randomUUID(),
    kind: "todo",
    title: `${done} of ${todos.length} done`,
    arguments: { todos },
    status: "completed",
    output: todos.map(({ status, content }) => `[${TODO_MARKS[status]}] ${content}`).join("\n"),
  };
}

function subjectOf({ kind, title, mcp, diff, arguments: given }: ToolCall, cwd: string): string {
  if (mcp) return `${mcp.server}: ${mcp.tool} ${JSON.stringify(given)}`;
  const main = firstText(given.command, given.pattern, given.url, given.searchTerm);
  const path = firstText(given.path, diff?.path);
  const place = path === cwd ? "." : path?.startsWith(cwd + sep) ? path.slice(cwd.length + 1) : path;
  if (main && place && place !== "." && kind !== "shell") return `${main} in ${place}`;
  return main ?? place ?? title.replace(/^Task: /, "");
}

function firstText(...values: unknown[]): string | undefined {
  return values.find((value) => typeof value === "string");
}

function verdictOf({ status, exitCode, output }: ToolCall): string {
  if (status === "running") return "No result yet";
  if (status === "rejected") return "Not allowed, so it did not run";
  if (exitCode !== undefined) return `Exit code ${exitCode}`;
  return status === "failed" && !output ? "Failed" : "";
}

function shorten(text: string, keep: "head" | "tail"): string {
  const excess = text.length - KEPT_CHARACTERS;
  if (excess <= 0) return printable(text);
  const note = `[${excess} characters left out]`;
  const kept = keep === "head" ? `${text.slice(0, KEPT_CHARACTERS)}\n${note}` : `${note}\n${text.slice(excess)}`;
  return printable(kept.toWellFormed());
}
