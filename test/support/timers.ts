/** Ways for a test to decide when time is up, so that it need not race a short limit. */
import { jest, spyOn } from "bun:test";

/** Stops every timer of this process. Time then passes only through `pass`, so `until` cannot be used meanwhile. */
export function fakeTime(): Disposable & { pass(ms: number): void } {
  jest.useFakeTimers();
  return { pass: (ms) => void jest.advanceTimersByTime(ms), [Symbol.dispose]: () => void jest.useRealTimers() };
}

/** Notes the callback of each timer that is set to exactly `ms`, for the test to call. Other timers run as usual. */
export function catchTimers(ms: number): Disposable & { callbacks: (() => void)[] } {
  const [realTimeout, callbacks] = [setTimeout, [] as (() => void)[]];
  const noting = (callback: (...args: unknown[]) => void, delay?: number, ...args: unknown[]): NodeJS.Timeout => {
    const timer = realTimeout(callback, delay, ...args);
    if (delay === ms) callbacks.push(() => (clearTimeout(timer), callback(...args)));
    return timer;
  };
  const spy = spyOn(globalThis, "setTimeout").mockImplementation(noting as typeof setTimeout);
  return { callbacks, [Symbol.dispose]: () => spy.mockRestore() };
}
