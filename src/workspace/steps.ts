/**
 * Works out who changed what in a turn. A sighting may come too late, and show the work of several calls at once.
 * So each file is traced through Cursor's edits of it, whose texts fill in the states that nobody saw. What is left
 * between them changed while a command ran, or else is the user's and in no step.
 */
import * as v from "valibot";
import { type FileState, isFile, isFolder, isLink, isSame, isUnknown, Transition, UNKNOWN } from "./file-state.ts";
import { readsAs, respell } from "./reported-text.ts";
import { type Claim, overlap, type ReportedEdit, type Sighting, type Span, type WritingCall } from "./sightings.ts";
import type { SnapshotStore } from "./store.ts";

export const FileStep = v.object({
  ...Transition.entries,
  /** Unset for one of Cursor's edits. Any other step may be the user's too, and this says when it was: "while X ran". */
  during: v.optional(v.string()),
  /** Whether the model believes it to be undone. After a turn that failed, it may or may not. */
  heard: v.optional(v.picklist(["maybe", "surely"])),
});
export type FileStep = v.InferOutput<typeof FileStep>;

export interface TurnNotes {
  sightings: Sighting[];
  calls: WritingCall[];
  /** The edits that other sessions made meanwhile. */
  claims: Claim[];
  /** For a turn that never ended: when the sightings began that were taken afterwards. */
  recoveredAt?: number;
}

type Edit = ReportedEdit & Pick<WritingCall, "from" | "to" | "began">;
type TimedStep = FileStep & { time: number };

const NEW_FILE_MODE = UNKNOWN.mode | 0o644;
const NAMED_COMMANDS = 3;

/** The steps of a turn, oldest first. */
export function findSteps(store: SnapshotStore, notes: TurnNotes): FileStep[] {
  const edits = notes.calls.flatMap(({ edits: named, from, to, began }) =>
    named.map((edit) => ({ ...edit, from, to, began })),
  );
  edits.sort((a, b) => a.to - b.to);
  const editsByPath = Map.groupBy(edits, ({ path }) => path);
  const steps = [...Map.groupBy(notes.sightings, ({ path }) => path)].flatMap(([path, sightings]) =>
    new FileTrace(store, notes, sightings).follow(editsByPath.get(path) ?? []),
  );
  return steps.sort((a, b) => a.time - b.time).map(({ time: _time, ...step }) => step);
}

/** One file's way through a turn. */
class FileTrace {
  readonly #path: string;
  readonly #steps: TimedStep[] = [];
  /** Every state that is known, so that one text always stands for the same bytes. */
  readonly #known: FileState[];
  /** The sightings that the trace has not reached. */
  readonly #ahead: Sighting[];
  #state: FileState;
  #lastEdit: Edit | undefined;

  constructor(
    private readonly store: SnapshotStore,
    private readonly notes: TurnNotes,
    sightings: Sighting[],
  ) {
    this.#path = sightings[0]!.path;
    this.#state = sightings[0]!.before;
    this.#known = [this.#state, ...sightings.map(({ after }) => after)];
    this.#ahead = [...sightings];
  }

