/** The flags that describe a conversation, for each command that holds saved sessions. */
import type { ConversationSpec } from "../agent/open-conversation.ts";
import { APPROVALS, MODES } from "../agent/options.ts";
import { CursorxError } from "../core/errors.ts";
import { type Env, expandHome, requireDirectory } from "../core/folders.ts";
import type { Settings } from "../core/settings.ts";
import { checkRules } from "../cursor/permission-rules.ts";
import type { FlagValues } from "./shared/command.ts";

/** A timer cannot wait much longer. */
const MAX_TIMEOUT_SECONDS = 2_000_000;

export const CONVERSATION_FLAGS = {
  model: { type: "string", short: "m", valueHint: "id", description: "A model from `cursorx models`" },
  mode: { type: "string", options: MODES, description: "Cursor's mode" },
  approve: { type: "string", options: APPROVALS, description: "How to answer Cursor's permission requests" },
  allow: { type: "string", multiple: true, valueHint: "rule", description: "Allow, as in Shell(git); may be repeated" },
  deny: { type: "string", multiple: true, valueHint: "rule", description: "Deny, as in Write(**); may be repeated" },
  "read-only": { type: "boolean", description: "No write and no shell, whatever --approve says" },
  trust: { type: "boolean", description: "Let Cursor run the project's own hooks" },
} as const;

type SpecFlags = FlagValues<typeof CONVERSATION_FLAGS> & { cwd?: string; "no-save"?: boolean; replay?: string };

/** Throws for a bad rule or directory. */
export function createSpec(flags: SpecFlags, settings: Settings, env: Env): ConversationSpec {
  const { allow = [], deny = [] } = flags;
  checkRules([...allow, ...deny]);
  const replaying = flags.replay !== undefined;
  return {
    cwd: requireDirectory(expandHome(flags.cwd ?? ".", env)),
    // A replay starts no Cursor that could run a hook, and must not pass for a real session.
    policy: { readOnly: flags["read-only"], allow, deny, trust: flags.trust || replaying },
    save: !flags["no-save"] && !replaying,
    replaying,
    defaults: { model: settings.model, mode: "agent", approve: settings.approve },
    asked: { model: flags.model, mode: flags.mode },
  };
}

/** Reads the value of `--timeout`, in seconds. */
export function parseTimeout(text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  const seconds = Number(text);
  if (seconds > 0 && seconds <= MAX_TIMEOUT_SECONDS) return seconds;
  throw new CursorxError(
    "usage",
    `--timeout must be a number of seconds above 0 and at most ${MAX_TIMEOUT_SECONDS}, not ${JSON.stringify(text)}.`,
  );
}
