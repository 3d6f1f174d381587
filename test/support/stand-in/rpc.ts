export type Message = Record<string, unknown>;

export class RpcError extends Error {
  constructor(
    readonly code: number,
    message: string,
    readonly data?: unknown,
  ) {
    super(message);
  }
}

/** One end of a JSON-RPC conversation, which numbers its requests from 0. */
export class Peer {
  #nextId = 0;
  readonly #waiting = new Map<unknown, (reply: Message) => void>();

  constructor(
    private readonly write: (line: string) => unknown,
    private readonly serve: (method: string, params: never) => unknown,
  ) {}

  notify(method: string, params?: unknown): void {
    this.#send({ method, params });
  }

  /** Resolves to the whole reply, even one that holds an error. */
  exchange(method: string, params?: unknown): Promise<Message> {
    const id = this.#nextId++;
    return new Promise((resolve) => {
      this.#waiting.set(id, resolve);
      this.#send({ id, method, params });
    });
  }

  async call<T>(method: string, params?: unknown): Promise<T> {
    const reply = await this.exchange(method, params);
    const error = reply.error as RpcError | undefined;
    if (error) throw new RpcError(error.code, error.message, error.data);
    return reply.result as T;
  }

  receive(message: Message): void {
    if (typeof message.method === "string") return void this.#answer(message.id, message.method, message.params);
    this.#waiting.get(message.id)?.(message);
    this.#waiting.delete(message.id);
  }

  async #answer(id: unknown, method: string, params: unknown): Promise<void> {
    let reply: Message;
    try {
      reply = { result: (await this.serve(method, params as never)) ?? null };
    } catch (thrown) {
      const { code, message, data } = thrown instanceof RpcError ? thrown : new RpcError(-32603, String(thrown));
      reply = { error: { code, message, data } };
    }
    if (id !== undefined) this.#send({ id, ...reply });
  }

  #send(message: Message): void {
    this.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  }
}

/** Returns a sink for bytes that hands on the message of each line, and skips lines that hold none. */
export function messageReader(onMessage: (message: Message) => void): (bytes: Uint8Array) => void {
  const decoder = new TextDecoder();
  let tail = "";
  return (bytes) => {
    const lines = decoder.decode(bytes, { stream: true }).split("\n");
    lines[0] = tail + lines[0];
    tail = lines.pop()!;
    for (const message of lines.map(parse)) if (message) onMessage(message);
  };
}

function parse(line: string): Message | undefined {
  try {
    return JSON.parse(line) as Message;
  } catch {
    return undefined;
  }
}
