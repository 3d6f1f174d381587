import { expect, spyOn, test } from "bun:test";
import { mkdirSync, readdirSync, readFileSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pruneSessions, removeSessions } from "../../src/agent/session-removal.ts";
import { SessionStore } from "../../src/agent/session-store.ts";
import sessions from "../../src/commands/sessions.ts";
import { SnapshotStore } from "../../src/workspace/store.ts";
import { sandbox } from "../support/sandbox.ts";

/** Written out in full, because files like it are on users' disks. */
const VERSION_1 = {
  version: 1,
  cwd: "/project",
  updatedAt: "2026-01-02T03:04:05.006Z",
  model: "auto",
  mode: "agent",
  cursor: { backend: "acp", profile: "p", id: "i", seen: 1 },
  turns: [
    {
      prompt: [
        { type: "text", text: "Run\nthe tests" },
        { type: "image", mimeType: "image/png", data: "AA==" },
      ],
      reply: [
        { type: "tool", id: "t", name: "shell", title: "x", arguments: {}, status: "failed", result: "no" },
        { type: "text", text: "They fail." },
      ],
      outcome: "completed",
    },
  ],
};

const removed = (store, ...names) => Array.fromAsync(removeSessions(store, names));

function storeIn(box) {
  const folder = join(box.home, ".local/state/cursorx/sessions");
  mkdirSync(folder, { recursive: true });
  return { store: new SessionStore(box.env), folder };
}

test("reads a version 1 file, also as a Windows editor saves it", async () => {
  using box = sandbox();
  const { store, folder } = storeIn(box);
  writeFileSync(join(folder, "a.json"), `\ufeff${JSON.stringify(VERSION_1, null, 2).replaceAll("\n", "\r\n")}`);
  expect(await store.load("a")).toEqual(VERSION_1);
  expect(await Array.fromAsync(store.summaries(() => {}))).toMatchObject([
    { name: "a", turns: 1, title: "Run the tests" },
  ]);
});

test("gives every name a file of its own inside the folder", async () => {
  using box = sandbox();
  const { store, folder } = storeIn(box);
  const names = ["fix", "Fix", "fix.json", "feature/login", "../up", "100%", "%46ix", "設計 メモ", "🙂"];
  for (const name of names) await store.save(name, { ...VERSION_1, model: name });

  expect(new Set(readdirSync(folder).map((file) => file.toLowerCase())).size).toBe(names.length);
  expect((await store.names()).sort()).toEqual(names.toSorted());
  await removed(store, "fix");
  for (const name of names.slice(1)) expect((await store.load(name)).model).toBe(name);
});

test.each([" ", "two\nlines", "x".repeat(201)])("refuses the name %j", async (name) => {
  using box = sandbox();
  await expect(storeIn(box).store.load(name)).rejects.toMatchObject({ code: "usage" });
});

test.each([
  ["cut short", JSON.stringify(VERSION_1).slice(0, 50), /JSON/],
  ["empty", "", /JSON/],
  ["of the wrong shape", JSON.stringify({ ...VERSION_1, turns: [{}] }), /turns\.0\.prompt is missing or wrong/],
  ["from a later version", JSON.stringify({ version: 2 }), /format 2, which needs a newer cursorx/],
])("a file that is %s is named, left alone, and hides no other", async (_, content, cause) => {
  using box = sandbox();
  const { store, folder } = storeIn(box);
  await store.save("good", VERSION_1);
  writeFileSync(join(folder, "bad.json"), content);

  const damage = [];
  const listed = await Array.fromAsync(store.summaries((error) => damage.push(error.message)));

  expect(listed.map(({ name }) => name)).toEqual(["good"]);
  expect(damage).toEqual([expect.stringContaining(join(folder, "bad.json"))]);
  expect(damage[0]).toMatch(cause);
  expect(readFileSync(join(folder, "bad.json"), "utf8")).toBe(content);
  await removed(store, "bad");
  expect(readdirSync(folder)).toEqual(["good.json"]);
});

test("a state folder that cannot be used is not blamed on a session", async () => {
  using box = sandbox();
  const file = join(box.root, "file");
  writeFileSync(file, "");
  await expect(new SessionStore({ ...box.env, XDG_STATE_HOME: file }).load("a")).rejects.toMatchObject({
    hint: expect.stringContaining("is a folder"),
  });
});

test("a lock makes the next holder wait, can be given up on, and stops a removal", async () => {
  using box = sandbox();
  const { store } = storeIn(box);
  await store.save("a", VERSION_1);
  const first = await store.lock("a");

  const abort = new AbortController();
  await expect(store.lock("a", abort.signal, () => abort.abort())).rejects.toMatchObject({ name: "AbortError" });
  await expect(removed(store, "a")).rejects.toMatchObject({ code: "busy" });
  using _other = await store.lock("b");

  let waited = false;
  using _second = await store.lock("a", undefined, () => {
    waited = true;
    first[Symbol.dispose]();
  });
  expect(waited).toBe(true);
});

