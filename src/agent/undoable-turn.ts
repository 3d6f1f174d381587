/** Records a turn for undo, beside the turn itself. */
import type { Part } from "../core/content.ts";
import { messageOf } from "../core/errors.ts";
import type { Backend } from "../core/settings.ts";
import { abortable } from "../cursor/waiting.ts";
import { isAnswered } from "../engine/prompt.ts";
import { NO_GIT } from "../workspace/git.ts";
import type { Recording, TurnCount, UndoHistory } from "../workspace/history.ts";
import { TooLarge } from "../workspace/walker.ts";
import type { AgentEnd, AgentEvent } from "./events.ts";
import type { SavedTurn } from "./saved-session.ts";

export interface UndoableTurnInput {
  history: UndoHistory;
  /** The transcript before this turn. */
  earlier: readonly SavedTurn[];
  /** A turn that cannot write takes no snapshot. */
  canWrite: boolean;
  /** Whether to warn of another turn that writes in the same folder. */
  warnsOfCrowding: boolean;
  backend: Backend;
  /** The notices that the conversation has shown, so that none is repeated. This turn adds its own. */
  shownNotices: Set<string>;
  signal: AbortSignal;
}

const CROWDED =
  "Another turn is writing in this folder, and the two may overwrite each other. --worktree gives a session its own copy.";
const WRITING_TOOLS = ["edit", "write", "delete", "shell"];

export function countTurns(turns: readonly SavedTurn[]): TurnCount {
  const calls = turns.at(-1)?.reply.filter((step) => step.type === "tool") ?? [];
  const lastCouldWrite = calls.some(({ name, status }) => status !== "rejected" && WRITING_TOOLS.includes(name));
  return { turns: turns.length, lastCouldWrite };
}

/** Undo's part in one turn. Whatever goes wrong with it becomes a notice, and never fails the turn. */
export class UndoableTurn {
  /** Aborted when the turn is cancelled, or its reader leaves. */
  readonly signal: AbortSignal;
  /** The files that the turn changed, once it has ended. */
  changedFiles: string[] = [];
  readonly #left = new AbortController();
  readonly #faults: unknown[] = [];
  #starting: Promise<void> | undefined;
  #recording: Recording | undefined;
  #note: Part | undefined;

  constructor(private readonly input: UndoableTurnInput) {
    this.signal = AbortSignal.any([input.signal, this.#left.signal]);
  }

  /** Returns the prompt, after a note on any undo that the model has not heard of. */
  async withNote(prompt: Part[]): Promise<Part[]> {
    this.#note = await this.#tolerate(this.input.history.beforeTurn(countTurns(this.input.earlier)));
    return this.#note ? [this.#note, ...prompt] : prompt;
  }

  /** Waits for the first snapshot. This should be the last step before the prompt is sent. */
  async ready(): Promise<void> {
    await abortable(this.#starting ?? Promise.resolve(), this.signal);
    this.#recording?.recorder.begin({ namesAllFiles: this.input.backend === "acp" });
  }

  /** Runs the turn and passes its events on. The first snapshot is taken while Cursor starts. */
  async *follow(events: AsyncGenerator<AgentEvent, AgentEnd>): AsyncGenerator<AgentEvent, AgentEnd> {
    const { history, earlier, canWrite } = this.input;
    const recording = canWrite ? this.#tolerate(history.record(countTurns(earlier), this.signal)) : undefined;
    this.#starting = recording?.then((started) => {
      this.#recording = started;
    });
    let next: IteratorResult<AgentEvent, AgentEnd> | undefined;
    let end: AgentEnd;
    let hasStarted = false;
    try {
      for (next = await this.#pull(events); !next.done; next = await this.#pull(events)) {
        if (next.value.type === "start") {
          hasStarted = true;
          yield* this.#notices();
        }
        yield next.value;
      }
      end = next.value;
    } finally {
      // A reader who leaves cancels the turn, and what Cursor did until then must still be seen.
      this.#left.abort();
      try {
        while (next && !next.done) next = await this.#pull(events);
      } finally {
        await this.#starting;
        this.changedFiles = (await this.#tolerate(this.#recording?.end())) ?? [];
      }
    }
    if (this.#note && isAnswered(end)) await this.#tolerate(history.noteWasHeard());
    if (hasStarted) yield* this.#notices();
    return end;
  }

  async #pull(events: AsyncGenerator<AgentEvent, AgentEnd>): Promise<IteratorResult<AgentEvent, AgentEnd>> {
    if (this.#recording) this.#recording.recorder.listening = true;
    const next = await events.next();
    const recorder = this.#recording?.recorder;
    if (recorder) recorder.listening = false;
    if (!next.done && next.value.type === "tool") recorder?.see(next.value.call);
    return next;
  }

  *#notices(): Generator<AgentEvent> {
    const { shownNotices, warnsOfCrowding } = this.input;
    const fault = this.#faults[0] ?? this.#recording?.recorder.fault;
    const isCrowded = warnsOfCrowding && this.#recording?.isCrowded;
    for (const text of [isCrowded && CROWDED, fault !== undefined && describeFault(fault)]) {
      if (!text || shownNotices.has(text)) continue;
      shownNotices.add(text);
      yield { type: "notice", text };
    }
  }

  async #tolerate<T>(work: Promise<T> | undefined): Promise<T | undefined> {
    return work?.catch((error: unknown) => void this.#faults.push(error));
  }
}

function describeFault(fault: unknown): string {
  if (fault === NO_GIT) return NO_GIT.describe();
  if (fault instanceof TooLarge) return `${fault.message} Only Cursor's own edits can be undone.`;
  return `What Cursor changes may not be undoable: ${messageOf(fault).replace(/\.$/, "")}.`;
}
