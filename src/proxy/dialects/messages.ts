/** Anthropic's Messages API. */
import * as v from "valibot";
import { type Part, textPart } from "../../core/content.ts";
import type { AssistantMessage, HostTool } from "../../core/message.ts";
import type { Effort } from "../../core/model.ts";
import type { JsonObject } from "../../wire/json.ts";
import { badField } from "../failure.ts";
import { chooseSearch, type WebSearch } from "../web-search.ts";
import type { Dialect, ParseContext, ParsedRequest } from "./dialect.ts";
import {
  checked,
  Domains,
  EffortName,
  Flag,
  functionTool,
  List,
  Name,
  object,
  optional,
  readImageUrl,
  SchemaObject,
  StopSequences,
  string,
  unsupported,
} from "./fields.ts";
import { ParsedHistory } from "./history.ts";
import { Leniency } from "./leniency.ts";
import { anthropicError, MessagesEncoder } from "./messages-encoder.ts";

const Tool = v.object({
  type: optional(
    v.literal("custom", `must be "custom" or a web search: cursorx has no other of Anthropic's own tools`),
  ),
  name: Name,
  description: optional(v.string()),
  input_schema: optional(SchemaObject),
  strict: Flag,
});

const Search = v.object({ allowed_domains: Domains, blocked_domains: Domains });

const Choice = v.variant("type", [
  v.object({ type: v.picklist(["auto", "any", "none"]), disable_parallel_tool_use: Flag }),
  v.object({ type: v.literal("tool"), name: Name, disable_parallel_tool_use: Flag }),
]);

const Format = v.object({ type: v.literal("json_schema"), schema: SchemaObject });

const Thinking = v.object({ type: v.string(), budget_tokens: optional(v.number()), display: optional(v.string()) });

const Body = v.object({
  model: optional(v.string()),
  messages: v.pipe(List, v.nonEmpty("must hold a user message")),
  tools: v.nullish(List, []),
  tool_choice: v.nullish(Choice, { type: "auto" }),
  stop_sequences: optional(StopSequences),
  max_tokens: optional(v.pipe(v.number(), v.minValue(0, "must not be negative"))),
  thinking: optional(Thinking),
  output_config: optional(v.object({ effort: optional(EffortName), format: optional(Format) })),
  output_format: optional(Format),
  stream: Flag,
  thread: unsupported("send the whole conversation instead"),
  mcp_servers: unsupported("offer their tools in `tools` instead"),
});

/** These blocks are a provider's record of its own work. */
const PASSED_OVER = /^(?:thinking|redacted_thinking|server_tool_use|\w+_tool_result)$/;

export const MESSAGES: Dialect = { parse: parseMessages, errorBody: anthropicError };

function parseMessages(json: JsonObject, { lenient }: ParseContext): ParsedRequest {
  const leniency = new Leniency(lenient);
  const { tool_choice: choice, thinking, ...body } = leniency.options(Body, json);
  const history = new BlockHistory(leniency);
  for (const text of leniency.texts(json.system, "system", readTextBlock)) history.addSystem([text]);
  history.addAll(body.messages, "messages");
  const { tools, webSearch } = readTools(body.tools, leniency);

  const last = history.messages.at(-1);
  const format = body.output_config?.format ?? body.output_format;
  // A client that did not ask for thinking expects the answer in the first block.
  const thinks = thinking !== undefined && thinking.type !== "disabled";
  return {
    ...history.finish("messages"),
    ...chooseSearch(webSearch, readChoice(choice), tools),
    model: body.model,
    effort: body.output_config?.effort ?? (thinking && budgetToEffort(thinking)),
    tools,
    singleCall: choice.disable_parallel_tool_use ?? false,
    json: format && { schema: format.schema },
    stop: body.stop_sequences,
    maxTokens: body.max_tokens,
    prefill: last?.role === "assistant" && last.text !== "",
    omissions: leniency.omissions,
    stream: body.stream ?? false,
    encoder: new MessagesEncoder(!thinks ? "off" : thinking.display === "omitted" ? "omitted" : "shown"),
  };
}

function readTools(list: unknown[], leniency: Leniency): { tools: HostTool[]; webSearch?: WebSearch } {
  let webSearch: WebSearch | undefined;
  const tools = leniency.tools(list, "tools", (tool, field) => {
    if (typeof tool.type !== "string" || !tool.type.startsWith("web_search_")) {
      const { input_schema: parameters, ...definition } = checked(Tool, tool, field);
      return [functionTool({ ...definition, parameters })];
    }
    const { allowed_domains: allowedDomains, blocked_domains: blockedDomains } = checked(Search, tool, field);
    // A host that offers nothing else is running a search for its model, and passes on any answer as the results.
    const demand = leniency.lenient && list.length === 1 ? "required" : undefined;
    webSearch = { demand, allowedDomains, blockedDomains };
    return [];
  });
  return { tools, webSearch };
}

