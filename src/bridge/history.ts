/** Recognises a history again, by what hosts keep stable: text, images and the ids of calls. */
import type { Part } from "../core/content.ts";
import type { AssistantMessage, Message } from "../core/message.ts";
import { tokensOfMessage } from "./usage.ts";

/** What is kept of a message in order to know it again. */
export interface Mark {
  digest: string;
  /** The digests of forms that a host may turn an assistant message into. */
  variants?: string[];
  tokens: number;
}

/** Stands for a reply that was cut short, of which the host may have kept any part. */
export const PARTIAL_REPLY: Mark = { digest: "partial", tokens: 0 };

export class History {
  /** Without empty assistant messages, and with adjacent ones merged. */
  readonly messages: Message[] = [];
  readonly digests: string[];

  constructor(messages: readonly Message[]) {
    for (const message of messages) append(this.messages, message);
    this.digests = this.messages.map(digestOfMessage);
  }

  get hasReplies(): boolean {
    return this.messages.some(({ role }) => role === "assistant");
  }

  /** Where the next reply will be. It joins a reply that ends the history. */
  get replyIndex(): number {
    return this.messages.length - (this.messages.at(-1)?.role === "assistant" ? 1 : 0);
  }

  /** Whether the model's last word was to call tools. */
  get endsInToolRound(): boolean {
    return Boolean(this.messages.findLast((message) => message.role === "assistant")?.calls.length);
  }

  /** Whether it begins with the marked messages. */
  startsWith(marks: readonly Mark[]): boolean {
    return marks.every((mark, index) => {
      if (mark.digest === this.digests[index]) return true;
      const message = this.messages[index];
      if (message?.role !== "assistant") return false;
      return mark.digest === PARTIAL_REPLY.digest || mark.variants?.includes(looseDigest(message.text, message));
    });
  }

  /** Reuses the `known` marks that are still exact, so that a turn costs only what is new in it. */
  marks(known: readonly Mark[]): Mark[] {
    return this.messages.map((message, index) => {
      const mark = known[index];
      return mark && mark.digest === this.digests[index] ? mark : markOf(message);
    });
  }

  /** The marks of this history once the host has added `reply` to it. */
  marksWith(known: readonly Mark[], reply: AssistantMessage): Mark[] {
    const tail = this.messages.slice(-1);
    append(tail, reply);
    return [...this.marks(known).slice(0, -1), ...tail.map(markOf)];
  }
}

export function digest(text: string): string {
  return Bun.hash(text).toString(36);
}

function append(messages: Message[], message: Message): void {
  const last = messages.at(-1);
  if (message.role !== "assistant") messages.push(message);
  else if (message.calls.length === 0 && !message.activity?.length && !/\S/.test(message.text)) return;
  else if (last?.role !== "assistant") messages.push(message);
  else {
    const text = [last.text, message.text].filter(Boolean).join("\n\n");
    const activity = [...(last.activity ?? []), ...(message.activity ?? [])];
    messages[messages.length - 1] = { role: "assistant", text, activity, calls: [...last.calls, ...message.calls] };
  }
}

function markOf(message: Message): Mark {
  const mark = { digest: digestOfMessage(message), tokens: tokensOfMessage(message) };
  if (message.role !== "assistant") return mark;
  const variants = [looseDigest(message.text, message)];
  // After a model switch, OpenCode 1 folds the reasoning into the text.
  if (message.reasoning) variants.push(looseDigest(message.reasoning + message.text, message));
  return { ...mark, variants };
}

function digestOfMessage(message: Message): string {
  if (message.role === "assistant") return digestOfReply(message.text, message);
  if (message.role === "tool") return digestOfParts(`tool ${message.callId}`, message.content);
  // OpenCode 1 adds reminders to the latest user message, and takes them off again later.
  const lasting = message.content.filter((part) => part.type !== "text" || !part.text.startsWith("<system-reminder>"));
  return digestOfParts("user", lasting.length > 0 ? lasting : message.content);
}

function digestOfParts(label: string, parts: readonly Part[]): string {
  let hash = Bun.hash(label);
  for (const part of parts) hash = Bun.hash(part.type === "text" ? part.text : part.data, hash);
  return hash.toString(36);
}

function digestOfReply(text: string, { calls }: AssistantMessage): string {
  return Bun.hash(text, Bun.hash(`assistant ${calls.map(({ id }) => id).join(" ")}`)).toString(36);
}

/** Hosts trim a reply, and split and join it around tool calls. */
function looseDigest(text: string, message: AssistantMessage): string {
  return digestOfReply(text.replace(/\s+/g, ""), message);
}
