/**
 * What a command and its keeper say to each other over the control channel:
 *
 *     command: OneShotRequest     keeper: OneShotReply
 *     command: TurnRequest        keeper: the turn's events
 *
 * Anything more from the command, or its hanging up, cancels the turn.
 */
import type { AgentEvent } from "../agent/events.ts";
import type { Part } from "../core/content.ts";
import type { CursorxError } from "../core/errors.ts";
import type { JsonSchema } from "../engine/constraints.ts";

export interface OneShotRequest<Spec> {
  ask: "oneShot";
  /** Unset, a new one. */
  session?: string;
  /** What the command's flags say about the conversation. The keeper only hands it on. */
  spec: Spec;
}

export type SentError = ReturnType<CursorxError["toJSON"]>;

export type OneShotReply = { id: string } | { error: SentError };

export interface TurnRequest {
  prompt: Part[];
  schema?: JsonSchema;
}

export interface KeptTurnOptions {
  signal: AbortSignal;
  schema?: JsonSchema;
}

export type SentEvent =
  | Exclude<AgentEvent, { type: "error" }>
  | { type: "error"; error: SentError }
  /** Another command is in a turn of this session. */
  | { type: "waiting" };

/** Between keepers. `idleSince` is answered with no time while a command runs, and `retire` is then ignored. */
export type KeeperRequest = { ask: "idleSince" } | { ask: "retire" };
