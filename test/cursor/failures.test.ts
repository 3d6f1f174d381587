import { expect, test } from "bun:test";
import { exitFailure } from "../../src/cursor/failures.ts";

test.each([
  ["Error: Authentication required. Please run 'agent login' first", "signed_out"],
  ["⚠ Warning: The provided API key is invalid.", "signed_out"],
  ["Error: Your macOS login keychain is locked.", "signed_out"],
  ["Cannot use this model: x. Available models: auto", "model_unavailable"],
  ["ActionRequiredError: Named models unavailable Free plans can only use Auto.", "quota"],
  ["RetriableError: [resource_exhausted] Error", "rate_limited"],
  ["✗ Failed to reach the Cursor API.", "network"],
  ["TypeError: fetch failed", "network"],
  ["Error: 429 Too Many Requests", "rate_limited"],
  ["Loaded the author's oauth plugin", "crashed"],
])("an exit with %j on stderr is %s, however much was logged first", (words, code) => {
  const error = exitFailure({ code: 1, stderr: `${"Some log line\n".repeat(200)}${words}` });
  expect([error.code, error.message]).toEqual([code, expect.stringContaining(words.slice(-15))]);
  expect(error.message.length).toBeLessThan(600);
});

test("an old warning is not blamed for a kill", () => {
  expect(exitFailure({ code: 137, stderr: "rate limit is near" })).toMatchObject({ code: "crashed" });
});
