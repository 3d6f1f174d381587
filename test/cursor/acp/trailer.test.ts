import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { TrailerFilter } from "../../../src/cursor/acp/trailer.ts";
import { parseFailure } from "../../../src/cursor/failures.ts";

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
])("%j is a failure (%s) whole or cut in two, and never reaches the answer", (sentence, code) => {
  const wording = `\n\n${sentence}`;
  const cuts = [...wording].map((_, at) => [wording.slice(0, at), wording.slice(at)].filter(Boolean));
  for (const chunks of cuts) {
    expect(filter(["So far", "\n\n", ...chunks])).toMatchObject({ answer: "So far\n\n", failure: wording });
  }
  expect(filter([...wording])).toMatchObject({ answer: "", failure: wording });
  expect(parseFailure(wording)).toMatchObject({ code, hint: expect.stringMatching(/\w/) });
});

test.each([
  [["Cursor says:\n\nUpgrade your plan to continue"]],
  [["Upgrade your plan to continue"]],
  [["It says:", "\n\nUpgrade your plan to continue", " when the quota is spent."]],
  [["It says:", "\n\nError: T: [unavailable] down", "\nThat means the network."]],
  [["Node prints:", "\n\nError: ENOENT: no such file", ", so create it."]],
  [["Node prints:", "\n\nError: ", "TypeError: x is undefined"]],
  [["It says:", "\n\nWeekly usage", " limit reached."]],
  [["Some facts.", "\n\nThe rate limit is 100 a minute, and the context window is 200k."]],
  [["Some facts.", "\n\nYou can upgrade your plan to raise the usage limit."]],
  [["Some facts.", "\n\nWeekly usage limit reached means that you must wait."]],
  [["Some facts.", "\n\nThe usage limit exceeded message comes from the gateway."]],
  [["Some facts.", "\n\nYour prepaid balance is stored in the accounts table."]],
  [["Some facts.", "\n\nMax Mode Required is what Cursor says then."]],
  [["Some facts.", "\n\nIf you've hit your usage limit, wait."]],
  [["Some facts.", "\n\nTest traffic is not included in your usage."]],
  [["It says: ", "RetriableError: WritableIterable is closed"]],
  [["\n\nHello", " there"]],
  [["The banner says:", "\n\n", "Please", " sign", " in", " to", " continue"]],
  [["The banner says:", "\n\nUpgrade", " your plan", " to continue", "."]],
  [["The page says:", "\n\nRequest", " blocked", " We are unable to", " serve you"]],
  [["One", "\n\n", "Two", "\n", "\n", "Please", " note"]],
])("%j is an answer, and none of it waits for the end", (chunks) => {
  expect(filter(chunks)).toEqual({ streamed: chunks.join(""), answer: chunks.join(""), failure: undefined });
});

test.each([
  ["Weekly usage limit reached. It resets in 2 days.", "quota"],
  ["Claude Opus 5.5 is not included in your weekly usage Buy credits to continue.", "quota"],
  ["You've hit your free requests limit.", "quota"],
  ["Your team has reached its budget limit.", "quota"],
  ["Your prepaid balance is used up.", "quota"],
  ["Increase limits for faster responses You’re out of usage. Switch to Auto.", "quota"],
  ["Weekly usage limit reached.\nIt resets in 2 days.\n\nSee the dashboard.", "quota"],
  ["You have reached your monthly limit for this model.", "quota"],
  ["Your team's budget limit has been reached.", "quota"],
  ["You've used up your credits.", "quota"],
  ["Upgrade your plan to continue using this model.", "quota"],
  ["ActionRequiredError: Accept the new terms", "refused"],
  ["Please log in to continue", "signed_out"],
  ["Error: TypeError: Cannot read properties of undefined", "failed"],
  ["Error: Error: boom\n    at main (index.js:1)", "failed"],
  ["Error: RetriableError: [internal] Failed to run step, exceeded max retries", "failed"],
  ["Error: RetriableError: Agent turn stopped after repeated resume attempts made no progress", "failed"],
  ['Error: I: AI Model Not Found Model name is not valid: "x"', "model_unavailable"],
  ["Max Mode Required The model needs Max Mode.", "model_unavailable"],
])("%j as one last chunk is a final failure (%s)", (sentence, code) => {
  const wording = `\n\n${sentence}`;
  expect(filter(["So far", wording])).toMatchObject({ answer: "So far", failure: wording });
  expect(parseFailure(wording)).toMatchObject({ code, retryable: false });
});

test.each([
  "\n\nWords that nobody has seen before.",
  "Something went wrong communicating with the server. Please try again.",
])("%j is a failure only as the turn's only output", (chunk) => {
  expect(filter([chunk]).failure).toBe(chunk);
  expect(filter(["So far", chunk]).streamed).toBe(`So far${chunk}`);
});

test("the teardown error does not turn a failure before it into an answer", () => {
  const chunks = ["\n\nUpgrade your plan to continue", "\n\nError: RetriableError: WritableIterable is closed"];
  expect(filter(chunks)).toMatchObject({ answer: "", failure: chunks[0] });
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
