import type { Part } from "../core/content.ts";
import type { CursorxError } from "../core/errors.ts";
import type { ToolMessage } from "../core/message.ts";
import type { Engine } from "../engine/engine.ts";
import type { PromptPurpose } from "../engine/observer.ts";
import { type PromptSettings, ManagedSession } from "../engine/managed-session.ts";
import type { ToolLoop, TurnOutcome } from "../engine/tool-loop.ts";
import type { KnownConversation } from "./match.ts";
import type { Pool, Seat } from "../engine/pool.ts";
import type { PreparedRequest, RequestDigests } from "./prepared-request.ts";
import type { HostResponse } from "./response.ts";
import type { SessionPlace } from "./route.ts";
import type { SessionIndex } from "./session-index.ts";
import type { Spare } from "./spare.ts";
import { SyncState } from "./sync-state.ts";

const REBUILT = "Cursor could not go on with this conversation, so it was rebuilt from the history.";

/**
 * A conversation's Cursor session, as a cache of the host's history: what it knows, and where it is. While it runs it
 * has a seat in the pool, and between turns an entry in the index.
 */
export class CachedSession {
  sync = new SyncState();
  /** A breach of the fence that no host has been told of. */
  unreportedBreach: CursorxError | undefined;
  readonly #scope: string;
  readonly #hostSession: string | undefined;
  readonly #lifetime: "oneRequest" | "oneProcess" | "stored";
  #keeper: ManagedSession;
  #seat: Seat | undefined;
  /** The turn that is being followed, or awaits the host. */
  #loop: ToolLoop | undefined;
  /** Where it was found, and from its first prompt on, the last request that it was sent. */
  #origin: Exclude<SessionPlace, { is: "running" }> | { is: "prompted"; digests: RequestDigests };
  /** Its name in the index, while it rests there. */
  #indexed: Promise<string | undefined> | undefined;

  /** `editedId` names the conversation whose history the first request has changed. */
  constructor(
    { chat, digests }: PreparedRequest,
    editedId: string | undefined,
    engine: Engine,
    private readonly pool: Pool,
    private readonly spare: Spare,
    private readonly index: SessionIndex,
  ) {
    this.#lifetime = chat.kind !== "turn" ? "oneRequest" : chat.ephemeral ? "oneProcess" : "stored";
    this.#scope = digests.scope;
    this.#hostSession = chat.hostSession;
    this.#origin = { is: "nowhere", why: editedId ? "edited" : "first" };
    const conversation = chat.hostSession ?? editedId ?? crypto.randomUUID().slice(0, 8);
    this.#keeper = new ManagedSession(engine, { host: chat.host ?? "proxy", conversation });
  }

  get id(): string {
    return this.#keeper.owner.conversation;
  }

