import type { Bridge } from "../bridge/bridge.ts";
import type { ChatRequest } from "../bridge/request.ts";
import { shareTools } from "../bridge/tool-roles.ts";
import { CURSOR_PROMPT_TOKENS, tokensOfMessage, tokensOfText } from "../bridge/usage.ts";
import { CursorxError } from "../core/errors.ts";
import type { Settings } from "../core/settings.ts";
import { type Conversation, readContext } from "./context.ts";
import type { Exchange } from "./exchange.ts";
import type { Reply, TurnRequest } from "./protocol.ts";
import { ShownTurn } from "./shown-turn.ts";

export type Model = Pick<Bridge, "respond" | "abandon">;

/** Starts Pi's turns on the bridge, and keeps those that are held at a card. */
export class Turns {
  readonly #held = new Map<string, ShownTurn>();
  #model: Model | undefined;

  async start(request: TurnRequest, model: Model, settings: Settings, exchange: Exchange): Promise<Reply> {
    const conversation = readContext(request.context);
    const chat = chatRequestOf(request, conversation, settings);
    const { session, cwd } = request;
    this.#model = model;
    // A whole request while a turn is held means that the user has steered it.
    if (session) await this.#dropHeld(session, exchange);
    const options = { session, cwd, cards: conversation.cards, contextTokens: estimateContext(conversation) };
    const turn = new ShownTurn((signal) => model.respond(chat, signal), options);
    return this.#read(turn, exchange, () => turn.nextMessage(exchange));
  }

  outcome(card: string, exchange: Exchange): Promise<Reply> {
    const turn = this.#take(card);
    return this.#read(turn, exchange, () => turn.outcome(exchange));
  }

  resume(card: string, exchange: Exchange): Promise<Reply> {
    const turn = this.#take(card);
    return this.#read(turn, exchange, () => turn.nextMessage(exchange));
  }

  release(session: string): void {
    void this.#dropHeld(session);
    this.#model?.abandon(session);
  }

  /** A turn has one reader at a time: it is held again only when this one is through. */
  async #read(turn: ShownTurn, { signal }: Exchange, step: () => Promise<Reply>): Promise<Reply> {
    if (signal.aborted) turn.cancel();
    signal.addEventListener("abort", () => turn.cancel());
    const closing = await step();
    if (turn.card && !signal.aborted) this.#held.set(turn.card, turn);
    else await turn.drain();
    return closing;
  }

  #take(card: string): ShownTurn {
    const turn = this.#held.get(card);
    this.#held.delete(card);
    if (turn) return turn;
    throw new CursorxError("crashed", "cursorx was restarted in the middle of this turn.", {
      hint: "Send a message to go on.",
    });
  }

  async #dropHeld(session: string, exchange?: Exchange): Promise<void> {
    for (const [card, turn] of this.#held) {
      if (turn.options.session !== session) continue;
      this.#held.delete(card);
      turn.cancel();
      await turn.drain(exchange);
    }
  }
}

function chatRequestOf(request: TurnRequest, conversation: Conversation, settings: Settings): ChatRequest {
  const { cwd, session, model, effort, apiKey } = request;
  const { instructions, messages, tools } = conversation;
  const chat: ChatRequest = {
    kind: session || tools.length > 0 ? "turn" : "aside",
    cwd,
    credentials: apiKey ? { apiKey } : undefined,
    hostSession: session,
    model: { id: model, effort },
    instructions,
    messages,
    tools,
  };
  if (settings.tools === "host" || tools.length === 0) return chat;
  const shared = shareTools(tools);
  return { ...chat, tools: shared.tools, builtIns: { fenced: shared.fenced, approve: settings.approve } };
}

function estimateContext({ instructions, messages }: Conversation): number {
  return messages.reduce(
    (sum, message) => sum + tokensOfMessage(message),
    CURSOR_PROMPT_TOKENS + tokensOfText(instructions),
  );
}
