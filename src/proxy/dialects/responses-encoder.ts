import type { ErrorCode } from "../../core/errors.ts";
import type { HostCall, ToolCall } from "../../core/events.ts";
import type { JsonObject } from "../../wire/json.ts";
import type { HttpFailure } from "../failure.ts";
import {
  type Encoder,
  encodeSpend,
  namedEvent,
  newId,
  type ResponseEnd,
  type ResponseEvent,
  searchQuery,
  unixTime,
} from "./dialect.ts";
import { customInput, openAiError } from "./openai.ts";
import type { FlatTools } from "./responses-tools.ts";

type OutputItem = JsonObject & { id: string };

/** Text and thinking are streamed alike, under different names. */
const PROSE = {
  text: {
    idPrefix: "msg_",
    item: (status: string, content: object[]) => ({ type: "message", status, role: "assistant", content }),
    part: (text: string) => ({ type: "output_text", text, annotations: [], logprobs: [] }),
    place: { content_index: 0 },
    partEvent: "content_part",
    textEvent: "output_text",
  },
  thinking: {
    idPrefix: "rs_",
    item: (_status: string, summary: object[]) => ({ type: "reasoning", summary }),
    part: (text: string) => ({ type: "summary_text", text }),
    place: { summary_index: 0 },
    partEvent: "reasoning_summary_part",
    textEvent: "reasoning_summary_text",
  },
};

/** The codes of a failed response are a closed list. Of any other error they say only whether to try again. */
const FAILURE_CODES: Partial<Record<ErrorCode, string>> = {
  context_overflow: "context_length_exceeded",
  rate_limited: "rate_limit_exceeded",
};

const END_OF_STREAM = "data: [DONE]\n\n";

interface ResponsesSetup {
  tools: FlatTools;
  /** The response's `object`, and the options of the request that it repeats. */
  echo: JsonObject;
  /** The response is one `compaction` item, which holds the text. Codex accepts nothing beside it. */
  compacts: boolean;
  /** Called before the client hears of the end, and not after a failure. */
  onEnd: ((responseId: string, output: OutputItem[]) => void) | undefined;
}

export class ResponsesEncoder implements Encoder {
  readonly #id = newId("resp_");
  readonly #output: OutputItem[] = [];
  /** The response's fields that are neither an echo nor its output. */
  #state: JsonObject = {};
  #open: { type: keyof typeof PROSE; id: string; text: string; place: object; deltaHead: string } | undefined;
  #summary = "";
  #sequence = 0;

  constructor(private readonly setup: ResponsesSetup) {}

