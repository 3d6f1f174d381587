/** OpenCode 1 reads errors in a way of its own, with or without the plugin. */
import type { CursorxError } from "../../core/errors.ts";

/** It retries an error that has one of these in its text, whatever the status says. */
const RETRY_WORDS = new RegExp(
  [
    "429|50[0234]|524|rate.(?:limit|increased)|too many|overloaded|exhausted|at capacity|try (?:again|your)",
    "(?:internal|server|returned|network).error|service.unavailable|terminated|fetch failed|to fetch|time(?:d | )?out",
    "upstream|connection|hang up|before headers|getaddrinfo|enotfound|eai_again|econn|etimedout",
  ].join("|"),
  "gi",
);
const WORD_JOINER = "\u2060";

export function isOpenCode1(headers: Headers): boolean {
  return headers.get("user-agent")?.startsWith("opencode/1.") ?? false;
}

/** An invisible character keeps "you have used all 500 requests" from being asked five more times. */
export function messageForOpenCode1(error: CursorxError): string {
  if (error.retryable) return error.describe();
  return error.describe().replace(RETRY_WORDS, (words) => words[0] + WORD_JOINER + words.slice(1));
}

/** Inside a stream it shows any error as raw JSON, unless the message itself is JSON of this shape. */
export function streamMessageForOpenCode1(error: CursorxError): string {
  const final = error.code === "context_overflow" ? "context_length_exceeded" : "invalid_prompt";
  const code = error.retryable ? "server_error" : final;
  return JSON.stringify({ type: "error", error: { code, message: messageForOpenCode1(error) } });
}
