export const ENGINE_LIMITS = {
  /** How long a batch of calls waits for those that Cursor has announced and not yet sent. */
  batchMs: 250,
  /** How long a call stays parked. Cursor gives up at 60 s, and silently calls again. */
  parkMs: 45_000,
  /** How long a released turn may take to end before it is cancelled. */
  releaseMs: 20_000,
  /** How long a turn may run on after a stop sequence, while the client waits. */
  runOnMs: 5_000,
  /** How many batches in a row we refuse before the turn fails, since a model that insists would never end it. */
  refusals: 5,
  /** A larger result goes by prompt, since Cursor would show the model only the path of a file that holds it. */
  inlineBytes: 32 * 1024,
  /** How long after its session has opened Cursor may take to greet the endpoint. */
  greetingMs: 5_000,
  /** How often a prompt is sent again after a transient failure, where its caller asks for that. */
  retries: 2,
  /** The pause before the first retry, and before going on after a drop. Each further pause is longer. */
  retryMs: 500,
  /** The pause before going on after a rate limit. A prompt that comes too soon is spent on another refusal. */
  rateLimitMs: 10_000,
  /** How often in a row a turn goes on after a drop without making a new call, before it fails. */
  goOns: 3,
  /** Beyond this many processes, one that has been idle for `crowdedIdleMs` ends. */
  crowd: 4,
  crowdedIdleMs: 60_000,
  /** How long after a prompt the spare starts, so that the two do not compete. */
  spareDelayMs: 250,
  /** How long an unused spare lasts. */
  spareMs: 2 * 60_000,
  /** How many requests may wait for a process. */
  queueLength: 128,
  /** How many of the hosts' conversations are kept on disk to be loaded again. */
  indexSize: 200,
};

export type EngineLimits = typeof ENGINE_LIMITS;
