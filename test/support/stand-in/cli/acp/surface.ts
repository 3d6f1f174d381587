import type { Actions } from "../../contract.ts";
import type { Message, Peer } from "../../rpc.ts";
import { type Call, newCallId } from "../calls.ts";
import type { Step } from "../history.ts";
import { exit, output } from "../lifetime.ts";
import type { Run } from "../run.ts";
import type { ShownCall, Surface } from "../surface.ts";
import type { ModelChoice } from "./model-choice.ts";
import { completion, heading, petition } from "./tool-shapes.ts";

export interface Connection {
  run: Run;
  peer: Peer;
  /** Whether the client opted in to seeing subagents. */
  subagents: boolean;
  model: ModelChoice;
  /** The team that the user has switched to since the process started. */
  newTeam: string | undefined;
}

const OPTIONS = [
  { optionId: "allow-once", name: "Allow once", kind: "allow_once" },
  { optionId: "allow-always", name: "Allow always", kind: "allow_always" },
  { optionId: "reject-once", name: "Reject", kind: "reject_once" },
];

let callCount = 0;
let fetchCount = 0;

export class AcpSurface implements Surface {
  #withheld = "";

  /** A hidden subagent sends no updates, but its requests still reach the client. */
  constructor(
    private readonly connection: Connection,
    private readonly sessionId: string,
    private readonly hidden = false,
  ) {}

  get showsImages(): boolean {
    return this.connection.run.quirks.seesResultImages ?? false;
  }

  get awaitsSubagents(): boolean {
    return this.connection.subagents;
  }

  update(update: object): Promise<void> {
    return this.send("", update);
  }

  show(content: object): Promise<void> {
    return this.send("agent_message_chunk", { content });
  }

  /** A call that does nothing. */
  note(kind: string, title: string, rawInput: object): Promise<void> {
    return this.#complete(this.#open(kind, { title, rawInput }));
  }

  loadBuiltIn(): Promise<void> {
    return this.note("other", "MCP: tool", {});
  }

  async send(sessionUpdate: string, fields: object, copies = 1): Promise<void> {
    if (this.hidden) return;
    const params = { sessionId: this.sessionId, update: { sessionUpdate, ...fields } };
    await output(`${JSON.stringify({ jsonrpc: "2.0", method: "session/update", params })}\n`.repeat(copies));
  }

  offers(): boolean {
    return true;
  }

  async say(text: string, copies: number): Promise<void> {
    if (this.connection.run.quirks.noStreaming) this.#withheld += text.repeat(copies);
    else await this.#chunk("agent_message_chunk", text, copies);
  }

  think(text: string): Promise<void> {
    return this.#chunk("agent_thought_chunk", text);
  }

