import type { Backend } from "../../core/settings.ts";
import type { Child, Spawner } from "../../wire/child.ts";

/** The wait for a cold first token, in milliseconds. The parts add up to the whole. */
export interface FirstTokenTimes {
  /** From starting the CLI to its first line. */
  startUpMs: number;
  /** Its other work before it has the prompt. */
  sessionMs: number;
  /** From the prompt to the line that holds the first token. */
  firstTokenMs: number;
  /** Whenever it was for cursorx to act. */
  cursorxMs: number;
}

/** Watches the traffic with the CLI, and charges each moment to the side that the other was waiting for. */
export class Stopwatch {
  readonly #totals: FirstTokenTimes = { startUpMs: 0, sessionMs: 0, firstTokenMs: 0, cursorxMs: 0 };
  #mark = performance.now();

  constructor(private readonly backend: Backend) {}

  /** To be read when the first token is shown. The clock has run since it was made. */
  read(): FirstTokenTimes {
    this.#lap("cursorxMs");
    const { startUpMs, sessionMs, firstTokenMs, cursorxMs } = this.#totals;
    const { round } = Math;
    return {
      startUpMs: round(startUpMs),
      sessionMs: round(sessionMs),
      firstTokenMs: round(firstTokenMs),
      cursorxMs: round(cursorxMs),
    };
  }

  tap(spawn: Spawner): Spawner {
    return async (launch) => {
      const child = await spawn(launch);
      this.#ask();
      return {
        ...child,
        lines: this.#timed(child.lines, launch.kind === this.backend),
        write: (line) => {
          this.#ask();
          child.write(line);
        },
      };
    };
  }

  async *#timed(lines: Child["lines"], converses: boolean): Child["lines"] {
    let starting = converses;
    for await (const batch of lines) {
      this.#lap(starting ? "startUpMs" : "firstTokenMs");
      starting = false;
      yield batch;
    }
    this.#lap("firstTokenMs");
  }

  /** Only the last request is the prompt, so the wait for any earlier one was part of opening the session. */
  #ask(): void {
    this.#lap("cursorxMs");
    this.#totals.sessionMs += this.#totals.firstTokenMs;
    this.#totals.firstTokenMs = 0;
  }

  #lap(part: keyof FirstTokenTimes): void {
    const now = performance.now();
    this.#totals[part] += now - this.#mark;
    this.#mark = now;
  }
}
