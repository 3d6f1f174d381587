import { CursorxError } from "../core/errors.ts";
import type { PermissionRequest, Plan, Question, StopReason, TurnEvent } from "../core/events.ts";

/**
 * A turn's events as the library and `repl --json` give them. Cursor's requests appear as plain
 * data, just before the hook that answers them is called.
 */
export type AgentEvent =
  | Exclude<TurnEvent, { type: "permission" | "plan" | "question" | "host_call" | "done" }>
  | { type: "permission"; request: PermissionRequest }
  | { type: "plan"; plan: Plan }
  | { type: "question"; title?: string; questions: Question[] }
  /** The answer to a prompt with a schema, just before `done`. `json` is how the model spelled it. */
  | { type: "value"; value: unknown; json: string }
  | { type: "done"; stopReason: Exclude<StopReason, "tool_calls"> };

/** The one event that ends a turn. */
export type AgentEnd = Extract<AgentEvent, { type: "done" | "error" }>;

/** The end of a turn that threw. After an abort that is a cancel, unless the fence was breached. */
export function toAgentEnd(thrown: unknown, signal?: AbortSignal): AgentEnd {
  const error = CursorxError.from(thrown);
  if (signal?.aborted && error.code !== "fence_breached") return { type: "done", stopReason: "cancelled" };
  return { type: "error", error };
}
