/** What the last turn did to files, and how it is shown and taken back. */
import { hash } from "node:crypto";
import { appendFile, chmod, mkdir, rm, rmdir, symlink } from "node:fs/promises";
import { dirname, sep } from "node:path";
import * as v from "valibot";
import type { TextPart } from "../../core/content.ts";
import { messageOf } from "../../core/errors.ts";
import { readText, replaceFile } from "../../core/files.ts";
import { type Env, isWithin } from "../../core/folders.ts";
import { shortPath } from "../../core/wording.ts";
import { keysOf } from "../../cursor/credentials.ts";
import { undoneNote } from "../../cursor/prompts.ts";
import { redact } from "../../wire/secrets.ts";
import { snapshotOf } from "./snapshot.ts";

/** Bytes are in Base64, and `null` stands for a file that was not there. */
const Entry = v.union([
  v.object({
    path: v.string(),
    /** Unset if it is not known. */
    before: v.nullish(v.object({ data: v.string(), mode: v.number(), link: v.optional(v.string()) })),
    after: v.nullish(v.object({ digest: v.string(), mode: v.number(), data: v.optional(v.string()) })),
    /** The topmost folder that was made for it. */
    madeFolder: v.optional(v.string()),
    undone: v.optional(v.boolean()),
  }),
  /** The heading of a call whose effects cannot be taken back. */
  v.object({ effect: v.string() }),
]);

const NO_EDITS = "The last turn edited no file.";

type EditEntry = v.InferOutput<typeof Entry>;
type FileEdit = Extract<EditEntry, { path: string }>;

export interface UndoReport {
  /** A sentence for each file, and for each call whose effects stand. */
  lines: string[];
  /** False if a file had to be left alone. */
  complete: boolean;
}

/**
 * A file of JSON lines, of which a later one adds to an earlier one for the same path. It grows
 * as the turn goes on, so that a kill loses nothing. Without a file it lasts as long as the process.
 */
export class EditLog {
  readonly #cwd: string;
  readonly #file: string | undefined;
  #entries: EditEntry[] = [];

  constructor(cwd: string, file?: string) {
    this.#cwd = cwd;
    this.#file = file;
  }

  async clear(): Promise<void> {
    this.#entries = [];
    if (this.#file) await rm(this.#file, { force: true });
  }

  async add(entry: EditEntry): Promise<void> {
    // The line end comes first, and so also ends a line that a kill has torn.
    if (this.#file) await appendFile(this.#file, `\n${JSON.stringify(entry)}`, { mode: 0o600 });
    else this.#entries.push(entry);
  }

  /** The edits as one unified diff without the keys in `env`, and a sentence for whatever that leaves unsaid. */
  async diff(env: Env): Promise<{ patch: string; omissions: string[] }> {
    const { files } = await this.#read();
    const unknown = files.filter(({ before }) => before === undefined);
    const omissions = unknown.map((file) => `${this.#nameOf(file)} changed too, and what it held before is not known.`);
    if (files.length === 0) omissions.push(NO_EDITS);
    if (files.some(({ undone }) => undone)) omissions.push("This turn has since been undone.");
    return { patch: redact(files.map((file) => this.#patchOf(file)).join(""), keysOf(env, {})), omissions };
  }

  async undo(): Promise<UndoReport> {
    const { files, effects } = await this.#read();
    const report: UndoReport = { lines: [], complete: true };
    // Backwards, so that a folder is empty by the time of the file that it was made for.
    for (const file of files.filter(({ undone }) => !undone).reverse()) {
      try {
        await restore(file);
        await this.add({ path: file.path, undone: true });
        report.lines.push(`${file.before ? "Restored" : "Removed"} ${this.#nameOf(file)}.`);
      } catch (error) {
        report.complete = false;
        report.lines.push(`Left ${this.#nameOf(file)} alone: ${messageOf(error)}.`);
      }
    }
    const nothing = files.length > 0 ? "The last turn's edits are already undone." : NO_EDITS;
    const lines = report.lines.length > 0 ? report.lines.reverse() : [nothing];
    return { ...report, lines: [...lines, ...effects.map((effect) => `Cannot undo the effects of: ${effect}`)] };
  }

  /** What the model must be told of an undo, if there was one. */
  async note(): Promise<TextPart | undefined> {
    const { files } = await this.#read();
    const names = (undone: boolean): string[] =>
      files.filter((file) => Boolean(file.undone) === undone).map((file) => this.#nameOf(file));
    return files.some(({ undone }) => undone) ? undoneNote(names(true), names(false)) : undefined;
  }

  async #read(): Promise<{ files: FileEdit[]; effects: string[] }> {
    const lines = ((this.#file && (await readText(this.#file))) ?? "").split("\n");
    const stored = lines.flatMap((line) => Bun.JSONL.parseChunk(line).values).filter((value) => v.is(Entry, value));
    const [files, effects] = [new Map<string, FileEdit>(), new Set<string>()];
    for (const entry of [...stored, ...this.#entries]) {
      if ("effect" in entry) effects.add(entry.effect);
      else files.set(entry.path, { ...files.get(entry.path), ...entry });
    }
    return { files: [...files.values()], effects: [...effects] };
  }

  #patchOf(file: FileEdit): string {
    const { path, before, after } = file;
    if (before === undefined) return "";
    // After a kill in the middle of the turn, only the disk has the new text.
    const written = after && (after.data === undefined ? snapshotOf(path)?.bytes : Buffer.from(after.data, "base64"));
    const oldText = before ? Buffer.from(before.data, "base64").toString() : undefined;
    return patchOf(this.#nameOf(file), oldText, written?.toString());
  }

  #nameOf({ path }: FileEdit): string {
    return shortPath(path, this.#cwd);
  }
}

/** One file's part of a unified diff. A text is `undefined` where the file does not exist. */
export function patchOf(path: string, oldText: string | undefined, newText: string | undefined): string {
  const name = path.replaceAll(sep, "/").replace(/^\//, "");
  const oldFileName = oldText === undefined ? "/dev/null" : `a/${name}`;
  const newFileName = newText === undefined ? "/dev/null" : `b/${name}`;
  if (oldText === newText) return "";
  if (oldText?.includes("\0") || newText?.includes("\0"))
    return `Binary files ${oldFileName} and ${newFileName} differ\n`;
  return Bun.diff.createPatch(oldText ?? "", newText ?? "", { oldFileName, newFileName });
}

export function digestOf(bytes: Uint8Array): string {
  return hash("sha256", bytes);
}

/** Throws the reason for leaving the file alone. */
async function restore({ path, before, after, madeFolder }: FileEdit): Promise<void> {
  if (before === undefined || after === undefined) throw new Error("what it held before is not known");
  const bytes = before && Buffer.from(before.data, "base64");
  const now = snapshotOf(path);
  const digest = now && digestOf(now.bytes);
  if (digest === (bytes && digestOf(bytes))) return;
  if (digest !== (after && after.digest)) throw new Error("it has changed since");

  if (!before || !bytes) {
    await rm(path);
    for (let folder = dirname(path); madeFolder && isWithin(madeFolder, folder); folder = dirname(folder)) {
      // One that holds anything else stays.
      await rmdir(folder).catch(() => {});
    }
    return;
  }
  await mkdir(dirname(path), { recursive: true });
  if (before.link !== undefined && !now) return symlink(before.link, path);
  const mode = now && now.mode !== after?.mode ? now.mode : before.mode;
  await replaceFile(path, bytes, mode);
  // The umask has a say in the mode of a new file.
  await chmod(path, mode);
}
