import { resolve } from "node:path";
import * as v from "valibot";
import { type Part, textPart } from "../core/content.ts";
import { CursorxError } from "../core/errors.ts";
import { requireDirectory } from "../core/folders.ts";
import type { ModelInfo } from "../core/model.ts";
import { loadSettings } from "../core/settings.ts";
import { Queue } from "../cursor/queue.ts";
import { createEngine } from "../engine/create-engine.ts";
import type { UndoReport } from "../workspace/report.ts";
import type { UndoOptions } from "../workspace/rewinder.ts";
import { loadImage } from "./attachments.ts";
import { Conversation, type ConversationOptions, type TurnOptions } from "./conversation.ts";
import { type AgentEvent, toAgentEnd } from "./events.ts";
import { FunctionTools } from "./function-tools.ts";
import { checkOptions, checkPromptOptions, type CursorAgentOptions, type PromptOptions } from "./options.ts";
import { collect, type PromptResult } from "./result.ts";
import type { Checked, Schema } from "./schemas.ts";

export interface Prompter {
  /** Runs one turn. Rejects with a `CursorxError` if it fails. */
  prompt<S extends Schema>(text: string, options?: PromptOptions<S>): Promise<PromptResult<Checked<S>>>;
  /** Runs one turn as it is read. It never throws: it ends in one `done` or `error`. Stopping early cancels it. */
  stream(text: string, options?: PromptOptions): AsyncIterable<AgentEvent>;
}

/** A conversation that is kept. Its prompts run one at a time, in order. */
export interface AgentSession extends Prompter, AsyncDisposable {
  readonly key: string;
  /** Takes back the last turn's changes to files, and each further call those of one turn more. */
  undo(options?: UndoOptions): Promise<UndoReport>;
  /** Reverses the last undo. */
  redo(): Promise<UndoReport>;
  /** Cancels its turns, ends its process and forgets it. The key then names a new conversation. */
  close(): Promise<void>;
}

type SharedOptions = Omit<ConversationOptions, "id">;

