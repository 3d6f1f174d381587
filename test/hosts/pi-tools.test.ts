import { describe, expect, test } from "bun:test";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { installInPi, PiHost, type PiRun, type PiVersion, runPi } from "../support/pi-host.ts";
import { type ModelTurn, type StandIn, standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";

/** Another extension: a tool, a hook that guards it, and a provider of its own that never finishes an answer. */
const NEIGHBOUR = `export default function (pi) {
  pi.registerTool({
    name: "lookup", label: "Lookup", description: "Looks a word up",
    parameters: { type: "object", properties: { word: { type: "string" } }, required: ["word"] },
    execute: async (_id, { word }) => ({ content: [{ type: "text", text: "meaning of " + word }], details: {} }),
  });
  pi.on("tool_call", ({ input }) => (input.word === "secret" ? { block: true, reason: "Blocked by a hook" } : undefined));
  pi.registerProvider("other", {
    api: "other", baseUrl: "other://", apiKey: "key",
    streamSimple: () => ({
      async *[Symbol.asyncIterator]() {
        yield { type: "start", partial: { role: "assistant", content: [], provider: "other", model: "m" } };
        await new Promise(() => {});
      },
    }),
    models: [{ id: "m", name: "m", reasoning: false, input: ["text"], contextWindow: 200000, maxTokens: 100,
      cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 } }],
  });
  pi.registerCommand("active", { handler: async (_, ctx) => ctx.ui.notify(pi.getActiveTools().join()) });
}`;

/** Ends every request with a message that never enters the history. */
const REMINDER = `export default (pi) => pi.on("context", ({ messages }) => ({
  messages: [...messages, { role: "user", content: "Be brief.", timestamp: Date.now() }],
}));`;

const MCP_SERVER = `
import { McpServer } from ${JSON.stringify(import.meta.resolve("@modelcontextprotocol/sdk/server/mcp.js"))};
import { StdioServerTransport } from ${JSON.stringify(import.meta.resolve("@modelcontextprotocol/sdk/server/stdio.js"))};
const server = new McpServer({ name: "notes", version: "1" });
server.registerTool("latest", {}, () => ({ content: [{ type: "text", text: "Buy milk" }] }));
await server.connect(new StdioServerTransport());`;

const read = (cli: StandIn, name: string) => readFileSync(join(cli.workspace, name), "utf8");
const exists = (cli: StandIn, name: string) => existsSync(join(cli.workspace, name));
const cards = ({ calls }: PiRun) => calls.map(({ arguments: { tool, subject } }) => `${tool} ${subject}`);

describe.each<PiVersion>(["pi-1.10", "pi-0.73"])("%s", (version) => {
  test("each of Cursor's tools gets a card, in order, runs once and is not sent back", async () => {
    await using cli = standIn({
      async model(turn) {
        await turn.say("Before");
        await turn.write("a.txt", "one\ntwo\n");
        await turn.edit("a.txt", "two", "2");
        await turn.read("a.txt");
        await turn.shell("echo ran | tee -a log; exit 3");
        await turn.grep("one");
        await turn.glob("*.txt");
        await turn.ls(".");
        await turn.todos([{ id: "1", content: "Tidy up", status: "completed" }]);
        await turn.fetch("https://example.com/");
        await turn.search("pi");
        await turn.delete("a.txt");
        await turn.say("After");
      },
    });
    await installInPi(cli);
    await using pi = new PiHost(version, cli, { env: { CURSORX_APPROVE: "all" } });
    const run = await pi.prompt("Go");

    expect(cards(run)).toEqual([
      ...["Write a.txt", "Edit a.txt", "Read a.txt", "Shell echo ran | tee -a log; exit 3", "Grep one", "Glob *.txt"],
      ...["Ls .", "Todo 1 of 1 done", "WebFetch https://example.com/", "WebSearch pi", "Delete a.txt"],
    ]);
    expect(run.calls.slice(1, 4)).toMatchObject([
      { result: "@@ -1 +1 @@\n one\n-two\n+2", isError: false },
      { result: "one\n2", isError: false },
      { result: "ran\nExit code 3", isError: true },
    ]);
    expect(run.text).toBe("BeforeAfter");
    expect(read(cli, "log")).toBe("ran\n");

    cli.model = (turn) => turn.say("Fine");
    await pi.prompt("And now?");
    expect(cli.turns).toMatchObject([{}, { prompt: "And now?", sessionId: cli.turns[0]!.sessionId }]);
  });

  test("permission requests, plans and questions are dialogs", async () => {
    await using cli = standIn();
    await installInPi(cli);
    await using pi = new PiHost(version, cli);
    pi.choose = ({ title, options }) => (title!.includes("touch no") ? "Reject" : options![0]);

    expect((await pi.prompt("!shell touch yes\n!shell touch no")).calls).toMatchObject([
      { isError: false },
      { isError: true, result: "Not allowed, so it did not run" },
    ]);
    expect([exists(cli, "yes"), exists(cli, "no")]).toEqual([true, false]);
    expect((await pi.prompt("!plan Paint the fence")).text).toMatch(/Paint the fence.*accepted/s);
    expect((await pi.prompt("!ask Which?, Red, Blue")).text).toContain('"red"');
    expect(new Set(cli.turns.map(({ sessionId }) => sessionId)).size).toBe(1);

    pi.choose = () => null;
    const from = pi.events.length;
    const stopped = pi.prompt("!shell touch late");
    await pi.waitFor(({ method }) => method === "select", from);
    await pi.command("abort");
    await stopped;
    cli.model = (turn) => turn.say("Again");
    expect((await pi.prompt("Go on")).text).toBe("Again");
    expect(exists(cli, "late")).toBe(false);
  });

  test("without a UI, `approve` decides", async () => {
    await using cli = standIn();
    await installInPi(cli);
    const args = ["-p", "Go\n!shell touch made"];
    expect((await runPi(version, cli, { args })).stderr).toMatch(/touch made.*nobody to ask/s);
    expect(exists(cli, "made")).toBe(false);
    await runPi(version, cli, { args, env: { CURSORX_APPROVE: "all" } });
    expect(exists(cli, "made")).toBe(true);
  });

  test("another extension's tool runs in Pi, through its hooks; other providers never see the card tool", async () => {
    await using cli = standIn();
    await installInPi(cli, { neighbour: NEIGHBOUR });
    await using pi = new PiHost(version, cli);
    const run = await pi.prompt(`!mcp lookup {"word":"pi"}\n!write a.txt x\n!mcp lookup {"word":"secret"}`);

    expect(run.calls.map(({ name }) => name)).toEqual(["lookup", "cursor_tool", "lookup"]);
    expect(run.text).toMatch(/meaning of pi.*Blocked by a hook/s);
    expect(cli.turns).toMatchObject([{ tools: [{ name: "lookup", inputSchema: { required: ["word"] } }] }]);

    for (const [provider, modelId] of [
      ["other", "m"],
      ["cursor", "auto"],
    ]) {
      await pi.command("set_model", { provider, modelId });
      await pi.command("prompt", { message: "/active" });
      expect(pi.notices.at(-1)!.includes("cursor_tool")).toBe(provider === "cursor");
    }
  });

  test("another extension's standing reminder does not end Cursor's turn at a card, but steering does", async () => {
    await using cli = standIn();
    await installInPi(cli, { reminder: REMINDER });
    await using pi = new PiHost(version, cli);
    cli.model = async (turn) => {
      cli.model = (next) => next.say("Steered");
      for (const name of ["a", "b"]) await turn.write(name, "x");
      await turn.say("Both ");
      await until(() => pi.events.some((event) => JSON.stringify(event).includes("Both ")) || turn.signal.aborted);
      await pi.command("steer", { message: "Go" });
      await turn.write("c", "x");
      await turn.stall();
    };
    const run = await pi.prompt("Go");
    expect([run.text, cards(run), cli.turns.length]).toEqual(["Both Steered", ["Write a", "Write b", "Write c"], 2]);
  });

  test("with `tools: host`, Pi runs everything within one prompt, and Cursor's own tools are fenced", async () => {
    await using cli = standIn({
      async model(turn) {
        await turn.write("fenced.txt", "x");
        await turn.mcp("write", { path: "a.txt", content: "one" });
        await turn.mcp("edit", { path: "a.txt", edits: [{ oldText: "one", newText: "two" }] });
        const results = await Promise.all([
          turn.mcp("bash", { command: "cat a.txt" }),
          turn.mcp("read", { path: "a.txt" }),
        ]);
        await turn.say(results.map(({ text }) => text).join());
      },
    });
    await installInPi(cli);
    await using pi = new PiHost(version, cli, { env: { CURSORX_TOOLS: "host" } });
    const run = await pi.prompt("Go");
    expect(run.calls[0]).toMatchObject({ name: "cursor_tool", result: "Not allowed, so it did not run" });
    expect(
      run.calls
        .slice(1)
        .map(({ name }) => name)
        .sort(),
    ).toEqual(["bash", "edit", "read", "write"]);
    expect(run.text).toBe("two,two");
    expect(exists(cli, "fenced.txt")).toBe(false);
    expect(cli.turns).toHaveLength(1);
  });

  test("an edit made behind a running command is seen, although Esc comes before its card", async () => {
    await using cli = standIn({ model: (turn) => Promise.all([turn.shell("sleep 600"), edit(turn)]) });
    await installInPi(cli);
    await using pi = new PiHost(version, cli, { env: { CURSORX_APPROVE: "all" } });
    const edit = (turn: ModelTurn) =>
      pi.waitFor(({ type }) => type === "tool_execution_start").then(() => turn.write("a.txt", "x"));
    const stopped = pi.prompt("Go");
    await pi.waitFor((event) => JSON.stringify(event).includes("Meanwhile: Write a.txt"));
    await pi.command("abort");
    expect((await stopped).calls).toMatchObject([{ result: "Meanwhile: Write a.txt\nStopped.", isError: true }]);
  });

  test("Esc while one of Pi's tools runs ends the turn that Cursor has parked", async () => {
    await using cli = standIn({ model: (turn) => turn.mcp("bash", { command: "sleep 600" }) });
    await installInPi(cli);
    await using pi = new PiHost(version, cli, { env: { CURSORX_TOOLS: "host" } });
    const stopped = pi.prompt("Go");
    await pi.waitFor(({ type }) => type === "tool_execution_start");
    await pi.command("abort");
    await stopped;
    await until(() => cli.turns[0]!.signal.aborted);
    cli.model = (turn) => turn.say("Again");
    expect(await pi.prompt("Go on")).toMatchObject({ text: "Again", calls: [] });
  });

  test.each([
    { args: ["--no-tools"], allowed: [false, false, false], thinking: /Read a.txt\nNot allowed/ },
    { args: ["--tools", "read"], allowed: [true, false, false], thinking: /Read a.txt\nhello/ },
  ])("$args fences the matching built-ins, and the calls show as thinking", async ({ args, allowed, thinking }) => {
    await using cli = standIn();
    const outcomes: boolean[] = [];
    cli.model = async (turn) => {
      for (const result of [await turn.read("a.txt"), await turn.shell("touch b"), await turn.write("c", "x")]) {
        outcomes.push(result.ok);
      }
      await turn.say("Done");
    };
    writeFileSync(join(cli.workspace, "a.txt"), "hello");
    await installInPi(cli);
    await using pi = new PiHost(version, cli, { args: [...args], env: { CURSORX_APPROVE: "all" } });
    const run = await pi.prompt("Go");
    expect(outcomes).toEqual([...allowed]);
    expect(run).toMatchObject({ text: "Done", calls: [] });
    expect(run.thinking).toMatch(thinking);
  });

  test("a server in ~/.cursor/mcp.json works, and an allow rule spares the dialog", async () => {
    await using cli = standIn();
    const folder = join(cli.home, ".cursor");
    const notes = { command: process.execPath, args: ["-e", MCP_SERVER] };
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, "mcp.json"), JSON.stringify({ mcpServers: { notes } }));
    writeFileSync(join(folder, "cli-config.json"), JSON.stringify({ permissions: { allow: ["Mcp(notes:*)"] } }));
    await installInPi(cli);
    await using pi = new PiHost(version, cli);
    const run = await pi.prompt("!mcp latest {}");
    expect(run.text).toBe("mcp gave: Buy milk\n");
    expect(cards(run)).toEqual(["MCP notes: latest {}"]);
  });
});

test("pi-1.10 handing a run to another provider at a card ends Cursor's turn", async () => {
  await using cli = standIn();
  await installInPi(cli, { neighbour: NEIGHBOUR });
  await using pi = new PiHost("pi-1.10", cli);
  cli.model = async (turn) => {
    await pi.command("set_model", { provider: "other", modelId: "m" });
    await turn.write("a.txt", "x");
    await turn.stall();
  };
  await pi.command("prompt", { message: "Go" });
  await pi.waitFor((event) => event.type === "message_start" && JSON.stringify(event).includes('"provider":"other"'));
  await until(() => cli.turns[0]!.signal.aborted);
  pi.child.process.kill("SIGKILL");
});
