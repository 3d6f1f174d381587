import { expect, test } from "bun:test";
import { listEfforts, pairTiers } from "../../../src/core/model-choices.ts";
import { driven, say } from "../../support/driven.ts";

test("each request is in force before its prompt, and leaves nothing behind for the next", async () => {
  await using run = driven({ model: () => {} });
  const session = await run.open();
  for (const [request, id, options] of [
    [{ id: "composer-2.5" }, "composer-2.5", { fast: "false" }],
    [{ id: "composer-2.5-fast" }, "composer-2.5", { fast: "true" }],
    [{ id: "gpt-5.3-codex-xhigh" }, "gpt-5.3-codex", { reasoning: "extra-high", fast: "false" }],
    [{ id: "gemini-3.8-flash", effort: "minimal", fast: true }, "gemini-3.8-flash", { reasoning_effort: "low" }],
    [{ id: "sonnet-4.6-max@1m" }, "claude-sonnet-4-6", { thinking: "false", effort: "max", context: "1m" }],
    [{ id: "claude-sonnet-4-6" }, "claude-sonnet-4-6", { thinking: "true", effort: "medium", context: "200k" }],
    [{ id: "auto", effort: "high" }, "default", {}],
  ]) {
    await session.setModel(request);
    await say(session);
    expect(run.cli.turns.at(-1).model).toEqual({ id, options });
  }
});

const MORE_OPTIONS = { "gpt-5.5": { verbosity: "low *High" } };

test.each([undefined, true, "beside default"])(
  "every listed id can be selected (auto-smart: %j)",
  async (autoSmart) => {
    await using run = driven({ quirks: { autoSmart, moreOptions: MORE_OPTIONS } });
    const [{ models, source }, session] = await Promise.all([run.cursor.models(), run.open()]);
    expect([source, models.length > 5]).toEqual(["account", true]);
    for (const family of models) {
      for (const { id, contextWindow } of pairTiers(family).flatMap(({ standard, fast }) => [
        standard,
        fast ?? standard,
      ])) {
        await session.setModel({ id, effort: listEfforts(family).at(-1) });
        expect(session.model).toMatchObject({ id: id.split("@")[0], contextWindow, effort: family.efforts.at(-1) });
      }
    }
  },
);

test("a model that is already in force costs no request", async () => {
  await using run = driven();
  const session = await run.open({ model: { id: "gpt-5.5-high" } });
  const before = run.sent().length;
  await session.setModel({ id: "gpt-5.5", effort: "high" });
  await say(session);
  expect(run.sent().slice(before)).toMatchObject([{ method: "session/prompt" }]);
});

test("a choice that Cursor accepts but does not apply fails before any prompt", async () => {
  await using run = driven({ quirks: { ignoresModelChoice: true } });
  const message = "Cursor was asked for model gpt-5.5, but kept default.";
  await expect(run.open({ model: { id: "gpt-5.5" } })).rejects.toMatchObject({ code: "model_unavailable", message });
});

test("a switch that fails half-way goes back to the model before it", async () => {
  await using run = driven({ model: () => {} });
  const session = await run.open({ model: { id: "gpt-5.5-low" } });
  await expect(session.setModel({ id: "grok-4.7@1m" })).rejects.toMatchObject({ hint: "It has 256k and 500k." });
  await say(session);
  expect(run.cli.turns[0].model).toMatchObject({ id: "gpt-5.5", options: { reasoning: "low" } });
});

test("where Auto is auto-smart, `auto` selects it, and its goal is applied in every spelling", async () => {
  await using run = driven({ quirks: { autoSmart: true }, model: () => {} });
  const session = await run.open();
  for (const [request, goal, id] of [
    [{ id: "auto-smart[optimize_for=cost]" }, "cost", "auto-cost"],
    [{ id: "auto" }, "balanced", "auto"],
    [{ id: "Auto-Intelligence" }, "intelligence", "auto-intelligence"],
    [{ id: "auto-cost" }, "cost", "auto-cost"],
    [{ id: "auto-smart" }, "balanced", "auto"],
    [{ id: "auto-intelligence", options: { optimize_for: "cost" } }, "cost", "auto-cost"],
  ]) {
    await session.setModel(request);
    await say(session);
    expect(run.cli.turns.at(-1).model).toEqual({ id: "auto-smart", options: { optimize_for: goal } });
    expect(session.model).toMatchObject({ id, family: "auto", options: { optimize_for: goal } });
  }
  expect((await run.cursor.models()).models[0]).toMatchObject({
    id: "auto",
    options: [{ id: "optimize_for", values: ["intelligence", "balanced", "cost"], default: "balanced" }],
  });
});

test("an option in brackets is applied exactly, or the choice fails and says what there is", async () => {
  await using run = driven({ quirks: { moreOptions: MORE_OPTIONS }, model: () => {} });
  const session = await run.open({ model: { id: "gpt-5.5[verbosity=low, effort=xhigh, speed=fast]@1m" } });
  await say(session);
  expect(run.cli.turns[0].model.options).toEqual({
    verbosity: "low",
    reasoning: "extra-high",
    fast: "true",
    context: "1m",
  });
  await session.setModel({ id: "gemini-3.8-flash[fast=false]" });

  for (const [id, said] of [
    ["auto-cost", 'auto has no option "optimize_for". On this account it has none.'],
    ["gpt-5.5[verbose=low]", "Its options are: context, reasoning, fast, verbosity."],
    ["gpt-5.5[verbosity=loud]", "The choices are: low, High."],
    ["gpt-5.5[verbosity]", "The choices are: low, High."],
    ["gpt-5.5[reasoning=max]", "The choices are: none, low, medium, high, extra-high."],
    ["gpt-5.5[fast=maybe]", "The choices are: false, true."],
    ["gpt-5.5[thinking=true]", 'no option "thinking"'],
    ["gemini-3.8-flash-fast", "has no Fast tier"],
    ["gemini-3.8-flash[fast=true]", 'no option "fast"'],
  ]) {
    const error = await session.setModel({ id }).catch((thrown) => thrown);
    expect([id, error?.code, error?.describe()]).toEqual([id, "model_unavailable", expect.stringContaining(said)]);
  }
});

test("a build that has only presets says to update, and sends no prompt on a tier that nobody chose", async () => {
  await using run = driven({ quirks: { presetModels: true } });
  const outdated = { code: "protocol", hint: expect.stringContaining("cursor-agent update") };
  await expect(run.open({ model: { id: "composer-2.5" } })).rejects.toMatchObject(outdated);
  expect((await run.cursor.models()).error).toMatchObject(outdated);
});