function readChoice(choice: v.InferOutput<typeof Choice>): ParsedRequest["toolChoice"] {
  if (choice.type === "tool") return { allowed: [choice.name], required: true };
  return { auto: undefined, any: { required: true }, none: { allowed: [] } }[choice.type];
}

function budgetToEffort({ type, budget_tokens: budget }: v.InferOutput<typeof Thinking>): Effort | undefined {
  if (type === "disabled") return "none";
  if (budget === undefined) return undefined;
  return budget < 4096 ? "low" : budget < 16_384 ? "medium" : "high";
}

class BlockHistory extends ParsedHistory {
  protected add({ role, content }: JsonObject, field: string): void {
    const contentField = `${field}.content`;
    if (role === "user") this.#addUserTurn(content, contentField);
    else if (role === "assistant") this.#addReply(content, contentField);
    else if (role === "system") this.addSystem(this.leniency.texts(content, contentField, readTextBlock));
    else throw badField(`${field}.role`, "must be user, assistant or system");
  }

  #addReply(content: unknown, contentField: string): void {
    const calls: AssistantMessage["calls"] = [];
    const texts = this.leniency.texts(content, contentField, (block, field) => {
      if (PASSED_OVER.test(string(block.type, `${field}.type`))) return "";
      if (block.type !== "tool_use") return readTextBlock(block, field, '"text", "thinking" or "tool_use"');
      const id = string(block.id, `${field}.id`);
      const name = string(block.name, `${field}.name`);
      calls.push({ id, name, arguments: object(block.input, `${field}.input`) });
      return "";
    });
    this.messages.push({ role: "assistant", text: texts.join(""), calls });
  }

  /** Each result is a message of its own, and the rest follows them. */
  #addUserTurn(content: unknown, contentField: string): void {
    const rest = this.leniency.parts(content, contentField, (block, field) => {
      if (block.type !== "tool_result") return this.#readBlock(block, field);
      const callId = string(block.tool_use_id, `${field}.tool_use_id`);
      const result = this.#readContent(block, field);
      this.messages.push({ role: "tool", callId, content: result, isError: block.is_error === true });
      return [];
    });
    if (rest.length > 0) this.messages.push({ role: "user", content: rest });
  }

  #readContent({ content }: JsonObject, field: string): Part[] {
    return this.leniency.parts(content ?? [], `${field}.content`, (block, at) => this.#readBlock(block, at));
  }

  #readBlock(block: JsonObject, field: string): Part[] {
    switch (block.type) {
      case "image":
        return [readImageSource(object(block.source, `${field}.source`), `${field}.source`)];
      case "document": {
        const source = object(block.source, `${field}.source`);
        return [...readLabels(block, ["title", "context"]), ...this.#readDocument(source, `${field}.source`)];
      }
      case "search_result":
        return [...readLabels(block, ["title", "source"]), ...this.#readContent(block, field)];
      case "tool_reference":
        return [textPart(`Tool found: ${string(block.tool_name, `${field}.tool_name`)}`)];
      default:
        return [textPart(readTextBlock(block, field, '"text", "image", "document", "search_result" or "tool_result"'))];
    }
  }

  #readDocument(source: JsonObject, field: string): Part[] {
    if (source.type === "text") return [textPart(string(source.data, `${field}.data`))];
    if (source.type === "content") return this.#readContent(source, field);
    throw badField(`${field}.type`, 'must be "text" or "content": Cursor takes no PDF');
  }
}

function readImageSource({ type, media_type: mediaType, data }: JsonObject, field: string): Part {
  if (type !== "base64") throw badField(`${field}.type`, 'must be "base64", since cursorx fetches no remote images');
  return readImageUrl(
    `data:${string(mediaType, `${field}.media_type`)};base64,${string(data, `${field}.data`)}`,
    field,
  );
}

/** What tells the model one document from the next. */
function readLabels(block: JsonObject, names: string[]): Part[] {
  return names.flatMap((name) => (typeof block[name] === "string" ? textPart(`${name}: ${block[name]}`) : []));
}

function readTextBlock(block: JsonObject, field: string, types = '"text"'): string {
  if (block.type === "text") return string(block.text, `${field}.text`);
  throw badField(`${field}.type`, `must be ${types}`);
}
