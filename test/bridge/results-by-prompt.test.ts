import { describe, expect, test } from "bun:test";
import { RELEASED } from "../../src/cursor/prompts.ts";
import { announce, knowledgeOf, labelsIn, rig } from "../support/rig.ts";
import { catchTimers } from "../support/timers.ts";
import { until } from "../support/waiting.ts";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const IMAGE = { type: "image_url", image_url: { url: `data:image/png;base64,${PIXEL}` } };

/** What a model may do on being told that its result follows. */
const ON_RELEASE = {
  "ends its turn": (turn) => turn.say("#muted I will wait."),
  "calls again": (turn) => turn.mcp("bash", { command: "#deploy" }).then(() => turn.stall()),
  "never stops": (turn) => turn.stall(),
};

/** Answers a greeting, calls one tool when asked to, and is done once it knows the result. */
function deployer(onRelease) {
  return async (turn) => {
    const knows = (label) => knowledgeOf(turn).includes(label);
    if (!knows("#task")) return turn.say("#greeted");
    if (!knows("#result") && (await turn.mcp("bash", { command: "#deploy" })).text === RELEASED) return onRelease(turn);
    await turn.say("Deployed.");
  };
}

function released({ cli }) {
  return until(() => cli.turns.some((turn) => knowledgeOf(turn).includes(RELEASED)));
}

function timedOut(proxy) {
  void proxy.cli.turns.at(-1).timeOutCalls();
  return released(proxy);
}

const CASES = {
  "comes after Cursor's time limit": { limits: { parkMs: 50 }, meanwhile: released },
  "comes after a build's shorter time limit": { limits: { batchMs: 50 }, meanwhile: timedOut },
  "is 1 MB": { content: `#result ${"0123456789\n".repeat(100_000)}` },
  "holds an image": { content: [{ type: "text", text: "#result" }, IMAGE], images: 1 },
  "arrives with a user message": { extra: [{ role: "user", content: "#steering" }] },
  "arrives after Cursor was killed": { meanwhile: ({ cli }) => cli.kill(), unreleased: true },
  "arrives after cursorx restarted": { meanwhile: (proxy) => proxy.restart(), unreleased: true },
};

describe.each(Object.keys(ON_RELEASE))("with a model that %s when released", (reaction) => {
  const cases = Object.entries(CASES).filter(([, { unreleased }]) => !unreleased || reaction === "ends its turn");

  test.each(cases)("a result that %s reaches the model whole, and runs once", async (_name, scenario) => {
    const { content = "#result", extra = [], images = 0, meanwhile, limits } = scenario;
    const releaseMs = reaction === "never stops" ? 200 : 20_000;
    await using proxy = await rig({ model: deployer(ON_RELEASE[reaction]), limits: { releaseMs, ...limits } });
    const chat = proxy.chat();
    await chat.ask("#hello");
    const { calls } = await chat.ask("#task");
    await meanwhile?.(proxy);

    const answer = await chat.next([{ role: "tool", tool_call_id: calls[0].id, content }, ...extra]);

    expect(answer).toMatchObject({ text: "Deployed.", calls: [] });
    const last = proxy.cli.turns.at(-1);
    expect(last.prompt).toContain(typeof content === "string" ? content : "#result");
    expect(last.prompt).toContain("#deploy");
    expect(last.prompt).not.toContain("#hello");
    expect(last.images).toEqual(Array(images).fill({ mimeType: "image/png", data: PIXEL }));
    const known = labelsIn(knowledgeOf(last)).filter((label) => label !== "#muted");
    expect(known).toEqual(labelsIn(JSON.stringify(chat.messages)));
    expect(proxy.sessions()).toBe(1);
  });
});

test.each([
  ["dies", (turn) => turn.crash()],
  ["loses the network", (turn) => turn.fail("Error: RetriableError: [canceled] http/2 stream closed")],
])("a result is sent again when Cursor %s on getting it inline", async (_fault, fault) => {
  await using proxy = await rig({
    async model(turn) {
      if (turn.prompt.includes("#result")) return turn.say("Deployed.");
      await turn.mcp("bash", { command: "#deploy" });
      await fault(turn);
    },
  });
  let runs = 0;

  expect((await proxy.chat().work("#task", () => `#result ${++runs}`)).text).toBe("Deployed.");
  expect(runs).toBe(1);
  expect(labelsIn(proxy.cli.turns[1].prompt)).toEqual(["#task", "#deploy", "#result"]);
});

