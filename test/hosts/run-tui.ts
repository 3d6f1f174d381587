/** Drives a real program's TUI under the compiled `cursorx run`. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { binary } from "../support/binary.ts";
import type { Model, StandIn } from "../support/stand-in/stand-in.ts";
import { Pty } from "../support/terminal.ts";
import { until } from "../support/waiting.ts";

const PATIENCE_MS = 60_000;
const [COLUMNS, ROWS] = [120, 40];
/** The cursor's position and the terminal's kind, which a TUI waits to be told. */
const ANSWERS = [
  ["\x1b[6n", "\x1b[1;1R"],
  ["\x1b[c", "\x1b[?62c"],
] as const;

/** These TUIs place each word by itself, so what they print is compared without its spaces. */
const squeezed = (text: string): string => Bun.stripANSI(text).replace(/\s/g, "");

export class Tui extends Pty {
  #seen = 0;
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
    await tui.prints(ready).catch(async (error: unknown) => {
      await tui[Symbol.asyncDispose]();
      throw error;
    });
    return tui;
  }

  /** Waits until it draws these words. It draws only what has changed, so a resize now and then has it draw all. */
  async prints(words: string): Promise<void> {
    const fresh = (): string => this.screen.raw.slice(this.#seen);
    let polls = 0;
    const drawn = (): boolean => {
      this.#answerQueries();
      if (++polls % 50 === 0) this.child.terminal!.resize(COLUMNS + (++this.#resizes % 2), ROWS);
      return squeezed(fresh()).includes(squeezed(words));
    };
    await until(drawn, PATIENCE_MS).catch(() => {
      throw new Error(`The TUI never printed "${words}":\n${squeezed(fresh()).slice(-2000)}`);
    });
  }

  async press(keys: string, then: string): Promise<void> {
    this.#seen = this.screen.raw.length;
    this.type(keys);
    await this.prints(then);
  }

  /** Accepts a dialog. One that has only just opened ignores its keys, so Enter is pressed until these words show. */
  async accept(then: string): Promise<void> {
    using _ = setInterval(() => this.type("\r"), 2000);
    await this.press("\r", then);
  }

  /** Enters a line. An Enter that comes right after the text would be taken for part of a paste. */
  async enter(line: string, then = ""): Promise<void> {
    await this.press(line, "");
    await until(() => this.screen.raw.length > this.#seen, PATIENCE_MS);
    await Bun.sleep(400);
    await this.press("\r", then);
  }

  /** Sends a message, and gives the model that answered it. The stand-in must answer with `numberedAnswers`. */
  async ask(message: string): Promise<{ id: string; options: Record<string, string> }> {
    await this.enter(message, `Answer ${this.cli.turns.length + 1}.`);
    return this.cli.turns.at(-1)!.model;
  }

  /** Gives the last two lines that cursorx printed. */
  async quit(): Promise<string[]> {
    await this.enter("/exit");
    await until(() => (this.#answerQueries(), this.child.exitCode !== null), PATIENCE_MS);
    return Bun.stripANSI(this.screen.raw).trim().split(/\r*\n/).slice(-2);
  }

  /** cursorx leads the terminal's process group, which also holds the program. */
  override async [Symbol.asyncDispose](): Promise<void> {
    if (this.child.exitCode === null && this.child.signalCode === null) process.kill(-this.child.pid, "SIGKILL");
    await super[Symbol.asyncDispose]();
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
