import { CursorxError } from "../../core/errors.ts";
import type { Exit } from "../../wire/child.ts";
import { type JsonObject, parseMessage, stringOr } from "../../wire/json.ts";
import type { CliProcess } from "../cli.ts";
import { cancelled, failureOf } from "../failures.ts";
import type { Limits } from "../limits.ts";
import type { TurnFeed } from "../turn-feed.ts";
import { abortable, within } from "../waiting.ts";
import type { PrintListener } from "./listener.ts";
import { type PickedModel, swapIn } from "./model-picker.ts";

/** A good `result`, or the exit of a process that gave none. */
export type RunEnding = { result: JsonObject } | { exit: Exit };

/** One `agent --print` process, followed from its start until it is gone. */
export class PrintRun {
  /** The chat that its events name. */
  chatId: string | undefined;
  readonly #started = Promise.withResolvers<void>();
  readonly #ending = Promise.withResolvers<RunEnding>();
  #over = false;

  constructor(
    private readonly child: CliProcess,
    private readonly feed: TurnFeed,
    private readonly listener: PrintListener,
    private readonly model: PickedModel,
    private readonly limits: Limits,
  ) {
    this.#read().catch((thrown: unknown) => this.fail(CursorxError.from(thrown)));
  }

  /** Only after a good result may the process still be running when this settles. */
  async ending(): Promise<RunEnding> {
    const { promise: ending } = this.#ending;
    const signal = this.feed.stopping;
    try {
      const started = Promise.race([this.#started.promise, ending]);
      await this.feed.excused(within(started, { ms: this.limits.startMs, task: "start", signal }));
      return await abortable(ending, signal);
    } catch (thrown) {
      await this.child.stop();
      // What it did on its way out still counts.
      await ending.catch(() => {});
      throw thrown;
    }
  }

  fail(error: CursorxError): void {
    this.#over = true;
    this.#ending.reject(error);
  }

  /** The process may never exit by itself, but gets time to store its chat. */
  async reap(): Promise<Exit> {
    const { child, limits } = this;
    return within(child.exited, { ms: limits.stopMs, task: "exit" }).catch(() => child.stop());
  }

  async #read(): Promise<void> {
    for await (const lines of this.child.lines) {
      for (const line of lines) {
        const event = this.#over ? undefined : parseMessage(line);
        if (event) this.#take(event);
      }
      const room = this.feed.heard();
      if (room && !this.#over) await room;
    }
    if (this.#over) return;
    this.listener.releaseText();
    this.#ending.resolve({ exit: await this.reap() });
  }

  #take(event: JsonObject): void {
    this.#started.resolve();
    this.chatId = stringOr(event.session_id, this.chatId);
    this.listener.hear(event);
    if (this.listener.breach) this.fail(this.listener.breach);
    else if (event.type === "result") this.#conclude(event);
    else if (event.type === "system" && event.subtype === "init") {
      const swap = swapIn(this.model, stringOr(event.model, ""));
      if (swap) this.fail(swap);
    }
  }

  #conclude(result: JsonObject): void {
    if (this.feed.stopping.aborted) return this.fail(cancelled());
    if (result.is_error === true || (result.subtype ?? "success") !== "success") {
      const words = stringOr(result.error, "") || stringOr(result.result, "") || "The turn failed";
      return this.fail(failureOf(this.child.redact(words)));
    }
    this.#over = true;
    this.#ending.resolve({ result });
  }
}
