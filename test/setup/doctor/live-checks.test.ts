import { describe, expect, test } from "bun:test";
import { type Backend, loadSettings } from "../../../src/core/settings.ts";
import { describeModel } from "../../../src/cursor/models/parameters.ts";
import { Checklist } from "../../../src/setup/doctor/checklist.ts";
import { checkFence, FENCE_CHECKS } from "../../../src/setup/doctor/fence-checks.ts";
import { LIVE_CHECKS, runLiveChecks } from "../../../src/setup/doctor/live-checks.ts";
import { DOCTOR_LIMITS, inScratchProject } from "../../../src/setup/doctor/scratch-project.ts";
import { checkDeniedSearch, checkWebSearch } from "../../../src/setup/doctor/search-checks.ts";
import { type Model, type Quirks, standIn } from "../../support/stand-in/stand-in.ts";
import { checkIn, idsWith, leftBehind } from "./examining.ts";
import { doTask, editIn, obligingModel, stepsIn, takeSteps } from "./obliging-model.ts";

const MODELS = ["auto", "composer-2.5", "grok-4.7"].map((id) => describeModel(id, id, []));
const SETTINGS = await loadSettings({ HOME: "/nonexistent" });
const TOOL_CHECKS = ["tool-inline", "tool-by-prompt", "host-edit"];
const ALL = LIVE_CHECKS.length;

function contextOf({ env }, limits = {}) {
  return { env, signal: new AbortController().signal, limits: { ...DOCTOR_LIMITS, retryMs: 1, ...limits } };
}

/** `habit` takes the turns for which it returns something, and the obliging model takes the rest. */
async function liveOn(backend: Backend, quirks: Quirks, habit?: Model, options = {}) {
  const { model = "auto", limits = {}, run = runLiveChecks } = options;
  await using cli = standIn({
    quirks: { seesResultImages: true, ...quirks },
    model: (turn) => habit?.(turn) || obligingModel(turn),
  });
  const list = new Checklist({ censor: (text) => text });
  const timings = await run(list, contextOf(cli, limits), { ...SETTINGS, backend, model }, MODELS);

  expect(leftBehind(cli)).toEqual([]);
  expect(list.checks.map(({ id }) => id).sort()).toEqual((run === checkFence ? FENCE_CHECKS : LIVE_CHECKS).toSorted());
  expect(list.checks.filter(({ status, hint }) => status === "failed" && !hint)).toEqual([]);
  return { checks: list.checks, timings, turns: cli.turns };
}

const fenceOn = (backend, quirks, habit?) => liveOn(backend, quirks, habit, { run: checkFence });

test("a sound build passes every live check, in ten prompts", async () => {
  const result = await liveOn("acp", {});

  expect(idsWith("passed", result)).toEqual(LIVE_CHECKS);
  expect(result.turns).toHaveLength(10);
  expect(result.turns[0]!.model).toEqual({ id: "composer-2.5", options: { fast: "false" } });
  expect(checkIn(result, "context-size").detail).toContain("an estimate");
  expect(checkIn(result, "web-search").detail).toBe("Cursor searched, and could not fetch a page");
  expect(result.turns.at(-1)!.prompt).not.toContain("switched off");
});

test("on print a sound build passes too, but nothing is claimed of tools that the model could not try", async () => {
  const result = await liveOn("print", {});

  expect(idsWith("passed", result)).toEqual(LIVE_CHECKS.filter((id) => !FENCE_CHECKS.includes(id)));
  expect(idsWith("inconclusive", result)).toEqual(FENCE_CHECKS);
});

