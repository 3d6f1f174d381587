import { existsSync } from "node:fs";
import { realpath } from "node:fs/promises";
import { join } from "node:path";
import { hexDigest } from "../../core/digest.ts";
import { CursorxError } from "../../core/errors.ts";
import { readText, writePrivate } from "../../core/files.ts";
import { parseObject, stringOr } from "../../wire/json.ts";
import { sessionLost } from "../failures.ts";
import type { SessionSetup } from "../session-setup.ts";

/** An id becomes part of a path and an argument. */
export const CHAT_ID = /^\w[\w-]*$/;

/** Where print mode stores a chat. `workspace` is the folder's real name. */
export function chatFolder(profile: string, workspace: string, id: string): string {
  return join(profile, "chats", hexDigest(workspace, "md5"), id);
}

/**
 * Cursor's stored copy of a conversation. Cursor picks its id during the first turn, so a file in the
 * profile keeps it. Only a turn that ended normally makes a chat worth resuming.
 */
export class Chat {
  id: string | undefined;
  readonly #idFile: string;

  constructor(private readonly setup: SessionSetup) {
    this.#idFile = join(setup.profile.folder, "chat.json");
  }

  /** Takes up the chat of an earlier session. */
  async recall(): Promise<void> {
    const id = stringOr(parseObject((await readText(this.#idFile)) ?? "")?.id, "");
    if (!id) throw sessionLost("none of its turns had ended");
    this.id = id;
    await this.requireStored();
  }

  /** Takes the id that a finished turn gave, if it gave any. */
  async remember(id = this.id ?? ""): Promise<void> {
    if (!CHAT_ID.test(id)) {
      throw new CursorxError("protocol", "Cursor's result names no chat.", { hint: "Update cursorx and the CLI." });
    }
    if (id !== this.id) await writePrivate(this.#idFile, JSON.stringify({ id }));
    this.id = id;
  }

  /** Throws unless the chat is still there, because `--resume` would silently start an empty one. */
  async requireStored(): Promise<void> {
    const { profile, options } = this.setup;
    // Without its rules, the CLI must not start at all.
    if (!profile.exists) throw sessionLost("its profile has been removed");
    if (this.id === undefined) return;
    const folder = chatFolder(profile.folder, await realpath(options.cwd), this.id);
    const meta = await readText(join(folder, "meta.json"));
    const stored = meta === undefined ? existsSync(join(folder, "store.db")) : parseObject(meta)?.hasConversation;
    if (stored !== true) throw sessionLost("its chat is no longer stored");
  }
}
