import { expect, test } from "bun:test";
import { withTimeLimit } from "../../src/core/time-limit.ts";

test("work that never ends gives way to the late value, or the late error", async () => {
  const never = new Promise(() => {});
  expect(await withTimeLimit(never, 1, () => "late")).toBe("late");
  await expect(withTimeLimit(never, 1, () => Promise.reject(new Error("Too late")))).rejects.toThrow("Too late");
});

test("an answer that became due during a stall of our own still counts", async () => {
  const answer = Promise.withResolvers();
  const limited = withTimeLimit(answer.promise, 20, () => "late");
  setTimeout(answer.resolve, 30, "answer");
  Bun.sleepSync(100);
  expect(await limited).toBe("answer");
});
