import { CursorxError } from "../core/errors.ts";
import type { ToolCall, ToolKind, Turn, TurnEvent } from "../core/events.ts";
import { printable } from "../core/printable.ts";
import { asThinking, cardOf, headingOf, outcomeOf, todoCall } from "./cards.ts";
import { planText, putToUser } from "./dialogs.ts";
import { wordForPi } from "./error-wording.ts";
import type { Exchange } from "./exchange.ts";
import { CARD_TOOL, type Reply, type TokenCounts } from "./protocol.ts";

/** These can take long, so their cards appear as they start. The others appear with their outcome. */
const SLOW: readonly ToolKind[] = ["shell", "mcp", "fetch", "search"];
/** How many events may pile up behind a running call before its card stops waiting for the outcome. */
const MAX_BACKLOG = 256;

export interface ShownTurnOptions {
  session: string | undefined;
  cwd: string;
  cards: boolean;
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
  #usage: TokenCounts;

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
  async nextMessage(exchange: Exchange): Promise<Reply> {
    this.#held = undefined;
    for (;;) {
      const event = this.#backlog.shift() ?? (await this.#pull());
      if (event.type === "done" || event.type === "error") return this.#end(event, exchange);
      const call = await this.#show(event, exchange);
      if (!call) continue;
      if (this.options.cards) return this.#hold(call, exchange);
      await exchange.send({ type: "thinking", text: asThinking(call, this.options.cwd) });
    }
  }

  /** Waits for the held call to finish, but not once the model has moved on: some calls never do. */
  async outcome(exchange: Exchange): Promise<Reply> {
    let { call } = this.#held!;
    const others = new Map<string, string>();
    for (let index = 0; call.status === "running" && index < MAX_BACKLOG;) {
      const event = (this.#backlog[index++] ??= await this.#pull());
      if (event.type === "permission") {
        this.#backlog.splice(--index, 1);
        await putToUser(event, this.options.cwd, exchange);
      } else if (event.type === "tool" && event.call.id === call.id) {
        this.#backlog.splice(--index, 1);
        call = event.call;
      } else if (event.type === "tool") {
        others.set(event.call.id, headingOf(event.call, this.options.cwd));
        await exchange.send({ type: "meanwhile", calls: [...others.values()] });
      } else if (event.type !== "todos" && event.type !== "subagent") break;
    }
    await exchange.send({ type: "outcome", outcome: outcomeOf(call) });
    return { type: "done" };
  }

  /** Stops Cursor. Whoever is reading the turn then meets its end. */
  cancel(): void {
    this.#controller.abort();
  }

  /** Lets go of a turn that has ended or been cancelled. Calls that Pi has yet to see go to `exchange`. */
  async drain(exchange?: Exchange): Promise<void> {
    for (let next; !(next = await this.#events.next()).done;) this.#backlog.push(next.value);
    for (const event of this.#backlog.splice(0)) {
      if (event.type === "tool") this.#unshown.set(event.call.id, event.call);
    }
    if (exchange) await this.#showRest(exchange);
  }

  async #pull(): Promise<TurnEvent> {
    const next = await this.#events.next();
    if (next.done) return { type: "done", stopReason: "cancelled" };
    if (next.value.type === "tool" || next.value.type === "subagent") this.#toolsRan = true;
    return next.value;
  }

  /** Passes an event on to Pi, or returns the call that it is time to show. */
  async #show(event: TurnEvent, exchange: Exchange): Promise<ToolCall | void> {
    switch (event.type) {
      case "text": {
        // A card has already parted this text from what came before.
        const text = this.#afterCard ? event.text.replace(/^\n+/, "") : event.text;
        this.#afterCard &&= text === "";
        return text ? exchange.send({ type: "text", text }) : undefined;
      }
      case "thinking":
      case "notice":
        return exchange.send(event);
      case "tool":
        return this.#due(event.call);
      case "todos":
        return todoCall(event.todos);
      case "subagent": {
        const { name, status, task } = event.subagent;
        return exchange.send({ type: "thinking", text: printable(`\n\nSubagent ${name} (${status}): ${task}\n\n`) });
      }
      case "host_call":
        return exchange.send({ type: "call", call: event.call });
      case "plan":
        await exchange.send({ type: "plan", text: planText(event.plan) });
        return putToUser(event, this.options.cwd, exchange);
      case "permission":
      case "question":
        return putToUser(event, this.options.cwd, exchange);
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

  async #showRest(exchange: Exchange): Promise<void> {
    for (const call of this.#unshown.values()) {
      await exchange.send({ type: "thinking", text: asThinking(call, this.options.cwd) });
    }
  }

  async #hold(call: ToolCall, exchange: Exchange): Promise<Reply> {
    // Other providers will see this id in the history, and some allow only 40 plain characters.
    const card = `card_${crypto.randomUUID().replaceAll("-", "")}`;
    this.#held = { card, call };
    this.#afterCard = true;
    await exchange.send({
      type: "call",
      call: { id: card, name: CARD_TOOL, arguments: cardOf(call, this.options.cwd) },
    });
    return { type: "done", usage: this.#usage };
  }

  async #end(event: Extract<TurnEvent, { type: "done" | "error" }>, exchange: Exchange): Promise<Reply> {
    if (event.type === "done" && event.stopReason === "tool_calls") return { type: "done", usage: this.#usage };
    await this.#showRest(exchange);
    if (event.type === "done" && event.stopReason === "end_turn") return { type: "done", usage: this.#usage };
    const error = event.type === "error" ? event.error : new CursorxError("cancelled", "The turn was cancelled.");
    return { type: "error", message: wordForPi(error, this.#toolsRan) };
  }
}
