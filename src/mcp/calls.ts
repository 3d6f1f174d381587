/**
 * Runs a tool's work, which may take long and ask the user, as MCP wants it. A client that offers MCP tasks gets one.
 * For any other, a question ends the request, and the work goes on in the next, which brings the answer.
 */
import {
  acceptedContent,
  type CallToolResult,
  type InputRequests,
  inputRequired,
  type InputRequiredResult,
  SdkError,
  SdkErrorCode,
  type ServerContext,
} from "@modelcontextprotocol/server";
import { declaresTasksExtension, InMemoryTaskStore, TasksExtension } from "@modelcontextprotocol/server/ext/tasks";

/** What a tool's work may do while it runs. */
export interface Call {
  /** Aborted when the client cancels the call, and not when it exits. */
  cancelled: AbortSignal;
  /** Aborted when it is time to return, whatever is still running. */
  due: AbortSignal;
  /** Asks the user, one question at a time. Anything but a yes is false. Absent if the client cannot ask. */
  confirm?: (question: string) => Promise<boolean>;
  /** Says what Cursor is doing. */
  progress(text: string): void;
}

/** It never rejects. */
export type Work = (call: Call) => Promise<CallToolResult>;

export interface CallTerms {
  patienceMs: number;
  canAsk: boolean;
}

/** A question that the user leaves open for this long is answered with no. */
export const ANSWER_MS = 600_000;
const POLL_MS = 1000;
/** Clients fail a call that asks much more often. The next questions go with the next `wait`. */
const MAX_QUESTIONS = 6;

export class Calls {
  readonly #store = new InMemoryTaskStore();
  readonly extension = new TasksExtension(this.#store, { defaultTtlMs: null, defaultPollIntervalMs: POLL_MS });
  /** The calls whose question is with the user, by a random id that the client gives back. */
  readonly #asking = new Map<string, PlainCall>();

  run(context: ServerContext, terms: CallTerms, work: Work): Promise<CallToolResult | InputRequiredResult> {
    if (declaresTasksExtension(context)) return this.#runAsTask(context, terms, work);
    const id = context.mcpReq.requestState<string>();
    if (id === undefined) return new PlainCall(context, terms, work, this.#asking).serve(context);
    const call = this.#asking.get(id);
    if (!call) throw new Error("That question is no longer open. `wait` gives the state of a task.");
    return call.serve(context);
  }

  async #runAsTask(context: ServerContext, { canAsk }: CallTerms, work: Work): Promise<CallToolResult> {
    const created = await this.extension.create(context);
    const task = this.#store.handle(created.taskId);
    // A task that was cancelled takes no more news, which is no fault of the work.
    const ignore = (): undefined => undefined;
    const confirm = async (question: string): Promise<boolean> => {
      const key = crypto.randomUUID();
      return isYes(await task.requireInput(form(key, question)).catch(ignore), key);
    };
    void work({
      cancelled: task.signal,
      due: task.signal,
      confirm: canAsk ? confirm : undefined,
      progress: (text) => void task.status(text).catch(ignore),
    }).then((result) => task.complete(result).catch(ignore));
    return created;
  }
}

class PlainCall {
  readonly #id = crypto.randomUUID();
  readonly #cancel = new AbortController();
  readonly #due = new AbortController();
  readonly #result: Promise<CallToolResult>;
  /** The request that is being served. There is none while the user is asked. */
  #request: ServerContext["mcpReq"] | undefined;
  #asked = Promise.withResolvers<string>();
  /** Set while a question is open. */
  #answer: ((yes: boolean) => void) | undefined;
  #questions = 0;
  #steps = 0;

  constructor(
    { mcpReq }: ServerContext,
    { patienceMs, canAsk }: CallTerms,
    work: Work,
    private readonly asking: Map<string, PlainCall>,
  ) {
    this.#request = mcpReq;
    // A result from before the answer to an open question would be stale.
    const expire = (): void => (this.#answer ? void setTimeout(expire, POLL_MS).unref() : this.#due.abort());
    setTimeout(expire, patienceMs).unref();
    this.#result = work({
      cancelled: this.#cancel.signal,
      due: AbortSignal.any([this.#cancel.signal, this.#due.signal]),
      confirm: canAsk ? (question) => this.#confirm(question) : undefined,
      progress: (text) => this.#progress(text),
    });
  }

  /** Answers one request, with the result or with the next question. */
  async serve({ mcpReq }: ServerContext): Promise<CallToolResult | InputRequiredResult> {
    const { signal } = mcpReq;
    const onAbort = (): void => {
      if (!(signal.reason instanceof SdkError && signal.reason.code === SdkErrorCode.ConnectionClosed))
        this.#cancel.abort();
      this.#answer?.(false);
    };
    if (signal.aborted) onAbort();
    else signal.addEventListener("abort", onAbort);
    this.#request = mcpReq;
    this.#answer?.(isYes(mcpReq.inputResponses, this.#id));

    const next = await Promise.race([this.#result, this.#asked.promise]);
    this.#request = undefined;
    if (typeof next !== "string") return next;
    this.#asked = Promise.withResolvers();
    return inputRequired({ inputRequests: form(this.#id, next), requestState: this.#id });
  }

  async #confirm(question: string): Promise<boolean> {
    // The client never came back from an earlier question.
    if (!this.#request || this.#request.signal.aborted) return false;
    const { promise, resolve } = Promise.withResolvers<boolean>();
    const timer = setTimeout(resolve, ANSWER_MS, false);
    this.#answer = resolve;
    this.asking.set(this.#id, this);
    this.#asked.resolve(question);
    return promise.finally(() => {
      clearTimeout(timer);
      this.#answer = undefined;
      this.asking.delete(this.#id);
      if (++this.#questions === MAX_QUESTIONS) this.#due.abort();
    });
  }

  #progress(message: string): void {
    const progressToken = this.#request?._meta?.progressToken;
    if (progressToken === undefined) return;
    const params = { progressToken, progress: ++this.#steps, message };
    // A client that has gone needs no news.
    this.#request?.notify({ method: "notifications/progress", params }).catch(() => {});
  }
}

/** A form without a field would do, but some clients accept those unasked. */
function form(key: string, message: string): InputRequests {
  const properties = { allow: { type: "boolean", title: "Allow", default: false } } as const;
  return {
    [key]: inputRequired.elicit({ message, requestedSchema: { type: "object", properties, required: ["allow"] } }),
  };
}

function isYes(responses: Record<string, unknown> | undefined, key: string): boolean {
  return acceptedContent(responses, key)?.allow === true;
}
