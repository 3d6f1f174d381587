/** OpenAI's Chat Completions. */
import * as v from "valibot";
import { type Part, textOf, textPart } from "../../core/content.ts";
import type { HostCall } from "../../core/events.ts";
import type { HostTool, ToolMessage } from "../../core/message.ts";
import type { JsonObject } from "../../wire/json.ts";
import { badField } from "../failure.ts";
import { ChatEncoder } from "./chat-encoder.ts";
import type { Dialect, ParseContext, ParsedRequest } from "./dialect.ts";
import {
  checked,
  EffortName,
  Flag,
  functionTool,
  List,
  Name,
  object,
  objects,
  optional,
  readImageUrl,
  SchemaObject,
  StopSequences,
  string,
  unsupported,
} from "./fields.ts";
import { ParsedHistory } from "./history.ts";
import { Leniency } from "./leniency.ts";
import { customCall, customTool, functionCall, openAiError, TokenLimit, toToolChoice } from "./openai.ts";

/** The dialect cannot mark a tool that failed, so clients give its error as JSON. */
const FAILED_TOOL = '{"error":{"type":';
/** What a client writes before the images that it has moved out of a result. */
const MEDIA_LEAD = /^[^\n]{0,80}\btool\b[^\n]{0,80}:$/i;

const About = { name: Name, description: optional(v.string()) };

const Grammar = v.object({ grammar: optional(v.object({ definition: v.string() })) });

/** A `tool_choice` names a tool in the same form. */
const Tool = v.variant("type", [
  v.object({
    type: v.literal("function"),
    function: v.object({ ...About, parameters: optional(SchemaObject), strict: Flag }),
  }),
  v.object({ type: v.literal("custom"), custom: v.object({ ...About, format: optional(Grammar) }) }),
]);

const AllowedTools = v.object({
  type: v.literal("allowed_tools"),
  allowed_tools: v.object({ mode: v.picklist(["auto", "required"]), tools: v.array(Tool) }),
});

/** A schema in the wrong place would check nothing. */
const Misplaced = unsupported("send the type `json_schema`, with the schema in `json_schema.schema`");

const Format = v.variant("type", [
  v.object({ type: v.literal("text") }),
  // llama.cpp's clients put a schema here.
  v.object({ type: v.literal("json_object"), schema: optional(SchemaObject) }),
  v.object({
    type: v.literal("json_schema"),
    json_schema: v.object({ schema: optional(SchemaObject), properties: Misplaced }),
  }),
]);

const Body = v.object({
  model: optional(v.string()),
  messages: List,
  tools: v.nullish(List, []),
  parallel_tool_calls: Flag,
  response_format: optional(Format),
  reasoning_effort: optional(EffortName),
  max_completion_tokens: TokenLimit,
  max_tokens: TokenLimit,
  web_search_options: optional(v.object({})),
  stream: Flag,
  stream_options: optional(v.object({ include_usage: Flag })),
  n: optional(v.literal(1, "must be 1: Cursor gives one answer")),
  logprobs: unsupported("Cursor reports no probabilities"),
  audio: unsupported("Cursor answers in text"),
  functions: unsupported("send `tools` instead"),
});

export const CHAT: Dialect = { parse: parseChat, errorBody: openAiError };

function parseChat(json: JsonObject, { lenient }: ParseContext): ParsedRequest {
  const leniency = new Leniency(lenient);
  const body = leniency.options(Body, json);
  const history = new ChatHistory(leniency);
  history.addAll(body.messages, "messages");
  const tools = leniency.tools(body.tools, "tools", (tool, field) => [checked(Tool, tool, field)]);
  const customTools = tools.flatMap((tool) => (tool.type === "custom" ? tool.custom.name : []));
  return {
    ...history.finish("messages"),
    toolChoice: readChoice(json.tool_choice ?? "auto"),
    // OpenAI's search models search before every answer.
    webSearch: body.web_search_options && { demand: tools.length === 0 ? "expected" : undefined },
    model: body.model,
    effort: body.reasoning_effort,
    tools: tools.map(toHostTool),
    singleCall: body.parallel_tool_calls === false,
    json: readFormat(body.response_format),
    stop: checked(StopSequences, json.stop ? [json.stop].flat() : [], "stop"),
    maxTokens: body.max_completion_tokens ?? body.max_tokens,
    omissions: leniency.omissions,
    stream: body.stream ?? false,
    encoder: new ChatEncoder(body.stream_options?.include_usage ?? false, customTools),
  };
}

