import { addAbortListener } from "node:events";
import type { Part } from "../core/content.ts";
import { cancelled } from "../cursor/failures.ts";
import { correctionPrompt } from "../cursor/prompts.ts";
import { enforce } from "../engine/constraints.ts";
import type { PromptPurpose } from "../engine/observer.ts";
import { failedWith, failure, isAnswered, type TurnEnding } from "../engine/prompt.ts";
import type { PromptSettings } from "../engine/session-keeper.ts";
import { RECOVERABLE, type ToolLoop } from "../engine/tool-loop.ts";
import type { CachedSession } from "./cached-session.ts";
import type { PreparedRequest } from "./prepared-request.ts";
import type { HostResponse } from "./response.ts";
import type { Route } from "./route.ts";
import { isEmptySearch, steeringAfter } from "./tool-roles.ts";

type RouteByPrompt = Extract<Route, { why: string }>;

/** Gets the response to one request out of Cursor. */
export class Responder {
  constructor(
    private readonly session: CachedSession,
    private readonly request: PreparedRequest,
    private readonly response: HostResponse,
  ) {}

  /** Fills the response, and returns how it is to end. */
  async respond(way: Exclude<Route, { via: "repeat" }>): Promise<TurnEnding> {
    let end: TurnEnding;
    try {
      end = way.via === "inline" ? await this.#answerCalls(way) : await this.#catchUp(way);
      end = await this.#steer(end);
      end = await this.#enforce(end);
    } catch (thrown) {
      end = failure(thrown);
    }
    await this.#remember(end);
    return end;
  }

  /** The inline route: Cursor's turn goes on with the results, and nothing is sent again. */
  async #answerCalls({ results }: Extract<Route, { via: "inline" }>): Promise<TurnEnding> {
    const end = await this.#follow(this.session.resume(results, this.request), { afterBreak: true });
    const dropped = failedWith(end, ...RECOVERABLE) && !this.response.shown;
    return dropped ? this.#catchUp({ via: "prompt", why: "dropped" }) : end;
  }

  /** Every other route: a prompt tells the session all that it lacks. */
  async #catchUp({ via, why }: RouteByPrompt): Promise<TurnEnding> {
    const { session, request, response } = this;
    const followsResult = request.history.messages.at(-1)?.role === "tool";
    const last = await session.conclude();
    if (session.breach) throw session.breach;
    // A turn that was halted while the host ran its calls must not go on with their results.
    if (last && followsResult && failedWith(last.end, "stopped", "budget")) return last.end;
    response.prepend(...(last?.unshown ?? []));
    if (via === "new") await session.startOver();

    const purpose = purposeOf(why, request);
    const recaps = why === "edited" || (why !== "aside" && request.history.hasReplies);
    return this.#prompt(await session.catchUp(request, response, purpose), { purpose, why, recaps, followsResult });
  }

  /** Gives a model whose built-in call came to nothing one more turn, and points it to the host's way. */
  async #steer(end: TurnEnding): Promise<TurnEnding> {
    const { request, response } = this;
    if (end.type === "error" || end.stopSequence || !["end_turn", "unconfirmed"].includes(end.stopReason)) return end;
    const tools = request.tools.filter(({ name }) => request.callRules.allowed?.includes(name) ?? true);
    const parts = steeringAfter(response.builtIns.splice(0), request.launch.policy, tools);
    return parts ? this.#followUp(parts, { purpose: "steer", why: "builtIn", followsResult: response.spoke }) : end;
  }

  /** Holds the response to the request's constraints, with one correction. */
  #enforce(end: TurnEnding): Promise<TurnEnding> {
    const correct = (fault: string): Promise<TurnEnding> =>
      this.#followUp(correctionPrompt(fault, this.request.chat), { purpose: "correction", why: "constraint" });
    return enforce(end, () => this.response.accept(), correct);
  }

  /** Notes what the host was given and what the session keeps, so that the next request finds it. */
  async #remember(end: TurnEnding): Promise<void> {
    const { sync } = this.session;
    const { chat, history, launch } = this.request;
    const { message, spoke, builtIns, signal, countedTokens } = this.response;
    const awaitsHost = isAnswered(end) && message.calls.length > 0;
    // A host that hangs up may have any part of the reply, even of one that Cursor went on to finish.
    const hungUp = signal.aborted && !awaitsHost && (spoke || Boolean(chat.dropsPartialReplies));

    // A reply that is missing after a failure is not one that the user took back, and in some hosts none ever is.
    if (hungUp && !chat.dropsPartialReplies) sync.seePartialReply(history);
    else if (isAnswered(end) && !hungUp) sync.seeReply(history, message);

    if (awaitsHost) sync.seeEmptySearches(builtIns.filter((call) => isEmptySearch(call, launch.policy)));
    else await this.session.conclude();

    // In these cases the session has words that the host never got.
    if (failedWith(end, "invalid_output")) sync.recapFrom(history.messages.length - 1);
    else if (hungUp || end.type === "error" || end.stopSequence) sync.recapFrom(history.replyIndex);
    if (countedTokens) sync.record.tokens = countedTokens;
  }

  /** A second prompt for the same response. It brings the first along if Cursor may have lost that. */
  async #followUp(parts: Part[], settings: PromptSettings): Promise<TurnEnding> {
    const { session, request, response } = this;
    const last = await session.conclude();
    if (session.breach) throw session.breach;
    const recap = last?.kept === "no" ? await session.catchUp(request, response, settings.purpose) : [];
    return this.#prompt([...recap, ...parts], settings);
  }

  #prompt(parts: Part[], settings: PromptSettings): Promise<TurnEnding> {
    if (this.response.signal.aborted) throw cancelled();
    const loop = this.session.prompt(parts, { ...settings, rules: this.request.callRules });
    return this.#follow(loop, { afterBreak: this.response.message.text !== "" });
  }

  async #follow(loop: ToolLoop, options: { afterBreak: boolean }): Promise<TurnEnding> {
    using _ = addAbortListener(this.response.signal, () => loop.cancel());
    const end = await this.response.follow(loop.leg, loop.model, options);
    if (end.type === "done" && end.stopSequence) loop.cancel();
    return end;
  }
}

function purposeOf(why: RouteByPrompt["why"], { chat, history }: PreparedRequest): PromptPurpose {
  if (chat.kind === "title" || chat.kind === "summary") return chat.kind;
  if (why === "resent" || why === "dropped") return "retry";
  return history.messages.at(-1)?.role === "tool" ? "results" : "user";
}
