/**
 * Cursor reports a failed turn as a trailer: one last chunk of text, after two newlines. It then ends the turn
 * normally, so only the wording tells a trailer from the last paragraph of an answer.
 */
import { isTeardown } from "../failures.ts";

const BREAK = "\n\n";
const ERROR = "\n\nError: ";
const BLOCKED = "\n\nRequest blocked We are unable to";
const STOCK_SENTENCES = [
  "Upgrade your plan to continue",
  "Add a payment method to continue",
  "Please sign in to continue",
  "Check your settings to continue",
].map((sentence) => BREAK + sentence);

const LIMIT = "(?:usage|requests?|rate|budget|spend(?:ing)?|(?:hour|dai|week|month)ly) limit";
/** How the server's own messages open. An answer's last paragraph may mention a limit, so no fragment will do. */
const SERVER_OPENING = new RegExp(
  `^(?:${[
    "(?:upgrade your plan|add a payment method|check your settings|(?:please )?(?:log|sign) in) to continue",
    `(?:[\\w'-]+ ){0,3}(?:${LIMIT}|quota) (?:has been )?(?:reached|exceeded)`,
    `(?:you|your team)(?:'ve| have| has)? (?:hit|reached|exceeded|used up) (?:your|its|their|the) [\\w' -]{0,30}(?:${LIMIT}|balance|credits)`,
    "(?:you|your team)(?:'re| are| is|'ve run| have run| has run) out of (?:usage|credits)",
    "your (?:team's )?prepaid balance (?:is|has been|has) (?:used up|exhausted|depleted|empty|run out)",
    "buy credits",
    "[\\w. -]{1,60} is not included in your \\w+ly usage(?: limit)?",
    "named models unavailable",
    "max mode required",
    "AI model not found",
    "agent turn stopped after repeated resume attempts made no progress",
    "something went wrong communicating with the server",
  ].join("|")})`,
  "i",
);
/** The server puts a title before some messages, with only a space between. */
const TITLE = /^[\w ]{1,60} (?=You)/;
/** How an answer goes on that only talks about such a message: "Rate limit exceeded" and then " means" or " errors". */
const DISCUSSION = /^(?:\w|["'`”]| (?!(?:for|on|in|of|to|until|and|or|with|this|using)\b)[a-z])/;
/** The one failure that is known to come without the newlines. */
const BARE_FAILURE = "Something went wrong communicating with the server. Please try again.";

const RPC_STATUS =
  "canceled|unknown|invalid_argument|deadline_exceeded|not_found|already_exists|permission_denied|resource_exhausted|" +
  "failed_precondition|aborted|out_of_range|unimplemented|internal|unavailable|data_loss|unauthenticated";
const ERROR_CLASS = "(?:(?:Non)?Retriable|ActionRequired|Connect)Error";
/** A status in brackets or one of Cursor's own classes, whose name may be minified to a letter. */
const CURSOR_ERROR = new RegExp(
  `^\\n\\n(?:Error: (?:(?:\\w+: )?\\[(?:${RPC_STATUS})\\]|(?:${ERROR_CLASS}|[A-Za-z]): )|${ERROR_CLASS}: )`,
);
/** What may still grow into such an error, after `Error: `. */
const START_OF_REASON = /^(?:\w{0,30}:?|(?:\w{1,30}: )?(?:\[[a-z_]{0,20})?)$/;

/** A chunk that opens a paragraph of words. In the recordings of Cursor, only a failure does. */
const OPENS_SENTENCE = /^\n\n[\p{L}\d"'[(]/u;
/** Cursor sends a failure as one chunk. A stock sentence in more chunks than this is being written by the model. */
const MOST_STOCK_CHUNKS = 2;

/** Known wording that goes on for longer than this is an answer. */
const LONGEST_WORDING = 1000;

/** Whether `text` is an error in a form that only Cursor writes. */
export function isCursorError(text: string): boolean {
  return CURSOR_ERROR.test(text) || isTeardown(text);
}

/**
 * Holds text back only while it could be such a failure. One chunk is judged by its shape. Several are prose, unless
 * they spell one line that only Cursor writes. Wording in the middle of a chunk, or with more after it, is a quotation.
 */
export class TrailerFilter {
  #held: string[] = [];
  /** Whether the turn has had any output besides what is held. */
  #hadOutput = false;
  #lastChunk = "";

  /** Whether the last output has the shape of a failure, in words that we do not know as one. */
  get endsLikeFailure(): boolean {
    return OPENS_SENTENCE.test(this.#lastChunk);
  }

  /** The text that is now known to be part of the answer. */
  push(chunk: string): string {
    // The teardown error can follow another failure, and must not turn that into an answer.
    if (this.#held.length > 0 && isTeardown(chunk) && this.#holdsFailure()) return "";
    this.#held.push(chunk);
    this.#lastChunk = chunk;
    let answer = "";
    while (this.#held.length > 0 && !this.#holdsFailure() && !this.#mayBecomeFailure()) {
      answer += this.#held.shift();
      this.#hadOutput = true;
    }
    return answer;
  }

  /** Gives up what is held: the turn went on, or ended without a failure. */
  release(): string {
    this.#hadOutput = true;
    this.#lastChunk = "";
    return this.#held.splice(0).join("");
  }

  /** At the end of a turn, removes and returns the failure's wording, if that is what is held. */
  takeFailure(): string | undefined {
    return this.#holdsFailure() ? this.release() : undefined;
  }

  #holdsFailure(): boolean {
    const text = this.#held.join("");
    if (!text.startsWith(BREAK)) return !this.#hadOutput && this.#held.length === 1 && text === BARE_FAILURE;
    if (this.#held.length > 1) {
      const isOneShortLine = text.length <= LONGEST_WORDING && !text.trim().includes("\n");
      return (
        isOneShortLine && ((isStock(text) && !this.#isStreamed) || (text.startsWith(ERROR) && isCursorError(text)))
      );
    }
    const isOnlyOutput = !this.#hadOutput && text.trim() !== "";
    return isOnlyOutput || isStock(text) || text.startsWith(ERROR) || isCursorError(text) || isServerMessage(text);
  }

  #mayBecomeFailure(): boolean {
    if (!this.#held[0]!.startsWith("\n")) return false;
    const text = this.#held.join("");
    if (text.startsWith(ERROR)) return START_OF_REASON.test(text.slice(ERROR.length));
    const wordings = this.#isStreamed ? [ERROR] : [...STOCK_SENTENCES, BLOCKED, ERROR];
    return wordings.some((wording) => wording.startsWith(text));
  }

  /** Whether what is held goes on from earlier output, a few words at a time. */
  get #isStreamed(): boolean {
    return this.#hadOutput && this.#held.length > MOST_STOCK_CHUNKS;
  }
}

function isStock(text: string): boolean {
  return text.startsWith(BLOCKED) || STOCK_SENTENCES.includes(text.trimEnd().replace(/\.$/, ""));
}

function isServerMessage(chunk: string): boolean {
  if (chunk.length > LONGEST_WORDING) return false;
  const message = chunk.slice(BREAK.length).replaceAll("’", "'");
  return [message, message.replace(TITLE, "")].some((text) => {
    const opening = SERVER_OPENING.exec(text)?.[0];
    return opening !== undefined && !DISCUSSION.test(text.slice(opening.length));
  });
}
