/**
 * Reading the fields of a request. Its options go through a schema. Its history is checked by hand, in the
 * pass that translates it: every request repeats all of it, and a schema would cost more than parsing the JSON did.
 */
import * as v from "valibot";
import type { Part } from "../../core/content.ts";
import type { HostTool } from "../../core/message.ts";
import { EFFORTS } from "../../core/model.ts";
import { isObject, type JsonObject, stringOr } from "../../wire/json.ts";
import { badField } from "../failure.ts";

/** Only the data's start is checked, since every request repeats every image. That catches Python's `b'…'`. */
const IMAGE_URL = /^data:(image\/[\w.+-]+)(?:;[\w-]+=[^;,]*)*;base64,(?=[a-z\d+/]{4})/i;
/** Stop sequences are limited, since each one is looked for in all the text. */
const MAX_STOP_SEQUENCES = 64;
const MAX_STOP_LENGTH = 1024;

export const List = v.custom<unknown[]>(Array.isArray, "must be an array");
export const Name = v.pipe(v.string(), v.nonEmpty("must not be empty"));
export const SchemaObject = v.custom<JsonObject>(isObject, "must be a JSON schema");
export const Flag = optional(v.boolean());
export const Domains = optional(v.array(v.string()));
export const StopSequences = v.pipe(
  v.array(v.pipe(v.string(), v.maxLength(MAX_STOP_LENGTH, `must have at most ${MAX_STOP_LENGTH} characters`))),
  v.maxLength(MAX_STOP_SEQUENCES, `must hold at most ${MAX_STOP_SEQUENCES} sequences`),
  v.filterItems((sequence) => sequence !== ""),
);
export const EffortName = v.pipe(
  v.picklist([...EFFORTS, "ultra", "persistent"]),
  v.transform((name) => EFFORTS.find((effort) => effort === name) ?? "max"),
);

interface FunctionDefinition {
  name: string;
  description?: string;
  parameters?: JsonObject;
  strict?: boolean;
}

/** Clients send `null` for a field that they do not use. */
export function optional<Schema extends v.GenericSchema>(schema: Schema) {
  return v.optional(
    v.pipe(
      v.nullable(schema),
      v.transform((value) => value ?? undefined),
    ),
  );
}

/** For a field that Cursor cannot honour, where ignoring it would hand back something other than was asked for. */
export function unsupported(reason: string) {
  const isBlank = (value: unknown): boolean => !value || (Array.isArray(value) && value.length === 0);
  return v.optional(v.custom(isBlank, `is not supported: ${reason}`));
}

export function checked<Schema extends v.GenericSchema>(
  schema: Schema,
  value: unknown,
  field = "",
): v.InferOutput<Schema> {
  const result = v.safeParse(schema, value, { abortEarly: true, message: describeIssue });
  if (result.success) return result.output;
  const [{ path = [], message }] = result.issues;
  const steps = path.map(({ key }) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`));
  throw badField([field, ...steps].join("").replace(/^\./, ""), message);
}

/** Words a schema's complaint without quoting the value, which may be huge or private. */
function describeIssue({ input, expected, type }: v.BaseIssue<unknown>): string {
  if (input === undefined) return "is missing";
  if (type === "object" || type === "array" || expected === "Object") return `must be an ${expected?.toLowerCase()}`;
  if (type === "string" || type === "boolean" || type === "number") return `must be a ${type}`;
  return `must be ${expected?.replace(/[()]/g, "").replaceAll(" | ", " or ")}`;
}

export function object(value: unknown, field: string): JsonObject {
  if (isObject(value)) return value;
  throw badField(field, value === undefined ? "is missing" : "must be an object");
}

export function string(value: unknown, field: string): string {
  if (typeof value === "string") return value;
  throw badField(field, value === undefined ? "is missing" : "must be a string");
}

/** Reads each object of an array. */
export function objects<T>(value: unknown, field: string, read: (entry: JsonObject, field: string) => T): T[] {
  if (!Array.isArray(value)) throw badField(field, "must be an array");
  return value.map((entry, index) => read(object(entry, `${field}[${index}]`), `${field}[${index}]`));
}

/** Reads content, in which a string stands for one part of the type `text`. */
export function parts<T>(content: unknown, field: string, read: (part: JsonObject, field: string) => T): T[] {
  if (typeof content === "string") return [read({ type: "text", text: content }, field)];
  if (!Array.isArray(content)) throw badField(field, "must be a string or an array of parts");
  return objects(content, field, read);
}

export function readImageUrl(url: unknown, field: string): Part {
  const text = stringOr(url, "");
  const [head, mimeType] = IMAGE_URL.exec(text) ?? [];
  if (head && mimeType) return { type: "image", mimeType: mimeType.toLowerCase(), data: text.slice(head.length) };
  throw badField(
    field,
    "must be a base64 data URL of an image, since cursorx fetches no remote images and stores no files",
  );
}

export function functionTool({ name, description = "", parameters, strict }: FunctionDefinition): HostTool {
  return {
    name,
    description,
    parameters: parameters ?? { type: "object", properties: {} },
    strict: strict || undefined,
  };
}
