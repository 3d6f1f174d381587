import { assertBelongs, Conversation, type ConversationOptions } from "../agent/conversation.ts";
import type { Choices } from "../agent/link.ts";
import { newSessionName, type SessionStore } from "../agent/session-store.ts";
import { CursorxError } from "../core/errors.ts";
import type { Cursor } from "../cursor/session.ts";

/** Where and how this run holds its conversations. */
export interface Workspace {
  cwd: string;
  cursor: Cursor;
  store: SessionStore;
  /** A replay is not saved: it must not pass for a real session. */
  replaying: boolean;
  readOnly: boolean;
  /** For a new session. A saved one keeps its own model and mode, unless they are in `asked`. */
  defaults: Choices;
  asked: Partial<Choices>;
}

/** The session of that name, saved or new. It starts nothing. */
export async function openConversation(
  { cwd, cursor, store, replaying, readOnly, defaults, asked }: Workspace,
  name: string = newSessionName(),
  listeners: Pick<ConversationOptions, "hooks" | "onWait"> = {},
): Promise<Conversation> {
  const saved = replaying ? undefined : await store.load(name);
  if (saved) assertBelongs(name, saved, cwd);
  const choices = {
    model: asked.model ?? saved?.model ?? defaults.model,
    mode: asked.mode ?? saved?.mode ?? defaults.mode,
    approve: defaults.approve,
  };
  return new Conversation({
    id: name,
    cwd,
    cursor,
    readOnly,
    choices,
    store: replaying ? undefined : store,
    ...listeners,
  });
}

/** The name of this directory's last session. */
export async function lastSession({ cwd, store }: Workspace, onDamage: (error: CursorxError) => void): Promise<string> {
  for await (const session of store.summaries(onDamage)) if (session.cwd === cwd) return session.name;
  throw new CursorxError("usage", `There is no session to continue in ${cwd}.`, {
    hint: "Leave out --continue to start one.",
  });
}

export const WAITING_FOR_OTHER = "Waiting for another cursorx to finish its turn in this session.";
