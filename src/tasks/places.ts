/** What tasks share across processes: the places under `maxAgents`, and folders. Each is a lock that ends with its holder. */
import { readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { hexDigest } from "../core/digest.ts";
import { type Env, foldersOf } from "../core/folders.ts";
import { tryLock } from "../wire/file-lock.ts";
import { DEPTH } from "./protocol.ts";

const POLL_MS = 100;
const TICKET = "ticket-";

/** A task's place in the queue, and then among those that run. */
export class Place implements AsyncDisposable {
  readonly #folder: string;
  readonly #ticketName = `${TICKET}${Date.now().toString(36)}-${process.pid}`;
  /** A task that another task started may be what that one waits for, so it passes the queue and has one place more. */
  readonly #nested: boolean;
  readonly #count: number;
  #ticket: Disposable | undefined;
  #place: Disposable | undefined;

  constructor(env: Env, maxAgents: number) {
    this.#folder = lockFolder(env);
    this.#nested = Number(env[DEPTH]) > 1;
    this.#count = maxAgents + Number(this.#nested);
  }

  /** Takes a place if it is this task's turn, and otherwise joins the queue. Returns whether it has one. */
  async tryTake(): Promise<boolean> {
    if (!this.#place && (this.#nested || (await this.#isFirst()))) {
      for (let index = 0; index < this.#count && !this.#place; index++) {
        this.#place = await tryLock(join(this.#folder, `place-${index}`));
      }
    }
    if (this.#place) await this.#leaveQueue();
    else this.#ticket ??= await tryLock(join(this.#folder, this.#ticketName));
    return this.#place !== undefined;
  }

  async take(signal: AbortSignal): Promise<void> {
    while (!(await this.tryTake())) await sleep(POLL_MS, undefined, { signal });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#place?.[Symbol.dispose]();
    await this.#leaveQueue();
  }

  /** Looks at the earlier tickets from the nearest, and removes those whose task was killed. */
  async #isFirst(): Promise<boolean> {
    const names = await readdir(this.#folder).catch(() => []);
    for (const name of names
      .filter((each) => each.startsWith(TICKET) && each < this.#ticketName)
      .sort()
      .reverse()) {
      const free = await tryLock(join(this.#folder, name));
      if (!free) return false;
      await this.#discard(name, free);
    }
    return true;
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
