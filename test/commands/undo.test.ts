/** Undo with the executable and the stand-in, where Cursor really runs ahead of its events. */
import { describe, expect, test } from "bun:test";
import * as fs from "node:fs";
import { join } from "node:path";
import { binary, cursorx, execute } from "../support/binary.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { Pty } from "../support/terminal.ts";
import { until } from "../support/waiting.ts";
import { runGit, treeOf } from "../workspace/project.ts";

const run = (cli, ...args) => cursorx(args, { env: cli.env, cwd: cli.workspace });
const ask = (cli, work, ...flags) => run(cli, "-p", "--approve", "all", ...flags, work.join("\n"));
const read = (cli, path) => fs.readFileSync(join(cli.workspace, path), "latin1");
const storesOf = (cli) => join(cli.home, ".local/state/cursorx/snapshots");

function plant(cli, files) {
  for (const [path, content] of Object.entries(files)) fs.writeFileSync(join(cli.workspace, path), content, "latin1");
  return treeOf(cli.workspace);
}

describe.concurrent.each(["acp", "print"])("on %s", (backend) => {
  test("edits around commands are undone apart from them, then with them, and redone", async () => {
    await using cli = standIn();
    const first = plant(cli, { a: "caf\xe9\none\ntwo\n", "app.js": "old\n", "app.new.js": "new\n" });
    const edits = ["!edit a one 1", "!shell echo mine >> a", "!edit a two 2"];
    const swap = ["!delete app.js", "!shell mv app.new.js app.js", "!edit app.js new newer"];
    await ask(cli, [...edits, ...swap], "--backend", backend);
    const last = treeOf(cli.workspace);

    const { stdout, exitCode } = await run(cli, "sessions", "undo");
    expect([read(cli, "a"), read(cli, "app.js"), exitCode]).toEqual(["caf\xe9\none\ntwo\nmine\n", "newer\n", 1]);
    expect(stdout).toMatch(/Left app.new.js alone.*--commands/s);
    expect([(await run(cli, "sessions", "undo", "--commands")).exitCode, treeOf(cli.workspace)]).toEqual([0, first]);
    for (const _ of ["commands", "edits"]) await run(cli, "sessions", "redo");
    expect(treeOf(cli.workspace)).toEqual(last);
  });

  test("each file of a patch is undone or named", async () => {
    await using cli = standIn();
    plant(cli, { a: "old\n", b: "old\n" });
    await ask(cli, ["!patch a, b"], "--backend", backend);
    expect(await run(cli, "sessions", "undo")).toMatchObject(
      backend === "acp"
        ? { stdout: "Restored a.\nRestored b.\n", exitCode: 0 }
        : { stdout: expect.stringContaining("Restored a.\nLeft b alone"), exitCode: 1 },
    );
  });
});

describe.concurrent("undo", () => {
  test("is exact in a repository, and git applies the diff backwards", async () => {
    await using cli = standIn();
    plant(cli, { script: "#!/bin/sh\n", binary: "\0\xff\x01" });
    fs.chmodSync(join(cli.workspace, "script"), 0o755);
    fs.symlinkSync("script", join(cli.workspace, "link"));
    for (const args of [["init"], ["add", "."], ["commit", "-m", "Start"]]) runGit(cli.workspace, cli.env, args);
    const first = treeOf(cli.workspace);
    await ask(cli, ["!delete link", "!delete script", "!delete binary"]);

    const script = '"$0" sessions diff --all | git apply -R --check && "$0" sessions undo';
    const { exitCode } = await execute(["sh", "-c", script, await binary()], { env: cli.env, cwd: cli.workspace });
    expect([exitCode, treeOf(cli.workspace)]).toEqual([0, first]);
  });

  test("that cannot write a file leaves it whole, and a second one finishes", async () => {
    await using cli = standIn();
    const first = plant(cli, { small: "old\n", large: "old\n".repeat(100_000) });
    await ask(cli, ["!write small new", "!write large new"]);

    const script = 'trap "" XFSZ; ulimit -f 100; exec "$0" sessions undo';
    const limited = await execute(["sh", "-c", script, await binary()], { env: cli.env, cwd: cli.workspace });
    expect(limited).toMatchObject({
      stdout: expect.stringContaining("Restored small.\nLeft large alone"),
      exitCode: 1,
    });
    expect(treeOf(cli.workspace)).toEqual({ ...first, large: "644 new\n" });
    expect([(await run(cli, "sessions", "undo")).stdout, treeOf(cli.workspace)]).toEqual(["Restored large.\n", first]);
  });

  test("that is killed is finished by the next, and redo still has all", async () => {
    await using cli = standIn();
    const first = plant(cli, Object.fromEntries(Array.from({ length: 200 }, (_, n) => [`f${n + 100}`, `${n}\n`])));
    await ask(cli, ["!shell for f in f*; do echo new >> $f; done"]);
    const last = treeOf(cli.workspace);

    const place = { env: cli.env, cwd: cli.workspace, stdout: "ignore" };
    const undo = Bun.spawn([await binary(), "sessions", "undo", "--commands"], place);
    const watcher = fs.watch(cli.workspace, (_, name) => name.startsWith("f") && undo.kill("SIGKILL"));
    await undo.exited;
    watcher.close();
    expect([(await run(cli, "sessions", "undo", "--commands")).exitCode, treeOf(cli.workspace)]).toEqual([0, first]);
    await run(cli, "sessions", "redo");
    expect(treeOf(cli.workspace)).toEqual(last);
  });

  test("after a kill names or undoes what the turn had done", async () => {
    await using cli = standIn();
    const first = plant(cli, { a: "old\n", b: "old\n" });
    const work = "!write a new\n!shell rm b\n!stall";
    const turn = Bun.spawn([await binary(), "-p", "--approve", "all", work], {
      env: cli.env,
      cwd: cli.workspace,
      stderr: "ignore",
    });
    await until(() => !fs.existsSync(join(cli.workspace, "b")));
    turn.kill("SIGKILL");
    await turn.exited;
    expect(await run(cli, "sessions", "undo")).toMatchObject({
      stdout: expect.stringContaining("Left b alone"),
      exitCode: 1,
    });
    expect([(await run(cli, "sessions", "undo", "--commands")).exitCode, treeOf(cli.workspace)]).toEqual([0, first]);
  });

  test("is told to the model until a turn has completed", async () => {
    await using cli = standIn({
      async model(turn) {
        if (cli.turns.length === 1) await turn.write("a", "");
        await (cli.turns.length === 2 ? turn.fail("Upgrade your plan to continue") : turn.say("Done"));
      },
    });
    await ask(cli, ["Write"], "-s", "s");
    await run(cli, "sessions", "undo");
    for (const prompt of ["Fail", "Go on", "Again"]) await ask(cli, [prompt], "-s", "s");
    expect(cli.turns.map(({ prompt }) => prompt.includes("taken back"))).toEqual([false, true, true, false]);
  });

  test("at the terminal asks about a command's changes", async () => {
    await using cli = standIn({
      model: async (turn) => (await turn.write("a", "new\n"), await turn.shell("echo x > b"), turn.say("Done")),
    });
    await using pty = new Pty([await binary(), "repl", "--approve", "all", "Go"], { env: cli.env, cwd: cli.workspace });
    await pty.sees(/Done[^]*›$/);
    pty.type("/undo\r");
    await pty.sees(/b: it changed while Shell echo x > b ran[^]*›$/);
    pty.type("y\r");
    await pty.sees(/Removed a.\nRemoved b.[^]*›$/);
    pty.type("/redo\r");
    await pty.sees("Restored a.\nRestored b.");
  });
});

