import { client, type McpServer, ndJsonStream, type SessionUpdate } from "@agentclientprotocol/sdk";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js";
import {
  CallToolRequestSchema,
  CancelledNotificationSchema,
  ListToolsRequestSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { join } from "node:path";
import type { StandIn } from "../support/stand-in/contract.ts";

/** Starts `acp` and talks to it through the ACP SDK's client. */
export async function connect(
  cli: StandIn,
  { flags = [] as string[], env = {}, optionId = "allow-once", picker = true, subagents = false } = {},
) {
  const child = Bun.spawn([cli.path, ...flags, "acp"], {
    cwd: cli.workspace,
    env: { ...cli.env, ...env },
    stdin: "pipe",
  });
  const input = new WritableStream<Uint8Array>({ write: async (bytes) => void (await child.stdin.write(bytes)) });
  const updates: SessionUpdate[] = [];
  const asked: object[] = [];
  const { agent } = client({ name: "test" })
    .onNotification("session/update", ({ params }) => void updates.push(params.update))
    .onRequest("session/request_permission", ({ params, requestId }) => {
      asked.push({ requestId, ...params.toolCall });
      return { outcome: { outcome: "selected", optionId } };
    })
    .connect(ndJsonStream(input, child.stdout));
  const clientCapabilities = { _meta: { parameterizedModelPicker: picker, subagents } };
  await agent.request("initialize", { protocolVersion: 1, clientCapabilities });
  return {
    child,
    agent,
    updates,
    asked,
    open: (mcpServers: McpServer[] = []) => agent.request("session/new", { cwd: cli.workspace, mcpServers }),
    prompt: ({ sessionId }: { sessionId: string }, text: string) =>
      agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] }),
    chunks: () =>
      updates.flatMap((it) =>
        it.sessionUpdate === "agent_message_chunk" && it.content.type === "text" ? it.content.text : [],
      ),
  };
}

export async function run(cli: StandIn, argv: string[], { stdin = "", env = {} } = {}) {
  const options = {
    cwd: cli.workspace,
    env: { ...cli.env, ...env },
    stdin: Buffer.from(stdin),
    stderr: "pipe",
  } as const;
  const child = Bun.spawn([cli.path, ...argv], options);
  const [stdout, stderr, code] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  return { stdout, stderr, code };
}

export function configure(cli: StandIn, config: object) {
  return Bun.write(join(cli.home, ".cursor/cli-config.json"), JSON.stringify(config));
}

/** The MCP SDK's server on loopback, with the one tool "lookup". */
export async function mcpServer(answer: (args: Record<string, unknown>) => unknown) {
  const seen: string[] = [];
  const server = new Server({ name: "host", version: "1" }, { capabilities: { tools: {} }, instructions: "Be brief." });
  server.oninitialized = () => seen.push("greeted");
  server.setNotificationHandler(CancelledNotificationSchema, () => void seen.push("cancelled"));
  server.setRequestHandler(ListToolsRequestSchema, () => {
    seen.push("listed");
    return { tools: [{ name: "lookup", inputSchema: { type: "object" } }] };
  });
  server.setRequestHandler(CallToolRequestSchema, async ({ params }) => {
    seen.push("called");
    return { content: await answer(params.arguments ?? {}) };
  });
  const transport = new WebStandardStreamableHTTPServerTransport({ sessionIdGenerator: () => "only" });
  await server.connect(transport);
  const http = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: (request) => transport.handleRequest(request) });
  return {
    seen,
    entry: { type: "http" as const, name: "host", url: http.url.href, headers: [] },
    [Symbol.dispose]: () => void http.stop(true),
  };
}
