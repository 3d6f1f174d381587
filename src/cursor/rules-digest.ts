import { existsSync, readdirSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { hexDigest } from "../core/digest.ts";
import { messageOf } from "../core/errors.ts";
import { type Env, foldersOf, listAncestry, realDirectory } from "../core/folders.ts";
import { loginRecordFile } from "./login-record.ts";
import { isSealed, type SessionOptions } from "./session.ts";
import { CLAUDE_SETTINGS, HOOK_FILES, readHooks } from "./trust.ts";
import { readUserConfig, RULE_FILES } from "./user-config.ts";

/** The files that count by their size and date. Claude Code writes its settings all the time, so not those. */
const READ_AT_START = [
  ...HOOK_FILES.filter((name) => !CLAUDE_SETTINGS.includes(name)),
  ...RULE_FILES,
  ".cursor/mcp.json",
  ".cursor/sandbox.json",
];

/** Digests what a Cursor process takes from the user and the project at its start, and never looks at again. */
export async function rulesDigest(env: Env, { cwd, policy }: Pick<SessionOptions, "cwd" | "policy">): Promise<string> {
  // Opening a session reports the failure.
  const facts = await gatherFacts(env, isSealed(policy) ? undefined : cwd).catch(messageOf);
  return hexDigest(JSON.stringify(facts));
}

async function gatherFacts(env: Env, project: string | undefined): Promise<unknown[]> {
  // Cursor's own CLI rewrites the user's file with every choice of a model, so that one counts by its content.
  const { allow, deny, settings } = await readUserConfig(env, project);
  const { home } = foldersOf(env);
  const folders = [home, ...(project ? listAncestry(resolve(project)) : [])];
  const files = folders.flatMap((folder) => [
    ...READ_AT_START.map((name) => join(folder, name)),
    ...listRuleFiles(join(folder, ".cursor", "rules")),
  ]);
  const stamps = [loginRecordFile(env), ...files].map(stampFile);
  const claudeFiles = folders.flatMap((folder) => CLAUDE_SETTINGS.map((name) => join(folder, name)));
  const hooks = await Promise.all(claudeFiles.map((file) => readHooks(file).catch(() => stampFile(file))));
  // Where the login is a file, a refreshed token rewrites it, so only its presence counts.
  const login = existsSync(join(env.APPDATA || env.XDG_CONFIG_HOME || join(home, ".config"), "cursor", "auth.json"));
  return [allow, deny, settings.approvalMode, settings.sandbox, settings.authInfo, login, stamps, hooks];
}

function listRuleFiles(folder: string): string[] {
  return realDirectory(folder) ? readdirSync(folder).map((name) => join(folder, name)) : [];
}

function stampFile(file: string): unknown {
  const stats = existsSync(file) && statSync(file);
  return stats && [file, stats.size, stats.mtimeMs];
}
