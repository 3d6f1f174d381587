/** OpenAI's Chat Completions. */
import * as v from "valibot";
import { type Part, textPart } from "../../core/content.ts";
import type { HostCall } from "../../core/events.ts";
import type { HostTool, Message } from "../../core/message.ts";
import type { JsonObject } from "../../wire/json.ts";
import { badField } from "../failure.ts";
import { ChatEncoder } from "./chat-encoder.ts";
import type { Dialect, ParsedRequest } from "./dialect.ts";
import {
  checked,
  EffortName,
  Flag,
  imageAt,
  List,
  Name,
  object,
  objects,
  optional,
  ParsedHistory,
  parts,
  SchemaObject,
  StopSequences,
  string,
  toolOf,
  unsupported,
} from "./fields.ts";
import { customCall, customTool, functionCall, openAiError, toolChoiceOf } from "./openai.ts";

/** The dialect cannot mark a tool that failed, so clients give its error as JSON. */
const FAILED_TOOL = '{"error":{"type":';

const About = { name: Name, description: optional(v.string()) };

const Grammar = v.object({ grammar: optional(v.object({ definition: v.string() })) });

/** A `tool_choice` names a tool in the same form. */
const Tool = v.variant("type", [
  v.object({ type: v.literal("function"), function: v.object({ ...About, parameters: optional(SchemaObject) }) }),
  v.object({ type: v.literal("custom"), custom: v.object({ ...About, format: optional(Grammar) }) }),
]);

const AllowedTools = v.object({
  type: v.literal("allowed_tools"),
  allowed_tools: v.object({ mode: v.picklist(["auto", "required"]), tools: v.array(Tool) }),
});

const Format = v.variant("type", [
  v.object({ type: v.literal("text") }),
  v.object({ type: v.literal("json_object") }),
  v.object({ type: v.literal("json_schema"), json_schema: v.object({ schema: optional(SchemaObject) }) }),
]);

const Body = v.object({
  model: optional(v.string()),
  messages: List,
  tools: v.nullish(v.array(Tool), []),
  parallel_tool_calls: Flag,
  response_format: optional(Format),
  reasoning_effort: optional(EffortName),
  stream: Flag,
  stream_options: optional(v.object({ include_usage: Flag })),
  n: optional(v.literal(1, "must be 1: Cursor gives one answer")),
  logprobs: unsupported("Cursor reports no probabilities"),
  audio: unsupported("Cursor answers in text"),
  functions: unsupported("send `tools` instead"),
  web_search_options: unsupported("offer a search tool in `tools` instead"),
});

export const CHAT: Dialect = { parse: parseChat, errorBody: openAiError };

function parseChat(json: JsonObject): ParsedRequest {
  const body = checked(Body, json);
  const history = new ParsedHistory();
  objects(body.messages, "messages", (message, field) => {
    if (message.role !== "system" && message.role !== "developer") history.messages.push(messageOf(message, field));
    else history.addSystem(spokenBy(nameOf(message, field), parts(message.content, `${field}.content`, textIn)));
  });
  const customTools = body.tools.flatMap((tool) => (tool.type === "custom" ? tool.custom.name : []));
  return {
    ...history.finish("messages", body.messages),
    toolChoice: choiceOf(json.tool_choice ?? "auto"),
    model: body.model,
    effort: body.reasoning_effort,
    tools: body.tools.map(hostToolOf),
    singleCall: body.parallel_tool_calls === false,
    json: jsonOf(body.response_format),
    stop: checked(StopSequences, json.stop ? [json.stop].flat() : [], "stop"),
    stream: body.stream ?? false,
    encoder: new ChatEncoder(body.stream_options?.include_usage ?? false, customTools),
  };
}

function jsonOf(format: v.InferOutput<typeof Format> | undefined): ParsedRequest["json"] {
  if (format?.type === "json_schema") return format.json_schema;
  return format?.type === "json_object" ? {} : undefined;
}

function hostToolOf(tool: v.InferOutput<typeof Tool>): HostTool {
  if (tool.type === "function") return toolOf(tool.function.name, tool.function.description, tool.function.parameters);
  return customTool(tool.custom.name, tool.custom.description, tool.custom.format?.grammar?.definition);
}

function choiceOf(value: unknown): ParsedRequest["toolChoice"] {
  if (typeof value === "string") return toolChoiceOf(value);
  const choice = checked(v.variant("type", [Tool, AllowedTools]), value, "tool_choice");
  const { mode, tools } =
    choice.type === "allowed_tools" ? choice.allowed_tools : { mode: "required", tools: [choice] };
  const names = tools.map((tool) => hostToolOf(tool).name);
  return toolChoiceOf(mode, names);
}

function messageOf(message: JsonObject, field: string): Message {
  const { role, content } = message;
  if (role === "user")
    return { role, name: nameOf(message, field), content: parts(content, `${field}.content`, partOf) };
  if (role === "tool") {
    const callId = string(message.tool_call_id, `${field}.tool_call_id`);
    const isError = typeof content === "string" && content.startsWith(FAILED_TOOL);
    return { role, callId, content: parts(content ?? [], `${field}.content`, partOf), isError };
  }
  if (role !== "assistant") throw badField(`${field}.role`, "must be system, developer, user, assistant or tool");
  return {
    role,
    name: nameOf(message, field),
    text: parts(content ?? [], `${field}.content`, textIn).join("") + string(message.refusal ?? "", `${field}.refusal`),
    reasoning: string(message.reasoning_content ?? "", `${field}.reasoning_content`) || undefined,
    calls: objects(message.tool_calls ?? [], `${field}.tool_calls`, callOf),
  };
}

function nameOf(message: JsonObject, field: string): string | undefined {
  return string(message.name ?? "", `${field}.name`) || undefined;
}

/** Examples in a system prompt tell their speakers apart by name. */
function spokenBy(name: string | undefined, texts: string[]): string[] {
  return name ? [`${name}:`, ...texts] : texts;
}

function partOf(part: JsonObject, field: string): Part {
  if (part.type !== "image_url") return textPart(textIn(part, field, '"text" or "image_url"'));
  return imageAt(object(part.image_url, `${field}.image_url`).url, `${field}.image_url.url`);
}

function textIn(part: JsonObject, field: string, types = '"text"'): string {
  if (part.type === "text" || part.type === "refusal") return string(part[part.type], `${field}.${part.type}`);
  throw badField(`${field}.type`, `must be ${types}`);
}

function callOf(call: JsonObject, field: string): HostCall {
  const [type, read] = call.type === "custom" ? ["custom", customCall] : ["function", functionCall];
  const innerField = `${field}.${type}`;
  const inner = object(call[type], innerField);
  return read(string(call.id, `${field}.id`), string(inner.name, `${innerField}.name`), inner, innerField);
}
