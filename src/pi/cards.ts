/** How the calls of Cursor's own tools read in Pi. */
import type { Todo, ToolCall } from "../core/events.ts";
import { printable } from "../core/printable.ts";
import { callHeading, callLabel, callOutcome, listDiffs, shortPath, todosText } from "../core/wording.ts";
import type { Card, CardOutcome } from "./protocol.ts";

/** Pi saves every card in the session file. Its own tools keep about as much. */
const KEPT_CHARACTERS = 50_000;
const LINES_IN_THINKING = 12;

export function toCard(call: ToolCall, cwd: string): Card {
  const { tool, subject } = callLabel(call, cwd);
  return { tool, subject: printable(subject), arguments: call.arguments };
}

export function cardHeading(call: ToolCall, cwd: string): string {
  return printable(callHeading(call, cwd));
}

/** All that a rebuilt session is told of a call. */
export function activityLine(heading: string, failed: boolean): string {
  return failed ? `${heading} (did not succeed)` : heading;
}

export function hasFailed({ status }: ToolCall): boolean {
  return status === "failed" || status === "rejected";
}

export function toCardOutcome(call: ToolCall, cwd: string): CardOutcome {
  const failed = hasFailed(call);
  if (call.diff && !failed)
    return { text: shorten(formatHunks(call, cwd) || "No change", "head"), failed, view: "diff" };
  const view = call.kind === "shell" ? "tail" : "head";
  const output = shorten(call.output?.trimEnd() ?? "", view);
  const verdict = call.status === "running" ? "no result yet" : printable(callOutcome(call));
  const text = [output, verdict.replace(/^./, (first) => first.toUpperCase())].filter(Boolean).join("\n");
  return { text: text || "Done", failed, view };
}

/** What stands in for a card where Pi would not show one. Pi renders thinking as Markdown. */
export function asThinking(call: ToolCall, cwd: string): string {
  const { text, view } = toCardOutcome(call, cwd);
  const lines = text.split("\n");
  const kept = view === "tail" ? lines.slice(-LINES_IN_THINKING) : lines.slice(0, LINES_IN_THINKING);
  if (kept.length < lines.length) kept.splice(view === "tail" ? 0 : kept.length, 0, "…");
  const body = [cardHeading(call, cwd), ...kept].join("\n");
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
    output: todosText(todos),
  };
}

/** The heading names a single file, so only several are named here. */
function formatHunks(call: ToolCall, cwd: string): string {
  const diffs = listDiffs(call);
  const patches = diffs.map(({ path, oldText = "", newText }) => {
    const hunks = Bun.diff.createPatch(oldText, newText).replaceAll("\n\\ No newline at end of file", "").trimEnd();
    return diffs.length > 1 ? `${shortPath(path, cwd)}\n${hunks}` : hunks;
  });
  return patches.join("\n");
}

function shorten(text: string, keep: "head" | "tail"): string {
  const excess = text.length - KEPT_CHARACTERS;
  if (excess <= 0) return printable(text);
  const note = `[${excess} characters left out]`;
  const kept = keep === "head" ? `${text.slice(0, KEPT_CHARACTERS)}\n${note}` : `${note}\n${text.slice(excess)}`;
  return printable(kept.toWellFormed());
}
