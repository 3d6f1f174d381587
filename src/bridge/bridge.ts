import { addAbortListener } from "node:events";
import { join } from "node:path";
import { CursorxError } from "../core/errors.ts";
import type { Turn } from "../core/events.ts";
import { foldersOf } from "../core/folders.ts";
import { effectiveCredentials } from "../cursor/credentials.ts";
import { Engine, type EngineOptions } from "../engine/engine.ts";
import { HostConversation } from "./conversation.ts";
import { type BridgeLimits, DEFAULT_LIMITS } from "./limits.ts";
import { bestMatch } from "./match.ts";
import { Pool } from "./pool.ts";
import { PreparedRequest } from "./prepared-request.ts";
import type { ChatRequest } from "./request.ts";
import { HostResponse } from "./response.ts";
import { SessionIndex } from "./session-index.ts";
import { Spare } from "./spare.ts";

export type BridgeOptions = ({ engine: Engine } | EngineOptions) & {
  maxAgents: number;
  idleMinutes: number;
  limits?: Partial<BridgeLimits>;
};

/**
 * Presents Cursor, a stateful agent, as the stateless model that hosts expect. The host's history is
 * the truth, and a Cursor session is a cache of it.
 */
export class Bridge {
  readonly #engine: Engine;
  readonly #pool: Pool;
  readonly #spare: Spare;
  readonly #index: SessionIndex;
  readonly #conversations = new Set<HostConversation>();
  /** Breaches of the fence that outlasted their conversations unreported, by scope. */
  readonly #breaches = new Map<string, CursorxError>();
  #closed = false;

  constructor(options: BridgeOptions) {
    const engine = "engine" in options ? options.engine : new Engine(options);
    const limits = { ...DEFAULT_LIMITS, ...options.limits };
    this.#engine = engine;
    this.#pool = new Pool({ ...limits, size: options.maxAgents, idleMs: options.idleMinutes * 60_000 });
    this.#spare = new Spare(engine, this.#pool, limits.spareDelayMs);
    this.#index = new SessionIndex(join(foldersOf(engine.env).state, "conversations"), engine.cursor, limits.shelfSize);
  }

  /**
   * Answers one request. A good response ends in `usage` and then `done`; with `tool_calls`, its
   * `host_call` events come just before those two. An abort ends it at once, and cancels Cursor's turn.
   */
  respond(chat: ChatRequest, signal?: AbortSignal): Turn {
    const response = new HostResponse();
    this.#dispatch(chat, response, signal).catch((error: unknown) =>
      response.end({ type: "error", error: CursorxError.from(error) }),
    );
    return response.events;
  }

  /** Tells the bridge that the host will send no results for the calls that this session has open. */
  abandon(hostSession: string): void {
    for (const conversation of this.#conversations) conversation.abandon(hostSession);
  }

  /** Ends every process. Sessions stay on disk, for the next bridge to load. */
  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all([
      this.#spare.close(),
      ...this.#conversations.values().map((conversation) => conversation.close()),
    ]);
  }

  async #dispatch(chat: ChatRequest, response: HostResponse, signal: AbortSignal | undefined): Promise<void> {
    using _ = signal && addAbortListener(signal, () => response.abandon());
    // The index outlives this process, and the next may have another key in its environment.
    const request = new PreparedRequest({
      ...chat,
      credentials: effectiveCredentials(this.#engine.env, chat.credentials),
    });
    let conversation = bestMatch(this.#conversations, request);
    while (conversation?.busy) {
      await conversation.busy;
      conversation = bestMatch(this.#conversations, request);
    }
    if (this.#closed || signal?.aborted || response.signal.aborted) return response.abandon();
    const breach = chat.kind === "turn" && this.#breaches.get(request.digests.scope);
    if (breach && this.#breaches.delete(request.digests.scope)) throw breach;
    conversation ??= this.#begin(request);
    conversation.answer(request, response);
    await conversation.busy;
  }

  #begin(request: PreparedRequest): HostConversation {
    const conversation = new HostConversation(request, this.#engine, this.#pool, this.#spare, this.#index, (breach) => {
      this.#conversations.delete(conversation);
      if (breach) this.#breaches.set(request.digests.scope, breach);
    });
    this.#conversations.add(conversation);
    return conversation;
  }
}
