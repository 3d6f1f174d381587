/** How each platform starts a process so that nothing of it outlives us, and finds and ends its descendants. */
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { basename, dirname, join, posix, win32 } from "node:path";
import { CursorxError } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import { findProgram, systemProgram } from "./programs.ts";
import { type Process, spawn, type SpawnRequest } from "./runtime.ts";

/** Every descendant inherits this variable, and so can be found after it has left the group and lost its parent. */
const MARK = "CURSORX_RUN";

/**
 * Forks a watchdog and then becomes the command, so the command never runs unwatched. The watchdog
 * reads descriptor 3, which ends when this process does, however it does. As a member of the group
 * it also keeps the group's id from being reused. `$0` is the mark's value, which the watchdog itself lacks.
 */
const WATCHDOG = `(
  trap '' TERM
  read -r _ <&3
  PATH=/usr/bin:/bin:$PATH
  marked() {
    if [ -r /proc/self/environ ]; then grep -lsF "${MARK}=$0" /proc/[0-9]*/environ | cut -d/ -f3
    else ps -axEww -o pid=,command= | awk -v run="$0" 'index($0, "${MARK}=" run) { print $1 }'; fi
  }
  signal() { for pid in $(marked); do [ $pid = $$ ] || kill -s $1 -- -$pid || kill -s $1 $pid; done; kill -s $1 -- -$$; }
  signal TERM; sleep 2; signal KILL
) </dev/null >/dev/null 2>&1 &
export ${MARK}="$0"
exec "$@" 3<&-`;

/** Cursor may still write for as long as its own watchdog waits. */
const JANITOR = `read -r _ <&3; command -p rm -rf -- "$0"*; command -p sleep 3; command -p rm -rf -- "$0"*`;

const janitors = new Map<string, Promise<void>>();

/** `command` is an argv, or a line for the shell. Windows needs no watchdog: a child joins a job that ends with us. */
export function spawnPlan(
  command: string[] | string,
  env: Env,
  run: string,
  platform = process.platform,
): Omit<SpawnRequest, "cwd"> {
  if (platform === "win32") return { env, lifeline: false, ...windowsPlan(command, env) };
  const argv = typeof command === "string" ? ["/bin/sh", "-c", command] : withWholePath(command, env, platform);
  return { argv: ["/bin/sh", "-c", WATCHDOG, run, ...argv], env, lifeline: true };
}

function windowsPlan(command: string[] | string, env: Env): { argv: string[]; env?: Env; verbatim?: true } {
  if (typeof command === "string") {
    const argv = [systemProgram("cmd.exe"), "/d", "/v:off", "/s", "/c", `"${command}"`];
    // Else cmd.exe would look for the line's programs in the project first.
    return { argv, env: { ...env, NoDefaultCurrentDirectoryInExePath: "1" }, verbatim: true };
  }
  const argv = withWholePath(command, env, "win32");
  const script = /\.(cmd|bat|ps1)$/i.exec(argv[0]!)?.[1]?.toLowerCase();
  if (!script) return { argv };

  const fragile = argv.find((word) => (script === "ps1" ? /["\r\n]/ : /["%\r\n]/).test(word));
  if (fragile !== undefined) {
    throw new CursorxError(
      "cli_missing",
      `The script ${argv[0]} would garble the argument ${JSON.stringify(fragile)}.`,
      {
        hint: "Install the Cursor CLI again from https://cursor.com/cli, so that it has its `versions` folder.",
      },
    );
  }
  if (script !== "ps1") return windowsPlan(argv.map((word) => `"${word.replace(/\\+$/, "$&$&")}"`).join(" "), env);
  const powerShell = systemProgram("WindowsPowerShell\\v1.0\\powershell.exe");
  return { argv: [powerShell, "-NoProfile", "-ExecutionPolicy", "Bypass", "-File", ...argv] };
}

function withWholePath([program = "", ...args]: string[], env: Env, platform: NodeJS.Platform): string[] {
  const bare = (platform === "win32" ? win32 : posix).basename(program) === program;
  const whole = bare ? findProgram(program, env, platform) : program;
  if (!whole) throw new CursorxError("cli_missing", `There is no program ${program} on the PATH.`);
  return [whole, ...args];
}

/** A started process, with all that it starts in turn. */
export class ProcessTree {
  #running = true;
  /** Descendants outside the group. Cursor gives each command a group of its own. */
  #strays: number[] = [];

