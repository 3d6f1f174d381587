import { expect, test } from "bun:test";
import { oneLine, printable } from "../../src/core/printable.ts";
import { patchLines } from "../../src/repl/display/activity.ts";
import { createStyle } from "../../src/terminal/style.ts";

test.each([
  ["colours and titles", "a\x1b[31mb\x1b]0;title\x07c\x9b0m\td\r\n", "abc\td\n"],
  ["an escape that is never ended, with its line alone", "a\x1b]0;title\nb", "a\nb"],
  ["the control in a wrongly decoded quotation mark", "â€œaâ€\x9d b", "â€œaâ€ b"],
])("drops %s", (_, text, expected) => {
  expect(printable(text)).toBe(expected);
});

test("a name cannot reverse the rest of its line", () => {
  expect(oneLine("report\u202Efdp.sh\u2067 שלום")).toBe("reportfdp.sh שלום");
});

test("a diff hides nothing of a line, and shows a CRLF file like any other", () => {
  expect(patchLines("+echo hi \x1b]; rm -r src\r\n+a\u202Eb\rc\n", createStyle({ isTTY: false }, {}))).toEqual([
    "+echo hi \\u{1b}]; rm -r src",
    "+a\\u{202e}b\\u{d}c",
  ]);
});
