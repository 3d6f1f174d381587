import type { AgentEvent } from "../agent/events.ts";
import type { Conversation } from "../agent/conversation.ts";
import type { Part } from "../core/content.ts";
import { abortable } from "../cursor/waiting.ts";
import type { JsonSchema } from "../engine/constraints.ts";

export interface KeptConversation extends Pick<
  Conversation,
  "id" | "choices" | "choose" | "claim" | "prepareAsSpare" | "close"
> {
  turn(prompt: Part[], options: { signal: AbortSignal; schema?: JsonSchema }): AsyncIterable<AgentEvent>;
}

export interface WarmLimits {
  maxAgents: number;
  idleMs: number;
  spareMs: number;
}

/** A conversation that no command is using, whose Cursor runs or is starting. */
interface Resting {
  conversation: KeptConversation;
  /** A spare's start. It never rejects. */
  ready?: Promise<void>;
  expiry: Timer;
}

const SPARE = Symbol("spare");

/** A keeper's conversations: those in use, those at rest, and one spare. Together they keep to `maxAgents`. */
export class WarmPool {
  readonly #limits: WarmLimits;
  readonly #isSaved: (name: string) => boolean;
  readonly #inUse = new Set<string>();
  /** By session name, the one that has rested longest first. */
  readonly #resting = new Map<string | typeof SPARE, Resting>();
  readonly #ending = new Set<Promise<unknown>>();
  #closed = false;
  #change = Promise.withResolvers<void>();

  constructor(limits: WarmLimits, isSaved: (name: string) => boolean) {
    this.#limits = limits;
    this.#isSaved = isSaved;
  }

  /** What a command for this session would have to wait for, if anything. */
  obstacle(name: string): "session" | "maxAgents" | undefined {
    if (this.#inUse.has(name)) return "session";
    return this.#inUse.size >= this.#limits.maxAgents ? "maxAgents" : undefined;
  }

  /**
   * Gives the conversation to use for `cold`, which is what the command would have without a keeper and has started
   * nothing: its session's live one, the spare, or else `cold` itself. `release` must follow, unless this rejects.
   */
  async acquire(
    cold: KeptConversation,
    signal: AbortSignal,
  ): Promise<{ conversation: KeptConversation; isNew: boolean }> {
    const name = cold.id;
    while (this.obstacle(name)) await abortable(this.#change.promise, signal);
    this.#inUse.add(name);

    let warm = this.#wake(name);
    try {
      const isNew = !this.#isSaved(name);
      if (isNew) {
        // Its session was removed meanwhile, so the name now means a new one.
        if (warm) this.#end(warm.conversation);
        warm = this.#wake(SPARE);
      }
      await abortable(Promise.all([warm?.ready, this.#makeRoom()]), signal);
      if (!warm) return { conversation: cold, isNew };
      if (isNew) warm.conversation.claim(name);
      warm.conversation.choose(cold.choices);
      return { conversation: warm.conversation, isNew };
    } catch (thrown) {
      if (warm) this.#end(warm.conversation);
      this.#vacate(name);
      throw thrown;
    }
  }

  /** Only a saved session can be asked for again. */
  async release(conversation: KeptConversation): Promise<void> {
    try {
      if (this.#isSaved(conversation.id) && !this.#closed) this.#rest(conversation.id, conversation);
      else await conversation.close();
    } finally {
      this.#vacate(conversation.id);
    }
  }

  /** Starts Cursor for `blank`, unless there is a spare, or it would take the place of the latest session. */
  offerSpare(blank: KeptConversation): void {
    const wanted = this.#inUse.size + Math.min(1, this.#resting.size);
    if (this.#closed || this.#resting.has(SPARE) || wanted >= this.#limits.maxAgents) return;
    const spare = this.#rest(SPARE, blank);
    // The command that takes it meets the failure again, and reports it.
    spare.ready = this.#makeRoom(SPARE)
      .then(() => blank.prepareAsSpare())
      .catch(() => {});
  }

  /** Resolves once the processes of those at rest are gone. One that is in use ends with its `release`. */
  async close(): Promise<void> {
    this.#closed = true;
    for (const name of this.#resting.keys()) this.#evict(name);
    await Promise.all(this.#ending);
  }

  /** The spare goes first, unless it is the one that needs the room, and then the session that has rested longest. */
  async #makeRoom(keep?: typeof SPARE): Promise<void> {
    const { maxAgents } = this.#limits;
    const surplus = (): number => this.#inUse.size + this.#resting.size - maxAgents;
    const sessions = [...this.#resting.keys()].filter((name) => name !== SPARE);
    for (const name of keep ? sessions : ([SPARE, ...sessions] as const)) if (surplus() > 0) this.#evict(name);
    while (this.#ending.size > 0 && surplus() + this.#ending.size > 0) await Promise.race(this.#ending);
  }

  #rest(name: string | typeof SPARE, conversation: KeptConversation): Resting {
    const { idleMs, spareMs } = this.#limits;
    const expiry = setTimeout(() => this.#evict(name), name === SPARE ? spareMs : idleMs);
    const resting = { conversation, expiry };
    this.#resting.set(name, resting);
    return resting;
  }

  #wake(name: string | typeof SPARE): Resting | undefined {
    const resting = this.#resting.get(name);
    this.#resting.delete(name);
    clearTimeout(resting?.expiry);
    return resting;
  }

  #evict(name: string | typeof SPARE): void {
    const resting = this.#wake(name);
    if (resting) this.#end(resting.conversation);
  }

  #end(conversation: KeptConversation): void {
    // No command is there to hear that its files could not be cleared up.
    const ending: Promise<unknown> = Promise.allSettled([conversation.close()]).then(() => this.#ending.delete(ending));
    this.#ending.add(ending);
  }

  #vacate(name: string): void {
    this.#inUse.delete(name);
    this.#change.resolve();
    this.#change = Promise.withResolvers();
  }
}
