/** The one estimate of size, for where Cursor has not counted. Hosts compact by it, and a recap is cut to it. */
import type { Part } from "./content.ts";
import type { Message } from "./message.ts";

export const BYTES_PER_TOKEN = 4;
const TOKENS_PER_IMAGE = 1_500;
const TOKENS_PER_MESSAGE = 4;

/** Cursor's own prompt, which is in every context. */
export const CURSOR_PROMPT_TOKENS = 16_000;

export function tokensOfText(text: string): number {
  return Math.ceil(Buffer.byteLength(text) / BYTES_PER_TOKEN);
}

export function tokensOfParts(parts: readonly Part[]): number {
  return parts.reduce((sum, part) => sum + (part.type === "text" ? tokensOfText(part.text) : TOKENS_PER_IMAGE), 0);
}

export function tokensOfMessage(message: Message): number {
  if (message.role !== "assistant") return TOKENS_PER_MESSAGE + tokensOfParts(message.content);
  const { text, calls, activity = [] } = message;
  return TOKENS_PER_MESSAGE + tokensOfText(text) + tokensOfText(JSON.stringify([...calls, ...activity]));
}
