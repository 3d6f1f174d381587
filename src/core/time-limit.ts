import { setTimeout as sleep } from "node:timers/promises";

/** After a stall of our own, as behind an editor or Ctrl-Z, timers run before an answer that has long arrived is read. */
const READING_MS = 50;

/** Settles as `work` does, or after `ms` with what `onLate` returns or throws. Ending the work is left to the caller. */
export function withTimeLimit<T, Late>(work: Promise<T>, ms: number, onLate: () => Late): Promise<T | Late> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise((resolve) => {
    timer = setTimeout(() => (timer = setTimeout(resolve, Math.min(ms, READING_MS))), ms);
  });
  return Promise.race([work, late.then(onLate)]).finally(() => clearTimeout(timer));
}

/** Waits for `ms`, or until the signal aborts. It never rejects, so the caller must look at the signal. */
export function pause(ms: number, signal: AbortSignal | undefined): Promise<void> {
  return sleep(ms, undefined, { signal }).catch(() => {});
}
