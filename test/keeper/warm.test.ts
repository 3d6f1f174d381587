import { describe, expect, test } from "bun:test";
import { mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { listings } from "../../src/control/channel.ts";
import { stopRunning } from "../../src/control/requests.ts";
import { latestRows, usageRows } from "../../src/engine/journal-queries.ts";
import { binary, cursorx, execute } from "../support/binary.ts";
import { warmStandIn } from "../support/keepers.ts";
import { until } from "../support/waiting.ts";

const run = (cli, args, env = {}, stdin) => cursorx(args, { env: { ...cli.env, ...env }, cwd: cli.workspace, stdin });
const warm = (cli, args, env) => run(cli, ["repl", "-p", "--warm", ...args], env);
/** Runs a shell script in which `$0` is cursorx. */
const shell = async (cli, script, env = {}) =>
  execute(["sh", "-c", script, await binary()], { env: { ...cli.env, ...env }, cwd: cli.workspace });
const keepers = async (cli) => (await listings(cli.env)).filter(({ key }) => key).map(({ pid }) => pid);

async function started(cli, args, env = {}) {
  const argv = [await binary(), "repl", "-p", "--warm", ...args];
  return Bun.spawn(argv, { env: { ...cli.env, ...env }, cwd: cli.workspace, stderr: "pipe" });
}

const stalls = (turn) => (turn.prompt.endsWith("Hang") ? turn.stall() : turn.say("Done"));

test("a series of commands prints, exits and saves as it does without a keeper", async () => {
  const ACTS = {
    tools: async (turn) => {
      await turn.think("Hm.");
      await turn.write("a.txt", "é\n");
      await turn.shell("exit 3");
      await turn.say("Done \x1b[31m\u2028");
    },
    say: (turn) => turn.say("Done"),
    quota: (turn) => turn.fail("Upgrade your plan to continue"),
  };
  const model = (turn) => ACTS[turn.prompt.match(/(?<=do:)\w+/g).at(-1)](turn);
  const COMMANDS = [
    [["--json", "-s", "a", "do:tools"], 0],
    [["-p", "-c", "--strict", "--model", "composer-2.5", "--mode", "ask"], 5, "do:tools"],
    [["-p", "-s", "a", "--model", "no-such-model", "do:say"], 2],
    [["--json", "-s", "a", "do:quota"], 4],
    [["-p", "-s", "\n", "do:say"], 2],
    [["-p", "-s", "a", "--max-prompts-per-hour", "1", "do:say"], 6],
  ];
  async function play(env) {
    await using cli = warmStandIn({ model });
    const outcomes = [];
    for (const [args, , stdin] of COMMANDS) outcomes.push(await run(cli, ["repl", ...args], env, stdin));
    const saved = JSON.parse(readFileSync(join(cli.home, ".local/state/cursorx/sessions/a.json"), "utf8"));
    const all = JSON.stringify({ outcomes, turns: saved.turns, model: saved.model, mode: saved.mode });
    const text = all.replaceAll(cli.root, "").replace(/call_\w+/g, "call");
    return { seen: JSON.parse(text), keepers: (await keepers(cli)).length };
  }

  const [cold, kept] = await Promise.all([play({ CURSORX_WARM: "false" }), play({})]);
  expect(cold.seen.outcomes.map(({ exitCode }) => exitCode)).toEqual(COMMANDS.map(([, exitCode]) => exitCode));
  expect(kept.seen).toEqual(cold.seen);
  expect([cold.keepers, kept.keepers > 0]).toEqual([0, true]);
});

describe("a later command", () => {
  test("finds its live session, or else a spare that knows nothing, and stop --all ends them", async () => {
    await using cli = warmStandIn({ model: (turn) => turn.say("Done") });
    await warm(cli, ["heron"], { _: "/bin/a", OLDPWD: "/a", SHLVL: "1" });
    await warm(cli, ["-c", "--model", "composer-2.5", "again"], { _: "/bin/b", OLDPWD: "/b", SHLVL: "2" });
    const listed = JSON.parse((await run(cli, ["ps", "--json"])).stdout);
    await until(() => cli.living().length === 2);
    const ahead = cli.living();
    await warm(cli, ["-s", "named", "fresh"]);

    const [first, second, third] = cli.turns;
    expect([second.pid, second.model.id]).toEqual([first.pid, "composer-2.5"]);
    expect(ahead.toSorted()).toEqual([first.pid, third.pid].sort());
    expect(JSON.stringify(third.context)).not.toContain("heron");
    expect(latestRows(cli.env, 9).map(({ session }) => session)).toEqual(["new", "warm", "spare"]);
    expect(latestRows(cli.env, 1)[0].conversation).toBe("named");
    expect(listed.map(({ host, state }) => `${host} ${state}`).sort()).toEqual([
      "keeper idle",
      "repl idle",
      "repl spare",
    ]);

    expect((await run(cli, ["stop", "--all"])).exitCode).toBe(0);
    expect([cli.living(), await keepers(cli)]).toEqual([[], []]);
  });

  test("runs under its own environment, credentials, policy, directory and umask", async () => {
    await using cli = warmStandIn({ model: (turn) => turn.shell(`echo "$COLOUR" >> log`) });
    const log = join(cli.workspace, "log");
    await warm(cli, ["-s", "a", "--approve", "all", "Go"], { COLOUR: "red" });
    await warm(cli, ["-s", "a", "--approve", "all", "--read-only", "Go"], { COLOUR: "red" });
    await warm(cli, ["-s", "a", "--approve", "all", "Go"], { COLOUR: "blue", CURSOR_API_KEY: "key_other" });
    expect(readFileSync(log, "utf8")).toBe("red\nblue\n");
    expect(cli.turns.map(({ apiKey }) => apiKey)).toEqual([undefined, undefined, "key_other"]);

    for (const umask of ["022", "077"]) {
      rmSync(cli.workspace, { recursive: true });
      mkdirSync(cli.workspace);
      await shell(cli, `umask ${umask}; "$0" repl -p --warm -s a --approve all Go`);
      expect(statSync(log).mode & 0o777).toBe(0o666 & ~parseInt(umask, 8));
    }
  });

  test("runs under its own priority and limits, and in the workspace that has the path now", async () => {
    await using cli = warmStandIn({ model: (turn) => turn.shell(`echo $(nice) $(ulimit -t) >> "$HOME/log"`) });
    const go = `"$0" repl -p --cwd app -s a --approve all Go`;
    await shell(
      cli,
      `mkdir app; ulimit -St 900; ${go}; nice -n 19 ${go}; ulimit -St 800; ${go}; rmdir app; mkdir app; ${go}`,
    );
    expect(readFileSync(join(cli.home, "log"), "utf8")).toMatch(/^\d+ 900\n19 900\n\d+ 800\n\d+ 800\n$/);
    expect(cli.turns[3].pid).not.toBe(cli.turns[2].pid);
  });

  test.each([
    ["a background command", (turn) => turn.background("sleep 60"), true],
    ["a daemon", (turn) => turn.shell(`nohup sleep "6"0 >/dev/null 2>&1 & true`), true],
    ["nothing", (turn) => turn.shell("true"), false],
  ])("finds no work running after a turn that left %s", async (_, model, endsCursor) => {
    await using cli = warmStandIn({ model });
    await warm(cli, ["-s", "a", "--approve", "all", "Go"]);
    expect(cli.living().includes(cli.turns[0].pid)).toBe(!endsCursor);
    await until(() => cli.commands().length === 0);
  });

  test("knows of a turn that ran without the keeper, of new rules, and of a removal", async () => {
    await using cli = warmStandIn({ model: (turn) => turn.say("Done") });
    const heard = () => JSON.stringify(cli.turns.at(-1).context);
    await warm(cli, ["-s", "a", "heron"]);
    await run(cli, ["repl", "-p", "--no-warm", "-s", "a", "egret"]);
    await warm(cli, ["-s", "a", "Go"]);
    expect(heard()).toMatch(/heron.*egret/);

    expect((await run(cli, ["sessions", "rm", "a"])).exitCode).toBe(0);
    writeFileSync(join(cli.workspace, "AGENTS.md"), "Be brief.");
    await warm(cli, ["-s", "a", "Go"]);
    expect(heard()).not.toContain("heron");
    expect(cli.turns.at(-1).rules).toContain("Be brief.");
  });
});

describe("a turn ends", () => {
  test.each([
    ["SIGINT", 130],
    ["SIGKILL", 137],
  ])("when its command gets %s, and the session stays warm", async (signal, exitCode) => {
    await using cli = warmStandIn({ model: stalls });
    const command = await started(cli, ["-s", "a", "Hang"]);
    const turn = await until(() => cli.turns[0]);
    command.kill(signal);
    expect(await command.exited).toBe(exitCode);
    await until(() => turn.signal.aborted);
    expect((await warm(cli, ["-s", "a", "Go"])).stdout).toBe("Done\n");
    expect(cli.turns[1].pid).toBe(turn.pid);
  });

  test("clearly when the keeper dies, and the next command starts another", async () => {
    await using cli = warmStandIn({ model: stalls });
    const command = await started(cli, ["Hang"]);
    await until(() => cli.turns[0]);
    process.kill((await keepers(cli))[0], "SIGKILL");
    expect([await command.exited, await command.stderr.text()]).toEqual([1, expect.stringContaining("keeper")]);
    await until(() => cli.living().length === 0);
    expect(await warm(cli, ["-c", "Go"])).toMatchObject({ stdout: "Done\n", exitCode: 0 });
  });

  test("on stop while it waits for a place, where ps lists it", async () => {
    await using cli = warmStandIn({ model: stalls });
    cli.env.CURSORX_MAX_AGENTS = "1";
    await using first = await started(cli, ["-s", "a", "Hang"]);
    await until(() => cli.turns[0]);
    const second = await started(cli, ["-s", "b", "Go"]);
    const states = async () => JSON.parse((await run(cli, ["ps", "--json"])).stdout).map(({ id, state }) => id + state);
    await until(async () => (await states()).includes("bwaiting"));

    expect((await run(cli, ["stop", "b"])).exitCode).toBe(0);
    expect([await second.exited, await second.stderr.text()]).toEqual([1, expect.stringContaining("cursorx stop")]);
    expect([(await states()).slice(1), first.exitCode]).toEqual([["aanswering"], null]);
  });

  test("on stop --all, and so does one that waits for it", async () => {
    await using cli = warmStandIn({ model: stalls });
    const first = await started(cli, ["-s", "a", "Hang"]);
    await until(() => cli.turns[0]);
    const second = await started(cli, ["--json", "-s", "a", "Go"]);
    let events = "";
    void second.stdout.pipeTo(new WritableStream({ write: (chunk) => void (events += Buffer.from(chunk).toString()) }));
    await until(() => events.includes("Waiting for another cursorx"));

    await run(cli, ["stop", "--all"]);
    expect([await first.exited, await first.stderr.text()]).toEqual([1, expect.stringContaining("cursorx stop")]);
    await until(() => events.includes('"code":"stopped"'));
    expect([await second.exited, cli.turns.length]).toEqual([1, 1]);
  });
});

describe("keepers", () => {
  test("are one for equal commands at once, which keeps to maxAgents", async () => {
    let most = 0;
    await using cli = warmStandIn({
      model(turn) {
        most = Math.max(most, cli.living().length);
        return turn.say("Done");
      },
    });
    const names = ["a", "a", "a", "b", "b", "b", "c", "c"];
    const outcomes = await Promise.all(names.map((name) => warm(cli, ["-s", name, "Go"], { CURSORX_MAX_AGENTS: "2" })));
    expect(outcomes.map(({ stdout }) => stdout)).toEqual(names.map(() => "Done\n"));
    expect([(await keepers(cli)).length, most <= 2]).toEqual([1, true]);
  });

  test("are one for the jobs of GNU parallel, and start Cursor once for each job", async () => {
    await using cli = warmStandIn({
      async model(turn) {
        // Each job lasts until the next is at work, however fast this machine starts Cursor.
        const next = Math.min(9, cli.turns.indexOf(turn) + 2);
        await until(() => cli.turns.length >= next);
        await turn.shell('echo "[$PARALLEL_SEQ]" >> log');
      },
    });
    const jobs = [1, 2, 3, 4, 5, 6, 7, 8, 9].values();
    const slot = async (number) => {
      for (const job of jobs) {
        const env = { PARALLEL_SEQ: `${job}`, PARALLEL_JOBSLOT: `${number}`, PARALLEL_TMP: `/tmp/par${job}` };
        expect((await warm(cli, ["--approve", "all", "Go"], env)).exitCode).toBe(0);
      }
    };
    await Promise.all([slot(1), slot(2)]);

    expect(await keepers(cli)).toHaveLength(1);
    expect((await run(cli, ["ps", "--json"])).stdout).not.toContain('"spare"');
    expect(cli.processes).toHaveLength(9);
    expect(usageRows(cli.env, 2).reduce((sum, { spare }) => sum + spare, 0)).toBeGreaterThanOrEqual(1);
    expect(readFileSync(join(cli.workspace, "log"), "utf8")).toBe("[]\n".repeat(9));
  });

  test("that each serve one round of a loop start one spare between them", async () => {
    await using cli = warmStandIn();
    for (const round of ["1", "2", "3"]) await warm(cli, ["Go"], { ROUND: round });
    const states = JSON.parse((await run(cli, ["ps", "--json"])).stdout).map(({ state }) => state);
    expect(states.filter((state) => state === "spare")).toHaveLength(1);
  });

  test("that are idle leave beyond maxAgents, the oldest first", async () => {
    await using cli = warmStandIn();
    await warm(cli, ["Go"], { CURSORX_MAX_AGENTS: "1", ROUND: "1" });
    const [oldest] = await keepers(cli);
    await warm(cli, ["Go"], { CURSORX_MAX_AGENTS: "1", ROUND: "2" });
    await until(async () => !(await keepers(cli)).includes(oldest));
    expect(await keepers(cli)).toHaveLength(1);
  });

  test("hold no pipe of the command, and leave after idleMinutes", async () => {
    await using cli = warmStandIn({ model: (turn) => turn.say("Done") });
    const script = `echo "[$("$0" repl -p --warm Go 2>&1 3>&1)]"`;
    expect((await shell(cli, script)).stdout).toBe("[Done]\n");
    expect(await keepers(cli)).toHaveLength(1);
    await stopRunning(cli.env);

    await shell(cli, script, { CURSORX_IDLE_MINUTES: "0.002" });
    await until(async () => (await keepers(cli)).length + cli.living().length === 0);
  });

  test("are done without where none can run", async () => {
    await using cli = warmStandIn({ model: (turn) => turn.say("Done") });
    mkdirSync(join(cli.home, ".local/state/cursorx"), { recursive: true });
    writeFileSync(join(cli.home, ".local/state/cursorx/running"), "");
    expect(await warm(cli, ["Go"])).toEqual({ stdout: "Done\n", stderr: "", exitCode: 0 });
    expect(cli.living()).toEqual([]);
  });
});

test("after a drop in mid-answer, --final gets a whole new one, and text that is printed as it comes fails", async () => {
  await using cli = warmStandIn({
    async model(turn) {
      if (turn.prompt.includes("broke off")) return turn.say("Whole.");
      await turn.say("Half");
      await turn.fail("Error: RetriableError: [canceled] http/2 stream closed");
    },
  });

  expect(await warm(cli, ["--final", "Go"])).toMatchObject({ stdout: "Whole.\n", exitCode: 0 });
  expect(await warm(cli, ["Go"])).toMatchObject({ stdout: "Half\n", exitCode: 1 });
});
