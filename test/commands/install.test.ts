import { expect, test } from "bun:test";
import { lstatSync, mkdirSync, symlinkSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { cursorx } from "../support/binary.ts";
import { sandbox } from "../support/sandbox.ts";
import { standIn } from "../support/stand-in/stand-in.ts";

const filesIn = (folder) => [...new Bun.Glob("**").scanSync({ cwd: folder, dot: true })].sort();
const HOST_FILES = [
  ...["cursorx-terminal/index.js", "cursorx-terminal/tui.js", "cursorx.js"].map(
    (name) => `.config/opencode/plugins/${name}`,
  ),
  ".pi/agent/extensions/cursorx.js",
];

test("install and uninstall can be repeated, and touch only our own files", async () => {
  using box = sandbox();
  const run = async (...args) => (await cursorx(args, { env: box.env, cwd: box.workspace })).stdout;

  expect(await run("install", "pi", "opencode")).toMatch(/^Pi: installed [^]*^OpenCode: installed /m);
  expect(await run("install", "pi")).toContain("already current");
  expect(filesIn(box.home)).toEqual(HOST_FILES);

  expect(await run("uninstall")).toMatch(/^Pi: removed .*\nOpenCode: removed /);
  expect(await run("uninstall")).toContain("nothing installed");
  expect([filesIn(box.home), filesIn(box.workspace)]).toEqual([[], []]);
});

test("the folders that hold our files are private", async () => {
  using box = sandbox();

  await cursorx(["pi-shim", "--path"], box);

  expect(statSync(join(box.home, ".local/state/cursorx")).mode & 0o077).toBe(0);
});

test("install renews the copy that `pi install` may have been given", async () => {
  using box = sandbox();
  const loose = Bun.file((await cursorx(["pi-shim", "--path"], box)).stdout.trim());
  const current = await loose.text();
  await loose.write(current.replace(/PROTOCOL=\d+/, "PROTOCOL=0"));

  await cursorx(["install", "pi"], box);

  expect(await Bun.file(loose.name).text()).toBe(current);
});

test("--local installs into the project", async () => {
  using box = sandbox();

  await cursorx(["install", "pi", "--local"], { env: box.env, cwd: box.workspace });

  expect([filesIn(box.home), filesIn(box.workspace)]).toEqual([[], [".pi/extensions/cursorx.js"]]);
});

test.each(["install", "uninstall"])("%s leaves a file of that name that is not ours", async (command) => {
  using box = sandbox();
  const file = Bun.file(join(box.home, HOST_FILES.at(-1)));
  await file.write("// mine");

  expect(await cursorx([command, "pi"], box)).toMatchObject({
    stderr: expect.stringContaining("not written by"),
    exitCode: 1,
  });
  expect(await file.text()).toBe("// mine");
});

test.each(["install", "uninstall"])("%s names a path that it cannot use", async (command) => {
  using box = sandbox();
  const path = join(box.home, HOST_FILES.at(-1));
  await Bun.write(join(path, "in a folder"), "");

  expect((await cursorx([command, "pi"], box)).stderr).toContain(`Cannot read ${path}: EISDIR`);
});

test("a host file that is a link stays one, and its target is written", async () => {
  using box = sandbox();
  const [link, target] = [join(box.home, HOST_FILES.at(-1)), join(box.workspace, "kept.js")];
  mkdirSync(dirname(link), { recursive: true });
  symlinkSync(target, link);

  await cursorx(["install", "pi"], box);

  expect(lstatSync(link).isSymbolicLink()).toBe(true);
  expect(await Bun.file(target).text()).toContain("INSTALLATION");
});

test("a folder's name cannot steer the terminal, and a rival in Pi is named", async () => {
  using box = sandbox();
  const env = { ...box.env, PI_CODING_AGENT_DIR: join(box.home, "a\x1b]0;title\x07b") };
  await Bun.write(join(env.PI_CODING_AGENT_DIR, "settings.json"), '{"packages": ["npm:pi-cursor-provider"]}');

  const [installed, removed] = [await cursorx(["install", "pi"], { env }), await cursorx(["uninstall"], { env })];

  expect(installed.stderr).toContain("`pi remove npm:pi-cursor-provider`");
  expect([installed.stdout, removed.stdout]).toEqual(Array(2).fill(expect.stringContaining("/ab/extensions")));
  expect(installed.stderr).not.toContain("\x1b");
});

test("install caches the account's models, so that a host's first start lists them", async () => {
  await using cli = standIn({ quirks: { accounts: { "*": ["default", "composer-2.5"] } } });

  expect((await cursorx(["install", "pi"], cli)).stdout).toContain("Your account has 2 models.");
  const started = cli.processes.length;
  expect((await cursorx(["models"], cli)).stdout).toContain("composer-2.5");
  expect(cli.processes).toHaveLength(started);
});

test("install succeeds for a signed-out user, and says how to sign in", async () => {
  await using cli = standIn({ quirks: { signedOut: true } });

  expect(await cursorx(["install", "pi"], cli)).toMatchObject({
    stderr: expect.stringContaining("cursorx login"),
    exitCode: 0,
  });
});
