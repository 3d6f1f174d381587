import type * as acp from "@agentclientprotocol/sdk";
import type { Conversation } from "../agent/conversation.ts";
import { type AgentEvent, toAgentEnd } from "../agent/events.ts";
import { type ConversationContext, createConversation } from "../agent/open-conversation.ts";
import { CursorxError } from "../core/errors.ts";
import { isEnd } from "../core/events.ts";
import { realDirectory } from "../core/folders.ts";
import { quoteForShell } from "../core/printable.ts";
import { findMissingServers } from "../cursor/missing-servers.ts";
import { Queue } from "../cursor/queue.ts";
import type { CursorCommand, McpServer, ModelList } from "../cursor/session.ts";
import { grantsTrust, rememberTrust, untrustedHooks, type UntrustedHooks } from "../cursor/trust.ts";
import { Asker } from "./asking.ts";
import { changeMode, changeModel, describeModes, describeOptions, type Offer } from "./config-options.ts";
import { ThreadHistory } from "./history.ts";
import { readEditorPrompt } from "./prompt.ts";
import { findCommand, listCommands } from "./slash-commands.ts";
import { ThreadView } from "./view.ts";

/** What all threads share. */
export interface Editor {
  client: acp.AgentContext;
  /** The editor's name in the journal. */
  name: string;
  capabilities: acp.ClientCapabilities;
  /** The directories that the user has trusted for as long as the editor runs. */
  trusted: Set<string>;
  /** Whether the user has chosen read-only, by thread. A session saves that choice only once Cursor has started. */
  readOnly: Map<string, boolean>;
  /** Calls `giveWay` on every thread. A thread calls this before it asks for a Cursor process. */
  makeWay(): void;
}

const APPLIES_LATER = "The change applies from your next message.";

/** One of the editor's threads: a conversation, whose prompts and changes of model run in the order in which they came. */
export class Thread {
  readonly #queue = new Queue();
  readonly #closing = new AbortController();
  #cancel = new AbortController();
  #warmUp = new AbortController();
  #discovery: Promise<void> | undefined;
  /** How many turns run or are queued, a followed one included. */
  #pending = 0;
  /** Whether a turn that this thread sent is running. */
  #answering = false;
  #announced: readonly CursorCommand[] = [];

  /** Opens the session of that name, saved or new. It starts nothing. */
  static async open(context: ConversationContext, id: string, editor: Editor, servers: McpServer[]): Promise<Thread> {
    const { spec, store, engine } = context;
    const saved = spec.save ? await store.load(id) : undefined;
    // Some editors list the sessions of every project.
    if (saved && realDirectory(saved.cwd) !== spec.cwd) {
      throw new CursorxError("usage", `This chat belongs to ${saved.cwd}.`, {
        hint: "Open that folder in the editor.",
      });
    }
    const view = new ThreadView(editor.client, id, editor.capabilities, () => conversation.workspace);
    const asker = new Asker(view);
    const policy = {
      ...spec.policy,
      // The user may trust the project later, and in another thread.
      get trust() {
        return spec.policy.trust || editor.trusted.has(spec.cwd);
      },
    };
    const conversation: Conversation = await createConversation({ ...context, spec: { ...spec, policy } }, id, saved, {
      host: editor.name,
      hooks: asker.hooks,
      mcpServers: servers.length > 0 ? servers : undefined,
      keepWatching: true,
      onCommands: (commands) => void thread.showCommands(commands),
      onWait: () => void view.notice("Waiting for another command's turn in this session to end."),
    });
    conversation.choose({ ...conversation.choices, readOnly: editor.readOnly.get(id) ?? saved?.readOnly });
    const history = new ThreadHistory(context, view, saved?.turns.length ?? 0);
    const list = await engine.cursor.models({ discover: "never" });
    const thread = new Thread(context, editor, conversation, view, asker, history, list, servers);
    return thread;
  }

  private constructor(
    private readonly context: ConversationContext,
    private readonly editor: Editor,
    private readonly conversation: Conversation,
    private readonly view: ThreadView,
    private readonly asker: Asker,
    readonly history: ThreadHistory,
    private list: ModelList,
    private readonly servers: McpServer[],
  ) {}

