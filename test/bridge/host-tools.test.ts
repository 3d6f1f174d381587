import { expect, test } from "bun:test";
import { EVERYDAY_TOOLS, tool } from "../support/openai-host.ts";
import { rig } from "../support/rig.ts";
import { until } from "../support/waiting.ts";

/** Tests that count batches must not depend on how busy the machine is. */
const PATIENT = { batchMs: 10_000 };

test("ten tool rounds take one session and one prompt, and send little more than the new content", async () => {
  const results = [];
  await using proxy = await rig({
    async model(turn) {
      if (turn.prompt === "And now?") return turn.say("Nothing.");
      for (let round = 0; round < 10; round++) results.push((await turn.mcp("read", { path: `${round}.ts` })).text);
      await turn.say("Done.");
    },
  });
  const instructions = 'Keep to the "house" style, always.\n'.repeat(880);
  const contentOf = (path) => `export const file = "${path}";\n`.repeat(140);
  const chat = proxy.chat({ instructions });

  expect((await chat.work("Read them all", (call) => contentOf(call.arguments.path))).text).toBe("Done.");

  expect(results).toEqual(Array.from({ length: 10 }, (_, round) => contentOf(`${round}.ts`)));
  expect(proxy.cli.turns).toHaveLength(1);
  const overAcp = proxy.cli.received.map(({ message }) => JSON.stringify(message)).join("\n");
  const overMcp = JSON.stringify([proxy.cli.turns[0].tools, results]);
  const content = JSON.stringify([instructions, results]);
  expect(content.length).toBeGreaterThan(70_000);
  expect((overAcp.length + overMcp.length) / content.length).toBeLessThan(1.15);

  await chat.ask("And now?");
  expect(proxy.cli.turns.map(({ prompt }) => prompt).slice(1)).toEqual(["And now?"]);
  expect(proxy.sessions()).toBe(1);
});

test("the model sees each tool's exact schema, and the host gets the exact arguments", async () => {
  const parameters = {
    type: "object",
    properties: { kind: { type: "string", enum: ["explore", "général"] }, constructor: { $ref: "#/$defs/any" } },
    required: ["kind"],
    additionalProperties: false,
    $defs: { any: {} },
  };
  const input = { kind: "général", constructor: [1.5, null, { text: 'a "b"\r\n\t\\ \u0000 😀' }] };
  await using proxy = await rig({ model: (turn) => turn.mcp("task", input) });
  const task = { type: "function", function: { name: "task", description: "Starts a subagent", parameters } };

  const { calls } = await proxy.chat({ tools: [task, ...EVERYDAY_TOOLS] }).ask("Go");

  expect(calls).toEqual([{ id: expect.stringMatching(/^\w{1,40}$/), name: "task", arguments: input }]);
  const [turn] = proxy.cli.turns;
  expect(turn.tools[0]).toMatchObject({ name: "task", description: "Starts a subagent" });
  expect(turn.tools[0].inputSchema).toEqual(parameters);
  expect(turn.prompt).toContain(JSON.stringify(EVERYDAY_TOOLS[1].function.parameters));
});

test("parallel calls go out in one response, and are answered by id in any order", async () => {
  await using proxy = await rig({
    limits: PATIENT,
    async model(turn) {
      await turn.say("Reading.");
      const results = await Promise.all(["a", "b", "c"].map((path) => turn.mcp("read", { path })));
      await turn.say(results.map(({ text }) => text).join());
    },
  });
  const chat = proxy.chat();

  const { text, calls } = await chat.ask("Go");
  const answer = await chat.report(calls.toReversed(), (call) => call.arguments.path.toUpperCase());

  expect([text, calls.length]).toEqual(["Reading.", 3]);
  expect(answer.text).toBe("A,B,C");
});

test("identical calls all run, side by side or one after another", async () => {
  await using proxy = await rig({
    async model(turn) {
      const run = () => turn.mcp("bash", { command: "npm test" });
      const results = [...(await Promise.all([run(), run()])), await run(), await run(), await run()];
      await turn.say(...results.map(({ text }) => text).sort());
    },
  });
  let runs = 0;

  expect((await proxy.chat().work("Go", () => String(++runs))).text).toBe("12345");
  expect(proxy.cli.turns).toHaveLength(1);
});

