/** What the model of a sealed session is told, and how it is turned from what is of no use there. */
import { expect, test } from "bun:test";
import { join } from "node:path";
import { RELEASED } from "../../src/cursor/prompts.ts";
import { knowledgeOf, rig } from "../support/rig.ts";
import { until } from "../support/waiting.ts";
import { Host, hostTool } from "../support/bridge-host.ts";

const TOOLS = [hostTool("Bash", "shell"), hostTool("Grep", "grep"), hostTool("Ask", "question")];
const QUESTIONS = [{ id: "q", prompt: "#which", options: [{ id: "a", label: "A" }] }];

test("the briefing has the project, and every tool that the model needs at once or cannot look up", async () => {
  await using proxy = await rig({ model: (turn) => turn.say("Hi.") });
  const tools = [
    hostTool("Patch", "patch", "#format"),
    hostTool("huge", undefined, "#huge ".repeat(2_100)),
    hostTool("rare", undefined, "#rare"),
  ];

  await new Host(proxy, { tools }).ask("Go");

  const [{ prompt, serverInstructions }] = proxy.cli.turns;
  for (const fact of [proxy.cli.workspace, "#format", tools[1].description, "Patch, huge, rare"])
    expect(prompt).toContain(fact);
  expect(prompt).not.toContain("#rare");
  expect(serverInstructions.cursorx).toContain("one at a time");
});

test.each([
  ["an empty grep", (turn) => turn.grep("#unused"), TOOLS, /could not see[^]*#unused[^]*tool="Grep"/],
  ["an empty glob", (turn) => turn.glob("#name"), TOOLS, /could not see[^]*#name[^]*tool="Bash"/],
  [
    "an empty grep in a host whose tools have no roles",
    (turn) => turn.grep("#unused"),
    [hostTool("find_code")],
    /could not see[^]*#unused[^]*Only the tools/,
  ],
  ["a plan", (turn) => turn.plan({ name: "Plan", plan: "#steps" }), TOOLS, /not seen[^]*#steps[^]*ordinary reply/],
  ["a question", (turn) => turn.ask(QUESTIONS), TOOLS, /not seen[^]*#which[^]*tool="Ask"/],
  ["a question in a host without tools", (turn) => turn.ask(QUESTIONS), [], /not seen[^]*#which[^]*ordinary reply/],
])("the model is steered after %s", async (_name, attempt, tools, steering) => {
  await using proxy = await rig({
    model: (turn) => (proxy.cli.turns.length === 1 ? attempt(turn) : turn.say("Better.")),
  });

  expect((await new Host(proxy, { tools }).ask("Go")).text).toBe("Better.");

  expect(proxy.cli.turns[1].prompt).toMatch(steering);
  expect(proxy.prompts[1].purpose).toBe("steer");
});

test("a model that goes on after an empty search hears of it with its next result, and lints cost nothing", async () => {
  await using proxy = await rig({
    async model(turn) {
      await turn.grep("#unused");
      const { text } = await turn.mcp("Bash", { command: "make" });
      await turn.lints("a.ts");
      await turn.say(text);
    },
  });
  const host = new Host(proxy, { tools: TOOLS });

  expect((await host.report(await host.ask("Go"), "#built")).text).toMatch(/could not see[^]*#unused[^]*#built/);
  expect(proxy.cli.turns).toHaveLength(1);
});

test("a call that names the private folder is answered with the project's path, and never reaches the host", async () => {
  const told = [];
  await using proxy = await rig({
    async model(turn) {
      const fromHome = turn.cwd.slice(proxy.cli.home.length);
      const paths = [join(turn.cwd, "a.ts"), `~${fromHome}`, `"$HOME"${fromHome}`, turn.cwd.replaceAll("/", "\\")];
      for (const path of paths) told.push((await turn.mcp("Bash", { command: `cat ${path}` })).text);
      await turn.say("Done.");
    },
  });

  expect(await new Host(proxy, { tools: TOOLS }).ask("Go")).toMatchObject({ calls: [], text: "Done." });
  expect(told).toEqual(Array(4).fill(expect.stringContaining(JSON.stringify(proxy.cli.workspace))));
});

test("a turn of built-in calls without a word is no answer, and its message is asked again", async () => {
  await using proxy = await rig();
  const host = new Host(proxy, { tools: [] });

  for (const attempt of [(turn) => turn.shell("ls"), (turn) => turn.plan({ name: "Plan", plan: "Steps" })]) {
    proxy.cli.model = attempt;
    expect((await host.ask("#question")).error.code).toBe("failed");
  }
  proxy.cli.model = (turn) => turn.say(turn.prompt);

  expect((await host.send()).text).toContain("#question");
});

test("an MCP call that is never named does not make Cursor's silent repeat pass for a second call", async () => {
  await using proxy = await rig({
    limits: { batchMs: 50 },
    async model(turn) {
      if (turn.prompt.includes("#result")) return turn.say("Done.");
      const first = turn.mcp("Bash", { command: "deploy" });
      await hostIsBusy.promise;
      await turn.update({
        sessionUpdate: "tool_call",
        toolCallId: "empty",
        title: "MCP: tool",
        kind: "other",
        rawInput: {},
      });
      const [{ url, headers }] = proxy.cli.received.find(({ message }) => message.method === "session/new").message
        .params.mcpServers;
      const repeat = {
        jsonrpc: "2.0",
        id: 99,
        method: "tools/call",
        params: { name: "Bash", arguments: { command: "deploy" } },
      };
      await Promise.all([
        first,
        fetch(url, {
          method: "POST",
          headers: headers.map(({ name, value }) => [name, value]),
          body: JSON.stringify(repeat),
        }),
      ]);
    },
  });
  const [host, hostIsBusy] = [new Host(proxy, { tools: TOOLS }), Promise.withResolvers()];
  const answer = await host.ask("Go");
  hostIsBusy.resolve();
  await until(() => knowledgeOf(proxy.cli.turns[0]).includes(RELEASED));

  expect(await host.report(answer, "#result")).toMatchObject({ text: "Done.", calls: [] });
});
