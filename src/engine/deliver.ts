/** Gets the model's next reply out of Cursor, for the bridge and the agent alike. */
import { addAbortListener } from "node:events";
import { type Part, textPart } from "../core/content.ts";
import { CursorxError, type ErrorCode } from "../core/errors.ts";
import type { TurnEnd } from "../core/events.ts";
import type { ToolMessage } from "../core/message.ts";
import { tokensOfMessage } from "../core/tokens.ts";
import { catchUpPrompt, correctionPrompt } from "../cursor/prompts.ts";
import { isSealed } from "../cursor/session.ts";
import type { ManagedSession } from "./managed-session.ts";
import type { PromptPurpose } from "./observer.ts";
import { CANCELLED, failedWith, failure, haltOf, isAnswered } from "./prompt.ts";
import type { Recipient, Request } from "./request.ts";
import type { CallRules, ToolLoop, TurnOutcome } from "./tool-loop.ts";

/** One request on its way, and what has come of it so far. */
interface Delivery {
  session: ManagedSession;
  request: Request;
  recipient: Recipient;
  /** Aborts with the recipient's signal, and on `cursorx stop`. */
  signal: AbortSignal;
  rules: CallRules;
  /** Whether the session has been sent anything of the request. */
  sent: boolean;
}

interface Prompt {
  purpose: PromptPurpose;
  why?: string;
  /** What cursorx has to say, after whatever the session lacks. */
  parts?: Part[];
}

/** A failure of one of these kinds passes, so the same work may well succeed a moment later. */
const TEMPORARY: ErrorCode[] = ["crashed", "network", "rate_limited"];
/** With this many entries at stake, a leg that is cut no longer cancels its turn, or each recap would outgrow the last. */
const LONG_RECAP = 5;
const REBUILT = "Cursor could not go on with this conversation, so it was rebuilt from the history.";

/**
 * Fills the recipient with the reply, and returns how it ends. It never rejects. After `tool_calls` Cursor's turn stays
 * open, for the request that brings the results. The session keeps its seat until its owner lets it `rest`.
 */
export async function deliver(session: ManagedSession, request: Request, recipient: Recipient): Promise<TurnEnd> {
  const rules = { allowed: request.toolChoice?.allowed, single: request.singleCall };
  const delivery: Delivery = {
    session,
    request,
    recipient,
    signal: session.hold(recipient.signal),
    rules,
    sent: false,
  };
  let end: TurnEnd;
  try {
    end = await send(delivery);
    end = await steer(delivery, end);
    end = await correct(delivery, end);
    end = judgeSealed(delivery, end);
  } catch (thrown) {
    end = failure(thrown);
  }
  await noteWhatWasKept(delivery, end).catch((thrown: unknown) => (end = failure(thrown)));
  return end;
}

/** Hands results to the turn that awaits them, or else sends a prompt with all that the session lacks. */
async function send(delivery: Delivery): Promise<TurnEnd> {
  const { session, request } = delivery;
  const { history, launch, startsOver } = request;
  const results = startsOver ? undefined : session.memory.newResults(request);
  const obstacle = results && session.obstacleToResults(results, launch);
  if (results && !obstacle) return handBack(delivery, results);

  const last = await endTurn(delivery);
  // A turn that was halted while its calls ran must not go on with their results.
  if (last && history.endsInResult && failedWith(last.end, "stopped", "budget")) return last.end;
  if (startsOver) await session.forget();
  const purpose = history.endsInResult && request.purpose !== "retry" ? "results" : request.purpose;
  if (purpose !== "results" && purpose !== "retry") session.tally.calls = 0;
  return prompt(delivery, { purpose, why: request.why ?? obstacle });
}

/** Answers the parked calls, so that Cursor's turn goes on and nothing is sent again. */
async function handBack(delivery: Delivery, results: ToolMessage[]): Promise<TurnEnd> {
  const { session, request, recipient, rules } = delivery;
  const loop = session.resume(results, rules);
  session.memory.noteRequest(request);
  await noteSending(delivery);
  const end = await follow(delivery, loop, { resumed: true });
  // Cursor may have forgotten a turn that died on its results. After a rate limit, it is too soon to try again.
  const dropped = failedWith(end, "crashed", "network") && !recipient.hasOutput;
  return dropped ? prompt(delivery, { purpose: "retry", why: "dropped" }) : end;
}

/** Ends the last turn, readies a process, and sends it what it lacks of the request and then the prompt's own parts. */
async function prompt(delivery: Delivery, { purpose, why, parts = [] }: Prompt): Promise<TurnEnd> {
  const { session, request, recipient, signal, rules } = delivery;
  const { history, launch, command, keepWatching } = request;
  await endTurn(delivery);
  const urgent = !history.endsInResult && session.owner.spares !== undefined;
  const { live, ...readiness } = await session.connect(launch, { signal, purpose, urgent, onWait: recipient.onWait });
  if (readiness.blank && session.copy) await recipient.announce({ type: "notice", text: REBUILT });
  if (!signal.aborted) await noteSending(delivery);
  if (signal.aborted) return haltOf(signal) ?? CANCELLED;

  const lacks = parts.length === 0 || !readiness.resumed || !session.memory.holds(request);
  const news = lacks
    ? { ...session.memory.catchUp(request, readiness), contextWindow: live.model.contextWindow }
    : undefined;
  // Cursor runs one of its own commands only if a prompt begins with its name.
  const opening = news && live.commands.some(({ name }) => name === command) ? [textPart(`/${command}\n`)] : [];
  session.tally.calls = Math.max(session.tally.calls, history.callsSinceUser);
  const loop = session.prompt([...opening, ...(news ? catchUpPrompt(news) : []), ...parts], {
    purpose,
    why,
    rules,
    keepWatching,
    retry: request.retriedBy === "engine",
    recaps: why === "edited" || (why !== "aside" && history.hasReplies),
    followsResult: purpose === "steer" ? recipient.message.text !== "" : parts.length === 0 && history.endsInResult,
  });
  return follow(delivery, loop, { resumed: false });
}

