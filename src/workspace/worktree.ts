/**
 * A session's own copy of the project, and the merge of its changes back. It is a clone and no linked worktree of git's,
 * which would share the project's branches, stash and hooks with whatever the model runs.
 */
import { constants, existsSync } from "node:fs";
import { cp, mkdir, rm } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, relative, resolve } from "node:path";
import * as v from "valibot";
import { hexDigest } from "../core/digest.ts";
import { CursorxError } from "../core/errors.ts";
import { makePrivateFolder, readText, replaceFile } from "../core/files.ts";
import { type Env, foldersOf, isWithin, lineageOf, realDirectory } from "../core/folders.ts";
import {
  isFileChange,
  isFolder,
  isInGitFolder,
  isLink,
  isSame,
  isUnknown,
  statExactly,
  type Transition,
  workspacePath,
} from "./file-state.ts";
import { findGit, projectGit, splitFields } from "./git.ts";
import type { Ledger } from "./ledger.ts";
import { CHANGED_SINCE, WorkingTree } from "./moves.ts";
import type { RecordingPlace } from "./recorder.ts";
import type { ApplyReport } from "./report.ts";
import { findRepositoryTop, Repository } from "./repository.ts";
import { type SavedSnapshot, Snapshot } from "./snapshot.ts";

/** The top folders of a worktree, and of the repository that it is a copy of. */
export const WorktreeRef = v.object({ path: v.string(), repository: v.string() });
export type WorktreeRef = v.InferOutput<typeof WorktreeRef>;

/** The project's settings that a commit or a tool in the copy depends on. */
const KEPT_SETTINGS = "^(user\\.(name|email)|core\\.(autocrlf|eol|excludesfile))$";

/** Where a worktree of the folder's project will lie in `home`. Throws `usage` unless the folder is in a repository with a commit. */
export async function planWorktree(env: Env, home: string, folder: string): Promise<WorktreeRef> {
  if (!(await findGit(env))) throw new CursorxError("usage", "A worktree needs git on the PATH.");
  const repository = findRepositoryTop(folder);
  const hint = "Run `git init` and commit once, or leave out --worktree.";
  if (!repository)
    throw new CursorxError("usage", `A worktree needs a git repository, and ${folder} is in none.`, { hint });
  const head = await projectGit(env, repository, ["rev-parse", "--quiet", "--verify", "HEAD"], { alsoFine: 1 });
  if (head.length === 0)
    throw new CursorxError("usage", `A worktree needs a commit, and ${repository} has none.`, { hint });
  return { path: join(home, basename(repository) || "project"), repository };
}

/** By its real name, as every workspace is known, even before it exists. */
export function worktreesFolder(env: Env): string {
  const folder = join(foldersOf(env).state, "worktrees");
  const existing = lineageOf(folder).find((each) => realDirectory(each))!;
  return join(realDirectory(existing)!, relative(existing, folder));
}

/** The folder that holds a session's worktree, and nothing else. */
export function worktreeHome(env: Env, session: string): string {
  return join(worktreesFolder(env), hexDigest(session).slice(0, 12));
}

/** The worktree's counterpart of a path in the project. */
export function inWorktree({ path, repository }: WorktreeRef, projectPath: string): string {
  return join(path, relative(repository, projectPath));
}

/** Makes the worktree anew, with the project's commits, and its files as they are. */
export async function copyProject(env: Env, { path, repository }: WorktreeRef, signal?: AbortSignal): Promise<void> {
  const git = (...args: string[]): Promise<Buffer> => projectGit(env, path, args, { alsoFine: 1 });
  const ask = async (...args: string[]): Promise<string> =>
    (await projectGit(env, repository, args, { alsoFine: 1 })).toString().trim();
  await rm(path, { recursive: true, force: true });
  await makePrivateFolder(path);
  // A bare clone has the branches under their own names. Without its remote, nothing can be pushed into the project.
  await projectGit(env, path, [
    "-c",
    "clone.defaultRemoteName=origin",
    "clone",
    "--bare",
    "--template=",
    repository,
    ".git",
  ]);
  await git("config", "--file=.git/config", "core.bare", "false");
  await git("config", "--remove-section", "remote.origin");
  await git("update-ref", "--no-deref", "HEAD", await ask("rev-parse", "HEAD"));
  await git("fetch", "--quiet", "--no-tags", "--update-shallow", repository, "refs/remotes/*:refs/remotes/*");
  for (const setting of (await ask("config", "--local", "--get-regexp", KEPT_SETTINGS)).matchAll(/^(\S+) (.*)/gm)) {
    await git("config", setting[1]!, setting[2]!);
  }
  const excludes = resolve(repository, await ask("rev-parse", "--git-path", "info/exclude"));
  if (existsSync(excludes)) await cp(excludes, join(path, ".git/info/exclude"), { dereference: true });

  await copyFiles(env, repository, path, signal);
  await git("read-tree", "HEAD");
  // Snapshots borrow only from an index that knows the files' times.
  await git("update-index", "-q", "--refresh");
}

