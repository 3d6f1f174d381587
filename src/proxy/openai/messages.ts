/**
 * OpenAI's `messages`, turned into the bridge's history. Every request repeats the whole conversation,
 * so it is checked by hand in the same pass: a schema would cost more than parsing the JSON did.
 */
import { type Part, textOf, textPart } from "../../core/content.ts";
import type { HostCall } from "../../core/events.ts";
import type { Message } from "../../core/message.ts";
import { isObject, parseObject } from "../../wire/json.ts";
import { badField } from "../refusal.ts";

/** Only the data's start is checked, since every request repeats every image. That catches Python's `b'…'`. */
const IMAGE_URL = /^data:(image\/[\w.+-]+)(?:;[\w-]+=[^;,]*)*;base64,(?=[a-z\d+/]{4})/i;
/** How OpenCode 2 marks a tool that failed. The dialect itself has no way to. */
const FAILED_TOOL = '{"error":{"type":';

/** The leading system messages are the instructions. A later one keeps its place in the history. */
export function historyOf(wire: unknown[]): { instructions: string; messages: Message[] } {
  const instructions: string[] = [];
  const messages: Message[] = [];
  wire.forEach((value, index) => {
    const field = `messages[${index}]`;
    const message = object(value, field);
    if (message.role !== "system" && message.role !== "developer") return void messages.push(messageOf(message, field));
    const text = textOf(partsOf(message.content, field, false));
    if (messages.length === 0) instructions.push(text);
    else messages.push({ role: "user", content: [textPart(`<system-update>\n${text}\n</system-update>`)] });
  });
  return { instructions: instructions.join("\n\n"), messages };
}

function messageOf(message: Record<string, unknown>, field: string): Message {
  const { role, content } = message;
  if (role === "user") return { role, content: partsOf(content, field, true) };
  if (role === "tool") {
    const callId = string(message.tool_call_id, `${field}.tool_call_id`);
    const isError = typeof content === "string" && content.startsWith(FAILED_TOOL);
    return { role, callId, content: partsOf(content ?? [], field, true), isError };
  }
  if (role !== "assistant") throw badField(`${field}.role`, "must be system, developer, user, assistant or tool");

  const calls = message.tool_calls ?? [];
  if (!Array.isArray(calls)) throw badField(`${field}.tool_calls`, "must be an array");
  return {
    role,
    text: partsOf(content ?? [], field, false).reduce(
      (text, part) => (part.type === "text" ? text + part.text : text),
      "",
    ),
    reasoning: string(message.reasoning_content ?? "", `${field}.reasoning_content`) || undefined,
    calls: calls.map((call, index) => callOf(call, `${field}.tool_calls[${index}]`)),
  };
}

function partsOf(content: unknown, message: string, imagesAllowed: boolean): Part[] {
  if (typeof content === "string") return [textPart(content)];
  if (!Array.isArray(content)) throw badField(`${message}.content`, "must be a string or an array of parts");
  return content.map((value, index) => {
    const field = `${message}.content[${index}]`;
    const part = object(value, field);
    if (part.type === "text" || part.type === "refusal")
      return textPart(string(part[part.type], `${field}.${part.type}`));
    if (part.type === "image_url" && imagesAllowed) return imageOf(part.image_url, `${field}.image_url`);
    throw badField(`${field}.type`, imagesAllowed ? 'must be "text" or "image_url"' : 'must be "text"');
  });
}

function imageOf(value: unknown, field: string): Part {
  const url = string(object(value, field).url, `${field}.url`);
  const [head, mimeType] = IMAGE_URL.exec(url) ?? [];
  if (head && mimeType) return { type: "image", mimeType: mimeType.toLowerCase(), data: url.slice(head.length) };
  throw badField(`${field}.url`, "must be a base64 data URL of an image, since cursorx fetches no remote images");
}

function callOf(value: unknown, field: string): HostCall {
  const call = object(value, field);
  const invoked = object(call.function, `${field}.function`);
  const json = string(invoked.arguments, `${field}.function.arguments`);
  return {
    id: string(call.id, `${field}.id`),
    name: string(invoked.name, `${field}.function.name`),
    // A call that Cursor has already seen is known by its id, so most are never parsed.
    get arguments() {
      return argumentsOf(json);
    },
  };
}

/** Another provider's history can hold broken arguments. They are kept as text, so that the conversation goes on. */
function argumentsOf(json: string): Record<string, unknown> {
  return parseObject(json || "{}") ?? { unparsed: json };
}

function object(value: unknown, field: string): Record<string, unknown> {
  if (isObject(value)) return value;
  throw badField(field, value === undefined ? "is missing" : "must be an object");
}

function string(value: unknown, field: string): string {
  if (typeof value === "string") return value;
  throw badField(field, value === undefined ? "is missing" : "must be a string");
}
