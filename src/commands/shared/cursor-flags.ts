import type { Env } from "../../core/folders.ts";
import { BACKENDS, loadSettings, type Settings } from "../../core/settings.ts";
import type { FlagValues } from "./command.ts";

/** The flags of every command that holds conversations. */
export const CURSOR_FLAGS = {
  backend: {
    type: "string",
    options: BACKENDS,
    description: "Drive the Cursor CLI over ACP, or through its print mode",
  },
  record: { type: "string", valueHint: "file", description: "Record the traffic with Cursor, without credentials" },
  replay: { type: "string", valueHint: "file", description: "Play a recording in place of Cursor" },
} as const;

export const BUDGET_FLAGS = {
  "max-prompts-per-hour": {
    type: "string",
    valueHint: "n",
    description: "Limit the prompts of all cursorx processes (0: no limit)",
  },
  "max-tool-calls": {
    type: "string",
    valueHint: "n",
    description: "Limit the tool calls for one message (0: no limit)",
  },
} as const;

export type CursorFlags = FlagValues<typeof CURSOR_FLAGS & typeof BUDGET_FLAGS> &
  Partial<Record<keyof Settings, unknown>>;

/** The settings, with any flags of the same name on top. */
export function loadFlagSettings(flags: CursorFlags, env: Env): Promise<Settings> {
  return loadSettings(env, {
    ...flags,
    maxPromptsPerHour: flags["max-prompts-per-hour"],
    maxToolCalls: flags["max-tool-calls"],
  });
}
