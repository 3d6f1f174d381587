import { addAbortListener } from "node:events";
import { TurnChannel } from "../core/channel.ts";
import { CursorxError } from "../core/errors.ts";
import {
  type HostCall,
  isEnd,
  type ToolCall,
  type ToolKind,
  type Turn,
  type TurnEnd,
  type TurnEvent,
  type Usage,
} from "../core/events.ts";
import type { ToolMessage } from "../core/message.ts";
import type { AppliedModel } from "../core/model.ts";
import { misfitCall, notAllowedNow, outsideProject, SERVER_NAME } from "../cursor/prompts.ts";
import type { CursorProcess } from "./cursor-process.ts";
import type { Engine } from "./engine.ts";
import { ParkedCalls } from "./parked-calls.ts";
import { CANCELLED, findHalt, type OutgoingPrompt, sendPrompt } from "./prompt.ts";

/** A released turn winds down, or has ended, with its calls unanswered: their results must go by prompt. */
export type TurnState =
  { is: "none" } | { is: "running" } | { is: "awaitingTools"; calls: HostCall[] } | { is: "released" };

export interface TurnOutcome {
  end: TurnEnd;
  /** Whether the session holds the turn. Cursor can forget any that did not end normally. */
  kept: "surely" | "maybe" | "no";
  /** The calls of our tools that were never handed over. */
  notRun: HostCall[];
  /** The calls of Cursor's own tools that were let run, in their last state. */
  ran: ToolCall[];
  /** What happened after a release that the user should still see. */
  unshown: TurnEvent[];
}

/** Which calls of our tools one leg may end in. */
export interface CallRules {
  allowed?: readonly string[];
  single?: boolean;
  /** Says how a call departs from the schema of its tool, where that must not be. */
  misfit?: (call: HostCall) => string | undefined;
}

export interface ToolLoopOptions extends OutgoingPrompt {
  rules?: CallRules;
  signal: AbortSignal;
  /** The calls that the user's message has led to, which the loop adds to. */
  tally: { calls: number };
  onEnd(end: TurnEnd, kept: TurnOutcome["kept"]): Promise<void>;
}

/** Lints and todos, which Cursor tells the model to see to before it ends a turn. */
const BOOKKEEPING: ToolKind[] = ["other", "todo"];

/**
 * One turn of Cursor's, cut into legs. Each but the last ends in a batch of calls to our tools, and
 * the next begins with their results. A turn that calls none is one leg.
 */
export class ToolLoop {
  /** The leg to read. Leaving it early cancels the turn. */
  leg: Turn;
  /** Resolves when Cursor's turn has ended, and never rejects. */
  readonly ended: Promise<Pick<TurnOutcome, "end" | "kept">>;
  /** The leg that is being filled, which runs ahead of `leg` while the calls are out. */
  #channel = this.#newChannel();
  #rules: CallRules;
  readonly #calls: ParkedCalls;
  readonly #abort = new AbortController();
  readonly #callIds = new Set<string>();
  readonly #builtIns = new Map<string, ToolCall>();
  readonly #counted = new Set<string>();
  /** The built-in calls that asked for permission, and have not been given it. */
  readonly #unpermitted = new Set<string | undefined>();
  /** How many batches we have refused whole since the host last got one. */
  #refusals = 0;
  /** What the turn does and spends after its release. It is unset until then. */
  #unshown: Promise<TurnEvent[]> | undefined;

