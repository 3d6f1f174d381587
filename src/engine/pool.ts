/**
 * The cap on Cursor processes. A prompt costs the user's plan and a wait costs only time, so a conversation that is at
 * work keeps its seat, and those beyond the cap queue until one has nothing to do.
 */
import { addAbortListener } from "node:events";
import { CursorxError } from "../core/errors.ts";
import { cancelled } from "../cursor/failures.ts";
import type { EngineLimits } from "./limits.ts";

/** A row of `ps`: a conversation that has a Cursor process or awaits one, or a spare. */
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

/**
 * Why a process can make way, in the order in which they do. A `released` turn already takes a prompt to go on. One
 * that awaits a subagent has to make way too, since its child may be the one that waits. One that awaits any other
 * tool is at work, and makes way only to end a deadlock.
 */
const IDLENESS = ["spare", "finished", "released", "awaiting subagent", "awaiting tool"] as const;
export type Idleness = (typeof IDLENESS)[number];

/** The right to run one Cursor process. */
export interface Seat {
  /** Offers the seat to others. `evict` is called at most once, and must lead to `leave`. */
  offer(idleness: Idleness, evict: () => void): void;
  withdrawOffer(): void;
  /** Tells the pool that the process is ending, so that no other is evicted in its place. */
  startLeaving(): void;
  leave(): void;
}

export interface SeatClaim {
  signal: AbortSignal;
  /** These two go ahead of new conversations, since a prompt that is paid for waits on them. */
  bringsResults?: boolean;
  /** A call of another conversation may wait for its reply, as when a host searches the web with a request of its own. */
  servesCall?: boolean;
  /** Subagents never take the last seat of several, which stays for the user's own message. */
  subagent?: boolean;
  /** Told if no process can make way yet. */
  onWait?: (notice: string) => void;
}

type PoolLimits = Pick<EngineLimits, "spareMs" | "queueLength" | "crowd" | "crowdedIdleMs"> & {
  size: number;
  idleMs: number;
};

interface Waiter extends SeatClaim {
  admit(seat: Seat): void;
}

interface Offer {
  idleness: Idleness;
  evict: () => void;
  /** It has been idle for `crowdedIdleMs`. */
  stale: boolean;
  timers: NodeJS.Timeout[];
}

export class Pool {
  readonly members = new Set<PoolMember>();
  /** Every seat that is taken, with whether a subagent has it. */
  readonly #seats = new Map<Seat, boolean>();
  /** Oldest first. */
  readonly #offers = new Map<Seat, Offer>();
  readonly #leaving = new Set<Seat>();
  #queue: Waiter[] = [];
  #vacated = Promise.withResolvers<void>();

  constructor(private readonly limits: PoolLimits) {}

