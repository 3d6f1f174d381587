import { describe, expect, test } from "bun:test";
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CursorAgent } from "../../src/index.ts";
import { acpViolations } from "../support/acp-schema.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";
import { agentOn, lookupServer, PNG } from "./fixtures.ts";

describe("a prompt", () => {
  test("gives the text and the tool rounds, and leaves no process or profile", async () => {
    await using cli = standIn({
      async model(turn) {
        await turn.say("Looking.");
        await turn.read("notes.txt");
        await turn.shell("echo out; exit 3");
        await turn.say("Done.");
      },
    });
    writeFileSync(join(cli.workspace, "notes.txt"), "a note");
    await using agent = agentOn(cli, { approve: "all" });

    const result = await agent.prompt("Go");

    expect(result).toMatchObject({ text: "Looking.\n\nDone.", stopReason: "end_turn", model: { family: "auto" } });
    expect(result.completedToolRounds).toMatchObject([
      { id: expect.any(String), name: "read", result: "a note", status: "completed" },
      { name: "shell", arguments: { command: "echo out; exit 3" }, status: "failed", exitCode: 3 },
    ]);
    expect(cli.turns.map(({ prompt, cwd }) => [prompt, cwd])).toEqual([["Go", cli.workspace]]);
    expect(cli.living()).toEqual([]);
    expect(existsSync(cli.processes.at(-1).env.CURSOR_CONFIG_DIR)).toBe(false);
    expect(acpViolations(cli.received.map((it) => it.message))).toEqual([]);
  });

  test("without a key is a new conversation", async () => {
    await using cli = standIn();
    await using agent = agentOn(cli);
    const [first, second] = [await agent.prompt("one"), await agent.prompt("two")];
    expect(second.text).toBe("You said: two");
    expect(second.sessionId).not.toBe(first.sessionId);
  });

  test("takes images as paths and as bytes", async () => {
    await using cli = standIn();
    writeFileSync(join(cli.workspace, "misnamed.jpg"), PNG);
    await using agent = agentOn(cli);
    await agent.prompt("Look", { images: ["misnamed.jpg", PNG] });
    const image = { mimeType: "image/png", data: PNG.toString("base64") };
    expect(cli.turns[0].images).toEqual([image, image]);
  });

  test.each([
    ["is empty", " ", {}, /can be empty only/],
    ["misspells an option", "Look", { image: ["a.png"] }, /Unknown option image/],
    ["has one image in place of a list", "Look", { images: "a.png" }, /images option must be a list/],
    ["has a controller in place of its signal", "Look", { signal: new AbortController() }, /must be an AbortSignal/],
    ["names a missing image", "Look", { images: ["gone.png"] }, /Cannot read .*gone\.png/],
    ["holds bytes that are no image", "Look", { images: [Buffer.from("text")] }, /not a PNG/],
  ])("that %s is refused before Cursor starts", async (_, text, options, message) => {
    await using cli = standIn();
    await using agent = agentOn(cli);
    await expect(agent.prompt(text, options)).rejects.toMatchObject({
      code: "usage",
      message: expect.stringMatching(message),
    });
    expect(cli.processes).toEqual([]);
  });

  test("rejects with the typed error when the turn fails", async () => {
    await using cli = standIn();
    await using agent = agentOn(cli);
    await expect(agent.prompt("!fail")).rejects.toMatchObject({ name: "CursorxError", code: "quota" });
    expect(cli.living()).toEqual([]);
  });

  test.each(["!crash", "!fail Error: RetriableError: [canceled] http/2 stream closed"])(
    "goes on from its effects, and is not sent again: %s",
    async (ending) => {
      await using cli = standIn();
      await using agent = agentOn(cli);
      const { finalText, completedToolRounds } = await agent.prompt(`!write a.txt x\n${ending}`);
      expect([finalText, completedToolRounds.length]).toEqual([expect.stringMatching(/^I read the result/), 1]);
      expect(cli.turns).toHaveLength(2);
    },
  );

  test("that is aborted keeps its text so far", async () => {
    await using cli = standIn();
    await using agent = agentOn(cli);
    const abort = new AbortController();
    cli.model = async (turn) => {
      await turn.say("So far");
      await turn.read("missing");
      abort.abort();
      await turn.stall();
    };
    expect(await agent.prompt("Go", { signal: abort.signal })).toMatchObject({
      text: "So far",
      stopReason: "cancelled",
    });
  });

  test("that is aborted while Cursor starts leaves nothing running", async () => {
    await using cli = standIn({ quirks: { hangsOn: "session/new" } });
    await using agent = agentOn(cli);
    const abort = new AbortController();
    const result = agent.prompt("Go", { signal: abort.signal });
    await until(() => cli.received.some(({ message }) => message.method === "session/new"));
    abort.abort();
    expect((await result).stopReason).toBe("cancelled");
    expect(cli.living()).toEqual([]);
  });
});

