/** The folder that a sealed session works in, which holds nothing but our rules. */
import { existsSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import { makePrivateFolder, writePrivate } from "../core/files.ts";
import { type Env, listAncestry, realDirectory } from "../core/folders.ts";
import { WORKSPACE_RULES } from "./prompts.ts";
import { projectFolders, RULE_FILES } from "./user-config.ts";

const NAME = "sealed/workspace";
const WRITABLE_BY_OTHERS = 0o022;

export function isPrivateWorkspace(path: string): boolean {
  return path.replaceAll("\\", "/").endsWith(`/${NAME}`);
}

/** `site` is the real name of a profile, or what `siteAwayFromRules` gave. */
export function privateWorkspacePath(site: string): string {
  return join(site, NAME);
}

/**
 * Cursor loads rules from above its workspace too, such as `~/AGENTS.md`. If there are any above the profile, this
 * names a place for its workspace in a temporary folder of the user's own. In a shared one, anybody could plant rules.
 */
export function siteAwayFromRules(profile: string, env: Env): string | undefined {
  if (!hasRulesAbove(profile)) return undefined;
  const clear = [env.XDG_RUNTIME_DIR, env.TMPDIR]
    .flatMap((folder) => (folder && isAbsolute(folder) && realDirectory(folder)) || [])
    .find((folder) => isUsersAlone(folder) && !hasRulesAbove(folder));
  return clear && join(clear, `cursorx-workspace-${basename(profile)}`);
}

export async function makePrivateWorkspace(workspace: string): Promise<void> {
  await writePrivate(join(workspace, "AGENTS.md"), WORKSPACE_RULES);
  if (projectFolders(workspace).length === 1) return;
  // It lies in a repository. An empty one in between keeps Cursor from taking that for the project.
  const git = join(dirname(workspace), ".git");
  await writePrivate(join(git, "HEAD"), "ref: refs/heads/main\n");
  await Promise.all(["objects", "refs"].map((name) => makePrivateFolder(join(git, name))));
}

function hasRulesAbove(folder: string): boolean {
  return listAncestry(folder).some((above) => RULE_FILES.some((name) => existsSync(join(above, name))));
}

function isUsersAlone(folder: string): boolean {
  const { uid, mode } = statSync(folder);
  return uid === process.getuid?.() && (mode & WRITABLE_BY_OTHERS) === 0;
}
