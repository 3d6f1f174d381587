import * as v from "valibot";
import { CursorxError, type ErrorCode } from "./errors.ts";
import { truncate } from "./printable.ts";
import { didYouMean } from "./suggest.ts";

/** What one setting or option must be. */
export interface OptionRule<T = unknown> {
  schema: v.GenericSchema<unknown, T>;
  /** Completes "… must be". */
  expected: string;
  /** Reads the value from text, which is all that a variable or a flag can hold. */
  fromText?: (text: string) => unknown;
}

/** Where options came from, in the words that an error needs. */
export interface OptionSource {
  code: ErrorCode;
  /** Names an option as the subject of a sentence. */
  subject(name: string): string;
  /** The sentence for a name that has no rule. */
  unknown(name: string): string;
  /** Whether an error may repeat the option's bad value. Without this it never does, as a value may be a key. */
  mayQuote?(name: string): boolean;
}

const QUOTE_LENGTH = 120;

export const TEXT = v.pipe(v.string(), v.trim(), v.nonEmpty());

export const ON_OR_OFF: OptionRule<boolean> = {
  schema: v.boolean(),
  expected: "true or false",
  fromText: (text) => (/^(true|1)$/i.test(text) ? true : /^(false|0)$/i.test(text) ? false : text),
};

export function oneOf<const T extends string>(values: readonly T[]): OptionRule<T> {
  return { schema: v.picklist(values), expected: `one of ${values.join(", ")}` };
}

/** Returns the options that have a value, as their schemas give them. Throws for an unknown name or a bad value. */
export function validateOptions(
  given: object,
  rules: Record<string, OptionRule>,
  source: OptionSource,
): Record<string, unknown> {
  const valid: Record<string, unknown> = {};
  for (const [name, value] of Object.entries(given)) {
    if (!Object.hasOwn(rules, name)) {
      throw new CursorxError(source.code, source.unknown(name), { hint: didYouMean(name, Object.keys(rules)) });
    }
    if (value === undefined) continue;
    const { schema, expected } = rules[name]!;
    const result = v.safeParse(schema, value);
    if (!result.success) {
      const quote = source.mayQuote?.(name) ? `, not ${truncate(JSON.stringify(value), QUOTE_LENGTH)}` : "";
      throw new CursorxError(source.code, `${source.subject(name)} must be ${expected}${quote}.`);
    }
    valid[name] = result.output;
  }
  return valid;
}
