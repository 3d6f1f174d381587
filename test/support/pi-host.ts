/** Drives a real, pinned Pi offline, in a sandbox that has the compiled cursorx installed. */
import { chmodSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Card } from "../../src/pi/protocol.ts";
import { cursorx, type Outcome } from "./binary.ts";
import { JsonChild } from "./json-child.ts";
import { hostCommand, hostFolder } from "./pinned-hosts.ts";
import { until } from "./waiting.ts";

export type PiVersion = "pi-1.11" | "pi-1.10" | "pi-0.73" | "pi-0.53";

/** The one that every test runs on. The others run only those where they differ. */
export const PI = "pi-1.11";

/** A sandbox, or a stand-in. */
export interface Place {
  home: string;
  workspace: string;
  env: Record<string, string>;
}

export interface PiOptions {
  /** Added to `--model cursor/auto`, unless they name a model or there are `settings`. */
  args?: string[];
  /** For Pi's `settings.json`. They must choose a Cursor model. */
  settings?: object;
  env?: Record<string, string>;
  /** Runs Pi under Node, as most users do. Pi 1 needs a newer one than CI may have. */
  node?: boolean;
}

/** Pi retries at once, and can compact the shortest conversation. */
const SETTINGS = { retry: { baseDelayMs: 10 }, compaction: { keepRecentTokens: 1 }, quietStartup: true };

const OFFLINE = { PI_OFFLINE: "1", PI_SKIP_VERSION_CHECK: "1", PI_TELEMETRY: "0" };

/** Bun keeps this in the home, where every test would find it empty. */
const TRANSPILED = join(import.meta.dir, "../../dist/transpiled");

/** An extension with the model `other/m`, which never finishes an answer. */
export const OTHER_PROVIDER = `export default function (pi) {
  pi.registerProvider("other", {
    api: "other", baseUrl: "other://", apiKey: "key",
    streamSimple: () => ({
      async *[Symbol.asyncIterator]() {
        yield { type: "start", partial: { role: "assistant", content: [], provider: "other", model: "m" } };
        await new Promise(() => {});
      },
    }),
    models: [{ id: "m", name: "m", reasoning: false, input: ["text"], contextWindow: 200000, maxTokens: 100,
      cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 } }],
  });
}`;

/** Runs `cursorx install pi`, and adds any other extensions, given as source by name. */
export async function installInPi(place: Place, extensions: Record<string, string> = {}): Promise<void> {
  const { exitCode, stderr } = await cursorx(["install", "pi"], { env: place.env, cwd: place.workspace });
  if (exitCode !== 0) throw new Error(stderr);
  for (const [name, source] of Object.entries(extensions)) {
    writeFileSync(join(place.home, ".pi/agent/extensions", `${name}.js`), source);
  }
}

/** The path of one of the extensions that come with Pi as examples. */
export function piExample(name: string): string {
  return join(hostFolder(PI), "node_modules/@earendil-works/pi-coding-agent/examples/extensions", `${name}.ts`);
}

/** Makes `tools: cursor` the setting of all that runs in `place`. */
export function withCursorTools<P extends Place>(place: P): P {
  place.env.CURSORX_TOOLS = "cursor";
  return place;
}

/** How to start Pi, for `Bun.spawn`. */
export function piLaunch(version: PiVersion, place: Place, { args = [], settings, env, node }: PiOptions = {}) {
  const folder = join(place.home, ".pi/agent");
  mkdirSync(join(folder, "bin"), { recursive: true });
  writeFileSync(join(folder, "settings.json"), JSON.stringify({ ...SETTINGS, ...settings }));
  // 0.53 has no offline switch, and would download these.
  for (const tool of ["fd", "rg"].map((name) => join(folder, "bin", name))) {
    writeFileSync(tool, "#!/bin/sh\n");
    chmodSync(tool, 0o755);
  }
  const command = node ? hostCommand(version).with(0, Bun.which("node")!) : hostCommand(version);
  return {
    cmd: [...command, ...(settings || args.includes("--model") ? [] : ["--model", "cursor/auto"]), ...args],
    cwd: place.workspace,
    env: {
      ...place.env,
      ...OFFLINE,
      BUN_RUNTIME_TRANSPILER_CACHE_PATH: TRANSPILED,
      ...env,
    },
  };
}

/** Runs Pi to its end, as with `-p` or `--list-models`. */
export async function runPi(version: PiVersion, place: Place, options: PiOptions): Promise<Outcome> {
  const child = Bun.spawn({ ...piLaunch(version, place, options), stdin: "ignore", stderr: "pipe", timeout: 60_000 });
  const [stdout, stderr, exitCode] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  return { stdout, stderr, exitCode };
}

