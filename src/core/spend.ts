import type { Usage } from "./events.ts";

type Spend = Usage["spend"];

/** What two prompts cost together, as far as Cursor counted them. */
export function addSpend(one: Spend, other: Spend): Spend {
  if (!one || !other) return one ?? other;
  return {
    inputTokens: one.inputTokens + other.inputTokens,
    outputTokens: one.outputTokens + other.outputTokens,
    cacheReadTokens: one.cacheReadTokens + other.cacheReadTokens,
    cacheWriteTokens: one.cacheWriteTokens + other.cacheWriteTokens,
  };
}
