/** Undo and redo: choosing the turn, planning each file, and noting what was done so that it can be reversed. */
import { messageOf } from "../core/errors.ts";
import { cancelled } from "../cursor/failures.ts";
import { type FileState, isFolder, isSame, type Transition } from "./file-state.ts";
import type { Ledger, Move, Undo } from "./ledger.ts";
import { type FileMover, HOLDS_FILES } from "./moves.ts";
import type { RecordedTurn } from "./recorder.ts";
import type { UndoneFile, UndoReport } from "./report.ts";
import type { FileStep } from "./steps.ts";

export interface UndoOptions {
  /** Takes the latest turn with changes before the last one. */
  earlier?: boolean;
  /** Also takes back what changed while commands ran. A function is given those files, and decides. */
  commands?: boolean | ((files: UndoneFile[]) => boolean | Promise<boolean>);
  /** An abort stops it between two files, and the next undo finishes it. */
  signal?: AbortSignal;
}

/** What is to become of one path. Without a move it stays as it is. */
interface FilePlan extends Omit<UndoneFile, "outcome"> {
  move?: Move;
  /** The undo found nothing to change here, so its redo has nothing to tell. */
  isIdle?: boolean;
  isFolder: boolean;
  /** The reason is an error, such as a full disk, so another try may succeed. */
  failed?: boolean;
}

export class Rewinder {
  constructor(
    private readonly ledger: Ledger,
    private readonly mover: FileMover,
  ) {}

  /** Takes in what an undo or a redo had done when it was killed. */
  async recover(): Promise<void> {
    for (const undo of this.ledger.undos) {
      if (!undo.pending) continue;
      for (const { path } of undo.pending) await this.mover.removeDraft(path);
      const made = undo.pending.flatMap((move) => {
        const state = this.mover.read(move.path);
        if (isSame(state, move.after)) return [move];
        // Someone has changed it since. Its bytes stay within reach, and its steps are tried again.
        return isSame(state, move.before) || undo.redone ? [] : [{ ...move, steps: [] }];
      });
      await this.#settle(undo, made, true);
    }
  }

  /** Gives `undefined` if there is no turn to take. `last` is the number of the conversation's last turn. */
  async undo(last: number, { earlier, commands, signal }: UndoOptions): Promise<UndoReport | undefined> {
    const { ledger } = this;
    const turn = earlier ? ledger.earlierTurn(last, commands === true) : await this.#nextTurn(last, commands === true);
    if (!turn) return undefined;
    let plans = await this.#planUndo(turn, commands === true);
    const doubtful = describe(plans).filter(({ byCommand }) => byCommand);
    if (typeof commands === "function" && doubtful.length > 0 && (await commands(doubtful))) {
      plans = await this.#planUndo(turn, true);
    }
    if (signal?.aborted) throw cancelled();

    const resumed = ledger.undos.find((undo) => undo.turn === turn.number && undo.unfinished && !undo.redone);
    const undo = resumed ?? { turn: turn.number, at: last, moves: [] };
    ledger.undos = [...ledger.undos.filter((other) => other !== undo), Object.assign(undo, { at: last })];
    const linked = this.mover.findLinked(listMoves(plans));
    const report = await this.#carryOut(undo, plans, signal);
    if (report.files.length === 0) report.remarks.push("That turn is undone already.");
    report.remarks.push(...linked.map((path) => `Another hard link to ${path} keeps the changed content.`));
    if (turn.incomplete) report.remarks.push("That turn may have changed other files, which were not recorded.");
    for (const command of turn.commands)
      report.remarks.push(`Only files are undone. Any other effect of this stays: ${command}`);
    return { ...report, complete: report.complete && !turn.incomplete && linked.length === 0 };
  }

  /** Reverses the last undo. What an earlier redo had to leave comes first, if it can be done by now. */
  async redo(signal?: AbortSignal): Promise<UndoReport | undefined> {
    let chosen: { undo: Undo; plans: FilePlan[] } | undefined;
    for (const undo of this.ledger.undos.toReversed()) {
      const plans = await this.#planRedo(undo);
      const isDue = !undo.redone || undo.unfinished || changesDisk(plans);
      if (isDue || !chosen) chosen = { undo, plans };
      if (isDue) break;
    }
    if (!chosen) return undefined;
    const report = await this.#carryOut(Object.assign(chosen.undo, { redone: true }), chosen.plans, signal);
    if (report.files.length === 0) report.remarks.push("No file was left to redo of that undo.");
    return report;
  }

