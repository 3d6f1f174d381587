/** Shows an editor the turns that it did not send itself: saved ones, and one that runs in a task or a terminal. */
import { addAbortListener } from "node:events";
import type { Hooks } from "../agent/hooks.ts";
import type { ConversationContext } from "../agent/open-conversation.ts";
import type { SavedTurn } from "../agent/saved-session.ts";
import { messageOf } from "../core/errors.ts";
import { quoteForShell } from "../core/printable.ts";
import { cancelTask, followTask, waitForTask } from "../tasks/follow.ts";
import { findTask, isLive } from "../tasks/status.ts";
import { counted } from "../terminal/format.ts";
import type { ThreadView } from "./view.ts";

export class ThreadHistory {
  /** What runs the turn that `replay` has left for `follow`, if there is such a turn. */
  runner: "task" | "terminal" | undefined;

  constructor(
    private readonly context: ConversationContext,
    private readonly view: ThreadView,
    /** How many of the session's turns the editor knows of. */
    private known: number,
  ) {}

  /** Shows the turns that have ended. */
  async replay(): Promise<void> {
    const { spec, store } = this.context;
    if (!spec.save || !store.has(this.view.sessionId)) return;
    const { status, run } = await findTask(store, this.view.sessionId);
    if (isLive(status)) this.runner = run ? "task" : "terminal";
    const turns = await this.#load();
    // A task notes its index before it saves its turn. Without an index, its turn was not there when the thread opened.
    if (this.runner === "task") this.known = status.turnIndex ?? this.known;
    else this.known = turns.length - (this.runner ? 1 : 0);
    for (const turn of turns.slice(0, this.known)) {
      await this.view.replayPrompt(turn);
      await this.view.replayReply(turn);
    }
  }

  /**
   * Shows the running turn to its end, and throws if a task fails. `hooks` answer a task's requests. `cancel` ends a
   * task, and `closing` leaves it running. Either ends the wait for a terminal's turn.
   */
  async follow(hooks: Hooks, { cancel, closing }: { cancel: AbortSignal; closing: AbortSignal }): Promise<void> {
    const { view, known: index } = this;
    const { env } = this.context.engine;
    const showPrompt = async (): Promise<void> => {
      const turn = this.known === index && (await this.#load())[index];
      if (!turn) return;
      this.known++;
      await view.replayPrompt(turn);
    };
    await showPrompt();
    if (this.runner === "task") {
      // No request of the editor's is open, so it shows neither a spinner nor a way to stop.
      await view.notice(`This task is still running. \`cursorx stop ${quoteForShell(view.sessionId)}\` ends it.`);
      using _ = addAbortListener(cancel, () => {
        cancelTask(env, view.sessionId).catch((thrown: unknown) => view.notice(messageOf(thrown)));
      });
      for await (const event of followTask(env, view.sessionId, { signal: closing, hooks })) {
        if (event.type === "start" || event.type === "error") await showPrompt();
        if (event.type === "error") throw event.error;
        await view.show(event);
      }
    } else {
      await view.notice("This turn runs in another cursorx. Its answer is shown here once it has ended.");
      const signal = AbortSignal.any([cancel, closing]);
      await waitForTask(env, view.sessionId, { signal });
      const turn = (await this.#load())[index];
      if (turn && !signal.aborted) await view.replayReply(turn);
    }
  }

  /** Notes the editor's own turn, the last of `turns`, and tells the user of earlier ones that were not shown. */
  async addOwnTurn(turns: readonly SavedTurn[]): Promise<void> {
    const unseen = turns.length - 1 - this.known;
    this.known = Math.max(this.known, turns.length);
    if (unseen <= 0) return;
    await this.view.notice(
      `This chat has had ${counted(unseen, "turn")} outside the editor. Open it again from the history to see all of it.`,
    );
  }

  async #load(): Promise<SavedTurn[]> {
    return (await this.context.store.load(this.view.sessionId))?.turns ?? [];
  }
}
