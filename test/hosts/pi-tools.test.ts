/** Real Pi under `tools: cursor`, where Cursor runs its own tools and Pi shows them. */
import { describe, expect, test } from "bun:test";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  installInPi,
  PI,
  OTHER_PROVIDER,
  PiHost,
  type PiRun,
  type PiVersion,
  runPi,
  withCursorTools,
} from "../support/pi-host.ts";
import { type ModelTurn, type StandIn, standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";

/** Another extension: a tool, and a hook that guards it. */
const NEIGHBOUR = `export default function (pi) {
  pi.registerTool({
    name: "lookup", label: "Lookup", description: "Looks a word up",
    parameters: { type: "object", properties: { word: { type: "string" } }, required: ["word"] },
    execute: async (_id, { word }) => ({ content: [{ type: "text", text: "meaning of " + word }], details: {} }),
  });
  pi.on("tool_call", ({ input }) => (input.word === "secret" ? { block: true, reason: "Blocked by a hook" } : undefined));
  pi.registerCommand("active", { handler: async (_, ctx) => ctx.ui.notify(pi.getActiveTools().join()) });
}`;

/** Ends every request with a message that never enters the history. */
const REMINDER = `export default (pi) => pi.on("context", ({ messages }) => ({
  messages: [...messages, { role: "user", content: "Be brief.", timestamp: Date.now() }],
}));`;

/** Holds every card back until the file `open` exists. */
const GATE = `import { existsSync } from "node:fs";
export default (pi) => pi.on("tool_call", async () => {
  while (!existsSync("open")) await new Promise((resolve) => setTimeout(resolve, 10));
});`;

const read = (cli: StandIn, name: string) => readFileSync(join(cli.workspace, name), "utf8");
const exists = (cli: StandIn, name: string) => existsSync(join(cli.workspace, name));
const cards = ({ calls }: PiRun) => calls.map(({ arguments: { tool, subject } }) => `${tool} ${subject}`);

describe.each<PiVersion>([PI, "pi-0.73"])("%s", (version) => {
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
    await installInPi(withCursorTools(cli));
    await using pi = new PiHost(version, cli, { env: { CURSORX_APPROVE: "all" } });
    const run = await pi.prompt("Go");

    expect(cards(run)).toEqual([
      ...["Write a.txt", "Edit a.txt", "Read a.txt", "Shell echo ran | tee -a log; exit 3", "Grep one", "Glob *.txt"],
      ...["Ls .", "Todo 1 of 1 done", "WebFetch https://example.com/", "WebSearch pi", "Delete a.txt"],
    ]);
    expect(run.calls.slice(1, 4)).toMatchObject([
      { result: "@@ -1,2 +1,2 @@\n one\n-two\n+2", isError: false },
      { result: "one\n2", isError: false },
      { result: "ran\nExit 3", isError: true },
    ]);
    expect(run.text).toBe("BeforeAfter");
    expect(read(cli, "log")).toBe("ran\n");

    cli.model = (turn) => turn.say("Fine");
    await pi.prompt("And now?");
    expect(cli.turns).toMatchObject([{}, { prompt: "And now?", sessionId: cli.turns[0]!.sessionId }]);
  });

  test("permission requests, plans and questions are dialogs", async () => {
    await using cli = standIn();
    await installInPi(withCursorTools(cli));
    await using pi = new PiHost(version, cli);
    pi.choose = ({ title, options }) => (title!.includes("touch no") ? "Reject" : options![0]);

    expect((await pi.prompt("!shell touch yes\n!shell touch no")).calls).toMatchObject([
      { isError: false },
      { isError: true, result: "Not allowed" },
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

  test("another extension's tool runs in Pi, through its hooks; other providers never see the card tool", async () => {
    await using cli = standIn();
    await installInPi(withCursorTools(cli), { neighbour: NEIGHBOUR, other: OTHER_PROVIDER });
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
    await installInPi(withCursorTools(cli), { reminder: REMINDER });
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

  test("Esc at a dialog stops the turn", async () => {
    await using cli = standIn();
    await installInPi(withCursorTools(cli));
    await using pi = new PiHost(version, cli);
    await pi.prompt("!shell touch asked\n!write after.txt x");
    await until(() => cli.turns[0]!.signal.aborted);
    expect([exists(cli, "asked"), exists(cli, "after.txt")]).toEqual([false, false]);
    expect((await pi.prompt("!say Again")).text).toBe("Again");
  });
});

test("without a UI, `approve` decides", async () => {
  await using cli = standIn();
  await installInPi(withCursorTools(cli));
  const args = ["-p", "Go\n!shell touch made"];
  expect((await runPi(PI, cli, { args })).stderr).toMatch(/touch made.*nobody to ask/s);
  expect(exists(cli, "made")).toBe(false);
  await runPi(PI, cli, { args, env: { CURSORX_APPROVE: "all" } });
  expect(exists(cli, "made")).toBe(true);
});

test("an edit made behind a running command is seen, although Esc comes before its card", async () => {
  await using cli = standIn({ model: (turn) => Promise.all([turn.shell("sleep 600"), edit(turn)]) });
  await installInPi(withCursorTools(cli));
  await using pi = new PiHost(PI, cli, { env: { CURSORX_APPROVE: "all" } });
  const edit = (turn: ModelTurn) =>
    pi.waitFor(({ type }) => type === "tool_execution_start").then(() => turn.write("a.txt", "x"));
  const stopped = pi.prompt("Go");
  await pi.waitFor((event) => JSON.stringify(event).includes("Meanwhile: Write a.txt"));
  await pi.command("abort");
  expect((await stopped).calls).toMatchObject([{ result: "Meanwhile: Write a.txt\nStopped.", isError: true }]);
});

test.each([
  { args: ["--no-tools"], allowed: [false, false, false], thinking: /Read .*a.txt\nNot allowed/ },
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
  await installInPi(withCursorTools(cli));
  await using pi = new PiHost(PI, cli, { args: [...args], env: { CURSORX_APPROVE: "all" } });
  const run = await pi.prompt("Go");
  expect(outcomes).toEqual([...allowed]);
  expect(run).toMatchObject({ text: "Done", calls: [] });
  expect(run.thinking).toMatch(thinking);
});

test("a server in ~/.cursor/mcp.json works, an allow rule spares the dialog, and --no-mcp switches it off", async () => {
  await using cli = standIn();
  cli.addServer("notes");
  writeFileSync(
    join(cli.home, ".cursor/cli-config.json"),
    JSON.stringify({ permissions: { allow: ["Mcp(notes:*)"] } }),
  );
  await installInPi(withCursorTools(cli));
  await using pi = new PiHost(PI, cli);
  expect((await pi.prompt("!mcp notes_search {}")).calls).toMatchObject([
    { arguments: { tool: "MCP", subject: "notes: notes_search {}" }, isError: false },
  ]);

  await runPi(PI, cli, { args: ["--no-mcp", "-p", "Hi"] });
  expect(cli.turns.map(({ tools }) => tools.map(({ name }) => name))).toEqual([["notes_search"], []]);
});

test("steering just as Cursor's turn ends loses no edit, not even in a later rebuild", async () => {
  await using cli = standIn();
  await installInPi(withCursorTools(cli), { gate: GATE });
  await using pi = new PiHost(PI, cli);
  cli.model = async (turn) => {
    cli.model = (next) => next.say("Steered");
    await turn.write("first.txt", "x");
    await turn.write("second.txt", "x");
    await turn.say("Both are written.");
    await pi.command("steer", { message: "One more thing" });
    writeFileSync(join(cli.workspace, "open"), "");
  };
  expect((await pi.prompt("Go")).thinking).toMatch(/Write second.txt.*Both are written/s);
  expect(JSON.stringify(cli.turns[1]!.context)).toContain("second.txt");

  await pi.command("clone");
  await pi.prompt("And now?");
  expect(cli.turns[2]!.sessionId).not.toBe(cli.turns[1]!.sessionId);
  expect(cli.turns[2]!.prompt).toMatch(/first.txt.*second.txt/s);
});

test("a watch, a hook's refusal and an edit that a drop interrupts are shown for what they are", async () => {
  await using cli = standIn();
  const refusal = `grep -q forbidden && echo '{"permission":"deny","user_message":"Not on Fridays"}'; true`;
  await Bun.write(
    join(cli.home, ".cursor/hooks.json"),
    JSON.stringify({ version: 1, hooks: { beforeShellExecution: [{ command: refusal }] } }),
  );
  await installInPi(withCursorTools(cli));
  await using pi = new PiHost(PI, cli, { env: { CURSORX_APPROVE: "all" } });

  cli.model = async (turn) => {
    await turn.shell("echo forbidden");
    await turn.background("sleep 600");
    await turn.say("The server runs.");
    await turn.watch("the server");
  };
  const run = await pi.prompt("Go");
  expect(run.calls[0]!.result).toContain("Not on Fridays");
  expect([run.text, run.last.stopReason]).toEqual(["The server runs.", "stop"]);
  expect(cards(run).at(-1)).toContain("Watching: the server");

  cli.model = async (turn) => {
    const rawInput = { path: join(cli.workspace, "half.txt") };
    await turn.update({
      sessionUpdate: "tool_call",
      toolCallId: "e",
      kind: "edit",
      title: "Edit File",
      status: "in_progress",
      rawInput,
    });
    cli.model = (later) => later.say("Checked");
    await turn.fail("Error: ConnectError: [unavailable] read ECONNRESET");
  };
  expect((await pi.prompt("Edit")).calls).toMatchObject([
    { arguments: { subject: "half.txt" }, result: "Interrupted" },
  ]);
  expect(cli.turns).toHaveLength(3);
  expect(cli.turns[2]!.prompt).toContain("half.txt");
});

test("Pi 1 handing a run to another provider at a card ends Cursor's turn", async () => {
  await using cli = standIn();
  await installInPi(withCursorTools(cli), { neighbour: NEIGHBOUR, other: OTHER_PROVIDER });
  await using pi = new PiHost(PI, cli);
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
