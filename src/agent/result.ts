import type { FileDiff, Plan, StopReason, ToolCall, ToolStatus, TurnEvent, Usage } from "../core/events.ts";
import type { AppliedModel } from "../core/model.ts";
import { addSpend } from "../core/spend.ts";
import { toolName } from "../engine/retell.ts";
import type { AgentEvent } from "./events.ts";

export interface PromptResult<Value = unknown> {
  text: string;
  /** The text after the last tool call. With a `schema`, the bare JSON. */
  finalText: string;
  /** The answer that fits the prompt's `schema`. It is absent without a schema, and after a cancel. */
  value?: Value;
  /** The tool calls that came to an end, in the order in which they began. */
  completedToolRounds: ToolRound[];
  /** The files that the turn's edits changed, or that changed while its commands ran, by their paths from `cwd`. */
  changedFiles: string[];
  /** After `unconfirmed` the answer may be cut short, and after `max_tokens` it is. */
  stopReason: Exclude<StopReason, "tool_calls">;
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
  /** Empty when Cursor does not report it, as for an MCP server's tool. */
  result: string;
  status: Exclude<ToolStatus, "running">;
  exitCode?: number;
  diff?: FileDiff;
}

/** Follows a turn's events to its final answer, without the narration before it. */
export class FinalText {
  readonly #calls = new Set<string>();
  #text = "";
  #superseded = false;

  get text(): string {
    return this.#text.replace(/^\n+/, "");
  }

  add(event: AgentEvent | TurnEvent): void {
    if (event.type === "value") this.#text = event.json;
    else if (event.type === "notice" && event.restarts) this.clear();
    else if (event.type === "text") {
      if (this.#superseded) this.clear();
      this.#text += event.text;
    } else if (event.type === "tool" && !event.call.subagent && !this.#calls.has(event.call.id)) {
      this.#calls.add(event.call.id);
      // Ticking off a todo or watching a command may follow a whole answer.
      if (event.call.kind === "todo" || event.call.kind === "watch") this.#superseded = true;
      else this.clear();
    }
  }

  clear(): void {
    this.#text = "";
    this.#superseded = false;
  }
}

/** Runs a turn to its end. Rejects if it fails. */
export async function collect(
  run: (onChangedFiles: (paths: string[]) => void) => AsyncIterable<AgentEvent>,
  sessionId: string,
): Promise<PromptResult> {
  const result: PromptResult = {
    text: "",
    finalText: "",
    completedToolRounds: [],
    changedFiles: [],
    stopReason: "end_turn",
    sessionId,
  };
  const calls = new Map<string, ToolCall>();
  const final = new FinalText();
  for await (const event of run((paths) => (result.changedFiles = paths))) {
    final.add(event);
    if (event.type === "text") result.text += event.text;
    else if (event.type === "tool") calls.set(event.call.id, event.call);
    else if (event.type === "start") result.model = event.model;
    else if (event.type === "plan") result.plan = event.plan;
    else if (event.type === "value") result.value = event.value;
    else if (event.type === "usage") result.usage = addSpend(result.usage, event.usage.spend);
    else if (event.type === "done") result.stopReason = event.stopReason;
    else if (event.type === "error") throw event.error;
  }
  return { ...result, finalText: final.text, completedToolRounds: [...calls.values()].flatMap(toRound) };
}

function toRound(call: ToolCall): ToolRound[] {
  const { id, status, output = "", exitCode, diff } = call;
  if (status === "running") return [];
  return [{ id, name: toolName(call), arguments: call.arguments, result: output, status, exitCode, diff }];
}
