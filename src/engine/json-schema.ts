/** JSON Schema, for schemas that anyone may have written. It is loaded only when one is used. */
import { runInNewContext } from "node:vm";
import { Ajv, type ErrorObject, type Format, type KeywordDefinition, type Options } from "ajv";
import { Ajv2019 } from "ajv/dist/2019.js";
import { Ajv2020 } from "ajv/dist/2020.js";
import addFormats from "ajv-formats";
import { CursorxError, messageOf } from "../core/errors.ts";
import { truncate } from "../core/printable.ts";
import { compilePattern } from "./schema-patterns.ts";
import { rewriteSchema } from "./schema-rewrite.ts";

export type JsonSchema = Record<string, unknown>;

/** Says how a value departs from the schema, or gives `undefined` if it fits. */
export type SchemaCheck = (value: unknown) => string | undefined;

const MOST_SCHEMA_BYTES = 256 * 1024;
/** A few bytes of `pattern` or `$ref` can ask for years of work, and nothing else is served meanwhile. */
const WORK_MS = 1000;
const MOST_FAULTS = 10;
const FAULT_LENGTH = 300;

const AJV_OPTIONS: Options = {
  strict: false,
  strictNumbers: true,
  allErrors: true,
  ownProperties: true,
  logger: false,
  // `compileCheck` does this itself, since Ajv's message lists one fault many times over.
  validateSchema: false,
  // A schema is used for an answer or two, so compiling it quickly matters more than its speed.
  inlineRefs: false,
  code: { optimize: false, regExp: Object.assign((pattern: string) => compilePattern(pattern)!, { code: "pattern" }) },
};

const isDate = (addFormats.get("date") as { validate: (text: string) => boolean }).validate;
const TIME = /^(?:[01]\d|2[0-3]):[0-5]\d(?::(?:[0-5]\d|60)(?:[.,]\d+)?)?(?:z|[+-]\d\d(?::?\d\d)?)?$/i;

/** These formats as pydantic and zod mean them, which is looser than their RFCs. */
const FORMATS: Record<string, Format> = {
  time: TIME,
  "date-time": (text) => isDate(text.slice(0, 10)) && /^[t ]$/i.test(text.charAt(10)) && TIME.test(text.slice(11)),
  duration: /^[+-]?P(?!$)(?:\d+(?:[.,]\d+)?[YMWD])*(?:T(?:\d+(?:[.,]\d+)?[HMS])+)?$/,
  uri: (text) => URL.canParse(text),
  url: (text) => URL.canParse(text),
  "uri-reference": (text) => URL.canParse(text, "https://example.org"),
  regex: true,
  email: /^[^\s@]+@[^\s@.]+(?:\.[^\s@.]+)+$/,
};

/** Ajv's own `multipleOf` divides in binary, and so finds that 19.99 is no multiple of 0.01. */
const MULTIPLE_OF: KeywordDefinition = {
  keyword: "multipleOf",
  type: "number",
  error: { message: ({ schema }) => `must be a multiple of ${schema}` },
  errors: false,
  validate: (step: number, value: number) =>
    Number.isInteger(step) ? value % step === 0 : Number.isInteger(Number((value / step).toPrecision(15))),
};

/** Throws `usage` for a schema that is invalid, too large, or refers to another document. Nothing is fetched. */
export function compileCheck({ $schema, $async: _notJsonSchema, ...schema }: JsonSchema): SchemaCheck {
  const fits = briefly("used", () => {
    if (JSON.stringify(schema).length > MOST_SCHEMA_BYTES) throw new Error("it is larger than 256 KB");
    const ajv = new (chooseDraft($schema, schema))(AJV_OPTIONS);
    addFormats(ajv, { keywords: false });
    for (const [name, format] of Object.entries(FORMATS)) ajv.addFormat(name, format);
    const rewritten = rewriteSchema(schema);
    if (!ajv.validateSchema(rewritten)) throw new Error(describeAjvError("schema", ajv.errors![0]!));
    // Ajv refuses draft 4's `id`, which says nothing about a value.
    return ajv.removeKeyword("id").removeKeyword("multipleOf").addKeyword(MULTIPLE_OF).compile(rewritten);
  });
  return (value) => {
    if (briefly("checked", () => fits(value))) return undefined;
    // An `if` only repeats that its branch has a fault.
    return fits
      .errors!.filter(({ keyword }) => keyword !== "if")
      .slice(0, MOST_FAULTS)
      .map((error) => describeAjvError("value", error))
      .join(", ");
  };
}

/** A schema that names no draft is of the latest, unless it has the older form of a tuple. */
function chooseDraft(uri: unknown, schema: JsonSchema): typeof Ajv {
  if (typeof uri !== "string") return JSON.stringify(schema).includes('"items":[{') ? Ajv2019 : Ajv2020;
  if (/draft-0[4-7]/.test(uri)) return Ajv;
  return uri.includes("2019-09") ? Ajv2019 : Ajv2020;
}

/** Ajv's own words leave out which property is too many, and which values would do. */
function describeAjvError(subject: string, { instancePath, message, params }: ErrorObject): string {
  const detail: unknown = params.additionalProperty ?? params.allowedValues ?? params.allowedValue;
  const fault = `${subject}${instancePath} ${message}${detail === undefined ? "" : `: ${JSON.stringify(detail)}`}`;
  return truncate(fault, FAULT_LENGTH);
}

/** Runs `work` in a new context, only for the sake of its time limit. Any failure is blamed on the schema. */
function briefly<T>(verb: "used" | "checked", work: () => T, timeout = WORK_MS): T {
  const before = process.cpuUsage();
  try {
    return runInNewContext("work()", { work }, { timeout }) as T;
  } catch (cause) {
    // On a busy machine, the time may have gone to other programs.
    const starved = process.cpuUsage(before).user / 1000 < WORK_MS / 2;
    if (starved && (cause as NodeJS.ErrnoException).code === "ERR_SCRIPT_EXECUTION_TIMEOUT")
      return briefly(verb, work, timeout * 2);
    throw new CursorxError("usage", `The JSON schema cannot be ${verb}: ${messageOf(cause)}.`, { cause });
  }
}
