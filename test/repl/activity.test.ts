import { expect, test } from "bun:test";
import { spelledOut } from "../../src/core/printable.ts";
import { toolDetails, toolLine, usageLines } from "../../src/repl/display/activity.ts";
import { createStyle } from "../../src/terminal/style.ts";

const plain = createStyle({ isTTY: true, columns: 24 }, { NO_COLOR: "1" });
const call = {
  id: "1",
  kind: "shell",
  title: "Run",
  arguments: { command: "npm run a-very-long\nscript" },
  status: "failed",
};

test("a narrow window clips a tool's title and keeps its exit code", () => {
  expect(toolLine({ ...call, exitCode: 2 }, "/", plain)).toBe("✗ Shell npm ru… (exit 2)");
});

test("a hook's reason is shown whole, as text", () => {
  const refused = { ...call, status: "rejected", reason: "Not on\x1b[2J Fridays,\nplease" };
  expect(toolLine(refused, "/", plain)).toBe("⊘ Shell npm r… (not allowed: Not on Fridays, please)");
});

test("a command shows the end of its output, and a read shows none", () => {
  const output = "1\n2\n3\n4\n5\n6\n7\n\x1b[31m8\x1b[0m\n";
  expect(toolDetails({ ...call, output }, plain)).toEqual(["  … 3 earlier lines", "  4", "  5", "  6", "  7", "  8"]);
  expect(toolDetails({ ...call, kind: "read", status: "completed", output }, plain)).toEqual([]);
});

test("a diff is coloured, and a long one is cut with a count", () => {
  const edit = (oldText, newText) => ({ ...call, kind: "edit", diff: { path: "a", oldText, newText } });
  expect(toolDetails(edit("a\n", "b\n"), createStyle({ isTTY: true }, {})).slice(1)).toEqual([
    "  \x1b[31m-a\x1b[39m",
    "  \x1b[32m+b\x1b[39m",
  ]);
  expect(toolDetails(edit(undefined, "x\n".repeat(100)), plain).at(-1)).toStartWith("  … 61 more lines");
});

test("token counts show only when Cursor reported them", () => {
  const spend = { inputTokens: 1200, outputTokens: 34, cacheReadTokens: 5, cacheWriteTokens: 0 };
  const piped = createStyle({}, {});
  expect(usageLines({ spend }, piped)).toEqual(["Tokens: 1,200 in, 34 out, 5 cache read, 0 cache write"]);
  expect(usageLines({ context: spend }, piped)).toEqual([]);
});

test("nothing in a request for approval is hidden", () => {
  expect(spelledOut("echo \x1b]0;; rm x\x07\r\u202e")).toBe("echo \\u{1b}]0;; rm x\\u{7}\\u{d}\\u{202e}");
});
