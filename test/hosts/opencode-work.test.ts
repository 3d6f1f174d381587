/** Everyday work in real OpenCode, with the compiled binary and the stand-in. Each major keeps one server throughout. */
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "bun:test";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type OpenCode, openCode } from "../support/opencode-host.ts";
import { type ModelTurn, type StandIn, standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
const SUMMARY = "## Objective\nKeep the password, heron.\n\n## Work State\nNothing is open.\n\n## Next Move\nWait.";
const ECHO = { type: "local", command: [process.execPath, join(import.meta.dir, "../support/mcp-echo-server.ts")] };

const MAJORS = [
  { major: 1, shell: "bash", path: "filePath", patch: "apply_patch", subagent: "task", agent: "subagent_type" },
  { major: 2, shell: "shell", path: "path", patch: "patch", subagent: "subagent", agent: "agent" },
] as const;

const heard = ({ context }: ModelTurn) => context.map((entry) => ("text" in entry ? entry.text : "")).join("\n");
const offered = ({ tools }: ModelTurn) => tools.map(({ name }) => name);

describe.each([...MAJORS])("OpenCode $major", ({ major, shell, path, patch, subagent, agent }) => {
  let cli: StandIn;
  let host: OpenCode;

  beforeAll(async () => {
    cli = standIn();
    host = await openCode(major, cli);
    await host.serve();
  });
  beforeEach(() => void (cli.turns.length = 0));
  afterAll(async () => {
    await host[Symbol.asyncDispose]();
    await cli[Symbol.asyncDispose]();
  });

  function project(name: string, files: Record<string, string | Buffer> = {}): string {
    const folder = join(cli.root, name);
    mkdirSync(folder);
    for (const [file, content] of Object.entries(files)) writeFileSync(join(folder, file), content);
    return folder;
  }

  test("lists the account's models after a fresh install", async () => {
    const models = await until(async () => (await host.models()).join(" "));
    expect(models).toContain("gpt-5.6-sol gpt-5.6-sol@1m");
  });

  test("reads, edits and runs a command in one Cursor prompt, despite a lint call and a teardown error, and titles it for free", async () => {
    const lines = Array.from({ length: 100 }, (_, index) => `line ${index + 1}.\n`).join("");
    const cwd = project("task", { "notes.txt": lines });
    const file = { [path]: join(cwd, "notes.txt") };
    cli.model = async (turn) => {
      await turn.think("Let me look.");
      const [old] = /line 50\./.exec((await turn.mcp("read", file)).text)!;
      await turn.mcp("edit", { ...file, oldString: old, newString: "changed" });
      await turn.lints(file[path]!);
      const { text } = await turn.mcp(shell, { command: "echo ran >> runs.txt; grep -n changed notes.txt" });
      await turn.say(`Found ${text.trim()}`);
      await turn.tearDown();
    };
    const run = await host.run("Change line 50", { cwd });

    expect(run).toMatchObject({ text: "Found 50:changed", errors: [] });
    expect(run.tools).toEqual(["read: completed", "edit: completed", `${shell}: completed`]);
    expect(readFileSync(join(cwd, "notes.txt"), "utf8")).toBe(lines.replace("line 50.", "changed"));
    expect(readFileSync(join(cwd, "runs.txt"), "utf8")).toBe("ran\n");
    await until(async () => (await host.title(run.session)) === "Change line 50");
    expect(cli.turns).toHaveLength(1);

    cli.model = (turn) => turn.say("You are welcome.");
    expect((await host.run("Thanks", { cwd, session: run.session })).text).toBe("You are welcome.");
    expect(cli.turns[1]!.sessionId).toBe(cli.turns[0]!.sessionId);
    await host.run("Bye", { cwd, session: run.session });
    expect(cli.turns[2]).toMatchObject({
      sessionId: cli.turns[0]!.sessionId,
      prompt: expect.not.stringMatching(/Thanks|line 50/),
    });
  });

  test("leaves the tree unchanged when its permissions deny, although Cursor tries its own tools too", async () => {
    const permission = { edit: { "*": "allow", "*keep.txt": "deny" }, bash: { "*": "allow", "rm *": "deny" } };
    const cwd = project("denied", { "keep.txt": "kept", "opencode.json": JSON.stringify({ permission }) });
    cli.model = async (turn) => {
      await turn.write(join(cwd, "keep.txt"), "lost");
      await turn.shell(`rm ${join(cwd, "keep.txt")}`);
      await turn.mcp("write", { [path]: join(cwd, "keep.txt"), content: "lost" });
      await turn.mcp(shell, { command: "rm keep.txt" });
      await turn.say("I may not.");
    };
    const run = await host.run("Wipe it", { cwd });
    expect(run).toMatchObject({ text: "I may not.", tools: ["write: error", `${shell}: error`] });
    expect(readdirSync(cwd).sort()).toEqual(["keep.txt", "opencode.json"]);
    expect(readFileSync(join(cwd, "keep.txt"), "utf8")).toBe("kept");
  });

  test("edits with a model that is offered only the patch tool", async () => {
    const cwd = project("patch", { "a.txt": "one\ntwo\n" });
    const patchText = "*** Begin Patch\n*** Update File: a.txt\n@@\n one\n-two\n+2\n*** End Patch";
    cli.model = async (turn) => turn.say(String((await turn.mcp(patch, { patchText })).ok));
    const run = await host.run("Patch it", { cwd, model: "gpt-5.5" });
    expect(run).toMatchObject({ text: "true", tools: [`${patch}: completed`] });
    expect(offered(cli.turns[0]!)).not.toContain("edit");
    expect(readFileSync(join(cwd, "a.txt"), "utf8")).toBe("one\n2\n");
  });

  test("offers an MCP tool by name from a project's first prompt, unless its server asks for Code Mode", async () => {
    const mcp =
      major === 1 ? { "my.echo": ECHO } : { servers: { "my.echo": ECHO, inside: { ...ECHO, codemode: true } } };
    const cwd = project("mcp", { "opencode.json": JSON.stringify({ mcp }) });
    cli.model = async (turn) => turn.say((await turn.mcp("my_echo_shout", { words: "hello" })).text);
    expect(await host.run("Shout", { cwd })).toMatchObject({ text: "HELLO", tools: ["my_echo_shout: completed"] });
    expect(offered(cli.turns[0]!).filter((name) => /shout|^opencode/.test(name))).toEqual(["my_echo_shout"]);
  });

  test("runs a subagent in a Cursor session of its own while the parent waits", async () => {
    cli.model = async (turn) => {
      if (turn !== cli.turns[0]) return turn.say(turn.prompt.includes("Count the herons") ? "Seven herons." : "What?");
      const task = { [agent]: "general", description: "Count", prompt: "Count the herons" };
      await turn.say(/\w+ herons/.exec((await turn.mcp(subagent, task)).text)![0]);
    };
    expect(await host.run("Delegate")).toMatchObject({ text: "Seven herons", tools: [`${subagent}: completed`] });
    expect(new Set(cli.turns.map(({ sessionId }) => sessionId)).size).toBe(2);
  });

  test("shows Cursor an attached image, and one that a tool read", async () => {
    const cwd = project("images", { "pixel.png": Buffer.from(PIXEL, "base64") });
    const file = join(cwd, "pixel.png");
    cli.model = (turn) => turn.say(turn.images.map(({ mimeType, data }) => `${mimeType} ${data}`).join());
    expect((await host.run("Look", { cwd, file })).text).toBe(`image/png ${PIXEL}`);

    const describeImages = cli.model;
    cli.model = (turn) => (turn.images.length > 0 ? describeImages(turn) : turn.mcp("read", { [path]: file }));
    expect(await host.run("Read it", { cwd })).toMatchObject({
      text: `image/png ${PIXEL}`,
      tools: ["read: completed"],
    });
  });

  test("applies a variant's effort and tier, and neither when none is chosen", async () => {
    cli.model = (turn) => turn.say("Yes.");
    await host.run("Hard", { model: "gpt-5.6-sol@1m", variant: "high-fast" });
    await host.run("Plain", { model: "composer-2.5" });
    expect(cli.turns.map(({ model }) => model)).toMatchObject([
      { id: "gpt-5.6-sol", options: { reasoning: "high", fast: "true", context: "1m" } },
      { id: "composer-2.5", options: { fast: "false" } },
    ]);
  });

  test("compacts, in the live session if it sends the history as it was, and carries on from the summary alone", async () => {
    cli.model = (turn) => turn.say(turn === cli.turns[1] ? SUMMARY : "Noted.");
    const { session } = await host.run("Ramble: the password is heron.");
    await host.compact(session);
    await until(() => cli.turns.length > 1);
    expect(await host.run("What is it?", { session })).toMatchObject({ errors: [] });

    const [first, summary, last] = [cli.turns[0]!, cli.turns[1]!, cli.turns.at(-1)!];
    // OpenCode 1 flattens the history into one message.
    expect(summary.sessionId === first.sessionId).toBe(major === 2);
    expect(summary.prompt.includes("the password is heron")).toBe(major === 1);
    expect(last.prompt).toContain("What is it?");
    expect(heard(last)).toContain("Keep the password, heron.");
    expect(last.sessionId).not.toBe(first.sessionId);
  });

  test.each(["streams", "waits for a tool"])(
    "stops Cursor at an interrupt while it %s, and carries on",
    async (state) => {
      const cwd = project(`interrupt ${state}`);
      cli.model = (turn) => turn.say("Noted.");
      const { session } = await host.run("The password is heron.", { cwd });

      cli.model = async (turn) => {
        await turn.say("Working");
        if (state === "waits for a tool") await turn.mcp(shell, { command: "echo >> started; sleep 60" });
        await turn.stall();
      };
      const interrupted = host.run("Take your time.", { cwd, session });
      await until(() =>
        state === "streams" ? cli.turns[1]?.context.at(-1)?.role === "assistant" : readdirSync(cwd)[0],
      );
      await host.interrupt(session, cwd);
      await interrupted;
      await until(() => cli.turns[1]!.signal.aborted);

      cli.model = (turn) => turn.say(["heron", "Take your time"].filter((words) => heard(turn).includes(words)).join());
      const next = await host.run("What do you know?", { cwd, session });
      expect(next).toMatchObject({ text: "heron,Take your time", tools: [], errors: [] });
    },
  );

  test("keeps two projects that work at once each in its own directory", async () => {
    const folders = [project("plain"), project("my 项目")];
    cli.model = async (turn) => {
      await until(() => cli.turns.length === 2);
      await turn.say((await turn.mcp(shell, { command: "pwd" })).text.trim());
    };
    const runs = await Promise.all(folders.map((cwd) => host.run("Where are you?", { cwd })));
    expect(runs.map(({ text }) => text)).toEqual(folders);
    expect(await host.proxies()).toHaveLength(1);
  });

  test.each([
    [
      "a spent plan that sounds transient",
      "",
      "Error: T: [resource_exhausted] Usage limit of 500.",
      "Your plan is used up",
    ],
    [
      "one after the first words",
      "Half.",
      "Error: T: [resource_exhausted] Usage limit of 500.",
      "Your plan is used up",
    ],
    ["a login that has expired", "", "Please sign in to continue", "cursorx login"],
  ])("shows %s as one plain message, and does not retry", async (_, words, wording, advice) => {
    cli.model = async (turn) => {
      if (words) await turn.say(words);
      await turn.fail(wording);
    };
    const { errors, text } = await host.run("Hello");
    expect([errors.length, cli.turns.length, text.trim()]).toEqual([1, 1, words]);
    expect(errors[0]).toStartWith("Cursor: ");
    expect(errors[0]).toContain(advice);
  });

  test("compacts when Cursor says that the context is full, and then answers", async () => {
    cli.model = (turn) => turn.say("Noted.");
    const { session } = await host.run("The password is heron.");
    cli.model = (turn) => {
      if (turn === cli.turns[1]) return turn.fail("Error: T: [invalid_argument] The conversation is too long");
      return turn.say(turn === cli.turns[2] ? SUMMARY : "Room again.");
    };
    expect((await host.run("More", { session })).text).toEndWith("Room again.");
    expect(cli.turns).toHaveLength(4);
    expect(heard(cli.turns[3]!)).toContain("Keep the password, heron.");
  });

  test("keeps its Cursor session through plan mode and a change of model", async () => {
    cli.model = async (turn) => {
      await turn.think("Hm.");
      await turn.lints();
      await turn.say(`I am ${turn.model.id}.`);
    };
    const { session } = await host.run("First", { agent: "plan" });
    await host.run("Second", { session, agent: "build" });
    expect((await host.run("Third", { session, model: "composer-2.5" })).text).toBe("I am composer-2.5.");
    expect(new Set(cli.turns.map(({ sessionId }) => sessionId)).size).toBe(1);
  });

  test("in plan mode, gets Cursor's plan as a reply, and the tree stays unchanged", async () => {
    const cwd = project("planning");
    cli.model = async (turn) => {
      if (turn !== cli.turns[0]) return turn.say("The plan: paint the fence.");
      await turn.mcp("write", { [path]: join(cwd, "early.txt"), content: "x" });
      await turn.plan({ name: "Fence", plan: "Paint the fence." });
    };
    const run = await host.run("Plan it", { cwd, agent: "plan" });
    expect(run).toMatchObject({ text: "The plan: paint the fence.", errors: [] });
    expect(cli.turns).toMatchObject([
      { prompt: expect.stringMatching(/plan mode/i) },
      { sessionId: cli.turns[0]!.sessionId },
    ]);
    expect(readdirSync(cwd)).toEqual([]);
  });

  test("is the only one to retry a rate limit, and gives up on a drop that repeats", async () => {
    cli.model = (turn) =>
      turn === cli.turns[0] ? turn.fail("Error: T: [resource_exhausted] Error") : turn.say("Now.");
    expect((await host.run("Hello")).text).toBe("Now.");
    expect(cli.turns).toHaveLength(2);

    cli.model = (turn) => turn.say("Half").then(() => turn.fail("Error: ConnectError: [unavailable] read ECONNRESET"));
    expect((await host.run("Hello again")).errors).not.toEqual([]);
    expect(cli.turns.length).toBeLessThanOrEqual(4);
  });

  test("starts the proxy again after it was killed, and goes on with the conversation", async () => {
    cli.model = (turn) => turn.say(heard(turn).includes("heron") ? "heron" : "nothing");
    const { session } = await host.run("The password is heron.");
    for (const pid of await host.proxies()) process.kill(pid, "SIGKILL");
    await until(async () => (await host.proxies()).length === 0 && cli.living().length === 0);
    expect(await host.run("What is it?", { session })).toMatchObject({ text: "heron", errors: [] });
  });
});
