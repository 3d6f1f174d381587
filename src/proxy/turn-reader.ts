import { CursorxError } from "../core/errors.ts";
import type { ToolCall, Turn, TurnEvent, Usage } from "../core/events.ts";
import { planText, todosText } from "../core/wording.ts";
import { narrateCall, type ResponseEvent } from "./dialects/dialect.ts";

type TurnFailure = Extract<TurnEvent, { type: "error" }>;

/**
 * Reads a turn as a chat model's response. Whatever else happens in it has no place but the thinking, and
 * whatever needs a person is turned down, since HTTP cannot ask one.
 */
export class TurnReader {
  /** The model that Cursor applied, once the turn has begun. */
  model: string;
  readonly #ending = Promise.withResolvers<CursorxError | undefined>();
  /** Resolves when the turn is over, to the error that ended it if one did. */
  readonly ended = this.#ending.promise;
  readonly #events: AsyncIterator<TurnEvent>;
  /** The events that were asked for ahead of `next`. */
  readonly #ahead: Promise<TurnEvent>[] = [];
  readonly #toldCalls = new Set<string>();
  #usage: Usage = {};
  #midThought = false;

  constructor(
    turn: Turn,
    requestedModel: string,
    /** The request offers a web search, so its dialect shows one. */
    private readonly showsSearches = false,
  ) {
    this.model = requestedModel;
    this.#events = turn[Symbol.asyncIterator]();
  }

  /** Looks one event further ahead. `next` still gives them all. */
  peek(): Promise<TurnEvent> {
    const event = this.#pull();
    this.#ahead.push(event);
    return event;
  }

  /** Gives the next event of the response. It must not be called again after a `done` or an `error`. */
  async next(): Promise<ResponseEvent | TurnFailure> {
    for (;;) {
      const event = await (this.#ahead.shift() ?? this.#pull());
      if (event.type === "text" || event.type === "host_call") return event;
      if (event.type === "thinking") {
        this.#midThought = true;
        return event;
      }
      if (event.type === "done" && event.stopReason !== "cancelled") {
        this.close();
        return { ...event, stopReason: event.stopReason, usage: this.#usage };
      }
      if (event.type === "error") {
        this.close(event.error);
        return event;
      }
      if (event.type === "usage") this.#usage = event.usage;
      if (event.type === "tool" && event.call.kind === "search" && this.showsSearches) {
        if (event.call.status !== "running") return { type: "search", call: event.call };
        continue;
      }
      const words = this.#narrate(event);
      if (words) return this.#paragraph(words);
    }
  }

  /** Lets go of the turn, which cancels it if it is still going. */
  close(error?: CursorxError): void {
    this.#ending.resolve(error);
    void this.#events.return?.();
  }

  /** No dialect has a stop reason for a cancel, and half an answer must not pass for a whole one. */
  async #pull(): Promise<TurnEvent> {
    const step = await this.#events.next();
    if (step.done || (step.value.type === "done" && step.value.stopReason === "cancelled")) {
      return { type: "error", error: cancellation() };
    }
    if (step.value.type === "start") this.model = step.value.model.id;
    return step.value;
  }

  #narrate(event: TurnEvent): string | undefined {
    switch (event.type) {
      case "notice":
        return `cursorx: ${event.text}`;
      case "tool":
        return this.#narrateOnce(event.call);
      case "todos":
        return todosText(event.todos);
      case "subagent":
        return `Cursor's subagent ${event.subagent.name} (${event.subagent.status}): ${event.subagent.task}`;
      case "permission":
        event.answer(false);
        return `cursorx: Refused, as nobody can be asked (see the setting \`approve\`): ${event.request.title}`;
      case "plan":
        event.answer?.({ accepted: false, reason: "Nobody can review a plan here. Give it in your reply instead." });
        return planText(event.plan);
      case "question":
        event.answer(undefined);
        return event.questions.map(({ prompt }) => `cursorx: Skipped Cursor's question: ${prompt}`).join("\n");
      default:
        return undefined;
    }
  }

  /** A call is told once its arguments are known, and again only if it goes wrong. */
  #narrateOnce(call: ToolCall): string | undefined {
    const { id, kind, status } = call;
    if (kind === "todo") return undefined;
    if (status === "rejected" || status === "failed") return narrateCall(call);
    const awaitsArguments = status === "running" && kind !== "watch" && Object.keys(call.arguments).length === 0;
    if (awaitsArguments || this.#toldCalls.has(id)) return undefined;
    this.#toldCalls.add(id);
    return narrateCall(call);
  }

  #paragraph(words: string): ResponseEvent {
    const text = `${this.#midThought ? "\n\n" : ""}${words}\n\n`;
    this.#midThought = false;
    return { type: "thinking", text, own: true };
  }
}

export function cancellation(): CursorxError {
  return new CursorxError("cancelled", "The turn was cancelled before it ended.");
}
