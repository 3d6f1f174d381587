import { addAbortListener } from "node:events";
import { CursorxError } from "../core/errors.ts";
import { cancelled } from "../cursor/failures.ts";
import type { EngineLimits } from "./limits.ts";

/** A conversation that has a Cursor process or awaits one, or a spare. */
export interface RunningSession {
  id: string;
  host: string;
  cwd: string;
  model: string;
  /** `waiting` is for a free process. */
  state: "waiting" | "starting" | "answering" | "awaitingTools" | "idle" | "spare";
  /** When its process was started, in milliseconds since the epoch. */
  since: number;
  pid?: number;
}

/** Whatever has a seat or waits for one, so that `ps` and `stop` can reach it. */
export interface PoolMember {
  readonly running: RunningSession | undefined;
  stop(): Promise<void>;
}

/** Why a process has nothing to do, in the order of eviction. */
const IDLENESS = ["spare", "finished", "awaiting host"] as const;
export type Idleness = (typeof IDLENESS)[number];

/** The right to run one Cursor process. */
export interface Seat {
  /** Offers the seat to others. `evict` is called at most once, and must lead to `leave`. */
  offer(idleness: Idleness, evict: () => void): void;
  withdrawOffer(): void;
  /** Its process is ending, so no other need be evicted in its place. */
  startLeaving(): void;
  leave(): void;
}

export interface SeatClaim {
  signal: AbortSignal;
  /** It brings a new message, and not the results of calls. */
  urgent?: boolean;
  /** Is told if no process can make way yet. */
  onWait?: (notice: string) => void;
}

type PoolLimits = EngineLimits & { size: number; idleMs: number };

interface Waiter {
  /** It evicts a conversation that has awaited its host for this long. */
  patienceMs: number;
  admit: (seat: Seat) => void;
}

interface Offer {
  rank: number;
  /** How long it has awaited its host. One that awaits nobody can be evicted at once. */
  awaitedMs: number;
  evict: () => void;
  timers: Timer[];
}

/** Caps the number of processes. Requests beyond it queue, and idle processes make way for them. */
export class Pool {
  readonly members = new Set<PoolMember>();
  #vacated = Promise.withResolvers<void>();
  readonly #seats = new Set<Seat>();
  /** Oldest first. */
  readonly #offers = new Map<Seat, Offer>();
  /** The seats that will soon be free, each with the waiter that it was evicted for. */
  readonly #leaving = new Map<Seat, Waiter | undefined>();
  readonly #queue = new Set<Waiter>();

  constructor(private readonly limits: PoolLimits) {}

  /** A seat that nobody else wants. */
  vacancy(): Seat | undefined {
    return this.#seats.size < this.limits.size ? this.#addSeat() : undefined;
  }

  async acquire({ signal, urgent, onWait }: SeatClaim): Promise<Seat> {
    const { size, queueLength, urgentAwaitingMs, awaitingMs } = this.limits;
    if (signal.aborted) throw cancelled();
    const vacancy = this.vacancy();
    if (vacancy) return vacancy;
    if (this.#queue.size >= queueLength) {
      throw new CursorxError("busy", `${this.#queue.size} requests are already waiting for Cursor.`, {
        hint: "Send fewer at once, or raise maxAgents.",
        retryable: true,
      });
    }
    const { promise, resolve, reject } = Promise.withResolvers<Seat>();
    const waiter = { patienceMs: urgent ? Math.min(urgentAwaitingMs, awaitingMs) : awaitingMs, admit: resolve };
    using _ = addAbortListener(signal, () => {
      this.#queue.delete(waiter);
      reject(cancelled());
    });
    this.#queue.add(waiter);
    this.#makeWay();
    if (this.#unserved().includes(waiter)) onWait?.(waitingForProcess(size));
    return await promise;
  }

  /** Ends finished conversations, all but the latest, until this many seats are free or about to be. */
  makeRoom(seats: number): void {
    const finished = [...this.#offers].filter(([, { rank }]) => IDLENESS[rank] === "finished").slice(0, -1);
    const missing = seats - (this.limits.size - this.#seats.size + this.#leaving.size);
    for (const [seat, offer] of finished.slice(0, Math.max(0, missing))) this.#evict(seat, offer);
  }

  /** Resolves once no process is on its way out. */
  async vacated(): Promise<void> {
    while (this.#leaving.size > 0) await this.#vacated.promise;
  }

  #addSeat(): Seat {
    const seat: Seat = {
      offer: (idleness, evict) => this.#offer(seat, idleness, evict),
      withdrawOffer: () => this.#withdraw(seat),
      startLeaving: () => this.#startLeaving(seat, this.#leaving.get(seat)),
      leave: () => this.#remove(seat),
    };
    this.#seats.add(seat);
    return seat;
  }

  #offer(seat: Seat, idleness: Idleness, evict: () => void): void {
    if (!this.#seats.has(seat)) return;
    const { idleMs, spareMs, urgentAwaitingMs, awaitingMs } = this.limits;
    const awaits = idleness === "awaiting host";
    const offer: Offer = { rank: IDLENESS.indexOf(idleness), awaitedMs: awaits ? 0 : Infinity, evict, timers: [] };
    const lifeMs = idleness === "spare" ? Math.min(idleMs, spareMs) : idleMs;
    if (lifeMs < Infinity) offer.timers.push(setTimeout(() => this.#evict(seat, offer), lifeMs).unref());
    for (const ms of awaits ? [urgentAwaitingMs, awaitingMs] : []) {
      const ripen = (): void => {
        offer.awaitedMs = ms;
        this.#makeWay();
      };
      offer.timers.push(setTimeout(ripen, ms));
    }
    this.#withdraw(seat);
    this.#offers.set(seat, offer);
    this.#makeWay();
  }

  #withdraw(seat: Seat): void {
    this.#offers.get(seat)?.timers.forEach(clearTimeout);
    this.#offers.delete(seat);
  }

  #startLeaving(seat: Seat, heir: Waiter | undefined): void {
    this.#withdraw(seat);
    if (this.#seats.has(seat)) this.#leaving.set(seat, heir);
  }

  #remove(seat: Seat): void {
    if (!this.#seats.delete(seat)) return;
    const heir = this.#leaving.get(seat);
    this.#withdraw(seat);
    this.#leaving.delete(seat);
    this.#vacated.resolve();
    this.#vacated = Promise.withResolvers();
    const [waiter] = heir && this.#queue.has(heir) ? [heir] : this.#queue;
    if (!waiter) return;
    this.#queue.delete(waiter);
    waiter.admit(this.#addSeat());
  }

  /** The waiters for whom no seat is about to be free. */
  #unserved(): Waiter[] {
    const heirs = new Set(this.#leaving.values());
    const others = [...this.#queue].filter((waiter) => !heirs.has(waiter));
    const unclaimedSeats = this.#leaving.size - (this.#queue.size - others.length);
    return others.slice(unclaimedSeats);
  }

  #makeWay(): void {
    for (const waiter of this.#unserved()) {
      const ripe = [...this.#offers].filter(([, offer]) => offer.awaitedMs >= waiter.patienceMs);
      const [first] = ripe.sort(([, a], [, b]) => a.rank - b.rank);
      if (first) this.#evict(...first, waiter);
    }
  }

  #evict(seat: Seat, offer: Offer, heir?: Waiter): void {
    this.#startLeaving(seat, heir);
    offer.evict();
  }
}

export function waitingForProcess(maxAgents: number): string {
  return `Waiting for a free Cursor process, since maxAgents allows only ${maxAgents} at once.`;
}
