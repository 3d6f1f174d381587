import { describe, expect, test } from "bun:test";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { MAX_MESSAGE_BYTES } from "../../src/acp/transport.ts";
import { profilesFolder } from "../../src/cursor/profile-folders.ts";
import { withReplay } from "../../src/replay/replay.ts";
import { commitFiles } from "../mcp/mcp-client.ts";
import { binary, cursorx } from "../support/binary.ts";
import { JsonChild } from "../support/json-child.ts";
import { asRecording, oneWay, rowsOf, twoWay } from "../support/published-recordings.ts";
import { RECORDINGS } from "../support/shared-material.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";
import { digest, editorOn } from "./editor.ts";

const sessionStarts = (cli) => cli.received.filter(({ message }) => message.method === "session/new");

test("a thread opens although Cursor has not answered, and that start gets the editor's MCP servers", async () => {
  await using cli = standIn({ quirks: { hangsOn: "session/new" } });
  await using editor = await editorOn(cli);
  const mcpServers = [
    { name: "local", command: "/bin/true", args: ["-v"], env: [{ name: "A", value: "b" }] },
    { type: "http", name: "web", url: "http://127.0.0.1:0/", headers: [{ name: "X", value: "y" }] },
  ];

  await editor.open({ mcpServers });

  expect((await until(() => sessionStarts(cli)[0])).message.params.mcpServers).toEqual(mcpServers);
});

test("an MCP server whose command is missing gets a notice, since Cursor drops it without a word", async () => {
  await using cli = standIn();
  await using editor = await editorOn(cli);

  await editor.open({ mcpServers: [{ name: "notes", command: "no-such-program", args: [], env: [] }] });

  await until(() => JSON.stringify(editor.updates).includes("was not found, so its tools will be missing"));
});

test("many open threads keep to the cap, start few processes, and each can still be used", async () => {
  await using cli = standIn({ quirks: { delaysMs: { session: 300 } } });
  await using editor = await editorOn(cli, { settings: { maxAgents: 2 } });
  await editor.engine.cursor.models();
  // They are more than the pool lets wait.
  const threads = await Promise.all(Array.from({ length: 150 }, () => editor.open()));

  for (const thread of [threads[149], threads[5]]) {
    expect((await editor.say(thread, "Hi")).text).toBe("You said: Hi");
    expect(cli.living().length).toBeLessThanOrEqual(2);
  }
  expect(sessionStarts(cli).length).toBeLessThan(15);
});

test("a chat moves from the terminal to the editor and back, and can be closed and deleted", async () => {
  await using cli = standIn();
  const inTerminal = (prompt) =>
    cursorx(["-p", "-s", "work", "-m", "gpt-5.5-high", prompt], { env: cli.env, cwd: cli.workspace });
  await inTerminal("!write a.txt one");
  await using editor = await editorOn(cli);
  await editor.engine.cursor.models();
  const thread = { sessionId: "work", cwd: cli.workspace, mcpServers: [] };
  const listed = async (cwd) => (await editor.agent.request("session/list", { cwd })).sessions;

  expect([await listed(cli.workspace), await listed(cli.home)]).toMatchObject([
    [{ sessionId: "work", title: "!write a.txt one" }],
    [],
  ]);
  const { configOptions } = await editor.agent.request("session/load", thread);
  expect(digest(editor.updates)).toMatchObject({
    asked: "!write a.txt one",
    cards: [{ kind: "edit", status: "completed", content: [{ type: "diff", newText: "one" }] }],
    text: expect.stringContaining("write gave"),
  });
  expect(configOptions[1].currentValue).toBe("gpt-5.5");
  await editor.say(thread, "From the editor");
  expect((await inTerminal("Back")).stdout).toContain("From the editor");
  expect((await editor.say(thread, "Again")).cards).toMatchObject([
    { title: expect.stringContaining("1 turn outside") },
  ]);
  expect((await editor.say(thread, "Once more")).cards).toEqual([]);

  await editor.agent.request("session/close", thread);
  expect([(await editor.say(thread, "Hi")).error.code, cli.living()]).toEqual([-32002, []]);
  await expect(editor.agent.request("session/load", { ...thread, cwd: cli.home })).rejects.toThrow(
    /belongs to .* Open that folder in the editor/,
  );
  await editor.agent.request("session/delete", thread);
  expect([await listed(), readdirSync(profilesFolder(cli.env))]).toEqual([[], []]);
  await expect(editor.agent.request("session/load", thread)).rejects.toMatchObject({ code: -32002 });
});

