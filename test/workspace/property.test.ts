/** Random sessions. */
import { expect, test } from "bun:test";
import * as fs from "node:fs";
import { dirname } from "node:path";
import * as fc from "fast-check";
import { Project } from "./project.ts";

const { CURSORX_PROPERTY_SEED = 21, CURSORX_PROPERTY_RUNS = 30 } = process.env;
const RUN = { seed: Number(CURSORX_PROPERTY_SEED), numRuns: Number(CURSORX_PROPERTY_RUNS) };
const FILES = {
  text: "one\ntwo\nthree\nfour\n",
  crlf: "\ufeffone\r\ntwo\r\n",
  latin: Buffer.from("café\none\ntwo", "latin1"),
  "sub/binary": Buffer.from([0, 255, 10, 1]),
  "sub/script": "one\n",
};

/** The last three let a file and a folder trade places. */
const path = fc.constantFrom(...Object.keys(FILES), "link", "new", "made/deep/new", "text/below", "new/below", "sub");
const actionOf = (...kinds) => fc.record({ kind: fc.constantFrom(...kinds), path, other: path, line: fc.nat(4) });
const CHANGES = ["append", "remove", "move", "chmod", "link", "scramble"];
const edit = actionOf("edit", "edit", "write", "write without a diff", "delete", "delete without a text");
const command = actionOf(...CHANGES).map((action) => ({ ...action, by: "command" }));
const save = actionOf(...CHANGES).map((action) => ({ ...action, by: "user" }));
const turnOf = (...actions) =>
  fc.record({
    actions: fc.array(fc.oneof(...actions), { minLength: 1, maxLength: 6 }),
    late: fc.boolean(),
    killed: fc.nat(3).map((n) => n === 0),
  });

function start(isRepository) {
  const project = new Project(FILES);
  fs.chmodSync(project.at("sub/script"), 0o750);
  fs.symlinkSync("text", project.at("link"));
  if (isRepository) project.commit();
  return project;
}

let serial = 0;

function stat(project, path) {
  return fs.lstatSync(project.at(path), { throwIfNoEntry: false });
}

/** Whether a file or a link stands where one of the path's folders should be. */
function isBlocked(project, path) {
  return (
    path.includes("/") && (isBlocked(project, dirname(path)) || stat(project, dirname(path))?.isDirectory() === false)
  );
}

function canMove(project, path, other) {
  if (isBlocked(project, other) || !stat(project, dirname(other)) || other.startsWith(`${path}/`)) return false;
  return !stat(project, other) || [path, other].every((each) => !stat(project, each).isDirectory());
}

function change(project, { kind, path, other }) {
  if (isBlocked(project, path)) return;
  const [file, stats] = [project.at(path), stat(project, path)];
  if (kind === "link" || kind === "remove") fs.rmSync(file, { force: true, recursive: true });
  if (kind === "link" && fs.existsSync(dirname(file))) fs.symlinkSync(`nowhere-${serial++}`, file);
  if (kind === "move" && stats && canMove(project, path, other)) fs.renameSync(file, project.at(other));
  if (stats && !stats.isFile()) return;
  if (kind === "append")
    project.save(path, Buffer.from(`${stats ? project.read(path) : ""}\nadded ${serial++}`, "latin1"));
  if (kind === "scramble") project.save(path, Buffer.from([0, 200, serial++ % 256]));
  if (kind === "chmod" && stats) fs.chmodSync(file, stats.mode ^ 0o110);
}

function act(project, turn, action) {
  const { by, kind, path, line } = action;
  if (by) return by === "user" ? change(project, action) : turn.command(() => change(project, action));
  if (isBlocked(project, path) || stat(project, path)?.isDirectory()) return;
  const stats = stat(project, path);
  if (kind.startsWith("delete")) return stats && turn.delete(path, { withText: kind === "delete" });
  if (stats?.isSymbolicLink()) return;
  if (kind !== "edit" || !stats) return turn.write(path, `written ${serial++}\n`, kind.endsWith("diff") ? null : {});
  const lines = project.read(path).split("\n");
  turn.edit(path, lines[line % lines.length].trim(), `edited ${serial++}`);
}

async function play(project, session, { actions, late, killed }) {
  const turn = await session.begin({ late });
  for (const action of actions) act(project, turn, action);
  await (killed ? turn.kill() : turn.end());
}

test("undoing everything after untouched turns gives the first tree, and redoing everything the last", async () => {
  const turns = fc.array(turnOf(edit, command), { minLength: 1, maxLength: 3 });
  const property = fc.asyncProperty(turns, fc.boolean(), fc.boolean(), async (turns, isRepository, editsFirst) => {
    serial = 0;
    using project = start(isRepository);
    const [first, session] = [project.tree, project.session()];
    for (const turn of turns) await play(project, session, turn);
    const last = project.tree;

    if (editsFirst) await session.undo();
    await session.undo({ commands: true });
    for (const _ of turns) await session.undo({ commands: true, earlier: true });
    expect(project.tree).toEqual(first);
    for (let count = turns.length + 2; count > 0; count--) await session.redo();
    expect(project.tree).toEqual(last);
  });
  await fc.assert(property, RUN);
}, 600_000);

test("whatever happened, undo says what is on disk, and redo brings back all that it replaced", async () => {
  const undo = fc.record({ undo: fc.record({ commands: fc.boolean(), earlier: fc.boolean() }), stays: fc.boolean() });
  const events = fc.array(fc.oneof(turnOf(edit, command, save), save, undo, undo, fc.constant({ redo: true })), {
    minLength: 4,
    maxLength: 10,
  });
  const property = fc.asyncProperty(events, fc.boolean(), async (events, isRepository) => {
    serial = 0;
    using project = start(isRepository);
    const session = project.session();
    for (const event of events) {
      if (event.actions) await play(project, session, event);
      else if (event.by) change(project, event);
      else if (event.redo) await session.redo();
      else {
        const before = project.tree;
        const { files, complete } = await session.history.undo(session.count, event.undo);
        const after = project.tree;
        const outcomes = new Map(files.map(({ path, outcome }) => [path, outcome]));
        for (const path of Object.keys({ ...before, ...after }).filter((name) => !name.endsWith("/"))) {
          const outcome = outcomes.get(path) ?? "left";
          if (outcome === "left") expect(after[path]).toBe(before[path]);
          else if (outcome === "removed") expect(path in after).toBe(false);
          else expect(path in after || `${path}/` in after).toBe(true);
        }
        if (files.some(({ outcome }) => outcome === "left")) expect(complete).toBe(false);
        if (event.stays || files.length === 0) continue;
        await session.redo();
        const withoutFolders = (tree) => Object.entries(tree).filter(([name]) => !name.endsWith("/"));
        expect(withoutFolders(project.tree).sort()).toEqual(withoutFolders(before).sort());
      }
    }
  });
  await fc.assert(property, RUN);
}, 600_000);
