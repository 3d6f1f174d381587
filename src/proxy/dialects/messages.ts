/** Anthropic's Messages API. */
import * as v from "valibot";
import { type Part, textPart } from "../../core/content.ts";
import type { AssistantMessage } from "../../core/message.ts";
import type { Effort } from "../../core/model.ts";
import { type JsonObject, stringOr } from "../../wire/json.ts";
import { badField } from "../failure.ts";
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
  const history = new BlockHistory(lenient);
  for (const text of parts(json.system ?? [], "system", textIn)) history.addSystem([text]);
  objects(body.messages, "messages", (message, field) => history.add(message, field));

  const last = history.messages.at(-1);
  const format = body.output_config?.format ?? body.output_format;
  // A client that did not ask for thinking expects the answer in the first block.
  const showsThinking = thinking !== undefined && thinking.type !== "disabled" && thinking.display !== "omitted";
  return {
    ...history.finish("messages", body.messages),
    model: body.model,
    effort: body.output_config?.effort ?? (thinking && effortOf(thinking)),
    tools: body.tools.map(({ name, description, input_schema: schema }) => toolOf(name, description, schema)),
    toolChoice: choiceOf(choice),
    singleCall: choice.disable_parallel_tool_use ?? false,
    json: format && { schema: format.schema },
    stop: body.stop_sequences,
    maxTokens: body.max_tokens,
    prefill: last?.role === "assistant" && last.text !== "",
    stream: body.stream ?? false,
    encoder: new MessagesEncoder(showsThinking),
  };
}

function choiceOf(choice: v.InferOutput<typeof Choice>): ParsedRequest["toolChoice"] {
  if (choice.type === "tool") return { allowed: [choice.name], required: true };
  return { auto: undefined, any: { required: true }, none: { allowed: [] } }[choice.type];
}

function effortOf({ type, budget_tokens: budget }: v.InferOutput<typeof Thinking>): Effort | undefined {
  if (type === "disabled") return "none";
  if (budget === undefined) return undefined;
  return budget < 4096 ? "low" : budget < 16_384 ? "medium" : "high";
}

class BlockHistory extends ParsedHistory {
  constructor(private readonly lenient: boolean) {
    super();
  }

  add({ role, content }: JsonObject, field: string): void {
    const contentField = `${field}.content`;
    if (role === "user") this.#addUserTurn(content, contentField);
    else if (role === "assistant") this.#addReply(content, contentField);
    else if (role === "system") this.addSystem(parts(content, contentField, (block, at) => this.#textIn(block, at)));
    else throw badField(`${field}.role`, "must be user, assistant or system");
  }

  #addReply(content: unknown, contentField: string): void {
    const reply: AssistantMessage = { role: "assistant", text: "", calls: [] };
    parts(content, contentField, (block, field) => {
      if (block.type === "tool_use") {
        const [id, name] = [string(block.id, `${field}.id`), string(block.name, `${field}.name`)];
        reply.calls.push({ id, name, arguments: object(block.input, `${field}.input`) });
      } else if (!PASSED_OVER.test(string(block.type, `${field}.type`))) {
        reply.text += this.#textIn(block, field, '"text", "thinking" or "tool_use"');
      }
    });
    this.messages.push(reply);
  }

  /** Each result is a message of its own, and the rest follows them. */
  #addUserTurn(content: unknown, contentField: string): void {
    const rest = parts(content, contentField, (block, field) => {
      if (block.type !== "tool_result") return this.#partsIn(block, field);
      const callId = string(block.tool_use_id, `${field}.tool_use_id`);
      const result = this.#contentOf(block, field);
      this.messages.push({ role: "tool", callId, content: result, isError: block.is_error === true });
      return [];
    }).flat();
    if (rest.length > 0) this.messages.push({ role: "user", content: rest });
  }

  #contentOf({ content }: JsonObject, field: string): Part[] {
    return parts(content ?? [], `${field}.content`, (block, at) => this.#partsIn(block, at)).flat();
  }

  #partsIn(block: JsonObject, field: string): Part[] {
    switch (block.type) {
      case "text":
        return [textPart(textIn(block, field))];
      case "image":
        return [this.#imageIn(object(block.source, `${field}.source`), `${field}.source`)];
      case "document": {
        const source = object(block.source, `${field}.source`);
        return [...labelsOf(block, ["title", "context"]), ...this.#documentIn(source, `${field}.source`)];
      }
      case "search_result":
        return [...labelsOf(block, ["title", "source"]), ...this.#contentOf(block, field)];
      case "tool_reference":
        return [textPart(`Tool found: ${string(block.tool_name, `${field}.tool_name`)}`)];
      default:
        return [this.#unusable(field, '"text", "image", "document", "search_result" or "tool_result"')];
    }
  }

  #imageIn({ type, media_type: mediaType, data }: JsonObject, field: string): Part {
    if (type !== "base64") return this.#unusable(field, '"base64", since cursorx fetches no remote images');
    return imageAt(`data:${string(mediaType, `${field}.media_type`)};base64,${string(data, `${field}.data`)}`, field);
  }

  #documentIn(source: JsonObject, field: string): Part[] {
    if (source.type === "text") return [textPart(string(source.data, `${field}.data`))];
    if (source.type === "content") return this.#contentOf(source, field);
    return [this.#unusable(field, '"text" or "content": Cursor takes no PDF')];
  }

  #unusable(field: string, types: string): Part {
    if (this.lenient) return leftOut();
    throw badField(`${field}.type`, `must be ${types}`);
  }

  #textIn(block: JsonObject, field: string, types?: string): string {
    return this.lenient ? stringOr(block.text, "") : textIn(block, field, types);
  }
}

/** What tells the model one document from the next. */
function labelsOf(block: JsonObject, names: string[]): Part[] {
  return names.flatMap((name) => (typeof block[name] === "string" ? textPart(`${name}: ${block[name]}`) : []));
}

function textIn(block: JsonObject, field: string, types = '"text"'): string {
  if (block.type === "text") return string(block.text, `${field}.text`);
  throw badField(`${field}.type`, `must be ${types}`);
}
