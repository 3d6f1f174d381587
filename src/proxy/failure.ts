/** The one mapping of our errors to HTTP. Clients decide by the status whether to try again, so that comes first. */
import { CursorxError, type ErrorCode } from "../core/errors.ts";

/** Cursor names no wait. This one is long enough to matter, and short enough for every client to keep to it. */
export const RETRY_AFTER_SECONDS = 10;

/** The statuses of final errors. Any other is 422, since clients retry a 5xx whatever its headers say. */
const FINAL: Partial<Record<ErrorCode, number>> = {
  usage: 400,
  context_overflow: 400,
  signed_out: 401,
  quota: 402,
  budget: 402,
  refused: 403,
  stopped: 403,
  model_unavailable: 404,
};

/** The statuses of errors that are worth another try. Any other is 502. */
const TRANSIENT: Partial<Record<ErrorCode, number>> = { rate_limited: 429, busy: 503, timeout: 504 };

/** An error as a client is to hear of it. A dialect gives it its shape. */
export interface HttpFailure {
  status: number;
  code: ErrorCode;
  message: string;
  retryable: boolean;
  /** The field or header at fault. */
  param?: string;
  /** Replaces OpenAI's code for it, for a client that acts on nothing else. */
  openAiCode?: string;
}

/** A request that the proxy turns down itself, before Cursor hears of it. */
export class Refusal extends CursorxError {
  constructor(
    readonly status: number,
    message: string,
    /** The field or header at fault. */
    readonly param?: string,
  ) {
    super("usage", message);
  }
}

/** `fault` continues a sentence that begins with the field's name. */
export function badField(field: string, fault: string): Refusal {
  return new Refusal(400, `\`${field}\` ${fault}.`, field);
}

export function httpFailure(error: CursorxError): HttpFailure {
  const { code, retryable } = error;
  const failure = { code, retryable, message: error.describe() };
  if (error instanceof Refusal) return { ...failure, status: error.status, param: error.param };
  return { ...failure, status: retryable ? (TRANSIENT[code] ?? 502) : (FINAL[code] ?? 422) };
}

export function failureHeaders({ status, retryable }: HttpFailure): Record<string, string> {
  const waits = status === 429 || status === 503;
  return { "x-should-retry": String(retryable), ...(waits && { "retry-after": String(RETRY_AFTER_SECONDS) }) };
}
