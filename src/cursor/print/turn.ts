import { type Part, textOf } from "../../core/content.ts";
import { CursorxError } from "../../core/errors.ts";
import type { StopReason } from "../../core/events.ts";
import type { Exit } from "../../wire/child.ts";
import { type JsonObject, stringOr } from "../../wire/json.ts";
import type { CliProcess } from "../cli.ts";
import { exitFailure, quote } from "../failures.ts";
import type { Groundwork } from "../groundwork.ts";
import type { Mode } from "../session.ts";
import type { TurnFeed } from "../turn-feed.ts";
import { retrying } from "../waiting.ts";
import type { Build } from "./build.ts";
import type { Chat } from "./chat.ts";
import { argumentsOf, removesBuiltIns } from "./command.ts";
import { type Lasting, Listener } from "./listener.ts";
import type { PickedModel } from "./model-picker.ts";
import { removePlugin, writePlugin } from "./plugin.ts";
import { composePrompt, type ImageRoute } from "./prompt.ts";
import { PrintRun } from "./run.ts";

/** A session as its turns see it. */
export interface SessionState extends Groundwork, Lasting {
  build: Build;
  chat: Chat;
  model: PickedModel;
  mode: Mode;
}

/** One prompt. It takes several processes only if the build refuses a flag, or a start fails in passing. */
export class PrintTurn {
  #run: PrintRun | undefined;
  #listener: Listener | undefined;

  constructor(
    private readonly session: SessionState,
    private readonly parts: readonly Part[],
    private readonly feed: TurnFeed,
  ) {}

  async run(): Promise<StopReason | CursorxError> {
    const { feed, parts } = this;
    const { limits } = this.session.cli;
    if (parts.every(({ type }) => type === "text") && !textOf(parts).trim()) {
      return new CursorxError("usage", "The prompt is empty.");
    }
    feed.watchSilence(limits, (error) => this.#run?.fail(error));
    const transient = ({ code, retryable }: CursorxError): boolean => retryable && code !== "crashed" && !feed.shown;
    try {
      await retrying(() => this.#attempt(), transient, limits, feed.stopping);
      return "end_turn";
    } catch (thrown) {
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
    const { child, args, unseen } = await feed.excused(this.#launch());
    const listener = (this.#listener = new Listener(feed, session, unseen));
    this.#run = new PrintRun(child, feed, listener, session.model, session.cli.limits);
    const ending = await this.#run.ending();
    if ("result" in ending) return this.#conclude(ending.result, listener);
    if (feed.shown || !session.build.learnFrom(ending.exit, args)) throw failureAt(ending.exit);
    return this.#attempt();
  }

  async #launch(): Promise<{ child: CliProcess; args: string[]; unseen: string[] }> {
    const { cli, options, profile, rules, build, chat, model, mode, notices } = this.session;
    const { cwd, credentials, mcpServers = [], hooks } = options;
    await chat.check();
    const { text, attached, unseen } = await composePrompt(this.parts, this.#imageRoute, profile);
    const plugin = mcpServers.length > 0 ? await writePlugin(profile, mcpServers) : undefined;
    const args = argumentsOf({ cwd, model: model.id, mode, rules, chat: chat.id, plugin, images: attached }, build);
    if (rules.sealed && !removesBuiltIns(build)) notices.once("builtInsKept");

    const start = { kind: "print", args, cwd, profile, credentials, mcpServers, hooks, input: text };
    return { child: await cli.start({ ...start, signal: this.feed.stopping }), args, unseen };
  }

  async #conclude(result: JsonObject, listener: Listener): Promise<void> {
    const { chat } = this.session;
    listener.conclude(result);
    const id = stringOr(result.session_id, chat.id ?? "");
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
