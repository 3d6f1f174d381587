import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { findExcess, MAX_DEPTH, MAX_VALUES } from "../../src/wire/json-limits.ts";

test("measures depth exactly, whatever the strings hold", async () => {
  const awkward = fc.string({ unit: fc.constantFrom("[", "{", "]", "}", '"', "\\", "é") });
  await fc.assert(
    fc.property(awkward, fc.integer({ min: MAX_DEPTH - 2, max: MAX_DEPTH + 2 }), (text, depth) => {
      let value: unknown = text;
      for (let level = 0; level < depth; level++) value = level % 2 ? [text, value] : { [text]: value };
      return Boolean(findExcess(JSON.stringify(value))) === depth > MAX_DEPTH;
    }),
    { seed: 1, numRuns: 300 },
  );
});

test("notices the shortest text that is too deep", () => {
  expect(findExcess("[".repeat(MAX_DEPTH + 1) + "]".repeat(MAX_DEPTH + 1))).toBe("is nested more than 128 levels deep");
});

test("counts values, and none inside a string", () => {
  const list = (length) => JSON.stringify(new Array(length).fill(0));

  expect(findExcess(list(MAX_VALUES))).toBeUndefined();
  expect(findExcess(list(MAX_VALUES + 1))).toBe("holds more than 2 million values");
  expect(findExcess(JSON.stringify([list(MAX_VALUES + 1)]))).toBeUndefined();
});
