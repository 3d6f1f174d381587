import { expect, test } from "bun:test";
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { binary, cursorx, execute } from "../support/binary.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";

const run = (cli, ...args) => cursorx(args, { env: cli.env, cwd: cli.workspace });
const ask = (cli, ...args) => run(cli, "repl", "-p", ...args);
const listed = async (cli) => JSON.parse((await run(cli, "sessions", "--json")).stdout);
const fileOf = (cli, name) => join(cli.home, ".local/state/cursorx/sessions", `${name}.json`);
const saved = (cli, name) => JSON.parse(readFileSync(fileOf(cli, name), "utf8"));

test("a named session resumes with its model and mode, without printing or re-sending its old turns", async () => {
  await using cli = standIn({ model: (turn) => turn.say(`Answer ${cli.turns.length}`) });
  await ask(cli, "--session", "a", "--model", "gpt-5.5", "--mode", "ask", "one");

  expect(await ask(cli, "--session", "a", "two")).toEqual({ stdout: "Answer 2\n", stderr: "", exitCode: 0 });
  expect(cli.turns[1]).toMatchObject({ prompt: "two", model: { id: "gpt-5.5" }, mode: "ask" });
  expect(cli.turns[1].context.map(({ text }) => text)).toEqual(["one", "Answer 1", "two", "Answer 2"]);

  await ask(cli, "--session", "a", "--model", "auto", "--mode", "agent", "three");
  expect(cli.turns[2]).toMatchObject({ model: { id: "default" }, mode: "agent" });
});

test("a session resumes on the print backend, and is rebuilt for the other", async () => {
  await using cli = standIn();
  await ask(cli, "--backend", "print", "--session", "a", "one");
  expect(await ask(cli, "--backend", "print", "--session", "a", "two")).toMatchObject({
    stdout: "You said: two\nEarlier you said: one\n",
    stderr: expect.stringMatching(/^Tokens: /),
  });
  expect(cli.turns[1].prompt).toBe("two");

  expect(await ask(cli, "--backend", "acp", "--session", "a", "three")).toMatchObject({
    stdout: expect.stringContaining("Earlier you said: one | two"),
    stderr: expect.stringContaining("rebuilt from the history"),
  });
});

test("a resumed session obeys this run's limits, not the last one's", async () => {
  await using cli = standIn();
  await ask(cli, "--session", "a", "--approve", "all", "one");
  await ask(cli, "--session", "a", "--read-only", "!write a x\n!shell touch b");
  expect([cli.turns.length, readdirSync(cli.workspace)]).toEqual([2, []]);
});

test("--continue takes this directory's last session, and a name does not cross directories", async () => {
  await using cli = standIn();
  mkdirSync(join(cli.workspace, "other"));
  await ask(cli, "older");
  await ask(cli, "newer");
  await ask(cli, "--cwd", "other", "--session", "b", "elsewhere");

  expect((await ask(cli, "--continue", "next")).stdout).toBe("You said: next\nEarlier you said: newer\n");
  expect(await ask(cli, "--session", "b", "here")).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining(`belongs to ${join(cli.workspace, "other")}`),
  });
});

test("a session that Cursor has lost is rebuilt from the transcript, with a notice, once", async () => {
  await using cli = standIn();
  await ask(cli, "--session", "a", "one");
  cli.quirks.losesSessions = true;
  expect(await ask(cli, "--session", "a", "two")).toEqual({
    stdout: "You said: two\nEarlier you said: one\n",
    stderr: expect.stringContaining("rebuilt from the history"),
    exitCode: 0,
  });
  cli.quirks.losesSessions = false;
  expect((await ask(cli, "--session", "a", "three")).stderr).toBe("");
  expect(cli.turns[2].prompt).toBe("three");
});

test("a session that Cursor crashes on loading is rebuilt too", async () => {
  await using cli = standIn();
  await ask(cli, "--session", "a", "one");
  cli.quirks.crashesOn = "session/load";

  expect(await ask(cli, "--session", "a", "two")).toMatchObject({
    stdout: "You said: two\nEarlier you said: one\n",
    stderr: expect.stringContaining("rebuilt from the history"),
  });
});

test("a recording of a resumed session replays by itself", async () => {
  await using cli = standIn();
  const file = join(cli.root, "traffic.ndjson");
  await ask(cli, "--session", "a", "one");
  const live = await ask(cli, "--session", "a", "--record", file, "two");
  expect(await ask(cli, "--replay", file, "two")).toEqual(live);
  expect(live.stdout).toEndWith("Earlier you said: one\n");
});

