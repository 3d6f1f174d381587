import type { ErrorCode } from "../core/errors.ts";
import type { TurnEnd } from "../core/events.ts";
import type { Cursor, SessionRef } from "../cursor/session.ts";
import { CursorProcess } from "./cursor-process.ts";
import { Memory } from "./memory.ts";
import type { TurnOutcome } from "./tool-loop.ts";

/** A stored session, as its owner keeps it between processes. */
export interface StoredSession {
  ref: SessionRef | undefined;
  failures: ErrorCode[];
  memory: Memory;
  absence?: "evicted" | "restart";
}

/** After this many equal failures in a row, a session is replaced. `network` leaves room for a client's retries in an outage. */
const STUCK_AFTER: Partial<Record<ErrorCode, number>> = {
  session_lost: 1,
  tools_unavailable: 1,
  failed: 2,
  crashed: 2,
  protocol: 2,
  timeout: 2,
  context_overflow: 2,
  network: 4,
};

/**
 * Cursor's stored copy of a conversation: the last session in which a turn completed, what that session knows, and how
 * its turns have failed since. A rebuilt session replaces it only once a turn has completed there.
 */
export class StoredCopy {
  /** Unset until a turn has completed. */
  ref: SessionRef | undefined;
  failures: ErrorCode[] = [];
  memory = new Memory();
  /** Why no process runs the copy, where that is known. */
  absence: StoredSession["absence"];

  constructor(private readonly cursor: Cursor) {}

  /** Whether the last turn failed because the context is full. */
  get overflowed(): boolean {
    return this.failures.at(-1) === "context_overflow";
  }

  /** Whether the copy has failed in the same way so often that a new session must replace it. */
  get stuck(): boolean {
    const last = this.failures.at(-1);
    const inARow = this.failures.length - 1 - this.failures.findLastIndex((code) => code !== last);
    return inARow >= ((last && STUCK_AFTER[last]) ?? Infinity);
  }

  runsIn(process: CursorProcess | undefined): boolean {
    return this.ref !== undefined && this.ref.profile === process?.session.ref.profile;
  }

  /** Takes over a stored session. Given none, it lets go of the present one without deleting that. */
  restore({ ref, failures = [], memory = new Memory(), absence }: Partial<StoredSession> = {}): void {
    this.ref = ref;
    this.failures = failures;
    this.memory = memory;
    this.absence = absence;
  }

  /** Makes the process's session the copy if Cursor may have kept the turn, and otherwise notes any failure. */
  async noteTurn(process: CursorProcess, end: TurnEnd, kept: TurnOutcome["kept"]): Promise<void> {
    if (kept !== "no") await this.#adopt(process);
    else if (end.type === "error") this.#noteFailure(process, end.error.code);
  }

  /** Deletes the copy. The next session is still told which calls have run. */
  async delete(): Promise<void> {
    const { ref } = this;
    this.restore({ memory: new Memory({ alreadyRun: this.memory.record.alreadyRun }) });
    if (ref) await this.cursor.forget(ref);
  }

  async #adopt(process: CursorProcess): Promise<void> {
    const replaced = this.runsIn(process) ? undefined : this.ref;
    // Under print, a session's id is known only now.
    this.restore({ ref: process.session.ref, memory: this.memory });
    // The turn is good whatever happens here, and the pruning of old profiles makes up for a failure.
    if (replaced) await this.cursor.forget(replaced).catch(() => {});
  }

  #noteFailure(process: CursorProcess, code: ErrorCode): void {
    if (this.runsIn(process)) this.failures = [...this.failures.slice(-9), code];
    // A session in which no turn has completed is not worth a second try, unless the network was at fault.
    else if (STUCK_AFTER[code] && code !== "network") process.mustRestart = true;
  }
}
