import type { Part } from "../core/content.ts";
import type { Turn } from "../core/events.ts";
import type { Session } from "../cursor/session.ts";
import { type AgentEvent, failure, isEnd, type TurnEnd } from "./events.ts";
import { type HookContext, type Hooks, withHooks } from "./hooks.ts";
import type { Step } from "./saved-session.ts";
import { record } from "./transcript.ts";

export interface TurnInput extends HookContext {
  session: Session;
  parts: Part[];
  hooks: Hooks;
  /** Grows as the turn goes on. */
  reply: Step[];
  /** Called when a tool has ended, so that a kill cannot lose the record of its effects. */
  checkpoint(): Promise<unknown>;
}

/** Yields a turn's events and returns its end. However it is left, Cursor has stopped by then. */
export async function* runTurn(input: TurnInput): AsyncGenerator<AgentEvent, TurnEnd> {
  const { session, hooks, reply, conversationId } = input;
  const over = new AbortController();
  const signal = AbortSignal.any([input.signal, over.signal]);
  const source = session.prompt(input.parts, signal)[Symbol.asyncIterator]();
  // It has no `return`, so that leaving it early still lets us wait for its end.
  const turn: Turn = { [Symbol.asyncIterator]: () => ({ next: () => source.next() }) };

  let end: TurnEnd = { type: "done", stopReason: "cancelled" };
  try {
    for await (const event of withHooks(turn, hooks, { conversationId, signal })) {
      if (isEnd(event)) {
        end = event.type === "error" ? failure(event.error, signal) : event;
        break;
      }
      record(reply, event);
      if (event.type === "tool" && event.call.status !== "running") await input.checkpoint();
      yield event;
    }
  } catch (thrown) {
    end = failure(thrown, signal);
  } finally {
    over.abort();
    for await (const late of turn) {
      if (late.type === "tool") record(reply, late);
      else if (late.type === "error" && late.error.code === "fence_breached") end = late;
    }
  }
  if (end.type === "error" && end.error.code === "hook_failed") await session.close();
  return end;
}
