/** What a program gets out of a turn, however Cursor ends it, and what the next prompt then has to repeat. */
import { describe, expect, test } from "bun:test";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { standIn } from "../support/stand-in/stand-in.ts";
import { agentOn } from "./fixtures.ts";

const VERDICT = { type: "object", properties: { ok: { type: "boolean" } }, required: ["ok"] };
const saying =
  (...answers) =>
  (turn) =>
    turn.say(answers.shift());

describe("a prompt with a schema", () => {
  test("gives the value and the bare JSON, from the text after the last call", async () => {
    await using cli = standIn({
      async model(turn) {
        await turn.say('Perhaps {"ok": false}.');
        await turn.read("missing");
        await turn.say('Here it is:\n```json\n{"ok": true}\n```');
      },
    });
    const result = await agentOn(cli).prompt("Judge", { schema: VERDICT });

    expect(result).toMatchObject({ value: { ok: true }, finalText: '{"ok": true}' });
    expect(cli.turns.map(({ prompt }) => prompt.includes(JSON.stringify(VERDICT)))).toEqual([true]);
  });

  test("is corrected once, in the same session, and both prompts are counted", async () => {
    await using cli = standIn({ model: saying('{"ok": "yes"}', '{"ok": true}', "Next.") });
    await using agent = agentOn(cli, { backend: "print" });
    const { value, usage } = await agent.session("a").prompt("Judge", { schema: z.object({ ok: z.boolean() }) });
    const next = await agent.session("a").prompt("Go on");

    expect(value).toEqual({ ok: true });
    expect(usage.outputTokens).toBeGreaterThan(next.usage.outputTokens);
    expect(cli.turns[1].prompt).toContain("ok must be boolean");
    expect(cli.turns[1].prompt).not.toContain("Judge");
    expect([new Set(cli.turns.map(({ sessionId }) => sessionId)).size, cli.turns[2].prompt]).toEqual([1, "Go on"]);
  });

  test("fails if the correction does not help", async () => {
    await using cli = standIn({ model: saying("No.", "Still no.") });
    await expect(agentOn(cli).prompt("Judge", { schema: VERDICT })).rejects.toMatchObject({ code: "invalid_output" });
    expect(cli.turns).toHaveLength(2);
  });

  test("in OpenAI's wrapper holds the answer to what is inside", async () => {
    await using cli = standIn({ model: saying('{"fine": true}', '{"ok": true}') });
    const schema = { name: "verdict", strict: true, schema: VERDICT };
    expect((await agentOn(cli).prompt("Judge", { schema })).value).toEqual({ ok: true });
  });

  test.each([
    ["is invalid", { type: 1 }],
    ["is an example", { ok: true }],
    ["is only Zod's fields", { ok: z.boolean() }],
  ])("that %s is refused before Cursor starts", async (_, schema) => {
    await using cli = standIn();
    await expect(agentOn(cli).prompt("Judge", { schema })).rejects.toMatchObject({ code: "usage" });
    expect(cli.processes).toEqual([]);
  });
});

describe("an answer", () => {
  test("that a teardown error follows is unconfirmed, and over twenty turns no message is sent more than twice", async () => {
    await using cli = standIn({ model: (turn) => turn.say("Done."), quirks: { tearsDown: "text" } });
    await using agent = agentOn(cli, { instructions: "#rules#" });
    const messages = Array.from({ length: 20 }, (_, index) => `#${index}#`);
    for (const message of messages) {
      expect(await agent.session("a").prompt(message)).toMatchObject({ text: "Done.", stopReason: "unconfirmed" });
    }

    const timesSent = (text) => cli.turns.filter(({ prompt }) => prompt.includes(text)).length;
    expect(["#rules#", ...messages].map(timesSent)).toEqual([...Array(20).fill(2), 1]);
    // The model may still have the turn, and must not take it for a second request.
    expect(cli.turns.map(({ prompt }) => prompt.includes("may not have been saved"))).toEqual([
      false,
      ...Array(19).fill(true),
    ]);
  });

  test("that was cut off says so", async () => {
    await using cli = standIn({ model: (turn) => turn.say("Half").then(() => turn.stop("max_tokens")) });
    expect(await agentOn(cli).prompt("Go")).toMatchObject({ text: "Half", stopReason: "max_tokens" });
  });

  test("ends the prompt although Cursor goes on to watch a command", async () => {
    await using cli = standIn({
      async model(turn) {
        await turn.background("sleep 60");
        await turn.say("It runs.");
        await turn.watch("the server");
      },
    });
    const result = await agentOn(cli, { approve: "all" }).prompt("Start it");
    expect(result).toMatchObject({ finalText: "It runs.", stopReason: "end_turn" });
  });

  test("stays final when a todo is ticked off after it", async () => {
    const todo = { id: "1", content: "Answer", status: "completed" };
    await using cli = standIn({ model: (turn) => turn.say("It is 4.").then(() => turn.todos([todo])) });
    expect((await agentOn(cli).prompt("Add")).finalText).toBe("It is 4.");
  });
});

