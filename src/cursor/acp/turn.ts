import { CursorxError } from "../../core/errors.ts";
import type { StopReason, TurnEvent } from "../../core/events.ts";
import type { JsonObject } from "../../wire/json.ts";
import { cancelled, failureOf } from "../failures.ts";
import type { TurnFeed } from "../turn-feed.ts";
import { retrying } from "../waiting.ts";
import type { Asks } from "./asks.ts";
import type { Connection } from "./connection.ts";
import { PromptReply } from "./messages.ts";
import { TrailerFilter } from "./trailer.ts";

const CUT_SHORT = new Map([
  ["max_tokens", "The answer was cut short at the model's output limit."],
  ["max_turn_requests", "The turn was cut short at the agent's limit of steps."],
]);

/** One prompt, from sending it to its one ending. */
export class AcpTurn {
  readonly #connection: Connection;
  readonly #sessionId: string;
  readonly #trailer = new TrailerFilter();

  constructor(
    connection: Connection,
    sessionId: string,
    readonly feed: TurnFeed,
    readonly asks: Asks,
  ) {
    this.#connection = connection;
    this.#sessionId = sessionId;
  }

  /** Resolves, with the turn's ending, only once Cursor is ready for another prompt or has gone. */
  async run(prompt: JsonObject[]): Promise<StopReason | CursorxError> {
    const [connection, feed] = [this.#connection, this.feed];
    feed.watchSilence(connection.limits, (error) => void connection.close(error));
    const transient = (error: CursorxError): boolean => error.retryable && !feed.shown && connection.alive;
    try {
      return await retrying(() => this.#attempt(prompt), transient, connection.limits, feed.stopping);
    } catch (thrown) {
      const error = CursorxError.from(thrown);
      return error.code === "cancelled" || feed.stopping.aborted ? "cancelled" : error;
    } finally {
      this.asks.withdraw();
    }
  }

  text(chunk: string): void {
    this.feed.text(this.#trailer.push(chunk));
  }

  /** The model has moved on, so any text that was held back was not the turn's last. */
  releaseText(): void {
    this.feed.text(this.#trailer.release());
  }

  push(event: TurnEvent): void {
    this.releaseText();
    this.feed.push(event);
  }

  async #attempt(prompt: JsonObject[]): Promise<StopReason> {
    const stopReason = await this.#send(prompt).catch((thrown: unknown) => CursorxError.from(thrown));
    const wording = this.#trailer.takeFailure();
    if (wording) throw failureOf(this.#connection.redact(wording));
    // Blank lines alone must not count as something shown, which would forbid a retry.
    const rest = this.#trailer.release();
    if (this.feed.shown || rest.trim()) this.feed.text(rest);

    if (stopReason instanceof CursorxError) throw stopReason;
    if (stopReason === "cancelled") throw cancelled();
    if (stopReason === "refusal") throw failureOf("Request blocked: the model refused to answer");
    const notice = CUT_SHORT.get(stopReason);
    if (notice) this.feed.push({ type: "notice", text: notice });
    return "end_turn";
  }

  async #send(prompt: JsonObject[]): Promise<string> {
    const [connection, sessionId] = [this.#connection, this.#sessionId];
    let patience: Timer | undefined;
    const cancel = (): void => {
      // In this order: an answer of `cancelled` alone counts as a refusal, and the turn would run on.
      connection.notify("session/cancel", { sessionId });
      this.asks.withdraw();
      patience = setTimeout(() => void connection.close(), connection.limits.cancelMs);
    };
    this.feed.stopping.addEventListener("abort", cancel);
    try {
      return (await connection.request("session/prompt", { sessionId, prompt }, PromptReply)).stopReason;
    } finally {
      this.feed.stopping.removeEventListener("abort", cancel);
      clearTimeout(patience);
    }
  }
}
