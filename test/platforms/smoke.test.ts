/** What every platform's executable must do. It runs on that platform, against the one that CURSORX_EXECUTABLE names. */
import { afterAll, beforeAll, expect, test } from "bun:test";
import { copyFileSync, existsSync, mkdirSync, readFileSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { version } from "../../package.json";
import { JsonChild } from "../support/json-child.ts";
import { sandbox } from "../support/sandbox.ts";
import { bundleStandIn } from "../support/stand-in/bundle.ts";

const EXECUTABLE = process.env.CURSORX_EXECUTABLE;
if (!EXECUTABLE) throw new Error("Name the executable in CURSORX_EXECUTABLE, or run `npm run test:platforms`.");
const WINDOWS = process.platform === "win32";
const GIT = Bun.which("git");

const box = sandbox();
const home = join(box.root, "Zoë O'Neil & co");
const cwd = join(home, "my project");
const [local, roaming] = [join(home, "AppData", "Local"), join(home, "AppData", "Roaming")];
const { SystemRoot, ComSpec, TEMP } = process.env;
const env = WINDOWS
  ? {
      SystemRoot,
      ComSpec,
      TEMP,
      PATH: `${SystemRoot}\\System32${GIT ? `;${dirname(GIT)}` : ""}`,
      USERPROFILE: home,
      LOCALAPPDATA: local,
      APPDATA: roaming,
    }
  : { ...box.env, HOME: home };

function write(path, text, mode = 0o644) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, { mode });
}

/** Lays the stand-in out as Cursor's installer does, so that cursorx has to find it. */
beforeAll(() => {
  mkdirSync(cwd, { recursive: true });
  const installed = WINDOWS ? join(local, "cursor-agent") : join(home, ".local/share/cursor-agent");
  const folder = join(installed, "versions", "2026.11.22-0123abc");
  write(join(folder, "index.js"), readFileSync(process.env.STAND_IN_BUNDLE ?? bundleStandIn()));
  if (WINDOWS) {
    copyFileSync(process.execPath, join(folder, "node.exe"));
    write(join(installed, "cursor-agent.cmd"), "@exit /b 1\r\n");
  } else {
    const launcher = `#!/bin/sh\nexec "${process.execPath}" "${folder}/index.js" "$@"\n`;
    write(join(home, ".local/bin/cursor-agent"), launcher, 0o755);
  }
});

afterAll(async () => {
  await run("stop", "--all");
  // Under Wine, Bun cannot remove a tree, and the drive ends with the run anyway.
  if (!WINDOWS) box[Symbol.dispose]();
});

const start = (...args) => Bun.spawn([EXECUTABLE, ...args], { cwd, env, stdin: "ignore", stderr: "pipe" });

async function run(...args) {
  const child = start(...args);
  const [stdout, stderr, exitCode] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  if (exitCode !== 0) throw new Error(`cursorx ${args.join(" ")} exited with ${exitCode}:\n${stdout}${stderr}`);
  return stdout;
}

const running = async () => JSON.parse(await run("ps", "--json"));

async function until(holds) {
  while (!(await holds())) await Bun.sleep(100);
}

/** A command that serves JSON-RPC on stdio. */
function connect(command) {
  const messages = [];
  const child = new JsonChild([EXECUTABLE, command], { cwd, env }, (message) => void messages.push(message));
  let lastId = 0;
  async function request(method, params) {
    const id = ++lastId;
    const answer = () => messages.find((message) => message.id === id && !message.method);
    child.send({ jsonrpc: "2.0", id, method, params });
    await until(() => answer() || child.process.exitCode !== null);
    if (!answer()?.result) throw new Error(`${method}: ${JSON.stringify(answer()) ?? (await child.stderr)}`);
    return answer().result;
  }
  return { child, messages, request, [Symbol.asyncDispose]: () => child[Symbol.asyncDispose]() };
}