  /** A failure is told as more of the answer, after a blank line. */
  finish(failure: string[] = []): void {
    if (this.#withheld) void this.#chunk("agent_message_chunk", this.#withheld);
    this.#withheld = "";
    const lead = failure.join("").startsWith("\n\n") ? "" : "\n\n";
    for (const [index, text] of failure.entries()) void this.#chunk("agent_message_chunk", index ? text : lead + text);
  }

  announce(call: Call): ShownCall {
    const {
      namesOnlyInRequests,
      namesCallsLate = namesOnlyInRequests,
      omitsDiffs,
      repeatsProgress,
    } = this.connection.run.quirks;
    const { kind, placeholder = namesOnlyInRequests && kind === "execute" && "Terminal", ...known } = heading(call);
    const toolCallId = this.#open(kind, placeholder ? { title: placeholder, rawInput: {} } : known);
    if (placeholder && !namesCallsLate) void this.send("tool_call_update", { toolCallId, ...known });
    void this.send("tool_call_update", { toolCallId, status: "in_progress" });
    return {
      askPermission: () => this.#askPermission(call, kind, toolCallId),
      complete: async (outcome) => {
        await this.#complete(toolCallId, omitsDiffs && outcome.changes ? {} : completion(call, outcome));
        if (repeatsProgress) await this.send("tool_call_update", { toolCallId, status: "in_progress" });
        if (call.tool !== "image" || outcome.status !== "ran") return;
        void this.request("cursor/generate_image", { toolCallId, description: call.description, filePath: call.path });
      },
    };
  }

  async todos(todos: Parameters<Actions["todos"]>[0], merge?: boolean): Promise<void> {
    const toolCallId = this.#open("other", { title: "Update TODOs", rawInput: { _toolName: "updateTodos" } });
    const spelled = todos.map((todo) => ({ ...todo, status: `TODO_STATUS_${todo.status.toUpperCase()}` }));
    const title = `Update TODOs: ${todos.map((todo) => todo.content).join(", ")}`;
    void this.send("tool_call_update", { toolCallId, title, rawInput: { _toolName: "updateTodos", todos: spelled } });
    void this.send("tool_call_update", { toolCallId, status: "in_progress" });
    void this.#complete(toolCallId);
    void this.request("cursor/update_todos", { toolCallId, todos, merge });
  }

  plan(plan: Parameters<Actions["plan"]>[0]): Promise<Message> {
    const toolCallId = this.#open("other", { title: "Create Plan", rawInput: { _toolName: "createPlan" } });
    void this.send("plan", { entries: [{ content: plan.name, priority: "high", status: "pending" }] });
    const params = { toolCallId, overview: "", ...plan, todos: [], isProject: false, phases: [] };
    return this.#consult("cursor/create_plan", params, "accepted");
  }

  ask(asked: Parameters<Actions["ask"]>[0]): Promise<Message> {
    const toolCallId = this.#open("other", { title: "Ask Question", rawInput: { _toolName: "askQuestion" } });
    const params = { toolCallId, questions: asked.map((question) => ({ allowMultiple: false, ...question })) };
    return this.#consult("cursor/ask_question", params, "skipped");
  }

  async subagent(task: string, run: (child: Surface) => Promise<void>, isBackground: boolean): Promise<void> {
    const about = { description: task, prompt: task, subagentType: { unspecified: {} } };
    const toolCallId = this.#open("other", { title: `Task: ${task}`, rawInput: { _toolName: "task", ...about } });
    const [agentId, started, visible] = [crypto.randomUUID(), Date.now(), this.connection.subagents];
    const identity = { subagentSessionId: agentId, _meta: { cursor: { toolCallId, agentId, model: "default" } } };
    if (visible) void this.send("subagent_spawned", { ...identity, name: "generalPurpose", task, capabilities: {} });
    void this.send("tool_call_update", { toolCallId, status: "in_progress" });
    if (isBackground) void this.#complete(toolCallId, { rawOutput: { durationMs: 0, isBackground } });
    await run(new AcpSurface(this.connection, visible ? agentId : this.sessionId, !visible));
    const durationMs = Date.now() - started;
    if (visible) void this.send("subagent_state_update", { ...identity, state: "completed" });
    if (!isBackground) void this.#complete(toolCallId, { rawOutput: { durationMs, isBackground } });
    void this.request("cursor/task", { toolCallId, ...about, model: "default", agentId, durationMs });
  }

  request(method: string, params: unknown): Promise<Message> {
    return this.connection.peer.exchange(method, params);
  }

  replay(step: Step, toolCallId: string): void {
    if (step.role !== "tool") {
      return void this.#chunk(step.role === "user" ? "user_message_chunk" : "agent_message_chunk", step.text);
    }
    const { call, outcome } = step.shown!;
    const { placeholder: _, ...known } = heading(call);
    void this.send("tool_call", { toolCallId, status: "pending", ...known });
    void this.#complete(toolCallId, completion(call, outcome));
  }

  #chunk(kind: string, text: string, copies = 1): Promise<void> {
    return this.send(kind, { content: { type: "text", text } }, copies);
  }

  #open(kind: string, fields: object): string {
    const toolCallId = newCallId(callCount++);
    void this.send("tool_call", { toolCallId, kind, status: "pending", ...fields });
    return toolCallId;
  }

  #complete(toolCallId: string, fields?: object): Promise<void> {
    return this.send("tool_call_update", { toolCallId, status: "completed", ...fields });
  }

  async #consult(method: string, params: { toolCallId: string }, unanswered: string): Promise<Message> {
    const outcome = outcomeOf(await this.request(method, params)) ?? { outcome: unanswered };
    if (outcome.outcome !== "cancelled") await this.#complete(params.toolCallId);
    return outcome;
  }

  async #askPermission(call: Call, kind: string, callId: string): Promise<boolean> {
    const { rule, ...shown } = petition(call);
    const toolCallId = call.tool === "fetch" ? `web_fetch_${fetchCount++}` : callId;
    const toolCall = { toolCallId, kind, status: "pending", ...shown };
    const params = { sessionId: this.sessionId, toolCall, options: OPTIONS };
    const choice = outcomeOf(await this.request("session/request_permission", params))?.optionId;
    if (choice === "reject-once" && this.connection.run.quirks.exitsOnRefusal) await exit(1);
    if (choice === "allow-always" && rule) {
      const { profile } = this.connection.run;
      const { allow = [], deny = [] } = profile.config().permissions;
      profile.save({ permissions: { allow: [...allow, rule], deny } });
    }
    return choice === "allow-once" || choice === "allow-always";
  }
}

function outcomeOf(reply: Message): Message | undefined {
  return (reply.result as { outcome?: Message } | undefined)?.outcome;
}
