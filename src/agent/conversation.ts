import type { Part } from "../core/content.ts";
import { CursorxError, messageOf } from "../core/errors.ts";
import { realDirectory } from "../core/folders.ts";
import { cancelled } from "../cursor/failures.ts";
import { Queue } from "../cursor/queue.ts";
import type { Session } from "../cursor/session.ts";
import type { Launch } from "../engine/launch.ts";
import { ManagedSession } from "../engine/managed-session.ts";
import { Checkpoints } from "./checkpoints.ts";
import { type AgentEvent, failure, type TurnEnd } from "./events.ts";
import { type SavedSession, type SavedTurn, STORAGE_VERSION } from "./saved-session.ts";
import { formatOf, type Schema } from "./schemas.ts";
import type { SessionStore } from "./session-store.ts";
import { type Choices, type ConversationSetup, createLaunch } from "./setup.ts";
import { restoreCopy, saveCopy } from "./transcript.ts";
import { AgentTurn } from "./turn.ts";

export type { Choices };

export interface ConversationOptions extends ConversationSetup {
  choices: Choices;
  /** Keeps it under its id, where other commands may continue it. Without one, nothing of it outlasts `close`. */
  store?: SessionStore;
  /** Called on having to wait for another command's turn. */
  onWait?: () => void;
}

export interface TurnOptions {
  signal?: AbortSignal;
  /** For this turn only. */
  model?: string;
  /** The answer must be JSON that fits it. A bad one fails the turn before anything is spent. */
  schema?: Schema;
}

/** One conversation, across any number of Cursor processes: its transcript, its file, and its turns one at a time. */
export class Conversation implements AsyncDisposable {
  readonly cwd: string;
  readonly #options: ConversationOptions;
  readonly #session: ManagedSession;
  readonly #queue = new Queue();
  readonly #closing = new AbortController();
  #choices: Choices;
  #turns: SavedTurn[] = [];
  /** The `updatedAt` of the file as we last read or wrote it. */
  #savedAt: string | undefined;
  #lockFailure: CursorxError | undefined;

  constructor(options: ConversationOptions) {
    this.cwd = options.cwd;
    this.#options = options;
    this.#choices = options.choices;
    const { engine, host, id, spares } = options;
    this.#session = new ManagedSession(engine, { host, conversation: id, spares });
  }

  get id(): string {
    return this.#session.owner.conversation;
  }

  get choices(): Choices {
    return this.#choices;
  }

  /** While Cursor runs: what it has confirmed, and the commands and skills that it has announced. */
  get applied(): Pick<Session, "model" | "approve" | "commands" | "leftWorkRunning"> | undefined {
    return this.#session.live;
  }

  /** How many tokens the session's context holds: Cursor's count where it gives one, and else our estimate. */
  get contextTokens(): number {
    return this.#session.memory.record.tokens;
  }

  get turns(): readonly SavedTurn[] {
    return this.#turns;
  }

  /** They are applied by the next turn. */
  choose(choices: Choices): void {
    this.#choices = choices;
  }

  /** Starts Cursor for a conversation that nobody has asked for yet. It shows as a spare until it is `claim`ed. */
  async prepareAsSpare(): Promise<void> {
    this.#session.owner.spare = true;
    using _alone = await this.#queue.enter();
    await this.#session.connect(this.#launch(this.#choices), { signal: this.#closing.signal });
  }

  /** Makes a spare the conversation of this name. */
  claim(id: string): void {
    this.#session.owner = { host: this.#options.host, conversation: id };
  }

