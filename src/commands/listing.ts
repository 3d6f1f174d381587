/** What `logs`, `usage`, `ps` and `stop` share. */
import { CursorxError } from "../core/errors.ts";

/** More rows or days than the journal holds. */
const MAX_COUNT = 1_000_000;

export function countOf(flag: string, text: string | undefined, least: number): number | undefined {
  if (text === undefined) return undefined;
  if (/^\d+$/.test(text) && Number(text) >= least) return Math.min(Number(text), MAX_COUNT);
  throw new CursorxError("usage", `${flag} must be a whole number from ${least} up, not ${JSON.stringify(text)}.`);
}

// A write's own callback hears of a failure.
process.stdout.on("error", () => {});

/** Resolves to false once the reader has gone, as `head` does. */
export async function print(lines: string[]): Promise<boolean> {
  if (lines.length === 0) return true;
  const error = await new Promise<NodeJS.ErrnoException | null | undefined>((resolve) =>
    process.stdout.write(`${lines.join("\n")}\n`, resolve),
  );
  if (error && error.code !== "EPIPE") throw new CursorxError("failed", `Cannot write to stdout: ${error.message}.`);
  return !error;
}
