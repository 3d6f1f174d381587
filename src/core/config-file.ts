// The package's main file hides its imports from bundlers.
import { parse, type ParseError, printParseErrorCode, visit } from "jsonc-parser/lib/esm/main.js";
import { errorCodeOf, readRegularFile, strictText } from "./files.ts";

export const MAX_CONFIG_BYTES = 4 * 1024 * 1024;

/** What the file holds, or `undefined` if there is none. A key in `single` may not be repeated, which would hide its first value. */
export async function readConfigFile(file: string, single: readonly string[] = []): Promise<unknown> {
  try {
    const text = strictText(await readRegularFile(file, MAX_CONFIG_BYTES));
    const config = parseConfig(text);
    if (single.length > 0) refuseRepeats(text, single);
    return config;
  } catch (error) {
    if (errorCodeOf(error) === "ENOENT" || errorCodeOf(error) === "ENOTDIR") return undefined;
    throw error;
  }
}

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

function refuseRepeats(text: string, names: readonly string[]): void {
  const seen = new Set<string>();
  visit(text, {
    onObjectProperty(name, _offset, _length, line, _column, parents) {
      if (!names.includes(name)) return;
      const path = JSON.stringify([...parents(), name]);
      if (seen.has(path)) throw new Error(`it has the key "${name}" a second time at line ${line + 1}`);
      seen.add(path);
    },
  });
}
