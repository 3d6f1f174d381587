/** Turns the CLI's wording, from a turn, a JSON-RPC error or stderr, into typed errors. */
import { CursorxError, type ErrorCode } from "../core/errors.ts";
import { printable, truncate } from "../core/printable.ts";
import type { Exit } from "../wire/child.ts";

const SIGN_IN_HINT = "Run `cursorx login`, or set CURSOR_API_KEY.";
export const DOCTOR_HINT = "Try again, and run `cursorx doctor` if it keeps happening.";
export const MODELS_HINT = "Run `cursorx models --refresh` to see what your account has.";
export const UPDATE_HINT = "Run `cursor-agent update`.";
const NETWORK_HINT = "Check your network, and HTTPS_PROXY if you are behind a proxy.";

const LONGEST_QUOTE = 500;

/** After this failure the CLI exits. */
export const TEAM_SWITCH = /your team has switched/i;
/** The wording of a `TeardownError`, behind class names that may be minified. */
const TEARDOWN = /^\s*(?:\w+: ){1,3}(?:\[\w+\] )?WritableIterable is closed\.?\s*$/;

/** Cursor's stream broke as the turn wound down. That can follow a whole answer, which `TurnFeed` then keeps. */
export class TeardownError extends CursorxError {
  constructor() {
    super("network", "Cursor lost its connection during the turn: WritableIterable is closed.", {
      hint: NETWORK_HINT,
      retryable: true,
    });
  }
}

interface FailureKind {
  wording: RegExp;
  code: ErrorCode;
  hint: string;
  retryable?: true;
}

/** The first match wins. Servers reword their messages, so these are fragments. */
const KINDS: FailureKind[] = [
  {
    wording: /API key is invalid|invalid (user )?API key/i,
    code: "signed_out",
    hint: "Check the key, or unset CURSOR_API_KEY and run `cursorx login`.",
  },
  { wording: /keychain is locked/i, code: "signed_out", hint: "Run `security unlock-keychain`." },
  { wording: /keychain item|errSec[A-Z]/i, code: "signed_out", hint: "Run `cursorx logout`, then `cursorx login`." },
  { wording: TEAM_SWITCH, code: "failed", hint: "Send the message again to go on with that team." },
  {
    wording: /authentication (required|is invalid)|(sign|log) in to continue|\[unauthenticated\]|not logged in/i,
    code: "signed_out",
    hint: SIGN_IN_HINT,
  },
  {
    wording: /cannot use this model|invalid model value|model not found|model name is not valid/i,
    code: "model_unavailable",
    hint: MODELS_HINT,
  },
  {
    wording: /max mode (is )?required|requires max mode/i,
    code: "model_unavailable",
    hint: "This model runs only in Max Mode, which costs more. Choose another model, or set CURSORX_MAX_MODE=1.",
  },
  {
    wording: anyOf(
      /(disabled|blocked|restricted|forbidden|not allowed) (by|for) your (team|admin|organi[sz]ation)/,
      /your (team|admin\w*|organi[sz]ation)\b.{0,30} (disabled|blocked|restricted|does not allow)/,
    ),
    code: "refused",
    hint: "Your team's settings in Cursor forbid this. Ask its admin.",
  },
  { wording: /invalid project config/i, code: "settings", hint: "Correct or remove the project's .cursor/cli.json." },
  {
    wording: /payment method|unpaid invoice/i,
    code: "quota",
    hint: "Check your billing at https://cursor.com/dashboard.",
  },
  {
    wording: anyOf(
      /upgrade your plan/,
      /(usage|free requests?|budget|spend(ing)?|(dai|week|month)ly( requests?)?) limit/,
      /quota (has been )?(reached|exceeded)/,
      /(out of|used up .{0,30}) ?(usage|credits)/,
      /not included in your/,
      /free plans can only/,
      /prepaid balance/,
      /buy credits/,
    ),
    code: "quota",
    hint: "Your plan is used up or does not cover this model. Choose another model, such as auto, or see https://cursor.com/dashboard.",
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
    wording: /\[resource_exhausted\]|rate limit|hourly limit|too many requests/i,
    code: "rate_limited",
    hint: "Wait a moment, or choose another model.",
    retryable: true,
  },
  {
    wording: /ActionRequiredError/,
    code: "refused",
    hint: "See https://cursor.com/dashboard, or choose another model.",
  },
  // Cursor calls most of these retriable too, but they never pass, or it has already tried them again.
  {
    wording: anyOf(
      /\[(invalid_argument|not_found|failed_precondition|unimplemented)\]/,
      /NonRetriableError/,
      /failed to run step/,
      /resume attempts made no progress/,
    ),
    code: "failed",
    hint: DOCTOR_HINT,
  },
  {
    wording: anyOf(
      /\[(unavailable|aborted|canceled|deadline_exceeded)\]/,
      /\bRetriableError/,
      /connection stalled/,
      /failed to reach/,
      /communicating with the server/,
      /socket hang up/,
      /fetch failed/,
      /\bE(CONN[A-Z]+|NOTFOUND|TIMEDOUT|AI_AGAIN|(NET|HOST)(UNREACH|DOWN))\b/,
    ),
    code: "network",
    hint: NETWORK_HINT,
    retryable: true,
  },
];