test("a chat that has a worktree says that its edits are not in the project", async () => {
  await using cli = standIn();
  commitFiles(cli, { "a.txt": "one" });
  await cursorx(["-p", "--worktree", "-s", "aside", "Hi"], { env: cli.env, cwd: cli.workspace });
  await using editor = await editorOn(cli);

  await editor.agent.request("session/resume", { sessionId: "aside", cwd: cli.workspace });

  expect((await until(() => digest(editor.updates).cards[0])).title).toContain("`cursorx sessions apply aside`");
});

test("a task that still runs is shown from its start, and its request is answered in the editor", async () => {
  const loaded = Promise.withResolvers();
  await using cli = standIn({
    async model(turn) {
      await turn.say("Early. ");
      await turn.ls(".");
      await loaded.promise;
      await turn.say((await turn.shell("echo Late.")).text);
    },
  });
  await cursorx(["-p", "--detach", "-s", "job", "Go"], { env: cli.env, cwd: cli.workspace });
  await until(() => cli.turns[0]?.context.some(({ role }) => role === "tool"));
  await using editor = await editorOn(cli);

  await editor.agent.request("session/load", { sessionId: "job", cwd: cli.workspace, mcpServers: [] });
  await until(() => digest(editor.updates).text.includes("Early"));
  loaded.resolve();
  await until(() => digest(editor.updates).text.includes("Late"));

  expect(digest(editor.updates)).toMatchObject({ asked: "Go", text: "Early. \n\nLate.\n", cards: { length: 3 } });
  expect(digest(editor.updates).cards[0].title).toContain("`cursorx stop job`");
  expect(editor.requests).toHaveLength(1);
});

test("a cancel ends a task that is followed, and its open call is shown to have failed", async () => {
  await using cli = standIn();
  const task = ["-p", "--detach", "--approve", "all", "-s", "job", "!shell sleep 20"];
  await cursorx(task, { env: cli.env, cwd: cli.workspace });
  await using editor = await editorOn(cli);
  await editor.agent.request("session/load", { sessionId: "job", cwd: cli.workspace, mcpServers: [] });
  await until(() => digest(editor.updates).cards[1]?.kind === "execute");

  await editor.agent.notify("session/cancel", { sessionId: "job" });

  await until(() => digest(editor.updates).cards[1].status === "failed", 10_000);
  expect(cli.turns[0].signal.aborted).toBe(true);
});

test("a task that waits for a place outlasts a delete and a change of mode, and its prompt is shown once it starts", async () => {
  await using cli = standIn();
  const launch = { env: { ...cli.env, CURSORX_MAX_AGENTS: "1" }, cwd: cli.workspace };
  await cursorx(["-p", "--detach", "-s", "first", "!stall"], launch);
  await cursorx(["-p", "--detach", "-s", "job", "Hello"], launch);
  await using editor = await editorOn(cli);
  const thread = { sessionId: "job", cwd: cli.workspace, mcpServers: [] };

  try {
    await editor.agent.request("session/load", thread);
    await until(() => digest(editor.updates).cards.length > 0);
    await expect(editor.agent.request("session/delete", thread)).rejects.toThrow("has a task that has not ended");
    await editor.set(thread, "mode", "read-only");
  } finally {
    await cursorx(["stop", "first"], launch);
  }

  await until(() => digest(editor.updates).text === "You said: Hello");
  expect(digest(editor.updates).asked).toBe("Hello");
});

test("a turn that runs elsewhere is shown once it has ended, and one that was cancelled is marked", async () => {
  const loaded = Promise.withResolvers();
  await using cli = standIn({
    model: (turn) => (cli.turns.length === 1 ? turn.stall() : loaded.promise.then(() => turn.say("Late."))),
  });
  await using other = await editorOn(cli);
  const thread = await other.open();
  const cancelled = other.say(thread, "One");
  await until(() => cli.turns.length === 1);
  await other.agent.notify("session/cancel", { sessionId: thread.sessionId });
  await cancelled;
  void other.say(thread, "Two");
  await until(() => cli.turns.length === 2);
  await using editor = await editorOn(cli, { capabilities: { session: { notices: {} } } });

  await editor.agent.request("session/load", { sessionId: thread.sessionId, cwd: cli.workspace, mcpServers: [] });
  await until(() => editor.all("notice").length > 0);
  loaded.resolve();
  await until(() => digest(editor.updates).text, 10_000);

  expect(digest(editor.updates)).toMatchObject({
    asked: "OneTwo",
    text: "Late.",
    cards: [{ title: "This turn was cancelled." }],
  });
});

