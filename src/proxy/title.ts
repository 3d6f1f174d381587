import type { Message } from "../core/message.ts";
import { textOf } from "../core/content.ts";
import type { TurnEvent } from "../core/events.ts";
import { printable } from "../core/printable.ts";

const MAX_LENGTH = 50;

/** Answers a request for a title with the opening words of the user's message, which spends nothing. */
export async function* localTitle(messages: readonly Message[]): AsyncGenerator<TurnEvent> {
  yield { type: "text", text: shortened(firstLine(subjectOf(messages))) || "New conversation" };
  yield { type: "done", stopReason: "end_turn" };
}

/** OpenCode 1 sends the user's message last, where files come before the words. OpenCode 2 quotes it in a tag. */
function subjectOf(messages: readonly Message[]): string {
  const parts = messages.findLast((message) => message.role === "user")?.content ?? [];
  const text = textOf(parts.filter((part) => part.type === "text" && !part.text.startsWith("<system-")).slice(-1));
  const [opening, closing] = [text.indexOf("<message>\n"), text.lastIndexOf("\n</message>")];
  return opening !== -1 && opening < closing ? text.slice(opening + "<message>".length, closing) : text;
}

function firstLine(text: string): string {
  // `opencode run` puts quotes around a prompt.
  const lines = printable(
    text
      .trim()
      .replace(/^"(.*)"$/s, "$1")
      .slice(0, 4096),
  ).split("\n");
  const line = lines.find((candidate) => /[\p{L}\p{N}]/u.test(candidate) && !candidate.startsWith("```")) ?? "";
  return line
    .replace(/\s+/g, " ")
    .replace(/^(?: ?[#>*-]+ )+/, "")
    .trim();
}

/** Cuts between words where there are any, and never inside a character. */
function shortened(line: string): string {
  const characters = Array.from(new Intl.Segmenter().segment(line), ({ segment }) => segment);
  if (characters.length <= MAX_LENGTH) return line;
  const kept = characters.slice(0, MAX_LENGTH);
  const space = kept.lastIndexOf(" ");
  return `${kept.slice(0, space > MAX_LENGTH / 2 ? space : -1).join("")}…`;
}
