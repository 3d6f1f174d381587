import type { Subprocess } from "bun";
import { memoryOf } from "../support/process-table.ts";

/** Kills a process whose resident memory passes `megabytes`, and then fails the test. */
export function memoryCap(child: Subprocess, megabytes: number): Disposable {
  let peak = 0;
  const check = (): void => {
    if (!child.killed) peak = Math.max(peak, memoryOf(child.pid).peak);
    if (peak > megabytes) child.kill("SIGKILL");
  };
  const timer = setInterval(check, 10);
  return {
    [Symbol.dispose]() {
      clearInterval(timer);
      check();
      if (peak > megabytes) throw new Error(`It took ${peak} MB, and the cap is ${megabytes}.`);
    },
  };
}
