import { constants, existsSync, statSync } from "node:fs";
import { chmod, copyFile, rename, rm, utimes } from "node:fs/promises";
import { basename, join } from "node:path";
import { readConfigFile } from "../core/config-file.ts";
import { makePrivateFolder, writePrivate } from "../core/files.ts";
import { type Env, foldersOf, requireDirectory } from "../core/folders.ts";
import { storableKeys } from "./credentials.ts";
import { currentAuthInfo } from "./login-record.ts";
import { matchesName } from "./permission-rules.ts";
import { Rules } from "./policy.ts";
import { makePrivateWorkspace, privateWorkspacePath, siteAwayFromRules } from "./private-workspace.ts";
import { CONFIG_FILE, createProfileFolder, removeProfileFolder } from "./profile-folders.ts";
import { HOLDER_FILE, holdProfile, readHolder, storesKey } from "./profile-holder.ts";
import { CAPABILITIES, isSealed, type Policy, type SessionOptions } from "./session.ts";
import { hasTrustMarker } from "./trust.ts";
import {
  ownMcpServers,
  projectData,
  projectFolders,
  readUserConfig,
  type UserConfig,
  userConfigFolder,
  userDataFolder,
} from "./user-config.ts";

/** What a profile is for. `cwd` is the project, which a sealed session has none of. */
export interface ProfileUse extends Partial<Pick<SessionOptions, "cwd" | "credentials" | "mcpServers" | "ephemeral">> {
  scratch?: true;
  maxMode?: boolean;
}

