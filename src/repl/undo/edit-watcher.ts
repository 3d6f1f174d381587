/**
 * Cursor edits without asking, and its diffs are decoded text that can lack a byte-order mark, line ends or, for
 * a delete, everything. So files are read before the turn and as each call names them, and the diffs only decide
 * which reading came before the edit, or stand in where none did.
 */
import { existsSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { hexDigest } from "../../core/digest.ts";
import type { FileDiff, ToolCall, ToolKind } from "../../core/events.ts";
import { realDirectory } from "../../core/folders.ts";
import { callHeading, diffsOf } from "../../core/wording.ts";
import { REDACTED } from "../../wire/secrets.ts";
import type { EditLog } from "./edit-log.ts";
import { type Snapshot, snapshotOf, sweep } from "./snapshot.ts";

const WRITING: readonly ToolKind[] = ["edit", "write", "delete"];
/** Files that are merely read are kept only up to this much. */
const MAX_READ_BYTES = 64 * 2 ** 20;
/** What a file has held for this long when a call is announced is not that call's work. */
const SETTLED_MS = 1000;

/** `null` is a file that is not there, and `undefined` one whose content is not known. */
type FileState = Snapshot | null | undefined;
/** What is made from a diff alone has no mode. */
type Original = (Pick<Snapshot, "bytes"> & Partial<Snapshot>) | null | undefined;

interface Watched {
  /** Newest first. */
  readings: (Snapshot | null)[];
  firstDiff?: FileDiff;
  /** The latest diff, unless a command has run since, which may have changed the file as well. */
  lastDiff?: FileDiff;
  before?: Original;
  after?: FileState;
}

/** Follows one turn's calls, and writes what they change to the log. */
export class EditWatcher {
  readonly #cwd: string;
  readonly #log: EditLog;
  readonly #files = new Map<string, Watched>();
  readonly #startedAt: number;
  #readBytes = 0;
  #begun: Promise<void> | undefined;

  /** Make it before the prompt is sent. */
  constructor(cwd: string, log: EditLog, { mayWrite }: { mayWrite: boolean }) {
    this.#cwd = cwd;
    this.#log = log;
    if (mayWrite) for (const [path, snapshot] of sweep(cwd)) this.#files.set(path, { readings: [snapshot] });
    // Rounded up, since a file's times have fractions.
    this.#startedAt = Date.now() + 1;
  }

  /** This is now the session's last turn. Only the first call counts, so a correction is part of it. */
  async start(): Promise<void> {
    await (this.#begun ??= this.#log.beginTurn());
  }

  async see(call: ToolCall): Promise<void> {
    const { kind, status } = call;
    const named = typeof call.arguments.path === "string" ? this.#locate(call.arguments.path, kind) : undefined;
    if (status === "running") {
      const wanted = WRITING.includes(kind) || (kind === "read" && this.#readBytes < MAX_READ_BYTES);
      if (named && wanted) this.#read(named);
    } else if (status === "rejected") return;
    else if (call.diff) {
      for (const diff of diffsOf(call)) await this.#changed(this.#locate(diff.path, kind), diff);
    } else if (named && WRITING.includes(kind)) await this.#changed(named, undefined, call);
    else if (hasEffects(call)) {
      for (const file of this.#files.values()) file.lastDiff = undefined;
      await this.#log.add({ effect: callHeading(call, this.#cwd) });
    }
  }

  /** Adds the new texts, once for each file however often it was edited. */
  async end(): Promise<void> {
    for (const [path, { after }] of this.#files) {
      if (after) await this.#log.add({ path, after: { ...markOf(after), data: after.bytes.toBase64() } });
    }
  }

  #read(path: string): void {
    const file = this.#watched(path);
    if (file.before !== undefined) return;
    const reading = snapshotOf(path);
    if (reading === undefined) return;
    this.#readBytes += reading?.bytes.length ?? 0;
    // The oldest is the likeliest to have come before the edit, and the newest to be what the edit replaced.
    file.readings = [reading, ...file.readings.slice(-1)];
  }

  async #changed(path: string, diff: FileDiff | undefined, call?: ToolCall): Promise<void> {
    const file = this.#watched(path);
    const after = snapshotOf(path);
    // A call that failed may still have written, which only the disk can tell.
    const settled = file.readings.find((reading) => reading && this.#isSettled(reading));
    const unchanged = after
      ? after.modifiedAt < this.#startedAt || settled?.bytes.equals(after.bytes)
      : !file.readings.some(Boolean);
    if (call?.status === "failed" && (unchanged || (file.before !== undefined && !call.interrupted))) return;

    if (diff && changedBetween(file, diff, after)) await this.#log.add({ path, shared: true });
    file.lastDiff = diff;
    file.after = after;
    file.firstDiff ??= diff;
    const mark = after && markOf(after);
    if (file.before !== undefined) return this.#log.add({ path, after: mark });
    const before = (file.before = after === undefined ? undefined : this.#originalOf(file, diff));
    await this.#log.add({
      path,
      before: before && { data: before.bytes.toBase64(), mode: before.mode, link: before.link },
      after: mark,
      madeFolder: before === null ? this.#madeFolder(dirname(path)) : undefined,
    });
  }

  /** What the file held before the turn first changed it, from the best source that there is. */
  #originalOf({ readings, firstDiff, after }: Watched, latest: FileDiff | undefined): Original {
    const present = readings.filter((reading) => reading !== null);
    const oldText = firstDiff?.partial ? undefined : firstDiff?.oldText;
    const confirmed = present.find(({ bytes }) => oldText !== undefined && sameText(bytes, oldText));
    if (confirmed) return confirmed;
    if (!after && !firstDiff && present[0]) return present[0];

    // Only the disk can show that Cursor's diffs hold whole files.
    const whole = latest && (after ? sameText(after.bytes, latest.newText) : latest.deleted);
    if (whole && isExact(oldText)) {
      const bytes = after ? spelledLike(after.bytes, latest.newText, oldText) : Buffer.from(oldText);
      return { bytes, mode: (after ?? present[0])?.mode };
    }
    const untouched = present.find((reading) => this.#isSettled(reading) && !after?.bytes.equals(reading.bytes));
    if (untouched) return untouched;
    const created = firstDiff && !firstDiff.partial && firstDiff.oldText === undefined && (whole || !after);
    return created || (readings.at(-1) === null && after) ? null : undefined;
  }

  #isSettled({ modifiedAt, readAt }: Snapshot): boolean {
    return modifiedAt < Math.max(this.#startedAt, readAt - SETTLED_MS);
  }

  #madeFolder(folder: string): string | undefined {
    const bornAt = statSync(folder, { throwIfNoEntry: false })?.birthtimeMs ?? 0;
    if (folder === this.#cwd || bornAt < this.#startedAt) return undefined;
    return (dirname(folder) !== folder && this.#madeFolder(dirname(folder))) || folder;
  }

  /** One name for a file, however it is reached. An edit goes through a link, and a delete removes the link itself. */
  #locate(given: string, kind: ToolKind): string {
    const path = resolve(this.#cwd, given);
    if (kind !== "delete" && existsSync(path)) return realpathSync.native(path);
    return join(realDirectory(dirname(path)) ?? dirname(path), basename(path));
  }

  #watched(path: string): Watched {
    if (!this.#files.has(path)) this.#files.set(path, { readings: [] });
    return this.#files.get(path)!;
  }
}

/** Whether a call that names no file may have changed something all the same. */
function hasEffects({ kind, status, title, mcp }: ToolCall): boolean {
  const writes = WRITING.includes(kind) || /^generate image/i.test(title);
  return kind === "shell" || mcp !== undefined || (writes && status === "completed");
}

/** Whether this edit found something other than what the one before it left. */
function changedBetween({ lastDiff, after }: Watched, diff: FileDiff, now: FileState): boolean {
  const { oldText, newText, partial } = diff;
  if (!lastDiff || !after || !now || partial || !isExact(oldText) || !sameText(now.bytes, newText)) return false;
  return oldText !== lastDiff.newText && newText !== lastDiff.newText && !sameText(after.bytes, oldText);
}

/** Neither a key nor a byte that is not UTF-8 has been replaced in it. */
function isExact(text: string | undefined): text is string {
  return text !== undefined && !text.includes(REDACTED) && !text.includes("\ufffd");
}

function markOf({ bytes, mode }: Snapshot): { digest: string; mode: number } {
  return { digest: hexDigest(bytes), mode };
}

function sameText(bytes: Buffer, text: string): boolean {
  const plain = (spelled: string): string => spelled.replaceAll("\r\n", "\n").replace(/^\ufeff|\n$/g, "");
  return plain(bytes.toString()) === plain(text);
}

/** `oldText`, with whatever Cursor's `newText` lacks of the file that it stands for. */
function spelledLike(bytes: Buffer, newText: string, oldText: string): Buffer {
  const file = bytes.toString();
  const lacks = (pattern: RegExp): boolean => pattern.test(file) && !pattern.test(newText);
  let text = lacks(/\n$/) && !oldText.endsWith("\n") ? `${oldText}\n` : oldText;
  if (lacks(/\r\n/)) text = text.replace(/\r?\n/g, "\r\n");
  return Buffer.from(lacks(/^\ufeff/) ? `\ufeff${text}` : text);
}
