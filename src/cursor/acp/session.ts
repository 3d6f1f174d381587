import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Part } from "../../core/content.ts";
import { CursorxError } from "../../core/errors.ts";
import type { Turn, Usage } from "../../core/events.ts";
import type { AppliedModel, ModelRequest } from "../../core/model.ts";
import type { Approve } from "../../core/settings.ts";
import { sessionEnded } from "../failures.ts";
import { Queue } from "../queue.ts";
import type { CursorCommand, Mode, SendOptions, Session, SessionRef } from "../session.ts";
import type { SessionSetup } from "../session-setup.ts";
import { type ReportedEnding, TurnFeed } from "../turn-feed.ts";
import { Asks } from "./asks.ts";
import type { Connection } from "./connection.ts";
import { readContextSize } from "./context-size.ts";
import { AcpListener } from "./listener.ts";
import { Acknowledged, type OpenedSession } from "./messages.ts";
import { AcpModelPicker } from "./model-picker.ts";
import { AcpTurn } from "./turn.ts";

export class AcpSession implements Session {
  readonly ref: SessionRef;
  readonly workspace: string;
  readonly approve: Approve;
  readonly #listener: AcpListener;
  readonly #picker: AcpModelPicker;
  readonly #offeredModes: string[];
  #wantedModel: ModelRequest;
  #wantedMode: string | undefined;
  /** Cursor can only load a session that has had a prompt. */
  #loadable: boolean;
  #lastFeed: TurnFeed | undefined;
  /** The count of the context that the last `usage` event gave. */
  #reportedTokens: number | undefined;
  /** A second prompt would cancel the first, so everything takes its turn. */
  readonly #queue = new Queue();

  constructor(
    private readonly setup: SessionSetup,
    private readonly connection: Connection,
    id: string,
    state: OpenedSession,
  ) {
    const { cli, profile, rules, options } = setup;
    this.ref = { backend: "acp", profile: profile.name, id };
    this.workspace = options.cwd;
    this.approve = rules.approve;
    this.#picker = new AcpModelPicker(connection, id, cli.aliases, state.configOptions);
    this.#offeredModes = state.modes?.availableModes.map((mode) => mode.id) ?? [];
    this.#wantedModel = options.model;
    this.#loadable = options.resume !== undefined;
    this.#wantedMode = state.modes?.currentModeId;
    this.#listener = new AcpListener(connection, id, setup, this.#picker);
    this.#listener.mode = this.#wantedMode;
    connection.handler = this.#listener;
  }

  get model(): AppliedModel {
    return this.#picker.applied;
  }

  get pid(): number | undefined {
    return this.connection.pid;
  }

  get commands(): readonly CursorCommand[] {
    return this.connection.commands;
  }

  get alive(): boolean {
    return this.connection.alive;
  }

  get breach(): CursorxError | undefined {
    return this.#listener.breach;
  }

  contextSize(): Usage["window"] {
    const store = join(this.setup.profile.folder, "acp-sessions", this.ref.id, "store.db");
    return this.#listener.window ?? readContextSize(store);
  }

  async leftWorkRunning(): Promise<boolean> {
    if (this.#lastFeed?.leftWork) return true;
    return this.#lastFeed?.usedShell === true && (await this.connection.shellProcesses()).length > 0;
  }

  /** Applies the model and the mode that the session was opened with. */
  async configure(): Promise<void> {
    const { model, mode, signal } = this.setup.options;
    await this.#picker.apply(model, signal);
    if (mode) await this.#switchMode(mode, signal);
  }

  prompt(parts: readonly Part[], signal?: AbortSignal, options: SendOptions = {}): Turn {
    const feed = new TurnFeed({ ...options, model: () => this.model, rules: this.setup.rules, signal });
    void this.#queue.run(async () => feed.end(await this.#run(parts, feed, options)));
    return feed.turn;
  }

  setModel(model: ModelRequest): Promise<void> {
    return this.#queue.run(async () => {
      // The picker would send nothing, but working that out would delay every prompt of the bridge.
      if (isDeepStrictEqual(model, this.#wantedModel) && !this.#picker.mayHaveDrifted) return;
      try {
        await this.#picker.apply(model);
        this.#wantedModel = model;
      } catch (error) {
        // Half a switch could leave the next prompt on a tier that nobody chose.
        await this.#picker.apply(this.#wantedModel).catch(() => this.connection.close(CursorxError.from(error)));
        throw error;
      }
    });
  }

  async checkModel(model: ModelRequest): Promise<void> {
    this.#picker.check(model);
  }

  setMode(mode: Mode): Promise<void> {
    return this.#queue.run(() => this.#switchMode(mode));
  }

  async close(): Promise<void> {
    this.#listener.turn?.feed.stop();
    await this.connection.close();
    await this.setup.profile.release({ keep: this.#loadable });
  }

  async #run(parts: readonly Part[], feed: TurnFeed, { keepWatching }: SendOptions): Promise<ReportedEnding> {
    const connection = this.connection;
    const listener = this.#listener;
    if (listener.breach) return listener.breach;
    if (feed.stopping.aborted) return "cancelled";
    if (!connection.alive) return sessionEnded("This session's Cursor process has ended.");
    if (!connection.capabilities.promptCapabilities.image && parts.some(({ type }) => type === "image")) {
      return new CursorxError("usage", "This build of the Cursor CLI takes no images.");
    }

    try {
      await this.#restoreChoices();
    } catch (thrown) {
      return CursorxError.from(thrown);
    }
    if (feed.stopping.aborted) return "cancelled";

    this.#loadable = true;
    this.#lastFeed = feed;
    listener.calls.forgetFinished();
    const asks = new Asks(feed, this.setup.rules, listener.calls);
    listener.turn = new AcpTurn(connection, this.ref.id, feed, asks, keepWatching);
    const running = listener.turn.run(parts);
    // The profile is touched after the prompt has gone out, so as not to delay that.
    this.setup.profile.touch();
    const outcome = await running;
    listener.turn = undefined;
    if (feed.shown) this.#reportContextSize(feed);
    if (listener.breach) await connection.close();
    return listener.breach ?? outcome;
  }

  /** A count that has not changed is from before this turn, so it is not reported again. */
  #reportContextSize(feed: TurnFeed): void {
    const window = this.contextSize();
    if (!window || window.usedTokens === this.#reportedTokens) return;
    this.#reportedTokens = window.usedTokens;
    feed.push({ type: "usage", usage: { window } });
  }

  /** Undoes what Cursor has changed by itself since the last prompt. */
  async #restoreChoices(): Promise<void> {
    if (this.#picker.mayHaveDrifted) await this.#picker.apply(this.#wantedModel);
    if (this.#wantedMode && this.#listener.mode !== this.#wantedMode) await this.#switchMode(this.#wantedMode);
  }

  async #switchMode(mode: string, signal?: AbortSignal): Promise<void> {
    if (!this.#offeredModes.includes(mode)) {
      if (mode === "agent") return;
      throw new CursorxError("usage", `This build of the Cursor CLI has no ${mode} mode.`);
    }
    // The model can leave plan mode without a word, so only `agent` is taken on trust.
    if (mode !== "agent" || this.#listener.mode !== mode) {
      const wait = { ms: this.connection.limits.requestMs, task: "switch the mode", signal };
      await this.connection.request("session/set_mode", { sessionId: this.ref.id, modeId: mode }, Acknowledged, wait);
    }
    this.#wantedMode = this.#listener.mode = mode;
  }
}
