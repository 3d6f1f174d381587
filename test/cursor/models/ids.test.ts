import { describe, expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { EFFORTS } from "../../../src/core/model.ts";
import { nearestEffort, normaliseFamily, resolveModel } from "../../../src/cursor/models/ids.ts";
import { foldListing, parseListing } from "../../../src/cursor/models/listing.ts";
import { rowsOf } from "../../support/published-recordings.ts";
import { RECORDINGS } from "../../support/shared-material.ts";

const FAMILIES = [
  "auto",
  "composer-2.5",
  "claude-sonnet-4-6",
  "gpt-5.5",
  "grok-4.6",
  "gpt-5.1-codex-max",
  "gpt-5.1-codex",
];
const resolve = (id, options = {}) => resolveModel({ id, ...options }, FAMILIES);

test.each([
  ["auto", { family: "auto" }],
  ["default[]", { family: "auto" }],
  [" Composer-2.5-Fast ", { family: "composer-2.5", fast: true }],
  ["claude-sonnet-4-6", { family: "claude-sonnet-4-6" }],
  ["claude-sonnet-4-6@1M", { family: "claude-sonnet-4-6", context: "1m" }],
  ["claude-4.6-sonnet-medium", { family: "claude-sonnet-4-6", effort: "medium", thinking: false }],
  ["claude-4.6-sonnet-medium-thinking", { family: "claude-sonnet-4-6", effort: "medium", thinking: true }],
  ["sonnet-4.6", { family: "claude-sonnet-4-6", thinking: false }],
  ["sonnet-4.6-thinking", { family: "claude-sonnet-4-6", thinking: true }],
  ["gpt-5.5-extra-high-fast@1m", { family: "gpt-5.5", effort: "xhigh", thinking: false, fast: true, context: "1m" }],
  ["gpt-5.5[reasoning=low]@1m", { family: "gpt-5.5", effort: "low", context: "1m", options: { reasoning: "low" } }],
  ["gpt-5.5[1m]", { family: "gpt-5.5", context: "1m", options: { context: "1m" } }],
  ["auto-smart", { family: "auto" }],
  ["auto-cost", { family: "auto", options: { optimize_for: "cost" } }],
  ["cursor-grok-4.6-fast", { family: "grok-4.6", fast: true }],
  ["gpt-5.1-codex-max-fast:high", { family: "gpt-5.1-codex-max", effort: "high", thinking: false, fast: true }],
  [
    "gpt-5.5[verbosity=low]:high",
    { family: "gpt-5.5", effort: "high", thinking: false, options: { verbosity: "low" } },
  ],
  ["gpt-5.5@1m:low", { family: "gpt-5.5", effort: "low", thinking: false, context: "1m" }],
  ["gpt-5.1-codex-max", { family: "gpt-5.1-codex-max" }],
  ["gpt-5.1-codex-max-high", { family: "gpt-5.1-codex-max", effort: "high", thinking: false }],
])("reads %j", (id, choice) => expect(resolve(id)).toEqual(choice));

test("an option beats what the id spells", () => {
  const options = { effort: "none", fast: false, context: "200k" };
  expect(resolve("sonnet-4.6-thinking-high-fast@1m", options)).toMatchObject({ ...options, thinking: false });
  expect(resolve("sonnet-4.6", { effort: "low" })).toMatchObject({ thinking: true });
});

test("a model that the account lacks is an error with suggestions", () => {
  const hint = expect.stringContaining("Did you mean composer-2.5?");
  expect(() => resolve("composer-1.5")).toThrow(expect.objectContaining({ code: "model_unavailable", hint }));
});

test.each([
  ["xhigh", ["low", "high", "max"], "high"],
  ["none", ["medium", "low"], "low"],
  ["max", ["low", "xhigh"], "xhigh"],
  ["low", [], undefined],
])("the nearest to %s among %j is %s", (wanted, offered, nearest) =>
  expect(nearestEffort(wanted, offered)).toBe(nearest),
);

test("any id that is spelled from a family and options reads back as those", async () => {
  const parts = fc.tuple(
    fc.constantFrom(...FAMILIES.slice(0, -1)),
    fc.option(fc.constantFrom(...EFFORTS)),
    fc.boolean(),
  );
  const property = fc.property(parts, fc.option(fc.constantFrom("1m", "272k")), ([family, effort, fast], size) => {
    const id = [family, effort, fast && "fast"].filter(Boolean).join("-") + (size ? `@${size}` : "");
    const choice = resolve(id);
    expect([choice.family, choice.effort ?? null, choice.fast ?? false, choice.context ?? null]).toEqual([
      family,
      effort,
      fast,
      size,
    ]);
  });
  await fc.assert(property, { seed: 5, numRuns: 500 });
});

test("any text is either one of the families or a typed error", async () => {
  const piece = fc.oneof(
    fc.constantFrom(...FAMILIES, "-max", "-fast", "@", "@1m", "[", "]", "=", "__proto__", "\n"),
    fc.string(),
  );
  const property = fc.property(fc.array(piece, { maxLength: 5 }), (pieces) => {
    let outcome;
    try {
      outcome = resolve(pieces.join("")).family;
    } catch (error) {
      outcome = error.code;
    }
    expect([...FAMILIES, "model_unavailable"]).toContain(outcome);
  });
  await fc.assert(property, { seed: 6, numRuns: 2000 });
  expect(() => resolve(`auto${"-fast".repeat(1e6)}`)).toThrow("has no model");
});

test("a listing may hold colours, markers and stray spaces", () => {
  const text =
    "\x1b[2K\x1b[GLoading models…\nAvailable models\n\n\x1b[36mx-1-high\x1b[0m - X  1 1M High\u200b  (current, default)\r\nx-1-fast - X 1 Fast\n\nTip: use --model <id> - or not";
  expect(foldListing(parseListing(text))).toMatchObject([
    { id: "x-1", name: "X 1", efforts: ["medium", "high"], fast: true },
  ]);
});

describe.skipIf(!RECORDINGS)("the recorded `agent models`", () => {
  const recorded = (pattern) =>
    readFileSync([...new Bun.Glob(pattern).scanSync({ cwd: RECORDINGS, absolute: true })][0], "utf8");
  const rows = () => parseListing(recorded(join("print", "*", "live_models.txt")));

  test("each of its 217 ids names a family of the recorded ACP list, and no two mean the same", () => {
    const { models } = rowsOf(recorded("acp/*/parameterized*/**/*.jsonl"))[1].result;
    const families = models.availableModels.map(({ modelId }) => normaliseFamily(modelId));
    const choices = rows().map(({ id }) => resolveModel({ id }, families));
    expect(new Set(choices.map((choice) => JSON.stringify(choice))).size).toBe(217);
    for (const [index, { label }] of rows().entries()) {
      expect([label, choices[index].fast ?? false]).toEqual([label, /\bFast\b/.test(label)]);
    }
  });

  test("folds into 35 families", () => {
    const models = foldListing(rows());
    expect(models).toHaveLength(35);
    expect(models.find(({ id }) => id === "claude-opus-5")).toMatchObject({
      name: "Claude Opus 5",
      efforts: ["low", "medium", "high", "xhigh", "max"],
      thinking: true,
      fast: true,
    });
  });
});
