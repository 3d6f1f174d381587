import { abortable } from "./waiting.ts";

/** Admits callers one at a time, in the order in which they came. */
export class Queue {
  #last: Promise<unknown> = Promise.resolve();

  /** Waits for those ahead. Dispose of the result to admit the next. An abort gives up the place, and throws. */
  async enter(signal?: AbortSignal): Promise<Disposable> {
    const ahead = this.#last;
    const { promise: left, resolve: leave } = Promise.withResolvers<void>();
    this.#last = ahead.then(() => left);
    try {
      await abortable(ahead, signal);
    } catch (cancelled) {
      leave();
      throw cancelled;
    }
    return { [Symbol.dispose]: leave };
  }

  async run(work: () => void | Promise<void>): Promise<void> {
    using _place = await this.enter();
    await work();
  }
}
