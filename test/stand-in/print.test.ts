import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { type StandIn, standIn } from "../support/stand-in/stand-in.ts";
import { configure, mcpServer, run } from "./peers.ts";

interface PrintEvent {
  type: string;
  subtype?: string;
  session_id: string;
  result?: string;
  message: { content: [{ text: string }] };
}

async function print(cli: StandIn, stdin: string, ...flags: string[]) {
  const { stdout } = await run(cli, ["--print", "--trust", "--output-format", "stream-json", ...flags], { stdin });
  return Bun.JSONL.parse(stdout) as PrintEvent[];
}

test("partial output sends each segment twice, and a command is rejected unasked", async () => {
  await using cli = standIn();
  cli.model = async (turn) => {
    await turn.say("ha", "ha");
    await turn.shell("touch file");
    await turn.say("done");
  };
  const events = await print(cli, "go", "--stream-partial-output");
  const said = events.filter((event) => event.type === "assistant");
  expect(said.map((it) => [it.message.content[0].text, "timestamp_ms" in it, "model_call_id" in it])).toEqual([
    ["ha", true, false],
    ["ha", true, false],
    ["haha", true, true],
    ["done", true, false],
    ["done", false, false],
  ]);
  expect(events.find((event) => event.subtype === "completed")).toHaveProperty(
    "tool_call.shellToolCall.result.rejected",
  );
  expect(events.at(-1)).toMatchObject({ type: "result", result: "hahadone" });
});

test("init names the model in its own way, a large read has no content, and background work is waited for", async () => {
  await using cli = standIn();
  await Bun.write(join(cli.workspace, "large"), "x".repeat(20_000));
  const flags = ["--model", "grok-4.7-xhigh", "--force", "--background-shell-timeout", "0"];
  const events = await print(cli, "!read large\n!background sleep 60", ...flags);
  expect(events[0]).toHaveProperty("model", "Grok 4.7 256K Extra High");
  const read = events.find((event) => event.subtype === "completed");
  expect(read).toHaveProperty("tool_call.readToolCall.result.success.contentBlobId");
  expect(events.at(-2)).toMatchObject({ subtype: "background_shell_timeout", aborted_count: 1 });
});

test("--resume continues a chat, and silently starts an unknown one", async () => {
  await using cli = standIn();
  const { session_id } = (await print(cli, "one"))[0]!;
  expect((await print(cli, "two", "--resume", session_id)).at(-1).result).toEndWith("Earlier you said: one");
  const unknown = await print(cli, "three", "--resume", "unknown");
  expect(unknown.at(-1)).toMatchObject({ session_id: "unknown", result: "You said: three" });
});

test("--allowed-tools removes the built-ins and leaves a plugin's tools", async () => {
  using host = await mcpServer(() => [{ type: "text", text: "found" }]);
  await using cli = standIn();
  const plugin = join(cli.root, "bridge");
  await Bun.write(join(plugin, "mcp.json"), JSON.stringify({ mcpServers: { host: { url: host.entry.url } } }));
  await configure(cli, { permissions: { allow: ["Mcp(plugin-bridge-host:*)"], deny: [] } });
  const flags = ["--plugin-dir", plugin, "--allowed-tools", "mcp_tool_call,get_mcp_tools_tool_call"];
  const events = await print(cli, "!write file text\n!mcp lookup", ...flags);
  expect(events.at(-1).result).toBe("write failed: Tool not found: write\nmcp gave: found\n");
  expect(existsSync(join(cli.workspace, "file"))).toBe(false);
});

test.each([
  [{}, [], "Workspace Trust Required"],
  [{}, ["--trust", "--model", "claude-sonnet-4-6"], "Cannot use this model"],
  [{}, ["--trust", "--allowed-tools", "shell"], "Invalid --allowed-tools"],
  [{}, ["--trust", "!fail RetriableError: Connection stalled"], "Connection stalled"],
  [{ unknownFlags: ["--image"] }, ["--image", "a.png"], "unknown option '--image'"],
  [{ signedOut: true }, ["--trust"], "Authentication required"],
])("with %j, %j fails on stderr", async (quirks, argv, complaint) => {
  await using cli = standIn({ quirks });
  const outcome = await run(cli, ["--print", ...argv], { stdin: "hi" });
  expect(outcome).toMatchObject({ code: 1, stdout: "" });
  expect(outcome.stderr).toContain(complaint);
});

test("logout and login change what status and models say", async () => {
  await using cli = standIn();
  await run(cli, ["logout"]);
  expect(JSON.parse((await run(cli, ["status", "--format", "json"])).stdout)).toHaveProperty("isAuthenticated", false);
  expect((await run(cli, ["models"])).code).toBe(1);
  await run(cli, ["login"]);
  expect((await run(cli, ["models"])).stdout).toContain("\ngpt-5.3-codex-xhigh-fast - Codex 5.3 Extra High Fast\n");
});

test("the checked-in executable answers with no test behind it", async () => {
  await using cli = standIn();
  const byHand = { ...cli, path: join(import.meta.dir, "../support/stand-in/cursor-agent") };
  expect((await run(byHand, ["--version"])).stdout).toMatch(/^\d{4}\.\d\d\.\d\d-[0-9a-f]{7}\n$/);
  const { stdout } = await run(byHand, ["-p", "--trust"], { stdin: "!write a one\n!edit a one two\n!read a" });
  expect(stdout).toContain("read gave: two");
  expect(cli.processes).toEqual([]);
});
