import type { Cursor } from "../cursor/session.ts";
import type { Connection } from "./connection.ts";
import type { Inquiry } from "./inquiry.ts";
import type { Launcher } from "./launcher.ts";
import type { Pool, Seat } from "./pool.ts";

interface Standby {
  process: string;
  seat: Seat;
  abort: AbortController;
  /** `undefined` if it failed to open. */
  opening: Promise<Connection | undefined>;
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
    private readonly cursor: Cursor,
    private readonly launcher: Launcher,
    private readonly pool: Pool,
    private readonly delayMs: number,
  ) {}

  /** Soon has a spare for requests like this one, if the pool has room. */
  keepLike({ launch, digests }: Inquiry): void {
    if (this.#closed) return;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      if (this.#standby?.process !== digests.process) this.#discard();
      const seat = this.#standby?.seat ?? this.pool.vacancy();
      if (!seat) return;
      this.#standby ??= this.#start(launch, digests.process, seat);
      seat.offer("spare", () => this.#discard());
    }, this.delayMs);
  }

  /** The spare, if it suits the request. One that is still starting is ahead of a cold start. */
  async take(inquiry: Inquiry, signal: AbortSignal): Promise<Connection | undefined> {
    const standby = this.#standby;
    if (standby?.process !== inquiry.digests.process) return undefined;
    this.#standby = undefined;
    standby.seat.keep();
    const giveUp = (): void => standby.abort.abort();
    signal.addEventListener("abort", giveUp);
    const connection = await standby.opening;
    signal.removeEventListener("abort", giveUp);
    if (connection?.canAdopt(inquiry)) return connection;
    await this.#end(standby);
    return undefined;
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#timer);
    this.#discard();
    await this.#discarding;
  }

  #start(launch: Inquiry["launch"], process: string, seat: Seat): Standby {
    const abort = new AbortController();
    const opening = this.launcher.open(launch, seat, abort.signal).catch(() => {
      // A request that meets the same failure on its cold start reports it.
      if (this.#standby?.seat === seat) this.#standby = undefined;
      return undefined;
    });
    return { process, seat, abort, opening };
  }

  #discard(): void {
    const standby = this.#standby;
    if (!standby) return;
    this.#standby = undefined;
    standby.seat.keep();
    this.#discarding = Promise.allSettled([this.#discarding, this.#end(standby)]).then(() => {});
  }

  async #end({ abort, opening }: Standby): Promise<void> {
    abort.abort();
    const connection = await opening;
    if (!connection) return;
    await connection.close();
    await this.cursor.forget(connection.session.ref);
  }
}
