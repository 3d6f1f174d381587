/** Writing to stdout, whose reader may be slow or gone. */
import { CursorxError } from "../core/errors.ts";

/** The one failure that `--json` cannot report on stdout. */
export class OutputError extends CursorxError {
  constructor(cause: Error) {
    super("failed", `Cannot write to stdout: ${cause.message}.`, { cause });
  }
}

// A write's own callback hears of a failure.
process.stdout.on("error", () => {});

/** Waits for a slow reader. Resolves to false once the reader has gone, as `head` does. */
export async function write(text: string | Uint8Array): Promise<boolean> {
  const error = await new Promise<NodeJS.ErrnoException | null | undefined>((resolve) =>
    process.stdout.write(text, resolve),
  );
  if (error && error.code !== "EPIPE") throw new OutputError(error);
  return !error;
}

export async function print(lines: string[]): Promise<boolean> {
  return lines.length === 0 || write(`${lines.join("\n")}\n`);
}
