import { TurnChannel } from "../core/channel.ts";
import type { Part } from "../core/content.ts";
import { isEnd, type ToolCall, type TurnEnd, type TurnEvent, type Usage } from "../core/events.ts";
import type { AssistantMessage } from "../core/message.ts";
import type { AppliedModel } from "../core/model.ts";
import { newParagraph } from "../core/paragraph.ts";
import { addSpend } from "../core/spend.ts";
import { BYTES_PER_TOKEN, tokensOfText } from "../core/tokens.ts";
import { describeCall } from "../cursor/prompts.ts";
import { toolFault } from "../engine/constraints.ts";
import { CANCELLED, isAnswered } from "../engine/prompt.ts";
import type { Leg, Recipient } from "../engine/request.ts";
import type { PreparedRequest } from "./prepared-request.ts";
import type { SentResponse } from "./route.ts";
import { isEmptySearch, steeringAfter } from "./tool-roles.ts";

/** The answer to one request of the host. */
export class HostResponse implements Recipient {
  readonly events = new TurnChannel(() => this.abandon());
  /** The reply so far. It grows even after the host has hung up, since the session remembers all of it. */
  readonly message: AssistantMessage & { reasoning: string } = {
    role: "assistant",
    text: "",
    reasoning: "",
    calls: [],
  };
  hasOutput = false;
  /** Whether Cursor has searched the web for this response. */
  searched = false;
  /** The model that answers, from Cursor's first output on. */
  model: AppliedModel | undefined;
  readonly #abort = new AbortController();
  /** The calls of Cursor's own tools that have ended since they were last looked at, in order. */
  readonly #builtInCalls: ToolCall[] = [];
  /** How many more bytes of text the request allows. Below 0, the text was cut. */
  #room: number;
  /** Whether the host was sent any text. */
  #spoke = false;
  #usage: Usage = {};
  /** The events that wait for the start. */
  readonly #early: TurnEvent[] = [];
  /** Under a constraint, the text of the last leg, which the host gets only if it is accepted. */
  #draft: string | undefined;

  constructor(
    private readonly request: PreparedRequest,
    readonly onWait?: (notice: string) => void,
  ) {
    this.#room = (request.chat.maxOutputTokens ?? Infinity) * BYTES_PER_TOKEN;
  }

  get signal(): AbortSignal {
    return this.#abort.signal;
  }

  /** Whether the host still listens. */
  get open(): boolean {
    return !this.events.closed;
  }

  /** The size of the context with this response in it, if Cursor has counted that. */
  get countedTokens(): number | undefined {
    const { context, window } = this.#usage;
    return window?.usedTokens ?? (context && context.inputTokens + context.outputTokens);
  }

  /** Ends the response for a host that has stopped listening. */
  abandon(): void {
    this.events.push(CANCELLED);
    this.#abort.abort();
  }

  /** Keeps events back until Cursor's first output, so that a failure at the start is the first event. */
  announce(...events: TurnEvent[]): void {
    for (const event of events) {
      if (event.type === "usage") this.#count({ spend: event.usage.spend });
      else if (this.model) this.events.push(event);
      else this.#early.push(event);
    }
  }

