import { tmpdir } from "node:os";
import { resolve } from "node:path";
import { CursorxError, messageOf } from "../core/errors.ts";
import { type Env, expandHome } from "../core/folders.ts";
import { printable } from "../core/printable.ts";
import { type Child, type Exit, spawnChild, type Spawner } from "../wire/child.ts";
import { withLoopback } from "../wire/no-proxy.ts";
import { recorded, recordedBySession } from "../wire/recorder.ts";
import { redact } from "../wire/secrets.ts";
import { credentialVariables, effectiveCredentials, listKeys, listSecrets } from "./credentials.ts";
import { CURSOR_VERSION, FILE_SYSTEM, findCli } from "./finder.ts";
import { DEFAULT_LIMITS, type Limits } from "./limits.ts";
import type { Aliases } from "./models/ids.ts";
import { type Profile, withScratchProfile } from "./profile.ts";
import type { Credentials, LaunchHooks, McpServer } from "./session.ts";
import { userFolderVariables } from "./user-config.ts";
import { abortable, type Wait, within } from "./waiting.ts";

export interface CliOptions {
  /** Locates the CLI and our folders, and is what the CLI inherits. */
  env: Env;
  /** A file to write the wire traffic to. */
  record?: string;
  /** A folder that gets a recording of each session. */
  recordDir?: string;
  maxMode?: boolean;
  /** A model id for each name, which then selects that model wherever one is named. */
  aliases?: Aliases;
  limits?: Partial<Limits>;
  /** Stands between the driver and its processes, to watch their traffic or to start others. */
  tap?: (spawn: Spawner) => Spawner;
}

export interface Start {
  /** Names the run in a recording. */
  kind: string;
  args: string[];
  cwd: string;
  profile: Profile;
  credentials?: Credentials;
  /** The servers are given only so that their secrets can be redacted. */
  mcpServers?: readonly McpServer[];
  hooks?: LaunchHooks;
  /** The whole of stdin. Without it, stdin stays open. */
  input?: string;
  /** Gives up on a hook that is still at work. */
  signal?: AbortSignal;
}

export interface CliProcess extends Child {
  /** Makes text from this process fit for an error message. */
  redact: (text: string) => string;
  /** Gives it a moment to exit by itself, and then stops it. */
  reap(): Promise<Exit>;
}

export interface ShortRun extends Partial<Wait> {
  credentials?: Credentials;
  profile?: Profile;
  /** Sees each line of stdout as it comes. */
  onLine?: (line: string) => void;
}

export interface ShortRunResult extends Exit {
  stdout: string;
}

/** The only place where the Cursor CLI is started. */
export class Cli {
  readonly env: Env;
  readonly limits: Limits;
  readonly maxMode: boolean;
  readonly aliases: Aliases;
  readonly #spawn: Spawner;

  constructor({ env, record, recordDir, maxMode = false, aliases = {}, limits, tap = (spawn) => spawn }: CliOptions) {
    this.env = env;
    this.maxMode = maxMode;
    this.aliases = aliases;
    this.limits = { ...DEFAULT_LIMITS, ...limits };
    const spawn = recordDir ? recordedBySession(spawnChild, resolve(expandHome(recordDir, env))) : spawnChild;
    this.#spawn = tap(record ? recorded(spawn, record) : spawn);
  }

  /** The argv that starts the CLI. It is looked up each time, since the CLI updates itself. */
  command(): Promise<string[]> {
    return findCli(this.env, { ...FILE_SYSTEM, readVersion: (command) => this.readVersion(command) });
  }

  /**
   * What `command` prints for `--version`, without a wrapper's lines around Cursor's, or nothing if it fails.
   * It may be a stranger, so it gets no credentials.
   */
  async readVersion(command: string[], signal?: AbortSignal): Promise<string> {
    const env = { ...this.env, ...credentialVariables({}) };
    const launch = { kind: "version", cwd: tmpdir(), env, input: "", secrets: [], stopMs: this.limits.stopMs };
    const wait = { ms: this.limits.requestMs, task: "print its version", signal };
    try {
      const child = await spawnChild({ ...launch, command: [...command, "--version"] });
      const { code, stdout } = await collectOutput(child, "version", this.limits, wait);
      if (code !== 0) return "";
      return stdout.split("\n").find((line) => CURSOR_VERSION.test(line)) ?? stdout;
    } catch {
      // It may be any program, and one that does not answer is not Cursor.
      return "";
    }
  }

