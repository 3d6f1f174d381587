import * as stateless from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { McpEndpoint } from "../../src/engine/mcp-server.ts";
import { rig } from "../support/rig.ts";
import { RECORDINGS } from "../support/shared-material.ts";
import { until } from "../support/waiting.ts";

const SCHEMA = { type: "object", properties: { mode: { enum: ["a", "b"] } }, required: ["mode"] };

async function served(...names) {
  const endpoint = new McpEndpoint(names.map((name) => ({ name, description: `About ${name}`, parameters: SCHEMA })));
  endpoint.taker = { take: async (name, input) => ({ text: `${name} ${JSON.stringify(input)}` }) };
  return { endpoint, entry: await endpoint.listen(), [Symbol.asyncDispose]: () => endpoint.close() };
}

async function connect(url, headers) {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }));
  return Object.assign(client, { [Symbol.asyncDispose]: () => client.close() });
}

function post({ entry }, message, headers) {
  return fetch(entry.url, {
    method: "POST",
    headers: { ...entry.headers, ...headers },
    body: JSON.stringify({ jsonrpc: "2.0", ...message }),
  });
}

function connectAsCursor({ cli }) {
  const [{ url, headers }] = cli.received.find(({ message }) => message.method === "session/new").message.params
    .mcpServers;
  return connect(url, Object.fromEntries(headers.map(({ name, value }) => [name, value])));
}

test("the MCP SDK's client lists the tools and calls one", async () => {
  await using mcp = await served("task");
  await using client = await connect(mcp.entry.url, mcp.entry.headers);

  expect(await client.ping()).toEqual({});
  expect((await client.listTools()).tools).toEqual([{ name: "task", description: "About task", inputSchema: SCHEMA }]);
  expect(await client.callTool({ name: "task", arguments: { mode: "a" } })).toEqual({
    content: [{ type: "text", text: 'task {"mode":"a"}' }],
    isError: false,
  });
});

test.each([[{ pin: "2026-07-28" }], ["auto"]])("so does a client of the stateless revision (%j)", async (mode) => {
  await using mcp = await served("task");
  const client = new stateless.Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
  await client.connect(
    new stateless.StreamableHTTPClientTransport(new URL(mcp.entry.url), {
      requestInit: { headers: mcp.entry.headers },
    }),
  );
  await mcp.endpoint.greeted;

  expect([client.getNegotiatedProtocolVersion(), client.getServerVersion().name]).toEqual(["2026-07-28", "cursorx"]);
  expect(client.getInstructions()).toContain("one at a time");
  expect((await client.listTools()).tools).toEqual([{ name: "task", description: "About task", inputSchema: SCHEMA }]);
  expect((await client.callTool({ name: "task", arguments: { mode: "a" } })).content).toEqual([
    { type: "text", text: 'task {"mode":"a"}' },
  ]);
  await client.close();
});

test("a stateless client keeps a tool that was marked for headers, and its hang-up gives up the call", async () => {
  await using mcp = await served("task");
  const properties = { size: { type: "number", "x-mcp-header": "Size" } };
  mcp.endpoint.tools = [{ name: "größe", description: "", parameters: { type: "object", properties } }];
  const [abort, givenUp] = [new AbortController(), Promise.withResolvers()];
  mcp.endpoint.taker = {
    take: (name, _input, signal) =>
      new Promise(() => {
        signal.onabort = () => givenUp.resolve(name);
        abort.abort();
      }),
  };
  const client = new stateless.Client({ name: "test", version: "1" }, { versionNegotiation: { mode: "auto" } });
  const requestInit = { headers: mcp.entry.headers };
  await client.connect(new stateless.StreamableHTTPClientTransport(new URL(mcp.entry.url), { requestInit }));

  const [{ name }] = (await client.listTools()).tools;
  await client.callTool({ name, arguments: { size: 1 } }, { signal: abort.signal }).catch(() => {});

  expect(await givenUp.promise).toBe("größe");
  await client.close();
});

const claiming = (revision) => ({ _meta: { "io.modelcontextprotocol/protocolVersion": revision } });
const STATELESS = { "mcp-protocol-version": "2026-07-28" };

