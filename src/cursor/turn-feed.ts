import { TurnChannel } from "../core/channel.ts";
import { CursorxError } from "../core/errors.ts";
import type { StopReason, ToolCall, Turn, TurnEvent } from "../core/events.ts";
import type { AppliedModel } from "../core/model.ts";
import { DOCTOR_HINT } from "./failures.ts";
import { durationOf, type Limits } from "./limits.ts";

/**
 * What a turn owes its consumer under any backend: `start` ahead of the first output, a blank line
 * between text before and after a tool, back-pressure, a limit on silence and one ending.
 */
export class TurnFeed {
  /** Whether the consumer has been given anything. From then on a failure must not be retried. */
  shown = false;
  readonly #stop = new AbortController();
  readonly #channel = new TurnChannel(() => this.stop());
  readonly #model: () => AppliedModel;
  readonly #unlink: () => void;
  /** Each announced call, and whether it still runs. */
  readonly #calls = new Map<string, boolean>();
  #textEnd = "";
  #breakDue = false;
  #heardAt = 0;
  #excuses = 0;
  #watch: Timer | undefined;
  #resume = (): void => {};

  constructor(model: () => AppliedModel, signal?: AbortSignal) {
    this.#model = model;
    const stop = (): void => this.stop();
    if (signal?.aborted) stop();
    signal?.addEventListener("abort", stop);
    this.#unlink = () => signal?.removeEventListener("abort", stop);
  }

  get turn(): Turn {
    return this.#channel;
  }

  /** Aborts once Cursor should stop: the caller aborted, the consumer left, or `stop` was called. */
  get stopping(): AbortSignal {
    return this.#stop.signal;
  }

  stop(): void {
    this.#stop.abort();
    this.#resume();
  }

  push(event: TurnEvent): void {
    this.#start();
    this.#channel.push(event);
  }

  text(text: string): void {
    if (!text) return;
    if (this.#breakDue && this.#textEnd) {
      const newlines = /\n*$/.exec(this.#textEnd)![0].length + /^\n*/.exec(text)![0].length;
      text = "\n".repeat(Math.max(0, 2 - newlines)) + text;
    }
    this.#breakDue = false;
    this.#textEnd = text.length > 1 ? text.slice(-2) : this.#textEnd.slice(-1) + text;
    this.push({ type: "text", text });
  }

  /** Parts the next text from the last, as a tool call does. */
  paragraph(): void {
    this.#breakDue = true;
  }

  tool(call: ToolCall): void {
    if (!this.#calls.has(call.id) && !call.subagent) this.#breakDue = true;
    this.#calls.set(call.id, call.status === "running");
    this.push({ type: "tool", call });
  }

  /** Notes a sign of life. While the consumer lags, it returns a promise for the reader of Cursor's output to await. */
  heard(): Promise<void> | undefined {
    this.#heardAt = performance.now();
    const room = this.#channel.room;
    if (!room || this.stopping.aborted) return undefined;
    return this.excused(
      new Promise((resolve) => {
        this.#resume = resolve;
        void room.then(resolve);
      }),
    );
  }

  /** Stops the silence clock while Cursor is the one that waits. */
  async excused<T>(wait: Promise<T>): Promise<T> {
    this.#excuses++;
    try {
      return await wait;
    } finally {
      this.#excuses--;
      this.#heardAt = performance.now();
    }
  }

  /** Starts the silence clock. It is polled, because resetting a timer for every delta would cost more. */
  watchSilence({ silenceMs, toolMs }: Limits, onSilence: (error: CursorxError) => void): void {
    this.#heardAt = performance.now();
    const check = (): void => {
      const limit = [...this.#calls.values()].includes(true) ? toolMs : silenceMs;
      if (this.#excuses > 0 || performance.now() - this.#heardAt < limit) return;
      clearInterval(this.#watch);
      onSilence(new CursorxError("timeout", `Cursor said nothing for ${durationOf(limit)}.`, { hint: DOCTOR_HINT }));
    };
    this.#watch = setInterval(check, Math.min(silenceMs, toolMs) / 10);
  }

  /** After a tool call no failure is `retryable`, since the tool would run again. */
  end(outcome: StopReason | CursorxError): void {
    clearInterval(this.#watch);
    this.#unlink();
    if (typeof outcome === "string") {
      if (outcome === "end_turn") this.#start();
      return this.#channel.push({ type: "done", stopReason: outcome });
    }
    const { code, message, hint, retryable } = outcome;
    const error = retryable && this.#calls.size > 0 ? new CursorxError(code, message, { hint }) : outcome;
    this.#channel.push({ type: "error", error });
  }

  #start(): void {
    if (this.shown) return;
    this.shown = true;
    this.#channel.push({ type: "start", model: this.#model() });
  }
}
