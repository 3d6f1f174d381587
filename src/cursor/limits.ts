/** How long each wait on Cursor may last, in milliseconds, and how often a start that fails in passing is retried. */
export const DEFAULT_LIMITS = {
  /** For the CLI to answer the handshake, or in print mode to begin its output. */
  startMs: 60_000,
  /** For the CLI to open or load a session. */
  sessionMs: 60_000,
  /** For the next piece of a history that is replayed after the session has been loaded. */
  replayMs: 200,
  /** For a change of model or mode, and for a short run such as `models`. */
  requestMs: 30_000,
  /** For the next sign of life in a turn. */
  silenceMs: 5 * 60_000,
  /** For the next sign of life while a tool runs, since a command reports nothing until it ends. */
  toolMs: 60 * 60_000,
  /** For a watch on a background command to wake the model, before the turn ends with what it has said. */
  watchMs: 2_000,
  /** For a cancelled turn to end, before its process is ended instead. */
  cancelMs: 5_000,
  /** Between SIGTERM and SIGKILL, and for a process to exit after its result. */
  stopMs: 2_000,
  /** For the user to finish signing in. */
  loginMs: 10 * 60_000,
  retries: 2,
  /** Before the first retry. Each later one waits twice as long as the last. */
  retryMs: 500,
};

export type Limits = typeof DEFAULT_LIMITS;

export function describeWait(ms: number): string {
  if (ms >= 120_000) return `${Math.round(ms / 60_000)} minutes`;
  return ms >= 1000 ? `${Math.round(ms / 1000)} s` : `${ms} ms`;
}
