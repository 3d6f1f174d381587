import { tokensOfMessage, tokensOfText } from "../core/tokens.ts";
import type { ChatRequest } from "./request.ts";
import { everydayTools } from "./tool-roles.ts";

/** What a request adds to Cursor's own prompt in a new session, which holds most tools by name only. */
export function tokensOfRequest(request: Pick<ChatRequest, "instructions" | "messages" | "tools">): number {
  const { instructions, messages, tools } = request;
  const briefing = JSON.stringify([tools.map(({ name }) => name), everydayTools(tools)]);
  const fixed = tokensOfText(instructions) + tokensOfText(briefing);
  return messages.reduce((sum, message) => sum + tokensOfMessage(message), fixed);
}
