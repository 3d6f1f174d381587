/** A dialect is one HTTP API for chat models. It parses requests, encodes responses and words errors, and no more. */
import type { ToolChoice } from "../../bridge/request.ts";
import type { HostCall, StopReason, Usage } from "../../core/events.ts";
import type { HostTool, Message } from "../../core/message.ts";
import type { Effort } from "../../core/model.ts";
import type { JsonObject } from "../../wire/json.ts";
import type { HttpFailure } from "../failure.ts";
import type { ScopedItems } from "./item-store.ts";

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
  model?: string;
  effort?: Effort;
  /** The system prompt, block by block. */
  instructions: string[];
  messages: Message[];
  tools: HostTool[];
  toolChoice?: ToolChoice;
  singleCall: boolean;
  json?: { schema?: JsonObject };
  stop?: string[];
  /** Cursor cannot be held to it, but it gives away a request that wants no answer. */
  maxTokens?: number;
  /** The last message is the start of a reply, which the response is to continue. */
  prefill?: boolean;
  stream: boolean;
  encoder: Encoder;
}

export type ResponseEvent =
  { type: "text" | "thinking"; text: string } | { type: "host_call"; call: HostCall } | ResponseEnd;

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

/** An event whose name is its type. */
export function namedEvent(type: string, fields: object = {}): string {
  return `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`;
}

export function newId(prefix: string): string {
  return prefix + crypto.randomUUID().replaceAll("-", "");
}

/** What Cursor counted. It goes beside the usual figures, which are the size of the context, as clients compact on those. */
export function spendOf({ spend }: Usage): object | undefined {
  return (
    spend && {
      input_tokens: spend.inputTokens,
      output_tokens: spend.outputTokens,
      cache_read_tokens: spend.cacheReadTokens,
      cache_write_tokens: spend.cacheWriteTokens,
    }
  );
}
