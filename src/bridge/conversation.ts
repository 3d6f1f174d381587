import type { CursorxError } from "../core/errors.ts";
import { failedWith, failure, type TurnEnding } from "../engine/prompt.ts";
import type { CachedSession } from "./cached-session.ts";
import type { KnownConversation } from "./match.ts";
import type { PreparedRequest } from "./prepared-request.ts";
import { Responder } from "./responder.ts";
import type { HostResponse } from "./response.ts";
import { route, type SentResponse } from "./route.ts";

/** `over` never rejects. The turn has a state of its own, since a released one winds down during the next request. */
type RequestState =
  | { is: "none" }
  | { is: "answering"; digest: string; response: HostResponse; over: Promise<void> }
  | { is: "closing"; over: Promise<void> };

/** One conversation of a host. It answers one request at a time and rests in between, until it is retired. */
export class HostConversation {
  #request: RequestState = { is: "none" };
  #answered: SentResponse | undefined;

  constructor(
    private readonly session: CachedSession,
    private readonly inlineBytes: number,
    /** Gets any breach of the fence that no host has been told of. */
    private readonly onRetired: (breach: CursorxError | undefined) => void,
  ) {}

  /** Its name in the journal and in `ps`. */
  get id(): string {
    return this.session.id;
  }

  get known(): KnownConversation {
    const request = this.#request;
    const answering =
      request.is === "answering" ? { digest: request.digest, heard: !request.response.events.closed } : undefined;
    return { ...this.session.identity, sync: this.session.sync.record, answering, answered: this.#answered };
  }

  /** Set while it cannot take a request. */
  get busy(): Promise<void> | undefined {
    return this.#request.is === "none" ? undefined : this.#request.over;
  }

  /** Only while it is not `busy`. The ending passes through `review` on its way to the host. */
  answer(request: PreparedRequest, response: HostResponse, review: (end: TurnEnding) => TurnEnding): void {
    const over = this.#occupy(async () => {
      const end = await this.#respond(request, response).catch(failure);
      // Hosts do not show the failure of a side request.
      const heard = request.chat.kind === "turn" && !response.signal.aborted;
      if (heard && failedWith(end, "fence_breached")) this.session.breach = undefined;
      response.end(review(end), this.session.sync.record.tokens);
      await this.#rest();
    });
    this.#request = { is: "answering", digest: request.digests.whole, response, over };
  }

  /** The host will not answer the open calls. The process stays for the user's next message, until another needs it. */
  abandon(): void {
    if (this.busy || !this.session.loop) return;
    this.session.loop.cancel();
    this.#answered = undefined;
    this.#request = { is: "closing", over: this.#occupy(() => this.session.conclude().then(() => this.#rest())) };
  }

  /** Cancels its turn, and ends its process. Its session can still be loaded. */
  async close(): Promise<void> {
    if (this.#request.is === "answering") this.#request.response.abandon();
    this.session.loop?.cancel();
    if (this.busy) await Promise.all([this.session.kill(), this.busy]);
    if (this.session.seat && !this.busy) this.#evict();
    await this.busy;
  }

  async #respond(request: PreparedRequest, response: HostResponse): Promise<TurnEnding> {
    const { session } = this;
    await session.wake(request);
    const way = route(
      { session: session.place, sync: session.sync, answered: this.#answered },
      request,
      this.inlineBytes,
    );
    if (way.via === "repeat") return response.repeat(way.response);

    this.#answered = undefined;
    const end = await new Responder(session, request, response).respond(way);
    const { message, model, signal } = response;
    if (model && end.type === "done" && end.stopReason !== "cancelled") {
      // Asking a second time is how a user gets another answer, but never how tools get run again.
      const lasts = signal.aborted || message.calls.length > 0 || request.history.endsInToolRound;
      this.#answered = {
        digest: request.digests.whole,
        validUntil: lasts ? Infinity : performance.now(),
        message,
        model,
        end,
      };
    }
    return end;
  }

  async #rest(): Promise<void> {
    const { session } = this;
    if (!session.reusable) await this.#retire();
    // A turn can end while the host runs its calls, and then no longer needs its place.
    else if (session.loop) void session.loop.ended.then(() => this.#offerSeat());
    else session.store();
  }

  #evict(): void {
    this.#request = { is: "closing", over: this.#occupy(() => this.#retire()) };
  }

  #retire(): Promise<void> {
    return this.session.end().finally(() => this.onRetired(this.session.breach));
  }

  /** Keeps the seat during `task`, and offers it to the pool afterwards. */
  async #occupy(task: () => Promise<void>): Promise<void> {
    this.session.seat?.keep();
    // Only clearing up can fail here, and the pruning of old profiles makes up for that.
    await task().catch(() => {});
    this.#request = { is: "none" };
    this.#offerSeat();
  }

  #offerSeat(): void {
    const { seat, loop } = this.session;
    if (!this.busy) seat?.offer(loop?.state.is === "awaitingTools" ? "awaiting host" : "finished", () => this.#evict());
  }
}
