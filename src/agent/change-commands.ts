/** The slash commands over a turn's changes, which a terminal and an editor both offer. */
import { CursorxError } from "../core/errors.ts";

export const CHANGE_COMMANDS = {
  undo: { summary: "Take the last turn's changes back", flags: ["--earlier", "--commands"] },
  redo: { summary: "Reverse the last undo", flags: [] },
  diff: { summary: "Show what the last turn changed", flags: ["--earlier", "--all"] },
} satisfies Record<string, { summary: string; flags: string[] }>;

/** Reads what follows the command. Throws for any other word, since someone who names a file must not have the whole turn undone. */
export function readChangeFlags(
  name: keyof typeof CHANGE_COMMANDS,
  operand: string,
): Record<"earlier" | "commands" | "all", boolean> {
  const flags: string[] = CHANGE_COMMANDS[name].flags;
  const words = operand.split(/\s+/).filter(Boolean);
  if (words.some((word) => !flags.includes(word))) {
    const takes = flags.length > 0 ? `only ${flags.join(" and ")}` : "nothing more";
    throw new CursorxError("usage", `/${name} covers a whole turn, and takes ${takes}.`);
  }
  return { earlier: words.includes("--earlier"), commands: words.includes("--commands"), all: words.includes("--all") };
}
