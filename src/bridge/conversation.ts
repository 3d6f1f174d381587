import type { CursorxError } from "../core/errors.ts";
import type { TurnEnd } from "../core/events.ts";
import { isSealed, type Policy } from "../cursor/session.ts";
import { deliver } from "../engine/deliver.ts";
import type { Engine } from "../engine/engine.ts";
import type { Launch } from "../engine/launch.ts";
import { ManagedSession } from "../engine/managed-session.ts";
import { Memory } from "../engine/memory.ts";
import type { PromptPurpose } from "../engine/observer.ts";
import { failedWith, isAnswered, toTurnEnd } from "../engine/prompt.ts";
import type { Briefing, Request } from "../engine/request.ts";
import {
  align,
  findDroppedCalls,
  type KnownConversation,
  NOTHING_SEEN,
  type Seen,
  seenAfterReply,
  seenAfterRequest,
} from "./match.ts";
import type { PreparedRequest } from "./prepared-request.ts";
import type { ChatRequest } from "./request.ts";
import type { HostResponse } from "./response.ts";
import { type Route, route, type SentResponse } from "./route.ts";
import type { SessionIndex } from "./session-index.ts";

/** What a conversation is doing. `over` never rejects. Cursor's turn has its own state, since it can outlast a request. */
type RequestState =
  | { is: "none" }
  | { is: "answering"; digest: string; response: HostResponse; over: Promise<void> }
  | { is: "closing"; over: Promise<void> }
  | { is: "retired" };

/**
 * One conversation of a host. It answers one request at a time and rests in between, with an entry in the index, until
 * it is retired. Its Cursor session is a cache of the host's history.
 */
export class HostConversation {
  readonly #session: ManagedSession;
  readonly #scope: string;
  readonly #hostSession: string | undefined;
  #lifetime: "oneRequest" | "oneProcess" | "stored";
  #seen: Seen = NOTHING_SEEN;
  /** Why the conversation has no session yet. It is unset once there is one. */
  #origin: "first" | "edited" | undefined;
  #request: RequestState = { is: "none" };
  #lastSent: string | undefined;
  #briefing: Briefing | undefined;
  #answered: SentResponse | undefined;
  /** The name of the conversation's entry in the index, while it rests there. */
  #indexed: Promise<string | undefined> | undefined;

