import type { Part } from "../core/content.ts";
import { CursorxError, type ErrorCode, messageOf } from "../core/errors.ts";
import { realDirectory } from "../core/folders.ts";
import type { Approve } from "../core/settings.ts";
import { cancelled } from "../cursor/failures.ts";
import type { CatchUp } from "../cursor/prompts.ts";
import { Queue } from "../cursor/queue.ts";
import type { Mode, Policy, Session, SessionOptions, SessionRef } from "../cursor/session.ts";
import type { Engine } from "../engine/engine.ts";
import type { Launch } from "../engine/launch-key.ts";
import { type ConnectOptions, SessionKeeper } from "../engine/session-keeper.ts";
import { type AgentEvent, failure, isAnswered, type TurnEnd } from "./events.ts";
import { Checkpoints } from "./checkpoints.ts";
import type { FunctionTools } from "./function-tools.ts";
import type { Hooks } from "./hooks.ts";
import { type SavedSession, type SavedTurn, STORAGE_VERSION } from "./saved-session.ts";
import { formatOf, type Schema } from "./schemas.ts";
import type { SessionStore } from "./session-store.ts";
import { messagesOf, StepLog } from "./transcript.ts";
import { AgentTurn } from "./turn.ts";

/** What a user may change between turns. */
export interface Choices {
  model: string;
  mode: Mode;
  approve?: Approve;
}

export interface ConversationOptions extends Pick<SessionOptions, "cwd" | "credentials" | "mcpServers"> {
  engine: Engine;
  /** The front end's name in the journal. */
  host: string;
  id: string;
  choices: Choices;
  policy?: Pick<Policy, "allow" | "deny" | "trust"> & { readOnly?: boolean };
  instructions?: string;
  tools?: FunctionTools;
  hooks?: Hooks;
  /** Keeps it under its id, where other commands may continue it. Without one, nothing of it outlasts `close`. */
  store?: SessionStore;
  /** Keeps a turn open while Cursor watches a background command, for a user who can end it. */
  keepWatching?: boolean;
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

const REBUILT = "Cursor could not continue this session, so it was rebuilt from the transcript.";

/**
 * One conversation, across any number of Cursor processes. Our transcript is the truth, and Cursor's
 * session a cache of it: each prompt brings along whatever that may lack.
 */
export class Conversation implements AsyncDisposable {
  readonly cwd: string;
  readonly #options: ConversationOptions;
  readonly #keeper: SessionKeeper;
  readonly #queue = new Queue();
  readonly #closing = new AbortController();
  #choices: Choices;
  #turns: SavedTurn[] = [];
  /** How many of the turns Cursor's copy is known to hold. */
  #seen = 0;
  /** Whether the running session is that copy, and not one that is being rebuilt beside it. */
  #resumed = false;
  /** The `updatedAt` of the file as we last read or wrote it. */
  #savedAt: string | undefined;
  #lockFailure: CursorxError | undefined;

  constructor(options: ConversationOptions) {
    this.cwd = options.cwd;
    this.#options = options;
    this.#choices = options.choices;
    this.#keeper = new SessionKeeper(options.engine, { host: options.host, conversation: options.id });
  }

  get id(): string {
    return this.#keeper.owner.conversation;
  }

  get choices(): Choices {
    return this.#choices;
  }

  /** While Cursor runs: what it has confirmed, and the commands and skills that it has announced. */
  get applied(): Pick<Session, "model" | "approve" | "commands"> | undefined {
    return this.#keeper.session;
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
    this.#keeper.owner.spare = true;
    using _alone = await this.#queue.enter();
    await this.#keeper.connect(this.#launchFor(this.#choices), { signal: this.#closing.signal });
  }

  /** Makes a spare the conversation of this name. */
  claim(id: string): void {
    this.#keeper.owner = { host: this.#options.host, conversation: id };
  }

