/** The lines for all that a turn holds besides prose. */
import type { CursorxError } from "../../core/errors.ts";
import type { FileDiff, Subagent, Todo, ToolCall, ToolStatus, Usage } from "../../core/events.ts";
import { oneLine, printable, spelledOut } from "../../core/printable.ts";
import { callHeading, callOutcome, listDiffs, TODO_MARKS } from "../../core/wording.ts";
import { counted, grouped } from "../../terminal/format.ts";
import { clipped, dimmed, type Style, type Tone, withoutTabs, wrapped } from "../../terminal/style.ts";

const DIFF_LINES = 40;
const OUTPUT_LINES = 5;

const STATUS_MARKS: Record<ToolStatus, [Tone, string]> = {
  running: ["dim", "○"],
  completed: ["green", "✓"],
  failed: ["red", "✗"],
  rejected: ["yellow", "⊘"],
};

const TODO_TONES: Record<Todo["status"], Tone> = {
  pending: "dim",
  in_progress: "yellow",
  completed: "green",
  cancelled: "dim",
};
const PATCH_TONES: Record<string, Tone> = { "+": "green", "-": "red" };

/** One line for the call. A narrow window clips its heading, never its outcome. */
export function toolLine(call: ToolCall, cwd: string, style: Style): string {
  const mark = `${call.subagent ? "  " : ""}${style.paint(...STATUS_MARKS[call.status])} `;
  const outcome = oneLine(callOutcome(call));
  const note = outcome && ` ${style.paint(call.status === "failed" ? "red" : "dim", `(${outcome})`)}`;
  const room = Math.max(style.columns - Bun.stringWidth(mark + note), call.reason ? style.columns / 2 : 1);
  return mark + clipped(oneLine(callHeading(call, cwd)), Math.floor(room)) + note;
}

/** What goes under a finished call: its diffs, or the end of a command's or a failure's output. */
export function toolDetails(call: ToolCall, style: Style): string[] {
  const shown = call.kind === "shell" || call.status === "failed";
  const lines = call.diff
    ? listDiffs(call).flatMap((diff) => diffLines(diff, style))
    : outputLines(shown ? call.output : undefined, style);
  return lines.map((line) => clipped(`  ${withoutTabs(line)}`, style.columns));
}

/** A unified diff, coloured. People review it, so what a terminal would obey is spelled out and not dropped. */
export function patchLines(patch: string, style: Style): string[] {
  const lines = spelledOut(patch.replaceAll("\r\n", "\n")).split("\n").slice(0, -1);
  return lines.map((line) => style.paint(PATCH_TONES[line[0]!] ?? "dim", line));
}

function diffLines({ oldText = "", newText }: FileDiff, style: Style): string[] {
  // Cursor's texts can lack their last line end, so a note on that would mislead.
  const lines = patchLines(Bun.diff.createPatch(oldText, newText).replace(/^\\ .*\n/gm, ""), style);
  const more = lines.length - DIFF_LINES;
  if (more <= 0) return lines;
  return [...lines.slice(0, DIFF_LINES), style.paint("dim", `… ${counted(more, "more line")}, which /diff shows`)];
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
    wrapped(oneLine(content), style.columns, `  ${style.paint(TODO_TONES[status], TODO_MARKS[status])} `),
  );
}

/** A subagent's success needs no line, since the call that started it has one. */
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

/** Shows the tokens that Cursor counted, and never an estimate. */
export function usageLines({ spend }: Usage, style: Style): string[] {
  if (!spend) return [];
  const { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens } = spend;
  const counts = { in: inputTokens, out: outputTokens, "cache read": cacheReadTokens, "cache write": cacheWriteTokens };
  const text = Object.entries(counts).map(([name, count]) => `${grouped(count)} ${name}`);
  return dimmed(`Tokens: ${text.join(", ")}`, style);
}
