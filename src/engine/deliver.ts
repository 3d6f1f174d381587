/** Gets the model's next reply out of Cursor, for the bridge and the agent alike. */
import { addAbortListener } from "node:events";
import { type Part, textPart } from "../core/content.ts";
import { hexDigest } from "../core/digest.ts";
import { CursorxError, type ErrorCode } from "../core/errors.ts";
import type { ToolCall, TurnEnd } from "../core/events.ts";
import type { ToolMessage } from "../core/message.ts";
import type { ModelRequest } from "../core/model.ts";
import { pause } from "../core/time-limit.ts";
import { tokensOfMessage } from "../core/tokens.ts";
import { catchUpPrompt, correctionPrompt, describeCall } from "../cursor/prompts.ts";
import { isSealed, type Session } from "../cursor/session.ts";
import { strictCheck } from "./constraints.ts";
import type { ManagedSession } from "./managed-session.ts";
import type { Readiness } from "./memory.ts";
import type { PromptPurpose } from "./observer.ts";
import { CANCELLED, failedWith, findHalt, isAnswered, toTurnEnd } from "./prompt.ts";
import type { Recipient, Request } from "./request.ts";
import { retellCall, summariseCall } from "./retell.ts";
import type { CallRules, ToolLoop, TurnOutcome } from "./tool-loop.ts";

/** One request on its way, and what has come of it so far. */
interface Delivery {
  session: ManagedSession;
  request: Request;
  recipient: Recipient;
  /** Aborts with the recipient's signal, and on `cursorx stop`. */
  signal: AbortSignal;
  /** The model that stands in for the request's own while that is spent. */
  fallback?: ModelRequest;
  rules: CallRules;
  /** Whether the session has been sent anything of the request. */
  sent: boolean;
  /** The calls that Cursor's own tools have made in turns that broke off. */
  ran: ToolCall[];
}

interface Prompt {
  purpose: PromptPurpose;
  why?: string;
  /** What cursorx has to say, after whatever the session lacks. */
  parts?: Part[];
  /** The last turn broke off with part of its work done, and this prompt asks for the rest. */
  brokeOff?: boolean;
}

/** A failure of one of these kinds passes, so the same work may well succeed a moment later. */
const TEMPORARY: ErrorCode[] = ["crashed", "network", "rate_limited"];
/**
 * Cursor may forget a cancelled turn, which must then be told again. Once this many entries are in doubt, a turn that is
 * cut at a stop sequence runs on unheard, so that Cursor keeps it and the next prompt is short again.
 */
const LONG_RECAP = 5;
const REBUILT = "Cursor could not reopen its session, so a new one was rebuilt from the history.";

/**
 * Fills the recipient with the reply, and returns how it ends. It never rejects. After `tool_calls` Cursor's turn stays
 * open, for the request that brings the results. The session keeps its seat until its owner lets it `rest`.
 */
export async function deliver(session: ManagedSession, request: Request, recipient: Recipient): Promise<TurnEnd> {
  const { launch, toolChoice, singleCall } = request;
  const delivery: Delivery = {
    session,
    request,
    recipient,
    signal: session.hold(recipient.signal),
    rules: { allowed: toolChoice?.allowed, single: singleCall, misfit: await strictCheck(launch.tools ?? []) },
    sent: false,
    ran: [],
  };
  let end: TurnEnd;
  try {
    end = await recover(delivery, await send(delivery));
    end = await makeSummaryFit(delivery, end);
    end = await steer(delivery, end);
    end = await correct(delivery, end);
    end = requireAnswer(delivery, end);
  } catch (thrown) {
    end = toTurnEnd(thrown);
  }
  return noteWhatWasKept(delivery, end).then(() => end, toTurnEnd);
}

