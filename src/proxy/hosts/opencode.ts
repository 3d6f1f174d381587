/** OpenCode 1 and 2, with or without the plugin, which names a request's kind and directory in our own headers. */
import type { ParsedRequest } from "../dialects/dialect.ts";
import type { HttpFailure } from "../failure.ts";
import { ANY_CLIENT } from "./any-client.ts";
import { between, type HostProfile, lastTexts, readUserAgent, type RequestKind } from "./host.ts";

/** OpenCode 2 sends these in the user's role, to have a turn taken up again. */
const NUDGES = [
  "The previous response was interrupted. Continue",
  "Your last response hit the output token limit",
  "The server restarted while you were working.",
];

/** OpenCode 1 retries an error that has one of these in its text, whatever the status says. */
const RETRY_WORDS = new RegExp(
  [
    "429|50[0234]|524|rate.(?:limit|increased)|too many|overloaded|exhausted|at capacity|try (?:again|your)",
    "(?:internal|server|returned|network).error|service.unavailable|terminated|fetch failed|to fetch|time(?:d | )?out",
    "upstream|connection|hang up|before headers|getaddrinfo|enotfound|eai_again|econn|etimedout",
  ].join("|"),
  "gi",
);
const WORD_JOINER = "\u2060";

export const OPENCODE: HostProfile = {
  name: "opencode",
  recognises: (request) => readUserAgent(request).startsWith("opencode/"),
  roles: { ...ANY_CLIENT.roles, patch: "patch", question: "question", subagent: "task" },
  isNote: (text) => ANY_CLIENT.isNote(text) || NUDGES.some((opening) => text.startsWith(opening)),
  lenient: true,
  isSubagent: (headers) => headers.has("x-opencode-parent-session-id") || headers.has("x-parent-session-id"),
  classify,
  // `opencode run` puts quotes around a prompt.
  titleSubject: (text) =>
    between(text, "<message>\n", "\n</message>")
      .trim()
      .replace(/^"(.*)"$/s, "$1"),
};

export const OPENCODE_1: HostProfile = {
  ...OPENCODE,
  recognises: (request) => readUserAgent(request).startsWith("opencode/1."),
  roles: { ...ANY_CLIENT.roles, question: "question", task: "task" },
  reword: rewordForVersion1,
};

function classify(_headers: Headers, { instructions: [system = ""], messages, tools }: ParsedRequest): RequestKind {
  if (tools.length === 0 && /^You (?:are a title generator|name conversations)/.test(system)) return "title";
  if (tools.length === 0 && system.startsWith("You are a context summarization agent")) return "summary";
  return lastTexts(messages)[0]?.startsWith("You MUST summarize the conversation above") ? "summary" : "turn";
}

function rewordForVersion1(failure: HttpFailure, place: "status" | "stream"): HttpFailure {
  // An invisible character keeps "you have used all 500 requests" from being asked five more times.
  const defused = failure.message.replace(RETRY_WORDS, (words) => words[0] + WORD_JOINER + words.slice(1));
  const message = failure.retryable ? failure.message : defused;
  if (place === "status") return { ...failure, message };

  // Inside a stream, OpenCode 1 shows any error as raw JSON, unless the message itself is JSON of this shape.
  const final = failure.code === "context_overflow" ? "context_length_exceeded" : "invalid_prompt";
  const code = failure.retryable ? "server_error" : final;
  return { ...failure, message: JSON.stringify({ type: "error", error: { code, message } }) };
}
