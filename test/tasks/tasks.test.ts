/** Tasks, through the compiled binary. */
import { describe, expect, test } from "bun:test";
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { openConversation } from "../../src/agent/open-conversation.ts";
import { SessionStore } from "../../src/agent/session-store.ts";
import { controlFolder } from "../../src/control/channel.ts";
import { CursorxError } from "../../src/core/errors.ts";
import { loadSettings } from "../../src/core/settings.ts";
import { ModelCache } from "../../src/cursor/models/cache.ts";
import { FALLBACK_MODELS } from "../../src/cursor/models/fallback.ts";
import { latestRows } from "../../src/engine/journal-queries.ts";
import { cancelTask, followTask, waitForTask } from "../../src/tasks/follow.ts";
import { listTasks } from "../../src/tasks/protocol.ts";
import { startTask } from "../../src/tasks/start.ts";
import { readTask } from "../../src/tasks/status.ts";
import { worktreesFolder } from "../../src/workspace/worktree.ts";
import { binary, cursorx, execute } from "../support/binary.ts";
import { engineOn } from "../support/engine.ts";
import { warmStandIn } from "../support/keepers.ts";
import { sandbox } from "../support/sandbox.ts";
import { until } from "../support/waiting.ts";

/** A stand-in whose tasks end with it. */
function site(model) {
  const cli = warmStandIn({ model });
  delete cli.env.CURSORX_WARM;
  return cli;
}

const run = (cli, ...args) => cursorx(args, { env: cli.env, cwd: cli.workspace });
const detach = (cli, name, ...args) => run(cli, "-p", "--detach", "-s", name, ...args);
const wait = (cli, ...args) => run(cli, "sessions", "wait", ...args);
const listed = async (cli) => JSON.parse((await run(cli, "sessions", "--json")).stdout);
const stateOf = async (cli, name) => (await readTask(new SessionStore(cli.env), name)).state;
const lines = (stdout) => stdout.trim().split("\n").map(JSON.parse);
const FIRST_COMMIT = "git init -q; git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m one";
const commit = (cli) => execute(["sh", "-c", FIRST_COMMIT], { env: cli.env, cwd: cli.workspace });
const stalls = (turn) => (turn.prompt.endsWith("Hang") ? turn.stall() : turn.say("Done"));

test("a task outlives its command, is listed while it works, and gives its final answer", async () => {
  const gate = Promise.withResolvers();
  await using cli = site(async (turn) => {
    await turn.say("Let me look.");
    await turn.write("a.txt", "x");
    await turn.say("All ");
    await gate.promise;
    await turn.say("done.");
  });
  const env = { ...cli.env, CURSOR_API_KEY: "key_heron_123" };
  const { stdout } = await cursorx(["-p", "--detach", "Go"], { env, cwd: cli.workspace, stdin: "from stdin" });
  expect(stdout).toMatch(/^\w{8}\n$/);
  const name = stdout.trim();

  await until(async () => (await listed(cli))[0].activity === "Answering");
  expect((await run(cli, "sessions")).stdout).toMatch(new RegExp(`^${name}  running .* Answering\n$`));
  expect(JSON.parse((await run(cli, "ps", "--json")).stdout)).toMatchObject([{ id: name, state: "answering" }]);
  expect(await wait(cli, "--timeout", "0.01", name)).toMatchObject({ stdout: "", exitCode: 124 });
  expect((await run(cli, "sessions", "rm", name)).exitCode).toBe(1);
  expect((await detach(cli, name, "More")).stderr).toContain(`sessions wait ${name}`);

  gate.resolve();
  expect(await wait(cli, name)).toEqual({ stdout: "All done.\n", stderr: "", exitCode: 0 });
  expect(cli.living()).toEqual([]);
  expect(cli.turns).toMatchObject([{ prompt: "Go\n\nfrom stdin", apiKey: "key_heron_123" }]);
  expect(await listed(cli)).toMatchObject([{ state: "completed", files: ["a.txt"], turns: 1 }]);
  expect(latestRows(cli.env, 9)).toMatchObject([{ conversation: name, outcome: "completed" }]);

  const folder = new SessionStore(cli.env).taskFolder(name);
  expect(readdirSync(folder).map((file) => statSync(join(folder, file)).mode & 0o777)).toEqual([0o600, 0o600, 0o600]);
  await run(cli, "sessions", "rm", name);
  expect(existsSync(folder)).toBe(false);
});

