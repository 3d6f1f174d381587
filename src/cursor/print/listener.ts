import type { CursorxError } from "../../core/errors.ts";
import type { Todo, ToolCall, Usage } from "../../core/events.ts";
import { isObject, type JsonObject, stringOr } from "../../wire/json.ts";
import { callTitle, newCallId, objectsIn } from "../call-labels.ts";
import type { Rules } from "../policy.ts";
import { TODO_STATUSES, type TodoList } from "../todo-list.ts";
import type { TurnFeed } from "../turn-feed.ts";
import { AnswerFilter } from "./answer.ts";
import type { Notices } from "./notices.ts";
import { PrintToolCalls, wireCallOf } from "./tool-calls.ts";

/** What outlasts one process. */
export interface SessionContext {
  rules: Rules;
  serverNames: ReadonlyMap<string, string>;
  todos: TodoList;
  notices: Notices;
}

/** Turns one process's `stream-json` events into the turn's. What it does not know, it ignores. */
export class PrintListener {
  breach: CursorxError | undefined;
  readonly #answer = new AnswerFilter();
  readonly #calls: PrintToolCalls;
  #spoke = false;
  #calledTool = false;
  /** The last look-up of a host tool's schema. It is plumbing, and as a rule the call itself follows. */
  #lookUp: ToolCall | undefined;

  constructor(
    private readonly feed: TurnFeed,
    private readonly session: SessionContext,
    /** Notices that hold for this process alone. */
    private readonly ownNotices: string[],
  ) {
    this.#calls = new PrintToolCalls(session.rules, session.serverNames);
  }

  hear(event: JsonObject): void {
    this.#say(this.#answer.take(event));
    if (event.type === "thinking") {
      if (typeof event.text === "string" && event.text)
        this.#feedAfterNotices().push({ type: "thinking", text: event.text });
    } else if (event.type === "tool_call") this.#tool(event);
    else if (event.type === "interaction_query" && isObject(event.query)) this.#query(event.query);
    else if (event.subtype === "task_notification") this.feed.background.delete(event.task_id);
  }

  /** The output has ended, so text that was held back was no repeat. */
  releaseText(): void {
    this.#say(this.#answer.release());
  }

  /** Takes a good `result`. */
  conclude({ result, usage }: JsonObject): void {
    if (!this.#spoke) this.#say(stringOr(result, ""));
    const feed = this.#feedAfterNotices();
    // Without any call, the counts would pass for those of a single step.
    if (this.#lookUp && !this.#calledTool) feed.tool(this.#lookUp);
    if (isObject(usage)) feed.push({ type: "usage", usage: { spend: spendOf(usage) } });
  }

  /** The feed, once it has had the notices that were waiting for Cursor's output. */
  #feedAfterNotices(): TurnFeed {
    if (!this.feed.shown) for (const text of this.ownNotices) this.session.notices.add(text);
    this.session.notices.deliverTo(this.feed);
    return this.feed;
  }

  #say(text: string): void {
    if (!text) return;
    this.#spoke = true;
    this.#feedAfterNotices().text(text);
  }

  #tool(event: JsonObject): void {
    const { rules, todos } = this.session;
    const wire = wireCallOf(event);
    const call = this.#calls.merge(event.call_id, wire, event.subtype === "completed");
    if (wire.name === "getMcpTools" && rules.trustedServer) {
      this.#lookUp = call;
      return this.feed.paragraph();
    }
    this.#calledTool = true;
    this.#feedAfterNotices().tool(call);
    this.breach ??= rules.breachBy(call);
    const { isBackground, agentId, shellId } = {
      ...wire.result,
      ...(isObject(wire.result.success) && wire.result.success),
    };
    // `--single-turn` does not wait for these.
    if (isBackground === true && call.status === "completed")
      this.feed.background.set(agentId ?? shellId ?? call.id, call.title);
    if ("rejected" in wire.result && !call.reason) this.#explainRejection(call);
    if (call.kind === "todo" && call.status === "completed") {
      this.feed.push({ type: "todos", todos: todos.update(todosOf(wire.args), wire.args.merge === true) });
    }
  }

  #explainRejection({ kind, mcp }: ToolCall): void {
    const { rules, notices } = this.session;
    if (mcp && mcp.server === rules.trustedServer) notices.once("hostCallRejected");
    else if (rules.approve === "ask" && !rules.fences(kind)) notices.once("nobodyToAsk");
  }

  /** The CLI answers these itself: it accepts a plan, and skips questions. */
  #query({ createPlanRequestQuery: plan, askQuestionInteractionQuery: asked }: JsonObject): void {
    if (isObject(plan) && isObject(plan.args)) {
      const { name, overview, plan: text } = plan.args;
      const words = { name: stringOr(name, ""), overview: stringOr(overview, ""), text: stringOr(text, "") };
      if (!this.session.rules.sealed)
        return this.#feedAfterNotices().push({ type: "plan", plan: { ...words, todos: todosOf(plan.args) } });
      this.#unanswered("plan", `Plan: ${words.name}`, { name: words.name, plan: words.text });
    } else if (isObject(asked) && isObject(asked.args)) {
      const prompts = objectsIn(asked.args.questions).map(({ prompt }) => stringOr(prompt, ""));
      this.#unanswered("question", `Ask: ${prompts.join(" ")}`, asked.args);
    }
  }

  #unanswered(kind: "plan" | "question", title: string, given: JsonObject): void {
    this.#feedAfterNotices().tool({
      id: newCallId(),
      kind,
      title: callTitle(title),
      arguments: given,
      status: "rejected",
    });
  }
}

function todosOf({ todos }: JsonObject): Todo[] {
  return objectsIn(todos).map(({ id, content, status }) => ({
    id: stringOr(id, ""),
    content: stringOr(content, ""),
    status: TODO_STATUSES.find((known) => status === `TODO_STATUS_${known.toUpperCase()}`) ?? "pending",
  }));
}

function spendOf(usage: JsonObject): Usage["spend"] {
  // Cursor writes 64-bit numbers as strings.
  const count = (value: unknown): number => {
    const number = typeof value === "string" ? Number(value) : value;
    return typeof number === "number" && Number.isSafeInteger(number) && number > 0 ? number : 0;
  };
  return {
    inputTokens: count(usage.inputTokens),
    outputTokens: count(usage.outputTokens),
    cacheReadTokens: count(usage.cacheReadTokens),
    cacheWriteTokens: count(usage.cacheWriteTokens),
  };
}
