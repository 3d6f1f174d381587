import type { Part } from "../core/content.ts";
import { CursorxError, type ErrorCode } from "../core/errors.ts";
import type { TurnEnd } from "../core/events.ts";
import { isUnloadable } from "../cursor/failures.ts";
import type { Session, SessionRef } from "../cursor/session.ts";
import { abortable } from "../cursor/waiting.ts";
import { CursorProcess } from "./cursor-process.ts";
import type { Engine, RunningSession } from "./engine.ts";
import { type Launch, launchKey } from "./launch-key.ts";
import type { PromptPurpose, PromptStart } from "./observer.ts";
import { ToolLoop, type ToolLoopOptions } from "./tool-loop.ts";

/** Whose session it is, for the journal and `ps`. */
export interface SessionOwner {
  host: string;
  conversation: string;
  /** It is being opened for no prompt, and no observer hears of it. */
  spare?: boolean;
}

export interface ConnectOptions {
  signal?: AbortSignal;
  purpose?: PromptPurpose;
}

export interface Readiness {
  session: Session;
  /** It is the stored copy, running. Any other session must be told the whole conversation. */
  resumed: boolean;
  /** It is a new one, and has had no prompt. */
  blank: boolean;
}

export interface PromptSettings extends Pick<ToolLoopOptions, "retry" | "followsResult" | "keepWatching" | "rules"> {
  purpose: PromptPurpose;
  signal?: AbortSignal;
  /** The caller's reason for this prompt. The keeper's reason for a new process comes first. */
  why?: string;
  /** The prompt holds earlier turns, which makes a new session a rebuilt one. */
  recaps?: boolean;
}

type ReopenReason = "died" | "stuck" | "toolsChanged" | "launchChanged";

/** After this many of a failure in a row, the fault is taken to lie in the session. An outage gets a client's retries first. */
const STUCK_AFTER: Partial<Record<ErrorCode, number>> = {
  session_lost: 1,
  tools_unavailable: 1,
  failed: 2,
  crashed: 2,
  protocol: 2,
  timeout: 2,
  context_overflow: 2,
  network: 4,
};

/**
 * Keeps one conversation's session: running, stored by Cursor, or nowhere yet. It resumes the session where it can,
 * opens a new one where it must, and knows why. One `connect` or turn must end before the next begins.
 */
export class ManagedSession {
  /** Cursor's stored copy: the last session in which a turn completed. A rebuilt one replaces it only after such a turn. */
  copy: SessionRef | undefined;
  /** How the turns in the copy have failed since then. */
  failures: ErrorCode[] = [];
  /** The calls that the user's last message has led to, for `maxToolCalls`. */
  readonly #tally = { calls: 0 };
  #process: CursorProcess | undefined;
  #launched: Pick<RunningSession, "cwd" | "model" | "since"> | undefined;
  /** How the process came about. It is set until its first prompt. */
  #arrival: { session: PromptStart["session"]; why?: ReopenReason | "lost" } | undefined;
  #preparing: { state: "waiting" | "starting"; work: Promise<unknown> } | undefined;
  #loop: ToolLoop | undefined;
  #stop = new AbortController();

  constructor(
    private readonly engine: Engine,
    public owner: SessionOwner,
  ) {}

  /** While its process lives. */
  get session(): Session | undefined {
    return this.#process?.session.alive ? this.#process.session : undefined;
  }

  /** Whether it has a process, or is about to. */
  get alive(): boolean {
    return this.session !== undefined || this.#preparing !== undefined;
  }

  /** Proof that a fenced tool ran, which outlasts the process that it ended. */
  get breach(): CursorxError | undefined {
    return this.#process?.session.breach;
  }

