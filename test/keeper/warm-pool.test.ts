import { afterEach, expect, jest, test } from "bun:test";
import { WarmPool } from "../../src/keeper/warm-pool.ts";

const [IDLE_MS, SPARE_MS] = [600_000, 120_000];
const NEVER = new AbortController().signal;

afterEach(() => void jest.useRealTimers());

/** A pool of conversations that only note whether their Cursor runs. */
function poolOf(maxAgents) {
  const [saved, running] = [new Set(), new Set()];
  const pool = new WarmPool({ maxAgents, idleMs: IDLE_MS, spareMs: SPARE_MS }, (name) => saved.has(name));
  const conversation = (id) => ({
    id,
    choose() {},
    claim(name) {
      this.id = name;
    },
    async prepareAsSpare() {
      running.add(this);
    },
    async close() {
      running.delete(this);
    },
  });
  const settled = async () => {
    for (let tick = 0; tick < 20; tick++) await undefined;
    return [...running].map(({ id }) => id).sort();
  };
  return {
    pool,
    conversation,
    running: settled,
    async command(name, { saves = true } = {}) {
      const { conversation: used } = await pool.acquire(conversation(name), NEVER);
      running.add(used);
      if (saves) saved.add(name);
      await pool.release(used);
    },
    spare: () => (pool.offerSpare(conversation("spare")), settled()),
    [Symbol.asyncDispose]: () => pool.close(),
  };
}

test("a place is made by ending the spare, and then the session that has rested longest", async () => {
  await using kept = poolOf(2);
  for (const name of ["a", "b", "c", "b"]) await kept.command(name);
  expect(await kept.spare()).toEqual(["b", "spare"]);
  await kept.command("a");
  expect(await kept.running()).toEqual(["a", "b"]);
});

test("a spare never takes the place of the latest session", async () => {
  await using kept = poolOf(1);
  await kept.command("a");
  expect(await kept.spare()).toEqual(["a"]);
});

test("a session that was not saved ends with its command", async () => {
  await using kept = poolOf(2);
  await kept.command("a", { saves: false });
  expect(await kept.running()).toEqual([]);
});

test("an unused spare ends after its two minutes, and a session after its idle time", async () => {
  jest.useFakeTimers();
  await using kept = poolOf(4);
  await kept.command("a");
  expect(await kept.spare()).toEqual(["a", "spare"]);
  jest.advanceTimersByTime(SPARE_MS);
  expect(await kept.running()).toEqual(["a"]);
  jest.advanceTimersByTime(IDLE_MS - SPARE_MS);
  expect(await kept.running()).toEqual([]);
});

test("a command that is cancelled while its spare starts gives up its place", async () => {
  await using kept = poolOf(1);
  kept.pool.offerSpare({ ...kept.conversation("spare"), prepareAsSpare: () => new Promise(() => {}) });
  const cancel = new AbortController();
  const acquiring = kept.pool.acquire(kept.conversation("a"), cancel.signal);
  expect([kept.pool.obstacle("a"), kept.pool.obstacle("b")]).toEqual(["session", "maxAgents"]);
  cancel.abort();
  await expect(acquiring).rejects.toMatchObject({ code: "cancelled" });
  expect(kept.pool.obstacle("b")).toBeUndefined();
});
