import { assertBelongs, Conversation, type ConversationOptions } from "../agent/conversation.ts";
import type { Choices } from "../agent/link.ts";
import { newSessionName, type SessionStore } from "../agent/session-store.ts";
import type { Part } from "../core/content.ts";
import type { AgentEvent } from "../agent/events.ts";
import type { Cursor } from "../cursor/session.ts";
import type { OneShotTurn } from "./one-shot.ts";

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
export interface Workspace {
  spec: ConversationSpec;
  cursor: Cursor;
  store: SessionStore;
}

export class ReplConversation extends Conversation {
  turn(prompt: Part[], { signal }: OneShotTurn): AsyncGenerator<AgentEvent> {
    return this.stream(prompt, signal);
  }
}

/** The session of that name, saved or new. It starts nothing. */
export async function openConversation(
  { spec, cursor, store }: Workspace,
  name: string = newSessionName(),
  listeners: Pick<ConversationOptions, "hooks" | "onWait"> = {},
): Promise<ReplConversation> {
  const { cwd, policy, save, defaults, asked } = spec;
  const saved = save ? await store.load(name) : undefined;
  if (saved) assertBelongs(name, saved, cwd);
  const choices = {
    model: asked.model ?? saved?.model ?? defaults.model,
    mode: asked.mode ?? saved?.mode ?? defaults.mode,
    approve: defaults.approve,
  };
  const { readOnly } = policy;
  return new ReplConversation({
    id: name,
    cwd,
    cursor,
    readOnly,
    choices,
    store: save ? store : undefined,
    ...listeners,
  });
}
