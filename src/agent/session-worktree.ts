/** Lets Cursor work in a session's worktree as it would in the project, with the same set-up, deny rules and trust. */
import { addAbortListener } from "node:events";
import { existsSync, statSync } from "node:fs";
import { mkdir, readdir, stat } from "node:fs/promises";
import { dirname, join, resolve, sep } from "node:path";
import * as v from "valibot";
import { readConfigFile } from "../core/config-file.ts";
import { CursorxError, messageOf } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import { listKeys } from "../cursor/credentials.ts";
import { matchesName, spellOut } from "../cursor/permission-rules.ts";
import { grantsTrust, isTrusted, untrustedHooks } from "../cursor/trust.ts";
import { projectFolders, readUserConfig } from "../cursor/user-config.ts";
import { spawnChild } from "../wire/child.ts";
import { canRun } from "../wire/programs.ts";
import type { UndoHistory } from "../workspace/history.ts";
import {
  copyProject,
  inWorktree,
  leaveOut,
  removeTree,
  type WorktreeRef,
  worktreesFolder,
} from "../workspace/worktree.ts";
import type { Choices, ConversationSetup } from "./setup.ts";

export interface WorktreeUse {
  env: Env;
  worktree: WorktreeRef;
  /** The session's folder in the project. */
  cwd: string;
  policy: ConversationSetup["policy"];
  approve: Choices["approve"];
  signal: AbortSignal;
}

const Steps = v.nullish(
  v.union([v.string(), v.array(v.string())], "it must be a list of commands, or a script's path"),
);
const SETUP_KEYS = { "setup-worktree": Steps, "setup-worktree-unix": Steps, "setup-worktree-windows": Steps };
const SetupFile = v.pipe(
  v.looseObject(SETUP_KEYS),
  v.check(
    (file) => Object.keys(file).length === 0 || Object.keys(file).some((key) => key in SETUP_KEYS),
    'it has no key "setup-worktree"',
  ),
);
const SETUP_FILE = ".cursor/worktrees.json";
const STOP_MS = 2000;
const OUTPUT_LINES = 10;

/** Marks the folder of a worktree whose session is not saved. */
export const UNSAVED = "unsaved-";
const UNSAVED_LIFE_MS = 24 * 60 * 60_000;

/** Makes the worktree, and yields what the user should be told meanwhile. */
export async function* makeWorktree(use: WorktreeUse, history: UndoHistory): AsyncGenerator<string> {
  const { env, worktree, cwd, signal } = use;
  const workspace = inWorktree(worktree, cwd);
  await copyProject(env, worktree, signal);
  await mkdir(workspace, { recursive: true });
  const setup = projectFolders(cwd)
    .map((folder) => join(folder, SETUP_FILE))
    .find(existsSync);

  if (!(await trusts(use))) {
    const hooks = (await untrustedHooks(env, workspace))?.files ?? [];
    await leaveOut(env, worktree, hooks);
    if (hooks.length > 0) yield "The project is not trusted, so its hooks are left out of the worktree.";
    if (setup) yield `The project is not trusted, so ${SETUP_FILE} has not set the worktree up. --trust would let it.`;
  } else if (setup) {
    for (const command of await readSetup(setup, inWorktree(worktree, setup))) {
      yield `Setting up the worktree: ${[command].flat().at(-1)}`;
      await runSetup(command, dirname(dirname(setup)), use);
    }
  }
  await history.startWorktree();
}

/** The policy for a turn in the worktree. The project's deny rules hold for its files in both places. */
export async function worktreePolicy(use: WorktreeUse): Promise<ConversationSetup["policy"]> {
  const { env, worktree, cwd, policy } = use;
  if (!existsSync(worktree.path)) {
    throw new CursorxError("failed", `This session's worktree ${worktree.path} is gone.`, {
      hint: "Start a new session.",
    });
  }
  const configured = (await readUserConfig(env, cwd)).deny.flatMap(({ spellings }) => spellings);
  const place = { env, cwd: inWorktree(worktree, cwd), folder: cwd };
  const rules = [...configured, ...(policy?.deny ?? [])].flatMap((rule) => spellOut(rule, place));
  const deny = [...new Set(rules.flatMap((rule) => [rule, ...moveRule(rule, worktree)]))];
  return { ...policy, deny, trust: await trusts(use) };
}

