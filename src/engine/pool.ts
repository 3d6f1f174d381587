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
  /** `waiting` means that no process is free yet. */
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
 * The ways in which a process can be idle, in the order in which such processes are evicted. A `released` turn needs a
 * new prompt in any case. A turn that awaits a subagent must make way, since its child may be the one that waits. A
 * turn that awaits any other tool is at work, and makes way only to end a deadlock.
 */
const IDLENESS = ["spare", "finished", "released", "awaiting subagent", "awaiting tool"] as const;
export type Idleness = (typeof IDLENESS)[number];

/** The right to run one Cursor process. */
export interface Seat {
  /** Offers the seat to others. `makeWay` is called at most once, and must lead to `leave`. */
  offer(idleness: Idleness, makeWay: () => void): void;
  withdrawOffer(): void;
  /** Gives the seat to another holder. Returns false if that is a subagent, and subagents may have no more seats. */
  handOver(claim: Pick<SeatClaim, "subagent">): boolean;
  /** Tells the pool that the process is ending, so that no other is evicted in its place. */
  startLeaving(): void;
  leave(): void;
}

export interface SeatClaim {
  signal: AbortSignal;
  /** A claim that brings results or `servesCall` goes ahead of new conversations, since a paid prompt waits on it. */
  bringsResults?: boolean;
  /** Another conversation's call may be waiting for this reply, as when a host makes a request to search the web. */
  servesCall?: boolean;
  /** Subagents never take the last seat of several, which stays for the user's own message. */
  subagent?: boolean;
  /** Called with a notice for the user if the claim has to wait. */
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
  makeWay: () => void;
  /** The occupant has been idle for `crowdedIdleMs`. */
  stale: boolean;
  timers: NodeJS.Timeout[];
}

/** What the pool knows of a seat that is taken. */
interface Occupant {
  subagent?: boolean;
  offer?: Offer;
  /** The occupant's process is ending. */
  leaving?: boolean;
}

export class Pool {
  readonly members = new Set<PoolMember>();
  /** An occupant moves to the end when it offers its seat, so the oldest offer comes first. */
  readonly #occupants = new Set<Occupant>();
  #queue: Waiter[] = [];
  #vacated = Promise.withResolvers<void>();

  constructor(private readonly limits: PoolLimits) {}

