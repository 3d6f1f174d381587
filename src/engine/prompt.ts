/** The one place where a prompt goes to Cursor. */
import type { Part } from "../core/content.ts";
import { CursorxError, type ErrorCode } from "../core/errors.ts";
import { isEnd, type TurnEnd, type TurnEvent } from "../core/events.ts";
import { pause } from "../core/time-limit.ts";
import type { SendOptions } from "../cursor/session.ts";
import type { CursorProcess } from "./cursor-process.ts";
import type { Engine } from "./engine.ts";
import type { PromptEnd, PromptStart, PromptWatch } from "./observer.ts";

export interface OutgoingPrompt extends SendOptions {
  parts: readonly Part[];
  start: PromptStart;
  /** Sends the prompt again after a transient failure, if nothing was shown. A caller that retries omits this. */
  retry?: boolean;
  /** Called once the observers know how the turn ended. `amend` tells them later that its answer was of no use. */
  onReported?: (amend: (error: CursorxError) => void) => void;
}

export const CANCELLED = { type: "done", stopReason: "cancelled" } as const satisfies TurnEnd;

/** Runs the turn, and reports it to the observers. An abort whose reason is a `CursorxError` ends it in that error. */
export async function* sendPrompt(
  engine: Engine,
  process: CursorProcess,
  prompt: OutgoingPrompt,
  signal: AbortSignal,
): AsyncGenerator<TurnEvent, void, void> {
  const { retries, retryMs } = engine.limits;
  for (let failures = 0; ; failures++) {
    const start: PromptStart = failures > 0 ? { ...prompt.start, purpose: "retry", session: "warm" } : prompt.start;
    const { end, shown } = yield* sendOnce(engine, process, prompt, start, signal);
    const transient = end.type === "error" && end.error.retryable && !shown && process.session.alive;
    if (!transient || !prompt.retry || failures >= retries) return yield end;
    // An abort cuts the pause short, and the next attempt reports it.
    await pause(retryMs * 2 ** failures, signal);
  }
}

/** The ending for whatever was thrown on the way to a turn. */
export function toTurnEnd(thrown: unknown): TurnEnd {
  const error = CursorxError.from(thrown);
  return error.code === "cancelled" ? CANCELLED : { type: "error", error };
}

/** Whether the model got to the end of its answer, or may have. */
export function isAnswered(end: TurnEnd): boolean {
  return end.type === "done" && end.stopReason !== "cancelled";
}

export function failedWith(end: TurnEnd, ...codes: ErrorCode[]): boolean {
  return end.type === "error" && codes.includes(end.error.code);
}

/** The error with which cursorx itself has ended a turn. */
export function findHalt({ reason }: AbortSignal): { type: "error"; error: CursorxError } | undefined {
  return reason instanceof CursorxError ? { type: "error", error: reason } : undefined;
}

/** Sends the prompt once, yields the turn's events, and returns its ending. */
async function* sendOnce(
  { observers }: Engine,
  process: CursorProcess,
  { parts, keepWatching, followsResult, mayRun, onReported }: OutgoingPrompt,
  start: PromptStart,
  signal: AbortSignal,
): AsyncGenerator<TurnEvent, { end: TurnEnd; shown: boolean }, void> {
  const sentAt = performance.now();
  const watches: PromptWatch[] = [];
  const calls = new Set<string>();
  const seen: Pick<PromptEnd, "firstTokenMs" | "usage"> = {};
  let end: TurnEnd = CANCELLED;
  try {
    signal.throwIfAborted();
    for (const observer of observers) {
      const watch = observer.prompt(start, parts);
      if (watch) watches.push(watch);
    }
    const options = { followsResult, keepWatching, mayRun };
    for await (const event of process.session.prompt(parts, signal, options)) {
      if (isEnd(event)) end = event;
      else {
        seen.firstTokenMs ??= Math.round(performance.now() - sentAt);
        if (event.type === "tool") calls.add(event.call.id);
        if (event.type === "usage") seen.usage = event.usage.spend ?? seen.usage;
        yield event;
        if (event.type === "start")
          for (const { notice } of watches) if (notice) yield { type: "notice", text: notice };
      }
    }
  } catch (refusal) {
    if (!signal.aborted) end = toTurnEnd(refusal);
  }
  const unlisted = isAnswered(end) && process.unlistedTools();
  if (end.type === "done") end = findHalt(signal) ?? (unlisted ? { type: "error", error: unlisted } : end);
  const ms = Math.round(performance.now() - sentAt);
  const report = (ending: TurnEnd): void => {
    for (const watch of watches) watch.end({ ...toOutcome(ending), ...seen, toolCalls: calls.size, ms });
  };
  report(end);
  onReported?.((error) => report({ type: "error", error }));
  return { end, shown: seen.firstTokenMs !== undefined };
}

function toOutcome(end: TurnEnd): Pick<PromptEnd, "outcome" | "error"> {
  if (end.type === "error") return { outcome: "failed", error: end.error };
  return { outcome: end.stopReason === "cancelled" || end.stopReason === "unconfirmed" ? end.stopReason : "completed" };
}
