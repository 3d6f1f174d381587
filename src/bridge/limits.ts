export const DEFAULT_LIMITS = {
  /** How long a conversation that awaits its host is safe from eviction. */
  awaitingMs: 5_000,
  /** How long after a prompt the spare starts, so that the two do not compete. */
  spareDelayMs: 250,
  /** How long an unused spare lasts. */
  spareMs: 2 * 60_000,
  /** How many requests may wait for a process. */
  queueLength: 128,
  /** How many conversations are kept on disk to be loaded again. */
  indexSize: 200,
};

export type BridgeLimits = typeof DEFAULT_LIMITS;