describe("a stream", () => {
  test("yields events while the turn runs, and ends in one done", async () => {
    const seen = Promise.withResolvers();
    await using cli = standIn({
      async model(turn) {
        await turn.think("Hm");
        await seen.promise;
        await turn.say("Yes");
      },
    });
    await using agent = agentOn(cli);
    const types = [];
    for await (const event of agent.stream("Go")) {
      types.push(event.type);
      if (event.type === "thinking") seen.resolve();
    }
    expect(types).toEqual(["start", "thinking", "text", "done"]);
  });

  test("ends in an error event instead of throwing", async () => {
    await using cli = standIn({ quirks: { signedOut: true } });
    await using agent = agentOn(cli);
    expect(await Array.fromAsync(agent.stream("Go"))).toMatchObject([{ type: "error", error: { code: "signed_out" } }]);
  });

  test("that is left early cancels the turn, and the session goes on", async () => {
    await using cli = standIn();
    await using agent = agentOn(cli);
    const session = agent.session("a");
    for await (const event of session.stream("!think\n!stall")) if (event.type === "thinking") break;
    expect((await session.prompt("next")).text).toStartWith("You said: next\nEarlier you said: !stall");
    expect(cli.turns[1].pid).toBe(cli.turns[0].pid);
  });
});

describe("a session", () => {
  test("queues its prompts in order, in one process, sending each once", async () => {
    await using cli = standIn();
    await using agent = agentOn(cli);
    const results = await Promise.all(["one", "two", "three"].map((text) => agent.session("a").prompt(text)));
    expect(results[2]).toMatchObject({ text: "You said: three\nEarlier you said: one | two", sessionId: "a" });
    expect(cli.turns.map(({ prompt }) => prompt)).toEqual(["one", "two", "three"]);
    expect(new Set(cli.turns.map(({ pid }) => pid)).size).toBe(1);
  });

  test("runs beside another", async () => {
    await using cli = standIn({ model: (turn) => until(() => cli.turns.length === 2).then(() => turn.say("both")) });
    await using agent = agentOn(cli);
    const results = await Promise.all(["a", "b"].map((key) => agent.session(key).prompt("Go")));
    expect(results.map(({ text }) => text)).toEqual(["both", "both"]);
  });

  test("drops a queued prompt that is aborted, without disturbing the rest", async () => {
    await using cli = standIn();
    await using agent = agentOn(cli);
    const session = agent.session("a");
    const [first, second] = [new AbortController(), new AbortController()];
    const running = session.prompt("!stall", { signal: first.signal });
    const queued = session.prompt("never", { signal: second.signal });
    const last = session.prompt("last");
    await until(() => cli.turns.length === 1);

    second.abort();
    expect((await queued).stopReason).toBe("cancelled");
    expect(cli.turns[0].signal.aborted).toBe(false);
    first.abort();
    await running;
    expect((await last).text).toBe("You said: last\nEarlier you said: !stall");
  });

  test("recaps a failed turn, with what its tools did, once", async () => {
    await using cli = standIn();
    await using agent = agentOn(cli);
    const session = agent.session("a");
    await session.prompt("first");
    await expect(session.prompt("!write made.txt x\n!fail")).rejects.toMatchObject({ code: "quota" });
    await session.prompt("third");
    await session.prompt("fourth");

    const [recap, after] = cli.turns.slice(2).map(({ prompt }) => prompt);
    expect(recap).toMatch(/:call id=.*\n.*made\.txt[^]*cut short[^]*third/);
    expect(recap).not.toContain("first");
    expect(after).toBe("fourth");
  });

  test("does not recap a prompt that was refused, which would be refused again", async () => {
    await using cli = standIn();
    await using agent = agentOn(cli);
    const refusal = agent.session("a").prompt("!fail Request blocked We are unable to serve this request");
    await expect(refusal).rejects.toMatchObject({ code: "refused" });
    await agent.session("a").prompt("next");
    expect(cli.turns[1].prompt).toBe("next");
  });

  test("returns after its process has died, without re-sending its history", async () => {
    await using cli = standIn();
    await using agent = agentOn(cli);
    await agent.session("a").prompt("one");
    await expect(agent.session("a").prompt("!crash")).rejects.toMatchObject({ code: "crashed" });
    expect((await agent.session("a").prompt("three")).text).toEndWith("Earlier you said: one | !crash");
    expect(cli.turns[2].sessionId).toBe(cli.turns[0].sessionId);
  });

  test("that is closed ends its process and frees its key", async () => {
    await using cli = standIn();
    await using agent = agentOn(cli);
    await agent.session("a").prompt("one");
    await agent.session("a").close();
    expect(cli.living()).toEqual([]);
    expect((await agent.session("a").prompt("two")).text).toBe("You said: two");
  });
});

