/** A dialect is one HTTP API for chat models. It parses requests, encodes responses and words errors, and no more. */
import type { ChatRequest } from "../../bridge/request.ts";
import type { HostCall, StopReason, ToolCall, Usage } from "../../core/events.ts";
import type { HostTool, Message } from "../../core/message.ts";
import type { Effort } from "../../core/model.ts";
import { callHeading, callOutcome } from "../../core/wording.ts";
import type { ToolChoice } from "../../engine/request.ts";
import { type JsonObject, stringOr } from "../../wire/json.ts";
import type { HttpFailure } from "../failure.ts";
import type { WebSearch } from "../web-search.ts";
import type { ScopedItems } from "./item-store.ts";
import type { Omission } from "./leniency.ts";

export interface Dialect {
  /** Throws a `Refusal` that names the field at fault. Fields that it does not know have no effect. */
  parse(body: JsonObject, context: ParseContext): ParsedRequest;
  errorBody(failure: HttpFailure): object;
}

export interface ParseContext {
  /** Leave out what Cursor cannot take, and do not refuse it. */
  lenient: boolean;
  items: ScopedItems;
}

export interface ParsedRequest {
  /** Set where the API itself marks a side request, such as a compaction. */
  kind?: ChatRequest["kind"];
  model?: string;
  effort?: Effort;
  /** The system prompt, block by block. */
  instructions: string[];
  messages: Message[];
  tools: HostTool[];
  toolChoice?: ToolChoice;
  webSearch?: WebSearch;
  singleCall: boolean;
  json?: { schema?: JsonObject };
  stop?: string[];
  maxTokens?: number;
  /** The last message is the start of a reply, which the response is to continue. */
  prefill?: boolean;
  omissions: Omission[];
  stream: boolean;
  encoder: Encoder;
}

export type ResponseEvent =
  /** `own` marks thinking that is cursorx's words to the user. */
  | { type: "text" | "thinking"; text: string; own?: true }
  | { type: "host_call"; call: HostCall }
  /** A web search that the request offered has ended. */
  | { type: "search"; call: ToolCall }
  | ResponseEnd;

export interface ResponseEnd {
  type: "done";
  stopReason: Exclude<StopReason, "cancelled">;
  /** The stop sequence that ended the text. */
  stopSequence?: string;
  usage: Usage;
}

/** Writes one response as server-sent events. The plain response is what they add up to, so the two cannot differ. */
export interface Encoder {
  opening(model: string): string;
  write(event: ResponseEvent): string;
  /** Adds nothing to the response, and keeps the client waiting. */
  keepAlive(): string;
  /** Ends the stream. `failure` takes the place of `done`. */
  fail(failure: HttpFailure): string;
  /** The plain response, once `done` is written. */
  whole(): object;
}

/** How the thinking tells of a call of one of Cursor's own tools. */
export function narrateCall(call: ToolCall): string {
  const wentWrong = call.status === "rejected" || call.status === "failed";
  return `Cursor: ${callHeading(call)}${wentWrong ? ` (${callOutcome(call)})` : ""}`;
}

/** What a `search` event looked for. */
export function searchQuery({ arguments: given }: ToolCall): string {
  return stringOr(given.searchTerm, "");
}

/** An event whose name is its type. */
export function namedEvent(type: string, fields: object = {}): string {
  return `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`;
}

export function newId(prefix: string): string {
  return prefix + crypto.randomUUID().replaceAll("-", "");
}

export function unixTime(): number {
  return Math.floor(Date.now() / 1000);
}

/** What Cursor counted. It goes beside the usual figures, which are the size of the context, as clients compact on those. */
export function encodeSpend({ spend }: Usage): object | undefined {
  return (
    spend && {
      input_tokens: spend.inputTokens,
      output_tokens: spend.outputTokens,
      cache_read_tokens: spend.cacheReadTokens,
      cache_write_tokens: spend.cacheWriteTokens,
    }
  );
}
