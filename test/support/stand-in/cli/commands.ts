import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import type { Outcome } from "./calls.ts";
import type { Run } from "./run.ts";

const WINDOWS = process.platform === "win32";

/** A session's shell commands. Each inherits the whole environment, gets a process group of its own, and outlives the CLI. */
export class Commands {
  /** The background commands that still run. */
  readonly running = new Set<Promise<unknown>>();
  readonly #printed = new EventEmitter();
  readonly #inBackground: ChildProcessWithoutNullStreams[] = [];
  #output = "";

  constructor(
    private readonly run: Run,
    private readonly cwd: string,
  ) {}

  /** The end of the turn kills it. */
  async complete(command: string, signal: AbortSignal): Promise<NonNullable<Outcome["exit"]>> {
    const child = this.#start(command);
    const exit = { exitCode: 0, stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"] as const) child[name].on("data", (text: string) => (exit[name] += text));
    const [code] = (await once(child, "close", { signal }).catch((error: unknown) => {
      signalGroup(child, "SIGKILL");
      throw error;
    })) as [number | null];
    return { ...exit, exitCode: code ?? 137 };
  }

  background(command: string): void {
    const child = this.#start(command);
    const ended = once(child, "close").finally(() => this.running.delete(ended));
    this.running.add(ended);
    this.#inBackground.push(child);
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (text: string) => {
        this.#output += text;
        this.#printed.emit("output");
      });
    }
  }

  /** Resolves once a background command has printed `pattern`, and without one never. */
  async printed(pattern: string | undefined, signal: AbortSignal): Promise<void> {
    while (!pattern || !new RegExp(pattern).test(this.#output)) await once(this.#printed, "output", { signal });
  }

  killBackground(): void {
    for (const child of this.#inBackground) if (child.exitCode === null) signalGroup(child, "SIGKILL");
  }

  #start(command: string): ChildProcessWithoutNullStreams {
    const child = spawn(command, { shell: true, cwd: this.cwd, detached: !WINDOWS });
    child.stdin.end();
    for (const stream of [child.stdout, child.stderr]) stream.setEncoding("utf8");
    const { director } = this.run;
    director.noteCommand(child.pid!, true);
    child.on("close", () => director.noteCommand(child.pid!, signalGroup(child, 0)));
    return child;
  }
}

/** False if nothing of the group is left. */
function signalGroup({ pid }: ChildProcessWithoutNullStreams, name: "SIGKILL" | 0): boolean {
  try {
    return process.kill(WINDOWS ? pid! : -pid!, name);
  } catch {
    return false;
  }
}
