/** What OpenAI's two dialects have in common. */
import * as v from "valibot";
import type { ErrorCode } from "../../core/errors.ts";
import type { HostCall } from "../../core/events.ts";
import type { HostTool } from "../../core/message.ts";
import type { ToolChoice } from "../../engine/request.ts";
import { type JsonObject, parseObject, stringOr } from "../../wire/json.ts";
import type { HttpFailure } from "../failure.ts";
import { checked, optional, string } from "./fields.ts";

/** The codes that clients act on, under the names that they know. */
const OPENAI_CODES: Partial<Record<ErrorCode, string>> = {
  context_overflow: "context_length_exceeded",
  model_unavailable: "model_not_found",
  quota: "insufficient_quota",
};

/** A custom tool takes free text, and an MCP tool can only take an object. */
const FREE_TEXT = {
  type: "object",
  properties: { input: { type: "string", description: "The tool's whole input, as plain text." } },
  required: ["input"],
};

/** Some clients send 0 or -1 for no limit. */
export const TokenLimit = optional(
  v.pipe(
    v.number(),
    v.transform((limit) => (limit >= 1 ? Math.floor(limit) : undefined)),
  ),
);

/** Inside a stream there is no status, and the `type` is what tells a client whether to try again. */
export function openAiError({ message, code, retryable, param, openAiCode }: HttpFailure): { error: object } {
  const type = retryable ? "server_error" : "invalid_request_error";
  const known = param === "previous_response_id" ? "previous_response_not_found" : OPENAI_CODES[code];
  return { error: { message, type, param: param ?? null, code: openAiCode ?? known ?? code } };
}

/** `allowed` names the tools that the choice is limited to. */
export function toToolChoice(mode: string, allowed?: string[]): ToolChoice | undefined {
  checked(v.picklist(["auto", "none", "required"]), mode, "tool_choice");
  if (mode === "required") return { allowed, required: true };
  return mode === "none" ? { allowed: [] } : allowed && { allowed };
}

/** Offers a free-text tool as one that takes an object, with a note, since its description may say "no JSON". */
export function customTool(name: string, description?: string, grammar?: string): HostTool {
  const wrapping =
    "The text goes in the string argument `input`. What is said here of its form applies to that string.";
  const about = [description, wrapping, grammar && `\`input\` follows this grammar:\n${grammar}`];
  return { name, description: about.filter(Boolean).join("\n\n"), parameters: FREE_TEXT };
}

/** The free text of the model's call to a custom tool. */
export function customInput({ arguments: given }: HostCall): string {
  return stringOr(given.input, JSON.stringify(given));
}

/** A custom tool's call in the history, as the model would have made it. */
export function customCall(id: string, name: string, call: JsonObject, field: string): HostCall {
  return { id, name, arguments: { input: string(call.input, `${field}.input`) } };
}

/** Another provider's history can hold broken arguments. They are kept as text, so that the conversation goes on. */
export function functionCall(id: string, name: string, call: JsonObject, field: string): HostCall {
  const json = string(call.arguments ?? "", `${field}.arguments`);
  return {
    id,
    name,
    // A call that Cursor has already seen is known by its id, so most are never parsed.
    get arguments() {
      return parseObject(json || "{}") ?? { unparsed: json };
    },
  };
}
