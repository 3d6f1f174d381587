import { describe, expect, test } from "bun:test";
import { z } from "zod";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";
import { agentOn } from "./fixtures.ts";

const ORDER = { type: "object", properties: { id: { type: "number" } }, required: ["id"] };

/** A tool that notes each of its runs. */
function lookup(run, schema = ORDER) {
  const runs = [];
  const noting = (input, context) => (runs.push(input), run(input, context));
  return { name: "lookup", description: "Finds an order", schema, run: noting, runs };
}

/** Calls the tool once, and reports what it heard: inline, or else in the next prompt. */
const callsOnce =
  (input = { id: 7 }) =>
  async (turn) => {
    if (turn.prompt.includes(":result ")) return turn.say("Got it later.");
    await turn.say("Looking.");
    const { ok, text } = await turn.mcp("lookup", input);
    await turn.say(`${ok}: ${text}`);
  };

describe.each(["acp", "print"])("on %s, a function tool", (backend) => {
  test("runs without approval, in one prompt, and its result is in the rounds", async () => {
    await using cli = standIn({ model: callsOnce() });
    const tool = lookup(({ id }) => ({ id, state: "shipped" }));
    const result = await agentOn(cli, { backend, tools: [tool], approve: "none" }).prompt("Where is order 7?");

    const json = '{"id":7,"state":"shipped"}';
    expect(result).toMatchObject({
      text: `Looking.\n\ntrue: ${json}`,
      finalText: `true: ${json}`,
      stopReason: "end_turn",
    });
    expect(result.completedToolRounds).toMatchObject([
      { name: "lookup", arguments: { id: 7 }, result: json, status: "completed" },
    ]);
    expect(cli.turns).toHaveLength(1);
    expect(cli.turns[0].prompt).toContain("Finds an order");
    expect(cli.living()).toEqual([]);
  });

  test("that returns a megabyte runs once, and the model gets all of it", async () => {
    await using cli = standIn({ model: callsOnce() });
    const large = `${"x".repeat(1_000_000)}end`;
    const tool = lookup(() => large);
    const result = await agentOn(cli, { backend, tools: [tool] }).prompt("Where is order 7?");

    expect(tool.runs).toHaveLength(1);
    expect(result.text).toBe("Looking.\n\nGot it later.");
    expect(result.completedToolRounds.map((round) => round.result.length)).toEqual([large.length]);
    expect(cli.turns.map(({ prompt }) => [prompt.includes("order 7?"), prompt.includes(large)])).toEqual([
      [true, false],
      [false, true],
    ]);
  });
});

test("a tool that outlasts Cursor's patience runs once, and its result follows", async () => {
  await using cli = standIn({ model: callsOnce() });
  const released = () => cli.turns[0].context.some(({ role }) => role === "tool");
  const tool = lookup(() => (void cli.turns[0].timeOutCalls(), until(released).then(() => "shipped")));
  const { finalText } = await agentOn(cli, { tools: [tool] }).prompt("Go");

  expect([tool.runs.length, finalText]).toEqual([1, "Got it later."]);
  expect(cli.turns[1].prompt).toContain("shipped");
});

test("a tool that Cursor dies under runs once, and a new session is told everything", async () => {
  await using cli = standIn({ model: callsOnce() });
  const tool = lookup(() => cli.kill().then(() => `shipped ${"x".repeat(5000)} today`));
  const { finalText } = await agentOn(cli, { tools: [tool], instructions: "Be brief." }).prompt("Where is order 7?");

  expect([tool.runs.length, finalText]).toEqual([1, "Got it later."]);
  expect(cli.turns[1].prompt).toMatch(/Be brief\.[^]*order 7\?[^]*"id":7[^]*shipped x+ today/);
});

test.each([
  ["what it throws", ORDER, { id: 7 }, "false: No such order", 1],
  ["an input that does not fit", ORDER, { id: "7" }, /^false: Not run\..*id must be number/, 0],
  [
    "a failed refinement",
    z.object({ id: z.number().refine((id) => id > 9, "too low") }),
    { id: 7 },
    /value\/id: too low/,
    0,
  ],
])("%s goes to the model as an error", async (_, schema, input, heard, runs) => {
  await using cli = standIn({ model: callsOnce(input) });
  const tool = lookup(() => Promise.reject(new Error("No such order")), schema);
  const { finalText, completedToolRounds } = await agentOn(cli, { tools: [tool] }).prompt("Go");

  expect(finalText).toMatch(heard);
  expect([tool.runs.length, completedToolRounds[0].status]).toEqual([runs, "failed"]);
});