const DROP = "Error: ConnectError: [unavailable] read ECONNRESET";
const ENDINGS = {
  "an answer that holds the key": [[], (turn) => turn.say("It is key_heron_123."), 0],
  "a spent plan": [[], (turn) => turn.fail("Upgrade your plan to continue"), 4],
  "an unknown model": [["-m", "no-such-model"], stalls, 2],
  "a refusal under --strict": [["--strict"], (turn) => turn.shell("touch a").then(() => turn.say("No")), 5],
  "a schema": [["--schema", '{"type":"object"}'], (turn) => turn.say('```json\n{ "a": 1 }\n```'), 0],
  "a time-out": [["--timeout", "0.001"], (turn) => turn.stall(), 124],
  "a drop after a call": [
    ["--approve", "all"],
    async (turn) => {
      if (!turn.prompt.endsWith("Go")) return turn.say("Whole");
      await turn.shell("true");
      await turn.say("Half");
      await turn.fail(DROP);
    },
    0,
  ],
};

test.concurrent.each(Object.keys(ENDINGS))("after %s, wait prints and exits as the one-shot does", async (ending) => {
  const [flags, model, exitCode] = ENDINGS[ending];
  await using cli = site(model);
  cli.env.CURSOR_API_KEY = "key_heron_123";
  const attached = await run(cli, "-p", "--final", ...flags, "Go");
  await detach(cli, "a", ...flags, "With key_heron_123: Go");

  expect(await wait(cli, "a")).toMatchObject({ stdout: attached.stdout, exitCode });
  expect([attached.exitCode, attached.stdout.includes("Half")]).toEqual([exitCode, false]);
  expect(await stateOf(cli, "a")).toBe(exitCode === 0 || exitCode === 5 ? "completed" : "failed");
  const folder = new SessionStore(cli.env).taskFolder("a");
  expect(
    readdirSync(folder)
      .map((file) => readFileSync(join(folder, file), "utf8"))
      .join(),
  ).not.toContain("heron");
});

test.concurrent.each([
  ["an answer that was cut short", (turn) => turn.say("Half").then(() => turn.stop("max_tokens")), 5, ""],
  ["a spent plan", (turn) => turn.fail("Upgrade your plan to continue"), 4, "Upgrade your plan"],
])("after %s in a turn that was no task, wait exits as that turn did", async (_, model, exitCode, said) => {
  await using cli = site(model);
  const { stdout } = await run(cli, "-p", "--final", "-s", "a", "Go");
  expect(await wait(cli, "a")).toEqual({ stdout, stderr: expect.stringContaining(said), exitCode });
});

test("a task says that it is setting its worktree up", async () => {
  await using cli = site(stalls);
  await commit(cli);
  await Bun.write(join(cli.workspace, ".cursor/worktrees.json"), '{ "setup-worktree": ["sleep 600"] }');
  await detach(cli, "a", "--worktree", "--trust", "Go");
  await until(async () => (await listed(cli))[0].activity === "Setting up the worktree: sleep 600");
  expect((await run(cli, "stop", "a")).exitCode).toBe(0);
});

test("wait --json gives the events that the one-shot prints, and labels several sessions", async () => {
  await using cli = site((turn) =>
    turn.prompt === "Fail" ? turn.fail("Upgrade your plan to continue") : turn.say("Done"),
  );
  const attached = await run(cli, "-p", "--json", "-s", "attached", "Go");
  await detach(cli, "a", "Go");
  await detach(cli, "b", "Fail");

  expect((await wait(cli, "--json", "a")).stdout).toBe(attached.stdout.replace("attached", "a"));
  expect(await wait(cli, "attached", "b", "a")).toMatchObject({
    stdout: "== attached: completed\nDone\n\n== b: failed\n\n== a: completed\nDone\n",
    exitCode: 4,
  });
  const ends = lines((await wait(cli, "--json", "a", "b")).stdout).filter(({ type }) => /done|error/.test(type));
  expect(ends.map(({ session, type }) => `${session} ${type}`).sort()).toEqual(["a done", "b error"]);

  await run(cli, "-p", "-s", "b", "Go");
  expect(await stateOf(cli, "b")).toBe("completed");
});