  /** Passes on a leg, except for its host calls, usage and end. A stop sequence or the output limit cuts it short. */
  async follow(leg: Leg): Promise<TurnEnd> {
    const { stop = [], json, toolChoice } = this.request.chat;
    const filter = new StopFilter(stop);
    const followsText = this.message.text !== "";
    const paragraph = leg.resumed || followsText ? newParagraph(followsText) : undefined;
    this.#draft = json || toolChoice?.required ? "" : undefined;
    for await (const event of leg.events) {
      if (event.type !== "error") this.#start(leg.model);
      if (isEnd(event)) {
        this.#say(filter.flush());
        return event;
      }
      if (event.type === "text") this.#say(filter.push(paragraph?.(event.text) ?? event.text));
      else this.#take(event);
      if (filter.hit !== undefined || this.#room < 0) {
        leg.cut();
        if (this.#room < 0) return { type: "done", stopReason: "max_tokens" };
        return { type: "done", stopReason: "end_turn", stopSequence: filter.hit };
      }
      await this.events.room;
    }
    return CANCELLED;
  }

  steering(): Part[] | undefined {
    const { tools, chat, launch } = this.request;
    const allowed = tools.filter(({ name }) => chat.toolChoice?.allowed?.includes(name) ?? true);
    return steeringAfter(this.#builtInCalls.splice(0), launch.policy, allowed);
  }

  /** The built-in searches that saw only the private folder, of which the model is told with its next result. */
  takeEmptySearches(): string[] {
    const calls = this.#builtInCalls.splice(0);
    return calls.filter((call) => isEmptySearch(call, this.request.launch.policy)).map(describeCall);
  }

  /** What the host's history will have of this reply, and whether that is all that the model said. */
  keptByHost(end: TurnEnd): { reply: AssistantMessage | "partial" | "none"; whole: boolean } {
    const { dropsPartialReplies = false } = this.request.chat;
    const awaitsHost = isAnswered(end) && this.message.calls.length > 0;
    // A host that hangs up may have any part of the reply, even of one that Cursor went on to finish.
    const hungUp = this.signal.aborted && !awaitsHost && (this.#spoke || dropsPartialReplies);
    // A reply that is missing after a failure is not one that the user took back, and in some hosts none ever is.
    if (hungUp) return { reply: dropsPartialReplies ? "none" : "partial", whole: false };
    return {
      reply: isAnswered(end) ? this.message : "none",
      whole: end.type === "done" && !end.stopSequence && this.#room >= 0,
    };
  }

  /** Sends the last leg's text if it keeps to the request's constraints, and otherwise returns its fault. */
  accept(): string | undefined {
    const { json, toolChoice } = this.request.chat;
    const called = this.message.calls.map(({ name }) => name);
    const draft = this.#draft ?? "";
    const fault = toolChoice?.required
      ? toolFault(called, toolChoice.allowed?.length === 1 ? toolChoice.allowed[0] : undefined)
      : undefined;
    if (fault) return fault;
    // Clients parse whatever text they get, so beside a call there is none.
    const verdict = !json ? { json: draft } : called.length > 0 ? { json: "" } : json.read(draft);
    if (!("json" in verdict)) return verdict.fault;
    this.#draft = undefined;
    this.#say(verdict.json);
    return undefined;
  }

  /** Changes the ending to `max_tokens` if the limit on output cut the draft as it was accepted. */
  settle(end: TurnEnd): TurnEnd {
    const cut = isAnswered(end) && this.#room < 0 && this.message.calls.length === 0;
    return cut ? { type: "done", stopReason: "max_tokens" } : end;
  }

  /** Sends what an earlier response to the same request said. */
  repeat({ message: { text, reasoning, calls }, model, end }: SentResponse): TurnEnd {
    this.#start(model);
    if (reasoning) this.#take({ type: "thinking", text: reasoning });
    this.#say(text);
    this.message.calls.push(...calls);
    return end;
  }

  /** `contextTokens` is the size of the context with this response in it. */
  end(end: TurnEnd, contextTokens = 0): void {
    if (isAnswered(end)) {
      const { text, calls } = this.message;
      const outputTokens = tokensOfText(text) + (calls.length > 0 ? tokensOfText(JSON.stringify(calls)) : 0);
      const context = this.#usage.context ?? { inputTokens: Math.max(0, contextTokens - outputTokens), outputTokens };
      for (const call of calls) this.events.push({ type: "host_call", call });
      this.events.push({ type: "usage", usage: { ...this.#usage, context } });
    }
    this.events.push(end);
  }

  #start(model: AppliedModel): void {
    if (this.model) return;
    this.model = model;
    this.announce({ type: "start", model }, ...this.#early);
  }

  #take(event: TurnEvent): void {
    if (event.type === "host_call") this.message.calls.push(event.call);
    else if (event.type === "usage") this.#count(event.usage);
    else if (event.type !== "start") {
      if (event.type === "thinking") this.message.reasoning += event.text;
      if (event.type === "tool" && event.call.status !== "running") this.#builtInCalls.push(event.call);
      if (event.type === "tool" && event.call.kind === "search") this.searched = true;
      this.hasOutput = true;
      this.events.push(event);
    }
  }

  #say(text: string): void {
    this.hasOutput ||= text !== "";
    if (this.#draft !== undefined) {
      this.#draft += text;
      return;
    }
    const allowed = this.#withinLimit(text);
    if (!allowed) return;
    this.message.text += allowed;
    this.#spoke ||= this.open && /\S/.test(allowed);
    this.events.push({ type: "text", text: allowed });
  }

  /** As much of the text as the limit on output has room for, in whole characters. */
  #withinLimit(text: string): string {
    const room = Math.max(0, this.#room);
    if (room === Infinity) return text;
    this.#room -= Buffer.byteLength(text);
    return this.#room >= 0 ? text : text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(room)).read);
  }

  #count({ spend, ...sizes }: Usage): void {
    this.#usage = { ...sizes, spend: addSpend(this.#usage.spend, spend) };
  }
}

/** Ends a stream of text before the first stop sequence. It holds back only what may be the start of one. */
export class StopFilter {
  /** The sequence that was met. */
  hit: string | undefined;
  readonly #sequences: string[];
  #held = "";

  constructor(sequences: readonly string[]) {
    this.#sequences = sequences.filter(Boolean);
  }

  /** Returns the text that can go on. */
  push(delta: string): string {
    const text = this.#held + delta;
    // The sequence that is complete first wins, so that it does not matter how the text was split.
    const [first] = this.#sequences
      .map((sequence) => ({ sequence, at: text.indexOf(sequence) }))
      .filter(({ at }) => at >= 0)
      .sort((a, b) => a.at + a.sequence.length - (b.at + b.sequence.length) || a.at - b.at);
    const end =
      first?.at ?? Math.min(text.length, ...this.#sequences.map((sequence) => findPartialMatch(sequence, text)));
    this.hit = first?.sequence;
    this.#held = first ? "" : text.slice(end);
    return text.slice(0, end);
  }

  /** Returns what was held back, once no more text will come. */
  flush(): string {
    const held = this.#held;
    this.#held = "";
    return held;
  }
}

/** Where the end of `text` begins to spell `sequence`, or the text's length. */
function findPartialMatch(sequence: string, text: string): number {
  let at = Math.max(0, text.length - sequence.length + 1);
  while (at < text.length && !sequence.startsWith(text.slice(at))) at++;
  return at;
}
