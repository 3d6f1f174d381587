/** Opening a session by its name, as the commands do. */
import type { Engine } from "../engine/engine.ts";
import { assertBelongs, type Choices, Conversation, type ConversationOptions } from "./conversation.ts";
import { newSessionName, type SessionStore } from "./session-store.ts";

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

/** Where and how a command holds its conversations. */
export interface ConversationContext {
  spec: ConversationSpec;
  engine: Engine;
  store: SessionStore;
}

/** What differs between front ends, such as a user at the terminal and a script. */
type Interaction = Partial<Pick<ConversationOptions, "host" | "hooks" | "onWait" | "keepWatching" | "spares">>;

/** The session of that name, saved or new. It starts nothing. */
export async function openConversation(
  { spec, engine, store }: ConversationContext,
  id: string = newSessionName(),
  interaction: Interaction = {},
): Promise<Conversation> {
  const { cwd, policy, save, replaying, defaults, asked } = spec;
  const saved = save ? await store.load(id) : undefined;
  if (saved) assertBelongs(id, saved, cwd);
  const choices = {
    model: asked.model ?? saved?.model ?? defaults.model,
    mode: asked.mode ?? saved?.mode ?? defaults.mode,
    approve: defaults.approve,
  };
  const keeping = { store: save ? store : undefined, replaying };
  return new Conversation({ engine, host: "repl", id, cwd, choices, policy, ...keeping, ...interaction });
}
