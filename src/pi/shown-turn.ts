import { CursorxError } from "../core/errors.ts";
import type { ToolCall, ToolKind, Turn, TurnEvent } from "../core/events.ts";
import { printable } from "../core/printable.ts";
import { asThinking, cardOf, outcomeOf, todoCall } from "./cards.ts";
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
  /** Calls that began and have shown no outcome, and whether they have a card already. */
  readonly #unfinished = new Map<string, { call: ToolCall; carded: boolean }>();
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
    for (let index = 0; call.status === "running" && index < MAX_BACKLOG;) {
      const event = (this.#backlog[index] ??= await this.#pull());
      if (event.type === "tool" && event.call.id === call.id) call = event.call;
      else if (event.type === "permission") await putToUser(event, this.options.cwd, exchange);
      else if (event.type === "tool" || event.type === "todos" || event.type === "subagent") {
        index++;
        continue;
      } else break;
      this.#backlog.splice(index, 1);
    }
    if (call.status !== "running") this.#unfinished.delete(call.id);
    await exchange.send({ type: "outcome", outcome: outcomeOf(call) });
    return { type: "done" };
  }

  /** Stops Cursor. Whoever is reading the turn then meets its end. */
  cancel(): void {
    this.#controller.abort();
  }

  /** Lets go of a turn that has ended or been cancelled. */
  async drain(): Promise<void> {
    while (!(await this.#events.next()).done);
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
    if (call.kind === "todo") return undefined;
    if (call.status !== "running") {
      this.#unfinished.delete(call.id);
      return call;
    }
    const carded = this.#unfinished.get(call.id)?.carded ?? false;
    const known = call.mcp !== undefined || Object.keys(call.arguments).length > 0;
    const due = !carded && known && this.options.cards && SLOW.includes(call.kind);
    this.#unfinished.set(call.id, { call, carded: carded || due });
    return due ? call : undefined;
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
    for (const { call, carded } of this.#unfinished.values()) {
      if (!carded) await exchange.send({ type: "thinking", text: asThinking(call, this.options.cwd) });
    }
    if (event.type === "done" && event.stopReason === "end_turn") return { type: "done", usage: this.#usage };
    const error = event.type === "error" ? event.error : new CursorxError("cancelled", "The turn was cancelled.");
    return { type: "error", message: wordForPi(error, this.#toolsRan) };
  }
}
