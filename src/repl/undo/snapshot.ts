import { type Dirent, lstatSync, readdirSync, readFileSync, readlinkSync, statSync } from "node:fs";
import { join } from "node:path";

/** A file as it was at one moment. */
export interface Snapshot {
  bytes: Buffer;
  mode: number;
  modifiedAt: number;
  /** What it points to, if it is a link. */
  link?: string;
}

const MAX_FILE_BYTES = 16 * 2 ** 20;
const SWEEP = { entries: 1000, fileBytes: 2 ** 20, totalBytes: 16 * 2 ** 20 };

/**
 * `null` if there is no such file, and `undefined` if it is too large or cannot be read.
 * It blocks, since Cursor is about to change the file and does not wait.
 */
export function snapshotOf(path: string, maxBytes = MAX_FILE_BYTES): Snapshot | null | undefined {
  try {
    const entry = lstatSync(path, { throwIfNoEntry: false });
    if (!entry) return null;
    const link = entry.isSymbolicLink() ? readlinkSync(path) : undefined;
    const stats = link === undefined ? entry : statSync(path);
    if (!stats.isFile() || stats.size > maxBytes) return undefined;
    return { bytes: readFileSync(path), mode: stats.mode & 0o7777, modifiedAt: stats.mtimeMs, link };
  } catch {
    // Such a file is named as one that cannot be restored.
    return undefined;
  }
}

/** The files nearest the top of a workspace, as many as can be read without a delay that one would notice. */
export function* sweep(workspace: string): Generator<[string, Snapshot]> {
  let { entries, totalBytes } = SWEEP;
  const folders = [workspace];
  for (const folder of folders) {
    for (const entry of entriesOf(folder)) {
      if (entries-- === 0) return;
      const path = join(folder, entry.name);
      if (entry.isDirectory() && entry.name !== ".git" && entry.name !== "node_modules") folders.push(path);
      const snapshot = !entry.isDirectory() && snapshotOf(path, Math.min(SWEEP.fileBytes, totalBytes));
      if (!snapshot) continue;
      totalBytes -= snapshot.bytes.length;
      yield [path, snapshot];
    }
  }
}

function entriesOf(folder: string): Dirent[] {
  try {
    return readdirSync(folder, { withFileTypes: true });
  } catch {
    // What we cannot list, Cursor is unlikely to change.
    return [];
  }
}
