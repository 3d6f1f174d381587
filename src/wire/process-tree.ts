/** Ends all that a process started, and clears up after this one. */
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { systemProgram } from "./programs.ts";
import { type Process, spawn } from "./runtime.ts";
import { MARK } from "./spawn-plan.ts";

/** Cursor may still write for as long as its own watchdog waits. */
const JANITOR = `read -r _ <&3; command -p rm -rf -- "$0"*; command -p sleep 3; command -p rm -rf -- "$0"*`;

const janitors = new Map<string, Promise<void>>();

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
      // Once the root has gone and left none, no more can appear.
      if (signal === "SIGTERM" || this.#running || this.#strays.length > 0) await this.hasStrays();
      for (const target of [-pid, ...this.#strays]) send(target, signal);
    } else if (this.#running) {
      // Windows has no signals, and there the id of a process that has ended may already be another's.
      await outputOf([systemProgram("taskkill.exe"), "/pid", String(pid), "/t", "/f"]);
    }
  }

  /** The command lines of the descendants outside the group. */
  async strayCommands(): Promise<string[]> {
    if (!(await this.hasStrays())) return [];
    const lines =
      process.platform === "linux"
        ? this.#strays.map((pid) => readProc(`${pid}/cmdline`).replaceAll("\0", " "))
        : (await outputOf(["/bin/ps", "-ww", "-o", "command=", "-p", this.#strays.join(",")])).split("\n");
    return lines.flatMap((line) => line.trim() || []);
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
  const fieldsOf = (pid: string): string[] => [
    pid,
    ...readProc(`${pid}/stat`)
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
    rowOf(fields, Number(fields[3]) !== group && readProc(`${fields[0]}/environ`).includes(mark)),
  );
}

function readProc(name: string): string {
  try {
    return readFileSync(`/proc/${name}`, "utf8");
  } catch {
    // The process has gone, or is another user's.
    return "";
  }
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
  helper.closeLifeline();
  return Buffer.concat(chunks).toString();
}

function send(target: number, signal: NodeJS.Signals): void {
  try {
    process.kill(target, signal);
  } catch {
    // It has already gone.
  }
}
