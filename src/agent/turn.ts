import { TurnChannel } from "../core/channel.ts";
import { isNote, textOf } from "../core/content.ts";
import { type Ask, type HostCall, isEnd, type TurnEnd, type TurnEvent } from "../core/events.ts";
import type { AssistantMessage, ToolMessage } from "../core/message.ts";
import { newParagraph } from "../core/paragraph.ts";
import { abortable } from "../cursor/waiting.ts";
import { deliver } from "../engine/deliver.ts";
import type { Launch } from "../engine/launch.ts";
import type { ManagedSession } from "../engine/managed-session.ts";
import { createBriefing, NO_BRIEFING } from "../engine/memory.ts";
import { CANCELLED, failedWith, findHalt, isAnswered, toTurnEnd } from "../engine/prompt.ts";
import type { Leg, Recipient, Request } from "../engine/request.ts";
import type { Checkpoints } from "./checkpoints.ts";
import type { AgentEnd, AgentEvent } from "./events.ts";
import { runningCall, toToolMessage } from "./function-tools.ts";
import { type HookContext, TurnHooks } from "./hooks.ts";
import { FinalText } from "./result.ts";
import type { SavedTurn } from "./saved-session.ts";
import type { ValueFormat } from "./schemas.ts";
import type { ConversationSetup } from "./setup.ts";
import { retellTurns, StepLog, TurnHistory } from "./transcript.ts";

export interface AgentTurnInput {
  setup: ConversationSetup;
  launch: Launch;
  /** The transcript before this turn. */
  earlier: readonly SavedTurn[];
  /** The turn's place in the transcript. It holds the prompt, and is filled with the rest. */
  record: SavedTurn;
  /** Called once Cursor is ready, and awaited before the prompt is sent. A turn that fails sooner leaves no trace. */
  begin: () => void | Promise<void>;
  checkpoints: Checkpoints;
  json?: ValueFormat;
  keepsAllText?: boolean;
  signal: AbortSignal;
}

/** Sees one message of the user through. It stands to the engine as a host does, and runs the function tools. */
export class AgentTurn implements Recipient {
  readonly signal: AbortSignal;
  message = emptyReply();
  hasOutput = false;
  corrected = false;
  readonly #events = new TurnChannel();
  /** Aborted when the turn is over, with the error as its reason if a hook has failed. */
  readonly #over = new AbortController();
  readonly #context: HookContext;
  readonly #hooks: TurnHooks;
  readonly #log: StepLog;
  readonly #history: TurnHistory;
  readonly #final = new FinalText();
  /** Aborts when Cursor's turn fails, after which nobody waits for the answers to its requests. */
  #moot = new AbortController();
  readonly #requests = new WeakMap<TurnEvent, AbortSignal>();
  #begun = false;
  /** The id of the model that the last `start` named. */
  #model: string | undefined;
  #value: Extract<AgentEvent, { type: "value" }> | undefined;

  constructor(
    private readonly session: ManagedSession,
    private readonly input: AgentTurnInput,
  ) {
    this.signal = AbortSignal.any([input.signal, this.#over.signal]);
    this.#context = { conversationId: session.owner.conversation, signal: this.signal };
    this.#log = new StepLog(input.record.reply);
    this.#history = new TurnHistory(input.earlier, input.record.prompt);
    this.#hooks = new TurnHooks(input.setup.hooks ?? {}, this.#context, {
      emit: (event) => {
        this.#log.add(event);
        this.#events.push(event);
      },
      fail: (error) => this.#over.abort(error),
    });
  }

