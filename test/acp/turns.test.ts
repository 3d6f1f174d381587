import { expect, test } from "bun:test";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { latestRows } from "../../src/engine/journal-queries.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";
import { editorOn } from "./editor.ts";

const PNG = "iVBORw0KGgoAAAANSUhEUg==";
const FORMS = { elicitation: { form: {} } };
const textsOf = ({ content }) => content.map((block) => block.content?.text).join("\n");

test("a turn shows its thinking, its calls and its text, then the context, and is journalled under the editor", async () => {
  await using cli = standIn({
    quirks: { storesContextSize: { ownTokens: 28_000 } },
    async model(turn) {
      await turn.think("Hmm");
      await turn.write("a.txt", "one\n");
      await turn.edit("a.txt", "one", "two");
      await turn.shell("echo '```'; exit 3");
      await turn.todos([
        { id: "1", content: "Look", status: "in_progress" },
        { id: "2", content: "Skip", status: "cancelled" },
      ]);
      await turn.say("Done", ".");
    },
  });
  await using editor = await editorOn(cli);
  const path = join(cli.workspace, "a.txt");

  const turn = await editor.say(await editor.open(), "Go");

  expect(turn).toMatchObject({ stopReason: "end_turn", text: "Done.", thinking: "Hmm" });
  expect(turn.cards).toMatchObject([
    {
      title: "Write `a.txt`",
      kind: "edit",
      status: "completed",
      locations: [{ path }],
      content: [{ type: "diff", path, oldText: null }],
    },
    { content: [{ type: "diff", oldText: "one\n", newText: "two\n" }] },
    { title: "echo '```'; exit 3", kind: "execute", status: "failed", rawOutput: { exitCode: 3 } },
  ]);
  expect(textsOf(turn.cards[2])).toStartWith("````\n```\n````");
  expect(editor.all("plan")).toMatchObject([{ entries: [{ content: "Look", status: "in_progress" }] }]);
  expect(turn.updates.at(-1)).toMatchObject({ sessionUpdate: "usage_update", size: 200_000 });
  expect(turn.updates.at(-1).used).toBeWithin(28_000, 29_000);
  expect(latestRows(cli.env, 5, {})).toMatchObject([{ host: "zed" }]);
});

