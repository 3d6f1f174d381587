/** The forms in which `repl -p` shows a turn. */
import { fstatSync } from "node:fs";
import { isatty } from "node:tty";
import type { AgentEvent } from "../agent/events.ts";
import { FinalText } from "../agent/result.ts";
import { isEnd } from "../core/events.ts";
import { printable } from "../core/printable.ts";
import { planText } from "../core/wording.ts";
import { jsonText } from "../terminal/format.ts";
import type { Style } from "../terminal/style.ts";
import { noticeLines, subagentLines, todoLines, toolLine, usageLines } from "./display/activity.ts";

/** Rises when a field of the `--json` events changes its meaning or goes. `docs/formats.md` has the format. */
const EVENTS_VERSION = 1;

export type ScriptEvent = AgentEvent | { type: "session"; name: string; cwd: string };

/** What to write for an event. */
export type Format = (event: ScriptEvent) => { stdout?: string; stderr?: string };

export function jsonLine(event: ScriptEvent & { session?: string }): string {
  return `${jsonText({ version: EVENTS_VERSION, ...event })}\n`;
}

export const jsonFormat: Format = (event) => ({ stdout: jsonLine(event) });

/** The answer on stdout, unchanged unless that is a terminal, and progress on stderr. */
export function textFormat(style: Style, workspace: () => string): Format {
  const toTerminal = isatty(1);
  const interleaved = toTerminal || isSameFile(1, 2);
  let started = false;
  let midLine = false;
  const answer = (text: string): string => {
    if (text) {
      started = true;
      midLine = !text.endsWith("\n");
    }
    return toTerminal ? printable(text) : text;
  };
  const endLine = (): string => answer(midLine ? "\n" : "");

  return (event) => {
    if (event.type === "text") return { stdout: answer(event.text) };
    if (event.type === "plan") return { stdout: endLine() + answer(`${started ? "\n" : ""}${planText(event.plan)}\n`) };
    if (isEnd(event)) return { stdout: endLine() };
    const lines = progressLines(event, style, workspace());
    if (lines.length === 0) return {};
    return { stdout: interleaved ? endLine() : undefined, stderr: `${lines.join("\n")}\n` };
  };
}

/** Holds the text back, and gives the final answer as one piece before `done`. Outside JSON, a plan is mere progress. */
export function finalOnly(format: Format, { json }: { json?: boolean }): Format {
  const final = new FinalText();
  return (event) => {
    if (event.type !== "session") final.add(event);
    if (event.type === "text") return {};
    if (event.type === "plan" && !json) return { stderr: `${printable(planText(event.plan))}\n` };
    if (event.type !== "done") return format(event);
    const pieces = [format({ type: "text", text: final.text }), format(event)];
    return { stdout: pieces.map(({ stdout = "" }) => stdout).join("") };
  };
}

/** Whether two descriptors lead to one file, as after `2>&1`. Windows gives a pipe no inode number. */
function isSameFile(one: number, other: number): boolean {
  const first = fstatSync(one);
  const second = fstatSync(other);
  return first.ino !== 0 && first.ino === second.ino && first.dev === second.dev;
}

function progressLines(event: ScriptEvent, style: Style, cwd: string): string[] {
  switch (event.type) {
    case "tool":
      if (event.call.status === "running" || event.call.kind === "todo") return [];
      return [toolLine(event.call, cwd, style)];
    case "todos":
      return todoLines(event.todos, style);
    case "subagent":
      return subagentLines(event.subagent, style);
    case "question":
      return event.questions.flatMap(({ prompt }) => noticeLines(`Cursor asks: ${prompt}`, style));
    case "notice":
      return noticeLines(event.text, style);
    case "usage":
      return usageLines(event.usage, style);
    default:
      return [];
  }
}
