import { expect, test } from "bun:test";
import { PreparedRequest } from "../../src/bridge/prepared-request.ts";
import { route } from "../../src/bridge/route.ts";
import { SyncState } from "../../src/bridge/sync-state.ts";
import { hostTool, note, reply, REQUEST, result, user } from "../support/bridge-host.ts";

const INLINE_BYTES = 1_000;
const CALLING = [user("go"), reply("", "a", "b")];
const RESULTS = [result("b", "two"), result("a", "one")];
const prepared = (messages, fields) => new PreparedRequest({ ...REQUEST, messages, ...fields });
const after = (messages, fields) => prepared([...CALLING, ...messages], fields);

/** A conversation whose last response was two calls. */
function state(session) {
  const [first, sync] = [prepared([user("go")]), new SyncState()];
  sync.addRequest(first);
  sync.addReply(first.history, CALLING[1]);
  const turn = { is: "awaitingTools", calls: CALLING[1].calls };
  return {
    sync,
    session: { is: "running", prompted: first.digests, turn, ...session },
    answered: { digest: first.digests.whole, validUntil: Infinity },
  };
}

const prompt = (why) => ({ via: "prompt", why });
const reopen = (why) => ({ via: "reopen", why });
const PICTURE = { role: "tool", callId: "a", content: [{ type: "image", mimeType: "image/png", data: "AAAA" }] };

test.each([
  ["the same request again", {}, prepared([user("go")]), { via: "repeat" }],
  ["the results", {}, after(RESULTS), { via: "inline", results: RESULTS }],
  ["the results and a note", {}, after([...RESULTS, note("plan mode")]), { via: "inline" }],
  ["the results and other instructions", {}, after(RESULTS, { instructions: "Be kind." }), { via: "inline" }],
  ["the results and a tool choice", {}, after(RESULTS, { toolChoice: { allowed: [] } }), { via: "inline" }],
  ["the results and a user's message", {}, after([...RESULTS, user("stop")]), prompt("newMessage")],
  ["the results after a release", { turn: { is: "released" } }, after(RESULTS), prompt("overdue")],
  ["the results and another model", {}, after(RESULTS, { model: { id: "gpt-5.5" } }), prompt("modelChanged")],
  ["one result of two", {}, after(RESULTS.slice(1)), prompt("unanswered")],
  ["an image", {}, after(RESULTS.with(1, PICTURE)), prompt("image")],
  ["a large result", {}, after(RESULTS.with(1, result("a", "x".repeat(1_001)))), prompt("large")],
  ["results that a note makes large", {}, after([...RESULTS, note("x".repeat(1_000))]), prompt("large")],
  [
    "a request that failed",
    { prompted: after(RESULTS).digests, turn: { is: "none" } },
    after(RESULTS),
    prompt("resent"),
  ],
  ["other tools", {}, after(RESULTS, { tools: [hostTool("deploy")] }), reopen("toolsChanged")],
  ["another policy", {}, after(RESULTS, { builtIns: { fenced: [] } }), reopen("launchChanged")],
  ["a process that died", { is: "stored", why: "died" }, after(RESULTS), reopen("died")],
  ["a session that was evicted", { is: "stored", why: "evicted" }, after(RESULTS), reopen("evicted")],
  ["a title", { is: "nowhere", why: "first" }, after([], { kind: "title" }), { via: "new", why: "aside" }],
  ["a first message", { is: "nowhere", why: "first" }, prepared([user("hi")]), { via: "new", why: "first" }],
  ["an edit of another conversation", { is: "nowhere", why: "edited" }, after([]), { via: "new", why: "edited" }],
  ["a history that lacks our reply", {}, prepared([user("go"), user("no")]), { via: "new", why: "edited" }],
])("%s", (_name, session, request, expected) => {
  expect(route(state(session), request, INLINE_BYTES)).toMatchObject(expected);
});
