/** The ways in which the system asks a process to end: Ctrl-C, a plain `kill`, and a terminal that was closed. */
const TERMINATIONS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

export type Termination = (typeof TERMINATIONS)[number];

/** Calls `handler` when the system asks cursorx to end. Asked the same way twice, it ends at once. */
export function onTermination(
  handler: (signal: Termination) => void,
  signals: readonly Termination[] = TERMINATIONS,
): Disposable {
  for (const name of signals) process.once(name, handler);
  return { [Symbol.dispose]: () => signals.forEach((name) => process.off(name, handler)) };
}
