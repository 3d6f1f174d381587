import { join } from "node:path";
import { titled } from "../catalog.ts";
import { Commands } from "../commands.ts";
import { History, SYSTEM_TOKENS } from "../history.ts";
import { Hooks } from "../hooks.ts";
import type { McpClient } from "../mcp-client.ts";
import { configuredServers, connectAll, isApproved } from "../mcp-servers.ts";
import type { Run } from "../run.ts";
import { type Ending, type Setting, TEARDOWN, Turn } from "../turn.ts";
import { readRules, slashCommands } from "../workspace.ts";
import { internal, malformed } from "./errors.ts";
import { select } from "./model-choice.ts";
import { AcpSurface, type Connection } from "./surface.ts";

type Pairs = { name: string; value: string }[];

export interface Opening {
  cwd: string;
  mcpServers: { name: string; type?: string; url?: string; headers?: Pairs; args?: string[]; env?: Pairs }[];
}

export interface Block {
  type: string;
  text?: string;
  resource?: { text?: string };
  mimeType: string;
  data: string;
}

const MODES = ["agent", "plan", "ask"];
const TITLE = "A Conversation";

export function historyOf({ profile }: Run, sessionId: string): History {
  return new History(join(profile.configDir, "acp-sessions", sessionId));
}

export function checkOpening({ cwd, mcpServers }: Opening): void {
  if (typeof cwd !== "string") throw malformed("cwd");
  const complete = (server: Opening["mcpServers"][number]) =>
    server.url ? server.type && Array.isArray(server.headers) : Array.isArray(server.args) && Array.isArray(server.env);
  if (!Array.isArray(mcpServers) || !mcpServers.every(complete)) throw malformed("mcpServers");
}

export class Session {
  readonly cwd: string;
  readonly #hooks: Hooks;
  readonly #commands: Commands;
  readonly #history: History;
  readonly #surface: AcpSurface;
  #servers: McpClient[] = [];
  #mode = "agent";
  #turn: Turn | undefined;
  #rules: string | undefined;
  #owesReplay = false;

  constructor(
    private readonly connection: Connection,
    readonly id: string,
    private readonly opening: Opening,
  ) {
    this.cwd = opening.cwd;
    this.#hooks = new Hooks(connection.run, this.cwd);
    this.#commands = new Commands(connection.run, this.cwd);
    this.#history = historyOf(connection.run, id);
    this.#surface = new AcpSurface(connection, id);
  }

  /** Greets the MCP servers. Their tools are listed only at the first prompt. */
  async open(): Promise<void> {
    const { run } = this.connection;
    const { cwd, mcpServers } = this.opening;
    const record = (pairs: Pairs = []) => Object.fromEntries(pairs.map(({ name, value }) => [name, value]));
    const passed = mcpServers.map((server) => ({
      ...server,
      headers: record(server.headers),
      env: record(server.env),
    }));
    const configured = configuredServers(run, cwd).filter((server) => isApproved(run, cwd, server));
    this.#servers = await connectAll([...(run.quirks.ignoresMcp === "entirely" ? [] : passed), ...configured]);
    if (run.quirks.listsToolsEarly) await Promise.all(this.#servers.map((server) => server.tools()));
    if (!run.quirks.readsRules) this.#rules = readRules(run, cwd);
    await this.#hooks.fire("sessionStart");
    const availableCommands = slashCommands(cwd);
    setTimeout(() => void this.#surface.send("available_commands_update", { availableCommands }));
  }

  replay(): void {
    this.#history.load();
    if (this.connection.run.quirks.replaysLate) this.#owesReplay = true;
    else this.#sendHistory();
  }

  #sendHistory(): void {
    this.#owesReplay = false;
    for (const [turn, steps] of this.#history.turns.entries()) {
      for (const [index, step] of steps.entries()) this.#surface.replay(step, `replay-${turn}-${index}`);
    }
  }

  modes(): object {
    return { currentModeId: this.#mode, availableModes: MODES.map((id) => ({ id, name: titled(id) })) };
  }

  options(): object {
    const modes = MODES.map((value) => ({ value, name: titled(value) }));
    return { configOptions: [select("mode", "mode", this.#mode, modes), ...this.connection.model.configOptions()] };
  }

  setMode(mode: string): void {
    if (!MODES.includes(mode)) throw internal({ details: `Invalid mode ID: ${mode}` });
    this.#mode = mode;
    void this.#surface.send("current_mode_update", { currentModeId: mode });
  }

  /** Cancels the turn that is under way, if any. */
  async prompt(blocks: Block[]): Promise<object> {
    if (!Array.isArray(blocks)) throw malformed("prompt");
    this.cancel();
    if (this.#owesReplay) this.#sendHistory();
    const { connection, cwd } = this;
    const first = !this.#history.meta();
    const surface = new AcpSurface(connection, this.id);
    this.#history.describe(cwd, TITLE);
    this.#turn = new Turn(connection.run, {
      facts: {
        sessionId: this.id,
        cwd,
        mode: this.#mode,
        model: connection.model.current(),
        prompt: blocks.map((block) => block.text ?? block.resource?.text ?? "").join(""),
        images: blocks.filter(({ type }) => type === "image").map(({ mimeType, data }) => ({ mimeType, data })),
        rules: (this.#rules ??= readRules(connection.run, cwd)),
      },
      history: this.#history,
      servers: this.#servers,
      surface,
      hooks: this.#hooks,
      commands: this.#commands,
      blocksEdits: () => this.#mode === "plan",
      switches: this.#switches(),
    });
    const ending = await this.#turn.play();
    // The title comes after the reply, as it sometimes does.
    if (first) setTimeout(() => void surface.send("session_info_update", { title: TITLE }));
    return { stopReason: this.#conclude(ending, surface) };
  }

  cancel(): void {
    this.#turn?.cancel();
  }

  /** Sends the turn's last updates, and returns its stop reason. */
  #conclude(ending: Ending, surface: AcpSurface): string {
    if (ending.reason === "cancelled") return "cancelled";
    surface.finish(ending.reason === "failed" ? ending.wording : []);
    if (ending.reason === "rejected") throw ending.error;
    if (ending.reason === "failed") return "end_turn";
    if (this.connection.run.quirks.reportsUsage) {
      void surface.send("usage_update", { used: SYSTEM_TOKENS + this.#history.tokens(), size: 200_000 });
    }
    if (ending.teardown === "error") throw internal({ details: TEARDOWN });
    if (ending.teardown === "thought") void surface.think(`\n\nError: ${TEARDOWN}`);
    if (ending.teardown === "text") surface.finish([`Error: ${TEARDOWN}`]);
    return ending.stopReason ?? "end_turn";
  }

  #switches(): Setting["switches"] {
    return {
      switchMode: async (mode, options) => {
        await this.#surface.note("switch_mode", `Switch Mode: ${mode}`, { targetModeId: mode });
        if (options?.announced) this.setMode(mode);
        else this.#mode = mode;
      },
      switchModel: (id, options) => {
        this.connection.model.drift(id, options);
        return this.#surface.send("config_option_update", this.options());
      },
      switchTeam: async (name) => void (this.connection.newTeam = name),
    };
  }
}
