import { expect, test } from "bun:test";
import { binary, cursorx } from "../../support/binary.ts";
import { standIn } from "../../support/stand-in/stand-in.ts";
import { KEY, Pty } from "../../support/terminal.ts";
import { until } from "../../support/waiting.ts";
import { checkIn, leftBehind } from "./examining.ts";

const run = (cli, ...args) => cursorx(args, { env: cli.env, cwd: cli.workspace });
const inTerminal = async (cli, ...args) => new Pty([await binary(), ...args], { env: cli.env, cwd: cli.workspace });

test("what install wrote is current, and the JSON report does not name the user", async () => {
  await using cli = standIn();
  await run(cli, "install", "pi", "opencode");

  const { stdout, stderr, exitCode } = await run(cli, "doctor", "--json");

  expect([exitCode, stderr]).toEqual([0, ""]);
  expect(JSON.parse(stdout).checks.filter(({ status }) => status !== "passed")).toMatchObject([
    { id: "codex" },
    { id: "codex-mcp" },
    { id: "claude" },
    { id: "claude-mcp" },
  ]);
  expect(stdout).not.toMatch(/@|example/);
  expect(stdout).not.toContain(cli.home);
});

test("the report has the latest failures, without a word of the prompts or the user's home", async () => {
  await using cli = standIn();
  await cursorx(["repl", "-p", "A private word\n!fail"], { env: cli.env, cwd: cli.home });
  await run(cli, "repl", "-p", "hello");

  const { stdout, exitCode } = await run(cli, "doctor", "--json");

  const report = JSON.parse(stdout);
  expect([exitCode, report.failures]).toMatchObject([0, [{ cwd: "~", outcome: "failed", error: "quota" }]]);
  expect(checkIn(report, "failures")).toMatchObject({ status: "warning", detail: expect.stringContaining("quota") });
  expect(stdout).not.toContain("private");
});

test("a failure exits with 1, and shows the next step without colours in a pipe", async () => {
  await using cli = standIn({ quirks: { signedOut: true } });

  const { stdout, exitCode } = await run(cli, "doctor");

  expect(exitCode).toBe(1);
  expect(stdout).toMatch(/^✗ Login +You are not signed in to Cursor\.\n +→ Run `cursorx login`/m);
  expect(stdout).toContain("1 failed");
  expect(stdout).not.toContain("\x1b");
});

test("--live --json keeps stdout for the report, and says on stderr what it spends", async () => {
  await using cli = standIn();

  const { stdout, stderr } = await run(cli, "doctor", "--live", "--json");

  expect(stderr).toStartWith("This spends a few small prompts");
  expect(checkIn(JSON.parse(stdout), "fence-shell")).toMatchObject({ backend: "acp", status: "inconclusive" });
});

test("Ctrl-C in a live turn exits with 130, and leaves nothing behind", async () => {
  await using cli = standIn({ model: (turn) => turn.stall() });
  await using pty = await inTerminal(cli, "doctor", "--live");
  await until(() => cli.turns.length > 0);

  pty.type(KEY.ctrlC);

  expect(await pty.child.exited).toBe(130);
  await pty.sees("Interrupted: 14 passed");
  expect(pty.screen.text).toStartWith("This spends a few small prompts");
  await until(() => cli.living().length === 0);
  expect(leftBehind(cli)).toEqual([]);
});

test("`stop` ends a live turn, and nothing more is spent", async () => {
  await using cli = standIn({ model: (turn) => turn.stall() });
  const examining = run(cli, "doctor", "--live", "--json");
  await until(() => cli.turns.length > 0);

  await run(cli, "stop", "--all");

  expect([checkIn(JSON.parse((await examining).stdout), "model-choice").code, cli.turns.length]).toEqual([
    "stopped",
    1,
  ]);
});

test("Ctrl-C does not wait for a CLI that hangs", async () => {
  await using cli = standIn({ quirks: { hangsOn: "start" } });
  await using pty = await inTerminal(cli, "doctor");
  await until(() => cli.processes.length > 0);

  pty.type(KEY.ctrlC);

  expect(await until(() => pty.child.exitCode)).toBe(130);
});
