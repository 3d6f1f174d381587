import { setTimeout as sleep } from "node:timers/promises";
import type { Env } from "../core/folders.ts";
import { printable } from "../core/printable.ts";
import { withTimeLimit } from "../core/time-limit.ts";
import { readLines } from "./lines.ts";
import { ProcessTree } from "./process-tree.ts";
import { type Pipe, spawn } from "./runtime.ts";
import { redact, withoutKeys } from "./secrets.ts";
import { spawnPlan } from "./spawn-plan.ts";

export interface ChildOptions {
  /** What the run is for. It names the run in a recording. */
  kind: string;
  /** The same for every process of one session, and absent for a short run. */
  session?: object;
  /** An argv, or a line for the shell. */
  command: string[] | string;
  cwd: string;
  env: Env;
  /** The whole of stdin. Without it, stdin stays open for `write`. */
  input?: string;
  /** Kept out of everything, `Child.lines` included. */
  keys?: readonly string[];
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

/** A process that speaks in lines. */
export interface Child {
  readonly pid?: number;
  /** Stdout, for one reader. While that reader waits, so does the process. */
  readonly lines: AsyncIterable<string[]>;
  /** Resolves once the process and all that it started are gone. */
  readonly exited: Promise<Exit>;
  /** A line written to a process that has gone is dropped: `exited` reports the failure. */
  write(line: string): void;
  /** The command lines of what it has running in process groups of their own. None are known on Windows. */
  commands?(): Promise<string[]>;
  stop(): Promise<Exit>;
}

export type Spawner = (launch: ChildOptions) => Promise<Child>;

const STDERR_TAIL = 16 * 1024;
/** How long a pipe may stay idle after the exit. A daemon that got away can hold it open for ever. */
const PIPE_LINGER_MS = 500;
const STRAY_POLL_MS = 25;

export async function spawnChild(options: ChildOptions): Promise<Child> {
  const { command, cwd, env, input, keys = [], secrets, stopMs } = options;
  const run = crypto.randomUUID();
  const child = await spawn({ ...spawnPlan(command, env, run), cwd });
  const tree = new ProcessTree(child, run);
  if (input !== undefined) {
    child.write(input);
    child.endInput();
  }

  // A stop, or the process's own exit, sends SIGTERM to all that is left. SIGKILL follows at the end of the grace time.
  let terminating: Promise<void> | undefined;
  let graceTimer: NodeJS.Timeout | undefined;
  let killing = false;
  const graceOver = Promise.withResolvers<void>();
  const terminate = (): Promise<void> => {
    graceTimer ??= setTimeout(graceOver.resolve, stopMs);
    return (terminating ??= tree.signal("SIGTERM"));
  };

  const stderr = readTail(readChunks(child.stderr, child.exited));
  // A wrapper may exit ahead of the program that it started, which is done when it lets go of stderr.
  const allGone = Promise.all([child.exited.then(terminate), stderr.ended]).then(async () => {
    while (!killing && (await tree.hasStrays())) await sleep(STRAY_POLL_MS);
  });
  const exited = Promise.race([allGone, graceOver.promise]).then(async () => {
    killing = true;
    clearTimeout(graceTimer);
    await tree.signal("SIGKILL");
    const code = await child.exited;
    child.closeLifeline();
    return { code, stderr: redact(printable(stderr.text()), secrets).trim() };
  });

  return {
    pid: child.pid,
    commands: async () => (await tree.strayCommands()).map((line) => redact(line, keys)),
    lines: withoutKeys(readLines(readChunks(child.stdout, child.exited)), keys),
    exited,
    write(line) {
      if (input === undefined && !terminating) child.write(`${line}\n`);
    },
    stop() {
      void terminate();
      return exited;
    },
  };
}

/** What comes through the pipe, until it ends or, once the process has exited, a read waits for too long. */
function readChunks(pipe: Pipe, exited: Promise<unknown>): AsyncIterable<Uint8Array> {
  let hasExited = false;
  let reading: Promise<Uint8Array | undefined> | undefined;
  const limitWait = (): void => {
    // A read that fails is reported where it is awaited.
    if (hasExited && reading) withTimeLimit(reading, PIPE_LINGER_MS, () => pipe.cancel()).catch(() => {});
  };
  void exited.then(() => {
    hasExited = true;
    limitWait();
  });

  return (async function* () {
    try {
      for (;;) {
        reading = pipe.read();
        limitWait();
        const chunk = await reading;
        if (!chunk) return;
        yield chunk;
      }
    } finally {
      pipe.cancel();
    }
  })();
}

function readTail(chunks: AsyncIterable<Uint8Array>): { ended: Promise<void>; text: () => string } {
  let tail = Buffer.alloc(0);
  const read = async (): Promise<void> => {
    for await (const chunk of chunks) tail = Buffer.concat([tail, chunk]).subarray(-STDERR_TAIL);
  };
  return { ended: read(), text: () => tail.toString() };
}
