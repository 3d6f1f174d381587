import { describe, expect, test } from "bun:test";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { openConversation } from "../../src/agent/open-conversation.ts";
import { applySession, diffSession, listChanges, undoSession } from "../../src/agent/session-changes.ts";
import { removeSessions } from "../../src/agent/session-removal.ts";
import { SessionStore } from "../../src/agent/session-store.ts";
import { textPart } from "../../src/core/content.ts";
import { isBeingWritten } from "../../src/workspace/history.ts";
import { cursorx } from "../support/binary.ts";
import { engineOn } from "../support/engine.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";
import { runGit, treeOf } from "../workspace/project.ts";

const HOOKS = { ".cursor/hooks.json": JSON.stringify({ version: 1, hooks: {} }) };

/** A committed project, and ways to work on it. */
function projectOn(cli, files = {}) {
  const store = new SessionStore(cli.env);
  const at = (path) => join(cli.workspace, path);
  const git = (...args) => runGit(cli.workspace, cli.env, args);
  const save = (more) => {
    for (const [path, content] of Object.entries(more)) {
      fs.mkdirSync(dirname(at(path)), { recursive: true });
      fs.writeFileSync(at(path), content);
    }
  };
  save({ a: "one\ntwo\n", ...files });
  git("init", "--initial-branch=main");
  git("config", "user.name", "test");
  git("config", "user.email", "test@localhost");
  git("add", ".");
  git("commit", "-m", "Start");
  const open = (name, { approve = "all", ...spec } = {}) => {
    const defaults = { model: "auto", mode: "agent", approve };
    const whole = { cwd: cli.workspace, policy: {}, save: true, replaying: false, defaults, asked: {}, worktree: true };
    return openConversation({ spec: { ...whole, ...spec }, engine: engineOn(cli), store }, name);
  };
  const turn = async (name, work, spec) => {
    await using conversation = await open(name, spec);
    const events = await Array.fromAsync(conversation.turn([textPart(work.join("\n"))]));
    const notices = events.flatMap(({ type, text }) => (type === "notice" ? text : [])).join("\n");
    return { workspace: conversation.workspace, events, notices, end: events.at(-1) };
  };
  const sessions = (...args) => cursorx(["sessions", ...args], { env: cli.env, cwd: cli.workspace });
  return { store, at, git, save, open, turn, sessions, read: (path) => fs.readFileSync(at(path), "utf8") };
}

