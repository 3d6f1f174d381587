import { CursorxError } from "../core/errors.ts";
import { isEnd, type ToolCall, type ToolKind, type Turn, type TurnEvent } from "../core/events.ts";
import { printable } from "../core/printable.ts";
import { planText } from "../core/wording.ts";
import { activityLine, asThinking, cardHeading, hasFailed, toCard, toCardOutcome, todoCall } from "./cards.ts";
import { putToUser } from "./dialogs.ts";
import { wordForPi } from "./error-wording.ts";
import type { ReplyChannel } from "./server.ts";
import { CARD_TOOL, type PiUsage, type ShimReply } from "./protocol.ts";

/** These can take long, so their cards appear as they start. The others appear with their outcome. */
const SLOW: readonly ToolKind[] = ["shell", "mcp", "fetch", "search"];
/** How many events may pile up behind a running call before its card stops waiting for the outcome. */
const MAX_BACKLOG = 256;

export interface ShownTurnOptions {
  session: string | undefined;
  cwd: string;
  cards: boolean;
  /** Cursor's own tools can do nothing, so their calls need no place in the history and stop no retry. */
  sealed: boolean;
  /** What Pi's meter shows until the turn has its own count. */
  contextTokens: number;
}

/**
 * One turn of the bridge, as Pi sees it. Pi draws a card only for a tool call that ends a message, so
 * the turn is cut into messages at each of Cursor's calls, and held while Pi "runs" the card.
 */
export class ShownTurn {
  readonly #controller = new AbortController();
  readonly #events: AsyncIterator<TurnEvent>;
  /** Events that came while a card waited for its outcome. */
  readonly #backlog: TurnEvent[] = [];
  /** The latest state of each call that has no card yet. */
  readonly #unshown = new Map<string, ToolCall>();
  readonly #carded = new Set<string>();
  #held: { card: string; call: ToolCall } | undefined;
  #afterCard = false;
  #toolsRan = false;
  #usage: PiUsage;

  constructor(
    start: (signal: AbortSignal) => Turn,
    readonly options: ShownTurnOptions,
  ) {
    this.#events = start(this.#controller.signal)[Symbol.asyncIterator]();
    this.#usage = { input: 0, output: 0, totalTokens: options.contextTokens };
  }

  /** The card at which the turn is held. */
  get card(): string | undefined {
    return this.#held?.card;
  }

  /** Streams up to the next card or the end, and resolves to the reply that closes Pi's message. */
  async nextMessage(channel: ReplyChannel): Promise<ShimReply> {
    this.#held = undefined;
    for (;;) {
      const event = this.#backlog.shift() ?? (await this.#pull());
      if (isEnd(event)) return this.#end(event, channel);
      const call = await this.#show(event, channel);
      if (!call) continue;
      if (this.options.cards) return this.#hold(call, channel);
      await this.#showWithoutCard(call, channel);
    }
  }

