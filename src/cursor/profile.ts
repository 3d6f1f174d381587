import { existsSync } from "node:fs";
import { readdir, realpath, rm, stat, utimes } from "node:fs/promises";
import { join } from "node:path";
import { CursorxError, messageOf } from "../core/errors.ts";
import { writePrivate } from "../core/files.ts";
import { type Env, foldersOf } from "../core/folders.ts";
import { Rules } from "./policy.ts";
import { CAPABILITIES, type Policy } from "./session.ts";
import { ownMcpServers, readUserConfig } from "./user-config.ts";

const DAY_MS = 24 * 60 * 60_000;
const PROFILE_DAYS = 30;
const SCRATCH = "scratch-";

export function profilesFolder(env: Env): string {
  return join(foldersOf(env).state, "profiles");
}

/** A private `CURSOR_CONFIG_DIR`. It carries our rules and Cursor's session store, and takes the CLI's own writes. */
export class Profile {
  readonly folder: string;
  /** Points the CLI at this profile, once it is prepared. */
  variables: Env = {};
  readonly #env: Env;

  constructor(
    env: Env,
    readonly name: string = crypto.randomUUID(),
  ) {
    // The name may come from a stored file, and the folder is deleted whole.
    if (!/^[\w-]+$/.test(name)) throw new CursorxError("session_lost", `${JSON.stringify(name)} is not a profile.`);
    this.#env = env;
    this.folder = join(profilesFolder(env), name);
  }

  get exists(): boolean {
    return existsSync(this.folder);
  }

  /** Writes the configuration afresh from the user's, so a resumed session gets today's rules. */
  async prepare(policy: Policy, workspace?: string): Promise<Rules> {
    const user = await readUserConfig(this.#env, workspace);
    const rules = new Rules(policy, user);
    const config = {
      version: 1,
      ...user.settings,
      permissions: rules.permissions,
      approvalMode: "allowlist",
      autoAcceptWebSearch: false,
      // Cursor runs a sandboxed command without asking.
      ...(rules.approve === "none" && { sandbox: undefined }),
    };
    await this.#write(join(this.folder, "cli-config.json"), config);
    this.variables = { CURSOR_CONFIG_DIR: this.folder };
    if (rules.sealed) await this.#disableOwnServers(workspace ?? this.folder, rules.trustedServer);
    return rules;
  }

  /** Marks it as in use, which keeps it from being pruned. */
  touch(): void {
    const now = new Date();
    // If the folder has gone, the next resume says so.
    utimes(this.folder, now, now).catch(() => {});
  }

  remove(): Promise<void> {
    return rm(this.folder, { recursive: true, force: true, maxRetries: 3 });
  }

  /** Removes it after use. A failure must not replace the outcome of that use, and pruning makes up for it. */
  tidyAway(): Promise<void> {
    return this.remove().catch(() => {});
  }

  async #write(file: string, content: unknown): Promise<void> {
    try {
      await writePrivate(file, JSON.stringify(content, null, 2));
    } catch (cause) {
      throw new CursorxError("settings", `Cannot write to ${profilesFolder(this.#env)}: ${messageOf(cause)}.`, {
        hint: "Make sure that it is writable and has room, or set XDG_STATE_HOME to another folder.",
        cause,
      });
    }
  }

  async #disableOwnServers(workspace: string, trustedServer: string | undefined): Promise<void> {
    const data = join(this.folder, "data");
    const servers = (await ownMcpServers(this.#env, workspace)).filter((id) => id !== trustedServer);
    for (const path of new Set([workspace, await realpath(workspace)])) {
      const slug = path.replace(/[^a-zA-Z0-9]+/g, "-").replace(/^-|-$/g, "");
      const file = join(data, "projects", slug, "mcp-disabled.json");
      if (servers.length > 0) await this.#write(file, servers);
    }
    this.variables = { ...this.variables, CURSOR_DATA_DIR: data };
  }
}

/** Lends a fenced profile to a short run, such as `models`, and removes it afterwards. */
export async function withScratchProfile<T>(env: Env, use: (profile: Profile) => Promise<T>): Promise<T> {
  const profile = new Profile(env, SCRATCH + crypto.randomUUID());
  try {
    await profile.prepare({ fenced: CAPABILITIES });
    return await use(profile);
  } finally {
    await profile.tidyAway();
  }
}

/** Removes profiles that have long gone unused, and scratch ones that a kill left behind. It never rejects. */
export async function pruneProfiles(env: Env): Promise<void> {
  const prune = async (name: string): Promise<void> => {
    const profile = new Profile(env, name);
    const age = Date.now() - (await stat(profile.folder)).mtimeMs;
    if (age > (name.startsWith(SCRATCH) ? 1 : PROFILE_DAYS) * DAY_MS) await profile.remove();
  };
  const names = await readdir(profilesFolder(env)).catch(() => []);
  await Promise.allSettled(names.map(prune));
}
