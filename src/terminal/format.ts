/** How values are written for people, and for programs. */
import { sep } from "node:path";
import type { PromptTotals } from "../engine/journal-queries.ts";

/** JSON leaves DEL and the C1 controls bare, and a terminal would obey them. */
export function jsonText(value: unknown, indent?: number): string {
  const escape = (control: string): string => `\\u00${control.charCodeAt(0).toString(16)}`;
  return JSON.stringify(value, null, indent).replace(/[\x7f-\x9f]/g, escape);
}

export function counted(count: number, noun: string): string {
  return `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function grouped(count: number): string {
  return count.toLocaleString("en-US");
}

export function formatSize(bytes: number): string {
  if (bytes < 1000) return `${bytes} B`;
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} KB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

export function formatDuration(ms: number | undefined, decimals = 1): string | undefined {
  if (ms === undefined) return undefined;
  if (ms < 1000) return `${ms} ms`;
  if (ms < 120_000) return `${(ms / 1000).toFixed(decimals)} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${Math.round(ms / 3_600_000)} h`;
}

export function describeTotals({ prompts, warm, rebuilt, toolCalls, failures, usage }: PromptTotals): string {
  const counts = [
    `${counted(prompts, "prompt")} (${warm} warm, ${rebuilt} rebuilt)`,
    counted(toolCalls, "tool call"),
    counted(failures, "failure"),
    usage &&
      `by Cursor's count ${counted(usage.inputTokens, "token")} in and ${counted(usage.outputTokens, "token")} out`,
  ];
  return counts.filter(Boolean).join(", ");
}

/** Writes the start of a path in the home folder as `~`. */
export function shortenHome(path: string, home: string): string {
  return `${path}${sep}`.startsWith(home + sep) ? `~${path.slice(home.length)}` : path;
}
