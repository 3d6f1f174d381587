import { type Card, CARD_TOOL, type CardOutcome, MEANWHILE } from "../protocol.ts";
import type { ShimConnection } from "./connection.ts";
import type { Component, Theme } from "./pi-api.ts";

/** How many rows a folded card shows. */
const FOLDED = { diff: 24, head: 6, tail: 8 };
const DIFF_COLOURS: Record<string, string> = { "+": "toolDiffAdded", "-": "toolDiffRemoved" };

interface CardResult {
  content: { type: "text"; text: string }[];
  details?: { view?: CardOutcome["view"] };
}

/** A tool that only fetches and draws the outcome of a call that Cursor runs itself. */
export function cardTool(connection: ShimConnection): Record<string, unknown> {
  return {
    name: CARD_TOOL,
    label: "Cursor",
    description: "Shows the user what one of Cursor's own tools did. It runs nothing: never call it.",
    parameters: { type: "object", properties: {} },
    exposure: "model-only",

    async execute(card: string, _card: Card, signal?: AbortSignal, update?: (partial: CardResult) => void) {
      let outcome: CardOutcome | undefined;
      let meanwhile: string[] = [];
      const closing = await connection.request({ type: "outcome", card }, signal, (reply) => {
        if (reply.type === "outcome") outcome = reply.outcome;
        if (reply.type !== "meanwhile") return;
        meanwhile = reply.calls.map((call) => MEANWHILE + call);
        update?.({ content: [{ type: "text", text: meanwhile.join("\n") }] });
      });
      // Throwing is the one way to fail that every Pi knows. It loses the details.
      if (closing.type === "error") throw new Error([...meanwhile, closing.message].join("\n"));
      if (outcome!.failed) throw new Error(outcome!.text);
      return { content: [{ type: "text", text: outcome!.text }], details: { view: outcome!.view } };
    },

    renderCall: ({ tool = "Cursor", subject = "" }: Partial<Card>, theme: Theme) =>
      component((width) => drawHeading(tool, subject, width, theme)),
    renderResult: (result: CardResult, { expanded }: { expanded: boolean }, theme: Theme) =>
      component((width) => drawOutcome(result, expanded, width, theme)),
  };
}

function drawHeading(tool: string, subject: string, width: number, theme: Theme): string[] {
  return `${tool} ${subject}`
    .split("\n")
    .flatMap((line) => wrap(line, width))
    .map((row, index) => {
      const label = index === 0 ? row.slice(0, tool.length) : "";
      return theme.fg("toolTitle", theme.bold(label)) + theme.fg("accent", row.slice(label.length));
    });
}

function drawOutcome({ content, details }: CardResult, expanded: boolean, width: number, theme: Theme): string[] {
  const view = details?.view ?? "tail";
  const rows = (content[0]?.text ?? "").split("\n").flatMap((line) => {
    const colour = view === "diff" ? (DIFF_COLOURS[line[0] ?? ""] ?? "toolDiffContext") : "toolOutput";
    return wrap(line, width).map((row) => theme.fg(colour, row));
  });
  const hidden = rows.length - FOLDED[view];
  if (expanded || hidden <= 1) return rows;
  const note = wrap(`… ${hidden} more lines`, width).map((row) => theme.fg("muted", row));
  return view === "tail" ? [...note, ...rows.slice(hidden)] : [...rows.slice(0, -hidden), ...note];
}

/** Pi stops on a row that is too wide, so every character that might take two columns counts as two. */
function wrap(line: string, width: number): string[] {
  const rows = [""];
  let used = 0;
  for (const character of line.replaceAll("\t", "   ")) {
    const columns = character < "\u0900" ? 1 : 2;
    if (used > 0 && used + columns > width) {
      rows.push("");
      used = 0;
    }
    rows[rows.length - 1] += character;
    used += columns;
  }
  return rows;
}

/** Pi draws every card on every frame, so the rows are kept. */
function component(draw: (width: number) => string[]): Component {
  let drawn: { width: number; rows: string[] } | undefined;
  return {
    render: (width) => (drawn = drawn?.width === width ? drawn : { width, rows: draw(width) }).rows,
    invalidate: () => {
      drawn = undefined;
    },
  };
}
