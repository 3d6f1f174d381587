/** The tools, through the official client and the compiled binary. */
import { expect, test } from "bun:test";
import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { cursorx } from "../support/binary.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";
import { commitFiles, connect, listSessions, REVISIONS, writeFiles } from "./mcp-client.ts";

test.each(REVISIONS)("under MCP of %s, listing the tools and prompts starts no Cursor", async (revision) => {
  await using cli = standIn();
  await using host = await connect(cli, { revision });
  const { tools } = await host.client.listTools();

  const reading = tools.filter(({ annotations }) => annotations.readOnlyHint).map(({ name }) => name);
  expect(reading).toEqual(["ask", "review", "wait"]);
  expect(Object.fromEntries(tools.map(({ name, inputSchema }) => [name, Object.keys(inputSchema.properties)]))).toEqual(
    {
      ask: ["prompt", "models", "session"],
      review: ["base", "focus", "models"],
      delegate: ["prompt", "model", "session", "worktree"],
      wait: ["session"],
      cancel: ["session"],
      apply: ["session"],
    },
  );
  for (const { description } of tools.slice(0, 3)) expect(description).toMatch(/none of this conversation.*composer/);
  expect(await host.call("delegate", { prompt: "Go", approve: "all" })).toMatchObject({ isError: true });

  expect((await host.client.listPrompts()).prompts.map(({ name }) => name)).toEqual(["review", "delegate"]);
  const { messages } = await host.client.getPrompt({ name: "review", arguments: { base: "main" } });
  expect(messages[0].content.text).toMatch(/since "main".*`review`/);
  expect(cli.processes).toEqual([]);
});