test("commands that run at once lose no turn, and each sees those before it", async () => {
  await using cli = standIn();
  const words = ["ant", "bee", "cow", "doe"];
  const outcomes = await Promise.all([
    ...words.map((word) => ask(cli, "--session", "shared", word)),
    ask(cli, "--session", "own", "elk"),
  ]);

  expect(outcomes.map(({ exitCode }) => exitCode)).toEqual([0, 0, 0, 0, 0]);
  const { turns } = saved(cli, "shared");
  const order = turns.map(({ prompt }) => prompt[0].text);
  expect(order.toSorted()).toEqual(words);
  expect(turns[3].reply[0].text).toEndWith(order.slice(0, 3).join(" | "));
  expect(saved(cli, "own").turns).toHaveLength(1);
});

test("a command that is killed leaves no Cursor and no lock, and its turn is not lost", async () => {
  await using cli = standIn();
  await ask(cli, "--session", "a", "one");
  const argv = [await binary(), "repl", "-p", "--session", "a", "!write made.txt x\n!stall"];
  const killed = Bun.spawn(argv, { env: cli.env, cwd: cli.workspace, stderr: "ignore" });
  await until(() => saved(cli, "a").turns[1]?.reply[0]?.status === "completed");
  expect(await run(cli, "sessions", "rm", "a")).toMatchObject({ exitCode: 1, stderr: expect.stringMatching(/middle/) });

  killed.kill("SIGKILL");
  await until(() => cli.living().length === 0);

  expect((await ask(cli, "--session", "a", "three")).stdout).toEndWith("Earlier you said: one | !stall\n");
  expect(cli.turns[2].prompt).toMatch(/:call id=.*\n.*made\.txt/);
  expect(saved(cli, "a").turns.map(({ outcome }) => outcome)).toEqual(["completed", "unfinished", "completed"]);
});

test("sessions lists the newest first, and rm removes Cursor's copy too", async () => {
  await using cli = standIn();
  await ask(cli, "--session", "first", "one\x1b[2J");
  await ask(cli, "--session", "My task", "two");

  expect((await run(cli, "sessions")).stdout).toBe(
    `My task  completed  just now  1 turn  ${cli.workspace}  two\nfirst    completed  just now  1 turn  ${cli.workspace}  one\n`,
  );
  expect(await run(cli, "sessions", "rm", "first", "My tusk")).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining("Did you mean My task?"),
  });
  const profile = cli.processes.at(-1).env.CURSOR_CONFIG_DIR;
  expect(existsSync(profile)).toBe(true);
  expect((await run(cli, "sessions", "rm", "My task")).exitCode).toBe(0);
  expect(await listed(cli)).toMatchObject([{ name: "first", cwd: cli.workspace, model: "auto", turns: 1 }]);
  expect(existsSync(profile)).toBe(false);
});

test.each(["acp", "print"])(
  "on %s, sessions undo takes a one-shot back and the model is told once",
  async (backend) => {
    await using cli = standIn();
    const files = { edited: "\ufeffold\r\n", deleted: "gone\n", kept: "old\n" };
    for (const [name, text] of Object.entries(files)) writeFileSync(join(cli.workspace, name), text, { mode: 0o755 });
    const work = ["!write edited one", "!edit edited one two", "!delete deleted", "!write kept x", "!write sub/new x"];
    await ask(cli, "--backend", backend, "--session", "a", work.join("\n"));
    writeFileSync(join(cli.workspace, "kept"), "mine\n");
    expect(statSync(join(cli.home, ".local/state/cursorx/snapshots")).mode & 0o777).toBe(0o700);
    expect((await run(cli, "sessions", "diff")).stdout).toContain("--- a/edited\n+++ b/edited\n@@ -1 +1 @@\n");

    expect(await run(cli, "sessions", "undo")).toEqual({
      stdout: "Restored edited.\nRestored deleted.\nLeft kept alone: it has changed since.\nRemoved sub/new.\n",
      stderr: "",
      exitCode: 1,
    });
    const now = readdirSync(cli.workspace).map((name) => [name, readFileSync(join(cli.workspace, name), "utf8")]);
    expect(Object.fromEntries(now)).toEqual({ ...files, kept: "mine\n" });
    expect(statSync(join(cli.workspace, "deleted")).mode & 0o777).toBe(0o755);

    for (const prompt of ["two", "three"]) await ask(cli, "--backend", backend, "--session", "a", prompt);
    expect(cli.turns.map(({ prompt }) => prompt.includes('"sub/new"'))).toEqual([false, true, false]);
    expect((await run(cli, "sessions", "undo", "a")).stdout).toStartWith("The last turn edited no file.");
    expect((await run(cli, "sessions", "undo", "--earlier")).stdout).toBe("Left kept alone: it has changed since.\n");
  },
);

