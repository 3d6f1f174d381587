import { describe, expect, test } from "bun:test";
import * as fs from "node:fs";
import { join } from "node:path";
import { Ledger } from "../../src/workspace/ledger.ts";
import { Project, runGit, treeOf } from "./project.ts";

const LATIN_1 = Buffer.from("café\nold\n", "latin1");
const BINARY = Buffer.from([0, 255, 10, 13, 10, 200]);

describe.each([
  ["in time", false],
  ["after the turn's last call has run", true],
])("when calls are heard of %s", (_, late) => {
  test.each([
    ["UTF-8", "one\ntwo\n", "mine\n"],
    ["Latin-1", "caf\xe9\none\ntwo\n", "mine\n"],
    ["a byte-order mark and CRLF", "\xef\xbb\xbfone\r\ntwo\r\n", "mine\r\n"],
    ["no last line end", "one\ntwo", "\nmine"],
  ])("a line that the user adds between two edits stays, in a file with %s", async (_, text, added) => {
    using project = new Project({ a: Buffer.from(text, "latin1") });
    const session = project.session();
    const work = (turn) => {
      turn.edit("a", "one", "1");
      turn.command(() => fs.appendFileSync(project.at("a"), added));
      turn.edit("a", "two", "2");
    };
    await session.turn(work, { late });
    const edited = project.tree;

    expect(await session.undo()).toEqual([
      ["Restored a, but only from Cursor's edits: it changed while Shell work ran."],
      false,
    ]);
    expect(project.read("a")).toBe(text + added);
    expect(await session.undo({ commands: true })).toEqual([["Restored a."], true]);
    expect(project.read("a")).toBe(text);
    await session.redo();
    await session.redo();
    expect(project.tree).toEqual(edited);
  });

  test.each([true, false])(
    "a file that a command moved over a deleted one is not lost (text: %p)",
    async (withText) => {
      using project = new Project({ "app.js": "old\n", "app.new.js": "mine\nnew\n" });
      const [first, session] = [project.tree, project.session()];
      const work = (turn) => {
        turn.delete("app.js", { withText });
        turn.shell("mv app.new.js app.js");
        turn.edit("app.js", "new", "newer");
      };
      await session.turn(work, { late });

      const [lines, complete] = await session.undo();
      expect([lines.map((line) => line.split(":")[0]), complete]).toEqual([
        ["Left app.js alone", "Left app.new.js alone"],
        false,
      ]);
      expect(project.read("app.js")).toBe("mine\nnewer\n");
      expect((await session.undo({ commands: true }))[1]).toBe(true);
      expect(project.tree).toEqual(first);
    },
  );

  test("a formatter's work is shown by its source, and goes on a yes", async () => {
    using project = new Project({ a: "old\n", b: "other\n" });
    const [first, session] = [project.tree, project.session()];
    const work = (turn) => {
      turn.write("a", "new\n");
      turn.command(() => ["a", "b"].forEach((path) => project.save(path, project.read(path).toUpperCase())), "format");
    };
    expect(await session.turn(work, { late })).toEqual(["a", "b"]);

    const patch = (await session.history.diff(session.count)).bytes.toString();
    expect(patch.match(/^(# .*|[+-]\w+)$/gm).join("|")).toBe(
      "# Edited by Cursor|-old|+new|# Changed while Shell format ran|-new|+NEW|-other|+OTHER",
    );
    let asked;
    const commands = (files) => Boolean((asked = files.map(({ path }) => path)));
    expect(await session.undo({ commands })).toEqual([["Restored a.", "Restored b."], true]);
    expect([asked, project.tree]).toEqual([["a", "b"], first]);
  });

  test("a save just before an edit is the user's, although a command follows", async () => {
    using project = new Project({ a: "one\ntwo\n" });
    const session = project.session();
    const work = (turn) => {
      project.save("a", "one\ntwo\nmine\n");
      turn.edit("a", "two", "2");
      turn.command(() => {});
    };
    await session.turn(work, { late });
    expect(await session.undo({ commands: true })).toEqual([["Restored a."], true]);
    expect(project.read("a")).toBe("one\ntwo\nmine\n");
  });

  test.each([
    ["no diff", LATIN_1, (turn) => turn.write("a", "new\n", null)],
    ["hunks marked as such", "old\nrest\n", (turn) => turn.edit("a", "old", "new", { oldText: "", partial: true })],
    ["unmarked hunks", "old\nrest\n", (turn) => turn.edit("a", "old", "new", { oldText: "old\n", newText: "new\n" })],
    ["a text without its key", "KEY=secret\n", (turn) => turn.write("a", "", { oldText: "KEY=[redacted]\n" })],
    ["a text in another encoding", LATIN_1, (turn) => turn.write("a", "new\n", { oldText: "café\nold\n" })],
    ["no old text for a file that was there", "old\n", (turn) => turn.write("a", "new\n", { oldText: undefined })],
    ["a stand-in for a binary file's text", BINARY, (turn) => turn.write("a", "new\n", { oldText: "(binary)" })],
    ["no diff of the first of two edits", "1\n", (turn) => (turn.write("a", "2\n", null), turn.write("a", "3\n"))],
    ["a change of line ends alone", "a\r\n", (turn) => turn.write("a", "a\n")],
  ])("an edit for which Cursor gives %s is undone exactly", async (_, content, work) => {
    using project = new Project({ a: content });
    fs.chmodSync(project.at("a"), 0o750);
    const [first, session] = [project.tree, project.session()];
    await session.turn(work, { late });
    expect([await session.undo(), project.tree]).toEqual([[["Restored a."], true], first]);
  });

  test("new files go with the folders that were made for them, and a link that was written through comes back", async () => {
    using project = new Project({ a: "old\n", ".gitignore": "dist/\n" });
    fs.mkdirSync(project.at("empty"));
    fs.symlinkSync("a", project.at("link"));
    const [first, session] = [project.tree, project.session()];
    const work = async (turn) => {
      // A new folder is known by its time of birth, and the file system's clock lags by a tick.
      await Bun.sleep(20);
      for (const path of ["empty/x/y/new", "empty/x/other", "dist/deep/built", "link"]) turn.write(path, "new\n");
      turn.delete("link");
    };
    await session.turn(work, { late });
    expect([(await session.undo())[1], project.tree]).toEqual([true, first]);
  });

  test.each([{ a: "old" }, {}])("a file that edits turn into a folder is undone and redone, from %j", async (files) => {
    using project = new Project(files);
    const [first, session] = [project.tree, project.session()];
    await session.turn((turn) => (turn.write("a", "new"), turn.delete("a"), turn.write("a/b/c", "below")), { late });
    const last = project.tree;
    expect([(await session.undo())[1], project.tree]).toEqual([true, first]);
    expect([(await session.redo())[1], project.tree]).toEqual([true, last]);
  });

  test("redo brings a file back in place of the folder that undo had to make", async () => {
    using project = new Project({ "a/x": "old" });
    const session = project.session();
    await session.turn((turn) => (turn.delete("a/x"), turn.shell("rmdir a"), turn.write("a", "new")), { late });
    const last = project.tree;
    await session.undo();
    expect([(await session.redo())[1], project.tree]).toEqual([true, last]);
  });

  test("a file in an ignored folder or outside the workspace is restored from Cursor's diff", async () => {
    using project = new Project({ ".gitignore": "vendor/\n", "vendor/a": "\ufeffold\r\n", "../outside": "old\n" });
    const [first, session] = [project.tree, project.session()];
    await session.turn((turn) => ["vendor/a", "../outside"].forEach((path) => turn.edit(path, "old", "new")), { late });
    expect([(await session.undo())[1], project.tree, project.read("../outside")]).toEqual([true, first, "old\n"]);
  });

  test("a second file that an edit does not name is named by undo", async () => {
    using project = new Project({ a: "old\n", b: "old\n" });
    const session = project.session();
    const patch = () => {
      for (const path of ["a", "b"]) project.save(path, "new\n");
      return { diff: { path: "a", oldText: "old\n", newText: "new\n" } };
    };
    await session.turn((turn) => turn.call("edit", { path: "a" }, patch), { late, namesAllFiles: false });
    expect(await session.undo()).toEqual([["Restored a.", "Left b alone: it changed while Edit a ran."], false]);
  });
});

test("what the user saves while no command runs is in no step, even in a file that a command then changes", async () => {
  using project = new Project({ a: "one\ntwo\n", b: "old\n", gone: "old\n" });
  const session = project.session();
  const changed = await session.turn(async (turn) => {
    project.save("a", "one\ntwo\nmine\n");
    fs.rmSync(project.at("gone"));
    await turn.pause();
    turn.command(() => project.save("a", "1\ntwo\nmine\n"));
    await turn.pause();
    project.save("b", "mine\n");
  });
  await session.undo({ commands: true });
  expect([changed, project.read("a"), project.read("b")]).toEqual([["a"], "one\ntwo\nmine\n", "mine\n"]);
});

test("bytes that nobody saw, and Cursor could not give, are not made up", async () => {
  using project = new Project({ ".gitignore": "vendor/\n", "vendor/a": LATIN_1, "vendor/b": "b\n" });
  const session = project.session();
  const work = (turn) => (turn.write("vendor/a", "new\n"), turn.delete("vendor/b", { withText: false }));
  await session.turn(work, { late: true });
  const left = ["a", "b"].map((name) => `Left vendor/${name} alone: what it held before is not known.`);
  expect(await session.undo()).toEqual([left, false]);
});

test("a command's work on folders, modes and links is undone and redone exactly", async () => {
  using project = new Project({ "old/deep/a": "a\n", "old/secret": BINARY, file: "f\n", "folder/b": "b\n", run: "" });
  fs.chmodSync(project.at("old/secret"), 0o600);
  fs.chmodSync(project.at("old"), 0o700);
  fs.mkdirSync(project.at("old/empty"));
  const [first, session] = [project.tree, project.session()];
  const swap = "rm file; mkdir file; echo c > file/c; mv folder moved; ln -s moved folder";
  await session.turn((turn) => turn.shell(`rm -r old; chmod +x run; mkdir -p made/empty; ${swap}`));
  const last = project.tree;
  expect([(await session.undo({ commands: true }))[1], project.tree]).toEqual([true, first]);
  expect([(await session.redo())[1], project.tree]).toEqual([true, last]);
});

test("a file that would conflict is left alone, and is undone once the conflict is gone", async () => {
  using project = new Project({ a: "old\n", b: "old\n", gone: "old\n" });
  const session = project.session();
  await session.turn((turn) => {
    for (const path of ["a", "b", "new"]) turn.write(path, "Cursor's\n");
    turn.delete("gone");
  });
  for (const path of ["b", "new", "gone"]) project.save(path, "mine\n");
  const left = ["b", "new", "gone"].map((path) => `Left ${path} alone: it has changed since.`);
  expect(await session.undo()).toEqual([["Restored a.", ...left], false]);
  expect(["b", "new", "gone"].map((path) => project.read(path))).toEqual(["mine\n", "mine\n", "mine\n"]);

  project.save("b", "Cursor's\n");
  expect((await session.undo())[0][0]).toBe("Restored b.");
});

test("redo keeps what the user has done since, and holds on to what it cannot put back", async () => {
  using project = new Project({ a: "one\n", b: "one\n" });
  const session = project.session();
  await session.turn((turn) => ["a", "b"].forEach((path) => turn.write(path, "1\n")));
  await session.undo();
  project.save("a", "one\nmine\n");
  project.save("b", "mine\n");
  const lines = ["Restored a, keeping the other changes to it.", "Left b alone: it has changed since."];
  expect([await session.redo(), project.read("a"), project.read("b")]).toEqual([[lines, false], "1\nmine\n", "mine\n"]);

  project.save("b", "one\n");
  expect([await session.redo(), project.read("b")]).toEqual([[["Restored b."], true], "1\n"]);
  expect(await session.redo()).toEqual([["There is nothing to redo."], true]);
});

test("each further undo goes one turn further back, for over 50 turns, and the oldest turns' bytes go", async () => {
  using project = new Project({ a: "0\n" });
  const session = project.session();
  for (let turn = 1; turn <= 101; turn++) await session.turn((cursor) => cursor.write("a", `${turn}\n`));
  for (let turn = 100; turn >= 40; turn--) {
    await session.undo();
    expect(project.read("a")).toBe(`${turn}\n`);
  }
  expect(await session.undo()).toEqual([["There is nothing more to undo."], true]);
  expect([...new Bun.Glob("*/objects/*/*").scanSync(project.stores)]).toHaveLength(62);
});

test("a last turn without changes stops undo, and --earlier goes past it", async () => {
  using project = new Project();
  const session = project.session();
  for (const path of ["a", "b"]) await session.turn((turn) => turn.write(path, "new\n"));
  await session.turn(() => {});
  expect(await session.undo()).toEqual([[expect.stringMatching(/edited no file.*--earlier/)], true]);
  expect([await session.undo({ earlier: true }), await session.undo()]).toEqual([
    [["Removed b."], true],
    [["Removed a."], true],
  ]);
});

test("an interrupted undo is finished by the next, and one redo reverses both", async () => {
  using project = new Project({ a: "old\n", b: "old\n" });
  const session = project.session();
  await session.turn((turn) => turn.write("earlier", ""));
  const first = project.tree;
  await session.turn((turn) => ["a", "b"].forEach((path) => turn.write(path, "new\n")));
  const last = project.tree;
  const signal = {
    get aborted() {
      return project.read("b") === "old\n";
    },
  };
  expect(await session.undo({ signal })).toEqual([["Left a alone: the work was interrupted.", "Restored b."], false]);
  expect([await session.undo(), project.tree]).toEqual([[["Restored a."], true], first]);
  await session.redo();
  expect(project.tree).toEqual(last);
});

test("a file that the user saves while being asked is left alone", async () => {
  using project = new Project({ a: "old\n" });
  const session = project.session();
  await session.turn((turn) => (turn.write("a", "new\n"), turn.command(() => project.save("b", ""))));
  const commands = () => (project.save("a", "mine\n"), false);
  expect([(await session.undo({ commands }))[0][0], project.read("a")]).toEqual([
    "Left a alone: it has changed just now.",
    "mine\n",
  ]);
});

test("after a kill, the edits that were heard of are undone, and all other changes are named", async () => {
  using project = new Project({ a: "old\n", b: "old\n", gone: "old\n" });
  const [first, session] = [project.tree, project.session()];
  const turn = await session.begin();
  turn.write("a", "new\n");
  await turn.kill();
  project.save("b", "new\n");
  fs.rmSync(project.at("gone"));
  await project.session("other").turn((other) => other.write("theirs", ""));

  const left = ["b", "gone"].map((path) => `Left ${path} alone: it changed during or after a turn that was killed.`);
  expect(await session.undo()).toEqual([["Restored a.", ...left], false]);
  expect([(await session.undo({ commands: true }))[1], project.tree]).toEqual([true, { ...first, theirs: "644 " }]);
});

test("an edit by another session is no part of a command that runs meanwhile", async () => {
  using project = new Project({ a: "old\n" });
  const [one, other] = [await project.session("one").begin(), await project.session("other").begin()];
  one.command(() => (project.save("built", ""), other.write("a", "new\n"), other.write("sub/b", "new\n")));
  expect([await other.end(), await one.end()]).toEqual([["a", "sub/b"], ["built"]]);
});

test("the model is told of an undo until a turn has completed, and of a redo only if it knew of the undo", async () => {
  using project = new Project();
  const session = project.session();
  const note = async () => (await session.history.beforeTurn(session.count))?.text;
  await session.turn((turn) => turn.write("a", "new\n"));
  await session.undo();
  await session.redo();
  expect(await note()).toBeUndefined();
  await session.undo();
  for (const text of [await note(), await note()]) expect(text).toMatch(/taken back.*\["a"\]/);
  await session.history.noteWasHeard();
  expect(await note()).toBeUndefined();
  await session.redo();
  expect(await note()).toMatch(/put back.*\["a"\]/);
});

test.each([".", "sub"])("git applies the whole session's diff from %s, without the user's changes", async (folder) => {
  const files = {
    text: "1\n2\n3\n4\n5\n6\n",
    latin: LATIN_1,
    "no end ü": "old",
    binary: BINARY,
    gone: "old\n",
    run: "",
  };
  using project = new Project(Object.fromEntries(Object.entries(files).map(([path, it]) => [join(folder, path), it])));
  project.commit();
  const clone = join(project.box.root, "clone");
  project.git("clone", ".", clone);
  project.workspace = project.at(folder).replace(/\/$/, "");
  const session = project.session();
  await session.turn((turn) => (turn.edit("text", "1", "one"), turn.edit("latin", "old", "new"), turn.delete("gone")));
  project.save("text", project.read("text").replace("3", "mine"));
  await session.turn((turn) => {
    turn.edit("text", "6", "six");
    turn.write("no end ü", "new");
    turn.write("new/empty", "");
    turn.shell("printf '\\0\\1' >> binary; chmod +x run; ln -s text link");
  });
  await session.turn((turn) => turn.write("undone", "new\n"));
  await session.undo();

  const { bytes } = await session.history.diff(session.count, { all: true, binary: true });
  runGit(join(clone, folder), project.box.env, ["apply"], bytes);
  project.save("text", project.read("text").replace("mine", "3"));
  expect(treeOf(join(clone, folder))).toEqual(project.tree);
});

test("a key in a file is restored, and never shown", async () => {
  using project = new Project({ ".env": "KEY=key_very_secret\n" });
  const session = project.session("s", { env: { ...project.box.env, CURSOR_API_KEY: "key_very_secret" } });
  await session.turn((turn) => turn.write(".env", "KEY=\n", { oldText: "KEY=[redacted]\n" }));
  expect((await session.history.diff(session.count)).bytes.toString()).toEndWith("-KEY=[redacted]\n+KEY=\n");
  await session.undo();
  expect(project.read(".env")).toBe("KEY=key_very_secret\n");
});

test("an edit that stays under a file's other hard link is named", async () => {
  using project = new Project({ a: "old\n", c: "old\n" });
  fs.linkSync(project.at("a"), project.at("b"));
  fs.linkSync(project.at("c"), project.at("d"));
  const session = project.session();
  await session.turn((turn) => turn.write("a", "new\n"));
  expect(await session.undo()).toEqual([["Restored a.", "Another hard link to a keeps the changed content."], false]);
  await session.turn((turn) => turn.shell("echo new > c"));
  expect([(await session.undo({ commands: true }))[1], project.read("d")]).toEqual([true, "old\n"]);
});

test("a redo does not name a file that was gone before the undo", async () => {
  using project = new Project();
  const session = project.session();
  await session.turn((turn) => (turn.write("a", "a\n"), turn.write("b", "b\n")));
  fs.rmSync(project.at("a"));
  await session.undo();
  expect(await session.redo()).toEqual([["Restored b."], true]);
});

test("the diff of a whole session says when it lacks a turn", async () => {
  using project = new Project();
  const session = project.session();
  const remarks = async (count) => (await session.history.diff(count, { all: true })).remarks;
  const lacking = ["Other files may have changed, which were not recorded."];
  expect(await remarks({ turns: 1, lastCouldWrite: true })).toEqual(lacking);

  await session.turn((turn) => turn.write("a", "a\n"));
  expect(await remarks(session.count)).toEqual([]);
  const [file] = new Bun.Glob("*/histories/*.json").scanSync({ cwd: project.stores, absolute: true });
  const ledger = await Ledger.load(file);
  for (let number = 2; number <= 101; number++) ledger.add({ number, steps: [], commands: [] });
  await ledger.save();
  expect(await remarks(session.count)).toEqual(["The session's oldest turns are no longer kept, and are left out."]);
});
