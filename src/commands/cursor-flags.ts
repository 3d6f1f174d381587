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

export const BUDGET_FLAGS = {
  "max-prompts-per-hour": {
    type: "string",
    valueHint: "n",
    description: "Across all cursorx processes; 0 is no limit",
  },
  "max-tool-calls": { type: "string", valueHint: "n", description: "For one message; 0 is no limit" },
} as const;

/** The settings, with any flags of the same name on top, and the driver that they ask for. */
export async function prepare(
  flags: FlagValues<typeof CURSOR_FLAGS & typeof BUDGET_FLAGS> & Partial<Record<keyof Settings, unknown>>,
  env: Env,
): Promise<{ settings: Settings; cursor: Cursor }> {
  const settings = await loadSettings(env, {
    ...flags,
    maxPromptsPerHour: flags["max-prompts-per-hour"],
    maxToolCalls: flags["max-tool-calls"],
  });
  const { record, replay } = flags;
  return { settings, cursor: createCursor({ env, backend: settings.backend, record, replay }) };
}
