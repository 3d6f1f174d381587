/** How a turn ends, and what it says of the work in it, on both backends. */
import { describe, expect, test } from "bun:test";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { textPart } from "../../src/core/content.ts";
import { CAPABILITIES } from "../../src/cursor/session.ts";
import { driven, finalCalls, say } from "../support/driven.ts";
import { finish } from "../support/turns.ts";

const SEALED = { policy: { fenced: CAPABILITIES } };
const notices = (turn) => turn.all("notice").map(({ text }) => text);

describe.each(["acp", "print"] as const)("%s", (backend) => {
  test("the teardown error after an answer keeps it, and the session goes on", async () => {
    await using run = driven({ backend });
    const session = await run.open();
    for (const form of backend === "acp" ? ["text", "thought", "error"] : ["text", "text"]) {
      run.cli.model = (turn) => turn.say("Whole.").then(() => turn.tearDown(form));
      const turn = await say(session);
      expect(turn).toMatchObject({ text: "Whole.", thinking: "", end: { stopReason: "unconfirmed" } });
      expect(notices(turn)).toEqual([expect.stringContaining("may be short")]);
    }
    expect(new Set(run.cli.turns.map(({ sessionId }) => sessionId)).size).toBe(1);
  });

  test("the teardown error alone, or after mere narration, is a failure", async () => {
    await using run = driven({ backend, model: (turn) => turn.tearDown("thought") });
    const session = await run.open();
    expect((await say(session)).events).toMatchObject([{ error: { code: "network", retryable: true } }]);
    run.cli.model = async (turn) => {
      await turn.say("I will look.");
      await turn.shell("true");
      await turn.tearDown("text");
    };
    expect((await say(session)).end).toMatchObject({ error: { code: "network", retryable: false } });
  });

  test("thinking alone is no answer, unless the prompt brought a result", async () => {
    await using run = driven({ backend, model: (turn) => turn.think("Hm") });
    const session = await run.open();
    expect((await say(session)).end).toMatchObject({ error: { code: "failed" } });
    const { end } = await finish(session.prompt([textPart("Result")], undefined, { followsResult: true }));
    expect(end).toMatchObject({ stopReason: "end_turn" });
  });

  test("a sealed session counts lints harmlessly, and blocks plans and questions", async () => {
    await using run = driven({ backend, quirks: { unknownFlags: ["--allowed-tools"] } });
    run.cli.model = async (turn) => {
      await turn.lints("a.ts");
      await turn.grep("no such words");
      await turn.plan({ name: "Fix", plan: "Do it" });
      await turn.ask([{ id: "q", prompt: "Which?", options: [] }]);
    };
    const turn = await say(await run.open(SEALED));
    expect([turn.end.type, turn.all("plan")]).toEqual(["done", []]);
    expect(finalCalls(turn).filter(({ title }) => !/^(createPlan|askQuestion)$/.test(title))).toMatchObject([
      { kind: "other", status: "completed", output: "0 problems" },
      { kind: "grep", status: "completed", hits: 0 },
      { kind: "plan", status: "rejected", arguments: { name: "Fix", plan: "Do it" } },
      { kind: "question", status: "rejected", arguments: { questions: [{ prompt: "Which?" }] } },
    ]);
  });

  test("a hook's reason is given, with no advice to approve more", async () => {
    await using run = driven({ backend, model: (turn) => turn.shell("true") });
    const command = `echo '{"permission":"deny","user_message":"Not on Fridays"}'`;
    run.put("home/.cursor/hooks.json", { version: 1, hooks: { beforeShellExecution: [{ command }] } });
    const turn = await say(await run.open({ policy: { fenced: [], approve: "ask", allow: ["Shell(true)"] } }));
    expect(finalCalls(turn)).toMatchObject([{ status: "rejected", reason: expect.stringContaining("Not on Fridays") }]);
    expect(notices(turn)).toEqual([]);
  });

  test("only an edit that a rule denies is blamed on a permission", async () => {
    await using run = driven({ backend });
    run.cli.model = (turn) => turn.edit("missing.txt", "a", "b").then(() => turn.write("secret/a", "b"));
    const turn = await say(await run.open({ policy: { fenced: [], approve: "all", deny: ["Write(secret/**)"] } }));
    expect(finalCalls(turn).map(({ status }) => status)).toEqual(["failed", "rejected"]);
  });

  test("a command that is still running is named, and one that has ended is not", async () => {
    await using run = driven({ backend, model: (turn) => turn.background("sleep 60").then(() => turn.shell("true")) });
    expect(notices(await say(await run.open()))).toEqual([expect.stringMatching(/stopped.*: `sleep 60`\.$/)]);
  });

  test("the session names its process", async () => {
    await using run = driven({ backend, model: (turn) => turn.say(String(turn.pid === session.pid)) });
    const session = await run.open();
    expect((await say(session)).text).toBe("true");
  });

  test("a generated image is named", async () => {
    await using run = driven({ backend, model: (turn) => turn.generateImage("A heron", "heron.png") });
    const turn = await say(await run.open());
    expect([...notices(turn), ...finalCalls(turn).map(({ title }) => title)].join()).toContain("heron.png");
  });
});

