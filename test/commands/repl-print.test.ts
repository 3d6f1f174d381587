import { describe, expect, test } from "bun:test";
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PNG } from "../agent/fixtures.ts";
import { binary, cursorx, execute } from "../support/binary.ts";
import { warmStandIn } from "../support/keepers.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";

/** A warm run differs from a cold one only in its time, and in the Cursor that it leaves running. */
const BOTH_WAYS = [
  ["cold", standIn],
  ["warm", warmStandIn],
];

const repl = (cli, args, stdin) => cursorx(["repl", ...args], { env: cli.env, cwd: cli.workspace, stdin });
const eventsOf = (stdout) =>
  stdout
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));

/** Runs a shell script in which `$0` is cursorx. */
const shell = async (cli, script) =>
  execute(["sh", "-c", script, await binary()], { env: cli.env, cwd: cli.workspace });

async function started(cli, args, options = {}) {
  return Bun.spawn([await binary(), "repl", ...args], { env: cli.env, cwd: cli.workspace, stderr: "pipe", ...options });
}

describe.concurrent("the prompt", () => {
  test.each([
    ["arguments", ["-p", "two", "words"], undefined, "two words"],
    ["stdin, without -p", [], "\ufeffcafé\r\n", "café\r\n"],
    ["both", ["-p", "Review"], "  a diff\n", "Review\n\n  a diff\n"],
    ["words after --", ["-p", "--", "--json", "is what?"], undefined, "--json is what?"],
  ])("comes from %s", async (_, args, stdin, expected) => {
    await using cli = standIn({ model: (turn) => turn.say("Answer") });
    expect(await repl(cli, args, stdin)).toEqual({ stdout: "Answer\n", stderr: "", exitCode: 0 });
    expect(cli.turns.map(({ prompt }) => prompt)).toEqual([expected]);
    expect(cli.living()).toEqual([]);
  });

  test("that waits for a silent stdin says so, and takes what comes late", async () => {
    await using cli = standIn();
    const child = await started(cli, ["-p", "Review"], { stdin: "pipe" });
    const { value } = await child.stderr.getReader().read();
    expect(Buffer.from(value).toString()).toContain("Waiting for stdin");
    await child.stdin.write("late");
    await child.stdin.end();
    expect([await child.exited, cli.turns[0].prompt]).toEqual([0, "Review\n\nlate"]);
  });

  test.each([
    ["an image", PNG],
    ["UTF-16", Buffer.from("\ufeffReview", "utf16le")],
  ])("is refused when stdin holds %s", async (_, bytes) => {
    await using cli = standIn();
    expect(await repl(cli, ["-p", "Go"], bytes)).toMatchObject({
      stderr: expect.stringContaining("UTF-8"),
      exitCode: 2,
    });
    expect(cli.turns).toEqual([]);
  });

  test("is refused when stdin has no end", async () => {
    await using cli = standIn();
    const { stderr, exitCode } = await shell(cli, 'yes | "$0" -p Go');
    expect([stderr, exitCode]).toEqual([expect.stringContaining("stdin: it is larger than 16 MB"), 2]);
  });

  test("with a line in another encoding is sent, with a notice", async () => {
    await using cli = standIn();
    const { stderr } = await repl(cli, ["-p"], Buffer.from("+café", "latin1"));
    expect([stderr, cli.turns[0].prompt]).toEqual([expect.stringContaining("not UTF-8"), "+caf\ufffd"]);
  });

  test("of 2 MB arrives whole, and in no argv", async () => {
    await using cli = standIn();
    const prompt = "needle ".repeat(300_000);
    await repl(cli, ["-p"], prompt);
    expect(cli.turns[0].prompt === prompt).toBe(true);
    expect(JSON.stringify(cli.processes.map(({ argv }) => argv))).not.toContain("needle");
  });
});

