import { expect, spyOn, test } from "bun:test";
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { inflateSync } from "node:zlib";
import { projectGit } from "../../src/workspace/git.ts";
import { UndoHistory } from "../../src/workspace/history.ts";
import { Snapshot } from "../../src/workspace/snapshot.ts";
import { SnapshotStore } from "../../src/workspace/store.ts";
import { until } from "../support/waiting.ts";
import { Project, runGit } from "./project.ts";

/** The content of every blob in the stores. */
const kept = (project) =>
  [...new Bun.Glob("*/objects/*/*").scanSync({ cwd: project.stores, absolute: true })]
    .map((file) => inflateSync(fs.readFileSync(file)).toString().split("\0")[1])
    .sort();

const stamps = (folder) =>
  fs.readdirSync(folder, { recursive: true }).map((name) => [name, fs.lstatSync(join(folder, name)).ctimeMs]);

test("a repository is borrowed and never written, and losing it breaks no undo", async () => {
  using project = new Project({ a: "a\n", "sub/b": "b\n", untouched: "untouched\n" });
  fs.chmodSync(project.at("a"), 0o770);
  project.commit();
  const [first, git, session] = [project.tree, stamps(project.at(".git")), project.session()];
  await session.turn((turn) => (turn.write("a", "new\n"), turn.shell("rm -r sub")));
  await session.history.diff(session.count);
  expect(stamps(project.at(".git"))).toEqual(git);
  expect(kept(project)).not.toContain("untouched\n");

  fs.rmSync(project.at(".git"), { recursive: true });
  expect([(await session.undo({ commands: true }))[1], project.tree]).toEqual([true, first]);
});

test.each(["--index-version=2", "--index-version=4", "--split-index", "--skip-worktree other"])(
  "an index that is made with %s lends its files to a subfolder",
  async (flags) => {
    const names = ["a", `${"long-".repeat(40)}/b`, "m/ü", "z"];
    using project = new Project({ other: "", ...Object.fromEntries(names.map((name) => [`sub/${name}`, name])) });
    project.commit();
    project.git("update-index", ...flags.split(" "));
    project.workspace = project.at("sub");
    const [first, session] = [project.tree, project.session()];
    await session.turn((turn) => {
      expect(kept(project)).toEqual([]);
      turn.shell("rm -r *");
    });
    expect([(await session.undo({ commands: true }))[1], project.tree]).toEqual([true, first]);
  },
);

test("files are copied once a command has removed the repository that lent them", async () => {
  using project = new Project({ a: "a\n" });
  project.commit();
  const session = project.session();
  await session.turn(async (turn) => {
    turn.shell("rm -r .git");
    await until(() => kept(project).includes("a\n"));
    turn.shell("rm a; mkdir new");
  });
  expect(await session.undo({ commands: true })).toEqual([["Removed new/.", "Restored a."], true]);
});

test("a nested repository's files come back, although its objects were removed with them", async () => {
  using project = new Project({ "nested/a": "a\n" });
  project.commit("nested");
  const [first, session] = [project.tree, project.session()];
  await session.turn((turn) => turn.shell("rm -rf nested"));
  expect([(await session.undo({ commands: true }))[1], project.tree]).toEqual([true, first]);
});

test("a file that git holds in another encoding, and at the same size, comes back with its own bytes", async () => {
  using project = new Project({ ".gitattributes": "a working-tree-encoding=UTF-16LE\n" });
  project.save("a", Buffer.from("你\n", "utf16le"));
  project.commit();
  const [first, session] = [project.tree, project.session()];
  await session.turn((turn) => turn.shell("rm a"));
  expect([(await session.undo({ commands: true }))[1], project.tree]).toEqual([true, first]);
});

test.if(process.platform === "linux")("names that are not UTF-8 are shown, undone and redone exactly", async () => {
  using project = new Project({ ".gitignore": "*.tmp\n", "real\ufffd": "1\n", "real\ufffd{e9}": "2\n" });
  const shell = (script) => execFileSync("sh", ["-c", script], { cwd: project.workspace, encoding: "latin1" });
  const names = String.raw`e=$(printf '\351'); f=$(printf '\352');`;
  const tree = () => shell("find . -name .git -prune -o -print -type f -exec cat {} ';' | LC_ALL=C sort");
  shell(`${names} echo old > caf$e; echo gone > caf$f; mkdir d$e; echo kept > d$e/a; git init -q d$e/nested`);
  project.git("init");
  project.git("add", "caf*");
  const [first, session] = [tree(), project.session()];
  const work = "echo new > caf$e; rm caf$f real*; mv d$e/a d$e/b; mkdir n$f d$e/nested/n x$e.tmp; ln -s a n$f/$e";
  await session.turn((turn) => turn.shell(`${names} ${work}; rmdir x$e.tmp`));
  const changed = tree();

  const { bytes } = await session.history.diff(session.count, { all: true });
  runGit(project.workspace, project.box.env, ["apply", "--check", "--reverse"], bytes);
  expect(await session.undo()).toEqual([expect.arrayContaining([expect.stringContaining("Left n\ufffd{ea}/")]), false]);
  expect([(await session.undo({ commands: true }))[1], tree()]).toEqual([true, first]);
  while ((await session.redo())[0][0] !== "There is nothing to redo.");
  expect(tree()).toBe(changed);
});

