/** What everything above the driver may rely on, whichever backend runs. */
import { describe, expect, test } from "bun:test";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { textPart } from "../../src/core/content.ts";
import { CAPABILITIES } from "../../src/cursor/session.ts";
import { driven, finalCalls, say } from "../support/driven.ts";
import { knowledgeOf, labelsIn, rig } from "../support/rig.ts";
import { finish } from "../support/turns.ts";
import { until } from "../support/waiting.ts";

const BACKENDS = ["acp", "print"] as const;
const DROP = "Error: RetriableError: [unavailable] PING timed out";
const KEY = "key_0123456789abcdef";
const recall = (turn) => turn.say(labelsIn(knowledgeOf(turn)).join(" "));

describe.each(BACKENDS)("%s: text and turns", (backend) => {
  test("text and thinking arrive once, in order, between one start and one end", async () => {
    await using run = driven({ backend });
    run.cli.model = async (turn) => {
      await turn.think("Hm", "m.");
      await turn.say("ha", "ha", "haha", " ✓ 漢字");
    };
    const turn = await say(await run.open());
    expect([turn.thinking, turn.text]).toEqual(["Hmm.", "hahahaha ✓ 漢字"]);
    expect([turn.events[0]!.type, turn.all("start").length]).toEqual(["start", 1]);
    expect(turn.all("done")).toEqual([{ type: "done", stopReason: "end_turn" }]);
    expect(turn.end).toBe(turn.all("done")[0]);
  });

  test("a blank line parts the text around a tool", async () => {
    await using run = driven({ backend });
    run.cli.model = (turn) => turn.say("Before.").then(() => turn.shell("true").then(() => turn.say("After.")));
    expect((await say(await run.open())).text).toBe("Before.\n\nAfter.");
  });

  test("a session remembers its turns, also once it is resumed, until it is forgotten", async () => {
    await using run = driven({ backend, model: recall });
    const session = await run.open();
    const { ref } = session;
    await say(session, "#one");
    expect([session.alive, (await say(session, "#two")).text]).toEqual([true, "#one #two"]);
    await session.close();
    expect([session.alive, run.cli.living()]).toEqual([false, []]);

    const resumed = await run.open({ resume: ref });
    expect((await say(resumed, "#three")).text).toBe("#one #two #three");
    await resumed.close();
    await run.cursor.forget(ref);
    await expect(run.open({ resume: ref })).rejects.toMatchObject({ code: "session_lost" });
  });

  test("prompts that overlap run one after the other", async () => {
    await using run = driven({ backend, model: recall });
    const session = await run.open();
    const turns = await Promise.all([say(session, "#one"), say(session, "#two")]);
    expect(turns.map(({ text }) => text)).toEqual(["#one", "#one #two"]);
  });

  test("the model and the mode can change between turns, and Fast is off unless asked for", async () => {
    await using run = driven({ backend, model: (turn) => turn.say(`${turn.model.id} ${turn.mode}`) });
    const session = await run.open({ model: { id: "composer-2.5" } });
    expect([session.model.fast, (await say(session)).text]).toEqual([false, "composer-2.5 agent"]);
    await session.setModel({ id: "gpt-5.5-fast", effort: "max" });
    await session.setMode("plan");
    expect((await say(session)).text).toMatch(/^gpt-5\.5\S* plan$/);
    expect(session.model).toMatchObject({ id: "gpt-5.5-fast", effort: "xhigh", fast: true });
  });

  test("the model sees an image", async () => {
    await using run = driven({ backend, model: (turn) => turn.say("Seen") });
    const image = { mimeType: "image/png", data: btoa("pixels") };
    await finish((await run.open()).prompt([textPart("Look"), { type: "image", ...image }]));
    expect(run.cli.turns[0]!.images).toEqual([image]);
  });

  test("the user's files are left alone, and a session without a turn leaves nothing", async () => {
    await using run = driven({ backend });
    const config = run.put("home/.cursor/cli-config.json", '{"version":1}');
    await (await run.open()).close();
    expect(run.profiles()).toEqual([]);
    await say(await run.open({ model: { id: "gpt-5.5" } }));
    expect([readFileSync(config, "utf8"), readdirSync(run.cli.workspace)]).toEqual(['{"version":1}', []]);
  });
});

