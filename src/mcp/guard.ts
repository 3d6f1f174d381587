import { join, relative, resolve, sep } from "node:path";
import type { ConversationSpec } from "../agent/open-conversation.ts";
import { CursorxError } from "../core/errors.ts";
import { claudeFolder, codexFolder, type Env, foldersOf } from "../core/folders.ts";
import { spelledOut } from "../core/printable.ts";
import { settingsFile } from "../core/settings.ts";
import { coversPath, parseRule, spellOut } from "../cursor/permission-rules.ts";
import { HOOK_FILES, rememberTrust, untrustedHooks } from "../cursor/trust.ts";
import { projectFolders, readDenier, userConfigFolder } from "../cursor/user-config.ts";
import type { Call } from "./calls.ts";
import { listSome } from "./results.ts";

/**
 * The project's files that set rules or start programs, for Cursor, the hosts or git. Cursor edits without asking, so a
 * calling model could otherwise have one task loosen the next, or run a command unasked.
 */
const GUARD_FILES = [
  ...HOOK_FILES,
  ".claude/hooks",
  ".cursor/hooks",
  ".cursor/cli.json",
  ".cursor/mcp.json",
  ".cursor/sandbox.json",
  ".cursor/worktrees.json",
  ".mcp.json",
  ".codex",
  ".git",
];

/** What a calling model may have Cursor read and change. Only the user's flags, rules and answers decide that. */
export class Guard {
  constructor(private readonly options: { env: Env; cwd: string; policy: ConversationSpec["policy"] }) {}

  /** The rules of the flags and of the caller, beside those in Cursor's own configuration. */
  async denyRules({ caller }: Call): Promise<string[]> {
    const { env, cwd, policy } = this.options;
    const guards = projectFolders(cwd).flatMap((folder) =>
      GUARD_FILES.map((name) => relative(cwd, join(folder, name))),
    );
    const writes = [...guards, ...listUserSettings(env)].map((path) => `Write(${path.replaceAll(sep, "/")})`);
    return [...(policy.deny ?? []), ...((await caller.denyRules?.(cwd)) ?? []), ...writes];
  }

  async readDenier(call: Call): Promise<(path: string) => boolean> {
    const findRule = await readDenier(this.options.env, this.options.cwd, await this.denyRules(call));
    return (path) => findRule(path) !== undefined;
  }

  async askForTrust({ confirm }: Call): Promise<void> {
    const { env, cwd } = this.options;
    const found = await untrustedHooks(env, cwd);
    if (!found) return;
    const question = ["Trust this project from now on, and let Cursor run its hooks?", ...found.files].join("\n");
    if (await confirm?.(spelledOut(question))) return rememberTrust(env, found.project);
    throw new CursorxError("untrusted", `Cursor would run this project's hooks, from ${found.files.join(" and ")}.`, {
      hint: "Only the user can trust the project: by answering yes here or in `cursorx repl`, or with `cursorx mcp --trust`.",
    });
  }

  requireWritable(tool: string, { caller }: Call): void {
    const reason = this.options.policy.readOnly ? "the server was started with --read-only" : caller.readOnly;
    if (!reason) return;
    throw new CursorxError("refused", `\`${tool}\` would change files, and ${reason}.`, {
      hint: "`ask` and `review` still work. Only the user can allow changes.",
    });
  }

  /** A command can change a file that Cursor may not edit, and `apply` must not bring that change in. */
  async requireAllowedFiles(files: readonly { path: string }[], call: Call): Promise<void> {
    const { env, cwd } = this.options;
    const rules = (await this.denyRules(call))
      .flatMap((rule) => spellOut(rule, { env, cwd }).map(parseRule))
      .filter(({ tool }) => tool === "write");
    const denied = files.filter(({ path }) =>
      rules.some(({ pattern }) => coversPath(pattern, resolve(cwd, path), cwd, env)),
    );
    if (denied.length === 0) return;
    const paths = listSome(denied.map(({ path }) => path));
    throw new CursorxError("refused", `Nothing was applied, since a rule denies changing ${paths}.`, {
      hint: "The user can apply it with `cursorx sessions apply`.",
    });
  }
}

/** The user's own files that set rules or start programs. Cursor could edit them if its host runs in the home folder. */
function listUserSettings(env: Env): string[] {
  const { home, state } = foldersOf(env);
  return [
    settingsFile(env),
    join(state, "trusted"),
    join(userConfigFolder(env), "cli-config.json"),
    join(claudeFolder(env), "settings.json"),
    join(env.CLAUDE_CONFIG_DIR || home, ".claude.json"),
    join(codexFolder(env), "config.toml"),
  ];
}
