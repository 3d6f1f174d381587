/** Opening a session by its name, as the commands do. */
import { join } from "node:path";
import { CursorxError } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import type { McpServer } from "../cursor/session.ts";
import type { Engine } from "../engine/engine.ts";
import { planWorktree, worktreeHome, type WorktreeRef, worktreesFolder } from "../workspace/worktree.ts";
import { assertBelongs, Conversation, type ConversationOptions } from "./conversation.ts";
import type { SavedSession } from "./saved-session.ts";
import { newSessionName, type SessionStore } from "./session-store.ts";
import { UNSAVED } from "./session-worktree.ts";
import type { Choices } from "./setup.ts";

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
  /** Gives a new session a worktree. A saved one keeps its own in any case. */
  worktree?: boolean;
  instructions?: string;
  mcpServers?: readonly McpServer[];
}

/** Where and how a command holds its conversations. */
export interface ConversationContext {
  spec: ConversationSpec;
  engine: Engine;
  store: SessionStore;
}

/** What differs between front ends, such as a user at the terminal and a script. */
type Interaction = Partial<
  Pick<ConversationOptions, "host" | "hooks" | "onWait" | "keepWatching" | "spares" | "mcpServers" | "onCommands">
>;

/** The session of that name, saved or new. It starts nothing. */
export async function openConversation(
  context: ConversationContext,
  id: string = newSessionName(),
  interaction: Interaction = {},
): Promise<Conversation> {
  return createConversation(context, id, context.spec.save ? await context.store.load(id) : undefined, interaction);
}

/** Opens a conversation for a caller that has already loaded its session, or knows that it is new. */
export async function createConversation(
  { spec, engine, store }: ConversationContext,
  id: string,
  saved: SavedSession | undefined,
  interaction: Interaction,
): Promise<Conversation> {
  const { cwd, policy, save, replaying, defaults, asked, instructions, mcpServers } = spec;
  if (saved) assertBelongs(id, saved, cwd);
  const choices = {
    model: asked.model ?? saved?.model ?? defaults.model,
    mode: asked.mode ?? saved?.mode ?? defaults.mode,
    approve: defaults.approve,
  };
  const worktree = await chooseWorktree(spec, saved, engine.env, id);
  const given = { cwd, policy, instructions, mcpServers, replaying, worktree, store: save ? store : undefined };
  return new Conversation({ engine, host: "repl", id, choices, ...given, ...interaction });
}

/** The worktree that the session has or is to get. Throws `usage` if it asks for one and cannot have it. */
async function chooseWorktree(
  { cwd, worktree, save, policy }: ConversationSpec,
  saved: SavedSession | undefined,
  env: Env,
  name: string,
): Promise<WorktreeRef | undefined> {
  if (saved?.worktree || !worktree) return saved?.worktree;
  if (saved) {
    throw new CursorxError("usage", `Only a new session can get a worktree, and ${name} exists already.`, {
      hint: "Choose another name, or leave out --worktree.",
    });
  }
  if (!save && !policy.readOnly) {
    throw new CursorxError("usage", "The work in a worktree would be lost with a session that is not saved.", {
      hint: "Save the session, or add --read-only.",
    });
  }
  const home = save ? worktreeHome(env, name) : join(worktreesFolder(env), UNSAVED + crypto.randomUUID());
  return planWorktree(env, home, cwd);
}
