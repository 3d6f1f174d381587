import * as v from "valibot";
import type { Part } from "../core/content.ts";
import type { AssistantMessage } from "../core/message.ts";
import { catchUpPrompt } from "../cursor/prompts.ts";
import { digest, type History, PARTIAL_REPLY } from "./history.ts";
import { digestOfBriefing, type PreparedRequest } from "./prepared-request.ts";

export const SyncRecord = v.object({
  /** The history that the session may know. */
  marks: v.array(v.object({ digest: v.string(), variants: v.optional(v.array(v.string())), tokens: v.number() })),
  /** How much of it the session surely knows: Cursor can forget a turn that did not end normally. */
  settled: v.number(),
  /** Digests of what the session surely holds. Absent while that is in doubt. */
  instructions: v.optional(v.string()),
  briefing: v.optional(v.string()),
  notRun: v.array(v.string()),
  alreadyRun: v.array(v.string()),
  /** The output of Cursor's own tools, which fills the context and is in no host's history. */
  toolTokens: v.number(),
});
export type SyncRecord = v.InferOutput<typeof SyncRecord>;

/** What a Cursor session knows of the host's history, and so what it has yet to be told. */
export class SyncState {
  /** What the running turn was prompted with. It counts once that turn has ended normally. */
  #told: PreparedRequest["digests"] | undefined;

  constructor(readonly state: SyncRecord = blank()) {}

  get length(): number {
    return this.state.marks.length;
  }

  /** Whether the session holds anything that is worth loading again. */
  get lasting(): boolean {
    return this.state.settled > 0 || this.state.alreadyRun.length > 0;
  }

  get tokens(): number {
    return this.state.marks.reduce((sum, { tokens }) => sum + tokens, this.state.toolTokens);
  }

  /** The session is a new one. */
  restart(): void {
    Object.assign(this.state, { ...blank(), alreadyRun: this.state.alreadyRun });
  }

  /** The prompt that brings the session up to date. The caller must send it. */
  catchUp(request: PreparedRequest): Part[] {
    const { state } = this;
    const { history, digests } = request;
    if (state.instructions !== digests.instructions) state.instructions = undefined;
    if (state.briefing !== digests.briefing) state.briefing = undefined;
    const lastSettled = history.messages[state.settled - 1];
    const prompt = catchUpPrompt({
      tools: state.briefing ? undefined : request.briefing,
      instructions: state.instructions ? undefined : request.chat.instructions,
      interrupted: state.settled < this.length,
      openCalls: lastSettled?.role === "assistant" ? lastSettled.calls : [],
      messages: history.messages.slice(state.settled),
      notRun: state.notRun,
      alreadyRun: state.alreadyRun,
    });
    state.notRun = [];
    this.#told = digests;
    this.see(history);
    return prompt;
  }

  see(history: History): void {
    this.state.marks = history.marks(this.state.marks);
  }

  seeReply(history: History, reply: AssistantMessage): void {
    this.state.marks = history.marksWith(this.state.marks, reply);
    this.state.settled = Math.min(this.state.settled, history.replyIndex);
  }

  seePartialReply(history: History): void {
    this.state.marks = [...this.state.marks.slice(0, history.replyIndex), PARTIAL_REPLY];
    this.state.settled = Math.min(this.state.settled, history.replyIndex);
  }

  /** A turn ended normally, so the session keeps all that it has seen. */
  settle(): void {
    this.state.settled = this.length;
    this.state.instructions = this.#told?.instructions;
    this.state.briefing = this.#told?.briefing;
    this.state.alreadyRun = [];
  }
}

/** A new session has no instructions, no fence and no host tools, and needs to be told of none. */
function blank(): SyncRecord {
  return {
    marks: [],
    settled: 0,
    instructions: digest(""),
    briefing: digestOfBriefing({ fenced: [], offered: [], everyday: [] }),
    notRun: [],
    alreadyRun: [],
    toolTokens: 0,
  };
}