test("a name that reads as Markdown stays text in a title, and is shown whole in a request", async () => {
  await using cli = standIn();
  await using editor = await editorOn(cli);
  editor.choose = () => "reject_once";
  const prompt = "!write __init__.py x\n!grep `a`*b*\n!fetch http://127.0.0.1:0/*a*";

  const { cards } = await editor.say(await editor.open(), prompt);

  const drawn = cards.slice(0, 2).map(({ title }) => Bun.markdown.html(title).trim());
  expect(drawn).toEqual(["<p>Write <code>__init__.py</code></p>", "<p>Grep <code>`a`*b*</code></p>"]);
  expect(textsOf(editor.requests[0].toolCall)).toMatch(/^```\n.*\/\*a\*/);
});

test("an editor that draws terminals gets a command's output in one, also in a replay", async () => {
  await using cli = standIn({ quirks: { namesOnlyInRequests: true } });
  await using editor = await editorOn(cli, { capabilities: { _meta: { terminal_output: true } } });
  const { sessionId } = await editor.open();
  const live = await editor.say({ sessionId }, String.raw`!shell printf 'a\033[2Jb'; exit 3`);
  const from = editor.updates.length;
  await editor.agent.request("session/load", { sessionId, cwd: cli.workspace, mcpServers: [] });

  const terminalId = live.cards[0].toolCallId;
  for (const updates of [live.updates, editor.updates.slice(from)]) {
    expect(updates.filter(({ _meta }) => _meta)).toMatchObject([
      {
        sessionUpdate: "tool_call",
        title: expect.stringMatching(/^printf/),
        _meta: { terminal_info: { terminal_id: terminalId } },
      },
      {
        sessionUpdate: "tool_call_update",
        status: "failed",
        content: [{ type: "terminal", terminalId }],
        _meta: { terminal_output: { terminal_id: terminalId, data: "ab" }, terminal_exit: { exit_code: 3 } },
      },
    ]);
  }
});

test("images, embedded files and links reach the model, unless a Read rule denies them", async () => {
  await using cli = standIn({ model: (turn) => turn.say("Seen") });
  await using editor = await editorOn(cli, { policy: { deny: ["Read(./.env)"] } });
  for (const name of ["a b.txt", ".env"]) writeFileSync(join(cli.workspace, name), `In ${name}`);
  writeFileSync(join(cli.workspace, "paper.pdf"), "%PDF\0");
  const uri = (name) => pathToFileURL(join(cli.workspace, name)).href;
  const link = (target) => ({ type: "resource_link", name: "x", uri: target });
  const embedded = (target) => ({ type: "resource", resource: { uri: target, text: "Unsaved words" } });
  const image = { type: "image", mimeType: "image/png", data: PNG };
  const thread = await editor.open();

  await editor.say(
    thread,
    "Compare ",
    link(uri("a b.txt")),
    "with",
    embedded(`${uri("new.ts")}#L1:2`),
    link(uri(".")),
    link("https://example.com/"),
    link(uri("paper.pdf")),
    link("file:///dev/zero"),
    image,
  );

  const [{ prompt, images }] = cli.turns;
  expect(prompt).toMatch(
    /^Compare @a b.txt with @new.ts#L1:2 @\S+ @https:\/\/example.com\/ @paper.pdf @\/dev\/zero[^]*In a b.txt[^]*Unsaved words/,
  );
  expect(images).toEqual([{ mimeType: "image/png", data: PNG }]);
  for (const block of [
    link(uri(".env")),
    embedded(`${uri(".env")}#L1`),
    embedded(join(cli.workspace, ".env")),
    embedded(".env"),
    embedded(join(cli.workspace, ".env#L1-2")),
    embedded(".env:3"),
    embedded(`zed:///agent/selection?${new URLSearchParams({ path: join(cli.workspace, ".env") })}#L1:1`),
    { ...image, uri: uri(".env") },
  ]) {
    expect((await editor.say(thread, "See", block)).error).toMatchObject({
      code: -32602,
      message: expect.stringContaining("Read(./.env)"),
    });
  }
  for (const block of [" ", { ...image, data: "AAAA" }, { ...image, type: "audio" }, link(uri("gone.txt"))]) {
    expect((await editor.say(thread, block)).error.code).toBe(-32602);
  }
  expect(cli.turns).toHaveLength(1);
});

test.each([
  ["a URI that is not encoded", (folder, name) => `file://${folder}/C#/${name}`],
  ["a URI that ends in a line", (folder, name) => `${pathToFileURL(join(folder, "C#", name)).href}:3`],
  ["a name and a line, which look like a URI", (_, name) => `${name}:3`],
])("a file that is given by %s is attached, unless a Read rule denies it", async (_, spell) => {
  await using cli = standIn({ model: (turn) => turn.say("Seen") });
  await using editor = await editorOn(cli, { policy: { deny: ["Read(**/keys.txt)"] } });
  for (const name of ["a.txt", "keys.txt", "C#/a.txt", "C#/keys.txt"])
    await Bun.write(join(cli.workspace, name), "#heron");
  const thread = await editor.open();

  const resource = { uri: spell(cli.workspace, "keys.txt"), text: "A key" };
  expect((await editor.say(thread, { type: "resource", resource })).error?.message).toContain("Read(**/keys.txt)");
  await editor.say(thread, { type: "resource_link", name: "a", uri: spell(cli.workspace, "a.txt") });
  expect(cli.turns.map(({ prompt }) => prompt)).toEqual([expect.stringContaining("#heron")]);
});

test("a request can be rejected, allowed once, or allowed for the rest of this thread alone", async () => {
  await using cli = standIn({ model: (turn) => turn.shell("echo ran >> log").then(() => turn.say("Done")) });
  await using editor = await editorOn(cli);
  const thread = await editor.open();
  const statuses = [];
  for (const choice of ["reject_once", "allow_once", "allow_always", "reject_once"]) {
    editor.choose = () => choice;
    statuses.push((await editor.say(thread, "Go")).cards[0].status);
  }
  statuses.push((await editor.say(await editor.open(), "Go")).cards[0].status);

  expect([statuses, editor.requests.length]).toEqual([["failed", "completed", "completed", "completed", "failed"], 4]);
  expect(editor.requests[0].toolCall).toMatchObject({ kind: "execute", title: "echo ran >> log" });
  expect(cli.received.filter(({ message }) => message.result?.outcome?.optionId === "allow-always")).toEqual([]);
});

