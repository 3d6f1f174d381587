import type { FileDiff } from "./events.ts";

/** Bun has this since 1.5, and its published types do not yet. */
interface BunWithDiff {
  diff: {
    hunks(
      before: string,
      after: string,
      options: { context: number },
    ): { oldStart: number; newStart: number; lines: string[] }[];
  };
}

/** The lines of a diff, each starting with `+`, `-` or a space, under an `@@ -old +new @@` line for each hunk. */
export function unifiedDiff({ oldText = "", newText }: Pick<FileDiff, "oldText" | "newText">): string[] {
  return (Bun as unknown as BunWithDiff).diff
    .hunks(withPlainEndings(oldText), withPlainEndings(newText), { context: 3 })
    .flatMap(({ oldStart, newStart, lines }) => [`@@ -${oldStart} +${newStart} @@`, ...lines]);
}

/** A difference in line endings could not be seen, and would only make unchanged lines look changed. */
function withPlainEndings(text: string): string {
  return text.replaceAll("\r\n", "\n").replace(/[^\n]$/, "$&\n");
}
