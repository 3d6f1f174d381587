/** Turns the CLI's wording, from a turn, a JSON-RPC error or stderr, into typed errors. */
import { CursorxError, type ErrorCode } from "../core/errors.ts";
import { printable } from "../core/printable.ts";
import type { Exit } from "../wire/child.ts";

const SIGN_IN_HINT = "Run `cursorx login`, or set CURSOR_API_KEY.";
export const DOCTOR_HINT = "Try again, and run `cursorx doctor` if it keeps happening.";

interface Kind {
  wording: RegExp;
  code: ErrorCode;
  hint: string;
  retryable?: true;
}

/** The first match wins. Servers reword their messages, so these are fragments. */
const KINDS: Kind[] = [
  {
    wording: /API key is invalid|invalid (user )?API key/i,
    code: "signed_out",
    hint: "Check the key, or unset CURSOR_API_KEY and run `cursorx login`.",
  },
  { wording: /keychain is locked/i, code: "signed_out", hint: "Run `security unlock-keychain`." },
  {
    wording: /authentication (required|is invalid)|sign in to continue|\[unauthenticated\]|not logged in/i,
    code: "signed_out",
    hint: SIGN_IN_HINT,
  },
  {
    wording: /cannot use this model|invalid model value/i,
    code: "model_unavailable",
    hint: "Run `cursorx models --refresh` to see what your account has.",
  },
  { wording: /invalid project config/i, code: "settings", hint: "Correct or remove the project's .cursor/cli.json." },
  {
    wording: /payment method|unpaid invoice/i,
    code: "quota",
    hint: "Check your billing at https://cursor.com/dashboard.",
  },
  {
    wording: /upgrade your plan|usage limit|out of usage|not included in your|free plans can only/i,
    code: "quota",
    hint: "Your plan is used up or does not cover this model. Try auto, or see https://cursor.com/dashboard.",
  },
  {
    wording: /context (length|window)|(prompt|conversation|input) (is )?too long|token limit/i,
    code: "context_overflow",
    hint: "Compact the conversation, or start a new one.",
  },
  {
    wording: /check your settings to continue/i,
    code: "refused",
    hint: "Accept this model's data policy at https://cursor.com/dashboard, or choose another model.",
  },
  {
    wording: /request blocked|\[permission_denied\]/i,
    code: "refused",
    hint: "Reword the request, or choose another model.",
  },
  {
    wording: /\[resource_exhausted\]|rate limit/i,
    code: "rate_limited",
    hint: "Wait a moment, or choose another model.",
    retryable: true,
  },
  // Cursor calls these retriable too, but they never pass.
  { wording: /\[(invalid_argument|not_found|failed_precondition|unimplemented)\]/, code: "failed", hint: DOCTOR_HINT },
  {
    wording:
      /\[(unavailable|aborted|canceled|deadline_exceeded)\]|\bRetriableError|connection stalled|failed to reach|ECONN|ENOTFOUND/i,
    code: "network",
    hint: "Check your network, and HTTPS_PROXY if you are behind a proxy.",
    retryable: true,
  },
];

const LONGEST_QUOTE = 500;

/** The error that `text` describes, if it is wording that we know. */
export function knownFailure(text: string): CursorxError | undefined {
  const kind = KINDS.find(({ wording }) => wording.test(text));
  if (!kind) return undefined;
  // On stderr, any amount of logging may come before it.
  const words = text.slice(text.lastIndexOf("\n", text.search(kind.wording)) + 1);
  return new CursorxError(kind.code, `Cursor: ${quote(words)}`, { hint: kind.hint, retryable: kind.retryable });
}

/** The error for text that is certain to be a failure. */
export function failureOf(text: string): CursorxError {
  return knownFailure(text) ?? new CursorxError("failed", `Cursor: ${quote(text)}`, { hint: DOCTOR_HINT });
}

/** The error for a process that ended before its work was done. */
export function exitFailure({ code, stderr }: Exit): CursorxError {
  // A killed process did not choose its last words, so an old warning must not pass for the cause.
  const known = code < 128 ? knownFailure(stderr) : undefined;
  const lastWords = stderr ? `: ${quote(stderr.slice(-LONGEST_QUOTE))}` : ".";
  const message = `The Cursor CLI ended unexpectedly with exit code ${code}${lastWords}`;
  return known ?? new CursorxError("crashed", message, { hint: DOCTOR_HINT, retryable: true });
}

export function notSignedIn(): CursorxError {
  return new CursorxError("signed_out", "You are not signed in to Cursor.", { hint: SIGN_IN_HINT });
}

export function sessionLost(reason: string): CursorxError {
  return new CursorxError("session_lost", `Cursor cannot continue this session: ${quote(reason)}`, {
    hint: "Start a new one.",
  });
}

/** Whether a failure to resume may lie in the stored session, and so would recur on every try. */
export function isUnloadable(thrown: unknown): boolean {
  return ["session_lost", "crashed", "protocol", "timeout", "failed"].includes(CursorxError.from(thrown).code);
}

export function cancelled(): CursorxError {
  return new CursorxError("cancelled", "Cancelled.");
}

/** Cursor's words as one short sentence. */
export function quote(text: string): string {
  const line = printable(text)
    .replace(/\s+/g, " ")
    .replace(/^[ ⚠✗]*(Error: |Warning: )?/, "")
    .trim();
  if (line.length > LONGEST_QUOTE) return `${line.slice(0, LONGEST_QUOTE).toWellFormed()}…`;
  return /[.!?…]$/.test(line) ? line : `${line}.`;
}
