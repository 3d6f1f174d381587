import { setTimeout as sleep } from "node:timers/promises";
import { CursorxError } from "../core/errors.ts";
import { cancelled } from "./failures.ts";
import { durationOf, type Limits } from "./limits.ts";

export interface Wait {
  ms: number;
  /** Completes "Cursor did not …". */
  task: string;
  hint?: string;
  signal?: AbortSignal;
}

const TIMEOUT_HINT = "Check your network, and run `cursorx doctor` if it happens again.";

/** Gives up on `work` with `timeout` or `cancelled`. Ending the work is left to the caller. */
export async function within<T>(work: Promise<T>, { ms, task, hint = TIMEOUT_HINT, signal }: Wait): Promise<T> {
  const { promise: limit, reject } = Promise.withResolvers<never>();
  const late = (): void =>
    reject(new CursorxError("timeout", `Cursor did not ${task} in ${durationOf(ms)}.`, { hint }));
  const abort = (): void => reject(cancelled());
  const timer = setTimeout(late, ms);
  if (signal?.aborted) abort();
  signal?.addEventListener("abort", abort);
  try {
    return await Promise.race([limit, work]);
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", abort);
  }
}

/** Runs `attempt` again, after a growing pause, while it fails in a way that `worthRetrying` accepts. */
export async function retrying<T>(
  attempt: () => Promise<T>,
  worthRetrying: (error: CursorxError) => boolean,
  { retries, retryMs }: Limits,
  signal?: AbortSignal,
): Promise<T> {
  for (let failures = 0; ; failures++) {
    if (signal?.aborted) throw cancelled();
    try {
      return await attempt();
    } catch (thrown) {
      if (failures >= retries || !worthRetrying(CursorxError.from(thrown))) throw thrown;
    }
    // An abort cuts the pause short, and the loop reports it.
    await sleep(retryMs * 2 ** failures, undefined, { signal }).catch(() => {});
  }
}
