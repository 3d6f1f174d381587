import { CursorxError } from "../core/errors.ts";

/** A timer cannot wait much longer. */
const MAX_TIMEOUT_SECONDS = 2_000_000;

/** Reads the value of `--timeout`, in seconds. */
export function parseTimeout(text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  const seconds = Number(text);
  if (seconds > 0 && seconds <= MAX_TIMEOUT_SECONDS) return seconds;
  throw new CursorxError(
    "usage",
    `--timeout must be a number of seconds above 0 and at most ${MAX_TIMEOUT_SECONDS}, not ${JSON.stringify(text)}.`,
  );
}