  /** Waits for a seat. Rejects with `busy` if too many are waiting already. */
  async acquire(claim: SeatClaim): Promise<Seat> {
    const { size, queueLength } = this.limits;
    if (claim.signal.aborted) throw cancelled();
    if (this.#hasRoom(claim)) return this.#addSeat(claim);
    if (this.#queue.length >= queueLength) throw queueFull(this.#queue.length);

    const { promise, resolve, reject } = Promise.withResolvers<Seat>();
    const waiter = { ...claim, admit: resolve };
    using _ = addAbortListener(claim.signal, () => {
      this.#queue = this.#queue.filter((other) => other !== waiter);
      reject(cancelled());
    });
    this.#queue = [...this.#queue, waiter].sort((one, other) => rankInQueue(one) - rankInQueue(other));
    if (this.#makeWay().includes(waiter))
      claim.onWait?.(`Waiting for a free Cursor process, since maxAgents allows only ${size} at once.`);
    return await promise;
  }

  /** Takes a seat that is free, for a spare. */
  vacancy(): Seat | undefined {
    return this.#hasRoom({}) ? this.#addSeat({}) : undefined;
  }

  /** Ends finished conversations, all but the latest, until this many seats are free or about to be. */
  makeRoom(seats: number): void {
    const finished = [...this.#occupants].filter(({ offer }) => offer?.idleness === "finished").slice(0, -1);
    const missing = seats - (this.limits.size - this.#staying().length);
    for (const occupant of finished.slice(0, Math.max(0, missing))) evict(occupant);
  }

  /** Resolves once no process is on its way out. */
  async vacated(): Promise<void> {
    while (this.#staying().length < this.#occupants.size) await this.#vacated.promise;
  }

  #addSeat({ subagent }: Occupant): Seat {
    const occupant: Occupant = { subagent };
    this.#occupants.add(occupant);
    return {
      offer: (idleness, makeWay) => this.#offer(occupant, idleness, makeWay),
      withdrawOffer: () => withdrawOffer(occupant),
      handOver: (claim) => this.#handOver(occupant, claim),
      startLeaving: () => startLeaving(occupant),
      leave: () => this.#remove(occupant),
    };
  }

  #offer(occupant: Occupant, idleness: Idleness, makeWay: () => void): void {
    if (occupant.leaving) return;
    const { size, idleMs, spareMs, crowdedIdleMs } = this.limits;
    const offer: Offer = { idleness, makeWay, stale: false, timers: [] };
    const after = (ms: number, act: () => void): void => {
      if (ms < Infinity && !idleness.startsWith("awaiting")) offer.timers.push(setTimeout(act, ms).unref());
    };
    after(idleness === "spare" ? Math.min(idleMs, spareMs) : idleMs, () => evict(occupant));
    after(size < Infinity ? crowdedIdleMs : Infinity, () => {
      offer.stale = true;
      this.#thinOut();
    });
    withdrawOffer(occupant);
    occupant.offer = offer;
    this.#occupants.delete(occupant);
    this.#occupants.add(occupant);
    this.#makeWay();
  }

  #handOver(occupant: Occupant, { subagent }: Occupant): boolean {
    if (subagent && this.#subagentsAreFull([...this.#occupants])) return false;
    withdrawOffer(occupant);
    occupant.subagent = subagent;
    return true;
  }

  #remove(occupant: Occupant): void {
    if (!this.#occupants.delete(occupant)) return;
    startLeaving(occupant);
    this.#queue = this.#queue.filter((waiter) => {
      if (!this.#hasRoom(waiter)) return true;
      waiter.admit(this.#addSeat(waiter));
      return false;
    });
    this.#makeWay();
    this.#vacated.resolve();
    this.#vacated = Promise.withResolvers();
  }

  /** Plans who will have each seat, and evicts what that plan needs. Returns the waiters that get none in it. */
  #makeWay(): Waiter[] {
    let planned = this.#staying();
    const evicted: Occupant[] = [];
    const unserved = this.#queue.filter((waiter) => {
      if (!this.#hasRoom(waiter, planned)) {
        const chosen = this.#nextToEvict(waiter, planned);
        if (!chosen) return true;
        planned = planned.filter((occupant) => occupant !== chosen);
        evicted.push(chosen);
      }
      planned.push(waiter);
      return false;
    });
    evicted.forEach(evict);
    return unserved;
  }

  #nextToEvict({ subagent, servesCall }: Waiter, occupants: Occupant[]): Occupant | undefined {
    const amongSubagents = subagent && this.#subagentsAreFull(occupants);
    const offering = inOrderOfEviction(occupants).filter((occupant) => !amongSubagents || occupant.subagent);
    const idle = offering.find(({ offer }) => offer!.idleness !== "awaiting tool");
    // If all await their tools, no seat comes free by itself. The last to have called is likely this request's caller.
    return idle ?? (servesCall && offering.length === occupants.length ? offering.at(-1) : undefined);
  }

  /** Ends processes that have been idle for a while, for as long as there is a crowd of them. */
  #thinOut(): void {
    for (const occupant of inOrderOfEviction(this.#staying())) {
      if (occupant.offer?.stale && this.#staying().length > this.limits.crowd) evict(occupant);
    }
  }

  #staying(): Occupant[] {
    return [...this.#occupants].filter(({ leaving }) => !leaving);
  }

  #hasRoom({ subagent }: Occupant, occupants = [...this.#occupants]): boolean {
    return occupants.length < this.limits.size && !(subagent && this.#subagentsAreFull(occupants));
  }

  #subagentsAreFull(occupants: Occupant[]): boolean {
    return occupants.filter(({ subagent }) => subagent).length >= Math.max(1, this.limits.size - 1);
  }
}

function withdrawOffer(occupant: Occupant): void {
  occupant.offer?.timers.forEach(clearTimeout);
  occupant.offer = undefined;
}

function startLeaving(occupant: Occupant): void {
  withdrawOffer(occupant);
  occupant.leaving = true;
}

function evict(occupant: Occupant): void {
  const { offer } = occupant;
  startLeaving(occupant);
  offer?.makeWay();
}

/** The occupants that offer their seats, the first to make way first. */
function inOrderOfEviction(occupants: Occupant[]): Occupant[] {
  const rank = ({ offer }: Occupant): number => IDLENESS.indexOf(offer!.idleness);
  return occupants.filter(({ offer }) => offer).sort((one, other) => rank(one) - rank(other));
}

/** A user's own message comes before a subagent's. */
function rankInQueue({ bringsResults, servesCall, subagent }: SeatClaim): number {
  return bringsResults || servesCall ? 0 : subagent ? 2 : 1;
}

function queueFull(waiting: number): CursorxError {
  return new CursorxError("busy", `${waiting} requests are already waiting for Cursor.`, {
    hint: "Send fewer at once, or raise the setting maxAgents.",
    retryable: true,
  });
}