  opening(model: string): string {
    this.#state = {
      id: this.#id,
      created_at: unixTime(),
      completed_at: null,
      model,
      status: "in_progress",
      error: null,
      incomplete_details: null,
      usage: null,
    };
    return this.#event("created", { response: this.whole() }) + this.keepAlive();
  }

  write(event: ResponseEvent): string {
    if (this.setup.compacts) return this.#compact(event);
    if (event.type === "search") return this.#closeProse() + this.#search(event.call);
    if (event.type === "host_call") return this.#closeProse() + this.#call(event.call);
    if (event.type === "done") return this.#closeProse(endStatus(event)) + this.#end(event);
    const opening = this.#open?.type === event.type ? "" : this.#closeProse() + this.#openProse(event.type);
    const open = this.#open!;
    open.text += event.text;
    return `${opening}${open.deltaHead}${JSON.stringify(event.text)},"sequence_number":${this.#sequence++}}\n\n`;
  }

  /** A comment would not do for Codex, and an event `ping` makes the `openai` package throw. */
  keepAlive(): string {
    return this.#event("in_progress", { response: { ...this.whole(), output: [] } });
  }

  /** An open item stays open, so that no client keeps half an answer. The `openai` package throws at the outer `error`. */
  fail(failure: HttpFailure): string {
    const { message, code, retryable } = failure;
    const error = { code: FAILURE_CODES[code] ?? (retryable ? "server_error" : "invalid_prompt"), message };
    Object.assign(this.#state, { status: "failed", error });
    return this.#event("failed", { response: this.whole(), ...openAiError(failure) }) + END_OF_STREAM;
  }

  whole(): object {
    return { ...this.setup.echo, ...this.#state, output: this.#output };
  }

  #openProse(type: keyof typeof PROSE): string {
    const { idPrefix, item, part, partEvent, textEvent } = PROSE[type];
    const id = newId(idPrefix);
    const place = { item_id: id, output_index: this.#output.length, ...PROSE[type].place };
    // All that precedes a delta's text is serialised once, which leaves one string to escape for each.
    const emptyDelta = namedEvent(`response.${textEvent}.delta`, { ...place, logprobs: [], delta: "" });
    const deltaHead = emptyDelta.slice(0, -'""}\n\n'.length);
    this.#open = { type, id, text: "", place, deltaHead };
    return (
      this.#added({ id, ...item("in_progress", []) }) + this.#event(`${partEvent}.added`, { ...place, part: part("") })
    );
  }

  #closeProse(status = "completed"): string {
    if (!this.#open) return "";
    const { type, id, text, place } = this.#open;
    const { item, part, partEvent, textEvent } = PROSE[type];
    this.#open = undefined;
    return (
      this.#event(`${textEvent}.done`, { ...place, text, logprobs: [] }) +
      this.#event(`${partEvent}.done`, { ...place, part: part(text) }) +
      this.#done({ id, ...item(status, [part(text)]) })
    );
  }

  #call(hostCall: HostCall): string {
    const { id: callId, name: flatName, arguments: input } = hostCall;
    const { type, name, namespace } = this.setup.tools.findOrigin(flatName);
    const call = { call_id: callId, status: "completed" };
    if (type === "tool_search") {
      const item = { id: newId("tsc_"), type: "tool_search_call", ...call, execution: "client", arguments: input };
      return this.#added(item) + this.#done(item);
    }
    const [idPrefix, itemType, field, text] =
      type === "custom"
        ? ["ctc_", "custom_tool_call", "input", customInput(hostCall)]
        : ["fc_", "function_call", "arguments", JSON.stringify(input)];
    const item = { id: newId(idPrefix), type: itemType, ...call, name, namespace, [field]: text };
    const place = { item_id: item.id, output_index: this.#output.length };
    return (
      this.#added({ ...item, status: "in_progress", [field]: "" }) +
      this.#event(`${itemType}_${field}.delta`, { ...place, delta: text }) +
      this.#event(`${itemType}_${field}.done`, { ...place, name, [field]: text }) +
      this.#done(item)
    );
  }

  #search(call: ToolCall): string {
    const query = searchQuery(call);
    const status = call.status === "completed" ? "completed" : "failed";
    const sources = call.sources?.map(({ url }) => ({ type: "url", url }));
    const item = {
      id: newId("ws_"),
      type: "web_search_call",
      status,
      action: { type: "search", query, queries: [query], sources },
    };
    const place = { item_id: item.id, output_index: this.#output.length };
    const steps = ["in_progress", "searching", ...(status === "completed" ? [status] : [])];
    return (
      this.#added({ ...item, status: "in_progress" }) +
      steps.map((step) => this.#event(`web_search_call.${step}`, place)).join("") +
      this.#done(item)
    );
  }

  #compact(event: ResponseEvent): string {
    if (event.type === "text") this.#summary += event.text;
    if (event.type !== "done") return "";
    const item = { id: newId("cmp_"), type: "compaction", encrypted_content: this.#summary };
    return this.#added(item) + this.#done(item) + this.#end(event);
  }

  #end(end: ResponseEnd): string {
    const { inputTokens = 0, outputTokens = 0 } = end.usage.context ?? {};
    const status = endStatus(end);
    Object.assign(this.#state, {
      status,
      completed_at: status === "completed" ? unixTime() : null,
      incomplete_details: status === "incomplete" ? { reason: "max_output_tokens" } : null,
      usage: {
        input_tokens: inputTokens,
        input_tokens_details: { cached_tokens: 0, cache_write_tokens: 0 },
        output_tokens: outputTokens,
        output_tokens_details: { reasoning_tokens: 0 },
        total_tokens: inputTokens + outputTokens,
        cursor_spend: encodeSpend(end.usage),
      },
    });
    this.setup.onEnd?.(this.#id, this.#output);
    return this.#event(status, { response: this.whole() }) + END_OF_STREAM;
  }

  #added(item: OutputItem): string {
    return this.#event("output_item.added", { output_index: this.#output.length, item });
  }

  #done(item: OutputItem): string {
    return this.#event("output_item.done", { output_index: this.#output.push(item) - 1, item });
  }

  #event(name: string, fields: object): string {
    return namedEvent(`response.${name}`, { ...fields, sequence_number: this.#sequence++ });
  }
}

function endStatus({ stopReason }: ResponseEnd): "completed" | "incomplete" {
  return stopReason === "max_tokens" ? "incomplete" : "completed";
}
