import { addAbortListener } from "node:events";
import { CursorxError } from "../core/errors.ts";
import { pause, withTimeLimit } from "../core/time-limit.ts";
import { cancelled } from "./failures.ts";
import { describeWait, type Limits } from "./limits.ts";

export interface Wait {
  ms: number;
  /** Completes "Cursor did not …". */
  task: string;
  hint?: string;
  signal?: AbortSignal;
}

const TIMEOUT_HINT = "Check your network, and run `cursorx doctor` if it happens again.";

/** Gives up on `work` with `cancelled`. Ending the work is left to the caller. */
export async function abortable<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  const { promise: aborted, reject } = Promise.withResolvers<never>();
  if (signal?.aborted) reject(cancelled());
  using _listening = signal && addAbortListener(signal, () => reject(cancelled()));
  return await Promise.race([aborted, work]);
}

/** Gives up on `work` with `timeout` too. */
export async function within<T>(work: Promise<T>, { ms, task, hint = TIMEOUT_HINT, signal }: Wait): Promise<T> {
  return withTimeLimit(abortable(work, signal), ms, () => {
    throw new CursorxError("timeout", `Cursor did not ${task} in ${describeWait(ms)}.`, { hint });
  });
}

/** Runs `attempt` again, after a growing pause, while its failure is `retryable`. */
export async function retrying<T>(
  attempt: () => Promise<T>,
  { retries, retryMs }: Pick<Limits, "retries" | "retryMs">,
  signal?: AbortSignal,
): Promise<T> {
  for (let failures = 0; ; failures++) {
    if (signal?.aborted) throw cancelled();
    try {
      return await attempt();
    } catch (thrown) {
      if (failures >= retries || !CursorxError.from(thrown).retryable) throw thrown;
    }
    // An abort cuts the pause short, and the loop reports it.
    await pause(retryMs * 2 ** failures, signal);
  }
}
