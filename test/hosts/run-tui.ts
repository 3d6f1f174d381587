/** Drives a real program's TUI under the compiled `cursorx run`. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { binary } from "../support/binary.ts";
import type { Model, StandIn } from "../support/stand-in/stand-in.ts";
import { pasted, Pty } from "../support/terminal.ts";
import { until } from "../support/waiting.ts";

const REDRAWS_BEFORE_REPEAT = 10;
const [COLUMNS, ROWS] = [120, 40];
/** The cursor's position and the terminal's kind, which a TUI waits to be told. */
const ANSWERS = [
  ["\x1b[6n", "\x1b[1;1R"],
  ["\x1b[c", "\x1b[?62c"],
] as const;

/** These TUIs place each word by itself, so what they print is compared without its spaces. */
const squeezed = (text: string): string => Bun.stripANSI(text).replace(/\s/g, "");

export class Tui extends Pty {
  #answered = 0;
  #resizes = 0;

  private constructor(
    argv: string[],
    private readonly cli: StandIn,
  ) {
    super(argv, { env: cli.env, cwd: cli.workspace, columns: COLUMNS, rows: ROWS });
  }

  /** Runs `cursorx run ARGS`, and waits for the words that show that it takes input. */
  static async open(cli: StandIn, args: string[], ready: string): Promise<Tui> {
    const tui = new Tui([await binary(), "run", ...args], cli);
    await tui.press("", ready).catch(async (error: unknown) => {
      await tui[Symbol.asyncDispose]();
      throw error;
    });
    return tui;
  }

  /** Presses the keys, and waits until it draws these words. */
  async press(keys: string, then: string): Promise<void> {
    await this.#pressUntil(keys, `printed "${then}"`, (drawn) => drawn.includes(squeezed(then)));
  }

  /** Enters a line. It is pasted, since an Enter that comes right after typed text is taken for part of a paste. */
  async enter(line: string, then: string): Promise<void> {
    await this.press(pasted(line), line);
    await this.press("\r", then);
  }

  /** Sends a message, and gives the model that answered it. The stand-in must answer with `numberedAnswers`. */
  async ask(message: string): Promise<{ id: string; options: Record<string, string> }> {
    await this.enter(message, `Answer ${this.cli.turns.length + 1}.`);
    return this.cli.turns.at(-1)!.model;
  }

  /** Gives the last two lines that cursorx printed. */
  async quit(): Promise<string[]> {
    await this.press(pasted("/exit"), "/exit");
    await this.#pressUntil("\r", "exited", () => this.child.exitCode !== null);
    return Bun.stripANSI(this.screen.raw).trim().split(/\r*\n/).slice(-2);
  }

  /** cursorx leads the terminal's process group, which also holds the program. */
  override async [Symbol.asyncDispose](): Promise<void> {
    if (this.child.exitCode === null && this.child.signalCode === null) process.kill(-this.child.pid, "SIGKILL");
    await super[Symbol.asyncDispose]();
  }

  /**
   * It draws only what has changed, so a resize now and then has it draw all. It also drops keys while it starts, or
   * just after a dialog opens. So one that keeps redrawing, and shows no effect of the keys, gets them again.
   */
  async #pressUntil(keys: string, outcome: string, isDone: (drawn: string) => boolean): Promise<void> {
    const start = this.screen.raw.length;
    const drawn = (): string => squeezed(this.screen.raw.slice(start));
    let [polls, redraws, length] = [0, 0, start];
    this.type(keys);
    await until(() => {
      this.#answerQueries();
      if (isDone(drawn())) return true;
      if (++polls % 50 > 0) return false;
      if (this.screen.raw.length > length && ++redraws % REDRAWS_BEFORE_REPEAT === 0) this.type(keys);
      length = this.screen.raw.length;
      this.child.terminal!.resize(COLUMNS + (++this.#resizes % 2), ROWS);
      return false;
    }).catch(() => {
      throw new Error(`The TUI never ${outcome}:\n${drawn().replace(/─+/g, "─").slice(-2000)}`);
    });
  }

  #answerQueries(): void {
    const fresh = this.screen.raw.slice(this.#answered);
    this.#answered += fresh.length;
    for (const [query, answer] of ANSWERS) if (fresh.includes(query)) this.type(answer);
  }
}

export function numberedAnswers(cli: StandIn): Model {
  return (turn) => turn.say(`Answer ${cli.turns.length}.`);
}

export function readHomeFile(cli: StandIn, path: string): string {
  return readFileSync(join(cli.home, path), "utf8");
}

/** The arguments of `cursorx run` in the line that says how to resume. */
export function resumeArguments([, line = ""]: string[]): string[] {
  return line.replace("Resume it with: cursorx run ", "").split(" ");
}
