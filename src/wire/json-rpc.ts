import { messageOf } from "../core/errors.ts";
import type { Child } from "./child.ts";
import { isObject, type JsonObject, objectOrEmpty, parseMessage, parseObject, stringOr } from "./json.ts";

export const METHOD_NOT_FOUND = -32601;
export const INTERNAL_ERROR = -32603;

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

export interface RpcHandler {
  /** Its result, or what it throws, is the answer. */
  request(method: string, params: JsonObject): unknown;
  notification(method: string, params: JsonObject): void;
  /** Called after each batch of messages. Nothing more is read until the promise that it may return resolves. */
  heard(): Promise<void> | undefined;
}

/**
 * One end of a JSON-RPC 2.0 connection. Both ends may use the same ids, since a message with a
 * method is never taken for a reply. Lines that are not messages are skipped.
 */
export class RpcPeer {
  #requestsSent = 0;
  readonly #pending = new Map<unknown, PromiseWithResolvers<unknown>>();
  #failure: Error | undefined;
  readonly #output: Pick<Child, "write">;
  readonly #handler: RpcHandler;

  constructor(output: Pick<Child, "write">, handler: RpcHandler) {
    this.#output = output;
    this.#handler = handler;
  }

  /** Handles the other end's messages until they end. */
  async read(batches: AsyncIterable<string[]>): Promise<void> {
    for await (const lines of batches) {
      let heard = false;
      for (const line of lines) heard = this.#receive(line) || heard;
      if (heard) await this.#handler.heard();
    }
  }

  /** Rejects with an `RpcError`, or with what `fail` was given. */
  async request(method: string, params: JsonObject): Promise<unknown> {
    if (this.#failure) throw this.#failure;
    const id = ++this.#requestsSent;
    const reply = Promise.withResolvers<unknown>();
    this.#pending.set(id, reply);
    this.#send({ id, method, params });
    return reply.promise;
  }

  notify(method: string, params: JsonObject): void {
    this.#send({ method, params });
  }

  /** Rejects every open request, and all later ones, with the first reason given. */
  fail(reason: Error): void {
    this.#failure ??= reason;
    for (const reply of this.#pending.values()) reply.reject(this.#failure);
    this.#pending.clear();
  }

  /** Returns whether the line was a message. */
  #receive(line: string): boolean {
    const message = parseMessage(line);
    if (!message) return this.#settleBehindNoise(line);
    const { id, method } = message;
    if (typeof method !== "string") return this.#settle(message);

    const params = objectOrEmpty(message.params);
    if (typeof id === "string" || typeof id === "number") void this.#answer(id, method, params);
    else this.#handler.notification(method, params);
    return true;
  }

  /** Whatever a wrapper prints without a newline runs into the reply to the first request. */
  #settleBehindNoise(line: string): boolean {
    return this.#requestsSent === 1 && this.#settle(parseObject(line.slice(line.indexOf('{"'))) ?? {});
  }

  /** Returns whether it was the reply to an open request. */
  #settle({ id, result, error }: JsonObject): boolean {
    const reply = this.#pending.get(id);
    if (!reply || (result === undefined && !isObject(error))) return false;
    this.#pending.delete(id);
    if (isObject(error)) {
      const code = typeof error.code === "number" ? error.code : INTERNAL_ERROR;
      reply.reject(new RpcError(code, stringOr(error.message, "Unknown error"), error.data));
    } else {
      reply.resolve(result);
    }
    return true;
  }

  async #answer(id: string | number, method: string, params: JsonObject): Promise<void> {
    let answer: JsonObject;
    try {
      answer = { result: (await this.#handler.request(method, params)) ?? null };
    } catch (thrown) {
      const code = thrown instanceof RpcError ? thrown.code : INTERNAL_ERROR;
      answer = { error: { code, message: messageOf(thrown) } };
    }
    this.#send({ id, ...answer });
  }

  #send(message: JsonObject): void {
    try {
      this.#output.write(JSON.stringify({ jsonrpc: "2.0", ...message }));
    } catch (cause) {
      this.fail(cause instanceof Error ? cause : new Error(messageOf(cause)));
    }
  }
}
