/** Only the user can widen what a task may do. */
import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { binary } from "../support/binary.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";
import { commitFiles, connect, listSessions, REVISIONS, writeFiles, YES } from "./mcp-client.ts";

const NOT_YES = [{ action: "accept", content: { allow: false } }, { action: "decline" }, { action: "cancel" }];
const made = (cli, ...names) => names.filter((name) => existsSync(join(cli.workspace, name)));

test.each(REVISIONS)("under MCP of %s, each command is put to the user, and only a yes runs it", async (revision) => {
  // More questions than a client takes in one call.
  const answers = [YES, ...NOT_YES, ...NOT_YES, ...NOT_YES, YES, YES];
  const files = answers.map((_, index) => `file${index}`);
  const commands = files.map((file) => `touch ${file}`);
  const questions = [];
  await using cli = standIn();
  await using host = await connect(cli, { revision, user: (question) => answers[questions.push(question) - 1] });

  const first = await host.call("delegate", { prompt: commands.map((command) => `!shell ${command}`).join("\n") });
  const { refused } = await host.finish(first.task.session);
  expect(questions).toEqual(commands.map((command) => `Allow Cursor to run this command?\n${command}`));
  expect(made(cli, ...files)).toEqual(files.filter((_, index) => answers[index] === YES));
  expect(refused).toEqual(commands.filter((_, index) => answers[index] !== YES).map((command) => `Shell ${command}`));
});

test("a command that Claude Code's form would cut is shown in parts, each of which needs a yes", async () => {
  const command = (file) => `echo # a note\n${"true && ".repeat(250)}touch ${file}`;
  await using cli = standIn({
    async model(turn) {
      for (const file of ["allowed", "refused"]) await turn.shell(command(file));
      await turn.say("Done.");
    },
  });
  const parts = [];
  const user = (part) => (parts.push(part.split("\n")), part.endsWith("refused") ? { action: "decline" } : YES);
  await using host = await connect(cli, { name: "claude-code", revision: "2025", user });
  await host.call("delegate", { prompt: "Go" });

  expect(made(cli, "allowed", "refused")).toEqual(["allowed"]);
  expect(parts.filter((lines) => lines.length > 4 || lines.some((line) => line.length > 74))).toEqual([]);
  const shown = parts.flatMap((lines) => lines.slice(1)).join("\n");
  expect(shown.replaceAll("\n↪", "")).toBe(`${command("allowed")}\n${command("refused")}`);
});

test("a client with MCP tasks gets one, with the user's questions, which a cancel ends and an exit does not", async () => {
  await using cli = standIn();
  const tasks = new TasksClientExtension();
  await using host = await connect(cli, { extensions: [tasks], user: () => YES });
  const start = async (prompt) => (await tasks.callTool({ name: "delegate", arguments: { prompt } })).task.taskId;

  const id = await start("!shell touch made");
  const { inputRequests } = await until(() => tasks.get(id).then((task) => task.inputRequests && task));
  const [[key, { params }]] = Object.entries(inputRequests);
  expect(params.message).toEndWith("touch made");
  await tasks.update(id, { [key]: YES });
  const { result } = await until(() => tasks.get(id).then((task) => task.result && task));
  expect(result.structuredContent.tasks).toMatchObject([{ state: "completed", files: [{ path: "made" }] }]);

  const stalled = await start("!think\n!stall");
  await until(async () => (await tasks.get(stalled)).statusMessage === "auto: Thinking" && cli.turns[1]);
  await tasks.cancel(stalled);
  await until(async () => (await listSessions(cli)).some(({ state }) => state === "cancelled"));

  const exited = Promise.withResolvers();
  cli.model = (turn) => exited.promise.then(() => turn.say("Done."));
  await start("Go");
  await until(() => cli.turns[2]);
  await host.client.close();
  exited.resolve();
  await until(async () => (await listSessions(cli))[0].state === "completed");
});

test("a question that one call has left open is asked again by the next", async () => {
  await using cli = standIn();
  const questions = [];
  const user = (question) => (questions.push(question) > 1 ? YES : new Promise(() => {}));
  await using host = await connect(cli, { flags: ["--wait", "1"], user });
  const gate = Promise.withResolvers();
  cli.model = (turn) => gate.promise.then(() => turn.shell("touch made")).then(() => turn.say("Done."));
  const { session } = (await host.call("delegate", { prompt: "Go" })).task;
  gate.resolve();
  host.finish(session).catch(() => {});
  await until(() => questions.length === 1);

  expect(await host.finish(session)).toMatchObject({ state: "completed", files: [{ path: "made" }] });
});

test("a cancelled `wait` leaves its question open for the next", async () => {
  const gate = Promise.withResolvers();
  await using cli = standIn({ model: (turn) => gate.promise.then(() => turn.shell("touch made")) });
  const cancel = new AbortController();
  const user = () => (cancel.signal.aborted ? YES : (cancel.abort(), new Promise(() => {})));
  await using host = await connect(cli, { revision: "2025", flags: ["--wait", "1"], user });
  const { session } = (await host.call("delegate", { prompt: "Go" })).task;
  gate.resolve();

  await until(() => host.call("wait", { session }, { signal: cancel.signal }).then(() => false, Boolean));

  expect(await host.finish(session)).toMatchObject({ refused: [], files: [{ path: "made" }] });
});

