import { isEnd, type Turn, type TurnEvent } from "./events.ts";

/** How many characters may wait for a consumer before `room` holds the producer back. */
const HIGH_WATER = 256 * 1024;
const EVENT_WEIGHT = 1024;

/**
 * Turns pushed events into a `Turn` for one consumer. It closes itself at the first `done` or
 * `error`. Deltas that pile up are joined, so a consumer that lags pays once for all of them.
 */
export class TurnChannel implements Turn {
  #waiting: TurnEvent[] = [];
  #weight = 0;
  #closed = false;
  #arrival: PromiseWithResolvers<void> | undefined;
  #drain: PromiseWithResolvers<void> | undefined;

  /** `onAbandon` runs when the consumer stops before the turn has ended. */
  constructor(private readonly onAbandon: () => void = () => {}) {}

  get closed(): boolean {
    return this.#closed;
  }

  /** A promise for the producer to await while too much is waiting, else `undefined`. */
  get room(): Promise<void> | undefined {
    if (this.#closed || this.#weight < HIGH_WATER) return undefined;
    return (this.#drain ??= Promise.withResolvers()).promise;
  }

  push(event: TurnEvent): void {
    if (this.#closed) return;
    if (event.type === "text" || event.type === "thinking") {
      const last = this.#waiting.at(-1);
      if (last?.type === event.type) last.text += event.text;
      else this.#waiting.push({ ...event });
      this.#weight += event.text.length;
    } else {
      this.#waiting.push(event);
      this.#weight += EVENT_WEIGHT;
      if (isEnd(event)) this.#close();
    }
    this.#arrival?.resolve();
    this.#arrival = undefined;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<TurnEvent> {
    try {
      while (this.#waiting.length > 0 || !this.#closed) {
        if (this.#waiting.length === 0) {
          this.#arrival = Promise.withResolvers();
          await this.#arrival.promise;
        }
        const batch = this.#waiting;
        this.#waiting = [];
        this.#releaseProducer();
        yield* batch;
      }
    } finally {
      if (!this.#closed) {
        this.#close();
        this.onAbandon();
      }
    }
  }

  #close(): void {
    this.#closed = true;
    this.#releaseProducer();
  }

  #releaseProducer(): void {
    this.#weight = 0;
    this.#drain?.resolve();
    this.#drain = undefined;
  }
}
