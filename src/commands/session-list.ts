/** `cursorx sessions list`. */
import { listChanges } from "../agent/session-changes.ts";
import { formatTitle, type SessionStore, type SessionSummary } from "../agent/session-store.ts";
import type { Env } from "../core/folders.ts";
import { type SessionRow, sessionLines } from "../repl/display/session-list.ts";
import { readTask } from "../tasks/status.ts";
import { jsonText } from "../terminal/format.ts";
import { print } from "../terminal/output.ts";
import { styleOf } from "../terminal/style.ts";
import { log, warnOf } from "./shared/messages.ts";

export async function listSessions({
  flags,
  store,
  env,
}: {
  flags: { json?: boolean };
  store: SessionStore;
  env: Env;
}): Promise<void> {
  const rows: SessionRow[] = [];
  for await (const summary of store.summaries(warnOf)) rows.push(await describeSession(store, summary));
  if (flags.json) await print([jsonText(rows, 2)]);
  else if (rows.length === 0) log.info("There are no saved sessions.");
  else await print(sessionLines(rows, styleOf(process.stdout, env), true));
}

/** A session that is removed meanwhile, or whose worktree is gone, is listed with what is known of it. */
async function describeSession(store: SessionStore, summary: SessionSummary): Promise<SessionRow> {
  const [status, changes] = await Promise.all([
    readTask(store, summary.name).catch(() => undefined),
    listChanges(store, summary.name).catch(() => undefined),
  ]);
  const { state, activity, error, prompt = "" } = status ?? {};
  const files = changes?.files.map(({ path }) => path);
  // A task that has not reached Cursor has saved no turn.
  return {
    ...summary,
    title: summary.title || formatTitle(prompt),
    state,
    activity,
    error,
    files,
    applied: changes?.applied,
  };
}