test("a file that a command moved in from where no snapshot reaches is named, and not removed", async () => {
  using project = new Project({ ".gitignore": "out/\n", "out/a": "a", "out/sub/b": "b", known: "k", "out/c": "c" });
  fs.writeFileSync(join(project.box.root, "download"), "d");
  // A file's age is known only to a tick of its clock.
  await Bun.sleep(30);
  const session = project.session();
  const moves = `mv out/a out/sub ${project.box.root}/download .; mv known renamed; echo more >> renamed`;
  await session.turn((turn) => turn.shell(`${moves}; cp -p out/c copy; ln out/c link`));

  const [lines, complete] = await session.undo({ commands: true });
  const left = (path) => `Left ${path} alone: it was moved here from a place that undo does not cover.`;
  const undone = ["Removed copy.", "Removed link.", "Removed renamed.", "Restored known."];
  expect([lines.sort(), complete]).toEqual([[...["a", "download", "sub/b"].map(left), ...undone], false]);
  expect(["a", "download", "sub/b"].map((path) => project.read(path))).toEqual(["a", "d", "b"]);
});

test("a file that was moved in unseen, as a turn was killed, is not removed either", async () => {
  using project = new Project({ ".gitignore": "out/\n", "out/a": "a", known: "k" });
  await Bun.sleep(30);
  const session = project.session();
  await (await session.begin()).kill();
  fs.renameSync(project.at("out/a"), project.at("a"));
  fs.renameSync(project.at("known"), project.at("renamed"));
  for (const path of ["new", "renamed"]) project.save(path, "n");
  expect((await session.undo({ commands: true }))[1]).toBe(false);
  expect(Object.keys(project.tree).sort()).toEqual([".gitignore", "a", "known", "out/"]);
});

test("a repository that a command made is named, since its folder stays", async () => {
  using project = new Project();
  const session = project.session();
  await session.turn((turn) => turn.shell("git init -q app; echo a > app/a"));
  const [lines, complete] = await session.undo({ commands: true });
  expect([lines.sort(), complete]).toEqual([["Left app/ alone: it holds a git repository.", "Removed app/a."], false]);
});

test("copies that a power cut has left empty are made again", async () => {
  using project = new Project({ a: "old\n" });
  const session = project.session();
  // A file that has only just been written is never taken for unchanged.
  await Bun.sleep(30);
  await session.history.warmUp();
  for (const file of new Bun.Glob("*/objects/*/*").scanSync({ cwd: project.stores, absolute: true }))
    fs.truncateSync(file);
  await session.turn((turn) => turn.shell("rm a"));
  expect([await session.undo({ commands: true }), project.read("a")]).toEqual([[["Restored a."], true], "old\n"]);
});

test("versions that no turn needs do not pile up, and the present files are not copied again", async () => {
  using project = new Project({ a: "old\n", log: "first", still: "still\n" });
  const session = project.session();
  // A file that has only just been written is never taken for unchanged.
  await Bun.sleep(30);
  await session.turn((turn) => turn.write("a", "new\n"));
  project.save("log", "second");
  fs.writeFileSync(SnapshotStore.of(project.box.env, project.workspace).path("growth"), String(2 ** 30));
  await session.turn(() => {});
  expect(kept(project)).not.toContain("first");
  expect(kept(project)).toContain("still\n");
  expect(await session.undo({ earlier: true })).toEqual([["Restored a."], true]);
});

test("no filter, hook or monitor runs, and files that git converts come back with their own bytes", async () => {
  using project = new Project({ ".gitattributes": "crlf text\nlower filter=up\n", crlf: "a\r\nb\n", lower: "abc\n" });
  const [ran, program] = [join(project.box.root, "ran"), join(project.box.home, "post-index-change")];
  project.git("config", "--global", "filter.up.clean", "tr a-z A-Z");
  project.commit();
  fs.writeFileSync(program, `#!/bin/sh\ntouch ${ran}\n`, { mode: 0o755 });
  for (const setting of ["filter.up.clean", "filter.up.smudge", "core.fsmonitor", "diff.external"]) {
    project.git("config", "--global", setting, program);
  }
  project.git("config", "--global", "core.hooksPath", project.box.home);

  const [first, session] = [project.tree, project.session()];
  await session.turn((turn) => turn.shell("rm crlf lower"));
  await session.history.diff(session.count);
  await session.undo({ commands: true });
  expect([project.tree, fs.existsSync(ran)]).toEqual([first, false]);
});

