/** The one mapping of our errors to HTTP. Clients decide by the status whether to try again, so that comes first. */
import type { CursorxError, ErrorCode } from "../../core/errors.ts";
import { Refusal } from "../refusal.ts";
import { isOpenCode1, messageForOpenCode1, streamMessageForOpenCode1 } from "./opencode-1.ts";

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

/** `client` is the request's headers. */
export function errorResponse(error: CursorxError, client: Headers): Response {
  const message = isOpenCode1(client) ? messageForOpenCode1(error) : error.describe();
  const headers = { "x-should-retry": String(error.retryable) };
  return Response.json(bodyOf(error, message), { status: statusOf(error), headers });
}

/** Inside a stream there is no status, and the `type` is what tells a client whether to try again. */
export function streamError(error: CursorxError, client: Headers): object {
  return bodyOf(error, isOpenCode1(client) ? streamMessageForOpenCode1(error) : error.describe());
}

function bodyOf(error: CursorxError, message: string): object {
  return {
    error: {
      message,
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
