/** The two ways in which a program can describe a value: JSON Schema, or a Standard Schema that can give one. */
import { CursorxError, messageOf } from "../core/errors.ts";
import { JsonFormat, type JsonSchema, type JsonVerdict, misfit } from "../engine/constraints.ts";
import { isObject, objectOrEmpty } from "../wire/json.ts";

/** The keywords that can reject a value. JSON Schema passes over unknown ones, so an example would let all through. */
const ASSERTIONS = [
  "$ref $dynamicRef $recursiveRef not type enum const required dependencies dependentRequired",
  "minProperties maxProperties contains minItems maxItems uniqueItems",
  "minLength maxLength pattern minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
].flatMap((group) => group.split(" "));
/** These keywords hold a schema or a list of them, and reject only what those do. */
const APPLICATORS = [
  "allOf anyOf oneOf then else items prefixItems unevaluatedItems",
  "additionalProperties unevaluatedProperties propertyNames",
].flatMap((group) => group.split(" "));
/** These keywords hold a schema for each name. */
const NAMED_APPLICATORS = ["properties", "patternProperties", "dependentSchemas"];

/** Any object may be a JSON Schema, since the types that packages declare for one have no index signature. */
export type Schema = StandardSchema | object;

/** The part of https://standardschema.dev that is used here. Zod, ArkType and Valibot have it. */
export interface StandardSchema<Output = unknown> {
  readonly "~standard": {
    readonly types?: { readonly output: Output } | undefined;
    readonly validate: (value: unknown) => StandardResult | Promise<StandardResult>;
    readonly jsonSchema: { readonly input: (options: { target: "draft-2020-12" }) => JsonSchema };
  };
}

interface StandardResult {
  readonly value?: unknown;
  readonly issues?: readonly StandardIssue[] | undefined;
}

interface StandardIssue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

/** The type of a value that has passed `S`. */
export type Checked<S, Otherwise = unknown> = S extends StandardSchema<infer Output> ? Output : Otherwise;

/** What a turn needs of a `JsonFormat`. */
export interface ValueFormat {
  schema: JsonSchema | undefined;
  read(text: string): JsonVerdict | Promise<JsonVerdict>;
}

/** Rejects with `usage` for a schema that cannot be used. Only `{}`, or that of a tool's input, may accept anything. */
export async function compileSchema(schema: Schema, subject: "answer" | "input" = "answer"): Promise<ValueFormat> {
  if (!("~standard" in schema)) {
    const asGiven = subject === "input" || Object.keys(schema).length === 0;
    return JsonFormat.of(asGiven ? (schema as JsonSchema) : toAnswerSchema(schema as JsonSchema));
  }
  const standard = schema["~standard"];
  const format = await JsonFormat.of(toJsonSchema(standard));
  return {
    schema: format.schema,
    // The schema's own check runs too, for the refinements and defaults that JSON Schema cannot state.
    async read(text) {
      const verdict = format.read(text);
      if (verdict.fault !== undefined) return verdict;
      const { value, issues } = await standard.validate(verdict.value);
      return issues ? misfit(issues.map(describeStandardIssue).join(", ")) : { json: verdict.json, value };
    },
  };
}

/** Takes a schema out of OpenAI's wrappers. Throws `usage` for one that checks nothing, which `subject` names. */
export function toAnswerSchema(given: JsonSchema, subject = "the schema"): JsonSchema {
  const schema = unwrapSchema(given);
  if (checksAnything(schema)) return schema;
  throw new CursorxError("usage", `Any answer would fit ${subject}, since it has no keyword that checks anything.`, {
    hint: 'Give a JSON Schema and not an example, as in {"type": "object", "required": ["title"]}.',
  });
}

/** OpenAI's APIs take a schema as `{name, strict, schema}`, which may in turn lie in a request's format. */
function unwrapSchema(outer: JsonSchema): JsonSchema {
  const inner = outer.response_format ?? outer.format ?? outer.json_schema ?? outer.schema;
  const { type: _type, ...rest } = outer;
  return isObject(inner) && !checksAnything(rest) ? unwrapSchema(inner) : outer;
}

function checksAnything(schema: unknown): boolean {
  if (!isObject(schema)) return schema === false;
  const parts = [
    ...APPLICATORS.flatMap((keyword) => schema[keyword]),
    ...NAMED_APPLICATORS.flatMap((keyword) => Object.values(objectOrEmpty(schema[keyword]))),
  ];
  return ASSERTIONS.some((keyword) => Object.hasOwn(schema, keyword)) || parts.some(checksAnything);
}

function toJsonSchema(standard: StandardSchema["~standard"]): JsonSchema {
  try {
    if (!standard.jsonSchema) throw new Error("its library does not implement Standard JSON Schema");
    return standard.jsonSchema.input({ target: "draft-2020-12" });
  } catch (cause) {
    throw new CursorxError("usage", `The schema cannot be given as JSON Schema: ${messageOf(cause)}.`, {
      hint: "Pass a JSON Schema in its place. For Valibot, wrap it in toStandardJsonSchema.",
      cause,
    });
  }
}

function describeStandardIssue({ message, path = [] }: StandardIssue): string {
  const keys = Array.from(path, (step) => String(typeof step === "object" ? step.key : step));
  return `${["value", ...keys].join("/")}: ${message}`;
}
