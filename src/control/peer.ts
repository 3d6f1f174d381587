import type { Socket } from "node:net";
import { readLines } from "../wire/lines.ts";

/** One end of a connection between two cursorx processes, which exchange lines of JSON. */
export class Peer implements Disposable {
  readonly #socket: Socket;
  readonly #messages: AsyncGenerator<unknown, undefined>;

  constructor(socket: Socket) {
    // An error ends the messages, which tells the reader enough.
    this.#socket = socket.on("error", () => {});
    this.#messages = messagesOf(socket);
  }

  /** Resolves once the system has taken it, so a slow reader slows the sender. To an end that has gone, it is dropped. */
  send(message: object): Promise<void> {
    return new Promise((resolve) => this.#socket.write(`${JSON.stringify(message)}\n`, () => resolve()));
  }

  /**
   * The next message, or `undefined` once the connection has ended. Both ends are cursorx, so its type is trusted.
   * If none comes within `timeoutMs`, it hangs up and rejects.
   */
  async receive<Message>(timeoutMs?: number): Promise<Message | undefined> {
    let late = false;
    const giveUp = (): void => {
      late = true;
      this.#socket.destroy();
    };
    const timer = timeoutMs === undefined ? undefined : setTimeout(giveUp, timeoutMs);
    const { value } = await this.#messages.next();
    clearTimeout(timer);
    if (late) throw new Error(`it did not answer in ${timeoutMs! / 1000} s, so it may be suspended`);
    return value as Message | undefined;
  }

  [Symbol.dispose](): void {
    this.#socket.destroy();
  }
}

async function* messagesOf(socket: Socket): AsyncGenerator<unknown, undefined> {
  try {
    for await (const lines of readLines(socket, Infinity)) for (const line of lines) yield JSON.parse(line);
  } catch {
    // A reset, or half a line from a process that was killed: either is the end.
  }
}
