/** OpenAI's Responses API. */
import * as v from "valibot";
import { type Part, textPart } from "../../core/content.ts";
import type { AssistantMessage } from "../../core/message.ts";
import { type JsonObject, stringOr } from "../../wire/json.ts";
import { badField, type Refusal } from "../failure.ts";
import type { Dialect, ParseContext, ParsedRequest } from "./dialect.ts";
import {
  checked,
  EffortName,
  Flag,
  imageAt,
  leftOut,
  List,
  Name,
  objects,
  optional,
  ParsedHistory,
  parts,
  SchemaObject,
  string,
  unsupported,
} from "./fields.ts";
import type { ScopedItems } from "./item-store.ts";
import { openAiError, toolChoiceOf } from "./openai.ts";
import { ResponsesEncoder } from "./responses-encoder.ts";
import { callIn, flatName, FlatTools } from "./responses-tools.ts";

const ToolName = v.object({ type: v.picklist(["function", "custom"]), name: Name, namespace: optional(v.string()) });

const AllowedTools = v.object({
  type: v.literal("allowed_tools"),
  mode: v.picklist(["auto", "required"]),
  tools: v.array(ToolName),
});

const Format = v.variant("type", [
  v.object({ type: v.literal("text") }),
  v.object({ type: v.literal("json_object") }),
  v.object({ type: v.literal("json_schema"), schema: SchemaObject }),
]);

const Body = v.object({
  model: optional(v.string()),
  instructions: optional(v.string()),
  input: v.union([v.string(), List], "must be a string or an array of items"),
  previous_response_id: optional(Name),
  tools: v.nullish(List, []),
  parallel_tool_calls: Flag,
  text: optional(v.object({ format: optional(Format) })),
  reasoning: optional(v.object({ effort: optional(EffortName) })),
  store: Flag,
  stream: Flag,
  background: unsupported("wait for the response instead"),
  conversation: unsupported("send `previous_response_id` or the whole history instead"),
  prompt: unsupported("send `instructions` instead"),
  top_logprobs: unsupported("Cursor reports no probabilities"),
});

/** The client's own options, which the API repeats in its response. */
const ECHOED = ["instructions", "metadata", "parallel_tool_calls", "previous_response_id", "text", "tool_choice"];

export const RESPONSES: Dialect = { parse: parseResponses, errorBody: openAiError };

function parseResponses(json: JsonObject, { lenient, items }: ParseContext): ParsedRequest {
  const { previous_response_id: previous, ...body } = checked(Body, json);
  const tools = new FlatTools(lenient);
  tools.add(body.tools, "tools");

  const earlier = previous ? items.conversation(previous) : [];
  if (!earlier) throw unknownId("previous_response_id");
  const input = resolved(typeof body.input === "string" ? [{ role: "user", content: body.input }] : body.input, items);

  const history = new ItemHistory(tools, lenient);
  if (body.instructions) history.addSystem([body.instructions]);
  objects(earlier, "previous_response_id", (item, field) => history.add(item, field));
  objects(input, "input", (item, field) => history.add(item, field));

  const echoed = ECHOED.filter((name) => json[name] != null).map((name) => [name, json[name]] as const);
  return {
    ...history.finish("input", input),
    toolChoice: choiceOf(json.tool_choice ?? "auto"),
    model: body.model,
    effort: body.reasoning?.effort,
    tools: tools.offered,
    singleCall: body.parallel_tool_calls === false,
    json: jsonOf(body.text?.format),
    stream: body.stream ?? false,
    encoder: new ResponsesEncoder({
      tools,
      echo: { ...Object.fromEntries(echoed), tools: body.tools },
      onEnd: body.store === false ? undefined : (id, output) => items.keep({ id, previous, input, output }),
    }),
  };
}

/** Puts the stored item in the place of each reference, which may be no more than an `id`. */
function resolved(input: unknown[], items: ScopedItems): JsonObject[] {
  const referred = new Set<string>();
  return objects(input, "input", (item, field) => {
    const isReference = item.type ? item.type === "item_reference" : item.id && !item.role;
    if (!isReference) return item;
    const id = string(item.id, `${field}.id`);
    // A few bytes of references would otherwise stand for gigabytes.
    if (referred.has(id)) throw badField(`${field}.id`, "names an item for the second time");
    referred.add(id);
    const stored = items.item(id);
    if (!stored) throw unknownId(`${field}.id`);
    return stored;
  });
}