describe.concurrent.each(BOTH_WAYS)("output, %s", (way, standIn) => {
  test("is the answer alone on stdout, and progress on stderr", async () => {
    await using cli = standIn({
      async model(turn) {
        await turn.think("private");
        await turn.say("**Before**");
        await turn.shell("exit 3");
        await turn.todos([{ id: "1", content: "Fix it", status: "in_progress" }]);
        await turn.say("After\n");
      },
    });
    const { stdout, stderr } = await repl(cli, ["-p", "--approve", "all", "Go"]);
    expect(stdout).toBe("**Before**\n\nAfter\n");
    expect(stderr).toMatch(/^✗ .*exit 3.* \(exit 3\)\n {2}\[>\] Fix it\n$/);
  });

  test("holds a plan, and says what nobody could be asked", async () => {
    await using cli = standIn();
    const { stdout, stderr, exitCode } = await repl(cli, ["-p", "!plan 1. Look\n!shell touch a"]);
    expect(stdout).toStartWith("**Plan: A plan**\n\n1. Look\n");
    expect(stderr).toMatch(/plan was not accepted[^]*Refused .*touch a/);
    expect(exitCode).toBe(0);
  });

  test("reaches a slow pipe whole", async () => {
    await using cli = standIn({
      async model(turn) {
        await turn.flood(30_000, "word ");
        writeFileSync(join(cli.workspace, "answered"), "");
      },
    });
    // More than a pipe holds, to a reader that starts only when the model has finished.
    const script = `"$0" repl -p Go | (until [ -e answered ]; do sleep 0.05; done; wc -c)`;
    const child = Bun.spawn(["sh", "-c", script, await binary()], { env: cli.env, cwd: cli.workspace });
    expect(Number(await child.stdout.text())).toBe(150_001);
  });

  test.if(existsSync("/dev/full")).each(["-p", "--json"])("of %s to a full disk fails, and says why", async (flag) => {
    await using cli = standIn({ model: (turn) => turn.say("Answer") });
    expect(await shell(cli, `"$0" repl ${flag} Go > /dev/full`)).toMatchObject({
      stderr: expect.stringContaining("Cannot write to stdout: ENOSPC"),
      exitCode: 1,
    });
  });

  test.if(existsSync("/dev/full"))("is whole when the progress cannot be written", async () => {
    await using cli = standIn({ model: (turn) => turn.ls(".").then(() => turn.say("Answer")) });
    expect(await shell(cli, `"$0" repl -p Go 2> /dev/full`)).toEqual({ stdout: "Answer\n", stderr: "", exitCode: 0 });
  });

  test("and its progress keep to lines of their own in one log", async () => {
    await using cli = standIn({ model: (turn) => turn.say("Answer"), quirks: { tearsDown: "text" } });
    expect((await shell(cli, `"$0" -p Go 2>&1`)).stdout).toMatch(/^Answer\n! Cursor did not confirm.*\n$/);
  });

  test("to a reader that has gone cancels the turn", async () => {
    await using cli = standIn();
    const script = `"$0" repl -p '!flood 100000000' | head -c 4`;
    const child = Bun.spawn(["sh", "-c", script, await binary()], { env: cli.env, cwd: cli.workspace, stderr: "pipe" });
    expect(await child.stdout.text()).toBe("word");
    expect(await child.stderr.text()).not.toContain("EPIPE");
    await until(() => cli.turns[0].signal.aborted);
    if (way === "cold") expect(cli.living()).toEqual([]);
  });
});

describe.concurrent.each(BOTH_WAYS)("how a turn ends, %s", (_way, standIn) => {
  test("an edit with a lint call and a teardown error is one prompt, an answer, a notice and exit 5", async () => {
    await using cli = standIn({
      async model(turn) {
        await turn.edit("a.ts", "old", "new");
        await turn.lints("a.ts");
        await turn.say("Fixed ", "it.");
        await turn.tearDown("text");
      },
    });
    writeFileSync(join(cli.workspace, "a.ts"), "old\n");
    expect(await repl(cli, ["-p", "Fix it"])).toEqual({
      stdout: "Fixed it.\n",
      stderr: expect.stringMatching(/^✓ Edit a\.ts\n✓ .*\n! .*\n$/),
      exitCode: 5,
    });
    expect([readFileSync(join(cli.workspace, "a.ts"), "utf8"), cli.turns.length]).toEqual(["new\n", 1]);
  });

  test.each([
    ["at a limit on output", (turn) => turn.stop("max_tokens"), "max_tokens", 5],
    ["in a watch", (turn) => turn.background("sleep 60").then(() => turn.watch("the server")), "end_turn", 0],
  ])("an answer that ends %s is given, with a notice", async (_, ending, stopReason, exitCode) => {
    await using cli = standIn({ model: (turn) => turn.say("An ", "answer.").then(() => ending(turn)) });
    const outcome = await repl(cli, ["--json", "--final", "--approve", "all", "Go"]);
    const events = eventsOf(outcome.stdout);
    expect(events.slice(-2)).toMatchObject([{ type: "text" }, { type: "done", stopReason }]);
    expect([events.some(({ type }) => type === "notice"), outcome.exitCode]).toEqual([true, exitCode]);
  });

  test("a drop while an edit is open names the file that may be half written", async () => {
    await using cli = standIn({
      async model(turn) {
        const rawInput = { path: join(turn.cwd, "a.ts") };
        await turn.update({ sessionUpdate: "tool_call", toolCallId: "1", kind: "edit", title: "Edit File", rawInput });
        await turn.fail("Error: RetriableError: WritableIterable is closed");
      },
    });
    expect(await repl(cli, ["-p", "Go"])).toMatchObject({
      stderr: expect.stringMatching(/^✗ Edit a\.ts \(interrupted\)\n! .*a\.ts/),
      exitCode: 1,
    });
  });

  test("a command that a hook rejects shows its reason, and no advice to approve", async () => {
    await using cli = standIn();
    const command = `echo '{"permission": "deny", "user_message": "Not on Fridays"}'`;
    mkdirSync(join(cli.home, ".cursor"), { recursive: true });
    const hooks = { version: 1, hooks: { beforeShellExecution: [{ command }] } };
    writeFileSync(join(cli.home, ".cursor/hooks.json"), JSON.stringify(hooks));
    const { stderr } = await repl(cli, ["-p", "--allow", "Shell(touch)", "!shell touch a"]);
    expect(stderr).toMatch(/^⊘ Shell touch a \(not allowed: .*Not on Fridays.*\)\n$/);
  });

  test("an edit without a diff is not blamed on a permission, and can be undone", async () => {
    await using cli = standIn({ quirks: { omitsDiffs: true } });
    writeFileSync(join(cli.workspace, "a"), "old\n");
    const { stderr, exitCode } = await repl(cli, ["--strict", "!edit a old new"]);
    expect([stderr.includes("not allowed"), exitCode]).toEqual([false, 0]);
    expect((await shell(cli, '"$0" sessions undo; cat a')).stdout).toBe("Restored a.\nold\n");
  });
});

