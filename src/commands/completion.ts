/**
 * Each shell's script asks `cursorx complete`, so that it never falls behind the commands. The answer is a line for
 * each candidate, with any description after a tab, or one line `:file` or `:dir` that leaves paths to the shell.
 */
import { CursorxError } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import bash from "./completion-scripts/cursorx.bash" with { type: "text" };
import fish from "./completion-scripts/cursorx.fish" with { type: "text" };
import zsh from "./completion-scripts/cursorx.zsh" with { type: "text" };
import { type Command, type CommandEntry, defineCommand, type Flag, HELP_FLAG, unknownWord } from "./shared/command.ts";

const SCRIPTS: Record<string, string> = { bash, zsh, fish };
const SHELLS = Object.keys(SCRIPTS);

export default defineCommand({
  flags: {},
  operands: {
    name: "shell",
    description: "bash, zsh or fish",
    complete: (earlier) => (earlier.length === 0 ? SHELLS : []),
  },

  async run({ operands }) {
    const shell = operands.join(" ");
    if (!shell) throw new CursorxError("usage", "Name the shell.", { hint: `Choose from ${SHELLS.join(", ")}.` });
    if (!SHELLS.includes(shell)) throw unknownWord("shell", shell, SHELLS);
    console.log(SCRIPTS[shell]!.trimEnd());
    return 0;
  },
});

/** The command that the scripts call, with the words up to the cursor. It starts no Cursor. */
export function completer(commands: Record<string, CommandEntry>): Command {
  return {
    flags: {},
    operands: { name: "words", description: "The command line, up to the word to complete" },
    async run({ operands, env }) {
      const word = operands.at(-1) ?? "";
      const candidates = await listCandidates(operands.slice(0, -1), word, commands, env);
      const lines = candidates.filter((line) => isPaths(line) || (line.startsWith(word) && !/[^\P{Cc}\t]/u.test(line)));
      if (lines.length > 0) console.log(lines.join("\n"));
      return 0;
    },
  };
}

async function listCandidates(
  before: string[],
  word: string,
  commands: Record<string, CommandEntry>,
  env: Env,
): Promise<readonly string[]> {
  const [name, ...args] = (before[0] ?? word).startsWith("-") ? ["repl", ...before] : before;
  if (name === undefined || (name === "help" && args.length === 0)) return described(commands, "");
  if (!Object.hasOwn(commands, name) || args.includes("--")) return [];
  const { flags, operands } = (await commands[name]!.load()).default;
  const flagTakingValue = (arg: string | undefined): Flag | undefined =>
    Object.entries(flags).find(
      ([long, { type, short }]) => type === "string" && (arg === `--${long}` || (short && arg === `-${short}`)),
    )?.[1];

  const [, inline] = /^(--[^=]+)=/.exec(word) ?? [];
  const flag = flagTakingValue(inline ?? args.at(-1));
  if (flag) return (await listFlagValues(flag, env)).map((it) => (inline && !isPaths(it) ? `${inline}=${it}` : it));
  if (word.startsWith("-")) return described({ ...flags, ...HELP_FLAG }, "--");
  const earlier = args.filter((arg, index) => !arg.startsWith("-") && !flagTakingValue(args[index - 1]));
  return (await operands?.complete?.(earlier, env)) ?? [];
}

async function listFlagValues({ options = [], valueHint }: Flag, env: Env): Promise<readonly string[]> {
  if (valueHint === "file" || valueHint === "dir") return [`:${valueHint}`];
  if (valueHint === "name") {
    const { SessionStore } = await import("../agent/session-store.ts");
    return new SessionStore(env).names();
  }
  if (valueHint === "id") {
    const { prepare } = await import("./shared/engine.ts");
    const { modelIds } = await import("../repl/completion.ts");
    const { cursor } = await prepare({}, env);
    return modelIds((await cursor.models({ discover: "never" })).models);
  }
  return options;
}

function described(entries: Record<string, { description: string }>, prefix: string): string[] {
  return Object.entries(entries).map(([name, { description }]) => `${prefix}${name}\t${description}`);
}

function isPaths(line: string): boolean {
  return line === ":file" || line === ":dir";
}