  constructor(
    private readonly engine: Engine,
    private readonly process: CursorProcess,
    private readonly options: ToolLoopOptions,
  ) {
    this.leg = this.#channel;
    this.#rules = options.rules ?? {};
    this.#calls = new ParkedCalls(engine.limits, {
      objectionTo: (call) => this.#objectionTo(call),
      onBatch: (calls) => this.#handOver(calls),
      onRefusal: () => {
        this.#refusals++;
        if (this.#refusals > engine.limits.refusals) this.cancel(keptCalling());
      },
      onOverdue: () => this.#release(),
    });
    process.endpoint.taker = this.#calls;
    this.ended = this.#follow();
  }

  get model(): AppliedModel {
    return this.process.session.model;
  }

  get state(): TurnState {
    const calls = this.#calls.open;
    // The turn is over once the leg that was handed out holds its end.
    if (!calls) return { is: this.leg === this.#channel ? "none" : "released" };
    return calls.length > 0 ? { is: "awaitingTools", calls } : { is: "running" };
  }

  /** Answers the open calls inline, and moves on to the next leg. `inlineObstacle` must have found nothing. */
  resume(results: readonly ToolMessage[], rules: CallRules): void {
    this.leg = this.#channel;
    this.#rules = rules;
    this.#calls.answer(results);
  }

  /** Cancels the turn. Given an error, the turn ends in that. */
  cancel(error?: CursorxError): void {
    this.#abort.abort(error);
    this.#calls.release();
  }

  /** Ends the leg here, but lets Cursor finish the turn unheard and so keep it. Any further call cancels it. */
  runOnMuted(): void {
    if (this.leg !== this.#channel || this.#channel.closed) return this.cancel();
    this.#channel.push({ type: "done", stopReason: "end_turn" });
    this.#channel = this.#newChannel();
    this.#calls.release();
    this.#release(this.engine.limits.runOnMs);
  }

  /** Brings the turn to its end, gently if it still runs, since Cursor may forget a cancelled one. */
  async finish(): Promise<TurnOutcome> {
    this.#release();
    const { end, kept } = await this.ended;
    this.leg = this.#channel;
    const ran = [...this.#builtIns.values()].filter(
      ({ id, status }) => status !== "rejected" && !this.#unpermitted.has(id),
    );
    // A turn that is stopped while its calls are out may have ended long before.
    const halt = findHalt(this.options.signal) ?? findHalt(this.#abort.signal);
    return { end: halt ?? end, kept, ran, notRun: this.#calls.notRun, unshown: (await this.#unshown) ?? [] };
  }

  async #follow(): Promise<Pick<TurnOutcome, "end" | "kept">> {
    const signal = AbortSignal.any([this.options.signal, this.#abort.signal]);
    using _ = addAbortListener(signal, () => this.#calls.release());
    // A request for permission can be read before this loop has seen the call announced.
    const mayRun = (call: ToolCall): boolean => this.#mayBeOurs(call) || this.#countBuiltIn(call.id);
    let end: TurnEnd = CANCELLED;
    for await (const event of sendPrompt(this.engine, this.process, { ...this.options, mayRun }, signal)) {
      if (isEnd(event)) end = event;
      else if (event.type === "tool") this.#followCall(event.call);
      else if (event.type === "permission") this.#followPermission(event, signal);
      else this.#channel.push(event.type === "usage" ? { type: "usage", usage: this.#measured(event.usage) } : event);
      await this.#channel.room;
    }
    const kept = keptAfter(end);
    this.#calls.release();
    // A call that is still on its way would be taken for one of the next turn's.
    if (kept === "no" && this.#calls.expectsMore) this.process.mustRestart = true;
    await this.options.onEnd(end, kept);
    this.#channel.push(end);
    return { end, kept };
  }

  #followCall(call: ToolCall): void {
    // A released model was told that its turn can end. One that works on does so without its results.
    const carriesOn = this.#unshown && !this.#callIds.has(call.id) && !BOOKKEEPING.includes(call.kind);
    this.#callIds.add(call.id);
    if (this.#mayBeOurs(call)) this.#calls.expect(call);
    else {
      this.#calls.disregard(call);
      this.#countBuiltIn(call.id);
      this.#builtIns.set(call.id, call);
      this.#channel.push({ type: "tool", call });
    }
    if (carriesOn) this.cancel();
  }

  /** An MCP call names its server only after it has been announced. */
  #mayBeOurs({ kind, mcp }: ToolCall): boolean {
    return kind === "mcp" && (mcp?.server ?? SERVER_NAME) === SERVER_NAME && this.process.endpoint.tools.length > 0;
  }

  /** Counts the call unless it was counted before. Returns whether `maxToolCalls` had room for it. */
  #countBuiltIn(id: string): boolean {
    if (!this.#counted.has(id) && this.#spend(1) > 0) this.#counted.add(id);
    return this.#counted.has(id);
  }

  #followPermission(ask: Extract<TurnEvent, { type: "permission" }>, signal: AbortSignal): void {
    const id = ask.request.call?.id;
    this.#unpermitted.add(id);
    const answer = (allowed: boolean): void => {
      if (allowed && !signal.aborted) this.#unpermitted.delete(id);
      ask.answer(allowed);
    };
    this.#channel.push({ ...ask, answer });
  }

  /** Spend is a sum over steps, so it is the size of the context only in a turn without tools. */
  #measured(usage: Usage): Usage {
    const { spend } = usage;
    if (!spend || this.#callIds.size > 0) return usage;
    const inputTokens = spend.inputTokens + spend.cacheReadTokens + spend.cacheWriteTokens;
    return { ...usage, context: { inputTokens, outputTokens: spend.outputTokens } };
  }

  #objectionTo(call: HostCall): string | undefined {
    const { allowed, misfit } = this.#rules;
    if (allowed && !allowed.includes(call.name)) return notAllowedNow(allowed);
    const fault = misfit?.(call);
    if (fault) return misfitCall(fault);
    const { privateFolder } = this.process;
    return privateFolder && mentions(call.arguments, privateFolder)
      ? outsideProject(this.options.start.cwd)
      : undefined;
  }

  /** Ends the leg in as many of these calls as it may, and returns how many those are. */
  #handOver(calls: readonly HostCall[]): number {
    const granted = this.#spend(this.#rules.single ? 1 : calls.length);
    if (granted === 0) return 0;
    this.#refusals = 0;
    for (const call of calls.slice(0, granted)) this.#channel.push({ type: "host_call", call });
    this.#channel.push({ type: "done", stopReason: "tool_calls" });
    this.#channel = this.#newChannel();
    return granted;
  }

  /** Takes up to `wanted` calls from what `maxToolCalls` leaves. With none left, it fails the turn. */
  #spend(wanted: number): number {
    const { maxToolCalls } = this.engine.settings;
    const { tally } = this.options;
    const granted = maxToolCalls > 0 ? Math.max(0, Math.min(wanted, maxToolCalls - tally.calls)) : wanted;
    tally.calls += granted;
    if (granted === 0) this.cancel(tooManyCalls(maxToolCalls));
    return granted;
  }

  /** Tells the model that its results follow by prompt, and mutes what it says to that. */
  #release(patienceMs = this.engine.limits.releaseMs): void {
    if (this.#unshown) return;
    // A leg that is still open must end in its calls, not in silence.
    this.#calls.sendBatch();
    this.#calls.release();
    // A leg that was handed out already has a reader, and must not be muted.
    this.#unshown = this.leg === this.#channel ? Promise.resolve([]) : mute(this.#channel);
    const patience = setTimeout(() => this.cancel(), patienceMs);
    void this.ended.then(() => clearTimeout(patience));
  }

  #newChannel(): TurnChannel {
    return new TurnChannel(() => this.cancel());
  }
}

function keptAfter(end: TurnEnd): TurnOutcome["kept"] {
  if (end.type === "error" || end.stopReason === "cancelled") return "no";
  return end.stopReason === "unconfirmed" || end.forgettable ? "maybe" : "surely";
}

/** Whether any argument names the folder. Its last parts are unique, and the same after `~`, a variable or a link. */
function mentions(input: HostCall["arguments"], privateFolder: string): boolean {
  const plain = (text: string): string => text.replace(/[\\/]+/g, "/").toLowerCase();
  return plain(JSON.stringify(input)).includes(plain(privateFolder).split("/").slice(-3).join("/"));
}

function keptCalling(): CursorxError {
  return new CursorxError("invalid_output", "The model kept making calls that this request does not allow.", {
    hint: "Send the message again, or choose another model.",
  });
}

function tooManyCalls(limit: number): CursorxError {
  return new CursorxError("budget", `This message has led to as many tool calls as maxToolCalls allows (${limit}).`, {
    hint: "Send another message to go on, or raise the setting maxToolCalls (CURSORX_MAX_TOOL_CALLS). 0 is no limit.",
  });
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
