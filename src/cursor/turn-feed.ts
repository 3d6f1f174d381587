import { TurnChannel } from "../core/channel.ts";
import { CursorxError } from "../core/errors.ts";
import type { StopReason, Subagent, ToolCall, Turn, TurnEvent } from "../core/events.ts";
import type { AppliedModel } from "../core/model.ts";
import { oneLine } from "../core/printable.ts";
import { DOCTOR_HINT, TeardownError } from "./failures.ts";
import { describeWait, type Limits } from "./limits.ts";
import type { Rules } from "./policy.ts";
import type { SendOptions } from "./session.ts";
import { abortable } from "./waiting.ts";

export type ReportedEnding = StopReason | CursorxError;

export interface FeedOptions extends SendOptions {
  model: () => AppliedModel;
  rules: Pick<Rules, "fences">;
  signal?: AbortSignal;
}

/**
 * What a turn owes its consumer under any backend: `start` ahead of the first output, a blank line between text
 * before and after a tool, back-pressure, a limit on silence, a last state for every call, and one true ending.
 */
export class TurnFeed {
  /** Whether the consumer has been given anything. */
  shown = false;
  /** Whether the turn has ended with work that may still run. */
  leftWork = false;
  /** Whether Cursor has announced a shell command. */
  usedShell = false;
  /** Aborts once Cursor should stop: the caller aborted, the consumer left, or `stop` was called. */
  readonly stopping: AbortSignal;
  /** The titles, by any id, of work that Cursor has put in the background and will not wait for. */
  readonly background = new Map<unknown, string>();
  readonly #stop = new AbortController();
  readonly #channel = new TurnChannel(() => this.stop());
  readonly #openCalls = new Map<string, ToolCall>();
  readonly #openSubagents = new Map<string, Subagent>();
  readonly #seenCalls = new Set<string>();
  readonly #answer = new AnswerText();
  readonly #silence = new SilenceClock();
  #planned = false;

  constructor(private readonly options: FeedOptions) {
    this.stopping = options.signal ? AbortSignal.any([options.signal, this.#stop.signal]) : this.#stop.signal;
  }

  get turn(): Turn {
    return this.#channel;
  }

  /** Whether the model has said more than white space. */
  get spoke(): boolean {
    return this.#answer.begun;
  }

  /** Whether the model has called a tool. */
  get called(): boolean {
    return this.#seenCalls.size > 0;
  }

  /** Whether the output so far could be the whole turn: it ends in text, and nothing is under way. */
  get answered(): boolean {
    return this.#answer.cameLast && !this.#working;
  }

  /** Whether all that keeps the turn open is a watch on a background command. */
  get onlyWatching(): boolean {
    return this.#openCalls.size > 0 && !this.#working;
  }

  stop(): void {
    this.#stop.abort();
  }

  mayRun(call: ToolCall): boolean {
    return this.options.mayRun?.(call) ?? true;
  }

  push(event: TurnEvent): void {
    if (event.type === "plan") this.#planned = true;
    this.#start();
    this.#channel.push(event);
  }

  notice(text: string): void {
    this.push({ type: "notice", text });
  }

  text(delta: string): void {
    const text = this.#answer.add(delta);
    if (text) this.push({ type: "text", text });
  }

  /** Does to the text what a call does, for a call that is not shown. */
  hiddenCall(): void {
    this.#answer.interrupt();
  }

  tool(call: ToolCall): void {
    if (!this.#seenCalls.has(call.id) && !call.subagent) {
      if (call.kind === "watch") this.#answer.endParagraph();
      else this.#answer.interrupt();
    }
    this.#seenCalls.add(call.id);
    this.usedShell ||= call.kind === "shell";
    if (call.status === "running") this.#openCalls.set(call.id, call);
    else this.#openCalls.delete(call.id);
    this.push({ type: "tool", call });
  }

  subagent(subagent: Subagent): void {
    if (subagent.status === "running") this.#openSubagents.set(subagent.id, subagent);
    else this.#openSubagents.delete(subagent.id);
    this.push({ type: "subagent", subagent });
  }

  /** Notes a sign of life. While the consumer lags, it returns a promise for the reader of Cursor's output to await. */
  heard(): Promise<void> | undefined {
    this.#silence.reset();
    const room = this.#channel.room;
    if (!room || this.stopping.aborted) return undefined;
    // After an abort, Cursor's last messages must be read whether or not there is room.
    return this.untimed(abortable(room, this.stopping).catch(() => {}));
  }

  /** Stops the silence clock while Cursor is the one that waits. */
  untimed<T>(wait: Promise<T>): Promise<T> {
    return this.#silence.pauseDuring(wait);
  }

  /** Starts the silence clock. A watch may be silent for good. */
  limitSilence({ silenceMs, toolMs }: Limits, onSilence: (error: CursorxError) => void): void {
    this.#silence.poll(Math.min(silenceMs, toolMs) / 10, (silentMs) => {
      const limit = this.#working ? toolMs : silenceMs;
      if (this.onlyWatching || silentMs < limit) return;
      this.#silence.stop();
      onSilence(new CursorxError("timeout", `Cursor said nothing for ${describeWait(limit)}.`, { hint: DOCTOR_HINT }));
    });
  }