test.each([
  [["--no-save"], "not both"],
  [["--file", "missing"], "missing"],
  [["--schema", '{"type":"thing"}'], "schema"],
  [["--worktree"], "repository"],
  [["--record", "missing/file"], "recording"],
  [[], "hooks"],
])("with %j, --detach fails at once, and leaves nothing", async (flags, cause) => {
  await using cli = site(stalls);
  if (flags.length === 0) await Bun.write(join(cli.workspace, ".cursor/hooks.json"), "{}");
  expect(await run(cli, "-p", "--detach", ...flags, "Go")).toEqual({
    stdout: "",
    stderr: expect.stringContaining(cause),
    exitCode: 2,
  });
  await until(async () => (await listTasks(cli.env)).length === 0);
  expect([await listed(cli), cli.processes]).toEqual([[], []]);
});

test("a worktree whose session got no turn is removed, unless a task has its failure to tell", async () => {
  await using cli = site(stalls);
  await commit(cli);
  expect((await run(cli, "-p", "--worktree", "-m", "no-such-model", "Go")).exitCode).toBe(2);
  await detach(cli, "a", "--worktree", "-m", "no-such-model", "Go");
  await waitForTask(cli.env, "a");

  expect(await listed(cli)).toMatchObject([{ name: "a", state: "failed", title: "Go" }]);
  expect(readdirSync(worktreesFolder(cli.env))).toHaveLength(1);
});

describe("a task that hangs", () => {
  const signal = (name) => async (cli) => process.kill((await listTasks(cli.env))[0].pid, name);

  test.each([
    ["stopped", (cli) => run(cli, "stop", "a"), "cancelled", 1, "cursorx stop"],
    ["cancelled", (cli) => cancelTask(cli.env, "a"), "cancelled", 130, "Cancelled"],
    ["shut down", signal("SIGTERM"), "cancelled", 130, "shutdown"],
    ["killed", signal("SIGKILL"), "unfinished", 1, "in the middle"],
  ])("and is %s says so, leaves no process, and its session goes on", async (_, end, state, exitCode, cause) => {
    await using cli = site(stalls);
    await detach(cli, "a", "Hang");
    const waiting = wait(cli, "a");
    await until(() => cli.turns[0]);
    await end(cli);

    expect(await waiting).toMatchObject({ stderr: expect.stringContaining(cause), exitCode });
    expect(await stateOf(cli, "a")).toBe(state);
    await until(() => cli.living().length === 0);
    await detach(cli, "a", "Go");
    expect((await wait(cli, "a")).stdout).toBe("Done\n");
  });

  test("goes on when its follower is interrupted", async () => {
    await using cli = site(stalls);
    await detach(cli, "a", "Hang");
    const follower = Bun.spawn([await binary(), "sessions", "wait", "--json", "a"], { env: cli.env });
    await follower.stdout.getReader().read();
    follower.kill("SIGINT");
    expect([await follower.exited, await stateOf(cli, "a")]).toEqual([130, "running"]);
  });

  test("keeps its place, while the others wait in order, even behind one that was killed", async () => {
    await using cli = site(stalls);
    cli.env.CURSORX_MAX_AGENTS = "1";
    await detach(cli, "a", "Hang");
    expect((await detach(cli, "b", "b")).stderr).toContain("--worktree");
    for (const name of ["c", "d"]) await detach(cli, name, name);
    expect((await listed(cli)).map(({ name, state, title }) => `${name} ${state} ${title}`).sort()).toEqual([
      expect.stringContaining("a running"),
      "b waiting b",
      "c waiting c",
      "d waiting d",
    ]);

    const rows = JSON.parse((await run(cli, "ps", "--json")).stdout);
    process.kill(rows.find(({ id, state }) => id === "b" && state === "waiting").cursorxPid, "SIGKILL");
    await until(() => cli.turns[0]);
    await run(cli, "stop", "a");
    expect(await wait(cli, "c", "d")).toMatchObject({ stderr: expect.not.stringContaining("place"), exitCode: 0 });
    expect(cli.turns.map(({ prompt }) => prompt)).toEqual(["Hang", "c", "d"]);
    expect(await waitForTask(cli.env, "b")).toMatchObject({
      state: "unfinished",
      error: { message: expect.stringContaining("before it had sent") },
    });
  });
});

