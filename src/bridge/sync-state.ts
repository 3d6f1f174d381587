import * as v from "valibot";
import type { Part } from "../core/content.ts";
import type { ToolCall, ToolKind } from "../core/events.ts";
import type { AssistantMessage, Message, ToolMessage } from "../core/message.ts";
import { catchUpPrompt, describeCall, inlineResult, type PromptUpdate } from "../cursor/prompts.ts";
import { isOurCallId } from "../engine/parked-calls.ts";
import type { Readiness } from "../engine/managed-session.ts";
import type { TurnOutcome } from "../engine/tool-loop.ts";
import { type History, PARTIAL_REPLY } from "./history.ts";
import { digestOfBriefing, type PreparedRequest } from "./prepared-request.ts";
import { CURSOR_PROMPT_TOKENS, tokensOfMessage, tokensOfParts, tokensOfText } from "./usage.ts";

/** Calls of these kinds change nothing, so making them again does no harm. */
const HARMLESS: ToolKind[] = ["read", "grep", "glob", "ls", "todo"];
/** Two chats can get the same short reply, and hardly the same long one. */
const DISTINCTIVE_REPLY_LENGTH = 200;

/** What a session knows at some moment. */
const Knowledge = v.object({
  /** How many messages of the history. */
  messages: v.number(),
  /** These two are absent while they are in doubt. The briefing is a digest. */
  instructions: v.optional(v.string()),
  briefing: v.optional(v.string()),
  /** The keys of the host's notes. */
  notes: v.array(v.string()),
});
type Knowledge = v.InferOutput<typeof Knowledge>;

export const SyncRecord = v.object({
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
  /** All that the session was told. */
  told: Knowledge,
  /** What Cursor's copy surely holds of that, since it can forget a turn that did not end normally. */
  held: Knowledge,
  /** What it holds if it kept the last turn, which ended `unconfirmed`. Once that is recapped, it counts as `held`. */
  unconfirmed: v.optional(Knowledge),
  /** Calls that the model must hear of: ours that never ran, its own that did, and searches of the empty folder. */
  notRun: v.array(v.object({ id: v.string(), name: v.string(), arguments: v.record(v.string(), v.unknown()) })),
  alreadyRun: v.array(v.string()),
  emptySearches: v.array(v.string()),
  /** The size of the session's context. */
  tokens: v.number(),
});
export type SyncRecord = v.InferOutput<typeof SyncRecord>;

/** A new session has no instructions, no fence and no host tools, and needs to be told of none. */
const NOTHING: Knowledge = {
  messages: 0,
  instructions: "",
  briefing: digestOfBriefing({ fenced: [], offered: [], everyday: [] }),
  notes: [],
};

/** What a Cursor session knows of the host's history, and so what it has yet to be told. */
export class SyncState {
  /** Whether the last prompt went to a new session, while `held` still describes the old copy. */
  #rebuilding = false;

  constructor(readonly record: SyncRecord = blankRecord([])) {}

  /** The state of a new session for the same conversation, which still must not repeat what has run. */
  restarted(): SyncState {
    return new SyncState(blankRecord(this.record.alreadyRun));
  }

  /** How many messages Cursor's copy would lack if this turn were cancelled. */
  get messagesAtStake(): number {
    return this.record.marks.length - this.record.held.messages;
  }

  /** The messages that no session has been sent. */
  unseen({ messages, digests }: History): Message[] {
    const last = this.record.marks.length - 1;
    const grown = messages[last]?.role === "user" && digests[last] !== this.record.marks[last]?.digest;
    return messages.slice(grown ? last : last + 1);
  }

  /** The results as a running turn is to get them: the last brings along whatever else is new. */
  inlineResults(results: readonly ToolMessage[], request: PreparedRequest): ToolMessage[] {
    const { told, marks } = this.record;
    const notes = request.history.notesFrom(marks.length, told.notes).map(({ part }) => part);
    const update = this.#update(request, told.instructions);
    return results.map((result) => {
      const content =
        result === results.at(-1) ? inlineResult(result.content, notes, update) : inlineResult(result.content);
      return { ...result, content };
    });
  }

