import { join } from "node:path";
import { CursorxError } from "../core/errors.ts";
import type { Turn } from "../core/events.ts";
import { type Env, foldersOf } from "../core/folders.ts";
import { effectiveCredentials } from "../cursor/credentials.ts";
import type { Cursor } from "../cursor/session.ts";
import { Conversation } from "./conversation.ts";
import { Inquiry } from "./inquiry.ts";
import { Launcher } from "./launcher.ts";
import { type BridgeLimits, DEFAULT_LIMITS } from "./limits.ts";
import { Pool } from "./pool.ts";
import { Reply } from "./reply.ts";
import type { ChatRequest } from "./request.ts";
import type { Facilities } from "./residence.ts";
import { Shelf } from "./shelf.ts";
import { Spare } from "./spare.ts";

export interface BridgeOptions {
  cursor: Cursor;
  env: Env;
  maxAgents: number;
  idleMinutes: number;
  limits?: Partial<BridgeLimits>;
}

/**
 * Presents Cursor, a stateful agent, as the stateless model that hosts expect. The host's history is
 * the truth, and a Cursor session is a cache of it.
 */
export class Bridge {
  readonly #env: Env;
  readonly #facilities: Facilities;
  readonly #conversations = new Set<Conversation>();
  #closed = false;

  constructor({ cursor, env, maxAgents, idleMinutes, ...options }: BridgeOptions) {
    const limits = { ...DEFAULT_LIMITS, ...options.limits };
    const pool = new Pool({ ...limits, size: maxAgents, idleMs: idleMinutes * 60_000 });
    const launcher = new Launcher(cursor, limits);
    const spare = new Spare(cursor, launcher, pool, limits.spareDelayMs);
    const shelf = new Shelf(join(foldersOf(env).state, "conversations"), cursor, limits.shelfSize);
    this.#env = env;
    this.#facilities = { cursor, launcher, pool, spare, shelf, limits, breaches: new Map() };
  }

  /**
   * Answers one request. A good reply ends in `usage` and then `done`; with `tool_calls`, its
   * `host_call` events come just before those two. An abort ends it at once, and cancels Cursor's turn.
   */
  respond(request: ChatRequest, signal?: AbortSignal): Turn {
    const reply = new Reply();
    const abandon = (): void => reply.abandon();
    if (signal?.aborted) abandon();
    signal?.addEventListener("abort", abandon);
    void this.#dispatch(request, reply)
      .catch((error: unknown) => reply.end({ type: "error", error: CursorxError.from(error) }))
      .finally(() => signal?.removeEventListener("abort", abandon));
    return reply.events;
  }

  /** Tells the bridge that the host will send no results for the calls that this session has open. */
  abandon(hostSession: string): void {
    for (const conversation of this.#conversations) conversation.abandon(hostSession);
  }

  /** Ends every process and the MCP endpoint. Sessions stay on disk, for the next bridge to load. */
  async close(): Promise<void> {
    this.#closed = true;
    const { spare, launcher } = this.#facilities;
    await Promise.all([spare.close(), ...this.#conversations.values().map((conversation) => conversation.close())]);
    await launcher.close();
  }

  async #dispatch(request: ChatRequest, reply: Reply): Promise<void> {
    // The shelf outlives this process, and the next may have another key in its environment.
    const inquiry = new Inquiry({ ...request, credentials: effectiveCredentials(this.#env, request.credentials) });
    let conversation = this.#bestFit(inquiry);
    while (conversation?.busy) {
      await conversation.busy;
      conversation = this.#bestFit(inquiry);
    }
    if (this.#closed || reply.signal.aborted) return reply.abandon();
    conversation ??= this.#begin(inquiry);
    conversation.answer(inquiry, reply);
    await conversation.busy;
  }

  #bestFit(inquiry: Inquiry): Conversation | undefined {
    let [best, bestFit]: [Conversation | undefined, number] = [undefined, 0];
    for (const conversation of this.#conversations) {
      const fit = conversation.fit(inquiry);
      if (fit > bestFit) [best, bestFit] = [conversation, fit];
    }
    return best;
  }

  #begin(inquiry: Inquiry): Conversation {
    const conversation = new Conversation(
      this.#facilities,
      inquiry,
      () => void this.#conversations.delete(conversation),
    );
    this.#conversations.add(conversation);
    return conversation;
  }
}
