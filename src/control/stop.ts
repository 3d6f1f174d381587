import type { AgentEvent } from "../agent/events.ts";
import { CursorxError } from "../core/errors.ts";
import { cancelled } from "../cursor/failures.ts";

/** Stops a turn when it is interrupted, or when its time is up. */
export class Stop implements Disposable {
  readonly #controller = new AbortController();
  readonly #timer: Timer | undefined;
  readonly signal = this.#controller.signal;

  constructor(timeoutSeconds?: number) {
    if (timeoutSeconds === undefined) return;
    const error = new CursorxError("timeout", `The turn did not end within ${timeoutSeconds} s.`, {
      hint: "Allow more time with --timeout.",
    });
    this.#timer = setTimeout(() => this.#controller.abort(error), timeoutSeconds * 1000);
  }

  get reason(): CursorxError {
    const reason: unknown = this.signal.reason;
    return reason instanceof CursorxError ? reason : cancelled();
  }

  interrupt(reason?: CursorxError): void {
    this.#controller.abort(reason);
  }

  /** A turn that was cancelled because its time was up has failed. */
  withTimeoutError(event: AgentEvent): AgentEvent {
    const timedOut = event.type === "done" && event.stopReason === "cancelled" && this.reason.code === "timeout";
    return timedOut ? { type: "error", error: this.reason } : event;
  }

  [Symbol.dispose](): void {
    clearTimeout(this.#timer);
  }
}
