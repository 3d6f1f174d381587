import type { CursorxError } from "../../core/errors.ts";
import type { Todo, ToolCall, Usage } from "../../core/events.ts";
import { isObject, type JsonObject, objectOrEmpty, onlyObjects, stringOr } from "../../wire/json.ts";
import type { Rules } from "../policy.ts";
import { blockText, callTitle, newCallId, TODO_STATUSES, type TodoList } from "../reports.ts";
import type { TurnFeed } from "../turn-feed.ts";
import { PrintToolCalls, readWireCall } from "./tool-calls.ts";

const SESSION_NOTICES = {
  nobodyToAsk:
    "Print mode cannot ask for permission, so Cursor rejected a call. Set `approve` to `all`, add an allow rule in Cursor, or use the acp backend.",
  hostCallRejected:
    "Cursor rejected a call of the host's tools, although they are allowed. Run `cursorx doctor --live`.",
  builtInsKept: "This Cursor CLI cannot remove its built-in tools, so only deny rules hold them back.",
};

/** What a session has to tell its user. It waits for Cursor's output, so that a failure at the start can be retried. */
export class Notices {
  readonly #waiting: string[] = [];
  readonly #told = new Set<keyof typeof SESSION_NOTICES>();

  add(text: string): void {
    this.#waiting.push(text);
  }

  once(name: keyof typeof SESSION_NOTICES): void {
    if (!this.#told.has(name)) this.add(SESSION_NOTICES[name]);
    this.#told.add(name);
  }

  deliverTo(feed: TurnFeed): void {
    for (const text of this.#waiting.splice(0)) feed.notice(text);
  }
}

/** What a listener shares with those of the session's other turns. */
export interface ListenerState {
  rules: Rules;
  /** Our name for each MCP server, by the id that Cursor gives it. */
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
  /** The last look-up of a host tool's schema. It is hidden, since as a rule the call itself follows. */
  #lookUp: ToolCall | undefined;

  constructor(
    private readonly feed: TurnFeed,
    private readonly session: ListenerState,
    /** Notices that hold for this process alone. */
    private readonly ownNotices: string[],
  ) {
    this.#calls = new PrintToolCalls(session.rules, session.serverNames);
  }

  hear(event: JsonObject): void {
    this.#say(this.#answer.take(event));
    if (event.type === "thinking") this.#think(stringOr(event.text, ""));
    else if (event.type === "tool_call") this.#tool(event);
    else if (event.type === "interaction_query") this.#query(objectOrEmpty(event.query));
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
    // The token counts of a turn without calls are taken for the size of its context, so a lone look-up must show.
    if (this.#lookUp && !this.#calledTool) feed.tool(this.#lookUp);
    if (isObject(usage)) feed.push({ type: "usage", usage: { spend: readSpend(usage) } });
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

  #think(text: string): void {
    if (text) this.#feedAfterNotices().push({ type: "thinking", text });
  }

  #tool(event: JsonObject): void {
    const { rules, todos } = this.session;
    const wire = readWireCall(event);
    const call = this.#calls.merge(event.call_id, wire, event.subtype === "completed");
    if (!call) return;
    if (wire.name === "getMcpTools" && rules.trustedServer) {
      this.#lookUp = call;
      return this.feed.hiddenCall();
    }
    this.#calledTool = true;
    this.#feedAfterNotices().tool(call);
    this.breach ??= rules.breachBy(call);
    const { isBackground, agentId, shellId } = { ...wire.result, ...objectOrEmpty(wire.result.success) };
    if (isBackground === true && call.status === "completed") {
      // `--single-turn` does not wait for it.
      this.feed.background.set(agentId ?? shellId ?? call.id, call.title);
    }
    if ("rejected" in wire.result && !call.reason) this.#explainRejection(call);
    if (call.kind === "todo" && call.status === "completed") {
      this.feed.push({ type: "todos", todos: todos.update(readTodos(wire.args), wire.args.merge === true) });
    }
  }

  #explainRejection({ kind, mcp }: ToolCall): void {
    const { rules, notices } = this.session;
    if (mcp && mcp.server === rules.trustedServer) notices.once("hostCallRejected");
    else if (rules.approve === "ask" && !rules.fences(kind)) notices.once("nobodyToAsk");
  }

  /** The CLI answers these itself: it accepts a plan, and skips questions. */
  #query({ createPlanRequestQuery: plan, askQuestionInteractionQuery: asked }: JsonObject): void {
    if (isObject(plan) && isObject(plan.args)) this.#plan(plan.args);
    else if (isObject(asked) && isObject(asked.args)) this.#questions(asked.args);
  }

  #plan(args: JsonObject): void {
    const plan = {
      name: stringOr(args.name, ""),
      overview: stringOr(args.overview, ""),
      text: stringOr(args.plan, ""),
      todos: readTodos(args),
    };
    if (this.session.rules.sealed)
      this.#showRejected("plan", `Plan: ${plan.name}`, { name: plan.name, plan: plan.text });
    else this.#feedAfterNotices().push({ type: "plan", plan });
  }

  #questions(args: JsonObject): void {
    const prompts = onlyObjects(args.questions).map(({ prompt }) => stringOr(prompt, ""));
    this.#showRejected("question", `Ask: ${prompts.join(" ")}`, args);
  }

  #showRejected(kind: "plan" | "question", title: string, args: JsonObject): void {
    const call: ToolCall = { id: newCallId(), kind, title: callTitle(title), arguments: args, status: "rejected" };
    this.#feedAfterNotices().tool(call);
  }
}

function readTodos({ todos }: JsonObject): Todo[] {
  return onlyObjects(todos).map(({ id, content, status }) => ({
    id: stringOr(id, ""),
    content: stringOr(content, ""),
    status: TODO_STATUSES.find((known) => status === `TODO_STATUS_${known.toUpperCase()}`) ?? "pending",
  }));
}

function readSpend(usage: JsonObject): Usage["spend"] {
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

/**
 * The CLI says everything twice: in deltas, and again as a flush of the whole segment. This lets each
 * piece through once. The flush before a retry or a query is marked just like a delta, so a delta that
 * equals its segment waits for the next event to tell which it was.
 */
export class AnswerFilter {
  /** What was let through since the last flush. */
  #segment = "";
  #held = "";

  /** Takes every event, and returns the text that is now known to be new. */
  take(event: JsonObject): string {
    if (event.type === "retry" || event.type === "interaction_query") {
      this.#segment = this.#held = "";
      return "";
    }
    // This only announces a retry, so it decides nothing yet.
    if (event.type === "connection") return "";
    const released = this.release();
    return event.type === "assistant" ? released + this.#takeNewText(event) : released;
  }

  release(): string {
    const held = this.#held;
    this.#segment += held;
    this.#held = "";
    return held;
  }

  #takeNewText(event: JsonObject): string {
    const text = messageText(event);
    const segment = this.#segment;
    if (event.model_call_id != null || event.timestamp_ms == null) {
      this.#segment = "";
      return text.startsWith(segment) ? text.slice(segment.length) : "";
    }
    if (text.length === segment.length && text === segment) {
      this.#held = text;
      return "";
    }
    this.#segment += text;
    return text;
  }
}

/** This runs for every token, so it is checked by hand. */
function messageText({ message }: JsonObject): string {
  let text = "";
  if (!isObject(message) || !Array.isArray(message.content)) return text;
  for (const block of message.content) if (isObject(block)) text += blockText(block);
  return text;
}
