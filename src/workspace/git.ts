/** Finding and running git. */
import { devNull } from "node:os";
import { dirname, join } from "node:path";
import { CursorxError } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import { canRun, findProgram } from "../wire/programs.ts";
import { drain, spawn } from "../wire/runtime.ts";
import { decodeNames, encodeNames } from "./names.ts";

const NO_GIT_MESSAGE = "There is no git on the PATH, so nothing that Cursor changes can be undone.";
export const NO_GIT = new CursorxError("failed", NO_GIT_MESSAGE, { hint: "Install git." });

interface GitCall {
  cwd: string;
  env: Env;
  input?: string;
  /** An exit code that is an answer, as 1 is from a search that finds nothing. */
  alsoFine?: number;
}

const MAC_STUB = "/usr/bin/git";
const gitPaths = new WeakMap<Env, string>();

/** The path of a git that can run. Without the developer tools, macOS's own would only open a dialog. */
export async function findGit(env: Env, platform = process.platform): Promise<string | undefined> {
  const found = findProgram(platform === "win32" ? "git.exe" : "git", env, platform);
  if (platform !== "darwin" || found !== MAC_STUB) return found;
  const tools = await run(["/usr/bin/xcode-select", "--print-path"], { cwd: "/", env }).catch(() => undefined);
  if (tools && canRun(join(tools.toString().trim(), "usr/bin/git"))) return found;
  return findProgram("git", env, platform, (file) => file !== MAC_STUB && canRun(file));
}

export async function requireGit(env: Env): Promise<string> {
  const git = gitPaths.get(env) ?? (await findGit(env));
  if (!git) throw NO_GIT;
  gitPaths.set(env, git);
  return git;
}

/** The git that undo would use, if there is one. Rejects if it does not run. */
export async function describeGit(env: Env): Promise<{ path: string; version: string } | undefined> {
  const path = await findGit(env);
  if (!path) return undefined;
  const banner = await run([path, "--version"], { cwd: dirname(path), env });
  return { path, version: banner.toString().replace("git version", "").trim() };
}

/** Resolves to git's output. No hook or monitor program that a repository's settings name is started. */
export function runGit(git: string, args: string[], call: GitCall): Promise<Buffer> {
  const settings = [
    "core.fsmonitor=",
    `core.hooksPath=${devNull}`,
    "core.longpaths=true",
    "gc.auto=0",
    "maintenance.auto=false",
  ];
  return run([git, ...settings.flatMap((setting) => ["-c", setting]), ...args], call);
}

/** Runs git in one of the user's folders, with the user's settings. `variables` are added to its environment. */
export async function projectGit(
  env: Env,
  cwd: string,
  args: string[],
  { variables, ...call }: Pick<GitCall, "input" | "alsoFine"> & { variables?: Env } = {},
): Promise<Buffer> {
  // Under one of git's hooks, the environment names a repository and an index of its own.
  const own = Object.fromEntries(Object.entries(env).filter(([name]) => !/^GIT_(?!CONFIG_|EXEC_PATH)/i.test(name)));
  const quiet = { GIT_FLUSH: "0", GIT_NO_LAZY_FETCH: "1" };
  return runGit(await requireGit(env), args, { cwd, env: { ...own, ...quiet, ...variables }, ...call });
}

/** Runs git as `projectGit` does, for a short answer. That is empty if git finds nothing. */
export async function askGit(env: Env, cwd: string, ...args: string[]): Promise<string> {
  return (await projectGit(env, cwd, args, { alsoFine: 1 })).toString().trim();
}

/** The fields of an output that was asked for with `-z`. */
export function splitFields(output: Buffer): string[] {
  return decodeNames(output).split("\0").slice(0, -1);
}

async function run(argv: string[], { cwd, env, input, alsoFine }: GitCall): Promise<Buffer> {
  const child = await spawn({ argv, cwd, env, lifeline: false });
  if (input) child.write(encodeNames(input));
  child.endInput();
  const [output, errors, code] = await Promise.all([drain(child.stdout), drain(child.stderr), child.exited]);
  child.closeLifeline();
  if (code === 0 || code === alsoFine) return output;
  // Git may put warnings before the cause, and advice after it.
  const lines = errors.toString().trim().split("\n");
  const reason = lines.find((line) => /^(?:fatal|error): /.test(line)) ?? (lines.at(-1) || `exit code ${code}`);
  throw new Error(`git failed: ${reason}`);
}
