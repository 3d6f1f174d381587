/** What Linux says of running processes. One that has just gone has no descriptors, no memory and no parent. */
import { readdirSync, readFileSync, readlinkSync } from "node:fs";

export const HAS_PROCESS_TABLE = process.platform === "linux";

/** Zombies included. */
export function childrenOf(parent: number): number[] {
  return pids().filter((pid) => Number(statusOf(pid, "PPid")) === parent);
}

/** The processes whose directory is in `folder`, whoever their parent is by now. */
export function workingIn(folder: string): number[] {
  return pids().filter((pid) => `${ifPresent(() => readlinkSync(`/proc/${pid}/cwd`))}/`.startsWith(`${folder}/`));
}

export function commandLineOf(pid: number): string {
  return ifPresent(() => readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ")) ?? "";
}

/** What each open descriptor leads to. */
export function descriptorsOf(pid: number): string[] {
  const numbers = ifPresent(() => readdirSync(`/proc/${pid}/fd`)) ?? [];
  return numbers.flatMap((number) => ifPresent(() => readlinkSync(`/proc/${pid}/fd/${number}`)) ?? []);
}

/** Resident memory in MB: now, and the most that it has ever been. */
export function memoryOf(pid: number): { now: number; peak: number } {
  const megabytes = (field: string) => Math.round(parseInt(statusOf(pid, field) ?? "0") / 1024);
  return { now: megabytes("VmRSS"), peak: megabytes("VmHWM") };
}

function statusOf(pid: number, field: string): string | undefined {
  const status = ifPresent(() => readFileSync(`/proc/${pid}/status`, "utf8"));
  return status?.match(new RegExp(`^${field}:\\s+(.*)`, "m"))?.[1];
}

function pids(): number[] {
  return readdirSync("/proc").map(Number).filter(Number.isInteger);
}

function ifPresent<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    // The process has ended, or is another user's.
    return undefined;
  }
}
