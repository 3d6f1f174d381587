import { TurnChannel } from "../core/channel.ts";
import type { Part } from "../core/content.ts";
import type { HostCall, ToolCall, Turn, TurnEvent, Usage } from "../core/events.ts";
import type { ToolMessage } from "../core/message.ts";
import { SERVER_NAME } from "../cursor/prompts.ts";
import type { CursorProcess } from "./cursor-process.ts";
import type { EngineLimits } from "./limits.ts";
import { inlineObstacle, ParkedCalls } from "./parked-calls.ts";

export type TurnEnding = Extract<TurnEvent, { type: "done" | "error" }>;

/** A released turn winds down, or has ended, with its calls unanswered: their results must go by prompt. */
export type TurnState =
  { is: "none" } | { is: "running" } | { is: "awaitingTools"; calls: HostCall[] } | { is: "released" };

export interface TurnOutcome {
  end: TurnEnding;
  notRun: HostCall[];
  /** The calls of Cursor's own tools that were let run, in their last state. */
  ran: ToolCall[];
  /** What happened after a release that the user should still see. */
  unshown: TurnEvent[];
}

/**
 * One prompt to Cursor, which can span many requests of the host. It is cut into legs: each but the
 * last ends in a batch of host calls, and the next begins with their results.
 */
export class ToolLoop {
  /** The leg that is to be read. */
  leg: Turn;
  #leg = new TurnChannel();
  readonly #calls: ParkedCalls;
  readonly #abort = new AbortController();
  readonly #toolIds = new Set<string>();
  readonly #builtIns = new Map<string, ToolCall>();
  readonly #unpermitted = new Set<string | undefined>();
  readonly #end: Promise<TurnEnding>;
  #unshown: Promise<TurnEvent[]> | undefined;
  #releaseTimer: NodeJS.Timeout | undefined;
  #over = false;

  constructor(
    private readonly process: CursorProcess,
    prompt: readonly Part[],
    private readonly limits: EngineLimits,
  ) {
    this.leg = this.#leg;
    this.#calls = new ParkedCalls(limits, {
      onBatch: (calls) => this.#endLeg(calls),
      onOverdue: () => this.#release(),
    });
    process.endpoint.taker = this.#calls;
    this.#end = this.#follow(process.session.prompt(prompt, this.#abort.signal));
  }

  get state(): TurnState {
    const calls = this.#calls.open;
    if (!calls) return { is: "released" };
    return calls.length > 0 ? { is: "awaitingTools", calls } : { is: "running" };
  }

  /** Answers the open calls inline and moves on to the next leg. Returns false if the results have to go by prompt. */
  resume(results: readonly ToolMessage[]): boolean {
    const { state } = this;
    if (state.is !== "awaitingTools" || inlineObstacle(state.calls, results, this.limits.inlineBytes)) return false;
    this.leg = this.#leg;
    this.#calls.answer(results);
    return true;
  }

  cancel(): void {
    this.#abort.abort();
    this.#calls.release();
  }

  /** Brings the turn to its end, gently if it still runs, since Cursor may forget a cancelled one. */
  async finish(): Promise<TurnOutcome> {
    this.#release();
    const end = await this.#end;
    const unshown = (await this.#unshown) ?? [];
    // A call that is still on its way would be taken for one of the next turn's.
    if (!endedNormally(end) && this.#calls.expectsMore) this.process.spoiled = true;
    const ran = [...this.#builtIns.values()].filter(
      ({ id, status }) => status !== "rejected" && !this.#unpermitted.has(id),
    );
    return { end, unshown, notRun: this.#calls.notRun, ran };
  }

  async #follow(turn: Turn): Promise<TurnEnding> {
    let end: TurnEnding = { type: "done", stopReason: "cancelled" };
    for await (const event of turn) {
      if (event.type === "done" || event.type === "error") end = event;
      else if (event.type === "tool") this.#followTool(event.call);
      else if (event.type === "permission") this.#followPermission(event);
      else this.#leg.push(event.type === "usage" ? { type: "usage", usage: this.#measured(event.usage) } : event);
      await this.#leg.room;
    }
    const unreachable = endedNormally(end) && this.process.unlistedTools();
    if (unreachable) end = { type: "error", error: unreachable };
    this.#over = true;
    clearTimeout(this.#releaseTimer);
    this.#calls.release();
    this.#leg.push(end);
    return end;
  }

  #followTool(call: ToolCall): void {
    const carriesOn = this.#unshown !== undefined && !this.#toolIds.has(call.id);
    this.#toolIds.add(call.id);
    if (call.kind === "mcp" && (call.mcp?.server ?? SERVER_NAME) === SERVER_NAME) this.#calls.expect(call);
    else {
      this.#calls.disregard(call);
      this.#builtIns.set(call.id, call);
      this.#leg.push({ type: "tool", call });
    }
    if (carriesOn) this.cancel();
  }

  #followPermission(ask: Extract<TurnEvent, { type: "permission" }>): void {
    const id = ask.request.call?.id;
    this.#unpermitted.add(id);
    const answer = (allowed: boolean): void => {
      if (allowed && !this.#abort.signal.aborted) this.#unpermitted.delete(id);
      ask.answer(allowed);
    };
    this.#leg.push({ ...ask, answer });
  }

  /** Spend is a sum over steps, so it is the size of the context only in a turn without tools. */
  #measured({ spend }: Usage): Usage {
    if (!spend || this.#toolIds.size > 0) return { spend };
    const inputTokens = spend.inputTokens + spend.cacheReadTokens + spend.cacheWriteTokens;
    return { spend, context: { inputTokens, outputTokens: spend.outputTokens } };
  }

  #endLeg(calls: readonly HostCall[]): void {
    for (const call of calls) this.#leg.push({ type: "host_call", call });
    this.#leg.push({ type: "done", stopReason: "tool_calls" });
    this.#leg = new TurnChannel();
  }

  /** Tells the model that its results follow by prompt, and mutes what it says to that. */
  #release(): void {
    if (this.#unshown) return;
    // A reply that is still open must end in its calls, not in silence.
    this.#calls.sendBatch();
    this.#calls.release();
    this.#unshown = mute(this.#leg);
    if (!this.#over) this.#releaseTimer = setTimeout(() => this.cancel(), this.limits.releaseMs);
  }
}

export function endedNormally(end: TurnEnding): boolean {
  return end.type === "done" && end.stopReason === "end_turn";
}

/** Drops what the model says and declines what it asks. Returns what it did and spent. */
async function mute(leg: Turn): Promise<TurnEvent[]> {
  const kept: TurnEvent[] = [];
  for await (const event of leg) {
    if (event.type === "permission") event.answer(false);
    else if (event.type === "plan") event.answer?.({ accepted: false });
    else if (event.type === "question") event.answer(undefined);
    else if (event.type === "tool" || event.type === "usage") kept.push(event);
  }
  return kept;
}
