/**
 * Has the Cursor session that holds Pi's history write its summary. Pi quotes the history in one message, which no
 * session could be known by, so that message is turned back into the history and a request to summarise it.
 */
import { type Part, textOf } from "../../core/content.ts";
import { CARD_TOOL } from "../protocol.ts";
import type { CompactionEvent, ContextMessage, PiAssistantMessage, SessionEntry, StreamContext } from "./pi-api.ts";

const END_OF_QUOTE = "\n</conversation>\n\n";
/** Entries of these types change nothing that a model is sent. */
const BOOKKEEPING = ["model_change", "thinking_level_change", "usage", "custom", "label", "session_info"];

export class Compaction {
  /** The latest reply in Pi's own session and what led to it, if Cursor is through with that reply. */
  #last: { context: StreamContext; reply: PiAssistantMessage } | undefined;
  /** Pi passes the signal of a compaction to each of its requests, and to no others. */
  #signal: AbortSignal | undefined;

  noteReply(context: StreamContext, reply: PiAssistantMessage): void {
    const showsCard = reply.content.some((block) => block.type === "toolCall" && block.name === CARD_TOOL);
    const settled = reply.stopReason === "stop" || (reply.stopReason === "toolUse" && !showsCard);
    this.#last = settled ? { context: { ...context, messages: [...context.messages] }, reply } : undefined;
  }

  /** Takes the compaction on, unless the history has changed since that reply, as it does after `/tree`. */
  begin({ branchEntries, preparation, signal }: CompactionEvent): void {
    const latest = branchEntries.findLast((entry) => !isPassive(entry))?.message;
    if (latest?.role !== "assistant" || latest.timestamp !== this.#last?.reply.timestamp) return;
    this.#signal = signal;
    // Pi would spend a second prompt on a turn that its cut splits, and one summary covers that too.
    preparation.messagesToSummarize.push(...preparation.turnPrefixMessages.splice(0));
    preparation.isSplitTurn = false;
  }

  /** For a request of the compaction that was taken on, gives the history and Pi's words about what to do with it. */
  unquote(
    { systemPrompt = "", messages }: StreamContext,
    signal: AbortSignal | undefined,
  ): { history: StreamContext; request: ContextMessage } | undefined {
    if (!this.#last || !signal || signal !== this.#signal) return undefined;
    const texts = messages.map(({ content }) => (typeof content === "string" ? content : textOf(content as Part[])));
    const quoting = texts.pop()!;
    const end = quoting.lastIndexOf(END_OF_QUOTE);
    if (end < 0) return undefined;
    const content = [systemPrompt, ...texts, quoting.slice(end + END_OF_QUOTE.length)].filter(Boolean).join("\n\n");
    const { context, reply } = this.#last;
    // Pi keeps a last round of calls as it is, so the summary can do without it.
    const history = reply.stopReason === "stop" ? { ...context, messages: [...context.messages, reply] } : context;
    return { history, request: { role: "user", content } };
  }
}

function isPassive({ type, message }: SessionEntry): boolean {
  return BOOKKEEPING.includes(type) || message?.role === "toolResult";
}