export interface PiMessage {
  role: string;
  content: { type: string; text?: string; thinking?: string; id?: string; name?: string; arguments?: Card }[];
  stopReason?: string;
  errorMessage?: string;
  toolCallId?: string;
  isError?: boolean;
  usage?: { totalTokens: number; cost: { total: number } };
}

/** A line of Pi's RPC output. */
export interface PiEvent {
  type: string;
  id?: string;
  message?: PiMessage & string;
  method?: string;
  title?: string;
  options?: string[];
  [field: string]: unknown;
}

/** What one prompt led to. */
export interface PiRun {
  events: PiEvent[];
  text: string;
  thinking: string;
  calls: { name: string; arguments: Card; result: string | undefined; isError: boolean | undefined }[];
  /** The last assistant message. */
  last: PiMessage;
}

/** Pi in RPC mode. */
export class PiHost implements AsyncDisposable {
  readonly child: JsonChild<PiEvent>;
  readonly events: PiEvent[] = [];
  /** Answers a dialog. `undefined` is Esc, and `null` leaves it open. */
  choose: (dialog: PiEvent) => string | undefined | null = () => undefined;
  #count = 0;

  constructor(
    readonly version: PiVersion,
    place: Place,
    options: PiOptions = {},
  ) {
    const { cmd, ...rest } = piLaunch(version, place, { ...options, args: ["--mode", "rpc", ...(options.args ?? [])] });
    this.child = new JsonChild(cmd, rest, (event) => this.#receive(event));
  }

  get notices(): string[] {
    return this.events.flatMap(({ method, message }) => (method === "notify" ? [message!] : []));
  }

  /** Sends one RPC command, and resolves to its data. */
  async command<Data = unknown>(type: string, fields: object = {}): Promise<Data> {
    const id = `command-${++this.#count}`;
    this.child.send({ id, type, ...fields });
    const response = await this.waitFor((event) => event.type === "response" && event.id === id);
    if (!response.success) throw new Error(`${type} failed: ${String(response.error)}`);
    return response.data as Data;
  }

  /** Resolves when Pi's agent has ended `runs` times. A retry is a run of its own. */
  async prompt(message: string, { images, runs = 1 }: { images?: object[]; runs?: number } = {}): Promise<PiRun> {
    let from = this.events.length;
    const start = from;
    await this.command("prompt", { message, images });
    for (let run = 0; run < runs; run++) {
      from = this.events.indexOf(await this.waitFor(({ type }) => type === "agent_end", from), from) + 1;
    }
    await until(async () => !(await this.command<{ isStreaming: boolean }>("get_state")).isStreaming);
    return summarise(this.events.slice(start));
  }

  async waitFor(matches: (event: PiEvent) => unknown, from = 0): Promise<PiEvent> {
    const find = (): PiEvent | undefined => this.events.slice(from).find(matches);
    await until(() => find() ?? this.child.process.exitCode !== null, 60_000);
    const event = find();
    if (!event) throw new Error(`Pi ended: ${await this.child.stderr}`);
    return event;
  }

  /** The running shim's process id. */
  shimPid(): number | undefined {
    const { stdout } = Bun.spawnSync(["pgrep", "-P", String(this.child.process.pid), "-f", "pi-shim"]);
    return Number.parseInt(stdout.toString()) || undefined;
  }

  [Symbol.asyncDispose](): Promise<void> {
    // 0.53 takes no notice of the end of its input.
    if (this.version === "pi-0.53") this.child.process.kill();
    return this.child[Symbol.asyncDispose]();
  }

  #receive(event: PiEvent): void {
    this.events.push(event);
    if (event.type !== "extension_ui_request" || (event.method !== "select" && event.method !== "input")) return;
    const value = this.choose(event);
    const answer = value === undefined ? { cancelled: true } : { value };
    if (value !== null) this.child.send({ type: "extension_ui_response", id: event.id, ...answer });
  }
}

function summarise(events: PiEvent[]): PiRun {
  const messages = events.flatMap(({ type, message }): PiMessage[] => (type === "message_end" ? [message!] : []));
  const replies = messages.filter(({ role }) => role === "assistant");
  const blocks = replies.flatMap(({ content }) => content);
  const calls = blocks
    .filter(({ type }) => type === "toolCall")
    .map(({ id, name, arguments: given }) => {
      const result = messages.find(({ toolCallId }) => toolCallId === id);
      return { name: name!, arguments: given!, result: result?.content[0]?.text, isError: result?.isError };
    });
  const joined = (field: "text" | "thinking"): string => blocks.map((block) => block[field] ?? "").join("");
  return { events, text: joined("text"), thinking: joined("thinking"), calls, last: replies.at(-1)! };
}
