import type { Approve } from "../core/settings.ts";
import type { Mode, Policy, SessionOptions } from "../cursor/session.ts";
import type { Engine } from "../engine/engine.ts";
import type { Launch } from "../engine/launch.ts";
import type { SessionOwner } from "../engine/managed-session.ts";
import type { FunctionTools } from "./function-tools.ts";
import type { Hooks } from "./hooks.ts";

/** What a user may change between turns. */
export interface Choices {
  model: string;
  mode: Mode;
  approve?: Approve;
  /** No write and no shell, as `policy.readOnly` has it for a whole conversation. */
  readOnly?: boolean;
}

/** What holds for a whole conversation. */
export interface ConversationSetup
  extends Pick<SessionOptions, "cwd" | "credentials" | "mcpServers" | "onCommands">, Pick<SessionOwner, "spares"> {
  engine: Engine;
  /** The front end's name in the journal. */
  host: string;
  id: string;
  policy?: Pick<Policy, "allow" | "deny" | "trust"> & { readOnly?: boolean };
  instructions?: string;
  tools?: FunctionTools;
  hooks?: Hooks;
  /** Keeps a turn open while Cursor watches a background command, for a user who can end it. */
  keepWatching?: boolean;
}

/** What Cursor is started with, for a turn of this conversation. */
export function createLaunch(setup: ConversationSetup, choices: Choices, ephemeral: boolean): Launch {
  const { cwd, credentials, mcpServers, hooks, onCommands, tools } = setup;
  const { readOnly, allow, deny, trust } = setup.policy ?? {};
  const { model, mode, approve } = choices;
  const policy: Policy = {
    allow,
    deny,
    trust,
    approve,
    fenced: readOnly || choices.readOnly ? ["shell", "write"] : [],
  };
  const given = { cwd, credentials, mcpServers, hooks, onCommands, mode, ephemeral };
  return { ...given, policy, model: { id: model }, tools: tools?.offered };
}