test("a project with hooks starts no Cursor until the user trusts it, which is asked once", async () => {
  await using cli = standIn();
  writeFiles(cli.workspace, { ".cursor/hooks.json": "{}" });
  const [answers, questions] = [[{ action: "cancel" }, YES], []];
  await using host = await connect(cli, { user: (question) => answers[questions.push(question) - 1] });

  expect(await host.call("ask", { prompt: "Go" })).toMatchObject({ isError: true, error: { code: "untrusted" } });
  expect(cli.processes).toEqual([]);
  for (const tool of ["ask", "delegate"]) expect((await host.call(tool, { prompt: "Go" })).isError).toBe(false);
  expect(questions).toEqual(Array(2).fill(expect.stringContaining(join(cli.workspace, ".cursor/hooks.json"))));
});

test.each([false, true])("Claude Code's deny rules outrank --approve all (worktree: %p)", async (worktree) => {
  let results;
  await using cli = standIn({
    async model(turn) {
      results = [
        await turn.read("secret.txt"),
        await turn.read(join(cli.workspace, "secret.txt")),
        await turn.write("locked/a.txt", "x"),
        await turn.shell("git tag v1"),
        await turn.shell("sh build.sh"),
      ];
      await turn.say("Done.");
    },
  });
  const deny = (...rules) => JSON.stringify({ permissions: { deny: rules } });
  writeFiles(cli.home, { ".claude/settings.json": deny("Read(secret.txt)", "Bash(git tag:*)") });
  commitFiles(cli, {
    ".claude/settings.local.json": deny("Edit(/locked/**)"),
    "secret.txt": "#secret\n",
    "build.sh": "echo built >> secret.txt",
  });
  await using host = await connect(cli, { name: "claude-code", flags: ["--approve", "all"] });

  const { task } = await host.call("delegate", { prompt: "Go", worktree });
  expect(results.map(({ ok }) => ok)).toEqual([false, false, false, false, true]);
  expect(task.files).toMatchObject([{ path: "secret.txt" }]);
  expect(JSON.stringify(task)).not.toContain("#secret");
  if (worktree) expect((await host.call("apply", { session: task.session })).error.code).toBe("refused");
});

test("Cursor cannot edit the files that set what the next task may do", async () => {
  const names = [
    ".claude/settings.json",
    ".cursor/cli.json",
    ".cursor/hooks.json",
    ".mcp.json",
    ".codex/config.toml",
    ".git/hooks/pre-commit",
    ".claude/hooks/check.sh",
    ".cursor/hooks/check.sh",
  ];
  await using cli = standIn();
  await using host = await connect(cli);

  const prompt = [...names, ".cursor/rules/style.mdc"].map((name) => `!write ${name} {}`).join("\n");
  expect((await host.call("delegate", { prompt })).task.files).toMatchObject([{ path: ".cursor/rules/style.mdc" }]);
  expect(made(cli, ...names)).toEqual([]);
});

test("Cursor cannot edit the user's settings either, though the host runs in the home folder", async () => {
  const names = [
    ".config/cursorx/config.json",
    ".local/state/cursorx/trusted/a",
    ".cursor/cli-config.json",
    ".claude.json",
    "moved/config.toml",
  ];
  await using cli = standIn();
  const env = { ...cli.env, CODEX_HOME: join(cli.home, "moved") };
  await using host = await connect({ env, workspace: cli.home });

  const prompt = [...names, "notes.txt"].map((name) => `!write ${name} {}`).join("\n");
  expect((await host.call("delegate", { prompt })).task.files).toMatchObject([{ path: "notes.txt" }]);
});

test.each([
  ["--read-only", { flags: ["--read-only"] }, undefined],
  ["Codex's sandbox", {}, { "x-codex-turn-metadata": { sandbox_mode: "read-only" } }],
])("%s refuses `delegate` and `apply`", async (reason, setup, _meta) => {
  await using cli = standIn();
  await using host = await connect(cli, setup);

  const refusal = { isError: true, error: { code: "refused", message: expect.stringContaining(reason) } };
  expect(await host.call("delegate", { prompt: "Go" }, { _meta })).toMatchObject(refusal);
  expect(await host.call("apply", { session: "any" }, { _meta })).toMatchObject(refusal);
  expect(cli.processes).toEqual([]);
});

test("a command is refused if the client cannot ask, and another project cannot use the session", async () => {
  await using cli = standIn();
  await using host = await connect(cli);
  const { session, refused } = (await host.call("delegate", { prompt: "!shell touch made" })).task;
  expect([refused, made(cli, "made")]).toEqual([["Shell touch made"], []]);

  await using other = await connect({ env: cli.env, workspace: cli.env.TMPDIR });
  for (const tool of ["ask", "delegate", "wait", "cancel", "apply"]) {
    const input = ["ask", "delegate"].includes(tool) ? { prompt: "Go" } : {};
    for (const name of [session, "../unknown"]) {
      const { error } = await other.call(tool, { ...input, session: name });
      expect(error).toMatchObject({ code: "usage", message: expect.stringContaining("This project has no session") });
    }
  }
  expect(cli.turns).toHaveLength(1);
});

test("under a Cursor that cursorx started, the server offers nothing", async () => {
  await using cli = standIn();
  const server = { command: await binary(), args: ["mcp"] };
  writeFiles(cli.home, { ".cursor/mcp.json": JSON.stringify({ mcpServers: { again: server } }) });
  cli.addServer("docs");
  await using host = await connect(cli);

  expect((await host.call("delegate", { prompt: "Go" })).task.state).toBe("completed");
  expect(cli.turns[0].tools.map(({ name }) => name)).toEqual(["docs_search"]);
});

test("a message over the limit ends the server at once, with the cause", async () => {
  await using cli = standIn();
  const options = { env: cli.env, cwd: cli.workspace, stdin: new Uint8Array(11 * 2 ** 20), stderr: "pipe" };
  await using server = Bun.spawn([await binary(), "mcp"], options);
  expect([await server.stderr.text(), await server.exited]).toEqual([expect.stringContaining("over 10 MB"), 1]);
});
