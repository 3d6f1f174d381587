import type { HostCall, ToolCall } from "../../core/events.ts";
import type { HttpFailure } from "../failure.ts";
import {
  type Encoder,
  encodeSpend,
  narrateCall,
  newId,
  type ResponseEnd,
  type ResponseEvent,
  unixTime,
} from "./dialect.ts";
import { customInput, openAiError } from "./openai.ts";

const FINISH_REASONS: Record<ResponseEnd["stopReason"], string> = {
  end_turn: "stop",
  unconfirmed: "stop",
  tool_calls: "tool_calls",
  max_tokens: "length",
};

export class ChatEncoder implements Encoder {
  readonly #calls: object[] = [];
  readonly #sources: NonNullable<ToolCall["sources"]> = [];
  #envelope = {};
  /** All that the chunks have in common is serialised once, which leaves one string to escape for each delta. */
  #head = "";
  #content = "";
  #reasoning = "";
  #finishReason = "";
  #usage = {};

  constructor(
    private readonly streamsUsage: boolean,
    private readonly customTools: readonly string[],
  ) {}

  opening(model: string): string {
    this.#envelope = {
      id: newId("chatcmpl-"),
      object: "chat.completion.chunk",
      created: unixTime(),
      model,
    };
    this.#head = `data: ${JSON.stringify(this.#envelope).slice(0, -1)},"choices":[`;
    return this.#chunk('{"role":"assistant","content":""}');
  }

  write(event: ResponseEvent): string {
    switch (event.type) {
      case "text":
        this.#content += event.text;
        return this.#chunk(`{"content":${JSON.stringify(event.text)}}`);
      case "thinking":
        this.#reasoning += event.text;
        return this.#chunk(`{"reasoning_content":${JSON.stringify(event.text)}}`);
      case "host_call":
        return this.#call(event.call);
      case "search":
        this.#sources.push(...(event.call.sources ?? []));
        return this.write({ type: "thinking", text: `\n\n${narrateCall(event.call)}\n\n` });
      case "done":
        return this.#end(event);
    }
  }

  keepAlive(): string {
    return ": ping\n\n";
  }

  fail(failure: HttpFailure): string {
    return `data: ${JSON.stringify(openAiError(failure))}\n\n`;
  }

  whole(): object {
    const called = this.#calls.length > 0;
    const message = {
      role: "assistant",
      content: this.#content || (called ? null : ""),
      refusal: null,
      annotations: this.#citations(),
      reasoning_content: this.#reasoning || undefined,
      tool_calls: called ? this.#calls : undefined,
    };
    const choices = [{ index: 0, message, logprobs: null, finish_reason: this.#finishReason }];
    return { ...this.#envelope, object: "chat.completion", choices, usage: this.#usage };
  }

  #call(call: HostCall): string {
    const { id, name } = call;
    const entry = this.customTools.includes(name)
      ? { id, type: "custom", custom: { name, input: customInput(call) } }
      : { id, type: "function", function: { name, arguments: JSON.stringify(call.arguments) } };
    return this.#chunk(JSON.stringify({ tool_calls: [{ index: this.#calls.push(entry) - 1, ...entry }] }));
  }

  /** The pages that a search found, and that the text names. */
  #citations(): object[] | undefined {
    const cited = new Map(this.#sources.map(({ url, title }) => [url, title]));
    const citations = [...cited].flatMap(([url, title]) => {
      const start = this.#content.indexOf(url);
      const citation = { url, title, start_index: start, end_index: start + url.length };
      return start < 0 ? [] : { type: "url_citation", url_citation: citation };
    });
    return citations.length > 0 ? citations : undefined;
  }

  #end({ stopReason, usage }: ResponseEnd): string {
    const { inputTokens = 0, outputTokens = 0 } = usage.context ?? {};
    this.#finishReason = FINISH_REASONS[stopReason];
    this.#usage = {
      prompt_tokens: inputTokens,
      completion_tokens: outputTokens,
      total_tokens: inputTokens + outputTokens,
      cursor_spend: encodeSpend(usage),
    };
    const usageChunk = this.streamsUsage ? `${this.#head}],"usage":${JSON.stringify(this.#usage)}}\n\n` : "";
    return `${this.#chunk(JSON.stringify({ annotations: this.#citations() }), `"${this.#finishReason}"`)}${usageChunk}data: [DONE]\n\n`;
  }

  #chunk(delta: string, finish = "null"): string {
    return `${this.#head}{"index":0,"delta":${delta},"finish_reason":${finish}}]}\n\n`;
  }
}
