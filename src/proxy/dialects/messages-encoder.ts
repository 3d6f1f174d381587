import type { HostCall, ToolCall } from "../../core/events.ts";
import type { JsonObject } from "../../wire/json.ts";
import type { HttpFailure } from "../failure.ts";
import {
  type Encoder,
  namedEvent,
  newId,
  type ResponseEnd,
  type ResponseEvent,
  searchQuery,
  encodeSpend,
} from "./dialect.ts";

/** Claude Code counts pings as silence after ten minutes. An empty block costs less than that, but is in the answer. */
const PINGS_BEFORE_BLOCK = 24;

const STOP_REASONS: Record<ResponseEnd["stopReason"], string> = {
  end_turn: "end_turn",
  unconfirmed: "end_turn",
  tool_calls: "tool_use",
  max_tokens: "max_tokens",
};

const ERROR_TYPES: Record<number, string> = {
  401: "authentication_error",
  402: "billing_error",
  403: "permission_error",
  404: "not_found_error",
  413: "request_too_large",
  429: "rate_limit_error",
  503: "overloaded_error",
  504: "timeout_error",
};

/** The API gives these as null or zero, and does not leave them out. Clients add the cached tokens to the others. */
const NO_EXTRAS = {
  cache_creation_input_tokens: 0,
  cache_read_input_tokens: 0,
  cache_creation: null,
  inference_geo: null,
  output_tokens_details: null,
  server_tool_use: null,
  service_tier: null,
  speed: null,
};
const DIRECT = { type: "direct" };
const NOT_STOPPED = { stop_reason: null, stop_sequence: null, stop_details: null, container: null };

export function anthropicError(failure: HttpFailure, type = ERROR_TYPES[failure.status]): object {
  const { code, retryable, param } = failure;
  // Clients compact when they read these words.
  const message = code === "context_overflow" ? `prompt is too long: ${failure.message}` : failure.message;
  // The SDK's tool runner asks for a thread by default, and on this code goes on without one.
  const details = param === "thread" ? { error_code: "thread_unsupported_request" } : undefined;
  return {
    type: "error",
    error: { type: type ?? (retryable ? "api_error" : "invalid_request_error"), message, code, details },
  };
}

export class MessagesEncoder implements Encoder {
  readonly #content: JsonObject[] = [];
  #message: JsonObject = {};
  #open: { type: "text" | "thinking"; text: string } | undefined;
  #pings = 0;
  #searches = 0;

  constructor(private readonly thinking: "shown" | "omitted" | "off") {}

  /** The figures come at the end, and replace these. */
  opening(model: string): string {
    const usage = { input_tokens: 0, output_tokens: 0, ...NO_EXTRAS };
    this.#message = {
      id: newId("msg_"),
      type: "message",
      role: "assistant",
      model,
      ...NOT_STOPPED,
      diagnostics: null,
      usage,
    };
    return namedEvent("message_start", { message: this.whole() });
  }

  write(event: ResponseEvent): string {
    if (event.type === "host_call") return this.#closeProse() + this.#call("tool_use", event.call);
    if (event.type === "search") return this.#closeProse() + this.#search(event.call);
    if (event.type === "done") return this.#closeProse() + this.#end(event);
    const shown = event.type === "text" || this.thinking === "shown" || (event.own && this.thinking === "omitted");
    return shown ? this.#prose(event.type, event.text) : "";
  }

  keepAlive(): string {
    if (!this.#open && this.#pings++ < PINGS_BEFORE_BLOCK) return namedEvent("ping");
    return this.#prose(this.#open?.type ?? (this.thinking === "shown" ? "thinking" : "text"), "");
  }

  /** Only the type can say that an error is final. After any other, Claude Code goes on from the last closed block. */
  fail(failure: HttpFailure): string {
    if (!failure.retryable) return namedEvent("error", anthropicError(failure, "invalid_request_error"));
    return this.#closeProse() + namedEvent("error", anthropicError(failure, "api_error"));
  }

  whole(): object {
    return { ...this.#message, content: this.#content };
  }

  #prose(type: "text" | "thinking", text: string): string {
    let opening = "";
    if (this.#open?.type !== type) {
      opening = this.#closeProse() + this.#start(proseBlock(type, ""));
      this.#open = { type, text: "" };
    }
    this.#open.text += text;
    return opening + this.#delta(`{"type":"${type}_delta","${type}":${JSON.stringify(text)}}`);
  }

  #closeProse(): string {
    const open = this.#open;
    this.#open = undefined;
    return open ? this.#stop(proseBlock(open.type, open.text)) : "";
  }

  #call(type: "tool_use" | "server_tool_use", { id, name, arguments: input }: HostCall): string {
    const block = { type, id, name, input, caller: DIRECT };
    const delta = JSON.stringify({ type: "input_json_delta", partial_json: JSON.stringify(input) });
    return this.#start({ ...block, input: {} }) + this.#delta(delta) + this.#stop(block);
  }

  #search(call: ToolCall): string {
    const id = newId("srvtoolu_");
    const ran = call.status === "completed";
    if (ran) this.#searches++;
    const pages = (call.sources ?? []).map(({ url, title }) => ({
      type: "web_search_result",
      url,
      title,
      encrypted_content: "",
      page_age: null,
    }));
    const content = ran ? pages : { type: "web_search_tool_result_error", error_code: "unavailable" };
    const result = { type: "web_search_tool_result", tool_use_id: id, content, caller: DIRECT };
    const use = this.#call("server_tool_use", { id, name: "web_search", arguments: { query: searchQuery(call) } });
    return use + this.#start(result) + this.#stop(result);
  }

  #end({ stopReason, stopSequence, usage: figures }: ResponseEnd): string {
    const delta = {
      ...NOT_STOPPED,
      stop_reason: stopSequence ? "stop_sequence" : STOP_REASONS[stopReason],
      stop_sequence: stopSequence ?? null,
    };
    const { inputTokens = 0, outputTokens = 0 } = figures.context ?? {};
    const usage = {
      input_tokens: inputTokens,
      output_tokens: outputTokens,
      ...NO_EXTRAS,
      ...(this.#searches > 0 && { server_tool_use: { web_search_requests: this.#searches, web_fetch_requests: 0 } }),
      cursor_spend: encodeSpend(figures),
    };
    Object.assign(this.#message, delta, { usage });
    return namedEvent("message_delta", { delta, usage }) + namedEvent("message_stop");
  }

  #start(block: JsonObject): string {
    return namedEvent("content_block_start", { index: this.#content.length, content_block: block });
  }

  #delta(json: string): string {
    return `event: content_block_delta\ndata: {"type":"content_block_delta","index":${this.#content.length},"delta":${json}}\n\n`;
  }

  #stop(block: JsonObject): string {
    return namedEvent("content_block_stop", { index: this.#content.push(block) - 1 });
  }
}

function proseBlock(type: "text" | "thinking", text: string): JsonObject {
  return type === "text" ? { type, text, citations: null } : { type, thinking: text, signature: "" };
}
