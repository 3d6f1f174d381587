/** A client that does next to nothing while the clock runs: it encodes before, and parses after. */
import assert from "node:assert/strict";
import { INSTRUCTIONS, TOOLS } from "./workload.ts";

export interface Server {
  baseURL: string;
  token?: string;
  /** The workspace, unless it is the server's own. */
  directory?: string;
  /** A wait between encoding a large request and sending it, in which this process collects its garbage. */
  pauseMs?: number;
}

export interface WireCall {
  id: string;
  type: "function";
  function: { name: string; arguments: string };
}

export type WireMessage =
  | { role: "user"; content: string }
  | { role: "assistant"; content: string; tool_calls?: WireCall[] }
  | { role: "tool"; tool_call_id: string; content: string };

export interface Streamed {
  text: string;
  calls: WireCall[];
  firstTextMs: number;
  totalMs: number;
}

interface Chunk {
  choices: [{ delta: { content?: string; tool_calls?: WireCall[] } }];
}

const TEXT = /"content":"[^"]/;

export function bodyOf(messages: readonly WireMessage[], model = "auto"): string {
  const tools = TOOLS.map((tool) => ({ type: "function", function: tool }));
  const system = { role: "system", content: INSTRUCTIONS };
  return JSON.stringify({ model, stream: true, tools, messages: [system, ...messages] });
}

export async function post(server: Server, json: string): Promise<Streamed> {
  const { stream, ...times } = await postTo("chat/completions", server, json);
  return { ...parseStream(stream), ...times };
}

/** `firstTextMs` is known for the chat route only. */
export async function postTo(route: string, { baseURL, token, directory, pauseMs }: Server, json: string) {
  const place = directory && { "x-opencode-directory": encodeURIComponent(directory) };
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json", ...place };
  const body = Buffer.from(json);
  const pieces: Uint8Array[] = [];
  let firstTextMs = 0;
  if (pauseMs) await Bun.sleep(pauseMs);
  const began = performance.now();
  const response = await fetch(`${baseURL}/${route}`, { method: "POST", headers, body, proxy: false });
  for await (const piece of response.body as AsyncIterable<Uint8Array>) {
    pieces.push(piece);
    if (!firstTextMs && TEXT.test(Buffer.from(piece).toString())) firstTextMs = performance.now() - began;
  }
  const totalMs = performance.now() - began;
  return { stream: Buffer.concat(pieces).toString(), firstTextMs, totalMs };
}

export function eventsIn(stream: string): string[] {
  return stream.match(/(?<=^data: ).*/gm) ?? [];
}

/** A host's side of one conversation. */
export class Chat {
  constructor(
    private readonly server: Server,
    readonly messages: WireMessage[] = [],
    private readonly model?: string,
  ) {}

  /** Runs tools until the model has answered, and gives the last reply. */
  async ask(content: string, runTool: (path: string) => string = assert.fail): Promise<Streamed> {
    this.messages.push({ role: "user", content });
    for (;;) {
      const reply = await post(this.server, bodyOf(this.messages, this.model));
      const { text, calls } = reply;
      this.messages.push({ role: "assistant", content: text, tool_calls: calls.length > 0 ? calls : undefined });
      if (calls.length === 0) return reply;
      for (const call of calls) {
        const { path } = JSON.parse(call.function.arguments) as { path: string };
        this.messages.push({ role: "tool", tool_call_id: call.id, content: runTool(path) });
      }
    }
  }
}

function parseStream(stream: string): Pick<Streamed, "text" | "calls"> {
  const events = eventsIn(stream);
  assert.ok(events.pop() === "[DONE]", `The reply did not end well: ${stream.slice(-500)}`);
  const deltas = events.map((event) => (JSON.parse(event) as Chunk).choices[0].delta);
  return {
    text: deltas.map(({ content }) => content ?? "").join(""),
    calls: deltas.flatMap(({ tool_calls }) => tool_calls ?? []),
  };
}
