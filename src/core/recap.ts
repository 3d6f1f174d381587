/** Cuts a conversation down until it fits the model's window, for a session that has to be told all of it. */
import { isNote, type Part, textPart } from "./content.ts";
import type { Message } from "./message.ts";

/**
 * The bytes that a recap may take for each token of the window, which also holds Cursor's own prompt and the reply.
 * A result can be fetched again, so results give way early. What was said is kept for as long as it may fit.
 */
const BYTES_PER_TOKEN = { results: 2.75, words: 3.5 };
const IMAGE_BYTES = 6_000;
/** The tags around a message or a call. A smaller result is not worth leaving out. */
const TAG_BYTES = 120;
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
  const older = Math.max(
    0,
    messages.findLastIndex(({ role }) => role === "assistant"),
  );
  let bytes = messages.reduce((sum, message) => sum + bytesOf(message), bytesBefore);

  const shorten = (what: "results" | "arguments", shorter: (message: Message) => Message): void => {
    for (let index = 0; index < older && bytes > contextWindow * BYTES_PER_TOKEN.results; index++) {
      const short = shorter(messages[index]!);
      const saved = bytesOf(messages[index]!) - bytesOf(short);
      if (saved < TAG_BYTES) continue;
      messages[index] = short;
      bytes -= saved;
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
  const room = contextWindow * BYTES_PER_TOKEN.words;
  for (let index = 0; index < older && bytes > room; index++) {
    const message = messages[index]!;
    if (message.role !== "assistant" || bytesOf(message) < room / 10) continue;
    messages[index] = { ...message, text: withoutMiddle(message.text) };
    bytes -= bytesOf(message) - bytesOf(messages[index]!);
  }

  // The user's last message is the task in hand. The first often sets the scene, and stays unless it is long.
  const task = messages.findLastIndex((message) => message.role === "user" && !message.content.every(isNote));
  const kept = messages.filter((message, index) => {
    if (bytes <= room || index >= older || index === task || (index === 0 && bytesOf(message) < room / 10)) return true;
    bytes -= bytesOf(message);
    leftOut.messages++;
    return false;
  });
  return { messages: kept, leftOut };
}

function withoutMiddle(text: string): string {
  const cut = text.length - 2 * END_LENGTH;
  if (cut < TAG_BYTES) return text;
  return `${text.slice(0, END_LENGTH)}\n(${cut} characters left out)\n${text.slice(-END_LENGTH)}`.toWellFormed();
}

function bytesOf(message: Message): number {
  if (message.role !== "assistant") return message.content.reduce((sum, part) => sum + bytesOfPart(part), TAG_BYTES);
  const { text, calls, activity = [] } = message;
  return (
    TAG_BYTES * (1 + calls.length) + Buffer.byteLength(text) + Buffer.byteLength(JSON.stringify([calls, activity]))
  );
}

function bytesOfPart(part: Part): number {
  return part.type === "text" ? Buffer.byteLength(part.text) : IMAGE_BYTES;
}