test("a rate limit on a result is the host's to wait out, and its retry brings the result", async () => {
  await using proxy = await rig({
    async model(turn) {
      if (turn.prompt.includes("#result")) return turn.say("Deployed.");
      await turn.mcp("bash", { command: "#deploy" });
      await turn.fail("Error: T: [resource_exhausted] Too many requests");
    },
  });
  const chat = proxy.chat();

  expect(await chat.work("#task", () => "#result").catch((error) => error.status)).toBe(429);
  expect((await chat.send()).text).toBe("Deployed.");
  expect(labelsIn(proxy.cli.turns[1].prompt)).toEqual(["#task", "#deploy", "#result"]);
});

test("Cursor's silent repeat is known for one, even after calls that never reached cursorx", async () => {
  await using proxy = await rig({
    limits: { batchMs: 50 },
    async model(turn) {
      if (turn.prompt.includes("#result")) return turn.say("Deployed.");
      const rawInput = { providerIdentifier: "cursorx", toolName: "bash", args: {} };
      for (const toolCallId of ["one", "two"])
        await announce(turn, { toolCallId, kind: "other", rawInput, rawOutput: { error: "Invalid arguments" } });
      await turn.mcp("bash", { command: "#deploy" });
    },
  });
  const chat = proxy.chat();
  const { calls } = await chat.ask("Go");
  await timedOut(proxy);

  expect(await chat.report(calls, () => "#result")).toMatchObject({ text: "Deployed.", calls: [] });
});

test("a death after the answer has begun is an error, not a second answer", async () => {
  const seen = Promise.withResolvers();
  await using proxy = await rig({
    async model(turn) {
      await turn.mcp("bash", { command: "deploy" });
      await turn.say("Half an ans");
      await seen.promise;
      await turn.crash();
    },
  });
  const chat = proxy.chat();
  const { calls } = await chat.ask("Go");

  const reply = chat.next([{ role: "tool", tool_call_id: calls[0].id, content: "ok" }], { onText: seen.resolve });

  expect(await reply.catch((error) => error.code)).toBe("crashed");
  expect(proxy.cli.turns).toHaveLength(1);
});

test.each(["#late", "#first"])("the prompt after a release names a call that the host never got (%s)", async (path) => {
  const hostIsBusy = Promise.withResolvers();
  const parkMs = 3_000_000;
  using deadlines = catchTimers(parkMs);
  await using proxy = await rig({
    limits: { parkMs },
    async model(turn) {
      if (turn.prompt.includes("#result")) return turn.say("Done.");
      const late = hostIsBusy.promise.then(() => turn.mcp("read", { path }));
      await Promise.all([turn.mcp("read", { path: "#first" }), late]);
    },
  });
  const chat = proxy.chat();
  const { calls } = await chat.ask("Go");
  hostIsBusy.resolve();
  await until(() => deadlines.callbacks.length === 2);
  deadlines.callbacks[0]();
  await released(proxy);

  expect(await chat.report(calls, () => "#result")).toMatchObject({ text: "Done.", calls: [] });
  expect(proxy.cli.turns[1].prompt).toMatch(new RegExp(`#first[^]*#result[^]*were not run[^]*${path}`));
});

test("a call that the host never answers does not hold up the next turn", async () => {
  await using proxy = await rig({
    limits: { batchMs: 10_000 },
    model: (turn) =>
      turn.prompt.includes("#next")
        ? turn.say("Fine.")
        : Promise.all(["#a", "#b"].map((path) => turn.mcp("read", { path }))),
  });
  const chat = proxy.chat();
  const { calls } = await chat.ask("Go");

  const answered = calls.filter((call) => call.arguments.path === "#a");
  expect((await chat.report(answered, () => "#result", { role: "user", content: "#next" })).text).toBe("Fine.");
  expect(proxy.cli.turns[1].prompt).toMatch(/#b"\}\n.*\nThat call has no result/);
  expect(proxy.sessions()).toBe(1);
});