  get known(): KnownConversation {
    const scope = this.#lifetime === "oneRequest" ? undefined : this.#scope;
    return { scope, hostSession: this.#hostSession, sync: this.sync.record };
  }

  get place(): SessionPlace {
    if (this.#origin.is !== "prompted") return this.#origin;
    if (!this.#keeper.session) return { is: "stored", why: "died" };
    return { is: "running", prompted: this.#origin.digests, turn: this.#loop?.state ?? { is: "none" } };
  }

  /** Whether its process is worth keeping for another request. */
  get reusable(): boolean {
    return this.#lifetime !== "oneRequest" && this.#keeper.session !== undefined && this.sync.record.marks.length > 0;
  }

  /** Takes its entry out of the index. If it has no session, it takes the one there that knows most of this history. */
  async claim(request: PreparedRequest): Promise<void> {
    await this.#leaveIndex();
    if (this.#origin.is !== "nowhere" || this.#lifetime !== "stored") return;
    const { entry, why } = await this.index.take(request);
    if (entry) {
      this.#origin = { is: "stored", why };
      this.sync = new SyncState(entry.sync);
      this.#keeper.owner.conversation = this.#hostSession ?? entry.id;
      this.#keeper.setCopy(entry.ref, entry.failures);
    } else if (why === "edited") this.#origin = { is: "nowhere", why };
  }

  /** Gives up a session that knows more than the host's history, if there is one. */
  async startOver(): Promise<void> {
    await this.#keeper.forget();
    this.sync = this.sync.restarted();
    this.#leaveSeat();
  }

  /** Readies a process for the request, and returns the prompt that tells it all that it lacks. */
  async prepare(request: PreparedRequest, response: HostResponse, purpose: PromptPurpose): Promise<Part[]> {
    const { launch, history, digests } = request;
    this.#seat ??= await this.#findSeat(request, response, purpose);
    const keeper = this.#keeper;
    const readiness = await keeper.connect(launch, { signal: response.signal, purpose });
    if (readiness.blank && keeper.copy) response.prepend({ type: "notice", text: REBUILT });
    if (readiness.blank && this.#lifetime !== "oneRequest") this.spare.ensureSoon(launch, keeper);
    keeper.countCalls(history.callsSinceUser);
    this.#origin = { is: "prompted", digests };
    return this.sync.catchUpPrompt(request, readiness);
  }

  prompt(parts: Part[], settings: PromptSettings): ToolLoop {
    this.sync.addTokens(parts);
    return (this.#loop = this.#keeper.prompt(parts, settings));
  }

  /** Answers the calls of the turn that awaits them. */
  resume(results: ToolMessage[], request: PreparedRequest): ToolLoop {
    this.#origin = { is: "prompted", digests: request.digests };
    this.sync.addRequest(request);
    this.sync.addTokens(results.flatMap(({ content }) => content));
    this.#loop!.resume(results, request.callRules);
    return this.#loop!;
  }

  /** Returns whether there was one. `endTurn` must follow. */
  cancelTurn(): boolean {
    this.#loop?.cancel();
    return this.#loop !== undefined;
  }

  /** Ends the turn if one still runs. A session that has breached the fence knows what it must not, and is deleted. */
  async endTurn(): Promise<TurnOutcome | undefined> {
    const outcome = await this.#loop?.finish();
    this.#loop = undefined;
    if (outcome) this.sync.addOutcome(outcome);
    if (this.#keeper.breach) {
      this.unreportedBreach = this.#keeper.breach;
      await this.#leaveIndex();
      await this.#keeper.forget();
      this.sync = new SyncState();
    }
    return outcome;
  }

  /** Between requests. It goes into the index, or if a turn awaits the host, calls `onTurnEnd` should that end meanwhile. */
  rest(onTurnEnd: () => void): void {
    if (this.#loop) void this.#loop.ended.then(onTurnEnd);
    else this.#enterIndex();
  }

  offerSeat(evict: () => void): void {
    this.#seat?.offer(this.#loop?.state.is === "awaitingTools" ? "awaiting host" : "finished", evict);
  }

  holdSeat(): void {
    this.#seat?.withdrawOffer();
  }

  kill(): Promise<void> {
    return this.#keeper.kill();
  }

  /** Releases a turn that awaits the host, so that Cursor keeps it, and then ends the process. */
  async close(): Promise<void> {
    this.#seat?.startLeaving();
    try {
      await this.endTurn();
      if (this.#lifetime !== "stored") return await this.#keeper.forget();
      this.#enterIndex();
      await Promise.all([this.#indexed, this.#keeper.disconnect()]);
    } finally {
      this.#leaveSeat();
    }
    await this.index.prune();
  }

  /** A new session takes the spare, process and all. */
  async #findSeat(
    { launch, history }: PreparedRequest,
    { signal, onWait }: HostResponse,
    purpose: PromptPurpose,
  ): Promise<Seat> {
    const { owner, copy } = this.#keeper;
    const isSideRequest = this.#lifetime === "oneRequest";
    // A title must not take the spare from the first turn, which is sent beside it.
    const spare = copy || isSideRequest ? undefined : await this.spare.take(launch, owner, signal);
    if (spare) {
      this.#keeper = spare.keeper;
      return spare.seat;
    }
    const urgent = !isSideRequest && !history.endsInResult;
    return this.#keeper.queue(launch, { signal, purpose }, (signal) => this.pool.acquire({ signal, urgent, onWait }));
  }

  #leaveSeat(): void {
    this.#seat?.leave();
    this.#seat = undefined;
  }

  /** Its entry says what it knows, and outlasts even a kill of cursorx. */
  #enterIndex(): void {
    const { copy: ref, failures } = this.#keeper;
    const sync = this.sync.record;
    if (this.#lifetime !== "stored" || (!ref && sync.alreadyRun.length === 0)) return;
    const names = { scope: this.#scope, hostSession: this.#hostSession, id: this.id };
    this.#indexed ??= this.index.put({ ...names, ref, failures, sync });
  }

  /** Gives the session up if another cursorx has taken it from the index. */
  async #leaveIndex(): Promise<void> {
    const name = await this.#indexed;
    this.#indexed = undefined;
    if (name === undefined || this.index.claim(name)) return;
    await this.#keeper.disconnect();
    this.#keeper.setCopy(undefined);
    this.sync = new SyncState();
    this.#origin = { is: "nowhere", why: "first" };
  }
}