  /**
   * Chooses the turn to undo. At first that is the last one. After an undo it is one that was left unfinished or can now
   * be undone further, and otherwise the next one back.
   */
  async #nextTurn(last: number, withCommands: boolean): Promise<RecordedTurn | undefined> {
    const { ledger } = this;
    const recent = ledger.undos.filter(({ at, redone }) => at === last && !redone);
    for (const { turn: number, unfinished } of recent) {
      const turn = ledger.turn(number)!;
      if (unfinished || changesDisk(await this.#planUndo(turn, withCommands))) return turn;
    }
    const next = ledger.turns.findLast((turn) => !ledger.isPassed(turn) && ledger.standing(turn).length > 0);
    return recent.length > 0 || next?.number === last ? next : undefined;
  }

  async #planUndo(turn: RecordedTurn, withCommands: boolean): Promise<FilePlan[]> {
    const places = new Map(turn.steps.map((step, place) => [step, place]));
    const allSteps = byPath(turn.steps);
    const allMoves = byPath(this.ledger.moves(turn));
    return this.#planEach(byPath(this.ledger.standing(turn)), async (path, current, standing) => {
      const plan = (after: FileState, steps: FileStep[]): Partial<FilePlan> => ({
        move: { path, before: current, after, steps: steps.map((step) => places.get(step)!) },
        ...(!isSame(after, steps[0]!.before) && { merged: true }),
      });
      // If an earlier undo took back only the edits, it is more exact to start again from the file as that undo found it.
      const [earlier, ...others] = allMoves.get(path) ?? [];
      const restarts = earlier && others.length === 0 && isSame(earlier.after, current);
      const whole = restarts
        ? await this.mover.rewind(earlier.before, allSteps.get(path)!)
        : await this.mover.rewind(current, standing);
      const edits = standing.filter((step) => !step.during);
      const during = standing.find((step) => step.during)?.during;
      if (typeof whole !== "string" && restarts && withCommands) return { move: plan(whole, standing).move };
      if (withCommands || !during) return typeof whole === "string" ? { reason: whole } : plan(whole, standing);

      const part = await this.mover.rewind(current, edits);
      const left = { reason: `it changed ${during}`, byCommand: true } as const;
      if (typeof part === "string") return typeof whole === "string" ? { reason: part } : left;
      if (typeof whole !== "string" && isSame(part, whole)) return plan(whole, standing);
      return edits.length > 0 ? { move: plan(part, edits).move, ...left } : left;
    });
  }

  #planRedo({ moves }: Undo): Promise<FilePlan[]> {
    return this.#planEach(byPath(moves), async (path, before, own) => {
      const after = await this.mover.rewind(before, own);
      if (typeof after === "string") return { reason: after };
      const move = { path, before, after, steps: [] };
      if (own.every((made) => isSame(made.before, made.after))) return { move, isIdle: true };
      return { move, ...(!isSame(after, own[0]!.before) && { merged: true }) };
    });
  }

  async #planEach<Change extends Transition>(
    changes: Map<string, Change[]>,
    planFile: (path: string, current: FileState, changes: Change[]) => Promise<Partial<FilePlan>>,
  ): Promise<FilePlan[]> {
    const plans: FilePlan[] = [];
    for (const [path, own] of changes) {
      const states = own.flatMap(({ before, after }) => [before, after]);
      const blank = { path, isFolder: states.every((state) => !state || isFolder(state)) };
      try {
        plans.push({ ...blank, ...(await planFile(path, this.mover.read(path), own)) });
      } catch (error) {
        plans.push({ ...blank, reason: messageOf(error), failed: true });
      }
    }
    const full = await this.mover.findFullFolders(listMoves(plans));
    return plans.flatMap((plan) => {
      const reason = full.get(plan.path);
      if (!reason) return [plan];
      // A folder that has come into other use is not worth a word, unless it stands where a file should be.
      return plan.isFolder && reason === HOLDS_FILES ? [] : [{ ...plan, move: undefined, reason }];
    });
  }

  async #carryOut(undo: Undo, plans: FilePlan[], signal?: AbortSignal): Promise<UndoReport> {
    const moves = listMoves(plans);
    undo.pending = moves;
    await this.ledger.save();
    const faults = await this.mover.apply(moves, signal);
    const made = moves.filter(({ path }) => !faults.has(path));
    const unfinished = faults.size > 0 || plans.some(({ failed }) => failed);
    // The files have changed, which must be told. If this save fails, `recover` makes up for it.
    await this.#settle(undo, made, unfinished).catch(() => {});
    const fail = ({ path, isFolder }: FilePlan): FilePlan => ({ path, isFolder, reason: faults.get(path) });
    const files = describe(plans.map((plan) => (faults.has(plan.path) ? fail(plan) : plan)));
    return { complete: files.every(({ reason }) => !reason), files, remarks: [] };
  }

  async #settle(undo: Undo, made: Move[], unfinished: boolean): Promise<void> {
    const paths = new Set(made.map(({ path }) => path));
    // A folder that a redo could not remove, since it holds other files, is not tried again.
    const remains = (move: Move): boolean =>
      !paths.has(move.path) && (unfinished || move.before !== null || !isFolder(move.after));
    undo.moves = undo.redone ? undo.moves.filter(remains) : [...undo.moves, ...made];
    Object.assign(undo, { pending: undefined, unfinished });
    const isSpent = undo.redone && undo.moves.length === 0 && !unfinished;
    if (isSpent) this.ledger.undos = this.ledger.undos.filter((other) => other !== undo);
    await this.ledger.save();
  }
}

function byPath<Change extends Transition>(changes: Change[]): Map<string, Change[]> {
  return Map.groupBy(changes, ({ path }) => path);
}

function listMoves(plans: FilePlan[]): Move[] {
  return plans.flatMap(({ move }) => move ?? []);
}

function changesDisk(plans: FilePlan[]): boolean {
  return listMoves(plans).some(({ before, after }) => !isSame(before, after));
}

/** A folder is named only if nothing in it is, or if it stays for a reason of its own. */
function describe(plans: FilePlan[]): UndoneFile[] {
  const parents = new Set(plans.map(({ path }) => path.slice(0, Math.max(0, path.search(/[\\/][^\\/]*$/)))));
  return plans
    .filter(({ isIdle }) => !isIdle)
    .filter((plan) => !plan.isFolder || !parents.has(plan.path) || (plan.reason && !plan.byCommand))
    .map(({ path, isFolder, move, failed: _failed, ...details }) => {
      const outcome = !move ? "left" : move.after ? "restored" : "removed";
      return { path: isFolder ? `${path}/` : path, outcome, ...details };
    });
}
