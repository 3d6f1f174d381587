import { isObject, type JsonObject } from "../../wire/json.ts";
import { blockText } from "../call-labels.ts";

/**
 * The CLI says everything twice: in deltas, and again as a flush of the whole segment. This lets each
 * piece through once. The flush before a retry or a query is marked just like a delta, so a delta that
 * equals its segment waits for the next event to tell which it was.
 */
export class AnswerFilter {
  /** What was let through since the last flush. */
  #segment = "";
  #held = "";

  /** Takes every event, and returns the text that is now known to be new. */
  take(event: JsonObject): string {
    if (event.type === "retry" || event.type === "interaction_query") {
      this.#segment = this.#held = "";
      return "";
    }
    // It only announces a retry.
    if (event.type === "connection") return "";
    const released = this.release();
    return event.type === "assistant" ? released + this.#newIn(event) : released;
  }

  release(): string {
    const held = this.#held;
    this.#segment += held;
    this.#held = "";
    return held;
  }

  #newIn(event: JsonObject): string {
    const [text, segment] = [messageText(event), this.#segment];
    if (event.model_call_id != null || event.timestamp_ms == null) {
      this.#segment = "";
      return text.startsWith(segment) ? text.slice(segment.length) : "";
    }
    if (text.length === segment.length && text === segment) {
      this.#held = text;
      return "";
    }
    this.#segment += text;
    return text;
  }
}

/** This runs for every token, so it is checked by hand. */
function messageText({ message }: JsonObject): string {
  let text = "";
  if (!isObject(message) || !Array.isArray(message.content)) return text;
  for (const block of message.content) if (isObject(block)) text += blockText(block);
  return text;
}
