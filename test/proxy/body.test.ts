import { expect, test } from "bun:test";
import { brotliCompressSync, deflateSync, gzipSync, zstdCompressSync } from "node:zlib";
import { MAX_BODY_BYTES } from "../../src/proxy/body.ts";
import { failureOf, HELLO, scriptedProxy } from "./scripted-proxy.ts";

const padded = (bytes: number) => JSON.stringify(HELLO).padEnd(bytes);

test("takes a body of exactly the limit, refuses one byte more, and carries on", async () => {
  await using proxy = scriptedProxy();
  expect(await failureOf(proxy.chat(padded(MAX_BODY_BYTES + 1)))).toMatchObject({
    status: 413,
    message: "The request body is over 64 MB.",
  });
  expect((await proxy.chat(padded(MAX_BODY_BYTES))).status).toBe(200);
});

test("holds a body of undeclared length to the same limit", async () => {
  await using proxy = scriptedProxy();
  const post = (megabytes: number) => {
    async function* chunks() {
      yield Buffer.from(JSON.stringify(HELLO));
      for (let sent = 0; sent < megabytes; sent++) yield Buffer.alloc(2 ** 20, " ");
    }
    return proxy.send("/v1/chat/completions", { method: "POST", body: chunks() });
  };
  expect((await post(65)).status).toBe(413);
  expect((await post(2)).status).toBe(200);
});

test("refuses megabytes of nesting without parsing them", async () => {
  await using proxy = scriptedProxy();
  const failure = await failureOf(proxy.chat("[".repeat(32 * 2 ** 20)));
  expect(failure).toMatchObject({ status: 400, message: "The request body is nested more than 128 levels deep." });
});

test("reads a body that was saved with a byte-order mark and CRLF", async () => {
  await using proxy = scriptedProxy();
  expect((await proxy.chat(`\uFEFF${JSON.stringify(HELLO, null, 2).replaceAll("\n", "\r\n")}`)).status).toBe(200);
});

test("refuses a body in Latin-1, whose letters the model would never see", async () => {
  await using proxy = scriptedProxy();
  const body = Buffer.from('{"messages":[{"role":"user","content":"café"}]}', "latin1");
  const failure = await failureOf(proxy.send("/v1/chat/completions", { method: "POST", body }));
  expect(failure).toMatchObject({ status: 400, message: "The request body is not UTF-8 text." });
});

test.each(["", "{", '{"messages":"', "null", "[]", "7"])("answers the body %j with a 400", async (body) => {
  await using proxy = scriptedProxy();
  expect(await failureOf(proxy.chat(body))).toMatchObject({ status: 400, type: "invalid_request_error" });
});

const sendEncoded = (proxy, encoding, body) =>
  proxy.send("/v1/chat/completions", { method: "POST", headers: { "content-encoding": encoding }, body });

test.each([
  ["gzip", gzipSync],
  ["deflate", deflateSync],
  ["br", brotliCompressSync],
  ["zstd", zstdCompressSync],
])("reads a body in %s", async (encoding, compress) => {
  await using proxy = scriptedProxy();
  expect((await sendEncoded(proxy, encoding, compress(JSON.stringify(HELLO)))).status).toBe(200);
});

test.each([
  ["gzip", 413, "over 64 MB", () => gzipSync(padded(MAX_BODY_BYTES + 1), { level: 1 })],
  ["zstd", 413, "over 64 MB", () => zstdCompressSync(padded(MAX_BODY_BYTES + 1))],
  ["gzip", 400, "not valid gzip", () => "{}"],
  ["lzma", 415, "must be gzip", () => "{}"],
])("answers a body that claims %s with a %d if it is %s", async (encoding, status, words, body) => {
  await using proxy = scriptedProxy();
  expect(await failureOf(sendEncoded(proxy, encoding, body()))).toMatchObject({
    status,
    message: expect.stringContaining(words),
  });
});
