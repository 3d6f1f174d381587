import * as v from "valibot";
import { isNote, type Part } from "../core/content.ts";
import { hexDigest } from "../core/digest.ts";
import type { ToolKind } from "../core/events.ts";
import type { Message, ToolMessage } from "../core/message.ts";
import { CURSOR_PROMPT_TOKENS, tokensOfText } from "../core/tokens.ts";
import { type CatchUp, describeCall, inlineResult, type PromptUpdate, type ToolBriefing } from "../cursor/prompts.ts";
import type { Briefing, Request } from "./request.ts";
import type { TurnOutcome } from "./tool-loop.ts";

/** Calls of these kinds change nothing, so making them again does no harm. */
const HARMLESS: ToolKind[] = ["read", "grep", "glob", "ls", "todo"];

/** What a session knows at some moment. */
const Knowledge = v.object({
  /** How many entries of the history the session knows. */
  entries: v.number(),
  /** The instructions and the briefing's digest. Each is absent while it is in doubt. */
  instructions: v.optional(v.string()),
  briefing: v.optional(v.string()),
  /** The keys of the host's notes. */
  notes: v.array(v.string()),
});
export type Knowledge = v.InferOutput<typeof Knowledge>;

export const MemoryRecord = v.object({
  /** All that the session was told. */
  told: Knowledge,
  /** What Cursor's copy surely holds of that, since it can forget a turn that did not end normally. */
  held: Knowledge,
  /** What the copy holds if it kept the last turn, which ended `unconfirmed`. After a recap, this counts as `held`. */
  unconfirmed: v.optional(Knowledge),
  /** Calls that the model must hear of: ours that never ran, its own that did, and searches of the empty folder. */
  notRun: v.array(v.object({ id: v.string(), name: v.string(), arguments: v.record(v.string(), v.unknown()) })),
  alreadyRun: v.array(v.string()),
  emptySearches: v.array(v.string()),
  /** The size of the session's context: Cursor's last count, if there is one, and our estimate of what came after it. */
  tokens: v.number(),
  counted: v.optional(v.number()),
});
export type MemoryRecord = v.InferOutput<typeof MemoryRecord>;

/** How the session that is about to be prompted relates to Cursor's stored copy. */
export interface Readiness {
  /** The session is the stored copy. Any other session must be told the whole conversation. */
  resumed: boolean;
  /** The session is new, and has had no prompt. */
  blank: boolean;
}

export function createBriefing(briefing: ToolBriefing): Briefing {
  const { fenced, offered, everyday, webSearch = false } = briefing;
  return {
    ...briefing,
    digest: hexDigest(JSON.stringify([fenced, offered.map(({ name }) => name), everyday, webSearch])),
  };
}

/** The briefing of a session that has no fence and none of our tools, and so needs to be told nothing. */
export const NO_BRIEFING: Briefing = { fenced: [], offered: [], everyday: [], digest: "" };
export const NOTHING_KNOWN: Knowledge = { entries: 0, instructions: "", briefing: NO_BRIEFING.digest, notes: [] };

/** What a Cursor session knows of its conversation, and so what it has yet to be told. */
export class Memory {
  readonly record: MemoryRecord;
  /** Whether the last prompt went to a new session, while `held` still describes the old copy. */
  #rebuilding = false;

  constructor(known: Partial<MemoryRecord> = {}) {
    const calls = { notRun: [], alreadyRun: [], emptySearches: [] };
    this.record = { told: NOTHING_KNOWN, held: NOTHING_KNOWN, tokens: CURSOR_PROMPT_TOKENS, ...calls, ...known };
  }

  /** Whether Cursor's copy surely holds all of this request. */
  holds({ history }: Request): boolean {
    return this.record.held.entries >= history.length;
  }

  /**
   * Words the request's new results for a running turn. The last of them carries whatever else is new. Gives
   * `undefined` if the request brings no result, or also brings a message.
   */
  newResults(request: Request): ToolMessage[] | undefined {
    const { told } = this.record;
    const unseen = request.history.from(told.entries, told.notes);
    const results = unseen.filter((message) => message.role === "tool");
    const notes = unseen.filter(holdsOnlyNotes);
    if (results.length === 0 || results.length + notes.length < unseen.length) return undefined;
    const noteParts = notes.flatMap(({ content }) => content.filter(isNote));
    const update = this.#update(request, told.instructions);
    return results.map((result) => ({
      ...result,
      content:
        result === results.at(-1) ? inlineResult(result.content, noteParts, update) : inlineResult(result.content),
    }));
  }