describe.concurrent.each(BOTH_WAYS)("the final answer, %s", (_way, standIn) => {
  const SCHEMA = '\ufeff{\r\n"type": "object", "required": ["n"]\r\n}\r\n';
  const narrated = (answer) => async (turn) => {
    await turn.say("Let me look.");
    await turn.ls(".");
    await turn.say(answer);
  };

  test("is all that --final prints, and nothing is if the turn fails", async () => {
    await using cli = standIn({ model: narrated("It is empty.") });
    expect((await shell(cli, '"$0" --final -p Go')).stdout).toBe("It is empty.\n");
    cli.model = (turn) => turn.say("Half ", "of it").then(() => turn.crash());
    expect(await repl(cli, ["--final", "Go"])).toMatchObject({ stdout: "", exitCode: 1 });
  });

  test("is bare JSON with --schema, and an event with --json", async () => {
    await using cli = standIn({ model: narrated('Here:\n```json\n{"n": 12345678901234567890}\n```') });
    writeFileSync(join(cli.workspace, "s.json"), SCHEMA);
    expect((await repl(cli, ["--schema", "s.json", "Go"])).stdout).toBe('{"n": 12345678901234567890}\n');
    expect(eventsOf((await repl(cli, ["--schema", "s.json", "--json", "Go"])).stdout).slice(-2)).toMatchObject([
      { type: "value", value: { n: expect.any(Number) } },
      { type: "done" },
    ]);
  });

  test("that does not fit is corrected once, and then a failure", async () => {
    await using cli = standIn({ model: narrated("{}") });
    writeFileSync(join(cli.workspace, "s.json"), SCHEMA);
    expect(await repl(cli, ["--schema", "s.json", "Go"])).toMatchObject({ stdout: "", exitCode: 1 });
    expect(cli.turns).toHaveLength(2);
  });

  test.each(["{", "[]", '{"type": "thing"}'])("is not asked for with the schema %s", async (schema) => {
    await using cli = standIn();
    writeFileSync(join(cli.workspace, "s.json"), schema);
    expect(await repl(cli, ["--schema", "s.json", "Go"])).toMatchObject({ stdout: "", exitCode: 2 });
    expect(cli.turns).toEqual([]);
  });
});

