/** Parsing megabytes of `[` or `{},` takes gigabytes, so JSON from outside is measured first, as text. */
export const MAX_DEPTH = 128;
export const MAX_VALUES = 2_000_000;

const QUOTE = 0x22;
const COMMA = 0x2c;
const BACKSLASH = 0x5c;
const OPEN_BRACE = 0x7b;
const CLOSE_BRACE = 0x7d;
/** Setting this bit turns a square bracket into the brace that faces the same way. */
const BRACE_BIT = 0x20;

/** The limit that `json` is beyond, worded to follow its subject. Strings are skipped at native speed. */
export function findExcess(json: string): string | undefined {
  // No valid text is too deep at this length, which spares most deltas the scan.
  if (json.length <= 2 * MAX_DEPTH) return undefined;
  let depth = 0;
  let values = 0;
  for (let at = 0; at < json.length; at++) {
    const code = json.charCodeAt(at);
    if (code === QUOTE) at = closingQuote(json, at);
    else if ((code | BRACE_BIT) === CLOSE_BRACE) depth--;
    else if (code === COMMA || (code | BRACE_BIT) === OPEN_BRACE) {
      if (code !== COMMA && ++depth > MAX_DEPTH) return `is nested more than ${MAX_DEPTH} levels deep`;
      if (++values > MAX_VALUES) return `holds more than ${MAX_VALUES / 1e6} million values`;
    }
  }
  return undefined;
}

export function closingQuote(json: string, opening: number): number {
  for (let at = json.indexOf('"', opening + 1); at !== -1; at = json.indexOf('"', at + 1)) {
    let backslashes = 0;
    while (json.charCodeAt(at - backslashes - 1) === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return at;
  }
  return json.length;
}
