import { isUtf8 } from "node:buffer";
import { errorCodeOf, readBounded } from "../core/files.ts";
import { findExcess } from "../wire/json-limits.ts";
import { isObject, type JsonObject } from "../wire/json.ts";
import { Refusal } from "./failure.ts";

export const MAX_BODY_BYTES = 64 * 1024 * 1024;

const DECOMPRESSORS = new Map<string, "gunzipSync" | "inflateSync" | "brotliDecompressSync" | "zstdDecompressSync">([
  ["gzip", "gunzipSync"],
  ["x-gzip", "gunzipSync"],
  ["deflate", "inflateSync"],
  ["br", "brotliDecompressSync"],
  ["zstd", "zstdDecompressSync"],
]);

/** The request's body as a JSON object, within the limits on its size and shape. */
export async function readJson(request: Request): Promise<JsonObject> {
  const bytes = await decompress(await readBody(request), request.headers);
  if (!isUtf8(bytes)) throw new Refusal(400, "The request body is not UTF-8 text.");
  const text = new TextDecoder().decode(bytes);
  const excess = findExcess(text);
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

async function readBody({ body, signal }: Request): Promise<Buffer> {
  try {
    return await readBounded((body ?? []) as AsyncIterable<Uint8Array>, MAX_BODY_BYTES);
  } catch {
    throw signal.aborted ? new Refusal(400, "The client left before it had sent its request.") : bodyTooLarge();
  }
}

async function decompress(bytes: Buffer, headers: Headers): Promise<Buffer> {
  const encoding = headers.get("content-encoding")?.toLowerCase() || "identity";
  if (encoding === "identity") return bytes;
  const decompressor = DECOMPRESSORS.get(encoding);
  if (!decompressor) throw new Refusal(415, "The request's Content-Encoding must be gzip, deflate, br or zstd.");
  const zlib = await import("node:zlib");
  try {
    return zlib[decompressor](bytes, { maxOutputLength: MAX_BODY_BYTES });
  } catch (error) {
    if (errorCodeOf(error) === "ERR_BUFFER_TOO_LARGE") throw bodyTooLarge();
    throw new Refusal(400, `The request body is not valid ${encoding}, which its Content-Encoding names.`);
  }
}

function bodyTooLarge(): Refusal {
  return new Refusal(413, `The request body is over ${MAX_BODY_BYTES / 2 ** 20} MB.`);
}
