/** Ends a stream of text before the first stop sequence. It holds back only what may be the start of one. */
export class StopFilter {
  /** The sequence that was met. */
  hit: string | undefined;
  readonly #sequences: string[];
  #held = "";

  constructor(sequences: readonly string[]) {
    this.#sequences = sequences.filter(Boolean);
  }

  /** Returns the text that can go on. */
  push(delta: string): string {
    const text = this.#held + delta;
    // The first is the one that is complete first, so that it does not matter how the text was split.
    const [first] = this.#sequences
      .map((sequence) => ({ sequence, at: text.indexOf(sequence) }))
      .filter(({ at }) => at >= 0)
      .sort((a, b) => a.at + a.sequence.length - (b.at + b.sequence.length) || a.at - b.at);
    const end = first?.at ?? Math.min(text.length, ...this.#sequences.map((sequence) => startOf(sequence, text)));
    this.hit = first?.sequence;
    this.#held = first ? "" : text.slice(end);
    return text.slice(0, end);
  }

  /** Returns what was held back, once no more text will come. */
  flush(): string {
    const held = this.#held;
    this.#held = "";
    return held;
  }
}

/** Where the end of `text` begins to spell `sequence`, or the text's length. */
function startOf(sequence: string, text: string): number {
  let at = Math.max(0, text.length - sequence.length + 1);
  while (at < text.length && !sequence.startsWith(text.slice(at))) at++;
  return at;
}