  /** `editedId` names the conversation whose history the first request has changed. */
  constructor(
    { chat, digests }: PreparedRequest,
    editedId: string | undefined,
    engine: Engine,
    private readonly index: SessionIndex,
    /** Called at the conversation's end, with any breach of the fence that no host has been told of. */
    private readonly onRetired: (breach: CursorxError | undefined) => void,
  ) {
    this.#scope = digests.scope;
    this.#hostSession = chat.hostSession;
    this.#lifetime = chat.kind !== "turn" ? "oneRequest" : chat.ephemeral ? "oneProcess" : "stored";
    this.#origin = editedId ? "edited" : "first";
    this.#session = new ManagedSession(engine, {
      host: chat.host ?? "proxy",
      conversation: chat.hostSession ?? editedId ?? crypto.randomUUID().slice(0, 8),
      // A title must not take the spare from the first turn, which is sent beside it.
      spares: chat.kind === "turn" ? "one" : undefined,
    });
  }

  /** The conversation's name in the journal and in `ps`. */
  get id(): string {
    return this.#session.owner.conversation;
  }

  get known(): KnownConversation {
    const request = this.#request;
    return {
      scope: this.#lifetime === "oneRequest" ? undefined : this.#scope,
      hostSession: this.#hostSession,
      seen: this.#seen,
      memory: this.#session.memory.record,
      answering:
        request.is === "answering" ? { digest: request.digest, hostListens: request.response.open } : undefined,
      answered: this.#answered,
    };
  }

  /** Resolves when the conversation can take a request again. It is `undefined` if it can now. */
  get busy(): Promise<void> | undefined {
    return "over" in this.#request ? this.#request.over : undefined;
  }

  /** Answers a request, and passes its ending through `review`. The conversation must not be `busy`. */
  answer(request: PreparedRequest, response: HostResponse, review: (end: TurnEnd) => TurnEnd): void {
    const over = this.#occupy(async () => {
      const end = await this.#respond(request, response).catch(toTurnEnd);
      // Hosts do not show the failure of a side request.
      const reachesUser = request.chat.kind === "turn" && !response.signal.aborted;
      if (reachesUser && failedWith(end, "fence_breached")) this.#session.breach = undefined;
      response.end(review(end), this.#session.memory.record.tokens);
      await this.#rest();
    });
    this.#request = { is: "answering", digest: request.digests.whole, response, over };
  }

  /** Gives up the open calls, which the host will not answer. The process stays for the user's next message. */
  abandon(): void {
    if (this.#request.is !== "none" || !this.#session.inTurn) return;
    this.#session.cancelTurn();
    this.#answered = undefined;
    this.#request = { is: "closing", over: this.#occupy(() => this.#session.endTurn().then(() => this.#rest())) };
  }

  /** Cancels the turn and ends the process. The session can still be loaded later. */
  async close(): Promise<void> {
    if (this.#request.is === "answering") this.#request.response.abandon();
    this.#session.cancelTurn();
    if (this.busy) await Promise.all([this.#session.kill(), this.busy]);
    if (this.#request.is === "none") this.#evict();
    await this.busy;
  }

  async #respond(asked: PreparedRequest, response: HostResponse): Promise<TurnEnd> {
    const session = this.#session;
    await this.#claim(asked);
    const droppedCalls = findDroppedCalls(this.known, asked);
    // Aligning may renumber what the session knows, and the conversation keeps those numbers from here on.
    const [known, request] = align(this.known, asked);
    this.#seen = known.seen;
    Object.assign(session.memory.record, known.memory);
    const state = { ...known, origin: this.#origin, lastSent: this.#lastSent, answered: this.#answered };
    const chosen = route(state, request);
    if (chosen.via === "repeat") return response.repeat(chosen.response);

    this.#answered = undefined;
    if (chosen.via === "new") this.#seen = NOTHING_SEEN;
    const delivered = await deliver(session, { ...this.#toEngine(request, chosen, response), droppedCalls }, response);
    const end = response.settle(delivered);
    const { message, model, signal } = response;
    // The host goes on from the summary, with a history that this session does not hold.
    if (request.chat.kind === "summary" && isAnswered(end)) this.#lifetime = "oneRequest";
    if (session.inTurn) session.memory.record.emptySearches = response.takeEmptySearches();
    // The response is kept for a host that sends its request again, unless it showed a search, which a copy would lack.
    if (model && isAnswered(end) && !(request.chat.webSearch && response.searched)) {
      // Asking a second time is how a user gets another answer, but never how tools get run again.
      const lasts = signal.aborted || message.calls.length > 0 || request.history.endsInToolRound;
      const validUntil = lasts ? Infinity : performance.now();
      this.#answered = { digest: request.digests.whole, validUntil, message, model, end };
    }
    return end;
  }

  #toEngine(
    request: PreparedRequest,
    { via, why }: Exclude<Route, { via: "repeat" }>,
    response: HostResponse,
  ): Request {
    const { chat, launch, briefing, history, digests, servesCall } = request;
    const { instructions, toolChoice, singleCall, json } = chat;
    const running = chat.kind === "summary" && via === "session" ? this.#session.launch : undefined;
    return {
      launch,
      instructions,
      briefing,
      history,
      toolChoice,
      singleCall,
      json,
      servesCall,
      why,
      subagent: chat.subagent && !servesCall,
      ...(running && { ...withoutTools(running, launch), briefing: this.#briefing! }),
      purpose: why === "resent" && chat.kind === "turn" ? "retry" : choosePurpose(chat),
      startsOver: via === "new",
      retriedBy: "host",
      changesSince: (earlier) => diffInstructions(earlier, instructions),
      onSending: () => {
        this.#seen = seenAfterRequest(this.#seen, request);
        this.#origin = undefined;
        this.#lastSent = digests.whole;
        if (!running) this.#briefing = briefing;
      },
      record: (end) => {
        const { reply, whole } = response.keptByHost(end);
        this.#seen = seenAfterReply(this.#seen, history, reply);
        return { length: this.#seen.marks.length, whole, countedTokens: response.countedTokens };
      },
    };
  }

  /** Leaves the index. A conversation without a session then takes the stored one that best fits this history. */
  async #claim(request: PreparedRequest): Promise<void> {
    await this.#leaveIndex();
    const summarises = request.chat.kind === "summary" && !request.chat.ephemeral;
    if (!this.#origin || (this.#lifetime !== "stored" && !summarises)) return;
    const { entry, why } = await this.index.take(request);
    if (entry) {
      this.#origin = undefined;
      this.#lifetime = "stored";
      this.#seen = entry.seen;
      this.#session.owner.conversation = this.#hostSession ?? entry.id;
      const { ref, failures } = entry;
      this.#session.copy.restore({ ref, failures, memory: new Memory(entry.memory), absence: why });
    } else if (why === "edited") this.#origin = why;
  }

  /** Retires the conversation, unless another request could use its process. */
  async #rest(): Promise<void> {
    const session = this.#session;
    if (this.#lifetime === "oneRequest" || !session.live || this.#seen.marks.length === 0) await this.#retire();
    else if (!session.inTurn) this.#enterIndex();
  }

  #evict(): void {
    this.#request = { is: "closing", over: this.#occupy(() => this.#retire()) };
  }

  /** Releases a turn that awaits the host, so that Cursor keeps it, and then ends the process. */
  async #retire(): Promise<void> {
    const session = this.#session;
    try {
      await session.endTurn();
      if (session.breach) await this.#leaveIndex();
      if (this.#lifetime !== "stored") return await session.forget();
      this.#enterIndex();
      const [name] = await Promise.all([this.#indexed, session.disconnect()]);
      await this.index.retire(name);
    } finally {
      this.#request = { is: "retired" };
      this.onRetired(session.breach);
    }
  }

  /** Holds the seat during `task`, and offers it to the pool afterwards. */
  async #occupy(task: () => Promise<void>): Promise<void> {
    this.#session.hold();
    // Only clearing up can fail here, and the pruning of old profiles makes up for that.
    await task().catch(() => {});
    if (this.#request.is === "retired") return;
    this.#request = { is: "none" };
    this.#session.rest(() => this.#evict());
  }

  /** Writes an entry to the index with what the session knows, so that it outlasts even a kill of cursorx. */
  #enterIndex(): void {
    const { ref, failures, memory } = this.#session.copy;
    if (this.#lifetime !== "stored" || (!ref && memory.record.alreadyRun.length === 0)) return;
    const names = { scope: this.#scope, hostSession: this.#hostSession, id: this.id };
    this.#indexed ??= this.index.put(
      { ...names, ref, failures, seen: this.#seen, memory: memory.record },
      this.#session.engine.settings.idleMinutes * 60_000,
    );
  }

  /** Takes the conversation's entry out of the index. If another cursorx took it first, that one has the session. */
  async #leaveIndex(): Promise<void> {
    const name = await this.#indexed;
    this.#indexed = undefined;
    if (name === undefined || this.index.claim(name)) return;
    await this.#session.disconnect();
    this.#session.copy.restore();
    this.#seen = NOTHING_SEEN;
    this.#origin = "first";
  }
}

function choosePurpose({ kind, purpose, subagent }: ChatRequest): PromptPurpose {
  return kind === "title" || kind === "summary" ? kind : (purpose ?? (subagent ? "subagent" : "user"));
}

/**
 * Has a running session write a summary, with every tool refused. The host's tools stay listed, since another list
 * would cost a new process. Cursor's own tools edit without asking, so they are fenced even at that cost.
 */
function withoutTools(running: Launch, { model }: Launch): Pick<Request, "launch" | "toolChoice"> {
  const fenced = new Set([...running.policy.fenced, "shell", "write"] as const);
  const policy: Policy = isSealed(running.policy)
    ? running.policy
    : { ...running.policy, fenced: [...fenced], approve: "none", userServers: false };
  return { launch: { ...running, model, policy }, toolChoice: { allowed: [] } };
}

/** A diff whose only context is the start of the line before each insertion. */
function diffInstructions(before: string, after: string): string {
  const lines = Bun.diff.createPatch(`${before}\n`, `${after}\n`).split("\n");
  return lines
    .flatMap((line, index) => {
      if (/^[-+]/.test(line)) return line;
      const precedesInsertion = line[0] === " " && lines[index + 1]?.[0] === "+";
      return precedesInsertion ? line.slice(0, 80) : [];
    })
    .join("\n");
}
