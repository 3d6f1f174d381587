/** A session's file in the store: its turns' steps, and the undos of them that stand. */
import * as v from "valibot";
import { CursorxError, messageOf } from "../core/errors.ts";
import { readText, replaceFile } from "../core/files.ts";
import { isFileChange, Transition } from "./file-state.ts";
import { RecordedTurn } from "./recorder.ts";
import type { FileStep } from "./steps.ts";

/** What an undo did to one file, and which of the turn's steps that took back. */
const Move = v.object({ ...Transition.entries, steps: v.array(v.number()) });
export type Move = v.InferOutput<typeof Move>;

const Undo = v.object({
  turn: v.number(),
  /** How many turns the conversation had. Until it has more, a further undo goes further back. */
  at: v.number(),
  moves: v.array(Move),
  /** A redo has begun, and `moves` holds what it has not reversed. */
  redone: v.optional(v.boolean()),
  /** The undo, or its redo, was cut short. The next undo or redo finishes the work. */
  unfinished: v.optional(v.boolean()),
  /** The moves that are under way. After a kill, only the disk shows which were made. */
  pending: v.optional(v.array(Move)),
});
export type Undo = v.InferOutput<typeof Undo>;

const LedgerFile = v.object({
  version: v.literal(1),
  turns: v.array(RecordedTurn),
  undos: v.array(Undo),
  lacksOldest: v.optional(v.boolean(), false),
});

/** Old turns are dropped in batches, since each drop sweeps the store. */
const TURNS = { most: 100, kept: 60 };

export class Ledger {
  turns: RecordedTurn[] = [];
  /** Oldest first. */
  undos: Undo[] = [];
  /** Old turns have been dropped. */
  lacksOldest = false;

  private constructor(private readonly file: string) {}

  static async load(file: string): Promise<Ledger> {
    const ledger = new Ledger(file);
    try {
      const text = await readText(file);
      if (text !== undefined) Object.assign(ledger, v.parse(LedgerFile, JSON.parse(text)));
      return ledger;
    } catch (cause) {
      throw new CursorxError("failed", `Cannot read the undo history in ${file}: ${messageOf(cause)}.`, {
        hint: "If it is damaged, delete it. Later turns can then be undone again.",
        cause,
      });
    }
  }

  async save(): Promise<void> {
    const { turns, undos, lacksOldest } = this;
    try {
      await replaceFile(this.file, JSON.stringify({ version: 1, turns, undos, lacksOldest }), 0o600);
    } catch (cause) {
      throw new CursorxError("failed", `Cannot save the undo history in ${this.file}: ${messageOf(cause)}.`, { cause });
    }
  }

  /** Adds the newest turn. Returns whether others were dropped: the oldest, or those of a lost session of the same name. */
  add(turn: RecordedTurn): boolean {
    const earlier = this.turns.filter(({ number }) => number < turn.number);
    const kept = earlier.length < TURNS.most ? earlier : earlier.slice(-TURNS.kept);
    const dropped = kept.length < this.turns.length;
    this.lacksOldest ||= kept.length < earlier.length;
    this.undos = this.undos.filter((undo) => kept.some(({ number }) => number === undo.turn));
    this.turns = [...kept, turn];
    return dropped;
  }

  turn(number: number): RecordedTurn | undefined {
    return this.turns.find((turn) => turn.number === number);
  }

  /** The moves that have taken back steps of this turn, oldest first. */
  moves({ number }: RecordedTurn): Move[] {
    return this.undos.flatMap((undo) => (undo.turn === number ? undo.moves : []));
  }

  /** The turn's steps that are not undone. */
  standing(turn: RecordedTurn): FileStep[] {
    const undone = new Set(this.moves(turn).flatMap(({ steps }) => steps));
    return turn.steps.filter((_, place) => !undone.has(place));
  }

  /** Cursor's turns, without the applies. */
  get ownTurns(): RecordedTurn[] {
    return this.turns.filter(({ applies }) => !applies);
  }

  /** The files of which the model must hear: newly undone, left by such an undo, or redone. Call `save` after it. */
  takeNews(): Record<"undone" | "kept" | "redone", string[]> {
    const news = { undone: new Set<string>(), kept: new Set<string>(), redone: new Set<string>() };
    for (const turn of this.ownTurns) {
      const standing = new Set(this.standing(turn));
      const isNew = (step: FileStep): boolean => (standing.has(step) ? Boolean(step.heard) : step.heard !== "surely");
      const steps = turn.steps.filter(isFileChange);
      const wasUndone = steps.some((step) => isNew(step) && !standing.has(step));
      for (const step of steps) {
        if (wasUndone && standing.has(step)) news.kept.add(step.path);
        if (!isNew(step)) continue;
        news[standing.has(step) ? "redone" : "undone"].add(step.path);
        step.heard = "maybe";
      }
    }
    return { undone: [...news.undone], kept: [...news.kept], redone: [...news.redone] };
  }

  /** Notes that the model knows what is undone. */
  confirmNews(): void {
    for (const turn of this.turns) {
      const standing = new Set(this.standing(turn));
      for (const step of turn.steps) step.heard = standing.has(step) ? undefined : "surely";
    }
  }

  /** Whether an undo has dealt with the turn, even if it had to leave some of it. */
  isPassed({ number }: RecordedTurn): boolean {
    return this.undos.some((undo) => undo.turn === number && !undo.redone);
  }

  /** The latest turn before the last one that still has steps to undo, leaving aside commands that were declined. */
  earlierTurn(last: number, withCommands: boolean): RecordedTurn | undefined {
    return this.turns.findLast((turn) => {
      const counts = (step: FileStep): boolean =>
        !this.isPassed(turn) || ((withCommands || !step.during) && isFileChange(step));
      return turn.number < last && this.standing(turn).some(counts);
    });
  }
}
