/** The commands that cursorx answers itself, without spending a prompt. Any other command goes to Cursor as it is. */
import type * as acp from "@agentclientprotocol/sdk";
import { CHANGE_COMMANDS, readChangeFlags } from "../agent/change-commands.ts";
import type { Conversation } from "../agent/conversation.ts";
import type { Env } from "../core/folders.ts";
import { quoteForShell, truncate } from "../core/printable.ts";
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
  summary: string;
  flags?: string[];
  /** Resolves to the reply, in Markdown. */
  run(context: CommandContext, operand: string): Promise<string>;
}

/** An editor draws all of a reply at once. */
const DIFF_LENGTH = 128 * 1024;

const COMMANDS: Record<string, SlashCommand> = {
  undo: {
    ...CHANGE_COMMANDS.undo,
    async run({ conversation, asker, signal }, operand) {
      const { earlier, commands } = readChangeFlags("undo", operand);
      const ask = (files: UndoneFile[]): Promise<boolean> => asker.undoesCommands(files, signal);
      return codeBlock(
        describeUndo(await conversation.undo({ earlier, commands: commands || ask, signal })).join("\n"),
      );
    },
  },
  redo: {
    ...CHANGE_COMMANDS.redo,
    async run({ conversation, signal }, operand) {
      readChangeFlags("redo", operand);
      return codeBlock(describeUndo(await conversation.redo(signal)).join("\n"));
    },
  },
  diff: {
    ...CHANGE_COMMANDS.diff,
    async run({ conversation }, operand) {
      const { bytes, remarks } = await conversation.diff(readChangeFlags("diff", operand));
      const diff = bytes.toString();
      const blocks = [
        diff && codeBlock(truncate(diff, DIFF_LENGTH), "diff"),
        diff.length > DIFF_LENGTH &&
          `\`cursorx sessions diff ${`${quoteForShell(conversation.id)} ${operand}`.trim()}\` shows all of it.`,
        remarks.length > 0 && codeBlock(remarks.join("\n")),
      ];
      return blocks.filter(Boolean).join("\n\n") || "Nothing has changed.";
    },
  },
  usage: {
    summary: "Count the prompts that were sent",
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
  const ours = Object.entries(COMMANDS).map(([name, { summary, flags = [] }]) => ({
    name,
    description: flags.length > 0 ? `${summary} (${flags.join(", ")})` : summary,
  }));
  const theirs = announced.filter(({ name }) => !Object.hasOwn(COMMANDS, name));
  return { sessionUpdate: "available_commands_update", availableCommands: [...ours, ...theirs] };
}

/** The command of ours that a prompt's words give, if any. */
export function findCommand(blocks: acp.ContentBlock[]): ((context: CommandContext) => Promise<string>) | undefined {
  const first = blocks.find((block) => block.type === "text");
  const [, name = "", operand = ""] = /^\/(\w+)(?:\s+(.*))?$/s.exec(first?.text.trimEnd() ?? "") ?? [];
  if (!Object.hasOwn(COMMANDS, name)) return undefined;
  // A file that the user names may be a block of its own, which must not let the rest pass for a bare /undo.
  const hasMore =
    name === "undo" && blocks.some((block) => block !== first && (block.type !== "text" || block.text.trim()));
  return (context) => COMMANDS[name]!.run(context, hasMore ? "@file" : operand);
}
