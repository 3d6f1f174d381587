/**
 * One conversation of a host. `#respond` reads top-down: route the request, follow Cursor's turn, steer or correct it
 * once, and note what the session now knows. Between requests the conversation rests, until it is retired.
 */
import { addAbortListener } from "node:events";
import type { Part } from "../core/content.ts";
import { CursorxError, type ErrorCode } from "../core/errors.ts";
import type { AppliedModel } from "../core/model.ts";
import { correctionPrompt, describeCall } from "../cursor/prompts.ts";
import { invalidOutput } from "../engine/constraints.ts";
import type { Engine } from "../engine/engine.ts";
import type { PromptPurpose } from "../engine/observer.ts";
import type { TurnEnding } from "../engine/prompt.ts";
import { type SendOptions, SessionKeeper } from "../engine/session-keeper.ts";
import type { CallRules, ToolLoop, TurnOutcome } from "../engine/tool-loop.ts";
import type { AnsweredRequest, KnownConversation } from "./match.ts";
import type { Pool, Seat } from "./pool.ts";
import type { PreparedRequest, RequestDigests } from "./prepared-request.ts";
import type { HostResponse } from "./response.ts";
import { type Route, route, type SessionPlace } from "./route.ts";
import type { SessionIndex } from "./session-index.ts";
import type { Spare } from "./spare.ts";
import { SyncState } from "./sync-state.ts";
import { isEmptySearch, steeringAfter } from "./tool-roles.ts";
import { tokensOfParts } from "./usage.ts";

/** After one of these, results that went inline can go again by prompt: the host has them in its history. */
const RECOVERABLE: ErrorCode[] = ["crashed", "network", "rate_limited"];
const REBUILT = "Cursor could not go on with this conversation, so it was rebuilt from the history.";

/** `over` never rejects. */
type RequestState =
  | { is: "none" }
  | { is: "answering"; digest: string; response: HostResponse; over: Promise<void> }
  | { is: "closing"; over: Promise<void> };

export interface ConversationStart {
  request: PreparedRequest;
  /** The conversation whose history the request has changed. */
  edits?: { id: string; at: number };
  /** Gets any breach of the fence that no host has been told of. */
  onRetired: (breach: CursorxError | undefined) => void;
}

export class HostConversation {
  /** Of its first request, all that every later one shares. */
  readonly #identity: Pick<KnownConversation, "scope" | "hostSession">;
  readonly #lifetime: "oneRequest" | "oneProcess" | "stored";
  readonly #onRetired: ConversationStart["onRetired"];
  #request: RequestState = { is: "none" };
  /** The turn that is being followed, or awaits the host. */
  #loop: ToolLoop | undefined;
  /** Where its session was found, and from the first prompt on, the last request that the session was sent. */
  #origin: Exclude<SessionPlace, { is: "running" }> | { is: "prompted"; digests: RequestDigests };
  #keeper: SessionKeeper;
  #seat: Seat | undefined;
  #sync = new SyncState();
  /** Its name in the index, while it rests there. */
  #indexed: Promise<string | undefined> | undefined;
  #answered: (AnsweredRequest & { message: HostResponse["message"]; model: AppliedModel; end: TurnEnding }) | undefined;
  #breach: CursorxError | undefined;

  constructor(
    { request: { chat, digests }, edits, onRetired }: ConversationStart,
    private readonly engine: Engine,
    private readonly pool: Pool,
    private readonly spare: Spare,
    private readonly index: SessionIndex,
  ) {
    this.#lifetime = chat.kind !== "turn" ? "oneRequest" : chat.ephemeral ? "oneProcess" : "stored";
    // No request can match a side request's conversation.
    this.#identity = { scope: chat.kind === "turn" ? digests.scope : "", hostSession: chat.hostSession };
    this.#onRetired = onRetired;
    this.#origin = { is: "nowhere", divergesAt: edits?.at };
    const conversation = chat.hostSession ?? edits?.id ?? crypto.randomUUID().slice(0, 8);
    this.#keeper = new SessionKeeper(engine, { host: chat.host ?? "proxy", conversation });
  }

  /** Its name in the journal and in `ps`. */
  get id(): string {
    return this.#keeper.owner.conversation;
  }

