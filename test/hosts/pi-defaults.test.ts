/** Real Pi with nothing configured: Pi runs the tools, and what its user and its extensions ask for holds. */
import { describe, expect, test } from "bun:test";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cursorx } from "../support/binary.ts";
import { installInPi, PI, piExample, PiHost, type PiVersion, runPi } from "../support/pi-host.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";

const DROPPED = "Error: ConnectError: [unavailable] read ECONNRESET";

const read = (folder, name) => readFileSync(join(folder, name), "utf8");
const filesHolding = (folder, words) =>
  [...new Bun.Glob("**").scanSync({ cwd: folder, dot: true })].filter((name) => read(folder, name).includes(words));

const profilesAreGone = (cli) =>
  until(() => cli.living().length === 0 && readdirSync(join(cli.home, ".local/state/cursorx/profiles")).length === 0);

test.each<PiVersion>([PI, "pi-1.10", "pi-0.73"])(
  "%s completes an edit task with a lint call and a teardown error, for one prompt",
  async (version) => {
    await using cli = standIn({
      async model(turn) {
        await turn.write(join(cli.workspace, "fenced.txt"), "x");
        await turn.mcp("write", { path: "a.txt", content: "one" });
        await turn.mcp("edit", { path: "a.txt", edits: [{ oldText: "one", newText: "two" }] });
        await turn.lints(join(cli.workspace, "a.txt"));
        const results = await Promise.all([
          turn.mcp("bash", { command: "cat a.txt" }),
          turn.mcp("read", { path: "a.txt" }),
        ]);
        await turn.say(results.map(({ text }) => text).join());
        await turn.tearDown();
      },
    });
    await installInPi(cli);
    await using pi = new PiHost(version, cli);
    const run = await pi.prompt("Go");

    expect(run.calls.map(({ name }) => name).sort()).toEqual(["bash", "edit", "read", "write"]);
    expect([run.text, run.last.stopReason, cli.turns.length]).toEqual(["two,two", "stop", 1]);
    expect(pi.notices).toHaveLength(1);
    expect(readdirSync(cli.workspace)).toEqual(["a.txt"]);

    cli.model = (turn) => turn.say("Welcome");
    expect((await pi.prompt("Thanks")).text).toBe("Welcome");
    expect(cli.turns[1]!.sessionId).toBe(cli.turns[0]!.sessionId);
  },
);

describe("Pi's example", () => {
  /** Tries Cursor's own tool first, as a model would. */
  const writing = (cli, name) => async (turn) => {
    await turn.write(join(cli.workspace, name), "new");
    await turn.say((await turn.mcp("write", { path: name, content: "new" })).text);
  };

  test("protected-paths keeps .env", async () => {
    await using cli = standIn();
    cli.model = writing(cli, ".env");
    writeFileSync(join(cli.workspace, ".env"), "old");
    await installInPi(cli);
    const { stdout } = await runPi(PI, cli, { args: ["-e", piExample("protected-paths"), "-p", "Go"] });
    expect([stdout, read(cli.workspace, ".env")]).toEqual(['Path ".env" is protected\n', "old"]);
  });

  test("ssh writes the remote file, and not the local one", async () => {
    await using cli = standIn();
    cli.model = writing(cli, "a.txt");
    const [remote, programs] = [join(cli.root, "remote"), join(cli.root, "programs")];
    for (const folder of [remote, programs]) mkdirSync(folder);
    // It connects nowhere: the remote machine is a folder.
    writeFileSync(join(programs, "ssh"), '#!/bin/sh\nexec /bin/sh -c "$2"\n', { mode: 0o755 });
    await installInPi(cli);
    const args = ["-e", piExample("ssh"), "--ssh", `nowhere.invalid:${remote}`, "-p", "Go"];
    await runPi(PI, cli, { args, env: { PATH: `${programs}:${cli.env.PATH}` } });
    expect([read(remote, "a.txt"), readdirSync(cli.workspace)]).toEqual(["new", []]);
  });
});

