import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { unifiedDiff } from "../../src/core/diff.ts";

const numbered = (count: number, prefix = "line") => Array.from({ length: count }, (_, n) => `${prefix} ${n + 1}`);
const text = (lines: string[]) => lines.map((line) => `${line}\n`).join("");

test("distant changes get a hunk each, with three lines around them", () => {
  const before = numbered(100);
  const after = before.with(49, "changed").toSpliced(0, 1);
  expect(unifiedDiff({ oldText: text(before), newText: text(after) })).toEqual([
    ...["@@ -1 +1 @@", "-line 1", " line 2", " line 3", " line 4"],
    ...[
      "@@ -47 +46 @@",
      " line 47",
      " line 48",
      " line 49",
      "-line 50",
      "+changed",
      " line 51",
      " line 52",
      " line 53",
    ],
  ]);
});

test("a new file is all additions, whatever its line endings", () => {
  expect(unifiedDiff({ newText: "a\r\nb\r\n" })).toEqual(["@@ -1 +1 @@", "+a", "+b"]);
});

test("a huge rewrite loses no line", () => {
  const diff = unifiedDiff({ oldText: text(numbered(50_000)), newText: text(numbered(50_000, "row")) });
  expect(diff).toHaveLength(100_001);
});

test("applying the diff to the old text gives the new one", async () => {
  const lines = fc.array(fc.constantFrom("a", "b", "c", "", "-x", "@@"), { maxLength: 40, size: "max" });
  const property = fc.property(lines, lines, (before, after) => {
    const patched: string[] = [];
    let at = 0;
    for (const line of unifiedDiff({ oldText: text(before), newText: text(after) })) {
      if (line.startsWith("@@")) patched.push(...before.slice(at, (at = Number.parseInt(line.slice(4)) - 1)));
      if (/^[- ]/.test(line)) expect(line.slice(1)).toBe(before[at++]!);
      if (/^[+ ]/.test(line)) patched.push(line.slice(1));
    }
    expect([...patched, ...before.slice(at)]).toEqual(after);
  });
  await fc.assert(property, { seed: 5, numRuns: 300 });
});
