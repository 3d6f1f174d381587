/**
 * What lies at a path at one moment. Throughout this layer a path is relative to the workspace and has forward
 * slashes, or is absolute if it lies outside.
 */
import { constants, lstatSync, readFileSync, readlinkSync, realpathSync, type Stats } from "node:fs";
import { basename, dirname, join, relative, sep } from "node:path";
import * as v from "valibot";
import { errorCodeOf } from "../core/files.ts";
import { isWithin } from "../core/folders.ts";
import { decodeNames, encodeNames } from "./names.ts";

/** A state is `null` where nothing is. `id` names the blob of a file's bytes or a link's target, and `mode` includes the type. */
export const FileState = v.nullable(v.object({ id: v.string(), mode: v.number(), size: v.number() }));
export type FileState = v.InferOutput<typeof FileState>;

/** One path going from one state to another. */
export const Transition = v.object({ path: v.string(), before: FileState, after: FileState });
export type Transition = v.InferOutput<typeof Transition>;

export const MAX_FILE_BYTES = 100 * 2 ** 20;
const FOLDER_ID = "folder";

/** A state that nobody saw. Like that of a file over the limit, its id is in no store. */
export const UNKNOWN = { id: "unknown", mode: constants.S_IFREG | 0o600, size: 0 };

/** Stands for what a file was before it was moved in from a place that no snapshot holds. */
export const ELSEWHERE_ID = "elsewhere";

export const isFolder = (state: FileState): boolean => fileType(state) === constants.S_IFDIR;
export const isLink = (state: FileState): boolean => fileType(state) === constants.S_IFLNK;
export const isFile = (state: FileState): boolean => fileType(state) === constants.S_IFREG;
export const isUnknown = (state: FileState): boolean => state?.id === UNKNOWN.id;

export function isSame(one: FileState, other: FileState): boolean {
  return one?.id === other?.id && one?.mode === other?.mode;
}

/** Whether a file or a link has changed, and not just a folder. */
export function isFileChange({ before, after }: Transition): boolean {
  return !isSame(before, after) && [before, after].some((state) => state && !isFolder(state));
}

export function folderState(mode: number): FileState {
  return { id: FOLDER_ID, mode, size: 0 };
}

/** Whether the path lies in a `.git` folder, under any name that git takes for one. */
export function isInGitFolder(path: string): boolean {
  return /(^|[\\/])(\.git|git~1)([\\/]|$)/i.test(path);
}

export function workspacePath(workspace: string, absolute: string): string {
  return isWithin(workspace, absolute) ? relative(workspace, absolute).replaceAll(sep, "/") : absolute;
}

/** Gives `undefined` if nothing is there, or if the name only leads there through a link or in other capitals. */
export function statExactly(absolute: string): Stats | undefined {
  try {
    const stats = lstatSync(encodeNames(absolute));
    const real = stats.isSymbolicLink() ? join(realPath(dirname(absolute)), basename(absolute)) : realPath(absolute);
    return real === absolute ? stats : undefined;
  } catch (error) {
    if (isAbsence(error)) return undefined;
    throw error;
  }
}

/** Reads what `stats` describe. `keep` is given the bytes, and returns their id. */
export function readState(absolute: string, stats: Stats | undefined, keep: (bytes: Buffer) => string): FileState {
  if (!stats) return null;
  const { mode, size, mtimeMs } = stats;
  if (stats.isDirectory()) return folderState(mode);
  const unkept = { id: `unkept ${size} ${mtimeMs}`, mode, size };
  // To read a pipe or a device could take for ever.
  if (!stats.isSymbolicLink() && (!stats.isFile() || size > MAX_FILE_BYTES)) return unkept;
  let bytes: Buffer;
  try {
    bytes = stats.isFile() ? readFileSync(encodeNames(absolute)) : readlinkSync(encodeNames(absolute), "buffer");
  } catch (error) {
    return isAbsence(error) ? null : unkept;
  }
  return { id: keep(bytes), mode, size: bytes.length };
}

function realPath(absolute: string): string {
  return decodeNames(realpathSync.native(encodeNames(absolute), "buffer"));
}

function isAbsence(error: unknown): boolean {
  return ["ENOENT", "ENOTDIR", "ELOOP"].includes(errorCodeOf(error) as string);
}

function fileType(state: FileState): number {
  return (state?.mode ?? 0) & constants.S_IFMT;
}
