import { expect, test } from "bun:test";
import { route } from "../../src/bridge/route.ts";
import { Host, hostTool, knowing, note, prepared, reply, result, user } from "../support/bridge-host.ts";
import { rig } from "../support/rig.ts";

const CALLING = [user("go"), reply("", "a")];
const RESULTS = prepared([...CALLING, result("a", "one")]);
const ANSWERED = { digest: prepared([user("go")]).digests.whole, validUntil: Infinity };

test.each([
  ["the same request again", {}, prepared([user("go")]), { via: "repeat" }],
  ["the results", {}, RESULTS, { via: "session", why: undefined }],
  ["a request that failed", { lastSent: RESULTS.digests.whole }, RESULTS, { via: "session", why: "resent" }],
  ["a title", { origin: "first" }, prepared(CALLING, { kind: "title" }), { via: "new", why: "aside" }],
  ["a first message", { origin: "first" }, prepared([user("hi")]), { via: "new", why: "first" }],
  ["an edit of another conversation", { origin: "edited" }, RESULTS, { via: "new", why: "edited" }],
  ["a history that lacks our reply", {}, prepared([user("go"), user("no")]), { via: "new", why: "edited" }],
])("the route of %s", (_name, state, request, expected) => {
  expect(route({ ...knowing(CALLING), answered: ANSWERED, ...state }, request)).toMatchObject(expected);
});

const PICTURE = [{ type: "image", mimeType: "image/png", data: "AAAA" }];
const inline = undefined;

test.concurrent.each([
  ["alone", inline, (results) => results],
  ["with a note", inline, (results) => [...results, note("plan mode")]],
  ["with other instructions", inline, (results) => results, { instructions: "Be kind." }],
  ["with a tool choice", inline, (results) => results, { toolChoice: { allowed: [] } }],
  ["with a user's message", "newMessage", (results) => [...results, user("stop")]],
  ["with another model", "modelChanged", (results) => results, { model: { id: "gpt-5.5" } }],
  ["for one call of two", "unanswered", (results) => results.slice(1)],
  ["with an image", "image", ([one, two]) => [one, { ...two, content: PICTURE }]],
  ["that are large", "large", ([one, two]) => [one, result(two.callId, "x".repeat(1_001))]],
  ["that a note makes large", "large", (results) => [...results, note("x".repeat(1_000))]],
  ["with other tools", "toolsChanged", (results) => results, { tools: [hostTool("deploy")] }],
  ["under another policy", "launchChanged", (results) => results, { builtIns: { fenced: [] } }],
])("results %s go inline, or by prompt for this reason: %s", async (_name, why, shape, fields = {}) => {
  await using proxy = await rig({
    limits: { inlineBytes: 1_000, batchMs: 10_000 },
    async model(turn) {
      if (proxy.cli.turns.length === 1) await Promise.all([1, 2].map((n) => turn.mcp("read", { n })));
      await turn.say("Done.");
    },
  });
  const host = new Host(proxy);
  const { calls } = await host.ask("Go");

  expect((await host.next(shape(calls.map(({ id }) => result(id, "ok"))), fields)).text).toBe("Done.");
  expect(proxy.prompts[1]?.why).toBe(why);
});
