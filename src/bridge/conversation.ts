import { addAbortListener } from "node:events";
import type { Part } from "../core/content.ts";
import { CursorxError, type ErrorCode } from "../core/errors.ts";
import type { ToolCall, ToolKind } from "../core/events.ts";
import type { AppliedModel } from "../core/model.ts";
import { steeringPrompt } from "../cursor/prompts.ts";
import type { Engine } from "../engine/engine.ts";
import { SessionKeeper } from "../engine/session-keeper.ts";
import { endedNormally, type ToolLoop, type TurnEnding, type TurnOutcome } from "../engine/tool-loop.ts";
import type { AnsweredRequest, KnownConversation } from "./match.ts";
import type { Pool, Seat } from "./pool.ts";
import type { PreparedRequest } from "./prepared-request.ts";
import type { HostResponse } from "./response.ts";
import { route } from "./route.ts";
import type { SessionIndex } from "./session-index.ts";
import type { Spare } from "./spare.ts";
import { SyncState } from "./sync-state.ts";
import { counterpart, isFenced } from "./tool-roles.ts";
import { tokensOfText } from "./usage.ts";

/** After one of these, results that went inline can go again by prompt: the host has them in its history. */
const RECOVERABLE: ErrorCode[] = ["crashed", "network", "rate_limited"];
/** After one of these the session holds what the host's history never will, or is of no use. */
const SPOILING: ErrorCode[] = ["tools_unavailable", "session_lost"];
/** Calls of these kinds change nothing, so making them again does no harm. */
const HARMLESS: ToolKind[] = ["read", "grep", "glob", "ls", "todo"];

/** `over` never rejects. */
type RequestState =
  | { is: "none" }
  | { is: "answering"; digest: string; response: HostResponse; over: Promise<void> }
  | { is: "closing"; over: Promise<void> };

/** One conversation of a host: it gets each response out of Cursor, and rests in between. */
export class HostConversation {
  readonly #scope: string;
  readonly #hostSession: string | undefined;
  readonly #isAside: boolean;
  #request: RequestState = { is: "none" };
  /** The turn that is being followed or awaits the host, and the request that it began with. */
  #turn: { loop: ToolLoop; prompted: PreparedRequest["digests"] } | undefined;
  #keeper: SessionKeeper;
  #seat: Seat | undefined;
  #sync = new SyncState();
  /** Its name in the index, while it rests there. */
  #indexed: Promise<string | undefined> | undefined;
  #answered: (AnsweredRequest & { message: HostResponse["message"]; model: AppliedModel; end: TurnEnding }) | undefined;
  /** A breach of the fence that no host has been told of. */
  #breach: CursorxError | undefined;

  constructor(
    { digests, chat }: PreparedRequest,
    private readonly engine: Engine,
    private readonly pool: Pool,
    private readonly spare: Spare,
    private readonly index: SessionIndex,
    private readonly onRetired: (breach: CursorxError | undefined) => void,
  ) {
    this.#scope = digests.scope;
    this.#hostSession = chat.hostSession;
    this.#isAside = chat.kind !== "turn";
    this.#keeper = new SessionKeeper(engine);
  }

