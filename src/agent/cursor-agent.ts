import { resolve } from "node:path";
import * as v from "valibot";
import { type Part, textPart } from "../core/content.ts";
import { CursorxError } from "../core/errors.ts";
import { loadSettings } from "../core/settings.ts";
import { createCursor } from "../cursor/cursor.ts";
import { Conversation, type ConversationOptions } from "./conversation.ts";
import { type AgentEvent, failure } from "./events.ts";
import { loadImage } from "./images.ts";
import {
  checkOptions,
  checkPromptOptions,
  type CursorAgentOptions,
  type PromptOptions,
  workspaceAt,
} from "./options.ts";
import { collect, type PromptResult } from "./result.ts";

export interface Prompter {
  /** Runs one turn. Rejects with a `CursorxError` if it fails. */
  prompt(text: string, options?: PromptOptions): Promise<PromptResult>;
  /** Runs one turn as it is read. It never throws: it ends in one `done` or `error`. Stopping early cancels it. */
  stream(text: string, options?: PromptOptions): AsyncIterable<AgentEvent>;
}

/** A conversation that is kept. Its prompts run one at a time, in order. */
export interface AgentSession extends Prompter, AsyncDisposable {
  readonly key: string;
  /** Cancels its turns, ends its process and forgets it. The key then names a new conversation. */
  close(): Promise<void>;
}

type Setup = Omit<ConversationOptions, "id">;

/** Cursor's agent, for programs. It starts no process before the first prompt, never prints and never exits. */
export class CursorAgent implements Prompter, AsyncDisposable {
  readonly #options: CursorAgentOptions;
  readonly #cwd: string;
  readonly #conversations = new Map<string, Conversation>();
  readonly #closings = new Set<Promise<void>>();
  #setup: Promise<Setup> | undefined;
  #shutDown = false;

  /** Throws a `CursorxError` for a bad option. */
  constructor(options: CursorAgentOptions = {}) {
    checkOptions(options);
    this.#options = options;
    this.#cwd = workspaceAt(options.cwd);
  }

  /** One turn in a new conversation, whose process has ended when this settles. */
  async prompt(text: string, options?: PromptOptions): Promise<PromptResult> {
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
      prompt: (text, options) => collect(this.#turn(key, text, options), key),
      stream: (text, options) => this.#turn(key, text, options),
      close,
      [Symbol.asyncDispose]: close,
    };
  }

  /** Cancels every turn, and resolves once every process has ended. Later prompts fail. */
  async shutdown(): Promise<void> {
    this.#shutDown = true;
    await Promise.allSettled([this.#setup]);
    await Promise.all([...this.#closings, ...[...this.#conversations.keys()].map((key) => this.#close(key))]);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.shutdown();
  }

  async *#turn(key: string, text: string, options: PromptOptions = {}): AsyncGenerator<AgentEvent> {
    let events: AsyncIterable<AgentEvent> | AgentEvent[];
    try {
      if (this.#shutDown) throw new CursorxError("usage", "This agent has been shut down.");
      checkPromptOptions(options);
      const prompt = this.#partsOf(text, options);
      const setup = await (this.#setup ??= this.#prepare());
      const conversation = this.#conversations.get(key) ?? new Conversation({ ...setup, id: key });
      this.#conversations.set(key, conversation);
      events = conversation.stream(prompt, options.signal);
    } catch (thrown) {
      events = [failure(thrown)];
    }
    yield* events;
  }

  async #close(key: string): Promise<void> {
    // Behind any prompt that was made before this call, and has yet to create its conversation.
    await Promise.allSettled([this.#setup]);
    const closing = this.#conversations.get(key)?.close();
    if (!closing) return;
    this.#conversations.delete(key);
    this.#closings.add(closing);
    await closing.finally(() => this.#closings.delete(closing));
  }

  #partsOf(text: string, { images = [] }: PromptOptions): Part[] {
    if (!v.is(v.string(), text) || (!text.trim() && images.length === 0)) {
      throw new CursorxError("usage", "A prompt must be text, and can be empty only if it has an image.");
    }
    const loaded = images.map((image) => loadImage(typeof image === "string" ? resolve(this.#cwd, image) : image));
    return text.trim() ? [textPart(text), ...loaded] : loaded;
  }

  async #prepare(): Promise<Setup> {
    const { env = process.env, model, backend, mode = "agent", apiKey, authToken, hooks } = this.#options;
    // A hook that guards tool calls must not be passed over because of a setting made elsewhere.
    const approve = this.#options.approve ?? (hooks?.onPermission ? "ask" : undefined);
    const settings = await loadSettings(env, { model, backend, approve });
    return {
      cursor: createCursor({ env, backend: settings.backend }),
      cwd: this.#cwd,
      choices: { model: settings.model, mode, approve: settings.approve },
      credentials: { apiKey, authToken },
      readOnly: this.#options.readOnly,
      mcpServers: this.#options.mcpServers,
      hooks,
    };
  }
}
