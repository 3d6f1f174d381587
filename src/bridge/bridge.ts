import { addAbortListener } from "node:events";
import { join } from "node:path";
import { CursorxError, type ErrorCode } from "../core/errors.ts";
import type { Turn, TurnEnd } from "../core/events.ts";
import { foldersOf } from "../core/folders.ts";
import { effectiveCredentials } from "../cursor/credentials.ts";
import type { Engine } from "../engine/engine.ts";
import { HostConversation } from "./conversation.ts";
import { bestMatch, differences, type KnownConversation, supersedes } from "./match.ts";
import { createHostLaunch, PreparedRequest } from "./prepared-request.ts";
import type { ChatRequest, HostSetup } from "./request.ts";
import { HostResponse } from "./response.ts";
import { SessionIndex } from "./session-index.ts";

const FAILURES_KEPT = 256;

/**
 * Presents Cursor, a stateful agent, as the stateless model that hosts expect. The host's history is
 * the truth, and a Cursor session is a cache of it.
 */
export class Bridge {
  readonly #index: SessionIndex;
  readonly #conversations = new Set<HostConversation>();
  /** Breaches of the fence that outlasted their conversations unreported, by scope. */
  readonly #breaches = new Map<string, CursorxError>();
  /** How the latest requests failed after some output, by conversation or digest. */
  readonly #failures = new Map<string, ErrorCode>();
  #closed = false;

  constructor(private readonly engine: Engine) {
    const folder = join(foldersOf(engine.env).state, "conversations");
    this.#index = new SessionIndex(folder, engine.cursor, engine.limits.indexSize);
  }

  /**
   * Answers one request. A good response ends in `usage` and then `done`; with `tool_calls`, its
   * `host_call` events come just before those two. An abort ends it at once, and cancels Cursor's turn.
   * `onWait` is told if the request has to wait for a process. A failed prompt is never sent again: hosts do that.
   */
  respond(chat: ChatRequest, signal?: AbortSignal, onWait?: (notice: string) => void): Turn {
    const request = new PreparedRequest(this.#withCredentials(chat));
    const response = new HostResponse(request, onWait);
    this.#dispatch(request, response, signal).catch((error: unknown) =>
      response.end({ type: "error", error: CursorxError.from(error) }),
    );
    return response.events;
  }

  /** Starts Cursor ahead of a host's first message. It sends no prompt, and leaves any failure for a request to meet. */
  warm(setup: HostSetup, { offersTools = !setup.builtIns } = {}): void {
    const launch = createHostLaunch(this.#withCredentials(setup), offersTools ? [] : undefined);
    if (!this.#closed) void this.engine.spares.keep(launch, setup.host ?? "proxy");
  }

  /** Tells the bridge that the host will send no results for the calls that this session has open. */
  abandon(hostSession: string): void {
    for (const conversation of this.#conversations)
      if (conversation.known.hostSession === hostSession) conversation.abandon();
  }

  /** Ends every process. Sessions stay on disk, for the next bridge to load. */
  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all([
      this.engine.spares.clear(),
      ...this.#conversations.values().map((conversation) => conversation.close()),
    ]);
  }

  async #dispatch(request: PreparedRequest, response: HostResponse, signal: AbortSignal | undefined): Promise<void> {
    using _ = signal && addAbortListener(signal, () => response.abandon());
    const running = (await this.#belongsInIndex(request)) ? [] : this.#conversations;
    let found = bestMatch(running, request);
    while (found.same?.busy) {
      await found.same.busy;
      found = bestMatch(running, request);
    }
    if (this.#closed || signal?.aborted || response.signal.aborted) return response.abandon();
    const breach = request.chat.kind === "turn" && this.#breaches.get(request.digests.scope);
    if (breach && this.#breaches.delete(request.digests.scope)) throw breach;
    const conversation = found.same ?? this.#begin(request, found.edited);
    conversation.answer(request, response, (end) =>
      response.hasOutput || end.type === "done" ? this.#finalIfRepeated(end, request) : end,
    );
    await conversation.busy;
  }

  /**
   * Whether the request's own conversation rests in the index. A request without an id can also fit a running
   * conversation that only looks alike.
   */
  async #belongsInIndex(request: PreparedRequest): Promise<boolean> {
    const same = request.chat.hostSession === undefined && bestMatch(this.#conversations, request).same;
    if (!same || differences(same.known, request) === 0) return false;
    const stored = await this.#index.findCandidates(request);
    return bestMatch<{ known: KnownConversation }>([same, ...stored], request).same !== same;
  }

  #begin(request: PreparedRequest, edited?: HostConversation): HostConversation {
    if (edited && supersedes(request, edited.known)) void edited.close();
    const conversation = new HostConversation(request, edited?.id, this.engine, this.#index, (breach) => {
      this.#conversations.delete(conversation);
      if (breach) this.#breaches.set(request.digests.scope, breach);
    });
    this.#conversations.add(conversation);
    return conversation;
  }

  /**
   * Makes a failure final when it comes twice, since a host retries for as long as it may, and each try costs a prompt.
   * A host may add to the history as it retries, so under an id any next request counts as the retry.
   */
  #finalIfRepeated(end: TurnEnd, { chat, digests }: PreparedRequest): TurnEnd {
    const id = chat.kind === "turn" && chat.hostSession ? `${digests.scope} ${chat.hostSession}` : undefined;
    const keys = id ? [digests.whole, id] : [digests.whole];
    const before = keys.map((key) => this.#failures.get(key));
    for (const key of keys) this.#failures.delete(key);
    if (end.type === "done") return end;
    const { code, message, hint } = end.error;
    const final = before.includes(code);
    // The host stops at a final failure, so whatever else comes under its id is a new message.
    for (const key of final ? [digests.whole] : keys) this.#failures.set(key, code);
    while (this.#failures.size > FAILURES_KEPT) this.#failures.delete(this.#failures.keys().next().value!);
    return final ? { type: "error", error: new CursorxError(code, message, { hint }) } : end;
  }

  /** Adds the credentials that are in force, since the index outlives this process and the next may have other ones. */
  #withCredentials<T extends HostSetup>(setup: T): T {
    return { ...setup, credentials: effectiveCredentials(this.engine.env, setup.credentials) };
  }
}
