import { CursorxError } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import { suggest } from "../core/suggest.ts";
import { type CommandEntry, parseArguments } from "./shared/command.ts";
import { toExitCode } from "./shared/exit-codes.ts";

const COMMANDS: Record<string, CommandEntry> = {
  repl: { description: "Talk to Cursor in the terminal, or run one turn with -p", load: () => import("./repl.ts") },
  proxy: { description: "Serve Cursor's models to any OpenAI or Anthropic client", load: () => import("./proxy.ts") },
  run: {
    description: "Run Codex, Claude Code, Copilot CLI or any program on Cursor's models",
    load: () => import("./run.ts"),
  },
  acp: { description: "Be the agent of Zed, JetBrains, Neovim or another editor", load: () => import("./acp.ts") },
  mcp: { description: "Let Claude Code, Codex or another agent hand work to Cursor", load: () => import("./mcp.ts") },
  "pi-shim": { description: "Serve the Pi extension. Pi starts this itself", load: () => import("./pi-shim.ts") },
  install: { description: "Add Cursor's models to Pi or OpenCode", load: () => import("./install.ts") },
  uninstall: { description: "Remove Cursor's models from Pi or OpenCode", load: () => import("./uninstall.ts") },
  models: { description: "List the account's models", load: () => import("./models.ts") },
  login: { description: "Sign in to Cursor", load: () => import("./login.ts") },
  logout: { description: "Sign out of Cursor", load: () => import("./logout.ts") },
  status: { description: "Show the Cursor CLI and who is signed in", load: () => import("./status.ts") },
  sessions: {
    description: "List saved sessions, wait for tasks, and undo or apply their changes",
    load: () => import("./sessions.ts"),
  },
  logs: { description: "Show the latest prompts to Cursor", load: () => import("./logs.ts") },
  usage: { description: "Sum up the prompts by day, host and model", load: () => import("./usage.ts") },
  ps: { description: "List the conversations and Cursor processes that are running", load: () => import("./ps.ts") },
  stop: { description: "End conversations and their Cursor processes", load: () => import("./stop.ts") },
  doctor: { description: "Check what works with your Cursor CLI", load: () => import("./doctor.ts") },
  completion: { description: "Print a completion script for bash, zsh or fish", load: () => import("./completion.ts") },
  task: { description: "Run a detached turn", hidden: true, load: () => import("./task.ts") },
  keeper: { description: "Hold Cursor open for repl --warm", hidden: true, load: () => import("./keeper.ts") },
  "put-back": {
    description: "Restore a program's default model after a killed run",
    hidden: true,
    load: () => import("./put-back.ts"),
  },
  complete: {
    description: "Complete a command line for those scripts",
    hidden: true,
    load: async () => ({ default: (await import("./completion.ts")).completer(LISTED) }),
  },
};

const LISTED: Record<string, CommandEntry> = Object.fromEntries(
  Object.entries(COMMANDS).filter(([, { hidden }]) => !hidden),
);

const FLAGS_FOLLOW = "Flags follow their command, as in `cursorx ps --json`.";
const TO_ASK = 'To ask Cursor, run `cursorx -p "your prompt"`.';

/** Runs the subcommand that `args` names, and resolves to the exit code. */
export async function runCommandLine(args: string[], env: Env): Promise<number> {
  try {
    return await dispatch(args, env);
  } catch (thrown) {
    const error = CursorxError.from(thrown);
    const { reportError } = await import("./shared/messages.ts");
    reportError(error);
    return toExitCode(error);
  }
}

async function dispatch([name, ...args]: string[], env: Env): Promise<number> {
  name ??= (await atTerminal()) ? "repl" : "--help";
  if (name === "--help" || name === "-h" || name === "help") {
    if (args[0] && !args[0].startsWith("-")) return dispatch([args[0], "--help"], env);
    const { overview } = await import("./shared/help.ts");
    console.log(await overview(LISTED));
    return 0;
  }
  if (name.startsWith("-")) {
    if (await meansRepl([name, ...args])) return dispatch(["repl", name, ...args], env);
    throw new CursorxError("usage", `${JSON.stringify(name)} is not a command.`, { hint: `${FLAGS_FOLLOW} ${TO_ASK}` });
  }
  if (!Object.hasOwn(COMMANDS, name)) throw await unknownCommand(name);

  const { description, ...entry } = COMMANDS[name]!;
  const { default: command } = await entry.load();
  try {
    const { flags, operands } = parseArguments(command, args);
    if (!flags.help) return await command.run({ flags, operands, env });
  } catch (thrown) {
    const error = CursorxError.from(thrown);
    if (command.reportError?.(error, args)) return toExitCode(error);
    throw error;
  }

  const { usage } = await import("./shared/help.ts");
  console.log(await usage(name, description, command));
  return 0;
}

/** The word may be an action of `sessions`, a slip of the keys, or the start of a prompt. */
async function unknownCommand(name: string): Promise<CursorxError> {
  const { default: sessions } = await import("./sessions.ts");
  const isAction = (await sessions.operands!.complete!([], {})).includes(name);
  const [meant] = isAction ? [`\`cursorx sessions ${name}\``] : suggest(name, Object.keys(LISTED));
  const hint = meant ? `Did you mean ${meant}?` : `\`cursorx --help\` lists the commands. ${TO_ASK}`;
  return new CursorxError("usage", `${JSON.stringify(name)} is not a command.`, { hint });
}

/**
 * Whether arguments that begin with a flag are those of `repl`: with -p, -c or --detach, and at a terminal. A command's
 * name among them rules the terminal out, or `cursorx --json ps` would spend a prompt on the word "ps".
 */
async function meansRepl(args: string[]): Promise<boolean> {
  if (args.some((arg) => /^(--print|--continue|--detach|-[pc]{1,2})$/.test(arg))) return true;
  const namesCommand = args.some((arg, at) => Object.hasOwn(LISTED, arg) && !/^(-s|--session)$/.test(args[at - 1]!));
  return !namesCommand && (await atTerminal());
}

async function atTerminal(): Promise<boolean> {
  const { isatty } = await import("node:tty");
  return isatty(0) && isatty(1);
}
