/** Real OpenCode, offline, in a sandbox's home. */
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { readFile, readlink } from "node:fs/promises";
import { join } from "node:path";
import type { Subprocess } from "bun";
import { cursorx } from "./binary.ts";
import { hostCommand } from "./pinned-hosts.ts";
import type { Sandbox } from "./sandbox.ts";
import { Pty } from "./terminal.ts";
import { until } from "./waiting.ts";

export type Major = 1 | 2;

export interface HostOptions {
  /** Goes into the user's `opencode.json`. */
  config?: object;
  /** Added to the sandbox's. cursorx inherits it, so `CURSORX_*` settings go here. */
  env?: Record<string, string>;
  /** Whether to run `cursorx install opencode`. The default is yes. */
  install?: boolean;
}

export interface RunOptions {
  /** Without the provider. The default is `auto`. */
  model?: string;
  variant?: string;
  agent?: string;
  /** The `session` of an earlier run, to continue it. */
  session?: string;
  file?: string;
  /** Keeps OpenCode from asking for one. */
  title?: string;
  cwd?: string;
}

export interface Run {
  session: string;
  /** The answer's pieces, one to a line. */
  text: string;
  /** The tools that OpenCode ran or refused, each as in `read: completed`. */
  tools: string[];
  errors: string[];
}

interface Step {
  part?: { type: string; text: string; tool: string; state: { status: string } };
  error?: { message?: string; data?: { message: string } };
}

const PASSWORD = "only-for-tests";
const ENV = {
  OPENCODE_DISABLE_AUTOUPDATE: "1",
  OPENCODE_DISABLE_MODELS_FETCH: "1",
  OPENCODE_DISABLE_CLAUDE_CODE: "1",
  OPENCODE_DISABLE_DEFAULT_PLUGINS: "1",
  OPENCODE_DISABLE_LSP_DOWNLOAD: "1",
  OPENCODE_DISABLE_FREE_MODELS: "1",
  OPENCODE_SERVER_PASSWORD: PASSWORD,
};

/** Prepares the home and starts nothing. Disposing of the result kills whatever it has started since. */
export async function openCode(
  major: Major,
  box: Pick<Sandbox, "home" | "workspace" | "env">,
  { config, env, install = true }: HostOptions = {},
): Promise<OpenCode> {
  const host = new OpenCode(major, box.workspace, { ...box.env, ...ENV, ...env }, join(box.home, ".config/opencode"));
  fakePluginPackage(host.configFolder);
  // OpenCode would fall back on a hosted model of its own.
  const offline = { share: "disabled", enabled_providers: ["cursor"] };
  writeFileSync(join(host.configFolder, "opencode.json"), JSON.stringify({ ...offline, ...config }));
  if (install) {
    const { exitCode, stderr } = await cursorx(["install", "opencode"], { env: host.env });
    if (exitCode !== 0) throw new Error(`cursorx install failed: ${stderr}`);
  }
  return host;
}

/** OpenCode 1 would try to install its plugin package in each folder of settings, unless it looks installed. */
function fakePluginPackage(folder: string): void {
  mkdirSync(join(folder, "node_modules"), { recursive: true });
  const lock = { packages: { "": { dependencies: { "@opencode-ai/plugin": "*" } } } };
  writeFileSync(join(folder, "package-lock.json"), JSON.stringify(lock));
}

export class OpenCode implements AsyncDisposable {
  readonly #children: Subprocess[] = [];
  #url: string | undefined;

  constructor(
    readonly major: Major,
    readonly workspace: string,
    readonly env: Record<string, string>,
    readonly configFolder: string,
  ) {}

  async installLocally(): Promise<void> {
    fakePluginPackage(join(this.workspace, ".opencode"));
    await cursorx(["install", "opencode", "--local"], { env: this.env, cwd: this.workspace });
  }

  /** Starts a server on a free port, which later runs use. Without one, each run is a whole OpenCode of its own. */
  async serve(): Promise<Subprocess> {
    const child = this.#spawn(["serve", "--hostname", "127.0.0.1", "--port", String(await freePort())]);
    let output = "";
    for (const stream of [child.stdout, child.stderr]) {
      void stream.pipeTo(new WritableStream({ write: (chunk) => void (output += Buffer.from(chunk).toString()) }));
    }
    this.#url = await until(() => /http:\/\/127\.0\.0\.1:\d+(?=\s)/.exec(output)?.[0], 90_000);
    return child;
  }

