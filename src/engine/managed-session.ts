import type { Part } from "../core/content.ts";
import { CursorxError } from "../core/errors.ts";
import type { ToolMessage } from "../core/message.ts";
import type { ModelRequest } from "../core/model.ts";
import { tokensOfParts } from "../core/tokens.ts";
import { isUnloadable, stopped } from "../cursor/failures.ts";
import type { Session, SessionRef } from "../cursor/session.ts";
import { abortable } from "../cursor/waiting.ts";
import { CursorProcess } from "./cursor-process.ts";
import type { Engine } from "./engine.ts";
import { digestOfLaunch, type Launch, launchKey } from "./launch.ts";
import { Memory, type Readiness } from "./memory.ts";
import type { PromptPurpose, PromptStart } from "./observer.ts";
import { inlineObstacle } from "./parked-calls.ts";
import type { Idleness, PoolMember, RunningSession, Seat, SeatClaim } from "./pool.ts";
import { checkFallback } from "./spent-models.ts";
import { StoredCopy } from "./stored-copy.ts";
import { type CallRules, ToolLoop, type ToolLoopOptions, type TurnOutcome } from "./tool-loop.ts";

/** Whose session it is, for the journal, `ps` and the pool. */
export interface SessionOwner {
  host: string;
  conversation: string;
  /** The session is only being tried out, so no observer hears of it unless it is prompted. */
  trial?: boolean;
  /**
   * If set, the session takes a waiting spare. `one` then starts another, and `series` as many as a run of
   * conversations needs.
   */
  spares?: "none" | "one" | "series";
}

export interface ConnectOptions extends Partial<SeatClaim> {
  purpose?: PromptPurpose;
  /** The model to apply in place of the launch's own, which is spent. */
  fallback?: ModelRequest;
}

export interface PromptSettings extends Pick<ToolLoopOptions, "retry" | "followsResult" | "keepWatching" | "rules"> {
  purpose: PromptPurpose;
  signal?: AbortSignal;
  /**
   * The caller's reason for this prompt. The reason for a new process, if there was one, is journalled in its place.
   */
  why?: string;
  /** The prompt holds earlier turns, which makes a new session a rebuilt one. */
  recaps?: boolean;
}

type ReopenReason = "evicted" | "restart" | "died" | "stuck" | "toolsChanged" | "launchChanged";

/**
 * One conversation's Cursor session: running in a seat of the pool, stored by Cursor, or nowhere yet. It resumes the
 * session where it can, opens a new one where it must, and knows why. Each conversation has a process of its own,
 * because Cursor's choice of model is process-wide and a session cannot be closed. One `connect` or turn must end
 * before the next begins.
 */
export class ManagedSession implements PoolMember {
  readonly copy: StoredCopy;
  /** A breach of the fence that no user has been told of. It fails every request until the owner clears it. */
  breach: CursorxError | undefined;
  /**
   * What the user's last message has led to: how many calls, for `maxToolCalls`; a digest of each different one; and how
   * many prompts have followed a drop since the last new call.
   */
  readonly tally = { calls: 0, made: new Set<string>(), fruitless: 0 };
  /** The model that stood in for the launch's own at the last `connect`, if one did. */
  fallback: ModelRequest | undefined;
  #seat: Seat | undefined;
  #process: CursorProcess | undefined;
  /** The launch that the session was last readied for. */
  #launch: Launch | undefined;
  #since = 0;
  /** How the process came about, until its first prompt. */
  #arrival: { session: PromptStart["session"]; why?: ReopenReason | "lost" } | undefined;
  #preparing: Promise<unknown> | undefined;
  /** The turn that is being followed, or awaits results. */
  #loop: ToolLoop | undefined;
  /** While the session rests, this gives up its seat to another conversation. */
  #makeWay: (() => void) | undefined;
  /** The eviction that the owner has yet to hear of. It resolves to the outcome of the turn that it ended. */
  #eviction: Promise<TurnOutcome | undefined> | undefined;
  #amend: ((error: CursorxError) => void) | undefined;
  #stop = new AbortController();

  constructor(
    readonly engine: Engine,
    public owner: SessionOwner,
  ) {
    this.copy = new StoredCopy(engine.cursor);
  }

  get memory(): Memory {
    return this.copy.memory;
  }

