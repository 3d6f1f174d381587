/** Whether a request belongs to a conversation. The model must never know what the user undid, nor another chat's words. */
import { PARTIAL_REPLY } from "./history.ts";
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
  /** With `droppedReply` its session knows too much, but the conversation knows which commands have run. */
  | { is: "same"; why: "resent" | "continues" | "droppedReply" }
  /** The request is the conversation's, with its history changed from the message `at` on. */
  | { is: "edited"; at: number }
  | { is: "other"; why: "aside" | "scope" | "id" | "twin" | "busy" | "instructions" | "sideRequest" | "history" };

export function match(known: KnownConversation, request: PreparedRequest): Match {
  const { chat, digests, history } = request;
  const { sync, answering } = known;
  const named = chat.hostSession !== undefined;
  const sameId = named && chat.hostSession === known.hostSession;

  if (chat.kind !== "turn") return { is: "other", why: "aside" };
  if (digests.scope !== known.scope) return { is: "other", why: "scope" };
  // A fork has its origin's history under another id, and must leave the origin its session.
  if (named && known.hostSession !== undefined && !sameId) return { is: "other", why: "id" };
  if (answering?.digest === digests.whole) {
    // Without an id or a reply of ours to tell them apart, equal openings are two chats.
    const twin = !named && !history.hasReplies && answering.heard;
    return twin ? { is: "other", why: "twin" } : { is: "same", why: "resent" };
  }
  if (answering?.heard && !named) return { is: "other", why: "busy" };
  if (repeats(known.answered, request)) return { is: "same", why: "resent" };
  if (sync.marks.length === 0) return { is: "other", why: "history" };
  if (!sameId && chat.instructions !== sync.told.instructions) {
    if (!sync.unique) return { is: "other", why: "instructions" };
    if (digests.toolNames !== sync.toolNames) return { is: "other", why: "sideRequest" };
  }

  const at = history.divergenceFrom(sync.marks, sync.held.messages);
  if (at === undefined) return { is: "same", why: "continues" };
  if (sync.marks[at]?.digest === PARTIAL_REPLY.digest) return { is: "same", why: "droppedReply" };
  // Many chats open alike, so without an id it takes a whole exchange in common.
  return sameId || at >= 2 ? { is: "edited", at } : { is: "other", why: "history" };
}

/** Of the conversations that a request may continue, the one that knows most; and the one that it edits last. */
export function bestMatch<T extends { known: KnownConversation }>(
  candidates: Iterable<T>,
  request: PreparedRequest,
): { same?: T; edited?: { of: T; at: number } } {
  const best: { same?: T; edited?: { of: T; at: number } } = {};
  const depth = (candidate: T | undefined): number => candidate?.known.sync.marks.length ?? 0;
  for (const candidate of candidates) {
    const found = match(candidate.known, request);
    if (found.is === "same" && found.why === "resent") return { same: candidate };
    if (found.is === "same" && depth(candidate) > depth(best.same)) best.same = candidate;
    if (found.is === "edited" && found.at >= (best.edited?.at ?? 0)) best.edited = { of: candidate, at: found.at };
  }
  return best;
}

/** Whether an edit leaves the old conversation no future. Without an id it may be a fork, and with other tools a helper. */
export function supersedes(
  { chat, digests }: PreparedRequest,
  { hostSession, sync, answering }: KnownConversation,
): boolean {
  return (
    hostSession !== undefined &&
    hostSession === chat.hostSession &&
    digests.toolNames === sync.toolNames &&
    !answering?.heard
  );
}

export function repeats(answered: AnsweredRequest | undefined, { digests, arrivedAt }: PreparedRequest): boolean {
  return answered?.digest === digests.whole && arrivedAt < answered.validUntil;
}
