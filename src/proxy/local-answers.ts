/** The side requests that the proxy answers itself, so that they spend nothing. */
import type { StopReason, Turn } from "../core/events.ts";
import { printable } from "../core/printable.ts";
import { objectOrEmpty } from "../wire/json.ts";
import type { ParsedRequest } from "./dialects/dialect.ts";
import { type HostProfile, lastTexts } from "./hosts/host.ts";

const TITLE_LENGTH = 50;
const NAME_WORDS = 4;

export async function* localAnswer(text: string, stopReason: StopReason = "end_turn"): Turn {
  if (text) yield { type: "text", text };
  yield { type: "done", stopReason };
}

/**
 * The opening words of the user's message, in which attached files come first. Asked for as JSON, it is `{ title }`,
 * or a `{ name }` such as `fix-the-login-bug`.
 */
export function localTitle({ messages, json }: ParsedRequest, host: HostProfile): string {
  const text = lastTexts(messages).findLast((candidate) => !host.isNote(candidate)) ?? "";
  const { maxLength } = objectOrEmpty(objectOrEmpty(json?.schema?.properties).title);
  const length = typeof maxLength === "number" ? maxLength : TITLE_LENGTH;
  const title = shortened(firstLine(host.titleSubject?.(text) ?? text), length) || "New conversation";
  if (Bun.deepEquals(json?.schema?.required, ["name"])) {
    const words = title.toLowerCase().match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];
    return JSON.stringify({ name: words.slice(0, NAME_WORDS).join("-") });
  }
  return json ? JSON.stringify({ title }) : title;
}

function firstLine(text: string): string {
  const lines = printable(text.trim().slice(0, 4096)).split("\n");
  const line = lines.find((candidate) => /[\p{L}\p{N}]/u.test(candidate) && !candidate.startsWith("```")) ?? "";
  return line
    .replace(/\s+/g, " ")
    .replace(/^(?: ?[#>*-]+ )+/, "")
    .trim();
}

/** Cuts between words where there are any, and never inside a character. */
function shortened(line: string, length: number): string {
  const characters = Array.from(new Intl.Segmenter().segment(line), ({ segment }) => segment);
  if (characters.length <= length) return line;
  const kept = characters.slice(0, length);
  const space = kept.lastIndexOf(" ");
  return `${kept.slice(0, space > length / 2 ? space : -1).join("")}…`;
}
