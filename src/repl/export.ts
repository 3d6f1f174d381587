import { writeFile } from "node:fs/promises";
import type { SavedSession } from "../agent/saved-session.ts";
import type { Part } from "../core/content.ts";
import { CursorxError, messageOf } from "../core/errors.ts";
import { errorCodeOf } from "../core/files.ts";
import { printable } from "../core/printable.ts";
import { attachedPath } from "../cursor/prompts.ts";
import { oneLine } from "./display/style.ts";

type Transcript = { cwd: string; turns: readonly SavedSession["turns"][number][] };
type Step = Transcript["turns"][number]["reply"][number];

/** A session as Markdown, with nothing in it that could steer a terminal. */
export function sessionMarkdown(name: string, { cwd, turns }: Transcript): string {
  const blocks = turns.flatMap(({ prompt, reply, outcome }) => [
    ...["## You", ...prompt.map(partBlock)],
    ...["## Cursor", ...reply.map((step) => stepBlock(step, cwd)), outcome === "completed" ? "" : `*(${outcome})*`],
  ]);
  return printable(`${[`# Session ${name}`, ...blocks].filter(Boolean).join("\n\n")}\n`);
}

/** Writes it to a file that must be new, and that only the user can read. */
export async function exportSession(path: string, name: string, transcript: Transcript): Promise<void> {
  if (transcript.turns.length === 0) throw new CursorxError("usage", "There is nothing to export yet.");
  try {
    await writeFile(path, sessionMarkdown(name, transcript), { flag: "wx", mode: 0o600 });
  } catch (cause) {
    const exists = errorCodeOf(cause) === "EEXIST";
    const message = exists ? `${path} already exists.` : `Cannot write ${path}: ${messageOf(cause)}.`;
    throw new CursorxError("failed", message, { hint: "Name another file: /export FILE.", cause });
  }
}

function partBlock(part: Part): string {
  if (part.type === "image") return `*(${part.mimeType} attached)*`;
  const path = attachedPath(part);
  if (path !== undefined) return `*(\`${oneLine(path)}\` attached)*`;
  return part.note ? `> cursorx: ${oneLine(part.text)}` : part.text.trim();
}

function stepBlock(step: Step, _cwd: string): string {
  if (step.type === "text") return step.text.trim();
  const heading = `> ${oneLine(step.title)} (${step.status === "running" ? "interrupted" : step.status})`;
  const output = step.name === "shell" && step.result.trim() ? [fenced(step.result, "text")] : [];
  return [heading, ...output].join("\n\n");
}

function fenced(text: string, language: string): string {
  const longestRun = (printable(text).match(/`+/g) ?? []).reduce((longest, run) => Math.max(longest, run.length), 2);
  const fence = "`".repeat(longestRun + 1);
  return `${fence}${language}\n${text.replace(/\n$/, "")}\n${fence}`;
}
