/** How a conversation's request reaches Cursor. */
import type { ToolMessage } from "../core/message.ts";
import { inlineObstacle } from "../engine/parked-calls.ts";
import type { TurnState } from "../engine/tool-loop.ts";
import { type AnsweredRequest, repeats } from "./match.ts";
import type { PreparedRequest } from "./prepared-request.ts";

export interface ConversationState {
  turn: TurnState;
  /** The request that the running turn began with. */
  prompted?: PreparedRequest["digests"];
  answered?: AnsweredRequest;
  /** How many messages the session has seen. */
  seen: number;
}

export type Route =
  | { via: "repeat" }
  | { via: "inline"; results: ToolMessage[] }
  | { via: "prompt"; why: "newMessage" | "overdue" | "large" | "image" | "unanswered" | "modelChanged" }
  | { via: "reopen"; why: "toolsChanged" | "policyChanged" };

export function route(
  { turn, prompted, answered, seen }: ConversationState,
  request: PreparedRequest,
  inlineBytes: number,
): Route {
  const { digests } = request;
  if (repeats(answered, request)) return { via: "repeat" };
  const results = request.resultsFrom(seen);
  if (!results) return { via: "prompt", why: "newMessage" };
  if (turn.is !== "awaitingTools") return { via: "prompt", why: "overdue" };
  if (prompted?.toolNames !== digests.toolNames) return { via: "reopen", why: "toolsChanged" };
  if (prompted.launch !== digests.launch) return { via: "reopen", why: "policyChanged" };
  if (prompted.model !== digests.model) return { via: "prompt", why: "modelChanged" };
  const why = inlineObstacle(turn.calls, results, inlineBytes);
  return why ? { via: "prompt", why } : { via: "inline", results };
}