test.each(["another", "first"])("a late call (for the %s file) goes out next", async (path) => {
  const hostIsBusy = Promise.withResolvers();
  await using proxy = await rig({
    async model(turn) {
      const late = hostIsBusy.promise.then(() => turn.mcp("read", { path }));
      const results = await Promise.all([turn.mcp("read", { path: "first" }), late]);
      await turn.say(results.map(({ text }) => text).join());
    },
  });
  const chat = proxy.chat();

  const first = await chat.ask("Go");
  hostIsBusy.resolve();
  const second = await chat.report(first.calls, () => "1");
  const last = await chat.report(second.calls, () => "2");

  expect([first, second].map(({ calls }) => calls.map((call) => call.arguments.path))).toEqual([["first"], [path]]);
  expect(last.text).toBe("1,2");
});

test('under tool_choice "none" no call reaches the host, and the same turn goes on', async () => {
  await using proxy = await rig({
    async model(turn) {
      const [first, second] = [await turn.mcp("read", { path: "a" }), await turn.mcp("read", { path: "b" })];
      await turn.say(JSON.stringify([first.text, second]));
    },
  });
  const chat = proxy.chat();
  const { calls } = await chat.ask("Go");
  chat.toolChoice = "none";

  const answer = await chat.report(calls, () => "#content");

  expect(answer.calls).toEqual([]);
  expect(JSON.parse(answer.text)).toEqual([
    expect.stringMatching(/runs no tool[^]*#content/),
    { ok: false, text: expect.stringContaining("Not run.") },
  ]);
  expect(proxy.cli.turns).toHaveLength(1);
});

test("a failed or an empty result is told as such", async () => {
  const results = [];
  await using proxy = await rig({
    async model(turn) {
      results.push(
        await turn.mcp("read", { path: '{"error":{"type":"missing"}}' }),
        await turn.mcp("read", { path: "" }),
      );
    },
  });
  await proxy.chat().work("Go", (call) => call.arguments.path);

  expect(results).toEqual([
    { ok: false, text: expect.stringContaining("missing") },
    { ok: true, text: "(no output)" },
  ]);
});

test("a request that is sent again gets the same answer, and nothing runs twice", async () => {
  await using proxy = await rig({
    async model(turn) {
      await turn.say("First.");
      await turn.mcp("bash", { command: "one" });
      await turn.mcp("bash", { command: "two" });
      await turn.say("Done.");
    },
  });
  const chat = proxy.chat();
  const sentTwice = async (...messages) => {
    chat.messages.push(...messages);
    const lost = await chat.send();
    expect(await chat.next([])).toEqual(lost);
    return lost;
  };
  const resultOf = ({ calls }) => ({ role: "tool", tool_call_id: calls[0].id, content: "ok" });

  const last = await sentTwice(resultOf(await sentTwice(resultOf(await sentTwice({ role: "user", content: "Go" })))));

  expect(last.text).toBe("Done.");
  expect(proxy.cli.turns).toHaveLength(1);
  expect(proxy.cli.turns[0].context.filter(({ role }) => role === "tool")).toHaveLength(2);
});

test("a request that is sent again while the first is under way shares its answer", async () => {
  const bothSent = Promise.withResolvers();
  await using proxy = await rig({
    model: (turn) => bothSent.promise.then(() => turn.mcp("bash", { command: "deploy" })),
  });
  const chat = proxy.chat({ headers: { "x-opencode-session-id": "one" }, messages: [{ role: "user", content: "Go" }] });

  const answers = Promise.all([chat.send(), chat.send()]);
  await until(() => proxy.cli.turns.length);
  bothSent.resolve();

  const [first, second] = await answers;
  expect(first.calls).toHaveLength(1);
  expect(second).toEqual(first);
  expect(proxy.cli.turns).toHaveLength(1);
});

test("asking again for a finished answer gets a new one", async () => {
  let takes = 0;
  await using proxy = await rig({ model: (turn) => turn.say(`Take ${++takes}`) });
  const chat = proxy.chat({ messages: [{ role: "user", content: "A poem" }] });

  expect([(await chat.send()).text, (await chat.send()).text]).toEqual(["Take 1", "Take 2"]);
});

test("when Cursor runs its own tools, the host keeps those that no built-in duplicates", async () => {
  await using proxy = await rig({
    settings: { tools: "cursor", approve: "all" },
    async model(turn) {
      const { text } = await turn.shell("echo from-cursor");
      await turn.say((await turn.mcp("deploy", { target: text })).text);
    },
  });
  const chat = proxy.chat({ tools: [...EVERYDAY_TOOLS, tool("deploy", "target")] });

  expect((await chat.work("Go", (call) => call.arguments.target)).text).toContain("from-cursor");
  expect(proxy.cli.turns[0].tools.map(({ name }) => name)).toEqual(["deploy"]);
});