test("a request shows a command with its line breaks", async () => {
  await using cli = standIn({ model: (turn) => turn.shell("echo # note\ntouch x").then(() => turn.say("Done")) });
  await using editor = await editorOn(cli);
  editor.choose = () => "reject_once";
  await editor.say(await editor.open(), "Go");

  expect(textsOf(editor.requests[0].toolCall)).toContain("# note\ntouch x");
});

test("a plan is shown in its request, and a question becomes a form", async () => {
  const outcomes = [];
  const options = ["red", "blue"].map((id) => ({ id, label: id.toUpperCase() }));
  await using cli = standIn({
    async model(turn) {
      outcomes.push(await turn.plan({ name: "Paint", plan: "1. Sand it" }));
      outcomes.push(
        await turn.ask([
          { id: "one", prompt: "Which?", options },
          { id: "some", prompt: "Also?", options, allowMultiple: true },
        ]),
      );
    },
  });
  await using editor = await editorOn(cli, { capabilities: FORMS });
  editor.fill = () => ({ action: "accept", content: { one: "blue", some: ["red", "green"] } });
  await editor.say(await editor.open(), "Go");
  await using plain = await editorOn(cli);
  plain.choose = () => "reject_once";
  const { cards } = await plain.say(await plain.open(), "Go");

  expect(textsOf(editor.requests[0].toolCall)).toContain("1. Sand it");
  expect(outcomes).toMatchObject([
    { outcome: "accepted" },
    { answers: [{ selectedOptionIds: ["blue"] }, { selectedOptionIds: ["red"] }] },
    { outcome: "rejected" },
    { outcome: "skipped" },
  ]);
  expect(cards).toContainEqual(expect.objectContaining({ title: expect.stringContaining("Which? (RED, BLUE)") }));
});

test("a failure is an error with the next step, and never an answer", async () => {
  await using cli = standIn();
  await using editor = await editorOn(cli);

  const { text, error } = await editor.say(await editor.open(), "!fail");

  expect([text, error.code, error.data]).toEqual(["", -32603, { code: "quota" }]);
  expect(error.message).toMatch(/Upgrade your plan.*dashboard/);
});

test("a user who is signed out gets auth_required, signs in, and goes on in the same thread", async () => {
  await using cli = standIn({ quirks: { signedOut: true } });
  await using editor = await editorOn(cli, { capabilities: { auth: { terminal: true } } });
  const thread = await editor.open();
  const [{ id: methodId }, inTerminal] = editor.about.authMethods;

  expect((await editor.say(thread, "Hi")).error.code).toBe(-32000);
  await expect(editor.set(thread, "model", "gpt-5.5")).rejects.toMatchObject({ code: -32000 });
  await editor.agent.request("authenticate", { methodId });
  await editor.agent.request("authenticate", { methodId });

  expect([editor.links.length, inTerminal.args]).toEqual([1, ["--login"]]);
  expect((await editor.say(thread, "Hi")).text).toBe("You said: Hi");
  await until(() => editor.all("config_option_update").length > 0, 10_000);
});

test.each([
  ["a notice", { session: { notices: {} } }, "notice"],
  ["a card", {}, "tool_call"],
])("going on after a drop is told in %s, apart from the answer", async (_, capabilities, kind) => {
  await using cli = standIn({
    model: (turn) =>
      cli.turns.length > 1
        ? turn.say("Done")
        : turn.ls(".").then(() => turn.fail("Error: RetriableError: [unavailable] down")),
  });
  await using editor = await editorOn(cli, { capabilities });

  const turn = await editor.say(await editor.open(), "Go");

  expect([turn.stopReason, turn.text.trim()]).toEqual(["end_turn", "Done"]);
  expect(editor.all(kind).at(-1).title).toContain("down");
});

