/** The plain form of a reply, and the pieces that the streamed form shares with it. */
import type { HostCall, StopReason, Usage } from "../../core/events.ts";
import type { Reply } from "../reply.ts";

/** Throws the reply's error, however late it comes: no headers have gone out yet. */
export async function plainCompletion(reply: Reply): Promise<Response> {
  let [content, reasoning] = ["", ""];
  let usage: Usage = {};
  const calls: object[] = [];
  for (;;) {
    const event = await reply.next();
    if (event.type === "text") content += event.text;
    else if (event.type === "thinking") reasoning += event.text;
    else if (event.type === "host_call") calls.push(wireCall(event.call));
    else if (event.type === "usage") usage = event.usage;
    else if (event.type === "error") throw event.error;
    else {
      const message = {
        role: "assistant",
        content: content || (calls.length > 0 ? null : ""),
        reasoning_content: reasoning || undefined,
        tool_calls: calls.length > 0 ? calls : undefined,
      };
      const choices = [{ index: 0, message, finish_reason: finishReason(event.stopReason) }];
      return Response.json({ ...envelope("chat.completion", reply.model), choices, usage: wireUsage(usage) });
    }
  }
}

export function envelope(object: string, model: string): object {
  return { id: `chatcmpl-${crypto.randomUUID()}`, object, created: Math.floor(Date.now() / 1000), model };
}

export function wireCall({ id, name, arguments: input }: HostCall): object {
  return { id, type: "function", function: { name, arguments: JSON.stringify(input) } };
}

export function finishReason(reason: StopReason): string {
  return reason === "tool_calls" ? "tool_calls" : "stop";
}

/** Clients compact on `prompt_tokens`, so it is the context's size. What Cursor counted goes beside it. */
export function wireUsage({ context, spend }: Usage): object {
  const { inputTokens = 0, outputTokens = 0 } = context ?? {};
  return {
    prompt_tokens: inputTokens,
    completion_tokens: outputTokens,
    total_tokens: inputTokens + outputTokens,
    cursor_spend: spend && {
      input_tokens: spend.inputTokens,
      output_tokens: spend.outputTokens,
      cache_read_tokens: spend.cacheReadTokens,
      cache_write_tokens: spend.cacheWriteTokens,
    },
  };
}
