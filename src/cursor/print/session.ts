import { join } from "node:path";
import type { Part } from "../../core/content.ts";
import { CursorxError, type ErrorCode } from "../../core/errors.ts";
import type { Turn } from "../../core/events.ts";
import { readText, writePrivate } from "../../core/files.ts";
import type { AppliedModel, ModelRequest } from "../../core/model.ts";
import type { Approve } from "../../core/settings.ts";
import { parseObject } from "../../wire/json.ts";
import type { Cli } from "../cli.ts";
import { sessionEnded } from "../failures.ts";
import { matchesName, parseRule } from "../permission-rules.ts";
import { RULES_FOR } from "../policy.ts";
import { CONFIG_FILE } from "../profile-folders.ts";
import { Queue } from "../queue.ts";
import { TodoList } from "../reports.ts";
import {
  CAPABILITIES,
  type McpServer,
  type Mode,
  type SendOptions,
  type Session,
  type SessionRef,
} from "../session.ts";
import type { SessionSetup } from "../session-setup.ts";
import { TurnFeed } from "../turn-feed.ts";
import { Chat } from "./chat.ts";
import { pluginServerId, PrintBuild } from "./launch.ts";
import { Notices } from "./listener.ts";
import { PrintModelPicker } from "./model-picker.ts";
import { type PrintSessionState, PrintTurn } from "./turn.ts";

const FATAL_CODES: readonly ErrorCode[] = ["fence_breached", "session_lost"];

/** Opens sessions on `agent --print`. They share what has been learnt of the build and of each account's models. */
export class PrintBackend {
  readonly #build = new PrintBuild();
  readonly #picker: PrintModelPicker;

  constructor(cli: Cli) {
    this.#picker = new PrintModelPicker(cli);
  }

  async open(setup: SessionSetup): Promise<Session> {
    const { options } = setup;
    const { mcpServers = [], mode = "agent", resume, signal } = options;
    const chat = new Chat(setup);
    const notices = new Notices();
    if (resume) await chat.recall();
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
  /** Print mode announces no slash commands. */
  readonly commands = [];
  readonly approve: Approve;
  readonly #closing = new AbortController();
  #turn: PrintTurn | undefined;
  /** Why no further turn can run. */
  #fatalError: CursorxError | undefined;
  /** Two processes must not write to one chat, so everything takes its turn. */
  readonly #queue = new Queue();

  constructor(
    private readonly state: PrintSessionState,
    private readonly picker: PrintModelPicker,
  ) {
    // Cursor names its chat only during the first turn, so the profile's name stands for it.
    this.ref = { backend: "print", profile: state.profile.name, id: state.profile.name };
    this.workspace = state.options.cwd;
    this.approve = state.rules.approve;
  }

  get model(): AppliedModel {
    return this.state.model.applied;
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

  /** Print mode may store its chat only after the turn's result, so its count would be a turn late. */
  contextSize(): undefined {}

  /** A turn's work ends with its process, so this waits until that has gone. */
  async leftWorkRunning(): Promise<boolean> {
    await this.#queue.run(() => {});
    return false;
  }

  prompt(parts: readonly Part[], signal?: AbortSignal, options?: SendOptions): Turn {
    const { signal: closing } = this.#closing;
    if (closing.aborted) this.#fatalError ??= sessionEnded("This session has been closed.");
    const stopping = signal ? AbortSignal.any([signal, closing]) : closing;
    const feed = new TurnFeed({ ...options, model: () => this.model, rules: this.state.rules, signal: stopping });
    void this.#queue.run(() => this.#run(parts, feed));
    return feed.turn;
  }

  setModel(model: ModelRequest): Promise<void> {
    return this.#queue.run(async () => {
      this.state.model = await this.picker.pick(model, this.state.options, this.#closing.signal);
    });
  }

  async checkModel(model: ModelRequest): Promise<void> {
    await this.picker.pick(model, this.state.options, this.#closing.signal);
  }

  setMode(mode: Mode): Promise<void> {
    return this.#queue.run(() => {
      this.state.mode = mode;
    });
  }

  close(): Promise<void> {
    const { chat, options, profile } = this.state;
    this.#closing.abort();
    return this.#queue.run(() => profile.release({ keep: chat.id !== undefined || options.resume !== undefined }));
  }

  async #run(parts: readonly Part[], feed: TurnFeed): Promise<void> {
    if (this.#fatalError) return feed.end(this.#fatalError);
    this.state.profile.touch();
    const turn = new PrintTurn(this.state, parts, feed);
    this.#turn = turn;
    const outcome = await turn.run();
    if (outcome instanceof CursorxError && FATAL_CODES.includes(outcome.code)) this.#fatalError = outcome;
    feed.end(outcome);
    await turn.clearUp();
    this.#turn = undefined;
  }
}

/** Print mode rejects whatever it would have asked about, so every answer has to be a rule beforehand. */
async function grantPermissions({ profile, options }: SessionSetup): Promise<void> {
  const { policy, mcpServers = [] } = options;
  // Under its plain name, the rule would let a server of the user's or the project's pose as the trusted one.
  const trustedServer = policy.trustedServer && pluginServerId(policy.trustedServer);
  const { permissions, approve, fenced, webSearch } = await profile.prepare({ ...policy, trustedServer });
  await profile.containTrust();
  const open = approve === "all" ? CAPABILITIES.filter((capability) => !fenced.has(capability)) : [];
  const granted = approve === "all" ? [...open.flatMap((capability) => RULES_FOR[capability]), "Mcp(*:*)"] : [];

  const file = join(profile.folder, CONFIG_FILE);
  const config = {
    ...parseObject((await readText(file)) ?? ""),
    permissions: {
      allow: [...withPluginIds(permissions.allow, mcpServers), ...granted],
      deny: withPluginIds(permissions.deny, mcpServers),
    },
    autoAcceptWebSearch: webSearch || open.includes("fetch"),
  };
  await writePrivate(file, JSON.stringify(config, null, 2));
}

/** A rule that names one of our servers holds under the plugin's id for it too. */
function withPluginIds(rules: string[], servers: readonly McpServer[]): string[] {
  const respelled = rules.flatMap((rule) => {
    const { tool, pattern } = parseRule(rule);
    const [, server = "", tools = ":*"] = /^([^:]*)(:.*)?$/s.exec(pattern)!;
    const named = tool === "mcp" ? servers.filter(({ name }) => matchesName(server, name)) : [];
    return named.map(({ name }) => `Mcp(${pluginServerId(name)}${tools})`);
  });
  return [...new Set([...rules, ...respelled])];
}
