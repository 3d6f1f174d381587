import { TurnChannel } from "../core/channel.ts";
import { isNote, type Part, textOf, textPart } from "../core/content.ts";
import type { Ask, HostCall, TurnEnd as TurnEnding, TurnEvent } from "../core/events.ts";
import type { Message, ToolMessage } from "../core/message.ts";
import { catchUpPrompt, correctionPrompt } from "../cursor/prompts.ts";
import { abortable } from "../cursor/waiting.ts";
import { enforce } from "../engine/constraints.ts";
import type { PromptPurpose } from "../engine/observer.ts";
import { newParagraph } from "../core/paragraph.ts";
import { failedWith, failure, haltOf, isAnswered } from "../engine/prompt.ts";
import { RECOVERABLE, type ToolLoop } from "../engine/tool-loop.ts";
import type { Checkpoints } from "./checkpoints.ts";
import { type AgentEvent, isEnd, type TurnEnd } from "./events.ts";
import { resultOf, runningCall } from "./function-tools.ts";
import { type HookContext, TurnHooks } from "./hooks.ts";
import { FinalText } from "./result.ts";
import type { SavedTurn } from "./saved-session.ts";
import type { ValueFormat } from "./schemas.ts";
import type { Choices, SyncedSession } from "./synced-session.ts";
import { StepLog } from "./transcript.ts";

export interface AgentTurnInput {
  /** The transcript before this turn. */
  earlier: readonly SavedTurn[];
  /** The turn's place in the transcript. It holds the prompt, and is filled with the rest. */
  record: SavedTurn;
  checkpoints: Checkpoints;
  choices: Choices;
  json?: ValueFormat;
  signal: AbortSignal;
}

const CANCELLED = { type: "done", stopReason: "cancelled" } as const;

/** All that one message of the user leads to: a prompt, and perhaps more for slow tools or a correction. */
export class AgentTurn {
  readonly #events = new TurnChannel();
  /** Aborted when the turn is over, with the error as its reason if a hook has failed. */
  readonly #over = new AbortController();
  readonly #context: HookContext;
  readonly #hooks: TurnHooks;
  readonly #log: StepLog;
  readonly #final = new FinalText();
  #started = false;
  /** Whether the session surely holds the turn so far. */
  #held = false;
  #value: Extract<AgentEvent, { type: "value" }> | undefined;