  /** The prompt that brings the session up to date. The caller must send it. */
  catchUpPrompt(request: PreparedRequest, { session, resumed, blank }: Readiness): Part[] {
    const { record } = this;
    const { history, digests, chat } = request;
    this.#rebuilding = !resumed;
    if (!resumed) record.unconfirmed = undefined;
    if (blank) {
      record.told = NOTHING;
      record.tokens = CURSOR_PROMPT_TOKENS;
    }
    const { told } = record;
    const held = resumed ? record.held : { ...NOTHING };
    // The session may remember an interrupted turn, and with it other words than those that it surely holds.
    if (told.instructions !== held.instructions && held.instructions === chat.instructions)
      held.instructions = undefined;
    if (told.briefing !== held.briefing) held.briefing = undefined;
    const lastHeld = history.messages[held.messages - 1];
    const prompt = catchUpPrompt({
      ...this.#update(request, held.instructions),
      tools: held.briefing === digests.briefing ? undefined : request.briefing,
      interrupted: !blank && held.messages < record.marks.length,
      openCalls: lastHeld?.role === "assistant" ? lastHeld.calls : [],
      messages: history.from(held.messages, held.notes),
      notRun: record.notRun,
      alreadyRun: record.alreadyRun,
      contextWindow: session.model.contextWindow,
    });
    this.addRequest(request);
    return prompt;
  }

  /** The session is being sent all that it lacks of this request. */
  addRequest({ history, digests, chat }: PreparedRequest): void {
    const { record } = this;
    record.distinctive ||= history.messages.some((message) => message.role === "tool" && isOurCallId(message.callId));
    record.marks = history.marks(record.marks);
    record.toolNames = digests.toolNames;
    const notes = history.notes.map(({ key }) => key);
    record.told = { messages: record.marks.length, instructions: chat.instructions, briefing: digests.briefing, notes };
    record.emptySearches = [];
  }

  addTokens(sent: readonly Part[]): void {
    this.record.tokens += tokensOfParts(sent);
  }

  /** Cursor's own count replaces our estimate. */
  setTokens(counted: number): void {
    this.record.tokens = counted;
  }

  setEmptySearches(calls: readonly ToolCall[]): void {
    this.record.emptySearches = calls.map(describeCall);
  }

  addReply(history: History, reply: AssistantMessage): void {
    const { record } = this;
    record.marks = history.marksWith(record.marks, reply);
    record.told = { ...record.told, messages: record.marks.length };
    record.distinctive ||= reply.calls.length > 0 || reply.text.length >= DISTINCTIVE_REPLY_LENGTH;
    record.tokens += tokensOfMessage(reply);
    this.recapFrom(history.replyIndex);
  }

  addPartialReply(history: History): void {
    this.record.marks = [...this.record.marks.slice(0, history.replyIndex), PARTIAL_REPLY];
    this.recapFrom(history.replyIndex);
  }

  /** What the session holds from this message on may not be what the host does. */
  recapFrom(index: number): void {
    for (const known of [this.record.held, this.record.unconfirmed])
      if (known) known.messages = Math.min(known.messages, index);
  }

  /** Notes what the session keeps of a turn that has ended. */
  addOutcome({ kept, notRun, ran }: TurnOutcome): void {
    const { record } = this;
    const effects = ran.filter(({ kind }) => !HARMLESS.includes(kind)).map(describeCall);
    if (kept === "no") {
      record.alreadyRun = [...record.alreadyRun, ...effects];
      return;
    }
    if (kept === "surely") {
      record.held = { ...record.told };
      record.unconfirmed = undefined;
      record.alreadyRun = [];
    } else {
      record.held = record.unconfirmed ?? (this.#rebuilding ? { ...NOTHING } : record.held);
      record.unconfirmed = { ...record.told };
      record.alreadyRun = effects;
    }
    record.notRun = notRun;
    record.tokens += ran.reduce((sum, call) => sum + tokensOfText(call.output ?? ""), 0);
    this.#rebuilding = false;
  }

  #update({ chat, tools }: PreparedRequest, known: string | undefined): PromptUpdate {
    const { instructions, toolChoice, json } = chat;
    const restricts = tools.length > 0 && (toolChoice?.allowed || toolChoice?.required);
    const update = { emptySearches: this.record.emptySearches, toolChoice: restricts ? toolChoice : undefined, json };
    if (instructions === known) return update;
    const changedLines = known && changesBetween(known, instructions);
    return changedLines && changedLines.length < instructions.length / 2
      ? { ...update, changedLines }
      : { ...update, instructions };
  }
}

/** A diff without context, but for the start of the line that an insertion follows. */
function changesBetween(before: string, after: string): string {
  const lines = Bun.diff.createPatch(`${before}\n`, `${after}\n`).split("\n");
  return lines
    .flatMap((line, index) =>
      /^[-+]/.test(line) ? line : line[0] === " " && lines[index + 1]?.[0] === "+" ? line.slice(0, 80) : [],
    )
    .join("\n");
}

function blankRecord(alreadyRun: string[]): SyncRecord {
  return {
    marks: [],
    distinctive: false,
    toolNames: "",
    told: NOTHING,
    held: { ...NOTHING },
    notRun: [],
    alreadyRun,
    emptySearches: [],
    tokens: CURSOR_PROMPT_TOKENS,
  };
}
