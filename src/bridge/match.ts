/** Whether a request belongs to a conversation. The model must never know what the user undid, nor another chat's words. */
import * as v from "valibot";
import type { HostCall } from "../core/events.ts";
import type { AssistantMessage } from "../core/message.ts";
import { Memory, type MemoryRecord } from "../engine/memory.ts";
import { isOurCallId } from "../engine/parked-calls.ts";
import { type HostHistory, type Mark, PARTIAL_REPLY } from "./history.ts";
import type { PreparedRequest } from "./prepared-request.ts";

/** Two chats can get the same short reply, and hardly the same long one. */
const DISTINCTIVE_REPLY_LENGTH = 200;

/** What a conversation keeps of the host's requests, in order to know the next one. It holds no text. */
export const Seen = v.object({
  /** The history that the session may know. */
  marks: v.array(
    v.object({
      digest: v.string(),
      variants: v.optional(v.array(v.string())),
      result: v.optional(v.object({ callId: v.string(), tokens: v.number() })),
    }),
  ),
  /** Whether that history holds a call or a long reply of ours, which no other chat can have. */
  distinctive: v.boolean(),
  toolNames: v.string(),
  /** The last request's `tail`, and where it ends among the marks until it is known not to last. */
  tail: v.optional(v.object({ openings: v.array(v.string()), end: v.optional(v.number()) })),
});
export type Seen = v.InferOutput<typeof Seen>;

export const NOTHING_SEEN: Seen = { marks: [], distinctive: false, toolNames: "" };

/** What there is to know of a conversation, whether it runs or rests in the index. */
export interface KnownConversation {
  /** A side request's conversation has no scope, so that no other request matches it. */
  scope?: string;
  hostSession?: string;
  seen: Seen;
  memory: MemoryRecord;
  /** The request that is being answered, and whether the host still listens. */
  answering?: { digest: string; hostListens: boolean };
  answered?: AnsweredRequest;
}

/** The last request that got a whole response. One that arrives after `validUntil` asks for a new answer. */
export interface AnsweredRequest {
  digest: string;
  validUntil: number;
  message: AssistantMessage;
}

export type Match =
  /** With `droppedReply` the session knows too much, but the conversation still knows which commands have run. */
  | { is: "same"; why: "resent" | "continues" | "droppedReply" | "summary" }
  /** The request is the conversation's, with its history changed from the message `at` on. */
  | { is: "edited"; at: number }
  | {
      is: "other";
      why: "aside" | "scope" | "id" | "sameOpening" | "busy" | "notes" | "instructions" | "sideRequest" | "history";
    };

export function seenAfterRequest(seen: Seen, { history, digests, passingTail }: PreparedRequest): Seen {
  const hasOurCall = history.messages.some((message) => message.role === "tool" && isOurCallId(message.callId));
  let tail: Seen["tail"];
  if (passingTail) tail = { openings: passingTail };
  else if (history.tail.length > 0) tail = { openings: history.tail, end: history.length };
  return {
    marks: history.marks(seen.marks),
    distinctive: seen.distinctive || hasOurCall,
    toolNames: digests.toolNames,
    tail,
  };
}

/** `partial` stands for a reply that was cut short, of which the host may have kept any part. */
export function seenAfterReply(seen: Seen, history: HostHistory, reply: AssistantMessage | "partial" | "none"): Seen {
  if (reply === "none") return seen;
  if (reply === "partial") return { ...seen, marks: [...seen.marks.slice(0, history.replyIndex), PARTIAL_REPLY] };
  const distinctive = seen.distinctive || reply.calls.length > 0 || reply.text.length >= DISTINCTIVE_REPLY_LENGTH;
  return { ...seen, marks: history.marksWith(seen.marks, reply), distinctive };
}

