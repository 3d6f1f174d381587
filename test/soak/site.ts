import type { Subprocess } from "bun";
import type { Backend } from "../../src/core/settings.ts";
import { type StandIn, standIn } from "../support/stand-in/stand-in.ts";
import type { Front } from "./front.ts";
import { Leaks } from "./leaks.ts";
import { type Patience, unlessHung, Violation } from "./violation.ts";

const MAX_AGENTS = 4;
/** One more than there are processes, so that conversations have to queue. */
export const CONVERSATIONS = MAX_AGENTS + 1;
export const FALLBACK_MODEL = "composer-2.5";
const IDLE_SECONDS = 1;
/** How long cursorx may take to notice that an idle Cursor was killed. */
const NOTICE_MS = 250;

export function settingsFor(backend: Backend): Record<string, string> {
  return {
    CURSORX_BACKEND: backend,
    CURSORX_MAX_AGENTS: String(MAX_AGENTS),
    CURSORX_IDLE_MINUTES: String(IDLE_SECONDS / 60),
    CURSORX_FALLBACK_MODELS: FALLBACK_MODEL,
    CURSORX_MAX_PROMPTS_PER_HOUR: "0",
  };
}

/** One cursorx, with a home and a stand-in of its own, through all its kills and restarts. */
export class Site implements AsyncDisposable {
  readonly cli: StandIn = standIn();
  readonly leaks: Leaks;
  /** Resolves when cursorx runs. It rejects if the last one left something behind. */
  ready: Promise<void>;
  #process: Subprocess | undefined;
  #disturbedUntil = 0;

  constructor(
    readonly front: Front,
    backend: Backend,
    readonly patience: Patience,
  ) {
    Object.assign(this.cli.env, settingsFor(backend));
    this.leaks = new Leaks(this.cli, patience);
    this.ready = this.#start();
  }

  get pid(): number {
    return this.#process!.pid;
  }

  /** Whether a kill could be to blame for the failure of a request that began at `time`. */
  disturbedSince(time: number): boolean {
    return this.#disturbedUntil >= time;
  }

  async killCursor(pid: number | undefined): Promise<void> {
    if (pid === undefined) return;
    const disturb = () => (this.#disturbedUntil = Math.max(this.#disturbedUntil, performance.now() + NOTICE_MS));
    disturb();
    await this.cli.kill(pid);
    disturb();
  }

  /** Only a process that the stand-in still knows as its own gets the signal. */
  signalCursor(pid: number | undefined, signal: "SIGSTOP" | "SIGCONT"): void {
    if (pid !== undefined && this.cli.living().includes(pid)) process.kill(pid, signal);
  }

  restart(signal: "SIGTERM" | "SIGKILL"): Promise<void> {
    return (this.ready = this.ready.then(async () => {
      this.#disturbedUntil = Infinity;
      await this.stop(signal);
      await this.#start();
      this.#disturbedUntil = performance.now();
    }));
  }

  async stop(signal: "SIGTERM" | "SIGKILL" = "SIGTERM"): Promise<void> {
    const cursorx = this.#process!;
    cursorx.kill(signal);
    const code = await unlessHung(cursorx.exited, this.patience, `the end on ${signal}`);
    if (signal === "SIGTERM" && code !== 0) throw new Violation("failed without cause", `the exit code was ${code}`);
    // A profile is in use by a process, or by a request that has taken it from the index and waits for one.
    await this.leaks.afterEnd(signal === "SIGKILL" ? MAX_AGENTS + CONVERSATIONS : 0);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.allSettled([this.ready]);
    this.#process?.kill("SIGKILL");
    await this.#process?.exited;
    await this.cli[Symbol.asyncDispose]();
  }

  async #start(): Promise<void> {
    this.#process = await this.front.start(this.cli);
  }
}
