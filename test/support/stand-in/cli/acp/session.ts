import { join } from "node:path";
import type { ModelTurn } from "../../contract.ts";
import { titled } from "../catalog.ts";
import { History } from "../history.ts";
import type { McpClient } from "../mcp-client.ts";
import { configuredServers, connectAll, isApproved } from "../mcp-servers.ts";
import type { Run } from "../run.ts";
import { Turn } from "../turn.ts";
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
  readonly #history: History;
  readonly #surface: AcpSurface;
  #servers: McpClient[] = [];
  #mode = "agent";
  #turn: Turn | undefined;

  constructor(
    private readonly connection: Connection,
    readonly id: string,
    private readonly opening: Opening,
  ) {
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
    const availableCommands = [{ name: "simplify", description: "Simplifies the code (global)" }];
    setTimeout(() => void this.#surface.update("available_commands_update", { availableCommands }));
  }

  replay(): void {
    this.#history.load();
    for (const [turn, steps] of this.#history.turns.entries()) {
      for (const [index, step] of steps.entries()) this.#surface.replay(step, `replay-${turn}-${index}`);
    }
  }

  modes(): object {
    return { currentModeId: this.#mode, availableModes: MODES.map((id) => ({ id, name: titled(id) })) };
  }

  modeOption(): object {
    const options = MODES.map((value) => ({ value, name: titled(value) }));
    return select("mode", "mode", this.#mode, options);
  }

  setMode(mode: string): void {
    if (!MODES.includes(mode)) throw internal({ details: `Invalid mode ID: ${mode}` });
    this.#mode = mode;
    void this.#surface.update("current_mode_update", { currentModeId: mode });
  }

  /** Cancels the turn that is under way, if any. */
  async prompt(blocks: Block[], model: ModelTurn["model"]): Promise<object> {
    if (!Array.isArray(blocks)) throw malformed("prompt");
    this.cancel();
    const first = !this.#history.meta();
    const surface = new AcpSurface(this.connection, this.id);
    const { cwd } = this.opening;
    this.#history.describe(cwd, TITLE);
    this.#turn = new Turn(this.connection.run, {
      sessionId: this.id,
      cwd,
      mode: this.#mode,
      model,
      prompt: blocks.map((block) => block.text ?? block.resource?.text ?? "").join(""),
      images: blocks.filter(({ type }) => type === "image").map(({ mimeType, data }) => ({ mimeType, data })),
      history: this.#history,
      servers: this.#servers,
      surface,
      blocksEdits: this.#mode === "plan",
    });
    const ending = await this.#turn.play();
    // The title comes after the reply, as it sometimes does.
    if (first) setTimeout(() => void surface.update("session_info_update", { title: TITLE }));
    if (ending.reason === "cancelled") return { stopReason: "cancelled" };
    surface.finish(ending.reason === "failed" ? ending.wording : []);
    return { stopReason: "end_turn" };
  }

  cancel(): void {
    this.#turn?.cancel();
  }
}
