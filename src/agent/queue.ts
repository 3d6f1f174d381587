/** Admits callers one at a time, in the order in which they came. */
export class Queue {
  #last: Promise<unknown> = Promise.resolve();

  /** Waits for those ahead. Dispose of the result to admit the next. An abort gives up the place, and throws. */
  async enter(signal: AbortSignal): Promise<Disposable> {
    const ahead = this.#last;
    const { promise: left, resolve: leave } = Promise.withResolvers<void>();
    this.#last = ahead.then(() => left);
    await unlessAborted(ahead, signal);
    if (signal.aborted) leave();
    signal.throwIfAborted();
    return { [Symbol.dispose]: leave };
  }
}

/** Settles as `work` does, or resolves to `undefined` once `signal` aborts. */
export async function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T | undefined> {
  const aborted = Promise.withResolvers<undefined>();
  const onAbort = (): void => aborted.resolve(undefined);
  if (signal.aborted) onAbort();
  signal.addEventListener("abort", onAbort);
  try {
    return await Promise.race([work, aborted.promise]);
  } finally {
    signal.removeEventListener("abort", onAbort);
  }
}
