/** Finds a program, and runs it in the user's terminal as if they had started it themselves. */
import { dirname, join, resolve, sep } from "node:path";
import { CursorxError, messageOf } from "../core/errors.ts";
import { readText } from "../core/files.ts";
import type { Env } from "../core/folders.ts";
import { ignoresHangUp } from "../core/signals.ts";
import { readLines } from "../wire/lines.ts";
import { canRun, findProgram } from "../wire/programs.ts";
import type { Invocation } from "./program.ts";

const SIGNALS = ["SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP"] as const;
/** Bun resets every signal for a child, so this does for the program what `nohup` did for cursorx. */
const IGNORING_HANG_UP = ["/bin/sh", "-c", `trap '' HUP; exec "$@"`, "sh"];

/** The program that one of npm's Windows launchers starts. */
const LAUNCHER_TARGET = /"%~?dp0%?\\([^"]+)" +%\*/;

/** Finds the file that a name on the PATH, or a path, stands for. */
export function locateProgram(name: string, env: Env, npmPackage?: string): string {
  if (name.includes("/") || name.includes(sep)) {
    if (canRun(name)) return resolve(name);
    throw new CursorxError("usage", `${resolve(name)} is not a program that you can run.`);
  }
  const file = findProgram(name, env);
  if (file) return file;
  throw new CursorxError("usage", `There is no ${JSON.stringify(name)} on the PATH.`, {
    hint: npmPackage
      ? `Install it, for example with \`npm install -g ${npmPackage}\`.`
      : "Name a program, or its path.",
  });
}

/** Resolves to the program's exit code, which for a signal is 128 and that signal's number. */
export async function runProgram(
  file: string,
  args: readonly string[],
  env: Env,
  { filterInput, onStart }: Pick<Invocation, "filterInput"> & { onStart?: (pid: number) => void } = {},
): Promise<number> {
  const command = /\.(?:cmd|bat)$/i.test(file) ? await behindLauncher(file, env) : [file];
  if (ignoresHangUp()) command.unshift(...IGNORING_HANG_UP);
  let child: Bun.Subprocess | undefined;
  using _ = onOwnSignal((signal) => child?.kill(signal));
  try {
    child = Bun.spawn([...command, ...args], { env, stdio: [filterInput ? "pipe" : "inherit", "inherit", "inherit"] });
  } catch (cause) {
    throw new CursorxError("failed", `Cannot start ${file}: ${messageOf(cause)}.`, { cause });
  }
  onStart?.(child.pid);
  if (!filterInput) return await child.exited;
  // The relay fails only once the program has gone.
  relayInput(child.stdin as Bun.FileSink, filterInput).catch(() => {});
  return await child.exited.finally(() => process.stdin.destroy());
}

async function relayInput(sink: Bun.FileSink, filter: (line: string) => string): Promise<void> {
  try {
    for await (const lines of readLines(process.stdin)) {
      await sink.write(lines.map((line) => `${filter(line)}\n`).join(""));
      await sink.flush();
    }
  } finally {
    await sink.end();
  }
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

/**
 * Outlasts every signal, and reports those that were sent to cursorx alone. One for the whole process group, such as
 * Ctrl-C, reaches the program by itself, which would take a copy for a second key. A handler is not told which kind it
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

/** The witness exits with 0 when its stdin ends, unless a signal came first. The trap spares it a core dump. */
function startWitness(): Bun.Subprocess<"pipe"> {
  return Bun.spawn(["/bin/sh", "-c", "trap 'exit 1' QUIT; read line; exit 0"], {
    env: {},
    stdio: ["pipe", "ignore", "ignore"],
  });
}