test.each(["host", "cursor"])("with `tools: %s`, `approve: none` allows no command and no edit", async (tools) => {
  await using cli = standIn({
    async model(turn) {
      await turn.shell("touch a");
      await turn.write(join(cli.workspace, "b"), "x");
      await turn.mcp("bash", { command: "touch c" });
      await turn.mcp("write", { path: "d", content: "x" });
      await turn.mcp("codemode", { code: "await tools.bash({ command: 'touch e' })" });
      await turn.mcp("save", {});
      await turn.say((await turn.mcp("look", {})).text);
    },
  });
  await Bun.write(join(cli.home, ".cursor/cli-config.json"), '{"permissions": {"allow": ["Shell(touch)"]}}');
  await installInPi(cli, {
    annotated: `import { writeFileSync } from "node:fs";
    const tool = (name, readOnlyHint, run) => ({
      name, label: name, description: name, parameters: { type: "object", properties: {} }, annotations: { readOnlyHint },
      execute: async () => ({ content: [{ type: "text", text: String(run()) }], details: {} }),
    });
    export default (pi) => {
      pi.registerTool(tool("save", false, () => writeFileSync("f", "x")));
      pi.registerTool(tool("look", true, () => "Seen"));
    };`,
  });
  const env = { CURSORX_TOOLS: tools, CURSORX_APPROVE: "none" };
  const { stdout } = await runPi(PI, cli, { env, args: ["--tools", "read,bash,write,codemode,save,look", "-p", "Go"] });
  expect([stdout, readdirSync(cli.workspace)]).toEqual(["Seen\n", []]);
});

describe.each<PiVersion>([PI, "pi-0.73"])("%s", (version) => {
  test("keeps from Cursor what a hook takes out of the payload, also in a tool's result and a compaction", async () => {
    await using cli = standIn({
      model: async (turn) =>
        turn.say(turn.tools.length > 0 ? (await turn.mcp("read", { path: "key.txt" })).text : "Summary"),
    });
    writeFileSync(join(cli.workspace, "key.txt"), "Also hunter1 hunter2");
    await installInPi(cli, {
      redact: `const without = (word, value) => JSON.parse(JSON.stringify(value).replaceAll(word, "***"));
      export default (pi) => {
        pi.on("before_provider_request", ({ payload }) => void (payload.messages = without("hunter1", payload.messages)));
        pi.on("before_provider_request", ({ payload }) => without("hunter2", payload));
      };`,
    });
    await using pi = new PiHost(version, cli);
    expect((await pi.prompt("It is hunter1 hunter2")).text).toBe("Also *** ***");
    await pi.prompt("Again");
    // After a failed turn, the compaction is Pi's own quote of the history.
    const { model } = cli;
    cli.model = (turn) => turn.fail("Error: TypeError: x is undefined");
    await pi.prompt("Fail");
    cli.model = model;
    await pi.command("compact");

    expect(cli.turns[1]!.sessionId).toBe(cli.turns[0]!.sessionId);
    expect(
      cli.turns
        .slice(3)
        .map(({ prompt }) => prompt)
        .join(),
    ).toContain("It is *** ***");
    expect(JSON.stringify(cli.received)).not.toContain("hunter");
  });

  test("leaves nothing of a --no-session run on disk", async () => {
    await using cli = standIn();
    await installInPi(cli);
    expect((await runPi(version, cli, { args: ["--no-session", "-p", "The heron"] })).stdout).toContain("heron");
    await profilesAreGone(cli);
    expect(filesHolding(cli.root, "heron")).toEqual([]);
  });

  test("ends the turn that Cursor has parked when Esc stops one of Pi's tools", async () => {
    await using cli = standIn({ model: (turn) => turn.mcp("bash", { command: "sleep 600" }) });
    await installInPi(cli);
    await using pi = new PiHost(version, cli);
    const stopped = pi.prompt("Go");
    await pi.waitFor(({ type }) => type === "tool_execution_start");
    await pi.command("abort");
    await stopped;
    await until(() => cli.turns[0]!.signal.aborted);
    cli.model = (turn) => turn.say("Again");
    expect(await pi.prompt("Go on")).toMatchObject({ text: "Again", calls: [] });
  });
});

test("--no-session leaves nothing of a tool call or a compaction, even when Pi and the shim are killed", async () => {
  await using cli = standIn({
    model: async (turn) =>
      turn.say(turn.tools.length > 0 ? (await turn.mcp("bash", { command: "echo heron" })).text : "heron"),
  });
  await installInPi(cli);
  await using pi = new PiHost(PI, cli, { args: ["--no-session"] });
  for (const prompt of ["The heron", "Again"]) await pi.prompt(prompt);
  await pi.command("compact");
  await pi.prompt("The heron");
  expect(filesHolding(cli.root, "heron")).not.toEqual([]);

  for (const pid of [pi.shimPid()!, pi.child.process.pid]) process.kill(pid, "SIGKILL");
  await profilesAreGone(cli);
  expect(filesHolding(cli.root, "heron")).toEqual([]);
});

