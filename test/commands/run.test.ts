/** A script plays the host here. The real ones are in test/hosts. */
import { expect, test } from "bun:test";
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import runCommand from "../../src/commands/run.ts";
import { parseArguments } from "../../src/commands/shared/command.ts";
import { latestRows } from "../../src/engine/journal-queries.ts";
import { CLAUDE_PROGRAM } from "../../src/launch/claude-code.ts";
import { CODEX_PROGRAM } from "../../src/launch/codex.ts";
import { COPILOT_PROGRAM } from "../../src/launch/copilot.ts";
import { behindLauncher } from "../../src/launch/process.ts";
import { identifyProgram } from "../../src/launch/programs.ts";
import { binary, cursorx } from "../support/binary.ts";
import { sandbox } from "../support/sandbox.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";

function withHost(script, quirks, name = "codex") {
  const cli = standIn({ quirks });
  mkdirSync(join(cli.root, "host"));
  writeFileSync(join(cli.root, "host", name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  cli.env.PATH = `${join(cli.root, "host")}:${cli.env.PATH}`;
  return cli;
}

const run = (cli, ...args) => cursorx(["run", ...args], { env: cli.env, cwd: cli.workspace });

test("passes on the arguments, stdin and the exit code, and prints nothing of its own", async () => {
  await using cli = withHost('printf "%s\\n" "$@" | tail -n 3; cat; exit 7');
  const outcome = await cursorx(["run", "codex", "--", "--json", "a b", "--"], { env: cli.env, stdin: "typed" });

  expect(outcome).toEqual({ stdout: "--json\na b\n--\ntyped", stderr: "", exitCode: 7 });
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

test("under nohup, a hang-up ends neither the host nor its proxy", async () => {
  await using cli = withHost('kill -HUP 0; exec "$CLIENT" -e "$REQUEST"', {}, "tool");
  const request = 'console.log((await fetch(process.env.OPENAI_BASE_URL + "/health")).status)';
  const child = Bun.spawn(["nohup", await binary(), "run", "tool"], {
    env: { ...cli.env, CLIENT: process.execPath, REQUEST: request },
    cwd: cli.workspace,
    stdio: ["ignore", "pipe", "ignore"],
    // The host signals its whole process group, as a shell does when its terminal closes.
    detached: true,
  });

  expect([await child.stdout.text(), await child.exited]).toEqual(["200\n", 0]);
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
  [["claude"], {}, 2, "npm install -g @anthropic-ai/claude-code"],
  [["no-such-tool"], {}, 2, 'no "no-such-tool" on the PATH'],
  [["/etc"], {}, 2, "/etc is not a program"],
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
  await using cli = withHost('env > env; cp -p "$2" settings; shift 2; echo "$@"', {}, "claude");
  const file = join(cli.root, "settings.json");
  writeFileSync(file, '\uFEFF{\r\n"env": {"A": "1"}, "permissions": {"deny": ["Write"]}}');
  const others = ["ANTHROPIC_API_KEY", "ANTHROPIC_MODEL", "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_A_NEW_CLOUD"];
  for (const name of [...others, "CLAUDE_CODE_USE_POWERSHELL_TOOL"]) cli.env[name] = "1";

  expect((await run(cli, "claude", `--settings=${file}`, "--", "--settings")).stdout).toBe("-- --settings\n");
  const [merged, env] = ["settings", "env"].map((name) => readFileSync(join(cli.workspace, name), "utf8"));
  expect(JSON.parse(merged)).toMatchObject({ env: { A: "1" }, permissions: { deny: ["Write"] } });
  expect(merged).not.toMatch(/cursorx-[\da-f]{48}/);
  expect(statSync(join(cli.workspace, "settings")).mode & 0o077).toBe(0);
  expect(env.match(/^\w+/gm)).not.toContainAnyValues(others);
  expect(env).toContain("CLAUDE_CODE_USE_POWERSHELL_TOOL=1");
});

test("Cursor's default effort does not replace one that the user gave a model in Claude Code's settings", async () => {
  await using cli = withHost('cat "$2"', {}, "claude");
  await Bun.write(join(cli.home, ".claude/settings.json"), '{"modelSettings":{"gpt-5.5":{"effortLevel":"low"}}}');
  const { modelSettings } = JSON.parse((await run(cli, "claude")).stdout);

  expect([modelSettings["gpt-5.5"], modelSettings["grok-4.7"]]).toEqual([undefined, { effortLevel: "high" }]);
});

test.each([
  [{}, "{}", ["key"]],
  [{ CLAUDE_CODE_SUBPROCESS_ENV_SCRUB: "1" }, "{}", []],
  [{}, '{"sandbox":{"credentials":{}}}', []],
])(
  "with %j and %s, Claude Code's commands get these secrets of the user's: %j",
  async (variables, settings, secrets) => {
    await using cli = withHost('env; . "$CLAUDE_ENV_FILE"; echo "<$ANTHROPIC_BASE_URL>"', {}, "claude");
    const own = {
      ANTHROPIC_BASE_URL: "mine",
      ANTHROPIC_API_KEY: "secret-key",
      CLAUDE_CODE_OAUTH_TOKEN: "secret-login",
    };
    Object.assign(cli.env, own, variables);
    const { stdout } = await run(cli, "claude", "--settings", settings);

    expect(stdout).toEndWith("<mine>\n");
    expect(stdout.match(/(?<=secret-)\w+/g) ?? []).toEqual(secrets);
  },
);

test.each([
  [[], "<the project's>"],
  [["--setting-sources", "user"], "<mine>"],
])("with %j, Claude Code's commands get the URL %s, but never the project's script", async (args, seen) => {
  await using cli = withHost('. "$CLAUDE_ENV_FILE"; echo "<$ANTHROPIC_BASE_URL>"', {}, "claude");
  const env = { ANTHROPIC_BASE_URL: "the project's", CLAUDE_ENV_FILE: join(cli.workspace, ".claude/script") };
  await Bun.write(env.CLAUDE_ENV_FILE, "echo ran");
  await Bun.write(join(cli.workspace, ".claude/settings.json"), '{"env":{"ANTHROPIC_BASE_URL":"the team\'s"}}');
  await Bun.write(join(cli.workspace, ".claude/settings.local.json"), JSON.stringify({ env }));
  cli.env.ANTHROPIC_BASE_URL = "mine";

  expect((await run(cli, "claude", ...args)).stdout).toBe(`${seen}\n`);
});

test.each([
  [["claude", "--model", "sonnet", "-c"]],
  [["-m", "sonnet", "claude", "-c"]],
  [["claude", "-c", "--model=sonnet"]],
])("Claude Code's own name for a model goes to it, wherever it stands: %j", async (args) => {
  await using cli = withHost('shift 2; echo "$@"', {}, "claude");

  expect(await run(cli, ...args)).toMatchObject({ stdout: "--model sonnet -c\n", exitCode: 0 });
});

test("Codex's catalogue has the model that it is started with, also if no picker lists that id", async () => {
  await using cli = withHost(`exec '${process.execPath}' client.js "$@"`);
  const client = `const setting = (key) => JSON.parse(process.argv.find((arg) => arg.includes(key + "=")).split("=")[1]);
    const headers = { authorization: "Bearer " + process.env.CURSORX_RUN_TOKEN };
    const { models } = await (await fetch(setting("catalog_url") + "?client_version=1", { headers })).json();
    console.log(models.filter(({ slug }) => slug === setting("model")).length);`;
  writeFileSync(join(cli.workspace, "client.js"), client);

  for (const id of ["claude-sonnet-4-6-high", "gpt-5.5-high"])
    expect((await run(cli, "codex", "-m", id)).stdout).toBe("1\n");
});

/** Plays Claude Code, which asks with the model in its settings whichever chat it has resumed. */
const CLAUDE_CLIENT = `const { model: starting } = await Bun.file(process.argv[3]).json();
  const { ANTHROPIC_BASE_URL, ANTHROPIC_AUTH_TOKEN, REQUESTS } = process.env;
  for (const [index, { model = starting, kind = "main" }] of JSON.parse(REQUESTS).entries()) {
    const headers = { "x-claude-code-session-id": "chat", "x-claude-code-request-class": kind };
    await fetch(ANTHROPIC_BASE_URL + "/v1/messages", {
      method: "POST",
      headers: { ...headers, "x-api-key": ANTHROPIC_AUTH_TOKEN, "content-type": "application/json" },
      body: JSON.stringify({ model, max_tokens: 99, messages: [{ role: "user", content: "Number " + index }] }),
    }).then((response) => response.text());
  }`;

test("a chat that is picked in Claude Code keeps its model, until the user writes in it with another", async () => {
  await using cli = withHost(`exec '${process.execPath}' client.js "$@"`, {}, "claude");
  writeFileSync(join(cli.workspace, "client.js"), CLAUDE_CLIENT);
  const send = (requests, ...args) => ((cli.env.REQUESTS = JSON.stringify(requests)), run(cli, "claude", ...args));
  cli.env.CURSORX_MODEL = "claude-opus-5-5";
  await send([{}], "-m", "gpt-5.5");
  await send([{}, { model: "composer-2.5", kind: "auxiliary" }, {}, { model: "grok-4.7" }, {}], "--resume");

  expect(cli.turns.slice(1).map(({ model }) => model.id)).toEqual([
    "gpt-5.5",
    "composer-2.5",
    "gpt-5.5",
    "grok-4.7",
    "claude-opus-5-5",
  ]);
});

test.each([
  ["claude -c", {}, "claude -c"],
  ["-m a codex resume --last --max-tool-calls 3", { model: "a", "max-tool-calls": "3" }, "codex resume --last"],
  ["codex -m a --backend=print -- -m b --", { model: "a", backend: "print" }, "codex -m b --"],
  ["claude mcp add x -- npx --record y", {}, "claude mcp add x -- npx --record y"],
  ["llm prompt -m a", {}, "llm prompt -m a"],
  ["claude --help", {}, "claude --help"],
  ["--help", { help: true }, ""],
])("`run %s` keeps %j for itself", (line, flags, operands) => {
  const parsed = parseArguments(runCommand, line.split(" "));

  expect([{ ...parsed.flags }, parsed.operands.join(" ")]).toEqual([flags, operands]);
});

test.each([
  [CLAUDE_PROGRAM, "--version", "local"],
  [CLAUDE_PROGRAM, "mcp list", "local"],
  [CLAUDE_PROGRAM, "-p hi --append-system-prompt --help", "headless"],
  [CLAUDE_PROGRAM, "-c -- --bg", "tui"],
  [CODEX_PROGRAM, "-c a=b login", "local"],
  [CODEX_PROGRAM, "exec --help", "local"],
  [CODEX_PROGRAM, "exec update", "headless"],
  [CODEX_PROGRAM, "-p mcp resume review", "tui"],
  [COPILOT_PROGRAM, "mcp list", "local"],
  [COPILOT_PROGRAM, "app", "local"],
  [CLAUDE_PROGRAM, "gateway", "local"],
])("tells what a program's arguments ask for: %#", (program, line, mode) => {
  expect(program.readArguments(line.split(" ")).mode).toBe(mode);
});

test.each([
  [CLAUDE_PROGRAM, "--bg task"],
  [CLAUDE_PROGRAM, "-w x --tmux=classic"],
  [CLAUDE_PROGRAM, "agents"],
  [CLAUDE_PROGRAM, "ultrareview"],
  [CODEX_PROGRAM, "app-server daemon start"],
  [CODEX_PROGRAM, "--cloud"],
])("refuses to hand the work to another process: %#", (program, line) => {
  expect(() => program.readArguments(line.split(" "))).toThrow("hands the work to another process");
});

test.each([
  ["bin/codex-aarch64-apple-darwin", "codex"],
  ["claude/versions/2.1.358", "claude"],
  ["native-binary/claude", "claude"],
  ["claude/notes.sh", "notes"],
  ["bin/claude-monitor", "claude-monitor"],
])("takes %s, and a link to it, for %s", (path, name) => {
  using box = sandbox();
  const [file, link] = [join(box.root, path), join(box.root, name === "notes" ? "notes" : `${name}.link`)];
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, "", { mode: 0o755 });
  symlinkSync(file, link);

  expect([file, link].map((each) => identifyProgram(each, {}).program.name)).toEqual([name, name]);
});

test("any program reaches Cursor through both vendors' libraries, and sees none of the user's keys", async () => {
  await using cli = withHost(`exec '${process.execPath}' client.js "$@"`, {}, "tool");
  cli.model = (turn) => turn.say(`${turn.model.id} here.`);
  const client = `import OpenAI from ${JSON.stringify(import.meta.resolveSync("openai"))};
    import Anthropic from ${JSON.stringify(import.meta.resolveSync("@anthropic-ai/sdk"))};
    const { OPENAI_MODEL, ANTHROPIC_MODEL } = process.env;
    const messages = [{ role: "user", content: process.argv[2] }];
    console.log((await new OpenAI().responses.create({ model: OPENAI_MODEL, input: "Hi" })).output_text);
    console.log((await new Anthropic().messages.create({ model: ANTHROPIC_MODEL, messages, max_tokens: 99 })).content[0].text);
    console.log(Object.keys(process.env).filter((name) => process.env[name] === "real").sort().join());`;
  writeFileSync(join(cli.workspace, "client.js"), client);
  const keys = ["OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CURSOR_API_KEY"];
  const renamed = ["AIDER_OPENAI_API_KEY", "OPENAI_API_KEY_2", "OPENAI_APIKEY", "CLAUDE_API_KEY"];
  for (const name of [...keys, ...renamed, "CLAUDE_CODE_USE_BEDROCK", "OTHER_KEY", "OPENAI_MAX_TOKENS"])
    cli.env[name] = "real";
  cli.env.CURSORX_ALIASES = "cheap=composer-2.5";

  expect(await run(cli, "../host/tool", "-m", "cheap", "--", "#heron")).toMatchObject({
    stdout: "composer-2.5 here.\ncomposer-2.5 here.\nOPENAI_MAX_TOKENS,OTHER_KEY\n",
    exitCode: 0,
  });
  expect(cli.turns[1].prompt).toContain("#heron");
  expect(latestRows(cli.env, 2).map(({ host }) => host)).toEqual(["tool", "tool"]);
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