  /** Waits for a seat. Rejects with `busy` if too many are waiting already. */
  async acquire(claim: SeatClaim): Promise<Seat> {
    const { size, queueLength } = this.limits;
    if (claim.signal.aborted) throw cancelled();
    if (this.#hasRoom(claim, this.#seats.keys())) return this.#addSeat(claim);
    if (this.#queue.length >= queueLength) throw queueFull(this.#queue.length);

    const { promise, resolve, reject } = Promise.withResolvers<Seat>();
    const waiter = { ...claim, admit: resolve };
    using _ = addAbortListener(claim.signal, () => {
      this.#queue = this.#queue.filter((other) => other !== waiter);
      reject(cancelled());
    });
    this.#queue = [...this.#queue, waiter].sort((one, other) => rankInQueue(one) - rankInQueue(other));
    if (this.#makeWay().includes(waiter)) claim.onWait?.(waitingForProcess(size));
    return await promise;
  }

  /** Takes a seat that is free, for a spare. */
  vacancy(): Seat | undefined {
    return this.#hasRoom({}, this.#seats.keys()) ? this.#addSeat({}) : undefined;
  }

  /** Gives a spare's seat to a conversation. Returns false if that is a subagent, and those have all that they may. */
  handOver(seat: Seat, { subagent = false }: Pick<SeatClaim, "subagent">): boolean {
    if (subagent && this.#subagentsAreFull(this.#seats.keys())) return false;
    this.#withdraw(seat);
    this.#seats.set(seat, subagent);
    return true;
  }

  /** Ends finished conversations, all but the latest, until this many seats are free or about to be. */
  makeRoom(seats: number): void {
    const finished = [...this.#offers].filter(([, { idleness }]) => idleness === "finished").slice(0, -1);
    const missing = seats - (this.limits.size - this.#staying().size);
    for (const [seat] of finished.slice(0, Math.max(0, missing))) this.#evict(seat);
  }

  /** Resolves once no process is on its way out. */
  async vacated(): Promise<void> {
    while (this.#leaving.size > 0) await this.#vacated.promise;
  }

  #addSeat({ subagent = false }: Pick<SeatClaim, "subagent">): Seat {
    const seat: Seat = {
      offer: (idleness, evict) => this.#offer(seat, idleness, evict),
      withdrawOffer: () => this.#withdraw(seat),
      startLeaving: () => this.#startLeaving(seat),
      leave: () => this.#remove(seat),
    };
    this.#seats.set(seat, subagent);
    return seat;
  }

  #offer(seat: Seat, idleness: Idleness, evict: () => void): void {
    if (!this.#staying().has(seat)) return;
    const { size, idleMs, spareMs, crowdedIdleMs } = this.limits;
    const offer: Offer = { idleness, evict, stale: false, timers: [] };
    const after = (ms: number, act: () => void): void => {
      if (ms < Infinity && !idleness.startsWith("awaiting")) offer.timers.push(setTimeout(act, ms).unref());
    };
    after(idleness === "spare" ? Math.min(idleMs, spareMs) : idleMs, () => this.#evict(seat));
    after(size < Infinity ? crowdedIdleMs : Infinity, () => {
      offer.stale = true;
      this.#thinOut();
    });
    this.#withdraw(seat);
    this.#offers.set(seat, offer);
    this.#makeWay();
  }

  #withdraw(seat: Seat): void {
    this.#offers.get(seat)?.timers.forEach(clearTimeout);
    this.#offers.delete(seat);
  }

  #startLeaving(seat: Seat): void {
    this.#withdraw(seat);
    if (this.#seats.has(seat)) this.#leaving.add(seat);
  }

  #evict(seat: Seat): void {
    const offer = this.#offers.get(seat);
    this.#startLeaving(seat);
    offer?.evict();
  }

  #remove(seat: Seat): void {
    if (!this.#seats.delete(seat)) return;
    this.#withdraw(seat);
    this.#leaving.delete(seat);
    this.#queue = this.#queue.filter((waiter) => {
      if (!this.#hasRoom(waiter, this.#seats.keys())) return true;
      waiter.admit(this.#addSeat(waiter));
      return false;
    });
    this.#makeWay();
    this.#vacated.resolve();
    this.#vacated = Promise.withResolvers();
  }

  /** Evicts what it can for the waiters that no leaving process will serve. Returns those that must wait on. */
  #makeWay(): Waiter[] {
    const occupants = new Set<Seat | Waiter>(this.#staying());
    const evicted: Seat[] = [];
    const unserved = this.#queue.filter((waiter) => {
      if (!this.#hasRoom(waiter, occupants)) {
        const seat = this.#nextToEvict(waiter, occupants);
        if (!seat) return true;
        occupants.delete(seat);
        evicted.push(seat);
      }
      occupants.add(waiter);
      return false;
    });
    for (const seat of evicted) this.#evict(seat);
    return unserved;
  }

  #nextToEvict({ subagent, servesCall }: Waiter, occupants: Set<Seat | Waiter>): Seat | undefined {
    const amongSubagents = subagent && this.#subagentsAreFull(occupants);
    const offered = this.#offered().filter((seat) => occupants.has(seat) && (!amongSubagents || this.#seats.get(seat)));
    const idle = offered.find((seat) => this.#offers.get(seat)!.idleness !== "awaiting tool");
    // If all await their tools, no seat comes free by itself. The last to have called is likely this request's caller.
    return idle ?? (servesCall && offered.length === occupants.size ? offered.at(-1) : undefined);
  }

  /** Ends processes that have been idle for a while, for as long as there is a crowd of them. */
  #thinOut(): void {
    for (const seat of this.#offered()) {
      if (this.#offers.get(seat)?.stale && this.#staying().size > this.limits.crowd) this.#evict(seat);
    }
  }

  /** The seats on offer, the first to make way first. */
  #offered(): Seat[] {
    const rank = ([, { idleness }]: [Seat, Offer]): number => IDLENESS.indexOf(idleness);
    return [...this.#offers].sort((one, other) => rank(one) - rank(other)).map(([seat]) => seat);
  }

  #staying(): Set<Seat> {
    return new Set(this.#seats.keys()).difference(this.#leaving);
  }

  #hasRoom({ subagent }: Pick<SeatClaim, "subagent">, occupants: Iterable<Seat | Waiter>): boolean {
    const all = [...occupants];
    return all.length < this.limits.size && !(subagent && this.#subagentsAreFull(all));
  }

  #subagentsAreFull(occupants: Iterable<Seat | Waiter>): boolean {
    const subagents = [...occupants].filter((one) => ("admit" in one ? one.subagent : this.#seats.get(one)));
    return subagents.length >= Math.max(1, this.limits.size - 1);
  }
}

export function waitingForProcess(maxAgents: number): string {
  return `Waiting for a free Cursor process, since maxAgents allows only ${maxAgents} at once.`;
}

/** A user's own message comes before a subagent's. */
function rankInQueue({ bringsResults, servesCall, subagent }: SeatClaim): number {
  return bringsResults || servesCall ? 0 : subagent ? 2 : 1;
}

function queueFull(waiting: number): CursorxError {
  return new CursorxError("busy", `${waiting} requests are already waiting for Cursor.`, {
    hint: "Send fewer at once, or raise maxAgents.",
    retryable: true,
  });
}
