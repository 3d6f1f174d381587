/** Every way in which a turn can end, played through the bridge and through the agent, which must agree. */
import { describe, expect, test } from "bun:test";
import * as fc from "fast-check";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Conversation } from "../../src/agent/conversation.ts";
import { FunctionTools } from "../../src/agent/function-tools.ts";
import { FinalText } from "../../src/agent/result.ts";
import { textPart } from "../../src/core/content.ts";
import { JsonFormat } from "../../src/engine/constraints.ts";
import { Host, hostTool, result } from "../support/bridge-host.ts";
import { knowledgeOf, labelsIn, rig } from "../support/rig.ts";
import { until } from "../support/waiting.ts";

const DROP = "Error: RetriableError: [canceled] http/2 stream closed";
const SPENT = "Upgrade your plan to continue";
const OBJECT = { type: "object", required: ["done"] };

/** Each owner of a history gives a way to send one message, with the tool `deploy`, and to get all its events. */
const OWNERS = {
  async bridge(proxy, deploy) {
    const host = new Host(proxy, { tools: [hostTool("deploy")], builtIns: { fenced: [], approve: "all" } });
    return async (text, { signal, schema }) => {
      const options = { signal, json: schema && (await JsonFormat.of(schema)) };
      let answer = await host.ask(text, options);
      const events = [...answer.events];
      while (answer.calls.length > 0) {
        answer = await host.next([result(answer.calls[0].id, await deploy())], options);
        events.push(...answer.events);
      }
      return events;
    };
  },
  async agent({ engine, cli }, deploy, cleanUp) {
    const tools = await FunctionTools.of([
      { name: "deploy", description: "", schema: { type: "object" }, run: deploy },
    ]);
    const choices = { model: "auto", mode: "agent", approve: "all" };
    const conversation = cleanUp.use(
      new Conversation({ engine, host: "test", id: "one", cwd: cli.workspace, choices, tools }),
    );
    return (text, options) => Array.fromAsync(conversation.turn([textPart(text)], options));
  },
};

/** Plays one function of `script` for each prompt, and the last for any further one. */
async function play(owner, script, { deploy = () => "#deployed", limits, ...options } = {}) {
  const cleanUp = new AsyncDisposableStack();
  const model = (turn) => (script[proxy.cli.turns.length - 1] ?? script.at(-1))(turn);
  const proxy = cleanUp.use(await rig({ ...options, model, limits: { retryMs: 1, ...limits } }));
  const send = await OWNERS[owner](proxy, () => deploy(proxy), cleanUp);
  return {
    ...proxy,
    purposes: () => proxy.prompts.map(({ purpose }) => purpose),
    log: () => readFileSync(join(proxy.cli.workspace, "log"), "utf8").trim().split("\n"),
    async ask(text = "#task", options = {}) {
      const events = await send(text, options);
      const final = new FinalText();
      for (const event of events) final.add(event);
      const { stopReason, error } = events.at(-1);
      const notices = events.flatMap((event) => (event.type === "notice" ? event.text : []));
      const model = events.findLast(({ type }) => type === "start")?.model.id;
      return { end: stopReason ?? error.code, error, final: final.text, notices, model };
    },
    [Symbol.asyncDispose]: () => cleanUp.disposeAsync(),
  };
}

const steps =
  (...actions) =>
  async (turn) => {
    for (const action of actions) await action(turn);
  };
const say = (text) => (turn) => turn.say(text);
const fail = (wording) => (turn) => turn.fail(wording);
const run = (word) => (turn) => turn.shell(`echo ${word} | tee -a log`);
const callDeploy = (turn) => turn.mcp("deploy");
const crash = (turn) => turn.crash(137);
const done = say("Done.");

