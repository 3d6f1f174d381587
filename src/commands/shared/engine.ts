/** The engine behind a command, made from its settings and flags. */
import type { Env } from "../../core/folders.ts";
import type { Settings } from "../../core/settings.ts";
import type { CursorOptions } from "../../cursor/cursor.ts";
import type { Cursor } from "../../cursor/session.ts";
import type { Engine } from "../../engine/engine.ts";
import type { JournaledEngine } from "../../engine/journaled-engine.ts";
import { withReplay } from "../../replay/replay.ts";
import { type CursorFlags, settingsOf } from "./cursor-flags.ts";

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
  let made: Promise<JournaledEngine> | undefined;
  return async () => {
    const settings = await settingsOf(flags, env);
    const engine = await (made ??= controlledEngine(settings, env, flags));
    engine.setBudgets(settings);
    return { settings, cursor: engine.cursor, engine };
  };
}

/** An engine that `ps` and `stop` can reach. The channel opens with its first session, which saves memory until then. */
export async function controlledEngine(settings: Settings, env: Env, flags: CursorFlags): Promise<JournaledEngine> {
  let channel: Promise<unknown> | undefined;
  const onSession = (): void => {
    channel ??= import("../../control/requests.ts").then(({ offerControl }) => offerControl(engine, env));
  };
  const engine: JournaledEngine = await engineOf(settings, env, flags, { onSession });
  return engine;
}

/** Loads the engine only now, since a warm one-shot needs none of it. `onSession` is called as a session starts or waits. */
export async function engineOf(
  settings: Settings,
  env: Env,
  { record, replay }: CursorFlags = {},
  { onSession, tap }: Pick<CursorOptions, "tap"> & { onSession?: () => void } = {},
): Promise<JournaledEngine> {
  const [{ createCursor }, { JournaledEngine }] = await Promise.all([
    import("../../cursor/cursor.ts"),
    import("../../engine/journaled-engine.ts"),
  ]);
  const { backend, maxMode, recordDir, maxPromptsPerHour, maxToolCalls } = settings;
  const driver = createCursor(withReplay(replay, { env, backend, maxMode, record, recordDir, tap }));
  const cursor: Cursor = {
    ...driver,
    open(options) {
      onSession?.();
      return driver.open(options);
    },
  };
  const replaying = replay !== undefined;
  const observers = [{ admit: onSession, prompt: () => undefined }];
  return new JournaledEngine({ cursor, env, backend, maxPromptsPerHour, maxToolCalls, replaying, observers });
}
