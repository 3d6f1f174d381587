import { expect, test } from "bun:test";
import { version } from "../../package.json";
import { binary, cursorx } from "../support/binary.ts";
import { sandbox } from "../support/sandbox.ts";
import { Pty } from "../support/terminal.ts";

const COMMANDS =
  "repl proxy run acp mcp pi-shim install uninstall models login logout status sessions logs usage ps stop doctor completion".split(
    " ",
  );

async function run(...args) {
  using box = sandbox();
  return await cursorx(args, { env: box.env, cwd: box.workspace });
}

test("--version prints the version", async () => {
  expect(await run("--version")).toEqual({ stdout: `${version}\n`, stderr: "", exitCode: 0 });
});

test("without a command and without a terminal, it shows the help", async () => {
  expect(await run()).toEqual(await run("--help"));
});

test("at a terminal, a flag before a command's name spends no prompt on that name", async () => {
  using box = sandbox();
  await using pty = new Pty([await binary(), "--json", "ps"], { env: box.env, cwd: box.workspace });
  await pty.sees("Flags follow their command");
  expect(await pty.child.exited).toBe(2);
});

test("the help lists every command, without colour on a pipe", async () => {
  const { stdout, exitCode } = await run("--help");

  expect(COMMANDS.filter((name) => !new RegExp(`^\\s*${name} `, "m").test(stdout))).toEqual([]);
  expect([stdout.includes("\x1b"), exitCode]).toEqual([false, 0]);
  expect(stdout).toContain("cursorx -p");
});

test.concurrent.each(COMMANDS)("%s has help, and refuses an unknown flag", async (name) => {
  expect(await run(name, "--help")).toMatchObject({ stdout: expect.stringContaining(`cursorx ${name}`), exitCode: 0 });
  expect(await run(name, "--nonsense")).toEqual({
    stdout: "",
    stderr: expect.stringContaining("Unknown flag --nonsense"),
    exitCode: 2,
  });
});

test.each([
  [["prxy"], "Did you mean proxy?"],
  [["--json", "hi"], "Flags follow their command"],
  [["fix the bug"], "cursorx -p"],
  [["explain", "this"], "cursorx -p"],
  [["undo"], "Did you mean `cursorx sessions undo`?"],
  [["--detach", "--no-save", "hi"], "not both"],
  [["-c"], "There is no session to continue"],
  [["help", "prxy"], "Did you mean proxy?"],
  [["repl", "--modle", "x", "hi"], "Did you mean --model?"],
  [["repl", "-p", "- fix the bug"], "Put -- before text that starts with a dash"],
  [["repl", "--model"], "--model needs a value"],
  [["repl", "--model", "--read-only"], "--model needs a value"],
  [["repl", "--backend", "grpc"], 'must be one of acp, print, not "grpc"'],
  [["models", "--json=yes"], "--json takes no value"],
  [["status", "extra"], 'Unexpected argument "extra"'],
  [["install", "opencod"], "Did you mean opencode?"],
])("%j is bad usage: %s", async (args, message) => {
  expect(await run(...args)).toMatchObject({ stderr: expect.stringContaining(message), exitCode: 2 });
});
