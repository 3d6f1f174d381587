/** The one mapping of our errors to HTTP. Clients decide by the status whether to try again, so that comes first. */
import type { CursorxError, ErrorCode } from "../../core/errors.ts";
import { Refusal } from "../refusal.ts";

/** For an error that is final. Any other is 422, since clients retry a 5xx whatever its headers say. */
const FINAL: Partial<Record<ErrorCode, number>> = {
  usage: 400,
  context_overflow: 400,
  signed_out: 401,
  quota: 402,
  refused: 403,
  model_unavailable: 404,
};

/** For an error that is worth another try. Any other is 502. */
const TRANSIENT: Partial<Record<ErrorCode, number>> = { rate_limited: 429, busy: 503, timeout: 504 };

/** The codes that clients act on, under the names that they know. */
const OPENAI_CODES: Partial<Record<ErrorCode, string>> = {
  context_overflow: "context_length_exceeded",
  model_unavailable: "model_not_found",
  quota: "insufficient_quota",
};

export function errorResponse(error: CursorxError): Response {
  const headers = { "x-should-retry": String(error.retryable) };
  return Response.json(errorBody(error), { status: statusOf(error), headers });
}

/** Also sent inside a stream, where its `type` is all that tells a client whether to try again. */
export function errorBody(error: CursorxError): object {
  return {
    error: {
      message: error.describe(),
      type: error.retryable ? "server_error" : "invalid_request_error",
      param: (error instanceof Refusal && error.param) || null,
      code: OPENAI_CODES[error.code] ?? error.code,
    },
  };
}

function statusOf(error: CursorxError): number {
  if (error instanceof Refusal) return error.status;
  return error.retryable ? (TRANSIENT[error.code] ?? 502) : (FINAL[error.code] ?? 422);
}
