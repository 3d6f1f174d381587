import { setTimeout as sleep } from "node:timers/promises";

/**
 * Limits for a cursorx in this process. It retries at once, and gives a slow machine all the time that it needs. A test
 * of one of these limits sets its own.
 */
export const UNHURRIED = { retryMs: 1, greetingMs: 60_000, runOnMs: 60_000, cancelMs: 60_000 };

/** Polls until `probe` gives something truthy, and returns that. The limit only guards against a hang. */
export async function until<T>(probe: () => T | Promise<T>, limitMs = 60_000): Promise<NonNullable<T>> {
  const deadline = Date.now() + limitMs;
  for (;;) {
    const value = await probe();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`Gave up waiting for ${probe.toString()}`);
    await sleep(10);
  }
}
