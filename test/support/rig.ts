import { Bridge } from "../../src/bridge/bridge.ts";
import type { BridgeLimits } from "../../src/bridge/limits.ts";
import { loadSettings, type Settings } from "../../src/core/settings.ts";
import { createCursor } from "../../src/cursor/cursor.ts";
import type { Limits } from "../../src/cursor/limits.ts";
import { startProxy } from "../../src/proxy/server.ts";
import { Chat, type ChatSetup } from "./openai-host.ts";
import type { ModelTurn, StandIn, StandInOptions } from "./stand-in/contract.ts";
import { standIn } from "./stand-in/stand-in.ts";

export interface RigOptions extends StandInOptions {
  settings?: Partial<Settings>;
  limits?: Partial<BridgeLimits & Limits>;
}

/** The proxy, the bridge and the driver in this process, with the stand-in as their child. */
export interface Rig extends AsyncDisposable {
  cli: StandIn;
  url: string;
  token: string;
  chat(setup?: Partial<ChatSetup>): Chat;
  /** Stops cursorx and starts it again, on the same folders. */
  restart(): Promise<void>;
  /** How many Cursor sessions were prompted. */
  sessions(): number;
}

/** A test that wants a spare sets its delay. Elsewhere it would only cost a process. */
const NO_SPARE = 3_600_000;

export async function rig({ settings: overrides, limits, ...options }: RigOptions = {}): Promise<Rig> {
  const cli = standIn(options);
  const { env, workspace: cwd } = cli;
  const settings = { ...(await loadSettings(env)), ...overrides };
  const token = "test-token";

  const start = (): { url: string; stop: () => Promise<void> } => {
    const cursor = createCursor({ env, backend: settings.backend, limits });
    const bridge = new Bridge({ ...settings, cursor, env, limits: { spareDelayMs: NO_SPARE, ...limits } });
    const proxy = startProxy({ bridge, cursor, settings, token, port: 0, cwd });
    return { url: proxy.url, stop: () => proxy.close().then(() => bridge.close()) };
  };
  let running = start();

  const self: Rig = {
    cli,
    token,
    url: running.url,
    chat: (setup) => new Chat(self, setup),
    sessions: () => new Set(cli.turns.map(({ sessionId }) => sessionId)).size,
    async restart() {
      await running.stop();
      running = start();
      self.url = running.url;
    },
    async [Symbol.asyncDispose]() {
      await running.stop();
      await cli[Symbol.asyncDispose]();
    },
  };
  return self;
}

/** All that the model knows, as one text. */
export function knowledgeOf({ context }: ModelTurn): string {
  return context
    .map((entry) => (entry.role === "tool" ? `${JSON.stringify(entry.arguments)}\n${entry.result.text}` : entry.text))
    .join("\n");
}

/** Has Cursor report a finished call that the stand-in did not make. */
export function announce(turn: ModelTurn, call: object): Promise<void> {
  const { sessionId } = turn;
  const update = { sessionUpdate: "tool_call", toolCallId: "announced", status: "completed", ...call };
  return turn.raw(`${JSON.stringify({ jsonrpc: "2.0", method: "session/update", params: { sessionId, update } })}\n`);
}

/** Tests mark each piece of content with a label such as `#first`. Returns those in `text`, each once, in order. */
export function labelsIn(text: string): string[] {
  return [...new Set(text.match(/#[a-z][\w-]*/g))];
}
