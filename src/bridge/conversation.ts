import type { CursorxError } from "../core/errors.ts";
import type { TurnEnd } from "../core/events.ts";
import { failedWith, failure, isAnswered } from "../engine/prompt.ts";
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
  | { is: "closing"; over: Promise<void> }
  | { is: "retired" };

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
      request.is === "answering" ? { digest: request.digest, hostListens: request.response.open } : undefined;
    return { ...this.session.known, answering, answered: this.#answered };
  }

  /** Set while it cannot take a request. */
  get busy(): Promise<void> | undefined {
    return "over" in this.#request ? this.#request.over : undefined;
  }

  /** Only while it is not `busy`. The ending passes through `review` on its way to the host. */
  answer(request: PreparedRequest, response: HostResponse, review: (end: TurnEnd) => TurnEnd): void {
    const over = this.#occupy(async () => {
      const end = await this.#respond(request, response).catch(failure);
      // Hosts do not show the failure of a side request.
      const reachesUser = request.chat.kind === "turn" && !response.signal.aborted;
      if (reachesUser && failedWith(end, "fence_breached")) this.session.unreportedBreach = undefined;
      response.end(review(end), this.session.known.sync.tokens);
      await this.#rest();
    });
    this.#request = { is: "answering", digest: request.digests.whole, response, over };
  }

  /** The host will not answer the open calls. The process stays for the user's next message, until another needs it. */
  abandon(): void {
    if (this.#request.is !== "none" || !this.session.cancelTurn()) return;
    this.#answered = undefined;
    this.#request = { is: "closing", over: this.#occupy(() => this.session.endTurn().then(() => this.#rest())) };
  }

  /** Cancels its turn, and ends its process. Its session can still be loaded. */
  async close(): Promise<void> {
    if (this.#request.is === "answering") this.#request.response.abandon();
    this.session.cancelTurn();
    if (this.busy) await Promise.all([this.session.kill(), this.busy]);
    if (this.#request.is === "none") this.#evict();
    await this.busy;
  }

  async #respond(request: PreparedRequest, response: HostResponse): Promise<TurnEnd> {
    const { session } = this;
    await session.claim(request);
    const state = { session: session.place, sync: session.sync, answered: this.#answered };
    const chosen = route(state, request, this.inlineBytes);
    if (chosen.via === "repeat") return response.repeat(chosen.response);

    this.#answered = undefined;
    const end = await new Responder(session, request, response).respond(chosen);
    const { message, model, signal } = response;
    if (model && isAnswered(end)) {
      // Asking a second time is how a user gets another answer, but never how tools get run again.
      const lasts = signal.aborted || message.calls.length > 0 || request.history.endsInToolRound;
      const validUntil = lasts ? Infinity : performance.now();
      this.#answered = { digest: request.digests.whole, validUntil, message, model, end };
    }
    return end;
  }

  async #rest(): Promise<void> {
    if (this.session.reusable) this.session.rest(() => this.#offerSeat());
    else await this.#retire();
  }

  #evict(): void {
    this.#request = { is: "closing", over: this.#occupy(() => this.#retire()) };
  }

  #retire(): Promise<void> {
    return this.session.close().finally(() => {
      this.#request = { is: "retired" };
      this.onRetired(this.session.unreportedBreach);
    });
  }

  /** Holds the seat during `task`, and offers it to the pool afterwards. */
  async #occupy(task: () => Promise<void>): Promise<void> {
    this.session.holdSeat();
    // Only clearing up can fail here, and the pruning of old profiles makes up for that.
    await task().catch(() => {});
    if (this.#request.is !== "retired") this.#request = { is: "none" };
    this.#offerSeat();
  }

  #offerSeat(): void {
    if (this.#request.is === "none") this.session.offerSeat(() => this.#evict());
  }
}
