import { readdirSync, readFileSync, readlinkSync, statSync } from "node:fs";
import { getPriority } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { BACKGROUND_POLL_MS, BACKGROUND_START_MS, startInBackground } from "../control/background.ts";
import { call, controlFolder, listings } from "../control/channel.ts";
import type { Link } from "../control/link.ts";
import type { Env } from "../core/folders.ts";
import { VERSION } from "../core/version.ts";
import { KEY_PREFIX } from "./protocol.ts";

export interface KeeperLaunch {
  env: Env;
  /** The argv that starts a keeper. */
  command: string[];
  /** Where Cursor is to work. */
  workspace: string;
  /** All else that a running keeper cannot change, as plain data. */
  fixed: object;
}

/** What a new keeper reads on its stdin. */
export interface KeeperInput<Fixed> {
  key: string;
  fixed: Fixed;
}

/**
 * A shell changes these by itself from one command to the next: any POSIX shell, then Nushell, and cmd.exe those that
 * begin with `=`. The directory is in the key without `PWD`.
 */
const SHELL_VARIABLE = /^(_|OLDPWD|PWD|SHLVL|CMD_DURATION_MS|LAST_EXIT_CODE|=.*)$/;
/**
 * GNU parallel, hyperfine and Atuin give these a new value for each job. A keeper runs without them, so that one serves
 * all the jobs and none sees another's value.
 */
const JOB_VARIABLE = /^(PARALLEL_(SEQ|JOBSLOT0?|PID|TMP)|HYPERFINE_\w+|ATUIN_HISTORY_ID)$/;

/** Reaches the keeper that a launch asks for. */
export class KeeperFinder {
  readonly #launch: KeeperLaunch;
  readonly #key: string;
  /** A suspended keeper is waited for only once. */
  readonly #called = new Set<string>();

  constructor(launch: KeeperLaunch) {
    const env = Object.fromEntries(Object.entries(launch.env).filter(([name]) => !JOB_VARIABLE.test(name)));
    this.#launch = { ...launch, env };
    this.#key = KEY_PREFIX + keeperKey(this.#launch);
  }

  /** The newest is tried first, since it was started when the others failed to answer. */
  async find(): Promise<Link | undefined> {
    for (const listing of (await listings(this.#launch.env)).reverse()) {
      if (listing.key !== this.#key || this.#called.has(listing.file)) continue;
      this.#called.add(listing.file);
      const keeper = await call(listing).catch(() => undefined);
      if (keeper) return keeper;
    }
    return undefined;
  }

  /** Of equal commands that come at once, the one that gets the lock starts the keeper for all. */
  async start(): Promise<Link | undefined> {
    const { tryLock } = await import("../wire/file-lock.ts");
    const { env, command, fixed } = this.#launch;
    const input: KeeperInput<object> = { key: this.#key, fixed };
    for (const deadline = Date.now() + BACKGROUND_START_MS; Date.now() < deadline; await sleep(BACKGROUND_POLL_MS)) {
      using lock = await tryLock(join(controlFolder(env), "start.lock"));
      const found = await this.find();
      if (found) return found;
      if (lock) return await startInBackground({ command, env, input }, () => this.find());
    }
    return undefined;
  }
}

/** Digests all that a keeper inherits, so that none of it has to cross the channel. */
function keeperKey({ env, command, workspace, fixed }: KeeperLaunch): string {
  const variables = Object.keys(env)
    .filter((name) => !SHELL_VARIABLE.test(name))
    .sort()
    .map((name) => [name, env[name]]);
  const program = [VERSION, command, statSync(command[0]!).mtimeMs];
  const places = [process.cwd(), workspace].map(identify);
  return Bun.SHA256.hash(JSON.stringify([program, places, variables, confinement(), fixed]), "hex");
}

/** A directory that was removed and made again has the same path, and a process would still be in the old one. */
function identify(directory: string): unknown[] {
  const { ino, birthtimeMs } = statSync(directory);
  return [directory, ino, birthtimeMs];
}

/** What `umask`, `nice`, `newgrp`, `ulimit` and `unshare` set. A command must not leave these by way of a keeper. */
function confinement(): unknown[] {
  const portable = [process.umask(), getPriority(), process.getgid?.(), process.getgroups?.()];
  if (process.platform !== "linux") return portable;
  const namespaces = readdirSync("/proc/self/ns").map((name) => readlinkSync(`/proc/self/ns/${name}`));
  return [...portable, readFileSync("/proc/self/limits", "utf8"), namespaces];
}