/** Removes the worktrees of unsaved sessions that a kill has left behind. */
export async function removeAbandonedWorktrees(env: Env): Promise<void> {
  const folder = worktreesFolder(env);
  for (const name of existsSync(folder) ? await readdir(folder) : []) {
    const isOld = name.startsWith(UNSAVED) && (await stat(join(folder, name))).mtimeMs < Date.now() - UNSAVED_LIFE_MS;
    if (isOld) await removeTree(join(folder, name));
  }
}

async function trusts({ env, cwd, policy, approve }: WorktreeUse): Promise<boolean> {
  return grantsTrust(policy, approve) || isTrusted(env, cwd);
}

/** The same rule for the worktree, if it has an absolute pattern that leads into the project. */
function moveRule(rule: string, { path, repository }: WorktreeRef): string[] {
  const [, tool, pattern] = /^(Read|Write|Grep|Glob)\((.+)\)$/s.exec(rule) ?? [];
  const rest = pattern?.split("/") ?? [];
  for (const name of repository.split(sep)) {
    if (rest[0] === "**" && rest.length < pattern!.split("/").length) break;
    if (rest.length === 0 || !matchesName(rest.shift()!, name)) return [];
  }
  return [`${tool}(${[path.replaceAll(sep, "/"), ...rest].join("/")})`];
}

/** The commands for this system. A script's path starts at the file, and its copy is run if the worktree has one. */
async function readSetup(file: string, copy: string): Promise<(string | string[])[]> {
  let config: v.InferOutput<typeof SetupFile>;
  try {
    config = v.parse(SetupFile, await readConfigFile(file));
  } catch (cause) {
    throw new CursorxError("settings", `Cannot read ${file}: ${messageOf(cause)}.`, { cause });
  }
  const isWindows = process.platform === "win32";
  const steps = config[isWindows ? "setup-worktree-windows" : "setup-worktree-unix"] ?? config["setup-worktree"] ?? [];
  if (typeof steps !== "string") return steps;
  const script = resolve(dirname(existsSync(resolve(dirname(copy), steps)) ? copy : file), steps);
  if (!statSync(script, { throwIfNoEntry: false })?.isFile()) {
    throw new CursorxError("settings", `${file} names the script ${JSON.stringify(steps)}, which is not there.`, {
      hint: `A script's path starts at that file's folder. Commands go in a list, as in ["npm ci"].`,
    });
  }
  return [isWindows || canRun(script) ? [script] : ["/bin/sh", script]];
}

async function runSetup(
  command: string | string[],
  root: string,
  { env, worktree, signal }: WorktreeUse,
): Promise<void> {
  const keys = listKeys(env, {});
  const place = { cwd: inWorktree(worktree, root), env: { ...env, ROOT_WORKTREE_PATH: root } };
  const child = await spawnChild({ kind: "setup", command, ...place, input: "", keys, secrets: keys, stopMs: STOP_MS });
  using _cancel = addAbortListener(signal, () => void child.stop());
  let output: string[] = [];
  for await (const lines of child.lines) output = [...output, ...lines].slice(-OUTPUT_LINES);
  const { code, stderr } = await child.exited;
  signal.throwIfAborted();
  if (code === 0) return;
  const said = (stderr ? stderr.split("\n") : output).slice(-OUTPUT_LINES).join("\n");
  const message = `Setting up the worktree failed: ${[command].flat().at(-1)} exited with ${code}.\n${said}`;
  throw new CursorxError("failed", message.trim(), { hint: `Correct it in ${SETUP_FILE}.` });
}