/** Lines up a conversation and a request whose histories differ only in a way that hosts are known for. */
export function align(known: KnownConversation, request: PreparedRequest): [KnownConversation, PreparedRequest] {
  if (request.chat.kind === "summary") return [withoutLastRounds(known, request), request];
  const end = known.seen.marks.length - (findDroppedCalls(known, request).length > 0 ? 1 : 0);
  return withoutTails(cutAt(known, end), request);
}

/** Finds the calls of our last reply, if the host stopped reading before them, as Codex does for a subagent's message. */
export function findDroppedCalls(
  { seen, answered }: KnownConversation,
  { chat, digests, history }: PreparedRequest,
): HostCall[] {
  if (chat.kind !== "turn" || !chat.dropsPartialReplies || !answered || answered.digest === digests.whole) return [];
  const keptReply = history.messages.slice(seen.marks.length - 1).some(({ role }) => role === "assistant");
  return keptReply ? [] : answered.message.calls;
}

/**
 * A host may ask for a summary of all but its last tool rounds, which it keeps as they are. It does no harm that the
 * session knows those too. A message of the user's is another matter, since they may have taken it back.
 */
function withoutLastRounds(known: KnownConversation, { history }: PreparedRequest): KnownConversation {
  const at = history.length - 1;
  const onlyRounds = at > 0 && known.seen.marks.slice(at).every(({ result, variants }) => result ?? variants);
  return onlyRounds ? cutAt(known, at) : known;
}

function cutAt(known: KnownConversation, end: number): KnownConversation {
  const { marks } = known.seen;
  return end < marks.length ? renumbered(known, marks.slice(0, end), (entries) => Math.min(entries, end)) : known;
}

/**
 * A client may end each request in user messages of its own, which are gone from the next. That shows when our reply has
 * stayed without the messages before it, and the request ends in others like them: a user who takes a message back takes
 * the reply too. Both sides are then read without them.
 */
function withoutTails(known: KnownConversation, request: PreparedRequest): [KnownConversation, PreparedRequest] {
  const { marks, tail } = known.seen;
  if (!tail || request.passingTail) return [known, request];
  const { openings, end } = tail;
  const endsAlike = (count: number): boolean =>
    Bun.deepEquals(openings.slice(-count), request.history.tail.slice(-count));
  if (end === undefined) return [known, endsAlike(openings.length) ? request.withoutTail(openings.length) : request];
  for (let count = 1; count <= openings.length && end < marks.length && endsAlike(count); count++) {
    const at = end - count;
    const lasting = marks.toSpliced(at, count);
    const reading = request.withoutTail(count);
    if (reading.history.divergenceFrom(lasting, Infinity) !== undefined) continue;
    const { seen, ...rest } = renumbered(known, lasting, (entries) => Math.max(Math.min(entries, at), entries - count));
    return [{ ...rest, seen: { ...seen, tail: { openings: openings.slice(-count) } } }, reading];
  }
  return [known, request];
}

function renumbered(known: KnownConversation, marks: Mark[], change: (entries: number) => number): KnownConversation {
  const memory = new Memory(known.memory);
  memory.renumber(change);
  return { ...known, seen: { ...known.seen, marks }, memory: memory.record };
}

