import { describe, expect, test } from "bun:test";
import { CursorxError } from "../../src/core/errors.ts";
import { FALLBACK_MODELS } from "../../src/cursor/models/fallback.ts";
import { until } from "../support/waiting.ts";
import { failure, failureOf, HELLO, scriptedProxy, TOKEN } from "./scripted-proxy.ts";

test("lists each model and Fast tier to the openai client", async () => {
  await using proxy = scriptedProxy();
  const { data } = await proxy.client.models.list();
  expect(data.map(({ id }) => id)).toContainValues(["auto", "composer-2.5", "composer-2.5-fast"]);
});

test("lists and finds a model for both libraries", async () => {
  await using proxy = scriptedProxy();
  const listed = await Array.fromAsync(proxy.anthropic.models.list());
  expect(listed[0]).toMatchObject({ id: "auto", type: "model", display_name: "Auto" });
  for (const { models } of [proxy.client, proxy.anthropic]) {
    expect(await models.retrieve("cursor/composer-2.5-fast")).toMatchObject({ id: "composer-2.5-fast" });
    expect(await models.retrieve("gpt-4o-mini").catch((error) => error.status)).toBe(404);
  }
});

test("logs why it lists only the fallback", async () => {
  const error = new CursorxError("signed_out", "You are not signed in.");
  const models = async () => ({ models: FALLBACK_MODELS, source: "fallback" as const, error });
  await using proxy = scriptedProxy(undefined, { cursor: { models } });
  await proxy.client.models.list();
  expect(await until(() => proxy.logged[0])).toEndWith("signed_out: You are not signed in.");
});

test("discovers the models of the caller's key afresh when the plugin asks", async () => {
  await using proxy = scriptedProxy();
  const headers = { "x-cursorx-token": TOKEN, authorization: "Bearer key_1" };
  expect(await (await proxy.send("/cursorx/models?refresh", { headers })).json()).toMatchObject({ source: "cache" });
  expect(proxy.listings).toMatchObject([{ credentials: { apiKey: "key_1" }, discover: "always" }]);
});

test("passes on that a host has given up on a session's calls", async () => {
  await using proxy = scriptedProxy();
  await proxy.send("/cursorx/abandon", { method: "POST", headers: { "x-opencode-session-id": "ses_1" } });
  expect(proxy.abandoned).toEqual(["ses_1"]);
});

test("starts a spare for the plugin's model and key, and sends no prompt", async () => {
  await using proxy = scriptedProxy();
  await proxy.post("/cursorx/warm?model=gpt-5.5", "", { "x-cursorx-token": TOKEN, authorization: "Bearer key_1" });
  expect(proxy.warmed).toMatchObject([
    { model: { id: "gpt-5.5" }, credentials: { apiKey: "key_1" }, builtIns: undefined },
  ]);
  expect(proxy.requests).toEqual([]);
});

test("says what it serves when asked for anything else", async () => {
  await using proxy = scriptedProxy();
  const { status, message } = await failureOf(proxy.send("/v1/moderations", { method: "POST" }));
  expect(status).toBe(404);
  expect(message).toContain("POST /v1/chat/completions");
});

test.each([
  ["/v1beta/models/auto:streamGenerateContent?alt=sse", "Gemini's API"],
  ["/v1/models/auto:generateContent", "Gemini's API"],
  ["/api/chat", "Ollama's API"],
  ["/api/version", "Ollama's API"],
  ["/openai/deployments/auto/chat/completions?api-version=1", "Azure's form of OpenAI's API"],
  ["/model/auto/converse-stream", "Bedrock's API"],
  ["/v1/embeddings", "The embeddings API"],
  ["/v1/completions", "The legacy Completions API"],
])("says of %s that %s is not served, wherever the token is", async (path, name) => {
  await using proxy = scriptedProxy();
  const { status, message } = await failureOf(proxy.post(path, {}, { authorization: "", "x-goog-api-key": TOKEN }));
  expect([status, message]).toEqual([404, expect.stringMatching(`^${name} is not served.* Chat Completions`)]);
});

test("journals each request that it refuses, but a stranger's repeats and a turn's own failure", async () => {
  await using proxy = scriptedProxy([failure("quota")]);
  for (let round = 0; round < 2; round++) {
    await proxy.post("/v1/responses", "{", { "user-agent": "codex_exec/1" });
    await proxy.chat(HELLO, { authorization: "Bearer wrong" });
    await proxy.chat(HELLO);
  }
  const unread = { host: "codex", message: "The request body is not valid JSON." };
  expect(proxy.refused).toEqual([unread, { host: "proxy", message: expect.stringContaining("token") }, unread]);
});

test("explains an occupied port", async () => {
  await using proxy = scriptedProxy();
  const port = Number(new URL(proxy.url).port);
  expect(() => scriptedProxy(undefined, { port })).toThrow(`Port ${port} is in use`);
});

describe("a title", () => {
  const TITLE = { "x-cursorx-kind": "title", "user-agent": "opencode/latest/2.2.5/cli" };
  const quoted = (words: string) => `Here is the message:\n\n<message>\n${words}\n</message>\n\nReply with the title.`;
  const parts = (...texts: string[]) => texts.map((text) => ({ type: "text", text }));

  test.each<[unknown, string]>([
    ["Fix the build", "Fix the build"],
    [quoted('"Fix the build"'), "Fix the build"],
    [quoted("Fix the build\nIt is red."), "Fix the build"],
    [parts("a file's content", "Explain this file", "<system-reminder>Plan</system-reminder>"), "Explain this file"],
    ["\n## \u001b[31mWhy   so slow?\r\n", "Why so slow?"],
    [`${"Rename it ".repeat(4)}everywhere, then run the tests`, `${"Rename it ".repeat(4).trim()}…`],
    [`修${"👩‍💻".repeat(60)}`, `修${"👩‍💻".repeat(48)}…`],
    [[], "New conversation"],
  ])("is made from %j without Cursor", async (content, title) => {
    await using proxy = scriptedProxy();
    const messages = [
      { role: "user", content: "Generate a title:" },
      { role: "user", content },
    ];
    expect(await (await proxy.chat({ messages }, TITLE)).json()).toMatchObject({
      choices: [{ message: { content: title }, finish_reason: "stop" }],
    });
    expect(proxy.requests).toEqual([]);
  });

  test("goes to the model under `titles: model`", async () => {
    await using proxy = scriptedProxy(undefined, { settings: { model: "auto", titles: "model" } });
    await proxy.chat(HELLO, TITLE);
    expect(proxy.requests).toMatchObject([{ kind: "title" }]);
  });
});
