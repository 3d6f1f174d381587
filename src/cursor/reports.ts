/** What both backends need to read Cursor's reports of calls, results and todos, and to put them in words. */
import type { Todo, ToolKind } from "../core/events.ts";
import { oneLine } from "../core/printable.ts";
import { isObject, type JsonObject, stringOr } from "../wire/json.ts";

/** The tools that search the workspace, and report `hits`. */
export const SEARCH_KINDS: readonly ToolKind[] = ["grep", "glob", "ls"];

export const TODO_STATUSES: Todo["status"][] = ["pending", "in_progress", "completed", "cancelled"];

export const CONTENT_KEPT = "Cursor kept the content, which is too large to report.";

const PLURALS = { match: "matches", file: "files", problem: "problems" };
const BLOCK_NOUNS = new Map<unknown, string>([
  ["image", "Image"],
  ["audio", "Audio"],
  ["resource", "Resource"],
  ["resource_link", "Link"],
]);

/** Cursor's own ids hold newlines. */
export function newCallId(): string {
  return `call_${crypto.randomUUID().slice(-12)}`;
}

export function callTitle(text: string): string {
  return oneLine(text) || "Tool";
}

/** The output of a tool that only counts. */
export function tally(count: number, noun: keyof typeof PLURALS): string {
  return `${count} ${count === 1 ? noun : PLURALS[noun]}`;
}

/** Why a call was refused, from the fields that Cursor may put it in. Its stock words for a plain no say nothing. */
export function findReason(...places: unknown[]): { reason?: string } {
  const texts = places.flatMap((place) => (isObject(place) ? [place.reason, place.error] : [place]));
  const reason = texts.map((text) => stringOr(text, "").trim()).find(Boolean);
  return reason && !/^user rejected\b/i.test(reason) ? { reason } : {};
}

/** A content block as text. What is not text is named, so that it does not vanish unnoticed. */
export function blockText(block: JsonObject): string {
  if (typeof block.text === "string") return block.text;
  const noun = BLOCK_NOUNS.get(block.type);
  if (!noun) return "";
  const { text, uri, name, mimeType } = isObject(block.resource) ? block.resource : block;
  const facts = [name, uri, mimeType].map((fact) => oneLine(stringOr(fact, "")).slice(0, 500)).filter(Boolean);
  const label = facts.length > 0 ? `${noun}: ${facts.join(", ")}` : noun;
  return typeof text === "string" ? `\n[${label}]\n${text}\n` : `\n[${label}]\n`;
}

/** A session's todos. Cursor sends either the whole list or only the entries that changed. */
export class TodoList {
  readonly #todos = new Map<string, Todo>();

  /** Returns the whole list. */
  update(todos: Todo[], merge: boolean): Todo[] {
    if (!merge) this.#todos.clear();
    for (const [index, { id: given, content, status }] of todos.entries()) {
      const id = given || String(index + 1);
      this.#todos.set(id, { id, content: content || (this.#todos.get(id)?.content ?? ""), status });
    }
    return [...this.#todos.values()];
  }
}
