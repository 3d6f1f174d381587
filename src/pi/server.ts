/** The shim's end of the protocol: requests in, replies out, and nothing of what they mean. */
import { addAbortListener, once } from "node:events";
import { CursorxError } from "../core/errors.ts";
import { MAX_LINE_BYTES, readLines } from "../wire/lines.ts";
import { wordForPi } from "./error-wording.ts";
import type { Dialog, ShimNotification, ShimReply, ShimRequest } from "./protocol.ts";
import { readRequest } from "./requests.ts";

/** The way back to the extension while one request is being answered. */
export interface ReplyChannel {
  /** Aborted when Pi cancels the request or goes away. */
  readonly signal: AbortSignal;
  /** Resolves once there is room for more, so a Pi that lags slows Cursor down. */
  send(reply: ShimReply): Promise<void>;
  /** Resolves to the user's choice, or to `undefined` when there is none. */
  ask(dialog: Dialog): Promise<string | undefined>;
}

export interface ShimService {
  /** Resolves to the closing reply. What it throws becomes an `error`. */
  answer(request: ShimRequest, channel: ReplyChannel): Promise<ShimReply>;
  release(session: string): void;
}

/** Resolves once the line has been taken, and never rejects. */
export type WriteLine = (line: string) => Promise<void>;

export class ShimServer {
  readonly #open = new Map<number, AbortController>();
  readonly #dialogs = new Map<number, (choice?: string) => void>();
  #dialogCount = 0;

  constructor(
    readonly service: ShimService,
    readonly write: WriteLine,
  ) {}

  /** Serves until the input ends or `stop` is aborted, and then cancels whatever is under way. */
  async serve(input: AsyncIterable<Uint8Array>, stop: AbortSignal): Promise<void> {
    try {
      await Promise.race([this.#read(input), once(stop, "abort")]);
    } finally {
      for (const controller of this.#open.values()) controller.abort();
    }
  }

  async #read(input: AsyncIterable<Uint8Array>): Promise<void> {
    try {
      for await (const lines of readLines(input)) for (const line of lines) this.#receive(line);
    } catch (cause) {
      if (CursorxError.from(cause).code !== "protocol") throw cause;
      const message = `Pi sent a request of over ${MAX_LINE_BYTES / 2 ** 20} MB.`;
      throw new CursorxError("protocol", message, { hint: "Start a new session.", cause });
    }
  }

  #receive(line: string): void {
    const incoming = readRequest(line);
    if ("error" in incoming) return void this.#send(incoming.id, failure(incoming.error));
    const { id, body } = incoming;
    if (body.type === "cancel" || body.type === "answer" || body.type === "release") return this.#heed(body);
    if (!this.#open.has(id)) return void this.#answer(id, body);
    void this.#send(null, failure(new CursorxError("usage", `Pi sent a second request with the id ${id}.`)));
  }

  #heed(notification: ShimNotification): void {
    if (notification.type === "cancel") this.#open.get(notification.request)?.abort();
    else if (notification.type === "answer") this.#dialogs.get(notification.dialog)?.(notification.choice);
    else this.service.release(notification.session);
  }

  async #answer(id: number, request: ShimRequest): Promise<void> {
    const controller = new AbortController();
    const { signal } = controller;
    this.#open.set(id, controller);
    const channel: ReplyChannel = {
      signal,
      send: async (reply) => (signal.aborted ? undefined : this.#send(id, reply)),
      ask: (dialog) => this.#ask(id, dialog, signal),
    };
    const closing = await this.service.answer(request, channel).catch(failure);
    this.#open.delete(id);
    await this.#send(id, closing);
  }

  async #ask(id: number, content: Dialog, signal: AbortSignal): Promise<string | undefined> {
    if (signal.aborted) return undefined;
    const dialog = ++this.#dialogCount;
    const { promise, resolve } = Promise.withResolvers<string | undefined>();
    this.#dialogs.set(dialog, resolve);
    using _ = addAbortListener(signal, () => resolve(undefined));
    await this.#send(id, { type: "dialog", dialog, ...content });
    const choice = await promise;
    this.#dialogs.delete(dialog);
    return choice;
  }

  #send(id: number | null, reply: ShimReply): Promise<void> {
    return this.write(`${JSON.stringify({ id, ...reply })}\n`);
  }
}

function failure(thrown: unknown): ShimReply {
  return { type: "error", message: wordForPi(CursorxError.from(thrown)) };
}