describe("shutdown", () => {
  test("ends idle, running, queued and unread turns, and refuses later ones", async () => {
    await using cli = standIn();
    const agent = agentOn(cli);
    await agent.session("idle").prompt("one");
    const pending = [agent.prompt("!stall"), agent.session("b").prompt("!stall"), agent.session("b").prompt("queued")];
    await agent.stream("!think\n!stall").next();
    await until(() => cli.turns.length === 4);

    await agent.shutdown();

    expect(cli.living()).toEqual([]);
    expect((await Promise.all(pending)).map((it) => it.stopReason)).toEqual(["cancelled", "cancelled", "cancelled"]);
    await expect(agent.prompt("late")).rejects.toMatchObject({ code: "usage" });
  });

  test("ends a turn that waits for a reader who has gone", async () => {
    let said = 0;
    await using cli = standIn({
      async model(turn) {
        for (; said < 4; said++) await turn.say("x".repeat(300_000));
        await turn.stall();
      },
    });
    const agent = agentOn(cli);
    await agent.stream("Go").next();
    await until(() => said >= 3);

    await agent.shutdown();
    expect(cli.living()).toEqual([]);
  });

  test("catches a prompt that was made in the same tick", async () => {
    await using cli = standIn();
    const agent = agentOn(cli);
    const result = agent.session("a").prompt("one");
    await agent.shutdown();
    expect((await result).stopReason).toBe("cancelled");
    expect(cli.living()).toEqual([]);
  });
});

