import { expect, test } from "bun:test";
import { CursorxError } from "../../src/core/errors.ts";
import { wordForPi } from "../../src/pi/error-wording.ts";

test("an error that must not be retried reads the same to people, and no longer to Pi", () => {
  const error = new CursorxError("timeout", "Cursor timed out after 500 s.", { hint: "Look at the network." });
  expect(wordForPi(error)).not.toMatch(/timed out|500/);
  expect(wordForPi(error).replaceAll("\u2060", "")).toBe(error.describe());
});

test("an ordinary error is passed on unchanged, without escape sequences", () => {
  expect(wordForPi(new CursorxError("signed_out", "Not signed in.\x1b[2J"))).toBe("Not signed in.");
});
