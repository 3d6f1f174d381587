import { type Part, textOf } from "../../core/content.ts";
import { CursorxError } from "../../core/errors.ts";
import type { Exit } from "../../wire/child.ts";
import type { CliProcess } from "../cli.ts";
import { exitFailure, quote, TeardownError } from "../failures.ts";
import type { SessionSetup } from "../session-setup.ts";
import type { Mode } from "../session.ts";
import { requireTrust } from "../trust.ts";
import type { TurnFeed, TurnOutcome } from "../turn-feed.ts";
import type { Build } from "./build.ts";
import type { Chat } from "./chat.ts";
import { argumentsOf, removesBuiltIns } from "./command.ts";
import { type SessionContext, PrintListener } from "./listener.ts";
import type { PickedModel } from "./model-picker.ts";
import { removePlugin, writePlugin } from "./plugin.ts";
import { composePrompt, type ImageRoute } from "./prompt.ts";
import { PrintRun } from "./run.ts";

/** A session as its turns see it. */
export interface PrintSessionState extends SessionSetup, SessionContext {
  build: Build;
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

  async run(): Promise<TurnOutcome> {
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
    const { child, args, unseen } = await feed.excused(this.#launch());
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
