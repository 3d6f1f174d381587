import { expect, test } from "bun:test";
import { join } from "node:path";
import { textPart } from "../../../src/core/content.ts";
import { acpViolations } from "../../support/acp-schema.ts";
import { driven, finalCalls, say } from "../../support/driven.ts";
import { finish } from "../../support/turns.ts";

const ASK = { policy: { fenced: [], approve: "ask" } };
const ECHO = {
  name: "echo",
  command: process.execPath,
  args: [join(import.meta.dir, "../../support/mcp-echo-server.ts")],
};
const QUESTIONS = [{ id: "q", prompt: "Which?", options: [{ id: "a", label: "A" }], allowMultiple: false }];

test("two turns share one process, and the first text arrives before the turn is over", async () => {
  const seen = Promise.withResolvers();
  await using run = driven({
    async model(turn) {
      await turn.think("Hm");
      await turn.say("One", "\n\n", "Two");
      await seen.promise;
    },
  });
  const session = await run.open();
  let text = "";
  const turn = await say(
    session,
    "First",
    (it) => it.type === "text" && (text += it.text).endsWith("Two") && seen.resolve(),
  );
  expect(turn.events.slice(0, 2)).toMatchObject([{ type: "start", model: { id: "auto" } }, { text: "Hm" }]);
  expect([turn.text, turn.end]).toEqual(["One\n\nTwo", { type: "done", stopReason: "end_turn" }]);

  await say(session, "Second");
  expect(run.cli.turns[1].context[0]).toMatchObject({ text: "First" });
  expect(run.cli.processes).toHaveLength(1);
});

test("a long prompt and an image arrive whole, and neither prompt nor key is in argv", async () => {
  await using run = driven({ model: () => {} });
  const [text, image] = ["é漢\n".repeat(400_000), { mimeType: "image/png", data: "aGk=" }];
  const session = await run.open({ credentials: { apiKey: "key_123456" } });
  await finish(session.prompt([textPart(text), { type: "image", ...image }]));
  expect(run.cli.turns[0].prompt === text).toBe(true);
  expect(run.cli.turns[0]).toMatchObject({ images: [image], apiKey: "key_123456" });
  expect(run.cli.processes[0].argv).toEqual(["--disable-project-configs", "acp"]);
});

test("text before and after tools is one blank line apart, and a non-zero exit is a failure", async () => {
  await using run = driven({
    async model(turn) {
      for (const text of [undefined, "A", "B\n", "C", "\n\nD"]) {
        if (text) await turn.say(text);
        await turn.shell("echo out; exit 3");
      }
    },
  });
  const turn = await say(await run.open());
  expect(turn.text).toBe("A\n\nB\n\nC\n\nD");
  expect(finalCalls(turn)).toMatchObject(Array(5).fill({ status: "failed", exitCode: 3, output: "out\n" }));
});

test("permissions, plans and questions reach the user, and all that we send fits the ACP schema", async () => {
  const outcomes = [];
  await using run = driven({
    async model(turn) {
      outcomes.push((await turn.shell("echo yes")).ok, (await turn.shell("echo no")).ok);
      outcomes.push(await turn.plan({ name: "P", plan: "# Plan" }), await turn.ask(QUESTIONS));
      outcomes.push((await turn.mcp("shout", { words: "hi" })).text, await turn.request("cursor/novelty", {}));
    },
  });
  const mcpServers = [ECHO, { name: "gone", url: "http://127.0.0.1:0/mcp" }];
  const session = await run.open({ ...ASK, mcpServers, mode: "ask", model: { id: "gpt-5.5-high" } });
  await say(session, "Go", (event) => {
    if (event.type === "permission")
      for (const allowed of [!event.request.title.includes("no"), true]) event.answer(allowed);
    if (event.type === "plan") event.answer({ accepted: false, reason: "Shorter" });
    if (event.type === "question") event.answer([{ questionId: "q", optionIds: ["a"] }]);
  });
  expect(outcomes).toMatchObject([
    true,
    false,
    { outcome: "rejected", reason: "Shorter" },
    { outcome: "answered", answers: [{ questionId: "q", selectedOptionIds: ["a"] }] },
    "HI",
    { error: { code: -32601 } },
  ]);

  await session.close();
  await run.open({ resume: session.ref, mcpServers });
  expect(acpViolations(run.sent())).toEqual([]);
  expect(JSON.stringify(run.sent())).not.toMatch(/allow-always|authenticate/);
});

