/** The commands that cursorx answers itself, without spending a prompt. Any other command goes to Cursor as it is. */
import type * as acp from "@agentclientprotocol/sdk";
import type { Conversation } from "../agent/conversation.ts";
import { CursorxError } from "../core/errors.ts";
import type { Env } from "../core/folders.ts";
import { codeBlock } from "../core/wording.ts";
import type { CursorCommand } from "../cursor/session.ts";
import { journalFigures } from "../engine/journal-queries.ts";
import { describeTotals } from "../terminal/format.ts";
import { describeUndo, type UndoneFile } from "../workspace/report.ts";
import type { Asker } from "./asking.ts";

interface CommandContext {
  conversation: Conversation;
  asker: Asker;
  env: Env;
  signal: AbortSignal;
}

interface SlashCommand {
  description: string;
  flags: string[];
  /** Resolves to the reply, in Markdown. */
  run(context: CommandContext, flags: string[]): Promise<string>;
}

const COMMANDS: Record<string, SlashCommand> = {
  undo: {
    description: "Take the last turn's changes back",
    flags: ["--earlier", "--commands"],
    async run({ conversation, asker, signal }, flags) {
      const commands = flags.includes("--commands") || ((files: UndoneFile[]) => asker.undoesCommands(files, signal));
      const report = await conversation.undo({ earlier: flags.includes("--earlier"), commands, signal });
      return codeBlock(describeUndo(report).join("\n"));
    },
  },
  redo: {
    description: "Reverse the last undo",
    flags: [],
    run: async ({ conversation, signal }) => codeBlock(describeUndo(await conversation.redo(signal)).join("\n")),
  },
  diff: {
    description: "Show what the last turn changed",
    flags: ["--earlier", "--all"],
    async run({ conversation }, flags) {
      const { bytes, remarks } = await conversation.diff({
        earlier: flags.includes("--earlier"),
        all: flags.includes("--all"),
      });
      const blocks = [
        bytes.length > 0 && codeBlock(bytes.toString(), "diff"),
        remarks.length > 0 && codeBlock(remarks.join("\n")),
      ];
      return blocks.filter(Boolean).join("\n\n") || "Nothing has changed.";
    },
  },
  usage: {
    description: "Count the prompts that were sent",
    flags: [],
    async run({ conversation, env }) {
      const figures = journalFigures(env, conversation.id);
      if (!figures) return "No prompt has been counted yet.";
      const rows = {
        "This session": figures.conversation,
        "Last hour, in all": figures.lastHour,
        "Today, in all": figures.today,
      };
      return Object.entries(rows)
        .map(([span, totals]) => `- ${span}: ${describeTotals(totals)}`)
        .join("\n");
    },
  },
};

/** Lists our commands, and then those of Cursor's that have other names. */
export function listCommands(announced: readonly CursorCommand[]): acp.SessionUpdate {
  const ours = Object.entries(COMMANDS).map(([name, { description, flags }]) => ({
    name,
    description: flags.length > 0 ? `${description} (${flags.join(", ")})` : description,
  }));
  const theirs = announced.filter(({ name }) => !Object.hasOwn(COMMANDS, name));
  return { sessionUpdate: "available_commands_update", availableCommands: [...ours, ...theirs] };
}

/** The command of ours that a prompt's words give, if any. */
export function findCommand(blocks: acp.ContentBlock[]): ((context: CommandContext) => Promise<string>) | undefined {
  const first = blocks.find((block) => block.type === "text");
  const [, name = "", operand = ""] = /^\/(\w+)(?:\s+(.*))?$/s.exec(first?.text.trimEnd() ?? "") ?? [];
  if (!Object.hasOwn(COMMANDS, name)) return undefined;
  const command = COMMANDS[name]!;
  const words = operand.split(/\s+/).filter(Boolean);
  // Someone who names a file must not have the whole turn undone.
  const namesFile = name === "undo" && blocks.some(({ type }) => type === "resource_link" || type === "resource");
  if (!namesFile && words.every((word) => command.flags.includes(word)))
    return (context) => command.run(context, words);
  const takes = command.flags.length > 0 ? `only ${command.flags.join(" and ")}` : "nothing more";
  throw new CursorxError("usage", `/${name} takes ${takes}.`);
}
