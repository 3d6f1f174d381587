import { existsSync, readFileSync } from "node:fs";
import { isatty } from "node:tty";

/** The ways in which the system asks a process to end: Ctrl-C, a plain `kill`, and a terminal that was closed. */
const TERMINATIONS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
const LINUX_STATUS = "/proc/self/status";

export type Termination = (typeof TERMINATIONS)[number];

/** Calls `handler` when the system asks cursorx to end. Asked the same way twice, it ends at once. */
export function onTermination(
  handler: (signal: Termination) => void,
  signals: readonly Termination[] = TERMINATIONS,
): Disposable {
  const heeded = signals.filter((name) => name !== "SIGHUP" || !ignoresHangUp());
  for (const name of heeded) process.once(name, handler);
  return { [Symbol.dispose]: () => heeded.forEach((name) => process.off(name, handler)) };
}

/** Whether cursorx was started to outlive its terminal, as by `nohup`. Listening for the hang-up would undo that. */
export function ignoresHangUp(): boolean {
  // SIGHUP is the lowest bit of the mask.
  if (existsSync(LINUX_STATUS)) return /^SigIgn:\s*\w*[13579bdf]$/m.test(readFileSync(LINUX_STATUS, "utf8"));
  // Only Linux tells. Elsewhere the sign is that `nohup` has taken the output off the terminal.
  return process.platform !== "win32" && !isatty(1) && !isatty(2);
}
