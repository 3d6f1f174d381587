import { addAbortListener } from "node:events";
import { CursorxError } from "../../core/errors.ts";
import type { StopReason, Usage } from "../../core/events.ts";
import type { JsonObject } from "../../wire/json.ts";
import { oneLine } from "../call-labels.ts";
import { failureOf, knownFailure, TeardownError } from "../failures.ts";
import type { TurnFeed, ReportedEnding } from "../turn-feed.ts";
import type { Asks } from "./asks.ts";
import type { Connection } from "./connection.ts";
import { PromptReply } from "./messages.ts";
import { isCursorError, TrailerFilter } from "./trailer.ts";

/** One prompt, from sending it to its one ending. */
export class AcpTurn {
  /** The agent's latest count, which goes out once, at the end. */
  window: Usage["window"];
  /** The commands that Cursor reported as done, as it also does at once for one in the background. */
  readonly commands: string[] = [];
  readonly #trailer = new TrailerFilter();
  /** One of Cursor's errors as a thought, which is held back in case nothing follows it. */
  #lastThought: string | undefined;
  #watchClock: NodeJS.Timeout | undefined;
  readonly #watchOver = new AbortController();

  constructor(
    private readonly connection: Connection,
    private readonly sessionId: string,
    readonly feed: TurnFeed,
    readonly asks: Asks,
    private readonly keepWatching = false,
  ) {}

  /** Resolves, with the turn's ending, only once Cursor is ready for another prompt or has gone. */
  async run(prompt: JsonObject[]): Promise<ReportedEnding> {
    const { connection, feed } = this;
    feed.limitSilence(connection.limits, (error) => void connection.close(error));
    const reply = await this.#send(prompt).catch((thrown: unknown) => CursorxError.from(thrown));
    this.#stopWatchClock();
    this.asks.withdraw();
    for (const command of await connection.stillRunning(this.commands))
      feed.background.set(command, `\`${oneLine(command)}\``);

    const failure = this.#takeFailure(reply);
    feed.text(this.#trailer.release());
    if (this.window && feed.shown) feed.push({ type: "usage", usage: { window: this.window } });

    if (feed.stopping.aborted && (failure || reply !== "end_turn")) return "cancelled";
    if (feed.onlyWatching && (reply === "cancelled" || this.#watchOver.signal.aborted)) return "end_turn";
    const ending = failure ?? reply;
    if (typeof ending === "string") return this.#stopReasonOf(ending);
    return ending.code === "cancelled" ? "cancelled" : ending;
  }

  text(chunk: string): void {
    this.#stopWatchClock();
    if (this.#lastThought) this.moveOn();
    this.feed.text(this.#trailer.push(chunk));
  }

  thought(text: string): void {
    if (isCursorError(text)) {
      this.#lastThought = text;
      return;
    }
    this.moveOn();
    this.feed.push({ type: "thinking", text });
  }

  /** The model has moved on, so whatever was held back was not the turn's last output. */
  moveOn(): void {
    this.#stopWatchClock();
    this.feed.text(this.#trailer.release());
    if (this.#lastThought) this.feed.push({ type: "thinking", text: this.#lastThought });
    this.#lastThought = undefined;
  }

  /** Follows each batch of messages. A watch holds the prompt open for good, so it is ended unless the model goes on. */
  heard(): Promise<void> | undefined {
    const { feed, connection } = this;
    if (!feed.onlyWatching) this.#stopWatchClock();
    else if (!this.keepWatching) {
      // A model that has said nothing yet is waiting for its answer.
      const ms = feed.spoke ? connection.limits.watchMs : connection.limits.silenceMs;
      this.#watchClock ??= setTimeout(() => this.#watchOver.abort(), ms);
    }
    return feed.heard();
  }

  #stopWatchClock(): void {
    clearTimeout(this.#watchClock);
    this.#watchClock = undefined;
  }

  async #send(prompt: JsonObject[]): Promise<string> {
    const { connection, sessionId } = this;
    let deadline: NodeJS.Timeout | undefined;
    using _cancelling = addAbortListener(AbortSignal.any([this.feed.stopping, this.#watchOver.signal]), () => {
      // In this order: an answer of `cancelled` alone counts as a refusal, and the turn would run on.
      connection.notify("session/cancel", { sessionId });
      this.asks.withdraw();
      deadline = setTimeout(() => void connection.close(), connection.limits.cancelMs);
    });
    try {
      return (await connection.request("session/prompt", { sessionId, prompt }, PromptReply)).stopReason;
    } finally {
      clearTimeout(deadline);
    }
  }

  #takeFailure(reply: string | CursorxError): CursorxError | undefined {
    if (reply === "max_tokens") return undefined;
    const wording = this.#trailer.takeFailure();
    if (wording === undefined)
      return this.#lastThought ? failureOf(this.connection.redact(this.#lastThought)) : undefined;
    const words = this.connection.redact(wording);
    if (reply === "end_turn" || reply instanceof TeardownError) return failureOf(words);
    // The turn was cut off, so its last chunk may have been the start of a paragraph.
    const known = knownFailure(words);
    if (!known) this.feed.text(wording);
    return known;
  }

  #stopReasonOf(reported: string): StopReason | CursorxError {
    switch (reported) {
      case "end_turn":
      case "cancelled":
        return reported;
      case "refusal":
        return failureOf("Request blocked: the model refused to answer");
      case "max_tokens":
        this.feed.notice("The answer was cut short at the model's output limit.");
        return "max_tokens";
      case "max_turn_requests":
        this.feed.notice("The turn was cut short at the agent's limit of steps.");
        return "max_tokens";
      default:
        return "unconfirmed";
    }
  }
}
