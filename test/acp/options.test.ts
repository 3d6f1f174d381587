import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { changeModel, describeOptions } from "../../src/acp/config-options.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";
import { editorOn, valuesOf } from "./editor.ts";

const SWITCHES = { session: { configOptions: { boolean: {} } } };

test("the model, its effort, context, Fast and other options reach Cursor, and Fast starts off", async () => {
  await using cli = standIn({ quirks: { autoSmart: true } });
  await using editor = await editorOn(cli, { capabilities: SWITCHES });
  const thread = await editor.open();
  const running = async () => editor.say(thread, "Hi").then(() => cli.turns.at(-1).model);
  const learnt = await until(() => editor.all("config_option_update")[0]);
  expect(valuesOf(learnt)).toEqual({ mode: "agent", model: "auto", optimize_for: "balanced" });

  await editor.set(thread, "optimize_for", "cost");
  expect((await running()).options).toEqual({ optimize_for: "cost" });

  expect(valuesOf(await editor.set(thread, "model", "grok-4.7"))).toMatchObject({
    effort: "high",
    context: "256k",
    fast: false,
  });
  expect((await running()).options.fast).toBe("false");
  for (const [id, value] of [
    ["effort", "low"],
    ["context", "500k"],
    ["fast", true],
  ])
    await editor.set(thread, id, value);
  expect(await running()).toEqual({
    id: "grok-4.7",
    options: { reasoning_effort: "low", context: "500k", fast: "true" },
  });

  await editor.set(thread, "model", "claude-sonnet-4-6");
  await editor.set(thread, "effort", "max");
  expect((await running()).options).toMatchObject({ thinking: "true", effort: "max" });
  await editor.set(thread, "effort", "none");
  expect((await running()).options.thinking).toBe("false");
});

test("every value of every option reads back as it was set, and leaves the others alone", async () => {
  await using cli = standIn({ quirks: { autoSmart: true, moreOptions: { "gpt-5.5": { verbosity: "Low *High" } } } });
  await using editor = await editorOn(cli);
  const listed = (await editor.engine.cursor.models()).models;
  const offer = {
    models: [...listed, { ...listed.at(-1), id: "claude-opus-5-5-max" }],
    switches: false,
    onlyReadOnly: false,
  };
  for (const { id: model } of listed) {
    let choices = { model, mode: "agent" };
    const shown = () => valuesOf({ configOptions: describeOptions(choices, offer) });
    for (const { id, options } of describeOptions(choices, offer).slice(2)) {
      for (const { value } of options) {
        const before = shown();
        choices = { ...choices, model: changeModel(id, value, choices.model, offer.models) };
        expect(shown()).toEqual({ ...before, [id]: value });
      }
    }
  }
});

test("a change that Cursor refuses, or that is not on offer, is an error and changes nothing", async () => {
  await using cli = standIn({ quirks: { ignoresModelChoice: true } });
  await using editor = await editorOn(cli);
  const thread = await editor.open();
  for (const [id, value, words] of [
    ["model", "gpt-5.5", "but kept default"],
    ["model", "gpt-9", "has no model"],
    ["fast", "true", "no option"],
    ["mode", "yolo", "no mode"],
  ]) {
    await expect(editor.set(thread, id, value)).rejects.toMatchObject({
      code: -32602,
      message: expect.stringContaining(words),
    });
  }
  expect(valuesOf(await editor.set(thread, "mode", "plan"))).toEqual({ mode: "plan", model: "auto" });
  await editor.say(thread, "Hi");
  expect(cli.turns[0].mode).toBe("plan");
});

test("changes and a prompt that are sent at once take effect in their order", async () => {
  await using cli = standIn();
  await using editor = await editorOn(cli);
  const thread = await editor.open();

  await Promise.all([
    editor.set(thread, "model", "grok-4.7"),
    editor.set(thread, "effort", "low"),
    editor.set(thread, "context", "500k"),
    editor.say(thread, "Hi"),
  ]);

  expect(cli.turns[0].model).toMatchObject({ id: "grok-4.7", options: { reasoning_effort: "low", context: "500k" } });
});

test("the account's models are offered although Cursor may not start in the project yet", async () => {
  await using cli = standIn();
  await Bun.write(join(cli.workspace, ".cursor/hooks.json"), "{}");
  await using editor = await editorOn(cli);
  await editor.open();

  const { configOptions } = await until(() => editor.all("config_option_update")[0], 10_000);

  expect(configOptions[1].options).toContainEqual(expect.objectContaining({ value: "grok-4.7" }));
});

test("read-only holds from the moment it is chosen, also after the thread is loaded again", async () => {
  await using cli = standIn();
  await using editor = await editorOn(cli, { settings: { approve: "all" } });
  const thread = await editor.open();
  const { sessionId } = thread;
  const wrote = () =>
    editor
      .say(thread, "!write a.txt x\n!shell touch b.txt")
      .then(() => ["a.txt", "b.txt"].filter((name) => existsSync(join(cli.workspace, name))));

  await editor.agent.request("session/set_mode", { sessionId, modeId: "read-only" });
  expect(await wrote()).toEqual([]);
  const loaded = await editor.agent.request("session/resume", { sessionId, cwd: cli.workspace });
  expect([loaded.modes.currentModeId, await wrote()]).toEqual(["read-only", []]);

  await editor.set(thread, "mode", "agent");
  expect(await wrote()).toEqual(["a.txt", "b.txt"]);
  expect(editor.all("current_mode_update").map(({ currentModeId }) => currentModeId)).toEqual(["read-only", "agent"]);
});

test("read-only outlasts a thread that is closed before Cursor has started", async () => {
  await using cli = standIn();
  await using editor = await editorOn(cli);
  const { sessionId } = await editor.open();
  const thread = { sessionId, cwd: cli.workspace };
  await editor.say(thread, "Hi");
  await editor.agent.request("session/close", thread);
  cli.quirks = { hangsOn: "session/load" };

  await editor.agent.request("session/resume", thread);
  await editor.set(thread, "mode", "read-only");
  await editor.agent.request("session/close", thread);

  expect((await editor.agent.request("session/resume", thread)).modes.currentModeId).toBe("read-only");
});

test("choosing read-only in mid-turn stops that turn, and another change waits for the next", async () => {
  await using cli = standIn();
  await using editor = await editorOn(cli);
  const thread = await editor.open();
  const turn = editor.say(thread, "!stall");
  await until(() => cli.turns.length > 0);

  await editor.set(thread, "model", "gpt-5.5");
  expect(cli.turns[0].signal.aborted).toBe(false);
  await editor.set(thread, "mode", "read-only");

  expect((await turn).stopReason).toBe("cancelled");
  await editor.say(thread, "Hi");
  expect(cli.turns[1].model.id).toBe("gpt-5.5");
});

test("no mode lifts --read-only", async () => {
  await using cli = standIn();
  await using editor = await editorOn(cli, { policy: { readOnly: true } });
  const thread = await editor.open();

  expect(thread.modes).toMatchObject({ currentModeId: "read-only", availableModes: { length: 1 } });
  await expect(editor.set(thread, "mode", "agent")).rejects.toMatchObject({ code: -32602 });
});
