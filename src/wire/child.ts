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
const PIPE_LINGER_MS = 500;

export async function spawnChild({ command, cwd, env, input, secrets, stopMs }: Launch): Promise<Child> {
  const { watched, ...plan } = spawnPlan(command);
  const child = Bun.spawn({
    ...plan,
    cwd,
    env,
    detached: watched,
    windowsHide: true,
    stdio: watched ? ["pipe", "pipe", "pipe", "socket-fd"] : ["pipe", "pipe", "pipe"],
  });
  const lifeline = child.stdio[3];
  // Given the input as a buffer, Bun would keep a descriptor and a copy of it until some later garbage collection.
  if (input !== undefined) void sendLast(child.stdin, input);

  let stopping = false;
  let timer: Timer | undefined;
  const patience = Promise.withResolvers<void>();
  const terminate = (): void => {
    if (stopping) return;
    stopping = true;
    signalTree(child, "SIGTERM");
    timer = setTimeout(patience.resolve, stopMs);
  };

  const gone = child.exited.finally(terminate);
  const stderr = tailOf(chunksOf(child.stderr, gone));
  // A wrapper may exit ahead of the program that it started, which is done when it lets go of stderr.
  const exited = Promise.race([Promise.all([gone, stderr.ended]), patience.promise]).then(async () => {
    clearTimeout(timer);
    signalTree(child, "SIGKILL");
    const code = await gone;
    if (typeof lifeline === "number") closeSync(lifeline);
    return { code, stderr: redact(Bun.stripANSI(stderr.text()), secrets).trim() };
  });

  return {
    lines: readLines(chunksOf(child.stdout, gone)),
    exited,
    write(line) {
      if (input === undefined && !stopping) send(child.stdin, `${line}\n`).catch(() => {});
    },
    stop() {
      terminate();
      return exited;
    },
  };
}

/** A process need not read its input, so a broken pipe is no failure. */
async function sendLast(sink: Bun.FileSink, text: string): Promise<void> {
  await Promise.allSettled([send(sink, text), (async () => sink.end())()]);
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

function tailOf(chunks: AsyncIterable<Uint8Array>): { ended: Promise<void>; text: () => string } {
  let tail = Buffer.alloc(0);
  const read = async (): Promise<void> => {
    for await (const chunk of chunks) tail = Buffer.concat([tail, chunk]).subarray(-STDERR_TAIL);
  };
  return { ended: read(), text: () => tail.toString() };
}
