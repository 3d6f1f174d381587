import { expect, test } from "bun:test";
import { withAliases } from "../../src/cursor/models/ids.ts";
import { ModelMenu } from "../../src/launch/model-menu.ts";

const usual = { contextWindow: 200_000, contextSizes: ["200k", "1m"], efforts: ["low", "high"], fast: true };
const MENU = new ModelMenu([
  { ...usual, id: "gpt-5.5", name: "GPT" },
  { ...usual, id: "claude-sonnet-4-6", name: "Sonnet", thinking: true },
]);

test.each([
  ["gpt-5.5-high", "gpt-5.5", "gpt-5.5-high", "high"],
  ["gpt-5.5-low-fast@1m", "gpt-5.5-fast@1m", "gpt-5.5-low-fast@1m", "low"],
  ["gpt-5.5[context=1m,reasoning=low,fast=true]", "gpt-5.5-fast@1m", "gpt-5.5-low-fast@1m", "low"],
  ["claude-sonnet-4-6[thinking=true,effort=low]", "claude-sonnet-4-6", "claude-sonnet-4-6-low-thinking", "low"],
  ["claude-4.6-sonnet-high-thinking", "claude-sonnet-4-6", "claude-sonnet-4-6-high-thinking", "high"],
])("%s is the picker's row %s, with its effort apart", (name, id, fullId, effort) => {
  expect(MENU.require(name)).toMatchObject({ id, fullId, effort });
});

test.each(["reasoning=max", "context=2m", "fast=maybe", "thinking=true", "colour=red"])(
  "the option %s, which the model lacks, stays in the id for Cursor to refuse",
  (option) => {
    expect(MENU.require(`gpt-5.5[${option}]`).id).toContain(`[${option}]`);
  },
);

test("an effort without thinking stays in the id, since an effort that is sent apart switches thinking on", () => {
  expect(MENU.require("claude-sonnet-4-6-high")).toMatchObject({ id: "claude-sonnet-4-6-high", effort: "high" });
});

test.each([
  ["gpt-5.5-low", { "gpt-5.5": "gpt-5.5-high" }],
  ["cheap", { cheap: "gpt-5.5", "gpt-5.5": "claude-sonnet-4-6" }],
])("%s is not given an id that means another model under the aliases %j", (name, aliases) => {
  const menu = new ModelMenu(withAliases([...MENU.families], aliases), aliases);

  expect(menu.require(name)).toMatchObject({ id: name, fullId: name });
});