function isAlive(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

test("prints its version", async () => {
  expect(await run("--version")).toBe(`${version}\n`);
});

test.each(["acp", "print"])("a turn on %s gets its text intact", async (backend) => {
  const text = `"50%" & it's $HOME ^ é 你好`;
  expect(await run("-p", "--backend", backend, text)).toBe(`You said: ${text}\n`);
});

test("a saved session goes on", async () => {
  await run("-p", "--session", "kept", "first");
  expect(await run("-p", "--session", "kept", "second")).toBe("You said: second\nEarlier you said: first\n");
});

test.if(GIT !== null)("a turn is undone by a merge, and redone", async () => {
  const file = join(cwd, "sub", "notes.txt");
  write(file, "one\r\ntwo\r\n");
  await run("-p", "--session", "undone", "!edit sub/notes.txt one 1");
  write(file, "1\r\ntwo\r\nmine\r\n");
  await run("sessions", "undo", "undone");
  expect(readFileSync(file, "utf8")).toBe("one\r\ntwo\r\nmine\r\n");
  await run("sessions", "redo", "undone");
  expect(readFileSync(file, "utf8")).toBe("1\r\ntwo\r\nmine\r\n");
});

/** A repository with one file, and a session of the same name in it. */
function createRepository(name) {
  const project = join(home, name);
  write(join(project, "kept.txt"), "kept\n");
  // Git's index vouches only for a file that is older than itself.
  utimesSync(join(project, "kept.txt"), 1e9, 1e9);
  const author = ["-c", "user.name=test", "-c", "user.email=test@localhost"];
  for (const args of [["init"], ["add", "."], ["commit", "-m", "Start"]]) {
    expect(Bun.spawnSync([GIT, ...author, ...args], { cwd: project, env }).exitCode).toBe(0);
  }
  return {
    read: (file) => readFileSync(join(project, file), "utf8"),
    turn: (...args) => run("-p", "--approve", "all", "--cwd", project, "--session", name, ...args),
  };
}

test.if(GIT !== null)("a command is undone from the repository's own objects", async () => {
  const { read, turn } = createRepository("command");
  await turn(`!shell ${WINDOWS ? "del" : "rm"} kept.txt`);
  expect(await run("sessions", "diff", "command")).toContain("\n-kept\n");
  await run("sessions", "undo", "command", "--commands");
  expect(read("kept.txt")).toBe("kept\n");
});

test.if(GIT !== null)("a worktree is made, applied and removed", async () => {
  const { read, turn } = createRepository("apart");
  await turn("--worktree", "!edit kept.txt kept changed\n!write sub/new.txt new");
  expect(read("kept.txt")).toBe("kept\n");
  await run("sessions", "apply", "apart");
  expect(["kept.txt", "sub/new.txt"].map(read)).toEqual(["changed\n", "new\n"]);
  await run("sessions", "rm", "apart");
});

test.if(GIT !== null && process.platform !== "linux")("undo replaces no file that differs only in case", async () => {
  write(join(cwd, "readme"), "old");
  await run("-p", "--approve", "all", "--session", "capitals", "!delete readme");
  write(join(cwd, "README"), "mine");
  await expect(run("sessions", "undo", "capitals")).rejects.toThrow("Left readme alone");
  expect(readFileSync(join(cwd, "README"), "utf8")).toBe("mine");
});

test.if(GIT === null)("without git, a turn says that it cannot be undone", async () => {
  expect(await run("-p", "--json", "hi")).toContain("no git on the PATH");
});

test.if(WINDOWS)("a folder is one workspace, whatever its case", async () => {
  await run("-p", "--session", "case", "--cwd", cwd.toLowerCase(), "first");
  expect(await run("-p", "--session", "case", "--cwd", cwd.toUpperCase(), "second")).toContain("said: first");
});

test.if(WINDOWS)("a program in the project is not run in place of the system's", async () => {
  const project = join(home, "planted");
  mkdirSync(project);
  for (const name of ["taskkill.exe", "cmd.exe"]) writeFileSync(join(project, name), "not a program");
  const child = Bun.spawn([EXECUTABLE, "-p", "hi"], { cwd: project, env, stdin: "ignore" });
  expect([await child.stdout.text(), await child.exited]).toEqual(["You said: hi\n", 0]);
});

test("ten tool rounds through the proxy take one prompt", async () => {
  await using proxy = Bun.spawn([EXECUTABLE, "proxy", "--managed"], { cwd, env, stdin: "pipe" });
  const { url, token } = JSON.parse(new TextDecoder().decode((await proxy.stdout.getReader().read()).value));
  const tools = [{ type: "function", function: { name: "count", parameters: { type: "object" } } }];
  const numbers = Array.from({ length: 10 }, (_, n) => n);
  const messages = [{ role: "user", content: numbers.map((n) => `!mcp count {"n":${n}}`).join("\n") }];
  const asked = [];
  for (;;) {
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    const body = JSON.stringify({ model: "auto", messages, tools });
    const { message } = (await (await fetch(`${url}/v1/chat/completions`, { method: "POST", headers, body })).json())
      .choices[0];
    if (!message.tool_calls) break;
    asked.push(JSON.parse(message.tool_calls[0].function.arguments).n);
    messages.push(message, { role: "tool", tool_call_id: message.tool_calls[0].id, content: "counted" });
  }
  await proxy.stdin.end();

  expect([asked, await proxy.exited]).toEqual([numbers, 0]);
  expect(JSON.parse(await run("logs", "-n", "1", "--json"))).toMatchObject({ purpose: "user", toolCalls: 10 });
});

test("install writes both hosts' files, and doctor is content", async () => {
  await run("install", "pi", "opencode");
  expect(existsSync(join(home, ".pi/agent/extensions/cursorx.js"))).toBe(true);
  expect(await run("doctor")).toContain("OpenCode");
});

test("a warm one-shot finds its session, shows in ps, and ends with stop", async () => {
  await run("-p", "--warm", "--session", "warm", "first");
  expect(await run("-p", "--warm", "--session", "warm", "second")).toContain("Earlier you said: first");
  expect(JSON.parse(await run("logs", "-n", "1", "--json")).session).toBe("warm");
  const pids = (await running()).flatMap(({ pid }) => pid ?? []);
  expect(pids).not.toEqual([]);

  await run("stop", "--all");

  await until(() => !pids.some(isAlive));
  expect(await running()).toEqual([]);
});

test("a task outlives its command, and can be awaited, stopped and killed", async () => {
  expect(await run("-p", "--detach", "--session", "task", "first")).toBe("task\n");
  expect(await run("sessions", "wait", "task")).toBe("You said: first\n");

  const state = async () => JSON.parse(await run("sessions", "--json")).find(({ name }) => name === "task").state;
  for (const after of ["cancelled", "unfinished"]) {
    await run("-p", "--detach", "--session", "task", "!stall");
    await until(async () => (await running())[0]?.state === "answering");
    const [{ pid, cursorxPid }] = await running();
    expect(await state()).toBe("running");
    if (after === "cancelled") await run("stop", "task");
    else process.kill(cursorxPid, "SIGKILL");
    await until(() => ![pid, cursorxPid].some(isAlive));
    expect(await state()).toBe(after);
  }
});

test("mcp answers a question through a task", async () => {
  await using mcp = connect("mcp");
  const clientInfo = { name: "smoke", version: "1" };
  await mcp.request("initialize", { protocolVersion: "2025-06-18", capabilities: {}, clientInfo });
  mcp.child.send({ jsonrpc: "2.0", method: "notifications/initialized" });
  const call = async (name, input) =>
    (await mcp.request("tools/call", { name, arguments: input })).structuredContent.tasks[0];

  let task = await call("ask", { prompt: "!say é 你好" });
  while (["waiting", "running"].includes(task.state)) task = await call("wait", { session: task.session });

  expect([task, await mcp.child.close()]).toMatchObject([{ state: "completed", answer: "é 你好" }, 0]);
});

test("acp answers an editor's prompt", async () => {
  await using acp = connect("acp");
  await acp.request("initialize", { protocolVersion: 1 });
  const { sessionId } = await acp.request("session/new", { cwd, mcpServers: [] });

  const { stopReason } = await acp.request("session/prompt", { sessionId, prompt: [{ type: "text", text: "é 你好" }] });

  const chunks = acp.messages.filter(({ params }) => params?.update?.sessionUpdate === "agent_message_chunk");
  expect(chunks.map(({ params }) => params.update.content.text).join("")).toEndWith("You said: é 你好");
  expect([stopReason, await acp.child.close()]).toEqual(["end_turn", 0]);
});

test.each([
  ["stop", async () => run("stop", (await running())[0].id)],
  ["a kill", (child) => child.kill("SIGKILL")],
])("%s ends Cursor and the command that it runs", async (name, end) => {
  const file = join(cwd, `${name}.pid`);
  write(
    join(cwd, "linger.js"),
    `await Bun.write(${JSON.stringify(file)}, String(process.pid)); await Bun.sleep(120_000);`,
  );
  const child = start("-p", "--approve", "all", `!shell "${process.execPath}" linger.js`);
  await until(() => existsSync(file) && readFileSync(file, "utf8"));
  const pids = [Number(readFileSync(file, "utf8")), (await running())[0].pid];
  expect(pids.map(isAlive)).toEqual([true, true]);

  await end(child);

  expect(await child.exited).not.toBe(0);
  await until(() => !pids.some(isAlive));
  expect(await running()).toEqual([]);
});
