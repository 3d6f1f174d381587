import type { Part } from "../core/content.ts";
import { CursorxError, messageOf } from "../core/errors.ts";
import { cancelled } from "../cursor/failures.ts";
import { resumePrompt } from "../cursor/prompts.ts";
import { Queue } from "../cursor/queue.ts";
import type { Session } from "../cursor/session.ts";
import { type AgentEvent, failure, type TurnEnd } from "./events.ts";
import type { Hooks } from "./hooks.ts";
import { type Choices, Link, type LinkOptions } from "./link.ts";
import { type Exchange, type SavedSession, STORAGE_VERSION } from "./saved-session.ts";
import type { SessionStore } from "./session-store.ts";
import { messagesOf } from "./transcript.ts";
import { runTurn } from "./turn.ts";

export interface ConversationOptions extends LinkOptions {
  id: string;
  choices: Choices;
  hooks?: Hooks;
  /** Keeps it under its id, where other commands may continue it. Without one it ends with `close`. */
  store?: SessionStore;
  /** Called on having to wait for another command's turn. */
  onWait?: () => void;
}

const REBUILT = "Cursor no longer has this session, so it was rebuilt from the transcript.";

/**
 * One conversation, across any number of Cursor processes. Our transcript is the truth, and Cursor's
 * session a cache of it: each prompt brings along whatever that may lack.
 */
export class Conversation implements AsyncDisposable {
  readonly id: string;
  readonly cwd: string;
  readonly #options: ConversationOptions;
  readonly #link: Link;
  readonly #queue = new Queue();
  readonly #closing = new AbortController();
  #choices: Choices;
  #turns: Exchange[] = [];
  /** The `updatedAt` of the file as we last read or wrote it. */
  #savedAt: string | undefined;

  constructor(options: ConversationOptions) {
    this.id = options.id;
    this.cwd = options.cwd;
    this.#options = options;
    this.#choices = options.choices;
    this.#link = new Link(options);
  }

  get choices(): Choices {
    return this.#choices;
  }

  /** While Cursor runs, what it has confirmed. */
  get applied(): Pick<Session, "model" | "approve"> | undefined {
    return this.#link.session;
  }

  get turns(): readonly Exchange[] {
    return this.#turns;
  }

  /** Starts Cursor if need be, and applies `changes`. If that fails, the earlier choices stand. */
  async prepare(changes: Partial<Choices> = {}, signal?: AbortSignal): Promise<void> {
    const cancel = this.#signal(signal);
    try {
      using _alone = await this.#enter(cancel);
      const choices = { ...this.#choices, ...changes };
      await this.#link.connect(choices, cancel);
      this.#choices = choices;
      // Another command that has it open must learn that its profile's rules were rewritten.
      if (this.#turns.length > 0) await this.#save();
    } catch (thrown) {
      throw cancel.aborted ? cancelled() : thrown;
    }
  }

  /** Runs a turn once those before it have ended. It never throws, and stopping early cancels it. */
  async *stream(prompt: Part[], signal?: AbortSignal): AsyncGenerator<AgentEvent> {
    const cancel = this.#signal(signal);
    let end: TurnEnd;
    try {
      using _alone = await this.#enter(cancel);
      end = yield* this.#exchange(prompt, cancel);
    } catch (thrown) {
      end = failure(thrown, cancel);
    }
    yield end;
  }

  /** Cancels its turns and ends its process. Cursor's copy stays only if a saved session needs it. */
  async close(): Promise<void> {
    this.#closing.abort();
    await this.#link.disconnect();
    if (this.#savedAt !== undefined) return;
    await this.#link.forget();
    await this.#options.store?.tidy(this.id);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async *#exchange(prompt: Part[], signal: AbortSignal): AsyncGenerator<AgentEvent, TurnEnd> {
    const session = await this.#link.connect(this.#choices, signal);
    const unseen = this.#turns.slice(this.#link.copy?.seen);
    if (unseen.some(({ outcome }) => outcome === "completed")) yield { type: "notice", text: REBUILT };
    signal.throwIfAborted();

    const exchange: Exchange = { prompt, reply: [], outcome: "unfinished" };
    this.#turns.push(exchange);
    await this.#save();

    let unsaved: unknown;
    // The turn has had its effects by now, so a full disk must not fail it.
    const checkpoint = (): Promise<unknown> => this.#save().catch((error: unknown) => (unsaved = error));
    let end: TurnEnd | undefined;
    try {
      const { hooks = {} } = this.#options;
      const parts = resumePrompt(messagesOf(unseen), prompt);
      end = yield* runTurn({
        session,
        parts,
        reply: exchange.reply,
        hooks,
        conversationId: this.id,
        signal,
        checkpoint,
      });
    } finally {
      exchange.outcome = outcomeOf(end);
      if (end?.type === "error") exchange.error = end.error.code;
      // Cursor can forget any other turn, prompt and all. Under print, its id is known only now.
      if (exchange.outcome === "completed") this.#link.copy = { ...session.ref, seen: this.#turns.length };
      await checkpoint();
    }
    if (unsaved) yield { type: "notice", text: messageOf(unsaved) };
    return end;
  }

  /** Waits for this process's earlier work and for other commands, and takes in what those have added. */
  async #enter(signal: AbortSignal): Promise<Disposable> {
    using held = new DisposableStack();
    held.use(await this.#queue.enter(signal));
    const { store, onWait } = this.#options;
    held.use(await store?.lock(this.id, signal, onWait));
    const saved = await store?.load(this.id);
    if (saved?.updatedAt !== this.#savedAt) await this.#adopt(saved);
    return held.move();
  }

  async #adopt(saved: SavedSession | undefined): Promise<void> {
    if (saved) assertBelongs(this.id, saved, this.cwd);
    await this.#link.disconnect();
    if (this.#savedAt === undefined) await this.#link.forget();
    this.#link.copy = saved?.cursor;
    this.#turns = saved?.turns ?? this.#turns;
    this.#savedAt = saved?.updatedAt;
  }

  async #save(): Promise<void> {
    const { store } = this.#options;
    if (!store) return;
    const { model, mode } = this.#choices;
    // It tells other commands of a change, so it must differ even within a millisecond.
    const updatedAt = new Date(Math.max(Date.now(), Date.parse(this.#savedAt ?? "1970") + 1)).toISOString();
    const { cwd, turns } = this;
    const cursor = this.#link.copy;
    await store.save(this.id, { version: STORAGE_VERSION, cwd, updatedAt, model, mode, cursor, turns: [...turns] });
    this.#savedAt = updatedAt;
  }

  #signal(signal: AbortSignal | undefined): AbortSignal {
    return signal ? AbortSignal.any([signal, this.#closing.signal]) : this.#closing.signal;
  }
}

/** A session never moves to another directory, nor acts on its own from elsewhere. */
export function assertBelongs(name: string, saved: SavedSession, cwd: string): void {
  if (saved.cwd === cwd) return;
  throw new CursorxError("usage", `The session ${name} belongs to ${saved.cwd}.`, {
    hint: "Run cursorx there or with --cwd, or choose another name.",
  });
}

function outcomeOf(end: TurnEnd | undefined): Exchange["outcome"] {
  if (end?.type === "error") return "failed";
  return end?.stopReason === "end_turn" ? "completed" : "cancelled";
}