test("whatever a tool returns or throws reaches the model as text, and only a throw is a failure", async () => {
  await using cli = standIn({ model: callsOnce() });
  const raise = (thrown) => {
    throw thrown;
  };
  const loop = {};
  loop.self = loop;
  const rows = [
    [() => undefined, "true: (no output)"],
    [() => ({ id: 12345678901234567890n }), 'true: {"id":"12345678901234567890"}'],
    [() => new Map([["tags", new Set(["a"])]]), 'true: [["tags",["a"]]]'],
    [() => ({ error: new Error("gone") }), 'true: {"error":"Error: gone"}'],
    [() => loop, expect.stringMatching(/^true: .*Circular/s)],
    [() => raise({ code: 5 }), 'false: {"code":5}'],
    [() => raise(Object.create(null)), "false: {}"],
  ];
  const tool = lookup(() => rows[tool.runs.length - 1][0]());
  await using agent = agentOn(cli, { tools: [tool] });
  for (const [, heard] of rows) expect((await agent.session("a").prompt("Go")).finalText).toEqual(heard);
});

test("a tool may prompt another session, but none that waits for it", async () => {
  await using cli = standIn({ model: callsOnce() });
  const other = { a: "b", b: "a" };
  const tool = lookup(
    async (_, { conversationId }) => (await agent.session(other[conversationId]).prompt("Go")).finalText,
  );
  await using agent = agentOn(cli, { tools: [tool] });

  expect((await agent.session("a").prompt("Go")).finalText).toStartWith(
    "true: false: A tool cannot prompt the session",
  );
});

test("a Standard Schema is offered as JSON Schema, and gives the tool its parsed input", async () => {
  await using cli = standIn({ model: callsOnce() });
  const tool = lookup(() => {}, z.object({ id: z.number(), full: z.boolean().default(true) }));
  await agentOn(cli, { tools: [tool] }).prompt("Go");

  expect(cli.turns[0].tools).toMatchObject([
    { inputSchema: { properties: { id: { type: "number" } }, required: ["id"] } },
  ]);
  expect(tool.runs).toEqual([{ id: 7, full: true }]);
});

test("parallel calls run side by side, and are no opaque calls", async () => {
  await using cli = standIn({
    async model(turn) {
      const results = await Promise.all([1, 2].map((id) => turn.mcp("lookup", { id })));
      await turn.say(results.map(({ text }) => text).join());
    },
  });
  const tool = lookup(({ id }) => until(() => tool.runs.length === 2).then(() => `order ${id}`));
  const opaque = [];
  const hooks = { onOpaqueToolCall: (...call) => void opaque.push(call) };

  expect((await agentOn(cli, { tools: [tool], hooks }).prompt("Go")).text).toBe("order 1,order 2");
  expect(opaque).toEqual([]);
});

test("an abort reaches the tool, ends the turn without waiting for it, and the next prompt names the call", async () => {
  await using cli = standIn({ model: callsOnce() });
  const abort = new AbortController();
  let given;
  const tool = lookup((_, { signal }) => new Promise(() => ((given = signal), abort.abort())));
  await using agent = agentOn(cli, { tools: [tool] });

  expect((await agent.session("a").prompt("Go", { signal: abort.signal })).stopReason).toBe("cancelled");
  expect(given.aborted).toBe(true);

  cli.model = (turn) => turn.say("Fine.");
  await agent.session("a").prompt("Never mind");
  expect(cli.turns[1].prompt).toMatch(/"id":7[^]*may or may not have run/);
});

test("maxToolCalls lets that many run, and the session goes on with the next prompt", async () => {
  await using cli = standIn({
    async model(turn) {
      for (let id = 0; id < 10; id++) await turn.mcp("lookup", { id });
    },
  });
  const tool = lookup(() => "found");
  await using agent = agentOn(cli, { tools: [tool], maxToolCalls: 3 });

  await expect(agent.session("a").prompt("Go")).rejects.toMatchObject({ code: "budget", retryable: false });
  expect(tool.runs).toHaveLength(3);

  cli.model = callsOnce();
  expect((await agent.session("a").prompt("Again")).stopReason).toBe("end_turn");
});

test.each([
  ["a schema of no object", z.string(), /must describe an object/],
  ["an invalid schema", { type: "thing" }, /tool lookup cannot be offered.*type must be/],
  [
    "a schema that gives no JSON Schema",
    { "~standard": { validate: (value) => ({ value }) } },
    /cannot be given as JSON/,
  ],
])("a tool with %s is refused before Cursor starts", async (_, schema, message) => {
  await using cli = standIn();
  const prompt = agentOn(cli, { tools: [lookup(() => {}, schema)] }).prompt("Go");

  await expect(prompt).rejects.toMatchObject({ code: "usage", message: expect.stringMatching(message) });
  expect(cli.processes).toEqual([]);
});
