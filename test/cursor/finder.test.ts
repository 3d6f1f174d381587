import { expect, test } from "bun:test";
import { Cli } from "../../src/cursor/cli.ts";
import { findCli } from "../../src/cursor/finder.ts";
import { driven } from "../support/driven.ts";

const VERSION = "2026.10.01-e373342";

/** `programs` maps each path to what it prints for `--version`. */
function find(env, programs, platform = "linux") {
  const paths = Object.keys(programs);
  return findCli(
    { HOME: "/home/u", ...env },
    {
      platform,
      canRun: (path) => paths.includes(path),
      list: (folder) => paths.filter((it) => it.startsWith(folder)).map((it) => it.slice(folder.length).split("\\")[1]),
      readVersion: async (command) => programs[command[0]],
    },
  );
}

test("looks in order: the two variables, cursor-agent on PATH, the install folders, a proven agent", async () => {
  const env = { CURSOR_AGENT_PATH: "/one", AGENT_PATH: "/two", PATH: "/a:/b" };
  const order = ["/one", "/two", "/b/cursor-agent", "/home/u/.local/bin/cursor-agent", "/a/agent"];
  const programs = Object.fromEntries(order.map((path) => [path, VERSION]));
  for (const [index, path] of order.entries()) {
    expect(await find(env, programs)).toEqual([path]);
    delete programs[path];
    if (index < 2) delete env[Object.keys(env)[0]];
  }
  await expect(find(env, programs)).rejects.toMatchObject({
    code: "cli_missing",
    hint: expect.stringContaining("Install"),
  });
});

test("passes over another vendor's agent", async () => {
  expect(await find({ PATH: "/grok:/b" }, { "/grok/agent": "grok 0.2.106", "/b/agent": VERSION })).toEqual([
    "/b/agent",
  ]);
});

test("ignores relative entries of PATH", async () => {
  await expect(find({ PATH: ".::bin" }, { "cursor-agent": "", "bin/cursor-agent": "" })).rejects.toThrow(
    "not installed",
  );
});

test("a variable may hold a bare name or start with ~, and one that is wrong is an error", async () => {
  const programs = { "/a/mine": "", "/home/u/cli": "", "/a/cursor-agent": "" };
  expect(await find({ PATH: "/a", AGENT_PATH: "mine" }, programs)).toEqual(["/a/mine"]);
  expect(await find({ CURSOR_AGENT_PATH: "~/cli" }, programs)).toEqual(["/home/u/cli"]);
  await expect(find({ PATH: "/a", CURSOR_AGENT_PATH: "/typo" }, programs)).rejects.toThrow(
    "CURSOR_AGENT_PATH names /typo",
  );
});

test("on Windows it runs the newest whole version directly, under a path with spaces", async () => {
  const folder = "C:\\Users\\A B\\AppData\\Local\\cursor-agent";
  const version = (name) => ["node.exe", "index.js"].map((file) => `${folder}\\versions\\${name}\\${file}`);
  const launcher = `${folder}\\cursor-agent.cmd`;
  const files = [launcher, ...version(VERSION), ...version("2026.09.02-aaaaaaa"), version("2026.11.01-bbbbbbb")[0]];
  const programs = Object.fromEntries(files.map((file) => [file, ""]));

  for (const env of [{ USERPROFILE: "C:\\Users\\A B" }, { Path: `C:\\x;${folder}` }, { CURSOR_AGENT_PATH: launcher }]) {
    expect(await find(env, programs, "win32")).toEqual(version(VERSION));
  }
  expect(await find({ Path: folder }, { [launcher]: "" }, "win32")).toEqual([launcher]);
});

test("a real impostor is asked for its version, without the key", async () => {
  await using run = driven();
  const script = '#!/bin/sh\necho "[$CURSOR_API_KEY]" > "$HOME/seen"; echo grok 0.2\n';
  run.put("grok/agent", script, 0o755);
  const agent = run.put("real/agent", `#!/bin/sh\nexec ${run.cli.path} "$@"\n`, 0o755);
  const env = { HOME: run.cli.home, PATH: `${run.cli.root}/grok:${run.cli.root}/real`, CURSOR_API_KEY: "key_123456" };
  expect(await new Cli({ env }).command()).toEqual([agent]);
  expect(await Bun.file(`${run.cli.home}/seen`).text()).toBe("[]\n");
});
