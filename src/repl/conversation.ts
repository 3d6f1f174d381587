import { assertBelongs, type Choices, Conversation, type ConversationOptions } from "../agent/conversation.ts";
import { type AgentEvent, isEnd } from "../agent/events.ts";
import { newSessionName, type SessionStore } from "../agent/session-store.ts";
import type { Part } from "../core/content.ts";
import { messageOf } from "../core/errors.ts";
import type { Engine } from "../engine/engine.ts";
import type { OneShotTurn } from "./one-shot.ts";
import { EditLog, type TurnChoice, type UndoReport } from "./undo/edit-log.ts";
import { EditWatcher } from "./undo/edit-watcher.ts";

/** All that a command's flags say about its conversations. It is plain data, so that a keeper can be sent it. */
export interface ConversationSpec {
  cwd: string;
  policy: { readOnly?: boolean; allow?: string[]; deny?: string[]; trust?: boolean };
  /** Whether sessions are read and saved. */
  save: boolean;
  /** Cursor is played by a recording, so its calls change no file. */
  replaying: boolean;
  /** For a new session. A saved one keeps its own model and mode, unless they are in `asked`. */
  defaults: Choices;
  asked: Partial<Choices>;
}

/** Where and how this run holds its conversations. */
export interface ReplContext {
  spec: ConversationSpec;
  engine: Engine;
  store: SessionStore;
}

/** What differs between a user at the terminal and a script. */
type InteractionOptions = Pick<ConversationOptions, "hooks" | "onWait" | "keepWatching">;

/** A conversation whose last turn can be shown and taken back. */
export class ReplConversation extends Conversation {
  readonly #context: ReplContext;
  readonly #unsavedEdits: EditLog;
  #hold: Promise<Disposable | undefined> | undefined;

  constructor(context: ReplContext, id: string, choices: Choices, interaction: InteractionOptions) {
    const { spec, engine, store } = context;
    const { cwd, policy, save } = spec;
    super({ engine, host: "repl", id, cwd, choices, policy, store: save ? store : undefined, ...interaction });
    this.#context = context;
    this.#unsavedEdits = new EditLog(cwd);
  }

  get edits(): EditLog {
    const { spec, store } = this.#context;
    return spec.save ? new EditLog(this.cwd, store.undoPath(this.id)) : this.#unsavedEdits;
  }

  override async prepare(...args: Parameters<Conversation["prepare"]>): Promise<void> {
    await this.#markOpen();
    return super.prepare(...args);
  }

  /** Like `stream`, and it keeps what the turn changes. */
  async *turn(prompt: Part[], options: OneShotTurn): AsyncGenerator<AgentEvent, void> {
    const { replaying, policy } = this.#context.spec;
    if (replaying) return void (yield* this.stream(prompt, options));

    await this.#markOpen();
    // An edit log that cannot be used is reported, and must not fail the turn.
    let fault: unknown;
    const tolerate = <T>(work: Promise<T>): Promise<T | undefined> =>
      work.catch((error: unknown) => void (fault = error));
    const note = await tolerate(this.edits.note());
    const mayWrite = !policy.readOnly && this.choices.approve !== "none";
    const watcher = new EditWatcher(this.cwd, this.edits, { mayWrite });
    const sent = note ? [note, ...prompt] : prompt;
    for await (const event of this.stream(sent, options)) {
      if (event.type === "start") await tolerate(watcher.start());
      else if (event.type === "tool") await tolerate(watcher.see(event.call));
      else if (isEnd(event)) {
        // One that ended before Cursor began is the session's last turn all the same.
        if (this.turns.at(-1)?.prompt === sent) await tolerate(watcher.start());
        await tolerate(watcher.end());
        if (fault) yield { type: "notice", text: `This turn's edits may not be undoable: ${messageOf(fault)}.` };
      }
      yield event;
    }
  }

  async undo(choice: TurnChoice): Promise<UndoReport> {
    const { spec, store } = this.#context;
    using _lock = spec.save ? await store.lockAtOnce(this.id) : undefined;
    return await this.edits.undo(choice);
  }

  override async close(): Promise<void> {
    (await this.#hold)?.[Symbol.dispose]();
    await super.close();
  }

  /** Only once it is used, since a spare is named late. */
  async #markOpen(): Promise<void> {
    const { spec, store } = this.#context;
    if (spec.save) await (this.#hold ??= store.hold(this.id));
  }
}

/** The session of that name, saved or new. It starts nothing. */
export async function openConversation(
  context: ReplContext,
  name: string = newSessionName(),
  interaction: InteractionOptions = {},
): Promise<ReplConversation> {
  const { cwd, save, defaults, asked } = context.spec;
  const saved = save ? await context.store.load(name) : undefined;
  if (saved) assertBelongs(name, saved, cwd);
  const choices = {
    model: asked.model ?? saved?.model ?? defaults.model,
    mode: asked.mode ?? saved?.mode ?? defaults.mode,
    approve: defaults.approve,
  };
  return new ReplConversation(context, name, choices, interaction);
}
