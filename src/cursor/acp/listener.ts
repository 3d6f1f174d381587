import * as v from "valibot";
import type { CursorxError } from "../../core/errors.ts";
import type { Subagent, Todo } from "../../core/events.ts";
import { isObject, type JsonObject, stringOr } from "../../wire/json.ts";
import type { RpcHandler } from "../../wire/json-rpc.ts";
import type { Rules } from "../policy.ts";
import { TodoList } from "../todo-list.ts";
import { CANCELLED } from "./asks.ts";
import { type Connection, DEAF } from "./connection.ts";
import { PlanUpdate, SubagentUpdate, TodoUpdate } from "./messages.ts";
import { ToolCalls } from "./tool-calls.ts";
import type { AcpTurn } from "./turn.ts";

const ASKS = new Map<string, "permission" | "plan" | "questions">([
  ["session/request_permission", "permission"],
  ["cursor/create_plan", "plan"],
  ["cursor/ask_question", "questions"],
]);

/** These have ids, and so get answers, but Cursor does not wait for them. */
const REPORTS = ["cursor/update_todos", "cursor/task", "cursor/generate_image"];

/** Turns what the agent sends into the current turn's events. The tripwire stays armed between turns. */
export class Listener implements RpcHandler {
  turn: AcpTurn | undefined;
  /** The session's mode, which the agent may change by itself. */
  mode: string | undefined;
  breach: CursorxError | undefined;
  readonly calls: ToolCalls;
  readonly #connection: Connection;
  readonly #sessionId: string;
  readonly #rules: Rules;
  readonly #todos = new TodoList();
  readonly #subagents = new Map<string, Subagent>();

  constructor(connection: Connection, sessionId: string, rules: Rules) {
    this.#connection = connection;
    this.#sessionId = sessionId;
    this.#rules = rules;
    this.calls = new ToolCalls(rules);
  }

  heard(): Promise<void> | undefined {
    return this.turn?.feed.heard();
  }

  request(method: string, params: JsonObject): unknown {
    if (REPORTS.includes(method)) {
      this.notification(method, params);
      return {};
    }
    const ask = ASKS.get(method);
    if (!ask) return DEAF.request(method, params);
    if (!this.turn || this.turn.feed.stopping.aborted) return CANCELLED;
    this.turn.releaseText();
    return this.turn.asks[ask](params);
  }

  notification(method: string, params: JsonObject): void {
    if (method === "session/update" && isObject(params.update)) {
      const from = stringOr(params.sessionId, this.#sessionId);
      this.#update(params.update, from === this.#sessionId ? undefined : from);
    } else if (method === "cursor/update_todos") {
      const { success, output } = v.safeParse(TodoUpdate, params);
      if (success) this.#setTodos(output.todos, output.merge);
    }
  }

  #update(update: JsonObject, subagent: string | undefined): void {
    switch (update.sessionUpdate) {
      case "agent_message_chunk":
      case "agent_thought_chunk": {
        // This runs for every token, so it is checked by hand. A subagent speaks to its parent, not to the user.
        const text = isObject(update.content) ? update.content.text : undefined;
        if (typeof text !== "string" || !text || subagent || this.breach) return;
        if (update.sessionUpdate === "agent_message_chunk") return this.turn?.text(text);
        return this.turn?.push({ type: "thinking", text });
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
      case "current_mode_update":
        if (!subagent) this.mode = stringOr(update.currentModeId, this.mode);
    }
  }

  #tool(update: JsonObject, subagent: string | undefined): void {
    const call = this.calls.merge(update, subagent);
    if (!call) return;
    if (update.sessionUpdate === "tool_call" && !subagent) this.turn?.releaseText();
    this.turn?.feed.tool(call);

    const breach = this.#rules.breachBy(call);
    if (!breach || this.breach) return;
    this.breach = breach;
    this.turn?.feed.stop();
    void this.#connection.close(breach);
  }

  #subagent(update: JsonObject): void {
    const { success, output } = v.safeParse(SubagentUpdate, update);
    if (!success) return;
    const { subagentSessionId: id, name, task, state } = output;
    const status = state === "completed" ? state : /fail|error|cancel|abort/.test(state) ? "failed" : "running";
    const subagent: Subagent = { ...(this.#subagents.get(id) ?? { id, name, task }), status };
    if (status === "running") this.#subagents.set(id, subagent);
    else this.#subagents.delete(id);
    this.turn?.feed.push({ type: "subagent", subagent });
  }

  #setTodos(todos: Todo[], merge: boolean): void {
    const whole = this.#todos.update(todos, merge);
    this.turn?.feed.push({ type: "todos", todos: whole });
  }
}
