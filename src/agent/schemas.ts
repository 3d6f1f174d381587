/** The two ways in which a program can describe a value: JSON Schema, or a Standard Schema that can give one. */
import { CursorxError, messageOf } from "../core/errors.ts";
import { JsonFormat, type JsonSchema, type JsonVerdict, misfit } from "../engine/constraints.ts";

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

/** Rejects with `usage` for a schema that cannot be used. */
export async function compileSchema(schema: Schema): Promise<ValueFormat> {
  if (!("~standard" in schema)) return JsonFormat.of(schema as JsonSchema);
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
