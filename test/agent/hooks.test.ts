import { describe, expect, test } from "bun:test";
import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";
import { agentOn, lookupServer } from "./fixtures.ts";

test("beforeProcessStart is awaited before each spawn", async () => {
  await using cli = standIn();
  const calls = [];
  const beforeProcessStart = async (cwd) => {
    await new Promise((resolve) => setTimeout(resolve));
    calls.push([cwd, cli.processes.length]);
  };
  await using agent = agentOn(cli, { hooks: { beforeProcessStart } });
  await agent.session("a").prompt("one");
  await agent.session("a").prompt("two");
  await agent.prompt("three");
  expect(calls).toEqual([
    [cli.workspace, 0],
    [cli.workspace, 1],
  ]);
});

test.each([
  ["an argv", (argv, cwd) => ["env", `WRAPPED=${cwd}`, ...argv]],
  ["a shell string", async (argv, cwd) => `WRAPPED=${cwd} ${argv.map((word) => `'${word}'`).join(" ")}`],
])("wrapCommand may return %s", async (_, wrapCommand) => {
  await using cli = standIn();
  expect((await agentOn(cli, { hooks: { wrapCommand } }).prompt("hi")).text).toBe("You said: hi");
  expect(cli.processes.map(({ env }) => env.WRAPPED)).toEqual([cli.workspace]);
  await until(() => cli.living().length === 0);
});

describe("onOpaqueToolCall", () => {
  test("fires once for each MCP call, with its arguments, and what it emits joins the stream", async () => {
    await using cli = standIn();
    await using server = await lookupServer();
    const calls = [];
    const onOpaqueToolCall = async (conversationId, onEvent, call) => {
      calls.push([conversationId, call.mcp, call.arguments]);
      // It may wait for the call itself, and the turn waits for it.
      await until(() => server.calls.length === 2);
      onEvent({ type: "notice", text: `saw ${call.arguments.word}` });
    };
    const mcpServers = [{ name: "words", url: server.url }];
    await using agent = agentOn(cli, { mcpServers, hooks: { onOpaqueToolCall, onPermission: () => true } });

    const prompt = '!mcp lookup {"word":"owl"}\n!ls\n!mcp lookup {"word":"elk"}';
    const events = await Array.fromAsync(agent.session("a").stream(prompt));

    expect(calls).toEqual(["owl", "elk"].map((word) => ["a", { server: "words", tool: "lookup" }, { word }]));
    const notices = events.flatMap((event) => (event.type === "notice" ? [event.text] : []));
    expect(notices.sort()).toEqual(["saw elk", "saw owl"]);
    expect(events.at(-1)).toEqual({ type: "done", stopReason: "end_turn" });
  });
});

describe("onPermission", () => {
  test("decides each request, and only true allows", async () => {
    await using cli = standIn();
    const answers = { "touch a": true, "touch b": false, "touch c": "no" };
    const onPermission = async ({ call }) => answers[call.arguments.command];
    const result = await agentOn(cli, { hooks: { onPermission } }).prompt(
      "!shell touch a\n!shell touch b\n!shell touch c",
    );
    expect(readdirSync(cli.workspace)).toEqual(["a"]);
    expect(result.completedToolRounds.map(({ status }) => status)).toEqual(["completed", "rejected", "rejected"]);
  });

  test("is asked even when the user's settings approve everything", async () => {
    await using cli = standIn();
    mkdirSync(join(cli.home, ".cursor"), { recursive: true });
    writeFileSync(join(cli.home, ".cursor/cli-config.json"), '{"approvalMode":"unrestricted"}');
    const env = { ...cli.env, CURSORX_APPROVE: "all" };
    await agentOn(cli, { env, hooks: { onPermission: () => false } }).prompt("!shell touch a");
    expect(existsSync(join(cli.workspace, "a"))).toBe(false);
  });

  test("is told when Cursor has died, and the turn goes on without its answer", async () => {
    await using cli = standIn({ model: (turn) => (cli.turns.length > 1 ? turn.say("Back.") : turn.shell("touch a")) });
    let told;
    const onPermission = (_request, { signal }) => new Promise(() => ((told = signal), void cli.kill()));
    expect((await agentOn(cli, { hooks: { onPermission } }).prompt("Go")).finalText).toBe("Back.");
    expect(told.aborted).toBe(true);
  });

  test("that never answers does not hold up a cancel", async () => {
    await using cli = standIn();
    const abort = new AbortController();
    let told;
    const onPermission = (_request, { signal }) => {
      abort.abort();
      told = signal.aborted;
      return new Promise(() => {});
    };
    const result = await agentOn(cli, { hooks: { onPermission } }).prompt("!shell touch a", { signal: abort.signal });
    expect([result.stopReason, told]).toEqual(["cancelled", true]);
    expect(readdirSync(cli.workspace)).toEqual([]);
  });
});

test("onPlan and onQuestion answer Cursor", async () => {
  await using cli = standIn();
  const hooks = {
    onPlan: (plan) => (plan.text === "good" ? { accepted: true } : { accepted: false, reason: "Shorter" }),
    onQuestion: async ([question]) => [{ questionId: question.id, optionIds: [question.options[1].id] }],
  };
  const { text, plan } = await agentOn(cli, { hooks }).prompt("!plan long\n!plan good\n!ask Colour?, Red, Blue");
  expect(text).toMatch(/"rejected".*"Shorter"[^]*"accepted"[^]*"selectedOptionIds":\["blue"\]/);
  expect(plan.text).toBe("good");
});

test("an answer of the wrong shape fails as its hook", async () => {
  await using cli = standIn();
  const agent = agentOn(cli, { hooks: { onQuestion: () => "blue" } });
  await expect(agent.prompt("!ask")).rejects.toMatchObject({ code: "hook_failed" });
});

test("without hooks each request is shown as plain data and refused, with a notice", async () => {
  await using cli = standIn();
  const events = await Array.fromAsync(agentOn(cli).stream("!shell touch a\n!plan\n!ask"));
  const requests = events.filter(({ type }) => ["permission", "plan", "question", "notice"].includes(type));
  expect(requests.map(({ type }) => type).join(" ")).toBe("permission notice plan notice question notice");
  expect(requests.some((event) => "answer" in event)).toBe(false);
  expect(events.map((event) => event.text).join("")).toMatch(/"rejected"[^]*"skipped"/);
});

test.each([
  ["beforeProcessStart", "hi"],
  ["wrapCommand", "hi"],
  ["onOpaqueToolCall", '!mcp lookup {"word":"owl"}\n!stall'],
  ["onPermission", "!shell touch a"],
  ["onPlan", "!plan"],
  ["onQuestion", "!ask"],
])("%s that throws fails the turn with its cause, and leaves nothing running", async (name, prompt) => {
  await using cli = standIn();
  await using server = await lookupServer();
  const cause = new Error("broken");
  const hooks = { [name]: () => Promise.reject(cause) };
  await using agent = agentOn(cli, { hooks, mcpServers: [{ name: "words", url: server.url }] });

  const error = await agent
    .session("a")
    .prompt(prompt)
    .catch((thrown) => thrown);

  expect(error).toMatchObject({ code: "hook_failed", message: expect.stringContaining("broken") });
  expect(error.cause).toBe(cause);
  expect(cli.living()).toEqual([]);
  expect(readdirSync(cli.workspace)).toEqual([]);
});
