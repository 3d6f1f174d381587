import { expect, test } from "bun:test";
import { existsSync, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../../scripts/compile.ts";
import { createCursor } from "../../src/cursor/cursor.ts";
import { CAPABILITIES } from "../../src/cursor/session.ts";
import { withReplay } from "../../src/replay/replay.ts";
import { driven, finalCalls, say } from "../support/driven.ts";
import { sandbox } from "../support/sandbox.ts";

const HELLO = join(ROOT, "examples/hello.jsonl");
const WANTED = { model: { id: "auto" }, policy: { fenced: [] } };
const transcript = (name) => join(import.meta.dir, "../cursor/transcripts", name);

test("the sample answers any prompt, in any session, with no CLI installed", async () => {
  await using run = driven({ replay: HELLO, env: { CURSOR_AGENT_PATH: "/nowhere" } });
  for (const id of ["auto", "gpt-5.5-high"]) {
    const session = await run.open({ model: { id }, policy: { fenced: CAPABILITIES } });
    for (const prompt of ["One", "Two"]) expect((await say(session, prompt)).text).toStartWith("Hello from cursorx!");
  }
  expect(await run.cursor.models()).toMatchObject({ source: "fallback" });
  expect([run.cli.processes, existsSync(join(run.cli.home, ".cache/cursorx"))]).toEqual([[], false]);
});

test("a transcript with tools waits for each answer, and ends as recorded", async () => {
  await using run = driven({ replay: transcript("tools.jsonl") });
  const session = await run.open({ policy: { fenced: [], approve: "ask" } });
  const turn = await say(
    session,
    "Go",
    (it) => it.type === "permission" && it.answer(!it.request.title.includes("rm")),
  );
  expect(turn.text).toBe("Writing.\n\nDone.");
  expect(finalCalls(turn)).toMatchObject([
    { kind: "edit", diff: { path: "/workspace/a.txt", newText: "one" } },
    { kind: "shell", status: "failed", exitCode: 2, output: "one\n" },
    { kind: "shell", status: "rejected" },
  ]);
  expect((await say(session)).end).toMatchObject({ error: { code: "usage" } });
});

test("a transcript of failures gives the same errors", async () => {
  await using run = driven({ replay: transcript("failures.jsonl") });
  const session = await run.open();
  expect((await say(session)).events).toMatchObject([{ error: { code: "quota" } }]);
  const crash = await say(session);
  expect(crash.text).toBe("Half");
  expect(crash.end).toMatchObject({ error: { code: "crashed", message: expect.stringContaining("9: out of memory") } });
});

test("what is recorded replays to the same turns, and holds no credentials", async () => {
  using box = sandbox();
  const file = join(box.root, "bug.jsonl");
  const model = async (turn) => {
    await turn.shell("echo $CURSOR_API_KEY");
    await turn.raw("not JSON: key_0123456789\n");
    await turn.say(`Heard ${turn.prompt} on ${turn.model.id}`);
  };
  const mcpServers = [{ name: "tool", command: "/bin/true", env: { TOKEN: "server-secret" } }];
  const converse = async (run) => {
    const options = { model: { id: "gpt-5.5-high" }, credentials: { apiKey: "key_0123456789" }, mcpServers };
    const session = await run.open(options);
    return [(await say(session, "one")).text, (await say(session, "two")).text, session.model];
  };
  await using live = driven({ model, record: file });
  const heard = await converse(live);

  expect(readFileSync(file, "utf8")).not.toMatch(/key_0123456789|server-secret/);
  expect(readFileSync(file, "utf8")).toContain("[redacted]");
  expect(statSync(file).mode & 0o777).toBe(0o600);
  await using again = driven({ replay: file });
  expect(await converse(again)).toEqual(heard);
  expect(heard[1]).toBe("Heard two on gpt-5.5");
});

test("a recording of a resumed session plays for someone who never had that session", async () => {
  await using run = driven({ model: (turn) => turn.say(`Re: ${turn.prompt}`) });
  const first = await run.open();
  await say(first, "One");
  await first.close();
  const record = join(run.cli.root, "resumed.jsonl");
  const options = { cwd: run.cli.workspace, model: { id: "auto" }, policy: { fenced: [] }, resume: first.ref };
  await say(await createCursor({ ...run.options, record }).open(options), "Two");

  await using stranger = driven({ replay: record });
  expect((await say(await stranger.open())).text).toBe("Re: Two");
});

test("a recording saved with a byte-order mark and CRLF plays", async () => {
  await using run = driven();
  const replay = run.put("saved.jsonl", `\uFEFF${readFileSync(HELLO, "utf8").replaceAll("\n", "\r\n")}`);
  await using saved = driven({ replay });
  expect((await say(await saved.open())).text).toStartWith("Hello");
});

test.each([
  ["/nowhere/a.jsonl", "There is no recording at /nowhere/a.jsonl"],
  [join(ROOT, "package.json"), "Line 1 of"],
  ["/dev/zero", "not a regular file of at most 512 MB"],
])("a replay of %s is refused with the cause", (file, message) => {
  expect(() => withReplay(file, { env: {} })).toThrow(message);
});

test("a recording that cannot be written is refused with the cause", async () => {
  await using run = driven({ record: "/nowhere/a.jsonl" });
  await expect(run.open()).rejects.toThrow("Cannot write the recording /nowhere/a.jsonl");
  expect(run.profiles()).toEqual([]);
});

test("a replay is never overwritten by its own recording, under any name", () => {
  using box = sandbox();
  const link = join(box.root, "latest.jsonl");
  symlinkSync(HELLO, link);
  for (const record of [HELLO, link]) expect(() => withReplay(HELLO, { env: {}, record })).toThrow("would overwrite");
});

test.each([
  [{ backend: "print" }, "acp"],
  [{ backend: "acp" }, "print"],
])("what was recorded with %j plays with no notice when the setting is %s", async (setup, backend) => {
  using box = sandbox();
  const record = join(box.root, "a.jsonl");
  await using live = driven({ ...setup, record });
  await say(await live.open(), "hi");

  await using again = driven({ replay: record, backend });
  const turn = await say(await again.open());
  expect([turn.text, turn.all("notice")]).toEqual(["You said: hi", []]);
});

test("only an earlier recording is overwritten, and it becomes private", async () => {
  await using run = driven();
  const open = (record) => createCursor({ ...run.options, record }).open({ ...WANTED, cwd: run.cli.workspace });
  const notes = run.put("notes.md", "Mine");
  await expect(open(notes)).rejects.toThrow("is not an earlier recording");
  expect(readFileSync(notes, "utf8")).toBe("Mine");

  const earlier = run.put("old.jsonl", '{"note":"Recorded by cursorx 0.1.0"}\n{"run":1,"start":"stale"}\n', 0o644);
  await (await open(earlier)).close();
  expect([readFileSync(earlier, "utf8").includes("stale"), statSync(earlier).mode & 0o777]).toEqual([false, 0o600]);
});

test("a second driver in the process adds to the recording, and a spare in it is passed over", async () => {
  using box = sandbox();
  const record = join(box.root, "a.jsonl");
  await using live = driven({ record });
  await live.open();
  await say(await live.open(), "kept");
  await createCursor(live.options).models();

  await using again = driven({ replay: record });
  expect((await say(await again.open())).text).toBe("You said: kept");
  expect(await again.cursor.models()).toMatchObject({ source: "account" });
});

test.each(["acp", "print"])(
  "on %s a folder gets a file for each prompted session, and each replays",
  async (backend) => {
    using box = sandbox();
    const recordDir = join(box.root, "new", "folder");
    const KEY = "key_0123456789";
    async function model(turn) {
      await turn.glob("*", turn.cwd);
      await turn.say(`${turn.prompt} `, "k", "ey_01", "234", "56789.");
    }
    const wanted = { model: { id: "gpt-5.5-high" }, policy: { fenced: CAPABILITIES }, credentials: { apiKey: KEY } };
    const converse = async (session, name) => [(await say(session, name)).text, (await say(session, "more")).text];
    await using live = driven({ backend, model, recordDir });
    await live.open(wanted);
    const heard = [await converse(await live.open(wanted), "one"), await converse(await live.open(wanted), "two")];
    expect(heard[0]).toEqual(["one [redacted].", "more [redacted]."]);

    const replays = [];
    for (const file of readdirSync(recordDir).sort()) {
      expect(readFileSync(join(recordDir, file), "utf8")).not.toMatch(/ey_01|56789/);
      await using again = driven({ replay: join(recordDir, file) });
      replays.push(await converse(await again.open({ ...wanted, credentials: {} }), "any"));
    }
    expect(replays).toEqual(heard);
  },
);

test("a session that worked in its project replays in a sealed one, whose MCP server is greeted", async () => {
  using box = sandbox();
  const record = join(box.root, "a.jsonl");
  const model = async (turn) => {
    await turn.grep("needle");
    await turn.shell("true");
    await turn.say("Found");
  };
  await using live = driven({ model, record });
  live.put("workspace/a.txt", "needle");
  await say(await live.open());

  const methods = [];
  const fetch = async (request) => Response.json(methods.push((await request.json()).method));
  using server = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch });
  await using again = driven({ replay: record });
  const session = await again.open({
    policy: { fenced: CAPABILITIES },
    mcpServers: [{ name: "a", url: server.url.href }],
  });
  expect(await say(session)).toMatchObject({ text: "Found", end: { type: "done" } });
  expect(methods).toEqual(["initialize", "tools/list"]);
});

test("a recording into a pipe that nothing reads is refused", async () => {
  await using run = driven();
  const record = join(run.cli.workspace, "pipe");
  Bun.spawnSync(["mkfifo", record]);
  const opening = createCursor({ ...run.options, record }).open({ ...WANTED, cwd: run.cli.workspace });
  await expect(opening).rejects.toThrow("it is a pipe that nothing reads");
});
