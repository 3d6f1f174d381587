import type { FileDiff } from "./events.ts";

const CONTEXT_LINES = 3;
/** A change whose comparison table would be larger is shown as one block removed and one added. */
const MAX_CELLS = 4_000_000;

/** The lines of a diff, each starting with `+`, `-` or a space, under an `@@ -old +new @@` line for each hunk. */
export function unifiedDiff({ oldText = "", newText }: Pick<FileDiff, "oldText" | "newText">): string[] {
  const marked = markLines(linesOf(oldText), linesOf(newText));
  const isChange = (line: string): boolean => !line.startsWith(" ");
  const shown: string[] = [];
  let [oldNumber, newNumber, inHunk] = [1, 1, false];
  for (const [index, line] of marked.entries()) {
    const near = marked.slice(Math.max(0, index - CONTEXT_LINES), index + CONTEXT_LINES + 1).some(isChange);
    if (near && !inHunk) shown.push(`@@ -${oldNumber} +${newNumber} @@`);
    if (near) shown.push(line);
    inHunk = near;
    if (!line.startsWith("+")) oldNumber++;
    if (!line.startsWith("-")) newNumber++;
  }
  return shown;
}

function linesOf(text: string): string[] {
  return text === "" ? [] : text.replace(/\r?\n$/, "").split(/\r?\n/);
}

function markLines(before: string[], after: string[]): string[] {
  const shorter = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < shorter && before[head] === after[head]) head++;
  while (head + tail < shorter && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  return [
    ...mark(" ", before.slice(0, head)),
    ...markChange(before.slice(head, before.length - tail), after.slice(head, after.length - tail)),
    ...mark(" ", before.slice(before.length - tail)),
  ];
}

/** Keeps a longest common subsequence. */
function markChange(before: string[], after: string[]): string[] {
  if (before.length * after.length > MAX_CELLS) return [...mark("-", before), ...mark("+", after)];
  const width = after.length + 1;
  const table = new Uint16Array((before.length + 1) * width);
  const common = (from: number, to: number): number => table[from * width + to]!;
  for (let from = before.length - 1; from >= 0; from--) {
    for (let to = after.length - 1; to >= 0; to--) {
      table[from * width + to] =
        before[from] === after[to]
          ? common(from + 1, to + 1) + 1
          : Math.max(common(from + 1, to), common(from, to + 1));
    }
  }

  const marked: string[] = [];
  let [from, to] = [0, 0];
  while (from < before.length && to < after.length) {
    if (before[from] === after[to]) {
      marked.push(` ${before[from++]}`);
      to++;
    } else if (common(from + 1, to) >= common(from, to + 1)) marked.push(`-${before[from++]}`);
    else marked.push(`+${after[to++]}`);
  }
  return [...marked, ...mark("-", before.slice(from)), ...mark("+", after.slice(to))];
}

function mark(sign: string, lines: string[]): string[] {
  return lines.map((line) => sign + line);
}
