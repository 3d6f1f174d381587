/** What a conversation does with a request. How that then reaches Cursor is for the engine to decide. */
import type { TurnEnd } from "../core/events.ts";
import type { AppliedModel } from "../core/model.ts";
import { type AnsweredRequest, type KnownConversation, repeats } from "./match.ts";
import type { PreparedRequest } from "./prepared-request.ts";

/** The last whole response, for a host that sends its request again. */
export interface SentResponse extends AnsweredRequest {
  model: AppliedModel;
  end: TurnEnd;
}

interface ConversationState extends Pick<KnownConversation, "seen" | "memory"> {
  /** Why the conversation has no session yet, if it has none. */
  origin?: "first" | "edited";
  /** The digest of the last request that its session was sent. */
  lastSent?: string;
  answered?: SentResponse;
}

export type Route =
  /** The request was answered before, and gets the same response with the same call ids. */
  | { via: "repeat"; response: SentResponse }
  /** A new session is told the whole history. */
  | { via: "new"; why: "aside" | "first" | "edited" }
  /** The conversation's session is told what it lacks. `resent` is a request that failed the last time. */
  | { via: "session"; why?: "resent" };

export function route(
  { origin, seen, memory, lastSent, answered }: ConversationState,
  request: PreparedRequest,
): Route {
  const { chat, digests, history } = request;
  if (answered && repeats(answered, request)) return { via: "repeat", response: answered };
  if (origin) return { via: "new", why: chat.kind === "turn" ? origin : "aside" };
  if (history.divergenceFrom(seen.marks, memory.held.entries) !== undefined) return { via: "new", why: "edited" };
  return { via: "session", why: lastSent === digests.whole ? "resent" : undefined };
}
