import type { CursorxError } from "../core/errors.ts";
import { isUnloadable } from "../cursor/failures.ts";
import type { Cursor, SessionRef } from "../cursor/session.ts";
import type { Connection } from "./connection.ts";
import type { Inquiry } from "./inquiry.ts";
import type { Launcher } from "./launcher.ts";
import type { BridgeLimits } from "./limits.ts";
import { Memory } from "./memory.ts";
import type { Pool } from "./pool.ts";
import type { Reply } from "./reply.ts";
import type { Shelf } from "./shelf.ts";
import type { Spare } from "./spare.ts";

/** What all conversations of one bridge share. */
export interface Facilities {
  cursor: Cursor;
  launcher: Launcher;
  pool: Pool;
  spare: Spare;
  shelf: Shelf;
  limits: BridgeLimits;
  /** Breaches of the fence that no host has been told of, by scope. They outlast their conversations. */
  breaches: Map<string, CursorxError>;
}

/** Where a conversation's session lives: in a process, on the shelf, or nowhere yet. */
export class Residence {
  memory = new Memory();
  connection: Connection | undefined;
  #ref: SessionRef | undefined;
  /** The session's name on the shelf, while it is there. */
  #shelved: Promise<string | undefined> | undefined;

  constructor(
    private readonly facilities: Facilities,
    readonly scope: string,
    private readonly hostSession: string | undefined,
  ) {}

  /** A session that is ready for this request's prompt: the running one, a loaded one or a new one. */
  async connect(inquiry: Inquiry, reply: Reply): Promise<Connection> {
    await this.#reclaim();
    if (!this.connection?.canPrompt(inquiry)) {
      await this.#disconnect();
      this.connection = (await this.#load(inquiry, reply)) ?? (await this.#start(inquiry, reply.signal));
      this.#ref = this.connection.session.ref;
    }
    await this.connection.prepare(inquiry);
    return this.connection;
  }

  /** Notes what the session knows, between turns, so that it outlasts even a kill of cursorx. */
  shelve(): void {
    const { hostSession, memory } = this;
    if (!this.#ref || !memory.lasting) return;
    this.#shelved ??= this.facilities.shelf.put(this.scope, { hostSession, ref: this.#ref, memory: memory.state });
  }

  /** Ends the process, and keeps the session if it can be loaded again. */
  async vacate(): Promise<void> {
    if (!this.memory.lasting) return this.discard();
    this.shelve();
    await Promise.all([this.#shelved, this.#disconnect()]);
    await this.facilities.shelf.prune();
  }

  /** Ends the process and deletes the session. */
  async discard(): Promise<void> {
    await this.#reclaim();
    await this.#disconnect();
    const ref = this.#ref;
    this.#reset();
    if (ref) await this.facilities.cursor.forget(ref);
  }

  /** Takes the session back from the shelf, or gives it up if another process has taken it. */
  async #reclaim(): Promise<void> {
    const name = await this.#shelved;
    this.#shelved = undefined;
    if (name === undefined || this.facilities.shelf.claim(name)) return;
    await this.#disconnect();
    this.#reset();
  }

  async #load(inquiry: Inquiry, reply: Reply): Promise<Connection | undefined> {
    const { launcher, pool, shelf } = this.facilities;
    const shelved = !this.#ref && inquiry.request.kind === "turn" ? await shelf.take(inquiry) : undefined;
    if (shelved) [this.#ref, this.memory] = [shelved.ref, new Memory(shelved.memory)];
    try {
      if (this.memory.lasting) {
        return await launcher.open(inquiry.launch, await pool.acquire(reply.signal), reply.signal, this.#ref);
      }
    } catch (error) {
      if (!isUnloadable(error)) throw error;
      reply.prepend({ type: "notice", text: "Cursor had lost this conversation, so it was rebuilt from the history." });
    }
    await this.discard();
    return undefined;
  }

  async #start(inquiry: Inquiry, signal: AbortSignal): Promise<Connection> {
    const { launcher, pool, spare } = this.facilities;
    // A title must not take the spare from the first turn, which is sent beside it.
    const ready = inquiry.request.kind === "turn" ? await spare.take(inquiry, signal) : undefined;
    return ready ?? launcher.open(inquiry.launch, await pool.acquire(signal), signal);
  }

  async #disconnect(): Promise<void> {
    const { connection } = this;
    this.connection = undefined;
    await connection?.close();
  }

  #reset(): void {
    this.#ref = undefined;
    this.memory = new Memory();
  }
}
