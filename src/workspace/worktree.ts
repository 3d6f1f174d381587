/**
 * Makes a session's own copy of the project. It is a clone, since one of git's linked worktrees
 * would share the project's branches, stash and hooks with whatever the model runs.
 */
import { constants, existsSync } from "node:fs";
import { chmod, copyFile, cp, mkdir, readlink, rm, symlink, writeFile } from "node:fs/promises";
import { basename, dirname, join, relative, resolve } from "node:path";
import * as v from "valibot";
import { hexDigest } from "../core/digest.ts";
import { CursorxError } from "../core/errors.ts";
import { makePrivateFolder, readText } from "../core/files.ts";
import { type Env, foldersOf, isWithin, listAncestry, realDirectory } from "../core/folders.ts";
import { isInGitFolder, statExactly } from "./file-state.ts";
import { askGit, findGit, projectGit, splitFields } from "./git.ts";
import { encodeNames } from "./names.ts";
import { findRepositoryTop } from "./repository.ts";
import { listNames } from "./walker.ts";

/** The top folders of a worktree, and of the repository that it is a copy of. */
export const WorktreeRef = v.object({ path: v.string(), repository: v.string() });
export type WorktreeRef = v.InferOutput<typeof WorktreeRef>;

/** The project's settings that a commit or a tool in the copy depends on. */
const KEPT_SETTINGS = "^(user\\.(name|email)|core\\.(autocrlf|eol|excludesfile))$";
/** The copy starts on a branch of its own, so that commits which the model leaves behind still have a name. */
const BRANCH = "refs/heads/cursorx-work";
/** This file lists the commits that the copy started with, as git's `^ID`, to tell them from the model's. */
const FIRST_COMMITS = ".git/cursorx-start";

/** Where a worktree of the folder's project will lie in `home`. Throws `usage` if the folder cannot have one. */
export async function planWorktree(env: Env, home: string, folder: string): Promise<WorktreeRef> {
  if (!(await findGit(env))) throw new CursorxError("usage", "A worktree needs git on the PATH.");
  const repository = findRepositoryTop(folder);
  const hint = "Run `git init` and commit once, or leave out --worktree.";
  if (!repository)
    throw new CursorxError("usage", `A worktree needs a git repository, and ${folder} is in none.`, { hint });
  if (!(await askGit(env, repository, "rev-parse", "--quiet", "--verify", "HEAD")))
    throw new CursorxError("usage", `A worktree needs a commit, and ${repository} has none.`, { hint });
  const inside = `./${relative(repository, folder)}`;
  if ((folder !== repository && (await askGit(env, repository, "check-ignore", inside))) || isInGitFolder(inside))
    throw new CursorxError("usage", `A worktree would lack ${folder}, which ${repository} ignores.`, { hint });
  return { path: join(home, basename(repository) || "project"), repository };
}

/** The folder of all worktrees. Workspaces are known by their real paths, so links are resolved even before it exists. */
export function worktreesFolder(env: Env): string {
  const folder = join(foldersOf(env).state, "worktrees");
  const existing = listAncestry(folder).find((each) => realDirectory(each))!;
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
  const ask = askGit.bind(null, env, repository);
  await removeTree(path);
  await makePrivateFolder(path);
  // A bare clone has the branches under their own names. Without its remote, nothing can be pushed into the project.
  const clone = ["-c", "clone.defaultRemoteName=origin", "clone", "--bare", "--template=", repository, ".git"];
  await projectGit(env, path, clone);
  await git("config", "--file=.git/config", "core.bare", "false");
  await git("config", "--remove-section", "remote.origin");
  await git("update-ref", BRANCH, await ask("rev-parse", "HEAD"));
  await git("symbolic-ref", "HEAD", BRANCH);
  await git("fetch", "--quiet", "--no-tags", "--update-shallow", repository, "refs/remotes/*:refs/remotes/*");
  await writeFile(join(path, FIRST_COMMITS), await git("rev-parse", "--not", "--all"));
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

/** Names the worktree's branches, tags and stash whose commits were made there and are not checked out. */
export async function findSetAside(env: Env, { path }: WorktreeRef): Promise<string[]> {
  const log = ["--git-dir=.git", "log", "--no-show-signature", "--ignore-missing", "--format=%S", "--stdin"];
  const refs = ["--branches", "--tags", "refs/stash", "--not", "HEAD", "--remotes", "--"];
  const input = await readText(join(path, FIRST_COMMITS));
  // A command may have removed the worktree's repository, and its branches with it.
  const names = await projectGit(env, path, [...log, ...refs], { input }).catch(() => "");
  return [...new Set(names.toString().match(/.+/g))].map((name) => name.replace(/^refs\//, "")).sort();
}

/** Removes a folder with all that it holds. Some tools, such as Go's, leave folders that are read-only. */
export async function removeTree(folder: string): Promise<void> {
  const remove = (): Promise<void> => rm(folder, { recursive: true, force: true });
  await remove().catch(() => openFolders(folder).then(remove));
}

async function openFolders(path: string): Promise<void> {
  if (!statExactly(path)?.isDirectory()) return;
  await chmod(encodeNames(path), 0o700);
  for (const name of await listNames(path)) await openFolders(join(path, name));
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
    const source = resolve(from, name);
    const target = resolve(to, name);
    const stats = isWithin(state, source) ? undefined : statExactly(source);
    if (!stats) continue;
    await mkdir(encodeNames(stats.isDirectory() ? target : dirname(target)), { recursive: true });
    if (stats.isFile()) await copyFile(encodeNames(source), encodeNames(target), constants.COPYFILE_FICLONE);
    else if (stats.isSymbolicLink()) await symlink(await readlink(encodeNames(source), "buffer"), encodeNames(target));
    else if (existsSync(join(source, ".git"))) await copyFiles(env, source, target, signal);
  }
}
