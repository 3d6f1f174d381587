import type { Env } from "../core/folders.ts";
import { oneLine, quoteForShell } from "../core/printable.ts";
import { ownTotals } from "../engine/journal-queries.ts";
import { counted, formatSize, grouped } from "../terminal/format.ts";
import type { Program } from "./program.ts";

/**
 * Says what the run spent and how to resume it, since the command that the program prints leaves cursorx out.
 * `typed` is the program as the user named it. The text is empty for a run that sent nothing.
 */
export function describeRun(typed: string, program: Program, chatIds: readonly string[], env: Env): string {
  const totals = ownTotals(env);
  if (!totals?.prompts && chatIds.length === 0) return "";
  const { prompts = 0, toolCalls = 0, sentBytes = 0, usage } = totals ?? {};
  const spent = [counted(prompts, "prompt"), counted(toolCalls, "tool call"), `${formatSize(sentBytes)} sent`];
  if (usage) spent.push(`${grouped(usage.inputTokens)} tokens in and ${grouped(usage.outputTokens)} out`);

  const resume = program.resumeArguments?.(chatIds, env);
  const lines = [`This run spent on Cursor: ${spent.join(", ")}.`];
  if (resume) lines.push(`Resume it with: cursorx run ${[typed, ...resume].map(quoteForShell).join(" ")}`);
  return `\n${lines.map((line) => `${oneLine(line)}\n`).join("")}`;
}
