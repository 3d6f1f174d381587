import { expect, test } from "bun:test";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";
import { connect, mcpServer, run } from "./peers.ts";

test.each([
  ["entirely", []],
  ["tools", ["greeted"]],
])("ignoresMcp: %s leaves the model without tools", async (ignoresMcp, seen) => {
  using host = await mcpServer(() => []);
  await using cli = standIn({ quirks: { ignoresMcp } });
  const acp = await connect(cli);
  await acp.prompt(await acp.open([host.entry]), "!mcp lookup");
  expect([host.seen, cli.turns[0].tools]).toEqual([seen, []]);
});

test("ignoresModelChoice accepts a model and keeps the old one", async () => {
  await using cli = standIn({ quirks: { ignoresModelChoice: true } });
  const acp = await connect(cli);
  const { sessionId } = await acp.open();
  const reply = await acp.agent.request("session/set_config_option", {
    sessionId,
    configId: "model",
    value: "gpt-5.5",
  });
  expect(reply.configOptions[1].currentValue).toBe("default");
});

test("presetModels ignores the picker and has no model list", async () => {
  await using cli = standIn({ quirks: { presetModels: true } });
  const acp = await connect(cli);
  expect((await acp.open()).configOptions[1].currentValue).toBe("default[]");
  await expect(acp.agent.request("cursor/list_available_models", {})).rejects.toMatchObject({ code: -32601 });
});

test("a changed quirk applies to later processes", async () => {
  await using cli = standIn();
  const first = await connect(cli);
  const { sessionId } = await first.open();
  await first.prompt({ sessionId }, "one");
  cli.quirks.losesSessions = true;
  const load = (acp: typeof first) =>
    acp.agent.request("session/load", { sessionId, cwd: cli.workspace, mcpServers: [] });
  await expect(load(await connect(cli))).rejects.toMatchObject({ code: -32602 });
  expect(await load(first)).toHaveProperty("modes");
});

test("a stubborn build carries on through a cancel and a SIGTERM, and answers in one piece", async () => {
  const goOn = Promise.withResolvers();
  await using cli = standIn({ quirks: { ignoresCancel: true, ignoresSigterm: true, noStreaming: true } });
  cli.model = (turn) => goOn.promise.then(() => turn.say("a", "b"));
  const acp = await connect(cli);
  const { sessionId } = await acp.open();
  const reply = acp.prompt({ sessionId }, "go");
  await acp.agent.notify("session/cancel", { sessionId });
  await until(() => cli.received.at(-1).message.method === "session/cancel");
  acp.child.kill();
  goOn.resolve();
  expect([await reply, acp.chunks()]).toEqual([{ stopReason: "end_turn" }, ["ab"]]);
});

test("hangsOn leaves one method unanswered", async () => {
  await using cli = standIn({ quirks: { hangsOn: "session/new" } });
  const acp = await connect(cli);
  const opened = acp.open().catch(() => "never");
  await acp.agent.request("session/list", {});
  await cli.kill();
  expect(await opened).toBe("never");
});

test("a build without ACP takes the word for a prompt", async () => {
  await using cli = standIn({ quirks: { noAcp: true } });
  expect((await run(cli, ["acp"])).stderr).toContain("Workspace Trust Required");
  expect((await run(cli, ["--trust", "acp"])).stdout).toBe("You said: acp\n");
});

test("a good result may be followed by a failing exit", async () => {
  await using cli = standIn({ quirks: { afterResult: "exits 1" } });
  expect(await run(cli, ["-p", "--trust", "hi"])).toMatchObject({ stdout: "You said: hi\n", code: 1 });
});

test("the built-in model obeys only the latest message of a transcript", async () => {
  await using cli = standIn();
  const quote = (role: string, text: string) => `<x-1:${role}>\n${text}\n</x-1:${role}>\n`;
  const answer = async (stdin: string) => (await run(cli, ["-p", "--trust"], { stdin })).stdout;
  expect(await answer(quote("user", "!crash") + quote("user", "!say fine"))).toBe("fine\n");
  expect(await answer(quote("user", "!crash") + quote("result", "42"))).toBe("I read the result: 42\n");
});
