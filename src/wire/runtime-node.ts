import { spawn as spawnProcess } from "node:child_process";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import { constants } from "node:os";
import { PassThrough, type Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { readBounded } from "../core/files.ts";
import type { FetchHandler, Pipe, Runtime } from "./runtime-contract.ts";

export const spawn: Runtime["spawn"] = async ({ argv: [program, ...args], cwd, env, lifeline, verbatim }) => {
  const child = spawnProcess(program!, args, {
    cwd,
    env,
    detached: lifeline,
    windowsHide: true,
    windowsVerbatimArguments: verbatim,
    stdio: lifeline ? ["pipe", "pipe", "pipe", "pipe"] : "pipe",
  });
  const exited = new Promise<number>((resolve) =>
    child.on("exit", (code, signal) => resolve(code ?? 128 + constants.signals[signal!])),
  );
  await once(child, "spawn");
  const sockets = child.stdio as unknown as [Socket, Socket, Socket, Socket?];
  const [stdin, stdout, stderr, socket] = sockets;
  for (const each of sockets) each?.on("error", () => {});
  return {
    pid: child.pid!,
    exited,
    stdout: toPipe(stdout),
    stderr: toPipe(stderr),
    write: (text) => void stdin.write(text),
    endInput: () => void stdin.end(),
    closeLifeline: () => void socket?.destroy(),
    unref: () => [child, ...sockets].forEach((handle) => handle?.unref()),
  };
};

export const serve: Runtime["serve"] = async (handler, { maxBodyBytes }) => {
  const server = createServer({ requestTimeout: 0, keepAliveTimeout: 0 }, (incoming, outgoing) => {
    answer(incoming, outgoing, handler, maxBodyBytes).catch(() => outgoing.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    origin: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close: () => new Promise((resolve) => server.close(() => resolve()).closeAllConnections()),
  };
};

/** At a process's exit Node discards the output that nobody is reading yet, unless it is piped somewhere. */
function toPipe(source: Readable): Pipe {
  const buffered = source.pipe(new PassThrough());
  const chunks: AsyncIterator<Uint8Array, undefined> = buffered[Symbol.asyncIterator]();
  source.on("close", () => buffered.end());
  return { read: async () => (await chunks.next()).value, cancel: () => void source.unpipe().destroy() };
}

async function answer(
  incoming: IncomingMessage,
  outgoing: ServerResponse,
  handler: FetchHandler,
  maxBodyBytes: number,
): Promise<void> {
  const left = new AbortController();
  outgoing.on("close", () => outgoing.writableFinished || left.abort());
  const body = await readBounded(incoming.iterator({ destroyOnReturn: false }), maxBodyBytes).catch(() => undefined);
  if (!body) return void outgoing.writeHead(413, { connection: "close" }).end();

  const request = new Request(`http://127.0.0.1:${incoming.socket.localPort}${incoming.url}`, {
    method: incoming.method,
    headers: Object.entries(incoming.headers).map(([name, value]) => [name, String(value)]),
    body: body.length > 0 ? body : undefined,
    signal: left.signal,
  });
  const response = await handler(request);
  outgoing.writeHead(response.status, Object.fromEntries(response.headers)).flushHeaders();
  await pipeline(response.body ?? [], outgoing);
  // A request follows its signal only for as long as something holds it.
  void request.signal;
}
