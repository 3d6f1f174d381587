import { attach } from "../agent/attachments.ts";
import type { Conversation } from "../agent/conversation.ts";
import { type ConversationContext, openConversation } from "../agent/open-conversation.ts";
import type { Choices } from "../agent/setup.ts";
import { type Part, textPart } from "../core/content.ts";
import { CursorxError } from "../core/errors.ts";
import { isEnd } from "../core/events.ts";
import type { ModelInfo } from "../core/model.ts";
import { oneLine, quoteForShell } from "../core/printable.ts";
import { onTermination } from "../core/signals.ts";
import { VERSION } from "../core/version.ts";
import { grantsTrust, rememberTrust, untrustedHooks } from "../cursor/trust.ts";
import { cancelTask, followTask } from "../tasks/follow.ts";
import { findTask, isLive, type TaskStatus } from "../tasks/status.ts";
import { createStyle, dimmed, wrapped } from "../terminal/style.ts";
import type { UndoneFile, UndoReport } from "../workspace/report.ts";
import { Asker } from "./asking.ts";
import { complete, WorkspaceVocabulary } from "./completion.ts";
import { errorLines, noticeLines } from "./display/activity.ts";
import { lastTurnsLines, promptLines, promptMarker } from "./display/saved-turns.ts";
import { Screen } from "./display/screen.ts";
import { Spinner } from "./display/spinner.ts";
import { statusLines } from "./display/status-line.ts";
import { TurnView } from "./display/turn-view.ts";
import { PromptHistory } from "./input/history.ts";
import { Keyboard } from "./input/keyboard.ts";
import { readLine } from "./input/line-editor.ts";
import { findMentions } from "./input/mentions.ts";
import { inert, literal } from "./input/paste.ts";
import { pick } from "./input/picker.ts";
import { type ReplRequest, WAITING_FOR_OTHER } from "./one-shot.ts";
import { type Controls, slashCommand } from "./slash-commands.ts";
import { type Progress, TerminalWait, type WaitOptions } from "./terminal-wait.ts";
import type { Terminal } from "./terminal.ts";

/** Cursor announces its commands unasked, up to this long after it has started. */
const ANNOUNCEMENT_MS = 3000;
const MIN_CATCH_UP_ROWS = 12;

/** Holds a conversation at the terminal until the user leaves. Throws when there is no Cursor to talk to. */
export async function runInteractive(context: ConversationContext, request: ReplRequest): Promise<void> {
  const { stdin, stdout } = process;
  using keyboard = new Keyboard(stdin, stdout);
  const terminal = { keyboard, screen: new Screen(stdout), style: createStyle(stdout, request.env), env: request.env };
  const repl = new Repl(terminal, context, request);

  const interrupt = (): void => repl.leave(new CursorxError("cancelled", "Interrupted."));
  using _signals = onTermination(interrupt, ["SIGTERM", "SIGHUP"]);
  // Ctrl-C is a signal while an editor has the terminal, and must not end the session then either.
  process.on("SIGINT", () => repl.cancel());
  // The window has been closed.
  for (const stream of [stdin, stdout]) stream.on("error", interrupt);
  stdin.on("end", interrupt);
  stdout.on("resize", () => terminal.screen.resized());
  await repl.run();
}

class Repl implements Controls {
  conversation!: Conversation;
  readonly #history: PromptHistory;
  readonly #vocabulary: WorkspaceVocabulary;
  readonly #leaving = new AbortController();
  #asker!: Asker;
  /** The files from `--file` and `--image`, which go with the first prompt. */
  #attached: Part[];
  #starting: Spinner | undefined;
  #startedAt = 0;
  /** The look-up of the account's models, for Tab. */
  #discovery: Promise<void> | undefined;
  /** The latest wait, which is what Ctrl-C cancels. */
  #wait: TerminalWait | undefined;
  #failure: CursorxError | undefined;

  constructor(
    readonly terminal: Terminal,
    readonly context: ConversationContext,
    private readonly request: ReplRequest,
  ) {
    this.#attached = request.attached;
    this.#history = new PromptHistory(terminal.env, { save: context.spec.save || context.spec.replaying });
    this.#vocabulary = new WorkspaceVocabulary(context, terminal.env);
  }

