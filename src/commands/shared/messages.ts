import { createConsola, LogLevels } from "consola/basic";
import type { CursorxError } from "../../core/errors.ts";
import { printable } from "../../core/printable.ts";

/** Messages for people. They all go to stderr, since stdout carries answers and protocols. */
export const log = createConsola({
  level: LogLevels.info,
  stdout: process.stderr,
  stderr: process.stderr,
  throttle: 0,
});

export function reportError({ message, hint }: CursorxError): void {
  log.error(printable(hint ? `${message}\n${hint}` : message));
}

/** For a failure that the command goes on after. */
export function reportWarning(error: CursorxError): void {
  log.warn(printable(error.describe()));
}
