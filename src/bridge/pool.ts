import { addAbortListener } from "node:events";
import { CursorxError } from "../core/errors.ts";
import { cancelled } from "../cursor/failures.ts";

/** Why a process has nothing to do, in the order of eviction. */
const IDLENESS = ["spare", "finished", "awaiting host"] as const;
export type Idleness = (typeof IDLENESS)[number];

/** The right to run one Cursor process. */
export interface Seat {
  /** Offers the seat to others. `evict` is called at most once, and must lead to `leave`. */
  offer(idleness: Idleness, evict: () => void): void;
  /** Withdraws the offer. */
  keep(): void;
  /** It will soon leave, so no other process need make way in its place. */
  giveNotice(): void;
  leave(): void;
}

export interface PoolLimits {
  size: number;
  queueLength: number;
  /** Evicting a conversation that awaits its host sooner thrashes; never doing so would deadlock a parent and its subagents. */
  awaitingMs: number;
  idleMs: number;
  spareMs: number;
}

interface Offer {
  rank: number;
  ripe: boolean;
  evict: () => void;
  timers: Timer[];
}

/** Caps the number of processes. Requests beyond it queue, and idle processes make way for them. */
export class Pool {
  readonly #seats = new Set<Seat>();
  /** Oldest first. */
  readonly #offers = new Map<Seat, Offer>();
  readonly #leaving = new Set<Seat>();
  readonly #queue = new Set<(seat: Seat) => void>();

  constructor(private readonly limits: PoolLimits) {}

  /** A seat that nobody else wants. */
  vacancy(): Seat | undefined {
    return this.#seats.size < this.limits.size ? this.#addSeat() : undefined;
  }

  /** `onWait` is told if no process can make way yet. */
  async acquire(signal: AbortSignal, onWait?: (notice: string) => void): Promise<Seat> {
    if (signal.aborted) throw cancelled();
    const vacancy = this.vacancy();
    if (vacancy) return vacancy;
    if (this.#queue.size >= this.limits.queueLength) {
      throw new CursorxError("busy", `${this.#queue.size} requests are already waiting for Cursor.`, {
        hint: "Send fewer at once, or raise maxAgents.",
        retryable: true,
      });
    }
    const { promise, resolve, reject } = Promise.withResolvers<Seat>();
    using _ = addAbortListener(signal, () => {
      this.#queue.delete(resolve);
      reject(cancelled());
    });
    this.#queue.add(resolve);
    this.#makeWay();
    if (this.#queue.size > this.#leaving.size) {
      onWait?.(`Waiting for a free Cursor process, since maxAgents allows only ${this.limits.size} at once.`);
    }
    return await promise;
  }

  #addSeat(): Seat {
    const seat: Seat = {
      offer: (idleness, evict) => this.#offer(seat, idleness, evict),
      keep: () => this.#withdraw(seat),
      giveNotice: () => void (this.#seats.has(seat) && this.#leaving.add(seat)),
      leave: () => this.#remove(seat),
    };
    this.#seats.add(seat);
    return seat;
  }

  #offer(seat: Seat, idleness: Idleness, evict: () => void): void {
    if (!this.#seats.has(seat)) return;
    this.#withdraw(seat);
    const offer: Offer = { rank: IDLENESS.indexOf(idleness), ripe: idleness !== "awaiting host", evict, timers: [] };
    const ripen = (): void => {
      offer.ripe = true;
      this.#makeWay();
    };
    const lifeMs = Math.min(this.limits.idleMs, idleness === "spare" ? this.limits.spareMs : Infinity);
    offer.timers.push(setTimeout(() => this.#evict(seat, offer), lifeMs).unref());
    if (!offer.ripe) offer.timers.push(setTimeout(ripen, this.limits.awaitingMs));
    this.#offers.set(seat, offer);
    this.#makeWay();
  }

  #withdraw(seat: Seat): void {
    this.#offers.get(seat)?.timers.forEach(clearTimeout);
    this.#offers.delete(seat);
  }

  #remove(seat: Seat): void {
    if (!this.#seats.delete(seat)) return;
    this.#withdraw(seat);
    this.#leaving.delete(seat);
    const [admit] = this.#queue;
    if (!admit) return;
    this.#queue.delete(admit);
    admit(this.#addSeat());
  }

  #makeWay(): void {
    const wanted = this.#queue.size - this.#leaving.size;
    if (wanted <= 0) return;
    const ripe = [...this.#offers].filter(([, offer]) => offer.ripe).sort(([, a], [, b]) => a.rank - b.rank);
    for (const [seat, offer] of ripe.slice(0, wanted)) this.#evict(seat, offer);
  }

  #evict(seat: Seat, offer: Offer): void {
    this.#withdraw(seat);
    this.#leaving.add(seat);
    offer.evict();
  }
}
