/** `cursorx --play FILE RUN ARGS…`: one recorded run of the Cursor CLI, played on stdio. It runs no tool. */
import { join } from "node:path";
import { readText, writePrivate } from "../core/files.ts";
import { CHAT_ID, chatFolder } from "../cursor/print/chat.ts";
import { isPrivateWorkspace } from "../cursor/private-workspace.ts";
import type { Exit } from "../wire/child.ts";
import { isObject, type JsonObject, objectOrEmpty, onlyObjects, parseObject } from "../wire/json.ts";
import { METHOD_NOT_FOUND } from "../wire/json-rpc.ts";
import { readLines } from "../wire/lines.ts";
import { readRecording, type RecordedStep } from "../wire/recording.ts";
import { EXHAUSTED } from "./replay.ts";

/** A recorded request, and all that happened before the next. */
interface Scene {
  request?: JsonObject;
  steps: RecordedStep[];
}

const OPENINGS: unknown[] = ["session/new", "session/load"];
/** A replay may be asked for another model or mode than was recorded, and agrees to any. */
const CHOICES: unknown[] = ["session/set_config_option", "session/set_model", "session/set_mode"];
const TOOL_TRAFFIC = /"(tool_call|tool_call_update|session\/request_permission)"/;

const MCP_HEADERS = { "content-type": "application/json", accept: "application/json, text/event-stream" };
const MCP_CLIENT = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "replay", version: "1" } };
const MCP_GREETING = [
  { jsonrpc: "2.0", id: 0, method: "initialize", params: MCP_CLIENT },
  { jsonrpc: "2.0", id: 1, method: "tools/list" },
];

/** Resolves to the exit code. */
export async function play([path, index, ...args]: string[]): Promise<number> {
  const { runs, repeat, ours } = readRecording(path!);
  const plugin = args.includes("--plugin-dir") ? args[args.indexOf("--plugin-dir") + 1]! : undefined;
  if (plugin) await greet(parseObject((await readText(join(plugin, "mcp.json"))) ?? "")?.mcpServers);

  const { code, stderr } = await new Player(runs[Number(index)]!.steps, repeat, ours).play();
  await Bun.write(Bun.stderr, stderr);
  return code;
}

/**
 * Plays what came before the first request at once, which for a process that takes none is everything.
 * Each request then gets the next scene of its method, whatever its prompt.
 */
class Player {
  readonly #scenes: Scene[] = [{ steps: [] }];
  readonly #played = new Set<Scene>();
  readonly #input = readLines(Bun.stdin.stream());
  readonly #inbox: JsonObject[] = [];
  /** What the recording calls the session and its folder, and what they are called now, as JSON spells them. */
  readonly #renamed = new Map<string, string>();
  #configOptions: unknown[] = [];
  #toolsMuted = false;

  constructor(
    steps: RecordedStep[],
    private readonly repeat: boolean,
    private readonly ours: boolean,
  ) {
    for (const step of steps) {
      if ("sent" in step && isRequest(step.sent)) this.#scenes.push({ request: step.sent, steps: [] });
      else this.#scenes.at(-1)!.steps.push(step);
    }
  }

  async play(): Promise<Exit> {
    let exit = await this.#perform(this.#scenes[0]!);
    while (!exit) {
      const request = await this.#take(isRequest);
      exit = request ? await this.#answer(request) : { code: 0, stderr: "" };
    }
    await this.#input.return(undefined);
    return exit;
  }

  async #answer(request: JsonObject): Promise<Exit | undefined> {
    const { id, method } = request;
    const fitting = this.#scenes.filter((scene) => scene.request && fits(scene.request, request));
    const scene = fitting.find((each) => !this.#played.has(each)) ?? (this.repeat ? fitting.at(-1) : undefined);
    if (scene) {
      this.#played.add(scene);
      if (OPENINGS.includes(method)) await this.#open(scene, readParams(request));
      return this.#perform(scene, id);
    }
    const message = `The recording has no answer left to ${String(method)}.`;
    if (method === "session/prompt" || OPENINGS.includes(method)) return { code: EXHAUSTED, stderr: message };
    const error = { code: METHOD_NOT_FOUND, message };
    const answer = CHOICES.includes(method) ? { result: this.#agreeTo(readParams(request)) } : { error };
    await this.#write(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
    return undefined;
  }

  #agreeTo({ configId, value }: JsonObject): JsonObject {
    this.#configOptions = this.#configOptions.map((option) =>
      isObject(option) && option.id === configId ? { ...option, currentValue: value } : option,
    );
    return { configOptions: this.#configOptions };
  }

