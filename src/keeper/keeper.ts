import { failure, isEnd, type TurnEnd } from "../agent/events.ts";
import { Channel, listings } from "../control/channel.ts";
import type { Link, Methods } from "../control/link.ts";
import { type Controllable, controlMethods, type RunningEntry, survey } from "../control/requests.ts";
import type { Env } from "../core/folders.ts";
import { withTimeLimit } from "../core/time-limit.ts";
import { LEFT_RUNNING } from "../cursor/turn-feed.ts";
import { abortable } from "../cursor/waiting.ts";
import { stopped } from "../engine/managed-session.ts";
import { waitingForProcess } from "../engine/pool.ts";
import type { Child } from "../wire/child.ts";
import type { RpcCall } from "../wire/json-rpc.ts";
import type { OpenParams, TurnParams, TurnProgress } from "./protocol.ts";
import { type KeptConversation, type SpareSource, type WarmLimits, WarmPool } from "./warm-pool.ts";

export interface KeeperOptions<Spec> {
  env: Env;
  key: string;
  cwd: string;
  engine: Controllable;
  /** The engine's living processes. */
  children: ReadonlySet<Child>;
  limits: WarmLimits;
  /** Gives what a command without `--warm` would get, so that both do the same. */
  open: (spec: Spec, session: string | undefined, onWait: () => void) => Promise<KeptConversation>;
  isSaved: (session: string) => boolean;
}

/** A command that has asked for its turn. */
interface Job {
  command: RpcCall;
  /** The conversation that it would have without a keeper, not yet started. It names the session and the choices. */
  cold: KeptConversation;
  since: number;
  /** It has its session, and a place under `maxAgents`. */
  admitted: boolean;
  stopper: AbortController;
}

/** How long a keeper that is leaving waits for its commands to take their last event. */
const FAREWELL_MS = 2000;
const WAITING: TurnProgress = { type: "waiting" };

/** The background cursorx of `--warm`: it runs the turns of one-shots, and holds Cursor open between them. */
export class Keeper<Spec> implements Controllable {
  readonly #options: KeeperOptions<Spec>;
  readonly #pool: WarmPool;
  readonly #id = `keeper-${process.pid}`;
  readonly #since = Date.now();
  readonly #commands = new Set<Promise<unknown>>();
  readonly #jobs = new Set<Job>();
  readonly #leaving = new AbortController();
  readonly #left = Promise.withResolvers<void>();
  readonly #channel: Channel;
  #departure: Promise<string[]> | undefined;
  #idle: { since: number; timer: Timer } | undefined;

  constructor(options: KeeperOptions<Spec>) {
    this.#options = options;
    this.#pool = new WarmPool(options.limits, options.isSaved);
    this.#channel = new Channel(options.env, (caller) => this.#serve(caller), options.key);
  }

  /** Serves until it leaves. */
  async run(): Promise<void> {
    this.#becomeIdle();
    await this.#channel.announce();
    await this.#left.promise;
  }

