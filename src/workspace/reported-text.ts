/** Cursor's diffs are decoded text. They can lack a byte-order mark, line ends, keys and bytes that are not UTF-8. */
import { isUtf8 } from "node:buffer";
import { REDACTED } from "../wire/secrets.ts";

const BOM = Buffer.from("\ufeff");

/** Whether Cursor could have reported these bytes as this text. */
export function readsAs(bytes: Buffer, text: Buffer): boolean {
  if (bytes.equals(text)) return true;
  // In another encoding, only the ASCII can be compared.
  const foreign = isUtf8(bytes) ? /^\ufeff/ : /[^\0-\x7f]/g;
  const split = (data: Buffer): string[] =>
    data
      .toString()
      .replace(foreign, "")
      .replace(/\r?\n$/, "")
      .split(/\r?\n/);
  const real = split(bytes);
  const reported = split(text);
  return real.length === reported.length && real.every((line, place) => lineReadsAs(line, reported[place]!));
}

/**
 * The bytes behind a text that nobody saw on disk, with each line spelled as in other versions of the file, of which
 * the first is the closest. Gives `undefined` where bytes would have to be made up.
 */
export function respell(text: Buffer, versions: Buffer[]): Buffer | undefined {
  const spellings = new Map<string, Buffer>();
  for (const line of versions.toReversed().flatMap(splitLines)) {
    for (const encoding of ["latin1", "utf8"] as const) spellings.set(line.toString(encoding), line);
  }
  const [closest = text] = versions;
  const lineEnd = Buffer.from(closest.includes("\r\n") && !text.includes("\r\n") ? "\r\n" : "\n");
  const pieces: Buffer[] = [closest, text].some(hasBom) ? [BOM] : [];
  const reported = text.toString().replace(/^\ufeff/, "");
  for (const [place, whole] of reported.split("\n").entries()) {
    const line = whole.replace(/\r$/, "");
    const hidesKey = line.includes(REDACTED) && !spellings.has(line);
    const key = hidesKey ? [...spellings.keys()].find((real) => lineReadsAs(real, line)) : line;
    if (key === undefined || (versions.length === 0 && line.includes("\ufffd"))) return undefined;
    if (place > 0) pieces.push(lineEnd);
    pieces.push(spellings.get(key) ?? Buffer.from(line), Buffer.from(whole.slice(line.length)));
  }
  return Buffer.concat(pieces);
}

function lineReadsAs(real: string, reported: string): boolean {
  if (!reported.includes(REDACTED)) return real === reported;
  const pieces = reported.split(REDACTED);
  return real.startsWith(pieces[0]!) && real.endsWith(pieces.at(-1)!);
}

function splitLines(bytes: Buffer): Buffer[] {
  const lines = bytes.toString("latin1", hasBom(bytes) ? BOM.length : 0).split(/\r?\n/);
  return lines.map((line) => Buffer.from(line, "latin1"));
}

function hasBom(bytes: Buffer): boolean {
  return bytes.subarray(0, BOM.length).equals(BOM);
}