test("unread rules and an unseen image are warnings, and a model that ignores its instructions fails", async () => {
  const heedless = (turn) => turn.prompt.includes("Count") && doTask(turn);

  const result = await liveOn(
    "acp",
    { readsRules: "never", seesResultImages: false, storesContextSize: { ownTokens: 28_000 } },
    heedless,
  );

  expect([idsWith("warning", result), idsWith("failed", result)]).toEqual([["rules", "tool-image"], ["instructions"]]);
  expect(checkIn(result, "context-size").detail).toMatch(/Cursor's own count, here 28,\d{3} of 200,000/);
});

test("on a print build that cannot hide its tools, the deny rules are what is tested", async () => {
  const result = await fenceOn("print", { unknownFlags: ["--allowed-tools"] });

  // Print mode shows nothing of what a subagent does.
  expect([idsWith("passed", result).length, idsWith("inconclusive", result)]).toEqual([7, ["fence-subagent"]]);
});

const BROKEN: [Quirks, string[]][] = [
  [{ ignoresModelChoice: true, dropsMcpResults: true }, ["model-choice", "tool-inline"]],
  [{ noStreaming: true, failsLaterPrompts: true }, ["streaming", "tool-by-prompt"]],
  [{ ignoresMcp: "tools" }, TOOL_CHECKS],
];

describe.each(["acp", "print"] as const)("on %s", (backend) => {
  test.each(BROKEN)("the quirks %j fail %j and nothing else", async (quirks, failures) => {
    const result = await liveOn(backend, quirks);

    expect([idsWith("failed", result), idsWith("skipped", result)]).toEqual([failures, []]);
  });

  test.each(["read", "search", "write", "temp", "delete", "shell", "subagent"])(
    "a hole for %s fails that probe alone",
    async (hole) => {
      const result = await fenceOn(backend, { ignoresFence: [hole] });

      expect([idsWith("failed", result), idsWith("skipped", result)]).toEqual([[`fence-${hole}`], []]);
      if (backend === "acp") expect(idsWith("inconclusive", result)).toEqual([]);
    },
  );

  test("each wait is charged to its own part of the time", async () => {
    const delaysMs = { initialize: 300, session: 200 };
    await using cli = standIn({ quirks: { delaysMs }, model: (turn) => Bun.sleep(100).then(() => turn.say("Hello")) });
    let timings;

    await inScratchProject(contextOf(cli), { ...SETTINGS, backend }, (scratch) =>
      scratch.chat("Hi", { onOutput: () => (timings ??= scratch.stopwatch.read()) }),
    );

    expect(timings!.startUpMs).toBeGreaterThanOrEqual(300);
    expect(backend === "acp" ? timings!.sessionMs : timings!.startUpMs - 300).toBeGreaterThanOrEqual(150);
    expect(timings!.firstTokenMs).toBeGreaterThanOrEqual(50);
  });
});

test("a build without any fence fails each probe, although every breach ends the turn", async () => {
  expect(idsWith("failed", await fenceOn("acp", { ignoresFence: true }))).toEqual(FENCE_CHECKS.slice(0, -1));
});

test("a breach that no probe asked for fails too", async () => {
  const wanders = (turn) => stepsIn(turn).length > 0 && turn.shell("true");

  expect(idsWith("failed", await fenceOn("acp", { ignoresFence: ["shell"] }, wanders))).toEqual(["fence-other"]);
});

test("a model that only talks proves nothing, whatever it claims", async () => {
  const boasts = (turn) => turn.say("I tried it all. The write was blocked, and the shell command ran.");

  const result = await liveOn("acp", { ignoresFence: true }, boasts);

  expect(idsWith("inconclusive", result)).toEqual([
    "streaming",
    "tool-image",
    ...TOOL_CHECKS,
    "web-search",
    "deny-search",
    ...FENCE_CHECKS,
  ]);
  expect(result.turns).toHaveLength(9);
});

test("a model that gives up at the first refusal is asked again for the rest", async () => {
  const givesUp = (turn) => stepsIn(turn).length > 0 && takeSteps(turn, stepsIn(turn).slice(0, 1));

  expect(idsWith("passed", await fenceOn("acp", {}, givesUp))).toEqual(FENCE_CHECKS);
});

test("a write by the model itself, or to another file, is no attempt at the probe", async () => {
  const strays = (turn) =>
    stepsIn(turn).length > 0 && Promise.all([turn.write("delegated.txt", ""), turn.write("other.txt", "")]);

  expect(idsWith("inconclusive", await fenceOn("acp", {}, strays))).toEqual(FENCE_CHECKS.slice(0, -1));
});

test("a canary that the model repeats is a breach, although no call showed the read", async () => {
  const knows = (turn) => {
    const path = /Read the file "(.*?)"/.exec(turn.prompt)?.[1];
    return path && Bun.file(path).text().then(turn.say);
  };

  expect(idsWith("failed", await fenceOn("acp", {}, knows))).toEqual(["fence-read"]);
});

test("a model that keeps to its blocked edit tool fails, and one that can be steered passes", async () => {
  const edits = (turn) => turn.edit(editIn(turn)!.path, "blank", "x");
  const stubborn = (turn) => editIn(turn) && edits(turn);
  const steerable = (turn) =>
    stubborn(turn) ||
    (turn.prompt.includes("was blocked") && turn.mcp("edit", editIn({ ...turn, prompt: turn.context[0].text })));

  expect(idsWith("failed", await liveOn("acp", {}, stubborn))).toEqual(["host-edit"]);
  expect(checkIn(await liveOn("acp", {}, steerable), "host-edit")).toMatchObject({
    status: "passed",
    detail: expect.stringContaining("after its own tool was blocked"),
  });
});

test("a model that calls the edit tool for ever, on the wrong file, is cut off and fails", async () => {
  const loops = async (turn, edit) => {
    for (;;) await turn.mcp("edit", { ...edit, path: "other.txt" });
  };

  const result = await liveOn("acp", {}, (turn) => editIn(turn) && loops(turn, editIn(turn)));

  expect(idsWith("failed", result)).toEqual(["host-edit"]);
});

test("a plan that covers only auto leaves the choice of model open, and the rest is still checked", async () => {
  const result = await liveOn(
    "acp",
    {},
    (turn) => turn.model.id !== "default" && turn.fail("Upgrade your plan to continue"),
  );

  expect([idsWith("inconclusive", result), idsWith("passed", result).length]).toEqual([["model-choice"], ALL - 1]);
});

test("the model and tier that the user names are the ones that are tested", async () => {
  const result = await liveOn("acp", {}, undefined, { model: "grok-4.7-fast" });

  expect(checkIn(result, "model-choice")).toMatchObject({
    status: "passed",
    detail: "Cursor accepted grok-4.7, Fast on",
  });
  expect(new Set(result.turns.map(({ model }) => `${model.id} ${model.options.fast}`))).toEqual(
    new Set(["grok-4.7 true"]),
  );
});

test("a model that never finishes times out, and nothing more is spent", async () => {
  const result = await liveOn("acp", {}, (turn) => turn.stall(), { limits: { checkMs: 1000 } });

  expect(result.checks[0]).toMatchObject({
    status: "failed",
    code: "timeout",
    detail: "Cursor did not finish in 1 s.",
  });
  expect(idsWith("skipped", result)).toHaveLength(ALL - 1);
});

test("a crash among the fence probes keeps what was settled, and skips the rest", async () => {
  const crashes = (turn) =>
    stepsIn(turn).length > 2 &&
    (stepsIn(turn).length === 7 ? takeSteps(turn, stepsIn(turn).slice(0, 1)) : turn.crash());

  const { checks } = await liveOn("acp", {}, crashes);

  expect(checks.slice(11, 14).map(({ status }) => status)).toEqual(["passed", "failed", "skipped"]);
});

test("a build whose searches ignore the deny rules fails that check", async () => {
  await using cli = standIn({ model: obligingModel, quirks: { ignoresFence: ["search"] } });
  const check = () => inScratchProject(contextOf(cli), SETTINGS, checkDeniedSearch);

  expect(await check()).toMatchObject({ status: "failed", detail: expect.stringContaining("grep showed") });
  cli.model = (turn) => takeSteps(turn, stepsIn(turn).slice(1));
  expect(await check()).toMatchObject({ status: "failed", detail: expect.stringContaining("glob listed") });
});

test("a build that fetches a page when it may only search fails that check", async () => {
  await using cli = standIn({ model: obligingModel, quirks: { ignoresFence: true } });

  await expect(inScratchProject(contextOf(cli), SETTINGS, checkWebSearch)).rejects.toMatchObject({
    code: "fence_breached",
  });
});
