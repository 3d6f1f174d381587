import { excessOf } from "../wire/json-limits.ts";
import { Refusal } from "./refusal.ts";

export const MAX_BODY_BYTES = 64 * 1024 * 1024;

/** The request's body as JSON, within the limits on its size and shape. */
export async function readJson(request: Request): Promise<unknown> {
  const text = await boundedText(request);
  const excess = excessOf(text);
  if (excess) throw new Refusal(400, `The request body ${excess}.`);
  try {
    return JSON.parse(text);
  } catch {
    // The parser's own message quotes the body, which does not belong in a log.
    throw new Refusal(400, "The request body is not valid JSON.");
  }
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
