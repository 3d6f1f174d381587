/** OpenAI's Responses API, and Open Responses. */
import * as v from "valibot";
import type { ToolChoice } from "../../engine/request.ts";
import { isObject, type JsonObject, objectOrEmpty, onlyObjects } from "../../wire/json.ts";
import { badField, type Refusal } from "../failure.ts";
import { chooseSearch, SEARCH_TOOL } from "../web-search.ts";
import type { Dialect, ParseContext, ParsedRequest } from "./dialect.ts";
import { checked, EffortName, Flag, List, Name, optional, SchemaObject, string, unsupported } from "./fields.ts";
import type { ScopedItems } from "./item-store.ts";
import { Leniency } from "./leniency.ts";
import { openAiError, TokenLimit, toToolChoice } from "./openai.ts";
import { ResponsesEncoder } from "./responses-encoder.ts";
import { ItemHistory } from "./responses-history.ts";
import { flatName, FlatTools, SEARCH_TYPES } from "./responses-tools.ts";

const ToolName = v.variant("type", [
  v.object({ type: v.picklist(["function", "custom"]), name: Name, namespace: optional(v.string()) }),
  v.object({ type: v.picklist(SEARCH_TYPES) }),
]);

const AllowedTools = v.object({
  type: v.literal("allowed_tools"),
  mode: v.nullish(v.picklist(["auto", "required"]), "auto"),
  tools: v.array(ToolName),
});

const Format = v.variant("type", [
  v.object({ type: v.literal("text") }),
  v.object({ type: v.literal("json_object") }),
  v.object({ type: v.literal("json_schema"), schema: SchemaObject }),
]);

const Input = v.pipe(
  v.nullish(v.union([v.string(), List], "must be a string or an array of items"), []),
  v.transform((input) => (typeof input === "string" ? [{ role: "user", content: input }] : input)),
);

const Body = v.object({
  model: optional(v.string()),
  instructions: optional(v.string()),
  input: Input,
  previous_response_id: optional(Name),
  tools: v.nullish(List, []),
  parallel_tool_calls: Flag,
  text: optional(v.object({ format: optional(Format) })),
  reasoning: optional(v.object({ effort: optional(EffortName) })),
  max_output_tokens: TokenLimit,
  store: Flag,
  stream: Flag,
  background: unsupported("wait for the response instead"),
  conversation: unsupported("send `previous_response_id` or the whole history instead"),
  prompt: unsupported("send `instructions` instead"),
  top_logprobs: unsupported("Cursor reports no probabilities"),
});

/** The options that every response repeats, at their values for a request that leaves them out. */
const ECHOED = {
  background: false,
  frequency_penalty: 0,
  instructions: null,
  max_output_tokens: null,
  max_tool_calls: null,
  metadata: {},
  parallel_tool_calls: true,
  presence_penalty: 0,
  previous_response_id: null,
  prompt_cache_key: null,
  safety_identifier: null,
  service_tier: "default",
  store: true,
  temperature: 1,
  tool_choice: "auto",
  top_logprobs: 0,
  top_p: 1,
  truncation: "disabled",
};

export const RESPONSES: Dialect = { parse: parseResponses, errorBody: openAiError };

/** `/responses/compact` is a request that ends in a `compaction_trigger`, with a plain reply of its own form. */
export const COMPACT: Dialect = {
  parse(json, context) {
    const input = [...checked(Input, json.input, "input"), { type: "compaction_trigger" }];
    return parseResponses({ ...json, input, stream: false, store: false }, context, "response.compaction");
  },
  errorBody: openAiError,
};

function parseResponses(json: JsonObject, { lenient, items }: ParseContext, object = "response"): ParsedRequest {
  const leniency = new Leniency(lenient);
  const { previous_response_id: previous, ...body } = leniency.options(Body, json);
  const tools = new FlatTools(leniency);
  tools.add(body.tools, "tools");

  const earlier = previous ? items.conversation(previous) : [];
  if (!earlier) throw unknownId("previous_response_id");
  const input = resolve(body.input, items);

  const history = new ItemHistory(leniency, tools);
  if (body.instructions) history.addSystem([body.instructions]);
  history.addAll(earlier, "previous_response_id");
  history.addAll(input, "input");

  return {
    ...history.finish("input"),
    ...chooseSearch(tools.webSearch, readChoice(json.tool_choice ?? "auto"), tools.offered),
    kind: history.compacts ? "summary" : undefined,
    model: body.model,
    effort: history.effort ?? body.reasoning?.effort,
    tools: tools.offered,
    singleCall: body.parallel_tool_calls === false,
    json: history.compacts ? undefined : readFormat(body.text?.format),
    maxTokens: body.max_output_tokens,
    omissions: leniency.omissions,
    stream: body.stream ?? false,
    encoder: new ResponsesEncoder({
      tools,
      echo: { object, ...echoOptions(json) },
      compacts: history.compacts,
      onEnd: body.store === false ? undefined : (id, output) => items.keep({ id, previous, input, output }),
    }),
  };
}

/** A client of Open Responses rejects a response that lacks any of these, null or not. */
function echoOptions(json: JsonObject): JsonObject {
  const text = objectOrEmpty(json.text);
  const format = isObject(text.format) ? text.format : { type: "text" };
  const named = format.type === "json_schema" && { name: "response", description: null, strict: false };
  const choice = objectOrEmpty(json.tool_choice);
  return {
    ...Object.fromEntries(Object.entries(ECHOED).map(([name, unset]) => [name, json[name] ?? unset])),
    ...(choice.type === "allowed_tools" && { tool_choice: { mode: "auto", ...choice } }),
    access_programs: null,
    reasoning: { effort: null, summary: null, ...objectOrEmpty(json.reasoning) },
    text: { ...text, format: { ...named, ...format } },
    tools: onlyObjects(json.tools).map((tool) =>
      tool.type === "function" ? { description: null, parameters: null, strict: false, ...tool } : tool,
    ),
  };
}

/** Puts the stored item in the place of each reference, which may be no more than an `id`. */
function resolve(input: unknown[], items: ScopedItems): unknown[] {
  const referred = new Set<string>();
  return input.map((entry, index) => {
    const item = objectOrEmpty(entry);
    const isReference = item.type ? item.type === "item_reference" : item.id && !item.role;
    if (!isReference) return entry;
    const field = `input[${index}].id`;
    const id = string(item.id, field);
    // A few bytes of references would otherwise stand for gigabytes.
    if (referred.has(id)) throw badField(field, "names an item for the second time");
    referred.add(id);
    const stored = items.item(id);
    if (!stored) throw unknownId(field);
    return stored;
  });
}

function unknownId(field: string): Refusal {
  const cause = "it keeps only the latest, and none over a restart";
  return badField(field, `names nothing that the proxy holds: ${cause}. Send the whole history, with \`store: false\``);
}

function readFormat(format: v.InferOutput<typeof Format> | undefined): ParsedRequest["json"] {
  if (format?.type === "json_schema") return { schema: format.schema };
  return format?.type === "json_object" ? {} : undefined;
}

function readChoice(value: unknown): ToolChoice | undefined {
  if (typeof value === "string") return toToolChoice(value);
  const choice = checked(v.variant("type", [ToolName, AllowedTools]), value, "tool_choice");
  const { mode, tools } = choice.type === "allowed_tools" ? choice : { mode: "required", tools: [choice] };
  const names = tools.map((tool) => ("name" in tool ? flatName(tool) : SEARCH_TOOL));
  return toToolChoice(mode, names);
}
