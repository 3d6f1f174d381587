import { expect, test } from "bun:test";
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../../scripts/compile.ts";
import { createCursor } from "../../src/cursor/cursor.ts";
import { CAPABILITIES } from "../../src/cursor/session.ts";
import { driven, finalCalls, say } from "../support/driven.ts";
import { sandbox } from "../support/sandbox.ts";

const HELLO = join(ROOT, "examples/hello.jsonl");
const transcript = (name) => join(import.meta.dir, "transcripts", name);

test("the sample answers any prompt, in any session, with no CLI installed", async () => {
  await using run = driven({ replay: HELLO, env: { CURSOR_AGENT_PATH: "/nowhere" } });
  for (const id of ["auto", "composer-2.5"]) {
    const session = await run.open({ model: { id }, policy: { fenced: CAPABILITIES } });
    for (const prompt of ["One", "Two"]) expect((await say(session, prompt)).text).toStartWith("Hello from cursorx!");
    expect(session.model.id).toBe("auto");
  }
  expect(await run.cursor.models()).toMatchObject({ source: "fallback" });
  expect(run.cli.processes).toEqual([]);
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
  [{ replay: "/nowhere/a.jsonl" }, "There is no recording at /nowhere/a.jsonl"],
  [{ replay: join(ROOT, "package.json") }, "Line 1 of"],
  [{ record: "/nowhere/a.jsonl" }, "Cannot write the recording /nowhere/a.jsonl"],
])("%j is refused with the cause", async (options, message) => {
  await using run = driven(options);
  await expect(run.open()).rejects.toMatchObject({ code: "usage", message: expect.stringContaining(message) });
  expect(run.profiles()).toEqual([]);
});

test("a replay is never overwritten by its own recording", () => {
  expect(() => createCursor({ env: {}, record: "a.jsonl", replay: "./a.jsonl" })).toThrow("would overwrite");
});
