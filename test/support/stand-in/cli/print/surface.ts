import type { Actions } from "../../contract.ts";
import type { Message } from "../../rpc.ts";
import { type Call, newCallId } from "../calls.ts";
import { output } from "../lifetime.ts";
import type { ShownCall, Surface } from "../surface.ts";
import { argsOf, AWAIT_MS, flagName, KINDS, resultOf } from "./tool-shapes.ts";

export interface Stream {
  sessionId: string;
  /** False for the other output formats, and for a subagent. */
  events: boolean;
  deltas: boolean;
  allowedTools: string[] | undefined;
  awaitsSubagents: boolean;
}

export class PrintSurface implements Surface {
  readonly showsImages = true;
  readonly watchMs = AWAIT_MS;
  readonly requestId = crypto.randomUUID();
  /** All text so far, with nothing between its segments. */
  answer = "";
  modelCalls = 1;
  #segment = "";
  #thinking = false;
  #callCount = 0;
  #openCalls = 0;
  readonly #schemasFetched = new Set<string>();

  constructor(private readonly stream: Stream) {}

  get awaitsSubagents(): boolean {
    return this.stream.awaitsSubagents;
  }

  update(event: object): Promise<void> {
    return this.emit(event);
  }

  /** Print mode has a shape for neither. */
  async show(): Promise<void> {}
  async loadBuiltIn(): Promise<void> {}

  async emit(event: object, copies = 1): Promise<void> {
    if (!this.stream.events) return;
    await output(`${JSON.stringify({ ...event, session_id: this.stream.sessionId })}\n`.repeat(copies));
  }

  /** An MCP tool is reached in two steps, and needs both. */
  offers(tool: keyof typeof KINDS): boolean {
    const kinds = tool === "mcp" ? ["getMcpTools", "mcp"] : [KINDS[tool]];
    return kinds.every((kind) => this.stream.allowedTools?.includes(flagName(kind)) ?? true);
  }

  async say(text: string, copies: number): Promise<void> {
    this.#endThought();
    this.#segment += text.repeat(copies);
    this.answer += text.repeat(copies);
    if (this.stream.deltas) await this.emit({ ...assistant(text), timestamp_ms: Date.now() }, copies);
  }

  think(text: string): Promise<void> {
    this.#thinking = true;
    return this.emit({ type: "thinking", subtype: "delta", text, timestamp_ms: Date.now() });
  }

  /** Sends the text since the last flush as one event, even if its deltas are already out. */
  flush(marks: object = {}): void {
    this.#endThought();
    if (this.#segment) void this.emit({ ...assistant(this.#segment), ...marks });
    this.#segment = "";
  }

  announce(call: Call): ShownCall {
    if (call.tool === "mcp" && !this.#schemasFetched.has(call.name)) {
      this.#schemasFetched.add(call.name);
      const content = JSON.stringify({ tool: call.name });
      void this.#start("getMcpTools", { server: call.server, toolName: call.name })({ success: { content } });
    }
    const complete = this.#start(KINDS[call.tool], argsOf(call));
    return {
      askPermission: async () => false,
      complete: (outcome) => complete(resultOf(call, outcome), outcome.status === "ran"),
    };
  }

  todos(list: Parameters<Actions["todos"]>[0], merge?: boolean): Promise<void> {
    const todos = list.map((todo) => ({ ...todo, status: `TODO_STATUS_${todo.status.toUpperCase()}` }));
    return this.#start(KINDS.todos, { todos, merge })({
      success: { todos, totalCount: todos.length, wasMerge: merge },
    });
  }

  async plan(plan: Parameters<Actions["plan"]>[0]): Promise<Message> {
    this.#query("createPlanRequest", plan, { success: {} });
    await this.#start(KINDS.plan, plan)({ success: {} });
    return { outcome: "accepted" };
  }

  async ask(questions: Parameters<Actions["ask"]>[0]): Promise<Message> {
    this.#query("askQuestionInteraction", { questions }, { rejected: { reason: "Questions skipped" } });
    return { outcome: "skipped" };
  }

  async subagent(task: string, run: (child: Surface) => Promise<void>, isBackground: boolean): Promise<void> {
    const complete = this.#start(KINDS.subagent, { description: task, prompt: task });
    const child = new PrintSurface({ ...this.stream, events: false });
    if (isBackground) {
      const agentId = crypto.randomUUID();
      void complete({ success: { agentId, isBackground } });
      await run(child);
      const notice = { task_id: agentId, status: "success", title: task, detail: child.answer };
      return this.emit({ type: "system", subtype: "task_notification", ...notice });
    }
    await run(child);
    await complete({ success: { conversationSteps: [{ assistantMessage: { text: child.answer } }] } });
  }

  async request(): Promise<Message> {
    throw new Error("Print mode has no client to send a request to");
  }

  #endThought(): void {
    if (this.#thinking) void this.emit({ type: "thinking", subtype: "completed", timestamp_ms: Date.now() });
    this.#thinking = false;
  }

  /** The CLI answers a query itself. The flush before one looks just like a delta. */
  #query(name: string, args: object, result: object): void {
    this.flush({ timestamp_ms: Date.now() });
    const [id, common] = [this.#callCount++, { type: "interaction_query", query_type: `${name}Query` }];
    void this.emit({ ...common, subtype: "request", query: { id, [`${name}Query`]: { args } } });
    void this.emit({ ...common, subtype: "response", response: { id, [`${name}Response`]: { result } } });
  }

  /** Returns the function that completes the call. One that did not run no longer shows its arguments. */
  #start(kind: string, args: object): (result: object, ran?: boolean) => Promise<void> {
    const id = newCallId(this.#callCount++);
    const modelCall = `${this.requestId}-${this.modelCalls - 1}-a1b2`;
    const marks = () => ({ model_call_id: modelCall, timestamp_ms: Date.now() });
    const siblings = { hookAdditionalContexts: [], toolCallId: id, startedAtMs: String(Date.now()) };
    const event = (subtype: string, body: object, more?: object) => {
      const call = { [`${kind}ToolCall`]: body, ...siblings, ...more };
      return this.emit({ type: "tool_call", subtype, call_id: id, tool_call: call, ...marks() });
    };
    this.flush(marks());
    this.#openCalls++;
    void event("started", { args });
    return (result, ran = true) => {
      if (--this.#openCalls === 0) this.modelCalls++;
      return event("completed", ran ? { args, result } : { result }, { completedAtMs: String(Date.now()) });
    };
  }
}

function assistant(text: string): object {
  return { type: "assistant", message: { role: "assistant", content: [{ type: "text", text }] } };
}
