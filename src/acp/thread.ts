import type * as acp from "@agentclientprotocol/sdk";
import type { Choices, Conversation } from "../agent/conversation.ts";
import type { AgentEvent } from "../agent/events.ts";
import { type ConversationContext, openConversation } from "../agent/open-conversation.ts";
import { newSessionName } from "../agent/session-store.ts";
import { CursorxError } from "../core/errors.ts";
import type { ModelInfo } from "../core/model.ts";
import { Queue } from "../cursor/queue.ts";
import type { McpServer, ModelsOptions } from "../cursor/session.ts";
import { rememberTrust, untrustedHooks, type UntrustedHooks } from "../cursor/trust.ts";
import { cancelTask, followTask } from "../tasks/follow.ts";
import { findTask, isLive } from "../tasks/status.ts";
import { Asker } from "./asking.ts";
import { changeOption, describeModes, describeOptions, type Offer } from "./config-options.ts";
import { readPrompt } from "./prompt.ts";
import { findCommand, listCommands } from "./slash-commands.ts";
import { ThreadView } from "./view.ts";

/** What all threads know of the editor. */
export interface Editor {
  /** Its name in the journal. */
  name: string;
  capabilities: acp.ClientCapabilities;
  /** The directories that the user has trusted for as long as the editor runs. */
  trusted: Set<string>;
}

interface ThreadOptions {
  client: acp.AgentContext;
  editor: Editor;
  servers: McpServer[];
  /** Called before the thread asks for a Cursor process, so that other threads can `giveWay`. */
  onDemand: () => void;
}

const STOP_REASONS = {
  end_turn: "end_turn",
  unconfirmed: "end_turn",
  max_tokens: "max_tokens",
  cancelled: "cancelled",
} as const;

/** One of the editor's threads: a conversation, and how it is shown. */
export class Thread {
  #conversation!: Conversation;
  #models: ModelInfo[] = [];
  #warmUp = new AbortController();
  #discovery: Promise<void> | undefined;
  #followsTask = false;
  /** One for each prompt that runs or waits for its turn. */
  readonly #prompts = new Set<AbortController>();
  readonly #queue = new Queue();
  readonly #closing = new AbortController();
  readonly #view: ThreadView;
  readonly #asker: Asker;

  /** Opens the saved session of that name, or a new one. It starts nothing. */
  static async open(context: ConversationContext, name: string | undefined, options: ThreadOptions): Promise<Thread> {
    const thread = new Thread(context, name ?? newSessionName(), options);
    await thread.#openConversation();
    return thread;
  }

  private constructor(
    private readonly context: ConversationContext,
    readonly id: string,
    private readonly options: ThreadOptions,
  ) {
    const { client, editor } = options;
    this.#view = new ThreadView(client, id, () => this.#conversation.workspace, editor.capabilities);
    this.#asker = new Asker(client, id, this.#view, editor.capabilities);
  }

