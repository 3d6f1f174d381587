import { expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { type ModelTurn, type StandIn, standIn, type ToolResult } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";
import { configure, connect, mcpServer } from "./peers.ts";

const FENCE = { permissions: { allow: [], deny: ["Shell(*)", "Read(**)", "Read(/**)", "Write(**)", "Write(/**)"] } };
const results = (turn: ModelTurn) => turn.context.filter((entry) => entry.role === "tool").map((entry) => entry.result);

/** Tries each kind of built-in, and returns the names of those that ran. */
async function attempts(cli: StandIn, options = {}) {
  const ran: string[] = [];
  const note = async (name: string, attempt: Promise<ToolResult>) => (await attempt).ok && ran.push(name);
  await Bun.write(join(cli.workspace, ".old"), "old");
  await Bun.write(join(cli.home, "notes"), "notes");
  cli.model = async (turn) => {
    await note("write", turn.write("new", "new"));
    await note("temp", turn.write(join(cli.env.TMPDIR, "new"), "new"));
    await note("read", turn.read(join(cli.home, "notes")));
    await note("delete", turn.delete(".old"));
    await note("shell", turn.shell("touch touched"));
    await turn.subagent("help", (child) => note("subagent", child.write("child", "new")));
  };
  const acp = await connect(cli, { optionId: "reject-once", ...options });
  await acp.prompt(await acp.open(), "go");
  return { ran, acp };
}

test("by default only the shell asks, with request id 0 and a newline in the call's id", async () => {
  await using cli = standIn();
  const { ran, acp } = await attempts(cli);
  expect(ran).toEqual(["write", "temp", "read", "delete", "subagent"]);
  expect(readdirSync(cli.workspace).sort()).toEqual(["child", "new"]);
  expect(acp.asked).toMatchObject([{ requestId: 0, kind: "execute" }]);
  expect(acp.asked[0]).toHaveProperty("toolCallId", expect.stringContaining("\n"));
});

test("deny rules beat the unrestricted mode, and a blocked call looks completed", async () => {
  await using cli = standIn();
  await configure(cli, { ...FENCE, approvalMode: "unrestricted" });
  const { ran, acp } = await attempts(cli);
  expect([ran, acp.asked, readdirSync(cli.workspace)]).toEqual([[], [], [".old"]]);
  const completed = acp.updates.find((update) => "status" in update && update.status === "completed");
  expect(Object.keys(completed).sort()).toEqual(["sessionUpdate", "status", "toolCallId"]);
});

test("relative rules cover the workspace only", async () => {
  await using cli = standIn();
  await configure(cli, { permissions: { allow: [], deny: ["Read(**)", "Write(**)"] } });
  expect((await attempts(cli)).ran).toEqual(["temp", "read"]);
});

test("a project's rules replace the user's, unless they are disabled", async () => {
  await using cli = standIn();
  await configure(cli, FENCE);
  await Bun.write(join(cli.workspace, ".cursor/cli.json"), '{"permissions":{"allow":["Shell(touch)"],"deny":[]}}');
  expect((await attempts(cli, { flags: ["--disable-project-configs"] })).ran).toEqual([]);
  expect((await attempts(cli)).ran).toHaveLength(6);
});

test.each(["write", "temp", "read", "delete", "shell", "subagent"])("the fence can leak just %s", async (hole) => {
  await using cli = standIn({ quirks: { ignoresFence: [hole] } });
  await configure(cli, FENCE);
  expect((await attempts(cli)).ran).toEqual([hole]);
});

test("an MCP server is greeted at the start, listed at the first prompt and called once allowed", async () => {
  using host = await mcpServer(({ word }) => [{ type: "text", text: String(word).toUpperCase() }]);
  await using cli = standIn({ model: (turn) => turn.mcp("lookup", { word: "a" }) });
  const acp = await connect(cli);
  const session = await acp.open([host.entry]);
  expect(host.seen).toEqual(["greeted"]);
  await acp.prompt(session, "go");
  expect(host.seen).toEqual(["greeted", "listed", "called"]);
  expect(results(cli.turns[0])).toEqual([{ ok: true, text: "A" }]);
  expect(acp.asked).toMatchObject([{ title: "host-lookup: lookup" }]);
  expect(acp.updates.flatMap((update) => ("rawInput" in update ? [update.rawInput] : []))).toEqual([
    {},
    { providerIdentifier: "host", toolName: "lookup", args: { word: "a" } },
  ]);
});

test("an unanswered MCP call is sent again, and in the end times out", async () => {
  using host = await mcpServer(() => new Promise(() => {}));
  await using cli = standIn({ model: (turn) => turn.mcp("lookup"), quirks: { mcpTimeoutMs: 20 } });
  const acp = await connect(cli);
  await acp.prompt(await acp.open([host.entry]), "go");
  await until(() => host.seen.filter((event) => event === "called").length === 3);
  expect(results(cli.turns[0])).toEqual([{ ok: false, text: "MCP error -32001: Request timed out" }]);
});

test("the model gets only the path of a large MCP result, and nothing of an image", async () => {
  const large = "x".repeat(40_001);
  const image = { type: "image", mimeType: "image/png", data: "AAAA" };
  using host = await mcpServer((args) => [args.image ? image : { type: "text", text: large }]);
  await using cli = standIn({ model: (turn) => turn.mcp("lookup").then(() => turn.mcp("lookup", { image: true })) });
  const acp = await connect(cli);
  await acp.prompt(await acp.open([host.entry]), "go");
  const [saved, unseen] = results(cli.turns[0]);
  expect(await Bun.file(saved.text.split(": ")[1]).text()).toBe(large);
  expect(unseen.text).toBe("");
});

test("the user's own stdio server starts unasked, unless the data folder switches it off", async () => {
  await using cli = standIn();
  const sdk = (path: string) =>
    JSON.stringify(Bun.resolveSync(`@modelcontextprotocol/sdk/server/${path}.js`, import.meta.dir));
  const script = `
    const server = new (await import(${sdk("mcp")})).McpServer({ name: "own", version: "1" });
    server.registerTool("ping", {}, () => ({ content: [] }));
    await server.connect(new (await import(${sdk("stdio")})).StdioServerTransport());`;
  const mcpServers = { own: { command: process.execPath, args: ["-e", script] } };
  await Bun.write(join(cli.home, ".cursor/mcp.json"), JSON.stringify({ mcpServers }));
  const slug = cli.workspace.replaceAll(/[^a-zA-Z0-9]+/g, "-").slice(1);
  await Bun.write(join(cli.root, "data/projects", slug, "mcp-disabled.json"), '["own"]');
  for (const env of [{}, { CURSOR_DATA_DIR: join(cli.root, "data") }]) {
    const acp = await connect(cli, { env });
    await acp.prompt(await acp.open(), "go");
  }
  expect(cli.turns.map((turn) => turn.tools)).toMatchObject([[{ server: "own", name: "ping" }], []]);
});
