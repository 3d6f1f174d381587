import { type Part, textOf } from "../../core/content.ts";
import { CursorxError } from "../../core/errors.ts";
import type { Exit } from "../../wire/child.ts";
import { type JsonObject, parseMessage, stringOr } from "../../wire/json.ts";
import type { CliProcess } from "../cli.ts";
import { cancelled, exitFailure, parseFailure, quote, TeardownError } from "../failures.ts";
import type { ReportedEnding, TurnFeed } from "../turn-feed.ts";
import { abortable, within } from "../waiting.ts";
import { launch, type LaunchState, removePlugin } from "./launch.ts";
import { type ListenerState, PrintListener } from "./listener.ts";
import { modelMismatch } from "./model-picker.ts";

/** A session as its turns see it. */
export type PrintSessionState = LaunchState & ListenerState;

/** One prompt. It takes several processes only if the build refuses a flag. */
export class PrintTurn {
  #run: PrintRun | undefined;

  constructor(
    private readonly session: PrintSessionState,
    private readonly parts: readonly Part[],
    private readonly feed: TurnFeed,
  ) {}

  get pid(): number | undefined {
    return this.#run?.child.pid;
  }

  async run(): Promise<ReportedEnding> {
    const { feed, parts } = this;
    const { cli, chat } = this.session;
    if (parts.every(({ type }) => type === "text") && !textOf(parts).trim()) {
      return new CursorxError("usage", "The prompt is empty.");
    }
    feed.limitSilence(cli.limits, (error) => this.#run?.fail(error));
    try {
      await this.#attempt();
      return "end_turn";
    } catch (thrown) {
      // The answer stands, so the next turn resumes its chat. Failing to save the id must not undo the answer.
      if (thrown instanceof TeardownError && feed.answered) await chat.remember(this.#run?.chatId).catch(() => {});
      return this.#run?.listener.breach ?? (feed.stopping.aborted ? "cancelled" : CursorxError.from(thrown));
    }
  }

  /** Resolves once its process is gone. It never rejects. */
  async clearUp(): Promise<void> {
    // The process may never exit by itself, but needs time to store its chat.
    await this.#run?.child.reap();
    // What cannot be removed now goes with the profile.
    await removePlugin(this.session.profile).catch(() => {});
  }

  async #attempt(): Promise<void> {
    const { feed, session } = this;
    feed.stopping.throwIfAborted();
    const { child, args, imageNotices } = await feed.untimed(launch(session, this.parts, feed.stopping));
    if (session.rules.sealed && !session.build.removesBuiltIns) session.notices.once("builtInsKept");
    const listener = new PrintListener(feed, session, imageNotices);
    this.#run = new PrintRun(child, feed, listener, session);

    const ending = await this.#run.ending();
    if ("result" in ending) {
      listener.conclude(ending.result);
      return session.chat.remember(this.#run.chatId);
    }
    if (feed.shown || !session.build.learnFrom(ending.exit, args)) throw printExitFailure(ending.exit);
    return this.#attempt();
  }
}

function printExitFailure(exit: Exit): CursorxError {
  if (!/workspace trust required|sandbox mode is enabled but/i.test(exit.stderr)) return exitFailure(exit);
  return new CursorxError("settings", `Cursor: ${quote(exit.stderr)}`, {
    hint: "Run `cursor-agent` once in the workspace to settle this, or use the acp backend.",
  });
}

/** A good `result`, or the exit of a process that gave none. */
type RunEnding = { result: JsonObject } | { exit: Exit };

/** One `agent --print` process, followed from its start until it is gone. */
class PrintRun {
  /** The chat that its events name. */
  chatId: string | undefined;
  readonly #started = Promise.withResolvers<void>();
  readonly #ending = Promise.withResolvers<RunEnding>();
  /** Once set, further output is read and dropped. */
  #over = false;

  constructor(
    readonly child: CliProcess,
    private readonly feed: TurnFeed,
    readonly listener: PrintListener,
    private readonly session: PrintSessionState,
  ) {
    this.#read().catch((thrown: unknown) => this.fail(CursorxError.from(thrown)));
  }

  /** Only after a good result may the process still be running when this settles. */
  async ending(): Promise<RunEnding> {
    const { promise: ending } = this.#ending;
    const signal = this.feed.stopping;
    try {
      const started = Promise.race([this.#started.promise, ending]);
      await this.feed.untimed(within(started, { ms: this.session.cli.limits.startMs, task: "start", signal }));
      return await abortable(ending, signal);
    } catch (thrown) {
      await this.child.stop();
      // Its last events must still be heard, since they may prove a breach.
      await ending.catch(() => {});
      throw thrown;
    }
  }

  fail(error: CursorxError): void {
    this.#over = true;
    this.#ending.reject(error);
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
    this.#ending.resolve({ exit: await this.child.reap() });
  }

  #take(event: JsonObject): void {
    this.#started.resolve();
    this.chatId = stringOr(event.session_id, this.chatId);
    this.listener.hear(event);
    if (this.listener.breach) this.fail(this.listener.breach);
    else if (event.type === "result") this.#conclude(event);
    else if (event.type === "system" && event.subtype === "init") {
      const mismatch = modelMismatch(this.session.model, stringOr(event.model, ""));
      if (mismatch) this.fail(mismatch);
    }
  }

  #conclude(result: JsonObject): void {
    if (this.feed.stopping.aborted) return this.fail(cancelled());
    if (result.is_error === true || (result.subtype ?? "success") !== "success") {
      const words = stringOr(result.error, "") || stringOr(result.result, "") || "The turn failed";
      return this.fail(parseFailure(this.child.redact(words)));
    }
    this.#over = true;
    this.#ending.resolve({ result });
  }
}