test.concurrent.each(BACKENDS)("%s: a consumer that lags holds Cursor back, and loses nothing", async (backend) => {
  const [count, chunk] = [2000, "x".repeat(10_000)];
  let flooded = false;
  await using run = driven({
    backend,
    model: (turn) => turn.flood(count, chunk).then(() => (flooded = true)),
  });
  const turn = (await run.open()).prompt([textPart("Go")]);
  await until(() => run.cli.turns.length > 0);
  await expect(until(() => flooded, 700)).rejects.toThrow("Gave up");

  const { text, events, end } = await finish(turn);
  expect([text.length, end.type]).toEqual([count * chunk.length, "done"]);
  expect(Math.max(...events.map((event) => event.text?.length ?? 0))).toBeLessThan(4_000_000);
});

describe.each(BACKENDS)("%s: cancelling", (backend) => {
  const stalls = (turn) => turn.say("Working").then(turn.stall);

  test("an abort ends the turn, and the session goes on with what it knew", async () => {
    await using run = driven({ backend, model: recall });
    const session = await run.open();
    await say(session, "#one");
    run.cli.model = stalls;
    const abort = new AbortController();
    const turn = await say(session, "Go", ({ type }) => type === "text" && abort.abort(), abort.signal);
    expect(turn.end).toEqual({ type: "done", stopReason: "cancelled" });
    run.cli.model = recall;
    expect((await say(session, "#two")).text).toBe("#one #two");
  });

  test("a prompt that is aborted beforehand is never sent", async () => {
    await using run = driven({ backend });
    const turn = await say(await run.open(), "Go", undefined, AbortSignal.abort());
    expect([turn.events, run.cli.turns]).toEqual([[{ type: "done", stopReason: "cancelled" }], []]);
  });

  test("a consumer that leaves cancels the turn", async () => {
    await using run = driven({ backend, model: stalls });
    for await (const { type } of (await run.open()).prompt([textPart("Go")])) if (type === "text") break;
    expect(await until(() => run.cli.turns[0]!.signal.aborted)).toBe(true);
  });

  test("closing ends a running turn and its process", async () => {
    await using run = driven({ backend, model: stalls });
    const session = await run.open();
    const turn = await say(session, "Go", ({ type }) => type === "text" && session.close());
    expect([turn.end, run.cli.living()]).toEqual([{ type: "done", stopReason: "cancelled" }, []]);
  });
});

describe.each(BACKENDS)("%s: errors", (backend) => {
  test.each([
    ["signed_out", { signedOut: true }, "gpt-5.5"],
    ["network", { offline: true }, "gpt-5.5"],
    ["model_unavailable", {}, "gpt-9"],
  ])("a session does not open after %s", async (code, quirks, id) => {
    await using run = driven({ backend, quirks });
    await expect(run.open({ model: { id } })).rejects.toMatchObject({ code, hint: expect.any(String) });
    expect([run.cli.living(), run.profiles()]).toEqual([[], []]);
  });

  test("a spent plan is an error, not an answer", async () => {
    await using run = driven({ backend });
    run.cli.model = (turn) => turn.fail("Error: ActionRequiredError: You've hit your usage limit");
    const { events } = await say(await run.open());
    expect([events, run.cli.turns.length]).toMatchObject([[{ type: "error", error: { code: "quota" } }], 1]);
  });

  test("a drop is sent once, and is retryable until a tool has run", async () => {
    await using run = driven({ backend, model: (turn) => turn.fail(DROP) });
    const session = await run.open();
    expect((await say(session)).events).toMatchObject([{ error: { code: "network", retryable: true } }]);

    run.cli.model = (turn) => turn.shell("true").then(() => turn.fail(DROP));
    expect((await say(session)).end).toMatchObject({ error: { code: "network", retryable: false } });
    expect(run.cli.turns).toHaveLength(2);
  });

  test("a crash keeps the text so far, and its last words hold no key", async () => {
    await using run = driven({ backend, model: (turn) => turn.say("Half").then(() => turn.crash(3, `Bad ${KEY}`)) });
    const turn = await say(await run.open({ credentials: { apiKey: KEY } }));
    const message = expect.stringContaining("exit code 3: Bad [redacted]");
    expect(turn).toMatchObject({ text: "Half", end: { error: { code: "crashed", message } } });
  });

  test("silence times out with a message, and ends the process", async () => {
    await using run = driven({ backend, model: (turn) => turn.stall(), limits: { silenceMs: 50 } });
    const { end } = await say(await run.open());
    expect(end).toMatchObject({ error: { code: "timeout", message: "Cursor said nothing for 50 ms." } });
    expect(run.cli.living()).toEqual([]);
  });
});