  get state(): { modes: acp.SessionModeState; configOptions: acp.SessionConfigOption[] } {
    const { choices } = this.conversation;
    return { modes: describeModes(choices, this.#offer), configOptions: describeOptions(choices, this.#offer) };
  }

  /** Lists the commands, follows a running turn and starts Cursor, once the editor has had its answer and knows the thread. */
  startSoon(): void {
    const { id, cwd, workspace } = this.conversation;
    const start = async (): Promise<void> => {
      if (workspace !== cwd) {
        const apply = `cursorx sessions apply ${quoteForShell(id)}`;
        void this.view.notice(`This chat edits a worktree. \`${apply}\` brings its changes into the project.`);
      }
      for (const text of findMissingServers(this.servers, this.context.engine.env, workspace))
        void this.view.notice(text);
      await Promise.all([this.showCommands(), this.history.runner && this.#follow()]);
      await this.#startCursor();
    };
    setImmediate(() => void start());
  }

  /** Lists our commands, and those that Cursor announces now or has announced last. */
  showCommands(announced = this.#announced): Promise<void> {
    this.#announced = announced;
    return this.view.send(listCommands(announced));
  }

  /** Gives up starting Cursor ahead of a prompt, unless that start already has a seat. */
  giveWay(): void {
    const row = this.context.engine.running().find(({ id }) => id === this.conversation.id);
    if (row && row.state !== "waiting") return;
    this.#warmUp.abort();
    this.#warmUp = new AbortController();
  }

  /** Runs a turn or one of our commands. Throws if that fails. */
  async prompt(blocks: acp.ContentBlock[], request: AbortSignal): Promise<acp.PromptResponse> {
    return { stopReason: await this.#enqueue((signal) => this.#answer(blocks, signal), request) };
  }

  /** Cancels what runs, and all that is queued behind it. */
  cancel(): void {
    this.#cancel.abort();
    this.#cancel = new AbortController();
  }

  /** Changes the mode, the model or one of its options. If Cursor refuses that, it throws and nothing changes. */
  async configure(option: string, value: string): Promise<acp.SetSessionConfigOptionResponse> {
    if (option === "mode") await this.#setMode(value);
    else if (this.#pending > 0) await this.#setModel(option, value, { inMidTurn: true });
    else await this.#queue.run(() => this.#setModel(option, value, { inMidTurn: false }));
    return { configOptions: this.state.configOptions };
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all([this.conversation.close(), this.#discovery, this.#queue.run(() => {})]);
  }

  get #offer(): Offer {
    const switches = Boolean(this.editor.capabilities.session?.configOptions?.boolean);
    return { models: this.list.models, switches, onlyReadOnly: this.context.spec.policy.readOnly ?? false };
  }

  /** Starts Cursor while the user types. The models are listed after that, so as not to slow the start. */
  async #startCursor(): Promise<void> {
    this.editor.makeWay();
    const { signal } = this.#warmUp;
    try {
      if (!(await this.#findUntrusted())) await this.conversation.prepare({}, signal);
    } catch {
      // The first prompt meets the same failure, and reports it.
    }
    await this.#discoverModels();
  }

  /** Gives the editor the account's models in place of the cached ones. After a failure, the next call tries again. */
  async #discoverModels(): Promise<void> {
    const { signal } = this.#closing;
    const discover = async (): Promise<void> => {
      const list = await this.context.engine.cursor.models({ signal });
      const isNews = JSON.stringify(list.models) !== JSON.stringify(this.list.models);
      this.list = list;
      if (list.error) this.#discovery = undefined;
      if (isNews) await this.#showOptions();
    };
    if (!signal.aborted) await (this.#discovery ??= discover());
  }

  #showOptions(): Promise<void> {
    return this.view.send({ sessionUpdate: "config_option_update", configOptions: this.state.configOptions });
  }

  /** Changes the mode. Cursor takes that only between turns, so asking for read-only stops a turn that could write. */
  async #setMode(id: string): Promise<void> {
    const { conversation, view } = this;
    const before = conversation.choices;
    const { mode, readOnly } = changeMode(id, this.#offer);
    conversation.choose({ ...before, mode, readOnly });
    this.editor.readOnly.set(conversation.id, readOnly);
    if (this.#answering && readOnly && !before.readOnly) {
      this.cancel();
      await this.#queue.run(() => view.notice("The turn was stopped, since it could still write."));
    } else if (this.#pending > 0) await view.notice(APPLIES_LATER);
    else void this.#startCursor();
    // An editor may show the mode in either of two places.
    await view.send({ sessionUpdate: "current_mode_update", currentModeId: id });
    await this.#showOptions();
  }

  async #setModel(option: string, value: string, { inMidTurn }: { inMidTurn: boolean }): Promise<void> {
    const { conversation } = this;
    await this.#discoverModels();
    if (this.list.error && this.list.source === "fallback") throw this.list.error;
    const model = changeModel(option, value, conversation.choices.model, this.list.models);
    if (inMidTurn || (await this.#findUntrusted())) {
      conversation.choose({ ...conversation.choices, model });
      if (inMidTurn) await this.view.notice(APPLIES_LATER);
    } else {
      this.editor.makeWay();
      await conversation.prepare({ model }, this.#cancel.signal);
    }
  }

  /** Does work that a cancel ends, once the work before it is done. */
  async #enqueue(
    work: (signal: AbortSignal) => Promise<acp.StopReason>,
    ...signals: AbortSignal[]
  ): Promise<acp.StopReason> {
    const signal = AbortSignal.any([...signals, this.#cancel.signal, this.#closing.signal]);
    this.#pending++;
    try {
      using _alone = await this.#queue.enter(signal);
      return await work(signal);
    } catch (thrown) {
      if (toAgentEnd(thrown, signal).type === "error") throw thrown;
      return "cancelled";
    } finally {
      this.#pending--;
    }
  }

  /** Shows the turn that runs elsewhere. The editor's own prompts wait behind it. */
  async #follow(): Promise<void> {
    const signals = { cancel: this.#cancel.signal, closing: this.#closing.signal };
    const follow = (): Promise<acp.StopReason> => this.history.follow(this.asker.hooks, signals).then(() => "end_turn");
    await this.#enqueue(follow).catch((thrown: unknown) => this.view.notice(CursorxError.from(thrown).describe()));
  }

  async #answer(blocks: acp.ContentBlock[], signal: AbortSignal): Promise<acp.StopReason> {
    const { conversation, asker } = this;
    const { env } = this.context.engine;
    const command = findCommand(blocks);
    if (command) {
      this.giveWay();
      await this.view.say(await command({ conversation, asker, env, signal }));
      return "end_turn";
    }
    const prompt = await readEditorPrompt(blocks, conversation, env);
    await this.#requireTrust(signal);
    this.editor.makeWay();
    this.#answering = true;
    return this.#showTurn(conversation.turn(prompt, { signal })).finally(() => (this.#answering = false));
  }

  /** Shows a turn and then the size of its context. Throws if the turn has failed. */
  async #showTurn(events: AsyncIterable<AgentEvent>): Promise<acp.StopReason> {
    const { conversation, view } = this;
    let size: number | undefined;
    for await (const event of events) {
      if (event.type === "start") {
        size = event.model.contextWindow;
        await this.history.addOwnTurn(conversation.turns);
        // The user may have signed in since the last try.
        void this.#discoverModels();
      } else if (event.type === "usage") size = event.usage.window?.sizeTokens ?? size;
      else if (!isEnd(event)) await view.show(event);
      else {
        await this.history.addOwnTurn(conversation.turns);
        if (size) await view.send({ sessionUpdate: "usage_update", used: conversation.contextTokens, size });
        if (event.type === "error") throw event.error;
        return event.stopReason === "unconfirmed" ? "end_turn" : event.stopReason;
      }
    }
    return "cancelled";
  }

  async #findUntrusted(): Promise<UntrustedHooks | undefined> {
    const { cwd, policy, defaults } = this.context.spec;
    const isTrusted = grantsTrust(policy, defaults.approve) || this.editor.trusted.has(cwd);
    // An untrusted project's hooks are left out of its worktrees.
    if (isTrusted || this.conversation.workspace !== cwd) return undefined;
    return untrustedHooks(this.context.engine.env, cwd);
  }

  async #requireTrust(signal: AbortSignal): Promise<void> {
    const hooks = await this.#findUntrusted();
    if (!hooks) return;
    const trust = await this.asker.trusts(hooks.files, signal);
    if (trust === "always") await rememberTrust(this.context.engine.env, hooks.project);
    else if (trust === "once") this.editor.trusted.add(this.context.spec.cwd);
    else {
      throw new CursorxError("untrusted", `Cursor was not started, since it would run ${hooks.files.join(" and ")}.`, {
        hint: "Read the hooks first. You are asked again at your next message.",
      });
    }
  }
}
