import { expect, test } from "bun:test";
import { textPart } from "../../../src/core/content.ts";
import { driven, runs, say } from "../../support/driven.ts";
import { finish } from "../../support/turns.ts";
import { until } from "../../support/waiting.ts";

const CANCELLED = { type: "done", stopReason: "cancelled" };

async function stalling(turn) {
  await turn.say(turn.prompt);
  if (turn.prompt === "Go") await turn.stall();
}

function abortedAt(type, session) {
  const abort = new AbortController();
  return say(session, "Go", (event) => event.type === type && abort.abort(), abort.signal);
}

test("an abort ends the turn once Cursor has stopped, and the session goes on", async () => {
  await using run = driven({ model: stalling });
  const session = await run.open();
  expect((await abortedAt("text", session)).end).toEqual(CANCELLED);
  expect((await say(session, "Next")).text).toBe("Next");
  expect(run.cli.processes).toHaveLength(1);
});

test("a Cursor that will not stop is killed before the turn ends", async () => {
  const quirks = { ignoresCancel: true, ignoresSigterm: true };
  await using run = driven({ model: stalling, quirks, limits: { cancelMs: 20, stopMs: 20 } });
  const session = await run.open();
  expect((await abortedAt("text", session)).end).toEqual(CANCELLED);
  expect([session.alive, run.cli.living()]).toEqual([false, []]);
});

test("a turn that finishes in spite of the abort says so, with all its text", async () => {
  await using run = driven({
    quirks: { ignoresCancel: true },
    async model(turn) {
      await turn.say("One");
      await until(() => run.sent("session/cancel").length > 0);
      await turn.say("Two");
    },
  });
  expect(await abortedAt("text", await run.open())).toMatchObject({ text: "OneTwo", end: { stopReason: "end_turn" } });
});

test("the cancel goes out before an open request is withdrawn, and a late answer is moot", async () => {
  await using run = driven({ model: (turn) => turn.shell("echo ran") });
  const turn = await abortedAt("permission", await run.open({ policy: { fenced: [], approve: "ask" } }));
  turn.all("permission")[0].answer(true);
  await until(() => run.sent().at(-1).result);
  expect(run.sent().slice(-2)).toMatchObject([
    { method: "session/cancel" },
    { result: { outcome: { outcome: "cancelled" } } },
  ]);
  expect(turn.end).toEqual(CANCELLED);
});

test("a signal that is already aborted sends nothing", async () => {
  await using run = driven();
  expect((await finish((await run.open()).prompt([textPart("Go")], AbortSignal.abort()))).events).toEqual([CANCELLED]);
  expect(run.sent("session/prompt")).toEqual([]);
});

test("a consumer that leaves cancels the turn, and may prompt again at once", async () => {
  await using run = driven({ model: stalling });
  const session = await run.open();
  for await (const event of session.prompt([textPart("Go")])) if (event.type === "text") break;
  expect(await say(session, "Next")).toMatchObject({ text: "Next", end: { stopReason: "end_turn" } });
  expect(run.sent("session/cancel")).toHaveLength(1);
});

test("closing in the middle of a command ends the turn, the CLI and the command", async () => {
  await using run = driven({ model: (turn) => turn.shell("echo $$ > pid; sleep 60") });
  const session = await run.open();
  const turn = say(session);
  const pid = await until(() =>
    Bun.file(`${run.cli.workspace}/pid`)
      .text()
      .then(Number, () => 0),
  );
  await session.close();
  expect([(await turn).end, run.cli.living()]).toEqual([CANCELLED, []]);
  await until(async () => !(await runs(pid)));
});

test("closing does not wait for a consumer that reads nothing", async () => {
  await using run = driven({ model: (turn) => turn.flood(2000, "x".repeat(10_000)) });
  const session = await run.open();
  const turn = session.prompt([textPart("Go")]);
  await turn[Symbol.asyncIterator]().next();
  await session.close();
  expect(run.cli.living()).toEqual([]);
});

test.each(["initialize", "session/new", "session/set_config_option"])(
  "an abort while %s hangs leaves nothing behind",
  async (hangsOn) => {
    await using run = driven({ quirks: { hangsOn } });
    const abort = new AbortController();
    const opening = run.open({ model: { id: "gpt-5.5" }, signal: abort.signal });
    await until(() => run.sent(hangsOn).length > 0);
    abort.abort();
    await expect(opening).rejects.toMatchObject({ code: "cancelled" });
    expect([run.cli.living(), run.profiles()]).toEqual([[], []]);
  },
);

test("an abort passes a hook that hangs, and has no effect on a session that is open", async () => {
  await using run = driven();
  const abort = new AbortController();
  const session = await run.open({ signal: abort.signal });
  const hooks = { beforeProcessStart: () => new Promise(() => abort.abort()) };
  await expect(run.open({ hooks, signal: abort.signal })).rejects.toMatchObject({ code: "cancelled" });
  expect((await say(session)).end).toMatchObject({ stopReason: "end_turn" });
});
