import type { Usage } from "../../core/events.ts";
import { cancellation, type Reply, type ReplyEvent } from "../reply.ts";
import { envelope, finishReason, wireCall, wireUsage } from "./completion.ts";
import { streamError } from "./errors.ts";

/** Well inside the silence that clients and relays put up with. */
export const PING_MS = 10_000;

const HEADERS = { "content-type": "text/event-stream; charset=utf-8", "cache-control": "no-cache" };

/** Server-sent events. They are pulled, so a slow client holds Cursor back instead of filling memory. */
export function streamedCompletion(reply: Reply, includeUsage: boolean, client: Headers): Response {
  const chunks = new ChunkWriter(reply.model, includeUsage, client);
  let pings: Timer | undefined;
  let cancelled = false;
  const body = new ReadableStream<string>({
    start(controller) {
      controller.enqueue(chunks.opening());
      pings = setInterval(() => controller.desiredSize! > 0 && controller.enqueue(": ping\n\n"), PING_MS);
    },
    async pull(controller) {
      let event: ReplyEvent;
      let text: string;
      do text = chunks.write((event = await reply.next()));
      while (!text);
      if (cancelled) return;
      controller.enqueue(text);
      if (event.type !== "done" && event.type !== "error") return;
      clearInterval(pings);
      controller.close();
    },
    cancel() {
      cancelled = true;
      clearInterval(pings);
      reply.close(cancellation());
    },
  });
  return new Response(body, { headers: HEADERS });
}

/** All that a reply's chunks have in common is serialised once, which leaves one string to escape for each delta. */
class ChunkWriter {
  readonly #head: string;
  #calls = 0;
  #usage: Usage = {};

  constructor(
    model: string,
    readonly includeUsage: boolean,
    readonly client: Headers,
  ) {
    this.#head = `data: ${JSON.stringify(envelope("chat.completion.chunk", model)).slice(0, -1)},"choices":[`;
  }

  opening(): string {
    return this.#chunk('{"role":"assistant","content":""}');
  }

  /** Usage is kept for the end, and writes nothing. */
  write(event: ReplyEvent): string {
    switch (event.type) {
      case "text":
        return this.#chunk(`{"content":${JSON.stringify(event.text)}}`);
      case "thinking":
        return this.#chunk(`{"reasoning_content":${JSON.stringify(event.text)}}`);
      case "host_call":
        return this.#chunk(JSON.stringify({ tool_calls: [{ index: this.#calls++, ...wireCall(event.call) }] }));
      case "usage":
        this.#usage = event.usage;
        return "";
      case "done": {
        const usage = this.includeUsage ? `${this.#head}],"usage":${JSON.stringify(wireUsage(this.#usage))}}\n\n` : "";
        return `${this.#chunk("{}", `"${finishReason(event.stopReason)}"`)}${usage}data: [DONE]\n\n`;
      }
      case "error":
        return `data: ${JSON.stringify(streamError(event.error, this.client))}\n\n`;
    }
  }

  #chunk(delta: string, finish = "null"): string {
    return `${this.#head}{"index":0,"delta":${delta},"finish_reason":${finish}}]}\n\n`;
  }
}