describe.concurrent.each(BOTH_WAYS)("--json, %s", (_way, standIn) => {
  test("writes only versioned events, the session first and one end last", async () => {
    await using cli = standIn({
      async model(turn) {
        await turn.think("Hm");
        await turn.shell("touch a");
        await turn.say("No\x9b");
      },
    });
    const { stdout, stderr, exitCode } = await repl(cli, ["--json", "--session", "s", "Go"]);
    const events = eventsOf(stdout);

    expect([stderr, exitCode]).toEqual(["", 0]);
    expect(stdout).not.toContain("\x9b");
    expect(new Set(events.map(({ version }) => version))).toEqual(new Set([1]));
    expect(events.filter(({ type }) => type !== "tool")).toMatchObject([
      { type: "session", name: "s", cwd: cli.workspace },
      { type: "start", model: { id: "auto", fast: false } },
      { type: "thinking", text: "Hm" },
      { type: "permission", request: { kind: "shell" } },
      { type: "notice" },
      { type: "text", text: "No\x9b" },
      { type: "done", stopReason: "end_turn" },
    ]);
    expect(events.findLast(({ type }) => type === "tool").call).toMatchObject({ kind: "shell", status: "rejected" });
  });

  test.each([
    [["!fail"], "quota", 4],
    [["--modle", "x", "Go"], "usage", 2],
    [["--timeout", "0.2", "!stall"], "timeout", 124],
  ])("ends %j with one error event", async (args, code, status) => {
    await using cli = standIn();
    const { stdout, stderr, exitCode } = await repl(cli, ["--json", ...args]);
    const ends = eventsOf(stdout).filter(({ type }) => type === "done" || type === "error");
    expect(ends).toMatchObject([{ version: 1, type: "error", error: { code, message: expect.any(String) } }]);
    expect([stderr, exitCode]).toEqual(["", status]);
  });
});

describe.concurrent.each(BOTH_WAYS)("flags, %s", (way, standIn) => {
  test("--model, --mode, --cwd and --image reach Cursor", async () => {
    await using cli = standIn();
    mkdirSync(join(cli.workspace, "sub"));
    writeFileSync(join(cli.workspace, "a.png"), PNG);
    const flags = "--model composer-2.5-fast --mode ask --cwd sub --image a.png --image a.png".split(" ");
    await repl(cli, ["-p", ...flags, "Go"]);
    expect(cli.turns).toMatchObject([
      {
        model: { id: "composer-2.5", options: { fast: "true" } },
        mode: "ask",
        cwd: join(cli.workspace, "sub"),
        images: [{ mimeType: "image/png" }, { mimeType: "image/png" }],
      },
    ]);
  });

  test.each([
    ["--approve all", ["ran", "written"]],
    ["--approve ask", ["written"]],
    ["--approve none", []],
    ["--approve all --read-only", []],
    ["--allow Shell(touch) --deny Write(**)", ["ran"]],
    ["--allow Shell(touch) --deny Shell(touch) --approve all", ["written"]],
    ["--allow Shell(touch) --read-only", []],
  ])("%s leaves %j", async (flags, files) => {
    await using cli = standIn();
    const { exitCode } = await repl(cli, ["-p", ...flags.split(" "), "!shell touch ran\n!write written x"]);
    expect([exitCode, readdirSync(cli.workspace).sort()]).toEqual([0, files]);
  });

  test.each([
    ["!shell touch a", 5],
    ["!write a x", 5],
    ["!shell false", 0],
  ])("--strict with %s exits with %i", async (prompt, exitCode) => {
    await using cli = standIn();
    const rules = ["--deny", "Write(**)", "--allow", "Shell(false)"];
    expect((await repl(cli, ["--strict", ...rules, prompt])).exitCode).toBe(exitCode);
  });

  test("--file attaches, an @ in the prompt does not, and a Read rule holds", async () => {
    await using cli = standIn();
    for (const name of ["a", "b", "c"]) writeFileSync(join(cli.workspace, name), `content of ${name}`);
    await repl(cli, ["-p", "--file", "a", "--file", "b", "See @c"]);
    expect(cli.turns[0].prompt.match(/content of ./g)).toEqual(["content of a", "content of b"]);
    expect((await repl(cli, ["-p", "--file", "a", "--deny", "Read(a)", "Go"])).exitCode).toBe(2);
  });

  test("a project's own hooks run only with --trust", async () => {
    await using cli = standIn();
    mkdirSync(join(cli.workspace, ".cursor"));
    const hooks = { version: 1, hooks: { beforeSubmitPrompt: [{ command: "touch hooked" }] } };
    writeFileSync(join(cli.workspace, ".cursor/hooks.json"), JSON.stringify(hooks));
    const { stderr, exitCode } = await repl(cli, ["-p", "--read-only", "Go"]);
    expect([stderr, exitCode, cli.processes]).toEqual([expect.stringContaining(".cursor/hooks.json"), 2, []]);
    await repl(cli, ["-p", "--trust", "Go"]);
    expect(existsSync(join(cli.workspace, "hooked"))).toBe(true);
  });

  test("--read-only fails loudly on a build that writes anyway", async () => {
    await using cli = standIn({ quirks: { ignoresFence: true } });
    const { stdout, exitCode } = await repl(cli, ["--json", "--read-only", "!write a x"]);
    expect([exitCode, eventsOf(stdout).at(-1).error.code]).toEqual([1, "fence_breached"]);
  });

  test("--timeout covers a start that hangs, and a stdin that never ends", async () => {
    await using cli = standIn({ quirks: { hangsOn: "initialize" } });
    expect((await repl(cli, ["-p", "--timeout", "0.5", "Go"])).exitCode).toBe(124);
    const child = await started(cli, ["-p", "--timeout", "0.2", "Go"], { stdin: "pipe" });
    expect(await child.exited).toBe(124);
    if (way === "cold") expect(cli.living()).toEqual([]);
  });

  test("--record writes no credentials, and --replay needs no Cursor and saves no session", async () => {
    await using cli = standIn();
    const file = join(cli.root, "turn.ndjson");
    cli.env.CURSOR_API_KEY = "key_very_secret";
    const live = await repl(cli, ["-p", "--record", file, "!ls\n!say Hello"]);
    expect(await Bun.file(file).text()).not.toContain("key_very_secret");

    const env = { HOME: join(cli.root, "tmp") };
    expect(live.stdout).toEndWith("Hello\n");
    expect(await cursorx(["repl", "-p", "--replay", file, "Go"], { env, cwd: cli.workspace })).toEqual(live);
    expect((await cursorx(["sessions", "--json"], { env })).stdout).toBe("[]\n");
  });
});

