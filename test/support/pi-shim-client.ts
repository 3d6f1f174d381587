/** Plays the Pi extension against the compiled `cursorx pi-shim`, for tests that need no real Pi. */
import type { HostCall } from "../../src/core/events.ts";
import {
  type Card,
  CARD_TOOL,
  type CardOutcome,
  type Dialog,
  PROTOCOL,
  type ShimReply,
  type ShimRequest,
  type PiTurnRequest,
} from "../../src/pi/protocol.ts";
import { binary } from "./binary.ts";
import { JsonChild } from "./json-child.ts";

export const piTool = (name: string) => ({ name, description: `Pi's ${name}`, parameters: { type: "object" } });
/** What Pi has active by default, with the extension loaded. */
export const PI_TOOLS = ["read", "bash", "edit", "write", CARD_TOOL].map(piTool);

export interface Handlers {
  /** The shim is not read until a promise from this has settled. */
  onReply?: (reply: ShimReply) => unknown;
  /** Without it, dialogs are dismissed. */
  choose?: (dialog: Dialog) => string | undefined;
  signal?: AbortSignal;
}

export interface Answered {
  replies: ShimReply[];
  /** If the shim ends first, an `error` that says so. */
  closing: Extract<ShimReply, { type: "done" | "error" }>;
}

/** A message of the shim's: progress or a question for the request `params.id`, or the answer to the request `id`. */
interface ShimMessage {
  id?: number | null;
  method?: string;
  params?: { id: number; value: ShimReply & Dialog };
  result?: Answered["closing"];
  error?: { message: string };
}

export class ShimClient implements AsyncDisposable {
  readonly child: JsonChild<ShimMessage>;
  /** Messages that belong to no open request. */
  readonly strays: ShimMessage[] = [];
  readonly #open = new Map<unknown, (message: ShimMessage) => unknown>();
  #count = 0;

  static async start(place: { env: Record<string, string>; workspace: string }, args: string[] = []) {
    return new ShimClient([await binary(), "pi-shim", ...args], place.env, place.workspace);
  }

  constructor(
    argv: string[],
    env: Record<string, string>,
    readonly cwd: string,
  ) {
    this.child = new JsonChild(argv, { env, cwd }, (message) => {
      if (message.method === "$/cancelRequest") return undefined;
      const onMessage = this.#open.get(message.params?.id ?? message.id);
      return onMessage ? onMessage(message) : this.strays.push(message);
    });
  }

  async request({ type, ...rest }: ShimRequest, { onReply, choose, signal }: Handlers = {}): Promise<Answered> {
    const id = ++this.#count;
    const replies: ShimReply[] = [];
    const { promise, resolve } = Promise.withResolvers<Answered["closing"]>();
    const cancel = (): void => this.#send({ method: "$/cancelRequest", params: { id } });
    this.#open.set(id, ({ id: question, method, params, result, error }) => {
      if (!params) return resolve(result ?? { type: "error", message: error!.message });
      if (method === "$/question") return this.#send({ id: question, result: choose?.(params.value) ?? null });
      replies.push(params.value);
      return onReply?.(params.value);
    });
    this.#send({ id, method: type, params: { protocol: PROTOCOL, ...rest } });
    if (signal?.aborted) cancel();
    signal?.addEventListener("abort", cancel);
    const closing = (await Promise.race([promise, this.child.ended])) ?? { type: "error", message: "The shim ended." };
    signal?.removeEventListener("abort", cancel);
    this.#open.delete(id);
    return { replies, closing };
  }

  release(session: string): void {
    this.#send({ method: "release", params: { session } });
  }

  #send(message: object): void {
    this.child.send({ jsonrpc: "2.0", ...message });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.child[Symbol.asyncDispose]();
  }
}

export interface Run {
  text: string;
  thinking: string;
  cards: (Card & CardOutcome)[];
  replies: ShimReply[];
  error?: string;
}

/** A Pi session: it keeps the history, and loops over cards and tool calls as Pi's agent does. */
export class ShimSession {
  readonly id = crypto.randomUUID();
  readonly messages: Record<string, unknown>[] = [];
  systemPrompt = "";
  tools = PI_TOOLS;
  request: Partial<PiTurnRequest> = {};
  runTool: (call: HostCall) => string | Promise<string> = ({ name }) => `${name} ran`;

  /** `client` may be replaced, as when a shim is started again. */
  constructor(public client: ShimClient) {}

  async prompt(text: string, handlers: Handlers = {}): Promise<Run> {
    const run: Run = { text: "", thinking: "", cards: [], replies: [] };
    this.messages.push({ role: "user", content: text });
    for (let card: string | undefined; ;) {
      const calls = this.#record(await this.client.request(this.#next(card), handlers), run);
      for (const call of calls) await this.#execute(call, run, handlers);
      if (calls.length === 0 || run.error) break;
      card = calls.find(({ name }) => name === CARD_TOOL)?.id;
    }
    this.client.release(this.id);
    return run;
  }

  #next(card: string | undefined): ShimRequest {
    if (card) return { type: "resume", card };
    const context = { systemPrompt: this.systemPrompt, tools: this.tools, messages: this.messages };
    return { type: "turn", cwd: this.client.cwd, session: this.id, model: "auto", context, ...this.request };
  }

  /** Adds the assistant's message to the history, and returns the calls to run. */
  #record({ replies, closing }: Answered, run: Run): HostCall[] {
    const joined = (type: string): string =>
      replies.reduce((sum, reply) => (reply.type === type && "text" in reply ? sum + reply.text : sum), "");
    const calls = replies.flatMap((reply) => (reply.type === "call" ? [reply.call] : []));
    const content = [{ type: "text", text: joined("text") }, ...calls.map((call) => ({ type: "toolCall", ...call }))];
    this.messages.push({ role: "assistant", content, stopReason: closing.type === "error" ? "error" : "stop" });
    run.text += joined("text");
    run.thinking += joined("thinking");
    run.replies = run.replies.concat(replies, closing);
    if (closing.type === "error") run.error = closing.message;
    return run.error ? [] : calls;
  }

  async #execute(call: HostCall, run: Run, handlers: Handlers): Promise<void> {
    const result = { role: "toolResult", toolCallId: call.id, toolName: call.name };
    if (call.name !== CARD_TOOL) return void this.messages.push({ ...result, content: await this.runTool(call) });

    const { replies, closing } = await this.client.request({ type: "outcome", card: call.id }, handlers);
    const outcome = replies.find((reply) => reply.type === "outcome")?.outcome;
    run.replies.push(...replies);
    if (outcome) run.cards.push({ ...(call.arguments as Card), ...outcome });
    else run.error = closing.type === "error" ? closing.message : "Stopped.";
    this.messages.push({ ...result, content: outcome?.text ?? run.error, isError: outcome?.failed ?? true });
  }
}
