import type { Part } from "../core/content.ts";
import type { ErrorCode } from "../core/errors.ts";
import type { HostCall, ToolCall, TurnEvent } from "../core/events.ts";
import type { Message, ToolMessage } from "../core/message.ts";
import { CURSOR_PROMPT_TOKENS, tokensOfMessage } from "../core/tokens.ts";
import { listDiffs, planText } from "../core/wording.ts";
import { Memory, NOTHING_KNOWN } from "../engine/memory.ts";
import type { History } from "../engine/request.ts";
import { retellCall, summariseCall } from "../engine/retell.ts";
import { StoredCopy, type StoredSession } from "../engine/stored-copy.ts";
import type { SavedSession, SavedTurn, Step } from "./saved-session.ts";

/** A diff holds its file twice, and is kept only to be shown. */
const DIFF_LENGTH = 200_000;
/** The prompt itself may have caused these, and would fail every later turn that recapped it. */
const PROMPT_FAULTS: ErrorCode[] = ["context_overflow", "refused", "failed"];
const CUT_SHORT: Message = { role: "assistant", text: "", calls: [], cutShort: true };

/** Turns a turn's text, plans and calls into the steps of its transcript. */
export class StepLog {
  /** Where each call is in `steps`. */
  readonly #places = new Map<string, number>();

  constructor(private readonly steps: Step[]) {}

  add(event: TurnEvent): void {
    if (event.type === "text") this.#say(event.text);
    else if (event.type === "plan") this.#say(`\n\n${planText(event.plan)}\n\n`);
    else if (event.type === "tool") this.#note(event.call);
  }

  #say(text: string): void {
    const last = this.steps.at(-1);
    if (last?.type === "text") last.text += text;
    else this.steps.push({ type: "text", text });
  }

  #note(call: ToolCall): void {
    const diffs = listDiffs(call).filter(({ oldText = "", newText }) => oldText.length + newText.length <= DIFF_LENGTH);
    const place = this.#places.get(call.id) ?? this.steps.length;
    this.#places.set(call.id, place);
    this.steps[place] = {
      type: "tool",
      ...summariseCall(call),
      title: call.title,
      diffs: diffs.length > 0 ? diffs : undefined,
    };
  }
}

/**
 * The transcript as the engine counts it while a turn runs: an entry for each earlier turn, one for the prompt, and
 * then one for each reply and each batch of results.
 */
export class TurnHistory implements History {
  readonly noteKeys = [];
  endsInResult = false;
  callsSinceUser = 0;
  readonly #entries: { messages(): Message[]; calls?: readonly HostCall[] }[];

  constructor(earlier: readonly SavedTurn[], prompt: Part[]) {
    this.#entries = earlier.map((turn) => ({ messages: () => retellTurns([turn]) }));
    this.#entries.push({ messages: () => [{ role: "user", content: prompt }] });
  }

  get length(): number {
    return this.#entries.length;
  }

  get replyIndex(): number {
    return this.length;
  }

  get hasReplies(): boolean {
    return this.length > 1;
  }

  from(start: number): Message[] {
    return this.#entries.slice(start).flatMap((entry) => entry.messages());
  }

  callsBefore(index: number): readonly HostCall[] {
    return this.#entries[index - 1]?.calls ?? [];
  }

  /** Adds what the model said and did, up to these calls of function tools. A step may still change after that. */
  addReply(steps: () => Step[], calls: HostCall[]): void {
    this.#entries.push({
      calls,
      messages: () => [...steps().flatMap(retellStep), { role: "assistant", text: "", calls }],
    });
    this.callsSinceUser += calls.length;
    this.endsInResult = false;
  }

  /** The results stay uncut here, unlike in the saved steps, since their calls are not to be made again. */
  addResults(results: ToolMessage[]): void {
    this.#entries.push({ messages: () => results });
    this.endsInResult = true;
  }
}

/** What a saved session keeps of Cursor's copy. */
export function saveCopy({ ref, memory }: StoredCopy, turns: readonly SavedTurn[]): SavedSession["cursor"] {
  const finished = turns.length - (turns.at(-1)?.outcome === "unfinished" ? 1 : 0);
  return ref && { ...ref, seen: Math.min(memory.record.held.entries, finished) };
}

/** Works out from a saved session what Cursor's copy holds, and how it has failed since. */
export function restoreCopy(saved: SavedSession["cursor"], turns: readonly SavedTurn[]): Partial<StoredSession> {
  if (!saved) return {};
  const { seen, ...ref } = saved;
  const held = { ...NOTHING_KNOWN, entries: seen };
  const told = { ...NOTHING_KNOWN, entries: turns.length };
  const unconfirmed = seen < turns.length && turns.at(-1)?.outcome === "completed" ? told : undefined;
  const known = retellTurns(turns.slice(0, seen));
  const tokens = known.reduce((sum, message) => sum + tokensOfMessage(message), CURSOR_PROMPT_TOKENS);
  const failures = turns.slice(seen).flatMap((turn) => (turn.outcome === "failed" ? (turn.error as ErrorCode) : []));
  return { ref, failures, memory: new Memory({ held, told, unconfirmed, tokens }) };
}

/** The turns as a model is shown them, when Cursor no longer has them. */
export function retellTurns(turns: readonly SavedTurn[]): Message[] {
  return turns.flatMap(({ prompt, reply, outcome, error }): Message[] => {
    const asked: Message[] = PROMPT_FAULTS.some((code) => code === error) ? [] : [{ role: "user", content: prompt }];
    const messages = [...asked, ...reply.flatMap(retellStep)];
    return outcome === "completed" || messages.length === 0 ? messages : [...messages, CUT_SHORT];
  });
}

function retellStep(step: Step): Message[] {
  return step.type === "text" ? [{ role: "assistant", text: step.text, calls: [] }] : retellCall(step);
}