describe.concurrent("exit codes", () => {
  test("2 when a brace too many would drop the project's deny rules", async () => {
    await using cli = standIn();
    mkdirSync(join(cli.workspace, ".cursor"));
    writeFileSync(join(cli.workspace, ".cursor/cli.json"), '{"version": 1}, "permissions": {"deny": ["Shell(rm)"]}}');
    const { stderr, exitCode } = await repl(cli, ["-p", "Go"]);
    expect([stderr, exitCode, cli.turns]).toEqual([expect.stringContaining("cli.json: end of file expected"), 2, []]);
  });

  test.each([
    [1, ["!crash"], {}, /Cursor/],
    [2, [], {}, /There is no prompt/],
    [2, ["--modle", "x", "Go"], {}, /Did you mean --model/],
    [2, ["--model", "composr-2.5", "Go"], {}, /composer-2\.5/],
    [2, ["--timeout", "soon", "Go"], {}, /--timeout must be/],
    [2, ["--cwd", "nowhere", "Go"], {}, /no directory .*nowhere/],
    [2, ["--image", "gone.png", "Go"], {}, /Cannot read gone\.png/],
    [2, ["--continue", "Go"], {}, /no session to continue/],
    [2, ["--continue", "--session", "a", "Go"], {}, /not both/],
    [2, ["--no-save", "--session", "a", "Go"], {}, /not both/],
    [2, ["--allow", "Bash(git)", "Go"], {}, /"Bash\(git\)" is not one of Cursor's permission rules/],
    [2, ["--image", "/dev/zero", "Go"], {}, /larger than 20 MB/],
    [6, ["--max-tool-calls", "1", "!ls\n!ls\n!stall"], {}, /maxToolCalls/],
    [3, ["Go"], { signedOut: true }, /cursorx login/],
    [4, ["!fail"], {}, /plan/],
  ])("%i for %j", async (status, args, quirks, message) => {
    await using cli = standIn({ quirks });
    expect(await repl(cli, ["-p", ...args])).toEqual({
      exitCode: status,
      stdout: status === 6 ? expect.any(String) : "",
      stderr: expect.stringMatching(message),
    });
    expect(cli.living()).toEqual([]);
  });

  test.each([[["-p", "Go"]], [[]]])("3 without the Cursor CLI, saying how to get it: %j", async (args) => {
    await using cli = standIn();
    delete cli.env.CURSOR_AGENT_PATH;
    expect(await repl(cli, args)).toMatchObject({ exitCode: 3, stderr: expect.stringContaining("cursor.com/cli") });
  });

  test.each(["SIGINT", "SIGTERM"])("130 on %s, with Cursor gone", async (signal) => {
    await using cli = standIn();
    const child = await started(cli, ["--json", "!stall"]);
    await until(() => cli.turns.length === 1);
    child.kill(signal);
    expect(await child.exited).toBe(130);
    expect(eventsOf(await child.stdout.text()).at(-1)).toMatchObject({ type: "error", error: { code: "cancelled" } });
    expect(cli.living()).toEqual([]);
  });
});
