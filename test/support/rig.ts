import { Bridge } from "../../src/bridge/bridge.ts";
import { loadSettings, type Settings } from "../../src/core/settings.ts";
import type { Limits } from "../../src/cursor/limits.ts";
import { createEngine } from "../../src/engine/create-engine.ts";
import type { Engine } from "../../src/engine/engine.ts";
import type { EngineLimits } from "../../src/engine/limits.ts";
import type { PromptEnd, PromptObserver, PromptStart } from "../../src/engine/observer.ts";
import { startProxy } from "../../src/proxy/server.ts";
import { Chat, type ChatSetup } from "./openai-host.ts";
import type { ModelTurn, StandIn, StandInOptions } from "./stand-in/contract.ts";
import { standIn } from "./stand-in/stand-in.ts";
import { UNHURRIED } from "./waiting.ts";

export interface RigOptions extends StandInOptions {
  settings?: Partial<Settings>;
  limits?: Partial<EngineLimits & Limits>;
}

/** The proxy, the bridge and the driver in this process, with the stand-in as their child. */
export interface Rig extends AsyncDisposable {
  cli: StandIn;
  url: string;
  token: string;
  engine: Engine;
  bridge: Bridge;
  /** Every prompt, as an observer of the engine sees it. */
  prompts: (PromptStart & Partial<PromptEnd>)[];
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

  const prompts: Rig["prompts"] = [];
  const observer: PromptObserver = {
    prompt(start) {
      const row = { ...start };
      prompts.push(row);
      return { end: (end) => Object.assign(row, end) };
    },
  };

  const start = (): Pick<Rig, "url" | "engine" | "bridge"> & { stop: () => Promise<void> } => {
    const observers = [observer];
    const engine = createEngine(settings, {
      env,
      journal: false,
      observers,
      limits: { ...UNHURRIED, spareDelayMs: NO_SPARE, ...limits },
    });
    const bridge = new Bridge(engine);
    const serving = { bridge, engine, cursor: engine.cursor };
    const proxy = startProxy({ ...serving, settings, token, port: 0, cwd });
    return { url: proxy.url, engine, bridge, stop: () => proxy.close().then(() => bridge.close()) };
  };
  let running = start();

  const self: Rig = {
    cli,
    token,
    prompts,
    ...running,
    chat: (setup) => new Chat(self, setup),
    sessions: () => new Set(cli.turns.map(({ sessionId }) => sessionId)).size,
    async restart() {
      await running.stop();
      running = start();
      Object.assign(self, running);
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
