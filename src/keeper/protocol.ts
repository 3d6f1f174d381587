/**
 * What a command asks of its keeper over the control channel:
 *
 *     open   OpenParams   gives the session's name
 *     turn   TurnParams   reports each event as progress, and gives the last one
 *
 * A cancel, or the command's hanging up, cancels the turn.
 */
import type { AgentEnd, AgentEvent } from "../agent/events.ts";
import type { ConversationSpec } from "../agent/open-conversation.ts";
import type { Part } from "../core/content.ts";
import type { JsonSchema } from "../engine/constraints.ts";

/** Begins the `key` of each keeper's listing. */
export const KEY_PREFIX = "keeper:";

export interface OpenParams {
  /** Unset, a new one. */
  session?: string;
  spec: ConversationSpec;
}

export interface TurnParams {
  prompt: Part[];
  schema?: JsonSchema;
  /** The text is printed as it comes, so an answer that broke off cannot begin anew. */
  keepsAllText?: boolean;
}

/** `waiting` means that another command is in a turn of this session. */
export type TurnProgress = Exclude<AgentEvent, AgentEnd> | { type: "waiting" };
