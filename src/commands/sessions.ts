import { SessionStore } from "../agent/session-store.ts";
import { CursorxError } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import { printable } from "../core/printable.ts";
import { didYouMean } from "../core/suggest.ts";
import { createCursor } from "../cursor/cursor.ts";
import { sessionLines } from "../repl/display/session-list.ts";
import { styleOf } from "../repl/display/style.ts";
import { defineCommand } from "./command.ts";
import { log } from "./messages.ts";

export default defineCommand({
  flags: { json: { type: "boolean", description: "Print the list as JSON" } },
  operands: { name: "action", description: "list (the default), or rm and one or more names" },

  async run({ flags, operands: [action = "list", ...names], env }) {
    if (action !== "list" && action !== "rm") {
      throw new CursorxError("usage", `Unknown action ${JSON.stringify(action)}.`, {
        hint: didYouMean(action, ["list", "rm"]),
      });
    }
    if ((action === "rm") !== names.length > 0) {
      throw new CursorxError("usage", action === "rm" ? "Name the sessions to remove." : "list takes no names.");
    }
    if (action === "rm") await remove(new Set(names), env);
    else await list(flags.json ?? false, env);
    return 0;
  },
});

export function warnOfDamage(error: CursorxError): void {
  log.warn(printable(error.describe()));
}

async function list(json: boolean, env: Env): Promise<void> {
  const sessions = await Array.fromAsync(new SessionStore(env).summaries(warnOfDamage));
  if (json) console.log(JSON.stringify(sessions, null, 2));
  else if (sessions.length === 0) log.info("There are no saved sessions.");
  else console.log(sessionLines(sessions, styleOf(process.stdout, env), true).join("\n"));
}

/** Removes Cursor's copy too. One unknown name leaves all in place. */
async function remove(names: Set<string>, env: Env): Promise<void> {
  const [store, cursor] = [new SessionStore(env), createCursor({ env })];
  for (const name of names) await store.assertExists(name);
  for (const name of names) {
    const removed = await store.remove(name);
    if (removed?.cursor) await cursor.forget(removed.cursor);
    log.info(`Removed ${printable(name)}.`);
  }
}