test("a task that Cursor's shell starts outlives that Cursor, has a place beside it, and cannot start another", async () => {
  const [program, gate] = [await binary(), Promise.withResolvers()];
  await using cli = site(async (turn) => {
    const depth = Number(turn.prompt);
    await turn.shell(
      `"${program}" -p --detach --approve all -s t${depth + 1} ${depth + 1} </dev/null 2>>"$HOME/refusals"`,
    );
    await (depth === 1 ? until(() => cli.turns.length === 2) : gate.promise);
    await turn.say("Done");
  });
  cli.env.CURSORX_MAX_AGENTS = "1";
  await detach(cli, "t1", "--approve", "all", "1");
  await wait(cli, "t1");
  gate.resolve();

  expect((await wait(cli, "t2")).stdout).toBe("Done\n");
  expect(readFileSync(join(cli.home, "refusals"), "utf8")).toContain("cannot start a third");
  expect(cli.turns).toHaveLength(2);
});

describe("from code", () => {
  async function taskFor(cli, text, more = {}) {
    const spec = {
      cwd: cli.workspace,
      policy: {},
      save: true,
      replaying: false,
      defaults: { model: "auto", mode: "agent" },
      asked: {},
    };
    return { spec, settings: await loadSettings(cli.env), session: "a", prompt: [{ type: "text", text }], ...more };
  }

  test("the starter answers the first request, a later follower the second, and nobody the third", async () => {
    const gates = [Promise.withResolvers(), Promise.withResolvers()];
    await using cli = site(async (turn) => {
      for (const [index, file] of ["one", "two", "three"].entries()) {
        await gates[index - 1]?.promise;
        await turn.shell(`touch ${file}`);
      }
      await turn.say("Done");
    });
    {
      using _task = await startTask(cli.env, await taskFor(cli, "Go"), { hooks: { onPermission: () => true } });
      await until(() => existsSync(join(cli.workspace, "one")));
    }
    const seen = [];
    const hooks = { onPermission: ({ title }) => (seen.push(`asked ${title}`), true) };
    for await (const event of followTask(cli.env, "a", { hooks })) {
      gates[0].resolve();
      if (event.type === "permission") seen.push(event.request.title);
      if (event.call?.status === "completed" && event.call.title.includes("two")) break;
    }
    gates[1].resolve();

    const status = await waitForTask(cli.env, "a");
    expect(seen).toEqual(["one", "two", "asked .*two"].map((word) => expect.stringMatching(word)));
    expect(readdirSync(cli.workspace).sort()).toEqual(["one", "two"]);
    expect(status).toMatchObject({
      state: "completed",
      refused: ["Shell touch three"],
      notices: [expect.stringContaining("nobody to ask")],
    });
  });

  test("a task can be found after its listing was deleted, and after a kill its events and its plan stay", async () => {
    const gate = Promise.withResolvers();
    await using cli = site(async (turn) => {
      await gate.promise;
      await turn.plan({ name: "Steps", plan: "First this" });
      await turn.say("Half");
      await turn.stall();
    });
    using _task = await startTask(cli.env, await taskFor(cli, "Go"));
    rmSync(controlFolder(cli.env), { recursive: true });
    gate.resolve();
    await until(async () => (await readTask(new SessionStore(cli.env), "a")).activity === "Answering");
    process.kill((await listTasks(cli.env))[0].pid, "SIGKILL");

    expect(await waitForTask(cli.env, "a")).toMatchObject({
      state: "unfinished",
      turnIndex: 0,
      notices: [expect.stringContaining("First this"), expect.stringContaining("not accepted")],
    });
    expect((await Array.fromAsync(followTask(cli.env, "a"))).slice(-2)).toMatchObject([
      { text: "Half" },
      { error: { code: "crashed" } },
    ]);
  });

  test("a session whose first turn has yet to begin is running, and never said to have done part of its work", async () => {
    using box = sandbox();
    const store = new SessionStore(box.env);
    const session = { version: 1, cwd: box.workspace, updatedAt: new Date().toISOString(), model: "auto", turns: [] };
    await store.save("a", { ...session, mode: "agent" });
    {
      using _turn = await store.lock("a");
      expect((await readTask(store, "a")).state).toBe("running");
    }
    expect((await readTask(store, "a")).error.hint).toContain("Nothing was done");
  });

  test("a turn that was no task and ran out of time has failed", async () => {
    const limit = new AbortController();
    await using cli = site((turn) => {
      limit.abort(new CursorxError("timeout", "Too slow."));
      return turn.stall();
    });
    const { spec, prompt } = await taskFor(cli, "Go");
    await using conversation = await openConversation(
      { spec, engine: engineOn(cli), store: new SessionStore(cli.env) },
      "a",
    );
    await Array.fromAsync(conversation.turn(prompt, { signal: limit.signal }));
    expect(await wait(cli, "a")).toMatchObject({ stderr: expect.stringContaining("Too slow."), exitCode: 124 });
    expect(await stateOf(cli, "a")).toBe("failed");
  });

  test("a lock that cannot be tried is an error, and no sign of a running turn", async () => {
    using box = sandbox();
    const store = new SessionStore(box.env);
    const session = { version: 1, cwd: box.workspace, updatedAt: new Date().toISOString(), model: "auto", turns: [] };
    await store.save("a", { ...session, mode: "agent" });
    writeFileSync(store.path("a", "lock"), "x".repeat(200));
    await expect(readTask(store, "a")).rejects.toThrow("Cannot lock");
  });

  test("a model that the account's last list lacks is named at once, and still tried", async () => {
    await using cli = site(stalls);
    await new ModelCache(cli.env, {}).write(
      FALLBACK_MODELS.filter(({ id }) => id === "auto"),
      "acp",
    );
    expect(await detach(cli, "a", "-m", "gpt-5.5", "Go")).toMatchObject({
      stderr: expect.stringContaining('"gpt-5.5" was not among'),
      exitCode: 0,
    });
    expect(await wait(cli, "a")).toEqual({ stdout: "Done\n", stderr: "", exitCode: 0 });
  });

  test("a task that must be alone is refused beside one that writes", async () => {
    await using cli = site(stalls);
    await detach(cli, "other", "Hang");
    await expect(startTask(cli.env, await taskFor(cli, "Go", { alone: true }))).rejects.toMatchObject({ code: "busy" });
    expect(new SessionStore(cli.env).has("a")).toBe(false);
  });

  test("a task that ends with its starter is cancelled when that is killed", async () => {
    await using cli = site(stalls);
    const script = `const { startTask } = await import(${JSON.stringify(import.meta.resolve("../../src/tasks/start.ts"))});
      (await startTask(process.env, ${JSON.stringify(await taskFor(cli, "Hang"))}, { endsWithStarter: true }))[Symbol.dispose]();
      Bun.gc(true);
      await Bun.stdin.text();`;
    await using starter = Bun.spawn([process.execPath, "-e", script], { env: cli.env, stdin: "pipe" });
    await until(() => cli.turns[0]);
    starter.kill("SIGKILL");
    expect((await waitForTask(cli.env, "a")).state).toBe("cancelled");
  });
});