test("a removal takes the session's own files, and no other", async () => {
  using box = sandbox();
  const { store, folder } = storeIn(box);
  await store.save("release", VERSION_1);
  const others = ["Release copy.json", "release.json.bak", "release.json.old.tmp", "release.jsonl", "release.undo~"];
  for (const file of [...others, "release.undo", `release.json.${crypto.randomUUID()}.tmp`]) {
    writeFileSync(join(folder, file), "");
  }
  expect(await store.names()).toEqual(["release"]);
  await removed(store, "release");
  expect(readdirSync(folder).sort()).toEqual(others);
});

test("pruning clears up after a session that was killed before its first save, but not one that is starting", async () => {
  using box = sandbox();
  const { store, folder } = storeIn(box);
  writeFileSync(join(box.workspace, ".env"), "secret");
  const recording = await store.history("Killed", box.workspace).record({ turns: 0 });
  const histories = SnapshotStore.of(box.env, box.workspace).path("histories");
  const notes = readdirSync(histories);
  expect([recording.recorder.fault, await recording.end()]).toEqual([undefined, []]);
  for (const file of notes) writeFileSync(join(histories, file), "");
  writeFileSync(store.path("Killed", "lock"), "");
  using _starting = await store.hold("starting");

  await Array.fromAsync(pruneSessions(store, 0, { dryRun: false, onDamage() {} }));
  expect([readdirSync(folder), await SnapshotStore.all(box.env)]).toEqual([["starting.lock"], []]);
});

test("the list of sessions reads each transcript once", async () => {
  using box = sandbox();
  await storeIn(box).store.save("a", VERSION_1);
  using load = spyOn(SessionStore.prototype, "load");
  using write = spyOn(process.stdout, "write").mockImplementation((_, done) => (done(), true));
  await sessions.run({ flags: { json: true }, operands: [], env: box.env });
  expect(JSON.parse(write.mock.calls[0][0])).toMatchObject([{ name: "a", state: "completed", files: [] }]);
  expect(load.mock.calls).toEqual([["a"]]);
});

test.each([
  ["show", ["a"], {}],
  ["prune", [], { "older-than": "0", "dry-run": true }],
])("sessions %s fails if its output is lost", async (action, names, flags) => {
  using box = sandbox();
  await storeIn(box).store.save("a", { ...VERSION_1, updatedAt: "2020-01-01T00:00:00.000Z" });
  using _full = spyOn(process.stdout, "write").mockImplementation((_, done) => (done?.(new Error("Full")), true));
  await expect(sessions.run({ flags, operands: [action, ...names], env: box.env })).rejects.toThrow("Cannot write");
});

test("the last session is the one updated last, whatever the files' times and layout", async () => {
  using box = sandbox();
  const { store, folder } = storeIn(box);
  symlinkSync(box.workspace, join(box.root, "alias"));
  const at = (year, cwd = box.workspace) => ({ ...VERSION_1, cwd, updatedAt: `${year}-01-01T00:00:00.000Z` });
  writeFileSync(join(folder, "newest.json"), JSON.stringify(at(2025, join(box.root, "alias")), null, 2));
  utimesSync(join(folder, "newest.json"), 1, 1);
  await store.save("elsewhere", at(2026, box.home));
  await store.save("older", at(2024));
  await store.save("oldest", at(2023));

  expect(await store.last(box.workspace, () => {})).toBe("newest");
  const names = (await Array.fromAsync(store.summaries(() => {}))).map(({ name }) => name);
  expect(names).toEqual(["elsewhere", "newest", "older", "oldest"]);
});

test("pruning spares what is new, open, in a turn or damaged, and a dry run all", async () => {
  using box = sandbox();
  const { store, folder } = storeIn(box);
  for (const name of ["old", "open", "busy"]) await store.save(name, VERSION_1);
  await store.save("new", { ...VERSION_1, updatedAt: "2026-06-01T00:00:00.000Z" });
  writeFileSync(join(folder, "bad.json"), "{");
  using _open = await store.hold("open");
  using _busy = await store.lock("busy");
  const prune = async (dryRun) => {
    const found = await Array.fromAsync(pruneSessions(store, Date.parse("2026-02-01"), { dryRun, onDamage() {} }));
    return Object.fromEntries(found.map(({ name, inUse }) => [name, inUse]));
  };

  for (const dryRun of [true, false]) expect(await prune(dryRun)).toEqual({ old: false, open: true, busy: true });
  expect((await store.names()).sort()).toEqual(["bad", "busy", "new", "open"]);
  using _turn = await store.lockAtOnce("open");
});

test.each([
  ["a folder", (path) => mkdirSync(path), /unable to open/],
  ["filled with something else", (path) => writeFileSync(path, "x".repeat(200)), /not a database/],
])("a lock file that is %s is named, with the cause", async (_, spoil, cause) => {
  using box = sandbox();
  const { store, folder } = storeIn(box);
  spoil(join(folder, "a.lock"));
  const { message } = await store.lock("a").catch((error) => error);
  expect(message).toContain(join(folder, "a.lock"));
  expect(message).toMatch(cause);
});
