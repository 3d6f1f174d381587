import { textPart } from "../core/content.ts";
import type { ErrorCode } from "../core/errors.ts";
import type { Plan, ToolCall } from "../core/events.ts";
import type { Message } from "../core/message.ts";
import { NO_OUTPUT } from "../cursor/prompts.ts";
import type { AgentEvent } from "./events.ts";
import type { Exchange, Step } from "./saved-session.ts";

/** Enough to tell what a tool did. The model can read a file again. */
const RESULT_LENGTH = 4000;
/** The prompt itself may have caused these, and would fail every later turn that recapped it. */
const PROMPT_FAULTS: ErrorCode[] = ["context_overflow", "refused", "failed"];
const CUT_SHORT: Message = { role: "assistant", text: "", calls: [], cutShort: true };

/** Adds to `reply` whatever part of the event is worth keeping. */
export function record(reply: Step[], event: AgentEvent): void {
  if (event.type === "text") say(reply, event.text);
  else if (event.type === "plan") say(reply, `\n\n${planText(event.plan)}\n\n`);
  else if (event.type === "tool") {
    const { id, title, arguments: input, status, output = "" } = event.call;
    const result = output.length > RESULT_LENGTH ? `${output.slice(0, RESULT_LENGTH).toWellFormed()}…` : output;
    const step: Step = { type: "tool", id, name: toolName(event.call), title, arguments: input, status, result };
    const known = reply.findLastIndex((earlier) => earlier.type === "tool" && earlier.id === id);
    reply[known < 0 ? reply.length : known] = step;
  }
}

/** An MCP tool's own name, and for a built-in its kind. */
export function toolName({ kind, mcp }: ToolCall): string {
  return mcp?.tool ?? kind;
}

/** A plan as Markdown. */
export function planText({ name, overview, text, todos }: Plan): string {
  const steps = todos.map(({ content, status }) => `- [${status === "completed" ? "x" : " "}] ${content}`).join("\n");
  return [name && `**Plan: ${name}**`, overview, text.trim(), steps].filter(Boolean).join("\n\n");
}

/** The turns as a model is shown them, when Cursor no longer has them. */
export function messagesOf(turns: readonly Exchange[]): Message[] {
  return turns.flatMap(({ prompt, reply, outcome, error }): Message[] => {
    const asked: Message[] = PROMPT_FAULTS.some((code) => code === error) ? [] : [{ role: "user", content: prompt }];
    const messages = [...asked, ...reply.flatMap(messagesOfStep)];
    return outcome === "completed" || messages.length === 0 ? messages : [...messages, CUT_SHORT];
  });
}

function messagesOfStep(step: Step): Message[] {
  if (step.type === "text") return [{ role: "assistant", text: step.text, calls: [] }];
  const { id, name, status, result } = step;
  const call: Message = { role: "assistant", text: "", calls: [{ id, name, arguments: step.arguments }] };
  if (status === "running") return [call];
  const content = [textPart(result || (status === "completed" ? NO_OUTPUT : status))];
  return [call, { role: "tool", callId: id, content, isError: status !== "completed" }];
}

function say(reply: Step[], text: string): void {
  const last = reply.at(-1);
  if (last?.type === "text") last.text += text;
  else reply.push({ type: "text", text });
}
