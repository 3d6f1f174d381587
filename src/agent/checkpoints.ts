/** A save writes the whole session, so each earns a pause this many times its own length. */
const PAUSE_FACTOR = 10;

/**
 * Saves a session while its turn runs, so that a kill loses little. However many calls the turn makes, saving takes
 * a bounded share of its time. A turn has effects, so a failure to save is kept, and does not end it.
 */
export class Checkpoints {
  /** Why the latest save failed. */
  failure: unknown;
  #saving: Promise<void> = Promise.resolve();
  #pause: NodeJS.Timeout | undefined;
  #due = false;

  constructor(private readonly save: () => Promise<void>) {}

  /** Saves now, or else when the pause after the last save is over. */
  async soon(): Promise<void> {
    if (this.#pause) this.#due = true;
    else await this.now();
  }

  async now(): Promise<void> {
    this.#saving = this.#saving.then(async () => {
      clearTimeout(this.#pause);
      this.#due = false;
      const began = performance.now();
      this.failure = await this.save().catch((error: unknown) => error);
      this.#pause = setTimeout(() => this.#endPause(), (performance.now() - began) * PAUSE_FACTOR).unref();
    });
    await this.#saving;
  }

  #endPause(): void {
    this.#pause = undefined;
    if (this.#due) void this.now();
  }
}