  get known(): KnownConversation {
    const request = this.#request;
    const answering =
      request.is === "answering" ? { digest: request.digest, heard: !request.response.events.closed } : undefined;
    const scope = this.#isAside ? "" : this.#scope;
    return { scope, hostSession: this.#hostSession, sync: this.#sync.state, answering, answered: this.#answered };
  }

  /** Set while it cannot take a request. */
  get busy(): Promise<void> | undefined {
    return this.#request.is === "none" ? undefined : this.#request.over;
  }

  answer(request: PreparedRequest, response: HostResponse): void {
    const over = this.#occupy(async () => {
      const end = await this.#respond(request, response).catch((error: unknown): TurnEnding => ({
        type: "error",
        error: CursorxError.from(error),
      }));
      // Hosts do not show the failure of a title.
      if (!this.#isAside && !response.signal.aborted && failedWith(end, ["fence_breached"])) this.#breach = undefined;
      response.end(end, request.fixedTokens + this.#sync.tokens);
      if (this.#isAside || !this.#keeper.session?.alive || this.#sync.length === 0) await this.#retire();
      else if (!this.#turn) this.#rest();
    });
    this.#request = { is: "answering", digest: request.digests.whole, response, over };
  }

  /** The host will not answer the calls that this session has open. */
  abandon(hostSession: string): void {
    if (this.busy || hostSession !== this.#hostSession || !this.#turn) return;
    this.#turn.loop.cancel();
    this.#answered = undefined;
  }

  async close(): Promise<void> {
    if (this.#request.is === "answering") {
      this.#request.response.abandon();
      await this.#keeper.session?.close();
    }
    await this.busy;
    if (this.#seat) this.#evict();
    await this.busy;
  }

  async #respond(request: PreparedRequest, response: HostResponse): Promise<TurnEnding> {
    const [answered, turn] = [this.#answered, this.#turn];
    const state = {
      turn: turn?.loop.state ?? { is: "none" as const },
      prompted: turn?.prompted,
      answered,
      seen: this.#sync.length,
    };
    const way = route(state, request, this.engine.limits.inlineBytes);
    if (way.via === "repeat") {
      response.repeat(answered!.message, answered!.model);
      return answered!.end;
    }
    using _ = addAbortListener(response.signal, () => this.#turn?.loop.cancel());
    this.#answered = undefined;
    let end: TurnEnding | undefined;
    if (way.via === "inline" && turn?.loop.resume(way.results)) {
      this.#sync.see(request.history);
      end = await response.follow(turn.loop.leg, this.#keeper.session!.model, { afterBreak: true });
    }
    if (!end || (failedWith(end, RECOVERABLE) && !response.shown)) end = await this.#catchUp(request, response);
    if (endedNormally(end)) end = (await this.#steer(request, response)) ?? end;

    const whole = end.type === "done" && end.stopReason !== "cancelled";
    if (whole) this.#sync.seeReply(request.history, response.message);
    else if (response.spoke) this.#sync.seePartialReply(request.history);
    if (end.type === "error" || end.stopReason !== "tool_calls") await this.#conclude();
    if (whole) this.#remember(request, response, end);
    return end;
  }

  /** The route by prompt: the session is told all that it lacks. */
  async #catchUp(request: PreparedRequest, response: HostResponse): Promise<TurnEnding> {
    const last = await this.#conclude();
    if (this.#breach) throw this.#breach;
    response.prepend(...(last?.unshown ?? []));
    await this.#wake(request);
    await this.#takeSeat(request, response.signal);
    const stored = this.#keeper.copy;
    const { blank } = await this.#keeper.connect(request.launch, response);
    if (blank) this.#sync.restart();
    if (blank && stored)
      response.prepend({
        type: "notice",
        text: "Cursor had lost this conversation, so it was rebuilt from the history.",
      });
    if (!this.#isAside) this.spare.keepLike(request.launch);
    return this.#prompt(this.#sync.catchUp(request), request, response);
  }

  /** Gives a model that stopped at the fence one more turn, pointing it to the host's tool. */
  async #steer(request: PreparedRequest, response: HostResponse): Promise<TurnEnding | undefined> {
    const { launch, tools } = request;
    const attempt = response.rejected.findLast(
      ({ kind }) => isFenced(kind, launch.policy.fenced) && counterpart(kind, tools),
    );
    const tool = attempt && counterpart(attempt.kind, tools);
    if (!tool || response.signal.aborted) return undefined;
    await this.#conclude();
    return this.#prompt(steeringPrompt(describe(attempt), tool), request, response);
  }

  #prompt(parts: Part[], { digests }: PreparedRequest, response: HostResponse): Promise<TurnEnding> {
    const loop = this.#keeper.prompt(parts);
    this.#turn = { loop, prompted: digests };
    if (response.signal.aborted) loop.cancel();
    return response.follow(loop.leg, this.#keeper.session!.model, { afterBreak: response.message.text !== "" });
  }

  /** Ends the turn if one still runs, and notes what the session keeps of it. */
  async #conclude(): Promise<TurnOutcome | undefined> {
    const outcome = await this.#turn?.loop.finish();
    this.#turn = undefined;
    const { session } = this.#keeper;
    const { state } = this.#sync;
    this.#breach ??= session?.breach;
    if (session?.breach || (outcome && failedWith(outcome.end, SPOILING))) {
      await this.#reclaim();
      await this.#keeper.forget();
      this.#sync = new SyncState();
    } else if (outcome && endedNormally(outcome.end)) {
      this.#keeper.copy = session?.ref;
      this.#sync.settle();
      state.notRun = outcome.notRun.map((call) => `${call.name} ${JSON.stringify(call.arguments)}`);
      state.toolTokens += outcome.ran.reduce((sum, call) => sum + tokensOfText(call.output ?? ""), 0);
    } else if (outcome)
      state.alreadyRun.push(...outcome.ran.filter(({ kind }) => !HARMLESS.includes(kind)).map(describe));
    return outcome;
  }

  #remember({ digests, history }: PreparedRequest, { message, signal }: HostResponse, end: TurnEnding): void {
    const model = this.#keeper.session?.model;
    // Asking a second time is how a user gets another answer, but never how tools get run again.
    const lasts = signal.aborted || message.calls.length > 0 || history.endsInToolRound;
    this.#answered = model && {
      digest: digests.whole,
      message,
      model,
      end,
      validUntil: lasts ? Infinity : performance.now(),
    };
  }

  async #takeSeat({ launch }: PreparedRequest, signal: AbortSignal): Promise<void> {
    if (this.#seat) return;
    // A title must not take the spare from the first turn, which is sent beside it.
    const spare = this.#isAside || this.#keeper.copy ? undefined : await this.spare.take(launch, signal);
    this.#keeper = spare?.keeper ?? this.#keeper;
    this.#seat = spare?.seat ?? (await this.pool.acquire(signal));
  }

  /** Notes what the session knows, between turns, so that it outlasts even a kill of cursorx. */
  #rest(): void {
    if (!this.#sync.lasting) return;
    this.#indexed ??= this.index.put(this.#scope, {
      hostSession: this.#hostSession,
      ref: this.#keeper.copy,
      sync: this.#sync.state,
    });
  }

  /** Takes its own session back from the index, or else the one that knows most of this history. */
  async #wake(request: PreparedRequest): Promise<void> {
    await this.#reclaim();
    const entry = this.#sync.length === 0 ? await this.index.take(request) : undefined;
    if (entry) [this.#keeper.copy, this.#sync] = [entry.ref, new SyncState(entry.sync)];
  }

  /** Gives the session up if another process has taken it from the index. */
  async #reclaim(): Promise<void> {
    const name = await this.#indexed;
    this.#indexed = undefined;
    if (name === undefined || this.index.claim(name)) return;
    await this.#keeper.disconnect();
    [this.#keeper.copy, this.#sync] = [undefined, new SyncState()];
  }

  #evict(): void {
    this.#request = { is: "closing", over: this.#occupy(() => this.#retire()) };
  }

  /** Ends the process, and keeps the session if it can be loaded again. */
  async #retire(): Promise<void> {
    try {
      this.#turn?.loop.cancel();
      await this.#keeper.session?.close();
      await this.#conclude();
      if (this.#isAside) return await this.#keeper.forget();
      this.#rest();
      await Promise.all([this.#indexed, this.#keeper.disconnect()]);
      await this.index.prune();
    } finally {
      this.#seat?.leave();
      this.#seat = undefined;
      this.onRetired(this.#breach);
    }
  }

  /** Keeps the seat during `task`, and offers it to the pool afterwards. */
  async #occupy(task: () => Promise<void>): Promise<void> {
    this.#seat?.keep();
    // Only clearing up can fail here, and the pruning of old profiles makes up for that.
    await task().catch(() => {});
    this.#request = { is: "none" };
    this.#seat?.offer(this.#turn ? "awaiting host" : "finished", () => this.#evict());
  }
}

function failedWith(end: TurnEnding, codes: readonly ErrorCode[]): boolean {
  return end.type === "error" && codes.includes(end.error.code);
}

function describe({ kind, arguments: input }: ToolCall): string {
  return `${kind} ${JSON.stringify(input)}`;
}
