import { addAbortListener } from "node:events";
import type { Part } from "../core/content.ts";
import { CursorxError } from "../core/errors.ts";
import type { TurnEnd } from "../core/events.ts";
import type { ToolMessage } from "../core/message.ts";
import { cancelled } from "../cursor/failures.ts";
import { correctionPrompt } from "../cursor/prompts.ts";
import { isSealed } from "../cursor/session.ts";
import { enforce } from "../engine/constraints.ts";
import type { PromptPurpose } from "../engine/observer.ts";
import { failedWith, failure, isAnswered } from "../engine/prompt.ts";
import type { PromptSettings } from "../engine/managed-session.ts";
import { RECOVERABLE, type ToolLoop, type TurnOutcome } from "../engine/tool-loop.ts";
import type { CachedSession } from "./cached-session.ts";
import type { PreparedRequest } from "./prepared-request.ts";
import type { HostResponse } from "./response.ts";
import type { Route } from "./route.ts";
import { isEmptySearch, steeringAfter } from "./tool-roles.ts";

type RouteByPrompt = Extract<Route, { why: string }>;

/** With this many messages at stake, a stop sequence no longer cancels the turn, or each recap would outgrow the last. */
const LONG_RECAP = 5;

/** Gets the response to one request out of Cursor. */
export class Responder {
  constructor(
    private readonly session: CachedSession,
    private readonly request: PreparedRequest,
    private readonly response: HostResponse,
  ) {}

  /** Fills the response, and returns how it is to end. */
  async respond(route: Exclude<Route, { via: "repeat" }>): Promise<TurnEnd> {
    const first = route.via === "inline" ? this.#sendInline(route.results) : this.#sendByPrompt(route);
    const end = await first
      .then((end) => this.#steer(end))
      .then((end) => this.#enforce(end))
      .then((end) => (isSealed(this.request.launch.policy) ? this.#judgeSealed(end) : end))
      .catch(failure);
    await this.#remember(end);
    return end;
  }

  /** Cursor's turn goes on with the results, and nothing is sent again. */
  async #sendInline(results: ToolMessage[]): Promise<TurnEnd> {
    const end = await this.#follow(this.session.resume(results, this.request), { afterBreak: true });
    // A rate limit is left to the host, which waits before it tries again.
    const dropped = failedWith(end, "crashed", "network") && !this.response.hasOutput;
    return dropped ? this.#sendByPrompt({ via: "prompt", why: "dropped" }) : end;
  }

  /** Every other route: a prompt tells the session all that it lacks. */
  async #sendByPrompt({ via, why }: RouteByPrompt): Promise<TurnEnd> {
    const { session, request, response } = this;
    const followsResult = request.history.endsInResult;
    const last = await this.#endLastTurn();
    // A turn that was halted while the host ran its calls must not go on with their results.
    if (last && followsResult && failedWith(last.end, "stopped", "budget")) return last.end;
    response.prepend(...(last?.unshown ?? []));
    if (via === "new") await session.startOver();

    const purpose = purposeOf(why, request);
    const recaps = why === "edited" || (why !== "aside" && request.history.hasReplies);
    return this.#prompt(await session.prepare(request, response, purpose), { purpose, why, recaps, followsResult });
  }

  /** Gives a model whose built-in call came to nothing one more turn, and points it to the host's way. */
  async #steer(end: TurnEnd): Promise<TurnEnd> {
    const { request, response } = this;
    if (!endsFreely(end)) return end;
    const tools = request.tools.filter(({ name }) => request.callRules.allowed?.includes(name) ?? true);
    const parts = steeringAfter(response.takeBuiltInCalls(), request.launch.policy, tools);
    return parts ? this.#followUp(parts, { purpose: "steer", why: "builtIn", followsResult: response.spoke }) : end;
  }

  /** Holds the response to the request's constraints, with one correction. */
  #enforce(end: TurnEnd): Promise<TurnEnd> {
    const correct = (fault: string): Promise<TurnEnd> =>
      this.#followUp(correctionPrompt(fault, this.request.chat), { purpose: "correction", why: "constraint" });
    return enforce(end, () => this.response.accept(), correct);
  }

