/** One conversation in each of the proxy's dialects, over the official client for it. */
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { Chat, EVERYDAY_TOOLS, tool } from "../support/openai-host.ts";

/** No built-in does its job, so every host offers it. */
export const TOOL = "probe";
/** The same, under a name that stands for a subagent. */
export const SUBAGENT = "subagent";
export const TOOLS = [TOOL, SUBAGENT];

export interface Reading {
  signal: AbortSignal;
  /** Nothing more is read until it resolves. */
  onText: () => Promise<void>;
}

export interface Client {
  say(text: string): void;
  report(callId: string, result: string): void;
  /** Sends the history, and adds the reply to it unless that fails or is aborted. */
  send(reading: Reading): Promise<{ text: string; calls: { id: string; arguments: Record<string, unknown> }[] }>;
}

/** `address` is read for each request, since the proxy moves when it is restarted. */
type Dialect = (address: { url: string; token: string }, headers: Record<string, string>) => Client;

const ROOM_FOR_A_FLOOD = 4_000_000;
const INSTRUCTIONS = "Be brief.";
const SCHEMA = { type: "object" as const, properties: { call: { type: "string" }, stamp: { type: "string" } } };

const chat: Dialect = (address, headers) => {
  const host = new Chat(address, {
    headers,
    tools: [...EVERYDAY_TOOLS, ...TOOLS.map((name) => tool(name, "call", "stamp"))],
  });
  return {
    say: (content) => host.messages.push({ role: "user", content }),
    report: (id, content) => host.messages.push({ role: "tool", tool_call_id: id, content }),
    async send(reading) {
      const answer = await host.next([], reading);
      // The client takes an abort for the end of the stream.
      if (reading.signal.aborted) host.messages.pop();
      reading.signal.throwIfAborted();
      return answer;
    },
  };
};

const responses: Dialect = (address, headers) => {
  const input: OpenAI.Responses.ResponseInput = [];
  return {
    say: (content) => input.push({ role: "user", content }),
    report: (id, output) => input.push({ type: "function_call_output", call_id: id, output }),
    async send({ signal, onText }) {
      const client = new OpenAI({ baseURL: `${address.url}/v1`, apiKey: address.token, maxRetries: 0 });
      const tools = TOOLS.map((name) => ({ type: "function" as const, name, parameters: SCHEMA, strict: false }));
      const request = { model: "auto", instructions: INSTRUCTIONS, input, tools, store: false, stream: true as const };
      let [text, output] = ["", undefined as OpenAI.Responses.ResponseOutputItem[] | undefined];
      for await (const event of await client.responses.create(request, { headers, signal })) {
        if (event.type === "response.completed") output = event.response.output;
        if (event.type === "response.failed") throw new Error(event.response.error?.message);
        if (event.type !== "response.output_text.delta") continue;
        text += event.delta;
        await onText();
      }
      signal.throwIfAborted();
      if (!output) throw new Error("The stream ended early.");
      input.push(...(output as OpenAI.Responses.ResponseInput));
      const calls = output.filter((item) => item.type === "function_call");
      return {
        text,
        calls: calls.map((call) => ({ id: call.call_id, arguments: JSON.parse(call.arguments) as typeof SCHEMA })),
      };
    },
  };
};

const messages: Dialect = (address, headers) => {
  const history: Anthropic.MessageParam[] = [];
  /** The dialect has all that the user's side says between two replies in one message. */
  const add = (block: Anthropic.ContentBlockParam): void => {
    if (history.at(-1)?.role !== "user") history.push({ role: "user", content: [] });
    (history.at(-1)!.content as Anthropic.ContentBlockParam[]).push(block);
  };
  return {
    say: (text) => add({ type: "text", text }),
    report: (id, content) => add({ type: "tool_result", tool_use_id: id, content }),
    async send({ signal, onText }) {
      const client = new Anthropic({ baseURL: address.url, apiKey: address.token, authToken: null, maxRetries: 0 });
      const tools = TOOLS.map((name) => ({ name, input_schema: SCHEMA }));
      const request = { model: "auto", max_tokens: ROOM_FOR_A_FLOOD, system: INSTRUCTIONS, messages: history, tools };
      const stream = client.messages.stream(request, { headers, signal });
      for await (const event of stream) if (event.type === "content_block_delta") await onText();
      const { content } = await stream.finalMessage();
      signal.throwIfAborted();
      history.push({ role: "assistant", content });
      const calls = content.filter((block) => block.type === "tool_use");
      const text = content.map((block) => (block.type === "text" ? block.text : "")).join("");
      return { text, calls: calls.map(({ id, input }) => ({ id, arguments: input as Record<string, unknown> })) };
    },
  };
};

/** By route. */
export const DIALECTS = { "chat/completions": chat, responses, messages };