  running(): RunningEntry[] {
    const { cwd, engine } = this.#options;
    const state = this.#idle ? "idle" : "answering";
    const sessions = engine.running();
    const waiting = [...this.#jobs]
      .filter(({ admitted, cold }) => !admitted || !sessions.some(({ id }) => id === cold.id))
      .map(({ cold, since }): RunningEntry => {
        return { id: cold.id, host: "repl", cwd, model: cold.choices.model, state: "waiting", since };
      });
    return [{ id: this.#id, host: "keeper", cwd, state, since: this.#since }, ...sessions, ...waiting];
  }

  /** Without an id, or with the keeper's own, it leaves. */
  stop(id?: string): Promise<string[]> {
    if (id !== undefined && id !== this.#id) return this.#stopSessions(id);
    return (this.#departure ??= this.#leave());
  }

  async #stopSessions(id?: string): Promise<string[]> {
    const stopping = this.#options.engine.stop(id);
    const jobs = [...this.#jobs].filter(({ cold }) => id === undefined || cold.id === id);
    for (const { stopper } of jobs) stopper.abort();
    return [...new Set([...(await stopping), ...jobs.map(({ cold }) => cold.id)])];
  }

  async #leave(): Promise<string[]> {
    const stopping = this.#stopSessions();
    this.#leaving.abort();
    clearTimeout(this.#idle?.timer);
    try {
      this.#channel[Symbol.dispose]();
      await Promise.all([stopping, this.#pool.close()]);
      await withTimeLimit(Promise.all(this.#commands), FAREWELL_MS, () => {});
      return [this.#id, ...(await stopping)];
    } finally {
      // Whoever asked it to stop is answered first.
      setImmediate(this.#left.resolve);
    }
  }

  #serve(caller: Link): Methods {
    const open = async ({ spec, session }: OpenParams<Spec>): Promise<string | void> => {
      // Hung up on, the command looks for another keeper.
      if (this.#leaving.signal.aborted) return caller[Symbol.dispose]();
      const turns: Promise<unknown>[] = [];
      void this.#whileBusy(caller.closed.then(() => Promise.allSettled(turns)));
      const cold = await this.#open(spec, session);
      caller.methods.turn = (params: TurnParams, call) => {
        turns.push(this.#answerTurn(cold, { spec, session }, params, call));
        return turns.at(-1);
      };
      return cold.id;
    };
    return {
      ...controlMethods(this),
      open,
      // Other keepers ask these two. While a command runs there is no time, and the keeper stays.
      idleSince: () => ({ since: this.#idle?.since }),
      retire: () => void (this.#idle && this.stop()),
    };
  }

  async #answerTurn(
    cold: KeptConversation,
    { spec, session }: OpenParams<Spec>,
    turn: TurnParams,
    command: RpcCall,
  ): Promise<TurnEnd> {
    const job: Job = { command, cold, since: Date.now(), admitted: false, stopper: new AbortController() };
    const stop = AbortSignal.any([job.stopper.signal, this.#leaving.signal]);
    const signal = AbortSignal.any([command.signal, stop]);
    const source = { blank: () => this.#open(spec), named: session !== undefined };
    this.#jobs.add(job);
    const end = await this.#runTurn(job, source, turn, signal).catch((thrown: unknown) => failure(thrown, signal));
    this.#jobs.delete(job);
    if (end.type === "error") throw end.error;
    if (end.stopReason === "cancelled" && stop.aborted) throw stopped();
    return end;
  }

  /** Returns the last event only once the session is free, so that the next command need not wait for it. */
  async #runTurn(job: Job, source: SpareSource, turn: TurnParams, signal: AbortSignal): Promise<TurnEnd> {
    const { command, cold } = job;
    const obstacle = this.#pool.obstacle(cold.id);
    const crowded: TurnProgress = { type: "notice", text: waitingForProcess(this.#options.limits.maxAgents) };
    if (obstacle) void command.progress(obstacle === "session" ? WAITING : crowded);

    const conversation = await this.#pool.acquire(cold, source, signal);
    job.admitted = true;
    let [ranShell, leftWork] = [false, false];
    try {
      let end: TurnEnd = { type: "done", stopReason: "cancelled" };
      for await (const event of conversation.turn(turn.prompt, { signal, schema: turn.schema })) {
        ranShell ||= event.type === "tool" && event.call.kind === "shell";
        leftWork ||= event.type === "notice" && event.text.startsWith(LEFT_RUNNING);
        if (isEnd(event)) end = event;
        // A command that has stopped reading must not hold up a cancel.
        else await abortable(command.progress(event), signal).catch(() => {});
      }
      leftWork ||= ranShell && (await this.#hasStrays(cold.id));
      return end;
    } finally {
      // Work in the background must not outlast its command, and ends only with Cursor.
      await this.#pool.release(conversation, !leftWork);
    }
  }

  /** Whether the session's shell has left a process behind, such as a daemon, which no notice tells of. */
  async #hasStrays(session: string): Promise<boolean> {
    const { engine, children } = this.#options;
    const pid = engine.running().find(({ id }) => id === session)?.pid;
    const strays = await [...children].find((child) => child.pid === pid)?.commands?.();
    return Boolean(strays?.length);
  }

  /** A conversation outlives the command that opened it, so a wait is told to whichever uses it then. */
  async #open(spec: Spec, session?: string): Promise<KeptConversation> {
    const onWait = (): void => {
      const user = [...this.#jobs].find(({ admitted, cold }) => admitted && cold.id === conversation.id);
      void user?.command.progress(WAITING);
    };
    const conversation: KeptConversation = await this.#options.open(spec, session, onWait);
    return conversation;
  }

  async #whileBusy(work: Promise<unknown>): Promise<void> {
    clearTimeout(this.#idle?.timer);
    this.#idle = undefined;
    const settled = Promise.allSettled([work]);
    this.#commands.add(settled);
    await settled;
    this.#commands.delete(settled);
    if (this.#commands.size > 0 || this.#leaving.signal.aborted) return;
    this.#becomeIdle();
    void this.#retireSurplus();
  }

  #becomeIdle(): void {
    this.#idle = { since: Date.now(), timer: setTimeout(() => void this.stop(), this.#options.limits.idleMs) };
  }

  /** Beyond `maxAgents` idle keepers, those that have been idle longest leave. */
  async #retireSurplus(): Promise<void> {
    const { env, limits } = this.#options;
    const keepers = (await listings(env)).filter(({ key }) => key !== undefined);
    if (keepers.length <= limits.maxAgents) return;
    const { answers } = await survey<{ since?: number }>(keepers, "idleSince");
    const surplus = answers
      .flatMap(({ listing, answer: { since } }) => (since === undefined ? [] : [{ listing, since }]))
      .sort((one, other) => other.since - one.since)
      .slice(limits.maxAgents)
      .map(({ listing }) => listing);
    await survey(surplus, "retire");
  }
}