test.each(["stdin ends", "SIGTERM"])(
  "the binary answers bad messages and goes on, and Cursor goes when %s",
  async (ending) => {
    await using cli = standIn();
    const messages = [];
    await using child = new JsonChild([await binary(), "acp"], { env: cli.env, cwd: cli.home }, (message) =>
      messages.push(message),
    );
    const ask = (line) => {
      const before = messages.filter((message) => !message.method).length;
      child.write(`${typeof line === "string" ? line : JSON.stringify({ jsonrpc: "2.0", id: before, ...line })}\n`);
      return until(() => messages.filter((message) => !message.method)[before]);
    };
    const opening = (params) => ({ method: "session/new", params: { cwd: cli.workspace, mcpServers: [], ...params } });
    await ask({ method: "initialize", params: { protocolVersion: 99 } });
    const bad = [
      ["{nope", -32700],
      ["[]", -32600],
      [{ method: 5 }, -32600],
      [{ method: "cursor/list_available_models" }, -32601],
      [{ method: "session/prompt", params: {} }, -32602],
      [opening({ cwd: "here" }), -32602],
      [opening({ cwd: join(cli.root, "nowhere") }), -32602],
      ...(ending === "SIGTERM" ? [[`"${"x".repeat(MAX_MESSAGE_BYTES)}"`, -32700]] : []),
    ];
    for (const [line, code] of bad) expect((await ask(line)).error?.code).toBe(code);

    const { sessionId } = (await ask(opening())).result;
    child.send({
      jsonrpc: "2.0",
      id: "p",
      method: "session/prompt",
      params: { sessionId, prompt: [{ type: "text", text: "!stall" }] },
    });
    await until(() => cli.turns.length > 0);
    if (ending === "SIGTERM") child.process.kill();

    expect(await (ending === "SIGTERM" ? child.process.exited : child.close())).toBe(0);
    expect([messages[0].result.protocolVersion, cli.living()]).toEqual([1, []]);
  },
);

test("SIGTERM ends the binary although the editor has stopped reading", async () => {
  const isBlocked = Promise.withResolvers();
  await using cli = standIn({ model: (turn) => turn.say("x".repeat(2 ** 20)).then(isBlocked.resolve) });
  const child = spawn(await binary(), ["acp"], { env: cli.env, stdio: ["pipe", "pipe", "inherit"] });
  using _ = { [Symbol.dispose]: () => child.kill("SIGKILL") };
  const ask = (method, params) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: 1, method, params })}\n`);
  ask("initialize", { protocolVersion: 1 });
  await once(child.stdout, "data");
  ask("session/new", { cwd: cli.workspace, mcpServers: [] });
  const [reply] = await once(child.stdout, "data");
  child.stdout.pause();
  const { sessionId } = JSON.parse(String(reply).split("\n")[0]).result;
  ask("session/prompt", { sessionId, prompt: [{ type: "text", text: "Go" }] });
  await isBlocked.promise;
  await until(() => child.stdout.readableLength >= child.stdout.readableHighWaterMark);

  child.kill();

  expect([await once(child, "exit"), cli.living()]).toEqual([[0, null], []]);
});

describe.skipIf(!RECORDINGS)("with a recording of the real CLI behind it, every message fits the schema", () => {
  const text = (pattern) =>
    readFileSync([...new Bun.Glob(pattern).scanSync({ cwd: join(RECORDINGS, "acp"), absolute: true })][0], "utf8");
  const agentSide = (pattern) => oneWay(rowsOf(text(pattern)), ["initialize", "session/new", "session/prompt"]);

  test.each([
    ["*/cursor_agent_tools.jsonl", { stopReason: "end_turn", cards: { length: 5 } }],
    ["*/cursor_permission_reject.jsonl", { cards: [{}, { status: "failed" }, {}] }],
    ["*/cursor_cancel.jsonl", { stopReason: "cancelled" }],
    ["*/subagent-and-todos/**/stdout.jsonl", { cards: [{ kind: "think" }, { kind: "read" }] }],
    ["*/p5c/**/stdout.jsonl", { cards: [{ kind: "other" }] }],
    ["*/background*/**/stdout.jsonl", { text: "", error: { data: { code: "quota" } } }],
  ])("%s", async (pattern, shown) => {
    await using cli = standIn();
    const isTwoWay = pattern.includes("cursor_");
    const file = join(cli.root, "recording.jsonl");
    writeFileSync(file, asRecording(isTwoWay ? twoWay(text(pattern)) : agentSide(pattern)));
    const settings = { model: isTwoWay ? "composer-2.5-fast" : "auto" };
    await using editor = await editorOn(cli, { settings, driver: withReplay(file, { env: cli.env }) });
    editor.choose = () => (isTwoWay ? "reject_once" : "allow_once");

    expect(await editor.say(await editor.open(), "Go")).toMatchObject(shown);
  });
});
