import type { Conversation } from "../agent/conversation.ts";
import { type AgentEnd, toAgentEnd } from "../agent/events.ts";
import { openConversation } from "../agent/open-conversation.ts";
import { SessionStore } from "../agent/session-store.ts";
import { Channel, type Listing, listings } from "../control/channel.ts";
import type { Link, Methods } from "../control/link.ts";
import { type Controllable, controlMethods, type RunningEntry, survey } from "../control/requests.ts";
import { isEnd } from "../core/events.ts";
import { withTimeLimit } from "../core/time-limit.ts";
import { stopped } from "../cursor/failures.ts";
import { abortable } from "../cursor/waiting.ts";
import type { Engine } from "../engine/engine.ts";
import type { SessionOwner } from "../engine/managed-session.ts";
import type { RpcCall } from "../wire/json-rpc.ts";
import { KEY_PREFIX, type OpenParams, type TurnParams, type TurnProgress } from "./protocol.ts";

export interface KeeperOptions {
  key: string;
  cwd: string;
  engine: Engine;
  /** Whether its commands save their sessions. */
  save: boolean;
}

/** A command's turn. */
interface Job {
  call: RpcCall;
  /** The conversation that the command would have without a keeper. It names the session and the choices. */
  cold: Conversation;
  since: number;
  stopper: AbortController;
  over: PromiseWithResolvers<void>;
}

/** How long a keeper that is leaving waits for its commands to take their last event. */
const FAREWELL_MS = 2000;
/** After this long without a command, a batch of them is taken to be over. */
const BATCH_GAP_MS = 3000;
const MAX_IDLE_KEEPERS = 4;
const WAITING: TurnProgress = { type: "waiting" };

/**
 * The background cursorx of `--warm`: it runs the turns of one-shots, and holds their conversations open between
 * them. The engine's pool decides how many of those keep a process, and for how long.
 */
export class Keeper implements Controllable {
  readonly #store: SessionStore;
  readonly #channel: Channel;
  readonly #id = `keeper-${process.pid}`;
  readonly #since = Date.now();
  /** One for each command that is connected, or whose turn is still ending. */
  readonly #commands = new Set<Promise<unknown>>();
  readonly #jobs = new Set<Job>();
  /** By the session's name: the job whose turn it is, and the conversations that no job is using. */
  readonly #working = new Map<string, Job>();
  readonly #resting = new Map<string, Conversation>();
  readonly #left = Promise.withResolvers<void>();
  #departure: Promise<string[]> | undefined;
  #idle: { since: number; timer: Timer } | undefined;
  #expectsMore = false;
  /** The commands of this batch run side by side, as under `parallel`. */
  #sideBySide = false;

  constructor(private readonly options: KeeperOptions) {
    this.#store = new SessionStore(options.engine.env);
    this.#channel = new Channel(options.engine.env, (caller) => this.#serve(caller), options.key);
  }

  /** Serves until it leaves. */
  async run(): Promise<void> {
    // Other keepers may mean a loop in which each command differs and gets its own, where a spare would go unused.
    this.#expectsMore = (await this.#listKeepers()).length === 0;
    this.#becomeIdle();
    await this.#channel.announce();
    await this.#left.promise;
  }

