import type { ImagePart } from "../core/content.ts";
import { CursorxError, messageOf } from "../core/errors.ts";
import { readBytes } from "../core/files.ts";

const MAX_IMAGE_MB = 20;

/** The first bytes of each format that the models take, read as Latin-1. */
const SIGNATURES: Record<string, RegExp> = {
  "image/png": /^\x89PNG\r\n/,
  "image/jpeg": /^\xff\xd8\xff/,
  "image/gif": /^GIF8[79]a/,
  "image/webp": /^RIFF.{4}WEBP/s,
};

/** `undefined` when the bytes are no image. A text can begin as a GIF does, but only an image has a zero byte. */
export function asImage(bytes: Uint8Array): ImagePart | undefined {
  const head = String.fromCharCode(...bytes.subarray(0, 12));
  const mimeType = Object.keys(SIGNATURES).find((type) => SIGNATURES[type]!.test(head));
  if (!mimeType || !bytes.includes(0)) return undefined;
  return { type: "image", mimeType, data: Buffer.from(bytes).toString("base64") };
}

/** An image from its path or its bytes. */
export async function readImage(source: string | Uint8Array): Promise<ImagePart> {
  const subject = typeof source === "string" ? source : "The data";
  const bytes = typeof source === "string" ? await readAttachment(source) : source;
  if (bytes.length > MAX_IMAGE_MB * 2 ** 20) {
    throw new CursorxError("usage", `${subject} is larger than ${MAX_IMAGE_MB} MB.`);
  }
  const image = asImage(bytes);
  if (image) return image;
  throw new CursorxError("usage", `${subject} is not a PNG, JPEG, GIF or WebP image.`);
}

/** Refuses more than an image may hold. `name` is the file as the user gave it. */
export async function readAttachment(path: string, name = path): Promise<Uint8Array> {
  try {
    return await readBytes(path, MAX_IMAGE_MB * 2 ** 20);
  } catch (cause) {
    throw new CursorxError("usage", `Cannot read ${name}: ${messageOf(cause)}.`, { cause });
  }
}
