/** Follows one turn, and notes its calls and what happens to files. The notes are on disk at once, for after a kill. */
import { appendFileSync, existsSync, realpathSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import * as v from "valibot";
import type { FileDiff, ToolCall, ToolKind } from "../core/events.ts";
import { readText, replaceFile } from "../core/files.ts";
import { isWithin, listAncestry, realDirectory } from "../core/folders.ts";
import { truncate } from "../core/printable.ts";
import { callHeading, listDiffs } from "../core/wording.ts";
import { folderState, isLink, isUnknown, statExactly, Transition, workspacePath } from "./file-state.ts";
import { type Claim, now, type ReportedEdit, type Sighting, type WritingCall } from "./sightings.ts";
import { type SavedSnapshot, Snapshot, type SnapshotLimits } from "./snapshot.ts";
import { FileStep, findSteps } from "./steps.ts";
import type { SnapshotStore } from "./store.ts";

export const RecordedTurn = v.object({
  /** Its place in the conversation, from 1. */
  number: v.number(),
  steps: v.array(FileStep),
  /** The headings of the calls that may have done more than change files. */
  commands: v.array(v.string()),
  /** Files may have changed that are in no step. */
  incomplete: v.optional(v.boolean()),
  /** Set on an `apply`, which is numbered between two turns: the worktree's change behind each step. */
  applies: v.optional(v.array(Transition)),
});
export type RecordedTurn = v.InferOutput<typeof RecordedTurn>;

/** Where one session's turns are recorded. */
export interface RecordingPlace {
  store: SnapshotStore;
  workspace: string;
  /** The history's name in the store. */
  name: string;
  limits?: Partial<SnapshotLimits>;
}

/** A line of the `.turn` file. A later one for the same call replaces the earlier. */
type Note = { turn: number } | { sighting: Sighting } | { call: WritingCall } | { refused: string };

const EDITING: readonly ToolKind[] = ["edit", "write", "delete"];
const HARMLESS: readonly ToolKind[] = ["read", "grep", "glob", "ls", "todo", "fetch", "search", "plan", "question"];
const HEADING_LENGTH = 100;
/** The end of a call that has not been seen to end. JSON has no infinity. */
const OPEN = Number.MAX_SAFE_INTEGER;
const TICK_MS = 25;
/** How long an event may be under way while this process is idle. */
const TRANSIT_MS = 100;
/** Between calls the workspace is scanned now and then, so that a save is not mixed up with the next command's work. */
const PAUSE = { leastMs: 200, timesTheScan: 30 };

function canWrite({ kind, status }: ToolCall): boolean {
  return status !== "rejected" && !HARMLESS.includes(kind);
}

export class TurnRecorder {
  /** Set while the caller waits for Cursor's next event, and so is not behind it. */
  listening = false;
  /** Why the workspace as a whole is not followed. Cursor's own edits still are, as far as the store works. */
  fault: unknown;
  readonly #place: RecordingPlace;
  readonly #snapshot: Snapshot;
  readonly #sightings: Sighting[] = [];
  readonly #calls = new Map<string, WritingCall>();
  readonly #running = new Set<string>();
  readonly #commands = new Set<string>();
  #number: number;
  #namesAllFiles = true;
  #beganAt = 0;
  /** Every event that Cursor had sent by this time has been seen. */
  #caughtUpAt = 0;
  /** When the last tick was, if no event has come and no call has run since. */
  #quietTick: number | undefined;
  #ticker: NodeJS.Timeout | undefined;
  #scans: Promise<void> = Promise.resolve();
  #scanIsDue = false;
  #pauseMs = PAUSE.leastMs;
  #nextScanAt = 0;
  /** How many of the sightings have their bytes in the store. */
  #adopted = 0;
  #missedCall = false;

  constructor(place: RecordingPlace, number: number) {
    this.#place = place;
    this.#number = number;
    const { store, workspace, limits } = place;
    this.#snapshot = new Snapshot(store, workspace, { onSighting: (sighting) => this.#note({ sighting }), limits });
  }

  /** The turn that a kill left unfinished, if there is one. What has changed since its last note may be its work. */
  static async recover(place: RecordingPlace): Promise<RecordedTurn | undefined> {
    const recorder = new TurnRecorder(place, 0);
    for (const note of await readJsonLines<Note>(recorder.#file("turn"))) recorder.#take(note);
    if (recorder.#number === 0) return undefined;
    const recoveredAt = now();
    await recorder.#tolerate(async () => {
      const saved = JSON.parse((await readText(recorder.#file("start"))) ?? "") as SavedSnapshot;
      await recorder.#snapshot.resume(saved, recorder.#sightings);
    });
    return recorder.#conclude(recoveredAt);
  }

  /** Takes the first snapshot. It never rejects, but sets `fault`. */
  async start(signal?: AbortSignal): Promise<void> {
    await this.#tolerate(async () => {
      writeFileSync(this.#file("turn"), JSON.stringify({ turn: this.#number }), { mode: 0o600 });
      await this.#snapshot.take(signal);
      await replaceFile(this.#file("start"), JSON.stringify(this.#snapshot.saved), 0o600);
    });
  }

  /** Call it just before the prompt is sent. Unless Cursor `namesAllFiles`, an edit may change others too. */
  begin({ namesAllFiles }: { namesAllFiles: boolean }): void {
    this.#namesAllFiles = namesAllFiles;
    this.#beganAt = this.#caughtUpAt = now();
    this.#nextScanAt = this.#beganAt + this.#pauseMs;
    this.#ticker = setInterval(() => this.#tick(), TICK_MS).unref();
  }

  /** Takes in a call's latest state. It blocks while it reads the files that are named, since Cursor does not wait. */
  see(call: ToolCall): void {
    this.#quietTick = undefined;
    if (call.status === "running") this.#running.add(call.id);
    else this.#running.delete(call.id);
    try {
      if (canWrite(call)) this.#seeWriting(call);
      else if (this.#calls.has(call.id)) this.#note({ refused: call.id });
      else if (call.kind === "read" && call.status === "running") this.#seeReading(call);
    } catch (error) {
      this.#missedCall = true;
      this.#fail(error);
    }
  }

  /** Takes the last snapshot, and gives the turn unless it made no call that can write. */
  async finish(): Promise<RecordedTurn | undefined> {
    clearInterval(this.#ticker);
    if (this.#calls.size > 0) this.#scanSoon();
    await this.#scans;
    return this.#calls.size > 0 || this.#missedCall ? this.#conclude() : undefined;
  }

  #seeWriting(call: ToolCall): void {
    const { id, kind, status } = call;
    const known = this.#calls.get(id);
    const from = known?.from ?? Math.max(this.#caughtUpAt - TRANSIT_MS, this.#beganAt);
    const named = EDITING.includes(kind) ? this.#locateNamed(call) : undefined;
    const diffs = listDiffs(call);
    const isEdit = named !== undefined || diffs.length > 0;
    const heading = truncate(callHeading(call, this.#place.workspace).replace(/\s+/g, " "), HEADING_LENGTH);
    const isCommand = !isEdit || (kind !== "delete" && (!this.#namesAllFiles || diffs.length === 0));
    const noted = { id, heading, from, isCommand };

    if (status === "running") {
      if (named) this.#snapshot.look(named);
      if (named) this.#claim(named, from, now() + 1000);
      const began = named || !known ? now() : known.began;
      this.#note({ call: { ...noted, began, to: OPEN, edits: [] } });
      if (!known && !EDITING.includes(kind)) this.#scanSoon();
      return;
    }
    const began = known?.began ?? now();
    const unsaid = named ? [{ path: named, ...(kind === "delete" && status === "completed" && { after: null }) }] : [];
    const reported = diffs.length > 0 ? diffs.map((diff) => this.#reportEdit(diff)) : unsaid;
    const edits = [...new Map(reported.map((edit) => [edit.path, edit])).values()];
    for (const { path } of edits) {
      this.#noteNewFolders(path);
      this.#snapshot.look(path, { always: true });
      this.#claim(path, from, now());
    }
    this.#note({ call: { ...noted, began, to: now(), edits } });
    if (kind === "shell" || call.mcp) this.#commands.add(heading);
    this.#pauseMs = PAUSE.leastMs;
    this.#scanSoon();
  }

  /** Cursor mostly reads a file before it changes it, which is the chance to see one that no snapshot holds. */
  #seeReading(call: ToolCall): void {
    const path = this.#locateNamed(call);
    if (path && isWithin(this.#place.workspace, path) && isUnknown(this.#snapshot.stateAt(path))) {
      this.#snapshot.look(path);
    }
  }

  #reportEdit({ path, oldText, newText, deleted, partial }: FileDiff): ReportedEdit {
    const keep = (text: string): string => this.#place.store.put(Buffer.from(text));
    const located = this.#locate(path, deleted);
    if (partial) return { path: located, ...(deleted && { after: null }) };
    const before = oldText === undefined ? null : keep(oldText);
    return { path: located, before, after: deleted ? null : keep(newText) };
  }

  #locateNamed({ kind, arguments: { path } }: ToolCall): string | undefined {
    return typeof path === "string" && path ? this.#locate(path, kind === "delete") : undefined;
  }

  /** One name for a file, however it is reached. An edit goes through a link, and a delete removes the link itself. */
  #locate(given: string, isDelete = false): string {
    const { workspace, store } = this.#place;
    const named = resolve(workspace, given);
    const absolute = join(realDirectory(dirname(named)) ?? dirname(named), basename(named));
    const path = workspacePath(workspace, absolute);
    if (isDelete) return path;
    // A later call may have removed the link already, so the disk is asked only if no earlier one could have.
    const first = this.#sightings.find((each) => each.path === path)?.before ?? this.#snapshot.stateAt(path);
    const mayBeGone = [...this.#calls.values()].some(
      (call) => call.to !== OPEN && (call.isCommand || call.edits.some((edit) => edit.path === path)),
    );
    const target = isLink(first) && !mayBeGone ? store.read(first!.id)?.toString() : undefined;
    const through = resolve(dirname(absolute), target ?? absolute);
    return workspacePath(workspace, existsSync(through) ? realpathSync.native(through) : through);
  }

  /** Notes the folders that an edit has made, which a scan skips if they are ignored. Outside the snapshot, their age tells. */
  #noteNewFolders(file: string): void {
    const { workspace } = this.#place;
    for (const folder of listAncestry(dirname(resolve(workspace, file)))) {
      const path = workspacePath(workspace, folder);
      const known = this.#snapshot.stateAt(path);
      const stats = statExactly(folder);
      if (!path || !stats?.isDirectory()) return;
      if (known && !(isUnknown(known) && stats.birthtimeMs > this.#beganAt)) return;
      const at = now();
      this.#note({ sighting: { path, before: null, after: folderState(stats.mode), from: this.#beganAt, to: at, at } });
    }
  }

  /** Tells other sessions that this change is not the work of a command of theirs. */
  #claim(path: string, from: number, to: number): void {
    const claim: Claim = { session: this.#place.name, path, from, to };
    appendLine(this.#place.store.path("edits.jsonl"), claim);
  }

  /**
   * Two quiet ticks in a row show that no event was waiting at the first. A tick during a call does not count, since
   * a save of the session can hold up the event that ends the call.
   */
  #tick(): void {
    const isQuiet = this.listening && this.#running.size === 0;
    if (isQuiet) this.#caughtUpAt = this.#quietTick ?? this.#caughtUpAt;
    this.#quietTick = isQuiet ? now() : undefined;
    if (isQuiet && now() > this.#nextScanAt) this.#scanSoon();
  }

  /** Queues a scan, even behind one that is under way, since that one may already have passed the changed file. */
  #scanSoon(): void {
    if (this.#scanIsDue) return;
    this.#scanIsDue = true;
    this.#nextScanAt = Infinity;
    this.#scans = this.#scans.then(async () => {
      this.#scanIsDue = false;
      const began = now();
      const seen = this.#sightings.length;
      if (!this.fault) await this.#tolerate(() => this.#snapshot.scan());
      await this.#tolerate(() => this.#adopt());
      // A log that never stops growing must not be copied five times a second.
      if (this.#sightings.length > seen) this.#pauseMs *= 2;
      this.#nextScanAt = now() + Math.max(this.#pauseMs, (now() - began) * PAUSE.timesTheScan);
    });
  }

  async #adopt(): Promise<void> {
    const fresh = this.#sightings.slice(this.#adopted);
    await this.#place.store.adopt(fresh.flatMap(({ before, after }) => [before, after]));
    this.#adopted += fresh.length;
  }

  async #conclude(recoveredAt?: number): Promise<RecordedTurn> {
    const { store, name } = this.#place;
    await this.#tolerate(() => this.#adopt());
    const calls = [...this.#calls.values()];
    const claims = (await readJsonLines<Claim>(store.path("edits.jsonl"))).filter(({ session }) => session !== name);
    const steps = findSteps(store, { sightings: this.#sightings, calls, claims, recoveredAt });
    const mayHaveMissed = recoveredAt !== undefined || this.#missedCall || calls.some(({ isCommand }) => isCommand);
    const incomplete = this.fault !== undefined && mayHaveMissed;
    return { number: this.#number, steps, commands: [...this.#commands], ...(incomplete && { incomplete }) };
  }

  #note(note: Note): void {
    this.#take(note);
    appendLine(this.#file("turn"), note);
  }

  #take(note: Note): void {
    if ("turn" in note) this.#number = note.turn;
    else if ("sighting" in note) this.#sightings.push(note.sighting);
    else if ("call" in note) this.#calls.set(note.call.id, note.call);
    else this.#calls.delete(note.refused);
  }

  async #tolerate(work: () => Promise<void>): Promise<void> {
    await work().catch((error: unknown) => this.#fail(error));
  }

  #fail(error: unknown): void {
    this.fault ??= error;
    this.#snapshot.abandon();
  }

  #file(ending: "turn" | "start"): string {
    return this.#place.store.historyFile(this.#place.name, ending);
  }
}

/** Writes the line end first, so that a line which a kill has torn does not spoil the next. */
function appendLine(file: string, value: unknown): void {
  appendFileSync(file, `\n${JSON.stringify(value)}`, { mode: 0o600 });
}

export async function readJsonLines<Line>(file: string): Promise<Line[]> {
  return ((await readText(file)) ?? "").split("\n").flatMap((line) => {
    try {
      return [JSON.parse(line) as Line];
    } catch {
      // A kill or a full disk has torn the line.
      return [];
    }
  });
}