  async start({ kind, args, cwd, profile, credentials, mcpServers, hooks, input, signal }: Start): Promise<CliProcess> {
    const inForce = effectiveCredentials(this.env, credentials);
    const secrets = listSecrets(this.env, inForce, mcpServers);
    const env = childEnvironment({ ...this.env, ...credentialVariables(inForce) }, profile, cwd);
    const program = await this.command().catch((error: unknown) => {
      // A wrapper may run the CLI somewhere else, such as in a container.
      if (hooks?.wrapCommand && !this.env.CURSOR_AGENT_PATH && !this.env.AGENT_PATH) return ["cursor-agent"];
      throw error;
    });
    const command = await abortable(applyHooks([...program, ...args], cwd, hooks, secrets), signal);
    const keys = listKeys(this.env, inForce);
    const session = profile.scratch ? undefined : profile;
    const { stopMs } = this.limits;
    const child = await this.#spawn({ kind, session, command, cwd, env, input, keys, secrets, stopMs });
    return {
      ...child,
      redact: (text) => redact(text, secrets),
      reap: () => within(child.exited, { ms: stopMs, task: "exit" }).catch(() => child.stop()),
    };
  }

  /** Runs a subcommand such as `models` to its result, in a scratch profile unless it is given one. */
  async run(args: [string, ...string[]], options: ShortRun = {}): Promise<ShortRunResult> {
    const { credentials, profile, ...wait } = options;
    if (!profile) return withScratchProfile(this.env, (scratch) => this.run(args, { ...options, profile: scratch }));
    const [kind] = args;
    const child = await this.start({ kind, args, cwd: profile.workspace, profile, credentials, input: "" });
    const limit = { ms: this.limits.requestMs, task: `finish \`${kind}\``, ...wait };
    const output = await collectOutput(child, kind, this.limits, limit);
    return { ...output, stdout: child.redact(output.stdout) };
  }
}

/** The environment that the CLI starts with. */
export function childEnvironment(
  inherited: Env,
  profile: Pick<Profile, "variables">,
  cwd: string,
  platform = process.platform,
): Env {
  // Git Bash sets these, and Cursor then runs its hooks in the wrong shell, which blocks every hooked call.
  const gitBash = platform === "win32" ? Object.keys(inherited).filter((name) => /^(MSYSTEM|SHELL)$/i.test(name)) : [];
  return {
    ...inherited,
    ...Object.fromEntries(gitBash.map((name) => [name, undefined])),
    ...userFolderVariables(inherited),
    ...profile.variables,
    ...proxyVariables(inherited),
    PWD: cwd,
    NO_OPEN_BROWSER: "1",
    // Cursor's shell commands inherit all of this, and must not get the token of `cursorx proxy`.
    CURSORX_TOKEN: undefined,
  };
}

function proxyVariables(env: Env): Env {
  const proxied = env.HTTPS_PROXY || env.https_proxy || env.HTTP_PROXY || env.http_proxy;
  return {
    NO_PROXY: withLoopback(env.NO_PROXY || env.no_proxy),
    no_proxy: withLoopback(env.no_proxy || env.NO_PROXY),
    // Without this, only some of Cursor's requests take the proxy.
    NODE_USE_ENV_PROXY: env.NODE_USE_ENV_PROXY ?? (proxied ? "1" : undefined),
  };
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

/** A short run may print its result and then run on. After a line like these it gets a moment more, and is ended. */
const RESULT_LINES: Record<string, RegExp> = {
  version: CURSOR_VERSION,
  status: /"isAuthenticated"|logged in/i,
  models: /^Tip: use --model|^(auto|[\w.]+-[\w.-]+) - \S|no models available/i,
  login: /^\W*(successfully )?(logged|signed) in\b|login successful/i,
  logout: /(logged|signed) out|not logged in|logout successful/i,
};

/** Reads a short run to its end. One that had to be ended after its result counts as a success. */
async function collectOutput(
  child: Child,
  kind: string,
  { stopMs }: Limits,
  wait: Wait & ShortRun,
): Promise<ShortRunResult> {
  // Signing in or out may still have to be saved.
  const graceMs = kind === "login" || kind === "logout" ? stopMs : stopMs / 4;
  let graceTimer: NodeJS.Timeout | undefined;
  let lingered = false;
  const cutShort = (): void => {
    lingered = true;
    void child.stop();
  };
  const read = async (): Promise<ShortRunResult> => {
    const lines: string[] = [];
    for await (const batch of child.lines) {
      for (const line of batch.map(printable)) {
        wait.onLine?.(line);
        if (lines.length < MOST_LINES) lines.push(line);
        if (!RESULT_LINES[kind]?.test(line)) continue;
        clearTimeout(graceTimer);
        graceTimer = setTimeout(cutShort, graceMs);
      }
    }
    const exit = await child.exited;
    return { ...exit, code: lingered ? 0 : exit.code, stdout: lines.join("\n").trim() };
  };
  try {
    return await within(read(), wait);
  } finally {
    clearTimeout(graceTimer);
    await child.stop();
  }
}