function readFormat(format: v.InferOutput<typeof Format> | undefined): ParsedRequest["json"] {
  if (format?.type === "json_schema") return format.json_schema;
  return format?.type === "json_object" ? { schema: format.schema } : undefined;
}

function toHostTool(tool: v.InferOutput<typeof Tool>): HostTool {
  if (tool.type === "function") return functionTool(tool.function);
  return customTool(tool.custom.name, tool.custom.description, tool.custom.format?.grammar?.definition);
}

function readChoice(value: unknown): ParsedRequest["toolChoice"] {
  if (typeof value === "string") return toToolChoice(value);
  const choice = checked(v.variant("type", [Tool, AllowedTools]), value, "tool_choice");
  const { mode, tools } =
    choice.type === "allowed_tools" ? choice.allowed_tools : { mode: "required", tools: [choice] };
  const names = tools.map((tool) => toHostTool(tool).name);
  return toToolChoice(mode, names);
}

class ChatHistory extends ParsedHistory {
  /** The messages before this index have already been given their images. */
  #settled = 0;

  protected add(message: JsonObject, field: string): void {
    const { role, content } = message;
    const name = string(message.name ?? "", `${field}.name`) || undefined;
    const texts = (): string[] => this.leniency.texts(content, `${field}.content`, readTextPart);
    if (role === "system" || role === "developer") {
      // Examples in a system prompt tell their speakers apart by name.
      this.addSystem(name ? [`${name}:`, ...texts()] : texts());
    } else if (role === "user") {
      const parts = this.leniency.parts(content, `${field}.content`, readPart);
      if (!this.#returnToResults(parts)) this.messages.push({ role, name, content: parts });
    } else if (role === "tool") {
      const callId = string(message.tool_call_id, `${field}.tool_call_id`);
      const isError = typeof content === "string" && content.startsWith(FAILED_TOOL);
      const parts = this.leniency.parts(content ?? [], `${field}.content`, readPart);
      this.messages.push({ role, callId, content: parts, isError });
    } else if (role === "assistant") {
      this.messages.push({
        role,
        name,
        text: texts().join("") + string(message.refusal ?? "", `${field}.refusal`),
        reasoning: string(message.reasoning_content ?? "", `${field}.reasoning_content`) || undefined,
        calls: objects(message.tool_calls ?? [], `${field}.tool_calls`, readCall),
      });
    } else throw badField(`${field}.role`, "must be system, developer, user, assistant or tool");
  }

  /**
   * The API allows no image in a result, so clients send a tool's images as a user message just after the results.
   * Puts them back. Returns false for a message that is the user's own.
   */
  #returnToResults(parts: Part[]): boolean {
    const last = this.messages.at(-1);
    if (last?.role !== "tool") return false;
    const images = parts.filter((part) => part.type === "image");
    if (images.length === 0 || parts.some((part) => part.type === "text" && !MEDIA_LEAD.test(part.text))) return false;

    const recent = this.messages.slice(this.#settled);
    this.#settled = this.messages.length;
    const round = recent.slice(recent.findLastIndex(({ role }) => role !== "tool") + 1) as ToolMessage[];
    // Nothing says which result an image is from, unless as many of them speak of one as there are images.
    const owners = round.filter(({ content }) => /\bimage\b/i.test(textOf(content).slice(0, 100)));
    if (owners.length === images.length) owners.forEach(({ content }, index) => content.push(images[index]!));
    else for (const image of images) last.content.push(image);
    return true;
  }
}

function readPart(part: JsonObject, field: string): Part {
  if (part.type !== "image_url") return textPart(readTextPart(part, field, '"text" or "image_url"'));
  return readImageUrl(object(part.image_url, `${field}.image_url`).url, `${field}.image_url.url`);
}

function readTextPart(part: JsonObject, field: string, types = '"text"'): string {
  if (part.type === "text" || part.type === "refusal") return string(part[part.type], `${field}.${part.type}`);
  throw badField(`${field}.type`, `must be ${types}`);
}

function readCall(call: JsonObject, field: string): HostCall {
  const [type, read] = call.type === "custom" ? ["custom", customCall] : ["function", functionCall];
  const innerField = `${field}.${type}`;
  const inner = object(call[type], innerField);
  return read(string(call.id, `${field}.id`), string(inner.name, `${innerField}.name`), inner, innerField);
}
