/** The engine behind a command, made from its settings and flags. */
import type { Channel } from "../../control/channel.ts";
import type { Env } from "../../core/folders.ts";
import type { Settings } from "../../core/settings.ts";
import type { Cursor } from "../../cursor/session.ts";
import type { Engine } from "../../engine/engine.ts";
import { withReplay } from "../../replay/replay.ts";
import { type CursorFlags, loadFlagSettings } from "./cursor-flags.ts";

export interface Prepared {
  settings: Settings;
  cursor: Cursor;
  engine: Engine;
}

/** The settings, and the engine that they ask for. It starts nothing, and needs no closing. */
export function prepare(flags: CursorFlags, env: Env): Promise<Prepared> {
  return preparer(flags, env)();
}

/** For a command that runs long: each call reads the settings again, and gives the same engine their budgets. */
export function preparer(flags: CursorFlags, env: Env): () => Promise<Prepared> {
  let made: Promise<Engine> | undefined;
  return async () => {
    const settings = await loadFlagSettings(flags, env);
    const engine = await (made ??= controlledEngine(settings, env, flags));
    engine.setBudgets(settings);
    return { settings, cursor: engine.cursor, engine };
  };
}

/** An engine that `ps` and `stop` can reach. The channel opens with its first session, which saves memory until then. */
export async function controlledEngine(settings: Settings, env: Env, flags: CursorFlags): Promise<Engine> {
  let channel: Promise<Channel> | undefined;
  const onSession = (): void => {
    channel ??= import("../../control/requests.ts").then(({ offerControl }) => offerControl(engine, env));
    // The state folder may have been deleted since. If it cannot be written, the work goes on unlisted.
    channel.then((opened) => opened.announce()).catch(() => {});
  };
  const engine: Engine = await loadEngine(settings, env, flags, onSession);
  return engine;
}

/** Loads the engine only now, since a warm one-shot needs none of it. A replay spends nothing, and leaves no row. */
export async function loadEngine(
  settings: Settings,
  env: Env,
  { record, replay }: CursorFlags = {},
  onSession?: () => void,
): Promise<Engine> {
  const { createEngine } = await import("../../engine/create-engine.ts");
  const journal = replay === undefined;
  return createEngine(settings, { env, driver: withReplay(replay, { env, record }), journal, onSession });
}