  running(): RunningEntry[] {
    const { cwd, engine } = this.options;
    const waiting = [...this.#jobs]
      .filter((job) => this.#working.get(job.cold.id) !== job)
      .map(({ cold, since }): RunningEntry => {
        return { id: cold.id, host: "repl", cwd, model: cold.choices.model, state: "waiting", since };
      });
    const state = this.#idle ? "idle" : "answering";
    return [{ id: this.#id, host: "keeper", cwd, state, since: this.#since }, ...engine.running(), ...waiting];
  }

  /** Without an id, or with the keeper's own, it leaves. */
  stop(id?: string): Promise<string[]> {
    if (id !== undefined && id !== this.#id) return this.#stopSessions(id);
    return (this.#departure ??= this.#leave());
  }

  #serve(caller: Link): Methods {
    return {
      ...controlMethods(this),
      // Hung up on, the command looks for another keeper.
      open: (params: OpenParams) => (this.#departure ? caller[Symbol.dispose]() : this.#open(params, caller)),
      // Other keepers ask these two. While a command runs there is no time, and the keeper stays.
      idleSince: () => ({ since: this.#idle?.since }),
      retire: () => {
        if (this.#idle) void this.stop();
      },
    };
  }

  async #open({ spec, session }: OpenParams, command: Link): Promise<string> {
    let job: Job | undefined;
    const spares = this.#chooseSpares(session);
    void this.#whileBusy(command.closed.then(() => job?.over.promise));
    // A conversation outlives the command that opened it, so a wait is told to whichever uses it then.
    const onWait = (): void => void this.#working.get(cold.id)?.call.progress(WAITING);
    const context = { spec, engine: this.options.engine, store: this.#store };
    const cold: Conversation = await openConversation(context, session, { onWait, spares });
    command.methods.turn = (params: TurnParams, call) => {
      job = { call, cold, since: Date.now(), stopper: new AbortController(), over: Promise.withResolvers() };
      return this.#answer(job, params);
    };
    return cold.id;
  }

  /**
   * Decides how many spares a command that has just come is to start. Commands that run side by side hide each other's
   * starts and get none, since a spare that is left at the end was started in vain.
   */
  #chooseSpares(session: string | undefined): SessionOwner["spares"] {
    if (this.#idle && Date.now() - this.#idle.since > BATCH_GAP_MS) this.#sideBySide = false;
    this.#sideBySide ||= this.#jobs.size > 0;
    const expectsMore = this.#expectsMore;
    this.#expectsMore = true;
    if (!expectsMore || this.#sideBySide) return "none";
    // A command that names its session is likely to come back to it, and one that does not to begin another.
    return session === undefined ? "series" : "one";
  }

  /** Gives the last event only once the session is free, so that the next command need not wait for it. */
  async #answer(job: Job, params: TurnParams): Promise<AgentEnd> {
    if (this.#departure) throw stopped();
    const name = job.cold.id;
    const signal = AbortSignal.any([job.call.signal, job.stopper.signal]);
    this.#jobs.add(job);
    let end: AgentEnd;
    try {
      if (this.#working.has(name)) void job.call.progress(WAITING);
      for (let ahead; (ahead = this.#working.get(name));) await abortable(ahead.over.promise, signal);
      this.#working.set(name, job);
      end = await this.#runTurn(job, params, signal).finally(() => this.#working.delete(name));
    } catch (thrown) {
      end = toAgentEnd(thrown, signal);
    }
    this.#jobs.delete(job);
    job.over.resolve();
    if (end.type === "error") throw end.error;
    if (end.stopReason === "cancelled" && job.stopper.signal.aborted) throw stopped();
    return end;
  }

  async #runTurn({ call, cold }: Job, { prompt, ...options }: TurnParams, signal: AbortSignal): Promise<AgentEnd> {
    const conversation = await this.#wake(cold);
    try {
      let end: AgentEnd = { type: "done", stopReason: "cancelled" };
      for await (const event of conversation.turn(prompt, { ...options, signal })) {
        if (isEnd(event)) end = event;
        // A command that has stopped reading must not hold up `cursorx stop`.
        else await abortable(call.progress(event), signal).catch(() => {});
      }
      return end;
    } finally {
      await this.#rest(conversation);
    }
  }

  /** Gives the open conversation of that name, with the command's choices, or else `cold` itself. */
  async #wake(cold: Conversation): Promise<Conversation> {
    // If the session was removed meanwhile, its name now means a new one.
    if (!this.#isSaved(cold.id)) await this.#closeResting(({ id }) => id === cold.id);
    const conversation = this.#resting.get(cold.id) ?? cold;
    this.#resting.delete(cold.id);
    conversation.choose(cold.choices);
    return conversation;
  }

  /** Only a saved session can be asked for again. Work in the background ends only with Cursor, and must not outlast its command. */
  async #rest(conversation: Conversation): Promise<void> {
    const reusable = this.#isSaved(conversation.id) && !(await conversation.applied?.leftWorkRunning());
    if (reusable && !this.#departure) this.#resting.set(conversation.id, conversation);
    else await conversation.close();
    await this.#closeResting(({ applied }) => !applied);
  }

  #isSaved(session: string): boolean {
    return this.options.save && this.#store.has(session);
  }

  async #closeResting(chosen: (conversation: Conversation) => boolean): Promise<void> {
    const conversations = [...this.#resting.values()].filter(chosen);
    for (const { id } of conversations) this.#resting.delete(id);
    // Their commands are not there to hear that their files could not be cleared up.
    await Promise.allSettled(conversations.map((conversation) => conversation.close()));
  }

  async #stopSessions(id?: string): Promise<string[]> {
    const stopping = this.options.engine.stop(id);
    const jobs = [...this.#jobs].filter(({ cold }) => id === undefined || cold.id === id);
    for (const { stopper } of jobs) stopper.abort(stopped());
    return [...new Set([...(await stopping), ...jobs.map(({ cold }) => cold.id)])];
  }

  async #leave(): Promise<string[]> {
    clearTimeout(this.#idle?.timer);
    this.#channel[Symbol.dispose]();
    try {
      const ids = await this.#stopSessions();
      await this.#closeResting(() => true);
      await withTimeLimit(Promise.all(this.#commands), FAREWELL_MS, () => {});
      await this.options.engine.spares.clear();
      return [this.#id, ...ids];
    } finally {
      // Whoever asked it to stop is answered first.
      setImmediate(this.#left.resolve);
    }
  }

  async #whileBusy(command: Promise<unknown>): Promise<void> {
    clearTimeout(this.#idle?.timer);
    this.#idle = undefined;
    this.#commands.add(command);
    await command;
    this.#commands.delete(command);
    if (this.#commands.size > 0 || this.#departure) return;
    this.#becomeIdle();
    // The state folder may have been deleted meanwhile. If it cannot be written, the keeper idles out unlisted.
    await this.#channel.announce().catch(() => {});
    await this.#retireSurplus();
  }

  #becomeIdle(): void {
    const idleMs = this.options.engine.settings.idleMinutes * 60_000;
    this.#idle = { since: Date.now(), timer: setTimeout(() => void this.stop(), idleMs) };
  }

  /** If too many keepers are idle, those that have been idle longest leave. */
  async #retireSurplus(): Promise<void> {
    const allowed = Math.min(MAX_IDLE_KEEPERS, this.options.engine.settings.maxAgents);
    const keepers = await this.#listKeepers();
    if (keepers.length <= allowed) return;
    const { answers } = await survey<{ since?: number }>(keepers, "idleSince");
    const surplus = answers
      .flatMap(({ listing, answer: { since } }) => (since === undefined ? [] : [{ listing, since }]))
      .sort((one, other) => other.since - one.since)
      .slice(allowed)
      .map(({ listing }) => listing);
    await survey(surplus, "retire");
  }

  async #listKeepers(): Promise<Listing[]> {
    return (await listings(this.options.engine.env)).filter(({ key }) => key?.startsWith(KEY_PREFIX));
  }
}
