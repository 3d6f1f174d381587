import { constants, type PathLike, readFileSync, statSync } from "node:fs";
import { type FileHandle, mkdir, open, readFile, readlink, realpath, rename, rm, writeFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "./errors.ts";

const MB = 1024 * 1024;
const CHUNK_BYTES = 64 * 1024;
const PIPE_WAIT_MS = 2000;
/** On Windows, a scanner or an editor that has a file open makes a rename over it fail for a moment. */
const RENAME_PAUSES_MS = [10, 20, 50, 100, 200, 400, 800];
const BUSY_CODES: unknown[] = ["EPERM", "EACCES", "EBUSY"];

/** The code of a system error, such as `ENOENT`. */
export function errorCodeOf(thrown: unknown): unknown {
  return thrown instanceof Error && "code" in thrown ? thrown.code : undefined;
}

/** Why a file could not be used, for a message that names the file itself. A system error loses its code and its call. */
export function describeFileError(thrown: unknown): string {
  if (errorCodeOf(thrown) === "EISDIR") return "it is a folder";
  return /^E[A-Z]+: ([^,]+),/.exec(messageOf(thrown))?.[1] ?? messageOf(thrown);
}

/** The text of one of our own files, without a byte-order mark, or `undefined` when there is no such file. */
export async function readText(path: string): Promise<string | undefined> {
  try {
    return new TextDecoder().decode(await readFile(path));
  } catch (error) {
    if (errorCodeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

/** The text of a file that the user names. The errors of this module's readers are worded to follow "Cannot read …: ". */
export async function readStrictText(path: string, maxBytes: number): Promise<string> {
  return strictText(await readBytes(path, maxBytes));
}

export function strictText(bytes: Uint8Array): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new Error("it is not UTF-8 text", { cause });
  }
}

/** For a file that the user did not name. A link to a pipe or a terminal could hold a read up for ever. */
export async function readRegularFile(path: string, maxBytes: number): Promise<Buffer> {
  // Settings are read ahead of each prompt, where trips to the thread pool would cost more than the read does.
  const stats = statSync(path);
  if (!stats.isFile()) throw new Error("it is not a regular file");
  if (stats.size > maxBytes) throw tooLarge(maxBytes);
  // A file under `/proc` states no size, and may be endless.
  return stats.size > 0 ? readFileSync(path) : readBytes(path, maxBytes);
}

/** A device or a pipe has no size to go by, so the limit holds while reading too. */
export async function readBytes(path: string, maxBytes: number): Promise<Buffer> {
  await using file = statSync(path).isFIFO() ? await openPipe(path) : await open(path);
  const { size } = await file.stat();
  if (size > maxBytes) throw tooLarge(maxBytes);
  async function* chunks(): AsyncGenerator<Uint8Array> {
    for (let room = size || CHUNK_BYTES; ; room = CHUNK_BYTES) {
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(room), 0, room, null);
      if (bytesRead === 0) return;
      yield buffer.subarray(0, bytesRead);
    }
  }
  return await readBounded(chunks(), maxBytes);
}

/** Opening a named pipe waits for a writer. If none comes, opening the other end here is what ends that wait. */
async function openPipe(path: string): Promise<FileHandle> {
  const opening = open(path);
  const file = await Promise.race([opening, sleep(PIPE_WAIT_MS, undefined, { ref: false })]);
  if (file) return file;
  await using _writer = await open(path, constants.O_WRONLY | constants.O_NONBLOCK);
  await (await opening).close();
  throw new Error("it is a pipe that nothing writes to");
}

export async function readBounded(stream: AsyncIterable<Uint8Array>, maxBytes: number): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    if (size > maxBytes) throw tooLarge(maxBytes);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks, size);
}

export async function makePrivateFolder(path: string): Promise<void> {
  await mkdir(path, { recursive: true, mode: 0o700 });
}

/** Writes a file that only the user can read, and makes its folder. */
export async function writePrivate(path: string, content: string | Uint8Array): Promise<void> {
  await makePrivateFolder(dirname(path));
  await replaceFile(path, content, 0o600);
}

/** Writes the file, or the one that it links to. A reader, or a kill, never meets half of it. */
export async function replaceFile(path: string, content: string | Uint8Array, mode: number): Promise<void> {
  const target = await linkTarget(path);
  const draft = `${target}.${crypto.randomUUID()}.tmp`;
  try {
    await writeFile(draft, content, { mode });
    await renamePatiently(draft, target);
  } catch (error) {
    await rm(draft, { force: true });
    throw error;
  }
}

/** The end of a chain of links, which need not exist yet. */
async function linkTarget(path: string): Promise<string> {
  try {
    return await realpath(path);
  } catch (error) {
    if (errorCodeOf(error) !== "ENOENT") throw error;
    const next = await readlink(path).catch(() => undefined);
    return next === undefined ? path : linkTarget(resolve(await realpath(dirname(path)), next));
  }
}

/** Renames, and waits out a program that has the file open for a moment. */
export async function renamePatiently(from: PathLike, to: PathLike): Promise<void> {
  for (const pause of RENAME_PAUSES_MS) {
    try {
      return await rename(from, to);
    } catch (error) {
      if (!BUSY_CODES.includes(errorCodeOf(error))) throw error;
      await sleep(pause);
    }
  }
  await rename(from, to);
}

function tooLarge(maxBytes: number): Error {
  return new Error(`it is larger than ${maxBytes % MB === 0 ? `${maxBytes / MB} MB` : `${maxBytes} bytes`}`);
}
