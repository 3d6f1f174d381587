import type { AgentEnd, AgentEvent } from "../agent/events.ts";
import type { PermissionRequest } from "../core/events.ts";
import { callHeading } from "../core/wording.ts";

export const EXIT_IN_DOUBT = 5;
export const REFUSED_UNDER_STRICT = "A call was refused, which --strict takes for a failure.";

/** Follows a turn's events to the calls that did not run. */
export class Refusals {
  /** The headings, by the call's id where there is one. */
  readonly #calls = new Map<string, string>();

  get headings(): string[] {
    return [...new Set(this.#calls.values())];
  }

  /** A request for permission counts as refused until `allow` is called for it. */
  add(event: AgentEvent): void {
    if (event.type === "tool" && event.call.status === "rejected")
      this.#calls.set(event.call.id, callHeading(event.call));
    if (event.type !== "permission") return;
    const { call, title } = event.request;
    this.#calls.set(call?.id ?? title, call ? callHeading(call) : title);
  }

  allow({ call, title }: PermissionRequest): void {
    this.#calls.delete(call?.id ?? title);
  }
}

/** Whether an answer is given with `EXIT_IN_DOUBT`. */
export function isInDoubt(end: AgentEnd, refusedUnderStrict: boolean): boolean {
  return end.type === "done" && (refusedUnderStrict || end.stopReason !== "end_turn");
}