  /** Yields the turn's events and returns its end. Leaving the generator early also waits for Cursor to stop. */
  async *run(): AsyncGenerator<AgentEvent, AgentEnd> {
    const ended = this.#answer()
      .catch(toTurnEnd)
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
    if (failedWith(end, "hook_failed")) await this.session.disconnect();
    if (this.#value && isAnswered(end)) yield this.#value;
    return end;
  }

  readonly onWait = (text: string): void => this.#events.push({ type: "notice", text });

  async announce(...events: TurnEvent[]): Promise<void> {
    for (const event of events) await this.#emit(event);
  }

  async follow({ events, resumed }: Leg): Promise<TurnEnd> {
    const followsText = this.input.record.reply.some(({ type }) => type === "text");
    const paragraph = resumed || followsText ? newParagraph(followsText) : undefined;
    for await (const event of events) {
      if (event.type === "error") {
        this.#moot.abort();
        this.#moot = new AbortController();
      }
      if (isEnd(event)) return event;
      if ("answer" in event) this.#requests.set(event, this.#moot.signal);
      this.hasOutput ||= event.type !== "start" && event.type !== "usage";
      if (event.type === "host_call") this.message.calls.push(event.call);
      else if (event.type === "text") await this.#say(paragraph?.(event.text) ?? event.text);
      else if (event.type !== "start" || event.model.id !== this.#model) await this.#emit(event);
      if (event.type === "start") this.#model = event.model.id;
    }
    return CANCELLED;
  }

  async accept(): Promise<string | undefined> {
    const { json } = this.input;
    if (!json || this.message.calls.length > 0) return undefined;
    const verdict = await abortable(Promise.resolve(json.read(this.#final.text)), this.signal);
    if (verdict.fault === undefined) this.#value = { type: "value", ...verdict };
    else if (!this.corrected) {
      this.corrected = true;
      await this.#emit({ type: "notice", text: `${verdict.fault} The model is asked to correct it.`, restarts: true });
    }
    return verdict.fault;
  }

  /** Asks for the model's reply, and runs the function tools for as long as it calls them. */
  async #answer(): Promise<TurnEnd> {
    const { session, signal } = this;
    for (;;) {
      const end = await deliver(session, this.#request(), this);
      if (end.type !== "done" || end.stopReason !== "tool_calls") {
        await this.#unlessEnded(this.#hooks.settled);
        return end;
      }
      session.rest();
      this.#history.addResults(await this.#runTools(this.message.calls));
      if (signal.aborted) return findHalt(signal) ?? CANCELLED;
      this.message = emptyReply();
      this.hasOutput = false;
    }
  }

  #request(): Request {
    const { setup, launch, record, json, keepsAllText } = this.input;
    const { instructions = "", keepWatching } = setup;
    const { tools, policy } = launch;
    const history = this.#history;
    const firstStep = record.reply.length;
    return {
      launch,
      instructions,
      history,
      json,
      keepWatching,
      keepsAllText,
      briefing: tools ? createBriefing({ fenced: policy.fenced, offered: tools, everyday: tools }) : NO_BRIEFING,
      purpose: "user",
      retriedBy: "engine",
      servesCall: setup.tools?.inCall,
      command: /^\/(\S+)/.exec(textOf(record.prompt.filter((part) => !isNote(part))))?.[1],
      onSending: () => this.#begin(),
      record: () => {
        const stepCount = record.reply.length;
        history.addReply(() => record.reply.slice(firstStep, stepCount), this.message.calls);
        return { length: history.length, whole: true };
      },
    };
  }

  async #begin(): Promise<void> {
    if (this.#begun) return;
    await this.input.begin();
    this.#begun = true;
    await this.input.checkpoints.now();
  }

  async #runTools(calls: HostCall[]): Promise<ToolMessage[]> {
    for (const call of calls) await this.#emit({ type: "tool", call: runningCall(call) });
    const results = calls.map(async (asked) => {
      const call = await this.input.setup.tools!.run(asked, this.#context);
      await this.#emit({ type: "tool", call });
      return toToolMessage(call);
    });
    return Promise.all(results);
  }

  async *#ask(ask: Ask): AsyncGenerator<AgentEvent> {
    const { answer, ...request } = ask;
    yield request;
    const notice = answer && (await this.#hooks.answer(ask, this.#requests.get(ask)!));
    if (notice) yield { type: "notice", text: notice };
  }

  /** Settles how the turn has ended, and notes that in the transcript. */
  async #conclude(reached: TurnEnd): Promise<AgentEnd> {
    const { session } = this;
    session.cancelTurn();
    // Only clearing up can fail here, and the turn's own end says more.
    await session.endTurn().catch(() => {});
    const end = this.#prevailing(reached);
    session.breach = undefined;
    this.#over.abort();
    if (this.#begun) await this.#record(end);
    this.#events.push(end);
    return end;
  }

  /** Chooses the turn's ending. A breach of the fence wins, then a cancel, and then a hook's failure. */
  #prevailing(reached: TurnEnd): AgentEnd {
    if (this.session.breach) return { type: "error", error: this.session.breach };
    const end = (findHalt(this.#over.signal) ?? reached) as AgentEnd;
    const left = this.input.signal.aborted || this.#events.closed;
    return left && end.type === "error" ? CANCELLED : end;
  }

  /** Saves the outcome, and makes the turn one entry of the history, which Cursor holds whole or not at all. */
  async #record(end: TurnEnd): Promise<void> {
    const { earlier, record, checkpoints } = this.input;
    const { memory } = this.session;
    record.outcome = isAnswered(end) ? "completed" : end.type === "error" ? "failed" : "cancelled";
    // A turn that was cancelled for a reason, such as a time-out, is saved with that error.
    const ending = (record.outcome === "cancelled" && findHalt(this.input.signal)) || end;
    if (ending.type === "error") Object.assign(record, { error: ending.error.code, message: ending.error.message });
    else if (ending.stopReason === "max_tokens" || ending.stopReason === "unconfirmed")
      record.stopReason = ending.stopReason;
    const whole = isAnswered(end) ? this.#history.length : Infinity;
    memory.renumber((entries) => (entries >= whole ? earlier.length + 1 : Math.min(entries, earlier.length)));
    if (retellTurns([record]).length > 0) memory.noteReply(earlier.length + 1);
    Object.assign(memory.record, { alreadyRun: [], notRun: [] });
    await checkpoints.now();
  }

  async #say(text: string): Promise<void> {
    this.message.text += text;
    if (text) await this.#emit({ type: "text", text });
  }

  /** Records an event and passes it on. It waits for a reader who lags, unless the turn is being ended. */
  async #emit(event: TurnEvent): Promise<void> {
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
    await abortable(wait, this.signal).catch(() => {});
  }
}

function emptyReply(): AssistantMessage {
  return { role: "assistant", text: "", calls: [] };
}
