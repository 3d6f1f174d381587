/** Recognises a history again, by what hosts keep stable: text, images and the ids of calls. */
import { isNote, type Part, textOf, type TextPart } from "../core/content.ts";
import type { HostCall } from "../core/events.ts";
import type { AssistantMessage, Message, ToolMessage, UserMessage } from "../core/message.ts";
import { tokensOfMessage } from "../core/tokens.ts";
import { restoreCallId } from "../engine/parked-calls.ts";
import type { History } from "../engine/request.ts";

/** What is kept of a message in order to know it again. */
export interface Mark {
  digest: string;
  /** For a reply, the digests of the forms that a host may turn it into. */
  variants?: string[];
  /** For a result, its call and its size, since a host may shorten it later. */
  result?: { callId: string; tokens: number };
}

/** A note of the host's. Its `key` changes with its text and with its place, which is after the message `at`. */
interface HostNote {
  at: number;
  key: string;
  part: TextPart;
}

/** Stands for a reply that was cut short, of which the host may have kept any part. */
export const PARTIAL_REPLY: Mark = { digest: "partial" };

/** Matches a host's placeholder, such as `[Old tool result content cleared]`, which can be longer than the result. */
const PLACEHOLDER = /^[[(<][a-z].{0,200}[\])>]$/i;

const LONGEST_TAIL = 4;

/** The history of one request. Each message is one entry. */
export class HostHistory implements History {
  /** The messages, without notes and empty replies, and with adjacent replies merged. */
  readonly messages: Message[];
  readonly notes: HostNote[] = [];
  readonly digests: string[];

  constructor(all: readonly Message[]) {
    const groups: Message[][] = [];
    const onlyNotes = all.every((message) => message.role === "user" && message.content.every(isNote));
    for (const message of all.map(withOurIds)) {
      const notes = message.role === "assistant" || onlyNotes ? [] : message.content.filter(isNote);
      const lasting = notes.length > 0 && message.role !== "assistant" ? withoutNotes(message) : message;
      const last = groups.at(-1);
      if (lasting?.role === "assistant" && last?.[0]?.role === "assistant") last.push(lasting);
      else if (lasting && !isEmptyReply(lasting)) groups.push([lasting]);
      const at = Math.max(0, groups.length - 1);
      for (const part of notes) this.notes.push({ at, key: `${at} ${fastDigest(part.text)}`, part });
    }
    this.messages = groups.map(merged);
    this.digests = this.messages.map(digestOfMessage);
  }

  get length(): number {
    return this.messages.length;
  }

  get noteKeys(): string[] {
    return this.notes.map(({ key }) => key);
  }

  /**
   * Identifies the last user messages that follow no reply, as when a client adds some to each request. Such messages
   * come from a template, so each is known by a digest of its first word without the digits.
   */
  get tail(): string[] {
    const { messages } = this;
    const openings: string[] = [];
    for (let at = messages.length - 1; openings.length < LONGEST_TAIL; at--) {
      const message = messages[at];
      if (message?.role !== "user" || messages[at - 1]?.role === "assistant") break;
      if (message.content.some(({ type }) => type !== "text")) break;
      openings.unshift(
        fastDigest(/\S{0,16}/.exec(textOf(message.content).slice(0, 200).replace(/\d/g, "").trim())![0]),
      );
    }
    return openings;
  }

  get hasReplies(): boolean {
    return this.messages.some(({ role }) => role === "assistant");
  }

  /** The next reply joins a reply that ends the history. */
  get replyIndex(): number {
    return this.messages.length - (this.messages.at(-1)?.role === "assistant" ? 1 : 0);
  }

  /** Whether the model's last word was to call tools. */
  get endsInToolRound(): boolean {
    return Boolean(this.messages.findLast((message) => message.role === "assistant")?.calls.length);
  }

  get endsInResult(): boolean {
    return this.messages.at(-1)?.role === "tool";
  }

  get callsSinceUser(): number {
    const since = this.messages.slice(this.messages.findLastIndex(({ role }) => role === "user") + 1);
    return since.reduce((sum, message) => sum + (message.role === "assistant" ? message.calls.length : 0), 0);
  }

  /** Finds the first marked message that this history lacks or has changed. The first `held` have been answered. */
  divergenceFrom(marks: readonly Mark[], held: number): number | undefined {
    const lastReply = this.messages.findLastIndex(({ role }) => role === "assistant");
    const at = marks.findIndex((mark, index) => {
      const message = this.messages[index];
      if (mark.digest === this.digests[index]) return false;
      if (message?.role === "assistant") return !isReply(mark, message);
      if (message?.role === "tool") return !(index < lastReply && isShortened(mark, message));
      return !(message && index >= held && index === marks.length - 1 && hasGrown(mark, message));
    });
    return at < 0 ? undefined : at;
  }

  /** Whether a note with one of these keys is gone, and a new one stands in its place. */
  replacesNote(known: readonly string[]): boolean {
    const before = known.map((key) => key.split(" "));
    const now = this.notes.map(({ key }) => key.split(" "));
    const placesOfMissing = (notes: string[][], others: string[][]): Set<string | undefined> => {
      const texts = new Set(others.map(([, text]) => text));
      return new Set(notes.filter(([, text]) => !texts.has(text)).map(([place]) => place));
    };
    return !placesOfMissing(before, now).isDisjointFrom(placesOfMissing(now, before));
  }

