/** How each platform starts a process so that it cannot outlive us, and ends it with its descendants. */

/**
 * Forks a watchdog and then becomes the command, so the command never runs unwatched. The watchdog
 * reads descriptor 3, which ends when this process does, however it does. As a member of the group
 * it also keeps the group's id from being reused.
 */
const WATCHDOG = `(
  trap '' TERM
  read -r _ <&3
  kill -s TERM -- -$$; command -p sleep 2; kill -s KILL -- -$$
) </dev/null >/dev/null 2>&1 &
exec "$@" 3<&-`;

export interface SpawnPlan {
  cmd: string[];
  /** Whether it leads a process group, and needs a pipe on descriptor 3. */
  watched: boolean;
  windowsVerbatimArguments?: boolean;
}

/** `command` is an argv, or a line for the shell. Windows needs no watchdog: a child joins a job that ends with us. */
export function spawnPlan(command: string[] | string, platform = process.platform): SpawnPlan {
  if (platform !== "win32") {
    const argv = typeof command === "string" ? ["/bin/sh", "-c", command] : command;
    return { cmd: ["/bin/sh", "-c", WATCHDOG, "cursorx-watchdog", ...argv], watched: true };
  }
  if (typeof command !== "string") return { cmd: command, watched: false };
  return { cmd: ["cmd.exe", "/d", "/s", "/c", `"${command}"`], watched: false, windowsVerbatimArguments: true };
}

/** Windows has no signals, so this is the only way to end a tree there. */
export function taskkillCommand(pid: number): string[] {
  return ["taskkill", "/pid", String(pid), "/t", "/f"];
}

export function signalTree({ pid, exitCode }: Bun.Subprocess, signal: "SIGTERM" | "SIGKILL"): void {
  try {
    if (process.platform !== "win32") process.kill(-pid, signal);
    // There, the id of a process that has ended may already be another's.
    else if (exitCode === null) Bun.spawnSync(taskkillCommand(pid), { windowsHide: true });
  } catch {
    // It has already gone.
  }
}
