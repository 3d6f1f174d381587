/** What the last turn did to files, and how it is shown and taken back. */
import { appendFile, chmod, mkdir, rm, rmdir, symlink, writeFile } from "node:fs/promises";
import { dirname, sep } from "node:path";
import * as v from "valibot";
import type { TextPart } from "../../core/content.ts";
import { hexDigest } from "../../core/digest.ts";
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
    before: v.nullish(v.object({ data: v.string(), mode: v.optional(v.number()), link: v.optional(v.string()) })),
    after: v.nullish(v.object({ digest: v.string(), mode: v.number(), data: v.optional(v.string()) })),
    /** The topmost folder that was made for it. */
    madeFolder: v.optional(v.string()),
    /** Someone else changed it between two of Cursor's edits. */
    shared: v.optional(v.boolean()),
    undone: v.optional(v.boolean()),
    earlier: v.optional(v.boolean()),
  }),
  /** The heading of a call whose effects cannot be taken back. */
  v.object({ effect: v.string(), earlier: v.optional(v.boolean()) }),
]);

type EditEntry = v.InferOutput<typeof Entry>;
type FileEdit = Extract<EditEntry, { path: string }>;

/** The last turn, or with `earlier` the latest one before it whose edits still stood. */
export interface TurnChoice {
  earlier?: boolean;
}

