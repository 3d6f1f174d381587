import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { realpath } from "node:fs/promises";
import { join } from "node:path";
import { readText, writePrivate } from "../../core/files.ts";
import { parseObject, stringOr } from "../../wire/json.ts";
import { sessionLost } from "../failures.ts";
import type { SessionSetup } from "../session-setup.ts";

/**
 * Cursor's stored copy of a conversation. Cursor picks its id during the first turn, so a note in the
 * profile keeps it. Only a turn that ended normally makes a chat worth resuming.
 */
export class Chat {
  id: string | undefined;
  readonly #note: string;

  constructor(private readonly setup: SessionSetup) {
    this.#note = join(setup.profile.folder, "chat.json");
  }

  /** Takes up the chat of an earlier session. */
  async recall(): Promise<void> {
    const id = stringOr(parseObject((await readText(this.#note)) ?? "")?.id, "");
    if (!id) throw sessionLost("none of its turns had ended");
    this.id = id;
    await this.check();
  }

  async remember(id: string): Promise<void> {
    if (id !== this.id) await writePrivate(this.#note, JSON.stringify({ id }));
    this.id = id;
  }

  /** Throws unless the chat is still there, because `--resume` would silently start an empty one. */
  async check(): Promise<void> {
    const { profile, options } = this.setup;
    // Without its rules, the CLI must not start at all.
    if (!profile.exists) throw sessionLost("its profile has been removed");
    if (this.id === undefined) return;
    const workspace = createHash("md5")
      .update(await realpath(options.cwd))
      .digest("hex");
    const folder = join(profile.folder, "chats", workspace, this.id);
    const meta = await readText(join(folder, "meta.json"));
    const stored = meta === undefined ? existsSync(join(folder, "store.db")) : parseObject(meta)?.hasConversation;
    if (stored !== true) throw sessionLost("its chat is no longer stored");
  }
}
