/** Anthropic's Messages API. */
import * as v from "valibot";
import { type Part, textPart } from "../../core/content.ts";
import type { AssistantMessage, Message } from "../../core/message.ts";
import type { Effort } from "../../core/model.ts";
import type { JsonObject } from "../../wire/json.ts";
import { badField } from "../refusal.ts";
import type { Dialect, ParseContext, ParsedRequest } from "./dialect.ts";
import {
  checked,
  EffortName,
  Flag,
  imageAt,
  leftOut,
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
  toolChoiceOf,
  unsupported,
} from "./fields.ts";
import { anthropicError, MessagesEncoder } from "./messages-encoder.ts";

const Tool = v.object({
  // Any text in answer to a request for a search would be passed on as its results.
  type: optional(
    v.literal("custom", 'must be "custom": cursorx has none of Anthropic\'s own tools, such as web search'),
  ),
  name: Name,
  description: optional(v.string()),
  input_schema: optional(SchemaObject),
});

const Choice = v.variant("type", [
  v.object({ type: v.picklist(["auto", "any", "none"]), disable_parallel_tool_use: Flag }),
  v.object({ type: v.literal("tool"), name: Name, disable_parallel_tool_use: Flag }),
]);

const Format = v.object({ type: v.literal("json_schema"), schema: SchemaObject });

const Thinking = v.object({ type: v.string(), budget_tokens: optional(v.number()), display: optional(v.string()) });

const Body = v.object({
  model: optional(v.string()),
  messages: List,
  tools: v.nullish(v.array(Tool), []),
  tool_choice: v.nullish(Choice, { type: "auto" }),
  stop_sequences: optional(StopSequences),
  max_tokens: optional(v.number()),
  thinking: optional(Thinking),
  output_config: optional(v.object({ effort: optional(EffortName), format: optional(Format) })),
  output_format: optional(Format),
  stream: Flag,
  thread: unsupported("send the whole conversation instead"),
  mcp_servers: unsupported("offer their tools in `tools` instead"),
});

/** A provider's record of its own work. */
const PASSED_OVER = /^(?:thinking|redacted_thinking|server_tool_use|\w+_tool_result)$/;

export const MESSAGES: Dialect = { parse: parseMessages, errorBody: anthropicError };

function parseMessages(json: JsonObject, { lenient }: ParseContext): ParsedRequest {
  const { tool_choice: choice, thinking, ...body } = checked(Body, json);
  const history = new ParsedHistory();
  for (const text of parts(json.system ?? [], "system", textIn)) history.addSystem([text]);
  objects(body.messages, "messages", ({ role, content }, field) => {
    if (role === "system") history.addSystem(parts(content, `${field}.content`, lenient ? anyTextIn : textIn));
    else if (role === "assistant") history.messages.push(replyOf(content, `${field}.content`, lenient));
    else if (role === "user") addUserTurn(history.messages, content, `${field}.content`, lenient);
    else throw badField(`${field}.role`, "must be user, assistant or system");
  });

  const format = body.output_config?.format ?? body.output_format;
  return {
    ...history.finish("messages"),
    model: body.model,
    effort: body.output_config?.effort ?? (thinking && effortOf(thinking)),
    tools: body.tools.map(({ name, description, input_schema: schema }) => toolOf(name, description, schema)),
    toolChoice:
      choice.type === "tool"
        ? toolChoiceOf("required", [choice.name])
        : toolChoiceOf(choice.type === "any" ? "required" : choice.type),
    singleCall: choice.disable_parallel_tool_use ?? false,
    json: format && { schema: format.schema },
    stop: body.stop_sequences,
    maxTokens: body.max_tokens,
    stream: body.stream ?? false,
    // A client that did not ask for thinking expects the answer in the first block.
    encoder: new MessagesEncoder(
      thinking !== undefined && thinking.type !== "disabled" && thinking.display !== "omitted",
    ),
  };
}

function effortOf({ type, budget_tokens: budget }: v.InferOutput<typeof Thinking>): Effort | undefined {
  if (type === "disabled") return "none";
  if (budget === undefined) return undefined;
  return budget < 4096 ? "low" : budget < 16_384 ? "medium" : "high";
}

function replyOf(content: unknown, contentField: string, lenient: boolean): AssistantMessage {
  const reply: AssistantMessage = { role: "assistant", text: "", calls: [] };
  parts(content, contentField, (block, field) => {
    if (block.type === "tool_use") {
      const [id, name] = [string(block.id, `${field}.id`), string(block.name, `${field}.name`)];
      reply.calls.push({ id, name, arguments: object(block.input, `${field}.input`) });
    } else if (!PASSED_OVER.test(string(block.type, `${field}.type`))) {
      reply.text += lenient ? anyTextIn(block) : textIn(block, field, '"text", "thinking" or "tool_use"');
    }
  });
  return reply;
}

/** Each result is a message of its own, and the rest follows them. */
function addUserTurn(messages: Message[], content: unknown, contentField: string, lenient: boolean): void {
  const read = (block: JsonObject, field: string): Part => partOf(block, field, lenient);
  const rest = parts(content, contentField, (block, field) => {
    if (block.type !== "tool_result") return [read(block, field)];
    const callId = string(block.tool_use_id, `${field}.tool_use_id`);
    const result = parts(block.content ?? [], `${field}.content`, read);
    messages.push({ role: "tool", callId, content: result, isError: block.is_error === true });
    return [];
  }).flat();
  if (rest.length > 0) messages.push({ role: "user", content: rest });
}

function partOf(block: JsonObject, field: string, lenient: boolean): Part {
  if (block.type === "tool_reference") return textPart(`Tool found: ${string(block.tool_name, `${field}.tool_name`)}`);
  if (block.type !== "image" && block.type !== "document") {
    return lenient && block.type !== "text"
      ? leftOut()
      : textPart(textIn(block, field, '"text", "image", "document" or "tool_result"'));
  }

  const source = object(block.source, `${field}.source`);
  const data = (): string => string(source.data, `${field}.source.data`);
  if (block.type === "document" && source.type === "text") return textPart(data());
  if (block.type === "image" && source.type === "base64") {
    return imageAt(
      `data:${string(source.media_type, `${field}.source.media_type`)};base64,${data()}`,
      `${field}.source`,
    );
  }
  if (lenient) return leftOut();
  const fault =
    block.type === "image" ? '"base64", since cursorx fetches no remote images' : '"text": Cursor takes no PDF';
  throw badField(`${field}.source.type`, `must be ${fault}`);
}

function textIn(block: JsonObject, field: string, types = '"text"'): string {
  if (block.type === "text") return string(block.text, `${field}.text`);
  throw badField(`${field}.type`, `must be ${types}`);
}

function anyTextIn({ text }: JsonObject): string {
  return typeof text === "string" ? text : "";
}
