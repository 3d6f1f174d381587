import OpenAI from "openai";
import type { ChatCompletionMessageParam, ChatCompletionTool } from "openai/resources/chat/completions";

export type WireMessage = ChatCompletionMessageParam;

export interface Call {
  id: string;
  name: string;
  arguments: Record<string, unknown>;
}

export interface Answer {
  text: string;
  reasoning: string;
  calls: Call[];
  model: string;
  promptTokens: number;
}

export interface ChatSetup {
  model: string;
  instructions: string;
  tools: ChatCompletionTool[];
  headers: Record<string, string>;
  messages: WireMessage[];
  toolChoice: "none" | undefined;
}

export interface SendOptions {
  signal?: AbortSignal;
  /** The stream is not read until a promise from this has settled. */
  onText?: (text: string) => unknown;
}

export function tool(name: string, ...fields: string[]): ChatCompletionTool {
  const properties = Object.fromEntries(fields.map((field) => [field, { type: "string" }]));
  const parameters = { type: "object", properties, required: fields };
  return { type: "function", function: { name, description: `The host's ${name} tool`, parameters } };
}

export const EVERYDAY_TOOLS = [tool("read", "path"), tool("edit", "path", "old", "new"), tool("bash", "command")];

/** A host's side of one conversation, over the `openai` client. Tests may change any field between requests. */
export class Chat implements ChatSetup {
  model = "auto";
  instructions = "Be brief.";
  tools = EVERYDAY_TOOLS;
  headers: Record<string, string> = {};
  messages: WireMessage[] = [];
  toolChoice: "none" | undefined;

  constructor(
    private readonly proxy: { url: string; token: string },
    setup: Partial<ChatSetup> = {},
  ) {
    Object.assign(this, setup);
  }

  ask(text: string, options?: SendOptions): Promise<Answer> {
    return this.next([{ role: "user", content: text }], options);
  }

  /** Sends each call's result, and then any `extra` messages. */
  report(calls: Call[], resultOf: (call: Call) => string, ...extra: WireMessage[]): Promise<Answer> {
    const results = calls.map((call): WireMessage => ({
      role: "tool",
      tool_call_id: call.id,
      content: resultOf(call),
    }));
    return this.next([...results, ...extra]);
  }

  /** Asks, and runs tools until the model has answered. */
  async work(text: string, run: (call: Call) => string): Promise<Answer> {
    let answer = await this.ask(text);
    while (answer.calls.length > 0) answer = await this.report(answer.calls, run);
    return answer;
  }

  /** Adds the messages, and then the reply to them, to the history. */
  async next(messages: WireMessage[], options?: SendOptions): Promise<Answer> {
    this.messages.push(...messages);
    const answer = await this.send(options);
    this.messages.push(assistantMessage(answer));
    return answer;
  }

  /** Sends the history as it is, and leaves it so. */
  async send({ signal, onText }: SendOptions = {}): Promise<Answer> {
    const client = new OpenAI({ baseURL: `${this.proxy.url}/v1`, apiKey: this.proxy.token, maxRetries: 0 });
    const stream = await client.chat.completions.create(
      {
        model: this.model,
        messages: [{ role: "system", content: this.instructions }, ...this.messages],
        tools: this.tools.length > 0 ? this.tools : undefined,
        tool_choice: this.toolChoice,
        stream: true,
        stream_options: { include_usage: true },
      },
      { headers: this.headers, signal },
    );
    const answer: Answer = { text: "", reasoning: "", calls: [], model: "", promptTokens: 0 };
    for await (const { choices, model, usage } of stream) {
      const delta = choices[0]?.delta ?? {};
      answer.model = model;
      answer.promptTokens = usage?.prompt_tokens ?? answer.promptTokens;
      answer.text += delta.content ?? "";
      if ("reasoning_content" in delta) answer.reasoning += String(delta.reasoning_content);
      for (const { id = "", function: { name = "", arguments: json = "" } = {} } of delta.tool_calls ?? []) {
        answer.calls.push({ id, name, arguments: JSON.parse(json) as Call["arguments"] });
      }
      if (delta.content) await onText?.(delta.content);
    }
    return answer;
  }
}

function assistantMessage({ text, calls }: Answer): WireMessage {
  const toolCalls = calls.map(({ id, name, arguments: input }) => ({
    id,
    type: "function" as const,
    function: { name, arguments: JSON.stringify(input) },
  }));
  return { role: "assistant", content: text, tool_calls: calls.length > 0 ? toolCalls : undefined };
}
