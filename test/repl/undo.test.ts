import { describe, expect, setSystemTime, test } from "bun:test";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { EditLog } from "../../src/repl/undo/edit-log.ts";
import { EditWatcher } from "../../src/repl/undo/edit-watcher.ts";
import { execute } from "../support/binary.ts";
import { sandbox } from "../support/sandbox.ts";

const LATIN_1 = Buffer.from("café\n", "latin1");

/**
 * A turn in which Cursor is always quicker than we are: a call is seen only after it has run. Files under
 * node_modules are not read beforehand, so they stand for those of a large workspace.
 */
async function turnOn(box, files) {
  const at = (name) => join(box.workspace, name);
  const put = (name, content) => {
    fs.mkdirSync(dirname(at(name)), { recursive: true });
    fs.writeFileSync(at(name), content);
  };
  for (const [name, content] of Object.entries(files)) {
    put(name, content);
    fs.chmodSync(at(name), 0o775);
  }
  const log = new EditLog(box.workspace, join(box.root, "undo"));
  const watcher = new EditWatcher(box.workspace, log, { mayWrite: true });
  await watcher.start();
  // The file system's clock is coarser than ours.
  await Bun.sleep(12);
  const see = (kind, name, fields) =>
    watcher.see({ id: "1", kind, title: "A call", arguments: { path: name }, status: "running", ...fields });
  const report = async (kind, name, fields) => {
    await see(kind, name);
    await see(kind, name, { status: "completed", ...fields });
  };
  /** As Cursor may decode it. */
  const textOf = (name) =>
    fs.existsSync(at(name)) ? new TextDecoder().decode(fs.readFileSync(at(name))).replaceAll("\r\n", "\n") : undefined;
  return {
    ...{ at, put, log, see, report },
    async write(name, content, changes = {}) {
      const oldText = textOf(name);
      put(name, content);
      await report("edit", name, { diff: { path: at(name), oldText, newText: textOf(name), ...changes } });
    },
    async delete(name) {
      fs.rmSync(at(name));
      await report("delete", name);
    },
    async undo() {
      await watcher.end();
      return log.undo();
    },
    end: () => watcher.end(),
  };
}

describe.each(["a.txt", "node_modules/a.txt"])("%s", (name) => {
  test.each([
    ["a byte-order mark and CRLF", "\ufeffone\r\ntwo\r\n", "\ufeffone\r\n2\r\n"],
    ["no last line end", "one", "two"],
    ["nothing in it", "", "full\n"],
  ])("with %s is restored exactly, after two edits", async (_, before, after) => {
    using box = sandbox();
    const turn = await turnOn(box, { [name]: before });
    await turn.write(name, after);
    await turn.write(name, after + after.slice(1));
    expect(await turn.undo()).toEqual({ lines: [`Restored ${name}.`], complete: true });
    expect([fs.readFileSync(turn.at(name), "utf8"), fs.statSync(turn.at(name)).mode & 0o777]).toEqual([before, 0o775]);
  });

  test.each([
    ["deleted", (turn) => turn.delete(name)],
    ["overwritten", (turn) => turn.write(name, "new\n")],
    ["edited without a diff", (turn) => (turn.put(name, "new"), turn.report("edit", name, { status: "failed" }))],
    [
      "half written",
      (turn) => (turn.put(name, "n"), turn.report("edit", name, { status: "failed", interrupted: true })),
    ],
    ["deleted and written anew", (turn) => turn.delete(name).then(() => turn.write(name, "new\n"))],
  ])("in another encoding, which was read and then %s, is restored exactly", async (_, change) => {
    using box = sandbox();
    const turn = await turnOn(box, { [name]: LATIN_1 });
    await turn.report("read", name);
    await change(turn);
    expect((await turn.undo()).complete).toBe(true);
    expect([fs.readFileSync(turn.at(name)), fs.statSync(turn.at(name)).mode & 0o777]).toEqual([LATIN_1, 0o775]);
  });
});