  constructor(
    private readonly root: Process,
    private readonly run: string,
  ) {
    void root.exited.then(() => (this.#running = false));
  }

  /** It never rejects. */
  async signal(signal: "SIGTERM" | "SIGKILL"): Promise<void> {
    const { pid } = this.root;
    if (process.platform !== "win32") {
      await this.hasStrays();
      for (const target of [-pid, ...this.#strays]) send(target, signal);
    } else if (this.#running) {
      // Windows has no signals, and there the id of a process that has ended may already be another's.
      await outputOf([systemProgram("taskkill.exe"), "/pid", String(pid), "/t", "/f"]);
    }
  }

  /** Looks again, from the marked processes and those found before. */
  async hasStrays(): Promise<boolean> {
    if (process.platform === "win32") return false;
    const table = await processTable(`${MARK}=${this.run}`, this.root.pid);
    const roots = table.filter(({ pid, marked }) => marked || pid === this.root.pid || this.#strays.includes(pid));
    const family = new Set(roots);
    for (const member of family) for (const row of table) if (row.parent === member.pid) family.add(row);
    this.#strays = [...family].filter(({ group }) => group !== this.root.pid).map(({ pid }) => pid);
    return this.#strays.length > 0;
  }
}

/** Has every file or folder whose path begins with `prefix` removed when this process ends, on POSIX even by a kill. */
export function removeAtExit(prefix: string): Promise<void> {
  const hire = async (): Promise<void> => {
    const request = { argv: ["/bin/sh", "-c", JANITOR, prefix], cwd: "/", env: {}, lifeline: true };
    const janitor = process.platform === "win32" ? undefined : await spawn(request);
    janitor?.stdout.cancel();
    janitor?.stderr.cancel();
    janitor?.unref();
    process.on("exit", () => {
      try {
        const names = readdirSync(dirname(prefix)).filter((name) => name.startsWith(basename(prefix)));
        for (const name of names) rmSync(join(dirname(prefix), name), { recursive: true, force: true, maxRetries: 3 });
        if (janitor && names.length === 0) send(janitor.pid, "SIGKILL");
      } catch {
        // The janitor tries again.
      }
    });
  };
  if (!janitors.has(prefix)) janitors.set(prefix, hire());
  return janitors.get(prefix)!;
}

interface ProcessRow {
  pid: number;
  parent: number;
  group: number;
  marked: boolean;
}

/** The living processes. Those in `group` need no mark, which spares reading their environment. */
async function processTable(mark: string, group: number): Promise<ProcessRow[]> {
  if (process.platform !== "linux") {
    const lines = (await outputOf(["/bin/ps", "-axEww", "-o", "pid=,state=,ppid=,pgid=,command="])).split("\n");
    return lines.flatMap((line) => rowOf(line.trim().split(/\s+/, 4), line.includes(mark)));
  }
  const read = (path: string): string => {
    try {
      return readFileSync(path, "latin1");
    } catch {
      // It has gone, or is another user's.
      return "";
    }
  };
  const fieldsOf = (pid: string): string[] => [
    pid,
    ...read(`/proc/${pid}/stat`)
      .replace(/^.*\) /s, "")
      .split(" "),
  ];
  const startOf = (fields: string[]): number => Number(fields[20]);
  const ours = startOf(fieldsOf("self"));
  // Nothing that is older than this process can descend from it.
  const younger = readdirSync("/proc")
    .filter((name) => /^\d/.test(name))
    .map(fieldsOf)
    .filter((fields) => startOf(fields) >= ours);
  return younger.flatMap((fields) =>
    rowOf(fields, Number(fields[3]) !== group && read(`/proc/${fields[0]}/environ`).includes(mark)),
  );
}

function rowOf([pid, state, parent, group]: string[], marked: boolean): ProcessRow[] {
  if (!state || state.startsWith("Z")) return [];
  return [{ pid: Number(pid), parent: Number(parent), group: Number(group), marked }];
}

/** Nothing, if the program cannot be run. */
async function outputOf(argv: string[]): Promise<string> {
  const helper = await spawn({ argv, cwd: dirname(argv[0]!), env: process.env, lifeline: false }).catch(() => {});
  if (!helper) return "";
  helper.endInput();
  helper.stderr.cancel();
  const chunks: Uint8Array[] = [];
  for (let chunk; (chunk = await helper.stdout.read());) chunks.push(chunk);
  await helper.exited;
  return Buffer.concat(chunks).toString();
}

function send(target: number, signal: NodeJS.Signals): void {
  try {
    process.kill(target, signal);
  } catch {
    // It has already gone.
  }
}
