import { readdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { systemProgram } from "./programs.ts";
import { type Process, spawn } from "./runtime.ts";
import { MARK } from "./spawn-plan.ts";

/** Positions in what `statOf` gives. */
const GROUP = 2;
const START_TIME = 19;

/** A started process, with all that it starts in turn. */
export class ProcessTree {
  #running = true;
  /** The descendants outside the root's process group. Cursor gives each command a group of its own. */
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
      for (const target of [-pid, ...this.#strays]) sendSignal(target, signal);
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

  /** Finds the strays anew: whatever descends from the root, from a marked process or from an earlier stray. */
  async hasStrays(): Promise<boolean> {
    if (process.platform === "win32") return false;
    const mark = `${MARK}=${this.run}`;
    const table = process.platform === "linux" ? linuxTable(mark, this.root.pid) : await bsdTable(mark);
    const roots = table.filter(({ pid, marked }) => marked || pid === this.root.pid || this.#strays.includes(pid));
    const family = new Set(roots);
    // A set's loop also visits what is added on the way, so this reaches every generation.
    for (const member of family) {
      for (const row of table) if (row.parent === member.pid) family.add(row);
    }
    this.#strays = [...family].filter(({ group }) => group !== this.root.pid).map(({ pid }) => pid);
    return this.#strays.length > 0;
  }
}

interface ProcessRow {
  pid: number;
  parent: number;
  group: number;
  marked: boolean;
}

/** The living processes, from `/proc`. Those in `group` need no mark, which spares reading their environment. */
function linuxTable(mark: string, group: number): ProcessRow[] {
  const ownStart = Number(statOf("self")[START_TIME]);
  const pids = readdirSync("/proc").filter((name) => /^\d/.test(name));
  return pids.flatMap((pid) => {
    const fields = statOf(pid);
    // Nothing that is older than this process can descend from it.
    if (Number(fields[START_TIME]) < ownStart) return [];
    const marked = Number(fields[GROUP]) !== group && readProc(`${pid}/environ`).includes(mark);
    return rowOf([pid, ...fields], marked);
  });
}

/** The living processes, from `ps`, which appends each one's environment to its command. */
async function bsdTable(mark: string): Promise<ProcessRow[]> {
  const lines = (await outputOf(["/bin/ps", "-axEww", "-o", "pid=,state=,ppid=,pgid=,command="])).split("\n");
  return lines.flatMap((line) => rowOf(line.trim().split(/\s+/, 4), line.includes(mark)));
}

/** The fields of `/proc/<pid>/stat` after the program's name, which may hold spaces: state, parent, group and so on. */
function statOf(pid: string): string[] {
  return readProc(`${pid}/stat`)
    .replace(/^.*\) /s, "")
    .split(" ");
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

export function sendSignal(target: number, signal: NodeJS.Signals): void {
  try {
    process.kill(target, signal);
  } catch {
    // It has already gone.
  }
}
