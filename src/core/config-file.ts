// The package's main file hides its imports from bundlers.
import { parse, type ParseError, printParseErrorCode } from "jsonc-parser/lib/esm/main.js";

/** Parses JSON with comments and trailing commas, or nothing at all. An error quotes none of it, as it may hold a key. */
export function parseConfig(text = ""): unknown {
  const errors: ParseError[] = [];
  const value: unknown = parse(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  const [first] = errors;
  if (!first) return value === undefined ? {} : value;

  const fault = printParseErrorCode(first.error).replace(/\B[A-Z]/g, " $&");
  const lines = text.slice(0, first.offset).split("\n");
  throw new Error(`${fault.toLowerCase()} at line ${lines.length}, column ${lines.at(-1)!.length + 1}`);
}
