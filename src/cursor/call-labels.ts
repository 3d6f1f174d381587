import { printable } from "../core/printable.ts";

/** Cursor's own ids hold newlines. */
export function newCallId(): string {
  return `call_${crypto.randomUUID().slice(-12)}`;
}

export function callTitle(text: string): string {
  return printable(text).replace(/\s+/g, " ").trim() || "Tool";
}

/** The output of a search. */
export function tally(count: number, noun: "match" | "file"): string {
  return `${count} ${count === 1 ? noun : { match: "matches", file: "files" }[noun]}`;
}
