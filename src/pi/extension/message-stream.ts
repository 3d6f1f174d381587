import type { HostCall } from "../../core/events.ts";
import type { ClosingReply, ShimReply } from "../protocol.ts";
import type { PiAssistantMessage, PiBlock, PiStreamEvent, StreamModel } from "./pi-api.ts";

const FREE = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 };

/** One assistant message as it grows, in the events that Pi expects of a provider. */
export class MessageStream {
  readonly #message: PiAssistantMessage;
  readonly #result: Promise<PiAssistantMessage>;
  #settle!: (message: PiAssistantMessage) => void;
  #waiting: PiStreamEvent[] = [];
  #wake: (() => void) | undefined;
  #open: Exclude<PiBlock, { type: "toolCall" }> | undefined;
  #ended = false;

  constructor({ api, provider, id }: StreamModel) {
    const usage = { input: 0, output: 0, totalTokens: 0, cacheRead: 0, cacheWrite: 0, cost: { ...FREE } };
    const timestamp = Date.now();
    this.#message = { role: "assistant", content: [], api, provider, model: id, usage, stopReason: "stop", timestamp };
    this.#result = new Promise((resolve) => (this.#settle = resolve));
    this.#push({ type: "start", partial: this.#message });
  }

  add(reply: ShimReply): void {
    if (reply.type === "text" || reply.type === "thinking") this.#append(reply.type, reply.text);
    else if (reply.type === "plan") this.#addPlan(reply.text);
    else if (reply.type === "call") this.#addCall(reply.call);
    else if (reply.type === "activity") (this.#message.cursorActivity ??= []).push(reply.line);
  }

  finish({ usage, truncated }: Extract<ClosingReply, { type: "done" }>): void {
    Object.assign(this.#message.usage, usage);
    if (truncated) this.#message.stopReason = "length";
    this.#end({ type: "done", reason: this.#message.stopReason, message: this.#message });
  }

  fail(reason: "error" | "aborted", errorMessage: string): void {
    Object.assign(this.#message, { stopReason: reason, errorMessage });
    this.#end({ type: "error", reason, error: this.#message });
  }

  result(): Promise<PiAssistantMessage> {
    return this.#result;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<PiStreamEvent> {
    while (this.#waiting.length > 0 || !this.#ended) {
      if (this.#waiting.length === 0) await new Promise<void>((resolve) => (this.#wake = resolve));
      yield* this.#waiting.splice(0);
    }
  }

  #append(type: "text" | "thinking", delta: string): void {
    if (this.#open?.type !== type) this.#begin(type === "text" ? { type, text: "" } : { type, thinking: "" });
    const block = this.#open!;
    if (block.type === "text") block.text += delta;
    else block.thinking += delta;
    // Pi handles the whole message for every event, so deltas that it has not yet taken become one.
    const last = this.#waiting.at(-1);
    if (last?.delta === undefined) this.#pushForBlock(`${type}_delta`, { delta });
    else last.delta += delta;
  }

  #addPlan(text: string): void {
    this.#begin({ type: "text", text: "", cursorPlan: true });
    this.#append("text", text);
    this.#closeBlock();
  }

  #addCall(call: HostCall): void {
    const toolCall = { type: "toolCall", ...call } as const;
    this.#closeBlock();
    this.#message.content.push(toolCall);
    this.#message.stopReason = "toolUse";
    this.#pushForBlock("toolcall_start");
    this.#pushForBlock("toolcall_end", { toolCall });
  }

  #begin(block: Exclude<PiBlock, { type: "toolCall" }>): void {
    this.#closeBlock();
    this.#open = block;
    this.#message.content.push(block);
    this.#pushForBlock(`${block.type}_start`);
  }

  #closeBlock(): void {
    const block = this.#open;
    this.#open = undefined;
    if (block)
      this.#pushForBlock(`${block.type}_end`, { content: block.type === "text" ? block.text : block.thinking });
  }

  #end(event: PiStreamEvent): void {
    this.#closeBlock();
    this.#ended = true;
    this.#push(event);
    this.#settle(this.#message);
  }

  #pushForBlock(type: string, fields?: Record<string, unknown>): void {
    this.#push({ type, contentIndex: this.#message.content.length - 1, partial: this.#message, ...fields });
  }

  #push(event: PiStreamEvent): void {
    this.#waiting.push(event);
    this.#wake?.();
  }
}
