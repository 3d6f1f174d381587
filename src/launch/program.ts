/** Finds a host's program, and runs it in the user's terminal as if they had started it themselves. */
import { dirname, join } from "node:path";
import { isatty } from "node:tty";
import { CursorxError, messageOf } from "../core/errors.ts";
import { readText } from "../core/files.ts";
import type { Env } from "../core/folders.ts";
import type { ModelChoice } from "../core/model-choices.ts";
import { findProgram } from "../wire/programs.ts";

export interface HostProgram {
  /** Its name on the PATH. */
  command: string;
  title: string;
  npmPackage: string;
  /** Whether these arguments open its TUI, given a terminal. */
  isInteractive(args: readonly string[]): boolean;
  /** Points it at the proxy, by flags and variables alone. */
  configure(proxy: ProxyAccess, args: readonly string[], env: Env): Invocation | Promise<Invocation>;
}

export interface ProxyAccess {
  /** Without `/v1`. */
  url: string;
  token: string;
  model: ModelChoice;
  models: readonly ModelChoice[];
}

export interface Invocation {
  args: string[];
  /** Laid over the user's environment. `undefined` removes a variable. */
  env: Env;
}

/** The program that one of npm's Windows launchers starts. */
const LAUNCHER_TARGET = /"%~?dp0%?\\([^"]+)" +%\*/;

/** The argv that starts it. */
export async function commandOf({ command, title, npmPackage }: HostProgram, env: Env): Promise<string[]> {
  const file = findProgram(command, env);
  if (!file) {
    throw new CursorxError("usage", `${title} is not installed: there is no \`${command}\` on the PATH.`, {
      hint: `Install it, for example with \`npm install -g ${npmPackage}\`.`,
    });
  }
  return /\.(?:cmd|bat)$/i.test(file) ? behindLauncher(file, env) : [file];
}

/** cmd.exe would split the arguments anew, and take some of their characters for commands. */
export async function behindLauncher(file: string, env: Env): Promise<string[]> {
  const relative = LAUNCHER_TARGET.exec((await readText(file)) ?? "")?.[1];
  const target = relative && join(dirname(file), ...relative.split("\\"));
  const node = findProgram("node", env);
  if (target && /\.exe$/i.test(target)) return [target];
  if (target && node) return [node, target];
  throw new CursorxError("usage", `${file} is a batch file, which cannot be given its arguments intact.`, {
    hint: "Put the program's own .exe on the PATH, or Node if it came from npm.",
  });
}

/** Keeps the requests, and the token in them, away from an HTTP proxy. */
export function withoutHttpProxy(env: Env): Record<string, string> {
  const exempt = env.no_proxy || env.NO_PROXY;
  const list = exempt === "*" ? exempt : [exempt, "127.0.0.1"].filter(Boolean).join(",");
  return { NO_PROXY: list, no_proxy: list };
}

/** Resolves to its exit code, which for a signal is 128 and that signal's number. */
export async function runProgram(argv: string[], env: Env): Promise<number> {
  let child: Bun.Subprocess;
  try {
    child = Bun.spawn(argv, { env, stdio: ["inherit", "inherit", "inherit"] });
  } catch (cause) {
    throw new CursorxError("failed", `Cannot start ${argv[0]}: ${messageOf(cause)}.`, { cause });
  }

  // A terminal sends the signals of its keys to both of us, and a second one would be taken for a second key.
  const fromKeys = [0, 1, 2].some(isatty) ? ["SIGINT", "SIGQUIT"] : [];
  const passOn = (signal: NodeJS.Signals): void => void (fromKeys.includes(signal) || child.kill(signal));
  using listeners = new DisposableStack();
  for (const signal of ["SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP"] as const) {
    process.on(signal, passOn);
    listeners.defer(() => process.off(signal, passOn));
  }
  return await child.exited;
}
