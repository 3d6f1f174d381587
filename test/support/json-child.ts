import { readLines } from "../../src/wire/lines.ts";

/** A child process that speaks one JSON object to a line, as Pi's RPC mode and the shim both do. */
export class JsonChild<Message> implements AsyncDisposable {
  readonly process: Bun.Subprocess<"pipe", "pipe", "pipe">;
  /** Resolves to all of stderr, once the process has ended. */
  readonly stderr: Promise<string>;
  /** Resolves when stdout has ended and every message has been handled. */
  readonly ended: Promise<void>;

  /** Reading waits for a promise that `onMessage` returns, which makes a slow reader. */
  constructor(
    argv: string[],
    options: { env: Record<string, string>; cwd: string },
    onMessage: (message: Message) => unknown,
  ) {
    this.process = Bun.spawn(argv, { ...options, stdin: "pipe", stdout: "pipe", stderr: "pipe" });
    this.stderr = this.process.stderr.text();
    const { stdout } = this.process;
    this.ended = (async () => {
      for await (const lines of readLines(stdout)) {
        for (const line of lines) await onMessage(JSON.parse(line) as Message);
      }
    })();
  }

  send(message: object): void {
    this.write(`${JSON.stringify(message)}\n`);
  }

  /** What a process that has ended cannot take is dropped. */
  write(data: string | Uint8Array): void {
    const { stdin } = this.process;
    void (async () => Promise.all([stdin.write(data), stdin.flush()]))().catch(() => {});
  }

  /** Ends its input, and resolves to its exit code. One that lingers is killed. */
  async close(): Promise<number> {
    const timer = setTimeout(() => this.process.kill("SIGKILL"), 60_000);
    await (async () => this.process.stdin.end())().catch(() => {});
    return this.process.exited.finally(() => clearTimeout(timer));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }
}