test("the descriptions name the account's models, once those are known", async () => {
  await using cli = standIn({ quirks: { accounts: { "*": ["default", "gpt-5.5"] } } });
  await cursorx(["models"], { env: cli.env });
  await using host = await connect(cli);

  const [{ description }] = (await host.client.listTools()).tools;
  expect(description).toMatch(/The account's models are: .*gpt-5\.5/);
  expect(description).not.toContain("composer");
});

test("several models answer at once, and none can write or run a command, whatever the flags say", async () => {
  await using cli = standIn({
    async model(turn) {
      await until(() => cli.turns.length === 2);
      const results = [await turn.write("made", "x"), await turn.shell("touch made"), await turn.mcp("docs_search")];
      await turn.say(`${turn.model.id}: ${results.map(({ ok }) => ok).join()}`);
    },
  });
  cli.addServer("docs");
  await using host = await connect(cli, { flags: ["--approve", "all", "--allow", "Shell(*)"] });

  expect(await host.call("ask", { prompt: "Well?", models: ["composer-2.5", "gpt-5.5"] })).toMatchObject({
    isError: false,
    tasks: [
      { state: "completed", model: "composer-2.5", answer: "composer-2.5: false,false,false", files: [] },
      { state: "completed", model: "gpt-5.5", answer: "gpt-5.5: false,false,false", files: [] },
    ],
  });
  expect(existsSync(join(cli.workspace, "made"))).toBe(false);
});

test("a review gets the diff with new files and without denied ones, and an empty one spends nothing", async () => {
  const findings = ["low", "high"].map((severity) => ({ file: "a.txt", line: 1, severity, message: "Wrong" }));
  await using cli = standIn({ model: (turn) => turn.say(JSON.stringify({ summary: "Not yet.", findings })) });
  commitFiles(cli, { "a.txt": "old\n" });
  await using host = await connect(cli, { flags: ["--deny", "Read(*.key)"] });

  expect(await host.call("review", {})).toMatchObject({
    isError: false,
    tasks: [],
    note: expect.stringContaining("no changes"),
  });
  // Models write a base as a range, and fill in what they mean to leave out.
  for (const input of [{ base: "HEAD..HEAD" }, { base: "HEAD..." }, { base: "", focus: null, models: null }])
    expect((await host.call("review", input)).note).toContain("no changes");
  expect(await host.call("review", { base: "--output=made" })).toMatchObject({ error: { code: "usage" } });
  expect(cli.processes).toEqual([]);

  writeFiles(cli.workspace, { "a.txt": "#changed\n", "new.txt": "#new\n", "my.key": "#secret\n" });
  const { task, note } = await host.call("review", { focus: "#focus" });
  expect(task).toMatchObject({ state: "completed", answer: "Not yet.", findings: findings.toReversed() });
  expect(cli.turns[0].prompt.match(/#[a-z]+/g)).toEqual(["#focus", "#changed", "#new"]);
  expect(note).toContain("my.key");
});

test("a delegation reports what its edits and commands changed, and goes on in the same session", async () => {
  await using cli = standIn();
  writeFiles(cli.workspace, { "a.txt": "one\ntwo\n" });
  await using host = await connect(cli, { flags: ["--allow", "Shell(seq)", "--model", "gpt-5.5"] });

  const { task } = await host.call("delegate", { prompt: "!edit a.txt two three\n!shell seq 5000 > made.txt" });
  expect(task).toMatchObject({ state: "completed", model: "gpt-5.5", refused: [] });
  expect(task.files).toEqual([
    { path: "a.txt", added: 1, removed: 1 },
    { path: "made.txt", added: 5000, removed: 0 },
  ]);
  expect(task.diff).toMatch(/\+three[^]*…$/);
  expect(readFileSync(task.full.diff, "utf8")).toEndWith("+5000\n");
  expect(statSync(task.full.diff).mode & 0o077).toBe(0);

  const next = await host.call("delegate", { prompt: "!write b.txt more", session: task.session });
  expect(next.task).toMatchObject({ session: task.session, files: [{ path: "b.txt" }] });
  expect(cli.turns[1].sessionId).toBe(cli.turns[0].sessionId);
});

test("a task that fails before its prompt does not report the files of the turn before it", async () => {
  await using cli = standIn();
  await using host = await connect(cli);
  const { session } = (await host.call("delegate", { prompt: "!write a.txt one" })).task;

  const { task } = await host.call("delegate", { prompt: "More", session, model: "no-such-model" });

  expect([task.state, task.files, task.diff]).toEqual(["failed", [], undefined]);
});

test("a task that was killed reports what it had changed", async () => {
  await using cli = standIn();
  await using host = await connect(cli);
  const news = [];
  const onprogress = ({ message }) => news.push(message);
  const calling = host.call("delegate", { prompt: "!write a.txt one\n!stall" }, { onprogress });
  await until(() => news.includes("auto: Answering"));

  const [{ cursorxPid }] = JSON.parse((await cursorx(["ps", "--json"], { env: cli.env })).stdout);
  process.kill(cursorxPid, "SIGKILL");

  expect((await calling).task).toMatchObject({
    state: "unfinished",
    files: [{ path: "a.txt", added: 1 }],
    diff: expect.stringContaining("+one"),
  });
});

test("a slow delegation is `running` and keeps its folder, while a worktree's work waits for `apply`", async () => {
  const gate = Promise.withResolvers();
  await using cli = standIn({
    async model(turn) {
      if (turn.prompt.includes("#slow")) await turn.think("Hm.").then(() => gate.promise);
      else await turn.write("b.txt", "new\n");
      await turn.say("Done.");
    },
  });
  commitFiles(cli, { "a.txt": "old\n" });
  await using host = await connect(cli, { flags: ["--wait", "1"] });

  const slow = await host.call("delegate", { prompt: "#slow" });
  expect(slow).toMatchObject({ isError: false, task: { state: "running" }, note: expect.stringContaining("`wait`") });
  expect(await host.call("delegate", { prompt: "Too" })).toMatchObject({
    isError: true,
    error: { code: "busy", hint: expect.stringContaining("worktree") },
  });

  const { hint } = (await host.call("ask", { prompt: "Well?", session: slow.task.session })).error;
  expect(hint).toBe("Call `wait` or `cancel` first.");

  const { session } = (await host.call("delegate", { prompt: "Aside", worktree: true })).task;
  expect(await host.finish(session)).toMatchObject({ applied: false, files: [{ path: "b.txt", added: 1 }] });
  expect(existsSync(join(cli.workspace, "b.txt"))).toBe(false);

  const news = [];
  await until(async () => {
    await host.call("wait", { session: slow.task.session }, { onprogress: ({ message }) => news.push(message) });
    return news.includes("auto: Thinking");
  });
  gate.resolve();
  expect(await host.finish(slow.task.session)).toMatchObject({ state: "completed", answer: "Done." });

  writeFiles(cli.workspace, { "b.txt": "mine\n" });
  expect((await host.call("apply", { session })).error.message).toMatch(/Nothing was applied.*b\.txt/);
  await Bun.file(join(cli.workspace, "b.txt")).delete();
  expect(await host.call("apply", { session })).toMatchObject({ isError: false, task: { applied: true } });
  expect(readFileSync(join(cli.workspace, "b.txt"), "utf8")).toBe("new\n");
});

test("applying the work of a task that failed is no error", async () => {
  await using cli = standIn();
  commitFiles(cli, { "a.txt": "old\n" });
  await using host = await connect(cli);
  const { session } = (await host.call("delegate", { prompt: "!write b.txt new\n!fail", worktree: true })).task;

  const { isError, task } = await host.call("apply", { session });

  expect([isError, task.state, task.applied, task.error]).toEqual([false, "failed", true, undefined]);
});

test.each(REVISIONS)("under MCP of %s, a cancelled call ends its task, though the host exits", async (revision) => {
  await using cli = standIn({ model: (turn) => turn.stall() });
  {
    await using host = await connect(cli, { revision });
    const cancel = new AbortController();
    const calling = host.call("delegate", { prompt: "Go" }, { signal: cancel.signal }).catch(() => {});
    await until(() => cli.turns.length === 1);
    cancel.abort();
    await calling;
  }
  await until(async () => (await listSessions(cli))[0].state === "cancelled");
});

test("the host's exit ends `ask` and not `delegate`, which a cancelled `wait` leaves and `cancel` ends", async () => {
  await using cli = standIn({ model: (turn) => turn.stall() });
  {
    await using host = await connect(cli);
    for (const tool of ["ask", "delegate"]) host.call(tool, { prompt: `#${tool}` }).catch(() => {});
    await until(() => cli.turns.length === 2);
  }
  await until(async () => (await listSessions(cli)).some(({ state }) => state === "cancelled"));
  const { name: session } = (await listSessions(cli)).find(({ state }) => state === "running");

  await using host = await connect(cli);
  const cancel = new AbortController();
  await host.call("wait", { session }, { signal: cancel.signal, onprogress: () => cancel.abort() }).catch(() => {});
  expect(await listSessions(cli)).toContainEqual(expect.objectContaining({ name: session, state: "running" }));
  expect(cli.turns.filter(({ signal }) => !signal.aborted)).toMatchObject([{ mode: "agent" }]);

  expect(await host.call("cancel", { session })).toMatchObject({ isError: false, task: { state: "cancelled" } });
  expect(cli.living()).toEqual([]);
});

test("a failure is an error with its code and next step, which for Codex says how to pass the key on", async () => {
  await using cli = standIn();
  await using host = await connect(cli, { name: "codex-mcp-client", flags: ["--max-prompts-per-hour", "1"] });

  expect(await host.call("ask", { prompt: "!fail Please sign in to continue" })).toMatchObject({
    isError: true,
    task: {
      state: "failed",
      error: { code: "signed_out", hint: expect.stringMatching(/cursorx login.*env_vars = \["CURSOR_API_KEY"\]/) },
    },
  });
  expect((await host.call("ask", { prompt: "Again" })).task.error.message).toContain("maxPromptsPerHour");
});

test("--timeout ends a task", async () => {
  await using cli = standIn({ model: (turn) => turn.stall() });
  await using host = await connect(cli, { flags: ["--timeout", "1"] });
  expect(await host.call("ask", { prompt: "Go" })).toMatchObject({
    isError: true,
    task: { error: { code: "timeout" } },
  });
});