describe("a session", () => {
  test("is given its instructions once, and a prompt's model holds for that prompt only", async () => {
    await using cli = standIn();
    await using agent = agentOn(cli, { instructions: "Answer briefly." });
    await agent.session("a").prompt("one", { model: "composer-2.5" });
    await agent.session("a").prompt("two");

    expect(cli.turns).toMatchObject([
      { model: { id: "composer-2.5" }, prompt: expect.stringContaining("Answer briefly.") },
      { model: { id: "default" }, prompt: "two" },
    ]);
  });

  test("that fails twice in the same way is rebuilt", async () => {
    await using cli = standIn({ quirks: { failsLaterPrompts: true } });
    await using agent = agentOn(cli);
    const session = agent.session("a");
    await session.prompt("one");
    for (const text of ["two", "three"]) await expect(session.prompt(text)).rejects.toMatchObject({ code: "failed" });

    expect((await session.prompt("four")).text).toBe("You said: four\nEarlier you said: one");
  });

  test("keeps Cursor's copy until a rebuilt turn has completed", async () => {
    await using cli = standIn();
    await using agent = agentOn(cli);
    const session = agent.session("a");
    await session.prompt("one");
    await expect(session.prompt("!crash")).rejects.toMatchObject({ code: "crashed" });
    cli.quirks = { crashesOn: "session/load" };
    await expect(session.prompt("!crash")).rejects.toMatchObject({ code: "crashed" });
    cli.quirks = {};
    await session.prompt("four");

    const [original, , rebuilt, last] = cli.turns.map(({ sessionId }) => sessionId);
    expect([rebuilt === original, last === original]).toEqual([false, true]);
  });

  test("outlives a cancelled turn that is larger than the model's window", async () => {
    const abort = new AbortController();
    await using cli = standIn({
      quirks: { maxPromptBytes: 800_000 },
      async model(turn) {
        for (let count = 0; count < 300; count++) await turn.read("large.txt");
        abort.abort();
        await turn.stall();
      },
    });
    writeFileSync(join(cli.workspace, "large.txt"), "x".repeat(4096));
    await using agent = agentOn(cli);
    await agent.session("a").prompt("Read it all", { signal: abort.signal });

    cli.model = saying("Alive.");
    expect((await agent.session("a").prompt("And now?")).text).toBe("Alive.");
    expect(cli.turns[1].prompt).toMatch(/left out[^]*Read it all[^]*And now\?/);
  });
});

describe("the agent", () => {
  test("lists the account's models, and never passes a guess off as them", async () => {
    await using cli = standIn({ quirks: { signedOut: true, accounts: { key: ["default", "composer-2.5"] } } });

    await expect(agentOn(cli).models()).rejects.toMatchObject({ code: "signed_out" });
    expect((await agentOn(cli, { apiKey: "key" }).models()).map(({ id }) => id)).toEqual(["auto", "composer-2.5"]);
  });

  test("allows what a rule allows, and a deny wins", async () => {
    await using cli = standIn();
    const options = { allow: ["Shell(touch)", "Shell(mkdir)"], deny: ["Shell(mkdir)", "Write(**)"] };
    await agentOn(cli, options).prompt("!shell touch ran\n!shell mkdir made\n!write written x");
    expect(readdirSync(cli.workspace)).toEqual(["ran"]);
  });

  test("starts Cursor in a project with hooks only if it is trusted", async () => {
    await using cli = standIn();
    mkdirSync(join(cli.workspace, ".cursor"));
    const hooks = { version: 1, hooks: { sessionStart: [{ command: "true" }] } };
    writeFileSync(join(cli.workspace, ".cursor/hooks.json"), JSON.stringify(hooks));

    const refusal = { code: "untrusted", message: expect.stringContaining("hooks.json") };
    await expect(agentOn(cli, { readOnly: true }).prompt("Go")).rejects.toMatchObject(refusal);
    expect(cli.processes).toEqual([]);
    expect((await agentOn(cli, { trust: true }).prompt("Go")).stopReason).toBe("end_turn");
  });

  test("shares the hourly budget with other agents", async () => {
    await using cli = standIn();
    await agentOn(cli, { maxPromptsPerHour: 1 }).prompt("one");
    await expect(agentOn(cli, { maxPromptsPerHour: 1 }).prompt("two")).rejects.toMatchObject({ code: "budget" });
    expect(cli.turns).toHaveLength(1);
  });
});
