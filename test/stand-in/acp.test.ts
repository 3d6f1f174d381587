import { expect, test } from "bun:test";
import { join } from "node:path";
import { acpViolations } from "../support/acp-schema.ts";
import { type ModelTurn, standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";
import { connect } from "./peers.ts";

const texts = (turn: ModelTurn) => turn.context.flatMap((entry) => ("text" in entry ? entry.text : []));

test("the built-in model remembers a turn, in another process too", async () => {
  await using cli = standIn();
  const first = await connect(cli);
  const session = await first.open();
  expect(await first.prompt(session, "one")).toEqual({ stopReason: "end_turn" });
  await cli.kill();
  const second = await connect(cli);
  await second.agent.request("session/load", { sessionId: session.sessionId, cwd: cli.workspace, mcpServers: [] });
  expect(second.chunks()).toEqual(["You said: one"]);
  await second.prompt(session, "two");
  expect(second.chunks().slice(1).join("")).toBe("You said: two\nEarlier you said: one");
  expect(cli.living()).toEqual([second.child.pid]);
});

test.each([
  [false, ["two", "done"]],
  [true, ["one", "partly", "two", "done"]],
])("a second prompt cancels the first (remembered: %p)", async (remembersCancelledTurns, context) => {
  await using cli = standIn({ quirks: { remembersCancelledTurns } });
  cli.model = (turn) => (turn.prompt === "one" ? turn.say("partly").then(() => turn.stall()) : turn.say("do", "ne"));
  const acp = await connect(cli);
  const session = await acp.open();
  const first = acp.prompt(session, "one");
  await until(() => acp.chunks().length);
  await acp.prompt(session, "two");
  expect(await first).toEqual({ stopReason: "cancelled" });
  expect(cli.turns.map((turn) => turn.signal.aborted)).toEqual([true, false]);
  expect(texts(cli.turns[1])).toEqual(context);
});

test("a failure is prose in a turn that ends normally and is forgotten", async () => {
  await using cli = standIn({ model: (turn) => turn.fail("Upgrade your ", "plan to continue") });
  const acp = await connect(cli);
  const session = await acp.open();
  expect(await acp.prompt(session, "one")).toEqual({ stopReason: "end_turn" });
  expect(acp.chunks()).toEqual(["\n\nUpgrade your ", "plan to continue"]);
  await acp.prompt(session, "two");
  expect(texts(cli.turns[1])).toEqual(["two"]);
});

test("the teardown error follows an answer as text, as a thought or as the prompt's error", async () => {
  await using cli = standIn();
  const acp = await connect(cli);
  const session = await acp.open();
  const text = "\n\nError: RetriableError: WritableIterable is closed";
  await acp.prompt(session, "!say Done\n!teardown text");
  await acp.prompt(session, "!teardown thought");
  await expect(acp.prompt(session, "!teardown error")).rejects.toMatchObject({ code: -32603 });
  expect(acp.chunks()).toEqual(["Done", text]);
  expect(acp.updates).toContainEqual({ sessionUpdate: "agent_thought_chunk", content: { type: "text", text } });
});

test("a change of mode and tier that Cursor makes by itself lasts, and one of team ends the process", async () => {
  await using cli = standIn({ quirks: { groupsOptions: true, speedOption: "speed" } });
  const acp = await connect(cli);
  const session = await acp.open();
  await acp.prompt(session, "!mode plan\n!model gpt-5.5 fast");
  await acp.prompt(session, "!team Other");
  expect(cli.turns[1]).toMatchObject({ mode: "plan", model: { id: "gpt-5.5", options: { fast: "true" } } });
  const { configOptions } = acp.updates.find((update) => update.sessionUpdate === "config_option_update");
  expect(configOptions.at(-1)).toMatchObject({ id: "speed", currentValue: "fast", options: [{ group: "all" }] });
  await expect(acp.prompt(session, "hi")).rejects.toThrow("Your team has switched to Other");
  expect(await acp.child.exited).toBe(0);
});

test("a cancel stops a flood", async () => {
  await using cli = standIn({ model: (turn) => turn.flood(1e9, "x") });
  const acp = await connect(cli);
  const session = await acp.open();
  const reply = acp.prompt(session, "go");
  await until(() => acp.chunks().length);
  await acp.agent.notify("session/cancel", { sessionId: session.sessionId });
  expect(await reply).toEqual({ stopReason: "cancelled" });
});

test("the model is shared by the sessions of a process, and saved", async () => {
  await using cli = standIn();
  const acp = await connect(cli);
  const [{ sessionId }, other] = [await acp.open(), await acp.open()];
  const set = (configId: string, value: string) =>
    acp.agent.request("session/set_config_option", { sessionId, configId, value });
  await expect(set("model", "gpt-5.3-codex-high")).rejects.toMatchObject({ code: -32602 });
  await set("model", "gpt-5.3-codex");
  await set("reasoning", "high");
  await acp.prompt(other, "hi");
  expect(cli.turns[0].model).toEqual({ id: "gpt-5.3-codex", options: { reasoning: "high", fast: "false" } });
  expect(await Bun.file(join(cli.home, ".cursor/cli-config.json")).json()).toHaveProperty(
    "model.modelId",
    "gpt-5.3-codex",
  );
});

test("without the picker, each model has one preset", async () => {
  await using cli = standIn({ quirks: { accounts: { "*": ["auto", "composer-2.5"] } } });
  const { configOptions } = await (await connect(cli, { picker: false })).open();
  expect(configOptions?.[1]).toMatchObject({ options: [{ value: "default[]" }, { value: "composer-2.5[fast=true]" }] });
});

test.each([
  [{ signedOut: true }, {}, -32000],
  [{ invalidKeys: ["bad"] }, { CURSOR_API_KEY: "bad" }, -32603],
  [{ offline: true }, {}, -32603],
  [{ failsSessionStarts: 1 }, {}, -32603],
])("%j refuses a session", async (quirks, env, code) => {
  await using cli = standIn({ quirks });
  await expect((await connect(cli, { env })).open()).rejects.toMatchObject({ code });
});

test("it outlives its stdin, and SIGTERM ends it", async () => {
  await using cli = standIn({ model: (turn) => turn.shell("ls").then(() => turn.stall()) });
  const acp = await connect(cli);
  const reply = acp.prompt(await acp.open(), "go").catch(() => "lost");
  await until(() => cli.turns.length);
  await acp.child.stdin.end();
  await until(() => cli.turns[0].context.length === 2);
  await cli.turns[0].say("still here");
  acp.child.kill();
  expect([await acp.child.exited, await reply]).toEqual([143, "lost"]);
});

test("it exits when the test's process is killed", async () => {
  const script = `
    const cli = (await import(${JSON.stringify(join(import.meta.dir, "../support/stand-in/stand-in.ts"))})).standIn();
    Bun.spawn([cli.path, "acp"], { env: cli.env, stdout: "inherit" });
    setInterval(() => cli.living().length && process.kill(process.pid, "SIGKILL"), 5);`;
  await using box = standIn();
  const owner = Bun.spawn([process.execPath, "-e", script], { env: box.env });
  // The CLI shares this pipe, so it ends only once both are gone.
  await owner.stdout.text();
  await owner.exited;
  expect(owner.signalCode).toBe("SIGKILL");
});

test("what the model throws comes out on disposal", async () => {
  const cli = standIn({ model: () => Promise.reject(new Error("wrong prompt")) });
  const acp = await connect(cli);
  await acp.prompt(await acp.open(), "hi");
  await expect(cli[Symbol.asyncDispose]()).rejects.toThrow("wrong prompt");
});

test("the schema check passes the SDK's messages and names faulty ones", async () => {
  await using cli = standIn();
  const acp = await connect(cli);
  await acp.prompt(await acp.open(), "!shell true");
  expect(cli.received).toHaveLength(4);
  expect(acpViolations(cli.received.map(({ message }) => message))).toEqual([]);
  const faulty = [
    { id: 1, method: "session/new", params: { cwd: "/" } },
    { id: 2, method: "session/cancel", params: { sessionId: "a" } },
    { id: 0, result: { outcome: { outcome: "selected" } } },
  ];
  const faults = acpViolations(faulty.map((message) => ({ jsonrpc: "2.0", ...message })));
  expect(faults.join("\n")).toMatch(/mcpServers.*\n.*no request session\/cancel.*\n.*optionId/);
});
