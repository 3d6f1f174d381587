import { restoreCall, type SavedTurn } from "../../agent/saved-session.ts";
import type { Part } from "../../core/content.ts";
import { oneLine, printable } from "../../core/printable.ts";
import { attachedPath } from "../../cursor/prompts.ts";
import { dimmed, type Style, withoutTabs, wrapped } from "../../terminal/style.ts";
import { TurnView } from "./turn-view.ts";

const PROMPT_ROWS = 6;

export function promptMarker(style: Style): string {
  return `${style.paint("cyan", "›")} `;
}

/** The end of a conversation as it was first shown, in about `room` lines. It always has the last prompt. */
export function lastTurnsLines(turns: readonly SavedTurn[], cwd: string, style: Style, room: number): string[] {
  let lines: string[] = [];
  for (const turn of turns.toReversed()) {
    const asked = promptLines(turn.prompt, style);
    const reply = replyLines(turn, cwd, style, room);
    const left = room - lines.length - asked.length;
    if (reply.length > left && lines.length > 0) return [...dimmed("… /export has the earlier turns", style), ...lines];
    const cut = reply.length > left ? dimmed("… /export has the whole reply", style) : [];
    lines = [...asked, ...cut, ...reply.slice(-Math.max(left, 2)), ...lines];
  }
  return lines;
}

/** The start of a saved prompt, and the names of its attachments. */
export function promptLines(prompt: readonly Part[], style: Style): string[] {
  const names = prompt.flatMap((part) => (part.type === "image" ? "an image" : (attachedPath(part) ?? [])));
  const texts = prompt.flatMap((part) =>
    part.type === "text" && !part.note && attachedPath(part) === undefined ? part.text : [],
  );
  const start = withoutTabs(printable(texts.join("\n").slice(0, 4000))).trim();
  const rows = wrapped(style.paint("bold", start), style.columns, promptMarker(style));
  const shown = rows.length > PROMPT_ROWS ? [...rows.slice(0, PROMPT_ROWS - 1), style.paint("dim", "  …")] : rows;
  return [...shown, ...(names.length > 0 ? dimmed(oneLine(`Attached ${names.join(", ")}`), style) : []), ""];
}

/** Draws the end of a reply. Each step takes at least a line, so the last `room` steps are enough. */
function replyLines({ reply, outcome }: SavedTurn, cwd: string, style: Style, room: number): string[] {
  let lines: string[] = [];
  const print = (more: readonly string[]): void => {
    lines = lines.concat(more);
  };
  const view = new TurnView({ rows: room, print, gap: () => print(lines.at(-1) ? [""] : []) }, style, cwd);
  for (const step of reply.slice(-room))
    view.show(step.type === "text" ? step : { type: "tool", call: restoreCall(step) });
  if (outcome !== "completed") view.show({ type: "notice", text: `This turn is saved as ${outcome}.` });
  view.show({ type: "done", stopReason: "end_turn" });
  return lines;
}