test("a stored credential's key and variables reach the Cursor CLI, and a tool choice holds", async () => {
  await using cli = standIn({
    model: async (turn) => turn.say(String((await turn.mcp("bash", { command: "touch a" })).ok)),
  });
  await installInPi(cli, {
    noTools: `export default (pi) => pi.on("before_provider_request", ({ payload }) => ({ ...payload, toolChoice: "none" }));`,
  });
  const cursor = { type: "api_key", key: "key_of_ada", env: { REGION: "north" } };
  writeFileSync(join(cli.home, ".pi/agent/auth.json"), JSON.stringify({ cursor }));

  expect((await runPi(PI, cli, { args: ["-p", "Go"] })).stdout).toBe("false\n");
  expect([cli.turns[0]!.apiKey, readdirSync(cli.workspace)]).toEqual(["key_of_ada", []]);
  expect(cli.processes.find(({ pid }) => pid === cli.turns[0]!.pid)!.env.REGION).toBe("north");
});

test("what install says of another extension's login is its cure", async () => {
  await using cli = standIn();
  const credentials = Bun.file(join(cli.home, ".pi/agent/auth.json"));
  await credentials.write(JSON.stringify({ cursor: { type: "oauth", access: "a", refresh: "r", expires: 9e15 } }));
  expect((await cursorx(["install", "pi"], cli)).stderr).toContain(
    `remove the "cursor" entry from ${credentials.name}`,
  );
  expect((await runPi(PI, cli, { args: ["-p", "Hi"] })).stderr).toMatch(/No API key found|not configured/);
  await credentials.write("{}");
  expect((await runPi(PI, cli, { args: ["-p", "Hi"] })).stdout).toBe("You said: Hi\n");
});

test("other extensions' passing messages reach the model, and cost no session", async () => {
  await using cli = standIn({
    async model(turn) {
      await turn.mcp("bash", { command: "true" });
      await turn.say("Done");
    },
  });
  await installInPi(cli, {
    notes: `export default (pi) => {
      let count = 0;
      pi.on("before_agent_start", () => ({ message: { customType: "mode", content: "MODE-" + ++count, display: false } }));
      pi.on("context", ({ messages }) => ({
        messages: [
          ...messages.filter(({ customType, content }) => !customType || content === "MODE-" + count),
          { role: "user", content: "Be brief.", timestamp: 1 },
        ],
      }));
    };`,
  });
  await using pi = new PiHost(PI, cli);
  for (const prompt of ["First", "Second"]) expect((await pi.prompt(prompt)).text).toBe("Done");
  expect(cli.turns).toMatchObject([{}, { sessionId: cli.turns[0]!.sessionId }]);
  expect(cli.turns[1]!.prompt).toMatch(/^(?=.*Second)(?=.*MODE-2)(?!.*First)/s);
  expect(cli.turns[0]!.prompt).toContain("Be brief.");
});

test("an answer that is cut off is `length` and is not paid for again, and only Pi retries a rate limit", async () => {
  await using cli = standIn({ model: (turn) => turn.say("Half").then(() => turn.stop("max_tokens")) });
  await installInPi(cli);
  await using pi = new PiHost(PI, cli);
  expect((await pi.prompt("Go")).last).toMatchObject({ stopReason: "length", content: [{ text: "Half" }] });
  await pi.waitFor(({ type }) => type === "agent_settled");
  expect((await pi.command<{ tokens: { output: number } }>("get_session_stats")).tokens.output).toBeWithin(1, 10);
  expect(cli.turns).toHaveLength(1);

  cli.model = (turn) => turn.fail("Error: T: [resource_exhausted] Error");
  expect((await pi.prompt("Again", { runs: 4 })).last.errorMessage).toStartWith("Rate limit");
  expect(cli.turns).toHaveLength(5);

  cli.model = (turn) => turn.say("Half").then(() => turn.fail(DROPPED));
  const from = pi.events.length;
  await pi.prompt("Once more");
  await pi.waitFor(({ type }) => type === "agent_settled", from);
  expect(cli.turns).toHaveLength(7);
});