/** Matches any of the fragments, in any case. */
function anyOf(...fragments: RegExp[]): RegExp {
  return new RegExp(fragments.map(({ source }) => source).join("|"), "i");
}

/** The error that `text` describes, if it is wording that we know. */
export function knownFailure(text: string): CursorxError | undefined {
  const kind = KINDS.find(({ wording }) => wording.test(text));
  if ((!kind || kind.code === "network") && text.includes("WritableIterable is closed")) return new TeardownError();
  if (!kind) return undefined;
  // On stderr, any amount of logging may come before it.
  const words = text.slice(text.lastIndexOf("\n", text.search(kind.wording)) + 1);
  return new CursorxError(kind.code, `Cursor: ${quote(words)}`, { hint: kind.hint, retryable: kind.retryable });
}

/** Whether `text` is the wording of a `TeardownError`, and nothing else. */
export function isTeardown(text: string): boolean {
  return TEARDOWN.test(text);
}

/** The error for text that is certain to be a failure. */
export function parseFailure(text: string): CursorxError {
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

/** The error for a build that lacks what cursorx needs. `lack` completes "This build of the Cursor CLI …". */
export function outdated(lack: string): CursorxError {
  return new CursorxError("protocol", `This build of the Cursor CLI ${lack}.`, { hint: UPDATE_HINT });
}

export function notSignedIn(): CursorxError {
  return new CursorxError("signed_out", "You are not signed in to Cursor.", { hint: SIGN_IN_HINT });
}

export function sessionLost(reason: string): CursorxError {
  return new CursorxError("session_lost", `Cursor cannot continue this session: ${quote(reason)}`, {
    hint: "Start a new session.",
  });
}

/** For a prompt to a session that is no longer alive. */
export function sessionEnded(message: string): CursorxError {
  return new CursorxError("crashed", message, { hint: "Send the message again.", retryable: true });
}

/** Whether a failure to resume may lie in the stored session, and so would recur on every try. */
export function isUnloadable(thrown: unknown): boolean {
  return ["session_lost", "crashed", "protocol", "timeout", "failed"].includes(CursorxError.from(thrown).code);
}

export function cancelled(): CursorxError {
  return new CursorxError("cancelled", "Cancelled.");
}

export function stopped(): CursorxError {
  return new CursorxError("stopped", "The turn was ended by `cursorx stop`.", {
    hint: "Send another message to go on.",
  });
}

/** Cursor's words as one short sentence. */
export function quote(text: string): string {
  const line = printable(text)
    .replace(/\s+/g, " ")
    .replace(/^[ ⚠✗]*(Error: |Warning: )?/, "")
    .trim();
  if (line.length > LONGEST_QUOTE) return truncate(line, LONGEST_QUOTE);
  return /[.!?…]$/.test(line) ? line : `${line}.`;
}
