import { expect, test } from "bun:test";
import { driven, say } from "../../support/driven.ts";

const SILENCE_MS = 1000;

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

test("the silence limit spares a live turn, a running tool and a user who takes a while", async () => {
  const longer = SILENCE_MS * 1.3;
  await using run = driven({
    limits: { silenceMs: SILENCE_MS },
    async model(turn) {
      for (const end = Date.now() + longer; Date.now() < end;) await turn.think(".");
      await turn.shell(`sleep ${longer / 1000}`);
      await turn.request("cursor/create_plan", { plan: "Text" });
    },
  });
  const turn = await say(await run.open({ policy: { fenced: [], approve: "ask" } }), "Go", (event) => {
    if (event.type === "permission") event.answer(true);
    if (event.type === "plan") setTimeout(() => event.answer({ accepted: true }), longer);
  });
  expect(turn.end).toEqual({ type: "done", stopReason: "end_turn" });
});
