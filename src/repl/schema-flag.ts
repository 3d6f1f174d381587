/** The value of `--schema`: a file or the JSON itself, with or without comments. */
import { parseConfig } from "../core/config-file.ts";
import { CursorxError, messageOf } from "../core/errors.ts";
import { readStrictText } from "../core/files.ts";
import { type Env, expandHome } from "../core/folders.ts";
import type { JsonSchema } from "../engine/constraints.ts";
import { isObject } from "../wire/json.ts";

const MAX_SCHEMA_BYTES = 2 ** 20;

/** The keywords that can reject a value. JSON Schema passes over any other, so an example would let all through. */
const CHECKING = [
  "$ref $dynamicRef $recursiveRef allOf anyOf oneOf not if type enum const",
  "properties patternProperties additionalProperties unevaluatedProperties propertyNames required",
  "dependencies dependentRequired dependentSchemas minProperties maxProperties",
  "items prefixItems unevaluatedItems contains minItems maxItems uniqueItems",
  "minLength maxLength pattern minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
].flatMap((group) => group.split(" "));

export async function readSchema(given: string, env: Env): Promise<JsonSchema> {
  const isInline = /^\s*[{[]/.test(given);
  const subject = isInline ? "the schema" : `the schema ${given}`;
  let parsed: unknown;
  try {
    parsed = parseConfig(isInline ? given : await readStrictText(expandHome(given, env), MAX_SCHEMA_BYTES));
    if (!isObject(parsed)) throw new Error("it is not a JSON object");
  } catch (cause) {
    throw new CursorxError("usage", `Cannot read ${subject}: ${messageOf(cause)}.`, { cause });
  }
  const schema = unwrap(parsed);
  if (checksAnything(schema)) return schema;
  throw new CursorxError("usage", `Any answer would fit ${subject}, since it has no keyword that checks anything.`, {
    hint: 'Give a JSON Schema and not an example, as in {"type": "object", "required": ["title"]}.',
  });
}

/** OpenAI's APIs take a schema as `{name, strict, schema}`, which may in turn be the `json_schema` of a format. */
function unwrap(outer: JsonSchema): JsonSchema {
  const inner = outer.json_schema ?? outer.schema;
  return isObject(inner) && (outer.type === "json_schema" || !checksAnything(outer)) ? unwrap(inner) : outer;
}

function checksAnything(schema: JsonSchema): boolean {
  return CHECKING.some((keyword) => Object.hasOwn(schema, keyword));
}