/** Cursor's turn outlasts a request that ends in calls, so the request's signal counts only while a leg is read. */
async function follow(delivery: Delivery, loop: ToolLoop, { resumed }: { resumed: boolean }): Promise<TurnEnd> {
  const { session, request, recipient, signal } = delivery;
  using _ = addAbortListener(signal, () => loop.cancel(haltOf(signal)?.error));
  const { told, held } = session.memory.record;
  // Only a sealed turn can do no harm when nobody watches it.
  const runsOn = told.entries - held.entries >= LONG_RECAP && isSealed(request.launch.policy);
  const cut = (): void => (runsOn ? loop.runOnMuted() : loop.cancel());
  return await recipient.follow({ events: loop.leg, model: loop.model, resumed, cut });
}

/** Gives a model whose built-in call came to nothing one more turn, which points it to a way that works. */
async function steer(delivery: Delivery, end: TurnEnd): Promise<TurnEnd> {
  const parts = endsFreely(end) && delivery.recipient.steering?.();
  return parts ? prompt(delivery, { purpose: "steer", why: "builtIn", parts }) : end;
}

/** Cursor cannot be held to a format. So the answer is judged here, and a fault is corrected once in the same session. */
async function correct(delivery: Delivery, end: TurnEnd): Promise<TurnEnd> {
  const { request, recipient } = delivery;
  const { corrected: lastChance } = recipient;
  const fault = isAnswered(end) && (await recipient.accept());
  if (!fault) return end;
  if (lastChance) return failure(invalidOutput(fault));
  const parts = correctionPrompt(fault, request);
  const corrected = await prompt(delivery, { purpose: "correction", why: "constraint", parts });
  const remaining = isAnswered(corrected) && (await recipient.accept());
  return remaining ? failure(invalidOutput(remaining)) : corrected;
}

/**
 * To the driver, a turn with calls has done something: it needs no words, and is unsafe to try again. In a sealed
 * session only the host's calls do anything, and their results are in the history.
 */
function judgeSealed({ request, recipient }: Delivery, end: TurnEnd): TurnEnd {
  if (!isSealed(request.launch.policy)) return end;
  if (end.type === "error" && TEMPORARY.includes(end.error.code)) {
    const { code, message, hint, cause } = end.error;
    return failure(new CursorxError(code, message, { hint, cause, retryable: true }));
  }
  const blank = endsFreely(end) && !recipient.message.text && !request.history.endsInResult;
  return blank ? failure(noAnswer()) : end;
}

/** Notes what the history was given and what the session keeps, so that the next request knows what it lacks. */
async function noteWhatWasKept({ session, request, recipient, sent }: Delivery, end: TurnEnd): Promise<void> {
  const { history } = request;
  if (!sent) return;
  const { length, whole } = request.record(end);
  session.memory.noteReply(length);
  session.memory.doubtFrom(history.replyIndex);
  if (isAnswered(end)) session.memory.record.tokens += tokensOfMessage(recipient.message);
  if (end.type !== "done" || end.stopReason !== "tool_calls") await session.endTurn();
  // After a failure the model is asked again, so it must hear the request again.
  if (end.type === "error") session.memory.doubtFrom(history.length - 1);
  else if (!whole) session.memory.doubtFrom(history.replyIndex);
}

async function noteSending(delivery: Delivery): Promise<void> {
  if (!delivery.sent) await delivery.request.onSending();
  delivery.sent = true;
}

/** Ends the session's last turn, and passes on what the user has yet to see of it. */
async function endTurn({ session, recipient }: Delivery): Promise<TurnOutcome | undefined> {
  const outcome = await session.endTurn();
  if (session.breach) throw session.breach;
  await recipient.announce(...(outcome?.unshown ?? []));
  return outcome;
}

/** Whether the model took its answer for complete: no call, limit or stop sequence ended it. */
function endsFreely(end: TurnEnd): boolean {
  return end.type === "done" && !end.stopSequence && ["end_turn", "unconfirmed"].includes(end.stopReason);
}

function invalidOutput(fault: string): CursorxError {
  return new CursorxError("invalid_output", `The model did not answer as asked, even after a correction. ${fault}`, {
    hint: "Try another model, or ask for something simpler.",
  });
}

function noAnswer(): CursorxError {
  const message = "The model used only Cursor's own tools, which are switched off, and gave no answer.";
  return new CursorxError("failed", message, { hint: "Send the message again, or choose another model." });
}
