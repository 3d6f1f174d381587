import { describe, expect, test } from "bun:test";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { sandbox } from "../support/sandbox.ts";
import { until } from "../support/waiting.ts";
import { failureOf, HELLO, scriptedProxy, TOKEN } from "./scripted-proxy.ts";

describe("the token", () => {
  test.each([
    ["GET", "/v1/models"],
    ["POST", "/v1/chat/completions"],
    ["POST", "/responses"],
    ["POST", "/v1/messages"],
    ["POST", "/v1/messages/count_tokens"],
    ["GET", "/v1/models/auto"],
    ["GET", "/cursorx/models"],
    ["POST", "/cursorx/abandon"],
    ["GET", "/anything"],
  ])("is wanted on %s %s", async (method, path) => {
    await using proxy = scriptedProxy();
    expect(await failureOf(fetch(proxy.url + path, { method }))).toMatchObject({ status: 401 });
  });

  test("may come as x-api-key, also beside another key, which then goes nowhere", async () => {
    await using proxy = scriptedProxy();
    await proxy.chat(HELLO, { authorization: "", "x-api-key": TOKEN });
    await proxy.chat(HELLO, { "x-api-key": "sk-other" });
    expect(proxy.requests.map(({ credentials }) => credentials)).toEqual([undefined, undefined]);
  });

  test("is not wanted on /health", async () => {
    await using proxy = scriptedProxy();
    expect(await (await fetch(`${proxy.url}/health`)).json()).toMatchObject({ status: "ok" });
  });

  test.each<Record<string, string>>([
    { authorization: "Bearer wrong" },
    { authorization: `Bearer ${TOKEN}x` },
    { authorization: TOKEN },
    { authorization: "", "x-api-key": "wrong" },
    { "x-cursorx-token": "wrong" },
  ])("is not met by %j", async (headers) => {
    await using proxy = scriptedProxy();
    expect((await proxy.chat(HELLO, headers)).status).toBe(401);
    expect(proxy.requests).toEqual([]);
  });

  test("in its own header leaves the Bearer value to be the Cursor key, and is itself never taken for one", async () => {
    await using proxy = scriptedProxy();
    await proxy.chat(HELLO, { "x-cursorx-token": TOKEN, authorization: "bearer key_1" });
    await proxy.chat(HELLO, { "x-cursorx-token": TOKEN });
    await proxy.chat(HELLO);
    expect(proxy.requests.map(({ credentials }) => credentials)).toEqual([{ apiKey: "key_1" }, undefined, undefined]);
  });

  test("stays out of the log, as do keys, queries and prompts", async () => {
    await using proxy = scriptedProxy();
    await proxy.chat(HELLO, { "x-cursorx-token": TOKEN, authorization: "Bearer key_secret" });
    await proxy.chat(HELLO, { authorization: "Bearer key_secret" });
    await proxy.chat('{"messages": key_secret');
    await proxy.chat({ messages: [{ role: "key_secret" }] });
    await proxy.send("/v1/models?key=key_secret");
    await until(() => proxy.logged.length === 5);
    expect(proxy.logged[0]).toMatch(/^POST \/v1\/chat\/completions 200 composer-2.5-fast \d+\.\ds$/);
    expect(proxy.logged.join("\n")).not.toMatch(new RegExp(`key_secret|${TOKEN}|Hello`));
  });
});

describe("a web page", () => {
  test.each<Record<string, string>>([
    { origin: "https://example.com" },
    { origin: "null" },
    { origin: "http://localhost" },
    { host: "example.com" },
    { host: "127.0.0.1.example.com" },
    { host: "localhost.example.com:80" },
  ])("is refused by %j, even with the token", async (headers) => {
    await using proxy = scriptedProxy();
    expect((await proxy.chat(HELLO, headers)).status).toBe(403);
    expect((await proxy.send("/health", { headers })).status).toBe(403);
    expect(proxy.requests).toEqual([]);
  });

  test("is not suspected behind a forwarded local port", async () => {
    await using proxy = scriptedProxy();
    expect((await proxy.chat(HELLO, { host: "localhost:9" })).status).toBe(200);
  });
});

describe("the workspace", () => {
  test("is the decoded header, else the proxy's own", async () => {
    using box = sandbox();
    const project = join(box.workspace, "my 项目 100%");
    mkdirSync(project);
    await using proxy = scriptedProxy();
    await proxy.chat(HELLO, { "x-opencode-directory": encodeURIComponent(`${project}/`) });
    await proxy.chat(HELLO);
    expect(proxy.requests.map(({ cwd }) => cwd)).toEqual([project, import.meta.dir]);
  });

  test.each([".", join(import.meta.dir, "missing"), import.meta.path, "%E0%A4%A", "/%00"])(
    "cannot be %s",
    async (directory) => {
      await using proxy = scriptedProxy();
      const failure = await failureOf(proxy.chat(HELLO, { "x-opencode-directory": directory }));
      expect(failure).toMatchObject({ status: 400, param: "x-opencode-directory" });
    },
  );

  test("must be named when the proxy has none", async () => {
    await using proxy = scriptedProxy(undefined, { cwd: undefined });
    expect((await failureOf(proxy.chat(HELLO))).message).toContain("--cwd");
  });
});
