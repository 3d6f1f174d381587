/** Finds a host's program, and runs it in the user's terminal as if they had started it themselves. */
import { dirname, join } from "node:path";
import { CursorxError, messageOf } from "../core/errors.ts";
import { readText } from "../core/files.ts";
import type { Env } from "../core/folders.ts";
import type { ModelChoice } from "../core/model-choices.ts";
import { withLoopback } from "../wire/no-proxy.ts";
import { findProgram } from "../wire/programs.ts";

export interface HostProgram {
  /** Its name on the PATH. */
  command: string;
  title: string;
  npmPackage: string;
  /** Whether these arguments open its TUI, given a terminal. */
  isInteractive(args: readonly string[]): boolean;
  /** Points it at the proxy, by flags and variables alone. `folder` is private, and is removed once it has ended. */
  configure(proxy: ProxyAccess, args: readonly string[], env: Env, folder: string): Invocation | Promise<Invocation>;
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

const SIGNALS = ["SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP"] as const;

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
  const list = withLoopback(env.no_proxy || env.NO_PROXY);
  return { NO_PROXY: list, no_proxy: list };
}

/** Resolves to its exit code, which for a signal is 128 and that signal's number. */
export async function runProgram(argv: string[], env: Env): Promise<number> {
  let child: Bun.Subprocess | undefined;
  using _ = onOwnSignal((signal) => child?.kill(signal));
  try {
    child = Bun.spawn(argv, { env, stdio: ["inherit", "inherit", "inherit"] });
  } catch (cause) {
    throw new CursorxError("failed", `Cannot start ${argv[0]}: ${messageOf(cause)}.`, { cause });
  }
  return await child.exited;
}

/**
 * Outlasts every signal, and reports those that were sent to cursorx alone. One for the whole process group, such as
 * Ctrl-C, reaches the host by itself, which would take a copy for a second key. A handler is not told which kind it
 * has, so an idle shell in the same group is the witness. On Windows the console sends every signal to both.
 */
function onOwnSignal(handler: (signal: NodeJS.Signals) => void): Disposable {
  let witness = process.platform === "win32" ? undefined : startWitness();
  const forwardIfOwn = (signal: NodeJS.Signals): void => {
    const asked = witness;
    witness &&= startWitness();
    void asked?.stdin.end();
    void asked?.exited.then((code) => code === 0 && handler(signal));
  };
  for (const signal of SIGNALS) process.on(signal, forwardIfOwn);
  return {
    [Symbol.dispose]() {
      for (const signal of SIGNALS) process.off(signal, forwardIfOwn);
      witness?.kill();
    },
  };
}

/** It exits with 0 when its stdin ends, unless a signal came first. The trap spares it a core dump. */
function startWitness(): Bun.Subprocess<"pipe"> {
  return Bun.spawn(["/bin/sh", "-c", "trap 'exit 1' QUIT; read line; exit 0"], {
    env: {},
    stdio: ["pipe", "ignore", "ignore"],
  });
}
