import { AlwaysAllowed, type Hooks, type PermissionChoice, requestedCommand } from "../agent/hooks.ts";
import type { Answer, PermissionRequest, PlanVerdict, Question } from "../core/events.ts";
import { oneLine, spelledOut } from "../core/printable.ts";
import { dimmed, wrapped } from "../terminal/style.ts";
import type { UndoneFile } from "../workspace/report.ts";
import { type Interrupt, readLine } from "./input/line-editor.ts";
import { literal } from "./input/paste.ts";
import type { Terminal } from "./terminal.ts";

const YES = /^y(es)?$/i;
const NO = /^no?$/i;
const ALWAYS = /^a(lways)?$/i;
const LISTED_FILES = 20;

/** Puts Cursor's requests to the user. Each session has its own, so an answer of "always" ends with the session. */
export class Asker {
  readonly #alwaysAllowed = new AlwaysAllowed();

  readonly hooks: Hooks = {
    onPermission: (request, { signal }) => this.#alwaysAllowed.decide(request, () => this.#permission(request, signal)),
    onPlan: (_plan, { signal }) => this.#plan(signal),
    onQuestion: (questions, { signal }) => this.#questions(questions, signal),
  };

  constructor(
    private readonly terminal: Terminal,
    private readonly onInterrupt: (key: Interrupt) => void,
  ) {}

  /** Called when the user changes who approves. */
  forgetAlways(): void {
    this.#alwaysAllowed.forget();
  }

  /** Whether Cursor may run the hooks that a project brings. */
  async trusts(files: string[], signal: AbortSignal): Promise<boolean> {
    this.#heading("Trust this project?");
    this.#note(`Cursor would run its hooks without asking. They are in:\n${files.map(spelledOut).join("\n")}`);
    const choices = "y yes, from now on · n no, leave";
    return YES.test(await this.#read(choices, ["yes", "no"], signal));
  }

  /** Whether an undo is to take these files too, which a command may have changed, or the user. */
  async undoesCommands(files: UndoneFile[], signal: AbortSignal): Promise<boolean> {
    const more = files.length - LISTED_FILES;
    const lines = files.slice(0, LISTED_FILES).map(({ path, reason }) => oneLine(`${path}: ${reason}`));
    this.#heading("Undo these changes too? They may be a command's, or your own.");
    this.#note([...lines, ...(more > 0 ? [`… and ${more} more, which /diff shows`] : [])].join("\n"));
    const choices = "y yes, all · n no, only Cursor's edits";
    return YES.test(await this.#read(choices, ["yes", "no"], signal));
  }

  async #permission(request: PermissionRequest, signal: AbortSignal): Promise<PermissionChoice> {
    const { kind, title, detail, call } = request;
    // A title is one line, on which the rest of a command could pass for part of a comment.
    const command = requestedCommand(request);
    this.#heading(`Allow ${spelledOut(command ? `\`${command}\`` : title)}?`);
    if (detail) this.#note(spelledOut(detail));
    const always = call?.mcp ? "this tool" : `this ${kind === "shell" ? "command" : "request"}`;
    const choices = `y yes · n no · a always allow ${always} in this session`;
    const answer = await this.#read(choices, ["yes", "no", "always"], signal);
    if (ALWAYS.test(answer)) return "always";
    return YES.test(answer) ? "once" : "reject";
  }

  async #plan(signal: AbortSignal): Promise<PlanVerdict> {
    this.#heading("Accept this plan?");
    const answer = await this.#read("y yes · n no · or say what to change", ["yes", "no"], signal, Boolean);
    if (YES.test(answer)) return { accepted: true };
    return answer && !NO.test(answer) ? { accepted: false, reason: answer } : { accepted: false };
  }

  async #questions(questions: Question[], signal: AbortSignal): Promise<Answer[] | undefined> {
    const answers: Answer[] = [];
    for (const question of questions) {
      const optionIds = await this.#question(question, signal);
      if (!optionIds) return undefined;
      answers.push({ questionId: question.id, optionIds });
    }
    return answers;
  }

  async #question({ prompt, options, allowMultiple }: Question, signal: AbortSignal): Promise<string[] | undefined> {
    const { screen, style } = this.terminal;
    this.#heading(oneLine(prompt));
    screen.print(options.flatMap(({ label }, index) => wrapped(oneLine(label), style.columns, `  ${index + 1}. `)));
    const readChoices = (line: string): string[] | undefined => {
      const ids = [...new Set(line.split(/[\s,]+/).map((number) => options[Number(number) - 1]?.id))];
      return ids.every((id) => id !== undefined) && (allowMultiple || ids.length === 1) ? ids : undefined;
    };
    const choices = `${allowMultiple ? "one or more numbers" : "a number"} · s skip`;
    const digits = allowMultiple || options.length > 9 ? [] : options.map((_, index) => String(index + 1));
    return readChoices(
      await this.#read(choices, [...digits, "skip"], signal, (line) => readChoices(line) !== undefined),
    );
  }

  #heading(text: string): void {
    const { screen, style } = this.terminal;
    screen.print(wrapped(style.paint("bold", text), style.columns, `${style.paint("yellow", "?")} `));
  }

  #note(text: string): void {
    const { screen, style } = this.terminal;
    screen.print(dimmed(text, style, "  "));
  }

  /**
   * Reads one of the `words`, its first letter, or a line that `isValid`. Resolves to an empty answer when the user
   * pressed Ctrl-D, or the turn was cancelled.
   */
  async #read(
    choices: string,
    words: string[],
    signal: AbortSignal,
    isValid?: (line: string) => boolean,
  ): Promise<string> {
    const { screen, keyboard, style } = this.terminal;
    // Without this pause, the end of an "okay" that was meant for the next prompt would be taken for a yes.
    await keyboard.pauseInTyping(signal);
    const marker = `  ${style.paint("yellow", "›")} `;
    const header = (): string[] => dimmed(choices, style, "  ");
    const accepts = (line: string): boolean =>
      words.some((word) => [word, word[0]].includes(line.trim().toLowerCase())) || (isValid?.(line.trim()) ?? false);
    const request = { marker, header, accepts, quickAnswers: words, signal, onInterrupt: this.onInterrupt };
    const answer = literal((await readLine(this.terminal, request)) ?? "");
    if (answer) screen.print(wrapped(answer, style.columns, marker));
    return answer.trim();
  }
}
