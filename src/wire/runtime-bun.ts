import { closeSync } from "node:fs";
import type { Pipe, Runtime } from "./runtime.ts";

export const spawn: Runtime["spawn"] = async ({ argv, cwd, env, lifeline, verbatim }) => {
  const child = Bun.spawn(argv, {
    cwd,
    env,
    detached: lifeline,
    windowsHide: true,
    windowsVerbatimArguments: verbatim,
    stdio: lifeline ? ["pipe", "pipe", "pipe", "socket-fd"] : ["pipe", "pipe", "pipe"],
  });
  const { stdin } = child;
  const socket = child.stdio[3];
  const quietly = (step: () => unknown): void => void Promise.try(step).catch(() => {});
  return {
    pid: child.pid,
    exited: child.exited,
    stdout: pipeOf(child.stdout),
    stderr: pipeOf(child.stderr),
    write: (text) => quietly(() => Promise.all([stdin.write(text), stdin.flush()])),
    endInput: () => quietly(() => stdin.end()),
    closeLifeline: () => void (typeof socket === "number" && closeSync(socket)),
    unref: () => child.unref(),
  };
};

export const serve: Runtime["serve"] = async (handler, { maxBodyBytes }) => {
  const server = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    idleTimeout: 0,
    maxRequestBodySize: maxBodyBytes,
    fetch: (request) => handler(request),
  });
  return { origin: server.url.origin, close: () => server.stop(true) };
};

/** The reader attaches at once, because Bun drains a pipe that has none into memory. */
function pipeOf(stream: ReadableStream<Uint8Array>): Pipe {
  const reader = stream.getReader();
  return { read: async () => (await reader.read()).value, cancel: () => void reader.cancel() };
}
