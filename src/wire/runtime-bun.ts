import { closeSync } from "node:fs";
import type { Pipe, Runtime } from "./runtime-contract.ts";

/** Nothing, on a build of Bun that cannot call the system. */
let windowsJobs: Promise<Enclose | void> | undefined;

/** Puts a process, and all that it will start, in a job. They end when the result is called, or with this process. */
type Enclose = (pid: number) => () => void;

export const spawn: Runtime["spawn"] = async ({ argv, cwd, env, lifeline, verbatim }) => {
  const enclose = process.platform === "win32" ? await (windowsJobs ??= loadWindowsJobs().catch(() => {})) : undefined;
  const child = Bun.spawn(argv, {
    cwd,
    env,
    detached: lifeline,
    windowsHide: true,
    windowsVerbatimArguments: verbatim,
    stdio: lifeline ? ["pipe", "pipe", "pipe", "socket-fd"] : ["pipe", "pipe", "pipe"],
  });
  const closeJob = enclose?.(child.pid);
  const { stdin } = child;
  const socket = child.stdio[3];
  const quietly = (step: () => unknown): void => void Promise.try(step).catch(() => {});
  return {
    pid: child.pid,
    exited: child.exited,
    stdout: toPipe(child.stdout),
    stderr: toPipe(child.stderr),
    write: (text) => quietly(() => Promise.all([stdin.write(text), stdin.flush()])),
    endInput: () => quietly(() => stdin.end()),
    closeLifeline: () => (typeof socket === "number" ? closeSync(socket) : closeJob?.()),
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
function toPipe(stream: ReadableStream<Uint8Array>): Pipe {
  const reader = stream.getReader();
  return { read: async () => (await reader.read()).value, cancel: () => void reader.cancel() };
}

/** Bun's own job holds only our children, and lets theirs go. */
async function loadWindowsJobs(): Promise<Enclose> {
  const { dlopen } = await import("bun:ffi");
  const { symbols: kernel } = dlopen("kernel32.dll", {
    CreateJobObjectW: { args: ["ptr", "ptr"], returns: "u64" },
    SetInformationJobObject: { args: ["u64", "i32", "ptr", "u32"], returns: "i32" },
    OpenProcess: { args: ["u32", "i32", "u32"], returns: "u64" },
    AssignProcessToJobObject: { args: ["u64", "u64"], returns: "i32" },
    CloseHandle: { args: ["u64"], returns: "i32" },
  });
  const EXTENDED_LIMITS = 9;
  const KILL_ON_JOB_CLOSE = 0x2000;
  const SET_QUOTA_AND_TERMINATE = 0x101;
  // A JOBOBJECT_EXTENDED_LIMIT_INFORMATION, with only its LimitFlags set.
  const limits = Buffer.alloc(144);
  limits.writeUInt32LE(KILL_ON_JOB_CLOSE, 16);
  return (pid) => {
    const job = kernel.CreateJobObjectW(null, null);
    kernel.SetInformationJobObject(job, EXTENDED_LIMITS, limits, limits.length);
    const member = kernel.OpenProcess(SET_QUOTA_AND_TERMINATE, 0, pid);
    kernel.AssignProcessToJobObject(job, member);
    kernel.CloseHandle(member);
    return () => void kernel.CloseHandle(job);
  };
}
