/** Pi decides from an error's words alone whether to send the request again, or to compact first. */
import type { CursorxError } from "../core/errors.ts";
import { printable } from "../core/printable.ts";

const RETRIED = [
  "overloaded|server.busy|currently (?:busy|experiencing)|at capacity|rate.?limit|too many requests|ResourceExhausted",
  "429|50[0234]|52[045]|(?:service|provider).{0,20}unavailable|(?:server|internal|network|upstream|api).?error",
  "provider.?(?:returned|stopped|finish|was reset)|connection.?(?:error|refused|lost|closed|reset)|upstream|websocket",
  "socket (?:hang|connection)|other side closed|fetch failed|failed, reason|reset before|getaddrinfo",
  "ECONN|ETIMEDOUT|EPIPE|ENOTFOUND|EAI_AGAIN|timed? ?out|terminated|ended without|empty response|http/?2",
  "stream (?:ended|was|has been|disconnected)|retry (?:delay|your)|your request again|repeat the request",
];
const COMPACTED = ["context.(?:length|window|size)|(?:prompt|input) (?:is )?too long|too many tokens|token limit"];
const TRIGGERS = new RegExp([...RETRIED, ...COMPACTED].join("|"), "gi");

const WORD_JOINER = "\u2060";

/** Once one of Cursor's tools has run, sending the request again could run it twice. */
export function wordForPi(error: CursorxError, toolsRan = false): string {
  const description = printable(error.describe()).replaceAll("`cursorx login`", "/cursor-login");
  if (error.code === "context_overflow") return `context_length_exceeded: ${defuse(description)}`;
  if (!error.retryable || toolsRan) return defuse(description);
  return `${error.code === "rate_limited" ? "Rate limit" : "Service unavailable"}: ${description}`;
}

/** Puts an invisible character inside each phrase that Pi acts on, so that people still read the true cause. */
function defuse(text: string): string {
  return text.replace(TRIGGERS, (phrase) => phrase.split("").join(WORD_JOINER));
}