describe.concurrent("the store", () => {
  test.each([
    ["--no-save", ["--no-save"], []],
    ["--read-only", ["--read-only"], []],
    ["rm", ["-s", "s"], ["rm", "s"]],
    ["prune", [], ["prune", "--older-than", "0"]],
  ])("holds nothing after %s", async (_, flags, action) => {
    await using cli = standIn();
    plant(cli, { a: "old\n", other: "secret\n" });
    await ask(cli, ["!write a new"], ...flags);
    await run(cli, "sessions", ...action);
    expect(fs.existsSync(storesOf(cli)) ? fs.readdirSync(storesOf(cli)) : []).toEqual([]);
  });

  test.each([
    ["there is no git", "no git on the PATH", (cli) => (cli.env.PATH = withoutGit(cli))],
    [
      "it cannot be written",
      "may not be undoable",
      (cli) => (fs.mkdirSync(join(storesOf(cli), ".."), { recursive: true }), fs.writeFileSync(storesOf(cli), "")),
    ],
  ])("fails no turn when %s, and both the turn and undo say so", async (_, notice, spoil) => {
    await using cli = standIn();
    spoil(cli);
    const { stderr, exitCode } = await ask(cli, ["!write a new"]);
    expect([stderr.split(notice).length - 1, exitCode, read(cli, "a")]).toEqual([1, 0, "new\n"]);
    expect((await run(cli, "sessions", "undo")).exitCode).toBe(1);
  });

  test("takes no snapshot of a home folder, and still has Cursor's edits", async () => {
    await using cli = standIn();
    fs.writeFileSync(join(cli.home, "a"), "old\n");
    expect((await ask(cli, ["!write a new"], "--cwd", cli.home, "-s", "s")).stderr).toContain("home folder");
    expect(await run(cli, "sessions", "undo", "s")).toMatchObject({ stdout: "Restored a.\n", exitCode: 0 });
  });
});

/** A PATH with all of the sandbox's programs but git. */
function withoutGit(cli) {
  const folder = join(cli.root, "without-git");
  fs.mkdirSync(folder);
  for (const name of fs.readdirSync("/usr/bin"))
    if (name !== "git") fs.symlinkSync(`/usr/bin/${name}`, join(folder, name));
  return cli.env.PATH.replace("/usr/bin:/bin", folder);
}

/** Root ignores the modes of folders, unless it gives that right up. */
const AS_A_USER = process.getuid() === 0 ? ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] : [];
const heedsModes = AS_A_USER.length === 0 || (Bun.which("setpriv") && Bun.spawnSync([...AS_A_USER, "true"]).success);

test.if(heedsModes)("folders that a command made read-only stop neither an undo nor a removal", async () => {
  await using cli = standIn();
  const asUser = async (...args) =>
    execute([...AS_A_USER, await binary(), ...args], { env: cli.env, cwd: cli.workspace });
  fs.mkdirSync(join(cli.workspace, "old"));
  const first = plant(cli, { "old/a": "a\n" });
  for (const args of [["init"], ["add", "."], ["commit", "-m", "Start"]]) runGit(cli.workspace, cli.env, args);
  const work = ["!shell echo b > old/a; mkdir -p new/in; touch new/in/a; chmod -R a-w old new"];
  await ask(cli, work, "--worktree", "-s", "s");
  expect((await asUser("sessions", "apply")).exitCode).toBe(0);

  expect([(await asUser("sessions", "undo")).exitCode, treeOf(cli.workspace)]).toEqual([0, first]);
  expect(await asUser("sessions", "rm", "--force", "s")).toMatchObject({ stderr: "[info] Removed s.\n", exitCode: 0 });
});
