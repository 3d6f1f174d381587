import type { ImagePart } from "../core/content.ts";
import { CursorxError, messageOf } from "../core/errors.ts";
import { readFileSync } from "node:fs";

/** The first bytes of each format that the models take, read as Latin-1. */
const SIGNATURES: Record<string, RegExp> = {
  "image/png": /^\x89PNG\r\n/,
  "image/jpeg": /^\xff\xd8\xff/,
  "image/gif": /^GIF8[79]a/,
  "image/webp": /^RIFF.{4}WEBP/s,
};

/** `undefined` when the bytes are no image. */
export function asImage(bytes: Uint8Array): ImagePart | undefined {
  const head = String.fromCharCode(...bytes.subarray(0, 12));
  const mimeType = Object.keys(SIGNATURES).find((type) => SIGNATURES[type]!.test(head));
  return mimeType ? { type: "image", mimeType, data: bytes.toBase64() } : undefined;
}

/** An image from its path or its bytes. */
export function loadImage(source: string | Uint8Array): ImagePart {
  const image = asImage(typeof source === "string" ? readAttachment(source) : source);
  if (image) return image;
  const subject = typeof source === "string" ? source : "The data";
  throw new CursorxError("usage", `${subject} is not a PNG, JPEG, GIF or WebP image.`);
}

export function readAttachment(path: string): Uint8Array {
  try {
    return readFileSync(path);
  } catch (cause) {
    throw new CursorxError("usage", `Cannot read ${path}: ${messageOf(cause)}.`, { cause });
  }
}
