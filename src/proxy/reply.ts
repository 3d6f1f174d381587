import { CursorxError } from "../core/errors.ts";
import type { Turn, TurnEvent } from "../core/events.ts";
import { type Activity, Narrator } from "./narrator.ts";

/** All that the dialect can carry. */
export type ReplyEvent = Exclude<TurnEvent, Activity | { type: "start" }>;

/** A turn as a chat model's reply. The streamed and the plain form both read it, so they cannot differ. */
export class Reply {
  /** The model that Cursor applied, once the reply has begun. */
  model: string;
  /** Resolves when the reply is over, to the error that ended it if one did. */
  readonly ended: Promise<CursorxError | undefined>;
  readonly #end: (error?: CursorxError) => void;
  readonly #events: AsyncIterator<TurnEvent>;
  readonly #narrator = new Narrator();
  #held: TurnEvent[] = [];
  #midThought = false;

  constructor(turn: Turn, requestedModel: string) {
    this.model = requestedModel;
    this.#events = turn[Symbol.asyncIterator]();
    ({ promise: this.ended, resolve: this.#end } = Promise.withResolvers<CursorxError | undefined>());
  }

  /** Waits for Cursor's first event, and throws if that is a failure, while it can still have a status of its own. */
  async begin(): Promise<void> {
    let event: TurnEvent;
    do this.#held.push((event = checked(await this.#events.next())));
    while (event.type === "notice");
    if (event.type === "start") this.model = event.model.id;
    if (event.type !== "error") return;
    this.close(event.error);
    throw event.error;
  }

  /** Not to be called again after a `done` or an `error`. */
  async next(): Promise<ReplyEvent> {
    for (;;) {
      const event = this.#held.shift() ?? checked(await this.#events.next());
      switch (event.type) {
        case "start":
          continue;
        case "text":
        case "host_call":
        case "usage":
          return event;
        case "thinking":
          this.#midThought = true;
          return event;
        case "done":
        case "error":
          this.close(event.type === "error" ? event.error : undefined);
          return event;
        default: {
          const words = this.#narrator.tell(event);
          if (words) return this.#paragraph(words);
        }
      }
    }
  }

  /** Lets go of the turn, which cancels it if it is still going. */
  close(error?: CursorxError): void {
    this.#end(error);
    void this.#events.return?.();
  }

  #paragraph(words: string): ReplyEvent {
    const text = `${this.#midThought ? "\n\n" : ""}${words}\n\n`;
    this.#midThought = false;
    return { type: "thinking", text };
  }
}

/** The dialect has no finish reason for a cancel, and half an answer must not pass for a whole one. */
function checked(step: IteratorResult<TurnEvent>): TurnEvent {
  const cancelled = step.done || (step.value.type === "done" && step.value.stopReason === "cancelled");
  return cancelled ? { type: "error", error: cancellation() } : step.value;
}

export function cancellation(): CursorxError {
  return new CursorxError("cancelled", "The turn was cancelled before it ended.");
}