  /** A recorded `session/load` can answer a `session/new`, and the other way round, so the session's id is adapted. */
  async #open({ request, steps }: Scene, { sessionId, mcpServers }: JsonObject): Promise<void> {
    const recorded = readParams(request!);
    this.#relocate(recorded.cwd);
    for (const step of steps) {
      if (!("received" in step) || !isReplyTo(step.received, request!.id) || !isObject(step.received.result)) continue;
      const id = (step.received.result.sessionId ??= recorded.sessionId);
      if (typeof id === "string" && typeof sessionId === "string") this.#renamed.set(`"${id}"`, `"${sessionId}"`);
    }
    await greet(mcpServers);
  }

  /**
   * Keeps what was recorded from passing for a breach in a sealed replay. A recorded private folder is renamed to this
   * one. Calls that were rightly made in a project are left out.
   */
  #relocate(recorded: unknown): void {
    if (typeof recorded !== "string" || !isPrivateWorkspace(process.cwd())) return;
    const spelt = (path: string): string => JSON.stringify(path).slice(1, -1);
    if (isPrivateWorkspace(recorded)) this.#renamed.set(spelt(recorded), spelt(process.cwd()));
    else this.#toolsMuted = this.ours;
  }

  async #perform({ request, steps }: Scene, id?: unknown): Promise<Exit | undefined> {
    for (const step of steps) {
      if ("exit" in step) return step.exit;
      if ("received" in step) {
        const line = isReplyTo(step.received, request?.id) ? { ...step.received, id } : step.received;
        const text = typeof line === "string" ? line : JSON.stringify(line);
        await this.#mimicEffects(parseObject(text));
        if (!this.#toolsMuted || !TOOL_TRAFFIC.test(text)) await this.#write(text);
      } else if (isObject(step.sent) && isReplyTo(step.sent, step.sent.id) && !this.#toolsMuted) {
        const awaited = step.sent.id;
        await this.#take((message) => isReplyTo(message, awaited));
      }
    }
    return undefined;
  }

  /** Does what Cursor would have done beside sending this message. */
  async #mimicEffects({ type, result, cwd, session_id: chat }: JsonObject = {}): Promise<void> {
    if (isObject(result) && Array.isArray(result.configOptions)) this.#configOptions = result.configOptions;
    if (type === "system") this.#relocate(cwd);
    if (type !== "result" || typeof chat !== "string" || !CHAT_ID.test(chat)) return;
    // Print mode stores its chat, and the driver looks for that before it resumes one.
    const folder = chatFolder(process.env.CURSOR_CONFIG_DIR!, process.cwd(), chat);
    await writePrivate(join(folder, "meta.json"), JSON.stringify({ hasConversation: true }));
  }

  async #write(line: string): Promise<void> {
    for (const [from, to] of this.#renamed) line = line.replaceAll(from, () => to);
    await Bun.write(Bun.stdout, `${line}\n`);
  }

  /** Waits for such a message from the driver. `undefined` means that its input has ended. */
  async #take(wanted: (message: JsonObject) => boolean): Promise<JsonObject | undefined> {
    for (;;) {
      const index = this.#inbox.findIndex(wanted);
      if (index >= 0) return this.#inbox.splice(index, 1)[0];
      const batch = await this.#input.next();
      if (batch.done) return undefined;
      this.#inbox.push(...batch.value.map(parseObject).filter(isObject));
    }
  }
}

/** Greets the MCP servers on loopback and asks for their tools, which the engine waits for. */
async function greet(servers: unknown): Promise<void> {
  for (const server of onlyObjects(Object.values(servers ?? {}))) {
    const { url } = server;
    if (typeof url !== "string" || URL.parse(url)?.hostname !== "127.0.0.1") continue;
    const headers = { ...readHeaders(server), ...MCP_HEADERS };
    for (const request of MCP_GREETING) {
      // As with Cursor, a server that cannot be reached is only absent.
      await fetch(url, { method: "POST", headers, body: JSON.stringify(request) }).catch(() => {});
    }
  }
}

/** ACP lists them as pairs, and a plugin as an object. */
function readHeaders({ headers }: JsonObject): JsonObject {
  return isObject(headers)
    ? headers
    : Object.fromEntries(onlyObjects(headers).map(({ name, value }) => [String(name), value]));
}

function fits(recorded: JsonObject, request: JsonObject): boolean {
  if (OPENINGS.includes(request.method)) return OPENINGS.includes(recorded.method);
  const was = readParams(recorded);
  const is = readParams(request);
  const agrees = (name: string): boolean => was[name] === undefined || was[name] === is[name];
  return recorded.method === request.method && ["configId", "value", "modelId", "modeId"].every(agrees);
}

function readParams({ params }: JsonObject): JsonObject {
  return objectOrEmpty(params);
}

function isRequest(line: unknown): line is JsonObject {
  return isObject(line) && line.method !== undefined && line.id !== undefined;
}

function isReplyTo(line: unknown, id: unknown): line is JsonObject {
  return isObject(line) && line.method === undefined && id !== undefined && line.id === id;
}
