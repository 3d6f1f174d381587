import { parseArgs } from "node:util";
import { CursorxError } from "../../core/errors.ts";
import type { Env } from "../../core/folders.ts";
import { didYouMean } from "../../core/suggest.ts";

export interface Flag {
  type: "string" | "boolean";
  description: string;
  short?: string;
  /** Names the value in the help. A shell completes `file`, `dir`, a model's `id` and a session's `name`. */
  valueHint?: string;
  multiple?: true;
  /** The only values allowed. */
  options?: readonly string[];
}

type Flags = Record<string, Flag>;
type Value<F extends Flag> = F extends { options: readonly (infer Option)[] }
  ? Option
  : F["type"] extends "string"
    ? string
    : boolean;
export type FlagValues<F extends Flags> = {
  [Name in keyof F]?: F[Name] extends { multiple: true } ? Value<F[Name]>[] : Value<F[Name]>;
};

export interface Command<F extends Flags = Flags> {
  flags: F;
  /** Describes the words after the flags. Without it, any are refused. */
  operands?: {
    name: string;
    description: string;
    /** The operands are a program and its own arguments, which get every flag that the command does not know. */
    isCommandLine?: true;
    /** What a shell offers after the `earlier` operands. */
    complete?(earlier: string[], env: Env): readonly string[] | Promise<readonly string[]>;
  };
  /** The lines that end its help. */
  details?: string[];
  /** Resolves to the exit code. A `CursorxError` that it throws is printed and mapped to one. */
  run(input: { flags: FlagValues<F>; operands: string[]; env: Env }): Promise<number>;
  /** Reports a failure in the command's own format, a bad flag included. False leaves it to the usual message. */
  reportError?(error: CursorxError, args: string[]): boolean;
}

/** A row of the table of commands. */
export interface CommandEntry {
  description: string;
  /** For cursorx's own use: left out of the help, suggestions and completion. */
  hidden?: true;
  load(): Promise<{ default: Command }>;
}

export const HELP_FLAG = { help: { type: "boolean", short: "h", description: "Show the help" } } as const;

/** More rows or days than the journal holds. */
const MAX_COUNT = 1_000_000;
/** A timer cannot wait much longer. */
const MAX_TIMEOUT_SECONDS = 2_000_000;

export function defineCommand<const F extends Flags>(command: Command<F>): Command<F> {
  return command;
}

/** Parses strictly: a lenient parser would send a mistyped flag's value to the model as the prompt. */
export function parseArguments(command: Command, given: string[]): { flags: FlagValues<Flags>; operands: string[] } {
  const options: Flags = { ...command.flags, ...HELP_FLAG };
  const args = command.operands?.isCommandLine ? gatherOwnFlags(command.flags, given) : given;
  const { values, positionals, tokens } = parseArgs({ args, options, strict: false, tokens: true });

  for (const token of tokens) {
    if (token.kind !== "option") continue;
    if (!Object.hasOwn(options, token.name)) {
      const word = args[token.index]!;
      if (command.operands && /^[^=]*\s/.test(word)) {
        throw new CursorxError("usage", `${JSON.stringify(word.split("\n", 1)[0])} was read as a flag.`, {
          hint: "Put -- before text that starts with a dash.",
        });
      }
      const known = Object.keys(options).map((name) => `--${name}`);
      throw new CursorxError("usage", `Unknown flag ${token.rawName}.`, { hint: didYouMean(token.rawName, known) });
    }
    const fault = findFault(options[token.name]!, token.value, token.inlineValue);
    if (fault) throw new CursorxError("usage", `${token.rawName} ${fault}.`);
  }
  if (!command.operands && positionals.length > 0) {
    throw new CursorxError("usage", `Unexpected argument ${JSON.stringify(positionals[0])}.`);
  }
  return { flags: values as FlagValues<Flags>, operands: positionals };
}

/**
 * Moves the command's own flags before a `--`, and the program with its arguments behind it. Once those have begun,
 * a flag with a short form is the program's, since it may well have the same one, and so is a `--`.
 */
function gatherOwnFlags(flags: Flags, args: string[]): string[] {
  const own: string[] = [];
  const commandLine: string[] = [];
  const rest = [...args];
  while (rest.length > 0 && rest[0] !== "--") {
    const arg = rest.shift()!;
    const [, flag] =
      Object.entries(flags).find(([name, { short }]) => arg.split("=")[0] === `--${name}` || arg === `-${short}`) ?? [];
    const isOwn = commandLine.length === 0 ? arg.startsWith("-") : flag && !(flag.short && commandLine.length > 1);
    if (!isOwn) commandLine.push(arg);
    else own.push(arg, ...(flag?.type === "string" && !arg.includes("=") ? rest.splice(0, 1) : []));
  }
  return [...own, "--", ...commandLine, ...rest.slice(commandLine.length > 1 ? 0 : 1)];
}

/** The value of a flag that counts rows or days. */
export function parseCount(flag: string, text: string | undefined, least: number): number | undefined {
  if (text === undefined) return undefined;
  if (/^\d+$/.test(text) && Number(text) >= least) return Math.min(Number(text), MAX_COUNT);
  throw new CursorxError("usage", `${flag} must be a whole number from ${least} up, not ${JSON.stringify(text)}.`);
}

/** Reads the value of `--timeout`, in seconds. */
export function parseTimeout(text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  const seconds = Number(text);
  if (seconds > 0 && seconds <= MAX_TIMEOUT_SECONDS) return seconds;
  throw new CursorxError(
    "usage",
    `--timeout must be a number of seconds above 0 and at most ${MAX_TIMEOUT_SECONDS}, not ${JSON.stringify(text)}.`,
  );
}

/** The error for a word that is none of the `known` ones, such as an unknown `action`. */
export function unknownWord(noun: string, typed: string, known: readonly string[]): CursorxError {
  return new CursorxError("usage", `Unknown ${noun} ${JSON.stringify(typed)}.`, { hint: didYouMean(typed, known) });
}

function findFault(flag: Flag, value: string | undefined, inline: boolean | undefined): string | undefined {
  if (flag.type === "boolean") return value === undefined ? undefined : "takes no value";
  if (!value || (!inline && /^-\D/.test(value))) return "needs a value";
  if (flag.options && !flag.options.includes(value)) {
    return `must be one of ${flag.options.join(", ")}, not ${JSON.stringify(value)}`;
  }
  return undefined;
}
