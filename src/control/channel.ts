/**
 * The control channel: how the cursorx processes of one user find and reach each other. Each listens on a
 * socket (on Windows, a named pipe), and announces it in a file that only the user can read.
 */
import { once } from "node:events";
import { existsSync, rmdirSync, rmSync } from "node:fs";
import { chmod, mkdtemp, readdir } from "node:fs/promises";
import { connect, createServer, type Server, type Socket } from "node:net";
import { basename, dirname, join } from "node:path";
import { errorCodeOf, makePrivateFolder, readText, writePrivate } from "../core/files.ts";
import { type Env, foldersOf } from "../core/folders.ts";
import { isRunning } from "../core/pid.ts";
import { withTimeLimit } from "../core/time-limit.ts";
import { HungUp, Link, type Methods } from "./link.ts";

/** A process's announcement of itself. */
export interface Listing {
  file: string;
  pid: number;
  address: string;
  /** Absent from the listings of 0.2.0. */
  protocol?: number;
  /** Tells a caller which process this is, such as the keeper for one set-up. */
  key?: string;
  /**
   * The caller says the first and the process the second, before anything else. Other users can open a named
   * pipe, and can take an address over once its process has died.
   */
  passwords: [string, string];
}

/** Rises when a process of an earlier release could no longer understand a caller. */
const PROTOCOL = 2;
/** macOS has room for 104 bytes of a socket's path, and Linux for 108. */
const MAX_SOCKET_PATH = 100;
const SHORT_FOLDER_PREFIX = "/tmp/cursorx-control-";
/** How long either end may take to say its password. A suspended process accepts a call, and never answers. */
const GREETING_MS = 5000;

export function controlFolder(env: Env): string {
  return join(foldersOf(env).state, "running");
}

/** This process's end of the control channel. It keeps no process running, and closes at the exit. */
export class Channel implements Disposable {
  readonly #passwords: Listing["passwords"] = [crypto.randomUUID(), crypto.randomUUID()];
  #open: { server: Server; listing: Listing } | undefined;
  #announcing: Promise<void> | undefined;
  #disposed = false;

  /** `serve` gives the methods for each caller that knows the password. */
  constructor(
    private readonly env: Env,
    private readonly serve: (caller: Link) => Methods,
    private readonly key?: string,
  ) {}