/** Takes files out of the worktree, and keeps git from missing them or bringing them back. */
export async function leaveOut(env: Env, { path }: WorktreeRef, files: string[]): Promise<void> {
  for (const file of files) {
    // A folder that is a link may lead out of the worktree.
    const entry = statExactly(file) ? file : dirname(file);
    await rm(entry, { recursive: true, force: true });
    const input = (await projectGit(env, path, ["--literal-pathspecs", "ls-files", "-z", "--", entry])).toString();
    await projectGit(env, path, ["update-index", "--skip-worktree", "-z", "--stdin"], { input });
  }
}

/** Copies what git tracks or would track, also in nested repositories. */
async function copyFiles(env: Env, from: string, to: string, signal?: AbortSignal): Promise<void> {
  const listing = await projectGit(env, from, ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
  // The state folder may lie in the project, and holds the other worktrees.
  const state = dirname(worktreesFolder(env));
  for (const name of new Set(splitFields(listing))) {
    signal?.throwIfAborted();
    const [source, target] = [resolve(from, name), resolve(to, name)];
    const stats = isWithin(state, source) ? undefined : statExactly(source);
    if (stats?.isDirectory()) await mkdir(target, { recursive: true });
    if (stats?.isDirectory() && existsSync(join(source, ".git"))) await copyFiles(env, source, target, signal);
    if (stats?.isFile() || stats?.isSymbolicLink()) {
      await cp(source, target, { verbatimSymlinks: true, mode: constants.COPYFILE_FICLONE });
    }
  }
}

/** How a worktree differs from its start, whoever changed it and whatever was committed there. The store is open. */
export class WorktreeChanges {
  constructor(
    private readonly place: RecordingPlace,
    readonly worktree: WorktreeRef,
  ) {}

  get hasStart(): boolean {
    return existsSync(this.#startFile);
  }

  async markStart(): Promise<void> {
    const snapshot = new Snapshot(this.place.store, this.worktree.path);
    await snapshot.take();
    await replaceFile(this.#startFile, JSON.stringify(snapshot.saved), 0o600);
  }

  /** The changes since the start, and those since each file was last applied. Paths start at the worktree's top. */
  async find(ledger: Ledger): Promise<{ all: Transition[]; unapplied: Transition[] }> {
    const { store, workspace } = this.place;
    const { path: top, repository } = this.worktree;
    const text = existsSync(top) ? await readText(this.#startFile) : undefined;
    if (text === undefined)
      throw new CursorxError("failed", `The worktree ${top}, or the record of its start, is gone.`);
    const found: Transition[] = [];
    const onSighting = ({ path, before, after }: Transition): void => void found.push({ path, before, after });
    const snapshot = new Snapshot(store, top, { onSighting });
    await snapshot.resume(JSON.parse(text) as SavedSnapshot);
    await store.adopt(found.flatMap(({ before, after }) => [before, after]));

    // What Cursor edits is part of the work, ignored or not. What a command leaves in an ignored file is not.
    const edits = Map.groupBy(
      ledger.ownTurns.flatMap(({ steps }) => steps.filter(({ during }) => !during)),
      ({ path }) => workspacePath(top, resolve(workspace, path)),
    );
    const ignored = await this.#findIgnored(found);
    const all = found.filter(({ path }) => edits.has(path) || !ignored.has(path));
    const tree = new WorkingTree(store, top);
    const known = new Set(found.map(({ path }) => path));
    for (const [path, [first]] of edits) {
      if (known.has(path) || isAbsolute(path) || isInGitFolder(path) || !isUnknown(snapshot.stateAt(path))) continue;
      // The set-up may have made a file that the project lacks.
      const before = existsSync(join(repository, path)) ? first!.before : null;
      const after = tree.read(path);
      if (!isSame(first!.before, after) && !isSame(before, after)) all.push({ path, before, after });
    }

    const unapplied = new Map(all.map((change) => [change.path, change]));
    for (const turn of ledger.turns) {
      const standing = new Set(ledger.standing(turn));
      for (const { path, after } of turn.applies?.filter((_, place) => standing.has(turn.steps[place]!)) ?? []) {
        const current = unapplied.get(path) ?? { after: tree.read(path) };
        unapplied.set(path, { path, before: after, after: current.after });
      }
    }
    return { all, unapplied: [...unapplied.values()].filter(({ before, after }) => !isSame(before, after)) };
  }

  /** The worktree's branches, and its stash, whose commits are neither checked out there nor known to the project. */
  async findSetAside(): Promise<string[]> {
    const [{ env }, { path, repository }] = [this.place.store, this.worktree];
    const query = ["for-each-ref", "--no-merged=HEAD", "--format=%(objectname) %(refname:short)"];
    // A command may have removed the worktree's repository, and its branches with it.
    const refs = await projectGit(env, path, ["--git-dir=.git", ...query, "refs/heads", "refs/stash"]).catch(() => "");
    const tips = [...refs.toString().matchAll(/^(\S+) (.+)$/gm)];
    if (tips.length === 0) return [];
    const input = tips.map(([, id]) => `${id}\n`).join("");
    const inProject = (await projectGit(env, repository, ["cat-file", "--batch-check"], { input })).toString();
    return tips.flatMap(([, id, name]) => (inProject.includes(`${id} missing`) ? name! : []));
  }

  /** Merges what is new into the project, all of it or none. The ledger keeps that as a turn, which undo can take back. */
  async apply(ledger: Ledger, number: number): Promise<ApplyReport> {
    const tree = new WorkingTree(this.place.store, this.place.workspace);
    const planned: (Transition & { change: Transition })[] = [];
    const conflicts: ApplyReport["conflicts"] = [];
    for (const change of (await this.find(ledger)).unapplied) {
      const path = resolve(this.worktree.repository, change.path);
      const before = tree.read(path);
      // To make a change is to take back its reverse.
      const after = await tree.rewind(before, [{ path, before: change.after, after: change.before }]);
      if (typeof after !== "string") planned.push({ path, before, after, change });
      else
        conflicts.push({
          path: change.path,
          reason: after === CHANGED_SINCE ? "the project has changed it too" : after,
        });
    }
    const moves = tree.withoutFullFolders(planned);
    for (const { change } of new Set(planned).difference(new Set(moves))) {
      if (change.after) conflicts.push({ path: change.path, reason: "it is a folder that holds other files" });
    }
    if (conflicts.length > 0 || moves.length === 0) return { applied: [], conflicts };

    // After a kill in between, this can be undone, and counts as not applied.
    const turn = { number, steps: moves.map(({ change: _change, ...step }) => step), commands: [], applies: [] };
    ledger.add(turn);
    await ledger.save();
    const faults = await tree.apply(moves);
    if (faults.size === 0) Object.assign(turn, { applies: moves.map(({ change }) => change) });
    else {
      const made = moves.filter(({ path }) => !faults.has(path));
      const stuck = await tree.apply(made.map(({ path, before, after }) => ({ path, before: after, after: before })));
      if (stuck.size > 0)
        throw new CursorxError("failed", "Only a part could be applied.", { hint: "Apply again, or undo." });
      ledger.turns.pop();
    }
    await ledger.save();
    const failed = moves.flatMap(({ path, change }) =>
      faults.has(path) ? { path: change.path, reason: faults.get(path)! } : [],
    );
    const files = moves.filter(({ change }) => isFileChange(change)).map(({ change }) => change.path);
    return { applied: failed.length > 0 ? [] : files, conflicts: failed };
  }

  /** Those of the changed paths that git ignores and does not track. */
  async #findIgnored(changes: Transition[]): Promise<Set<string>> {
    const repository = new Repository(this.place.store, this.worktree.path, "");
    // Git refuses a question about a path in a folder that has become a link.
    const links = changes.filter(({ before, after }) => isFolder(before) && isLink(after));
    const asked = changes.filter(({ path }) => !links.some((link) => path.startsWith(`${link.path}/`)));
    const ignored = await repository.ignored(asked.map(({ path }) => path));
    for (const { path } of ignored.size > 0 ? await repository.tracked() : []) ignored.delete(path);
    return ignored;
  }

  get #startFile(): string {
    return this.place.store.path("histories", `${this.place.name}.base`);
  }
}
