/** How a conversation's request reaches Cursor, and why. */
import type { TurnEnd } from "../core/events.ts";
import type { AssistantMessage, ToolMessage } from "../core/message.ts";
import type { AppliedModel } from "../core/model.ts";
import { inlineObstacle } from "../engine/parked-calls.ts";
import type { TurnState } from "../engine/tool-loop.ts";
import { type AnsweredRequest, repeats } from "./match.ts";
import type { PreparedRequest, RequestDigests } from "./prepared-request.ts";
import type { SyncState } from "./sync-state.ts";

/** Where the conversation's session is. `prompted` is the request that its last prompt was for. */
export type SessionPlace =
  | { is: "nowhere"; why: "first" | "edited" }
  | { is: "stored"; why: "evicted" | "restart" | "died" }
  | { is: "running"; prompted: RequestDigests; turn: TurnState };

/** The last whole response, for a host that sends its request again. */
export interface SentResponse extends AnsweredRequest {
  message: AssistantMessage;
  model: AppliedModel;
  end: TurnEnd;
}

export interface ConversationState {
  session: SessionPlace;
  sync: SyncState;
  answered?: SentResponse;
}

export type Route =
  | { via: "repeat"; response: SentResponse }
  | { via: "inline"; results: ToolMessage[] }
  | {
      via: "prompt";
      why: "newMessage" | "resent" | "overdue" | "modelChanged" | "unanswered" | "image" | "large" | "dropped";
    }
  /** The keeper then loads the session in a new process, or rebuilds it. */
  | { via: "reopen"; why: "evicted" | "restart" | "died" | "toolsChanged" | "launchChanged" }
  | { via: "new"; why: "aside" | "first" | "edited" };

export function route(
  { session, sync, answered }: ConversationState,
  request: PreparedRequest,
  inlineBytes: number,
): Route {
  const { chat, digests, history } = request;
  if (answered && repeats(answered, request)) return { via: "repeat", response: answered };
  if (chat.kind !== "turn") return { via: "new", why: "aside" };
  if (session.is === "nowhere") return { via: "new", why: session.why };
  if (history.divergenceFrom(sync.record.marks, sync.record.held.messages) !== undefined)
    return { via: "new", why: "edited" };
  if (session.is === "stored") return { via: "reopen", why: session.why };

  const { prompted, turn } = session;
  if (prompted.toolNames !== digests.toolNames) return { via: "reopen", why: "toolsChanged" };
  if (prompted.launch !== digests.launch) return { via: "reopen", why: "launchChanged" };
  if (prompted.whole === digests.whole) return { via: "prompt", why: "resent" };

  const unseen = sync.unseen(history);
  if (unseen.length === 0 || !unseen.every((message) => message.role === "tool"))
    return { via: "prompt", why: "newMessage" };
  if (turn.is !== "awaitingTools") return { via: "prompt", why: "overdue" };
  if (prompted.model !== digests.model) return { via: "prompt", why: "modelChanged" };

  const results = sync.inlineResults(unseen, request);
  const why = inlineObstacle(turn.calls, results, inlineBytes);
  return why ? { via: "prompt", why } : { via: "inline", results };
}
