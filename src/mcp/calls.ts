/**
 * Runs a tool's work, which may take long and ask the user, as MCP wants it. A client that offers MCP tasks gets one.
 * For any other, a question ends the request, and the work goes on in the next, which brings the answer.
 */
import { addAbortListener } from "node:events";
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
import { withTimeLimit } from "../core/time-limit.ts";
import type { Caller } from "./callers.ts";

/** What a tool's work may do while it runs. */
export interface Call {
  caller: Caller;
  /** Aborted when the client cancels the call, and not when it exits. */
  cancelled: AbortSignal;
  /** Aborted when it is time to return, whatever is still running. */
  due: AbortSignal;
  /** Asks the user, one question at a time. Anything but a yes is false. Absent if the client cannot ask. */
  confirm?: (question: string) => Promise<boolean>;
  /** Says what Cursor is doing. */
  progress(text: string): void;
}

/** A tool's work, which must never reject. */
type Work = (call: Call) => Promise<CallToolResult>;

/** A question that the user leaves open for this long is answered with no. */
export const ANSWER_MS = 600_000;
const POLL_MS = 1000;
/** The official client fails a call after ten rounds, so further questions go with the next `wait`. */
const MAX_QUESTIONS = 6;

export class Calls {
  readonly #store = new InMemoryTaskStore();
  readonly extension = new TasksExtension(this.#store, { defaultTtlMs: null, defaultPollIntervalMs: POLL_MS });
  /** The calls whose result the client has yet to get, by a random id that it gives back with an answer. */
  readonly #open = new Map<string, PlainCall>();
  /** The work of the cancelled calls. It must end before the server does, and a host may cancel and exit at once. */
  readonly cancelled: Promise<unknown>[] = [];

  async run(context: ServerContext, caller: Caller, given: Work): Promise<CallToolResult | InputRequiredResult> {
    const work: Work = (call) => {
      const result = given(call);
      addAbortListener(call.cancelled, () => void this.cancelled.push(result));
      return result;
    };
    if (declaresTasksExtension(context)) return this.#runAsTask(context, caller, work);
    const id = context.mcpReq.requestState<string>();
    const call = id === undefined ? new PlainCall(caller, work) : this.#open.get(id);
    if (!call) throw new Error("That question is from an earlier start of the server. Call the tool again.");
    this.#open.set(call.id, call);
    const next = await call.serve(context);
    if (typeof next === "string") return inputRequired({ inputRequests: form(call.id, next), requestState: call.id });
    this.#open.delete(call.id);
    return next;
  }

  async #runAsTask(context: ServerContext, caller: Caller, work: Work): Promise<CallToolResult> {
    const created = await this.extension.create(context);
    const task = this.#store.handle(created.taskId);
    // A task that was cancelled takes no more news, which is no fault of the work.
    const ignore = (): undefined => undefined;
    const ask = async (question: string): Promise<boolean> => {
      const key = crypto.randomUUID();
      return isYes(await task.requireInput(form(key, question)).catch(ignore), key);
    };
    void work({
      caller,
      cancelled: task.signal,
      due: task.signal,
      confirm: caller.canAsk ? (question) => askInParts(caller, question, ask) : undefined,
      progress: (text) => void task.status(text).catch(ignore),
    }).then((result) => task.complete(result).catch(ignore));
    return created;
  }
}

/** A call that is no MCP task. It lasts one request, and one more for each question. */
class PlainCall {
  readonly id = crypto.randomUUID();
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

  constructor(caller: Caller, work: Work) {
    // A result from before the answer to an open question would be stale.
    const expire = (): void => {
      if (this.#answer) setTimeout(expire, POLL_MS).unref();
      else this.#due.abort();
    };
    setTimeout(expire, caller.patienceMs).unref();
    this.#result = work({
      caller,
      cancelled: this.#cancel.signal,
      due: AbortSignal.any([this.#cancel.signal, this.#due.signal]),
      confirm: caller.canAsk ? (question) => this.#confirm(caller, question) : undefined,
      progress: (text) => this.#progress(text),
    });
  }

  /** Serves one request. Resolves to the result, or to the next question. */
  async serve({ mcpReq }: ServerContext): Promise<CallToolResult | string> {
    const { signal } = mcpReq;
    addAbortListener(signal, () => {
      const hostLeft = signal.reason instanceof SdkError && signal.reason.code === SdkErrorCode.ConnectionClosed;
      if (!hostLeft) this.#cancel.abort();
      this.#answer?.(false);
    });
    this.#request = mcpReq;
    this.#answer?.(isYes(mcpReq.inputResponses, this.id));

    const next = await Promise.race([this.#result, this.#asked.promise]);
    this.#request = undefined;
    this.#asked = Promise.withResolvers();
    return next;
  }

  async #confirm(caller: Caller, question: string): Promise<boolean> {
    const answer = await askInParts(caller, question, (part) => this.#ask(part));
    if (++this.#questions === MAX_QUESTIONS) this.#due.abort();
    return answer;
  }

  async #ask(question: string): Promise<boolean> {
    const { promise, resolve } = Promise.withResolvers<boolean>();
    this.#answer = resolve;
    this.#asked.resolve(question);
    const answer = await withTimeLimit(promise, ANSWER_MS, () => undefined);
    this.#answer = undefined;
    // A client that has not come back with an answer can be asked nothing more.
    if (answer === undefined) this.#due.abort();
    return answer === true;
  }

  #progress(message: string): void {
    const progressToken = this.#request?._meta?.progressToken;
    if (progressToken === undefined) return;
    const params = { progressToken, progress: ++this.#steps, message };
    // A client that has gone needs no news.
    this.#request?.notify({ method: "notifications/progress", params }).catch(() => {});
  }
}

/** The user must see all that they agree to, so each part needs a yes. */
async function askInParts(caller: Caller, question: string, ask: (part: string) => Promise<boolean>): Promise<boolean> {
  for (const part of caller.splitQuestion?.(question) ?? [question]) if (!(await ask(part))) return false;
  return true;
}

/** A form with one checkbox. A form without a field would do, but some clients accept those without asking. */
function form(key: string, message: string): InputRequests {
  const properties = { allow: { type: "boolean", title: "Allow", default: false } } as const;
  return {
    [key]: inputRequired.elicit({ message, requestedSchema: { type: "object", properties, required: ["allow"] } }),
  };
}

function isYes(responses: Record<string, unknown> | undefined, key: string): boolean {
  return acceptedContent(responses, key)?.allow === true;
}
