import { addAbortListener } from "node:events";
import { CursorProcess, type ProcessContext } from "./cursor-process.ts";
import { digestOfLaunch, type Launch, launchKey } from "./launch.ts";
import type { Pool, PoolMember, RunningSession, Seat, SeatClaim } from "./pool.ts";

/** A process that was started ahead of its conversation. Its tools can still change, until its first prompt. */
interface Spare extends PoolMember {
  digest: string;
  seat: Seat;
  abort: AbortController;
  /** Gives `undefined` if the process does not start. The next conversation meets the same failure, and reports it. */
  opening: Promise<CursorProcess | undefined>;
  process?: CursorProcess;
}

/** Hides Cursor's start-up, by keeping sessions open in the pool's free seats for the conversations to come. */
export class Spares {
  readonly #spares = new Set<Spare>();
  readonly #endings = new Set<Promise<unknown>>();
  #timer: NodeJS.Timeout | undefined;
  /** Rises with each `keep` and `clear`, so that a `keep` which is still waiting for seats knows that it is outdated. */
  #generation = 0;
  /** How many spares it takes to keep up with a series of conversations. */
  #pace = 1;

  constructor(private readonly engine: ProcessContext & { pool: Pool; onSession?: () => void }) {}

  /**
   * Starts a spare for launches like this one, unless there is one or the pool is full. Each call renews its lifetime.
   * A `series` of conversations that nobody goes back to may get several, in the seats of the finished ones.
   */
  async keep(launch: Launch, host: string, { series = false } = {}): Promise<void> {
    const { pool } = this.engine;
    const generation = this.#cancelPending();
    const digest = digestOfLaunch(launch);
    const wanted = series ? this.#pace : 1;
    for (const spare of this.#spares) {
      if (spare.digest === digest && spare.running) this.#offer(spare);
      else this.#end(spare);
    }
    if (series) pool.makeRoom(wanted - this.#spares.size);
    const fill = (): void => {
      while (generation === this.#generation && this.#spares.size < wanted) {
        const seat = pool.vacancy();
        if (!seat) return;
        this.#add(launch, host, seat, (signal) => this.#start(launch, signal));
      }
    };
    fill();
    await pool.vacated();
    fill();
  }

  /** Starts a spare after a short delay, so that it does not slow the prompt just sent, unless that conversation has ended. */
  keepSoon(launch: Launch, host: string, stillRuns: () => boolean): void {
    this.#cancelPending();
    this.#timer = setTimeout(() => {
      if (stillRuns()) void this.keep(launch, host);
    }, this.engine.limits.spareDelayMs);
  }

  /** Hands over a spare that suits the launch, with its seat. Even one that is still starting beats a cold start. */
  take(launch: Launch, claim: SeatClaim): { seat: Seat; process: Promise<CursorProcess | undefined> } | undefined {
    const digest = digestOfLaunch(launch);
    const [spare] = this.#spares;
    this.#pace = this.#nextPace();
    if (spare?.digest !== digest || !spare.seat.handOver(claim)) return undefined;
    this.#remove(spare);
    const listening = addAbortListener(claim.signal, () => spare.abort.abort());
    return { seat: spare.seat, process: spare.opening.finally(() => listening[Symbol.dispose]()) };
  }

  /** Makes a spare of a new process that was sent no prompt, in its own seat. */
  giveBack(launch: Launch, host: string, seat: Seat, process: CursorProcess): void {
    seat.handOver({});
    this.#add(launch, host, seat, async () => process);
  }

  /** Ends the spares, and resolves when their processes are gone. */
  async clear(): Promise<void> {
    this.#cancelPending();
    for (const spare of this.#spares) this.#end(spare);
    await Promise.all(this.#endings);
  }

  #cancelPending(): number {
    clearTimeout(this.#timer);
    return ++this.#generation;
  }

  /** Wants one more spare while conversations come faster than Cursor starts, and one fewer once all lie ready. */
  #nextPace(): number {
    const spares = [...this.#spares];
    if (!spares[0]) return 1;
    if (!spares[0].process) return this.#pace + 1;
    return spares.every(({ process }) => process) ? Math.max(1, spares.length - 1) : this.#pace;
  }

  async #start(launch: Launch, signal: AbortSignal): Promise<CursorProcess> {
    this.engine.onSession?.();
    return CursorProcess.start(this.engine, launch, await launchKey(launch, this.engine), { signal });
  }

  #add(launch: Launch, host: string, seat: Seat, start: (signal: AbortSignal) => Promise<CursorProcess>): void {
    const abort = new AbortController();
    const row = {
      id: crypto.randomUUID().slice(0, 8),
      host,
      cwd: launch.cwd,
      model: launch.model.id,
      since: Date.now(),
    };
    const spare: Spare = {
      digest: digestOfLaunch(launch),
      seat,
      abort,
      opening: start(abort.signal).then(
        (process) => (spare.process = process),
        () => void this.#end(spare),
      ),
      get running(): RunningSession | undefined {
        const session = spare.process?.session;
        if (session?.alive === false) return undefined;
        return { ...row, ...(session && { model: session.model.id, pid: session.pid }), state: "spare" };
      },
      stop: () => this.clear(),
    };
    this.#spares.add(spare);
    this.engine.pool.members.add(spare);
    this.#offer(spare);
  }

  #offer(spare: Spare): void {
    spare.seat.offer("spare", () => this.#end(spare));
  }

  #remove(spare: Spare): boolean {
    this.engine.pool.members.delete(spare);
    return this.#spares.delete(spare);
  }

  #end(spare: Spare): void {
    if (!this.#remove(spare)) return;
    spare.seat.startLeaving();
    spare.abort.abort();
    // Only clearing up can fail here, and the pruning of old profiles makes up for that.
    const discarded = Promise.allSettled([spare.opening.then((process) => process?.discard())]);
    const ending: Promise<unknown> = discarded.then(() => {
      spare.seat.leave();
      this.#endings.delete(ending);
    });
    this.#endings.add(ending);
  }
}
