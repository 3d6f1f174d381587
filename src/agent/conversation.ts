import { dirname } from "node:path";
import type { Part } from "../core/content.ts";
import { CursorxError, messageOf } from "../core/errors.ts";
import { realDirectory } from "../core/folders.ts";
import { cancelled } from "../cursor/failures.ts";
import { Queue } from "../cursor/queue.ts";
import type { Session } from "../cursor/session.ts";
import type { Launch } from "../engine/launch.ts";
import { ManagedSession } from "../engine/managed-session.ts";
import { type DiffOptions, UndoHistory } from "../workspace/history.ts";
import type { Patch } from "../workspace/patch.ts";
import type { UndoReport } from "../workspace/report.ts";
import type { UndoOptions } from "../workspace/rewinder.ts";
import { inWorktree, removeTree, type WorktreeRef } from "../workspace/worktree.ts";
import { Checkpoints } from "./checkpoints.ts";
import { type AgentEnd, type AgentEvent, toAgentEnd } from "./events.ts";
import { type SavedSession, type SavedTurn, STORAGE_VERSION } from "./saved-session.ts";
import { compileSchema, type Schema } from "./schemas.ts";
import { removeUnusedSession, tidyUnsavedSession } from "./session-removal.ts";
import type { SessionStore } from "./session-store.ts";
import { makeWorktree, worktreePolicy } from "./session-worktree.ts";
import { type Choices, type ConversationSetup, createLaunch } from "./setup.ts";
import { restoreCopy, saveCopy } from "./transcript.ts";
import { AgentTurn } from "./turn.ts";
import { countTurns, UndoableTurn } from "./undoable-turn.ts";

export interface ConversationOptions extends ConversationSetup {
  choices: Choices;
  /** Saves the conversation under its id, for other commands to continue. Without a store, nothing outlasts `close`. */
  store?: SessionStore;
  /** Called when a turn has to wait for another command's turn. */
  onWait?: () => void;
  /** Cursor is played by a recording, so its calls change no file. */
  replaying?: boolean;
  /** Cursor works in this worktree in place of `cwd`. The worktree is made when Cursor is first needed. */
  worktree?: WorktreeRef;
}

export interface TurnOptions {
  signal?: AbortSignal;
  /** The model for this turn only. */
  model?: string;
  /** The answer must be JSON that fits this schema. An invalid schema fails the turn before anything is spent. */
  schema?: Schema;
  /** The caller takes all the text for the answer, so a turn whose text broke off fails and does not begin anew. */
  keepsAllText?: boolean;
  /** Called with the turn's index in the transcript, and awaited before the turn is first saved there. */
  onBegin?: (turnIndex: number) => Promise<void>;
  /** Called with the paths of the files that the turn changed, just before its last event. */
  onChangedFiles?: (paths: string[]) => void;
}

/** One conversation, across any number of Cursor processes: its transcript, its file, its undo, and its turns one at a time. */
export class Conversation implements AsyncDisposable {
  /** The project folder that the conversation belongs to. */
  readonly cwd: string;
  /** Where Cursor works: `cwd`, or its counterpart in the worktree. */
  readonly workspace: string;
  readonly #session: ManagedSession;
  readonly #history: UndoHistory;
  readonly #undoNotices = new Set<string>();
  /** Notices from `prepare`, for the next turn. */
  readonly #untold: string[] = [];
  readonly #queue = new Queue();
  readonly #closing = new AbortController();
  #choices: Choices;
  #policy: ConversationSetup["policy"];
  #turns: SavedTurn[] = [];
  /** The `updatedAt` of the file as we last read or wrote it. */
  #savedAt: string | undefined;
  #lockFailure: CursorxError | undefined;
  /** The lock that keeps an open session from being pruned. */
  #hold: Promise<Disposable | undefined> | undefined;
  #warmUp: Promise<void> | undefined;

