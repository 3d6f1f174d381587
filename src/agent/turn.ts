import { type Part, textOf, textPart } from "../core/content.ts";
import type { HostCall, Turn, TurnEvent } from "../core/events.ts";
import type { Message, ToolMessage } from "../core/message.ts";
import { type CatchUp, catchUpPrompt, correctionPrompt } from "../cursor/prompts.ts";
import { invalidOutput } from "../engine/constraints.ts";
import type { PromptPurpose } from "../engine/observer.ts";
import type { SessionKeeper } from "../engine/session-keeper.ts";
import { RECOVERABLE, type ToolLoop, type TurnOutcome } from "../engine/tool-loop.ts";
import { type AgentEvent, failure, isAnswered, isEnd, type TurnEnd } from "./events.ts";
import { type FunctionTools, resultOf, runningCall } from "./function-tools.ts";
import { type HookContext, type Hooks, withHooks } from "./hooks.ts";
import { FinalText } from "./result.ts";
import type { ValueFormat } from "./schemas.ts";
import { messagesOfStep, StepLog } from "./transcript.ts";

export interface AgentTurnInput extends HookContext {
  /** Connected already. */
  keeper: SessionKeeper;
  prompt: Part[];
  json?: ValueFormat;
  tools?: FunctionTools;
  hooks: Hooks;
  keepWatching?: boolean;
  /** What the session lacks of the conversation before this turn. */
  background(): CatchUp;
  /** Readies a session for a further prompt. Resolves to whether it is still the same one. */
  reconnect(purpose: PromptPurpose): Promise<boolean>;
  /** Told after each prompt how much of the turn the session keeps. */
  onKept(kept: TurnOutcome["kept"]): void;
  /** Sees every event that is worth keeping, also those that come after a cancel. */
  onEvent(event: AgentEvent): Promise<void>;
}

/** All that one message of the user leads to: a prompt, and perhaps more for slow tools or a correction. */
export class AgentTurn {
  /** Whether the session surely knows the turn so far. */
  known = false;
  /** With whole results, for a session that must be told of this turn before it is over. */
  readonly #log = new StepLog([], Infinity);
  readonly #final = new FinalText();
  #started = false;
  #breakDue = false;

  constructor(private readonly input: AgentTurnInput) {}

  /** Yields the turn's events and returns its end. However it is left, Cursor has stopped by then. */
  async *run(): AsyncGenerator<AgentEvent, TurnEnd> {
    const { json } = this.input;
    let end = yield* this.#follow("user", this.#opening());
    for (let corrected = false; json && isAnswered(end); corrected = true) {
      const verdict = await json.read(this.#final.text);
      if (verdict.fault === undefined) {
        yield { type: "value", ...verdict };
        break;
      }
      if (corrected) throw invalidOutput(verdict.fault);
      yield { type: "notice", text: `${verdict.fault} The model is asked to correct it.` };
      this.#final.clear();
      const recap = (await this.#reconnect("correction")) ? [] : this.#recap();
      end = yield* this.#follow("correction", [...recap, ...correctionPrompt(verdict.fault, { json })]);
    }
    return end;
  }

  /** Sends a prompt, and runs the hooks over all that comes of it. */
  async *#follow(purpose: PromptPurpose, parts: Part[]): AsyncGenerator<AgentEvent, TurnEnd> {
    const { keeper, hooks, conversationId } = this.input;
    const over = new AbortController();
    const context = { conversationId, signal: AbortSignal.any([this.input.signal, over.signal]) };
    const source = this.#toolRounds(purpose, parts, context);
    // It has no `return`, so that leaving it early still lets us wait for its end.
    const turn: Turn = { [Symbol.asyncIterator]: () => ({ next: () => source.next() }) };
    let end: TurnEnd = { type: "done", stopReason: "cancelled" };
    try {
      for await (const event of withHooks(turn, hooks, context)) {
        if (isEnd(event)) {
          end = event.type === "error" ? failure(event.error, context.signal) : event;
          break;
        }
        this.#final.add(event);
        await this.input.onEvent(event);
        yield event;
      }
    } catch (thrown) {
      end = failure(thrown, context.signal);
    } finally {
      over.abort();
      for await (const late of turn) {
        if (late.type === "tool") await this.input.onEvent(late);
        else if (late.type === "error" && late.error.code === "fence_breached") end = late;
      }
    }
    if (end.type === "error" && end.error.code === "hook_failed") await keeper.disconnect();
    return end;
  }

  /** Runs the function tools for as long as the model calls them. Results that cannot go inline go by prompt. */
  async *#toolRounds(
    purpose: PromptPurpose,
    parts: Part[],
    context: HookContext,
  ): AsyncGenerator<TurnEvent, void, void> {
    let loop = this.#send(purpose, parts, context.signal);
    for (;;) {
      const calls = yield* this.#leg(loop);
      const results = yield* this.#runCalls(calls, context);
      if (calls.length > 0 && !context.signal.aborted && loop.resume(results)) continue;

      const { end, kept, notRun, unshown } = await loop.finish();
      yield* unshown;
      this.known = kept === "surely";
      this.input.onKept(kept);
      if (calls.length === 0 || (end.type === "error" && !RECOVERABLE.includes(end.error.code))) return yield end;
      if (context.signal.aborted) return yield { type: "done", stopReason: "cancelled" };

      const news = { openCalls: calls, messages: results, notRun };
      loop = this.#send(
        "results",
        (await this.#reconnect("results")) ? catchUpPrompt(news) : this.#recap(),
        context.signal,
      );
    }
  }

