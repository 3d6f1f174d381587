import type { Part } from "../core/content.ts";
import type { CursorxError } from "../core/errors.ts";
import type { ToolMessage } from "../core/message.ts";
import type { Engine } from "../engine/engine.ts";
import type { PromptPurpose } from "../engine/observer.ts";
import { type PromptSettings, SessionKeeper } from "../engine/session-keeper.ts";
import type { ToolLoop, TurnOutcome } from "../engine/tool-loop.ts";
import type { KnownConversation } from "./match.ts";
import type { Pool, Seat } from "./pool.ts";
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
  readonly identity: Pick<KnownConversation, "scope" | "hostSession">;
  sync = new SyncState();
  seat: Seat | undefined;
  /** The turn that is being followed, or awaits the host. */
  loop: ToolLoop | undefined;
  /** A breach of the fence that no host has been told of. */
  breach: CursorxError | undefined;
  readonly #lifetime: "oneRequest" | "oneProcess" | "stored";
  #keeper: SessionKeeper;
  /** Where it was found, and from its first prompt on, the last request that it was sent. */
  #origin: Exclude<SessionPlace, { is: "running" }> | { is: "prompted"; digests: RequestDigests };
  /** Its name in the index, while it rests there. */
  #indexed: Promise<string | undefined> | undefined;

  /** `edits` is the conversation whose history the first request has changed. */
  constructor(
    { chat, digests }: PreparedRequest,
    edits: { id: string; at: number } | undefined,
    engine: Engine,
    private readonly pool: Pool,
    private readonly spare: Spare,
    private readonly index: SessionIndex,
  ) {
    this.#lifetime = chat.kind !== "turn" ? "oneRequest" : chat.ephemeral ? "oneProcess" : "stored";
    // Without a scope, a side request's session matches no other request.
    this.identity = { scope: chat.kind === "turn" ? digests.scope : "", hostSession: chat.hostSession };
    this.#origin = { is: "nowhere", divergesAt: edits?.at };
    const conversation = chat.hostSession ?? edits?.id ?? crypto.randomUUID().slice(0, 8);
    this.#keeper = new SessionKeeper(engine, { host: chat.host ?? "proxy", conversation });
  }

  get id(): string {
    return this.#keeper.owner.conversation;
  }

  get place(): SessionPlace {
    if (this.#origin.is !== "prompted") return this.#origin;
    if (!this.#keeper.session) return { is: "stored", why: "died" };
    return { is: "running", prompted: this.#origin.digests, turn: this.loop?.state ?? { is: "none" } };
  }

  /** Whether its process is worth keeping for another request. */
  get reusable(): boolean {
    return this.#lifetime !== "oneRequest" && this.#keeper.session !== undefined && this.sync.record.marks.length > 0;
  }

  /** Takes itself back from the index, or else the session there that knows most of this history. */
  async wake(request: PreparedRequest): Promise<void> {
    await this.#reclaim();
    if (this.#origin.is !== "nowhere" || this.#lifetime !== "stored") return;
    const { entry, evicted, divergesAt } = await this.index.take(request);
    if (!entry) return void (this.#origin.divergesAt ??= divergesAt);
    this.#origin = { is: "stored", why: evicted ? "evicted" : "restart" };
    this.sync = new SyncState(entry.sync);
    this.#keeper.owner.conversation = this.identity.hostSession ?? entry.id;
    [this.#keeper.copy, this.#keeper.failures] = [entry.ref, entry.failures];
  }

  /** Gives up a session that knows more than the host's history, if there is one. */
  async startOver(): Promise<void> {
    await this.#keeper.forget();
    this.sync = this.sync.restarted();
    this.#leaveSeat();
  }

  /** Readies a process for the request, and returns the prompt that tells it all that it lacks. */
  async catchUp(request: PreparedRequest, response: HostResponse, purpose: PromptPurpose): Promise<Part[]> {
    const { launch, history, digests } = request;
    this.seat ??= await this.#findSeat(request, response, purpose);
    const keeper = this.#keeper;
    const readiness = await keeper.connect(launch, { signal: response.signal, purpose });
    if (readiness.blank && keeper.copy) response.prepend({ type: "notice", text: REBUILT });
    if (readiness.blank && this.#lifetime !== "oneRequest") this.spare.keepSoon(launch, keeper);
    // The calls of a message can span several processes.
    keeper.tally.calls = Math.max(keeper.tally.calls, history.callsSinceUser);
    this.#origin = { is: "prompted", digests };
    return this.sync.catchUp(request, readiness);
  }

  prompt(parts: Part[], settings: PromptSettings): ToolLoop {
    this.sync.count(parts);
    return (this.loop = this.#keeper.prompt(parts, settings));
  }

  /** Answers the calls of the turn that awaits them. */
  resume(results: ToolMessage[], request: PreparedRequest): ToolLoop {
    this.#origin = { is: "prompted", digests: request.digests };
    this.sync.see(request);
    for (const { content } of results) this.sync.count(content);
    this.loop!.resume(results, request.callRules);
    return this.loop!;
  }

  /** Ends the turn if one still runs. A session that has breached the fence knows what it must not, and is deleted. */
  async conclude(): Promise<TurnOutcome | undefined> {
    const outcome = await this.loop?.finish();
    this.loop = undefined;
    if (outcome) this.sync.settle(outcome);
    if (this.#keeper.breach) {
      this.breach = this.#keeper.breach;
      await this.#reclaim();
      await this.#keeper.forget();
      this.sync = new SyncState();
    }
    return outcome;
  }

  /** Notes in the index what it knows, so that it outlasts even a kill of cursorx. */
  store(): void {
    const [{ copy: ref, failures }, sync] = [this.#keeper, this.sync.record];
    if (this.#lifetime !== "stored" || (!ref && sync.alreadyRun.length === 0)) return;
    this.#indexed ??= this.index.put({ ...this.identity, id: this.id, ref, failures, sync });
  }

  kill(): Promise<void> {
    return this.#keeper.kill();
  }

  /** Releases a turn that awaits the host, so that Cursor keeps it, and then ends the process. */
  async end(): Promise<void> {
    this.seat?.giveNotice();
    try {
      await this.conclude();
      if (this.#lifetime !== "stored") return await this.#keeper.forget();
      this.store();
      await Promise.all([this.#indexed, this.#keeper.disconnect()]);
    } finally {
      this.#leaveSeat();
    }
    await this.index.prune();
  }

  /** A new session takes the spare, process and all. */
  async #findSeat(
    { launch }: PreparedRequest,
    { signal, onWait }: HostResponse,
    purpose: PromptPurpose,
  ): Promise<Seat> {
    const { owner, copy } = this.#keeper;
    // A title must not take the spare from the first turn, which is sent beside it.
    const spare = copy || this.#lifetime === "oneRequest" ? undefined : await this.spare.take(launch, owner, signal);
    if (!spare) return this.#keeper.queue(launch, { signal, purpose }, (giveUp) => this.pool.acquire(giveUp, onWait));
    this.#keeper = spare.keeper;
    return spare.seat;
  }

  #leaveSeat(): void {
    this.seat?.leave();
    this.seat = undefined;
  }

  /** Gives the session up if another cursorx has taken it from the index. */
  async #reclaim(): Promise<void> {
    const name = await this.#indexed;
    this.#indexed = undefined;
    if (name === undefined || this.index.claim(name)) return;
    await this.#keeper.disconnect();
    [this.#keeper.copy, this.#keeper.failures] = [undefined, []];
    [this.sync, this.#origin] = [new SyncState(), { is: "nowhere" }];
  }
}