  constructor(private readonly options: ConversationOptions) {
    this.cwd = options.cwd;
    this.#choices = options.choices;
    const { engine, host, id, spares, store, cwd, worktree } = options;
    const workspace = worktree ? inWorktree(worktree, cwd) : cwd;
    this.workspace = workspace;
    this.#policy = options.policy;
    this.#history = store?.history(id, cwd, worktree) ?? new UndoHistory({ env: engine.env, workspace, worktree });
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

  /** The conversation's own rules. In a worktree, the project's deny rules are among them. */
  get policy(): ConversationSetup["policy"] {
    return this.#policy;
  }

  get turns(): readonly SavedTurn[] {
    return this.#turns;
  }

  /** Sets the model, mode and approval that the next turn applies. */
  choose(choices: Choices): void {
    this.#choices = choices;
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
      this.#untold.push(...(await Array.fromAsync(this.#enterWorktree(choices, cancel))));
      // If this fails, the first turn meets the same failure and reports it.
      if (this.#canWrite) this.#warmUp ??= this.#history.warmUp(this.#closing.signal).catch(() => {});
      await this.#session.connect(this.#launch(choices), { signal: cancel });
      // `choose` may have been called meanwhile.
      this.#choices = { ...this.#choices, ...changes };
      // Any other command that has the session open must learn that its profile's rules were rewritten.
      if (this.#savedAt !== undefined) await this.#save();
    } catch (thrown) {
      throw cancel.aborted ? cancelled() : thrown;
    }
  }

  /** Runs a turn once those before it have ended. It never throws, and stopping early cancels it. */
  async *turn(prompt: Part[], options: TurnOptions = {}): AsyncGenerator<AgentEvent> {
    const signal = this.#signal(options.signal);
    let end: AgentEnd;
    try {
      using _alone = await this.#queue.enter(signal);
      using _resting = this.#restAfterwards();
      using _lock = await this.#lock(signal);
      await this.#takeInChanges();
      end = yield* this.#runTurn(prompt, signal, options);
    } catch (thrown) {
      end = toAgentEnd(thrown, signal);
    }
    yield end;
  }

  /** Saves a session that has no file yet, so that it is listed before its first turn. */
  async ensureSaved(): Promise<void> {
    const { store } = this.options;
    if (!store || store.has(this.id)) return;
    using _lock = await store.lock(this.id);
    if (!store.has(this.id)) await this.#save();
  }

  /** Takes back a turn's changes to files, once the turns before it have ended. */
  undo(options: UndoOptions = {}): Promise<UndoReport> {
    return this.#betweenTurns(() => this.#history.undo(countTurns(this.#turns), options));
  }

  redo(signal?: AbortSignal): Promise<UndoReport> {
    return this.#betweenTurns(() => this.#history.redo(countTurns(this.#turns), signal));
  }

  diff(options: DiffOptions = {}): Promise<Patch> {
    return this.#betweenTurns(() => this.#history.diff(countTurns(this.#turns), options));
  }

  /** Cancels its turns and ends its process. */
  async close(): Promise<void> {
    this.#closing.abort();
    await this.#leaveSession();
    (await this.#hold)?.[Symbol.dispose]();
    const { store, worktree } = this.options;
    const isSaved = this.#savedAt !== undefined;
    if (isSaved && (!worktree || this.#turns.length > 0)) return;
    await this.#warmUp;
    // Clearing up must not fail the work, and the next sweep or prune makes up for it.
    if (isSaved) {
      if (store && (await removeUnusedSession(store, this.id).catch(() => false))) await this.#session.forget();
      return;
    }
    await this.#history.discard().catch(() => {});
    if (worktree && !store) await removeTree(dirname(worktree.path));
    if (store) await tidyUnsavedSession(store, this.id);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async *#runTurn(prompt: Part[], signal: AbortSignal, options: TurnOptions): AsyncGenerator<AgentEvent, AgentEnd> {
    const { schema, keepsAllText, onChangedFiles, model = this.#choices.model } = options;
    const json = schema && (await compileSchema(schema));
    for (const text of this.#untold.splice(0)) yield { type: "notice", text };
    for await (const text of this.#enterWorktree(this.#choices, signal)) yield { type: "notice", text };
    const launch = this.#launch({ ...this.#choices, model });
    const earlier = this.#turns;
    const undoable = new UndoableTurn({
      history: this.#history,
      earlier,
      canWrite: this.#canWrite,
      // A program that runs turns side by side does so on purpose, and cannot ask for a worktree.
      warnsOfCrowding: this.options.host !== "library",
      backend: this.options.engine.settings.backend,
      shownNotices: this.#undoNotices,
      signal,
    });
    const record: SavedTurn = { prompt: await undoable.withNote(prompt), reply: [], outcome: "unfinished" };
    const begin = async (): Promise<void> => {
      await undoable.ready();
      await options.onBegin?.(earlier.length);
      this.#turns = [...earlier, record];
    };
    const checkpoints = new Checkpoints(() => this.#save());
    const input = { setup: this.options, launch, earlier, record, begin, checkpoints, json, keepsAllText };
    const end = yield* undoable.follow(new AgentTurn(this.#session, { ...input, signal: undoable.signal }).run());
    onChangedFiles?.(undoable.changedFiles);
    if (checkpoints.failure) yield { type: "notice", text: messageOf(checkpoints.failure) };
    return end;
  }

  /** Makes the worktree if there is to be one, and takes up the project's rules and trust as they are now. */
  async *#enterWorktree({ approve }: Choices, signal: AbortSignal): AsyncGenerator<string> {
    const { engine, worktree, policy } = this.options;
    if (!worktree) return;
    const use = { env: engine.env, worktree, cwd: this.cwd, policy, approve, signal };
    // The session is saved first, so that no worktree is ever without one.
    if (this.#savedAt === undefined) await this.#save();
    if (this.#turns.length === 0 && !this.#history.hasWorktreeStarted) yield* makeWorktree(use, this.#history);
    this.#policy = await worktreePolicy(use);
  }

  get #canWrite(): boolean {
    return !this.options.policy?.readOnly && !this.#choices.readOnly && !this.options.replaying;
  }

  async #betweenTurns<T>(work: () => Promise<T>): Promise<T> {
    using _alone = await this.#queue.enter(this.#closing.signal);
    using _lock = await this.options.store?.lockAtOnce(this.id);
    await this.#takeInChanges();
    return await work();
  }

  /** Waits for other commands' turns. Meanwhile `ps` lists the conversation, and `stop` ends the wait. */
  async #lock(signal: AbortSignal): Promise<Disposable | undefined> {
    if (!this.options.store) return undefined;
    this.#hold ??= this.options.store.hold(this.id);
    await this.#hold;
    // `close` may have run meanwhile, and does not wait for a lock that is taken after it.
    signal.throwIfAborted();
    return this.#session.waitFor(this.#launch(this.#choices), { signal }, (giveUp) => this.#takeLock(giveUp));
  }

  /** A new session that cannot be locked goes on unsaved, as on a full disk. */
  async #takeLock(signal: AbortSignal): Promise<Disposable | undefined> {
    const { store, onWait } = this.options;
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
    const saved = await this.options.store?.load(this.id);
    if (saved?.updatedAt === this.#savedAt) return;
    if (saved) assertBelongs(this.id, saved, this.cwd);
    if (saved && saved.worktree?.path !== this.options.worktree?.path) {
      throw new CursorxError("usage", `Another command has begun the session ${this.id} in another folder.`);
    }
    await this.#leaveSession();
    this.#turns = saved?.turns ?? this.#turns;
    this.#session.copy.restore(restoreCopy(saved?.cursor, this.#turns));
    this.#savedAt = saved?.updatedAt;
  }

  /** Ends Cursor's process, and deletes Cursor's copy unless a saved session needs it. */
  #leaveSession(): Promise<void> {
    return this.#savedAt === undefined ? this.#session.forget() : this.#session.disconnect();
  }

  async #save(): Promise<void> {
    const { store } = this.options;
    if (!store) return;
    if (this.#lockFailure) throw this.#lockFailure;
    const { model, mode } = this.#choices;
    const readOnly = this.#choices.readOnly || undefined;
    // Other commands notice a change by this time, so it must differ even within a millisecond.
    const updatedAt = new Date(Math.max(Date.now(), Date.parse(this.#savedAt ?? "1970") + 1)).toISOString();
    const { cwd, worktree } = this.options;
    const turns = this.#turns;
    const cursor = saveCopy(this.#session.copy, turns);
    const session = { cwd, updatedAt, model, mode, readOnly, worktree, cursor, turns };
    await store.save(this.id, { version: STORAGE_VERSION, ...session });
    this.#savedAt = updatedAt;
  }

  #launch(choices: Choices): Launch {
    return createLaunch({ ...this.options, cwd: this.workspace, policy: this.#policy }, choices, !this.options.store);
  }

  /** Once the result is disposed of, the pool may end the process to make room for another conversation's. */
  #restAfterwards(): Disposable {
    return { [Symbol.dispose]: () => this.#session.rest() };
  }

  #signal(signal: AbortSignal | undefined): AbortSignal {
    return signal ? AbortSignal.any([signal, this.#closing.signal]) : this.#closing.signal;
  }
}

/** Throws unless the session was saved in `cwd`. A session never moves, and is never driven from another directory. */
export function assertBelongs(name: string, saved: SavedSession, cwd: string): void {
  if (realDirectory(saved.cwd) === cwd) return;
  throw new CursorxError("usage", `The session ${name} belongs to ${saved.cwd}.`, {
    hint: "Run cursorx there or with --cwd, or choose another name.",
  });
}
