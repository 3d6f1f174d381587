import type { Env } from "../core/folders.ts";
import type { Settings } from "../core/settings.ts";
import { openWarm } from "../keeper/warm-one-shot.ts";
import type { OpenOneShot } from "../repl/one-shot.ts";
import type { ConversationSpec } from "../repl/workspace.ts";
import { ownCommand } from "../wire/own-command.ts";

/** What a keeper is started with, and is found by. It is all but the model and the mode, which Cursor can switch. */
export interface KeeperSetup extends Omit<ConversationSpec, "defaults" | "asked"> {
  settings: Settings;
}

/** Opens conversations in a keeper, or with `cold` where none can run. */
export function warmly(cold: OpenOneShot, spec: ConversationSpec, settings: Settings, env: Env): OpenOneShot {
  const { defaults: _defaults, asked: _asked, ...lasting } = spec;
  const fixed: KeeperSetup = { ...lasting, settings: { ...settings, model: "auto", warm: true } };
  const launch = { env, command: [...ownCommand(), "keeper"], workspace: spec.cwd, fixed };
  return async (session, onWait) => (await openWarm(launch, { session, spec }, onWait)) ?? cold(session, onWait);
}