  /** Opens the terminal interface, and resolves once it takes a message. */
  async tui(args: string[] = [], cwd = this.workspace): Promise<OpenCodeTui> {
    const argv = [...hostCommand(`opencode-${this.major}`), ...(this.major === 2 ? this.#whichServer() : []), ...args];
    const tui = new OpenCodeTui(argv, { env: { ...this.env, PWD: cwd }, cwd, columns: 120, rows: 40 });
    this.#children.push(tui.child);
    await tui.draws("Ask anything");
    return tui;
  }

  /** One prompt, to its end, as `opencode run` sends it. */
  async run(prompt: string, options: RunOptions = {}): Promise<Run> {
    if (this.major === 1 && this.#url) return this.#postMessage(prompt, options);
    const { model = "auto", variant, agent, session, file, title, cwd } = options;
    const flag = (name: string, value: string | undefined): string[] => (value ? [`--${name}`, value] : []);
    const forMajor =
      this.major === 1
        ? [`--model=cursor/${model}`, ...flag("variant", variant)]
        : [`--model=cursor/${model}${variant ? `#${variant}` : ""}`, ...this.#whichServer()];
    const flags = [
      "--format=json",
      ...forMajor,
      ...flag("session", session),
      ...flag("title", title),
      ...flag("agent", agent),
      ...flag("file", file),
    ];
    const { stdout, stderr } = await this.command(["run", prompt, ...flags], cwd);

    const lines = stdout.split("\n").filter((line) => line.startsWith("{"));
    const events = lines.map((line) => JSON.parse(line) as Step & { sessionID: string });
    // A run that is interrupted before OpenCode has read the first word prints nothing at all.
    const id = events[0]?.sessionID ?? (stdout + stderr === "" ? session : undefined);
    if (!id) throw new Error(`opencode run printed no events: ${stdout}${stderr}`);
    return summary(id, events);
  }

  /** The ids of the Cursor models on offer. */
  async models(): Promise<string[]> {
    if (this.major === 1 && this.#url) {
      const { providers } = await this.api<{ providers: { id: string; models: object }[] }>("GET", "/config/providers");
      return Object.keys(providers.find(({ id }) => id === "cursor")?.models ?? {});
    }
    const { stdout } = await this.command(["models", ...(this.major === 2 ? this.#whichServer() : [])]);
    return Array.from(stdout.matchAll(/^cursor\/(\S+)/gm), ([, id]) => id!);
  }

  /** Stores a key as `/connect` does. Like the methods below, it needs `serve`. */
  async connect(key: string): Promise<void> {
    if (this.major === 2) return this.api("POST", "/api/integration/cursor/connect/key", { key });
    await this.api("PUT", "/auth/cursor", { type: "api", key });
    await this.api("POST", "/global/dispose");
  }

  async interrupt(session: string, cwd?: string): Promise<void> {
    const path = this.major === 1 ? `/session/${session}/abort` : `/api/session/${session}/interrupt`;
    await this.api("POST", path, {}, cwd);
  }

  /** OpenCode 2 only queues it. */
  async compact(session: string): Promise<void> {
    if (this.major === 2) await this.api("POST", `/api/session/${session}/compact`, {});
    else await this.api("POST", `/session/${session}/summarize`, { providerID: "cursor", modelID: "auto" });
  }

  async title(session: string): Promise<string> {
    if (this.major === 1) return (await this.api<{ title: string }>("GET", `/session/${session}`)).title;
    return (await this.api<{ data: { title: string } }>("GET", `/api/session/${session}`)).data.title;
  }

  /** The pids of the proxies that the plugin has started in this home and that still run. It reads Linux's `/proc`. */
  async proxies(): Promise<number[]> {
    const isOurs = async (pid: string): Promise<boolean> =>
      (await readFile(`/proc/${pid}/cmdline`, "utf8")).endsWith("\0proxy\0--managed\0") &&
      (await readlink(`/proc/${pid}/cwd`)) === this.env.HOME;
    const pids = readdirSync("/proc").filter((name) => /^\d+$/.test(name));
    // A process can end while it is being looked at.
    const ours = await Promise.all(pids.map((pid) => isOurs(pid).catch(() => false)));
    return pids.filter((_, index) => ours[index]).map(Number);
  }

  /** Calls the server that `serve` started, for the project in `cwd`. */
  async api<Result>(method: string, path: string, body?: object, cwd = this.workspace): Promise<Result> {
    const headers = apiHeaders(cwd);
    const response = await fetch(this.#url + path, { method, headers, body: body && JSON.stringify(body) });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path} gave ${response.status}: ${text}`);
    return JSON.parse(text || "null") as Result;
  }

  /** Listens to all that the server would show a user, from now on. */
  async events(): Promise<{ text(): string } & AsyncDisposable> {
    const closing = new AbortController();
    const { signal } = closing;
    const path = this.major === 1 ? "/event" : "/api/event";
    const response = await fetch(this.#url + path, { headers: apiHeaders(this.workspace), signal });
    let text = "";
    const sink = new WritableStream({ write: (chunk) => void (text += Buffer.from(chunk).toString()) });
    const read = response.body!.pipeTo(sink).catch(() => {});
    return { text: () => text, [Symbol.asyncDispose]: () => (closing.abort(), read) };
  }

  /** Any `opencode` command, to its end. */
  async command(args: string[], cwd?: string): Promise<{ stdout: string; stderr: string; exitCode: number }> {
    const child = this.#spawn(args, cwd);
    const [stdout, stderr, exitCode] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
    return { stdout, stderr, exitCode };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const child of this.#children) child.kill("SIGKILL");
    await Promise.all(this.#children.map(({ exited }) => exited));
  }

  /** OpenCode 1's `run --attach` prints nothing, so its server is asked directly. */
  async #postMessage(
    text: string,
    { model = "auto", variant, agent, session, file, title, cwd }: RunOptions,
  ): Promise<Run> {
    session ??= (await this.api<{ id: string }>("POST", "/session", { title }, cwd)).id;
    const files = file ? [{ type: "file", mime: Bun.file(file).type, url: Bun.pathToFileURL(file).href }] : [];
    const message = {
      model: { providerID: "cursor", modelID: model },
      variant,
      agent,
      parts: [...files, { type: "text", text }],
    };
    type Stored = { info: { role: string; error?: Step["error"] }; parts: Step["part"][] };
    const history = (): Promise<Stored[]> => this.api("GET", `/session/${session}/message`, undefined, cwd);

    const before = (await history()).length;
    await this.api("POST", `/session/${session}/message`, message, cwd);
    const replies = (await history()).slice(before).filter(({ info }) => info.role === "assistant");
    const steps = replies.flatMap(({ info, parts }) => [...parts.map((part) => ({ part })), { error: info.error }]);
    return summary(session, steps);
  }

  /** Never OpenCode 2's background service, whose port is fixed. */
  #whichServer(): string[] {
    return this.#url ? ["--server", this.#url] : ["--standalone"];
  }

  #spawn(args: string[], cwd = this.workspace): Subprocess<"ignore", "pipe", "pipe"> {
    const command = [...hostCommand(`opencode-${this.major}`), ...args];
    const child = Bun.spawn(command, { cwd, env: { ...this.env, PWD: cwd }, stderr: "pipe" });
    this.#children.push(child);
    return child;
  }
}

export class OpenCodeTui extends Pty {
  /** Waits until `words` have been drawn. OpenCode draws only the cells that change, so one new word is safest. */
  async draws(words: string, from = 0): Promise<void> {
    await until(() => this.screen.raw.includes(words, from), 90_000);
  }

  /** Types a message, and Enter. */
  async send(text: string): Promise<void> {
    const from = this.screen.raw.length;
    this.type(text);
    await until(() => this.screen.raw.length > from);
    this.type("\r");
  }
}

function apiHeaders(cwd: string): Record<string, string> {
  return {
    authorization: `Basic ${btoa(`opencode:${PASSWORD}`)}`,
    "content-type": "application/json",
    "x-opencode-directory": encodeURIComponent(cwd),
  };
}

function summary(session: string, steps: Step[]): Run {
  return {
    session,
    text: steps.flatMap(({ part }) => (part?.type === "text" ? [part.text] : [])).join("\n"),
    tools: steps.flatMap(({ part }) => (part?.type === "tool" ? [`${part.tool}: ${part.state.status}`] : [])),
    errors: steps.flatMap(({ error }) =>
      error ? [error.data?.message ?? error.message ?? JSON.stringify(error)] : [],
    ),
  };
}

/** Given port 0, OpenCode would try its usual one first. */
async function freePort(): Promise<number> {
  const probe = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: () => new Response() });
  const port = probe.port!;
  await probe.stop(true);
  return port;
}