  /** All that the session lacks of the request. The caller must send it. */
  catchUp(request: Request, { resumed, blank }: Readiness): CatchUp {
    const { record } = this;
    const { history, instructions, briefing } = request;
    this.#rebuilding = !resumed;
    if (!resumed) record.unconfirmed = undefined;
    if (blank) Object.assign(record, { told: NOTHING_KNOWN, tokens: CURSOR_PROMPT_TOKENS, counted: undefined });
    const { told } = record;
    const held = { ...(resumed ? record.held : NOTHING_KNOWN) };
    // The session may remember an interrupted turn, and with it other words than those that it surely holds.
    if (told.instructions !== held.instructions && held.instructions === instructions) held.instructions = undefined;
    if (told.briefing !== held.briefing) held.briefing = undefined;
    if (resumed) record.held = held;
    record.notRun = [...new Set([...record.notRun, ...(request.droppedCalls ?? [])])];
    const news: CatchUp = {
      ...this.#update(request, held.instructions),
      tools: held.briefing === briefing.digest ? undefined : briefing,
      interrupted: !blank && held.entries < told.entries,
      openCalls: history.callsBefore(held.entries),
      messages: history.from(held.entries, held.notes),
      notRun: record.notRun,
      alreadyRun: record.alreadyRun,
    };
    this.noteRequest(request);
    return news;
  }

  /** Notes that the session is being sent all that it lacks of this request. */
  noteRequest({ history, instructions, briefing }: Request): void {
    this.record.told = { entries: history.length, instructions, briefing: briefing.digest, notes: history.noteKeys };
    this.record.emptySearches = [];
  }

  /** Notes that the session's own reply has made the history this long. */
  noteReply(length: number): void {
    this.record.told = { ...this.record.told, entries: length };
  }

  /** Notes what the session keeps of a turn that has ended. */
  noteOutcome({ kept, notRun, ran }: TurnOutcome): void {
    const { record } = this;
    const effects = ran.filter(({ kind }) => !HARMLESS.includes(kind)).map(describeCall);
    if (kept === "no") {
      record.alreadyRun = [...record.alreadyRun, ...effects];
      return;
    }
    if (kept === "surely") {
      record.held = record.told;
      record.unconfirmed = undefined;
      record.alreadyRun = [];
    } else {
      record.held = record.unconfirmed ?? (this.#rebuilding ? NOTHING_KNOWN : record.held);
      record.unconfirmed = record.told;
      record.alreadyRun = effects;
    }
    record.notRun = notRun;
    record.tokens += ran.reduce((sum, call) => sum + tokensOfText(call.output ?? ""), 0);
    this.#rebuilding = false;
  }

  /** Puts Cursor's own count of the context in the place of our estimate, if it is a new one. */
  noteCount(counted: number | undefined): void {
    if (counted !== undefined && counted !== this.record.counted)
      Object.assign(this.record, { tokens: counted, counted });
  }

  /** Has the next prompt recap from this entry on, since the session's version of it may not be the history's. */
  doubtFrom(index: number): void {
    this.#recount(["held", "unconfirmed"], (entries) => Math.min(entries, index));
  }

  /** Follows a history whose owner has joined or removed entries. `change` gives the new count for an old one. */
  renumber(change: (entries: number) => number): void {
    this.#recount(["told", "held", "unconfirmed"], change);
  }

  #recount(names: ("told" | "held" | "unconfirmed")[], change: (entries: number) => number): void {
    for (const name of names) {
      const known = this.record[name];
      if (known) this.record[name] = { ...known, entries: change(known.entries) };
    }
  }

  #update(request: Request, known: string | undefined): PromptUpdate {
    const { instructions, toolChoice, json, briefing } = request;
    const restricts = briefing.offered.length > 0 && (toolChoice?.allowed || toolChoice?.required);
    const update = { emptySearches: this.record.emptySearches, toolChoice: restricts ? toolChoice : undefined, json };
    if (instructions === known) return update;
    const changedLines = known && request.changesSince?.(known);
    return changedLines && changedLines.length < instructions.length / 2
      ? { ...update, changedLines }
      : { ...update, instructions };
  }
}

function holdsOnlyNotes(message: Message): message is Message & { content: Part[] } {
  return message.role === "user" && message.content.every(isNote);
}
