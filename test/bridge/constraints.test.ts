import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { StopFilter } from "../../src/bridge/response.ts";
import { JsonFormat } from "../../src/engine/constraints.ts";
import { ENGINE_LIMITS } from "../../src/engine/limits.ts";
import { knowledgeOf, labelsIn, rig } from "../support/rig.ts";
import { Host } from "../support/bridge-host.ts";

const json = await JsonFormat.of({ type: "object", properties: { age: { type: "number" } }, required: ["age"] });
const NAMED = { toolChoice: { allowed: ["bash"], required: true } };
const says = (text) => (turn) => turn.say(text);
const calls = (name) => (turn) => turn.mcp(name, {}).then(() => turn.say("Done."));

/** Plays one step for each prompt, and then only agrees. */
const scripted =
  (...steps) =>
  (turn) =>
    (steps.shift() ?? says("Yes."))(turn);

test.each([
  ["JSON in prose and a fence", { json }, [says('Sure:\n```json\n{"age":3}\n```')], { text: '{"age":3}' }],
  ["JSON after a correction", { json }, [says('{"age":"three"}'), says('{"age":3}')], { text: '{"age":3}' }],
  ["no JSON, twice", { json }, [says("Three."), says("Three!")], { text: "", error: { code: "invalid_output" } }],
  [
    "JSON beside a call",
    { json },
    [(turn) => turn.say("Looking.").then(() => calls("read")(turn))],
    { text: "", calls: [{ name: "read" }] },
  ],
  [
    "a required tool",
    { toolChoice: { required: true } },
    [says("No need."), calls("read")],
    { text: "", calls: [{ name: "read" }] },
  ],
  ["a named tool, after another", NAMED, [calls("read"), calls("bash")], { text: "", calls: [{ name: "bash" }] }],
  [
    "a named tool, and a model that insists on another",
    NAMED,
    [
      async (turn) => {
        for (let count = 0; count <= ENGINE_LIMITS.refusals; count++) await turn.mcp("read", {});
        // One more call could cross the cancel, which rightly costs the process.
        await turn.stall();
      },
    ],
    { calls: [], error: { code: "invalid_output" } },
  ],
  ["a named tool, never", NAMED, [says("No."), calls("read")], { calls: [], error: { code: "invalid_output" } }],
])("%s, and the next message finds the session", async (_name, demands, steps, expected) => {
  await using proxy = await rig({ model: scripted(...steps) });
  const host = new Host(proxy);

  const answer = await host.ask("#first", demands);
  const prompts = proxy.prompts.map(({ purpose }) => purpose);
  await (answer.calls.length > 0 ? host.report(answer) : host.ask("#second"));

  expect(answer).toMatchObject(expected);
  expect(prompts).toEqual(["user", "correction"].slice(0, steps.length));
  expect(proxy.cli.turns[0].prompt).toMatch(demands.json ? /"required":\["age"\]/ : /takes only a call/);
  expect(proxy.sessions()).toBe(1);
});

test.each([
  ["still runs", (turn) => turn.stall()],
  ["has ended", () => {}],
])(
  "the text ends before a stop sequence while the turn %s, and the model is told what the host got",
  async (_name, then) => {
    await using proxy = await rig({
      model: scripted(says("Ready."), (turn) => turn.say("#kept EN", "D #lost").then(() => then(turn))),
    });
    const host = new Host(proxy, { stop: ["END"] });
    await host.ask("#first");

    const answer = await host.ask("#second");
    await host.ask("#third");

    expect(answer).toMatchObject({ text: "#kept ", end: { stopReason: "end_turn", stopSequence: "END" } });
    expect(labelsIn(proxy.cli.turns[2].prompt).slice(-2)).toEqual(["#kept", "#third"]);
    expect(proxy.sessions()).toBe(1);
  },
);

test.each([
  ["ends", (turn) => turn.say(" #lost"), 3],
  ["never ends", (turn) => turn.stall(), 6],
  ["calls a tool", calls("read"), 6],
])("with a stop sequence on every turn, a model that then %s loses no message", async (_name, then, mostSent) => {
  await using proxy = await rig({
    limits: { runOnMs: mostSent === 3 ? 20_000 : 50 },
    async model(turn) {
      await turn.say("Yes END");
      // Long enough for a cancel to come first, if one is sent.
      await Bun.sleep(30);
      await then(turn);
    },
  });
  const host = new Host(proxy, { stop: ["END"] });
  const labels = Array.from({ length: 6 }, (_, index) => `#m${index}`);

  for (const label of labels) expect(await host.ask(label)).toMatchObject({ text: "Yes ", calls: [] });

  expect(labelsIn(knowledgeOf(proxy.cli.turns.at(-1))).filter((label) => label !== "#lost")).toEqual(labels);
  expect(Math.max(...proxy.cli.turns.map(({ prompt }) => labelsIn(prompt).length))).toBeLessThanOrEqual(mostSent);
});

test("a correction after a stop sequence brings along the prompt that Cursor may have forgotten", async () => {
  await using proxy = await rig({
    model: scripted((turn) => turn.say("Well END").then(() => turn.stall()), says('{"age":3}')),
  });

  expect((await new Host(proxy, { json, stop: ["END"] }).ask("#question")).text).toBe('{"age":3}');
  expect(proxy.cli.turns[1].prompt).toMatch(/#question[^]*holds no JSON/);
});

test("where the text stops does not depend on how it was split", () => {
  const word = fc.string({ unit: fc.constantFrom("a", "b", "c"), maxLength: 4 });
  const filtered = (stops, deltas) => {
    const filter = new StopFilter(stops);
    const text = deltas.reduce((sum, delta) => (filter.hit ? sum : sum + filter.push(delta)), "");
    return { text: text + filter.flush(), hit: filter.hit };
  };
  const property = fc.property(fc.array(word, { maxLength: 3 }), fc.array(word), (stops, deltas) => {
    const { text, hit } = filtered(stops, deltas);

    expect({ text, hit }).toEqual(filtered(stops, [deltas.join("")]));
    expect(stops.filter((stop) => stop && text.includes(stop))).toEqual([]);
    expect(hit ? deltas.join("").startsWith(text + hit) : text === deltas.join("")).toBe(true);
  });
  void fc.assert(property, { seed: 16, numRuns: 2_000 });
});

test("with one call to a response, parallel calls come one by one and none is lost", async () => {
  await using proxy = await rig({
    async model(turn) {
      const results = await Promise.all(["a", "b", "c"].map((path) => turn.mcp("read", { path })));
      await turn.say(results.map(({ text }) => text).join());
    },
  });
  const host = new Host(proxy, { singleCall: true });

  let answer = await host.ask("Go");
  for (let round = 0; round < 3; round++) {
    expect(answer.calls).toHaveLength(1);
    answer = await host.report(answer, answer.calls[0].arguments.path.toUpperCase());
  }

  expect([answer.text, proxy.cli.turns.length]).toEqual(["A,B,C", 1]);
});
