/** What each runtime must provide. */
import type { Env } from "../core/folders.ts";

export interface SpawnRequest {
  /** Its first word is a whole path. */
  argv: string[];
  cwd: string;
  env: Env;
  /** Makes it lead a session of its own, and gives it a socket on descriptor 3 that ends when this process does. */
  lifeline: boolean;
  /** On Windows, the words are already quoted. */
  verbatim?: boolean;
}

export interface Process {
  readonly pid: number;
  /** 128 and up for a signal, as in a shell. */
  readonly exited: Promise<number>;
  readonly stdout: Pipe;
  readonly stderr: Pipe;
  /** A process need not read its input, so a broken pipe is no failure. */
  write(text: string | Uint8Array): void;
  endInput(): void;
  /** Once it has exited. On Windows under Bun, this ends all that it left running. */
  closeLifeline(): void;
  /** Lets this process end while that one runs. */
  unref(): void;
}

/** A process waits while nobody reads. */
export interface Pipe {
  /** `undefined` at the end, and after `cancel`. */
  read(): Promise<Uint8Array | undefined>;
  cancel(): void;
}

export type FetchHandler = (request: Request) => Response | Promise<Response>;

export interface LoopbackServer {
  readonly origin: string;
  /** Also ends the requests that are open. */
  close(): Promise<void>;
}

export interface Runtime {
  spawn(this: void, request: SpawnRequest): Promise<Process>;
  /** On a free port of 127.0.0.1, with no limit on silence. A request's signal aborts when its client leaves. */
  serve(this: void, handler: FetchHandler, options: { maxBodyBytes: number }): Promise<LoopbackServer>;
}
