import type { Part } from "../../core/content.ts";
import { CursorxError } from "../../core/errors.ts";
import type { Turn } from "../../core/events.ts";
import type { AppliedModel, ModelRequest } from "../../core/model.ts";
import type { Approve } from "../../core/settings.ts";
import type { Mode, Session, SessionRef } from "../session.ts";
import { TurnFeed } from "../turn-feed.ts";
import type { ModelPicker } from "./model-picker.ts";
import { PrintTurn, type SessionState } from "./turn.ts";

/** A conversation that has a process only during a turn. */
export class PrintSession implements Session {
  readonly ref: SessionRef;
  readonly approve: Approve;
  readonly #state: SessionState;
  readonly #picker: ModelPicker;
  readonly #closing = new AbortController();
  /** Why no further turn can run. */
  #ruin: CursorxError | undefined;
  /** Two processes must not write to one chat, so everything takes its turn. */
  #queue: Promise<unknown> = Promise.resolve();

  constructor(state: SessionState, picker: ModelPicker) {
    // Cursor names its chat only during the first turn, and the profile keeps that name.
    this.ref = { backend: "print", profile: state.profile.name, id: state.profile.name };
    this.approve = state.rules.approve;
    this.#state = state;
    this.#picker = picker;
  }

  get model(): AppliedModel {
    return this.#state.model.applied;
  }

  get alive(): boolean {
    return !this.#closing.signal.aborted && !this.#ruin;
  }

  prompt(parts: readonly Part[], signal?: AbortSignal): Turn {
    const { signal: closing } = this.#closing;
    if (closing.aborted) this.#ruin ??= new CursorxError("crashed", "This session has been closed.", REOPEN);
    const feed = new TurnFeed(() => this.model, signal ? AbortSignal.any([signal, closing]) : closing);
    void this.#inOrder(() => this.#run(parts, feed));
    return feed.turn;
  }

  setModel(model: ModelRequest): Promise<void> {
    return this.#inOrder(async () => {
      this.#state.model = await this.#picker.pick(model, this.#state.options, this.#closing.signal);
    });
  }

  setMode(mode: Mode): Promise<void> {
    return this.#inOrder(async () => void (this.#state.mode = mode));
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#queue;
    if (this.#state.chat.id === undefined && !this.#state.options.resume) await this.#state.profile.remove();
  }

  async #run(parts: readonly Part[], feed: TurnFeed): Promise<void> {
    if (this.#ruin) return feed.end(this.#ruin);
    this.#state.profile.touch();
    const turn = new PrintTurn(this.#state, parts, feed);
    const outcome = await turn.run();
    if (typeof outcome !== "string" && ["fence_breached", "session_lost"].includes(outcome.code)) this.#ruin = outcome;
    feed.end(outcome);
    await turn.clearUp();
  }

  #inOrder(work: () => Promise<void>): Promise<void> {
    const done = this.#queue.then(work);
    this.#queue = done.catch(() => {});
    return done;
  }
}

const REOPEN = { hint: "Open it again with `resume`.", retryable: true };
