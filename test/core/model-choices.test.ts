import { expect, test } from "bun:test";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { listEfforts, pairTiers, savedModels } from "../../src/core/model-choices.ts";
import type { ModelInfo } from "../../src/core/model.ts";
import { sandbox } from "../support/sandbox.ts";

const FAMILY: ModelInfo = {
  id: "opus",
  name: "Opus",
  contextWindow: 300_000,
  contextSizes: ["300k", "1m"],
  efforts: ["low", "high"],
  thinking: false,
  fast: true,
};

test("offers each context size once, on each tier", () => {
  expect(pairTiers(FAMILY)).toEqual([
    {
      standard: { id: "opus", name: "Opus", contextWindow: 300_000 },
      fast: { id: "opus-fast", name: "Opus Fast", contextWindow: 300_000 },
    },
    {
      standard: { id: "opus@1m", name: "Opus 1M", contextWindow: 1_000_000 },
      fast: { id: "opus-fast@1m", name: "Opus Fast 1M", contextWindow: 1_000_000 },
    },
  ]);
});

test("offers a way to switch thinking off only where there is one", () => {
  expect(listEfforts(FAMILY)).toEqual(["low", "high"]);
  expect(listEfforts({ ...FAMILY, thinking: true })).toEqual(["none", "low", "high"]);
  expect(listEfforts({ ...FAMILY, thinking: true, efforts: [] })).toEqual(["none", "medium"]);
  expect(listEfforts({ ...FAMILY, efforts: [] })).toEqual([]);
});

test("reads saved models, and takes a damaged file for none", () => {
  using box = sandbox();
  const path = join(box.home, "models.json");
  expect(savedModels(path)).toBeUndefined();
  for (const models of [null, [], "auto", [null], [{ id: "auto" }], [{ ...FAMILY, contextSizes: [1] }]]) {
    writeFileSync(path, JSON.stringify({ models }));
    expect(savedModels(path)).toBeUndefined();
  }
  writeFileSync(path, JSON.stringify({ models: [FAMILY] }));
  expect(savedModels(path)).toEqual([FAMILY]);
});
