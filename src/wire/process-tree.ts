import { readdirSync } from "node:fs";
import { dirname } from "node:path";
import type { Env } from "../core/folders.ts";
import { readProcessFile, readProcessStat, START_TIME } from "../core/pid.ts";
import { systemProgram } from "./programs.ts";
import { drain, type Process, spawn } from "./runtime.ts";
import { MARK } from "./spawn-plan.ts";

export interface ProcessRow {
  pid: number;
  parent: number;
  group: number;
  /** Tells the process from a later one with its id. */
  start: string;
  marked: boolean;
}

/** A started process, with all that it starts in turn. */
export class ProcessTree {
  #running = true;
  /** The descendants outside the root's process group. Cursor gives each command a group of its own. */
  #strays: ProcessRow[] = [];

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
      for (const target of [-pid, ...this.#strays.map((stray) => stray.pid)]) sendSignal(target, signal);
    } else if (this.#running) {
      // Windows has no signals, and there the id of a process that has ended may already be another's.
      await captureOutput([systemProgram("taskkill.exe"), "/pid", String(pid), "/t", "/f"]);
    }
  }

  /** The command lines of the descendants outside the group. */
  async strayCommands(): Promise<string[]> {
    if (!(await this.hasStrays())) return [];
    const pids = this.#strays.map(({ pid }) => pid);
    const lines =
      process.platform === "linux"
        ? pids.map((pid) => readProcessFile(pid, "cmdline").replaceAll("\0", " "))
        : (await captureOutput(["/bin/ps", "-ww", "-o", "command=", "-p", pids.join(",")])).split("\n");
    return lines.flatMap((line) => line.trim() || []);
  }

  /** Finds the strays anew. */
  async hasStrays(): Promise<boolean> {
    if (process.platform === "win32") return false;
    const mark = `${MARK}=${this.run}`;
    const table = process.platform === "linux" ? linuxTable(mark, this.root.pid) : await bsdTable(mark);
    this.#strays = findStrays(table, this.root.pid, this.#strays);
    return this.#strays.length > 0;
  }
}

/**
 * The processes outside `rootGroup` that descend from one inside it, from a marked one or from an earlier stray. macOS
 * hides the environment of its own programs, so the mark alone would miss a shell.
 */
export function findStrays(table: ProcessRow[], rootGroup: number, earlier: ProcessRow[]): ProcessRow[] {
  const isEarlier = (row: ProcessRow): boolean =>
    earlier.some(({ pid, start }) => pid === row.pid && start === row.start);
  const family = new Set(table.filter((row) => row.marked || row.group === rootGroup || isEarlier(row)));
  // A set's loop also visits what is added on the way, so this reaches every generation.
  for (const { pid } of family) {
    for (const row of table) if (row.parent === pid || row.group === pid) family.add(row);
  }
  return [...family].filter(({ group }) => group !== rootGroup);
}

/** Whether a Cursor that cursorx started is among this process's ancestors, even if the mark was not passed down. */
export async function runsUnderCursor(env: Env): Promise<boolean> {
  if (env[MARK] || process.platform === "win32") return Boolean(env[MARK]);
  return (await listLineage(process.ppid)).some(({ marked }) => marked);
}

/** Whether a process is `ancestor`, or descends from it. On Windows only the first can be told. */
export async function descendsFrom(pid: number, ancestor: number): Promise<boolean> {
  if (pid === ancestor || process.platform === "win32") return pid === ancestor;
  return (await listLineage(pid)).some((row) => row.pid === ancestor);
}

/** A process and its ancestors, each with whether any cursorx has marked it. */
async function listLineage(first: number): Promise<Pick<ProcessRow, "pid" | "marked">[]> {
  const mark = `${MARK}=`;
  const table = process.platform === "linux" ? undefined : await bsdTable(mark);
  const lineage = [];
  for (let pid = first; pid > 1;) {
    const row = table?.find((each) => each.pid === pid);
    const marked = table ? row?.marked === true : `\0${readProcessFile(pid, "environ")}`.includes(`\0${mark}`);
    lineage.push({ pid, marked });
    pid = table ? (row?.parent ?? 0) : Number(readProcessStat(pid)[1]);
  }
  return lineage;
}

/** The living processes, from `/proc`. Those in `rootGroup` need no mark, which spares reading their environment. */
function linuxTable(mark: string, rootGroup: number): ProcessRow[] {
  const ownStart = Number(readProcessStat(process.pid)[START_TIME]);
  const pids = readdirSync("/proc").map(Number).filter(Number.isInteger);
  return pids.flatMap((pid) => {
    const fields = readProcessStat(pid);
    const [state, parent, group] = fields;
    const start = fields[START_TIME];
    // Nothing that is older than this process can descend from it.
    if (!start || state === "Z" || Number(start) < ownStart) return [];
    const marked = Number(group) !== rootGroup && readProcessFile(pid, "environ").includes(mark);
    return { pid, parent: Number(parent), group: Number(group), start, marked };
  });
}

/** The living processes, from `ps`, which appends each one's environment to its command. */
async function bsdTable(mark: string): Promise<ProcessRow[]> {
  const columns = "pid=,state=,ppid=,pgid=,lstart=,command=";
  const lines = (await captureOutput(["/usr/bin/env", "LC_ALL=C", "/bin/ps", "-axEww", "-o", columns])).split("\n");
  return lines.flatMap((line) => {
    // The start is five words, such as `Thu Dec 31 08:00:00 2026`.
    const [pid, state, parent, group, ...start] = line.trim().split(/\s+/, 9);
    if (!state || state.startsWith("Z")) return [];
    return {
      pid: Number(pid),
      parent: Number(parent),
      group: Number(group),
      start: start.join(" "),
      marked: line.includes(mark),
    };
  });
}

/** Nothing, if the program cannot be run. */
async function captureOutput(argv: string[]): Promise<string> {
  const helper = await spawn({ argv, cwd: dirname(argv[0]!), env: process.env, lifeline: false }).catch(() => {});
  if (!helper) return "";
  helper.endInput();
  helper.stderr.cancel();
  const output = await drain(helper.stdout);
  await helper.exited;
  helper.closeLifeline();
  return output.toString();
}

export function sendSignal(target: number, signal: NodeJS.Signals): void {
  try {
    process.kill(target, signal);
  } catch {
    // It has already gone.
  }
}
