/**
 * On Linux a file's name is any bytes. In one that is not UTF-8, each byte above ASCII is spelled out, as in `caf�{e9}`.
 * The path is then text that can be stored and shown, and still leads to its file.
 */
import { isUtf8 } from "node:buffer";

export const SPELLED_BYTE = /\ufffd\{([89a-f][\da-f])\}/g;

/** Decodes a name, a path, or a list of paths that ends each in a zero. */
export function decodeNames(bytes: Buffer): string {
  const text = bytes.toString();
  if (!mayBeMisread(text)) return text;
  return bytes.toString("latin1").replace(/[^/\0]+/g, (name) => {
    const own = Buffer.from(name, "latin1");
    if (isUtf8(own) && !hasSpelledBytes(own.toString())) return own.toString();
    return name.replace(/[\x80-\xff]/g, (byte) => `\ufffd{${byte.charCodeAt(0).toString(16)}}`);
  });
}

/** Reverses `decodeNames`, for a system call or for git. */
export function encodeNames(text: string): string | Buffer {
  if (!hasSpelledBytes(text)) return text;
  return Buffer.concat(text.split(SPELLED_BYTE).map((piece, place) => Buffer.from(piece, place % 2 ? "hex" : "utf8")));
}

/** Whether a name that was decoded as plain UTF-8 must be read again as bytes. */
export function mayBeMisread(name: string): boolean {
  return name.includes("\ufffd");
}

export function hasSpelledBytes(path: string): boolean {
  return mayBeMisread(path) && path.search(SPELLED_BYTE) >= 0;
}