  /** Reuses the `known` marks that still hold, so that a turn costs only what is new in it. */
  marks(known: readonly Mark[]): Mark[] {
    return this.messages.map((message, index) => {
      const mark = known[index];
      return mark && (mark.result || mark.digest === this.digests[index]) ? mark : createMark(message);
    });
  }

  /** The marks of this history once the host has added `reply` to it. */
  marksWith(known: readonly Mark[], reply: AssistantMessage): Mark[] {
    if (isEmptyReply(reply)) return this.marks(known);
    const joined = merged([...this.messages.slice(this.replyIndex), reply]);
    return [...this.marks(known).slice(0, this.replyIndex), createMark(joined)];
  }

  /** The messages from `start` on, each followed by its notes, after those earlier notes that are not `known`. */
  from(start: number, known: readonly string[]): Message[] {
    const keys = new Set(known);
    const unknown = this.notes.filter(({ at, key }) => at >= start || !keys.has(key));
    const notes = Map.groupBy(unknown, ({ at }) => Math.max(at, start - 1));
    const after = (index: number): Message[] =>
      notes.has(index) ? [{ role: "user", content: notes.get(index)!.map(({ part }) => part) }] : [];
    return [
      ...after(start - 1),
      ...this.messages.slice(start).flatMap((message, index) => [message, ...after(start + index)]),
    ];
  }

  callsBefore(index: number): readonly HostCall[] {
    const message = this.messages[index - 1];
    return message?.role === "assistant" ? message.calls : [];
  }
}

export function fastDigest(text: string): string {
  return Bun.hash(text).toString(36);
}

/** A client may strip a call's id of all but its letters and digits. */
function withOurIds(message: Message): Message {
  if (message.role === "user") return message;
  if (message.role === "tool") return { ...message, callId: restoreCallId(message.callId) };
  return { ...message, calls: message.calls.map((call) => ({ ...call, id: restoreCallId(call.id) })) };
}

/** Gives `undefined` for a user message that held only notes. */
function withoutNotes(message: UserMessage | ToolMessage): Message | undefined {
  const content = message.content.filter((part) => !isNote(part));
  return content.length > 0 || message.role === "tool" ? { ...message, content } : undefined;
}

function isEmptyReply(message: Message): boolean {
  return (
    message.role === "assistant" && message.calls.length === 0 && !message.activity?.length && !/\S/.test(message.text)
  );
}

function merged(group: readonly Message[]): Message {
  if (group.length === 1) return group[0]!;
  const replies = group.filter((message) => message.role === "assistant").filter((reply) => !isEmptyReply(reply));
  return {
    role: "assistant",
    text: replies.flatMap(({ text }) => text || []).join("\n\n"),
    activity: replies.flatMap(({ activity }) => activity ?? []),
    calls: replies.flatMap(({ calls }) => calls),
  };
}

function isReply(mark: Mark, message: AssistantMessage): boolean {
  return mark.digest === PARTIAL_REPLY.digest || Boolean(mark.variants?.includes(looseDigest(message.text, message)));
}

/** Whether the host has shortened the result. Losing only a word or two is an edit, as to remove a secret. */
function isShortened({ result }: Mark, message: ToolMessage): boolean {
  if (result?.callId !== message.callId) return false;
  const saved = result.tokens - tokensOfMessage(message);
  return saved >= Math.max(8, result.tokens / 10) || PLACEHOLDER.test(textOf(message.content));
}

/** Whether the message begins as the marked one did. After a failed turn, a host may add the next prompt to it. */
function hasGrown(mark: Mark, message: UserMessage): boolean {
  let hash: number | bigint = Bun.hash(hashPrefix(message));
  for (const part of message.content) {
    hash = hashOfPart(hash, part);
    if (hash.toString(36) === mark.digest) return true;
  }
  return false;
}

function createMark(message: Message): Mark {
  const digest = digestOfMessage(message);
  if (message.role === "user") return { digest };
  if (message.role === "tool") return { digest, result: { callId: message.callId, tokens: tokensOfMessage(message) } };
  const variants = [looseDigest(message.text, message)];
  // A host may fold the reasoning into the text, as after a change of model.
  if (message.reasoning) variants.push(looseDigest(message.reasoning + message.text, message));
  return { digest, variants };
}

function digestOfMessage(message: Message): string {
  if (message.role === "assistant") return digestOfReply(message.text, message);
  return message.content.reduce(hashOfPart, Bun.hash(hashPrefix(message))).toString(36);
}

function hashPrefix(message: UserMessage | ToolMessage): string {
  return message.role === "tool" ? `tool ${message.callId}` : `user ${message.name ?? ""}`;
}

function hashOfPart(seed: number | bigint, part: Part): number | bigint {
  const content = part.type === "text" ? part.text.trim() : part.data;
  return content ? Bun.hash(content, seed) : seed;
}

function digestOfReply(text: string, { calls }: AssistantMessage): string {
  return Bun.hash(text, Bun.hash(`assistant ${calls.map(({ id }) => id).join(" ")}`)).toString(36);
}

/** Digests a reply without its white space, since hosts trim replies, and split and join them around tool calls. */
function looseDigest(text: string, message: AssistantMessage): string {
  return digestOfReply(text.replace(/\s+/g, ""), message);
}
