import { addAbortListener } from "node:events";
import { CursorxError } from "../core/errors.ts";
import type { Engine } from "../engine/engine.ts";
import { digestOfLaunch, type Launch } from "../engine/launch-key.ts";
import { ManagedSession, type SessionOwner } from "../engine/managed-session.ts";
import type { Pool, Seat } from "../engine/pool.ts";

interface Standby {
  digest: string;
  seat: Seat;
  keeper: ManagedSession;
  abort: AbortController;
  /** Resolves with the failure, if it does not open. */
  opening: Promise<CursorxError | void>;
}

/**
 * Keeps one session open ahead of the next conversation, to hide Cursor's start-up. Its tools can
 * still change, because Cursor lists them only at the first prompt.
 */
export class Spare {
  #standby: Standby | undefined;
  #timer: Timer | undefined;
  #discarding: Promise<unknown> = Promise.resolve();
  #closed = false;

  constructor(
    private readonly engine: Engine,
    private readonly pool: Pool,
    private readonly delayMs: number,
  ) {}

  /** Starts a spare for launches like this one, unless there is one or the pool is full. Its life counts from the last call. */
  ensure(launch: Launch, host: string): void {
    if (this.#closed) return;
    clearTimeout(this.#timer);
    if (this.#standby && (this.#standby.digest !== digestOfLaunch(launch) || !this.#standby.keeper.alive)) {
      // Its seat may be the only one that is free.
      this.#discard();
      return void this.#discarding.then(() => this.#standby ?? this.ensure(launch, host));
    }
    const seat = this.#standby?.seat ?? this.pool.vacancy();
    if (!seat) return;
    this.#standby ??= this.#start(launch, host, seat);
    seat.offer("spare", () => this.#discard());
  }

  /** The same after a moment, so as not to compete with the prompt of `beside`; and not if that is stopped by then. */
  ensureSoon(launch: Launch, beside: ManagedSession): void {
    clearTimeout(this.#timer);
    if (!this.#closed)
      this.#timer = setTimeout(() => beside.alive && this.ensure(launch, beside.owner.host), this.delayMs);
  }

  /** The spare, if it suits the launch. One that is still starting is ahead of a cold start. */
  async take(
    launch: Launch,
    owner: SessionOwner,
    signal: AbortSignal,
  ): Promise<Pick<Standby, "seat" | "keeper"> | undefined> {
    const standby = this.#standby;
    if (standby?.digest !== digestOfLaunch(launch)) return undefined;
    this.#standby = undefined;
    standby.seat.withdrawOffer();
    standby.keeper.owner = owner;
    using _ = addAbortListener(signal, () => standby.abort.abort());
    const error = await standby.opening;
    if (error?.code !== "stopped") return standby;
    this.#end(standby);
    throw error;
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#timer);
    this.#discard();
    await this.#discarding;
  }

  #start(launch: Launch, host: string, seat: Seat): Standby {
    const abort = new AbortController();
    const keeper = new ManagedSession(this.engine, {
      host,
      conversation: crypto.randomUUID().slice(0, 8),
      spare: true,
    });
    const failed = (thrown: unknown): CursorxError => {
      // A request that meets the same failure on its cold start reports it.
      if (this.#standby?.seat === seat) this.#discard();
      return CursorxError.from(thrown);
    };
    const opening = keeper.connect(launch, { signal: abort.signal }).then(() => {}, failed);
    return { digest: digestOfLaunch(launch), seat, keeper, abort, opening };
  }

  #discard(): void {
    if (this.#standby) this.#end(this.#standby);
    this.#standby = undefined;
  }

  #end({ seat, keeper, abort, opening }: Standby): void {
    seat.startLeaving();
    abort.abort();
    const ended = opening.then(() => keeper.disconnect()).finally(() => seat.leave());
    this.#discarding = Promise.allSettled([this.#discarding, ended]).then(() => {});
  }
}
