/** Rewrites what schema libraries really emit, such as draft 4 and OpenAPI 3.0, into the JSON Schema that Ajv checks. */
import { isObject, type JsonObject } from "../wire/json.ts";
import { compilePattern } from "./schema-patterns.ts";

const HOLDS_SCHEMAS =
  /^(?:(?:all|any|one)Of|not|if|then|else|items|contains|propertyNames|components|(?:prefix|additional|unevaluated)(?:Items|Properties))$/;
const NAMES_SCHEMAS = /^(?:properties|patternProperties|dependentSchemas|dependencies|definitions|schemas|\$defs)$/;
/** No other keyword says anything of a null. */
const JUDGES_NULL = ["type", "enum", "const", "$ref", "allOf", "anyOf", "oneOf", "not", "if", "then", "else"];

/** Returns a copy. A pattern that cannot be compiled faithfully is left out of it. */
export function rewriteSchema(root: JsonObject): JsonObject {
  let droppedPatterns = 0;
  const ids = new Set<unknown>();

  function rewrite(value: unknown): unknown {
    if (Array.isArray(value)) return value.map(rewrite);
    if (!isObject(value)) return value;
    const schema = Object.fromEntries(Object.entries(value).filter(isSet));
    // TypeBox repeats a schema, with its `$id`, wherever it is used.
    if (ids.has(schema.$id)) delete schema.$id;
    else ids.add(schema.$id);
    const loosened = new Set<string>();
    for (const [keyword, inner] of Object.entries(schema)) {
      const before = droppedPatterns;
      if (HOLDS_SCHEMAS.test(keyword)) schema[keyword] = rewrite(inner);
      else if (NAMES_SCHEMAS.test(keyword) && isObject(inner))
        schema[keyword] = Object.fromEntries(Object.entries(inner).map(([name, named]) => [name, rewrite(named)]));
      if (droppedPatterns > before) loosened.add(keyword);
    }
    dropInversions(schema, loosened);
    droppedPatterns += dropUnfaithfulPatterns(schema);
    rewriteBound(schema, "minimum", "exclusiveMinimum");
    rewriteBound(schema, "maximum", "exclusiveMaximum");
    return rewriteNullable(schema);
  }

  return rewrite(root) as JsonObject;
}

/** Libraries write null, or an empty list of schemas, for a keyword that says nothing. Ajv refuses both. */
function isSet([keyword, inner]: [string, unknown]): boolean {
  if (Array.isArray(inner)) return inner.length > 0 || !HOLDS_SCHEMAS.test(keyword);
  return inner !== null || keyword === "const";
}

/** Drops the patterns that cannot be compiled faithfully, and returns their number. */
function dropUnfaithfulPatterns(schema: JsonObject): number {
  let dropped = 0;
  if (typeof schema.pattern === "string" && !compilePattern(schema.pattern)) {
    delete schema.pattern;
    dropped++;
  }
  const byPattern = isObject(schema.patternProperties) ? schema.patternProperties : {};
  for (const pattern of Object.keys(byPattern).filter((key) => !compilePattern(key))) {
    // Any property may be one that the pattern meant.
    delete byPattern[pattern];
    delete schema.additionalProperties;
    delete schema.unevaluatedProperties;
    dropped++;
  }
  return dropped;
}

/** Under these keywords, a schema that has lost a pattern would turn more values away, not fewer. */
function dropInversions(schema: JsonObject, loosened: ReadonlySet<string>): void {
  if (loosened.has("not")) delete schema.not;
  if (loosened.has("if")) delete schema.if;
  if (loosened.has("oneOf")) {
    schema.anyOf ??= schema.oneOf;
    delete schema.oneOf;
  }
}

/** In draft 4, `exclusive` is a flag on the bound. */
function rewriteBound(schema: JsonObject, bound: string, exclusive: string): void {
  if (schema[exclusive] === true && bound in schema) schema[exclusive] = schema[bound];
  else if (typeof schema[exclusive] === "boolean") delete schema[exclusive];
}

/** The keywords for objects and arrays stay in place, since a `$ref` may point into them. */
function rewriteNullable({ nullable, ...schema }: JsonObject): JsonObject {
  if (nullable !== true) return schema;
  const otherwise: JsonObject = {};
  for (const keyword of JUDGES_NULL.filter((name) => name in schema)) {
    otherwise[keyword] = schema[keyword];
    delete schema[keyword];
  }
  return { ...schema, if: { type: "null" }, else: otherwise };
}