  async run(): Promise<void> {
    await this.#history.load().catch((error: unknown) => this.#report(error));
    await this.#vocabulary.learnModels({ discover: "never" });
    await this.#askForTrust();
    await this.#open(this.request.session, this.context);
    try {
      this.#printDim(`cursorx ${VERSION} · session ${this.conversation.id} · /help`);
      for (const text of this.request.notices) this.terminal.screen.print(noticeLines(text, this.terminal.style));
      await this.#catchUp();
      // The arguments may well be a file's content, put there by the shell.
      let line = inert(this.request.text) || (await this.#read());
      while (line !== undefined && !this.#leaving.signal.aborted) {
        if (line.trim()) await this.#handle(line).catch((error: unknown) => this.#report(error));
        line = await this.#read();
      }
    } finally {
      using _wait = new TerminalWait(this.terminal, { label: "Closing Cursor" });
      this.#leaving.abort();
      await Promise.all([this.conversation.close(), this.#discovery]);
    }
    if (this.#failure) throw this.#failure;
    const { id, turns } = this.conversation;
    if (!this.context.spec.save || turns.length === 0) return;
    this.#printDim(`To continue: cursorx repl --session ${quoteForShell(id)}`);
  }

  leave(failure?: CursorxError): void {
    this.#failure ??= failure;
    this.cancel();
    this.#leaving.abort();
  }

  cancel(): void {
    this.#wait?.interrupt();
  }

  async models(): Promise<ModelInfo[]> {
    using wait = this.#beginWait({ label: "Listing the models" });
    const { models, error } = await this.context.engine.cursor.models({ signal: wait.signal });
    if (error) this.#report(error);
    return models;
  }

  async announced(name: string): Promise<boolean> {
    const has = (): boolean => this.conversation.applied?.commands.some((command) => command.name === name) ?? false;
    if (has()) return true;
    using wait = this.#beginWait({ label: "Waiting for Cursor's commands" });
    if (!this.conversation.applied) {
      await this.conversation.prepare({}, wait.signal);
      this.#startedAt = performance.now();
    }
    const due = (): boolean => performance.now() < this.#startedAt + ANNOUNCEMENT_MS && !wait.signal.aborted;
    while (!this.conversation.applied?.commands.length && due()) await Bun.sleep(50);
    return has();
  }

  async change(changes: Partial<Choices>): Promise<void> {
    using wait = this.#beginWait({ label: "Switching" });
    await this.conversation.prepare(changes, wait.signal);
    if (changes.approve) this.#asker.forgetAlways();
  }

  async undo({ earlier, commands }: { earlier: boolean; commands: boolean }): Promise<UndoReport> {
    using wait = this.#beginWait({ label: "Undoing" });
    const { signal } = wait;
    const ask = (files: UndoneFile[]): Promise<boolean> => this.#asker.undoesCommands(files, signal);
    return await this.conversation.undo({ earlier, commands: commands || ask, signal });
  }

  async redo(): Promise<UndoReport> {
    using wait = this.#beginWait({ label: "Redoing" });
    return await this.conversation.redo(wait.signal);
  }

  async switchTo(name?: string): Promise<void> {
    const worktree = this.context.spec.worktree && !(name && this.context.store.has(name));
    const spec = { ...this.context.spec, defaults: this.conversation.choices, asked: {}, worktree };
    {
      using _wait = new TerminalWait(this.terminal, { label: "Switching" });
      await this.#open(name, { ...this.context, spec });
    }
    await this.#catchUp();
  }

  pick(lines: string[]): Promise<number | undefined> {
    return pick(this.terminal, lines, this.#leaving.signal);
  }

  /** Shows a spinner until the result is disposed of. Ctrl-C and Esc abort its signal. */
  #beginWait(progress: Progress, options?: WaitOptions): TerminalWait {
    this.#wait = new TerminalWait(this.terminal, progress, options);
    return this.#wait;
  }

  /** Throws unless Cursor may start here. */
  async #askForTrust(): Promise<void> {
    const { cwd, policy, defaults, worktree, save } = this.context.spec;
    const { session } = this.request;
    // A worktree leaves the hooks of an untrusted project out.
    const hasWorktree = worktree || (save && session && (await this.context.store.load(session))?.worktree);
    if (grantsTrust(policy, defaults.approve) || hasWorktree) return;
    const hooks = await untrustedHooks(this.terminal.env, cwd);
    if (!hooks) return;
    const asker = new Asker(this.terminal, () => this.leave());
    if (await asker.trusts(hooks.files, this.#leaving.signal)) return rememberTrust(this.terminal.env, hooks.project);
    throw new CursorxError("untrusted", `Cursor was not started, since it would run ${hooks.files.join(" and ")}.`);
  }

  async #open(name: string | undefined, context: ConversationContext): Promise<void> {
    const { screen, style } = this.terminal;
    const asker = new Asker(this.terminal, (key) => this.#wait?.obey(key));
    const onWait = (): void => screen.print(noticeLines(WAITING_FOR_OTHER, style));
    const conversation = await openConversation(context, name, { hooks: asker.hooks, onWait, keepWatching: true });
    await this.conversation?.close();
    this.conversation = conversation;
    this.#asker = asker;
  }

  /** Shows the end of the session that was just opened, and follows its task. Cursor then starts behind the prompt. */
  async #catchUp(): Promise<void> {
    const { screen, style } = this.terminal;
    const { id, workspace } = this.conversation;
    const { spec, store } = this.context;
    const saved = spec.save ? await store.load(id) : undefined;
    if (saved) {
      const { status, run } = await findTask(store, id);
      const hasTask = run !== undefined && isLive(status);
      const earlier = saved.turns.slice(0, hasTask ? status.turnIndex : undefined);
      screen.gap();
      screen.print(lastTurnsLines(earlier, workspace, style, Math.max(MIN_CATCH_UP_ROWS, screen.rows - 6)));
      if (hasTask) await this.#followTask(status);
    }
    if (!this.#leaving.signal.aborted) void this.#warmUp(this.conversation);
  }

  /** Shows the session's task from its start, and answers its requests. */
  async #followTask({ prompt = "" }: TaskStatus): Promise<void> {
    const { screen, style, env } = this.terminal;
    const { id, workspace } = this.conversation;
    const view = new TurnView(screen, style, workspace);
    view.label = "Waiting for the task";
    const cancel = (): Promise<void> => cancelTask(env, id).catch((error: unknown) => this.#report(error));
    const keys = { escape: cancel, "ctrl-c": () => this.leave(), "ctrl-d": () => this.leave() };
    this.#printDim("A task is at work here. Esc cancels it, and Ctrl-D leaves it running.");
    screen.print(promptLines([textPart(prompt)], style));
    using wait = this.#beginWait(view, { keys });
    for await (const event of followTask(env, id, { signal: wait.signal, hooks: this.#asker.hooks })) {
      view.show(event);
      if (isEnd(event)) return;
    }
    this.#printDim(`The task runs on. To look again: cursorx repl --session ${quoteForShell(id)}`);
  }

  async #warmUp(conversation: Conversation): Promise<void> {
    const { screen, style } = this.terminal;
    using spinner = new Spinner(style, () => screen.refresh());
    this.#starting = spinner;
    try {
      await conversation.prepare();
      this.#startedAt = performance.now();
      // The models are listed only now, so as not to slow the start. With a fresh cache, that starts no process.
      this.#discovery ??= this.#vocabulary.learnModels({ signal: this.#leaving.signal });
    } catch (thrown) {
      const error = CursorxError.from(thrown);
      if (error.code === "cli_missing" || error.code === "signed_out") this.leave(error);
      // Work that is waiting behind this will try again, and report for itself.
      else if (error.code !== "cancelled" && !this.#wait?.active) this.#report(error);
    }
    if (this.#starting === spinner) this.#starting = undefined;
    screen.refresh();
  }

  async #read(): Promise<string | undefined> {
    const { style } = this.terminal;
    await this.#vocabulary.learnSessions();
    return readLine(this.terminal, {
      marker: promptMarker(style),
      header: () => [
        ...(this.#starting ? [this.#starting.line("Starting Cursor")] : []),
        ...statusLines(this.conversation, this.context.spec.policy.readOnly ?? false, style),
      ],
      history: this.#history.entries,
      complete: (before) => complete(before, this.#vocabulary.within(this.conversation)),
      typeAhead: true,
      signal: this.#leaving.signal,
    });
  }

  async #handle(line: string): Promise<void> {
    const { screen, style } = this.terminal;
    screen.print(wrapped(style.paint("bold", literal(line)), style.columns, promptMarker(style)));
    await this.#history.add(line).catch((error: unknown) => this.#report(error));
    const lines = await slashCommand(line)?.(this);
    if (!lines) return this.#turn(line.trim());
    screen.print(lines);
    screen.gap();
  }

  async #turn(text: string): Promise<void> {
    const { screen, style, env } = this.terminal;
    const { workspace, policy } = this.conversation;
    const mentions = [...new Map(findMentions(text, workspace, env).map((file) => [file.path, file])).values()];
    const prompt = [
      textPart(literal(text)),
      ...(await attach(mentions, { cwd: workspace, policy }, env)),
      ...this.#attached,
    ];
    if (mentions.length > 0) this.#printDim(`Attached ${mentions.map(({ name }) => name).join(", ")}`);
    this.#attached = [];

    screen.gap();
    const view = new TurnView(screen, style, workspace);
    using wait = this.#beginWait(view, this.request);
    for await (const event of this.conversation.turn(prompt, { signal: wait.signal })) {
      if (!this.#leaving.signal.aborted) view.show(wait.withTimeoutError(event));
    }
  }

  #printDim(text: string): void {
    const { screen, style } = this.terminal;
    screen.print(dimmed(oneLine(text), style));
  }

  #report(thrown: unknown): void {
    const { screen, style } = this.terminal;
    screen.print(errorLines(CursorxError.from(thrown), style));
    screen.gap();
  }
}
