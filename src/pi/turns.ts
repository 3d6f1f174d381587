import { addAbortListener } from "node:events";
import type { Bridge } from "../bridge/bridge.ts";
import type { ChatRequest } from "../bridge/request.ts";
import { tokensOfRequest } from "../bridge/usage.ts";
import { CursorxError } from "../core/errors.ts";
import { CURSOR_PROMPT_TOKENS } from "../core/tokens.ts";
import type { ShimReply } from "./protocol.ts";
import type { ReplyChannel } from "./server.ts";
import { ShownTurn } from "./shown-turn.ts";

/** Starts Pi's turns on the bridge, and keeps those that are held at a card. */
export class Turns {
  readonly #held = new Map<string, ShownTurn>();

  /** `cards` says whether Pi would accept a call to the card tool. */
  async start(
    chat: ChatRequest,
    cards: boolean,
    bridge: Pick<Bridge, "respond">,
    channel: ReplyChannel,
  ): Promise<ShimReply> {
    const { hostSession: session, cwd, messages } = chat;
    const sealed = !chat.builtIns;
    // A whole request while a turn is held means that the user has steered it, and Pi's history lacks its last calls.
    const unseen = session ? await this.#dropHeld(session, channel) : [];
    messages.findLast((message) => message.role === "assistant")?.activity?.push(...unseen);
    const contextTokens = CURSOR_PROMPT_TOKENS + tokensOfRequest(chat);
    const options = { session, cwd, cards: cards && !sealed && chat.kind === "turn", sealed, contextTokens };
    const onWait = (text: string): void => void channel.send({ type: "notice", text });
    const turn = new ShownTurn((signal) => bridge.respond(chat, signal, onWait), options);
    return this.#read(turn, channel, () => turn.nextMessage(channel));
  }

  outcome(card: string, channel: ReplyChannel): Promise<ShimReply> {
    const turn = this.#take(card);
    return this.#read(turn, channel, () => turn.outcome(channel));
  }

  resume(card: string, channel: ReplyChannel): Promise<ShimReply> {
    const turn = this.#take(card);
    return this.#read(turn, channel, () => turn.nextMessage(channel));
  }

  release(session: string): void {
    void this.#dropHeld(session);
  }

  /** A turn has one reader at a time: it is held again only when this one is through. */
  async #read(turn: ShownTurn, { signal }: ReplyChannel, step: () => Promise<ShimReply>): Promise<ShimReply> {
    using _ = addAbortListener(signal, () => turn.cancel());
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

  async #dropHeld(session: string, channel?: ReplyChannel): Promise<string[]> {
    const held = this.#held.values().find(({ options }) => options.session === session);
    if (!held) return [];
    this.#take(held.card!).cancel();
    return held.drain(channel);
  }
}
