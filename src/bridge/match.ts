/** Whether a request belongs to a conversation. */
import type { PreparedRequest } from "./prepared-request.ts";
import type { SyncRecord } from "./sync-state.ts";

/** What there is to know of a conversation, whether it runs or rests in the index. */
export interface KnownConversation {
  scope: string;
  hostSession?: string;
  sync: SyncRecord;
  /** The request that it is answering, and whether the host still listens. */
  answering?: { digest: string; heard: boolean };
  answered?: AnsweredRequest;
}

/** The last request that got a whole response. One that arrives after `validUntil` asks for a new answer. */
export interface AnsweredRequest {
  digest: string;
  validUntil: number;
}

export type Match =
  | { is: "same"; why: "resent" | "continues" }
  | { is: "other"; why: "aside" | "scope" | "id" | "twin" | "busy" | "history" };

export function match(known: KnownConversation, request: PreparedRequest): Match {
  const { chat, digests, history } = request;
  const named = chat.hostSession !== undefined;
  if (chat.kind !== "turn") return { is: "other", why: "aside" };
  if (digests.scope !== known.scope) return { is: "other", why: "scope" };
  // A fork has its origin's history under another id, and must leave the origin its session.
  if (named && known.hostSession !== undefined && known.hostSession !== chat.hostSession)
    return { is: "other", why: "id" };
  if (known.answering?.digest === digests.whole) {
    // Without an id or a reply of ours to tell them apart, equal openings are two chats.
    const twin = !named && !history.hasReplies && known.answering.heard;
    return twin ? { is: "other", why: "twin" } : { is: "same", why: "resent" };
  }
  if (known.answering?.heard && !named) return { is: "other", why: "busy" };
  if (repeats(known.answered, request)) return { is: "same", why: "resent" };
  const { marks } = known.sync;
  return marks.length > 0 && history.startsWith(marks)
    ? { is: "same", why: "continues" }
    : { is: "other", why: "history" };
}

/** The conversation to which the request was sent before, or else the one that knows most of its history. */
export function bestMatch<T extends { known: KnownConversation }>(
  all: Iterable<T>,
  request: PreparedRequest,
): T | undefined {
  let best: T | undefined;
  for (const candidate of all) {
    const { is, why } = match(candidate.known, request);
    if (why === "resent") return candidate;
    if (is === "same" && candidate.known.sync.marks.length > (best?.known.sync.marks.length ?? 0)) best = candidate;
  }
  return best;
}

export function repeats(answered: AnsweredRequest | undefined, { digests, arrivedAt }: PreparedRequest): boolean {
  return answered?.digest === digests.whole && arrivedAt < answered.validUntil;
}
