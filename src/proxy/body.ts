import { readBounded } from "../core/files.ts";
import { excessOf } from "../wire/json-limits.ts";
import { isObject, type JsonObject } from "../wire/json.ts";
import { Refusal } from "./failure.ts";

export const MAX_BODY_BYTES = 64 * 1024 * 1024;

/** The request's body as a JSON object, within the limits on its size and shape. */
export async function readJson(request: Request): Promise<JsonObject> {
  const text = await boundedText(request);
  const excess = excessOf(text);
  if (excess) throw new Refusal(400, `The request body ${excess}.`);
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    // The parser's own message quotes the body, which does not belong in a log.
    throw new Refusal(400, "The request body is not valid JSON.");
  }
  if (!isObject(json)) throw new Refusal(400, "The request body must be a JSON object.");
  return json;
}

async function boundedText({ body, signal }: Request): Promise<string> {
  try {
    return new TextDecoder().decode(await readBounded((body ?? []) as AsyncIterable<Uint8Array>, MAX_BODY_BYTES));
  } catch {
    if (signal.aborted) throw new Refusal(400, "The client left before it had sent its request.");
    throw new Refusal(413, `The request body is over ${MAX_BODY_BYTES / 2 ** 20} MB.`);
  }
}