  /**
   * To the driver, a turn with calls has done something: it needs no words, and is unsafe to try again. In a sealed
   * session only the host's calls do anything, and their results are in the history.
   */
  #judgeSealed(end: TurnEnd): TurnEnd {
    if (end.type === "error" && RECOVERABLE.includes(end.error.code)) {
      const { code, message, hint, cause } = end.error;
      return failure(new CursorxError(code, message, { hint, cause, retryable: true }));
    }
    const blank = endsFreely(end) && !this.response.message.text && !this.request.history.endsInResult;
    return blank ? failure(noAnswer()) : end;
  }

  /** Notes what the host was given and what the session keeps, so that the next request finds it. */
  async #remember(end: TurnEnd): Promise<void> {
    const { session, request, response } = this;
    const { sync } = session;
    const { chat, history, launch } = request;
    const awaitsHost = isAnswered(end) && response.message.calls.length > 0;
    // A host that hangs up may have any part of the reply, even of one that Cursor went on to finish.
    const hungUp = response.signal.aborted && !awaitsHost && (response.spoke || Boolean(chat.dropsPartialReplies));

    // A reply that is missing after a failure is not one that the user took back, and in some hosts none ever is.
    if (hungUp && !chat.dropsPartialReplies) sync.addPartialReply(history);
    else if (isAnswered(end) && !hungUp) sync.addReply(history, response.message);

    if (!awaitsHost) await session.endTurn();
    else sync.setEmptySearches(response.takeBuiltInCalls().filter((call) => isEmptySearch(call, launch.policy)));

    // The session may have words that the host never got. After a failure it is also asked again.
    if (end.type === "error") sync.recapFrom(history.messages.length - 1);
    else if (hungUp || end.stopSequence) sync.recapFrom(history.replyIndex);
    if (response.countedTokens) sync.setTokens(response.countedTokens);
  }

  /** A second prompt for the same response. It brings the first along if Cursor may have lost that. */
  async #followUp(parts: Part[], settings: PromptSettings): Promise<TurnEnd> {
    const last = await this.#endLastTurn();
    const recap = last?.kept === "no" ? await this.session.prepare(this.request, this.response, settings.purpose) : [];
    return this.#prompt([...recap, ...parts], settings);
  }

  async #endLastTurn(): Promise<TurnOutcome | undefined> {
    const outcome = await this.session.endTurn();
    if (this.session.unreportedBreach) throw this.session.unreportedBreach;
    return outcome;
  }

  #prompt(parts: Part[], settings: PromptSettings): Promise<TurnEnd> {
    if (this.response.signal.aborted) throw cancelled();
    const loop = this.session.prompt(parts, { ...settings, rules: this.request.callRules });
    return this.#follow(loop, { afterBreak: this.response.message.text !== "" });
  }

  async #follow(loop: ToolLoop, { afterBreak }: { afterBreak: boolean }): Promise<TurnEnd> {
    using _ = addAbortListener(this.response.signal, () => loop.cancel());
    // Only a sealed turn can do no harm when nobody watches it.
    const runsOn = this.session.sync.messagesAtStake >= LONG_RECAP && isSealed(this.request.launch.policy);
    return await this.response.follow(loop, { afterBreak, onStop: () => (runsOn ? loop.runOnMuted() : loop.cancel()) });
  }
}

function purposeOf(why: RouteByPrompt["why"], { chat, history }: PreparedRequest): PromptPurpose {
  if (chat.kind === "title" || chat.kind === "summary") return chat.kind;
  if (why === "resent" || why === "dropped") return "retry";
  return history.endsInResult ? "results" : "user";
}

/** Whether the model took its answer for complete: no call, limit or stop sequence ended it. */
function endsFreely(end: TurnEnd): boolean {
  return end.type === "done" && !end.stopSequence && ["end_turn", "unconfirmed"].includes(end.stopReason);
}

function noAnswer(): CursorxError {
  return new CursorxError(
    "failed",
    "The model used only Cursor's own tools, which are switched off, and gave no answer.",
    {
      hint: "Send the message again, or choose another model.",
    },
  );
}
