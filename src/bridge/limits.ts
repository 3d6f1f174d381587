export const DEFAULT_LIMITS = {
  /**
   * How long a conversation that awaits its host is safe from one that returns with results. Any less, and crowded tool
   * loops would evict each other in every round. For ever, and a parent would deadlock with its subagents.
   */
  awaitingMs: 5_000,
  /** The same for a new message, whose user may have left that conversation. It lets a quick tool finish. */
  urgentAwaitingMs: 500,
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