test.each([
  [
    "only hunks",
    "old\nrest\n",
    (turn, name) => turn.write(name, "new\nrest\n", { oldText: "old\n", newText: "new\n" }),
  ],
  [
    "a diff that is marked as partial",
    "old\n",
    (turn, name) => turn.write(name, "new\n", { oldText: "", partial: true }),
  ],
  ["a text without its key", "key\n", (turn, name) => turn.write(name, "new\n", { oldText: "[redacted]\n" })],
  ["a text that it could not decode", LATIN_1, (turn, name) => turn.write(name, "new\n")],
  ["nothing of a delete", "old\n", (turn, name) => turn.delete(name)],
])("where Cursor gives %s, and the file was never read, nothing is made up", async (_, before, change) => {
  using box = sandbox();
  const name = "node_modules/a";
  const turn = await turnOn(box, { [name]: before });
  await change(turn, name);
  expect(await turn.undo()).toEqual({
    lines: [`Left ${name} alone: what it held before is not known.`],
    complete: false,
  });
  expect((await turn.log.diff({})).omissions).toEqual([expect.stringContaining(name)]);
});

test("new files go with the folders that were made for them, and a deleted link comes back as one", async () => {
  using box = sandbox();
  fs.mkdirSync(join(box.workspace, "empty"));
  fs.symlinkSync("a", join(box.workspace, "link"));
  const turn = await turnOn(box, { a: "old\n" });
  await turn.write("empty/x/y/new", "new\n");
  await turn.write("empty/x/other", "new\n");
  await turn.write("link", "through\n");
  await turn.delete("link");
  await turn.undo();
  expect(fs.readdirSync(box.workspace, { recursive: true }).sort()).toEqual(["a", "empty", "link"]);
  expect([fs.readlinkSync(turn.at("link")), fs.readFileSync(turn.at("a"), "utf8")]).toEqual(["a", "old\n"]);
});

test("what changed since is left alone and named, as is a command, and the model is told", async () => {
  using box = sandbox();
  const turn = await turnOn(box, { a: "old\n", b: "old\n", gone: "old\n" });
  for (const name of ["a", "b", "new"]) await turn.write(name, "Cursor's\n");
  await turn.delete("gone");
  await turn.report("shell", undefined, { arguments: { command: "make" } });
  await turn.report("shell", undefined, { arguments: { command: "rm" }, status: "rejected" });
  for (const name of ["b", "new", "gone"]) turn.put(name, "mine\n");
  expect(await turn.log.note()).toBeUndefined();

  expect((await turn.undo()).lines).toEqual([
    "Restored a.",
    ...["b", "new", "gone"].map((name) => `Left ${name} alone: it has changed since.`),
    "Cannot undo the effects of: Shell make",
  ]);
  expect((await turn.log.note()).text).toMatch(/\["a"\].*\["b","new","gone"\]/);
  turn.put("a", "Cursor's\n");
  await turn.log.undo();
  const contents = ["a", "b", "new", "gone"].map((name) => fs.readFileSync(turn.at(name), "utf8"));
  expect(contents).toEqual(["Cursor's\n", "mine\n", "mine\n", "mine\n"]);
});

test("a hard link stays one, and a link that was replaced by a file comes back", async () => {
  using box = sandbox();
  fs.symlinkSync("target", join(box.workspace, "link"));
  const turn = await turnOn(box, { a: "old\n", target: "old\n" });
  fs.linkSync(turn.at("a"), turn.at("twin"));
  await turn.write("a", "new\n");
  await turn.delete("link");
  await turn.write("link", "new\n");
  await turn.undo();
  expect([fs.readFileSync(turn.at("twin"), "utf8"), fs.readlinkSync(turn.at("link"))]).toEqual(["old\n", "target"]);
});

