import type { CursorxError } from "../../core/errors.ts";
import type { Subagent, Todo, Usage } from "../../core/events.ts";
import { oneLine } from "../../core/printable.ts";
import { isObject, type JsonObject, stringOr } from "../../wire/json.ts";
import type { RpcCall, RpcHandler } from "../../wire/json-rpc.ts";
import type { Rules } from "../policy.ts";
import { blockText, TodoList } from "../reports.ts";
import type { SessionSetup } from "../session-setup.ts";
import { type Connection, NO_SESSION } from "./connection.ts";
import {
  CANCELLED,
  type ConfigOption,
  Configured,
  GeneratedImage,
  PlanUpdate,
  SubagentUpdate,
  TodoUpdate,
  tryRead,
  UsageUpdate,
} from "./messages.ts";
import { type AcpModelPicker, isModeOption } from "./model-picker.ts";
import { AcpToolCalls, readRawOutput } from "./tool-calls.ts";
import type { AcpTurn } from "./turn.ts";

/** The requests that Cursor waits on, and the method of `Asks` that answers each. */
const ASKS = new Map<string, "permission" | "plan" | "questions">([
  ["session/request_permission", "permission"],
  ["cursor/create_plan", "plan"],
  ["cursor/ask_question", "questions"],
]);

/** Notifications that Cursor sends as requests. They get answers, which it does not wait for. */
const REPORTS = ["cursor/update_todos", "cursor/task", "cursor/generate_image"];

/** Turns what the agent sends into the current turn's events, and watches for a breach even between turns. */
export class AcpListener implements RpcHandler {
  turn: AcpTurn | undefined;
  /** The session's mode, which the agent may change by itself. `undefined` while it is unknown. */
  mode: string | undefined;
  breach: CursorxError | undefined;
  /** The size of the context, if the agent reports it. No known build of Cursor does. */
  window: Usage["window"];
  readonly calls: AcpToolCalls;
  readonly #rules: Rules;
  readonly #todos = new TodoList();
  readonly #subagents = new Map<string, Subagent>();
  #showsSubagents = false;

  constructor(
    private readonly connection: Connection,
    private readonly sessionId: string,
    setup: SessionSetup,
    private readonly picker: AcpModelPicker,
  ) {
    this.#rules = setup.rules;
    this.calls = new AcpToolCalls(setup);
  }

  heard(): Promise<void> | undefined {
    return this.turn?.heard();
  }

  request(method: string, params: JsonObject, call: RpcCall): unknown {
    if (REPORTS.includes(method)) {
      this.notification(method, params);
      return {};
    }
    const ask = ASKS.get(method);
    if (!ask) return NO_SESSION.request(method, params, call);
    if (!this.turn || this.turn.feed.stopping.aborted) return CANCELLED;
    this.turn.releaseHeld();
    return this.turn.asks[ask](params);
  }

  notification(method: string, params: JsonObject): void {
    if (isReplayed(params)) return;
    if (method === "session/update" && isObject(params.update)) {
      const from = stringOr(params.sessionId, this.sessionId);
      this.#update(params.update, from === this.sessionId ? undefined : from);
    } else if (method === "cursor/update_todos") {
      const update = tryRead(TodoUpdate, params);
      if (update) this.#setTodos(update.todos, update.merge);
    } else if (method === "cursor/generate_image") {
      const image = tryRead(GeneratedImage, params);
      const words = ["Cursor generated an image", image?.filePath, image?.description].filter(Boolean);
      this.turn?.feed.notice(oneLine(words.join(": ")));
    }
  }

  #update(update: JsonObject, subagent: string | undefined): void {
    switch (update.sessionUpdate) {
      case "agent_message_chunk":
      case "agent_thought_chunk": {
        // This runs for every token, so it is checked by hand. A subagent speaks to its parent, not to the user.
        const text = isObject(update.content) ? blockText(update.content) : "";
        if (!text || subagent || this.breach) return;
        return update.sessionUpdate === "agent_message_chunk" ? this.turn?.text(text) : this.turn?.thought(text);
      }
      case "tool_call":
      case "tool_call_update":
        return this.#tool(update, subagent);
      case "subagent_spawned":
      case "subagent_state_update":
        return this.#subagent(update);
      case "plan": {
        // For other agents this is the todo list. Cursor only repeats a plan that it is about to submit.
        const plan = tryRead(PlanUpdate, update);
        if (plan && !this.connection.isCursor) this.#setTodos(plan.entries, false);
        return;
      }
      default:
        if (!subagent) this.#sessionChanged(update);
    }
  }

  #sessionChanged(update: JsonObject): void {
    if (update.sessionUpdate === "current_mode_update") {
      this.mode = stringOr(update.currentModeId, this.mode);
    } else if (update.sessionUpdate === "config_option_update") {
      const configured = tryRead(Configured, update);
      if (configured) this.#optionsChanged(configured.configOptions);
    } else if (update.sessionUpdate === "usage_update") {
      const usage = tryRead(UsageUpdate, update);
      if (usage) this.window = { usedTokens: usage.used, sizeTokens: usage.size };
    }
  }

  #optionsChanged(options: ConfigOption[]): void {
    const before = this.picker.applied.id;
    this.picker.adopt(options);
    this.mode = options.find(isModeOption)?.currentValue ?? this.mode;
    const { id } = this.picker.applied;
    if (id === before) return;
    this.turn?.feed.notice(`Cursor switched to ${oneLine(id)} by itself. It is set back before the next prompt.`);
  }

  #tool(update: JsonObject, subagent: string | undefined): void {
    if (isReplayed(update)) return;
    // No `current_mode_update` follows this tool.
    if (update.kind === "switch_mode" && !subagent) this.mode = undefined;
    const call = this.calls.merge(update, subagent);
    if (!call) return;
    if (update.sessionUpdate === "tool_call" && !subagent) this.turn?.releaseHeld();
    this.turn?.tool(call);
    // A build that shows its subagents says itself when one ends.
    const endIsReported = call.kind === "task" && this.#showsSubagents;
    if (readRawOutput(update).isBackground === true && !endIsReported)
      this.turn?.feed.background.set(call.id, call.title);

    const breach = this.#rules.breachBy(call);
    if (!breach || this.breach) return;
    this.breach = breach;
    this.turn?.feed.stop();
    void this.connection.close(breach);
  }

  #subagent(update: JsonObject): void {
    const report = tryRead(SubagentUpdate, update);
    if (!report) return;
    this.#showsSubagents = true;
    const { subagentSessionId: id, name, task, state } = report;
    const status = readSubagentStatus(state);
    const subagent: Subagent = { ...(this.#subagents.get(id) ?? { id, name, task }), status };
    if (status === "running") this.#subagents.set(id, subagent);
    else this.#subagents.delete(id);
    this.turn?.feed.subagent(subagent);
  }

  #setTodos(todos: Todo[], merge: boolean): void {
    const whole = this.#todos.update(todos, merge);
    this.turn?.feed.push({ type: "todos", todos: whole });
  }
}

/** `session/load` replays a session's calls under such ids, and may do so after it has answered. */
function isReplayed({ toolCallId }: JsonObject): boolean {
  return typeof toolCallId === "string" && /^replay-\d+-\d+/.test(toolCallId);
}

function readSubagentStatus(state: string): Subagent["status"] {
  if (state === "completed") return state;
  return /fail|error|cancel|abort|stop|disconnect/.test(state) ? "failed" : "running";
}
