import { serve } from "../../src/wire/runtime.ts";
import { CursorAgent, type CursorAgentOptions } from "../../src/index.ts";
import type { StandIn } from "../support/stand-in/stand-in.ts";

/** One transparent pixel. */
export const PNG = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg==",
  "base64",
);

export function agentOn(cli: StandIn, options: CursorAgentOptions = {}): CursorAgent {
  return new CursorAgent({ cwd: cli.workspace, env: cli.env, ...options });
}

/** An MCP server on loopback whose one tool, `lookup`, answers with the word that it is given. */
export async function lookupServer(): Promise<
  AsyncDisposable & { url: string; calls: { word: string; key: string | null }[] }
> {
  const calls: { word: string; key: string | null }[] = [];
  const respond = async (request: Request): Promise<Response> => {
    if (request.method !== "POST") return new Response(null, { status: 405 });
    type Call = { id?: number; method: string; params: { protocolVersion: string; arguments: { word: string } } };
    const { id, method, params } = (await request.json()) as Call;
    const reply = (result: object): Response => Response.json({ jsonrpc: "2.0", id, result });
    if (id === undefined) return new Response(null, { status: 202 });
    if (method === "tools/list") return reply({ tools: [{ name: "lookup", inputSchema: { type: "object" } }] });
    if (method === "initialize") {
      const serverInfo = { name: "words", version: "1" };
      return reply({ protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo });
    }
    calls.push({ word: params.arguments.word, key: request.headers.get("x-key") });
    return reply({ content: [{ type: "text", text: `found ${params.arguments.word}` }] });
  };
  const server = await serve(respond, { maxBodyBytes: 100_000 });
  return { url: `${server.origin}/`, calls, [Symbol.asyncDispose]: () => server.close() };
}