describe("what the user saves during the turn", () => {
  test("is not taken for the work of a later edit that fails", async () => {
    using box = sandbox();
    const turn = await turnOn(box, { a: "old\n" });
    turn.put("a", "mine\n");
    setSystemTime(Date.now() + 5000);
    await turn.report("edit", "a", { status: "failed" }).finally(() => setSystemTime());
    await turn.undo();
    expect(fs.readFileSync(turn.at("a"), "utf8")).toBe("mine\n");
  });

  test.each([
    ["is kept", [], "one\nmine\n2\n"],
    ["cannot be told from what a command did", ["format"], "old\n"],
  ])("between two edits %s", async (_, commands, expected) => {
    using box = sandbox();
    const turn = await turnOn(box, { a: "old\n" });
    await turn.write("a", "one\n");
    for (const command of commands) await turn.report("shell", undefined, { arguments: { command } });
    turn.put("a", "one\nmine\n");
    await turn.write("a", "one\nmine\n2\n");
    await turn.undo();
    expect(fs.readFileSync(turn.at("a"), "utf8")).toBe(expected);
  });
});

test("a large file is restored, an empty new one is in the diff, and one that came and went is no edit", async () => {
  using box = sandbox();
  const large = Buffer.alloc(3 * 2 ** 20, 255);
  const turn = await turnOn(box, { large });
  await turn.delete("large");
  await turn.write("__init__.py", "");
  await turn.write("scratch", "x\n");
  await turn.delete("scratch");
  expect((await turn.log.diff({})).patch).toEndWith("--- /dev/null\n+++ b/__init__.py\n");
  expect((await turn.undo()).lines).toEqual(["Restored large.", "Removed __init__.py."]);
  expect(fs.readFileSync(turn.at("large")).equals(large)).toBe(true);
});

test("turns without edits lose nothing of the one before, which is undone only on request", async () => {
  using box = sandbox();
  const turn = await turnOn(box, { a: "old\n" });
  await turn.write("a", "new\n");
  await turn.end();
  for (let later = 0; later < 2; later++) await turn.log.beginTurn();

  expect((await turn.log.undo()).lines).toEqual([expect.stringMatching(/edited no file.*--earlier/)]);
  expect((await turn.log.diff({}, { earlier: true })).patch).toEndWith("-old\n+new\n");
  expect((await turn.log.undo({ earlier: true })).lines).toEqual(["Restored a."]);
  expect((await turn.log.note()).text).toContain('["a"]');
  await turn.log.beginTurn();
  expect([await turn.log.note(), fs.existsSync(join(box.root, "undo"))]).toEqual([undefined, false]);
});

test("a turn that was killed can be undone, although its log ends in a torn line", async () => {
  using box = sandbox();
  const turn = await turnOn(box, { a: "old\n" });
  await turn.write("a", "new\n");
  fs.appendFileSync(join(box.root, "undo"), '\n{"path":"');
  expect((await turn.log.diff({})).patch).toEndWith("-old\n+new\n");
  expect((await turn.log.undo()).lines).toEqual(["Restored a."]);
  expect(await turn.log.note()).toBeDefined();
});

test("the diff is whole, and git can apply it backwards", async () => {
  using box = sandbox();
  const files = { "src/a": "old\r\n".repeat(100), "no end": "old", gone: "old\n" };
  const turn = await turnOn(box, files);
  await turn.write("src/a", "new\r\n".repeat(100));
  await turn.write("no end", "new");
  await turn.write("made", "new\n");
  await turn.delete("gone");
  await turn.end();

  const stdin = (await turn.log.diff({})).patch;
  expect((await execute(["git", "apply", "-R"], { env: box.env, cwd: box.workspace, stdin })).exitCode).toBe(0);
  for (const [name, content] of Object.entries(files)) expect(fs.readFileSync(turn.at(name), "utf8")).toBe(content);
  expect(fs.existsSync(turn.at("made"))).toBe(false);
});

test("a key in a file is restored, and never shown", async () => {
  using box = sandbox();
  const turn = await turnOn(box, { ".env": "KEY=key_very_secret\n" });
  await turn.write(".env", "KEY=\n", { oldText: "KEY=[redacted]\n" });
  expect((await turn.log.diff({ CURSOR_API_KEY: "key_very_secret" })).patch).toEndWith("-KEY=[redacted]\n+KEY=\n");
  await turn.undo();
  expect(fs.readFileSync(turn.at(".env"), "utf8")).toBe("KEY=key_very_secret\n");
});
