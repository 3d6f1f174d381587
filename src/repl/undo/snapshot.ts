import { type Dirent, lstatSync, readdirSync, readFileSync, readlinkSync, statSync } from "node:fs";
import { join } from "node:path";

/** A file as it was at one moment. */
export interface Snapshot {
  bytes: Buffer;
  mode: number;
  modifiedAt: number;
  readAt: number;
  /** What it points to, if it is a link. */
  link?: string;
}

const MAX_FILE_BYTES = 16 * 2 ** 20;
const SWEEP = { entries: 1000, smallBytes: 2 ** 20, totalBytes: 16 * 2 ** 20 };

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
    const { mode, mtimeMs } = stats;
    return { bytes: readFileSync(path), mode: mode & 0o7777, modifiedAt: mtimeMs, readAt: Date.now(), link };
  } catch {
    // Such a file is named as one that cannot be restored.
    return undefined;
  }
}

/** The files nearest the top of a workspace, as many as can be read without a delay that one would notice. */
export function sweep(workspace: string): Map<string, Snapshot> {
  const paths = nearestFiles(workspace);
  const snapshots = new Map<string, Snapshot>();
  let room = SWEEP.totalBytes;
  // The small ones first, so that a large one does not crowd them out.
  for (const limit of [SWEEP.smallBytes, Infinity]) {
    for (const path of paths) {
      const snapshot = !snapshots.has(path) && snapshotOf(path, Math.min(limit, room));
      if (!snapshot) continue;
      room -= snapshot.bytes.length;
      snapshots.set(path, snapshot);
    }
  }
  return snapshots;
}

function nearestFiles(workspace: string): string[] {
  const [folders, files] = [[workspace], [] as string[]];
  for (const folder of folders) {
    for (const entry of entriesOf(folder)) {
      if (folders.length + files.length > SWEEP.entries) return files;
      if (entry.name === ".git" || entry.name === "node_modules") continue;
      (entry.isDirectory() ? folders : files).push(join(folder, entry.name));
    }
  }
  return files;
}

function entriesOf(folder: string): Dirent[] {
  try {
    return readdirSync(folder, { withFileTypes: true });
  } catch {
    // What we cannot list, Cursor is unlikely to change.
    return [];
  }
}
