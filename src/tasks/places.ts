/** What tasks share across processes: the places under `maxAgents`, and folders. Each is a lock that ends with its holder. */
import { readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { hexDigest } from "../core/digest.ts";
import { type Env, foldersOf } from "../core/folders.ts";
import { tryLock } from "../wire/file-lock.ts";
import { DEPTH } from "./protocol.ts";

/** The first in the queue looks this often. The others look less often, or a long queue would keep a core busy. */
const POLL_MS = 100;
const SLOWEST_POLL_MS = 3000;
const TICKET = "ticket-";

/** A task's place in the queue, and then among those that run. */
export class Place implements AsyncDisposable {
  readonly #folder: string;
  readonly #ticketName = `${TICKET}${Date.now().toString(36)}-${process.pid}`;
  /** A task that another task started may be what that one waits for, so it passes the queue and has one place more. */
  readonly #nested: boolean;
  readonly #count: number;
  /** How many tickets were ahead of this one at the last look. */
  #ahead = 0;
  #ticket: Disposable | undefined;
  #place: Disposable | undefined;

  constructor(env: Env, maxAgents: number) {
    this.#folder = lockFolder(env);
    this.#nested = Number(env[DEPTH]) > 1;
    this.#count = maxAgents + Number(this.#nested);
  }

  /** Takes a place if it is this task's turn, and otherwise joins the queue. Returns whether it has one. */
  async tryTake(): Promise<boolean> {
    if (this.#place) return true;
    this.#ahead = this.#nested ? 0 : await this.#countAhead();
    for (let index = 0; this.#ahead === 0 && index < this.#count && !this.#place; index++) {
      this.#place = await tryLock(join(this.#folder, `place-${index}`));
    }
    if (this.#place) await this.#leaveQueue();
    else this.#ticket ??= await tryLock(join(this.#folder, this.#ticketName));
    return this.#place !== undefined;
  }

  async take(signal: AbortSignal): Promise<void> {
    while (!(await this.tryTake())) {
      await sleep(Math.min(POLL_MS * (1 + this.#ahead), SLOWEST_POLL_MS), undefined, { signal });
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#place?.[Symbol.dispose]();
    await this.#leaveQueue();
  }

  /** Counts the earlier tickets up to the nearest whose task lives, and removes those of killed tasks on the way. */
  async #countAhead(): Promise<number> {
    const names = await readdir(this.#folder).catch(() => []);
    const earlier = names.filter((name) => name.startsWith(TICKET) && name < this.#ticketName).sort();
    while (earlier.length > 0) {
      const free = await tryLock(join(this.#folder, earlier.at(-1)!));
      if (!free) break;
      await this.#discard(earlier.pop()!, free);
    }
    return earlier.length;
  }

  async #leaveQueue(): Promise<void> {
    if (this.#ticket) await this.#discard(this.#ticketName, this.#ticket);
    this.#ticket = undefined;
  }

  async #discard(name: string, lock: Disposable): Promise<void> {
    lock[Symbol.dispose]();
    // On Windows another task may have it open, and will then remove it.
    await rm(join(this.#folder, name)).catch(() => {});
  }
}

/** Marks a folder as one that a task will write in. Gives `undefined` if another task has done so. */
export function claimFolder(env: Env, folder: string): Promise<Disposable | undefined> {
  return tryLock(join(lockFolder(env), `folder-${hexDigest(folder).slice(0, 32)}`));
}

function lockFolder(env: Env): string {
  return join(foldersOf(env).state, "task-locks");
}
