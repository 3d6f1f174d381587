import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { TrailerFilter } from "../../../src/cursor/acp/trailer.ts";
import { failureOf } from "../../../src/cursor/failures.ts";

function filter(chunks) {
  const trailer = new TrailerFilter();
  const streamed = chunks.map((chunk) => trailer.push(chunk)).join("");
  const failure = trailer.takeFailure();
  return { streamed, failure, answer: streamed + trailer.release() };
}

test.each([
  ["Upgrade your plan to continue", "quota"],
  ["Add a payment method to continue", "quota"],
  ["Please sign in to continue", "signed_out"],
  ["Error: [unauthenticated] Error", "signed_out"],
  ["Check your settings to continue", "refused"],
  ["Error: RetriableError: [canceled] http/2 stream closed with error code CANCEL (0x8)", "network"],
  ["Error: RetriableError: Connection stalled", "network"],
  ["Error: S: [resource_exhausted] Error", "rate_limited"],
  ["Error: RetriableError: [invalid_argument] Error", "failed"],
  ["Error: ActionRequiredError: You've hit your usage limit", "quota"],
  ["Error: NonRetriableError: The conversation is too long", "context_overflow"],
  ["Request blocked We are unable to complete this request", "refused"],
])("%j is a failure (%s) however it is cut, and never reaches the answer", (sentence, code) => {
  const wording = `\n\n${sentence}`;
  const cuts = [...wording].map((_, at) => [wording.slice(0, at), wording.slice(at)].filter(Boolean));
  for (const chunks of [...cuts, [...wording]]) {
    expect(filter(["So far", "\n\n", ...chunks])).toMatchObject({ answer: "So far\n\n", failure: wording });
  }
  expect(failureOf(wording)).toMatchObject({ code, hint: expect.stringMatching(/\w/) });
});

test.each([
  [["Cursor says:\n\nUpgrade your plan to continue"]],
  [["Upgrade your plan to continue"]],
  [["It says:", "\n\nUpgrade your plan to continue", " when the quota is spent."]],
  [["It says:", "\n\nError: T: [unavailable] down", "\nThat means the network."]],
  [["Node prints:", "\n\nError: ENOENT: no such file"]],
  [["Node prints:", "\n\nError: [object Object]"]],
  [["One", "\n\n", "Two", "\n", "\n", "Please", " note"]],
])("%j is an answer, and none of it waits for the end", (chunks) => {
  expect(filter(chunks)).toEqual({ streamed: chunks.join(""), answer: chunks.join(""), failure: undefined });
});

test("no text is lost, reordered or made up", async () => {
  const pieces = [
    "\n",
    "\n\n",
    "Error: ",
    "T: ",
    "[unavailable]",
    "Upgrade your plan",
    " to continue",
    "x",
    "\n\nError",
  ];
  const property = fc.property(fc.array(fc.constantFrom(...pieces)), (chunks) => {
    const { answer, failure = "" } = filter(chunks);
    expect(answer + failure).toBe(chunks.join(""));
  });
  await fc.assert(property, { seed: 4, numRuns: 2000 });
});
