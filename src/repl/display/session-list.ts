import type { SessionSummary } from "../../agent/session-store.ts";
import type { CursorxError } from "../../core/errors.ts";
import { oneLine } from "../../core/printable.ts";
import type { TaskState } from "../../tasks/status.ts";
import { counted, shortenHome } from "../../terminal/format.ts";
import { clipped, type Style } from "../../terminal/style.ts";
import { aligned } from "../../terminal/table.ts";

const UNITS: [name: string, milliseconds: number][] = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
];

/** `sessions --json` prints these. */
export interface SessionRow extends SessionSummary {
  state?: TaskState;
  /** What a live turn is doing. */
  activity?: string;
  error?: CursorxError;
  files?: string[];
  /** Whether a worktree's changes are in the project. */
  applied?: boolean;
}

/** One aligned line for each session, its name first. With `home`, it also has the directory. Empty columns are left out. */
export function sessionLines(sessions: SessionRow[], style: Style, home?: string): string[] {
  const rows = sessions.map((session) => {
    const { name, state = "", updatedAt, turns, cwd, title, activity, error } = session;
    const news = activity ?? (state === "failed" ? error?.message : undefined);
    return [
      name,
      state,
      age(updatedAt),
      counted(turns, "turn"),
      describeChanges(session),
      home === undefined ? "" : shortenHome(cwd, home),
      news ?? title,
    ].map(oneLine);
  });
  const filled = (rows[0] ?? []).map((_, column) => rows.some((row) => row[column]));
  return aligned(rows.map((row) => row.filter((_, column) => filled[column]))).map((line) =>
    clipped(line, style.columns),
  );
}

function describeChanges({ files = [], applied }: SessionRow): string {
  const merged = applied === undefined ? "" : applied ? "applied" : "not applied";
  return [files.length > 0 && counted(files.length, "file"), merged].filter(Boolean).join(", ");
}

function age(timestamp: string): string {
  const elapsed = Date.now() - Date.parse(timestamp);
  const unit = UNITS.find(([, length]) => elapsed >= length);
  return unit ? `${counted(Math.floor(elapsed / unit[1]), unit[0])} ago` : "just now";
}
