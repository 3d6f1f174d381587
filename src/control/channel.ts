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
import { Peer } from "./peer.ts";

/** A process's announcement of itself. */
export interface Listing {
  file: string;
  pid: number;
  address: string;
  /** A keeper's launch key. */
  key?: string;
  /**
   * The caller says the first and the process the second, before anything else. Other users can open a named
   * pipe, and can take an address over once its process has died.
   */
  passwords: [string, string];
}

/** macOS has room for 104 bytes of a socket's path, and Linux for 108. */
const MAX_SOCKET_PATH = 100;
const SHORT_FOLDER_PREFIX = "/tmp/cursorx-control-";
/** How long either end may take to say its password. A suspended process accepts a call, and never answers. */
const GREETING_MS = 5000;

export function controlFolder(env: Env): string {
  return join(foldersOf(env).state, "running");
}

/** Hands each caller to `serve`, and hangs up when that is done. It keeps no process running, and closes at the exit. */
export async function openChannel(env: Env, serve: (caller: Peer) => Promise<void>, key?: string): Promise<Disposable> {
  const passwords: Listing["passwords"] = [crypto.randomUUID(), crypto.randomUUID()];
  const welcome = async (socket: Socket): Promise<void> => {
    using caller = new Peer(socket);
    if ((await passwordOf(caller)) !== passwords[0]) return;
    await caller.send({ password: passwords[1] });
    await serve(caller);
  };
  // A caller learns of a failure from the missing answer, and this process has other work to go on with.
  const server = createServer((socket) => void welcome(socket).catch(() => {})).unref();

  const folder = controlFolder(env);
  await makePrivateFolder(folder);
  const name = Date.now().toString(36) + crypto.randomUUID().slice(0, 8);
  const address = await listen(server, join(folder, `${name}.sock`));
  const listing: Listing = { file: join(folder, `${name}.json`), pid: process.pid, address, key, passwords };
  const close = (): void => {
    process.off("exit", close);
    server.close();
    unlist(listing);
  };
  process.on("exit", close);
  try {
    await writePrivate(listing.file, JSON.stringify({ ...listing, file: undefined }));
  } catch (error) {
    close();
    throw error;
  }
  await clearUpAfterKilled(env);
  return { [Symbol.dispose]: close };
}

/** The processes that have announced themselves, oldest first. Some may have been killed since. */
export async function listings(env: Env): Promise<Listing[]> {
  const folder = controlFolder(env);
  const names = await readdir(folder).catch(() => []);
  const files = names.filter((name) => name.endsWith(".json")).map((name) => join(folder, name));
  return (await Promise.all(files.sort().map(readListing))).filter((listing) => listing !== undefined);
}

/** Connects to a process. If it has gone, this removes what it left and gives `undefined`. Rejects if it is silent. */
export async function call(listing: Listing): Promise<Peer | undefined> {
  const socket = connect(listing.address);
  try {
    await once(socket, "connect");
  } catch (error) {
    const code = errorCodeOf(error);
    if (code !== "ENOENT" && code !== "ECONNREFUSED") throw error;
    // macOS also refuses a call when too many are waiting.
    if (code === "ENOENT" || !isRunning(listing.pid) || process.platform !== "darwin") unlist(listing);
    return undefined;
  }
  const peer = new Peer(socket);
  await peer.send({ password: listing.passwords[0] });
  if ((await passwordOf(peer)) === listing.passwords[1]) return peer;
  peer[Symbol.dispose]();
  return undefined;
}

/** A call that nobody takes removes the listing, and one that is taken proves that it should stay. */
async function clearUpAfterKilled(env: Env): Promise<void> {
  const killed = (await listings(env)).filter(({ pid }) => !isRunning(pid));
  await Promise.allSettled(killed.map(async (listing) => (await call(listing))?.[Symbol.dispose]()));
}

async function passwordOf(peer: Peer): Promise<unknown> {
  return (await peer.receive<{ password?: unknown } | null>(GREETING_MS))?.password;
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
