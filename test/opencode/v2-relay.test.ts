import { expect, test } from "bun:test";
import { openRelay } from "../../src/opencode/v2-relay.ts";
import { until } from "../support/waiting.ts";

async function relayTo(respond) {
  const seen = [];
  const relay = await openRelay("/my 项目", {
    forward: async (path, init) => (seen.push({ path, ...init }), respond()),
  });
  const post = (init = {}, base = relay.baseURL) =>
    fetch(`${base}/chat/completions`, { method: "POST", body: "{}", ...init });
  return { ...relay, seen, post, [Symbol.dispose]: () => relay.close() };
}

test("passes a request on as a side request of its project, and brings back the answer", async () => {
  using relay = await relayTo(() => new Response("Later", { status: 429, headers: { "retry-after": "5" } }));
  const answer = await relay.post({ headers: { authorization: "Bearer key", "x-cursorx-kind": "turn" } });
  expect([answer.status, answer.headers.get("retry-after"), await answer.text()]).toEqual([429, "5", "Later"]);
  const headers = {
    authorization: "Bearer key",
    "x-cursorx-kind": "aside",
    "x-opencode-directory": encodeURIComponent("/my 项目"),
  };
  expect(relay.seen).toMatchObject([{ path: "/chat/completions", headers, body: Buffer.from("{}") }]);
});

test("lets nothing in without its path", async () => {
  using relay = await relayTo(() => new Response());
  expect([(await relay.post({}, `${new URL(relay.baseURL).origin}/v1`)).status, relay.seen]).toEqual([404, []]);
});

test("says why the proxy did not start", async () => {
  using relay = await relayTo(() => Promise.reject(new Error("It has moved.")));
  expect(await (await relay.post()).json()).toEqual({ error: { message: "It has moved." } });
});

test("cancels the request of a caller that has gone", async () => {
  using relay = await relayTo(() => new Promise(() => {}));
  const caller = new AbortController();
  relay.post({ signal: caller.signal }).catch(() => {});
  const { signal } = await until(() => relay.seen[0]);
  expect(signal.aborted).toBe(false);
  caller.abort();
  await until(() => signal.aborted);
});
