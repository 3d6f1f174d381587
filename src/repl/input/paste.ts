/**
 * A paste is text. Three characters mean something when typed: an `@` attaches, a first `/` starts a command, and a last
 * `\` continues the line. Pasted, each is held as one of Unicode's noncharacters, which exist for such inner use. It
 * so stays known as pasted through every edit and in the history, and becomes itself again when it is shown or sent.
 */
import { printable } from "../../core/printable.ts";

const ACTIVE = "@/\\";
const INERT = "\ufdd0\ufdd1\ufdd2";

/** Text that the user did not type, fit to go into a draft. */
export function inert(text: string): string {
  return printable(text.replace(/\r\n?/g, "\n")).replace(/@|^\/|\\$/g, (active) => INERT[ACTIVE.indexOf(active)]!);
}

export function literal(entry: string): string {
  return entry.replace(/[\ufdd0-\ufdd2]/g, (held) => ACTIVE[INERT.indexOf(held)]!);
}

/** An editor does not tell what was pasted into it, so only the words that were typed `before` keep their meaning. */
export function afterEditing(before: string, after: string): string {
  const typed = new Set(before.match(/\S+/g));
  return inert(after).replace(/\S+/g, (word) => (typed.has(literal(word)) ? literal(word) : word));
}
