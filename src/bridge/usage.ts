/** Estimates of context size. ACP reports no usage, and hosts decide by it when to compact. */
import type { Message } from "../core/message.ts";

const BYTES_PER_TOKEN = 4;
const TOKENS_PER_IMAGE = 1_500;
const TOKENS_PER_MESSAGE = 4;

/** Cursor's own prompt, which is in every context. */
export const CURSOR_PROMPT_TOKENS = 16_000;

export function tokensOfText(text: string): number {
  return Math.ceil(Buffer.byteLength(text) / BYTES_PER_TOKEN);
}

export function tokensOfMessage(message: Message): number {
  if (message.role === "assistant") {
    return TOKENS_PER_MESSAGE + tokensOfText(message.text) + tokensOfText(JSON.stringify(message.calls));
  }
  return message.content.reduce(
    (sum, part) => sum + (part.type === "text" ? tokensOfText(part.text) : TOKENS_PER_IMAGE),
    TOKENS_PER_MESSAGE,
  );
}
