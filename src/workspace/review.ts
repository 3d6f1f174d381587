/** The project's own changes as a patch, for a review. Nothing is written to its repository, and none of its programs run. */
import { existsSync } from "node:fs";
import { cp, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { CursorxError } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import { askGit, projectGit, splitFields } from "./git.ts";
import { SPELLED_BYTE } from "./names.ts";
import { findRepositoryTop } from "./repository.ts";

export interface ProjectDiff {
  /** Empty if nothing has changed. Its paths, like those below, start at the folder. */
  patch: string;
  files: string[];
  /** The changed files that were left out. */
  denied: string[];
}

/** The changes in `folder` that are not committed, or all since the history left `base`. Untracked files are new ones. */
export async function diffProject(
  env: Env,
  folder: string,
  { base, isDenied }: { base?: string; isDenied?: (absolute: string) => boolean } = {},
): Promise<ProjectDiff> {
  if (!findRepositoryTop(folder)) throw new CursorxError("usage", `${folder} is in no git repository.`);
  const ask = askGit.bind(null, env, folder);
  const start = await findStart(ask, base);
  const places = await ask("rev-parse", "--git-path", "index", "--git-path", "objects");
  const [index, objects] = places.split("\n").map((path) => resolve(folder, path)) as [string, string];
  const filters = (await ask("config", "--name-only", "--get-regexp", "^filter\\.")).split("\n").filter(Boolean);
  const settings = [...filters.map((name) => `${name}=`), "core.splitIndex=false", "core.quotePath=false"];

  const scratch = await mkdtemp(join(tmpdir(), "cursorx-review-"));
  try {
    if (existsSync(index)) await cp(index, join(scratch, "index"), { preserveTimestamps: true });
    const variables = {
      GIT_INDEX_FILE: join(scratch, "index"),
      GIT_OBJECT_DIRECTORY: scratch,
      GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(objects),
    };
    const git = (...args: string[]): Promise<Buffer> =>
      projectGit(env, folder, [...settings.flatMap((each) => ["-c", each]), ...args], { variables, alsoFine: 1 });
    await git("add", "--intent-to-add", "--ignore-errors", "--no-all", ".");
    // A rename would show a denied file's lines under another name.
    const plain = ["--no-ext-diff", "--no-textconv", "--no-color", "--no-renames", "--ignore-submodules=dirty"];
    const diff = ["diff", ...plain, "--submodule=short", "--relative", "--src-prefix=a/", "--dst-prefix=b/", start];
    const changed = splitFields(await git(...diff, "--name-only", "-z", "--"));
    const { denied = [], files = [] } = Object.groupBy(changed, (path) =>
      isDenied?.(resolve(folder, path)) ? "denied" : "files",
    );
    const patch = await git(...diff, "--", ".", ...denied.map(exclude));
    return { patch: patch.toString(), files, denied };
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

/** A pathspec that leaves a file out. An argument must be text, so a wildcard stands for each byte that is not. */
function exclude(path: string): string {
  return `:(exclude,glob)${path.replace(/[\\*?[]/g, "\\$&").replace(SPELLED_BYTE, "?")}`;
}

async function findStart(ask: (...args: string[]) => Promise<string>, base: string | undefined): Promise<string> {
  const verify = (name: string): Promise<string> => ask("rev-parse", "--quiet", "--verify", `${name}^{commit}`);
  const head = await verify("HEAD");
  if (base === undefined) return head || ask("hash-object", "-t", "tree", "--stdin");
  const commit = /^[-^]|\0/.test(base) ? "" : await verify(base).catch(() => "");
  // For a range, git prints several lines.
  if (!/^[\da-f]+$/.test(commit)) throw new CursorxError("usage", `There is no revision ${JSON.stringify(base)}.`);
  return (head && (await ask("merge-base", commit, head))) || commit;
}
