import { expect, test } from "bun:test";
import { printable } from "../../src/core/printable.ts";

test.each([
  ["colours and titles", "a\x1b[31mb\x1b]0;title\x07c\x9b0m\td\r\n", "abc\td\n"],
  ["an escape that is never ended, with its line alone", "a\x1b]0;title\nb", "a\nb"],
  ["the control in a wrongly decoded quotation mark", "â€œaâ€\x9d b", "â€œaâ€ b"],
])("drops %s", (_, text, expected) => {
  expect(printable(text)).toBe(expected);
});
