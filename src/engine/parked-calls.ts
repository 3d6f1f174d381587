import { addAbortListener } from "node:events";
import { isDeepStrictEqual } from "node:util";
import { textOf } from "../core/content.ts";
import type { HostCall, ToolCall } from "../core/events.ts";
import type { ToolMessage } from "../core/message.ts";
import { NO_OUTPUT, REFUSED, RELEASED } from "../cursor/prompts.ts";
import type { EngineLimits } from "./limits.ts";
import type { CallResult, CallTaker } from "./mcp-server.ts";

interface Parked {
  call: HostCall;
  answer: (result: CallResult) => void;
}

export interface CallListener {
  /** The answer to a call that is not to go to the host. */
  objectionTo(call: HostCall): string | undefined;
  /** Returns how many of these calls, from the first, went to the host. No more follow until those are answered. */
  onBatch(calls: HostCall[]): number;
  /** There was an objection to every call of a batch. */
  onRefusal(): void;
  /** The calls cannot stay parked any longer. */
  onOverdue(): void;
}

/** Holds the MCP calls of one Cursor turn while the host runs them, and hands them over in batches. */
export class ParkedCalls implements CallTaker {
  /** The calls that the host never got. */
  readonly notRun: HostCall[] = [];
  #waiting: Parked[] = [];
  #withHost: Parked[] = [];
  /** The ids of the calls that Cursor has announced and not finished. */
  readonly #running = new Set<string>();
  /** The ids of all the calls that Cursor has named as ours. */
  readonly #named = new Set<string>();
  #arrivals = 0;
  #released = false;
  #batchTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly limits: EngineLimits,
    private readonly listener: CallListener,
  ) {}

  /** Whether a call was announced in full and has not arrived. */
  get expectsMore(): boolean {
    return this.#named.size > this.#arrivals;
  }

  /** The calls that the host has, as long as they can be answered inline. */
  get open(): HostCall[] | undefined {
    return this.#released || this.#holdsRepeat() ? undefined : this.#withHost.map(({ call }) => call);
  }

  async take(name: string, input: Record<string, unknown>, givenUp: AbortSignal): Promise<CallResult> {
    const call = { id: `call_${crypto.randomUUID().replaceAll("-", "")}`, name, arguments: input };
    this.#arrivals++;
    if (this.#released) return this.#refuse(call, { mayRepeat: true });
    const { promise, resolve } = Promise.withResolvers<CallResult>();
    const deadline = setTimeout(() => this.listener.onOverdue(), this.limits.parkMs);
    using _ = addAbortListener(givenUp, () => this.listener.onOverdue());
    this.#waiting.push({ call, answer: resolve });
    this.#scheduleBatch();
    if (this.#holdsRepeat()) this.#watchRepeat();
    return await promise.finally(() => clearTimeout(deadline));
  }

  /** Follows the announcement of a call that is ours, or whose server is not yet known. */
  expect({ id, mcp, status }: ToolCall): void {
    if (mcp) this.#named.add(id);
    if (status === "running") this.#running.add(id);
    else this.#running.delete(id);
    this.#scheduleBatch();
  }

  /** Stops waiting for a call that turned out to be for another server. */
  disregard({ id }: ToolCall): void {
    if (this.#running.delete(id)) this.#scheduleBatch();
  }

  /** Answers the host's batch, in which `inlineObstacle` must have found nothing. */
  answer(results: readonly ToolMessage[]): void {
    for (const { call, answer } of this.#withHost.splice(0)) {
      const { content, isError } = results.find(({ callId }) => callId === call.id)!;
      answer({ text: textOf(content) || NO_OUTPUT, isError });
    }
    this.#scheduleBatch();
  }

  /** Hands over the waiting calls, unless the host is still busy with others. */
  sendBatch(): void {
    clearTimeout(this.#batchTimer);
    this.#batchTimer = undefined;
    if (this.#withHost.length > 0) return;
    // A built-in that loads on demand shows as an MCP call that is never named. It must not hold up every batch.
    for (const id of this.#running) if (!this.#named.has(id)) this.#running.delete(id);
    if (this.#waiting.length === 0) return;
    this.#waiting = this.#waiting.filter(({ call, answer }) => {
      const objection = this.listener.objectionTo(call);
      if (objection) answer({ text: objection, isError: true });
      return !objection;
    });
    if (this.#waiting.length === 0) return this.listener.onRefusal();
    const sent = this.listener.onBatch(this.#waiting.map(({ call }) => call));
    this.#withHost = this.#waiting.splice(0, sent);
  }

  /** Lets go of every call, and refuses new ones. */
  release(): void {
    if (this.#released) return;
    this.#released = true;
    clearTimeout(this.#batchTimer);
    for (const { answer } of this.#withHost) answer({ text: RELEASED });
    const mayRepeat = this.#holdsRepeat();
    for (const { call, answer } of this.#waiting.splice(0)) answer(this.#refuse(call, { mayRepeat }));
  }

  #scheduleBatch(): void {
    if (this.#waiting.length === 0 || this.#withHost.length > 0) return;
    this.#batchTimer ??= setTimeout(() => this.sendBatch(), this.limits.batchMs);
    // Calls and announcements come by different routes, so those already under way get to arrive first.
    setImmediate(() => {
      if (this.#waiting.length > 0 && this.#running.size === this.#waiting.length) this.sendBatch();
    });
  }

  /** Whether Cursor has silently repeated a call after a time-out. It would announce a deliberate second call. */
  #holdsRepeat(): boolean {
    const parked = [...this.#withHost, ...this.#waiting];
    if (this.#withHost.length === 0 || parked.length <= this.#running.intersection(this.#named).size) return false;
    return this.#waiting.some(({ call }) => parked.some((other) => areTwins(call, other.call)));
  }

  /** On a build that waits less long than we expect, the repeat is the only sign that time is up. */
  #watchRepeat(): void {
    setTimeout(() => this.#holdsRepeat() && this.listener.onOverdue(), this.limits.batchMs).unref();
  }

  #refuse(call: HostCall, { mayRepeat }: { mayRepeat: boolean }): CallResult {
    // This may be Cursor's repeat of a call that does run, and its answer is the one that the model hears.
    if (mayRepeat && this.#withHost.some((parked) => areTwins(call, parked.call))) return { text: RELEASED };
    this.notRun.push(call);
    return { text: REFUSED, isError: true };
  }
}

export function isOurCallId(id: string): boolean {
  return /^call_[\da-f]{32}$/.test(id);
}

/** Gives one of our ids back its underscore, and leaves any other as it is. */
export function restoreCallId(id: string): string {
  return id.replace(/^call(?=[\da-f]{32}$)/, "call_");
}

/** Why these results cannot answer the open calls inline, if there is a reason. */
export function inlineObstacle(
  open: readonly HostCall[],
  results: readonly ToolMessage[],
  inlineBytes: number,
): "unanswered" | "image" | "large" | undefined {
  const answered = new Set(results.map(({ callId }) => callId));
  if (results.length !== open.length || !open.every(({ id }) => answered.has(id))) return "unanswered";
  if (results.some(({ content }) => content.some(({ type }) => type === "image"))) return "image";
  return results.some(({ content }) => Buffer.byteLength(textOf(content)) > inlineBytes) ? "large" : undefined;
}

function areTwins(one: HostCall, other: HostCall): boolean {
  return one !== other && one.name === other.name && isDeepStrictEqual(one.arguments, other.arguments);
}