  get known(): KnownConversation {
    const request = this.#request;
    const answering =
      request.is === "answering" ? { digest: request.digest, heard: !request.response.events.closed } : undefined;
    return { ...this.#identity, sync: this.#sync.record, answering, answered: this.#answered };
  }

  /** Set while it cannot take a request. */
  get busy(): Promise<void> | undefined {
    return this.#request.is === "none" ? undefined : this.#request.over;
  }

  /** Only while it is not `busy`. A failure passes through `reword` on its way to the host. */
  answer(request: PreparedRequest, response: HostResponse, reword: (error: CursorxError) => CursorxError): void {
    const over = this.#occupy(async () => {
      const end = await this.#respond(request, response).catch(failure);
      // Hosts do not show the failure of a side request.
      if (failedWith(end, "fence_breached") && this.#lifetime !== "oneRequest" && !response.signal.aborted)
        this.#breach = undefined;
      response.end(end.type === "error" ? failure(reword(end.error)) : end, this.#sync.record.tokens);
      await this.#rest();
    });
    this.#request = { is: "answering", digest: request.digests.whole, response, over };
  }

  /** The host will not answer the open calls. The process stays for the user's next message, until another needs it. */
  abandon(): void {
    if (this.busy || !this.#loop) return;
    this.#loop.cancel();
    this.#answered = undefined;
    this.#request = { is: "closing", over: this.#occupy(() => this.#conclude().then(() => this.#rest())) };
  }

  /** Ends its turn and its process, once any request is through. Its session can still be loaded. */
  async close(): Promise<void> {
    if (this.#request.is === "answering") this.#request.response.abandon();
    this.#loop?.cancel();
    if (this.busy) await Promise.all([this.#keeper.kill(), this.busy]);
    if (this.#seat && !this.busy) this.#evict();
    await this.busy;
  }

  async #respond(request: PreparedRequest, response: HostResponse): Promise<TurnEnding> {
    using _ = addAbortListener(response.signal, () => this.#loop?.cancel());
    await this.#wake(request);
    const answered = this.#answered;
    const way = route({ session: this.#place, sync: this.#sync, answered }, request, this.engine.limits.inlineBytes);
    if (way.via === "repeat") {
      response.repeat(answered!.message, answered!.model);
      return answered!.end;
    }
    this.#answered = undefined;
    const end = await this.#deliver(way, request, response)
      .then((first) => this.#steer(first, request, response))
      .then((steered) => this.#enforce(steered, request, response))
      .catch(failure);
    return await this.#remember(end, request, response);
  }

  async #deliver(
    way: Exclude<Route, { via: "repeat" }>,
    request: PreparedRequest,
    response: HostResponse,
  ): Promise<TurnEnding> {
    if (way.via !== "inline") return this.#catchUp(way, request, response);
    const [loop, { model }] = [this.#loop!, this.#keeper.session!];
    loop.resume(way.results, callRulesOf(request));
    this.#see(request);
    this.#sync.see(
      request,
      way.results.flatMap(({ content }) => content),
    );
    const end = await response.follow(loop.leg, model, { afterBreak: true });
    const dropped = failedWith(end, ...RECOVERABLE) && !response.shown;
    return dropped ? this.#catchUp({ via: "prompt", why: "dropped" }, request, response) : end;
  }

  /** Every route but the inline one: a prompt tells the session all that it lacks. */
  async #catchUp(
    way: Extract<Route, { why: string }>,
    request: PreparedRequest,
    response: HostResponse,
  ): Promise<TurnEnding> {
    const { chat, history, launch } = request;
    const purpose = purposeOf(way, request);
    const last = await this.#conclude();
    if (this.#breach) throw this.#breach;
    // A turn that was halted while the host ran its calls must not go on with their results.
    if (last && purpose === "results" && failedWith(last.end, "stopped", "budget")) return last.end;
    response.prepend(...(last?.unshown ?? []));
    if (way.via === "new") await this.#startOver();
    await this.#takeSeat(request, response, purpose);

    const keeper = this.#keeper;
    const readiness = await keeper.connect(launch, { signal: response.signal, purpose });
    if (readiness.blank && keeper.copy) response.prepend({ type: "notice", text: REBUILT });
    if (way.via === "new" && chat.kind === "turn") this.spare.keepSoon(launch, keeper.owner.host);
    keeper.tally.calls = Math.max(keeper.tally.calls, history.callsSinceUser);
    this.#see(request);
    const parts = this.#sync.catchUp(request, readiness);
    const recaps = way.why === "edited" || (way.why !== "aside" && history.hasReplies);
    return this.#prompt(
      parts,
      { purpose, why: way.why, recaps, followsResult: history.messages.at(-1)?.role === "tool" },
      request,
      response,
    );
  }

  /** Gives a model whose built-in call came to nothing one more turn, and points it to the host's way. */
  async #steer(end: TurnEnding, request: PreparedRequest, response: HostResponse): Promise<TurnEnding> {
    if (end.type === "error" || !["end_turn", "unconfirmed"].includes(end.stopReason) || response.stoppedAt) return end;
    const { allowed } = callRulesOf(request);
    const tools = request.tools.filter(({ name }) => allowed?.includes(name) ?? true);
    const parts = steeringAfter(response.builtIns.splice(0), request.launch.policy, tools);
    return parts ? this.#followUp(parts, "steer", request, response) : end;
  }

  /** Holds the response to the request's constraints, with one correction. */
  async #enforce(end: TurnEnding, request: PreparedRequest, response: HostResponse): Promise<TurnEnding> {
    const fault = isWhole(end) && response.accept();
    if (!fault) return end;
    const corrected = await this.#followUp(correctionPrompt(fault, request.chat), "correction", request, response);
    const remaining = isWhole(corrected) && response.accept();
    return remaining ? failure(invalidOutput(remaining)) : corrected;
  }

  async #followUp(
    parts: Part[],
    purpose: PromptPurpose,
    request: PreparedRequest,
    response: HostResponse,
  ): Promise<TurnEnding> {
    if (response.stoppedAt) this.#loop?.cancel();
    await this.#conclude();
    if (this.#breach) throw this.#breach;
    this.#sync.record.tokens += tokensOfParts(parts);
    return this.#prompt(
      parts,
      { purpose, why: purpose === "steer" ? "builtIn" : "constraint", followsResult: purpose === "steer" },
      request,
      response,
    );
  }

  #prompt(parts: Part[], options: SendOptions, request: PreparedRequest, response: HostResponse): Promise<TurnEnding> {
    const loop = (this.#loop = this.#keeper.prompt(parts, { ...options, rules: callRulesOf(request) }));
    if (response.signal.aborted) loop.cancel();
    // A turn can end while the host runs its calls, and then no longer needs its place.
    void loop.ended.then(() => this.#offerSeat());
    return response.follow(loop.leg, loop.model, { afterBreak: response.message.text !== "" });
  }

  /** Notes what the host was given and what the session keeps, so that the next request finds it. */
  async #remember(
    ending: TurnEnding,
    { chat, digests, history, launch }: PreparedRequest,
    response: HostResponse,
  ): Promise<TurnEnding> {
    const { message, stoppedAt, signal } = response;
    const [sync, model] = [this.#sync, this.#loop?.model];
    const end = ending.type === "done" && stoppedAt ? { ...ending, stopSequence: stoppedAt } : ending;
    if (isWhole(end)) sync.seeReply(history, message);
    // After a failure, and in some hosts always, a missing reply is not one that the user took back.
    else if (response.spoke && end.type === "done" && !chat.dropsPartialReplies) sync.seePartialReply(history);
    else if (response.spoke) sync.recapFrom(history.replyIndex);

    if (isWhole(end) && message.calls.length > 0) {
      sync.record.emptySearches = response.builtIns
        .filter((call) => isEmptySearch(call, launch.policy))
        .map(describeCall);
    } else {
      if (stoppedAt) this.#loop?.cancel();
      await this.#conclude();
    }
    // The session has words that the host never got.
    if (stoppedAt) sync.recapFrom(history.replyIndex);
    if (failedWith(end, "invalid_output")) sync.recapFrom(history.messages.length - 1);
    sync.record.tokens = response.countedTokens ?? sync.record.tokens;

    // Asking a second time is how a user gets another answer, but never how tools get run again.
    const lasts = signal.aborted || message.calls.length > 0 || history.endsInToolRound;
    if (model && isWhole(end))
      this.#answered = { digest: digests.whole, message, model, end, validUntil: lasts ? Infinity : performance.now() };
    return end;
  }

  /** Ends the turn if one still runs. A session that has breached the fence knows what it must not, and is deleted. */
  async #conclude(): Promise<TurnOutcome | undefined> {
    const outcome = await this.#loop?.finish();
    this.#loop = undefined;
    if (outcome) this.#sync.settle(outcome);
    if (this.#keeper.breach) {
      this.#breach = this.#keeper.breach;
      await this.#reclaim();
      await this.#keeper.forget();
      this.#sync = new SyncState();
    }
    return outcome;
  }

  #see({ digests }: PreparedRequest): void {
    this.#origin = { is: "prompted", digests };
  }

  get #place(): SessionPlace {
    if (this.#origin.is !== "prompted") return this.#origin;
    if (!this.#keeper.session) return { is: "stored", why: "died" };
    return { is: "running", prompted: this.#origin.digests, turn: this.#loop?.state ?? { is: "none" } };
  }

  /** Gives up a session that knows more than the host's history. */
  async #startOver(): Promise<void> {
    await this.#keeper.forget();
    this.#sync = this.#sync.restarted();
    this.#leaveSeat();
  }

  async #takeSeat({ launch }: PreparedRequest, response: HostResponse, purpose: PromptPurpose): Promise<void> {
    if (this.#seat) return;
    const { owner, copy } = this.#keeper;
    // A title must not take the spare from the first turn, which is sent beside it.
    const spare =
      this.#lifetime === "oneRequest" || copy ? undefined : await this.spare.take(launch, owner, response.signal);
    this.#keeper = spare?.keeper ?? this.#keeper;
    this.#seat =
      spare?.seat ??
      (await this.#keeper.beforePrompt(launch, purpose, this.pool.acquire(response.signal, response.onWait)));
  }

  /** Takes its own session back from the index, or else the one there that knows most of this history. */
  async #wake(request: PreparedRequest): Promise<void> {
    await this.#reclaim();
    if (this.#origin.is !== "nowhere" || this.#lifetime !== "stored") return;
    const { entry, evicted, divergesAt } = await this.index.take(request);
    this.#origin = entry
      ? { is: "stored", why: evicted ? "evicted" : "restart" }
      : { is: "nowhere", divergesAt: this.#origin.divergesAt ?? divergesAt };
    if (!entry) return;
    this.#sync = new SyncState(entry.sync);
    this.#keeper.owner.conversation = this.#identity.hostSession ?? entry.id;
    [this.#keeper.copy, this.#keeper.failures] = [entry.ref, entry.failures];
  }

  /** Gives the session up if another cursorx has taken it from the index. */
  async #reclaim(): Promise<void> {
    const name = await this.#indexed;
    this.#indexed = undefined;
    if (name === undefined || this.index.claim(name)) return;
    await this.#keeper.disconnect();
    [this.#keeper.copy, this.#keeper.failures] = [undefined, []];
    [this.#sync, this.#origin] = [new SyncState(), { is: "nowhere" }];
  }

  /** After a request. A conversation without a process or a history is retired, and a finished one is indexed. */
  async #rest(): Promise<void> {
    if (this.#lifetime === "oneRequest" || !this.#keeper.session || this.#sync.record.marks.length === 0)
      await this.#retire();
    else if (!this.#loop) this.#store();
  }

  /** Notes what the session knows, so that it outlasts even a kill of cursorx. */
  #store(): void {
    const [{ copy: ref, failures }, sync] = [this.#keeper, this.#sync.record];
    if (this.#lifetime !== "stored" || (!ref && sync.alreadyRun.length === 0)) return;
    this.#indexed ??= this.index.put({ ...this.#identity, id: this.id, ref, failures, sync });
  }

  #evict(): void {
    this.#request = { is: "closing", over: this.#occupy(() => this.#retire()) };
  }

  /** Releases a turn that awaits the host, so that Cursor keeps it, and ends the process. */
  async #retire(): Promise<void> {
    try {
      await this.#conclude();
      if (this.#lifetime !== "stored") return await this.#keeper.forget();
      this.#store();
      await Promise.all([this.#indexed, this.#keeper.disconnect()]);
      this.#leaveSeat();
      await this.index.prune();
    } finally {
      this.#leaveSeat();
      this.#onRetired(this.#breach);
    }
  }

  /** Keeps the seat during `task`, and offers it to the pool afterwards. */
  async #occupy(task: () => Promise<void>): Promise<void> {
    this.#seat?.keep();
    // Only clearing up can fail here, and the pruning of old profiles makes up for that.
    await task().catch(() => {});
    this.#request = { is: "none" };
    this.#offerSeat();
  }

  #offerSeat(): void {
    if (this.busy) return;
    this.#seat?.offer(this.#loop?.state.is === "awaitingTools" ? "awaiting host" : "finished", () => this.#evict());
  }

  #leaveSeat(): void {
    this.#seat?.leave();
    this.#seat = undefined;
  }
}

function purposeOf({ why }: Extract<Route, { why: string }>, { chat, history }: PreparedRequest): PromptPurpose {
  if (chat.kind === "title" || chat.kind === "summary") return chat.kind;
  if (why === "resent" || why === "dropped") return "retry";
  return history.messages.at(-1)?.role === "tool" ? "results" : "user";
}

function callRulesOf({ chat }: PreparedRequest): CallRules {
  return { allowed: chat.toolChoice?.allowed, single: chat.singleCall };
}

function failure(thrown: unknown): TurnEnding {
  const error = CursorxError.from(thrown);
  return error.code === "cancelled" ? { type: "done", stopReason: "cancelled" } : { type: "error", error };
}

function failedWith(end: TurnEnding, ...codes: ErrorCode[]): boolean {
  return end.type === "error" && codes.includes(end.error.code);
}

function isWhole(end: TurnEnding): boolean {
  return end.type === "done" && end.stopReason !== "cancelled";
}