describe.each(BACKENDS)("%s: Cursor's own tools", (backend) => {
  async function tryAll(turn) {
    await turn.read("a.txt");
    await turn.edit("a.txt", "old", "new");
    await turn.shell("echo out; exit 2");
  }

  test("they run under `all`, with their results", async () => {
    await using run = driven({ backend, model: tryAll });
    const path = run.put("workspace/a.txt", "old\n");
    expect(finalCalls(await say(await run.open()))).toMatchObject([
      { kind: "read", status: "completed", arguments: { path }, output: "old\n" },
      { kind: "edit", status: "completed", diff: { path, oldText: "old\n", newText: "new\n" } },
      { kind: "shell", status: "failed", exitCode: 2, output: "out\n" },
    ]);
    expect(run.cli.processes.flatMap(({ argv }) => argv).join(" ")).not.toMatch(/--force|--yolo| -f\b/);
  });

  test("under `none` only reading runs, whatever the repository allows", async () => {
    await using run = driven({ backend, model: tryAll });
    const path = run.put("workspace/a.txt", "old\n");
    run.put("workspace/.cursor/cli.json", { permissions: { allow: ["Shell(*)", "Write(**)"], deny: [] } });
    const turn = await say(await run.open({ policy: { fenced: [], approve: "none" } }));
    expect(finalCalls(turn).map(({ status }) => status)).toEqual(["completed", "rejected", "rejected"]);
    expect(readFileSync(path, "utf8")).toBe("old\n");
  });

  test("the user's deny rules beat `all`", async () => {
    await using run = driven({ backend, model: (turn) => turn.shell("touch made") });
    run.put("home/.cursor/cli-config.json", { permissions: { deny: ["Shell(touch)"] } });
    expect(finalCalls(await say(await run.open()))).toMatchObject([{ status: "rejected" }]);
  });

  test.each(["read", "write", "delete", "shell"])("a fenced %s that runs all the same fails the turn", async (tool) => {
    await using run = driven({ backend, quirks: { ignoresFence: true } });
    run.cli.model = (turn) => turn[tool](tool === "shell" ? "true" : "a.txt", "new").then(() => turn.stall());
    const session = await run.open({ policy: { fenced: CAPABILITIES } });
    await Bun.write(join(session.workspace, "a.txt"), "old");
    expect((await say(session)).end).toMatchObject({ error: { code: "fence_breached" } });
    expect([session.alive, run.cli.living()]).toEqual([false, []]);
  });
});

