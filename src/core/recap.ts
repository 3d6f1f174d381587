/** Cuts a conversation down until it fits the model's window, for a session that has to be told all of it. */
import { isNote, textPart } from "./content.ts";
import type { Message } from "./message.ts";
import { BYTES_PER_TOKEN, tokensOfMessage } from "./tokens.ts";

/**
 * The share of the window that a recap may take, since that also holds Cursor's own prompt and the reply.
 * A result can be fetched again, so results give way early. What was said is kept for as long as it may fit.
 */
const SHARE = { results: 0.6875, words: 0.875 };
/** The tags around a message or a call. A smaller result is not worth leaving out. */
const TAG_TOKENS = 26;
/** What stays of each end of a long reply. */
const END_LENGTH = 2_000;

export interface FittedRecap {
  messages: Message[];
  leftOut: { results: number; arguments: number; messages: number };
}

/** Old results go first, then old arguments, long replies and early messages. The last reply and what follows it stay whole. */
export function fitRecap(all: readonly Message[], contextWindow: number, bytesBefore: number): FittedRecap {
  const messages = [...all];
  const leftOut = { results: 0, arguments: 0, messages: 0 };
  const lastReply = messages.findLastIndex(({ role }) => role === "assistant");
  const older = Math.max(0, lastReply);
  let tokens = messages.reduce((sum, message) => sum + quotedTokens(message), bytesBefore / BYTES_PER_TOKEN);

  const shorten = (what: "results" | "arguments", shorter: (message: Message) => Message): void => {
    for (let index = 0; index < older && tokens > contextWindow * SHARE.results; index++) {
      const short = shorter(messages[index]!);
      const saved = quotedTokens(messages[index]!) - quotedTokens(short);
      if (saved < TAG_TOKENS) continue;
      messages[index] = short;
      tokens -= saved;
      leftOut[what] += short.role === "assistant" ? short.calls.length : 1;
    }
  };
  shorten("results", (message) =>
    message.role === "tool" ? { ...message, content: [textPart("(left out)")] } : message,
  );
  shorten("arguments", (message) =>
    message.role === "assistant"
      ? { ...message, calls: message.calls.map((call) => ({ ...call, arguments: {} })) }
      : message,
  );

  // One long text gives way before many short messages do.
  const room = contextWindow * SHARE.words;
  for (let index = 0; index < older && tokens > room; index++) {
    const message = messages[index]!;
    if (message.role !== "assistant" || quotedTokens(message) < room / 10) continue;
    messages[index] = { ...message, text: withoutMiddle(message.text) };
    tokens -= quotedTokens(message) - quotedTokens(messages[index]!);
  }

  // The user's last message is the task in hand. The first often sets the scene, and stays unless it is long.
  const task = messages.findLastIndex((message) => message.role === "user" && !message.content.every(isNote));
  const kept = messages.filter((message, index) => {
    if (tokens <= room || index >= older || index === task || (index === 0 && quotedTokens(message) < room / 10))
      return true;
    tokens -= quotedTokens(message);
    leftOut.messages++;
    return false;
  });
  return { messages: kept, leftOut };
}

function withoutMiddle(text: string): string {
  const cut = text.length - 2 * END_LENGTH;
  if (cut < TAG_TOKENS * BYTES_PER_TOKEN) return text;
  return `${text.slice(0, END_LENGTH)}\n(${cut} characters left out)\n${text.slice(-END_LENGTH)}`.toWellFormed();
}

/** A message's size as it is quoted. */
function quotedTokens(message: Message): number {
  return tokensOfMessage(message) + TAG_TOKENS * (1 + (message.role === "assistant" ? message.calls.length : 0));
}
