/** Estimates of context size. Cursor seldom counts it, and hosts decide by it when to compact. */
import type { Part } from "../core/content.ts";
import type { Message } from "../core/message.ts";
import type { ChatRequest } from "./request.ts";
import { everydayTools } from "./tool-roles.ts";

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
  return TOKENS_PER_MESSAGE + tokensOfParts(message.content);
}

export function tokensOfParts(parts: readonly Part[]): number {
  return parts.reduce((sum, part) => sum + (part.type === "text" ? tokensOfText(part.text) : TOKENS_PER_IMAGE), 0);
}

/** What this request adds to Cursor's own prompt in a new session, which holds most tools by name only. */
export function tokensOfRequest({
  instructions,
  messages,
  tools,
}: Pick<ChatRequest, "instructions" | "messages" | "tools">): number {
  const briefing = JSON.stringify([tools.map(({ name }) => name), everydayTools(tools)]);
  const fixed = tokensOfText(instructions) + tokensOfText(briefing);
  return messages.reduce((sum, message) => sum + tokensOfMessage(message), fixed);
}
