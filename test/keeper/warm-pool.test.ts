import { afterEach, expect, jest, test } from "bun:test";
import { WarmPool } from "../../src/keeper/warm-pool.ts";

const [IDLE_MS, SPARE_MS] = [600_000, 120_000];
const NEVER = new AbortController().signal;

afterEach(() => void jest.useRealTimers());

/** A pool of conversations that only note whether their Cursor runs. */
function poolOf(maxAgents, start = async () => {}) {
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
      await start();
    },
    async close() {
      running.delete(this);
    },
  });
  const settled = async () => {
    for (let tick = 0; tick < 20; tick++) await undefined;
    return [...running].map(({ id }) => id).sort();
  };
  const acquire = (name, { named = true, signal = NEVER } = {}) =>
    pool.acquire(conversation(name), { blank: async () => conversation("spare"), named }, signal);
  return {
    pool,
    acquire,
    running: settled,
    /** Resolves to what runs afterwards. */
    async command(name, { saves = true, reusable = true, named } = {}) {
      const used = await acquire(name, { named });
      running.add(used);
      await settled();
      if (saves) saved.add(name);
      await pool.release(used, reusable);
      return settled();
    },
    [Symbol.asyncDispose]: () => pool.close(),
  };
}

test("a place is made by ending a spare, and then the session that has rested longest", async () => {
  await using kept = poolOf(3);
  await kept.command("a");
  expect(await kept.command("b")).toEqual(["a", "b", "spare"]);
  expect(await kept.command("c")).toEqual(["b", "c", "spare"]);
  expect(await kept.command("a")).toEqual(["a", "b", "c"]);
});

test.each([
  [1, true, ["b"]],
  [1, false, ["b"]],
  [2, true, ["a", "b"]],
  [2, false, ["b", "spare"]],
])("under a maxAgents of %d, two sessions (named: %p) leave %j", async (maxAgents, named, left) => {
  await using kept = poolOf(maxAgents);
  await kept.command("a", { named });
  expect(await kept.command("b", { named })).toEqual(left);
});

test.each([{ saves: false }, { reusable: false }])("a session ends with its command after %j", async (options) => {
  await using kept = poolOf(1);
  expect(await kept.command("a", options)).toEqual([]);
});

test("spares grow in number while commands come faster than Cursor starts, and shrink again", async () => {
  const starts = [];
  await using kept = poolOf(4, () => new Promise((resolve) => starts.push(resolve)));
  async function command(name, { afterStart }) {
    if (afterStart) for (const finish of starts.splice(0)) finish();
    await kept.running();
    const ending = kept.command(name, { named: false, saves: false });
    await kept.running();
    starts.shift()?.();
    return (await ending).length;
  }
  await kept.command("a", { named: false, saves: false });
  const counts = [];
  for (const afterStart of [false, false, false, true, true, true]) counts.push(await command("b", { afterStart }));
  expect(counts).toEqual([2, 3, 3, 2, 1, 1]);
});

test("an unused spare ends after its two minutes, and a session after its idle time", async () => {
  jest.useFakeTimers();
  await using kept = poolOf(4);
  expect(await kept.command("a")).toEqual(["a", "spare"]);
  jest.advanceTimersByTime(SPARE_MS);
  expect(await kept.running()).toEqual(["a"]);
  jest.advanceTimersByTime(IDLE_MS - SPARE_MS);
  expect(await kept.running()).toEqual([]);
});

test("a command that is cancelled while its spare starts gives up its place", async () => {
  await using kept = poolOf(2, () => new Promise(() => {}));
  await kept.command("a");
  const cancel = new AbortController();
  const acquiring = kept.acquire("b", { signal: cancel.signal });
  await kept.acquire("a");
  expect([kept.pool.obstacle("b"), kept.pool.obstacle("c")]).toEqual(["session", "maxAgents"]);
  cancel.abort();
  await expect(acquiring).rejects.toMatchObject({ code: "cancelled" });
  expect(kept.pool.obstacle("c")).toBeUndefined();
});
