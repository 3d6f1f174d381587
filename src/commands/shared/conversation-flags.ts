import type { ConversationSpec } from "../../agent/open-conversation.ts";
import { MODES } from "../../agent/options.ts";
import { type Env, expandHome, requireDirectory } from "../../core/folders.ts";
import { APPROVALS, type Settings } from "../../core/settings.ts";
import { checkRules } from "../../cursor/permission-rules.ts";
import type { FlagValues } from "./command.ts";

export const CONVERSATION_FLAGS = {
  model: { type: "string", short: "m", valueHint: "id", description: "Use this model from `cursorx models`" },
  mode: { type: "string", options: MODES, description: "Tell the model to work, to plan or to answer" },
  approve: {
    type: "string",
    options: APPROVALS,
    description: "Ask about Cursor's permission requests, or allow all or none",
  },
  allow: {
    type: "string",
    multiple: true,
    valueHint: "rule",
    description: "Allow a call without asking, as in Shell(git) (repeatable)",
  },
  deny: {
    type: "string",
    multiple: true,
    valueHint: "rule",
    description: "Forbid a call, as in Read(.env) (repeatable)",
  },
  "read-only": { type: "boolean", description: "Forbid writes and commands, whatever --approve says" },
  trust: { type: "boolean", description: "Let Cursor run the project's own hooks" },
} as const;

type SpecFlags = FlagValues<typeof CONVERSATION_FLAGS> & { cwd?: string; "no-save"?: boolean; replay?: string };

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
