import { expect, test } from "bun:test";
import { ModelMenu } from "../../src/launch/model-menu.ts";

const usual = { contextWindow: 200_000, contextSizes: ["200k", "1m"], efforts: ["low", "high"], fast: true };
const MENU = new ModelMenu([
  { ...usual, id: "gpt-5.5", name: "GPT" },
  { ...usual, id: "claude-sonnet-4-6", name: "Sonnet", thinking: true },
]);

test.each([
  ["gpt-5.5-high", "gpt-5.5", "gpt-5.5-high", "high"],
  ["gpt-5.5-low-fast@1m", "gpt-5.5-fast@1m", "gpt-5.5-low-fast@1m", "low"],
  ["claude-4.6-sonnet-high-thinking", "claude-sonnet-4-6", "claude-sonnet-4-6-high-thinking", "high"],
])("%s is the picker's row %s, with its effort apart", (name, id, fullId, effort) => {
  expect(MENU.require(name)).toMatchObject({ id, fullId, effort });
});