describe("options", () => {
  test("the print backend keeps a session, and gives its token counts", async () => {
    await using cli = standIn();
    await using agent = agentOn(cli, { backend: "print" });
    await agent.session("a").prompt("one");
    const { text, usage } = await agent.session("a").prompt("two");
    expect([text, cli.turns[1].prompt]).toEqual(["You said: two\nEarlier you said: one", "two"]);
    expect(usage.outputTokens).toBeGreaterThan(0);
  });

  test("model and mode reach Cursor, and beat the environment", async () => {
    await using cli = standIn();
    const env = { ...cli.env, CURSORX_MODEL: "gpt-5.5" };
    await agentOn(cli, { env }).prompt("Go");
    await agentOn(cli, { env, model: "composer-2.5", mode: "plan" }).prompt("Go");
    expect(cli.turns).toMatchObject([
      { model: { id: "gpt-5.5" }, mode: "agent" },
      { model: { id: "composer-2.5", options: { fast: "false" } }, mode: "plan" },
    ]);
  });

  test.each([
    [{ CURSOR_API_KEY: "env-key" }, {}, ["env-key", undefined]],
    [{ CURSOR_API_KEY: "env-key" }, { apiKey: "key" }, ["key", undefined]],
    [{ CURSOR_API_KEY: "env-key" }, { authToken: "token" }, [undefined, "token"]],
    [{}, { apiKey: "key", authToken: "token" }, ["key", undefined]],
  ])("credentials: %j with %j", async (env, options, expected) => {
    await using cli = standIn({ quirks: { signedOut: true } });
    await agentOn(cli, { env: { ...cli.env, ...env }, ...options }).prompt("Go");
    const given = cli.processes.at(-1).env;
    expect([given.CURSOR_API_KEY, given.CURSOR_AUTH_TOKEN]).toEqual(expected);
  });

  test.each([
    [{ approve: "all" }, ["ran", "written"]],
    [{ approve: "ask" }, ["written"]],
    [{}, ["written"]],
    [{ approve: "none" }, []],
    [{ approve: "all", readOnly: true }, []],
    [{ readOnly: true, hooks: { onPermission: () => true } }, []],
  ])("%j leaves %j", async (options, files) => {
    await using cli = standIn();
    const { stopReason } = await agentOn(cli, options).prompt("!shell touch ran\n!write written x");
    expect(stopReason).toBe("end_turn");
    expect(readdirSync(cli.workspace).sort()).toEqual(files);
  });

  test("mcpServers are called, with their headers", async () => {
    await using cli = standIn();
    await using server = await lookupServer();
    const mcpServers = [{ name: "words", url: server.url, headers: { "x-key": "k" } }];
    const result = await agentOn(cli, { mcpServers, approve: "all" }).prompt('!mcp lookup {"word":"owl"}');
    expect(server.calls).toEqual([{ word: "owl", key: "k" }]);
    expect(result.completedToolRounds).toMatchObject([{ name: "lookup", arguments: { word: "owl" } }]);
  });

  test.each([
    [{ readonly: true }, "Unknown option readonly. Did you mean readOnly?"],
    [{ readOnly: "yes" }, "The readOnly option must be true or false."],
    [{ mode: "edit" }, "The mode option must be one of agent, plan, ask."],
    [{ hooks: { onPermissions() {} } }, "Unknown hook onPermissions. Did you mean onPermission?"],
    [{ mcpServers: [{ name: "a" }] }, "The mcpServers option must be a list of"],
    [{ cwd: "/no/such/place" }, "There is no directory /no/such/place."],
    [{ cwd: `${process.execPath}/below` }, "There is no directory"],
  ])("%j is refused", (options, message) => {
    let described;
    try {
      new CursorAgent(options);
    } catch (error) {
      described = error.describe();
    }
    expect(described).toStartWith(message);
  });
});

test("a result names the changed files, and a session undoes and redoes them", async () => {
  await using cli = standIn();
  const file = join(cli.workspace, "a");
  writeFileSync(file, "one\ntwo\n");
  await using agent = agentOn(cli, { approve: "all" });
  const session = agent.session("s");
  expect((await session.prompt("!edit a one 1\n!shell touch b")).changedFiles).toEqual(["a", "b"]);
  writeFileSync(file, "1\ntwo\nmine\n");

  expect(await session.undo()).toMatchObject({
    complete: false,
    files: [
      { path: "a", outcome: "restored" },
      { path: "b", outcome: "left", byCommand: true },
    ],
  });
  expect(readFileSync(file, "utf8")).toBe("one\ntwo\nmine\n");
  expect([(await session.redo()).complete, readFileSync(file, "utf8")]).toEqual([true, "1\ntwo\nmine\n"]);
});

test("what Cursor edited while the reader was leaving can be undone", async () => {
  await using cli = standIn();
  await using agent = agentOn(cli);
  const session = agent.session("s");
  for await (const _ of session.stream("!write a new\n!write b new\n!stall")) {
    await until(() => existsSync(join(cli.workspace, "b")));
    break;
  }
  await session.undo({ commands: true });
  expect(readdirSync(cli.workspace)).toEqual([]);
});

test("a config.json that could not be read is read again by the next prompt", async () => {
  await using cli = standIn();
  const config = join(cli.home, ".config/cursorx/config.json");
  mkdirSync(join(config, ".."), { recursive: true });
  writeFileSync(config, '{"model": "compo');
  await using agent = agentOn(cli);
  await expect(agent.prompt("Hi")).rejects.toMatchObject({ code: "settings" });
  writeFileSync(config, '{"model": "composer-2.5"}');
  expect((await agent.prompt("Hi")).model.id).toBe("composer-2.5");
});