interface TurnEdits {
  files: FileEdit[];
  effects: string[];
}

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

  /** Keeps one turn's edits, so that asking about them does not forfeit them. */
  async beginTurn(): Promise<void> {
    const { last, earlier } = await this.#read();
    const standing = ({ files }: TurnEdits): FileEdit[] => files.filter(({ undone }) => !undone);
    const turn = [last, earlier].find((edits) => standing(edits).length > 0);
    const entries = turn ? [...standing(turn), ...turn.effects.map((effect) => ({ effect }))] : [];
    const kept = entries.map((entry) => ({ ...entry, earlier: true }));
    if (!this.#file) this.#entries = kept;
    else if (turn) await replaceFile(this.#file, kept.map(lineOf).join(""), 0o600);
    else await rm(this.#file, { force: true });
  }

  async add(entry: EditEntry): Promise<void> {
    if (this.#file) await appendFile(this.#file, lineOf(entry), { mode: 0o600 });
    else this.#entries.push(entry);
  }

  /** The edits as one unified diff without the keys in `env`, and a sentence for whatever that leaves unsaid. */
  async diff(env: Env, choice: TurnChoice = {}): Promise<{ patch: string; omissions: string[] }> {
    const { files, noEdits } = await this.#chosen(choice);
    const unknown = files.filter(({ before }) => before === undefined);
    const omissions = unknown.map((file) => `${this.#nameOf(file)} changed too, and what it held before is not known.`);
    if (files.length === 0) omissions.push(noEdits);
    if (files.some(({ undone }) => undone)) omissions.push("This turn has since been undone.");
    return { patch: redact(files.map((file) => this.#patchOf(file)).join(""), keysOf(env, {})), omissions };
  }

  async undo(choice: TurnChoice = {}): Promise<UndoReport> {
    const { files, effects, noEdits } = await this.#chosen(choice);
    const report: UndoReport = { lines: [], complete: true };
    // Backwards, so that a folder is empty by the time of the file that it was made for.
    for (const file of files.filter(({ undone }) => !undone).reverse()) {
      try {
        await restore(file);
        await this.add({ path: file.path, undone: true, earlier: file.earlier });
        const caveat = file.before && file.before.mode === undefined ? ", for you alone, as its mode is not known" : "";
        report.lines.push(`${file.before ? "Restored" : "Removed"} ${this.#nameOf(file)}${caveat}.`);
      } catch (error) {
        report.complete = false;
        report.lines.push(`Left ${this.#nameOf(file)} alone: ${messageOf(error)}.`);
      }
    }
    const nothing = files.length > 0 ? "That turn's edits are already undone." : noEdits;
    const lines = report.lines.length > 0 ? report.lines.reverse() : [nothing];
    return { ...report, lines: [...lines, ...effects.map((effect) => `Cannot undo the effects of: ${effect}`)] };
  }

  /** What the model must be told of an undo, if there was one. */
  async note(): Promise<TextPart | undefined> {
    const turns = Object.values(await this.#read());
    const files = turns.flatMap((turn) => (turn.files.some(({ undone }) => undone) ? turn.files : []));
    const names = (undone: boolean): string[] =>
      files.filter((file) => Boolean(file.undone) === undone).map((file) => this.#nameOf(file));
    return files.length > 0 ? undoneNote(names(true), names(false)) : undefined;
  }

  async #chosen(choice: TurnChoice): Promise<TurnEdits & { noEdits: string }> {
    const { last, earlier } = await this.#read();
    if (choice.earlier) return { ...earlier, noEdits: "No earlier turn's edits are kept." };
    const hint = earlier.files.some(({ undone }) => !undone) ? " Add --earlier for the latest one that did." : "";
    return { ...last, noEdits: `The last turn edited no file.${hint}` };
  }

  async #read(): Promise<Record<"last" | "earlier", TurnEdits>> {
    const lines = ((this.#file && (await readText(this.#file))) ?? "").split("\n");
    const stored = lines.flatMap((line) => Bun.JSONL.parseChunk(line).values).filter((value) => v.is(Entry, value));
    const entries = [...stored, ...this.#entries];
    return {
      last: merged(entries.filter(({ earlier }) => !earlier)),
      earlier: merged(entries.filter(({ earlier }) => earlier)),
    };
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

/** The line end comes first, and so also ends a line that a kill has torn. */
function lineOf(entry: EditEntry): string {
  return `\n${JSON.stringify(entry)}`;
}

function merged(entries: EditEntry[]): TurnEdits {
  const [files, effects] = [new Map<string, FileEdit>(), new Set<string>()];
  for (const entry of entries) {
    if ("effect" in entry) effects.add(entry.effect);
    else files.set(entry.path, { ...files.get(entry.path), ...entry });
  }
  const cameAndWent = ({ before, after }: FileEdit): boolean => before === null && after === null;
  return { files: [...files.values()].filter((file) => !cameAndWent(file)), effects: [...effects] };
}

/** One file's part of a unified diff. A text is `undefined` where the file does not exist. */
export function patchOf(path: string, oldText: string | undefined, newText: string | undefined): string {
  const name = path.replaceAll(sep, "/").replace(/^\//, "");
  const oldFileName = oldText === undefined ? "/dev/null" : `a/${name}`;
  const newFileName = newText === undefined ? "/dev/null" : `b/${name}`;
  if (oldText === newText) return "";
  if (!oldText && !newText) return `--- ${oldFileName}\n+++ ${newFileName}\n`;
  if (oldText?.includes("\0") || newText?.includes("\0"))
    return `Binary files ${oldFileName} and ${newFileName} differ\n`;
  return Bun.diff.createPatch(oldText ?? "", newText ?? "", { oldFileName, newFileName });
}

/** Throws the reason for leaving the file alone. */
async function restore({ path, before, after, madeFolder, shared }: FileEdit): Promise<void> {
  if (after === undefined) throw new Error("it is over 16 MB, or could not be read");
  if (before === undefined) throw new Error("what it held before is not known");
  const bytes = before && Buffer.from(before.data, "base64");
  const now = snapshotOf(path);
  const digest = now && hexDigest(now.bytes);
  if (digest === (bytes && hexDigest(bytes))) return;
  if (digest !== (after && after.digest)) throw new Error("it has changed since");
  if (shared) throw new Error("something else changed it between two of Cursor's edits");

  if (!before || !bytes) {
    await rm(path);
    for (let folder = dirname(path); madeFolder && isWithin(madeFolder, folder); folder = dirname(folder)) {
      // One that holds anything else stays.
      await rmdir(folder).catch(() => {});
    }
    return;
  }
  await mkdir(dirname(path), { recursive: true });
  if (before.link !== undefined && now?.link === undefined) {
    await rm(path, { force: true });
    return symlink(before.link, path);
  }
  const mode = now && now.mode !== after?.mode ? now.mode : (before.mode ?? 0o600);
  // In place, which keeps its owner and its hard links.
  await writeFile(path, bytes, { mode });
  if (mode !== now?.mode) await chmod(path, mode);
}