test.each([
  ["all", true, "accepted"],
  ["none", false, "rejected"],
])("under approve %s nobody is asked, and a plan is still shown", async (approve, allowed, verdict) => {
  const outcomes = [];
  await using run = driven({
    async model(turn) {
      outcomes.push(
        (await turn.shell("true")).ok,
        await turn.plan({ name: "P", plan: "Text" }),
        await turn.ask(QUESTIONS),
      );
    },
  });
  const turn = await say(await run.open({ policy: { fenced: [], approve } }));
  expect(outcomes).toMatchObject([allowed, { outcome: verdict }, { outcome: "skipped" }]);
  expect(turn.events.filter((event) => "answer" in event)).toEqual([]);
  expect(turn.all("plan")).toMatchObject([{ plan: { text: "Text" } }]);
});

test("a request that cannot be read gets an error, and garbage is skipped", async () => {
  await using run = driven({
    async model(turn) {
      await turn.raw(
        'Update available!\n[1]\n{"method":"session/update","params":{"update":{"sessionUpdate":"tool_call","content":7}}}\n',
      );
      const { error } = await turn.request("session/request_permission", { toolCall: 1 });
      await turn.say(error.message);
    },
  });
  expect((await say(await run.open())).text).toContain("toolCall should be Object");
});

test("todos are always the whole list", async () => {
  await using run = driven({
    async model(turn) {
      await turn.todos(["a", "b"].map((id) => ({ id, content: id, status: "pending" })));
      await turn.todos([{ id: "b", content: "", status: "completed" }], true);
    },
  });
  expect((await say(await run.open())).all("todos").at(-1).todos).toEqual([
    { id: "a", content: "a", status: "pending" },
    { id: "b", content: "b", status: "completed" },
  ]);
});

test("a session comes back in a new process, with its history known and not shown again", async () => {
  await using run = driven({ model: (turn) => turn.say(`Re: ${turn.prompt}`) });
  const first = await run.open({ model: { id: "composer-2.5-fast" } });
  await say(first, "One");
  await first.close();
  expect([first.alive, run.cli.living()]).toEqual([false, []]);

  const second = await run.open({ resume: first.ref, model: { id: "composer-2.5" } });
  expect((await say(second, "Two")).text).toBe("Re: Two");
  expect(run.cli.turns[1]).toMatchObject({ model: { options: { fast: "false" } } });
  expect(run.cli.turns[1].context[0]).toMatchObject({ text: "One" });
});

test("a mode holds from the next prompt on", async () => {
  await using run = driven({ model: () => {} });
  const session = await run.open({ mode: "plan" });
  await say(session);
  await session.setMode("agent");
  await say(session);
  expect(run.cli.turns.map(({ mode }) => mode)).toEqual(["plan", "agent"]);
});

test("a second prompt waits for the first instead of cancelling it", async () => {
  await using run = driven({ model: (turn) => turn.say(turn.prompt) });
  const session = await run.open();
  const turns = await Promise.all([say(session, "a"), say(session, "b")]);
  expect(turns.map(({ text, end }) => [text, end.stopReason])).toEqual([
    ["a", "end_turn"],
    ["b", "end_turn"],
  ]);
});

test("hooks run before the process, and may wrap it in an argv or a shell line", async () => {
  await using run = driven();
  const order = [];
  const beforeProcessStart = (cwd) => void order.push([cwd, run.cli.processes.length]);
  await run.open({ hooks: { beforeProcessStart, wrapCommand: (argv) => ["env", "VIA=argv", ...argv] } });
  await run.open({ hooks: { wrapCommand: async (argv) => `VIA=line ${argv.join(" ")}` } });
  expect(order).toEqual([[run.cli.workspace, 0]]);
  expect(run.cli.processes.map(({ env }) => env.VIA)).toEqual(["argv", "line"]);
});

test("a session says whether its last turn left a process behind", async () => {
  await using site = driven();
  const session = await site.open();
  const left = [];
  for (const directive of ["!shell true", "!background sleep 30"]) {
    await say(session, directive);
    left.push(await session.leftWorkRunning());
  }

  expect(left).toEqual([false, true]);
});
