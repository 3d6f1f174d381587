/** The pool alone, without processes, under any nesting of subagents and any order of events. */
import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { ENGINE_LIMITS } from "../../src/engine/limits.ts";
import { Pool } from "../../src/engine/pool.ts";

/** A chat is a list of steps: a plain tool, a search that takes a seat of its own, or subagents that run side by side. */
const { chat } = fc.letrec((tie) => ({
  chat: fc.array(tie("step"), { maxLength: 3 }),
  step: fc.oneof({ maxDepth: 2 }, fc.constantFrom("tool", "search"), fc.array(tie("chat"), { maxLength: 3 })),
}));

test("chats, their searches and their subagents all finish within the cap", async () => {
  const chats = fc.array(chat, { minLength: 1, maxLength: 4 });
  const property = fc.asyncProperty(fc.integer({ min: 1, max: 4 }), chats, fc.scheduler(), async (size, all, order) => {
    const pool = new Pool({ ...ENGINE_LIMITS, size, idleMs: Infinity, crowdedIdleMs: Infinity });
    const later = () => order.schedule(Promise.resolve());
    const seated = new Set();
    let [most, unfinished] = [0, 0];

    async function run(steps, claim) {
      let [seat, leaving] = [];
      const sit = async (bringsResults) => {
        await leaving;
        seat ??= await pool.acquire({ ...claim, bringsResults, signal: new AbortController().signal });
        seat.withdrawOffer();
        most = Math.max(most, seated.add(seat).size);
        await later();
      };
      const offer = (idleness) =>
        seat.offer(idleness, () => {
          const given = seat;
          seat = undefined;
          leaving = later().then(() => (seated.delete(given), given.leave()));
        });

      unfinished++;
      await sit(false);
      for (const step of steps) {
        offer(Array.isArray(step) ? "awaiting subagent" : "awaiting tool");
        if (Array.isArray(step)) await Promise.all(step.map((child) => run(child, { subagent: true })));
        else await (step === "search" ? run([], { servesCall: true }) : later());
        seat?.withdrawOffer();
        await sit(true);
      }
      offer("finished");
      unfinished--;
    }

    for (const steps of all) void run(steps, {});
    await new Promise(setImmediate);
    while (order.count() > 0) {
      await order.waitNext(1);
      await new Promise(setImmediate);
    }

    expect(unfinished).toBe(0);
    expect(most).toBeLessThanOrEqual(size);
  });
  await fc.assert(property, { seed: 2026, numRuns: Number(process.env.CURSORX_PROPERTY_RUNS ?? 100) });
});
