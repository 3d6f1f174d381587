import { expect, test } from "bun:test";
import { TurnFeed } from "../../../src/cursor/turn-feed.ts";
import { driven, say } from "../../support/driven.ts";
import { fakeTime } from "../../support/timers.ts";

const MINUTE_MS = 60_000;

test.each([
  ["start", { startMs: 50 }, "did not answer the handshake in 50 ms"],
  ["session/new", { sessionMs: 50 }, "did not open a session in 50 ms"],
  ["session/set_config_option", { requestMs: 50 }, "did not switch the model in 50 ms"],
])("a hang on %s times out with a message, and leaves nothing behind", async (hangsOn, limits, words) => {
  await using run = driven({ quirks: { hangsOn }, limits });
  const message = expect.stringContaining(words);
  await expect(run.open({ model: { id: "gpt-5.5" } })).rejects.toMatchObject({ code: "timeout", message });
  expect([run.cli.living(), run.profiles()]).toEqual([[], []]);
});

test.each([
  ["a silent turn", (turn) => turn.stall(), { silenceMs: 50 }],
  ["a tool that never ends", (turn) => turn.shell("sleep 60"), { toolMs: 50 }],
])("%s times out, and its process is ended", async (_, model, limits) => {
  await using run = driven({ model, limits });
  const { end } = await say(await run.open());
  expect(end).toMatchObject({ error: { code: "timeout", message: "Cursor said nothing for 50 ms." } });
  expect(run.cli.living()).toEqual([]);
});

test.each([
  ["a turn that keeps thinking", "thinking", 4, (turn) => turn.think(".")],
  ["a running tool", "tool", 15, (turn) => turn.update({ sessionUpdate: "tool_call", toolCallId: "t", title: "Work" })],
  ["a user who takes a while", "plan", 90, (turn) => turn.request("cursor/create_plan", { plan: "Text" })],
])("the silence limit spares %s", async (_, type, minutes, act) => {
  let waited = Promise.withResolvers();
  await using run = driven({
    async model(turn) {
      for (let round = 0; round < (type === "tool" ? 1 : 3); round++) {
        waited = Promise.withResolvers();
        await Promise.all([act(turn), waited.promise]);
      }
      await turn.say("Done");
    },
  });
  const session = await run.open({ policy: { fenced: [], approve: "ask" } });
  using time = fakeTime();
  const turn = await say(session, "Go", (event) => {
    if (event.type !== type) return;
    time.pass(minutes * MINUTE_MS);
    event.answer?.({ accepted: true });
    waited.resolve();
  });
  expect(turn.end).toEqual({ type: "done", stopReason: "end_turn" });
});

function watchedFeed(silenceMs) {
  const feed = new TurnFeed({ model: () => ({}), rules: { fences: () => false } });
  const errors = [];
  feed.limitSilence({ silenceMs, toolMs: silenceMs }, (error) => errors.push(error.code));
  return { feed, errors };
}

test("a consumer that lags is not taken for Cursor's silence, until it has caught up", async () => {
  using time = fakeTime();
  const { feed, errors } = watchedFeed(MINUTE_MS);
  let room;
  while (!(room = feed.heard())) feed.text("x".repeat(10_000));
  time.pass(10 * MINUTE_MS);
  expect(errors).toEqual([]);

  void Array.fromAsync(feed.turn);
  await room;
  time.pass(2 * MINUTE_MS);
  expect(errors).toEqual(["timeout"]);
});

test("nor is a stall of our own", async () => {
  const { feed, errors } = watchedFeed(100);
  Bun.sleepSync(150);
  await Bun.sleep(15);
  feed.end("cancelled");
  expect(errors).toEqual([]);
});
