export interface BridgeLimits {
  /** How long a batch of calls waits for those that Cursor has announced and not yet sent. */
  batchMs: number;
  /** How long a call stays parked. Cursor gives up at 60 s, and silently calls again. */
  parkMs: number;
  /** How long a released turn may take to end before it is cancelled. */
  releaseMs: number;
  /** Cursor shows the model only the path of a result that is much larger than this. */
  inlineBytes: number;
  /** How long after its session has opened Cursor may take to greet the endpoint. */
  greetingMs: number;
  /** How long a conversation that awaits its host is safe from eviction. */
  awaitingMs: number;
  /** How long after a prompt the spare starts, so that the two do not compete. */
  spareDelayMs: number;
  /** How many requests may wait for a process. */
  queueLength: number;
  /** How many conversations are kept on disk to be loaded again. */
  shelfSize: number;
}

export const DEFAULT_LIMITS: BridgeLimits = {
  batchMs: 250,
  parkMs: 45_000,
  releaseMs: 20_000,
  inlineBytes: 32 * 1024,
  greetingMs: 5_000,
  awaitingMs: 5_000,
  spareDelayMs: 250,
  queueLength: 128,
  shelfSize: 200,
};