  follow(edits: Edit[]): TimedStep[] {
    edits.forEach((edit, place) => this.#edit(edit, edits[place + 1]));
    this.#pass(this.#ahead.length);
    const steps = this.#steps;
    const cameAndWent = steps.every(({ before }, place) => isSame(before, steps.at(place - 1)!.after));
    return cameAndWent ? [] : steps;
  }

  /** Places an edit among the sightings. One is taken as each edit ends, so the edit lies before that one at the latest. */
  #edit(reported: Edit, next: Edit | undefined): void {
    const upToEnd = (): Sighting[] => this.#ahead.filter(({ at }) => at < reported.to);
    const mayBeEarly = reported.after === undefined ? upToEnd() : upToEnd().slice(0, -1);
    this.#pass(mayBeEarly.findLastIndex(({ to }) => to < reported.from) + 1, reported);
    const seen = upToEnd();
    if (seen.length === 0) return;

    const edit = this.#correctTexts(reported, seen, next);
    const told = edit.after;
    const end = told === undefined ? seen.length - 1 : seen.findIndex(({ after }) => this.#fits(after, told));
    // The trace's own state, and those that were seen before the edit's result.
    const earlier = [this.#state, ...seen.slice(0, end).map(({ after }) => after)];
    const start = this.#findStart(edit, earlier, seen, end);
    const result = seen.at(end)!.after;

    this.#pass(start < 0 ? Math.max(end, 0) : start, edit);
    if (start < 0) {
      const span = { from: Math.min(this.#ahead[0]!.from, edit.from), to: edit.to };
      const before = this.#restate(edit.before!, [this.#state, result]);
      // A file that Cursor calls new, with no command to have removed it, was overwritten.
      if (before || isUnknown(this.#state) || this.#blame(span, edit)) this.#drift(before, span, edit);
    }
    const after = end < 0 ? this.#restate(told!, [result, this.#state]) : result;
    if (end >= 0) this.#ahead.splice(0, this.#ahead.indexOf(seen[end]!) + 1);
    this.#step(after, undefined, edit.began);
    this.#lastEdit = edit;
  }

  /** Which of the `earlier` states the edit began from, or -1 for one that only its text gives. */
  #findStart(edit: Edit, earlier: FileState[], seen: Sighting[], end: number): number {
    const { before } = edit;
    if (before !== undefined) return earlier.findLastIndex((state) => this.#fits(state, before));
    if (edit.after === null) return end < 0 ? 0 : earlier.length - 1;
    // The file as the call named it, unless that already shows the write, whole or in part.
    const named = seen.filter(({ at }) => at < edit.began).length;
    const atStart = earlier[named];
    const atEnd = seen.at(end)!.after;
    if (atStart === undefined || isSame(atStart, atEnd)) return 0;
    if (atStart === null) return isUnknown(this.#state) ? named : 0;
    return this.#bytes(atEnd)?.indexOf(this.#bytes(atStart) ?? "") === 0 ? 0 : named;
  }

  /** Drops the texts that cannot be the whole file, and takes a missing result from the next edit if that has run too. */
  #correctTexts(edit: Edit, seen: Sighting[], next: Edit | undefined): Edit {
    const latest = seen.at(-1)!.after;
    if (edit.after === undefined) {
      const overtaken = next?.after !== undefined && this.#fits(latest, next.after);
      return overtaken ? { ...edit, after: next.before } : edit;
    }
    const states = [this.#state, ...seen.map(({ after }) => after)];
    const wasSeen = (text: string | null): boolean => states.some((state) => this.#fits(state, text));
    if (!edit.before || wasSeen(edit.before)) return edit;
    const holds = (state: FileState, text: string): boolean =>
      this.#bytes(state)?.includes(this.store.read(text) ?? "") ?? isUnknown(state);
    if (edit.after && !wasSeen(edit.after) && holds(latest, edit.after) && holds(this.#state, edit.before)) {
      return { ...edit, before: undefined, after: undefined };
    }
    const isNoText = isLink(this.#state) || this.#bytes(this.#state)?.includes(0);
    const isCut = edit.after === null && !isUnknown(this.#state) && holds(this.#state, edit.before);
    return isNoText || isCut ? { ...edit, before: undefined } : edit;
  }

  /** Takes the next sightings for changes that no edit made. */
  #pass(count: number, nextEdit?: Edit): void {
    for (const sighting of this.#ahead.splice(0, count)) this.#drift(sighting.after, sighting, nextEdit);
  }

  /** Takes in a change that no edit names. It becomes a step only if a call may have made it. */
  #drift(after: FileState, span: Span, nextEdit?: Edit): void {
    // A folder that was made for an edited file is part of that edit.
    const needsFolder = ({ edits }: WritingCall): boolean =>
      edits.some(({ path }) => path.startsWith(`${this.#path}/`));
    const maker = !this.#state && isFolder(after) && this.notes.calls.find(needsFolder);
    if (maker) return this.#step(after, undefined, Math.min(span.to, maker.began));
    const blamed = isUnknown(this.#state) ? undefined : this.#blame(span, nextEdit);
    if (blamed) this.#step(after, blamed.during, blamed.time);
    this.#state = after;
  }

  /** Names the commands that ran within the span and between the edits around it, unless another session made the change. */
  #blame(span: Span & { at?: number }, nextEdit?: Edit): { during: string; time: number } | undefined {
    const { calls, claims, recoveredAt = Infinity } = this.notes;
    const isClaimed = (claim: Claim): boolean => `${claim.path}/`.startsWith(`${this.#path}/`) && overlap(claim, span);
    if (claims.some(isClaimed)) return undefined;
    if ((span.at ?? 0) > recoveredAt) return { during: "during or after a turn that was killed", time: span.to };
    const after = this.#lastEdit?.began ?? 0;
    const before = nextEdit?.to ?? Infinity;
    const suspects = calls.filter(
      (call) =>
        call.isCommand &&
        overlap(call, span) &&
        overlap({ from: call.began, to: call.to }, { from: after, to: before }) &&
        !call.edits.some(({ path }) => path === this.#path),
    );
    if (suspects.length === 0) return undefined;
    const announced = suspects.filter(({ began }) => began < (span.at ?? Infinity));
    const likely = announced.length > 0 ? announced.slice(-NAMED_COMMANDS) : suspects.slice(0, 1);
    return { during: `while ${likely.map(({ heading }) => heading).join(" or ")} ran`, time: likely[0]!.began };
  }

  /** Adds a step, or extends the last one if that has the same source. */
  #step(after: FileState, during: string | undefined, time: number): void {
    const last = this.#steps.at(-1);
    const continues = last !== undefined && last.during === during && isSame(last.after, this.#state);
    const before = continues ? this.#steps.pop()!.before : this.#state;
    this.#state = after;
    if (isSame(before, after)) return;
    const ordered = continues ? last.time : Math.max(time, last?.time ?? 0);
    this.#steps.push({ path: this.#path, before, after, ...(during && { during }), time: ordered });
  }

  /** The state that one of Cursor's texts stands for. `near` holds those next to it, the closest first. */
  #restate(text: string | null, near: FileState[]): FileState {
    if (text === null) return null;
    const files = near.filter((state) => isFile(state) && !isUnknown(state));
    // A deleted file that nobody saw may have been private.
    const mode = files[0]?.mode ?? (isUnknown(this.#state) ? UNKNOWN.mode : NEW_FILE_MODE);
    const known = this.#known.findLast((state) => this.#fits(state, text));
    if (known) return { ...known, mode };
    const versions = files.flatMap((state) => this.#bytes(state) ?? []);
    const reported = this.store.read(text);
    // What an edit has written is no guide to bytes that it could not decode.
    const isLossy = isUnknown(this.#state) && reported?.includes("\ufffd");
    const bytes = reported && !isLossy ? respell(reported, versions) : undefined;
    if (!bytes) return UNKNOWN;
    this.#known.push({ id: this.store.put(bytes), mode, size: bytes.length });
    return this.#known.at(-1)!;
  }

  /** Whether Cursor could have reported the state as the blob `text`, where `null` stands for no file. */
  #fits(state: FileState, text: string | null): boolean {
    if (!state || !text) return !state && !text;
    if (!isFile(state)) return false;
    if (state.id === text) return true;
    const bytes = this.#bytes(state);
    const reported = this.store.read(text);
    return bytes !== undefined && reported !== undefined && readsAs(bytes, reported);
  }

  #bytes(state: FileState): Buffer | undefined {
    return this.store.read(state?.id);
  }
}
