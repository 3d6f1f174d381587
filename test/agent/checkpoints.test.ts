import { expect, test } from "bun:test";
import { Checkpoints } from "../../src/agent/checkpoints.ts";
import { until } from "../support/waiting.ts";

test("a burst of changes is saved at its start and once more, with the last change", async () => {
  let state = 0;
  const saved = [];
  const checkpoints = new Checkpoints(async () => void saved.push(state));
  for (; state < 1000; state++) await checkpoints.soon();

  await until(() => saved.length === 2);
  expect(saved).toEqual([0, 1000]);
});

test("a failure is kept until a save succeeds", async () => {
  const outcomes = [() => Promise.reject(new Error("full")), async () => {}];
  const checkpoints = new Checkpoints(() => outcomes.shift()());
  await checkpoints.now();
  expect(checkpoints.failure.message).toBe("full");
  await checkpoints.now();
  expect(checkpoints.failure).toBeUndefined();
});
