/** What a tool returns. Hosts give their model either the structured part or the text, so each holds everything. */
import type { CallToolResult } from "@modelcontextprotocol/server";
import type { ErrorCode } from "../core/errors.ts";
import { truncate } from "../core/printable.ts";
import type { TaskStatus } from "../tasks/status.ts";

export interface Finding {
  file: string;
  line: number;
  severity: string;
  message: string;
}

export interface ReportedError {
  code: ErrorCode;
  message: string;
  hint?: string;
}

export interface TaskReport {
  session: string;
  state: Exclude<TaskStatus["state"], "waiting">;
  model: string;
  /** What a running task is doing. */
  activity?: string;
  answer?: string;
  findings?: Finding[];
  files: { path: string; added?: number; removed?: number }[];
  diff?: string;
  refused: string[];
  notices: string[];
  worktree?: string;
  applied?: boolean;
  error?: ReportedError;
  /** For each field that was cut, the private file that holds all of it. */
  full?: Partial<Record<LongField, string>>;
}

export interface Report {
  tasks: TaskReport[];
  /** The caller's next step, or why there is no task. */
  note?: string;
  error?: ReportedError;
}

/** Writes a private file that goes with the session, and resolves to its path. */
export type Keep = (session: string, fileName: string, content: string) => Promise<string>;

/** Codex cuts a result at about 12,000 characters. */
export const MAX_RESULT_CHARACTERS = 10_000;

/** The fields that can be of any length, each with its share of the room. */
const SHARES = { answer: 1, findings: 1, refused: 0.5, files: 0.5, diff: 0.5, notices: 0.2 };
type LongField = keyof typeof SHARES;
const LONG_FIELDS = Object.keys(SHARES) as LongField[];

export async function toResult(report: Report, keep: Keep): Promise<CallToolResult> {
  const fitted = await fit(report, keep);
  const isError = Boolean(report.error) || report.tasks.some(({ state, error }) => error && state !== "cancelled");
  const text = JSON.stringify(fitted);
  return { content: [{ type: "text", text }], structuredContent: JSON.parse(text) as Record<string, unknown>, isError };
}

/** Cuts the long fields of all tasks to one length, so that a short answer stays whole beside a long one. */
async function fit(report: Report, keep: Keep): Promise<Report> {
  const kept = new Map<string, Promise<string>>();
  const cutTask = async (task: TaskReport, room: number): Promise<TaskReport> => {
    const cut = { ...task };
    for (const field of LONG_FIELDS) {
      const whole = task[field] ?? "";
      const limit = Math.floor(room * SHARES[field]);
      const shorter = typeof whole === "string" ? truncate(whole, limit) : cutList(whole, limit);
      if (shorter === whole) continue;
      const key = JSON.stringify([task.session, field]);
      if (!kept.has(key)) kept.set(key, keepWhole(task.session, field, whole, keep));
      Object.assign(cut, { [field]: shorter, full: { ...cut.full, [field]: await kept.get(key) } });
    }
    return cut;
  };

  let fitted = report;
  for (let room = 5 * MAX_RESULT_CHARACTERS; JSON.stringify(fitted).length >= MAX_RESULT_CHARACTERS; room *= 0.9) {
    fitted = { ...report, tasks: await Promise.all(report.tasks.map((task) => cutTask(task, room))) };
    if (room < 1) break;
  }
  return fitted;
}

function keepWhole(session: string, field: LongField, whole: string | unknown[], keep: Keep): Promise<string> {
  if (typeof whole !== "string") return keep(session, `${field}.json`, JSON.stringify(whole, null, 1));
  return keep(session, field === "diff" ? "changes.diff" : `${field}.md`, whole);
}

/** Keeps whole entries only, since half a command must not be run. */
function cutList(list: unknown[], length: number): unknown[] {
  let used = 0;
  for (const [index, entry] of list.entries()) {
    used += JSON.stringify(entry).length + 1;
    if (used > length) return list.slice(0, index);
  }
  return list;
}

/** Names the first few paths, and counts the rest. */
export function listSome(paths: string[]): string {
  const shown = paths.slice(0, 8).map((path) => path.slice(-120));
  return shown.join(", ") + (paths.length > shown.length ? `, and ${paths.length - shown.length} more` : "");
}
