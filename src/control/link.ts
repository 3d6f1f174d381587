import type { Socket } from "node:net";
import { CursorxError } from "../core/errors.ts";
import {
  INTERNAL_ERROR,
  METHOD_NOT_FOUND,
  type RequestOptions,
  type RpcCall,
  RpcError,
  RpcPeer,
} from "../wire/json-rpc.ts";
import type { JsonObject } from "../wire/json.ts";
import { readLines, writeLines } from "../wire/lines.ts";

/** What one end answers, by the method's name. Both ends are cursorx, so a method may declare the type of its params. */
export type Methods = Record<string, (params: never, call: RpcCall) => unknown>;

/** A `CursorxError` as JSON carries it. */
export type SentError = ReturnType<CursorxError["toJSON"]>;

/** How a request fails if the connection ends before its answer. */
export class HungUp extends Error {}

/** A connection between two cursorx processes. What a method throws reaches the requester as a `CursorxError`. */
export class Link implements Disposable {
  methods: Methods = {};
  /** Resolves once either end has hung up. That also cancels the requests that this end is answering. */
  readonly closed: Promise<void>;
  readonly #socket: Socket;
  readonly #peer: RpcPeer;

  constructor(socket: Socket) {
    this.#socket = socket.on("error", () => {});
    const request = (method: string, params: JsonObject, call: RpcCall): unknown => this.#answer(method, params, call);
    this.#peer = new RpcPeer(writeLines(socket), { request }, (line) => JSON.parse(line) as JsonObject);
    // A reset, or half a line from a process that was killed, is an end like any other.
    const hangUp = (): void => this[Symbol.dispose]();
    this.closed = this.#peer.read(readLines(socket, Infinity)).then(hangUp, hangUp);
  }

  async request<Result>(method: string, params: object = {}, options?: RequestOptions): Promise<Result> {
    try {
      return (await this.#peer.request(method, params, options)) as Result;
    } catch (thrown) {
      throw thrown instanceof RpcError && thrown.data ? reviveError(thrown.data as SentError) : thrown;
    }
  }

  /**
   * Yields a request's progress, and returns its result. Leaving early cancels it. The link reads nothing while the
   * caller is busy with a value, which slows the other end, so the caller must not then wait on this same link.
   */
  async *follow<Progress, Result>(
    method: string,
    params: object,
    options: Omit<RequestOptions, "onProgress"> = {},
  ): AsyncGenerator<Progress, Result> {
    const left = new AbortController();
    const waiting: Progress[] = [];
    let arrival = Promise.withResolvers<void>();
    let room = Promise.withResolvers<void>();
    let answered = false;
    const result = this.request<Result>(method, params, {
      ...options,
      signal: AbortSignal.any([left.signal, options.signal ?? left.signal]),
      onProgress(value) {
        if (!left.signal.aborted) waiting.push(value as Progress);
        arrival.resolve();
        return room.promise;
      },
    });
    void Promise.allSettled([result]).then(() => {
      answered = true;
      arrival.resolve();
    });
    try {
      while (!answered || waiting.length > 0) {
        await arrival.promise;
        while (waiting.length > 0) yield* waiting.splice(0);
        room.resolve();
        arrival = Promise.withResolvers();
        room = Promise.withResolvers();
      }
      return await result;
    } finally {
      if (!answered) left.abort();
      room.resolve();
    }
  }

  /** Lets this process end while the link is open. */
  unref(): void {
    this.#socket.unref();
  }

  [Symbol.dispose](): void {
    this.#socket.destroy();
    this.#peer.fail(new HungUp("it hung up"));
  }

  async #answer(method: string, params: JsonObject, call: RpcCall): Promise<unknown> {
    if (!Object.hasOwn(this.methods, method)) throw new RpcError(METHOD_NOT_FOUND, `it does not answer ${method}`);
    try {
      return await this.methods[method]!(params as never, call);
    } catch (thrown) {
      const error = CursorxError.from(thrown);
      throw new RpcError(INTERNAL_ERROR, error.message, error.toJSON());
    }
  }
}

export function reviveError({ code, message, ...details }: SentError): CursorxError {
  return new CursorxError(code, message, details);
}
