import * as v from "valibot";
import type { CursorxError } from "../../core/errors.ts";
import type { Subagent, Todo } from "../../core/events.ts";
import { isObject, type JsonObject, stringOr } from "../../wire/json.ts";
import type { RpcHandler } from "../../wire/json-rpc.ts";
import { blockText, oneLine } from "../call-labels.ts";
import type { SessionSetup } from "../session-setup.ts";
import type { Rules } from "../policy.ts";
import { TodoList } from "../todo-list.ts";
import { CANCELLED } from "./asks.ts";
import { type Connection, NO_SESSION } from "./connection.ts";
import { Configured, GeneratedImage, PlanUpdate, SubagentUpdate, TodoUpdate, UsageUpdate } from "./messages.ts";
import { type AcpModelPicker, isModeOption } from "./model-picker.ts";
import { AcpToolCalls, outputOf } from "./tool-calls.ts";
import type { AcpTurn } from "./turn.ts";

const ASKS = new Map<string, "permission" | "plan" | "questions">([
  ["session/request_permission", "permission"],
  ["cursor/create_plan", "plan"],
  ["cursor/ask_question", "questions"],
]);

/** These have ids, and so get answers, but Cursor does not wait for them. */
const REPORTS = ["cursor/update_todos", "cursor/task", "cursor/generate_image"];

/** `session/load` replays a session's calls under such ids, and may do so after it has answered. */
function isReplayed({ toolCallId }: JsonObject): boolean {
  return typeof toolCallId === "string" && /^replay-\d+-\d+/.test(toolCallId);
}

/** Turns what the agent sends into the current turn's events. The tripwire stays armed between turns. */
export class AcpListener implements RpcHandler {
  turn: AcpTurn | undefined;
  /** The session's mode, which the agent may change by itself. `undefined` while it is unknown. */
  mode: string | undefined;
  breach: CursorxError | undefined;
  readonly calls: AcpToolCalls;
  readonly #connection: Connection;
  readonly #sessionId: string;
  readonly #rules: Rules;
  readonly #picker: AcpModelPicker;
  readonly #todos = new TodoList();
  readonly #subagents = new Map<string, Subagent>();
  #showsSubagents = false;

  constructor(connection: Connection, sessionId: string, setup: SessionSetup, picker: AcpModelPicker) {
    this.#picker = picker;
    this.#connection = connection;
    this.#sessionId = sessionId;
    this.#rules = setup.rules;
    this.calls = new AcpToolCalls(setup);
  }

  heard(): Promise<void> | undefined {
    return this.turn?.heard();
  }

  request(method: string, params: JsonObject): unknown {
    if (REPORTS.includes(method)) {
      this.notification(method, params);
      return {};
    }
    const ask = ASKS.get(method);
    if (!ask) return NO_SESSION.request(method, params);
    if (!this.turn || this.turn.feed.stopping.aborted) return CANCELLED;
    this.turn.moveOn();
    return this.turn.asks[ask](params);
  }

  notification(method: string, params: JsonObject): void {
    if (isReplayed(params)) return;
    if (method === "session/update" && isObject(params.update)) {
      const from = stringOr(params.sessionId, this.#sessionId);
      this.#update(params.update, from === this.#sessionId ? undefined : from);
    } else if (method === "cursor/update_todos") {
      const { success, output } = v.safeParse(TodoUpdate, params);
      if (success) this.#setTodos(output.todos, output.merge);
    } else if (method === "cursor/generate_image") {
      const { success, output } = v.safeParse(GeneratedImage, params);
      const facts = success ? [output.filePath, output.description].filter(Boolean) : [];
      this.turn?.feed.notice(oneLine(["Cursor generated an image", ...facts].join(": ")));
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
        // Cursor's only repeats a plan that it is about to submit. For other agents it is the todo list.
        const { success, output } = v.safeParse(PlanUpdate, update);
        if (success && !this.#connection.isCursor) this.#setTodos(output.entries, false);
        return;
      }
      default:
        if (!subagent) this.#sessionChanged(update);
    }
  }

  #sessionChanged(update: JsonObject): void {
    switch (update.sessionUpdate) {
      case "current_mode_update":
        this.mode = stringOr(update.currentModeId, this.mode);
        return;
      case "config_option_update": {
        const { success, output } = v.safeParse(Configured, update);
        if (!success) return;
        const before = this.#picker.applied.id;
        this.#picker.adopt(output.configOptions);
        this.mode = output.configOptions.find(isModeOption)?.currentValue ?? this.mode;
        const { id } = this.#picker.applied;
        if (id === before) return;
        return this.turn?.feed.notice(
          `Cursor switched to ${oneLine(id)} by itself. It is set back before the next prompt.`,
        );
      }
      case "usage_update": {
        const { success, output } = v.safeParse(UsageUpdate, update);
        if (success && this.turn) this.turn.window = { usedTokens: output.used, sizeTokens: output.size };
      }
    }
  }

  #tool(update: JsonObject, subagent: string | undefined): void {
    if (isReplayed(update)) return;
    // No `current_mode_update` follows this tool.
    if (update.kind === "switch_mode" && !subagent) this.mode = undefined;
    const call = this.calls.merge(update, subagent);
    if (!call) return;
    if (update.sessionUpdate === "tool_call" && !subagent) this.turn?.moveOn();
    this.turn?.feed.tool(call);
    const { command } = call.arguments;
    if (call.exitCode === 0 && typeof command === "string") this.turn?.commands.push(command);
    // A build that shows its subagents says itself when one ends.
    const isTracked = call.kind === "task" && this.#showsSubagents;
    if (outputOf(update).isBackground === true && !isTracked) this.turn?.feed.background.set(call.id, call.title);

    const breach = this.#rules.breachBy(call);
    if (!breach || this.breach) return;
    this.breach = breach;
    this.turn?.feed.stop();
    void this.#connection.close(breach);
  }

  #subagent(update: JsonObject): void {
    const { success, output } = v.safeParse(SubagentUpdate, update);
    if (!success) return;
    this.#showsSubagents = true;
    const { subagentSessionId: id, name, task, state } = output;
    const status =
      state === "completed" ? state : /fail|error|cancel|abort|stop|disconnect/.test(state) ? "failed" : "running";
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
