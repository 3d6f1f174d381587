import { readFileSync } from "node:fs";

/** The position of the start time in what `readProcessStat` gives. */
export const START_TIME = 19;

let ownStart: string | undefined;

/**
 * Whether the system has a process of this user with that id. Ids are reused, so pass the `start` that
 * `readProcessStart` gave for the process that is meant.
 */
export function isRunning(pid: number, start?: string): boolean {
  try {
    process.kill(pid, 0);
  } catch {
    return false;
  }
  return start === undefined || start === readProcessStart(pid);
}

/** When this process started, in the form of `readProcessStart`. */
export function readOwnStart(): string | undefined {
  return (ownStart ??= readProcessStart(process.pid));
}

/** When a process started, as text that is only fit to compare. It is unknown on Windows, and once the process has gone. */
export function readProcessStart(pid: number): string | undefined {
  if (process.platform === "linux") return readProcessStat(pid)[START_TIME];
  if (process.platform === "win32") return undefined;
  const { spawnSync } = process.getBuiltinModule("node:child_process");
  const options = { env: { LC_ALL: "C", TZ: "UTC" }, encoding: "utf8" } as const;
  return spawnSync("/bin/ps", ["-o", "lstart=", "-p", String(pid)], options).stdout?.trim() || undefined;
}

/** The fields of Linux's `/proc/<pid>/stat` after the program's name, which may hold spaces: state, parent, group and so on. */
export function readProcessStat(pid: number): string[] {
  return readProcessFile(pid, "stat")
    .replace(/^.*\) /s, "")
    .split(" ");
}

/** One of Linux's files about a process. It is empty if the process has gone, or is another user's. */
export function readProcessFile(pid: number, name: string): string {
  try {
    return readFileSync(`/proc/${pid}/${name}`, "utf8");
  } catch {
    return "";
  }
}