  /** Passes a leg on, and returns the calls in which it ended. */
  async *#leg(loop: ToolLoop): AsyncGenerator<TurnEvent, HostCall[]> {
    const calls: HostCall[] = [];
    for await (let event of loop.leg) {
      if (event.type === "host_call") calls.push(event.call);
      else if (isEnd(event) || (event.type === "start" && this.#started)) continue;
      else {
        this.#started ||= event.type === "start";
        if (event.type === "text" && this.#breakDue) {
          event = { type: "text", text: `\n\n${event.text.replace(/^\n+/, "")}` };
          this.#breakDue = false;
        }
        if (event.type === "text" || event.type === "tool") this.#log.add(event);
        yield event;
      }
    }
    return calls;
  }

  async *#runCalls(calls: HostCall[], context: HookContext): AsyncGenerator<TurnEvent, ToolMessage[]> {
    for (const call of calls) yield { type: "tool", call: runningCall(call) };
    const results: ToolMessage[] = [];
    for (const running of calls.map((call) => this.input.tools!.run(call, context))) {
      const event = { type: "tool", call: await running } as const;
      this.#log.add(event);
      results.push(resultOf(event.call));
      yield event;
    }
    return results;
  }

  #send(purpose: PromptPurpose, parts: Part[], signal: AbortSignal): ToolLoop {
    const { keeper, keepWatching } = this.input;
    this.#breakDue = this.#log.steps.some(({ type }) => type === "text");
    const recaps = !this.known && this.input.background().messages.length > 0;
    return keeper.prompt(parts, { purpose, signal, retry: true, keepWatching, recaps });
  }

  /** Resolves to whether the session that is now ready knows the turn so far. */
  async #reconnect(purpose: PromptPurpose): Promise<boolean> {
    return (this.known = (await this.input.reconnect(purpose)) && this.known);
  }

  /** Cursor runs one of its own commands only if a prompt begins with its name. */
  #opening(): Part[] {
    const parts = this.#recap();
    const [, name] =
      /^\/(\S+)/.exec(textOf(this.input.prompt.filter((part) => part.type === "text" && !part.note))) ?? [];
    const isCommand = this.input.keeper.session?.commands.some((command) => command.name === name);
    return isCommand ? [textPart(`/${name}\n`), ...parts] : parts;
  }

  /** The turn so far, behind all else that the session lacks. */
  #recap(): Part[] {
    const { prompt, json } = this.input;
    const background = this.input.background();
    const soFar: Message[] = [{ role: "user", content: prompt }, ...this.#log.steps.flatMap(messagesOfStep)];
    return catchUpPrompt({ ...background, json, messages: [...background.messages, ...soFar] });
  }
}
