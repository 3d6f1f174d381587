import { type ArgsDef, type CommandDef, renderUsage } from "citty";
import { VERSION } from "../../core/version.ts";
import type { Command } from "./command.ts";

const PROGRAM = {
  name: "cursorx",
  version: VERSION,
  description: "Your Cursor subscription's models in Pi, OpenCode, Codex, Claude Code, a terminal and code",
};

const EXAMPLES = [
  "EXAMPLES",
  "",
  "  cursorx doctor                           Check your set-up",
  "  cursorx                                  Talk at the terminal",
  '  cursorx -p "Explain this project"        Run one turn. `cursorx repl --help` lists the flags',
  "  cursorx sessions undo                    Take that turn's changes back",
  "  cursorx --version                        Print the version",
];

export async function overview(commands: Record<string, { description: string }>): Promise<string> {
  const subCommands: Record<string, CommandDef> = {};
  for (const [name, { description }] of Object.entries(commands)) subCommands[name] = { meta: { name, description } };
  return [await render({ meta: PROGRAM, subCommands }), "", ...EXAMPLES].join("\n");
}

export async function usage(name: string, description: string, { flags, operands, details }: Command): Promise<string> {
  const args: ArgsDef = {};
  if (operands) args[operands.name] = { type: "positional", required: false, description: operands.description };
  for (const [flag, { type, description, short, valueHint, options }] of Object.entries(flags)) {
    args[flag] = { type, description, alias: short, valueHint: options?.join("|") ?? valueHint };
  }
  const text = await render({ meta: { name, description }, args }, { meta: PROGRAM });
  return [text, ...(details ?? [])].join("\n");
}

async function render(command: CommandDef, parent?: CommandDef): Promise<string> {
  const text = await renderUsage(command, parent);
  return (Bun.enableANSIColors ? text : Bun.stripANSI(text)).replace(/ +$/gm, "");
}
