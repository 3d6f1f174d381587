import type { FileDiff, Plan, ToolCall, ToolStatus, Usage } from "../core/events.ts";
import type { AppliedModel } from "../core/model.ts";
import type { AgentEvent } from "./events.ts";
import { toolName } from "./transcript.ts";

export interface PromptResult {
  text: string;
  /** The tool calls that came to an end, in the order in which they began. */
  completedToolRounds: ToolRound[];
  stopReason: "end_turn" | "cancelled";
  /** The session's key, or an id made for this one prompt. Hooks get it as `conversationId`. */
  sessionId: string;
  /** Absent when the turn was cancelled before Cursor began. */
  model?: AppliedModel;
  /** The last plan that the model made. */
  plan?: Plan;
  /** Token counts, which only the print backend reports. */
  usage?: Usage["spend"];
}

export interface ToolRound {
  id: string;
  /** An MCP tool's own name, else the kind of built-in: `shell`, `read`, `edit` and so on. */
  name: string;
  arguments: Record<string, unknown>;
  /** Empty when Cursor does not report it, as for an MCP call. */
  result: string;
  status: Exclude<ToolStatus, "running">;
  exitCode?: number;
  diff?: FileDiff;
}

/** Runs a turn to its end. Rejects if it fails. */
export async function collect(events: AsyncIterable<AgentEvent>, sessionId: string): Promise<PromptResult> {
  const result: PromptResult = { text: "", completedToolRounds: [], stopReason: "end_turn", sessionId };
  const calls = new Map<string, ToolCall>();
  for await (const event of events) {
    if (event.type === "text") result.text += event.text;
    else if (event.type === "tool") calls.set(event.call.id, event.call);
    else if (event.type === "start") result.model = event.model;
    else if (event.type === "plan") result.plan = event.plan;
    else if (event.type === "usage") result.usage = event.usage.spend;
    else if (event.type === "done") result.stopReason = event.stopReason;
    else if (event.type === "error") throw event.error;
  }
  return { ...result, completedToolRounds: [...calls.values()].flatMap(roundOf) };
}

function roundOf(call: ToolCall): ToolRound[] {
  const { id, status, output = "", exitCode, diff } = call;
  if (status === "running") return [];
  return [{ id, name: toolName(call), arguments: call.arguments, result: output, status, exitCode, diff }];
}
