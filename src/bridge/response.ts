import { TurnChannel } from "../core/channel.ts";
import type { ToolCall, Turn, TurnEvent, Usage } from "../core/events.ts";
import type { AssistantMessage } from "../core/message.ts";
import type { AppliedModel } from "../core/model.ts";
import type { TurnEnding } from "../engine/tool-loop.ts";
import { tokensOfMessage } from "./usage.ts";

/** The answer to one request of the host, which can be made of the legs of several turns. */
export class HostResponse {
  readonly events = new TurnChannel(() => this.abandon());
  /** Grows even when nobody listens any more, since the session remembers it all. */
  readonly message: AssistantMessage & { reasoning: string } = {
    role: "assistant",
    text: "",
    reasoning: "",
    calls: [],
  };
  /** The built-in calls that were stopped, in order. */
  readonly rejected: ToolCall[] = [];
  /** Whether the host was sent any text; and whether it was sent anything of Cursor's at all. */
  spoke = false;
  shown = false;
  readonly #abort = new AbortController();
  #usage: Usage = {};
  #held: TurnEvent[] = [];
  #started = false;
  #atParagraph = false;

  get signal(): AbortSignal {
    return this.#abort.signal;
  }

  /** The host has stopped listening. */
  abandon(): void {
    this.events.push({ type: "done", stopReason: "cancelled" });
    this.#abort.abort();
  }

  /** Keeps events back until Cursor's first output, so that a failure at the start is the first event. */
  prepend(...events: TurnEvent[]): void {
    for (const event of events) {
      if (event.type === "usage") this.#count(event.usage);
      else if (this.#started) this.events.push(event);
      else this.#held.push(event);
    }
  }

  /** Passes a leg on, all but its host calls, its usage and its end. */
  async follow(leg: Turn, model: AppliedModel, { afterBreak = false } = {}): Promise<TurnEnding> {
    this.#atParagraph = afterBreak;
    for await (const event of leg) {
      if (event.type === "error") return event;
      this.#start(model);
      if (event.type === "done") return event;
      this.#take(event);
      await this.events.room;
    }
    return { type: "done", stopReason: "cancelled" };
  }

  /** Sends what an earlier reply to the same request said. */
  repeat({ text, reasoning, calls }: HostResponse["message"], model: AppliedModel): void {
    this.#start(model);
    if (reasoning) this.#take({ type: "thinking", text: reasoning });
    if (text) this.#take({ type: "text", text });
    this.message.calls.push(...calls);
  }

  /** `contextTokens` estimates the context with this reply in it. */
  end(end: TurnEnding, contextTokens = 0): void {
    if (end.type === "done" && end.stopReason !== "cancelled") {
      const outputTokens = tokensOfMessage(this.message);
      const context = this.#usage.context ?? { inputTokens: contextTokens - outputTokens, outputTokens };
      for (const call of this.message.calls) this.events.push({ type: "host_call", call });
      this.events.push({ type: "usage", usage: { ...this.#usage, context } });
    }
    this.events.push(end);
  }

  #start(model: AppliedModel): void {
    if (this.#started) return;
    this.#started = true;
    this.prepend({ type: "start", model }, ...this.#held.splice(0));
  }

  #take(event: TurnEvent): void {
    if (event.type === "host_call") this.message.calls.push(event.call);
    else if (event.type === "usage") this.#count(event.usage);
    else if (event.type === "text") this.#say(event.text);
    else if (event.type !== "start") {
      if (event.type === "thinking") this.message.reasoning += event.text;
      if (event.type === "tool" && event.call.status === "rejected") this.rejected.push(event.call);
      this.#show(event);
    }
  }

  #say(delta: string): void {
    let text = delta;
    if (this.#atParagraph) {
      text = text.replace(/^\n+/, "");
      if (!text) return;
      if (this.message.text) text = `\n\n${text}`;
      this.#atParagraph = false;
    }
    this.message.text += text;
    this.spoke ||= !this.events.closed && /\S/.test(text);
    this.#show({ type: "text", text });
  }

  #show(event: TurnEvent): void {
    this.shown = true;
    this.events.push(event);
  }

  #count({ context, spend }: Usage): void {
    const before = this.#usage.spend;
    const total = before &&
      spend && {
        inputTokens: before.inputTokens + spend.inputTokens,
        outputTokens: before.outputTokens + spend.outputTokens,
        cacheReadTokens: before.cacheReadTokens + spend.cacheReadTokens,
        cacheWriteTokens: before.cacheWriteTokens + spend.cacheWriteTokens,
      };
    this.#usage = { context, spend: total ?? spend ?? before };
  }
}