/** A Git hook passes these on, and they would make its repository the private workspace's. */
const WITHOUT_GIT = { GIT_DIR: undefined, GIT_WORK_TREE: undefined, GIT_INDEX_FILE: undefined };
/** Cursor fetches this megabyte at its start if the profile lacks it. Failing to share it costs only that time. */
const STARTUP_CACHE = "statsig-cache.json";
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
  /** Where Cursor is to work, once it is prepared: the project, or else a private folder. */
  workspace = "";
  /** The paths that go at `release`, even if the profile is kept, such as a copy of the user's MCP logins. */
  readonly #whileOpen = new Set<string>();
  #released: Promise<void> | undefined;

  constructor(
    private readonly env: Env,
    readonly folder: string,
    private readonly use: ProfileUse = {},
  ) {
    this.name = basename(folder);
    this.scratch = use.scratch === true;
  }

  get exists(): boolean {
    return existsSync(this.folder);
  }

  /** Writes the configuration afresh from the user's, so a resumed session gets today's rules. */
  async prepare(policy: Policy): Promise<Rules> {
    const { cwd, ephemeral } = this.use;
    const [user, barredServers] = await Promise.all([readUserConfig(this.env, cwd), this.#barredServers(policy)]);
    const folder = requireDirectory(this.folder);
    const isPrivate = cwd === undefined;
    this.workspace = cwd ?? this.#placePrivateWorkspace(folder);
    const privateFolders = [this.workspace, join(folder, "data")];
    const rules = new Rules(policy, { user, place: { env: this.env, cwd }, barredServers, privateFolders });
    this.variables = {
      CURSOR_CONFIG_DIR: this.folder,
      // A `.envrc` only serves commands.
      ...(rules.fenced.has("shell") && { DIRENV_DISABLE: "1" }),
      ...(isPrivate && WITHOUT_GIT),
    };

    await holdProfile(this.folder, storableKeys(this.env, this.use.credentials));
    await this.#writeConfig(user, rules);
    // Cursor would add its allow rules to ours.
    await rm(join(this.folder, "permissions.json"), { force: true });
    const startupCache = join(this.folder, STARTUP_CACHE);
    this.#whileOpen.add(startupCache);
    await borrowStartupCache(this.env, startupCache).catch(() => rm(startupCache, { force: true }));
    if (isPrivate) await makePrivateWorkspace(this.workspace);
    if (isPrivate || ephemeral || barredServers.length > 0) await this.#usePrivateData(barredServers);
    return rules;
  }

  /** Print mode needs `--trust`, which Cursor saves for good. This has it saved in the profile, not the user's data. */
  async containTrust(): Promise<void> {
    if (this.variables.CURSOR_DATA_DIR || (await hasTrustMarker(this.env, this.workspace))) return;
    await this.#usePrivateData([]);
  }

  /** Marks the profile as just used, which puts off its pruning. */
  touch(): void {
    const now = new Date();
    // If the folder has gone, the next resume says so.
    utimes(this.folder, now, now).catch(() => {});
  }

  /** Closes the profile once its processes are gone. It never rejects, since pruning removes what a failure leaves. */
  release({ keep }: { keep: boolean }): Promise<void> {
    // This runs only once, since another session may have resumed the profile by the next call.
    return (this.#released ??= this.#clearUp(keep).catch(() => {}));
  }

  remove(): Promise<void> {
    return removeProfileFolder(this.folder);
  }

  #placePrivateWorkspace(profile: string): string {
    const elsewhere = this.scratch ? undefined : siteAwayFromRules(profile, this.env);
    if (elsewhere) this.#whileOpen.add(elsewhere);
    return privateWorkspacePath(elsewhere ?? profile);
  }

  async #writeConfig(user: UserConfig, { permissions, sandbox, fenced }: Rules): Promise<void> {
    const config = {
      version: 1,
      ...user.settings,
      authInfo: await currentAuthInfo(this.env, user),
      // These stick from the user's last chat in Cursor, and would raise the cost of ours unseen.
      maxMode: this.use.maxMode ?? false,
      modelParameters: undefined,
      permissions,
      sandbox,
      approvalMode: "allowlist",
      autoAcceptWebSearch: false,
      // Cursor would fetch from these domains without asking, and it may ignore a deny rule for that.
      ...(fenced.has("fetch") && { webFetchDomainAllowlist: undefined }),
    };
    await writePrivate(join(this.folder, CONFIG_FILE), JSON.stringify(config, null, 2));
  }

  async #clearUp(keep: boolean): Promise<void> {
    // Another process has taken it over, as when a command continues the session of a keeper.
    if (keep && (await readHolder(this.folder))?.pid !== process.pid) return;
    await returnStartupCache(this.env, join(this.folder, STARTUP_CACHE)).catch(() => {});
    await Promise.allSettled([...this.#whileOpen].map((path) => rm(path, { recursive: true, force: true })));
    // A conversation whose profile held a key is rebuilt from our own copy.
    if (!keep || (await storesKey(this.folder, storableKeys(this.env, this.use.credentials)))) return this.remove();
    await rm(join(this.folder, HOLDER_FILE), { force: true });
  }

  async #barredServers(policy: Policy): Promise<string[]> {
    if (!isSealed(policy) && policy.userServers !== false) return [];
    const ours = [...(this.use.mcpServers ?? []).map(({ name }) => name), policy.trustedServer ?? ""];
    const theirs = await ownMcpServers(this.env, this.use.cwd);
    return theirs.filter((id) => !ours.some((name) => matchesName(id, name)));
  }

  /** Gives Cursor a data folder in the profile, with the user's set-up for the project, and `disabled` switched off. */
  async #usePrivateData(disabled: readonly string[]): Promise<void> {
    const data = join(this.folder, "data");
    this.variables = { ...this.variables, CURSOR_DATA_DIR: data };
    // Cursor files some of it under the workspace, and some under the root of its repository.
    for (const folder of new Set([this.workspace, projectFolders(this.workspace).at(-1)!])) {
      const theirs = projectData(userDataFolder(this.env), folder);
      const ours = projectData(data, folder);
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

/** Copies the newer of the user's and ours, and keeps its age. */
async function borrowStartupCache(env: Env, copy: string): Promise<void> {
  const [newest] = [userConfigFolder(env), foldersOf(env).cache]
    .map((folder) => join(folder, STARTUP_CACHE))
    .filter(existsSync)
    .sort((a, b) => statSync(b).mtimeMs - statSync(a).mtimeMs);
  if (!newest) return;
  const { atime, mtime } = statSync(newest);
  await copyFile(newest, copy, constants.COPYFILE_FICLONE);
  await utimes(copy, atime, mtime);
}

/** Moves the copy to our cache folder, so that the next profile gets Cursor's latest. */
async function returnStartupCache(env: Env, copy: string): Promise<void> {
  const { cache } = foldersOf(env);
  await chmod(copy, 0o600);
  await makePrivateFolder(cache);
  await rename(copy, join(cache, STARTUP_CACHE));
}
