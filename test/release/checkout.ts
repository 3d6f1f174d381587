import { join } from "node:path";
import { ROOT } from "../../scripts/compile.ts";
import type { Env } from "../../src/core/folders.ts";
import { execute } from "../support/binary.ts";
import { searchPath } from "../support/search-path.ts";

/** Runs a program that has to succeed, and resolves to its output. */
export async function succeed(argv: string[], cwd: string, env: Env = process.env): Promise<string> {
  const { stdout, stderr, exitCode } = await execute(argv, { env, cwd });
  if (exitCode !== 0) throw new Error(`${argv.join(" ")} exited with ${exitCode}:\n${stdout}${stderr}`);
  return stdout;
}

/** Commits the working tree, edits included, to a new repository in `folder`. Resolves to a fresh clone of that. */
export async function freshClone(folder: string): Promise<string> {
  const env = { PATH: process.env.PATH, HOME: folder };
  const author = ["-c", "user.name=test", "-c", "user.email=test@localhost"];
  const git = (...args: string[]): Promise<string> => succeed(["git", ...author, ...args], folder, env);
  const snapshot = ["--git-dir=cursorx.git", `--work-tree=${ROOT}`];
  await git("init", "--bare", "cursorx.git");
  await git(...snapshot, "add", "--all");
  await git(...snapshot, "commit", "--message=Snapshot");
  await git("clone", "cursorx.git", "clone");
  return join(folder, "clone");
}

/** The PATH of a machine that has only these of Bun, Node and npm. */
export function pathWith(folder: string, ...tools: string[]): string {
  const located = tools.map((name): [string, string] => [name, Bun.which(name)!]);
  return searchPath(join(folder, ["path", ...tools].join("-")), Object.fromEntries(located));
}