export function match(known: KnownConversation, request: PreparedRequest): Match {
  const { chat, digests, history } = request;
  const { seen, memory, answering } = known;
  const hasId = chat.hostSession !== undefined;
  const sameId = hasId && chat.hostSession === known.hostSession;

  if (chat.kind !== "turn")
    return holdsSubject(known, request) ? { is: "same", why: "summary" } : { is: "other", why: "aside" };
  if (digests.scope !== known.scope) return { is: "other", why: "scope" };
  // A fork has its origin's history under another id, and must leave the origin its session.
  if (hasId && known.hostSession !== undefined && !sameId) return { is: "other", why: "id" };
  if (answering?.digest === digests.whole) {
    // Without an id or a reply of ours to tell them apart, equal openings are two chats.
    const twoChats = !hasId && !history.hasReplies && answering.hostListens;
    return twoChats ? { is: "other", why: "sameOpening" } : { is: "same", why: "resent" };
  }
  if (answering?.hostListens && !hasId) return { is: "other", why: "busy" };
  if (repeats(known.answered, request)) return { is: "same", why: "resent" };
  if (seen.marks.length === 0) return { is: "other", why: "history" };
  if (!sameId && !seen.distinctive && history.replacesNote(memory.told.notes)) return { is: "other", why: "notes" };
  if (!sameId && chat.instructions !== memory.told.instructions) {
    if (!seen.distinctive) return { is: "other", why: "instructions" };
    if (digests.toolNames !== seen.toolNames) return { is: "other", why: "sideRequest" };
  }

  const at = history.divergenceFrom(seen.marks, memory.held.entries);
  if (at === undefined) return { is: "same", why: "continues" };
  if (seen.marks[at]?.digest === PARTIAL_REPLY.digest) return { is: "same", why: "droppedReply" };
  // Many chats open alike, so without an id it takes a whole exchange in common.
  return sameId || at >= 2 ? { is: "edited", at } : { is: "other", why: "history" };
}

/**
 * Whether the request asks for a summary of all that this session holds, which then need not be sent again. One that
 * comes while the conversation goes on is made in the background, and must leave it its session.
 */
function holdsSubject(known: KnownConversation, { chat, digests, history }: PreparedRequest): boolean {
  const { seen, memory, answering } = known;
  if (chat.kind !== "summary" || digests.scope !== known.scope || answering?.hostListens) return false;
  const proven = chat.hostSession === undefined ? seen.distinctive : chat.hostSession === known.hostSession;
  return proven && seen.marks.length > 0 && history.divergenceFrom(seen.marks, memory.held.entries) === undefined;
}

/** Finds the closest conversation that the request continues, and the one that it edits at the latest message. */
export function bestMatch<T extends { known: KnownConversation }>(
  candidates: Iterable<T>,
  request: PreparedRequest,
): { same?: T; edited?: T } {
  const best: { same?: T; edited?: T } = {};
  const top = { closeness: -Infinity, editedAt: -1 };
  for (const candidate of candidates) {
    const [known, reading] = align(candidate.known, request);
    const found = match(known, reading);
    if (found.is === "same") {
      if (found.why === "resent") return { same: candidate };
      const closeness = measureCloseness(known, reading);
      if (closeness <= top.closeness) continue;
      best.same = candidate;
      top.closeness = closeness;
    } else if (found.is === "edited" && found.at >= top.editedAt) {
      best.edited = candidate;
      top.editedAt = found.at;
    }
  }
  return best;
}

/** Scores a match by the messages that the session knows. Instructions, tools and notes break a tie. */
function measureCloseness(known: KnownConversation, request: PreparedRequest): number {
  return known.seen.marks.length - differences(known, request) / 4;
}

/** Counts which of the instructions, the tools and the notes differ from what the session was told. */
export function differences(
  { memory: { told } }: KnownConversation,
  { chat, briefing, history }: PreparedRequest,
): number {
  const notes = new Set(history.noteKeys);
  return [
    told.instructions !== chat.instructions,
    told.briefing !== briefing.digest,
    told.notes.some((key) => !notes.has(key)),
  ].filter(Boolean).length;
}

/** Whether an edit replaces the old conversation. Without an id it may be a fork, and with other tools a helper. */
export function supersedes(
  { chat, digests }: PreparedRequest,
  { hostSession, seen, answering }: KnownConversation,
): boolean {
  return (
    hostSession !== undefined &&
    hostSession === chat.hostSession &&
    digests.toolNames === seen.toolNames &&
    !answering?.hostListens
  );
}

export function repeats(answered: AnsweredRequest | undefined, { digests, arrivedAt }: PreparedRequest): boolean {
  return answered?.digest === digests.whole && arrivedAt < answered.validUntil;
}