  /** The driver's session, while its process lives. */
  get live(): Session | undefined {
    return this.#process?.session.alive ? this.#process.session : undefined;
  }

  get launch(): Launch | undefined {
    return this.#launch;
  }

  /** Whether a turn is running, or awaits results. */
  get inTurn(): boolean {
    return this.#loop !== undefined;
  }

  get running(): RunningSession | undefined {
    const { owner, live } = this;
    if (!this.#launch || (!live && !this.#preparing)) return undefined;
    const model = (live ?? this.#launch).model.id;
    const facts = { cwd: this.#launch.cwd, model, pid: live?.pid, since: this.#since, state: this.#state };
    return { id: owner.conversation, host: owner.host, ...facts };
  }

  /** Keeps the session's seat until `rest`. Returns `signal` joined with one that `cursorx stop` aborts. */
  hold(signal?: AbortSignal): AbortSignal {
    this.#makeWay = undefined;
    this.#seat?.withdrawOffer();
    if (this.#stop.signal.aborted) this.#stop = new AbortController();
    return signal ? AbortSignal.any([this.#stop.signal, signal]) : this.#stop.signal;
  }

  /**
   * Offers the seat to the pool. By default, giving it up ends the process, and the next `connect` loads the session.
   */
  rest(makeWay = (): void => this.#beginEviction()): void {
    this.#makeWay = makeWay;
    this.#offerSeat();
  }

  /** Awaits something else that a turn needs. Meanwhile the conversation is listed, and can be stopped. */
  waitFor<T>(launch: Launch, options: ConnectOptions, wait: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const makeWay = this.#makeWay;
    const waiting = this.#prepare(this.#launch ?? launch, options, wait);
    if (makeWay) this.rest(makeWay);
    return waiting;
  }

  /** Readies a session for a prompt, with the launch's model and mode: the running one, the stored one or a new one. */
  connect(asked: Launch, options: ConnectOptions = {}): Promise<Readiness & { live: Session }> {
    this.fallback = options.fallback;
    const launch = { ...asked, model: options.fallback ?? asked.model };
    return this.#prepare(asked, options, async (signal) => {
      await this.#eviction;
      if (!this.#seat) await this.#takeSeat(launch, { ...options, signal });
      const key = await launchKey(launch, this.engine);
      const why = this.#reasonToReopen(launch, key);
      if (!this.#process || why) await this.#open(launch, key, why, signal);
      const { session: live, endpoint } = this.#process!;
      endpoint.tools = launch.tools ?? [];
      await abortable(this.#applyModel(live, launch), signal);
      if (launch.mode) await abortable(live.setMode(launch.mode), signal);
      const resumed = this.copy.runsIn(this.#process);
      const blank = !resumed && this.#arrival !== undefined;
      if (blank) this.#replaceSpare(launch);
      return { live, resumed, blank };
    });
  }

  /** Sends a prompt to the session that `connect` readied. */
  prompt(parts: readonly Part[], { purpose, signal, why, recaps, ...options }: PromptSettings): ToolLoop {
    const process = this.#process!;
    const arrival = this.#arrival;
    const { host, conversation } = this.owner;
    const isNew = arrival?.session === "new" || arrival?.session === "spare";
    const start: PromptStart = {
      host,
      conversation,
      cwd: this.#launch!.cwd,
      model: process.session.model.id,
      effort: process.session.model.effort,
      purpose,
      session: isNew && recaps ? "rebuilt" : (arrival?.session ?? "warm"),
      why: arrival?.why ?? why ?? (!arrival ? "newMessage" : isNew ? "first" : "restart"),
      sentBytes: parts.reduce((sum, part) => sum + Buffer.byteLength(part.type === "text" ? part.text : part.data), 0),
    };
    this.#arrival = undefined;
    this.memory.record.tokens += tokensOfParts(parts);
    const loop = new ToolLoop(this.engine, process, {
      ...options,
      parts,
      start,
      tally: this.tally,
      onReported: (amend) => (this.#amend = amend),
      signal: this.hold(signal),
      onEnd: (end, kept) => this.copy.noteTurn(process, end, kept),
    });
    this.#loop = loop;
    void loop.ended.then(() => this.#offerSeat());
    return loop;
  }

  /** Why these results cannot go to the turn that made their calls, if there is a reason. They must then go by prompt. */
  obstacleToResults(results: readonly ToolMessage[], launch: Launch): string | undefined {
    const turn = this.#loop?.state;
    const running = this.#launch;
    if (turn?.is !== "awaitingTools" || !running) return "overdue";
    const names = ({ tools = [] }: Launch): string => tools.map(({ name }) => name).join("\n");
    if (names(running) !== names(launch) || digestOfLaunch(running) !== digestOfLaunch(launch)) return "launchChanged";
    if (JSON.stringify(running.model) !== JSON.stringify(launch.model)) return "modelChanged";
    return inlineObstacle(turn.calls, results, this.engine.limits.inlineBytes);
  }

  /** Answers the calls of the turn that awaits them. `obstacleToResults` must have found nothing. */
  resume(results: readonly ToolMessage[], rules: CallRules): ToolLoop {
    this.memory.record.tokens += tokensOfParts(results.flatMap(({ content }) => content));
    this.#loop!.resume(results, rules);
    return this.#loop!;
  }

  /** Tells the observers that the last prompt has failed after all, since its answer could not be used. */
  reportUnusable(error: CursorxError): void {
    this.#amend?.(error);
  }

  /** Cancels the turn, if there is one. `endTurn` must follow. */
  cancelTurn(): void {
    this.#loop?.cancel();
  }

  /** Brings the turn to its end, if there is one, and notes what the session keeps of it. */
  async endTurn(): Promise<TurnOutcome | undefined> {
    const evicted = await this.#eviction;
    this.#eviction = undefined;
    return (await this.#finishTurn()) ?? evicted;
  }

  /** Ends the turn in the error `stopped`, and then the process. The next `connect` starts another. */
  async stop(): Promise<void> {
    this.#stop.abort(stopped());
    await this.kill();
  }

  /** Ends the process even if it is in use, or is still starting. */
  async kill(): Promise<void> {
    await Promise.allSettled([this.#preparing]);
    await this.#process?.close();
  }

  /** Ends the process, and gives up its seat. A session in which no turn has completed is deleted. */
  async disconnect(): Promise<void> {
    await Promise.allSettled([this.#preparing, this.#eviction]);
    await this.#leave();
  }

  /** Ends the process, and deletes Cursor's copy. What has run is still told to the next session. */
  async forget(): Promise<void> {
    await this.disconnect();
    await this.copy.delete();
  }

  get #state(): RunningSession["state"] {
    if (!this.live) return this.#seat ? "starting" : "waiting";
    const turn = this.#loop?.state.is ?? "none";
    if (turn === "none") return "idle";
    return turn === "running" ? "answering" : "awaitingTools";
  }

  get #idleness(): Idleness {
    const turn = this.#loop?.state;
    if (turn?.is !== "awaitingTools") return turn?.is === "released" ? "released" : "finished";
    const subagents = this.#launch?.tools?.filter(({ role }) => role === "task").map(({ name }) => name);
    return turn.calls.some(({ name }) => subagents?.includes(name)) ? "awaiting subagent" : "awaiting tool";
  }

  #offerSeat(): void {
    if (this.#makeWay) this.#seat?.offer(this.#idleness, this.#makeWay);
  }

  /** Runs a step on the way to a prompt. The observers may refuse it, and hear if it fails. */
  async #prepare<T>(
    launch: Launch,
    { signal, purpose = "user" }: ConnectOptions,
    step: (signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    const { engine } = this;
    const { host, conversation, trial } = this.owner;
    const origin = { host, conversation, cwd: launch.cwd, model: launch.model.id, purpose };
    engine.onSession?.();
    if (!trial && (!this.live || this.#arrival)) for (const observer of engine.observers) observer.admit?.(origin);
    const giveUp = this.hold(signal);
    this.#launch = launch;
    if (!this.live) this.#since = Date.now();
    engine.pool.members.add(this);
    try {
      const preparing = step(giveUp);
      this.#preparing = preparing;
      return await preparing;
    } catch (thrown) {
      const error = CursorxError.from(giveUp.reason instanceof CursorxError ? giveUp.reason : thrown);
      if (error.code !== "cancelled" && !trial) engine.refused(origin, error);
      throw error;
    } finally {
      this.#preparing = undefined;
      if (!this.#process) this.#leaveSeat();
    }
  }

  /** Waits for a seat. A conversation that has no session yet takes a spare's, with its process. */
  async #takeSeat(launch: Launch, claim: SeatClaim): Promise<void> {
    const { pool, spares } = this.engine;
    const spare = this.owner.spares && !this.copy.ref ? spares.take(launch, claim) : undefined;
    this.#seat = spare?.seat ?? (await pool.acquire(claim));
    // An eviction that ended meanwhile has taken this session out of the members.
    pool.members.add(this);
    this.#process = await spare?.process;
    if (this.#process) this.#arrival = { session: "spare" };
  }

  /** Applies the launch's model. If the account lacks it, a spare that was taken is left to the next conversation. */
  async #applyModel(live: Session, launch: Launch): Promise<void> {
    try {
      await live.setModel(launch.model);
      if (this.#arrival) for (const id of this.engine.settings.fallbackModels) await checkFallback(live, id);
    } catch (thrown) {
      if (this.#arrival?.session === "spare" && CursorxError.from(thrown).code === "model_unavailable") {
        this.engine.spares.giveBack(launch, this.owner.host, this.#seat!, this.#process!);
        this.#seat = this.#process = this.#arrival = undefined;
      }
      throw thrown;
    }
  }

  #replaceSpare(launch: Launch): void {
    const { host, spares } = this.owner;
    if (spares === "series") void this.engine.spares.keep(launch, host, { series: true });
    else if (spares === "one") this.engine.spares.keepSoon(launch, host, () => this.running !== undefined);
  }

  #reasonToReopen({ tools = [] }: Launch, key: string): ReopenReason | undefined {
    const process = this.#process;
    if (this.copy.stuck && (!process || this.copy.runsIn(process))) return "stuck";
    if (!process) return this.copy.absence;
    if (!process.session.alive || process.mustRestart) return "died";
    if (!process.canServe(tools)) return "toolsChanged";
    return process.key === key ? undefined : "launchChanged";
  }

  async #open(launch: Launch, key: string, reason: ReopenReason | undefined, signal: AbortSignal): Promise<void> {
    // Replacing a process that had no prompt, such as a spare, is not worth a reason in the journal.
    const why = this.#arrival ? this.#arrival.why : reason;
    await this.#dropProcess();
    this.#since = Date.now();
    const start = (resume?: SessionRef): Promise<CursorProcess> =>
      CursorProcess.start(this.engine, launch, key, { resume, signal });
    const loads = this.copy.ref !== undefined && !this.copy.stuck;
    try {
      if (loads) {
        this.#process = await start(this.copy.ref);
        this.#arrival = { session: "loaded", why };
        return;
      }
    } catch (error) {
      if (!isUnloadable(error)) throw error;
    }
    this.#process = await start();
    this.#arrival = { session: this.copy.ref ? "rebuilt" : "new", why: loads ? "lost" : why };
  }

  /** Ends the turn. A session in which a denied tool ran knows what it must not, and is deleted. */
  async #finishTurn(): Promise<TurnOutcome | undefined> {
    const outcome = await this.#loop?.finish();
    this.#loop = undefined;
    if (outcome) this.memory.noteOutcome(outcome);
    const breach = this.#process?.session.breach;
    if (breach) {
      this.breach = breach;
      await this.#leave();
      await this.copy.delete();
      this.copy.restore();
    }
    return outcome;
  }

  #beginEviction(): void {
    this.#eviction = this.#evict();
  }

  /** Gives up the seat. A turn that awaits results is released first, so that Cursor keeps it. */
  async #evict(): Promise<TurnOutcome | undefined> {
    // Only clearing up can fail here, and the pruning of old profiles makes up for that.
    const outcome = await this.#finishTurn().catch(() => undefined);
    await this.#leave().catch(() => {});
    this.copy.absence = "evicted";
    return outcome;
  }

  async #leave(): Promise<void> {
    this.#makeWay = undefined;
    this.#seat?.startLeaving();
    await this.#dropProcess().finally(() => this.#leaveSeat());
  }

  #leaveSeat(): void {
    this.engine.pool.members.delete(this);
    this.#seat?.leave();
    this.#seat = undefined;
  }

  async #dropProcess(): Promise<void> {
    const process = this.#process;
    await process?.close();
    await this.#loop?.ended;
    const unused = process && !this.copy.runsIn(process);
    this.#process = this.#arrival = this.#loop = undefined;
    if (unused) await process.discard();
  }
}
