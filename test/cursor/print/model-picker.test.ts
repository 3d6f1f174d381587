import { expect, test } from "bun:test";
import { parseListing } from "../../../src/cursor/models/listing.ts";
import { modelMismatch } from "../../../src/cursor/print/model-picker.ts";

const rows = parseListing(`auto - Auto (default)
composer-2.5 - Composer 2.5
composer-2.5-fast - Composer 2.5 Fast
grok-4.7-xhigh - Grok 4.7  Extra High
cursor-grok-4.6-high - Cursor Grok 4.6
gpt-5.3-codex - Codex 5.3
gpt-5.4-medium - GPT-5.4 1M
gpt-5.4-mini-low - GPT-5.4 Mini Low
claude-4.6-opus-high - Claude Opus 4.6 1M`);

test.each([
  ["composer-2.5", "Grok 4.7 256K Extra High", true],
  ["composer-2.5", "Kimi K3 256K", true],
  ["composer-2.5", "Composer 2", true],
  ["composer-2.5", "Composer 2.5 Fast", true],
  ["composer-2.5", "composer-2.5-fast", true],
  ["composer-2.5", "composer-2.5[fast=true]", true],
  ["composer-2.5", "composer-2.5[fast=false]", false],
  ["gpt-5.3-codex", "Codex 5.3 Mini", true],
  ["composer-2.5", "Auto", true],
  ["grok-4.7-xhigh", "Grok 4.6 256K", true],
  ["grok-4.7-xhigh", "Grok 4.7 256K Extra High Fast", true],
  ["gpt-5.4-mini-low", "GPT-5.4 272K Low", true],
  ["grok-4.7-xhigh", "Grok 4.7 256K Extra High", false],
  ["cursor-grok-4.6-high", "Grok 4.6", false],
  ["gpt-5.3-codex", "GPT-5.3 Codex 272K Medium", false],
  ["claude-4.6-opus-high", "Opus 4.6 200K High No Thinking", false],
  ["composer-2.5", "Default model", false],
  ["auto", "Composer 2.5", false],
])("asked for %s, a run that calls itself %s is a swap: %j", (id, name, swapped) => {
  const { family } = rows.find((row) => row.id === id);
  expect(modelMismatch({ id, rows, applied: { family, fast: false } }, name)?.code).toBe(
    swapped ? "model_unavailable" : undefined,
  );
});
