import type { Env } from "../core/folders.ts";
import { loadSettings, type Settings } from "../core/settings.ts";
import { createCursor } from "../cursor/cursor.ts";
import type { Cursor } from "../cursor/session.ts";
import type { FlagValues } from "./command.ts";

/** The flags of every command that holds conversations. */
export const CURSOR_FLAGS = {
  backend: { type: "string", options: ["acp", "print"], description: "How to drive the Cursor CLI" },
  record: { type: "string", valueHint: "file", description: "Write the traffic with Cursor, without credentials" },
  replay: { type: "string", valueHint: "file", description: "Play a recording in place of Cursor" },
} as const;

/** The settings, with any flags of the same name on top, and the driver that they ask for. */
export async function prepare(
  flags: FlagValues<typeof CURSOR_FLAGS> & Partial<Record<keyof Settings, unknown>>,
  env: Env,
): Promise<{ settings: Settings; cursor: Cursor }> {
  const settings = await loadSettings(env, flags);
  const { record, replay } = flags;
  return { settings, cursor: createCursor({ env, backend: settings.backend, record, replay }) };
}
