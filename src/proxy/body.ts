import { Refusal } from "./refusal.ts";

export const MAX_BODY_BYTES = 64 * 1024 * 1024;
export const MAX_DEPTH = 128;

const [QUOTE, BACKSLASH, OPEN_BRACE, CLOSE_BRACE] = [0x22, 0x5c, 0x7b, 0x7d];
/** Setting this bit turns a square bracket into the brace that faces the same way. */
const BRACE_BIT = 0x20;

/** The request's body as JSON, within the limits on its size and depth. */
export async function readJson(request: Request): Promise<unknown> {
  const text = await boundedText(request);
  if (nestsTooDeep(text)) throw new Refusal(400, `The request body is nested more than ${MAX_DEPTH} levels deep.`);
  try {
    return JSON.parse(text);
  } catch {
    // The parser's own message quotes the body, which does not belong in a log.
    throw new Refusal(400, "The request body is not valid JSON.");
  }
}

/** Looks at the text, because parsing megabytes of `[` takes gigabytes. Strings are skipped at native speed. */
export function nestsTooDeep(json: string): boolean {
  let depth = 0;
  for (let at = 0; at < json.length; at++) {
    const code = json.charCodeAt(at);
    if (code === QUOTE) at = closingQuote(json, at);
    else if ((code | BRACE_BIT) === CLOSE_BRACE) depth--;
    else if ((code | BRACE_BIT) === OPEN_BRACE && ++depth > MAX_DEPTH) return true;
  }
  return false;
}

function closingQuote(json: string, opening: number): number {
  for (let at = json.indexOf('"', opening + 1); at !== -1; at = json.indexOf('"', at + 1)) {
    let backslashes = 0;
    while (json.charCodeAt(at - backslashes - 1) === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return at;
  }
  return json.length;
}

async function boundedText(request: Request): Promise<string> {
  const declared = request.headers.get("content-length");
  if (declared !== null) {
    refuseOversize(Number(declared));
    return request.text();
  }
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of (request.body ?? []) as AsyncIterable<Uint8Array>) {
    refuseOversize((size += chunk.length));
    chunks.push(chunk);
  }
  return new TextDecoder().decode(Buffer.concat(chunks));
}

function refuseOversize(bytes: number): void {
  if (bytes > MAX_BODY_BYTES) throw new Refusal(413, `The request body is over ${MAX_BODY_BYTES / 2 ** 20} MB.`);
}
