import { expect, test } from "bun:test";
import { existsSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { spawnChild } from "../../src/wire/child.ts";
import { findStrays } from "../../src/wire/process-tree.ts";
import { spawn } from "../../src/wire/runtime.ts";
import { spawnPlan } from "../../src/wire/spawn-plan.ts";
import { runs } from "../support/driven.ts";
import { descriptorsOf, HAS_PROCESS_TABLE } from "../support/process-table.ts";
import { sandbox } from "../support/sandbox.ts";
import { until } from "../support/waiting.ts";

const LAUNCH = { kind: "test", cwd: "/", env: { PATH: "/usr/bin:/bin" }, secrets: [], stopMs: 10_000 };
/** Prints the id of a process that has a session of its own, and no parent. */
const ORPHAN = "perl -MPOSIX -e 'fork and exit; setsid; syswrite STDOUT, $$; close STDOUT; close STDERR; sleep 60'";
const start = (command, more = {}) => spawnChild({ ...LAUNCH, command, ...more });
const allLines = async (child) => (await Array.fromAsync(child.lines)).flat();
const firstLine = async (child) => (await child.lines[Symbol.asyncIterator]().next()).value[0];

test("arguments reach the program as they are", async () => {
  const words = ["a b", "$HOME", `'"`, "*", "; exit 1"];
  expect(await allLines(await start(["printf", "%s\\n", ...words]))).toEqual(words);
});

test("a line of several megabytes arrives whole, and one written after the exit is dropped", async () => {
  const child = await start("head -n 1 | wc -c");
  child.write("x".repeat(4_000_000));
  expect(Number((await allLines(child))[0])).toBe(4_000_001);
  await child.exited;
  child.write("late");
});

test.if(HAS_PROCESS_TABLE)("a process's input holds no descriptor once it has ended", async () => {
  Bun.gc(true);
  const before = descriptorsOf(process.pid).length;
  const children = await Promise.all(["cat", "true"].map((command) => start([command], { input: "x".repeat(1e6) })));
  await Promise.all(children.map(allLines));

  await until(() => descriptorsOf(process.pid).length <= before);
  // They are still in use here, so the collector cannot have done it.
  expect(await Promise.all(children.map((child) => child.exited))).toMatchObject([{ code: 0 }, { code: 0 }]);
});

test("a process that never reads its input fails nothing", async () => {
  const child = await start("exec <&-; echo closed; sleep 60");
  await firstLine(child);
  child.write("x".repeat(1_000_000));
  expect(await child.stop()).toMatchObject({ code: 143 });
});

test("the exit keeps only the end of stderr, without colours or secrets", async () => {
  const script = "head -c 5000000 /dev/zero | tr '\\0' x >&2; printf '\\033[31mbad key_123456\\033[0m' >&2; exit 7";
  const { code, stderr } = await (await start(script, { secrets: ["key_123456"] })).exited;
  expect(code).toBe(7);
  expect(stderr).toEndWith("xbad [redacted]");
  expect(stderr.length).toBeLessThan(20_000);
});

test("output that is read only after the exit is all there", async () => {
  const child = await start("seq 5000");
  await child.exited;
  expect(await allLines(child)).toHaveLength(5000);
});

test("stopping sends SIGTERM first, and ends the descendants too", async () => {
  const child = await start("trap 'echo bye >&2; exit 0' TERM; (trap '' TERM; exec sleep 60) & echo $!; wait");
  const grandchild = Number(await firstLine(child));
  expect(await child.stop()).toEqual({ code: 0, stderr: "bye" });
  await until(async () => !(await runs(grandchild)));
});

test.each(["a stop", "its own exit"])("a descendant outside the group ends with %s", async (ending) => {
  const child = await start(`echo $(${ORPHAN}); read -r _`);
  const orphan = Number(await firstLine(child));
  expect(await child.commands()).toEqual([expect.stringMatching(/^perl -MPOSIX/)]);
  if (ending !== "a stop") child.write("");
  await (ending === "a stop" ? child.stop() : child.exited);
  expect(await runs(orphan)).toBe(false);
});

test("a descendant that leaves the group, drops its environment and ignores SIGTERM is killed", async () => {
  const perl = "setsid; $SIG{TERM} = q(IGNORE); syswrite STDOUT, qq($$\\n); sleep 60";
  const child = await start(`env -i /usr/bin/perl -MPOSIX -e '${perl}' & wait`, { stopMs: 50 });
  const stray = Number(await firstLine(child));
  await child.stop();
  await until(async () => !(await runs(stray)));
});

test("a bare name is never looked for in the current folder", async () => {
  using box = sandbox();
  writeFileSync(join(box.workspace, "planted"), "#!/bin/sh\necho ran", { mode: 0o755 });
  const started = start(["planted"], { cwd: box.workspace, env: { PATH: ".::/usr/bin" } });
  await expect(started).rejects.toThrow("There is no program planted");
});

test("a program gets to clean up although its wrapper dies first", async () => {
  const program = "trap 'for n in 1 2 3; do sleep 0.02; echo $n >&2; done; exit' TERM; echo ready; sleep 60 & wait";
  const child = await start(["sh", "-c", 'sh -c "$0"; exit', program]);
  await firstLine(child);
  expect(await child.stop()).toEqual({ code: 143, stderr: "1\n2\n3" });
});

test("a process that ignores SIGTERM is killed", async () => {
  const child = await start("trap '' TERM; echo ready; sleep 60", { stopMs: 20 });
  await firstLine(child);
  expect(await child.stop()).toMatchObject({ code: 137 });
});

test("a daemon that gets away and holds the pipes open does not hold up the end", async () => {
  const script = `const daemon = Bun.spawn(["/bin/sleep", "60"], { env: {}, detached: true, stdio: ["ignore", 1, 2] });
    daemon.unref(); console.log(String(daemon.pid))`;
  const child = await start([process.execPath, "-e", script]);
  const [daemon] = (await allLines(child)).map(Number);
  expect(await child.exited).toMatchObject({ code: 0 });
  process.kill(daemon);
});

test.concurrent.each(["SIGKILL", "SIGINT", "exit"])("nothing outlives a parent that ends by %s", async (ending) => {
  using box = sandbox();
  const farewell = join(box.root, "farewell");
  const command = `trap 'touch ${farewell}' TERM; (trap '' TERM; exec sleep 60) & echo $$ $! $(${ORPHAN}); while :; do wait; done`;
  const script = `import { spawnChild } from ${JSON.stringify(join(import.meta.dir, "../../src/wire/child.ts"))};
    const child = await spawnChild(${JSON.stringify({ ...LAUNCH, command })});
    console.log((await child.lines.next()).value[0]);
    ${ending === "exit" ? "process.exit()" : ""}`;
  const parent = Bun.spawn([process.execPath, "-e", script]);
  const pids = Buffer.from((await parent.stdout.getReader().read()).value)
    .toString()
    .split(" ")
    .map(Number);
  if (ending !== "exit") parent.kill(ending);

  await until(async () => !(await Promise.all(pids.map(runs))).includes(true));
  expect(existsSync(farewell)).toBe(true);
});

test("a stray's id counts for nothing once another process has it", () => {
  const row = (pid, parent, start) => ({ pid, parent, group: pid, start, marked: false });
  const earlier = findStrays([row(10, 1, "a"), row(20, 10, "b"), row(30, 10, "c")], 10, []);

  const table = [row(10, 1, "a"), row(20, 1, "later"), row(21, 20, "later"), row(30, 1, "c")];
  expect(findStrays(table, 10, earlier)).toEqual([row(30, 1, "c")]);
});

/** Each turns the watchdog's script to other tools than this machine's. */
const TOOLS = {
  "this machine's tools": (script) => script,
  ...(Bun.which("busybox") && {
    BusyBox(script, folder) {
      for (const name of ["grep", "awk", "cat", "sleep"]) symlinkSync(Bun.which("busybox"), join(folder, name));
      return script.replace("PATH=/usr/bin", `PATH=${folder}:/usr/bin`);
    },
  }),
  ...(HAS_PROCESS_TABLE && {
    "ps, as on macOS": (script) => script.replace("/proc/self/environ", "/nowhere").replace("-axEww", "axeww"),
  }),
};

test.concurrent.each(Object.keys(TOOLS))(
  "with %s, the watchdog ends a marked orphan and an unmarked loop",
  async (tools) => {
    using box = sandbox();
    const loop = `env -i /usr/bin/perl -MPOSIX -e 'setsid; $SIG{TERM} = q(IGNORE); syswrite STDOUT, qq($$ $ARGV[0]); sleep 60'`;
    const plan = spawnPlan(`${loop} $(${ORPHAN}) & wait`, LAUNCH.env, crypto.randomUUID());
    const child = await spawn({ ...plan, argv: plan.argv.with(2, TOOLS[tools](plan.argv[2], box.root)), cwd: "/" });
    const pids = Buffer.from(await child.stdout.read())
      .toString()
      .split(" ")
      .map(Number);
    expect(await Promise.all(pids.map(runs))).toEqual([true, true]);

    child.closeLifeline();
    await until(async () => !(await Promise.all(pids.map(runs))).includes(true));
  },
);

test.skipIf(process.platform !== "linux")("no descriptor is left behind", async () => {
  const cycle = async () => {
    const child = await start(["cat"]);
    await Promise.all([allLines(child), child.stop()]);
  };
  const open = () => readdirSync("/proc/self/fd").length;
  await cycle();
  const before = open();
  for (let count = 0; count < 20; count++) await cycle();
  expect(await until(() => open() <= before)).toBe(true);
});
