import { existsSync } from "node:fs";
import { rm, utimes } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { makePrivateFolder, readText, writePrivate } from "../core/files.ts";
import { type Env, requireDirectory } from "../core/folders.ts";
import { currentAuthInfo } from "./login-record.ts";
import { matchesName } from "./permission-rules.ts";
import { Rules } from "./policy.ts";
import {
  CONFIG_FILE,
  createProfileFolder,
  HOLDER_FILE,
  PRIVATE_WORKSPACE,
  removeProfileFolder,
} from "./profile-folders.ts";
import { WORKSPACE_RULES } from "./prompts.ts";
import { CAPABILITIES, isSealed, type Policy, type SessionOptions } from "./session.ts";
import { borrowStartupCache, returnStartupCache } from "./startup-cache.ts";
import { hasTrustMarker } from "./trust.ts";
import {
  ownMcpServers,
  projectData,
  projectFolders,
  readConfigFile,
  readUserConfig,
  userDataFolder,
} from "./user-config.ts";

/** What a profile is for. `cwd` is the project, which a sealed session has none of. */
export type ProfileUse = Partial<Pick<SessionOptions, "cwd" | "mcpServers" | "ephemeral">> & { scratch?: true };

const DISABLED_SERVERS = "mcp-disabled.json";
/** What the user has set up for a project in Cursor's data folder, trust aside. */
const PROJECT_SETUP = ["mcp-approvals.json", "mcp-auth.json", DISABLED_SERVERS, ".cursor/hooks.json"];

/** A private `CURSOR_CONFIG_DIR`. It carries our rules and Cursor's session store, and takes the CLI's own writes. */
export class Profile {
  readonly name: string;
  /** Whether it serves a short run, and no session. */
  readonly scratch: boolean;
  /** Points the CLI at this profile, once it is prepared. */
  variables: Env = {};
  readonly #env: Env;
  readonly #use: ProfileUse;
  /** Files that a resting profile must not keep, such as a copy of the user's MCP logins. */
  readonly #whileOpen = new Set<string>();
  #released: Promise<void> | undefined;

  constructor(
    env: Env,
    readonly folder: string,
    use: ProfileUse = {},
  ) {
    this.name = basename(folder);
    this.scratch = use.scratch === true;
    this.#env = env;
    this.#use = use;
  }

  get exists(): boolean {
    return existsSync(this.folder);
  }

  /** Where Cursor is to work: the project, or else a folder that holds nothing but our rules. */
  get workspace(): string {
    return this.#use.cwd ?? join(requireDirectory(this.folder), PRIVATE_WORKSPACE);
  }