describe.concurrent("a worktree", () => {
  test("starts from the project as it is, keeps later turns, and leaves the project's repository alone", async () => {
    await using cli = standIn();
    const project = projectOn(cli, { gone: "old\n", ".gitignore": "*.log\n" });
    project.save({ a: "uncommitted\n", "new/untracked": "new\n", "ignored.log": "" });
    fs.rmSync(project.at("gone"));
    fs.symlinkSync("a", project.at("link"));
    const [files, repository] = [treeOf(cli.workspace), treeOf(project.at(".git"))];

    const { workspace } = await project.turn("s", ["Look"]);
    const { "ignored.log": _, ...copied } = files;
    expect(treeOf(workspace)).toEqual(copied);
    const work =
      "git checkout -qb mine && git add -A && git commit -qm Work && echo x > a && git stash -q && git log main";
    const { events } = await project.turn("s", [`!shell ${work}`, "!write b new"], { worktree: false });

    expect(events.findLast(({ call }) => call?.kind === "shell").call.exitCode).toBe(0);
    expect([treeOf(cli.workspace), treeOf(project.at(".git"))]).toEqual([files, repository]);
    expect(fs.existsSync(join(workspace, "b"))).toBe(true);
  });

  test("is applied as one merge that undo takes back, commits included, and a second apply brings what is new", async () => {
    await using cli = standIn();
    const project = projectOn(cli, { gone: "old\n", ".gitignore": "*.log\n" });
    const { store } = project;
    const commands = "!shell rm gone; mkdir d; echo c > d/c; touch out.log; git add -A; git commit -qm Work";
    await project.turn("s", ["!edit a one 1", commands]);
    project.save({ a: "one\ntwo\nmine\n" });
    const [before, index] = [treeOf(cli.workspace), fs.readFileSync(project.at(".git/index"))];
    const changes = await listChanges(store, "s", { lines: true });
    expect(changes.applied).toBe(false);
    expect(changes.files.map((file) => Object.values(file).join(" ")).sort()).toEqual(["a 1 1", "d/c 1 0", "gone 0 1"]);
    expect((await diffSession(store, "s", { all: true })).bytes.toString()).toContain("+++ b/d/c");

    expect((await applySession(store, "s")).applied.sort()).toEqual(["a", "d/c", "gone"]);
    expect([project.read("a"), fs.readFileSync(project.at(".git/index"))]).toEqual(["1\ntwo\nmine\n", index]);
    expect((await listChanges(store, "s")).applied).toBe(true);
    expect((await diffSession(store, "s")).bytes.toString()).toContain("+++ b/a");
    expect([(await undoSession(store, "s")).complete, treeOf(cli.workspace)]).toEqual([true, before]);
    expect((await listChanges(store, "s")).applied).toBe(false);

    await applySession(store, "s");
    project.save({ a: "first\ntwo\nmine\n" });
    await project.turn("s", ["!edit a two 2", "!delete d/c"]);
    expect(cli.turns.at(-1).prompt).not.toContain("taken back");
    expect((await applySession(store, "s")).applied.sort()).toEqual(["a", "d/c"]);
    expect([project.read("a"), await applySession(store, "s")]).toEqual([
      "first\n2\nmine\n",
      { applied: [], conflicts: [] },
    ]);
  });

  test("that is applied at the same time as another is merged with it", async () => {
    await using cli = standIn();
    const project = projectOn(cli, { a: "one\n2\n3\n4\nfive\n" });
    await Promise.all([project.turn("s", ["!edit a one 1"]), project.turn("t", ["!edit a five 5"])]);

    const reports = await Promise.all(["s", "t"].map((name) => applySession(project.store, name)));
    expect(reports.flatMap(({ conflicts }) => conflicts)).toEqual([]);
    expect(project.read("a")).toBe("1\n2\n3\n4\n5\n");
  });

  test("that has taken back what was applied is listed as not applied", async () => {
    await using cli = standIn();
    const project = projectOn(cli);
    await project.turn("s", ["!edit a one 1"]);
    await applySession(project.store, "s");
    await project.turn("s", ["!edit a 1 one"]);
    expect((await project.sessions()).stdout).toContain("  not applied  ");
  });

  test("has what Cursor wrote in an ignored folder applied, and a folder that became a link", async () => {
    await using cli = standIn();
    const project = projectOn(cli, { "d/a": "d\n", "e/a": "e\n", ".gitignore": "out/\n" });
    const before = treeOf(cli.workspace);
    await project.turn("s", ["!write out/report mine", "!shell rm -r d; ln -s e d; touch out/log"]);

    expect((await applySession(project.store, "s")).applied.sort()).toEqual(["d", "d/a", "out/report"]);
    expect(["out/report", "d/a"].map(project.read)).toEqual(["mine\n", "e\n"]);
    expect([(await undoSession(project.store, "s")).complete, treeOf(cli.workspace)]).toEqual([true, before]);
  });

  test("with work that is only on a branch or in the stash names it, and is kept", async () => {
    await using cli = standIn();
    const project = projectOn(cli);
    project.git("branch", "old", project.git("commit-tree", "-m", "Unmerged", "HEAD^{tree}").trim());
    const branch = "git checkout -qb fix; echo 1 > a; git commit -qam Fix; git checkout -q main";
    await project.turn("s", [`!shell ${branch}; echo 2 > a; git stash -q`]);

    expect(await applySession(project.store, "s")).toMatchObject({ applied: [], setAside: ["fix", "stash"] });
    expect(await Array.fromAsync(removeSessions(project.store, ["s"]))).toMatchObject([{ unapplied: true }]);
  });

  test("with commits that were left behind or only tagged names them", async () => {
    await using cli = standIn();
    const project = projectOn(cli);
    const tagged = "echo 2 > a; git commit -qam Two; git tag v1; git reset -q --hard HEAD~";
    await project.turn("s", [`!shell echo 1 > a; git commit -qam One; git checkout -q main; ${tagged}`]);
    expect(await applySession(project.store, "s")).toMatchObject({ applied: [], setAside: ["cursorx-work", "v1"] });
  });

  test("takes no branch of the project for its own work, even once the project has dropped that", async () => {
    await using cli = standIn();
    const project = projectOn(cli);
    project.git("branch", "old", project.git("commit-tree", "-m", "Unmerged", "HEAD^{tree}").trim());
    await project.turn("s", ["Look"]);
    project.git("branch", "-D", "old");
    project.git("gc", "--prune=now");
    expect(await applySession(project.store, "s")).toEqual({ applied: [], conflicts: [] });
  });

  test("says which files an apply has removed", async () => {
    await using cli = standIn();
    const project = projectOn(cli);
    project.save({ untracked: "mine\n" });
    await project.turn("s", ["!shell git clean -qf"]);
    expect((await project.sessions("apply")).stdout).toBe("Removed untracked.\n");
  });

  test("is refused in a folder that git ignores, since the copy would lack it", async () => {
    await using cli = standIn();
    const project = projectOn(cli, { ".gitignore": "own/\nforced/\n", "own/deep/file": "", "forced/file": "" });
    project.git("add", "--force", "forced");
    for (const folder of ["own/deep", ".git"])
      await expect(project.open("s", { cwd: project.at(folder) })).rejects.toThrow("would lack");
    await using _tracked = await project.open("s", { cwd: project.at("forced") });
  });

  test.if(process.platform === "linux")("carries names that are not UTF-8 both ways, and no pipe", async () => {
    await using cli = standIn();
    const project = projectOn(cli);
    const latin1 = (path) => Buffer.from(project.at(path), "latin1");
    fs.writeFileSync(latin1("café"), "old\n");
    await project.turn("s", [String.raw`!shell cp caf* $(printf 'th\351'); mkfifo pipe`]);
    expect(await applySession(project.store, "s")).toEqual({ applied: ["th\ufffd{e9}"], conflicts: [] });
    expect(fs.readFileSync(latin1("thé"), "utf8")).toBe("old\n");
  });

  test("is not applied to where the project was before it moved", async () => {
    await using cli = standIn();
    const project = projectOn(cli);
    await project.turn("s", ["!write b new"]);
    fs.renameSync(cli.workspace, `${cli.workspace}-moved`);
    await expect(applySession(project.store, "s")).rejects.toThrow("no longer at");
    expect(fs.existsSync(cli.workspace)).toBe(false);
  });

  test("lacks the state folder, if that lies in the project", async () => {
    await using cli = standIn();
    cli.env.XDG_STATE_HOME = join(cli.workspace, "state");
    const { workspace } = await projectOn(cli).turn("s", ["Look"]);
    expect(Object.keys(treeOf(workspace))).toEqual(["a"]);
  });

  test("with a conflict changes nothing, and is removed only by force", async () => {
    await using cli = standIn();
    const project = projectOn(cli);
    const { workspace } = await project.turn("s", ["!edit a one 1", "!write b new"]);
    project.save({ a: "mine\ntwo\n" });
    const before = treeOf(cli.workspace);
    const stdout = "Cannot apply a: the project has changed it too.\nNothing was changed.\n";
    expect([await project.sessions("apply", "s"), treeOf(cli.workspace)]).toEqual([
      { stdout, stderr: "", exitCode: 1 },
      before,
    ]);

    expect(await project.sessions("rm", "s")).toMatchObject({ stderr: expect.stringContaining("Kept s"), exitCode: 1 });
    expect((await project.sessions("prune", "--older-than", "0")).stdout).toStartWith("Kept s");
    expect(fs.existsSync(workspace)).toBe(true);
    expect((await project.sessions("rm", "s", "--force")).exitCode).toBe(0);
    const state = join(cli.home, ".local/state/cursorx");
    expect(["worktrees", "snapshots"].flatMap((name) => fs.readdirSync(join(state, name)))).toEqual([]);
  });

  test("works from a subfolder, and goes with its session once it is applied", async () => {
    await using cli = standIn();
    const project = projectOn(cli, { "sub/b": "old\n" });
    const { workspace } = await project.turn("s", ["!write b new", "!shell echo top > ../a"], {
      cwd: project.at("sub"),
    });
    expect((await project.sessions("apply", "s")).exitCode).toBe(0);
    expect([project.read("sub/b"), project.read("a")]).toEqual(["new\n", "top\n"]);
    expect([(await project.sessions("rm", "s")).exitCode, fs.existsSync(workspace)]).toEqual([0, false]);
  });

  test("of an untrusted project lacks its hooks and its set-up, and needs no trust", async () => {
    await using cli = standIn();
    const project = projectOn(cli, { ...HOOKS, ".cursor/worktrees.json": '{"setup-worktree": ["touch ran"]}' });
    const { workspace, notices, end } = await project.turn("s", ["!write b new"], { approve: "ask" });
    expect([end.type, notices]).toEqual(["done", expect.stringMatching(/hooks are left out.*\n.*--trust/)]);
    expect(runGit(workspace, cli.env, ["status", "--short"])).toBe("?? b\n");
    expect([fs.readdirSync(join(workspace, ".cursor")), await applySession(project.store, "s")]).toEqual([
      ["worktrees.json"],
      { applied: ["b"], conflicts: [] },
    ]);
  });

  test.each([
    ["commands", { "setup-worktree": ["false"], "setup-worktree-unix": ['cp "$ROOT_WORKTREE_PATH/.env" copy'] }],
    ["a script", { "setup-worktree": "setup.sh", "setup-worktree-unix": null }],
  ])("of a trusted project is set up by %s, whose work is not applied", async (_, setup) => {
    await using cli = standIn();
    const scripts = {
      ".cursor/worktrees.json": JSON.stringify(setup),
      ".cursor/setup.sh": 'cp "$ROOT_WORKTREE_PATH/.env" copy',
    };
    const project = projectOn(cli, { ...HOOKS, ...scripts, ".gitignore": ".env\n", ".env": "secret" });
    const { workspace, end } = await project.turn("s", ["Look"], { approve: "ask", policy: { trust: true } });
    expect([end.type, fs.readFileSync(join(workspace, "copy"), "utf8")]).toEqual(["done", "secret"]);
    expect(await listChanges(project.store, "s")).toEqual({ files: [] });
  });

  test("whose set-up is a command in the place of a script's path says so", async () => {
    await using cli = standIn();
    const project = projectOn(cli, { ".cursor/worktrees.json": '{"setup-worktree": "npm ci"}' });
    expect((await project.turn("s", ["Look"])).end.error).toMatchObject({
      code: "settings",
      hint: expect.stringContaining('["npm ci"]'),
    });
  });

  test.each(['["npm ci"]', '{"setup_worktree": ["npm ci"]}'])(
    "whose set-up file is %s says what it lacks",
    async (text) => {
      await using cli = standIn();
      const { end } = await projectOn(cli, { ".cursor/worktrees.json": text }).turn("s", ["Look"]);
      expect(end.error?.message).toContain('it has no key "setup-worktree"');
    },
  );

  test("whose set-up fails spends no prompt, and is made again by the next turn", async () => {
    await using cli = standIn();
    const project = projectOn(cli, { ".cursor/worktrees.json": '{"setup-worktree": ["echo Broken >&2; exit 3"]}' });
    expect((await project.turn("s", ["Look"])).end.error.message).toMatch(/exited with 3.\nBroken/);
    fs.rmSync(project.at(".cursor/worktrees.json"));
    expect([(await project.turn("s", ["Look"])).end.type, cli.turns.length]).toEqual(["done", 1]);
  });

  test("has the project's deny rules, also ignored and absolute ones, which hold in both places", async () => {
    await using cli = standIn();
    const rules = JSON.stringify({ permissions: { deny: ["Read(one)"] } });
    const project = projectOn(cli, {
      ".gitignore": ".cursor/\n",
      ".cursor/cli.json": rules,
      one: "1",
      two: "2",
      "x.pem": "3",
    });
    const deny = [`Read(${project.at("two")})`, `Read(${cli.root}/**/*.pem)`];
    const reads = ["one", project.at("one"), "two", "x.pem", "a"].map((path) => `!read ${path}`);
    const { events } = await project.turn("s", reads, { policy: { deny } });
    const statuses = events.flatMap(({ call }) => (call && call.status !== "running" ? call.status : []));
    expect(statuses).toEqual(["rejected", "rejected", "rejected", "rejected", "completed"]);
  });

  test("of a read-only session that is not saved goes with it", async () => {
    await using cli = standIn();
    const { workspace, end } = await projectOn(cli).turn(undefined, ["!read a"], {
      save: false,
      policy: { readOnly: true },
    });
    expect([end.type, fs.existsSync(dirname(workspace))]).toEqual(["done", false]);
  });

  test("is refused where it cannot be had", async () => {
    await using cli = standIn();
    const project = projectOn(cli);
    await project.turn("plain", ["Look"], { worktree: false });
    await expect(project.open("plain")).rejects.toThrow("Only a new session");
    await expect(applySession(project.store, "plain")).rejects.toThrow("no worktree");
    await expect(project.open("s", { save: false })).rejects.toThrow("would be lost");
    fs.rmSync(project.at(".git"), { recursive: true });
    await expect(project.open("s")).rejects.toThrow("needs a git repository");
    project.git("init");
    await expect(project.open("s")).rejects.toThrow("needs a commit");
  });
});

test("a second writing turn in a folder is told of --worktree, and a reading one is not", async () => {
  await using cli = standIn();
  const project = projectOn(cli);
  const first = await project.open("first", { worktree: false });
  const running = Array.fromAsync(first.turn([textPart("!stall")]));
  await until(() => cli.turns.length === 1);
  expect(await isBeingWritten(cli.env, cli.workspace)).toBe(true);
  expect((await project.turn("second", ["Go"], { worktree: false })).notices).toContain("--worktree");
  expect((await project.turn("third", ["Go"], { worktree: false, policy: { readOnly: true } })).notices).toBe("");
  await Promise.all([first.close(), running]);
  expect(await isBeingWritten(cli.env, cli.workspace)).toBe(false);
});
