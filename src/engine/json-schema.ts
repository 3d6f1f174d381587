/** JSON Schema, for schemas that anyone may have written. It is loaded only when one is used. */
import { runInNewContext } from "node:vm";
import { Ajv } from "ajv";
import { Ajv2019 } from "ajv/dist/2019.js";
import { Ajv2020 } from "ajv/dist/2020.js";
import { CursorxError, messageOf } from "../core/errors.ts";

export type JsonSchema = Record<string, unknown>;

/** Says how a value departs from the schema, or gives `undefined` if it fits. */
export type SchemaCheck = (value: unknown) => string | undefined;

const MOST_SCHEMA_BYTES = 256 * 1024;
/** A few bytes of `pattern` or `$ref` can ask for years of work, and nothing else is served meanwhile. */
const WORK_MS = 1000;
const MOST_FAULTS = 10;

/** Throws `usage` for a schema that is invalid, too large, or refers to another document. Nothing is fetched. */
export function compileSchema({ $schema, $async: _notJsonSchema, ...schema }: JsonSchema): SchemaCheck {
  try {
    if (JSON.stringify(schema).length > MOST_SCHEMA_BYTES) throw new Error("it is larger than 256 KB");
    const ajv = new (dialectOf(String($schema)))({
      strict: false,
      allErrors: true,
      ownProperties: true,
      validateFormats: false,
      logger: false,
      inlineRefs: false,
      // Patterns are often written for engines that allow any escape, such as `\-`, which the `u` flag refuses.
      unicodeRegExp: /\\\\[pPu]\{/.test(JSON.stringify(schema)),
      code: { optimize: false },
    });
    const fits = briefly(() => ajv.compile(schema));
    return (value) => {
      try {
        if (briefly(() => fits(value))) return undefined;
      } catch (cause) {
        throw new CursorxError("usage", `The JSON schema cannot be checked: ${messageOf(cause)}.`, { cause });
      }
      return ajv.errorsText(fits.errors?.slice(0, MOST_FAULTS), { dataVar: "value" });
    };
  } catch (cause) {
    throw new CursorxError("usage", `The JSON schema cannot be used: ${messageOf(cause)}.`, { cause });
  }
}

function dialectOf(uri: string): typeof Ajv {
  if (/draft-0[4-7]/.test(uri)) return Ajv;
  return uri.includes("2019-09") ? Ajv2019 : Ajv2020;
}

/** The context is there only for its time limit. */
function briefly<T>(work: () => T): T {
  return runInNewContext("work()", { work }, { timeout: WORK_MS }) as T;
}
