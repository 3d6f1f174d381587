import type { CursorxError } from "./errors.ts";
import type { AppliedModel } from "./model.ts";

/**
 * A turn never throws: it ends in exactly one `done` or `error`. It is pulled, so a slow consumer
 * slows Cursor down, and a consumer that stops early cancels it.
 */
export type Turn = AsyncIterable<TurnEvent>;

export type TurnEvent =
  /** Comes just ahead of Cursor's first output, so a turn that fails at once has none. */
  | { type: "start"; model: AppliedModel }
  | { type: "text"; text: string }
  | { type: "thinking"; text: string }
  /** The whole state of one of Cursor's own tool calls, sent again whenever it changes. */
  | { type: "tool"; call: ToolCall }
  /** A call for the host to run. Only the bridge sends these. */
  | { type: "host_call"; call: HostCall }
  /** The whole list, not a change to it. */
  | { type: "todos"; todos: Todo[] }
  | { type: "subagent"; subagent: Subagent }
  | Ask
  /** Something that cursorx, not the model, has to tell the user. With `restarts`, the final answer begins anew. */
  | { type: "notice"; text: string; restarts?: true }
  | { type: "usage"; usage: Usage }
  /** `forgettable`: Cursor was stopped after its whole answer, so the next prompt must recap this turn. */
  | { type: "done"; stopReason: StopReason; forgettable?: true; stopSequence?: string }
  | { type: "error"; error: CursorxError };

/** The one event that ends a turn. */
export type TurnEnd = Extract<TurnEvent, { type: "done" | "error" }>;

export function isEnd<Event extends { type: string }>(
  event: Event,
): event is Extract<Event, { type: "done" | "error" }> {
  return event.type === "done" || event.type === "error";
}

/** Cursor waits until `answer` is called. Only the first answer counts, and a cancel makes it moot. */
export type Ask =
  | { type: "permission"; request: PermissionRequest; answer: (allowed: boolean) => void }
  /** Without `answer` the plan is only there to be shown. */
  | { type: "plan"; plan: Plan; answer?: (verdict: PlanVerdict) => void }
  /** `undefined` skips the questions. */
  | { type: "question"; title?: string; questions: Question[]; answer: (answers: Answer[] | undefined) => void };

/**
 * `tool_calls`: the bridge awaits the results of the `host_call` events before it. `unconfirmed`: Cursor answered,
 * and then lost its connection, so the answer may be short. `max_tokens`: the answer was cut off at a limit.
 */
export type StopReason = "end_turn" | "tool_calls" | "unconfirmed" | "max_tokens" | "cancelled";

export const TOOL_KINDS = [
  "shell",
  "read",
  "edit",
  "write",
  "delete",
  "grep",
  "glob",
  "ls",
  "todo",
  "fetch",
  "search",
  "mcp",
  "task",
  // Cursor waits for the output of a background command.
  "watch",
  // Cursor's own plan and question tools.
  "plan",
  "question",
  "other",
] as const;
export type ToolKind = (typeof TOOL_KINDS)[number];

/**
 * `failed` ran and went wrong, as with a non-zero exit. `rejected` never ran: it was refused or
 * denied. Every status but `running` is final, and every call has one by the end of its turn.
 */
export type ToolStatus = "running" | "completed" | "failed" | "rejected";

export interface ToolCall {
  /** Ours: unique in the session, and safe to print or pass on. */
  id: string;
  kind: ToolKind;
  /** One line for people. */
  title: string;
  /** Empty until Cursor sends them: `command`, `path`, `pattern`, `url`, or an MCP tool's own. */
  arguments: Record<string, unknown>;
  status: ToolStatus;
  /** Set on an `mcp` call once its arguments have arrived. */
  mcp?: { server: string; tool: string };
  /** A command's output, or a summary such as a count of matches. A completed `read` has one only if it got a file. */
  output?: string;
  exitCode?: number;
  /** How many matches or files a `grep`, `glob` or `ls` found. The folder that it was given is `arguments.path`. */
  hits?: number;
  /** The pages that a `search` of the web found. Only print mode reports them. */
  sources?: { url: string; title: string }[];
  diff?: FileDiff;
  /** The rest, if the call changed several files. */
  moreDiffs?: FileDiff[];
  /** Why it was `rejected`, where Cursor or a hook says so. */
  reason?: string;
  /** It `failed` because its turn ended first, so it may have done any part of its work. */
  interrupted?: true;
  /** The id of the subagent that made the call. */
  subagent?: string;
}

export interface FileDiff {
  path: string;
  /** Absent for a new file. */
  oldText?: string;
  newText: string;
  /** The file is gone, and `newText` is empty. */
  deleted?: true;
  /** Cursor gave only the changed parts, or nothing, so the texts cannot restore the file. */
  partial?: true;
}

export interface HostCall {
  id: string;
  name: string;
  arguments: Record<string, unknown>;
}

export interface Todo {
  id: string;
  content: string;
  status: "pending" | "in_progress" | "completed" | "cancelled";
}

export interface Subagent {
  id: string;
  name: string;
  task: string;
  status: "running" | "completed" | "failed";
}

export interface PermissionRequest {
  kind: ToolKind;
  title: string;
  /** Cursor's reason for asking, or the arguments as it shows them. */
  detail?: string;
  /** The call in question, when Cursor has announced it. */
  call?: ToolCall;
}

export interface Plan {
  name: string;
  overview: string;
  /** Markdown. */
  text: string;
  todos: Todo[];
}

export type PlanVerdict = { accepted: true } | { accepted: false; reason?: string };

export interface Question {
  id: string;
  prompt: string;
  options: { id: string; label: string }[];
  allowMultiple: boolean;
}

export interface Answer {
  questionId: string;
  optionIds: string[];
}

export interface Usage {
  /** The estimated size of the context and of this reply, for hosts to compact on. Set by the bridge. */
  context?: { inputTokens: number; outputTokens: number };
  /** What the session holds by the agent's own count, and the size of its window. Few agents report it. */
  window?: { usedTokens: number; sizeTokens: number };
  /** What Cursor counted, summed over the turn's steps. Only the print backend reports it. */
  spend?: { inputTokens: number; outputTokens: number; cacheReadTokens: number; cacheWriteTokens: number };
}
