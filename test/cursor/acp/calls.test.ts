import { expect, test } from "bun:test";
import { callHeading } from "../../../src/core/wording.ts";
import { driven, finalCalls, say } from "../../support/driven.ts";

const ASKING = { policy: { fenced: [], approve: "ask" } };
const answering = (allowed) => (event) => event.type === "permission" && event.answer(allowed);

test.each([
  ["straight after it", (turn) => turn.fail("Your seat has been removed."), "unconfirmed"],
  ["after some words", (turn) => turn.say("Next", " step").then(() => turn.fail("Your seat is gone.")), "unconfirmed"],
  ["that goes on", (turn) => turn.say("\n\nAll", " done."), "end_turn"],
  ["that a call follows", (turn) => turn.say("\n\nOne more look.").then(() => turn.ls(".")), "end_turn"],
])("after a call, an unknown paragraph %s ends the turn as it should", async (_, goOn, stopReason) => {
  await using run = driven({ model: (turn) => turn.ls(".").then(() => goOn(turn)) });
  expect((await say(await run.open())).end).toEqual({ type: "done", stopReason });
});

test("an unknown paragraph that is all the text after some thinking is in doubt", async () => {
  await using run = driven({ model: (turn) => turn.think("Hm").then(() => turn.fail("Your seat is gone.")) });
  expect((await say(await run.open())).end).toEqual({ type: "done", stopReason: "unconfirmed" });
});

test("a late in_progress opens no finished call again, in its own turn or the next", async () => {
  const late = { sessionUpdate: "tool_call_update", toolCallId: "t", status: "in_progress" };
  await using run = driven({
    quirks: { repeatsProgress: true },
    async model(turn) {
      await turn.write("a.txt", "a");
      await turn.update({ ...late, sessionUpdate: "tool_call", title: "Think", status: "completed" });
    },
  });
  const session = await run.open();
  const first = await say(session);
  run.cli.model = (turn) => turn.update(late).then(() => turn.say("Done"));

  expect([finalCalls(first).map(({ status }) => status), first.all("notice")]).toEqual([
    ["completed", "completed"],
    [],
  ]);
  expect((await say(session)).all("tool")).toEqual([]);
});

test.each([
  ["write", (turn) => turn.write("/nowhere/a.txt", "a")],
  ["command", (turn) => turn.shell("make")],
  ["fetch", (turn) => turn.fetch("https://example.com/")],
])("a refused %s stays rejected when Cursor then exits", async (_, model) => {
  await using run = driven({ quirks: { exitsOnRefusal: true }, model });
  const turn = await say(await run.open(ASKING), "Go", answering(false));

  expect([finalCalls(turn).map(({ status }) => status), turn.all("notice")]).toEqual([["rejected"], []]);
  expect(turn.end.error).toMatchObject({ code: "crashed", hint: expect.not.stringContaining("cut off") });
});

test.each([true, false])("a call is named from its permission request (allowed: %j)", async (allowed) => {
  await using run = driven({
    quirks: { namesOnlyInRequests: true },
    async model(turn) {
      await turn.shell("echo one");
      await turn.fetch("https://example.com/a");
      await turn.search("bun 2");
      await turn.delete("/nowhere/a.txt");
    },
  });
  const turn = await say(await run.open(ASKING), "Go", answering(allowed));

  expect(finalCalls(turn).map((call) => callHeading(call))).toEqual([
    "Shell echo one",
    "WebFetch https://example.com/a",
    "WebSearch bun 2",
    "Delete /nowhere/a.txt",
  ]);
  expect(turn.all("permission").map(({ request }) => request.call?.id)).toEqual(finalCalls(turn).map(({ id }) => id));
});

test("a request that comes ahead of its call still names it, and settles it", async () => {
  await using run = driven({
    async model(turn) {
      const toolCall = { toolCallId: "web_fetch_0", kind: "fetch", title: "Fetch https://example.com/a" };
      await turn.request("session/request_permission", {
        toolCall,
        options: [{ optionId: "no", kind: "reject_once" }],
      });
      await turn.update({ sessionUpdate: "tool_call", toolCallId: "t", kind: "fetch", title: "Web Fetch" });
    },
  });
  const turn = await say(await run.open(ASKING), "Go", answering(false));

  expect(finalCalls(turn)).toMatchObject([{ status: "rejected", arguments: { url: "https://example.com/a" } }]);
});
