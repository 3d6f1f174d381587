import type { SessionSummary } from "../../agent/session-store.ts";
import { oneLine } from "../../core/printable.ts";
import { counted } from "../../terminal/format.ts";
import { clipped, type Style } from "../../terminal/style.ts";
import { aligned } from "../../terminal/table.ts";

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
  return aligned(rows).map((line) => clipped(line, style.columns));
}

function age(timestamp: string): string {
  const elapsed = Date.now() - Date.parse(timestamp);
  const unit = UNITS.find(([, length]) => elapsed >= length);
  return unit ? `${counted(Math.floor(elapsed / unit[1]), unit[0])} ago` : "just now";
}
