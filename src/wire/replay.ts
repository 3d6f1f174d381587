import { CursorxError } from "../core/errors.ts";
import type { Child, Exit, Spawner } from "./child.ts";
import { isObject, type JsonObject, parseObject } from "./json.ts";
import { type Recording, readRecording, type Step } from "./recording.ts";

/** The JSON-RPC error code for a request that the recording has no answer to. Its `data` is the next that it has. */
export const NOT_RECORDED = -32099;

/** Plays the runs in `path`, each once and in order, in place of real processes. */
export function replayed(path: string): Spawner {
  let loaded: Promise<Recording> | undefined;
  const played = new Set<unknown>();
  return async ({ kind }) => {
    const { runs, repeat } = await (loaded ??= readRecording(path));
    const run = takeNext(runs, (candidate) => candidate.kind === kind, played, repeat);
    if (!run) throw new CursorxError("usage", `The recording ${path} has no ${kind} run left to play.`);
    return new Playback(run.steps, repeat);
  };
}

/** A recorded request, and all that happened before the next. */
interface Exchange {
  request?: JsonObject;
  steps: Step[];
}

/**
 * Plays what came before the first request at once, which for a process that takes none is everything.
 * Each request then gets the next exchange of its method, whatever its parameters.
 */
class Playback implements Child {
  readonly lines: AsyncIterable<string[]>;
  readonly #exit = Promise.withResolvers<Exit>();
  readonly exited = this.#exit.promise;
  #running = true;
  readonly #inbox: JsonObject[] = [];
  #wake = (): void => {};

  constructor(steps: Step[], repeat: boolean) {
    const exchanges: Exchange[] = [{ steps: [] }];
    for (const step of steps) {
      if ("sent" in step && isRequest(step.sent)) exchanges.push({ request: step.sent, steps: [] });
      else exchanges.at(-1)!.steps.push(step);
    }
    this.lines = this.#play(exchanges, repeat);
  }

  write(line: string): void {
    const message = parseObject(line);
    if (message) this.#inbox.push(message);
    this.#wake();
  }

  stop(): Promise<Exit> {
    this.#end({ code: 143, stderr: "" });
    return this.exited;
  }

  async *#play(exchanges: Exchange[], repeat: boolean): AsyncGenerator<string[]> {
    yield* this.#perform(exchanges[0]!);
    const played = new Set<unknown>();
    for (let request; (request = await this.#take(isRequest));) {
      const { id, method } = request;
      const exchange = takeNext(exchanges, (candidate) => candidate.request?.method === method, played, repeat);
      if (exchange) {
        yield* this.#perform(exchange, id);
      } else {
        const message = `The recording has no answer left to ${String(method)}.`;
        const data = exchanges.find((candidate) => candidate.request && !played.has(candidate))?.request;
        yield [JSON.stringify({ jsonrpc: "2.0", id, error: { code: NOT_RECORDED, message, data } })];
      }
    }
  }

  async *#perform({ request, steps }: Exchange, id?: unknown): AsyncGenerator<string[]> {
    for (const step of steps) {
      if (!this.#running) return;
      if ("exit" in step) {
        this.#end(step.exit);
      } else if ("received" in step) {
        const line = isReplyTo(step.received, request?.id) ? { ...step.received, id } : step.received;
        yield [typeof line === "string" ? line : JSON.stringify(line)];
      } else if (isObject(step.sent) && isReplyTo(step.sent, step.sent.id)) {
        const awaited = step.sent.id;
        await this.#take((message) => isReplyTo(message, awaited));
      }
    }
  }

  /** Waits for such a message from our side. `undefined` means that the run has ended. */
  async #take(wanted: (message: JsonObject) => boolean): Promise<JsonObject | undefined> {
    while (this.#running) {
      const index = this.#inbox.findIndex(wanted);
      if (index >= 0) return this.#inbox.splice(index, 1)[0];
      await new Promise<void>((resolve) => (this.#wake = resolve));
    }
    return undefined;
  }

  #end(exit: Exit): void {
    this.#running = false;
    this.#exit.resolve(exit);
    this.#wake();
  }
}

function takeNext<T>(items: T[], fits: (item: T) => boolean, played: Set<unknown>, repeat: boolean): T | undefined {
  const item = items.find((each) => fits(each) && !played.has(each)) ?? (repeat ? items.findLast(fits) : undefined);
  played.add(item);
  return item;
}

function isRequest(line: unknown): line is JsonObject {
  return isObject(line) && line.method !== undefined && line.id !== undefined;
}

function isReplyTo(line: unknown, id: unknown): line is JsonObject {
  return isObject(line) && line.method === undefined && id !== undefined && line.id === id;
}
