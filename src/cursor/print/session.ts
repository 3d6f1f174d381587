import type { Part } from "../../core/content.ts";
import { CursorxError } from "../../core/errors.ts";
import type { Turn } from "../../core/events.ts";
import type { AppliedModel, ModelRequest } from "../../core/model.ts";
import type { Approve } from "../../core/settings.ts";
import type { Cli } from "../cli.ts";
import { Queue } from "../queue.ts";
import type { SessionSetup } from "../session-setup.ts";
import type { Mode, SendOptions, Session, SessionRef } from "../session.ts";
import { TodoList } from "../todo-list.ts";
import { TurnFeed } from "../turn-feed.ts";
import { Chat } from "./chat.ts";
import { PrintBuild } from "./command.ts";
import { PrintModelPicker } from "./model-picker.ts";
import { Notices } from "./notices.ts";
import { grantPermissions } from "./permissions.ts";
import { pluginServerId } from "./plugin.ts";
import { type PrintSessionState, PrintTurn } from "./turn.ts";

/** Opens sessions on `agent --print`. They share what has been learnt of the build and of each account's models. */
export class PrintBackend {
  readonly #build = new PrintBuild();
  readonly #picker: PrintModelPicker;

  constructor(cli: Cli) {
    this.#picker = new PrintModelPicker(cli);
  }

  /** With `insteadOfAcp`, a new session's first answer says why it runs in print mode. */
  async open(setup: SessionSetup, { insteadOfAcp = false } = {}): Promise<Session> {
    const { options } = setup;
    const { mcpServers = [], mode = "agent", resume, signal } = options;
    const [chat, notices] = [new Chat(setup), new Notices()];
    if (resume) await chat.recall();
    else if (insteadOfAcp) notices.once("noAcp");
    await grantPermissions(setup);
    const model = await this.#picker.pick(options.model, options, signal);
    const serverNames = new Map(mcpServers.map(({ name }) => [pluginServerId(name), name]));
    const state = { ...setup, build: this.#build, chat, model, mode, serverNames, todos: new TodoList(), notices };
    return new PrintSession(state, this.#picker);
  }
}

/** A conversation that has a process only during a turn. */
class PrintSession implements Session {
  readonly ref: SessionRef;
  readonly workspace: string;
  /** Print mode announces none. */
  readonly commands = [];
  readonly approve: Approve;
  readonly #state: PrintSessionState;
  readonly #picker: PrintModelPicker;
  readonly #closing = new AbortController();
  #turn: PrintTurn | undefined;
  /** Why no further turn can run. */
  #fatalError: CursorxError | undefined;
  /** Two processes must not write to one chat, so everything takes its turn. */
  readonly #queue = new Queue();

  constructor(state: PrintSessionState, picker: PrintModelPicker) {
    // Cursor names its chat only during the first turn, and the profile keeps that name.
    this.ref = { backend: "print", profile: state.profile.name, id: state.profile.name };
    this.workspace = state.options.cwd;
    this.approve = state.rules.approve;
    this.#state = state;
    this.#picker = picker;
  }

  get model(): AppliedModel {
    return this.#state.model.applied;
  }

  get pid(): number | undefined {
    return this.#turn?.pid;
  }

  get alive(): boolean {
    return !this.#closing.signal.aborted && !this.#fatalError;
  }

  get breach(): CursorxError | undefined {
    return this.#fatalError?.code === "fence_breached" ? this.#fatalError : undefined;
  }

  prompt(parts: readonly Part[], signal?: AbortSignal, options?: SendOptions): Turn {
    const { signal: closing } = this.#closing;
    if (closing.aborted) {
      const hint = "Open it again with `resume`.";
      this.#fatalError ??= new CursorxError("crashed", "This session has been closed.", { hint, retryable: true });
    }
    const stopping = signal ? AbortSignal.any([signal, closing]) : closing;
    const feed = new TurnFeed({ ...options, model: () => this.model, rules: this.#state.rules, signal: stopping });
    void this.#queue.run(() => this.#run(parts, feed));
    return feed.turn;
  }

  setModel(model: ModelRequest): Promise<void> {
    return this.#queue.run(async () => {
      this.#state.model = await this.#picker.pick(model, this.#state.options, this.#closing.signal);
    });
  }

  setMode(mode: Mode): Promise<void> {
    return this.#queue.run(() => void (this.#state.mode = mode));
  }

  close(): Promise<void> {
    const { chat, options, profile } = this.#state;
    this.#closing.abort();
    return this.#queue.run(() => profile.release({ keep: chat.id !== undefined || options.resume !== undefined }));
  }

  async #run(parts: readonly Part[], feed: TurnFeed): Promise<void> {
    if (this.#fatalError) return feed.end(this.#fatalError);
    this.#state.profile.touch();
    const turn = (this.#turn = new PrintTurn(this.#state, parts, feed));
    const outcome = await turn.run();
    if (typeof outcome !== "string" && ["fence_breached", "session_lost"].includes(outcome.code))
      this.#fatalError = outcome;
    feed.end(outcome);
    await turn.clearUp();
    this.#turn = undefined;
  }
}
