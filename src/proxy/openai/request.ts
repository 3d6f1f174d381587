import type { ChatRequest } from "../../bridge/request.ts";
import type { JsonObject } from "../../wire/json.ts";
import { CHAT } from "../dialects/chat.ts";

export function parseCompletionRequest(json: JsonObject | undefined, id: string): Omit<ChatRequest, "kind" | "cwd"> {
  const { instructions, messages, tools } = CHAT.parse(json ?? {});
  return { model: { id }, instructions: instructions.join("\n\n"), messages, tools };
}
