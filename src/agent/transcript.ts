import { textPart } from "../core/content.ts";
import type { ErrorCode } from "../core/errors.ts";
import type { ToolCall, TurnEvent } from "../core/events.ts";
import type { Message } from "../core/message.ts";
import { diffsOf, planText } from "../core/wording.ts";
import { NO_OUTPUT } from "../cursor/prompts.ts";
import type { SavedTurn, Step } from "./saved-session.ts";

/** Enough to tell what a tool did. The model can read a file again. */
const RESULT_LENGTH = 4000;
/** A diff holds its file twice, and is kept only to be shown. */
const DIFF_LENGTH = 200_000;
/** The prompt itself may have caused these, and would fail every later turn that recapped it. */
const PROMPT_FAULTS: ErrorCode[] = ["context_overflow", "refused", "failed"];
const CUT_SHORT: Message = { role: "assistant", text: "", calls: [], cutShort: true };

/** Keeps what is worth keeping of a turn's events. */
export class StepLog {
  /** Where each call is in `steps`. */
  readonly #places = new Map<string, number>();
  readonly #wholeResults = new Map<string, string | undefined>();

  constructor(private readonly steps: Step[]) {}

  /** The steps so far, for a session that must be told of the turn before it is over. */
  get messages(): Message[] {
    return this.steps.flatMap((step) =>
      messagesOfStep(step.type === "tool" ? { ...step, result: this.#wholeResults.get(step.id) ?? step.result } : step),
    );
  }

  /** Has `messages` give this call's result uncut, since the call is not to be made again. */
  keepWhole({ id, output }: ToolCall): void {
    this.#wholeResults.set(id, output);
  }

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
    const { id, title, arguments: input, status, output = "", exitCode, reason, interrupted } = call;
    const result = output.length > RESULT_LENGTH ? `${output.slice(0, RESULT_LENGTH).toWellFormed()}…` : output;
    const diffs = diffsOf(call).filter(({ oldText = "", newText }) => oldText.length + newText.length <= DIFF_LENGTH);
    const details = { exitCode, reason, interrupted, diffs: diffs.length > 0 ? diffs : undefined };
    const place = this.#places.get(id) ?? this.steps.length;
    this.#places.set(id, place);
    this.steps[place] = { type: "tool", id, name: toolName(call), title, arguments: input, status, result, ...details };
  }
}

/** An MCP tool's own name, and for a built-in its kind. */
export function toolName({ kind, mcp }: ToolCall): string {
  return mcp?.tool ?? kind;
}

/** The turns as a model is shown them, when Cursor no longer has them. */
export function messagesOf(turns: readonly SavedTurn[]): Message[] {
  return turns.flatMap(({ prompt, reply, outcome, error }): Message[] => {
    const asked: Message[] = PROMPT_FAULTS.some((code) => code === error) ? [] : [{ role: "user", content: prompt }];
    const messages = [...asked, ...reply.flatMap(messagesOfStep)];
    return outcome === "completed" || messages.length === 0 ? messages : [...messages, CUT_SHORT];
  });
}

function messagesOfStep(step: Step): Message[] {
  if (step.type === "text") return [{ role: "assistant", text: step.text, calls: [] }];
  const { id, name, status, result, reason, interrupted } = step;
  const call: Message = { role: "assistant", text: "", calls: [{ id, name, arguments: step.arguments }] };
  // A call without a result is told as one that may or may not have run.
  if (status === "running" || interrupted) return [call];
  const content = [textPart(result || reason || (status === "completed" ? NO_OUTPUT : status))];
  return [call, { role: "tool", callId: id, content, isError: status !== "completed" }];
}