test("sessions undo after a turn that failed at once leaves the turn before it alone", async () => {
  await using cli = standIn();
  for (const prompt of ["!write a x", "!fail"]) await ask(cli, "--session", "a", prompt);
  expect((await run(cli, "sessions", "undo")).stdout).toStartWith("The last turn edited no file.");
  expect((await run(cli, "sessions", "undo", "--earlier")).stdout).toBe("Removed a.\n");
});

test("sessions show names an attachment, gives a diff, and holds no tag or escape", async () => {
  await using cli = standIn({ model: (turn) => turn.edit("a", "old", "new").then(() => turn.say("Done\x1b[2J.")) });
  writeFileSync(join(cli.workspace, "a"), "old\n");
  await ask(cli, "--session", "s", "--file", "a", "Change it");

  const diff = "```diff\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-old\n+new\n```";
  expect((await run(cli, "sessions", "show", "s")).stdout).toBe(
    `# Session s\n\n## You\n\nChange it\n\n*(\`a\` attached)*\n\n## Cursor\n\n> Edit a\n\n${diff}\n\nDone.\n`,
  );
  expect(JSON.parse((await run(cli, "sessions", "show", "--json")).stdout)).toEqual({ name: "s", ...saved(cli, "s") });
});

test("sessions prune removes the old with Cursor's copy, unless it is a dry run", async () => {
  await using cli = standIn();
  for (const name of ["new", "old"]) await ask(cli, "--session", name, "one");
  writeFileSync(fileOf(cli, "old"), JSON.stringify({ ...saved(cli, "old"), updatedAt: "2020-01-01T00:00:00.000Z" }));

  expect((await run(cli, "sessions", "prune", "--older-than", "7", "--dry-run")).stdout).toBe("Would remove old.\n");
  expect((await run(cli, "sessions", "prune", "--older-than", "7")).stdout).toBe("Removed old.\n");
  expect(await listed(cli)).toMatchObject([{ name: "new" }]);
  expect(existsSync(cli.processes.at(-1).env.CURSOR_CONFIG_DIR)).toBe(false);
});

test("--no-save leaves --continue alone, and no word of its turn on the disk", async () => {
  await using cli = standIn();
  await ask(cli, "one");
  await ask(cli, "--no-save", "!write a fleeting");
  expect((await execute(["grep", "-rl", "fleeting", cli.home, cli.env.TMPDIR], { env: cli.env })).stdout).toBe("");
  expect((await ask(cli, "--continue", "two")).stdout).toEndWith("Earlier you said: one\n");
});

test.each(["rm", "list a", "purge", "prune", "prune --older-than x", "rm a --dry-run", "undo", "show a"])(
  "sessions %s is bad usage",
  async (args) => {
    await using cli = standIn();
    expect((await run(cli, "sessions", ...args.split(" "))).exitCode).toBe(2);
  },
);

test("a damaged session is reported and never overwritten, and the others work", async () => {
  await using cli = standIn();
  await ask(cli, "--session", "good", "one");
  writeFileSync(fileOf(cli, "bad"), '{"version":1,"tu');

  expect(await ask(cli, "--session", "bad", "two")).toMatchObject({
    exitCode: 1,
    stderr: expect.stringMatching(/bad\.json[^]*cursorx sessions rm bad/),
  });
  expect(readFileSync(fileOf(cli, "bad"), "utf8")).toBe('{"version":1,"tu');
  expect(await ask(cli, "--continue", "two")).toMatchObject({
    stdout: "You said: two\nEarlier you said: one\n",
    stderr: expect.stringContaining("bad.json"),
  });
  expect(await listed(cli)).toMatchObject([{ name: "good", turns: 2 }]);
});

test("what is saved is private and holds no key, and the workspace stays untouched", async () => {
  await using cli = standIn();
  cli.env.CURSOR_API_KEY = "key_very_secret";
  await ask(cli, "--session", "a", "one");

  const folder = join(fileOf(cli, "a"), "..");
  const paths = [folder, ...readdirSync(folder).map((file) => join(folder, file))];
  expect(paths.map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o600, 0o600]);
  expect(readFileSync(fileOf(cli, "a"), "utf8")).not.toContain("key_very_secret");
  expect(readdirSync(cli.workspace)).toEqual([]);
});