  get running(): RunningSession | undefined {
    const { owner, session } = this;
    if (!this.#launched || !this.alive) return undefined;
    const facts = session && { model: session.model.id, pid: session.pid };
    return { id: owner.conversation, host: owner.host, ...this.#launched, ...facts, state: this.#state };
  }

  /** Takes over a stored session, or lets go of one without deleting it. */
  setCopy(copy: SessionRef | undefined, failures: ErrorCode[] = []): void {
    this.copy = copy;
    this.failures = failures;
  }

  /** The user's last message has led to at least this many calls, some perhaps in another process. */
  countCalls(calls: number): void {
    this.#tally.calls = Math.max(this.#tally.calls, calls);
  }

  /** Awaits the right to start a process. Meanwhile the conversation is listed, and can be stopped. */
  queue<T>(launch: Launch, options: ConnectOptions, wait: (signal: AbortSignal) => Promise<T>): Promise<T> {
    return this.#prepare("waiting", launch, options, wait);
  }

  /** Readies a session for a prompt, with the launch's model and mode: the running one, the stored one or a new one. */
  connect(launch: Launch, options: ConnectOptions = {}): Promise<Readiness> {
    return this.#prepare("starting", launch, options, async (signal) => {
      const key = await launchKey(launch, this.engine);
      const why = this.#reasonToReopen(launch, key);
      if (!this.#process || why) await this.#open(launch, key, why, signal);
      const { session, endpoint } = this.#process!;
      endpoint.tools = launch.tools ?? [];
      await abortable(session.setModel(launch.model), signal);
      if (launch.mode) await abortable(session.setMode(launch.mode), signal);
      const resumed = this.#resumed;
      return { session, resumed, blank: !resumed && this.#arrival !== undefined };
    });
  }

  /** Sends a prompt to the session that `connect` readied. */
  prompt(parts: readonly Part[], { purpose, signal, why, recaps, ...options }: PromptSettings): ToolLoop {
    const process = this.#process!;
    const arrival = this.#arrival;
    const { host, conversation } = this.owner;
    const session = arrival?.session === "new" && recaps ? "rebuilt" : (arrival?.session ?? "warm");
    const start: PromptStart = {
      host,
      conversation,
      cwd: this.#launched!.cwd,
      model: process.session.model.id,
      effort: process.session.model.effort,
      purpose,
      session,
      why: arrival?.why ?? why ?? (session === "new" ? "first" : session === "warm" ? "newMessage" : "restart"),
      sentBytes: parts.reduce((sum, part) => sum + Buffer.byteLength(part.type === "text" ? part.text : part.data), 0),
    };
    this.#arrival = undefined;
    if (purpose === "user") this.#tally.calls = 0;
    return (this.#loop = new ToolLoop(this.engine, process, {
      followsResult: purpose === "results",
      ...options,
      parts,
      start,
      tally: this.#tally,
      signal: this.#orStop(signal),
      onEnd: (end, kept) => (kept === "no" ? this.#noteFailure(process, end) : this.#adopt(process)),
    }));
  }

  /** Ends the turn in the error `stopped`, and then the process. The next `connect` starts another. */
  async stop(): Promise<void> {
    this.#stop.abort(stopped());
    await this.kill();
  }

  /** Ends the process under whatever uses it, one that is still starting included. */
  async kill(): Promise<void> {
    await Promise.allSettled([this.#preparing?.work]);
    await this.#process?.close();
  }

  /** Ends the process. A session in which no turn has completed is deleted. */
  async disconnect(): Promise<void> {
    await Promise.allSettled([this.#preparing?.work]);
    this.engine.keepers.delete(this);
    await this.#dropProcess();
  }

  /** Ends the process, and deletes Cursor's copy. */
  async forget(): Promise<void> {
    await this.disconnect();
    const { copy } = this;
    this.setCopy(undefined);
    if (copy) await this.engine.cursor.forget(copy);
  }

  get #resumed(): boolean {
    return this.copy !== undefined && this.copy.profile === this.#process?.session.ref.profile;
  }

  get #stuck(): boolean {
    const last = this.failures.at(-1);
    const inARow = this.failures.length - 1 - this.failures.findLastIndex((code) => code !== last);
    return inARow >= ((last && STUCK_AFTER[last]) ?? Infinity);
  }

  get #state(): RunningSession["state"] {
    if (this.owner.spare) return "spare";
    if (!this.session) return this.#preparing!.state;
    const turn = this.#loop?.state.is ?? "none";
    if (turn === "none") return "idle";
    return turn === "running" ? "answering" : "awaitingTools";
  }

  #orStop(signal: AbortSignal | undefined): AbortSignal {
    return signal ? AbortSignal.any([this.#stop.signal, signal]) : this.#stop.signal;
  }

  /** Runs a step on the way to a prompt. The observers may refuse it, and hear if it fails. */
  async #prepare<T>(
    state: "waiting" | "starting",
    { cwd, model }: Launch,
    { signal, purpose = "user" }: ConnectOptions,
    step: (signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    const { host, conversation, spare } = this.owner;
    const origin = { host, conversation, cwd, model: model.id, purpose };
    this.engine.onSession?.();
    const observers = spare ? [] : this.engine.observers;
    if (!this.session || this.#arrival) for (const observer of observers) observer.admit?.(origin);
    if (this.#stop.signal.aborted) this.#stop = new AbortController();
    const giveUp = this.#orStop(signal);
    this.#launched = { cwd, model: model.id, since: this.session ? this.#launched!.since : Date.now() };
    this.engine.keepers.add(this);
    const work = step(giveUp);
    this.#preparing = { state, work };
    try {
      return await work;
    } catch (thrown) {
      const error = CursorxError.from(giveUp.reason instanceof CursorxError ? giveUp.reason : thrown);
      if (error.code !== "cancelled" && !spare) this.engine.refused(origin, error);
      throw error;
    } finally {
      this.#preparing = undefined;
      if (!this.#process) this.engine.keepers.delete(this);
    }
  }

  #reasonToReopen({ tools = [] }: Launch, key: string): ReopenReason | undefined {
    const process = this.#process;
    if (this.#stuck && (!process || this.#resumed)) return "stuck";
    if (!process) return undefined;
    if (!process.session.alive || process.mustRestart) return "died";
    if (!process.canServe(tools)) return "toolsChanged";
    return process.key === key ? undefined : "launchChanged";
  }

  async #open(launch: Launch, key: string, reason: ReopenReason | undefined, signal: AbortSignal): Promise<void> {
    // A process that had no prompt, such as a spare, is no part of the conversation's story.
    const why = this.#arrival ? this.#arrival.why : reason;
    await this.#dropProcess();
    this.#launched!.since = Date.now();
    const start = (resume?: SessionRef): Promise<CursorProcess> =>
      CursorProcess.start(this.engine, launch, key, { resume, signal });
    const loads = this.copy !== undefined && !this.#stuck;
    try {
      if (loads) {
        this.#process = await start(this.copy);
        this.#arrival = { session: "loaded", why };
        return;
      }
    } catch (error) {
      if (!isUnloadable(error)) throw error;
    }
    this.#process = await start();
    this.#arrival = { session: this.copy ? "rebuilt" : "new", why: loads ? "lost" : why };
  }

  async #dropProcess(): Promise<void> {
    const process = this.#process;
    await process?.close();
    await this.#loop?.ended;
    const unused = process && !this.#resumed;
    this.#process = this.#arrival = this.#loop = undefined;
    if (unused) await this.engine.cursor.forget(process.session.ref);
  }

  async #adopt({ session }: CursorProcess): Promise<void> {
    const old = this.#resumed ? undefined : this.copy;
    // Under print, a session's id is known only now.
    this.setCopy(session.ref);
    // The turn is good whatever happens here, and the pruning of old profiles makes up for a failure.
    if (old) await this.engine.cursor.forget(old).catch(() => {});
  }

  async #noteFailure(process: CursorProcess, end: TurnEnd): Promise<void> {
    if (end.type !== "error") return;
    const { code } = end.error;
    if (this.#resumed) this.failures = [...this.failures.slice(-9), code];
    // A session in which no turn has completed is not worth a second try, unless the network was at fault.
    else if (STUCK_AFTER[code] && code !== "network") process.mustRestart = true;
  }
}

export function stopped(): CursorxError {
  return new CursorxError("stopped", "The turn was ended by `cursorx stop`.", {
    hint: "Send another message to go on.",
  });
}
