/** Cursor reports a failed turn as a last piece of text, after two newlines, and then ends it normally. */

const SENTENCES = [
  "Upgrade your plan to continue",
  "Add a payment method to continue",
  "Please sign in to continue",
  "Check your settings to continue",
].map((sentence) => `\n\n${sentence}`);

const BLOCKED = "\n\nRequest blocked We are unable to";
const ERROR = "\n\nError: ";

const STATUS =
  "canceled|unknown|invalid_argument|deadline_exceeded|not_found|already_exists|permission_denied|resource_exhausted|" +
  "failed_precondition|aborted|out_of_range|unimplemented|internal|unavailable|data_loss|unauthenticated";
/** After `Error: `, a status in brackets or one of Cursor's own classes, whose name may be minified to a letter. */
const REASON = new RegExp(
  `^(?:(?:\\w+: )?\\[(?:${STATUS})\\]|(?:(?:(?:Non)?Retriable|ActionRequired|Connect)Error|[A-Za-z]): )`,
);
const START_OF_REASON = /^(?:\w{0,30}:?|(?:\w{1,30}: )?(?:\[[a-z_]{0,20})?)$/;

/** Wording that goes on for longer than this, chunk after chunk, is an answer. */
const LONGEST_WORDING = 1000;

/**
 * Holds text back only while it could be that wording, which begins a chunk and ends the turn.
 * Wording in the middle of a chunk, or with more after it, is a quotation and stays in the answer.
 */
export class TrailerFilter {
  #held: string[] = [];

  /** The text that is now known to be part of the answer. */
  push(chunk: string): string {
    if (this.#held.length === 0 && !chunk.startsWith("\n")) return chunk;
    this.#held.push(chunk);
    let answer = "";
    while (this.#held.length > 0 && !couldBeFailure(this.#held)) answer += this.#held.shift();
    return answer;
  }

  /** Gives up what is held: the turn went on, or ended without a failure. */
  release(): string {
    return this.#held.splice(0).join("");
  }

  /** At the end of a turn, removes and returns the failure's wording, if that is what is held. */
  takeFailure(): string | undefined {
    return isFailure(this.#held.join("")) ? this.release() : undefined;
  }
}

function isFailure(text: string): boolean {
  if (text.startsWith(ERROR)) return REASON.test(text.slice(ERROR.length));
  return text.startsWith(BLOCKED) || SENTENCES.includes(text.trimEnd().replace(/\.$/, ""));
}

function couldBeFailure(chunks: string[]): boolean {
  const text = chunks.join("");
  if (isFailure(text)) return chunks.length === 1 || isOneShortLine(text);
  if (text.startsWith(ERROR)) return START_OF_REASON.test(text.slice(ERROR.length));
  return [...SENTENCES, BLOCKED, ERROR].some((wording) => wording.startsWith(text));
}

function isOneShortLine(text: string): boolean {
  return text.length <= LONGEST_WORDING && !text.trim().includes("\n");
}
