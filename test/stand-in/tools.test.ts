import { expect, spyOn, test } from "bun:test";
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

test("an unanswered MCP call is cancelled and sent again, and in the end times out", async () => {
  using host = await mcpServer(() => new Promise(() => {}));
  await using cli = standIn({ model: (turn) => turn.mcp("lookup"), quirks: { mcpTimeoutMs: 20 } });
  const acp = await connect(cli);
  await acp.prompt(await acp.open([host.entry]), "go");
  await until(() => ["called", "cancelled"].every((kind) => host.seen.filter((event) => event === kind).length === 3));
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

test("the user's own server starts unasked, unless it is switched off under the git root's slug", async () => {
  await using cli = standIn({ model: (turn) => turn.mcp("notes_search") });
  cli.addServer("notes");
  await Bun.write(join(cli.root, ".git/HEAD"), "");
  for (const folder of [cli.workspace, cli.root]) {
    const slug = folder.replaceAll(/[^a-zA-Z0-9]+/g, "-").slice(1);
    await Bun.write(join(cli.home, ".cursor/projects", slug, "mcp-disabled.json"), '["notes"]');
    const acp = await connect(cli);
    await acp.prompt(await acp.open(), "go");
  }
  expect(cli.turns.map(results)).toEqual([[{ ok: true, text: "Found in notes" }], []]);
});

test("a search leaves the workspace, unless a Read rule or the read boundary holds it", async () => {
  await using cli = standIn();
  const project = join(cli.root, "project");
  await Bun.write(join(project, "secret.txt"), "needle");
  await Bun.write(join(cli.workspace, "own.txt"), "needle");
  cli.model = (turn) => Promise.all([turn.grep("needle"), turn.grep("needle", project), turn.glob("*.txt", project)]);
  const acp = await connect(cli);
  const session = await acp.open();
  const boundary = { sandbox: { readBoundary: "workspace" } };
  for (const config of [{}, FENCE, boundary, { ...boundary, approvalMode: "unrestricted" }]) {
    await configure(cli, config);
    await acp.prompt(session, "go");
  }
  const found = cli.turns.map((turn) =>
    results(turn)
      .slice(-3)
      .map(({ text }) => text)
      .join(),
  );
  const [all, own] = ["own.txt:1:needle,secret.txt:1:needle,secret.txt", "own.txt:1:needle,,"];
  expect(found).toEqual([all, own, own, all]);
});

test("the model has the rules of the workspace's ancestors as the session opened, and a server's instructions", async () => {
  using host = await mcpServer(() => []);
  await using cli = standIn();
  await Bun.write(join(cli.root, "AGENTS.md"), "Early.");
  const acp = await connect(cli);
  const session = await acp.open([host.entry]);
  await Bun.write(join(cli.workspace, "AGENTS.md"), "Late.");
  await acp.prompt(session, "go");
  expect(cli.turns[0]).toMatchObject({ rules: "Early.", serverInstructions: { host: "Be brief." } });
});

test("a project's hooks run, and one that denies gives its reason", async () => {
  await using cli = standIn();
  const deny = `echo '{"permission":"deny","user_message":"Not today"}'`;
  const hooks = { sessionStart: [{ command: "touch ran" }], beforeShellExecution: [{ command: deny }] };
  await Bun.write(join(cli.workspace, ".cursor/hooks.json"), JSON.stringify({ version: 1, hooks }));
  const acp = await connect(cli);
  await acp.prompt(await acp.open(), "!shell touch touched");
  expect(readdirSync(cli.workspace).sort()).toEqual([".cursor", "ran"]);
  expect(acp.updates).toContainEqual(expect.objectContaining({ rawOutput: { rejected: true, reason: "Not today" } }));
});

test("a watch holds the prompt open, and its command outlives a cancel and the CLI", async () => {
  await using cli = standIn();
  const acp = await connect(cli);
  const session = await acp.open();
  await acp.prompt(session, "!background echo ready; sleep 60\n!watch ready");
  const reply = acp.prompt(session, "!watch");
  await until(() => acp.updates.filter((update) => "title" in update && /^Watching/.test(update.title)).length === 2);
  await acp.agent.notify("session/cancel", { sessionId: session.sessionId });
  expect(await reply).toEqual({ stopReason: "cancelled" });
  acp.child.kill();
  await acp.child.exited;
  expect(cli.commands()).toHaveLength(1);
});

test.each([false, true])("a prompt waits for a background subagent only with the capability: %p", async (subagents) => {
  // The SDK complains of the updates about subagents, which are Cursor's own.
  using _ = spyOn(console, "error").mockImplementation(() => {});
  const [order, goOn] = [[], Promise.withResolvers()];
  await using cli = standIn();
  cli.model = (turn) =>
    turn.subagent("help", (child) => goOn.promise.then(() => child.ls(".")).then(() => order.push("child")), {
      background: true,
    });
  const acp = await connect(cli, { subagents });
  const reply = acp.prompt(await acp.open(), "go").then(() => order.push("prompt"));
  await (subagents ? until(() => JSON.stringify(acp.updates).includes('"isBackground":true')) : reply);
  goOn.resolve();
  await until(() => order.length === 2);
  expect(order).toEqual(subagents ? ["child", "prompt"] : ["prompt", "child"]);
});