/** Hands results to the turn that awaits them, or else sends a prompt with all that the session lacks. */
async function send(delivery: Delivery): Promise<TurnEnd> {
  const { session, request, recipient } = delivery;
  const { history, launch } = request;
  const startsOver = request.startsOver || (request.purpose === "summary" && session.copy.overflowed);
  const results = startsOver ? undefined : session.memory.newResults(request);
  const obstacle = results && session.obstacleToResults(results, launch);
  if (results && !obstacle) return handBack(delivery, results);

  const last = await endTurn(delivery);
  // A turn that was halted while its calls ran must not go on with their results.
  if (last && history.endsInResult && failedWith(last.end, "stopped", "budget")) return last.end;
  if (startsOver) await session.forget();
  const purpose =
    history.endsInResult && request.purpose !== "retry" && request.purpose !== "summary" ? "results" : request.purpose;
  if (purpose !== "results" && purpose !== "retry")
    Object.assign(session.tally, { calls: 0, made: new Set(), fruitless: 0 });
  const fallback = session.engine.spentModels.chooseFallback(launch);
  delivery.fallback = fallback;
  if (fallback && (purpose !== "results" || fallback.id !== session.fallback?.id)) {
    const text = `Your plan had no room for ${launch.model.id} within the last hour, so ${fallback.id} answers.`;
    await recipient.announce({ type: "notice", text });
  }
  return prompt(delivery, { purpose, why: request.why ?? obstacle });
}

/** Answers the parked calls, so that Cursor's turn goes on and nothing is sent again. */
async function handBack(delivery: Delivery, results: ToolMessage[]): Promise<TurnEnd> {
  const { session, request, recipient, rules } = delivery;
  delivery.fallback = session.fallback;
  const loop = session.resume(results, rules);
  session.memory.noteRequest(request);
  await noteSending(delivery);
  const end = await follow(delivery, loop, { resumed: true });
  // Cursor may have forgotten a turn that died on its results. After a rate limit, it is too soon to try again.
  if (!failedWith(end, "crashed", "network") || recipient.hasOutput) return end;
  await endBrokenTurn(delivery);
  if (session.tally.fruitless >= session.engine.limits.goOns) return end;
  session.tally.fruitless++;
  return prompt(delivery, { purpose: "retry", why: "dropped" });
}

/** Ends the last turn, readies a process, and sends it what it lacks of the request and then the prompt's own parts. */
async function prompt(delivery: Delivery, { purpose, why, parts = [], brokeOff }: Prompt): Promise<TurnEnd> {
  const { session, request, recipient, signal, fallback, rules } = delivery;
  const { history, launch, subagent, servesCall, keepWatching } = request;
  await endTurn(delivery);
  const claim = { signal, subagent, servesCall, bringsResults: history.endsInResult, onWait: recipient.onWait };
  const ready = await session.connect(launch, { ...claim, purpose, fallback });
  if (ready.blank && session.copy.ref) await recipient.announce({ type: "notice", text: REBUILT });
  if (!signal.aborted) await noteSending(delivery);
  if (signal.aborted) return findHalt(signal) ?? CANCELLED;

  const upToDate = parts.length > 0 && ready.resumed && session.memory.holds(request);
  session.tally.calls = Math.max(session.tally.calls, history.callsSinceUser);
  const loop = session.prompt([...(upToDate ? [] : catchUp(delivery, ready, brokeOff)), ...parts], {
    purpose,
    why,
    rules,
    keepWatching,
    retry: request.retriedBy === "engine" && purpose !== "goOn",
    recaps: why === "edited" || (why !== "aside" && history.hasReplies),
    followsResult: purpose === "steer" ? recipient.message.text !== "" : parts.length === 0 && history.endsInResult,
  });
  return follow(delivery, loop, { resumed: false });
}

/** Words all that the session lacks. After a turn that broke off, that includes what the turn did and said. */
function catchUp(
  { session, request, recipient, ran }: Delivery,
  ready: Readiness & { live: Session },
  brokeOff = false,
): Part[] {
  const { commands, model } = ready.live;
  const news = session.memory.catchUp(request, ready);
  if (brokeOff) {
    const retold = new Set(ran.map(describeCall));
    news.messages = [
      ...news.messages,
      ...ran.map(summariseCall).flatMap(retellCall),
      { ...recipient.message, calls: [] },
    ];
    news.alreadyRun = news.alreadyRun?.filter((call) => !retold.has(call));
  }
  const parts = catchUpPrompt({ ...news, brokeOff, contextWindow: model.contextWindow });
  // Cursor runs one of its own commands only if a prompt begins with its name.
  const isCommand = !request.history.endsInResult && commands.some(({ name }) => name === request.command);
  return isCommand ? [textPart(`/${request.command}\n`), ...parts] : parts;
}