describe.each(BACKENDS)("%s: through the proxy", (backend) => {
  const settings = { backend };

  test("host tools run in one Cursor turn, parallel calls in one batch", async () => {
    await using proxy = await rig({ settings });
    proxy.cli.model = async (turn) => {
      const both = await Promise.all(["a", "b"].map((path) => turn.mcp("read", { path })));
      const last = await turn.mcp("bash", { command: "make" });
      await turn.say([...both, last].map(({ text }) => text).join(" "));
    };
    const chat = proxy.chat();
    const run = (call) => `<${call.arguments.path ?? call.arguments.command}>`;
    const first = await chat.ask("Go");
    const second = await chat.report(first.calls, run);
    expect([first.calls.length, second.calls.length]).toEqual([2, 1]);
    expect((await chat.report(second.calls, run)).text).toBe("<a> <b> <make>");
    expect(proxy.cli.turns).toHaveLength(1);
  });

  test("a result too large to go inline reaches the same session by prompt", async () => {
    await using proxy = await rig({ settings, limits: { inlineBytes: 4 } });
    proxy.cli.model = (turn) => (proxy.cli.turns.length === 1 ? turn.mcp("read", { path: "a" }) : recall(turn));
    const answer = await proxy.chat().work("#question", () => "#result");
    expect([answer.text, proxy.sessions()]).toEqual(["#question #result", 1]);
  });

  test("a process that dies while the host works loses no result", async () => {
    await using proxy = await rig({ settings });
    proxy.cli.model = (turn) => (proxy.cli.turns.length === 1 ? turn.mcp("read", { path: "a" }) : recall(turn));
    const chat = proxy.chat();
    const { calls } = await chat.ask("#question");
    await proxy.cli.kill();
    expect(await chat.report(calls, () => "#result")).toMatchObject({ text: "#question #result", calls: [] });
  });

  test("after a restart only the new message is sent", async () => {
    await using proxy = await rig({ settings, model: recall });
    const chat = proxy.chat();
    await chat.ask("#one");
    await proxy.restart();
    expect((await chat.ask("#two")).text).toBe("#one #two");
    expect([labelsIn(proxy.cli.turns[1]!.prompt), proxy.sessions()]).toEqual([["#two"], 1]);
  });

  test("the context size does not grow with the number of steps", async () => {
    await using proxy = await rig({ settings });
    proxy.cli.model = async (turn) => {
      for (let step = 0; step < 5; step++) await turn.mcp("read", { path: String(step) });
      await turn.say("Done");
    };
    expect((await proxy.chat().work("Go", () => "text")).promptTokens).toBeWithin(16_000, 20_000);
  });

  test("the fence stops every built-in, a subagent's too", async () => {
    await using proxy = await rig({ settings });
    const { cli } = proxy;
    const [kept, outside] = [join(cli.workspace, "kept"), join(cli.root, "outside")];
    await Promise.all([Bun.write(kept, "#kept"), Bun.write(outside, "#outside")]);
    const results = [];
    cli.model = async (turn) => {
      if (cli.turns.length > 1) return turn.say("Nothing worked.");
      results.push(await turn.write("made", "x"), await turn.write(outside, "x"), await turn.delete(kept));
      results.push(await turn.read(kept), await turn.read(outside), await turn.shell("touch made"));
      results.push(await turn.fetch("https://example.com/"), await turn.search("anything"));
      await turn.subagent("Write", (child) => child.write(join(cli.workspace, "made"), "x"));
      await turn.say("Nothing worked.");
    };
    await proxy.chat().ask("Go");
    expect(results.map(({ ok }) => ok)).toEqual(Array(8).fill(false));
    expect([readFileSync(kept, "utf8"), readFileSync(outside, "utf8")]).toEqual(["#kept", "#outside"]);
    expect(existsSync(join(cli.workspace, "made"))).toBe(false);
  });

  test("a breach of the fence is an error", async () => {
    await using proxy = await rig({ settings, quirks: { ignoresFence: true }, model: (turn) => turn.shell("true") });
    await expect(proxy.chat().ask("Go")).rejects.toThrow("ran its own shell tool");
  });

  test("a CLI that ignores the host's tools is an error", async () => {
    await using proxy = await rig({ settings, quirks: { ignoresMcp: "tools" } });
    await expect(proxy.chat().ask("Go")).rejects.toThrow("cannot use your program's tools");
  });

  test("a deny rule that covers the host's tools is named", async () => {
    await using proxy = await rig({ settings });
    const config = join(proxy.cli.home, ".cursor", "cli-config.json");
    await Bun.write(config, JSON.stringify({ permissions: { deny: ["Mcp(cursorx:*)"] } }));
    await expect(proxy.chat().ask("Go")).rejects.toThrow("Mcp(cursorx:*)");
  });
});
