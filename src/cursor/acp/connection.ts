import type { GenericSchema } from "valibot";
import { CursorxError } from "../../core/errors.ts";
import { VERSION } from "../../core/version.ts";
import { isObject, type JsonObject } from "../../wire/json.ts";
import { METHOD_NOT_FOUND, RpcError, type RpcHandler, RpcPeer } from "../../wire/json-rpc.ts";
import type { Cli, CliProcess, Start } from "../cli.ts";
import { cancelled, exitFailure, TEAM_SWITCH } from "../failures.ts";
import type { Limits } from "../limits.ts";
import type { CursorCommand, SessionOptions } from "../session.ts";
import { type Wait, within } from "../waiting.ts";
import { handshakeFailure, rpcFailure } from "./failures.ts";
import { CANCELLED, CommandsUpdate, Handshake, read, tryRead } from "./messages.ts";

const INITIALIZE = {
  protocolVersion: 1,
  clientInfo: { name: "cursorx", version: VERSION },
  clientCapabilities: {
    fs: { readTextFile: false, writeTextFile: false },
    terminal: false,
    // Without `subagents`, Cursor hides their tool calls, and a fenced one could run unnoticed.
    _meta: { parameterizedModelPicker: true, subagents: true },
  },
};

/** The handler until a session is open. It grants nothing, and drops the history that `session/load` replays. */
export const NO_SESSION: RpcHandler = {
  request(method) {
    if (method === "session/request_permission") return CANCELLED;
    throw new RpcError(METHOD_NOT_FOUND, `Method not found: ${method}`);
  },
  notification() {},
  heard: () => undefined,
};

/** One `agent acp` process. Every way in which a request can fail comes out as a `CursorxError`. */
export class Connection {
  /** Takes what the agent sends. */
  handler = NO_SESSION;
  alive = true;
  /** Kept here, since the agent may announce them before the session has a handler. */
  commands: readonly CursorCommand[] = [];
  onCommands: SessionOptions["onCommands"];
  /** How many notifications the handler has been given. */
  notifications = 0;
  readonly redact: CliProcess["redact"];
  readonly #peer: RpcPeer;
  #handshake: Handshake | undefined;
  #reason: CursorxError | undefined;

  static async open(cli: Cli, start: Omit<Start, "args" | "input">): Promise<Connection> {
    // A repository's permission rules would replace ours.
    const child = await cli.start({ ...start, args: ["--disable-project-configs", "acp"] });
    const connection = new Connection(child, cli.limits);
    // In a folder that it trusts, a build without ACP takes `acp` for a prompt, and silently waits for the rest.
    const hint = "Check your network, and run `cursor-agent update`, since an old build never answers.";
    const wait = { ms: cli.limits.startMs, task: "answer the handshake", hint, signal: start.signal };
    try {
      connection.#handshake = await connection.request("initialize", INITIALIZE, Handshake, wait);
      return connection;
    } catch (error) {
      await connection.close();
      throw error;
    }
  }

  private constructor(
    private readonly child: CliProcess,
    readonly limits: Limits,
  ) {
    this.redact = child.redact;
    this.#peer = new RpcPeer(child, {
      request: (method, params, call) => this.handler.request(method, params, call),
      notification: (method, params) => this.#notified(method, params),
      heard: () => this.handler.heard(),
    });
    void child.exited.then(() => (this.alive = false));
    void this.#listen();
  }

  get pid(): number | undefined {
    return this.child.pid;
  }

  get capabilities(): Handshake["agentCapabilities"] {
    return this.#handshake!.agentCapabilities;
  }

  /** Any ACP agent will do, so what is peculiar to Cursor's is assumed only of that one. */
  get isCursor(): boolean {
    return this.#handshake!.authMethods.some(({ id }) => id === "cursor_login");
  }

  /** After a `wait` that ran out the agent's state is unknown, so the process is ended. */
  async request<T>(method: string, params: JsonObject, reply: GenericSchema<unknown, T>, wait?: Wait): Promise<T> {
    const result = this.#peer.request(method, params);
    try {
      return read(reply, await (wait ? within(result, wait) : result), method);
    } catch (thrown) {
      const error = thrown instanceof RpcError ? rpcFailure(method, thrown, this.redact) : CursorxError.from(thrown);
      if (error.code === "timeout" || TEAM_SWITCH.test(error.message)) await this.close();
      throw error;
    }
  }

  notify(method: string, params: JsonObject): void {
    this.#peer.notify(method, params);
  }

  /** The command lines of the processes that Cursor's shell has started, and that still run. */
  async shellProcesses(): Promise<string[]> {
    return (await this.child.commands?.()) ?? [];
  }

  /** Picks the commands that still run. A shell's command line ends with its command, or after `exec` is part of it. */
  async stillRunning(commands: string[]): Promise<string[]> {
    if (commands.length === 0) return [];
    const padded = (text: string): string => ` ${text.replace(/[\s;&|]+/g, " ").trim()} `;
    const lines = (await this.shellProcesses()).map(padded);
    return commands.filter((command) => {
      const words = padded(command);
      return lines.some((line) => line.endsWith(words) || words.includes(line));
    });
  }

  /** Open requests fail with `reason`, but only once the process has gone. */
  async close(reason = cancelled()): Promise<void> {
    this.alive = false;
    this.#reason ??= reason;
    await this.child.stop();
    this.#peer.fail(this.#reason);
  }

  #notified(method: string, params: JsonObject): void {
    const { update } = params;
    if (!isObject(update) || update.sessionUpdate !== "available_commands_update") {
      this.notifications++;
      return this.handler.notification(method, params);
    }
    this.commands = tryRead(CommandsUpdate, update)?.availableCommands ?? this.commands;
    this.onCommands?.(this.commands);
  }

  async #listen(): Promise<void> {
    try {
      await this.#peer.read(this.child.lines);
      this.alive = false;
      // Its output has ended, so it is of no more use, but its own exit says why.
      const exit = await this.child.reap();
      await this.close(this.#handshake ? exitFailure(exit) : handshakeFailure(exit));
    } catch (thrown) {
      await this.close(CursorxError.from(thrown));
    }
  }
}