test("--instructions and --mcp-config reach a task, and a bad file is named without its values", async () => {
  await using cli = site(async (turn) => turn.say(JSON.stringify(await turn.mcp("shout", { words: "heron" }))));
  const server = { command: process.execPath, args: ["${env:SERVER}"], type: "stdio" };
  cli.env.SERVER = join(import.meta.dir, "../support/mcp-echo-server.ts");
  writeFileSync(join(cli.workspace, "mcp.json"), `\uFEFF// Mine\n${JSON.stringify({ mcpServers: { notes: server } })}`);
  writeFileSync(join(cli.workspace, "rules.md"), "Answer in Latin.");
  await detach(cli, "a", "--approve", "all", "--instructions", "@rules.md", "--mcp-config", "mcp.json", "Go");

  expect((await wait(cli, "a")).stdout).toContain("HERON");
  expect(cli.turns[0].prompt).toContain("Answer in Latin.");

  writeFileSync(join(cli.workspace, "mcp.json"), '{"mcpServers": {"notes": {"headers": {"key": "secret"}}}}');
  const { stderr, exitCode } = await run(cli, "-p", "--mcp-config", "mcp.json", "Go");
  expect([exitCode, stderr.includes('"notes"'), stderr.includes("secret")]).toEqual([2, true, false]);
});