  /** The session is connected already. */
  constructor(
    private readonly session: SyncedSession,
    private readonly input: AgentTurnInput,
  ) {
    this.#context = { conversationId: session.id, signal: AbortSignal.any([input.signal, this.#over.signal]) };
    this.#log = new StepLog(input.record.reply);
    this.#hooks = new TurnHooks(session.setup.hooks ?? {}, this.#context, {
      emit: (event) => {
        this.#log.add(event);
        this.#events.push(event);
      },
      fail: (error) => this.#over.abort(error),
    });
  }

  /** Yields the turn's events and returns its end. However it is left, Cursor has stopped by then. */
  async *run(): AsyncGenerator<AgentEvent, TurnEnd> {
    const ended = this.#answer()
      .catch(failure)
      .then((end) => this.#conclude(end));
    try {
      for await (const event of this.#events) {
        // A hook is asked as its request is read, so that a user has seen all that came before.
        if (event.type === "permission" || event.type === "plan" || event.type === "question") yield* this.#ask(event);
        else if (event.type !== "host_call" && !isEnd(event)) yield event;
      }
    } finally {
      this.#over.abort();
      await ended;
    }
    const end = await ended;
    if (failedWith(end, "hook_failed")) await this.session.keeper.disconnect();
    if (this.#value && isAnswered(end)) yield this.#value;
    return end;
  }

  async #answer(): Promise<TurnEnding> {
    const { checkpoints, json } = this.input;
    await checkpoints.now();
    let end = await this.#prompt("user", this.#opening());
    if (json) {
      const judge = (): Promise<string | undefined> => this.#judge(json);
      end = await enforce(end, judge, (fault) => this.#correct(fault));
    }
    await this.#unlessEnded(this.#hooks.settled);
    return end;
  }

  /** Sends a prompt, and runs the function tools for as long as the model calls them. */
  async #prompt(purpose: PromptPurpose, parts: Part[]): Promise<TurnEnding> {
    const { session } = this;
    const { signal } = this.#context;
    const { earlier, record } = this.input;
    const recaps = earlier.length > 0 || purpose !== "user";
    const loop = session.prompt(parts, { purpose, signal, recaps });
    const paragraph = newParagraph(record.reply.some(({ type }) => type === "text"));

    let calls: HostCall[];
    let results: ToolMessage[];
    do {
      calls = await this.#follow(loop, paragraph);
      results = await this.#runTools(calls);
    } while (calls.length > 0 && !signal.aborted && loop.resume(results));

    const { end, kept, notRun, unshown } = await loop.finish();
    for (const event of unshown) await this.#emit(event);
    this.#held = kept === "surely";
    if (kept !== "no") session.seen = earlier.length;
    if (calls.length === 0 || (end.type === "error" && !failedWith(end, ...RECOVERABLE))) return end;

    // The results were too late or too large for Cursor's turn, or that has died.
    await this.#reconnect("results");
    const news = this.#held ? catchUpPrompt({ openCalls: calls, messages: results, notRun }) : this.#recap();
    return this.#prompt("results", news);
  }

  /** Passes a leg on, and returns the calls in which it ended. */
  async #follow({ leg }: ToolLoop, paragraph: (piece: string) => string): Promise<HostCall[]> {
    const calls: HostCall[] = [];
    for await (const event of leg) {
      if (event.type === "host_call") calls.push(event.call);
      else if (event.type === "text") await this.#emit({ type: "text", text: paragraph(event.text) });
      else if (!isEnd(event) && !(event.type === "start" && this.#started)) await this.#emit(event);
      this.#started ||= event.type === "start";
    }
    return calls;
  }

  async #runTools(calls: HostCall[]): Promise<ToolMessage[]> {
    for (const call of calls) await this.#emit({ type: "tool", call: runningCall(call) });
    const results = calls.map(async (asked) => {
      const call = await this.session.setup.tools!.run(asked, this.#context);
      this.#log.keepWhole(call);
      await this.#emit({ type: "tool", call });
      return resultOf(call);
    });
    return Promise.all(results);
  }

  async *#ask(ask: Ask): AsyncGenerator<AgentEvent> {
    const { answer, ...request } = ask;
    yield request;
    const notice = answer && (await this.#hooks.answer(ask));
    if (notice) yield { type: "notice", text: notice };
  }

  async #judge(json: ValueFormat): Promise<string | undefined> {
    const verdict = await abortable(Promise.resolve(json.read(this.#final.text)), this.#context.signal);
    if (verdict.fault === undefined) this.#value = { type: "value", ...verdict };
    return verdict.fault;
  }

  async #correct(fault: string): Promise<TurnEnding> {
    await this.#emit({ type: "notice", text: `${fault} The model is asked to correct it.` });
    this.#final.clear();
    await this.#reconnect("correction");
    const recap = this.#held ? [] : this.#recap();
    return this.#prompt("correction", [...recap, ...correctionPrompt(fault, { json: this.input.json })]);
  }

  /** Settles how the turn has ended, and notes that in the transcript. */
  async #conclude(reached: TurnEnding): Promise<TurnEnd> {
    const { earlier, record, checkpoints } = this.input;
    const end = this.#prevailing(reached);
    this.#over.abort();
    record.outcome = isAnswered(end) ? "completed" : end.type === "error" ? "failed" : "cancelled";
    if (end.type === "error") record.error = end.error.code;
    // Cursor can forget any other turn, prompt and all.
    if (isAnswered(end) && this.#held) this.session.seen = earlier.length + 1;
    await checkpoints.now();
    this.#events.push(end);
    return end;
  }

  /** A breach of the fence counts above all, then a cancel above any other error, and then a hook's failure. */
  #prevailing(reached: TurnEnding): TurnEnd {
    if (failedWith(reached, "fence_breached")) return reached as TurnEnd;
    const end = (haltOf(this.#over.signal) ?? reached) as TurnEnd;
    const left = this.input.signal.aborted || this.#events.closed;
    return left && end.type === "error" ? CANCELLED : end;
  }

  /** Records an event and passes it on. It waits for a reader who lags, unless the turn is being ended. */
  async #emit(event: TurnEvent): Promise<void> {
    if (event.type === "text" && !event.text) return;
    this.#log.add(event);
    this.#final.add(event);
    if (event.type === "tool" && event.call.status !== "running") await this.input.checkpoints.soon();
    this.#events.push(event);
    if (event.type === "tool") this.#hooks.see(event.call);
    const { room } = this.#events;
    if (room) await this.#unlessEnded(room);
  }

  async #unlessEnded(wait: Promise<unknown>): Promise<void> {
    // The abort is for `#prevailing` to report.
    await abortable(wait, this.#context.signal).catch(() => {});
  }

  async #reconnect(purpose: PromptPurpose): Promise<void> {
    await this.session.connect(this.input.choices, { purpose, signal: this.#context.signal });
    this.#held &&= this.session.resumed;
  }

  /** Cursor runs one of its own commands only if a prompt begins with its name. */
  #opening(): Part[] {
    const words = textOf(this.input.record.prompt.filter((part) => !isNote(part)));
    const name = /^\/(\S+)/.exec(words)?.[1];
    const isCommand = this.session.keeper.session?.commands.some((command) => command.name === name);
    return isCommand ? [textPart(`/${name}\n`), ...this.#recap()] : this.#recap();
  }

  /** The turn so far, behind all else that the session lacks. */
  #recap(): Part[] {
    const { earlier, record, json } = this.input;
    const lacking = this.session.lacking(earlier);
    const soFar: Message[] = [{ role: "user", content: record.prompt }, ...this.#log.messages];
    return catchUpPrompt({ ...lacking, json, messages: [...lacking.messages, ...soFar] });
  }
}