test("a cancel ends a turn whose request is still open, and one that waits behind it", async () => {
  await using cli = standIn();
  await using editor = await editorOn(cli);
  const thread = await editor.open();
  editor.choose = () => new Promise(() => {});
  const turns = [editor.say(thread, "!shell touch ran"), editor.say(thread, "Next")];
  await until(() => editor.requests.length > 0);

  await editor.agent.notify("session/cancel", { sessionId: thread.sessionId });

  expect(await Promise.all(turns)).toMatchObject([
    { stopReason: "cancelled", cards: [{ status: "failed" }] },
    { stopReason: "cancelled" },
  ]);
  expect([existsSync(join(cli.workspace, "ran")), cli.turns.length]).toEqual([false, 1]);
});

test("our commands spend no prompt, and Cursor's are listed and passed on", async () => {
  await using cli = standIn();
  await Bun.write(join(cli.workspace, ".cursor/commands/review.md"), "Review it");
  await using editor = await editorOn(cli);
  const thread = await editor.open();
  const names = () =>
    editor
      .all("available_commands_update")
      .at(-1)
      ?.availableCommands.map(({ name }) => name);
  await until(() => names()?.includes("review"));
  await editor.say(thread, "!write a.txt one");
  const path = join(cli.workspace, "a.txt");

  expect((await editor.say(thread, "/diff")).text).toMatch(/^```diff\n[^]*\+one\n/);
  for (const blocks of [
    ["/undo a.txt"],
    ["/undo", "a.txt"],
    ["/undo", { type: "resource_link", name: "a", uri: path }],
  ])
    expect((await editor.say(thread, ...blocks)).error?.code).toBe(-32602);
  expect([(await editor.say(thread, "/undo")).text, existsSync(path)]).toEqual([
    expect.stringContaining("Removed a.txt"),
    false,
  ]);
  await editor.say(thread, "/redo");
  expect((await editor.say(thread, "/usage")).text).toStartWith("- This session: 1 prompt");
  expect([readFileSync(path, "utf8"), cli.turns.length, names().slice(0, 4)]).toEqual([
    "one\n",
    1,
    ["undo", "redo", "diff", "usage"],
  ]);

  // Zed misses a list that comes while it still draws a thread, and asks for its history once it is done.
  editor.updates.length = 0;
  await editor.agent.request("session/list", {});
  expect(names()).toContain("review");

  await editor.say(thread, "/review");
  expect(cli.turns[1].attached).toEqual(["review"]);
});

test("/diff shows only the start of a long diff, and says how to get the rest", async () => {
  await using cli = standIn({
    model: (turn) => turn.write("a.txt", "line\n".repeat(50_000)).then(() => turn.say("Done")),
  });
  await using editor = await editorOn(cli);
  const thread = await editor.open();
  await editor.say(thread, "Go");

  const { text } = await editor.say(thread, "/diff");

  expect(text.length).toBeLessThan(150_000);
  expect(text).toContain(`cursorx sessions diff ${thread.sessionId}`);
});

test("our commands do not wait for a free Cursor process", async () => {
  await using cli = standIn();
  await using editor = await editorOn(cli, { settings: { maxAgents: 1 } });
  const busy = await editor.open();
  const turn = editor.say(busy, "!stall");
  await until(() => cli.turns.length > 0);
  const thread = await editor.open();
  await until(() => editor.engine.running().length === 2);

  expect(await Promise.race([editor.say(thread, "/diff").then(() => "answered"), turn])).toBe("answered");
});

test("an untrusted project starts nothing until the user has trusted it, in one request for all threads", async () => {
  await using cli = standIn();
  await Bun.write(join(cli.workspace, ".cursor/hooks.json"), "{}");
  await using editor = await editorOn(cli);
  const thread = await editor.open();
  editor.choose = () => "reject_once";

  expect((await editor.say(thread, "Hi")).error.data.code).toBe("untrusted");
  expect(cli.processes.map(({ cwd }) => cwd)).not.toContain(cli.workspace);
  editor.choose = () => "allow_once";
  for (const each of [thread, thread, await editor.open()])
    expect((await editor.say(each, "Hi")).stopReason).toBe("end_turn");
  expect(editor.requests).toHaveLength(2);
  expect(textsOf(editor.requests[0].toolCall)).toContain(".cursor/hooks.json");
});