function unknownId(field: string): Refusal {
  const cause = "it keeps only the latest, and none over a restart";
  return badField(field, `names nothing that the proxy holds: ${cause}. Send the whole history, with \`store: false\``);
}

function jsonOf(format: v.InferOutput<typeof Format> | undefined): ParsedRequest["json"] {
  if (format?.type === "json_schema") return { schema: format.schema };
  return format?.type === "json_object" ? {} : undefined;
}

function choiceOf(value: unknown): ParsedRequest["toolChoice"] {
  if (typeof value === "string") return toolChoiceOf(value);
  const choice = checked(v.variant("type", [ToolName, AllowedTools]), value, "tool_choice");
  if (choice.type !== "allowed_tools") return toolChoiceOf("required", [flatName(choice)]);
  return toolChoiceOf(choice.mode, choice.tools.map(flatName));
}

/** The items of one response make one message. Some items bring tools with them. */
class ItemHistory extends ParsedHistory {
  constructor(
    private readonly tools: FlatTools,
    private readonly lenient: boolean,
  ) {
    super();
  }

  add(item: JsonObject, field: string): void {
    switch (item.type ?? "message") {
      case "message":
        return this.#addMessage(item, field);
      case "function_call":
      case "custom_tool_call":
      case "tool_search_call":
        return void this.#reply().calls.push(callIn(item, field));
      case "function_call_output":
      case "custom_tool_call_output":
        return this.#addResult(item, field, this.#partsOf(item.output, `${field}.output`));
      case "tool_search_output": {
        const found = new FlatTools(this.lenient);
        for (const tools of [found, this.tools]) tools.add(item.tools, `${field}.tools`);
        const names = found.offered.map(({ name }) => name).join(", ");
        return this.#addResult(item, field, [textPart(`Tools found: ${names || "none"}`)]);
      }
      case "additional_tools":
        return this.tools.add(item.tools, `${field}.tools`);
      // These two are a provider's record of its own work.
      case "reasoning":
      case "web_search_call":
        return;
      default:
        if (!this.lenient) throw badField(`${field}.type`, "must be a message, reasoning, a tool call or its output");
    }
  }

  #addMessage({ role, content }: JsonObject, field: string): void {
    const texts = (): string[] => parts(content, `${field}.content`, textIn);
    if (role === "user") this.messages.push({ role, content: this.#partsOf(content, `${field}.content`) });
    else if (role === "assistant") this.#reply().text += texts().join("");
    else if (role === "system" || role === "developer") this.addSystem(texts());
    else throw badField(`${field}.role`, "must be system, developer, user or assistant");
  }

  #addResult(item: JsonObject, field: string, content: Part[]): void {
    this.messages.push({ role: "tool", callId: string(item.call_id, `${field}.call_id`), content });
  }

  #reply(): AssistantMessage {
    const last = this.messages.at(-1);
    if (last?.role === "assistant") return last;
    const reply: AssistantMessage = { role: "assistant", text: "", calls: [] };
    this.messages.push(reply);
    return reply;
  }

  #partsOf(content: unknown, contentField: string): Part[] {
    return parts(content, contentField, (part, field) => {
      const usable = "text" in part || stringOr(part.image_url, "").startsWith("data:image/");
      if (this.lenient && !usable) return leftOut();
      if (part.type === "input_image") return imageAt(part.image_url, `${field}.image_url`);
      return textPart(textIn(part, field, '"input_text" or "input_image"'));
    });
  }
}

function textIn(part: JsonObject, field: string, types = '"input_text" or "output_text"'): string {
  if (part.type === "refusal") return string(part.refusal, `${field}.refusal`);
  if (part.type === "text" || part.type === "input_text" || part.type === "output_text")
    return string(part.text, `${field}.text`);
  throw badField(`${field}.type`, `must be ${types}`);
}
