/** A script plays the host here. The real ones are in test/hosts. */
import { expect, test } from "bun:test";
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CLAUDE_PROGRAM } from "../../src/launch/claude-code.ts";
import { behindLauncher } from "../../src/launch/program.ts";
import { binary, cursorx } from "../support/binary.ts";
import { sandbox } from "../support/sandbox.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";

function withHost(script, quirks) {
  const cli = standIn({ quirks });
  mkdirSync(join(cli.root, "host"));
  writeFileSync(join(cli.root, "host/codex"), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  cli.env.PATH = `${join(cli.root, "host")}:${cli.env.PATH}`;
  return cli;
}

test("passes on the arguments, stdin and the exit code, and prints nothing of its own", async () => {
  await using cli = withHost('printf "%s\\n" "$@" | tail -n 3; cat; exit 7');
  const outcome = await cursorx(["run", "codex", "--", "--help", "a b", "--"], { env: cli.env, stdin: "typed" });

  expect(outcome).toEqual({ stdout: "--help\na b\n--\ntyped", stderr: "", exitCode: 7 });
  expect(cli.living()).toEqual([]);
  expect(readdirSync(cli.env.TMPDIR).join()).not.toContain("cursorx-run-");
});

test.each([
  ["SIGTERM", 143],
  ["SIGINT", 130],
])("passes on %s, and ends as the host did", async (signal, exitCode) => {
  await using cli = withHost("touch started; exec sleep 60");
  const child = Bun.spawn([await binary(), "run", "codex"], {
    env: cli.env,
    cwd: cli.workspace,
    stdio: ["ignore", "ignore", "ignore"],
  });
  await until(() => existsSync(join(cli.workspace, "started")));
  child.kill(signal);

  expect([await child.exited, child.signalCode]).toEqual([exitCode, null]);
});

test("in a terminal, the host gets each signal once, whether a key sent it or a `kill` of cursorx", async () => {
  await using cli = withHost(`exec '${process.execPath}' host.js`);
  const host = `for (const name of ["SIGINT", "SIGQUIT", "SIGHUP"]) process.on(name, () => console.log("<" + name + ">"));
    setInterval(() => {}, 1000);
    console.log("<started>");`;
  writeFileSync(join(cli.workspace, "host.js"), host);
  let screen = "";
  const child = Bun.spawn([await binary(), "run", "codex"], {
    env: cli.env,
    cwd: cli.workspace,
    terminal: { data: (_terminal, bytes) => void (screen += Buffer.from(bytes).toString()) },
  });
  await using _ = { [Symbol.asyncDispose]: () => (child.kill(), child.exited.then(() => child.terminal.close())) };
  const heard = () => screen.match(/(?<=<)\w+(?=>)/g) ?? [];
  const expected = ["started"];
  await until(() => heard().length > 0);

  // The `kill` that follows a key would be heard after any second copy of that key's signal.
  for (const [signal, key] of [["SIGINT"], ["SIGINT", "\x03"], ["SIGHUP"], ["SIGQUIT", "\x1c"], ["SIGINT"]]) {
    if (key) child.terminal.write(key);
    else child.kill(signal);
    expected.push(signal);
    await until(() => heard().length >= expected.length);
  }
  child.kill("SIGTERM");

  expect([await child.exited, heard()]).toEqual([143, expected]);
  expect(cli.living()).toEqual([]);
});

test.each([
  [["claude"], {}, 2, "there is no `claude` on the PATH"],
  [["vim"], {}, 2, 'cannot run "vim"'],
  [["codex", "--model", "gpt-9"], {}, 2, 'no model "gpt-9"'],
  [["codex"], { signedOut: true }, 3, "cursorx login"],
])("%j with %j fails before the host starts", async (args, quirks, exitCode, words) => {
  await using cli = withHost("echo started", quirks);

  expect(await cursorx(["run", ...args], { env: cli.env })).toEqual({
    stdout: "",
    stderr: expect.stringContaining(words),
    exitCode,
  });
});

test("merges the user's --settings file into a private one, and drops the variables of other providers", async () => {
  using box = sandbox();
  const file = join(box.root, "settings.json");
  writeFileSync(file, '\uFEFF{\r\n"env": {"A": "1"}, "permissions": {"deny": ["Write"]}}');
  const model = { id: "auto", name: "Auto", contextWindow: 200_000 };
  const proxy = { url: "http://127.0.0.1:1", token: "secret", model, models: [model] };
  const others = [
    "ANTHROPIC_API_KEY",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_A_NEW_CLOUD",
  ];
  const userEnv = Object.fromEntries([...others, "CLAUDE_CODE_USE_POWERSHELL_TOOL"].map((name) => [name, "1"]));
  const userArgs = [`--settings=${file}`, "--", "--settings"];
  const { args, env } = await CLAUDE_PROGRAM.configure(proxy, userArgs, userEnv, box.home);

  expect(args).toEqual(["--settings", join(box.home, "settings.json"), "--", "--settings"]);
  const merged = readFileSync(args[1], "utf8");
  expect(JSON.parse(merged)).toMatchObject({ env: { A: "1" }, permissions: { deny: ["Write", "WebSearch"] } });
  expect(merged).not.toContain("secret");
  expect(statSync(args[1]).mode & 0o077).toBe(0);
  expect(Object.keys(env).filter((name) => env[name] === undefined)).toEqual(others);
});

test("goes round npm's Windows launchers, and refuses any other batch file", async () => {
  using box = sandbox();
  writeFileSync(join(box.root, "node"), "", { mode: 0o755 });
  const behind = (line) => {
    writeFileSync(join(box.root, "host.cmd"), `@ECHO off\r\nIF EXIST "%dp0%\\node.exe" (\r\n)\r\n${line}\r\n`);
    return behindLauncher(join(box.root, "host.cmd"), { PATH: box.root });
  };

  expect(await behind('"%_prog%"  "%dp0%\\lib\\a.js" %*')).toEqual([
    join(box.root, "node"),
    join(box.root, "lib/a.js"),
  ]);
  expect(await behind('"%dp0%\\lib\\a.exe"   %*')).toEqual([join(box.root, "lib/a.exe")]);
  await expect(behind("other %*")).rejects.toThrow("is a batch file");
});