describe.each(Object.keys(OWNERS))("through the %s,", (owner) => {
  test.concurrent.each([
    ["an answer", [done], ["user"]],
    ["a result in time", [steps(callDeploy, done)], ["user"]],
    ["a result that is lost with the connection", [steps(callDeploy, fail(DROP)), done], ["user", "retry"]],
    ["a result that is lost with Cursor", [steps(callDeploy, crash), done], ["user", "retry"]],
    ["a drop after a result and some words", [steps(callDeploy, say("Half"), fail(DROP)), done], ["user", "goOn"]],
    ["a drop after a command", [steps(run("a"), say("Half"), fail(DROP)), done], ["user", "goOn"]],
    ["a crash after a command", [steps(run("a"), crash), done], ["user", "goOn"]],
  ])("%s leads to the whole answer, for these prompts alone", async (_name, script, purposes) => {
    await using turn = await play(owner, script);

    expect(await turn.ask()).toMatchObject({ end: "end_turn", final: "Done." });
    expect(turn.purposes()).toEqual(purposes);
    expect(labelsIn(knowledgeOf(turn.cli.turns.at(-1)))).toContain("#task");
  });

  test.concurrent.each([
    ["a refusal after a command", [steps(run("a"), fail("Request blocked We are unable to serve"))], "refused", 1],
    ["a spent plan", [fail(SPENT)], "quota", 1],
    ["an answer that Cursor does not confirm", [steps(done, (turn) => turn.tearDown())], "unconfirmed", 1],
    ["drops without a new call", [steps(run("a"), fail(DROP)), fail(DROP)], "network", 4],
    ["drops on the same result each time", [steps(callDeploy, fail(DROP))], "network", 4],
    ["drops after the same result and command each time", [steps(callDeploy, run("a"), fail(DROP))], "network", 4],
    ["drops after the same call each time", [steps(run("a"), fail(DROP))], "network", 4],
  ])("%s ends the turn", async (_name, script, end, prompts) => {
    await using turn = await play(owner, script);

    expect((await turn.ask()).end).toBe(end);
    expect(turn.prompts).toHaveLength(prompts);
  });

  test("a rate limit after a command goes on, after a pause of its own", async () => {
    const script = [steps(run("a"), fail("Error: T: [resource_exhausted] Busy")), done];
    await using turn = await play(owner, script, { limits: { retryMs: 3_600_000, rateLimitMs: 1 } });

    expect([(await turn.ask()).final, turn.purposes()]).toEqual(["Done.", ["user", "goOn"]]);
  });

  test("drops go on for as long as each turn makes a new call of our tools", async () => {
    const drops = [1, 2, 3, 4].map((n) => steps((turn) => turn.mcp("deploy", { n }), fail(DROP)));
    await using turn = await play(owner, [...drops, done]);

    expect((await turn.ask()).final).toBe("Done.");
  });

  test("a turn that gives up after a command is not offered for a retry", async () => {
    await using turn = await play(owner, [steps(run("a"), fail(DROP)), fail(DROP)]);

    expect((await turn.ask()).error.retryable).toBe(false);
  });

  test("going on is announced, and tells the model what ran and what it had said", async () => {
    await using turn = await play(owner, [steps(run("'#ran'"), say("#said"), fail(DROP)), done]);

    expect((await turn.ask()).notices).toEqual([expect.stringContaining("Going on")]);
    expect(labelsIn(turn.cli.turns[1].prompt)).toEqual(["#task", "#ran", "#said"]);
    expect(turn.cli.turns[1].prompt).toMatch(/:result [^\n]*\n#ran[^]*broke off/);
  });

  test("a result that comes too late goes by prompt, without the rest", async () => {
    const deploy = ({ cli }) =>
      until(() => cli.turns[0].context.some(({ role }) => role === "tool")).then(() => "#late");
    await using turn = await play(owner, [callDeploy, done], { deploy, limits: { parkMs: 1 } });

    expect((await turn.ask()).final).toBe("Done.");
    expect([turn.purposes(), labelsIn(turn.cli.turns[1].prompt)]).toEqual([["user", "results"], ["#late"]]);
  });

  test.each([
    [say('{"done":1}'), "end_turn", "completed"],
    [say("No."), "invalid_output", "failed"],
  ])("a bad answer is corrected once, and the journal says how that ended", async (second, end, outcome) => {
    await using turn = await play(owner, [say("Prose."), second]);

    expect((await turn.ask("#task", { schema: OBJECT })).end).toBe(end);
    expect(turn.prompts).toMatchObject([{ purpose: "user" }, { purpose: "correction", outcome }]);
  });

  test.each([
    ["a cancel", "cancelled", (_turn, abort) => abort.abort()],
    ["a stop", "stopped", (turn) => turn.engine.stop()],
  ])("%s ends a turn that waits to go on", async (_name, end, act) => {
    await using turn = await play(owner, [steps(run("a"), fail(DROP)), done], { limits: { retryMs: 3_600_000 } });
    const abort = new AbortController();
    const asking = turn.ask("#task", { signal: abort.signal });
    await until(() => turn.prompts[0]?.outcome);

    await act(turn, abort);

    expect([(await asking).end, turn.prompts.length]).toEqual([end, 1]);
  });

  test("maxToolCalls counts across a drop", async () => {
    const script = [steps(run("a"), fail(DROP)), steps(run("b"), run("c"), done)];
    await using turn = await play(owner, script, { settings: { maxToolCalls: 2 } });

    expect([(await turn.ask()).end, turn.log()]).toEqual(["budget", ["a", "b"]]);
  });

  const FALLBACKS = { settings: { fallbackModels: ["gpt-5.5", "composer-2.5"] } };

  test("a spent model is followed by the next in the same session, where later turns start", async () => {
    await using turn = await play(owner, [fail(SPENT), fail(SPENT), done], FALLBACKS);

    const answer = await turn.ask();
    expect(answer).toMatchObject({ end: "end_turn", final: "Done.", model: "composer-2.5" });
    expect(answer.notices).toEqual([expect.stringContaining("gpt-5.5"), expect.stringContaining("composer-2.5")]);
    expect(await turn.ask("#next")).toMatchObject({
      model: "composer-2.5",
      notices: [expect.stringContaining("hour")],
    });
    expect([turn.purposes(), turn.sessions()]).toEqual([["user", "fallback", "fallback", "user"], 1]);
  });

  test("a turn keeps its model to its end, although another turn has found that one spent", async () => {
    const deploy = ({ engine }) => engine.spentModels.note({}, { id: "auto" }).then(() => "#deployed");
    await using turn = await play(owner, [steps(callDeploy, done)], { ...FALLBACKS, deploy });

    expect(await turn.ask()).toMatchObject({ end: "end_turn", final: "Done.", model: "auto" });
    expect(turn.purposes()).toEqual(["user"]);
  });

  test("results that go by prompt to another model say so", async () => {
    const deploy = ({ engine }) => engine.spentModels.note({}, { id: "auto" }).then(() => "x".repeat(40_000));
    await using turn = await play(owner, [callDeploy, done], { ...FALLBACKS, deploy });

    expect(await turn.ask()).toMatchObject({ model: "gpt-5.5", notices: [expect.stringContaining("gpt-5.5")] });
  });

  test("with every model spent, a turn fails, and the next tries only its own", async () => {
    await using turn = await play(owner, [fail(SPENT)], FALLBACKS);

    expect([(await turn.ask()).end, (await turn.ask("#next")).end]).toEqual(["quota", "quota"]);
    expect(turn.prompts.map(({ model }) => model)).toEqual(["auto", "gpt-5.5", "composer-2.5", "auto"]);
  });

  test("a fallback model that the account lacks is an error before anything is spent", async () => {
    await using turn = await play(owner, [done], { settings: { fallbackModels: ["gpt-55"] } });

    const { error } = await turn.ask();
    expect(error).toMatchObject({ code: "model_unavailable", message: expect.stringContaining("fallbackModels") });
    expect(turn.prompts).toEqual([]);
  });

  test("under any mix of drops, crashes and spent models, each command runs once and each mishap costs one prompt", async () => {
    const mishaps = fc.array(fc.constantFrom("drop", "crash", "spent", "none"), { minLength: 4, maxLength: 4 });
    const property = fc.asyncProperty(mishaps, fc.boolean(), async (script, remembersCancelledTurns) => {
      // The model does each step that it has not heard of, and meets that step's mishap.
      async function model(turn) {
        for (const [step, mishap] of script.entries()) {
          if (knowledgeOf(turn).includes(`step${step}`)) continue;
          await run(`step${step}`)(turn);
          if (mishap !== "none") return { drop: fail(DROP), spent: fail(SPENT), crash }[mishap](turn);
        }
        await done(turn);
      }
      const settings = { fallbackModels: ["gpt-5.5", "composer-2.5", "grok-4.7", "claude-opus-5-5"] };
      await using turn = await play(owner, [model], { settings, quirks: { remembersCancelledTurns } });

      expect(await turn.ask()).toMatchObject({ end: "end_turn", final: "Done." });
      expect(turn.log()).toEqual(script.map((_, step) => `step${step}`));
      expect(turn.prompts).toHaveLength(1 + script.filter((mishap) => mishap !== "none").length);
    });
    await fc.assert(property, {
      seed: Number(process.env.CURSORX_PROPERTY_SEED ?? 2026),
      numRuns: Number(process.env.CURSORX_PROPERTY_RUNS ?? 4),
      endOnFailure: true,
    });
  }, 900_000);
});

test("another process starts on the model that this one fell back to", async () => {
  await using turn = await play("bridge", [fail(SPENT), done], { settings: { fallbackModels: ["gpt-5.5"] } });
  await turn.ask();
  await turn.restart();

  await turn.chat().ask("Hi");

  expect(turn.prompts.at(-1)).toMatchObject({ purpose: "user", model: "gpt-5.5" });
});

test("a drop after words alone goes on, unless those words cannot be taken back", async () => {
  const script = [steps(say("Half"), fail(DROP)), done];
  await using ofAgent = await play("agent", script);
  await using ofScript = await play("agent", script);
  await using ofBridge = await play("bridge", script);

  expect(await ofAgent.ask()).toMatchObject({ end: "end_turn", final: "Done." });
  const ends = [await ofScript.ask("#task", { keepsAllText: true }), await ofBridge.ask()];
  for (const { error } of ends) expect(error).toMatchObject({ code: "network", retryable: true });
  expect([ofAgent, ofScript, ofBridge].map(({ prompts }) => prompts.length)).toEqual([2, 1, 1]);
});

test("a turn that has only thought goes on for the agent, and is left to a host to send again", async () => {
  const script = [steps((turn) => turn.think("Hm."), fail(DROP)), done];
  await using ofAgent = await play("agent", script);
  await using ofBridge = await play("bridge", script);

  expect((await ofAgent.ask()).final).toBe("Done.");
  expect((await ofBridge.ask()).error).toMatchObject({ code: "network", retryable: true });
});
