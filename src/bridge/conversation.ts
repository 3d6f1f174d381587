import { CursorxError } from "../core/errors.ts";
import type { AppliedModel } from "../core/model.ts";
import { Exchange, failedWith } from "./exchange.ts";
import type { Inquiry } from "./inquiry.ts";
import type { Reply } from "./reply.ts";
import { type Facilities, Residence } from "./residence.ts";
import type { End } from "./run.ts";
import { isSameChat } from "./shelf.ts";

/** The last whole reply, for a host that sends its request again. */
interface Answered {
  digest: string;
  message: Reply["message"];
  model: AppliedModel;
  end: End;
  /** A request that arrived later than this asks for a new answer. */
  validUntil: number;
}

/** One conversation of a host: which requests are its own, and its life between them. */
export class Conversation {
  /** Set while it answers a request or is being retired. It never rejects. */
  busy: Promise<void> | undefined;
  readonly #scope: string;
  readonly #hostSession: string | undefined;
  readonly #isAside: boolean;
  readonly #residence: Residence;
  readonly #exchange: Exchange;
  #serving: { digest: string; reply: Reply } | undefined;
  #answered: Answered | undefined;

  constructor(
    private readonly facilities: Facilities,
    { digests, request }: Inquiry,
    private readonly onRetired: () => void,
  ) {
    this.#scope = digests.scope;
    this.#hostSession = request.hostSession;
    this.#isAside = request.kind !== "turn";
    this.#residence = new Residence(facilities, this.#scope, this.#hostSession);
    this.#exchange = new Exchange(facilities, this.#residence);
  }

  /** How well it fits a request: 0 if not at all, else more the more of the history it knows. */
  fit(inquiry: Inquiry): number {
    const { digests, history, request } = inquiry;
    if (this.#isAside || request.kind !== "turn") return 0;
    if (digests.scope !== this.#scope || !isSameChat(this.#hostSession, request.hostSession)) return 0;
    const { memory } = this.#residence;
    const listening = this.#serving && !this.#serving.reply.events.closed;
    const named = request.hostSession !== undefined;
    // Without an id or a reply of ours to tell them apart, equal openings are two chats.
    if (this.#serving?.digest === digests.whole) return named || history.hasReplies || !listening ? Infinity : 0;
    if (listening && !named) return 0;
    if (this.#repeatFor(inquiry)) return Infinity;
    return memory.leadsTo(history) ? memory.length : 0;
  }

  /** Only while it is not `busy`. */
  answer(inquiry: Inquiry, reply: Reply): void {
    this.#serving = { digest: inquiry.digests.whole, reply };
    this.#occupy(async () => {
      const repeat = this.#repeatFor(inquiry);
      if (repeat) reply.repeat(repeat.message, repeat.model);
      const end = repeat?.end ?? (await this.#answerAnew(inquiry, reply));
      // Hosts do not show the failure of a title.
      const heard = !this.#isAside && !reply.signal.aborted;
      if (heard && failedWith(end, ["fence_breached"])) this.facilities.breaches.delete(this.#scope);
      reply.end(end, inquiry.fixedTokens + this.#residence.memory.tokens);
      this.#serving = undefined;
      await this.#rest();
    });
  }

  /** The host will not answer the calls that this session has open. */
  abandon(hostSession: string): void {
    if (this.busy || hostSession !== this.#hostSession || !this.#exchange.awaitsHost) return;
    this.#exchange.cancel();
    this.#answered = undefined;
  }

  async close(): Promise<void> {
    if (this.#serving) {
      this.#serving.reply.abandon();
      await this.#residence.connection?.session.close();
    }
    await this.busy;
    if (this.#residence.connection) this.#occupy(() => this.#retire());
    await this.busy;
  }

  async #answerAnew(inquiry: Inquiry, reply: Reply): Promise<End> {
    const cancel = (): void => this.#exchange.cancel();
    reply.signal.addEventListener("abort", cancel);
    this.#answered = undefined;
    try {
      const end = await this.#exchange.answer(inquiry, reply);
      this.#remember(inquiry, reply, end);
      return end;
    } catch (error) {
      return { type: "error", error: CursorxError.from(error) };
    } finally {
      reply.signal.removeEventListener("abort", cancel);
    }
  }

  #remember({ digests, history }: Inquiry, { message, signal }: Reply, end: End): void {
    const model = this.#residence.connection?.session.model;
    if (!model || end.type === "error" || end.stopReason === "cancelled") return;
    // Asking a second time is how a user gets another answer, but never how tools get run again.
    const lasts = signal.aborted || end.stopReason === "tool_calls" || history.endsInToolRound;
    this.#answered = { digest: digests.whole, message, model, end, validUntil: lasts ? Infinity : performance.now() };
  }

  #repeatFor({ digests, arrivedAt }: Inquiry): Answered | undefined {
    const answered = this.#answered;
    return answered?.digest === digests.whole && arrivedAt < answered.validUntil ? answered : undefined;
  }

  async #rest(): Promise<void> {
    const { connection, memory } = this.#residence;
    if (this.#isAside || !connection?.session.alive || memory.length === 0) await this.#retire();
    else if (!this.#exchange.awaitsHost) this.#residence.shelve();
  }

  async #retire(): Promise<void> {
    try {
      this.#exchange.cancel();
      await this.#residence.connection?.session.close();
      await this.#exchange.conclude();
      await (this.#isAside ? this.#residence.discard() : this.#residence.vacate());
    } finally {
      this.onRetired();
    }
  }

  /** Keeps the process from eviction during `task`, and offers it to the pool afterwards. */
  #occupy(task: () => Promise<void>): void {
    this.#residence.connection?.seat.keep();
    this.busy = task()
      // Only clearing up can fail here, and the pruning of old profiles makes up for that.
      .catch(() => {})
      .then(() => {
        this.busy = undefined;
        const idleness = this.#exchange.awaitsHost ? "awaiting host" : "finished";
        this.#residence.connection?.seat.offer(idleness, () => this.#occupy(() => this.#retire()));
      });
  }
}
