import { addAbortListener, once } from "node:events";
import { messageOf } from "../core/errors.ts";
import { isObject, type JsonObject, objectOrEmpty, parseMessage, parseObject, stringOr } from "./json.ts";
import type { LineWriter } from "./lines.ts";

export const INVALID_REQUEST = -32600;
export const METHOD_NOT_FOUND = -32601;
export const INTERNAL_ERROR = -32603;

/** Our additions to JSON-RPC. Each names an open request in `params.id`, and none is sent unless its feature is used. */
const CANCEL = "$/cancelRequest";
const PROGRESS = "$/progress";
const QUESTION = "$/question";

/** An error as the protocol carries it, in either direction. */
export class RpcError extends Error {
  constructor(
    readonly code: number,
    message: string,
    readonly data?: unknown,
  ) {
    super(message);
  }
}

/** The answering end's way back to the requester, while a request is open. */
export interface RpcCall {
  /** Aborts when the requester cancels, or the connection fails. The request is still answered. */
  readonly signal: AbortSignal;
  /** Resolves once there is room for more, so a requester that lags slows the work. A cancel ends the wait. */
  progress(value: unknown): Promise<void>;
  /** Resolves to the requester's answer, or to `undefined` if it has none or has left. `signal` takes the question back. */
  ask(question: unknown, signal?: AbortSignal): Promise<unknown>;
}

/** The requester's side of an `RpcCall`. */
export interface RequestOptions {
  /** Asks the other end to cancel. The request settles with whatever that end then answers. */
  signal?: AbortSignal;
  /** Nothing more is read until a promise that it returns has resolved. */
  onProgress?(value: unknown): Promise<void> | undefined;
  /** Returns the answer. `signal` aborts if the question is taken back. */
  onQuestion?(question: unknown, signal: AbortSignal): unknown;
}

export interface RpcHandler {
  /** Its result, or what it throws, is the answer. */
  request(method: string, params: JsonObject, call: RpcCall): unknown;
  notification(method: string, params: JsonObject): void;
  /** Called after each batch of messages. Nothing more is read until the promise that it may return resolves. */
  heard(): Promise<void> | undefined;
}

interface OpenRequest extends RequestOptions {
  resolve(result: unknown): void;
  reject(reason: Error): void;
}

/**
 * One end of a JSON-RPC 2.0 connection: to Cursor, between Pi's extension and its shim, or between two cursorx
 * processes. Both ends may use the same ids, since a message with a method is never taken for a reply.
 */
export class RpcPeer {
  #requestsSent = 0;
  readonly #sent = new Map<unknown, OpenRequest>();
  readonly #answering = new Map<unknown, AbortController>();
  #failure: Error | undefined;
  #consumerRoom: Promise<void> | undefined;
  readonly #parse: typeof parseMessage;

  /** A line for which `parse` gives `undefined` is skipped, and one for which it throws ends `read`. */
  constructor(
    private readonly output: LineWriter,
    private readonly handler: Partial<RpcHandler>,
    parse = parseMessage,
  ) {
    this.#parse = parse;
  }

  /** Handles the other end's messages until they end. */
  async read(batches: AsyncIterable<string[]>): Promise<void> {
    for await (const lines of batches) {
      let heard = false;
      for (const line of lines) {
        heard = this.#receive(line) || heard;
      }
      if (this.#consumerRoom) await this.#consumerRoom;
      if (heard) await this.handler.heard?.();
    }
  }

  /** Rejects with an `RpcError`, or with what `fail` was given. */
  async request(method: string, params: object, options: RequestOptions = {}): Promise<unknown> {
    if (this.#failure) throw this.#failure;
    const id = ++this.#requestsSent;
    const reply = new Promise((resolve, reject) => this.#sent.set(id, { ...options, resolve, reject }));
    void this.#send({ id, method, params });
    using _cancel = options.signal && addAbortListener(options.signal, () => this.notify(CANCEL, { id }));
    return await reply;
  }

  notify(method: string, params: object): void {
    void this.#send({ method, params });
  }

  /** Rejects every open request, and all later ones, with the first reason given. It also cancels the other end's. */
  fail(reason: Error): void {
    this.#failure ??= reason;
    for (const request of this.#sent.values()) request.reject(this.#failure);
    this.#sent.clear();
    for (const controller of this.#answering.values()) controller.abort();
  }

  /** Returns whether the line was a message. */
  #receive(line: string): boolean {
    const message = this.#parse(line);
    if (!message) return this.#settleBehindNoise(line);
    const { id, method } = message;
    if (typeof method !== "string") return this.#settle(message);

    const params = objectOrEmpty(message.params);
    if (typeof id === "string" || typeof id === "number") void this.#answer(id, method, params);
    else if (method === PROGRESS)
      this.#consumerRoom = this.#sent.get(params.id)?.onProgress?.(params.value) ?? this.#consumerRoom;
    else if (method === CANCEL) this.#answering.get(params.id)?.abort();
    else this.handler.notification?.(method, params);
    return true;
  }

  /** Whatever a wrapper prints without a newline runs into the reply to the first request. */
  #settleBehindNoise(line: string): boolean {
    return this.#requestsSent === 1 && this.#settle(parseObject(line.slice(line.indexOf('{"'))) ?? {});
  }

  /** Returns whether the message was the reply to an open request. */
  #settle({ id, result, error }: JsonObject): boolean {
    const request = this.#sent.get(id);
    if (!request || (result === undefined && !isObject(error))) return false;
    this.#sent.delete(id);
    if (isObject(error)) {
      const code = typeof error.code === "number" ? error.code : INTERNAL_ERROR;
      request.reject(new RpcError(code, stringOr(error.message, "Unknown error"), error.data));
    } else {
      request.resolve(result);
    }
    return true;
  }

  async #answer(id: string | number, method: string, params: JsonObject): Promise<void> {
    const controller = new AbortController();
    this.#answering.set(id, controller);
    let answer: JsonObject;
    try {
      answer = { result: (await this.#dispatch(method, params, this.#openCall(id, controller.signal))) ?? null };
    } catch (thrown) {
      const { code, data } = thrown instanceof RpcError ? thrown : { code: INTERNAL_ERROR, data: undefined };
      answer = { error: { code, message: messageOf(thrown), data } };
    }
    this.#answering.delete(id);
    void this.#send({ id, ...answer });
  }

  #dispatch(method: string, params: JsonObject, call: RpcCall): unknown {
    if (method === QUESTION) return this.#sent.get(params.id)?.onQuestion?.(params.value, call.signal);
    if (!this.handler.request) throw new RpcError(METHOD_NOT_FOUND, `Method not found: ${method}`);
    return this.handler.request(method, params, call);
  }

  #openCall(id: string | number, cancel: AbortSignal): RpcCall {
    const cancelled = once(cancel, "abort");
    return {
      signal: cancel,
      progress: async (value) => {
        const room = this.#send({ method: PROGRESS, params: { id, value } });
        if (room) await Promise.race([room, cancelled]);
      },
      ask: async (value, withdrawal) => {
        const signal = withdrawal ? AbortSignal.any([cancel, withdrawal]) : cancel;
        if (signal.aborted) return undefined;
        const answer = this.request(QUESTION, { id, value }, { signal }).catch(() => undefined);
        return (await Promise.race([answer, cancelled.then(() => undefined)])) ?? undefined;
      },
    };
  }

  #send(message: JsonObject): Promise<void> | void {
    try {
      return this.output.write(JSON.stringify({ jsonrpc: "2.0", ...message }));
    } catch (cause) {
      this.fail(cause instanceof Error ? cause : new Error(messageOf(cause)));
    }
  }
}
