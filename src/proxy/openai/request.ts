/** The body of `POST /v1/chat/completions`. Fields that are not named here, such as sampling, have no effect. */
import * as v from "valibot";
import type { ChatRequest } from "../../bridge/request.ts";
import { EFFORTS } from "../../core/model.ts";
import { isObject } from "../../wire/json.ts";
import { badField, Refusal } from "../refusal.ts";
import { historyOf } from "./messages.ts";

export interface CompletionRequest extends Pick<ChatRequest, "model" | "instructions" | "messages" | "tools"> {
  stream: boolean;
  includeUsage: boolean;
}

const Tool = v.object({
  type: v.literal("function"),
  function: v.object({
    name: v.pipe(v.string(), v.nonEmpty("must not be empty")),
    description: v.nullish(v.string(), ""),
    parameters: v.nullish(v.custom<Record<string, unknown>>(isObject, "must be a JSON schema")),
  }),
});

const Body = v.object({
  model: v.nullish(v.string()),
  messages: v.custom<unknown[]>(Array.isArray, "must be an array"),
  tools: v.nullish(v.array(Tool)),
  reasoning_effort: v.nullish(v.picklist(EFFORTS)),
  stream: v.nullish(v.boolean(), false),
  stream_options: v.nullish(v.object({ include_usage: v.nullish(v.boolean()) })),

  // Cursor has no means to honour these, and ignoring one would hand back something other than was asked for.
  tool_choice: v.nullish(
    v.picklist(["auto", "none"], 'must be "auto" or "none": Cursor cannot be made to call a tool'),
  ),
  n: v.nullish(v.literal(1, "must be 1: Cursor gives one answer")),
  response_format: v.nullish(
    v.object({ type: v.literal("text", 'must be "text": Cursor cannot be held to a format, so ask in the prompt') }),
  ),
  stop: unused("Cursor takes no stop sequences"),
  logprobs: unused("Cursor reports no probabilities"),
  audio: unused("Cursor answers in text"),
  functions: unused("send `tools` instead"),
  web_search_options: unused("offer a search tool in `tools` instead"),
});

export function parseCompletionRequest(json: unknown, defaultModel: string): CompletionRequest {
  if (!isObject(json)) throw new Refusal(400, "The request body must be a JSON object.");
  const result = v.safeParse(Body, json, { abortEarly: true, message: faultOf });
  if (!result.success) throw badField(fieldOf(result.issues[0]), result.issues[0].message);

  const body = result.output;
  const { instructions, messages } = historyOf(body.messages);
  if (messages.length === 0) throw badField("messages", "must hold a user message");
  const offered = body.tool_choice === "none" ? [] : (body.tools ?? []);
  return {
    model: { id: body.model || defaultModel, effort: body.reasoning_effort ?? undefined },
    instructions,
    messages,
    tools: offered.map(({ function: { name, description, parameters } }) => ({
      name,
      description,
      parameters: parameters ?? { type: "object", properties: {} },
    })),
    stream: body.stream,
    includeUsage: body.stream_options?.include_usage ?? false,
  };
}

/** Lets through the values by which clients say that they do not use a field. */
function unused(reason: string) {
  const isBlank = (value: unknown): boolean => !value || (Array.isArray(value) && value.length === 0);
  return v.optional(v.custom(isBlank, `is not supported: ${reason}`));
}

/** Never quotes the value, which may be huge or private. */
function faultOf({ input, expected, type }: v.BaseIssue<unknown>): string {
  if (input === undefined) return "is missing";
  if (type === "object" || type === "array" || expected === "Object") return `must be an ${expected?.toLowerCase()}`;
  if (type === "string" || type === "boolean") return `must be a ${type}`;
  return `must be ${expected?.replace(/[()]/g, "").replaceAll(" | ", " or ")}`;
}

function fieldOf({ path }: v.BaseIssue<unknown>): string {
  const steps = (path ?? []).map(({ key }) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`));
  return steps.join("").slice(1);
}
