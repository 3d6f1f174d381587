import { type Part, textOf } from "../../core/content.ts";
import { CursorxError } from "../../core/errors.ts";
import type { Exit } from "../../wire/child.ts";
import { type JsonObject, parseMessage, stringOr } from "../../wire/json.ts";
import type { CliProcess } from "../cli.ts";
import { cancelled, exitFailure, failureOf, quote, TeardownError } from "../failures.ts";
import type { Limits } from "../limits.ts";
import type { SessionSetup } from "../session-setup.ts";
import type { Mode } from "../session.ts";
import { requireTrust } from "../trust.ts";
import type { TurnFeed, ReportedEnding } from "../turn-feed.ts";
import { abortable, within } from "../waiting.ts";
import type { Chat } from "./chat.ts";
import { argumentsOf, type PrintBuild, removesBuiltIns } from "./command.ts";
import { PrintListener, type SessionContext } from "./listener.ts";
import { type PickedModel, swapIn } from "./model-picker.ts";
import { removePlugin, writePlugin } from "./plugin.ts";
import { composePrompt, type ImageRoute } from "./prompt.ts";

/** A session as its turns see it. */
export interface PrintSessionState extends SessionSetup, SessionContext {
  build: PrintBuild;
  chat: Chat;
  model: PickedModel;
  mode: Mode;
}

/** One prompt. It takes several processes only if the build refuses a flag. */
export class PrintTurn {
  #run: PrintRun | undefined;
  #listener: PrintListener | undefined;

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
    const { limits } = this.session.cli;
    if (parts.every(({ type }) => type === "text") && !textOf(parts).trim()) {
      return new CursorxError("usage", "The prompt is empty.");
    }
    feed.limitSilence(limits, (error) => this.#run?.fail(error));
    try {
      await this.#attempt();
      return "end_turn";
    } catch (thrown) {
      // The answer stands, so the next turn goes on from it. Failing that, it is rebuilt.
      if (thrown instanceof TeardownError && feed.answered) await this.#rememberChat().catch(() => {});
      return this.#listener?.breach ?? (feed.stopping.aborted ? "cancelled" : CursorxError.from(thrown));
    }
  }

  /** Resolves once its process is gone. It never rejects. */
  async clearUp(): Promise<void> {
    await this.#run?.reap();
    // What cannot be removed now goes with the profile.
    await removePlugin(this.session.profile).catch(() => {});
  }

  async #attempt(): Promise<void> {
    const { feed, session } = this;
    feed.stopping.throwIfAborted();
    const { child, args, unseen } = await feed.untimed(this.#launch());
    const listener = (this.#listener = new PrintListener(feed, session, unseen));
    this.#run = new PrintRun(child, feed, listener, session.model, session.cli.limits);
    const ending = await this.#run.ending();
    if ("result" in ending) {
      listener.conclude(ending.result);
      return this.#rememberChat();
    }
    if (feed.shown || !session.build.learnFrom(ending.exit, args)) throw failureAt(ending.exit);
    return this.#attempt();
  }

  async #launch(): Promise<{ child: CliProcess; args: string[]; unseen: string[] }> {
    const { cli, options, profile, rules, build, chat, model, mode, notices } = this.session;
    const { cwd, credentials, mcpServers = [], hooks } = options;
    await chat.check();
    // A project can gain hooks between two turns.
    await requireTrust(cli.env, options);
    const { text, attached, unseen } = await composePrompt(this.parts, this.#imageRoute, profile);
    const plugin = mcpServers.length > 0 ? await writePlugin(profile, mcpServers) : undefined;
    const args = argumentsOf({ cwd, model: model.id, mode, rules, chat: chat.id, plugin, images: attached }, build);
    if (rules.sealed && !removesBuiltIns(build)) notices.once("builtInsKept");

    const start = { kind: "print", args, cwd, profile, credentials, mcpServers, hooks, input: text };
    return { child: await cli.start({ ...start, signal: this.feed.stopping }), args, unseen };
  }

  async #rememberChat(): Promise<void> {
    const { chat } = this.session;
    const id = this.#run?.chatId ?? chat.id ?? "";
    // It becomes part of a path and an argument.
    if (!/^\w[\w-]*$/.test(id)) {
      throw new CursorxError("protocol", "Cursor's result names no chat.", { hint: "Update cursorx and the CLI." });
    }
    await chat.remember(id);
  }

  get #imageRoute(): ImageRoute {
    const { build, rules } = this.session;
    return build.takes("--image") ? "flag" : rules.fences("read") ? "none" : "read";
  }
}

function failureAt(exit: Exit): CursorxError {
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
  #over = false;

  constructor(
    readonly child: CliProcess,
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
      await this.feed.untimed(within(started, { ms: this.limits.startMs, task: "start", signal }));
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