describe("work in the background", () => {
  const serve = async (turn) => {
    await turn.background("sleep 60");
    await turn.say("It runs.");
    await turn.watch("the dev server");
  };

  test("a watch ends with the answer, is named, and leaves the session usable", async () => {
    await using run = driven({ model: serve, limits: { watchMs: 1 } });
    const session = await run.open();
    const turn = await say(session);
    expect(turn).toMatchObject({ text: "It runs.", end: { stopReason: "end_turn", forgettable: true } });
    expect(finalCalls(turn).at(-1)).toMatchObject({ kind: "watch", status: "completed" });
    expect(notices(turn)).toEqual([expect.stringContaining("Watching: the dev server")]);

    run.cli.model = (next) => next.say("Next");
    expect((await say(session)).events).toMatchObject([{ type: "start" }, { text: "Next" }, { type: "done" }]);
  });

  test("a watch that is kept wakes the model", async () => {
    await using run = driven({ limits: { watchMs: 1 } });
    run.cli.model = async (turn) => {
      await turn.background("until [ -e go ]; do sleep 0.05; done; echo ready");
      await turn.say("Waiting.");
      await turn.watch("the build", "ready");
      await turn.say("Built.");
    };
    const turn = (await run.open()).prompt([textPart("Go")], undefined, { keepWatching: true });
    const { text, end } = await finish(turn, ({ call }) => call?.kind === "watch" && run.put("workspace/go", ""));
    expect([text, end]).toEqual(["Waiting.\n\nBuilt.", { type: "done", stopReason: "end_turn" }]);
  });

  test("ACP waits for a subagent", async () => {
    await using run = driven();
    run.cli.model = (turn) => turn.subagent("Write", (child) => child.write("made", "x"), { background: true });
    const turn = await say(await run.open());
    expect([readFileSync(join(run.cli.workspace, "made"), "utf8"), notices(turn)]).toEqual(["x", []]);
  });

  test("print mode says what it does not wait for", async () => {
    await using run = driven({ backend: "print" });
    run.cli.model = async (turn) => {
      await turn.background("sleep 60");
      await turn.subagent("Dig", (child) => child.stall(), { background: true });
    };
    expect(notices(await say(await run.open()))).toEqual([expect.stringMatching(/stopped.*sleep 60.*Dig/)]);
  });
});

test("print mode leaves no trust in Cursor's folder", async () => {
  await using run = driven({ backend: "print", model: (turn) => turn.say("Hi") });
  expect((await say(await run.open())).text).toBe("Hi");
  expect(existsSync(join(run.cli.home, ".cursor", "projects"))).toBe(false);
});

test("a mode, model or tier that Cursor changes is set back before the next prompt", async () => {
  await using run = driven();
  const session = await run.open({ model: { id: "composer-2.5" } });
  for (const change of [
    (turn) => turn.switchModel("gpt-5.5"),
    (turn) => turn.switchModel("composer-2.5", { fast: "true" }),
    (turn) => turn.switchMode("plan", { announced: true }),
    (turn) => turn.switchMode("ask", { announced: false }),
  ]) {
    run.cli.model = (turn) => change(turn).then(() => turn.say("Changed"));
    await say(session);
    run.cli.model = (turn) => turn.say(`${turn.mode} ${turn.model.id} ${turn.model.options.fast}`);
    expect((await say(session)).text).toBe("agent composer-2.5 false");
  }
});

test("a change of team fails one prompt, and ends the session's process", async () => {
  await using run = driven({ model: (turn) => turn.switchTeam("Other").then(() => turn.say("Hi")) });
  const session = await run.open();
  await say(session);
  const { error } = (await say(session)).end;
  expect([error.describe(), error.retryable, session.alive]).toEqual([
    expect.stringMatching(/Other.*again/),
    false,
    false,
  ]);
});

test("a call that is replayed late is no part of the turn", async () => {
  await using run = driven({ quirks: { replaysLate: true }, model: (turn) => turn.write("a", "x") });
  const first = await run.open();
  await say(first);
  await first.close();
  run.cli.model = (turn) => turn.say("Hi");
  const turn = await say(await run.open({ resume: first.ref, policy: { fenced: [], approve: "none" } }));
  expect(turn.events).toMatchObject([{ type: "start" }, { text: "Hi" }, { type: "done" }]);
});

test("a request to write shows the changed lines, and a cancel leaves the call as one that never ran", async () => {
  await using run = driven();
  const content = [{ type: "diff", path: "/a", oldText: "1\n2\n3\n", newText: "1\ntwo\n3\n" }];
  run.cli.model = async (turn) => {
    await turn.update({ sessionUpdate: "tool_call", toolCallId: "t", title: "Edit File", kind: "edit" });
    await turn.request("session/request_permission", { toolCall: { toolCallId: "t", content }, options: [] });
  };
  const stop = new AbortController();
  const session = await run.open({ policy: { fenced: [], approve: "ask" } });
  const turn = await say(session, "Go", ({ type }) => type === "permission" && stop.abort(), stop.signal);
  expect(turn.all("permission")).toMatchObject([{ request: { title: "Edit `/a`", detail: "-2\n+two" } }]);
  expect([finalCalls(turn)[0].status, notices(turn)]).toEqual(["rejected", []]);
});
