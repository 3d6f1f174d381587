import { writeFile } from "node:fs/promises";
import { sep } from "node:path";
import { restoreCall, type SavedTurn, type Step } from "../agent/saved-session.ts";
import type { Part } from "../core/content.ts";
import { CursorxError } from "../core/errors.ts";
import { describeFileError, errorCodeOf } from "../core/files.ts";
import { oneLine, printable } from "../core/printable.ts";
import { callHeading, callOutcome, codeBlock, shortPath } from "../core/wording.ts";
import { attachedPath } from "../cursor/prompts.ts";

interface SessionContent {
  cwd: string;
  turns: readonly SavedTurn[];
}

/** A session as Markdown, with nothing in it that could steer a terminal. */
export function sessionMarkdown(name: string, { cwd, turns }: SessionContent): string {
  const blocks = turns.flatMap(({ prompt, reply, outcome }) => [
    "## You",
    ...prompt.map(partBlock),
    "## Cursor",
    ...reply.map((step) => stepBlock(step, cwd)),
    outcome === "completed" ? "" : `*(${outcome})*`,
  ]);
  return printable(`${[`# Session ${name}`, ...blocks].filter(Boolean).join("\n\n")}\n`);
}

/** Writes the session's Markdown to a new file that only the user can read. */
export async function exportSession(path: string, name: string, content: SessionContent): Promise<void> {
  if (content.turns.length === 0) throw new CursorxError("usage", "There is nothing to export yet.");
  try {
    await writeFile(path, sessionMarkdown(name, content), { flag: "wx", mode: 0o600 });
  } catch (cause) {
    const exists = errorCodeOf(cause) === "EEXIST";
    const message = exists ? `${path} already exists.` : `Cannot write ${path}: ${describeFileError(cause)}.`;
    throw new CursorxError("failed", message, { hint: "Name another file: /export FILE.", cause });
  }
}

function partBlock(part: Part): string {
  if (part.type === "image") return `*(${part.mimeType} attached)*`;
  const path = attachedPath(part);
  if (path !== undefined) return `*(\`${oneLine(path)}\` attached)*`;
  return part.note ? `> cursorx: ${oneLine(part.text)}` : part.text.trim();
}

function stepBlock(step: Step, cwd: string): string {
  if (step.type === "text") return step.text.trim();
  const { name, result, diffs = [] } = step;
  const call = restoreCall(step);
  const outcome = callOutcome(call);
  const patches = diffs.map(({ path, oldText, newText, deleted }) =>
    formatDiff(shortPath(path, cwd), oldText, deleted ? undefined : newText),
  );
  return [
    `> ${oneLine(callHeading(call, cwd) + (outcome && ` (${outcome})`))}`,
    ...(name === "shell" && result.trim() ? [codeBlock(printable(result), "text")] : []),
    ...(patches.some(Boolean) ? [codeBlock(printable(patches.join("")), "diff")] : []),
  ].join("\n\n");
}

/** One file's part of a unified diff. A text is `undefined` where the file does not exist. */
function formatDiff(path: string, oldText: string | undefined, newText: string | undefined): string {
  const name = path.replaceAll(sep, "/").replace(/^\//, "");
  const oldFileName = oldText === undefined ? "/dev/null" : `a/${name}`;
  const newFileName = newText === undefined ? "/dev/null" : `b/${name}`;
  if (oldText === newText) return "";
  if (!oldText && !newText) return `--- ${oldFileName}\n+++ ${newFileName}\n`;
  if (oldText?.includes("\0") || newText?.includes("\0"))
    return `Binary files ${oldFileName} and ${newFileName} differ\n`;
  return Bun.diff.createPatch(oldText ?? "", newText ?? "", { oldFileName, newFileName });
}