  /** Lets others find this process. A later call is cheap, and repairs what was lost if the state folder was deleted. */
  async announce(): Promise<void> {
    if (this.#disposed || (!this.#announcing && this.#open && isListed(this.#open.listing))) return;
    await (this.#announcing ??= this.#listen().finally(() => (this.#announcing = undefined)));
  }

  [Symbol.dispose](): void {
    this.#disposed = true;
    this.#close();
  }

  async #listen(): Promise<void> {
    this.#close();
    const folder = controlFolder(this.env);
    await makePrivateFolder(folder);
    const name = join(folder, Date.now().toString(36) + crypto.randomUUID().slice(0, 8));
    const server = createServer((socket) => this.#welcome(socket)).unref();
    const address = await listen(server, `${name}.sock`);
    const shown = { pid: process.pid, address, protocol: PROTOCOL, key: this.key, passwords: this.#passwords };
    const listing = { ...shown, file: `${name}.json` };
    process.on("exit", this.#close);
    try {
      this.#open = { server, listing };
      await writePrivate(listing.file, JSON.stringify(shown));
    } catch (error) {
      this.#close();
      throw error;
    }
    if (!this.#disposed) return clearUpAfterKilled(this.env);
    // The channel was disposed of on the way here, perhaps before its file had been written.
    this.#close();
    unlist(listing);
  }

  #welcome(socket: Socket): void {
    const caller = new Link(socket);
    const greeted = Promise.withResolvers<void>();
    const hello = ({ password }: { password: unknown }): string | void => {
      if (password !== this.#passwords[0]) return caller[Symbol.dispose]();
      greeted.resolve();
      caller.methods = this.serve(caller);
      return this.#passwords[1];
    };
    caller.methods = { hello };
    void withTimeLimit(Promise.race([greeted.promise, caller.closed]), GREETING_MS, () => caller[Symbol.dispose]());
  }

  readonly #close = (): void => {
    process.off("exit", this.#close);
    this.#open?.server.close();
    if (this.#open) unlist(this.#open.listing);
    this.#open = undefined;
  };
}

/** The processes that have announced themselves, oldest first. Some may have been killed since. */
export async function listings(env: Env): Promise<Listing[]> {
  const folder = controlFolder(env);
  const names = await readdir(folder).catch(() => []);
  const files = names.filter((name) => name.endsWith(".json")).map((name) => join(folder, name));
  return (await Promise.all(files.sort().map(readListing))).filter((listing) => listing !== undefined);
}

/**
 * Connects to a process. If it has gone, this removes what it left and gives `undefined`. Rejects, in words that follow
 * "Cannot reach …: ", if it is silent or of another release. An abort hangs up, also later.
 */
export async function call(listing: Listing, signal?: AbortSignal): Promise<Link | undefined> {
  const socket = connect({ path: listing.address, signal });
  try {
    await once(socket, "connect");
  } catch (error) {
    const code = errorCodeOf(error);
    if (code !== "ENOENT" && code !== "ECONNREFUSED") throw error;
    // macOS also refuses a call when too many are waiting.
    if (code === "ENOENT" || !isRunning(listing.pid) || process.platform !== "darwin") unlist(listing);
    return undefined;
  }
  const link = new Link(socket);
  let trusted = false;
  try {
    if (listing.protocol !== PROTOCOL) {
      throw new Error(
        `it is of another release. Restart the program that runs it, or end it with \`kill ${listing.pid}\``,
      );
    }
    trusted =
      (await requestWithin(link, GREETING_MS, "hello", { password: listing.passwords[0] })) === listing.passwords[1];
    return trusted ? link : undefined;
  } finally {
    if (!trusted) link[Symbol.dispose]();
  }
}

/** Gives `undefined` if the process goes before it answers, and rejects if it stays silent for `ms`. */
export function requestWithin<Result>(
  link: Link,
  ms: number,
  method: string,
  params: object,
): Promise<Result | undefined> {
  const answer = link.request<Result>(method, params).catch((thrown: unknown) => {
    if (thrown instanceof HungUp) return undefined;
    throw thrown;
  });
  return withTimeLimit(answer, ms, () => {
    throw new Error(`it did not answer in ${ms / 1000} s, so it may be suspended`);
  });
}

/** A call that nobody takes removes the listing, and one that is taken proves that it should stay. */
async function clearUpAfterKilled(env: Env): Promise<void> {
  const killed = (await listings(env)).filter(({ pid }) => !isRunning(pid));
  await Promise.allSettled(killed.map(async (listing) => (await call(listing))?.[Symbol.dispose]()));
}

function isListed({ file, address }: Listing): boolean {
  return existsSync(file) && (process.platform === "win32" || existsSync(address));
}

/** Resolves to the address. A state folder can be too deep for a socket, or on a file system that has none. */
async function listen(server: Server, preferred: string): Promise<string> {
  const at = async (address: string): Promise<string> => {
    await once(server.listen(address), "listening");
    if (process.platform !== "win32") await chmod(address, 0o600);
    return address;
  };
  const elsewhere = async (): Promise<string> => at(join(await mkdtemp(SHORT_FOLDER_PREFIX), basename(preferred)));

  if (process.platform === "win32") return at(`\\\\.\\pipe\\cursorx-${crypto.randomUUID()}`);
  return Buffer.byteLength(preferred) > MAX_SOCKET_PATH ? elsewhere() : at(preferred).catch(elsewhere);
}

async function readListing(file: string): Promise<Listing | undefined> {
  try {
    const listing = { ...(JSON.parse((await readText(file))!) as Listing), file };
    return typeof listing.address === "string" && Array.isArray(listing.passwords) ? listing : undefined;
  } catch {
    // Its process has just left, or the file is not ours.
    return undefined;
  }
}

function unlist({ file, address }: Listing): void {
  try {
    if (basename(address) === `${basename(file, ".json")}.sock`) {
      rmSync(address, { force: true });
      if (address.startsWith(SHORT_FOLDER_PREFIX) && existsSync(dirname(address))) rmdirSync(dirname(address));
    }
    rmSync(file, { force: true });
  } catch {
    // Clearing up never fails the work.
  }
}