  /** Writes the configuration afresh from the user's, so a resumed session gets today's rules. */
  async prepare(policy: Policy): Promise<Rules> {
    const [env, { cwd, ephemeral }] = [this.#env, this.#use];
    const [user, barredServers] = await Promise.all([readUserConfig(env, cwd), this.#barredServers(policy)]);
    const privateFolders = [this.workspace, join(requireDirectory(this.folder), "data")];
    const rules = new Rules(policy, { user, barredServers, privateFolders });
    const config = {
      version: 1,
      ...user.settings,
      authInfo: await currentAuthInfo(env, user),
      // These stick from the user's last chat in Cursor, and would raise the cost of ours unseen.
      maxMode: env.CURSORX_MAX_MODE === "1",
      modelParameters: undefined,
      permissions: rules.permissions,
      sandbox: rules.sandbox,
      approvalMode: "allowlist",
      autoAcceptWebSearch: false,
    };
    // A `.envrc` only serves commands.
    this.variables = { CURSOR_CONFIG_DIR: this.folder, ...(rules.fenced.has("shell") && { DIRENV_DISABLE: "1" }) };
    await writePrivate(join(this.folder, CONFIG_FILE), JSON.stringify(config, null, 2));
    await this.#writeWhileOpen(join(this.folder, HOLDER_FILE), process.pid);
    // Cursor would add its allow rules to ours.
    await rm(join(this.folder, "permissions.json"), { force: true });
    await borrowStartupCache(env, this.folder);
    if (cwd === undefined) await this.#furnishWorkspace();
    if (cwd === undefined || ephemeral || barredServers.length > 0) await this.#usePrivateData(barredServers);
    return rules;
  }

  /** Print mode runs only with `--trust`, which Cursor saves for good. This has it saved here, and not with the user's. */
  async containTrust(): Promise<void> {
    if (this.variables.CURSOR_DATA_DIR || (await hasTrustMarker(this.#env, this.workspace))) return;
    await this.#usePrivateData([]);
  }

  /** Marks it as just used, which puts off its pruning. */
  touch(): void {
    const now = new Date();
    // If the folder has gone, the next resume says so.
    utimes(this.folder, now, now).catch(() => {});
  }

  /** Once its processes are gone. A failure must not replace the outcome of their work, and pruning makes up for it. */
  release({ keep }: { keep: boolean }): Promise<void> {
    // Only once, since another session may have resumed it by the next call.
    return (this.#released ??= this.#clearUp(keep).catch(() => {}));
  }

  remove(): Promise<void> {
    return removeProfileFolder(this.folder);
  }

  async #clearUp(keep: boolean): Promise<void> {
    // Another process has taken it over, as when a command continues the session of a keeper.
    if (keep && (await readText(join(this.folder, HOLDER_FILE))) !== String(process.pid)) return;
    await returnStartupCache(this.#env, this.folder);
    await Promise.all(keep ? [...this.#whileOpen].map((file) => rm(file, { force: true })) : [this.remove()]);
  }

  async #barredServers(policy: Policy): Promise<string[]> {
    if (!isSealed(policy) && policy.userServers !== false) return [];
    const ours = [...(this.#use.mcpServers ?? []).map(({ name }) => name), policy.trustedServer ?? ""];
    const theirs = await ownMcpServers(this.#env, this.#use.cwd);
    return theirs.filter((id) => !ours.some((name) => matchesName(id, name)));
  }

  async #furnishWorkspace(): Promise<void> {
    await writePrivate(join(this.workspace, "AGENTS.md"), WORKSPACE_RULES);
    // A Git hook passes these on, and they would make its repository this folder's.
    this.variables = { ...this.variables, GIT_DIR: undefined, GIT_WORK_TREE: undefined, GIT_INDEX_FILE: undefined };
    if (projectFolders(this.workspace).length === 1) return;
    // The state folder lies in a repository. An empty one in between keeps Cursor from taking that for the project.
    const git = join(dirname(this.workspace), ".git");
    await writePrivate(join(git, "HEAD"), "ref: refs/heads/main\n");
    await Promise.all(["objects", "refs"].map((name) => makePrivateFolder(join(git, name))));
  }

  /** Gives Cursor a data folder in the profile, with the user's set-up for the project, and `disabled` switched off. */
  async #usePrivateData(disabled: readonly string[]): Promise<void> {
    const data = join(this.folder, "data");
    this.variables = { ...this.variables, CURSOR_DATA_DIR: data };
    // Cursor files some of it under the workspace, and some under the root of its repository.
    for (const folder of new Set([this.workspace, projectFolders(this.workspace).at(-1)!])) {
      const [theirs, ours] = [projectData(userDataFolder(this.#env), folder), projectData(data, folder)];
      for (const name of PROJECT_SETUP) {
        let content = await readConfigFile(join(theirs, name)).catch(() => undefined);
        if (name === DISABLED_SERVERS && disabled.length > 0) content = [content ?? [], disabled].flat();
        if (content) await this.#writeWhileOpen(join(ours, name), content);
      }
    }
  }

  #writeWhileOpen(file: string, content: unknown): Promise<void> {
    this.#whileOpen.add(file);
    return writePrivate(file, JSON.stringify(content));
  }
}

/** Lends a sealed profile to a short run, such as `models`, and removes it afterwards. */
export async function withScratchProfile<T>(env: Env, use: (profile: Profile) => Promise<T>): Promise<T> {
  const profile = await createProfileFolder(env, "scratch", async (folder) => {
    const created = new Profile(env, folder, { scratch: true });
    await created.prepare({ fenced: CAPABILITIES });
    return created;
  });
  try {
    return await use(profile);
  } finally {
    await profile.release({ keep: false });
  }
}
