import type { Conversation } from "../agent/conversation.ts";
import type { AgentEvent } from "../agent/events.ts";
import type { Part } from "../core/content.ts";
import { abortable } from "../cursor/waiting.ts";
import type { KeptTurnOptions } from "./protocol.ts";

export interface KeptConversation extends Pick<
  Conversation,
  "id" | "choices" | "choose" | "claim" | "prepareAsSpare" | "close"
> {
  turn(prompt: Part[], options: KeptTurnOptions): AsyncIterable<AgentEvent>;
}

export interface WarmLimits {
  maxAgents: number;
  idleMs: number;
  spareMs: number;
}

/** A conversation that no command is using, whose Cursor runs or is starting. */
interface Resting {
  conversation: KeptConversation;
  expiry: Timer;
  /** A spare's start, while it lasts. It never rejects. */
  starting?: Promise<void>;
}

/** What the pool needs from a command that begins a new session, to start spares for the next ones. */
export interface SpareSource {
  /** Opens a conversation that can be a spare. */
  blank: () => Promise<KeptConversation>;
  /** It chose its session's name, so it is likely to come back to that session. */
  named: boolean;
}

/** A keeper's conversations: those in use, those at rest, and the spares. Together they keep to `maxAgents`. */
export class WarmPool {
  readonly #limits: WarmLimits;
  readonly #isSaved: (name: string) => boolean;
  readonly #inUse = new Set<string>();
  /** In this set and the next, the one that has rested longest comes first. */
  readonly #sessions = new Set<Resting>();
  readonly #spares = new Set<Resting>();
  readonly #ending = new Set<Promise<unknown>>();
  #sparesWanted = 1;
  #closed = false;
  #vacancy = Promise.withResolvers<void>();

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
   * nothing: its session's live one, a spare, or else `cold` itself. `release` must follow, unless this rejects.
   */
  async acquire(cold: KeptConversation, source: SpareSource, signal: AbortSignal): Promise<KeptConversation> {
    const name = cold.id;
    while (this.obstacle(name)) await abortable(this.#vacancy.promise, signal);
    this.#inUse.add(name);

    let warm = this.#wake([...this.#sessions].find(({ conversation }) => conversation.id === name));
    try {
      const isNew = !this.#isSaved(name);
      if (isNew) {
        // Its session was removed meanwhile, so the name now means a new one.
        if (warm) this.#end(warm.conversation);
        warm = this.#takeSpare(source);
      }
      await abortable(Promise.all([warm?.starting, this.#makeRoom([...this.#spares, ...this.#sessions])]), signal);
      if (!warm) return cold;
      if (isNew) warm.conversation.claim(name);
      warm.conversation.choose(cold.choices);
      return warm.conversation;
    } catch (thrown) {
      if (warm) this.#end(warm.conversation);
      this.#vacate(name);
      throw thrown;
    }
  }

  /** It stays open if it is `reusable` and saved, since only a saved session can be asked for again. */
  async release(conversation: KeptConversation, reusable: boolean): Promise<void> {
    try {
      if (reusable && this.#isSaved(conversation.id) && !this.#closed)
        this.#rest(this.#sessions, conversation, this.#limits.idleMs);
      else await conversation.close();
    } finally {
      this.#vacate(conversation.id);
    }
  }

  /** Resolves once the processes of those at rest are gone. One that is in use ends with its `release`. */
  async close(): Promise<void> {
    this.#closed = true;
    for (const resting of [...this.#spares, ...this.#sessions]) this.#evict(resting);
    await Promise.all(this.#ending);
  }

  /** One new session makes another likely, so the next spares start at once. */
  #takeSpare({ blank, named }: SpareSource): Resting | undefined {
    const [oldest] = this.#spares;
    this.#sparesWanted = named ? 1 : this.#sparesForPace();
    this.#wake(oldest);
    for (let count = this.#spares.size; count < this.#sparesWanted; count++) {
      // A spare only saves time, so its failure is no error.
      blank()
        .then((conversation) => this.#addSpare(conversation, named))
        .catch(() => {});
    }
    return oldest;
  }

  /** One more while commands come faster than Cursor starts, and one fewer once every spare lies ready. */
  #sparesForPace(): number {
    const spares = [...this.#spares];
    if (!spares[0]) return 1;
    if (spares[0].starting) return Math.min(this.#sparesWanted + 1, this.#limits.maxAgents);
    return spares.every(({ starting }) => !starting) ? Math.max(1, spares.length - 1) : this.#sparesWanted;
  }

  /** A spare may push out a session at rest, though not the latest one if commands name their sessions. */
  #addSpare(blank: KeptConversation, named: boolean): void {
    const taken = this.#inUse.size + this.#spares.size + (named ? Math.min(1, this.#sessions.size) : 0);
    if (this.#closed || this.#spares.size >= this.#sparesWanted || taken >= this.#limits.maxAgents) return;
    const spare = this.#rest(this.#spares, blank, this.#limits.spareMs);
    spare.starting = this.#makeRoom([...this.#sessions])
      .then(() => blank.prepareAsSpare())
      // The command that takes it meets the failure again, and reports it.
      .catch(() => {})
      .finally(() => delete spare.starting);
  }

  /** Ends as many of `candidates` as `maxAgents` needs, from the first. */
  async #makeRoom(candidates: Resting[]): Promise<void> {
    const surplus = (): number => this.#inUse.size + this.#sessions.size + this.#spares.size - this.#limits.maxAgents;
    for (const resting of candidates) if (surplus() > 0) this.#evict(resting);
    while (this.#ending.size > 0 && surplus() + this.#ending.size > 0) await Promise.race(this.#ending);
  }

  #rest(place: Set<Resting>, conversation: KeptConversation, ms: number): Resting {
    const resting: Resting = { conversation, expiry: setTimeout(() => this.#evict(resting), ms) };
    place.add(resting);
    return resting;
  }

  #wake(resting: Resting | undefined): Resting | undefined {
    if (!resting) return undefined;
    clearTimeout(resting.expiry);
    this.#sessions.delete(resting);
    this.#spares.delete(resting);
    return resting;
  }

  #evict(resting: Resting): void {
    this.#wake(resting);
    this.#end(resting.conversation);
  }

  #end(conversation: KeptConversation): void {
    // No command is there to hear that its files could not be cleared up.
    const ending: Promise<unknown> = Promise.allSettled([conversation.close()]).then(() => this.#ending.delete(ending));
    this.#ending.add(ending);
  }

  #vacate(name: string): void {
    this.#inUse.delete(name);
    this.#vacancy.resolve();
    this.#vacancy = Promise.withResolvers();
  }
}
