import type { CursorxError, ErrorCode } from "../../core/errors.ts";

const EXIT_CODES: Partial<Record<ErrorCode, number>> = {
  usage: 2,
  settings: 2,
  model_unavailable: 2,
  untrusted: 2,
  cli_missing: 3,
  signed_out: 3,
  quota: 4,
  budget: 6,
  timeout: 124,
  cancelled: 130,
};

/** Any other failure is 1. */
export function toExitCode(error: CursorxError): number {
  return EXIT_CODES[error.code] ?? 1;
}