/** Cursor's turn outlasts a request that ends in calls, so the request's signal counts only while a leg is read. */
async function follow(delivery: Delivery, loop: ToolLoop, { resumed }: { resumed: boolean }): Promise<TurnEnd> {
  const { session, request, recipient, signal } = delivery;
  using _ = addAbortListener(signal, () => loop.cancel(findHalt(signal)?.error));
  const { told, held } = session.memory.record;
  // Only a sealed turn can do no harm when nobody watches it.
  const runsOn = told.entries - held.entries >= LONG_RECAP && isSealed(request.launch.policy);
  const cut = (): void => (runsOn ? loop.runOnMuted() : loop.cancel());
  return await recipient.follow({ events: loop.leg, model: loop.model, resumed, cut });
}

/**
 * Goes on after a spent model, with the next, and after a drop. The prompt is never simply sent again, which would run
 * its commands twice: a new one tells the model what has run.
 */
async function recover(delivery: Delivery, first: TurnEnd): Promise<TurnEnd> {
  const { session, request, recipient, signal, ran } = delivery;
  const { spentModels, limits } = session.engine;
  let end = first;
  while (end.type === "error" && !signal.aborted && failedWith(end, "quota", ...TEMPORARY)) {
    const { error } = end;
    ran.push(...(await endBrokenTurn(delivery)));

    let next: Prompt;
    if (error.code === "quota") {
      const spent = delivery.fallback ?? request.launch.model;
      await spentModels.note(request.launch, spent);
      delivery.fallback = spentModels.chooseFallback(request.launch);
      if (!delivery.fallback) return end;
      const text = `${error.message} Going on with ${delivery.fallback.id} in place of ${spent.id}.`;
      await recipient.announce({ type: "notice", text, restarts: true });
      next = { purpose: "fallback", why: "quota", brokeOff: recipient.message.text !== "" || ran.length > 0 };
    } else {
      // In a sealed session only the host's calls do anything, and the host's history has those, so the host can retry.
      if (isSealed(request.launch.policy)) return toTurnEnd(withRetryable(error, true));
      if (!mayGoOn(delivery)) return end;
      if (session.tally.fruitless >= limits.goOns) return toTurnEnd(withRetryable(error, false));
      await recipient.announce({ type: "notice", text: `${error.message} Going on from there.`, restarts: true });
      const pauseMs = error.code === "rate_limited" ? limits.rateLimitMs : limits.retryMs;
      // An abort cuts the pause short, and the prompt reports it.
      await pause(pauseMs * 3 ** session.tally.fruitless++, signal);
      next = { purpose: "goOn", why: error.code, brokeOff: true };
    }
    end = await prompt(delivery, next).catch(toTurnEnd);
  }
  return end;
}

/**
 * Whether to go on with a turn that dropped. A turn in which tools have run always goes on. Any other is left for its
 * host to send again, and fails if its reader would join the half answer to the whole one.
 */
function mayGoOn({ request, recipient, ran }: Delivery): boolean {
  if (ran.length > 0 || request.history.endsInResult) return true;
  if (request.retriedBy === "host" || !recipient.hasOutput) return false;
  return !request.keepsAllText || recipient.message.text === "";
}

/** A host asks for a summary when the context is nearly full. If it is too full, a new session gets a recap that fits. */
async function makeSummaryFit(delivery: Delivery, end: TurnEnd): Promise<TurnEnd> {
  const { session, request, recipient } = delivery;
  if (request.purpose !== "summary" || end.type !== "error" || !session.copy.overflowed || recipient.message.text)
    return end;
  await endTurn(delivery);
  await session.forget();
  return recover(delivery, await prompt(delivery, { purpose: "retry", why: "overflow" }));
}

