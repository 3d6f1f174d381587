/** The lines for all that a turn holds besides prose. */
import { dirname, sep } from "node:path";
import { unifiedDiff } from "../../core/diff.ts";
import type { CursorxError } from "../../core/errors.ts";
import type { FileDiff, Subagent, Todo, ToolCall, ToolStatus, Usage } from "../../core/events.ts";
import { printable } from "../../core/printable.ts";
import { clipped, counted, oneLine, type Style, type Tone, withoutTabs, wrapped } from "./style.ts";

const DIFF_LINES = 40;
const OUTPUT_LINES = 5;

const STATUS_MARKS: Record<ToolStatus, [Tone, string]> = {
  running: ["dim", "○"],
  completed: ["green", "✓"],
  failed: ["red", "✗"],
  rejected: ["yellow", "⊘"],
};

const TODO_MARKS: Record<Todo["status"], [Tone, string]> = {
  pending: ["dim", "[ ]"],
  in_progress: ["yellow", "[>]"],
  completed: ["green", "[x]"],
  cancelled: ["dim", "[-]"],
};

/** Cursor names a file by its whole path, of which a narrow window would show only the start. */
export function withShortPaths(call: ToolCall, cwd: string): ToolCall {
  if (call.kind === "shell" || dirname(cwd) === cwd) return call;
  return { ...call, title: call.title.replace(new RegExp(`(?<=[\\s\`])${RegExp.escape(cwd + sep)}`, "g"), "") };
}

/** One line for the call. A narrow window clips its title, never its outcome. */
export function toolLine(call: ToolCall, style: Style, outcome = outcomeOf(call)): string {
  const mark = `${call.subagent ? "  " : ""}${style.paint(...STATUS_MARKS[call.status])} `;
  const note = outcome && ` ${style.paint(call.status === "failed" ? "red" : "dim", `(${outcome})`)}`;
  return mark + clipped(oneLine(call.title), Math.max(1, style.columns - Bun.stringWidth(mark + note))) + note;
}

/** What goes under a finished call: its diff, or the end of a command's or a failure's output. */
export function toolDetails(call: ToolCall, style: Style): string[] {
  const shown = call.kind === "shell" || call.status === "failed";
  const lines = call.diff ? diffLines(call.diff, style) : outputLines(shown ? call.output : undefined, style);
  return lines.map((line) => clipped(`  ${withoutTabs(line)}`, style.columns));
}

function outcomeOf({ status, exitCode }: ToolCall): string {
  if (status === "rejected") return "not allowed";
  if (exitCode !== undefined) return `exit ${exitCode}`;
  return status === "failed" ? "failed" : "";
}

function diffLines(diff: FileDiff, style: Style): string[] {
  const lines = unifiedDiff(diff);
  const tones: Record<string, Tone> = { "+": "green", "-": "red" };
  const shown = lines.slice(0, DIFF_LINES).map((line) => style.paint(tones[line[0]!] ?? "dim", printable(line)));
  const more = lines.length - shown.length;
  return more > 0 ? [...shown, style.paint("dim", `… ${counted(more, "more line")}`)] : shown;
}

function outputLines(output: string | undefined, style: Style): string[] {
  const text = printable(output ?? "").trimEnd();
  const lines = text ? text.split("\n") : [];
  const earlier = lines.length - OUTPUT_LINES;
  const shown = earlier > 1 ? [`… ${counted(earlier, "earlier line")}`, ...lines.slice(earlier)] : lines;
  return shown.map((line) => style.paint("dim", line));
}

export function todoLines(todos: Todo[], style: Style): string[] {
  return todos.flatMap(({ status, content }) =>
    wrapped(oneLine(content), style.columns, `  ${style.paint(...TODO_MARKS[status])} `),
  );
}

/** Its success needs no line, since the call that started it has one. */
export function subagentLines({ name, task, status }: Subagent, style: Style): string[] {
  if (status === "completed") return [];
  const text = status === "running" ? `Subagent ${name}: ${task}` : `Subagent ${name} failed`;
  return [clipped(`${style.paint(...STATUS_MARKS[status])} ${oneLine(text)}`, style.columns)];
}

export function noticeLines(text: string, style: Style): string[] {
  return wrapped(printable(text), style.columns, `${style.paint("yellow", "!")} `);
}

export function errorLines({ message, hint }: CursorxError, style: Style): string[] {
  return [
    ...wrapped(printable(message), style.columns, "✗ ").map((line) => style.paint("red", line)),
    ...(hint ? wrapped(printable(hint), style.columns, "  ") : []),
  ];
}

/** Only what Cursor really counted. */
export function usageLines({ spend }: Usage, style: Style): string[] {
  if (!spend) return [];
  const { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens } = spend;
  const counts = { in: inputTokens, out: outputTokens, "cache read": cacheReadTokens, "cache write": cacheWriteTokens };
  const text = Object.entries(counts).map(([name, count]) => `${count.toLocaleString("en-US")} ${name}`);
  return wrapped(`Tokens: ${text.join(", ")}`, style.columns).map((line) => style.paint("dim", line));
}