  /** Starts Cursor if need be, and applies `changes`. If that fails, the earlier choices stand. */
  async prepare(changes: Partial<Choices> = {}, signal?: AbortSignal): Promise<void> {
    const cancel = this.#signal(signal);
    try {
      using _alone = await this.#queue.enter(cancel);
      using _lock = await this.#lock(cancel);
      await this.#takeInChanges();
      const choices = { ...this.#choices, ...changes };
      await this.#connect(choices, { signal: cancel });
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
      using _lock = await this.#lock(signal);
      await this.#takeInChanges();
      end = yield* this.#turn(prompt, { ...options, signal });
    } catch (thrown) {
      end = failure(thrown, signal);
    }
    yield end;
  }

  /** Cancels its turns and ends its process. Cursor's copy stays only if a saved session needs it. */
  async close(): Promise<void> {
    this.#closing.abort();
    if (this.#savedAt !== undefined) return this.#keeper.disconnect();
    await this.#keeper.forget();
    await this.#options.store?.tidy(this.id);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async *#turn(
    prompt: Part[],
    { signal, schema, model = this.#choices.model }: TurnOptions & { signal: AbortSignal },
  ): AsyncGenerator<AgentEvent, TurnEnd> {
    const json = schema && (await formatOf(schema));
    const choices = { ...this.#choices, model };
    const hadCopy = this.#seen > 0;
    if (!(await this.#connect(choices, { signal })) && hadCopy) yield { type: "notice", text: REBUILT };
    signal.throwIfAborted();

    const turn: SavedTurn = { prompt, reply: [], outcome: "unfinished" };
    const earlier = this.#turns.push(turn) - 1;
    const checkpoints = new Checkpoints(() => this.#save());
    const log = new StepLog(turn.reply);
    const { tools, hooks = {}, keepWatching } = this.#options;
    const running = new AgentTurn({
      prompt,
      json,
      tools,
      hooks,
      keepWatching,
      signal,
      conversationId: this.id,
      keeper: this.#keeper,
      background: () => this.#background(earlier),
      reconnect: (purpose) => this.#connect(choices, { signal, purpose }),
      onKept: (kept) => {
        if (kept !== "no") this.#seen = earlier;
      },
      async onEvent(event) {
        log.add(event);
        if (event.type === "tool" && event.call.status !== "running") await checkpoints.soon();
      },
    });
    let end: TurnEnd | undefined;
    try {
      await checkpoints.now();
      end = yield* running.run();
    } catch (thrown) {
      end = failure(thrown, signal);
    } finally {
      turn.outcome = isAnswered(end) ? "completed" : end?.type === "error" ? "failed" : "cancelled";
      if (end?.type === "error") turn.error = end.error.code;
      // Cursor can forget any other turn, prompt and all.
      if (isAnswered(end) && running.known) this.#seen = earlier + 1;
      await checkpoints.now();
    }
    if (checkpoints.failure) yield { type: "notice", text: messageOf(checkpoints.failure) };
    return end;
  }

  /** Resolves to whether the session is the one that has seen the earlier turns. */
  async #connect(choices: Choices, options: ConnectOptions): Promise<boolean> {
    options.signal?.throwIfAborted();
    this.#resumed = (await this.#keeper.connect(this.#launchFor(choices), options)).resumed;
    return this.#resumed;
  }

  #launchFor({ model, mode, approve }: Choices): Launch {
    const { cwd, credentials, mcpServers, hooks, tools, store } = this.#options;
    const { readOnly, ...rules } = this.#options.policy ?? {};
    const policy: Policy = { ...rules, approve, fenced: readOnly ? ["shell", "write"] : [] };
    return {
      cwd,
      credentials,
      mcpServers,
      hooks,
      policy,
      mode,
      model: { id: model },
      tools: tools?.offered,
      ephemeral: !store,
    };
  }

  /** What the session lacks of the first `count` turns. */
  #background(count: number): CatchUp {
    const { instructions, tools } = this.#options;
    const seen = this.#resumed ? this.#seen : 0;
    const briefing = tools && {
      fenced: this.#launchFor(this.#choices).policy.fenced,
      offered: tools.offered,
      everyday: tools.offered,
    };
    return {
      ...(seen === 0 && { instructions: instructions || undefined, tools: briefing }),
      messages: messagesOf(this.#turns.slice(seen, count)),
      contextWindow: this.#keeper.session?.model.contextWindow,
    };
  }

  /** Waits for other commands' turns. A new session that cannot be locked goes on unsaved, as on a full disk. */
  async #lock(signal: AbortSignal): Promise<Disposable | undefined> {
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
    const keeper = this.#keeper;
    await (this.#savedAt === undefined ? keeper.forget() : keeper.disconnect());
    const { seen = 0, ...copy } = saved?.cursor ?? {};
    keeper.copy = saved?.cursor && (copy as SessionRef);
    this.#seen = seen;
    this.#turns = saved?.turns ?? this.#turns;
    keeper.failures = this.#turns.slice(seen).flatMap(({ error }) => (error ? [error as ErrorCode] : []));
    this.#savedAt = saved?.updatedAt;
  }

  async #save(): Promise<void> {
    const { store } = this.#options;
    if (!store) return;
    if (this.#lockFailure) throw this.#lockFailure;
    const { model, mode } = this.#choices;
    // It tells other commands of a change, so it must differ even within a millisecond.
    const updatedAt = new Date(Math.max(Date.now(), Date.parse(this.#savedAt ?? "1970") + 1)).toISOString();
    const { cwd, turns } = this;
    const cursor = this.#keeper.copy && { ...this.#keeper.copy, seen: this.#seen };
    await store.save(this.id, { version: STORAGE_VERSION, cwd, updatedAt, model, mode, cursor, turns: [...turns] });
    this.#savedAt = updatedAt;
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
