import { expect, test } from "bun:test";
import { driven, say } from "../../support/driven.ts";

const SILENCE_MS = 1000;
const LONGER_MS = SILENCE_MS * 1.3;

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

async function thinkAtLength(turn) {
  for (const end = Date.now() + LONGER_MS; Date.now() < end;) await turn.think(".");
  await turn.say("Done");
}

test.concurrent.each([
  ["a turn that keeps thinking", thinkAtLength],
  ["a running tool", (turn) => turn.shell(`sleep ${LONGER_MS / 1000}`)],
  ["a user who takes a while", (turn) => turn.request("cursor/create_plan", { plan: "Text" })],
])("the silence limit spares %s", async (_, model) => {
  await using run = driven({ model, limits: { silenceMs: SILENCE_MS } });
  const turn = await say(await run.open({ policy: { fenced: [], approve: "ask" } }), "Go", (event) => {
    if (event.type === "permission") event.answer(true);
    if (event.type === "plan") setTimeout(() => event.answer({ accepted: true }), LONGER_MS);
  });
  expect(turn.end).toEqual({ type: "done", stopReason: "end_turn" });
});
