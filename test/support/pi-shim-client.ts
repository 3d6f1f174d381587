/** Plays the Pi extension against the compiled `cursorx pi-shim`, for tests that need no real Pi. */
import type { HostCall } from "../../src/core/events.ts";
import {
  type Card,
  CARD_TOOL,
  type CardOutcome,
  type Dialog,
  type ShimNotification,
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

export class ShimClient implements AsyncDisposable {
  readonly child: JsonChild<ShimReply & { id: number | null }>;
  /** Replies that belong to no open request. */
  readonly strays: ShimReply[] = [];
  readonly #open = new Map<number | null, (reply: ShimReply) => unknown>();
  #count = 0;

  static async start(place: { env: Record<string, string>; workspace: string }, args: string[] = []) {
    return new ShimClient([await binary(), "pi-shim", ...args], place.env, place.workspace);
  }

  constructor(
    argv: string[],
    env: Record<string, string>,
    readonly cwd: string,
  ) {
    this.child = new JsonChild(argv, { env, cwd }, ({ id, ...reply }) =>
      this.#open.has(id) ? this.#open.get(id)!(reply) : this.strays.push(reply),
    );
  }

  async request(request: ShimRequest, { onReply, choose, signal }: Handlers = {}): Promise<Answered> {
    const id = ++this.#count;
    const replies: ShimReply[] = [];
    const { promise, resolve } = Promise.withResolvers<Answered["closing"]>();
    const cancel = (): void => this.notify({ type: "cancel", request: id });
    this.#open.set(id, (reply) => {
      if (reply.type === "done" || reply.type === "error") return resolve(reply);
      replies.push(reply);
      if (reply.type === "dialog") this.notify({ type: "answer", dialog: reply.dialog, choice: choose?.(reply) });
      return onReply?.(reply);
    });
    this.child.send({ protocol: PROTOCOL, id, ...request });
    if (signal?.aborted) cancel();
    signal?.addEventListener("abort", cancel);
    const closing = (await Promise.race([promise, this.child.ended])) ?? { type: "error", message: "The shim ended." };
    signal?.removeEventListener("abort", cancel);
    this.#open.delete(id);
    return { replies, closing };
  }

  notify(notification: ShimNotification): void {
    this.child.send({ protocol: PROTOCOL, id: ++this.#count, ...notification });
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
    this.client.notify({ type: "release", session: this.id });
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