  /** Starts Cursor if need be, and applies `changes`. If that fails, the earlier choices stand. */
  async prepare(changes: Partial<Choices> = {}, signal?: AbortSignal): Promise<void> {
    const cancel = this.#signal(signal);
    try {
      using _alone = await this.#queue.enter(cancel);
      using _resting = this.#restAfterwards();
      using _lock = await this.#lock(cancel);
      await this.#takeInChanges();
      const choices = { ...this.#choices, ...changes };
      await this.#session.connect(this.#launch(choices), { signal: cancel });
      this.#choices = choices;
      // Another command that has it open must learn that its profile's rules were rewritten.
      if (this.#savedAt !== undefined) await this.#save();
    } catch (thrown) {
      throw cancel.aborted ? cancelled() : thrown;
    }
  }

  /** Runs a turn once those before it have ended. It never throws, and stopping early cancels it. */
  async *stream(prompt: Part[], { signal: given, ...options }: TurnOptions = {}): AsyncGenerator<AgentEvent> {
    const signal = this.#signal(given);
    let end: TurnEnd;
    try {
      using _alone = await this.#queue.enter(signal);
      using _resting = this.#restAfterwards();
      using _lock = await this.#lock(signal);
      await this.#takeInChanges();
      end = yield* this.#turn(prompt, { ...options, signal });
    } catch (thrown) {
      end = failure(thrown, signal);
    }
    yield end;
  }

  /** Cancels its turns and ends its process. */
  async close(): Promise<void> {
    this.#closing.abort();
    await this.#leaveSession();
    if (this.#savedAt === undefined) await this.#options.store?.tidy(this.id);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async *#turn(
    prompt: Part[],
    { signal, schema, model = this.#choices.model }: TurnOptions & { signal: AbortSignal },
  ): AsyncGenerator<AgentEvent, TurnEnd> {
    const json = schema && (await formatOf(schema));
    const launch = this.#launch({ ...this.#choices, model });
    const record: SavedTurn = { prompt, reply: [], outcome: "unfinished" };
    const earlier = this.#turns;
    const begin = (): void => void (this.#turns = [...earlier, record]);
    const checkpoints = new Checkpoints(() => this.#save());
    const input = { setup: this.#options, launch, earlier, record, begin, checkpoints, json, signal };
    const end = yield* new AgentTurn(this.#session, input).run();
    if (checkpoints.failure) yield { type: "notice", text: messageOf(checkpoints.failure) };
    return end;
  }

  /** Waits for other commands' turns. Meanwhile `ps` lists it, and `stop` ends the wait. */
  async #lock(signal: AbortSignal): Promise<Disposable | undefined> {
    if (!this.#options.store) return undefined;
    return this.#session.waitFor(this.#launch(this.#choices), { signal }, (giveUp) => this.#takeLock(giveUp));
  }

  /** A new session that cannot be locked goes on unsaved, as on a full disk. */
  async #takeLock(signal: AbortSignal): Promise<Disposable | undefined> {
    const { store, onWait } = this.#options;
    this.#lockFailure = undefined;
    try {
      return await store?.lock(this.id, signal, onWait);
    } catch (thrown) {
      if (signal.aborted || (await store?.load(this.id))) throw thrown;
      this.#lockFailure = CursorxError.from(thrown);
      return undefined;
    }
  }

  /** Takes in what other commands have done to the saved session. */
  async #takeInChanges(): Promise<void> {
    const saved = await this.#options.store?.load(this.id);
    if (saved?.updatedAt === this.#savedAt) return;
    if (saved) assertBelongs(this.id, saved, this.cwd);
    await this.#leaveSession();
    this.#turns = saved?.turns ?? this.#turns;
    this.#session.restore(restoreCopy(saved?.cursor, this.#turns));
    this.#savedAt = saved?.updatedAt;
  }

  /** Cursor's copy stays only if a saved session needs it. */
  #leaveSession(): Promise<void> {
    return this.#savedAt === undefined ? this.#session.forget() : this.#session.disconnect();
  }

  async #save(): Promise<void> {
    const { store } = this.#options;
    if (!store) return;
    if (this.#lockFailure) throw this.#lockFailure;
    const { model, mode } = this.#choices;
    // It tells other commands of a change, so it must differ even within a millisecond.
    const updatedAt = new Date(Math.max(Date.now(), Date.parse(this.#savedAt ?? "1970") + 1)).toISOString();
    const [cwd, turns] = [this.cwd, this.#turns];
    const cursor = saveCopy(this.#session, turns);
    await store.save(this.id, { version: STORAGE_VERSION, cwd, updatedAt, model, mode, cursor, turns });
    this.#savedAt = updatedAt;
  }

  #launch(choices: Choices): Launch {
    return createLaunch(this.#options, choices, !this.#options.store);
  }

  /** Once it is disposed of, the pool may end the process to make room for another conversation's. */
  #restAfterwards(): Disposable {
    return { [Symbol.dispose]: () => this.#session.rest() };
  }

  #signal(signal: AbortSignal | undefined): AbortSignal {
    return signal ? AbortSignal.any([signal, this.#closing.signal]) : this.#closing.signal;
  }
}

/** A session never moves to another directory, nor acts on its own from elsewhere. */
export function assertBelongs(name: string, saved: SavedSession, cwd: string): void {
  if (realDirectory(saved.cwd) === cwd) return;
  throw new CursorxError("usage", `The session ${name} belongs to ${saved.cwd}.`, {
    hint: "Run cursorx there or with --cwd, or choose another name.",
  });
}