test.each([true, false])(
  "small ignored files and nested repositories are held (in a repository: %p)",
  async (isOne) => {
    const large = Buffer.alloc(2 ** 20 + 1);
    const files = { ".env": "1", "large.log": large, "build/out": "2", "nested/a": "3", "only/.env": "4", large };
    using project = new Project({ ".gitignore": ".env\n*.log\nbuild/\n", ...files });
    project.commit("nested");
    if (isOne) project.commit();
    const changed = await project.session().turn((turn) => turn.shell(`rm ${Object.keys(files).join(" ")}`));
    expect(changed.sort()).toEqual([".env", "large", "nested/a", "only/.env"]);
  },
);

test("a tracked file in an ignored folder is held, and a change of the rules makes no old file new", async () => {
  using project = new Project({ "build/tracked": "old\n" });
  project.commit();
  project.save(".gitignore", "build/\n");
  project.save("build/ignored", "old\n");
  const changed = await project.session().turn((turn) => turn.shell("rm .gitignore build/tracked"));
  expect(changed.sort()).toEqual([".gitignore", "build/tracked"]);
});

test.each([
  [{ files: 2 }, "has over 2 files"],
  [{ filesToCopy: 2 }, "has over 2 files that git does not hold"],
  [{ megabytesToCopy: 0 }, "has over 0 MB that git does not hold"],
])("past the limit %j only Cursor's edits are kept, and undo says so", async (limits, message) => {
  using project = new Project({ a: "old\n", b: "other\n", c: "other\n" });
  const session = project.session("s", { limits });
  await session.turn((turn) => {
    expect(turn.recording.recorder.fault.message).toBe(`This workspace ${message}.`);
    turn.write("a", "new\n");
    turn.shell("rm b");
  });
  expect(await session.undo()).toEqual([["Restored a.", expect.stringContaining("not recorded")], false]);
  expect(kept(project)).toEqual(["new\n", "old\n"]);
});

test("a session's bytes go with it, once no turn has the store open, and another's stay", async () => {
  using project = new Project({ a: "a\n", b: "b\n", untouched: "untouched\n" });
  const [one, other] = [project.session("one"), project.session("other")];
  await one.turn((turn) => turn.write("a", "one's\n"));
  const running = await other.begin();
  await UndoHistory.remove(project.box.env, "one");
  await UndoHistory.sweep(project.box.env);
  running.delete("b", { withText: false });
  await running.end();
  expect([kept(project), await other.undo()]).toEqual([["b\n"], [["Restored b."], true]]);

  await UndoHistory.remove(project.box.env, "other");
  await UndoHistory.sweep(project.box.env);
  expect(fs.readdirSync(project.stores)).toEqual([]);
});

test("an unsaved history outlasts another's sweep, and leaves nothing", async () => {
  using project = new Project({ a: "old\n" });
  const session = project.session("", { session: undefined });
  await session.turn((turn) => turn.write("a", "new\n"));
  await UndoHistory.sweep(project.box.env);
  expect(await session.undo()).toEqual([["Restored a."], true]);
  await session.history.discard();
  expect(fs.readdirSync(project.stores)).toEqual([]);
});

test("what a kill has left of an unsaved history goes with the next turn, in whichever project", async () => {
  using project = new Project({ a: "secret\n" });
  const session = project.session("", { session: undefined });
  await session.turn((turn) => turn.write("a", "new\n"));
  // A copy is locked by no process.
  fs.cpSync(SnapshotStore.of(project.box.env, project.workspace).folder, join(project.stores, "0".repeat(16)), {
    recursive: true,
  });
  await session.history.discard();

  await project.session().turn(() => {});
  expect(kept(project)).toEqual(["new\n"]);
});

test("a snapshot that would fill the disk is not taken", async () => {
  using project = new Project({ a: "old\n", large: Buffer.alloc(9000) });
  using _nearlyFull = spyOn(fs, "statfsSync").mockReturnValue({ blocks: 99, bavail: 3, bsize: 4096 });
  await project.session().turn((turn) => {
    expect(turn.recording.recorder.fault.message).toContain("too little room");
    turn.write("a", "new\n");
  });
  expect(kept(project)).toEqual(["new\n", "old\n"]);
});

test("a file that came with a moved folder is dated by the move, and not by its last save", async () => {
  using project = new Project({ "folder/deep/a": "old\n" });
  const [store, sightings] = [SnapshotStore.of(project.box.env, project.workspace), []];
  await using _open = await store.open();
  const snapshot = new Snapshot(store, project.workspace, { onSighting: (sighting) => sightings.push(sighting) });
  await snapshot.take();
  project.save("folder/deep/a", "saved\n");
  await Bun.sleep(50);
  fs.renameSync(project.at("folder"), project.at("moved"));
  await snapshot.scan();
  const movedAt = Math.floor(fs.statSync(project.at("moved")).ctimeMs);
  expect(sightings.find(({ path }) => path === "moved/deep/a").to).toBeGreaterThanOrEqual(movedAt);
});

test("a failure of git is told by its cause, and not by the advice that follows", async () => {
  using project = new Project({ a: "a\n" });
  project.commit();
  const fetching = projectGit(project.box.env, project.workspace, ["fetch", project.at("gone")]);
  await expect(fetching).rejects.toThrow("does not appear to be a git repository");
});