  /** Waits for the held call to finish, but not once the model has moved on: some calls never do. */
  async outcome(channel: ReplyChannel): Promise<ShimReply> {
    let { call } = this.#held!;
    const others = new Map<string, string>();
    for (let index = 0; call.status === "running" && index < MAX_BACKLOG;) {
      const event = (this.#backlog[index++] ??= await this.#pull());
      if (event.type === "permission") {
        this.#backlog.splice(--index, 1);
        await putToUser(event, this.options.cwd, channel);
      } else if (event.type === "tool" && event.call.id === call.id) {
        this.#backlog.splice(--index, 1);
        call = event.call;
      } else if (event.type === "tool") {
        others.set(event.call.id, cardHeading(event.call, this.options.cwd));
        await channel.send({ type: "meanwhile", calls: [...others.values()] });
      } else if (event.type !== "todos" && event.type !== "subagent") break;
    }
    await channel.send({ type: "outcome", outcome: toCardOutcome(call, this.options.cwd) });
    return { type: "done" };
  }

  /** Stops Cursor. Whoever is reading the turn then meets its end. */
  cancel(): void {
    this.#controller.abort();
  }

  /**
   * Lets go of a turn that has ended or been cancelled. What Pi has yet to see of it goes to `channel`.
   * Resolves to a line for each of those calls.
   */
  async drain(channel?: ReplyChannel): Promise<string[]> {
    for (let next; !(next = await this.#events.next()).done;) this.#backlog.push(next.value);
    let words = "";
    for (const event of this.#backlog.splice(0)) {
      if (event.type === "tool") this.#unshown.set(event.call.id, event.call);
      if (event.type === "text") words += event.text;
    }
    if (!channel) return [];
    const lines = await this.#showRest(channel);
    if (words.trim()) await channel.send({ type: "thinking", text: `${words.trim()}\n\n` });
    return lines;
  }

  async #pull(): Promise<TurnEvent> {
    const next = await this.#events.next();
    if (next.done) return { type: "done", stopReason: "cancelled" };
    if (next.value.type === "tool" || next.value.type === "subagent") this.#toolsRan = !this.options.sealed;
    return next.value;
  }

  /** Passes an event on to Pi, or returns the call that it is time to show. */
  async #show(event: TurnEvent, channel: ReplyChannel): Promise<ToolCall | void> {
    switch (event.type) {
      case "text": {
        // A card has already parted this text from what came before.
        const text = this.#afterCard ? event.text.replace(/^\n+/, "") : event.text;
        this.#afterCard &&= text === "";
        return text ? channel.send({ type: "text", text }) : undefined;
      }
      case "thinking":
        return channel.send(event);
      case "notice":
        return channel.send({ type: "notice", text: printable(event.text) });
      case "tool":
        return this.#due(event.call);
      case "todos":
        return todoCall(event.todos);
      case "subagent": {
        const { name, status, task } = event.subagent;
        return channel.send({ type: "thinking", text: printable(`\n\nSubagent ${name} (${status}): ${task}\n\n`) });
      }
      case "host_call":
        return channel.send({ type: "call", call: event.call });
      case "plan":
        await channel.send({ type: "plan", text: printable(planText(event.plan)) });
        return putToUser(event, this.options.cwd, channel);
      case "permission":
      case "question":
        return putToUser(event, this.options.cwd, channel);
      case "usage":
        if (event.usage.context) {
          const { inputTokens: input, outputTokens: output } = event.usage.context;
          this.#usage = { input, output, totalTokens: input + output };
        }
    }
  }

  #due(call: ToolCall): ToolCall | undefined {
    const running = call.status === "running";
    if (call.kind === "todo" || (running && this.#carded.has(call.id))) return undefined;
    const known = call.mcp !== undefined || Object.keys(call.arguments).length > 0;
    if (running && !(known && this.options.cards && SLOW.includes(call.kind))) {
      this.#unshown.set(call.id, call);
      return undefined;
    }
    this.#unshown.delete(call.id);
    this.#carded.add(call.id);
    return call;
  }

  async #showRest(channel: ReplyChannel): Promise<string[]> {
    const lines: string[] = [];
    for (const call of this.#unshown.values()) lines.push(await this.#showWithoutCard(call, channel));
    return lines;
  }

  async #showWithoutCard(call: ToolCall, channel: ReplyChannel): Promise<string> {
    const line = activityLine(cardHeading(call, this.options.cwd), hasFailed(call));
    await channel.send({ type: "thinking", text: asThinking(call, this.options.cwd) });
    if (!this.options.sealed) await channel.send({ type: "activity", line });
    return line;
  }

  async #hold(call: ToolCall, channel: ReplyChannel): Promise<ShimReply> {
    // Other providers will see this id in the history, and some allow only 40 plain characters.
    const card = `card_${crypto.randomUUID().replaceAll("-", "")}`;
    this.#held = { card, call };
    this.#afterCard = true;
    await channel.send({
      type: "call",
      call: { id: card, name: CARD_TOOL, arguments: toCard(call, this.options.cwd) },
    });
    return { type: "done", usage: this.#usage };
  }

  async #end(event: Extract<TurnEvent, { type: "done" | "error" }>, channel: ReplyChannel): Promise<ShimReply> {
    if (event.type === "done" && event.stopReason === "tool_calls") return { type: "done", usage: this.#usage };
    await this.#showRest(channel);
    if (event.type === "done" && event.stopReason !== "cancelled") {
      return { type: "done", usage: this.#usage, truncated: event.stopReason === "max_tokens" };
    }
    const error = event.type === "error" ? event.error : new CursorxError("cancelled", "The turn was cancelled.");
    return { type: "error", message: wordForPi(error, this.#toolsRan) };
  }
}
