import { writeFile } from "node:fs/promises";
import type { Exchange, Step } from "../agent/saved-session.ts";
import { textOf } from "../core/content.ts";
import { CursorxError, messageOf } from "../core/errors.ts";
import { oneLine } from "./display/style.ts";

/** Writes the turns as Markdown, to a file that must be new. */
export async function exportTurns(path: string, name: string, turns: readonly Exchange[]): Promise<void> {
  if (turns.length === 0) throw new CursorxError("usage", "There is nothing to export yet.");
  const blocks = [`# Session ${name}`, ...turns.flatMap(blocksOf)].filter(Boolean);
  try {
    await writeFile(path, `${blocks.join("\n\n")}\n`, { flag: "wx" });
  } catch (cause) {
    const exists = (cause as NodeJS.ErrnoException).code === "EEXIST";
    const message = exists ? `${path} already exists.` : `Cannot write ${path}: ${messageOf(cause)}.`;
    throw new CursorxError("failed", message, { hint: "Name another file: /export FILE.", cause });
  }
}

function blocksOf({ prompt, reply, outcome }: Exchange): string[] {
  const images = prompt.flatMap((part) => (part.type === "image" ? [`*(${part.mimeType} attached)*`] : []));
  const ending = outcome === "completed" ? "" : `*(${outcome})*`;
  return ["## You", textOf(prompt).trim(), ...images, "## Cursor", ...reply.map(blockOf), ending];
}

function blockOf(step: Step): string {
  if (step.type === "text") return step.text.trim();
  const heading = `> ${oneLine(step.title)} (${step.status === "running" ? "interrupted" : step.status})`;
  return step.name === "shell" && step.result.trim()
    ? `${heading}\n\n${step.result.trimEnd().replace(/^/gm, "    ")}`
    : heading;
}