  /** Takes the ending as Cursor reported it, and gives the consumer the one that the output bears out. */
  end(reported: ReportedEnding): void {
    this.#silence.stop();
    const outcome = this.#judge(reported);
    const forgettable = outcome === "end_turn" && this.onlyWatching;
    this.#closeOpenWork(outcome === "cancelled");
    if (outcome instanceof CursorxError) return this.#channel.push({ type: "error", error: outcome });
    if (outcome === "unconfirmed")
      this.notice("Cursor did not confirm the end of this answer, so it may be short, or end in an error.");
    if (outcome !== "cancelled") this.#start();
    this.#channel.push({ type: "done", stopReason: outcome, ...(forgettable && { forgettable }) });
  }

  get #working(): boolean {
    return this.#openSubagents.size > 0 || this.#openCalls.values().some(({ kind }) => kind !== "watch");
  }

  get #filesBeingChanged(): string[] {
    return [...this.#openCalls.values()]
      .filter(({ kind }) => ["edit", "write", "delete"].includes(kind) && !this.options.rules.fences(kind))
      .map(({ arguments: { path } }) => (typeof path === "string" ? oneLine(path) : "an unnamed file"));
  }

  #judge(reported: ReportedEnding): ReportedEnding {
    const { called } = this;
    if (reported instanceof TeardownError && this.answered) return "unconfirmed";
    if (reported instanceof CursorxError) {
      if (!called) return reported;
      // Another try would run the tools again. A caller that gets only the error, and no notice, needs the files too.
      const { code, message, hint, cause } = reported;
      const advice = this.#filesBeingChanged.map((file) => `The change to ${file} was cut off, so check it.`);
      return new CursorxError(code, message, { hint: [...advice, hint].join(" ").trim() || undefined, cause });
    }
    const mayEnd = this.spoke || called || this.#planned || this.options.followsResult;
    if (mayEnd || reported === "cancelled" || reported === "max_tokens") return reported;
    return new CursorxError("failed", "Cursor ended the turn without an answer.", {
      hint: "Send the message again, or choose another model.",
    });
  }

  /**
   * Gives each open call and subagent its last state, which Cursor never sends once the turn has ended, and names what
   * may still run. Whoever cancels knows that commands and subagents stop, and is not told of those.
   */
  #closeOpenWork(cancelled: boolean): void {
    const files = this.#filesBeingChanged;
    const stillRunning = new Set(this.background.values());
    for (const call of this.#openCalls.values()) {
      const { kind, title } = call;
      if (kind === "watch") {
        this.tool({ ...call, status: "completed", output: "No longer watched." });
        stillRunning.add(title);
      } else if (this.options.rules.fences(kind)) {
        this.tool({ ...call, status: "rejected" });
      } else {
        this.tool({ ...call, status: "failed", interrupted: true });
        if (kind === "shell" && !cancelled) stillRunning.add(title);
      }
    }
    for (const file of files) {
      this.notice(`The turn ended while Cursor was changing ${file}, which may be half written.`);
    }
    for (const subagent of this.#openSubagents.values()) {
      this.subagent({ ...subagent, status: "failed" });
      if (!cancelled) stillRunning.add(`the subagent "${oneLine(subagent.task || subagent.name)}"`);
    }
    if (stillRunning.size === 0) return;
    this.leftWork = true;
    const work = [...stillRunning].join("; ");
    this.notice(`The turn did not wait for work in the background, which is stopped when Cursor exits: ${work}.`);
  }

  #start(): void {
    if (this.shown) return;
    this.shown = true;
    this.#channel.push({ type: "start", model: this.options.model() });
  }
}

/** Joins the model's deltas into an answer, with a blank line where a call came between them. */
class AnswerText {
  /** Whether there has been more than white space. */
  begun = false;
  /** Whether no call has followed the latest words. Those that one follows are only narration. */
  cameLast = false;
  #unsent = "";
  /** The last two characters that were sent. */
  #tail = "";
  #breakDue = false;

  /** The text to send now. Opening white space waits, since once anything is shown the turn cannot be retried. */
  add(delta: string): string {
    if (!this.cameLast && delta.trim()) this.begun = this.cameLast = true;
    this.#unsent += delta;
    if (!this.begun || !this.#unsent) return "";
    const text = this.#breakBefore(this.#unsent) + this.#unsent;
    this.#unsent = "";
    this.#breakDue = false;
    this.#tail = text.length > 1 ? text.slice(-2) : this.#tail.slice(-1) + text;
    return text;
  }

  endParagraph(): void {
    this.#breakDue = true;
  }

  /** A call has come. */
  interrupt(): void {
    this.endParagraph();
    this.cameLast = false;
  }

  #breakBefore(text: string): string {
    if (!this.#breakDue || !this.#tail) return "";
    const newlines = /\n*$/.exec(this.#tail)![0].length + /^\n*/.exec(text)![0].length;
    return "\n".repeat(Math.max(0, 2 - newlines));
  }
}

/** Measures how long Cursor has been silent, by polling, since resetting a timer for every delta would cost more. */
class SilenceClock {
  /** The polls since the last sign of life. A stall of our own, as under Ctrl-Z, counts as one however long it lasts. */
  #silentPolls = 0;
  #pauses = 0;
  #timer: NodeJS.Timeout | undefined;

  poll(everyMs: number, check: (silentMs: number) => void): void {
    this.reset();
    this.#timer = setInterval(() => {
      if (this.#pauses === 0) check(this.#silentPolls++ * everyMs);
    }, everyMs);
  }

  reset(): void {
    this.#silentPolls = 0;
  }

  async pauseDuring<T>(wait: Promise<T>): Promise<T> {
    this.#pauses++;
    try {
      return await wait;
    } finally {
      this.#pauses--;
      this.reset();
    }
  }

  stop(): void {
    clearInterval(this.#timer);
  }
}