test.each([
  ["an unknown revision", { "mcp-protocol-version": "1999-01-01" }, "tools/list", {}, 400, -32022],
  ["a revision that only the body names", {}, "tools/list", claiming("2026-07-28"), 400, -32020],
  [
    "a header for another method",
    { ...STATELESS, "mcp-method": "ping" },
    "tools/list",
    claiming("2026-07-28"),
    400,
    -32020,
  ],
  ["a header for another tool", { ...STATELESS, "mcp-name": "other" }, "tools/call", { name: "task" }, 400, -32020],
  ["an unknown method", STATELESS, "prompts/list", claiming("2026-07-28"), 404, -32601],
  ["an unknown method in an older revision", {}, "prompts/list", {}, 200, -32601],
])("%s is refused", async (_name, headers, method, params, status, code) => {
  await using mcp = await served("task");

  const response = await post(mcp, { id: 1, method, params }, headers);

  expect([response.status, await response.json()]).toMatchObject([status, { id: 1, error: { code } }]);
});

test("a cancel gives up the call that it names, and no other", async () => {
  await using mcp = await served("task");
  const signals = [];
  mcp.endpoint.taker = { take: (_name, { id }, givenUp) => new Promise(() => (signals[id] = givenUp)) };
  for (const id of [0, 1])
    post(mcp, { id, method: "tools/call", params: { name: "task", arguments: { id } } }).catch(() => {});
  await until(() => signals[0] && signals[1]);

  for (const requestId of [7, "0", undefined, 1])
    await post(mcp, { method: "notifications/cancelled", params: { requestId } });

  expect(signals.map(({ aborted }) => aborted)).toEqual([false, true]);
});

test("a tool whose name MCP does not allow is listed under another, and called by that", async () => {
  const names = ["read", "read", "my tool/ü", "my tool/ö", "", "x".repeat(200)];
  await using mcp = await served(...names);
  await using client = await connect(mcp.entry.url, mcp.entry.headers);

  const listed = (await client.listTools()).tools.map(({ name }) => name);
  const results = await Promise.all(listed.map((name) => client.callTool({ name })));

  expect(listed.filter((name) => !/^[\w-]{1,64}$/.test(name))).toEqual([]);
  expect(results.map(({ content }) => content[0].text)).toEqual(names.slice(1).map((name) => `${name} {}`));
});

test.skipIf(!RECORDINGS)("what the real CLI was recorded sending an MCP server is answered", async () => {
  await using mcp = await served("get_board");
  const recording = Bun.file(`${RECORDINGS}/acp/Metalzoid__escouade/mcp-allow-always-server.jsonl`);
  const answers = [];

  for (const { method, body } of Bun.JSONL.parse(await recording.text())) {
    const response = await fetch(mcp.entry.url, { method, headers: mcp.entry.headers, body: body || undefined });
    answers.push(response.status === 200 ? (await response.json()).result : response.status);
  }

  expect(answers).toMatchObject([
    { protocolVersion: "2025-11-25", capabilities: { tools: {} } },
    202,
    405,
    { tools: [{ name: "get_board" }] },
    { content: [{ text: "get_board {}" }] },
  ]);
});

test.each([
  [{}, {}],
  [{ type: ["object", "null"] }, {}],
  [{ properties: null, required: null }, {}],
  [{ properties: [], required: true }, {}],
  [{ $schema: 7, required: ["a", 1, null, "a"] }, { required: ["a"] }],
  [{ properties: { any: true, none: false } }, { properties: { any: {}, none: { not: {} } } }],
])("the schema %j does not cost an MCP client the whole list", async (parameters, listed) => {
  await using mcp = await served();
  mcp.endpoint.tools = [{ name: "now", description: "", parameters }];
  await using client = await connect(mcp.entry.url, mcp.entry.headers);

  expect((await client.listTools()).tools[0].inputSchema).toEqual({ type: "object", ...listed });
});

