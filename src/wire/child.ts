import { closeSync } from "node:fs";
import type { Env } from "../core/folders.ts";
import { readLines } from "./lines.ts";
import { signalTree, spawnPlan } from "./process-tree.ts";
import { redact } from "./secrets.ts";

export interface Launch {
  /** What the run is for. A replay plays a recorded run of the same kind. */
  kind: string;
  /** An argv, or a line for the shell. */
  command: string[] | string;
  cwd: string;
  env: Env;
  /** The whole of stdin. Without it, stdin stays open for `write`. */
  input?: string;
  /** Kept out of `Exit.stderr` and of recordings. */
  secrets: readonly string[];
  /** How long `stop` waits after SIGTERM before it sends SIGKILL. */
  stopMs: number;
}

export interface Exit {
  /** 128 and up for a signal, as in a shell. */
  code: number;
  /** Its end only. */
  stderr: string;
}

/** A process that speaks in lines: a real one, or a recording of one. */
export interface Child {
  /** Stdout, for one reader. While that reader waits, so does the process. */
  readonly lines: AsyncIterable<string[]>;
  /** Resolves once the process and its group are gone. */
  readonly exited: Promise<Exit>;
  /** A line written to a process that has gone is dropped: `exited` tells that story. */
  write(line: string): void;
  stop(): Promise<Exit>;
}

export type Spawner = (launch: Launch) => Promise<Child>;

const STDERR_TAIL = 16 * 1024;
/** How long a pipe may stay idle after the exit. A daemon that left the group can hold it open for ever. */
const PIPE_LINGER_MS = 250;

export async function spawnChild({ command, cwd, env, input, secrets, stopMs }: Launch): Promise<Child> {
  const { watched, ...plan } = spawnPlan(command);
  const stdin = input === undefined ? "pipe" : Buffer.from(input);
  const child = Bun.spawn({
    ...plan,
    cwd,
    env,
    detached: watched,
    windowsHide: true,
    stdio: watched ? [stdin, "pipe", "pipe", "socket-fd"] : [stdin, "pipe", "pipe"],
  });
  const lifeline = child.stdio[3];
  const sink = typeof child.stdin === "object" ? child.stdin : undefined;

  let running = true;
  const gone = child.exited.then((code) => {
    running = false;
    if (watched) signalTree(child.pid, "SIGKILL");
    if (typeof lifeline === "number") closeSync(lifeline);
    return code;
  });
  const exited = Promise.all([gone, tailOf(chunksOf(child.stderr, gone))]).then(([code, stderr]) => ({
    code,
    stderr: redact(Bun.stripANSI(stderr), secrets).trim(),
  }));

  return {
    lines: readLines(chunksOf(child.stdout, gone)),
    exited,
    write(line) {
      if (running && sink) send(sink, `${line}\n`).catch(() => {});
    },
    stop() {
      if (!running) return exited;
      signalTree(child.pid, "SIGTERM");
      const timer = setTimeout(() => running && signalTree(child.pid, "SIGKILL"), stopMs);
      return exited.finally(() => clearTimeout(timer));
    },
  };
}

async function send(sink: Bun.FileSink, text: string): Promise<void> {
  await Promise.all([sink.write(text), sink.flush()]);
}

/** The reader attaches at once, because Bun drains a pipe that has none into memory. */
function chunksOf(pipe: ReadableStream<Uint8Array>, gone: Promise<unknown>): AsyncIterable<Uint8Array> {
  const reader = pipe.getReader();
  let [ended, reading] = [false, false];
  let timer: Timer | undefined;
  const limitWait = (): void => {
    if (ended && reading) timer = setTimeout(() => void reader.cancel(), PIPE_LINGER_MS);
  };
  void gone.then(() => {
    ended = true;
    limitWait();
  });

  return (async function* () {
    try {
      for (;;) {
        reading = true;
        limitWait();
        const { done, value } = await reader.read();
        reading = false;
        clearTimeout(timer);
        if (done) return;
        yield value;
      }
    } finally {
      await reader.cancel();
    }
  })();
}

async function tailOf(chunks: AsyncIterable<Uint8Array>): Promise<string> {
  let tail = Buffer.alloc(0);
  for await (const chunk of chunks) tail = Buffer.concat([tail, chunk]).subarray(-STDERR_TAIL);
  return tail.toString();
}
