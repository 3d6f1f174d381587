/**
 * Reads git's index, in the format of gitformat-index(5). The only command that prints a file's times is for debugging,
 * may change, and takes several times as long.
 */
import { readFileSync, statSync } from "node:fs";
import { decodeNames, mayBeMisread } from "./names.ts";

/** As long as the file has this size and these times, it holds the blob `id`. */
export interface KnownFile {
  path: string;
  /** Unset if the blob may differ from the file's bytes. */
  id?: string;
  size: number;
  mtimeMs: number;
  ctimeMs: number;
}

const HEADER_BYTES = 12;
/** Where an entry's fields begin. */
const AT = { ctime: 0, mtime: 8, size: 36, id: 40 };
const EXTENDED_FLAG = 0x4000;

/** Throws for a version of the format that is not known. `idBytes` is the length of the repository's object ids. */
export function readIndex(file: string, idBytes: number): KnownFile[] {
  const writtenAt = statSync(file, { throwIfNoEntry: false })?.mtimeMs;
  if (writtenAt === undefined) return [];
  const index = readFileSync(file);
  const version = index.readUInt32BE(4);
  if (version < 2 || version > 4) throw new Error(`git's index is of version ${version}`);
  const readTime = (at: number): number => index.readUInt32BE(at) * 1000 + index.readUInt32BE(at + 4) / 1e6;

  const files: KnownFile[] = [];
  let name = Buffer.alloc(0);
  for (let entry = HEADER_BYTES, count = index.readUInt32BE(8); count > 0; count--) {
    const flags = entry + AT.id + idBytes;
    let start = flags + (index.readUInt16BE(flags) & EXTENDED_FLAG ? 4 : 2);
    // In version 4 a path begins with how many bytes to drop from the one before, in seven bits a byte.
    let dropped = -1;
    if (version === 4)
      do dropped = (dropped + 1) * 128 + (index[start]! & 127);
      while (index[start++]! > 127);
    const end = index.indexOf(0, start);
    if (version === 4) name = Buffer.concat([name.subarray(0, name.length - dropped), index.subarray(start, end)]);
    const mtimeMs = readTime(entry + AT.mtime);
    const path = version === 4 ? name.toString() : index.toString("utf8", start, end);
    files.push({
      path: mayBeMisread(path) ? decodeNames(version === 4 ? name : index.subarray(start, end)) : path,
      id: index.toString("hex", entry + AT.id, flags),
      size: index.readUInt32BE(entry + AT.size),
      // A file as new as the index may have changed again without showing it.
      mtimeMs: mtimeMs < writtenAt - 0.01 ? mtimeMs : NaN,
      ctimeMs: readTime(entry + AT.ctime),
    });
    // Before version 4, zeros pad an entry to a multiple of eight bytes.
    entry = version === 4 ? end + 1 : entry + ((end - entry + 8) & ~7);
  }
  return files;
}