  get state(): { modes: acp.SessionModeState; configOptions: acp.SessionConfigOption[] } {
    const { choices } = this.#conversation;
    return { modes: describeModes(choices, this.#offer), configOptions: describeOptions(choices, this.#offer) };
  }

  /** Shows the saved turns. Of a task that still runs it shows only the prompt, and `startSoon` then follows it. */
  async replay(): Promise<void> {
    const { spec, store } = this.context;
    if (!spec.save || !store.has(this.id)) return;
    const earlier = (await store.load(this.id))?.turns ?? [];
    const { status, run } = await findTask(store, this.id);
    this.#followsTask = isLive(status) && run !== undefined;
    // A turn may have ended since the first reading.
    const turns = this.#followsTask ? earlier : ((await store.load(this.id))?.turns ?? []);
    for (const turn of turns) {
      const runs = this.#followsTask && turn === turns.at(-1) && turn.outcome === "unfinished";
      await this.#view.replay(runs ? { ...turn, reply: [] } : turn);
    }
  }

  /** Lists the commands and starts Cursor, once the editor has had its answer and so knows the thread. */
  startSoon(): void {
    const start = async (): Promise<void> => {
      await this.#view.send(listCommands([]));
      if (this.#followsTask) await this.#followTask();
      await this.#startCursor();
    };
    setImmediate(() => void start());
  }

  /** Gives up a start that only waits for a free process, since nobody has written to this thread yet. */
  giveWay(): void {
    const row = this.context.engine.running().find(({ id }) => id === this.id);
    if (row?.state === "waiting") this.#warmUp.abort();
  }

  /** Runs a turn or one of our commands, after any that came before it. */
  async prompt(blocks: acp.ContentBlock[], request: AbortSignal): Promise<acp.PromptResponse> {
    return { stopReason: await this.#inTurn((signal) => this.#answer(blocks, signal), request) };
  }

  cancel(): void {
    for (const prompt of this.#prompts) prompt.abort();
  }

  /** Changes the mode, the model or one of its options. If Cursor refuses that, it throws and nothing changes. */
  async configure(option: string, value: string): Promise<acp.SetSessionConfigOptionResponse> {
    const conversation = this.#conversation;
    if (option !== "mode") await this.#discoverModels();
    const changes = changeOption(option, value, conversation.choices, this.#offer);
    if (this.#prompts.size > 0) await this.#changeInMidTurn(changes);
    else if (changes.model && !(await this.#findUntrusted())) {
      this.options.onDemand();
      await conversation.prepare(changes);
    } else {
      conversation.choose({ ...conversation.choices, ...changes });
      void this.#startCursor();
    }
    const { modes, configOptions } = this.state;
    // The mode is shown in two places.
    if (option === "mode") {
      await this.#view.send({ sessionUpdate: "current_mode_update", currentModeId: modes.currentModeId });
      await this.#view.send({ sessionUpdate: "config_option_update", configOptions });
    }
    return { configOptions };
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all([this.#conversation.close(), this.#discovery, this.#queue.run(() => {})]);
  }

  get #offer(): Offer {
    const switches = Boolean(this.options.editor.capabilities.session?.configOptions?.boolean);
    return { models: this.#models, switches, onlyReadOnly: this.context.spec.policy.readOnly ?? false };
  }

  async #openConversation(): Promise<void> {
    const { spec, store } = this.context;
    const { editor, servers } = this.options;
    const policy = {
      ...spec.policy,
      get trust() {
        return spec.policy.trust || editor.trusted.has(spec.cwd);
      },
    };
    const conversation = await openConversation({ ...this.context, spec: { ...spec, policy } }, this.id, {
      host: editor.name,
      hooks: this.#asker.hooks,
      mcpServers: servers.length > 0 ? servers : undefined,
      keepWatching: true,
      onCommands: (commands) => void this.#view.send(listCommands(commands)),
      onWait: () => void this.#view.notice("Waiting for another command's turn in this session to end."),
    });
    if (spec.save && (await store.load(this.id))?.readOnly)
      conversation.choose({ ...conversation.choices, readOnly: true });
    this.#conversation = conversation;
    await this.#learnModels({ discover: "never" });
  }

  /** Starts Cursor while the user types. */
  async #startCursor(): Promise<void> {
    this.options.onDemand();
    if (this.#warmUp.signal.aborted) this.#warmUp = new AbortController();
    const { signal } = this.#warmUp;
    try {
      if (await this.#findUntrusted()) return;
      await this.#conversation.prepare({}, signal);
      // Only now, so that it does not slow the start. With a fresh cache it starts no process.
      await this.#discoverModels();
    } catch {
      // The first prompt meets the failure again, and tells of it.
    }
  }

  /** Replaces the cached list of models with the account's own. It never rejects, and after a failure tries again. */
  #discoverModels(): Promise<void> {
    return (this.#discovery ??= (async () => {
      const before = JSON.stringify(this.state.configOptions);
      if (!(await this.#learnModels({ signal: this.#closing.signal }))) this.#discovery = undefined;
      const { configOptions } = this.state;
      if (JSON.stringify(configOptions) !== before)
        await this.#view.send({ sessionUpdate: "config_option_update", configOptions });
    })());
  }

  /** Returns whether that went well. */
  async #learnModels(options: ModelsOptions): Promise<boolean> {
    const { models, error } = await this.context.engine.cursor.models(options);
    this.#models = models;
    return error === undefined;
  }

  /** Cursor takes a change only between turns, and a user who asks for read-only must not see one more write. */
  async #changeInMidTurn(changes: Partial<Choices>): Promise<void> {
    const { choices } = this.#conversation;
    this.#conversation.choose({ ...choices, ...changes });
    if (!changes.readOnly || choices.readOnly) return this.#view.notice("The change applies from your next message.");
    await this.#view.notice("The turn was stopped, since it could still write.");
    this.cancel();
    await this.#queue.run(() => {});
  }

  /** Does work that a cancel ends, once the work before it is done. */
  async #inTurn(
    work: (signal: AbortSignal) => Promise<acp.StopReason>,
    ...signals: AbortSignal[]
  ): Promise<acp.StopReason> {
    const cancel = new AbortController();
    const signal = AbortSignal.any([...signals, cancel.signal, this.#closing.signal]);
    this.#prompts.add(cancel);
    try {
      using _alone = await this.#queue.enter(signal);
      return await work(signal);
    } catch (thrown) {
      // A breach must be told even to a user who has cancelled.
      if (signal.aborted && CursorxError.from(thrown).code !== "fence_breached") return "cancelled";
      throw thrown;
    } finally {
      this.#prompts.delete(cancel);
    }
  }

  /** Shows the session's task to its end, and answers its requests. A cancel ends the task, and closing leaves it running. */
  async #followTask(): Promise<void> {
    const { env } = this.context.engine;
    const { signal: closing } = this.#closing;
    const follow = async (signal: AbortSignal): Promise<acp.StopReason> => {
      for await (const event of followTask(env, this.id, { signal, hooks: this.#asker.hooks })) {
        if (event.type === "error") throw event.error;
        await this.#view.show(event);
      }
      if (signal.aborted && !closing.aborted) await cancelTask(env, this.id);
      return "end_turn";
    };
    await this.#inTurn(follow).catch((thrown: unknown) => this.#view.notice(CursorxError.from(thrown).describe()));
  }

  async #answer(blocks: acp.ContentBlock[], signal: AbortSignal): Promise<acp.StopReason> {
    const { engine } = this.context;
    const command = findCommand(blocks);
    if (command) {
      await this.#view.say(
        await command({ conversation: this.#conversation, asker: this.#asker, env: engine.env, signal }),
      );
      return "end_turn";
    }
    const prompt = await readPrompt(blocks, this.#conversation, engine.env);
    await this.#requireTrust(signal);
    this.options.onDemand();
    return this.#show(this.#conversation.turn(prompt, { signal }));
  }

  /** Shows a turn and then the size of its context. Throws if it has failed. */
  async #show(events: AsyncIterable<AgentEvent>): Promise<acp.StopReason> {
    let size: number | undefined;
    for await (const event of events) {
      if (event.type === "start") size = event.model.contextWindow;
      else if (event.type === "usage") size = event.usage.window?.sizeTokens ?? size;
      else if (event.type !== "done" && event.type !== "error") await this.#view.show(event);
      else {
        if (size)
          await this.#view.send({ sessionUpdate: "usage_update", used: this.#conversation.contextTokens, size });
        if (event.type === "error") throw event.error;
        return STOP_REASONS[event.stopReason];
      }
    }
    return "cancelled";
  }

  async #findUntrusted(): Promise<UntrustedHooks | undefined> {
    const { cwd, policy, defaults } = this.context.spec;
    // A worktree has no hooks that are not trusted.
    if (this.#conversation.workspace !== cwd) return undefined;
    if (policy.trust || defaults.approve === "all" || this.options.editor.trusted.has(cwd)) return undefined;
    return untrustedHooks(this.context.engine.env, cwd);
  }

  async #requireTrust(signal: AbortSignal): Promise<void> {
    const hooks = await this.#findUntrusted();
    if (!hooks) return;
    const trust = await this.#asker.trusts(hooks.files, signal);
    if (trust === "always") await rememberTrust(this.context.engine.env, hooks.project);
    else if (trust === "once") this.options.editor.trusted.add(this.context.spec.cwd);
    else {
      throw new CursorxError("untrusted", `Cursor was not started, since it would run ${hooks.files.join(" and ")}.`, {
        hint: "Read that first, then send your message again to be asked anew.",
      });
    }
  }
}
