import type { SessionSummary } from "../../agent/session-store.ts";
import { oneLine } from "../../core/printable.ts";
import { clipped, counted, type Style } from "./style.ts";

const UNITS: [name: string, milliseconds: number][] = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
];

/** One aligned line for each session, its name first. */
export function sessionLines(sessions: SessionSummary[], style: Style, withDirectory: boolean): string[] {
  const rows = sessions.map(({ name, updatedAt, turns, cwd, title }) =>
    [name, age(updatedAt), counted(turns, "turn"), ...(withDirectory ? [cwd] : []), title].map(oneLine),
  );
  const widths = rows[0]?.map((_, column) => Math.max(...rows.map((row) => Bun.stringWidth(row[column]!)))) ?? [];
  return rows.map((row) => {
    const cells = row.map((cell, column) => cell + " ".repeat(widths[column]! - Bun.stringWidth(cell)));
    return clipped(cells.join("  ").trimEnd(), style.columns);
  });
}

function age(timestamp: string): string {
  const elapsed = Date.now() - Date.parse(timestamp);
  const unit = UNITS.find(([, length]) => elapsed >= length);
  return unit ? `${counted(Math.floor(elapsed / unit[1]), unit[0])} ago` : "just now";
}