/** Gives a model whose built-in call came to nothing one more turn, which points it to a way that works. */
async function steer(delivery: Delivery, end: TurnEnd): Promise<TurnEnd> {
  const parts = endsFreely(end) && delivery.recipient.steering?.();
  return parts ? recover(delivery, await prompt(delivery, { purpose: "steer", why: "builtIn", parts })) : end;
}

/** Judges the answer, and has a fault corrected once in the same session, since Cursor cannot be held to a format. */
async function correct(delivery: Delivery, end: TurnEnd): Promise<TurnEnd> {
  const { request, recipient } = delivery;
  const { corrected: hadItsChance } = recipient;
  let fault = isAnswered(end) && (await recipient.accept());
  if (fault && !hadItsChance) {
    const parts = correctionPrompt(fault, request);
    end = await recover(delivery, await prompt(delivery, { purpose: "correction", why: "constraint", parts }));
    fault = isAnswered(end) && (await recipient.accept());
  }
  return fault ? reject(delivery, invalidOutput(fault)) : end;
}

/** Fails a turn that made calls and said nothing, where those calls could have no effect. */
function requireAnswer(delivery: Delivery, end: TurnEnd): TurnEnd {
  const { request, recipient } = delivery;
  const blank = endsFreely(end) && !recipient.message.text && !request.history.endsInResult;
  const onlyWordsCount = request.purpose === "summary" || isSealed(request.launch.policy);
  return blank && onlyWordsCount ? reject(delivery, noAnswer()) : end;
}

/** Notes what the history was given and what the session keeps, so that the next request knows what it lacks. */
async function noteWhatWasKept({ session, request, recipient, sent }: Delivery, end: TurnEnd): Promise<void> {
  const { history } = request;
  if (!sent) return;
  for (const call of recipient.message.calls) noteCall(session, [call.name, call.arguments]);
  const { length, whole, countedTokens } = request.record(end);
  session.memory.noteReply(length);
  // Until the turn's outcome says otherwise, Cursor may not keep the reply.
  session.memory.doubtFrom(history.replyIndex);
  if (isAnswered(end)) session.memory.record.tokens += tokensOfMessage(recipient.message);
  if (end.type !== "done" || end.stopReason !== "tool_calls") await session.endTurn();
  session.memory.noteCount(countedTokens ?? session.live?.contextSize()?.usedTokens);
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

/** Fails a turn that Cursor took for complete, in the journal too. */
function reject({ session }: Delivery, error: CursorxError): TurnEnd {
  session.reportUnusable(error);
  return { type: "error", error };
}

/** Whether the model took its answer for complete: no call, limit or stop sequence ended it. */
function endsFreely(end: TurnEnd): boolean {
  return end.type === "done" && !end.stopSequence && ["end_turn", "unconfirmed"].includes(end.stopReason);
}

/** Ends a turn that broke off, and returns the calls that Cursor's own tools made in it. */
async function endBrokenTurn(delivery: Delivery): Promise<ToolCall[]> {
  const ran = (await endTurn(delivery))?.ran ?? [];
  // An edit's arguments may name only its file.
  for (const call of ran) noteCall(delivery.session, [call.kind, call.arguments, call.diff?.newText]);
  return ran;
}

/** A new call is progress, and the same call again is not. This outlasts a request, since each result is a new one. */
function noteCall({ tally }: ManagedSession, identity: unknown[]): void {
  const digest = hexDigest(JSON.stringify(identity));
  if (!tally.made.has(digest)) tally.fruitless = 0;
  tally.made.add(digest);
}

function withRetryable({ code, message, hint, cause }: CursorxError, retryable: boolean): CursorxError {
  return new CursorxError(code, message, { hint, cause, retryable });
}

function invalidOutput(fault: string): CursorxError {
  return new CursorxError("invalid_output", `The model did not answer as asked, even after a correction. ${fault}`, {
    hint: "Try another model, or ask for something simpler.",
  });
}

function noAnswer(): CursorxError {
  const message = "The model tried tools that are switched off here, and gave no answer.";
  return new CursorxError("failed", message, { hint: "Send the message again, or choose another model." });
}
