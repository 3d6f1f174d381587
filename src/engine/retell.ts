/** Tells a model again of calls that Cursor may have forgotten. */
import { textPart } from "../core/content.ts";
import type { ToolCall } from "../core/events.ts";
import type { Message } from "../core/message.ts";
import { truncate } from "../core/printable.ts";
import { NO_OUTPUT } from "../cursor/prompts.ts";

/** This much of a result tells what a tool did, and the model can read a file again. */
const RESULT_LENGTH = 4000;

export interface CallSummary extends Pick<
  ToolCall,
  "id" | "arguments" | "status" | "exitCode" | "reason" | "interrupted"
> {
  name: string;
  result: string;
}

export function summariseCall(call: ToolCall): CallSummary {
  const { id, arguments: input, status, output = "", exitCode, reason, interrupted } = call;
  const result = truncate(output, RESULT_LENGTH);
  return { id, name: toolName(call), arguments: input, status, result, exitCode, reason, interrupted };
}

/** Gives the call and its result as messages. A call that was cut off gets no result, since it may have run. */
export function retellCall(summary: CallSummary): Message[] {
  const { id, name, arguments: input, status, result, reason, interrupted } = summary;
  const call: Message = { role: "assistant", text: "", calls: [{ id, name, arguments: input }] };
  if (status === "running" || interrupted) return [call];
  const content = [textPart(result || reason || (status === "completed" ? NO_OUTPUT : status))];
  return [call, { role: "tool", callId: id, content, isError: status !== "completed" }];
}

/** An MCP tool's own name, and for a built-in its kind. */
export function toolName({ kind, mcp }: ToolCall): string {
  return mcp?.tool ?? kind;
}