test.each([
  ["bash", ["shell"], "shell {}"],
  ["shell", ["bash"], "bash {}"],
  ["shell", ["bash", "shell"], "shell {}"],
  ["mcp__tiny__echo", ["tiny_echo"], "tiny_echo {}"],
  ["mcp__tiny__echo", ["tiny_echo", "mcp__tiny__echo"], "mcp__tiny__echo {}"],
  ["rm", ["read", "edit"], 'There is no tool "rm". The tools are: read, edit.'],
])("a call of %s among %j gives %s", async (name, names, text) => {
  await using mcp = await served(...names);
  await using client = await connect(mcp.entry.url, mcp.entry.headers);

  expect((await client.callTool({ name })).content).toEqual([{ type: "text", text }]);
});

test("a secret opens its own endpoint only, and only while that lasts", async () => {
  await using mcp = await served("mine");
  const { url, headers } = mcp.entry;
  await using other = await served();
  const refusal = (sent) => connect(url, sent).catch((error) => error.code);

  expect(await refusal(other.entry.headers)).toBe(403);
  expect(await refusal({})).toBe(403);
  expect(await refusal({ Authorization: "Bearer guess" })).toBe(403);
  expect(await refusal({ ...headers, Origin: "https://example.com" })).toBe(403);
  await mcp.endpoint.close();
  expect(await refusal(headers)).toBe("ECONNREFUSED");
});

test("a call by the SDK's client, with the secret that Cursor was given, reaches the host", async () => {
  await using proxy = await rig({ model: (turn) => turn.stall() });
  const chat = proxy.chat();
  const asking = chat.ask("Go");
  await until(() => proxy.cli.turns.length);
  await using client = await connectAsCursor(proxy);

  const calling = client.callTool({ name: "read", arguments: { path: "a" } });
  chat.report((await asking).calls, (call) => `Content of ${call.arguments.path}`).catch(() => {});

  expect((await calling).content).toEqual([{ type: "text", text: "Content of a" }]);
});

test("a call of a cancelled turn that arrives during the next one never reaches the host", async () => {
  const rawInput = { providerIdentifier: "cursorx", toolName: "bash", args: {} };
  const update = { sessionUpdate: "tool_call", toolCallId: "late", title: "MCP: tool", kind: "other", rawInput };
  await using proxy = await rig({
    async model(turn) {
      const announcement = { jsonrpc: "2.0", method: "session/update", params: { sessionId: turn.sessionId, update } };
      await turn.raw(`${JSON.stringify(announcement)}\n`);
      await turn.say("Calling.");
      await turn.stall();
    },
  });
  const [chat, abort] = [proxy.chat(), new AbortController()];
  await chat.ask("One", { signal: abort.signal, onText: () => abort.abort() });
  await using straggler = await connectAsCursor(proxy);

  proxy.cli.model = (turn) =>
    Promise.race([straggler.callTool({ name: "bash" }).catch(() => turn.say("Refused.")), turn.stall()]);

  expect(await chat.ask("Two")).toMatchObject({ text: "Refused.", calls: [] });
});

test("whatever is posted gets a JSON-RPC answer or a refusal", async () => {
  await using mcp = await served("task");
  const method = fc.constantFrom("initialize", "tools/list", "tools/call", "notifications/cancelled", "constructor");
  const params = fc.oneof(fc.jsonValue(), fc.record({ name: fc.constantFrom("task", 7), arguments: fc.jsonValue() }));
  const message = fc.record({ id: fc.oneof(fc.nat(), fc.jsonValue()), method, params }, { requiredKeys: [] });
  const bodies = fc.oneof(fc.uint8Array(), fc.json(), {
    arbitrary: message.map((value) => JSON.stringify(value)),
    weight: 4,
  });

  const property = fc.asyncProperty(bodies, async (body) => {
    const response = await fetch(mcp.entry.url, { method: "POST", headers: mcp.entry.headers, body });
    expect(response.status).toBeOneOf([200, 202, 400]);
    if (response.status === 202) return;
    const { jsonrpc, result, error } = await response.json();
    expect([jsonrpc, Boolean(result) !== Boolean(error)]).toEqual(["2.0", true]);
  });
  await fc.assert(property, { seed: 13, numRuns: 500 });
});
