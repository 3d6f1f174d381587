import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { RpcError, RpcPeer } from "../../src/wire/json-rpc.ts";
import { until } from "../support/waiting.ts";

function peerWith(handler = {}) {
  const written = [];
  const output = { write: (line) => written.push(JSON.parse(line)) };
  const peer = new RpcPeer(output, { request: () => ({}), notification() {}, heard: () => undefined, ...handler });
  async function* batches(messages) {
    for (const message of messages) yield [typeof message === "string" ? message : JSON.stringify(message)];
  }
  return { peer, written, feed: (...messages) => peer.read(batches(messages)) };
}

test("a request from the other side with the same id is not taken for our reply", async () => {
  const { peer, written, feed } = peerWith({ request: () => "theirs" });
  const ours = peer.request("ping", {});
  await feed({ id: 1, method: "ask" }, { id: 0, method: "ask" }, { id: 1, result: "ours" });
  expect(await ours).toBe("ours");
  expect(written.slice(1)).toEqual([1, 0].map((id) => ({ jsonrpc: "2.0", id, result: "theirs" })));
});

test("replies may come in any order, and an error keeps its code and data", async () => {
  const { peer, feed } = peerWith();
  const outcomes = Promise.allSettled([peer.request("a", {}), peer.request("b", {})]);
  await feed({ id: 2, result: null }, { id: 1, error: { code: -32602, message: "No", data: { why: 1 } } });
  expect(await outcomes).toMatchObject([{ reason: { code: -32602, data: { why: 1 } } }, { value: null }]);
});

test("a handler that throws, or returns nothing, still answers", async () => {
  const request = (method) => {
    if (method !== "quiet") throw method === "unknown" ? new RpcError(-32601, "Unknown") : new Error("Broken");
  };
  const { written, feed } = peerWith({ request });
  await feed(...["unknown", "broken", "quiet"].map((method) => ({ id: method, method })));
  await until(() => written.length === 3);
  expect(written).toMatchObject([{ error: { code: -32601 } }, { error: { code: -32603 } }, { result: null }]);
});

test("failing rejects open and later requests with the first reason", async () => {
  const { peer } = peerWith();
  const open = peer.request("a", {});
  peer.fail(new Error("first"));
  peer.fail(new Error("second"));
  await expect(open).rejects.toThrow("first");
  await expect(peer.request("b", {})).rejects.toThrow("first");
});

test("reads nothing more while the handler has no room", async () => {
  const [room, seen] = [Promise.withResolvers(), []];
  const { feed } = peerWith({ notification: (method) => seen.push(method), heard: () => room.promise });
  const reading = feed({ method: "a" }, { method: "b" });
  await until(() => seen.length > 0);
  expect(seen).toEqual(["a"]);
  room.resolve();
  await reading;
  expect(seen).toEqual(["a", "b"]);
});

test("amid any garbage, every request gets one answer and our reply still arrives", async () => {
  const id = fc.oneof(fc.integer({ min: 2 }), fc.string(), fc.constant(null), fc.array(fc.nat()));
  const method = fc.oneof(fc.string(), fc.jsonValue());
  const almost = fc.record(
    { id, method, params: fc.jsonValue(), result: fc.jsonValue(), error: fc.jsonValue() },
    { requiredKeys: [] },
  );
  const line = fc.oneof(fc.string(), fc.json(), almost, fc.constant("[".repeat(20_000)));
  const property = fc.asyncProperty(fc.array(line), async (lines) => {
    const { peer, written, feed } = peerWith();
    const ours = peer.request("ping", {});
    await feed(...lines, { id: 1 }, { id: 1, result: "pong" });
    expect(await ours).toBe("pong");
    const requests = lines.filter((it) => typeof it.method === "string" && ["string", "number"].includes(typeof it.id));
    expect(written.slice(1).map((it) => it.id)).toEqual(requests.map((it) => it.id));
  });
  await fc.assert(property, { seed: 3, numRuns: 300 });
});

test.each(["\x1b]0;a {title}\x07", "\x1b]2;x\x1b\\\x1b[2K\r", "Starting… "])(
  "the first reply is heard behind %j",
  async (noise) => {
    const peer = new RpcPeer({ write() {} }, { heard() {} });
    const reply = peer.request("initialize", {});
    await peer.read([[`${noise}{"jsonrpc":"2.0","id":1,"result":7}`]]);
    peer.fail(new Error("unheard"));
    expect(await reply).toBe(7);
  },
);
