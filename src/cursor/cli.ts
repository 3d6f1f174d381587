import { tmpdir } from "node:os";
import { resolve } from "node:path";
import { CursorxError, messageOf } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import { type Child, type Exit, type Spawner, spawnChild } from "../wire/child.ts";
import { recorded } from "../wire/recorder.ts";
import { replayed } from "../wire/replay.ts";
import { redact } from "../wire/secrets.ts";
import { credentialVariables, effectiveCredentials, secretsOf } from "./credentials.ts";
import { FILE_SYSTEM, findCli } from "./finder.ts";
import { DEFAULT_LIMITS, type Limits } from "./limits.ts";
import { type Profile, withScratchProfile } from "./profile.ts";
import type { Credentials, LaunchHooks, McpServer } from "./session.ts";
import { abortable, type Wait, within } from "./waiting.ts";

export interface CliOptions {
  /** Locates the CLI and our folders, and is what the CLI inherits. */
  env: Env;
  /** A file to write the wire traffic to. */
  record?: string;
  /** A recording to play in place of the CLI. */
  replay?: string;
  limits?: Partial<Limits>;
  /** Stands between the driver and its processes, to watch their traffic. */
  tap?: (spawn: Spawner) => Spawner;
}

export interface Start {
  /** Names the run in a recording. */
  kind: string;
  args: string[];
  cwd: string;
  profile: Profile;
  credentials?: Credentials;
  /** Only so that their secrets are known. */
  mcpServers?: readonly McpServer[];
  hooks?: LaunchHooks;
  /** The whole of stdin. Without it, stdin stays open. */
  input?: string;
  /** Gives up on a hook that is still at work. */
  signal?: AbortSignal;
}

export interface CliProcess extends Child {
  /** Makes text from this process fit for an error message. */
  redact(text: string): string;
}

export interface ShortRun extends Partial<Wait> {
  credentials?: Credentials;
  /** Sees each line of stdout as it comes. */
  onLine?: (line: string) => void;
}

export interface Output extends Exit {
  stdout: string;
}

/** The only place where the Cursor CLI is started. */
export class Cli {
  readonly env: Env;
  readonly limits: Limits;
  readonly replaying: boolean;
  readonly #spawn: Spawner;

  constructor({ env, record, replay, limits, tap = (spawn) => spawn }: CliOptions) {
    if (record && replay && resolve(record) === resolve(replay)) {
      throw new CursorxError("usage", `Recording to ${record} would overwrite the replay.`);
    }
    this.env = env;
    this.limits = { ...DEFAULT_LIMITS, ...limits };
    this.replaying = Boolean(replay);
    const spawn = replay ? replayed(replay) : spawnChild;
    this.#spawn = tap(record ? recorded(spawn, record) : spawn);
  }

  /** The argv that starts the CLI. It is looked up each time, since the CLI updates itself. */
  async command(): Promise<string[]> {
    if (this.replaying) return ["cursor-agent"];
    return findCli(this.env, { ...FILE_SYSTEM, versionOf: (command) => this.versionOf(command) });
  }

  /** What `command` prints for `--version`, or nothing if it fails. It may be a stranger, so it gets no credentials. */
  async versionOf(command: string[], signal?: AbortSignal): Promise<string> {
    const env = { ...this.env, ...credentialVariables({}) };
    const launch = { kind: "version", cwd: tmpdir(), env, input: "", secrets: [], stopMs: this.limits.stopMs };
    return spawnChild({ ...launch, command: [...command, "--version"] })
      .then((child) => outputOf(child, { ms: this.limits.requestMs, task: "print its version", signal }))
      .then(({ code, stdout }) => (code === 0 ? stdout : ""))
      .catch(() => "");
  }

  async start({ kind, args, cwd, profile, credentials, mcpServers, hooks, input, signal }: Start): Promise<CliProcess> {
    const inForce = effectiveCredentials(this.env, credentials);
    const secrets = secretsOf(this.env, inForce, mcpServers);
    const env = {
      ...this.env,
      ...profile.variables,
      ...credentialVariables(inForce),
      NO_PROXY: withLoopback(this.env.NO_PROXY || this.env.no_proxy),
      no_proxy: withLoopback(this.env.no_proxy || this.env.NO_PROXY),
      NO_OPEN_BROWSER: "1",
      // Cursor's shell commands inherit all of this, and have no business with the proxy.
      CURSORX_TOKEN: undefined,
    };
    const program = await this.command().catch((error: unknown) => {
      // A wrapper may run the CLI somewhere else, such as in a container.
      if (hooks?.wrapCommand && !this.env.CURSOR_AGENT_PATH && !this.env.AGENT_PATH) return ["cursor-agent"];
      throw error;
    });
    const command = await abortable(applyHooks([...program, ...args], cwd, hooks, secrets), signal);
    const child = await this.#spawn({ kind, command, cwd, env, input, secrets, stopMs: this.limits.stopMs });
    return Object.assign(child, { redact: (text: string) => redact(text, secrets) });
  }

  /** Runs a subcommand such as `models` to its end, in a scratch profile. */
  run(args: [string, ...string[]], { credentials, onLine, ...wait }: ShortRun = {}): Promise<Output> {
    return withScratchProfile(this.env, async (profile) => {
      const child = await this.start({ kind: args[0], args, cwd: profile.folder, profile, credentials, input: "" });
      const limit = { ms: this.limits.requestMs, task: `finish \`${args[0]}\``, ...wait };
      const output = await outputOf(child, limit, onLine);
      return { ...output, stdout: child.redact(output.stdout) };
    });
  }
}

/** Otherwise calls to our MCP endpoint, secret and all, would go to the user's HTTP proxy. */
function withLoopback(noProxy: string | undefined): string {
  return noProxy === "*" ? noProxy : [noProxy, "127.0.0.1"].filter(Boolean).join(",");
}

async function applyHooks(
  argv: string[],
  cwd: string,
  hooks: LaunchHooks | undefined,
  secrets: string[],
): Promise<string[] | string> {
  let hook = "beforeProcessStart";
  try {
    await hooks?.beforeProcessStart?.(cwd);
    hook = "wrapCommand";
    const command = hooks?.wrapCommand ? await hooks.wrapCommand(argv, cwd) : argv;
    if (!command?.length) throw new Error("it returned no command");
    return command;
  } catch (cause) {
    throw new CursorxError("hook_failed", `The ${hook} hook failed: ${redact(messageOf(cause), secrets)}`, { cause });
  }
}

const MOST_LINES = 10_000;

async function outputOf(child: Child, wait: Wait, onLine?: (line: string) => void): Promise<Output> {
  const read = async (): Promise<Output> => {
    const lines: string[] = [];
    for await (const batch of child.lines) {
      for (const line of batch.map((each) => Bun.stripANSI(each))) {
        onLine?.(line);
        if (lines.length < MOST_LINES) lines.push(line);
      }
    }
    return { ...(await child.exited), stdout: lines.join("\n").trim() };
  };
  try {
    return await within(read(), wait);
  } finally {
    await child.stop();
  }
}
