/** Every way in which cursorx fails. The codes are public: scripts and programs match on them. */
export type ErrorCode =
  /** A bad flag, option or request. */
  | "usage"
  /** A bad `config.json`, `CURSORX_*` variable or Cursor configuration. */
  | "settings"
  | "cli_missing"
  | "signed_out"
  /** The plan is spent, unpaid or does not cover the model. */
  | "quota"
  /** The account has no such model, or Cursor would not apply it. */
  | "model_unavailable"
  | "rate_limited"
  | "network"
  /** The model's provider or data policy refused the request. */
  | "refused"
  | "context_overflow"
  /** The CLI ended or fell silent in the middle of its work. */
  | "crashed"
  /** The CLI said something that we cannot read. */
  | "protocol"
  | "session_lost"
  /** A built-in tool ran although it was fenced. */
  | "fence_breached"
  /** Cursor cannot reach the host's tools. */
  | "tools_unavailable"
  | "hook_failed"
  /** Too many requests are already waiting. */
  | "busy"
  /** The project brings hooks of its own, and the user has not trusted it. */
  | "untrusted"
  /** `maxPromptsPerHour` or `maxToolCalls` was reached. */
  | "budget"
  /** The user ended it with `cursorx stop`. */
  | "stopped"
  /** The model kept neither to the schema nor to the tool that was asked for, even after a correction. */
  | "invalid_output"
  | "timeout"
  | "cancelled"
  | "failed";

export interface ErrorDetails {
  /** The user's next step, as a sentence. */
  hint?: string;
  /** Whether sending the same prompt again is safe and may succeed. */
  retryable?: boolean;
  cause?: unknown;
}

/** The one error type. Its message and hint are fit to show, and hold no credentials. */
export class CursorxError extends Error {
  override readonly name = "CursorxError";
  readonly code: ErrorCode;
  readonly hint: string | undefined;
  readonly retryable: boolean;

  constructor(code: ErrorCode, message: string, details: ErrorDetails = {}) {
    super(message, { cause: details.cause });
    this.code = code;
    this.hint = details.hint;
    this.retryable = details.retryable ?? false;
  }

  /** Passes one of ours through, and wraps anything else that was thrown. */
  static from(thrown: unknown): CursorxError {
    if (thrown instanceof CursorxError) return thrown;
    return new CursorxError("failed", messageOf(thrown), { cause: thrown });
  }

  /** The message, then the next step. */
  describe(): string {
    return this.hint ? `${this.message} ${this.hint}` : this.message;
  }

  toJSON(): { code: ErrorCode; message: string; hint?: string; retryable: boolean } {
    return { code: this.code, message: this.message, hint: this.hint, retryable: this.retryable };
  }
}

export function messageOf(thrown: unknown): string {
  return thrown instanceof Error ? thrown.message : String(thrown);
}