/** Cursor's agent, for programs. It starts no process before the first prompt, never prints and never exits. */
export class CursorAgent<const Schemas extends readonly Schema[] = readonly Schema[]>
  implements Prompter, AsyncDisposable
{
  readonly #options: CursorAgentOptions;
  readonly #cwd: string;
  readonly #conversations = new Map<string, Conversation>();
  readonly #closings = new Set<Promise<void>>();
  /** Reading an image takes a while, and must not let a later prompt or a close overtake its prompt. */
  readonly #arrivals = new Queue();
  #setup: Promise<SharedOptions> | undefined;
  #shutDown = false;

  /** Throws a `CursorxError` for a bad option. */
  constructor(options: CursorAgentOptions<Schemas> = {}) {
    checkOptions(options);
    this.#options = options;
    this.#cwd = requireDirectory(options.cwd ?? ".");
  }

  /** One turn in a new conversation, whose process has ended when this settles. */
  async prompt<S extends Schema>(text: string, options?: PromptOptions<S>): Promise<PromptResult<Checked<S>>> {
    await using session = this.session(crypto.randomUUID());
    return await session.prompt(text, options);
  }

  async *stream(text: string, options?: PromptOptions): AsyncGenerator<AgentEvent> {
    await using session = this.session(crypto.randomUUID());
    yield* session.stream(text, options);
  }

  /** The conversation that `key` names. It lasts until it is closed or the agent shuts down. */
  session(key: string): AgentSession {
    const close = (): Promise<void> => this.#close(key);
    return {
      key,
      prompt: (text, options) =>
        collect((onChangedFiles) => this.#turn(key, text, options, onChangedFiles), key) as Promise<
          PromptResult<never>
        >,
      stream: (text, options) => this.#turn(key, text, options),
      undo: async (options) => (await this.#arrive(key)).undo(options),
      redo: async () => (await this.#arrive(key)).redo(),
      close,
      [Symbol.asyncDispose]: close,
    };
  }

  /** The account's models, from a cache of up to a day. Rejects if Cursor cannot list them. */
  async models(): Promise<ModelInfo[]> {
    const { engine, credentials } = await this.#sharedOptions();
    const { models, source, error } = await engine.cursor.models({ credentials });
    if (error && source === "fallback") throw error;
    return models;
  }

  /** Cancels every turn, and resolves once every process has ended. Later prompts fail. */
  async shutdown(): Promise<void> {
    this.#shutDown = true;
    await this.#arrivals.run(() => {});
    await Promise.all([...this.#closings, ...[...this.#conversations.keys()].map((key) => this.#close(key))]);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.shutdown();
  }

  async *#turn(
    key: string,
    text: string,
    options: PromptOptions = {},
    onChangedFiles?: TurnOptions["onChangedFiles"],
  ): AsyncGenerator<AgentEvent> {
    let events: AsyncIterable<AgentEvent> | AgentEvent[];
    try {
      this.#assertRunning();
      checkPromptOptions(options);
      using _place = await this.#arrivals.enter();
      const prompt = await this.#readPrompt(text, options);
      const conversation = await this.#conversation(key);
      events = conversation.turn(prompt, { ...options, keepsAllText: !options.schema, onChangedFiles });
    } catch (thrown) {
      events = [toAgentEnd(thrown)];
    }
    yield* events;
  }

  /** Resolves to the conversation once all earlier prompts have reached it. */
  async #arrive(key: string): Promise<Conversation> {
    this.#assertRunning();
    using _place = await this.#arrivals.enter();
    return await this.#conversation(key);
  }

  async #conversation(key: string): Promise<Conversation> {
    const setup = await this.#sharedOptions();
    if (setup.tools?.holdsUp(key)) {
      throw new CursorxError("usage", "A tool cannot prompt the session that waits for its result, nor undo in it.", {
        hint: "Prompt the agent, or another session.",
      });
    }
    const conversation = this.#conversations.get(key) ?? new Conversation({ ...setup, id: key });
    this.#conversations.set(key, conversation);
    return conversation;
  }

  #assertRunning(): void {
    if (this.#shutDown) throw new CursorxError("usage", "This agent has been shut down.");
  }

  /** Loads the settings once. After a failure it tries again, since `config.json` may only have been half written. */
  #sharedOptions(): Promise<SharedOptions> {
    return (this.#setup ??= this.#prepare().catch((error: unknown) => {
      this.#setup = undefined;
      throw error;
    }));
  }

  async #close(key: string): Promise<void> {
    await this.#arrivals.run(() => {});
    const closing = this.#conversations.get(key)?.close();
    if (!closing) return;
    this.#conversations.delete(key);
    this.#closings.add(closing);
    await closing.finally(() => this.#closings.delete(closing));
  }

  async #readPrompt(text: string, { images = [] }: PromptOptions): Promise<Part[]> {
    if (!v.is(v.string(), text) || (!text.trim() && images.length === 0)) {
      throw new CursorxError("usage", "A prompt must be text, and can be empty only if it has an image.");
    }
    const sources = images.map((image) => (typeof image === "string" ? resolve(this.#cwd, image) : image));
    const loaded = await Promise.all(sources.map(loadImage));
    return text.trim() ? [textPart(text), ...loaded] : loaded;
  }

  async #prepare(): Promise<SharedOptions> {
    const { env = process.env, model, backend, mode = "agent", maxPromptsPerHour, maxToolCalls } = this.#options;
    const { apiKey, authToken, readOnly, allow, deny, trust } = this.#options;
    const { instructions, tools = [], mcpServers, hooks, aliases, fallbackModels } = this.#options;
    // A hook that guards tool calls must not be passed over because of a setting made elsewhere.
    const approve = this.#options.approve ?? (hooks?.onPermission ? "ask" : undefined);
    const given = { model, backend, approve, aliases, fallbackModels, maxPromptsPerHour, maxToolCalls };
    const settings = await loadSettings(env, given);
    // A program ends its own conversations, and has as many as it likes unless it says otherwise.
    const pool = { maxAgents: this.#options.maxAgents ?? Infinity, idleMinutes: Infinity };
    return {
      engine: createEngine({ ...settings, ...pool }, { env, limits: { queueLength: Infinity } }),
      host: "library",
      cwd: this.#cwd,
      choices: { model: settings.model, mode, approve: settings.approve },
      credentials: { apiKey, authToken },
      policy: { readOnly, allow, deny, trust },
      instructions,
      tools: tools.length > 0 ? await FunctionTools.of(tools) : undefined,
      mcpServers,
      hooks,
    };
  }
}
