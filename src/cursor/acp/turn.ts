import { addAbortListener } from "node:events";
import type { Part } from "../../core/content.ts";
import { CursorxError } from "../../core/errors.ts";
import type { StopReason, ToolCall } from "../../core/events.ts";
import { oneLine } from "../../core/printable.ts";
import { knownFailure, parseFailure, TeardownError } from "../failures.ts";
import type { ReportedEnding, TurnFeed } from "../turn-feed.ts";
import type { Asks } from "./asks.ts";
import type { Connection } from "./connection.ts";
import { PromptReply } from "./messages.ts";
import { isCursorError, TrailerFilter } from "./trailer.ts";

/** One prompt, from sending it to its one ending. */
export class AcpTurn {
  /** Cursor reports a command in the background as done at once, so any of these may still run. */
  readonly #doneCommands: string[] = [];
  readonly #trailer = new TrailerFilter();
  #textChunks = 0;
  /** One of Cursor's errors as a thought, which is held back in case nothing follows it. */
  #heldThought: string | undefined;
  #watchTimer: NodeJS.Timeout | undefined;
  readonly #watchOver = new AbortController();

  constructor(
    private readonly connection: Connection,
    private readonly sessionId: string,
    readonly feed: TurnFeed,
    readonly asks: Asks,
    private readonly keepWatching = false,
  ) {}

  /** Resolves, with the turn's ending, only once Cursor is ready for another prompt or has gone. */
  async run(prompt: readonly Part[]): Promise<ReportedEnding> {
    const { connection, feed } = this;
    feed.limitSilence(connection.limits, (error) => void connection.close(error));
    const reply = await this.#send(prompt).catch((thrown: unknown) => CursorxError.from(thrown));
    this.#clearWatchTimer();
    this.asks.withdraw();
    for (const command of await connection.stillRunning(this.#doneCommands)) {
      feed.background.set(command, `\`${oneLine(command)}\``);
    }

    const failure = this.#takeFailure(reply);
    // A failure whose wording is new must not pass for an answer if it leaves work half done, or is all the text.
    const inDoubt = (feed.called || this.#textChunks === 1) && this.#trailer.endsLikeFailure;
    feed.text(this.#trailer.release());

    if (feed.stopping.aborted && (failure || reply !== "end_turn")) return "cancelled";
    if (feed.onlyWatching && (reply === "cancelled" || this.#watchOver.signal.aborted)) return "end_turn";
    const ending = failure ?? reply;
    if (ending === "end_turn" && inDoubt) return "unconfirmed";
    if (typeof ending === "string") return this.#readStopReason(ending);
    return ending.code === "cancelled" ? "cancelled" : ending;
  }

  text(chunk: string): void {
    this.#textChunks++;
    this.#clearWatchTimer();
    if (this.#heldThought) this.releaseHeld();
    this.feed.text(this.#trailer.push(chunk));
  }

  thought(text: string): void {
    if (isCursorError(text)) {
      this.#heldThought = text;
      return;
    }
    this.releaseHeld();
    this.feed.push({ type: "thinking", text });
  }

  tool(call: ToolCall): void {
    this.feed.tool(call);
    const { command } = call.arguments;
    if (call.exitCode === 0 && typeof command === "string") this.#doneCommands.push(command);
  }

  /** The model has moved on, so whatever was held back was not the turn's last output. */
  releaseHeld(): void {
    this.#clearWatchTimer();
    this.feed.text(this.#trailer.release());
    if (this.#heldThought) this.feed.push({ type: "thinking", text: this.#heldThought });
    this.#heldThought = undefined;
  }

  /**
   * Called after each batch of messages. A watch on a background command would keep the prompt open for good, so a
   * turn that has nothing else to do is ended after a while.
   */
  heard(): Promise<void> | undefined {
    const { feed, connection } = this;
    if (!feed.onlyWatching) this.#clearWatchTimer();
    else if (!this.keepWatching) {
      // A model that has said nothing yet is waiting for its answer.
      const ms = feed.spoke ? connection.limits.watchMs : connection.limits.silenceMs;
      this.#watchTimer ??= setTimeout(() => this.#watchOver.abort(), ms);
    }
    return feed.heard();
  }

  #clearWatchTimer(): void {
    clearTimeout(this.#watchTimer);
    this.#watchTimer = undefined;
  }

  async #send(prompt: readonly Part[]): Promise<string> {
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

  /** The failure that Cursor reported as the turn's last text or thought, if it did. */
  #takeFailure(reply: string | CursorxError): CursorxError | undefined {
    if (reply === "max_tokens") return undefined;
    const wording = this.#trailer.takeFailure();
    if (wording === undefined) {
      return this.#heldThought ? parseFailure(this.connection.redact(this.#heldThought)) : undefined;
    }
    const words = this.connection.redact(wording);
    if (reply === "end_turn" || reply instanceof TeardownError) return parseFailure(words);
    // The turn was cut off, so its last chunk may have been the start of a paragraph.
    const known = knownFailure(words);
    if (!known) this.feed.text(wording);
    return known;
  }

  #readStopReason(reported: string): StopReason | CursorxError {
    switch (reported) {
      case "end_turn":
      case "cancelled":
        return reported;
      case "refusal":
        return parseFailure("Request blocked: the model refused to answer");
      case "max_tokens":
        this.feed.notice("The answer was cut short at the model's output limit.");
        return "max_tokens";
      case "max_turn_requests":
        this.feed.notice("The turn was cut short at Cursor's limit of steps.");
        return "max_tokens";
      default:
        return "unconfirmed";
    }
  }
}
