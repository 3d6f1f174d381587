import { createOpenAI } from "@ai-sdk/openai";
import { streamText } from "ai";
import { describe, expect, test } from "bun:test";
import { DONE, failureOf, HELLO, say, scriptedProxy, START, TOKEN } from "./scripted-proxy.ts";

const ASK = { ...HELLO, input: "Hello", max_tokens: 100 };
const PAGE = { url: "https://example.org/heron", title: "Herons" };
const search = (status, more) => ({
  type: "tool",
  call: { id: "s", kind: "search", title: "Web Search", arguments: { searchTerm: "heron" }, status, ...more },
});
const SEARCHED = [START, search("running"), search("completed", { sources: [PAGE] }), say(`See ${PAGE.url}`), DONE];
const OPENAI = { type: "web_search" };
const ANTHROPIC = { type: "web_search_20250305", name: "web_search" };
const OWN = { type: "function", name: "own" };
const CLAUDE = { "x-claude-code-session-id": "s" };

test.each([
  ["/chat/completions", {}, undefined],
  ["/chat/completions", { web_search_options: {} }, true],
  ["/chat/completions", { tools: [{ type: "function", function: { name: "web_search" } }] }, undefined],
  ["/responses", { tools: [OWN] }, undefined],
  ["/responses", { tools: [OWN, { type: "web_search_preview" }] }, true],
  ["/responses", { tools: [OPENAI], tool_choice: "none" }, undefined],
  ["/responses", { tools: [OWN, OPENAI], tool_choice: OWN }, undefined],
  ["/responses", { tools: [OWN, OPENAI], tool_choice: { type: "allowed_tools", tools: [OWN, OPENAI] } }, true],
  ["/messages", { tools: [{ name: "web_search" }] }, undefined],
  ["/messages", { tools: [ANTHROPIC] }, true],
  ["/messages", { tools: [ANTHROPIC], tool_choice: { type: "none" } }, undefined],
])("%s with %j gets Cursor's search: %p", async (path, fields, webSearch) => {
  await using proxy = scriptedProxy();
  await proxy.post(path, { ...ASK, ...fields });
  expect(proxy.requests.map((request) => [request.webSearch])).toEqual([[webSearch]]);
});

test("the model is told of the domains that count", async () => {
  await using proxy = scriptedProxy();
  await proxy.post("/responses", { ...ASK, tools: [{ ...OPENAI, filters: { allowed_domains: ["a.example"] } }] });
  await proxy.post("/messages", { ...ASK, tools: [{ ...ANTHROPIC, blocked_domains: ["b.example"] }] });
  expect(proxy.requests.map(({ instructions }) => instructions)).toEqual([
    expect.stringMatching(/count only from .*a\.example/),
    expect.stringMatching(/do not count.*b\.example/),
  ]);
});

describe("a search is shown", () => {
  test("in Responses as a web_search_call", async () => {
    await using proxy = scriptedProxy(SEARCHED);
    const { output } = await proxy.client.responses.stream({ input: "Go", tools: [OPENAI] }).finalResponse();
    expect(output).toMatchObject([
      { type: "web_search_call", status: "completed", action: { query: "heron", sources: [{ url: PAGE.url }] } },
      { type: "message" },
    ]);

    const openai = createOpenAI({ baseURL: proxy.url, apiKey: TOKEN });
    const run = streamText({ model: openai("auto"), prompt: "Go", tools: { web_search: openai.tools.webSearch() } });
    expect(await run.toolResults).toMatchObject([{ output: { action: { query: "heron" } } }]);
  });

  test("in Messages as a server tool's use and result", async () => {
    await using proxy = scriptedProxy(SEARCHED);
    const body = { ...HELLO, max_tokens: 100, tools: [ANTHROPIC] };
    const { content, usage } = await proxy.anthropic.messages.stream(body).finalMessage();
    expect(content).toMatchObject([
      { type: "server_tool_use", name: "web_search", input: { query: "heron" } },
      { type: "web_search_tool_result", tool_use_id: content[0].id, content: [PAGE] },
      { type: "text" },
    ]);
    expect(usage.server_tool_use.web_search_requests).toBe(1);
  });

  test("in Chat Completions as thinking, and as a citation of each page that the text names", async () => {
    await using proxy = scriptedProxy(SEARCHED);
    const { choices } = await proxy.client.chat.completions.create({ ...HELLO, web_search_options: {} });
    expect(choices[0].message).toMatchObject({
      reasoning_content: expect.stringContaining("WebSearch heron"),
      annotations: [{ url_citation: { ...PAGE, start_index: 4, end_index: 4 + PAGE.url.length } }],
    });
  });

  test("as failed, if it was", async () => {
    await using proxy = scriptedProxy([START, search("failed"), say("No luck"), DONE]);
    const { output } = await (await proxy.post("/responses", { ...ASK, tools: [OPENAI] })).json();
    const { content } = await (await proxy.post("/messages", { ...ASK, tools: [ANTHROPIC] })).json();
    expect([output[0].status, content[1].content.error_code]).toEqual(["failed", "unavailable"]);
  });
});

describe("an answer without a search", () => {
  const unsearched = () => scriptedProxy([START, say("From memory"), search("rejected"), DONE]);

  test.each([
    ["/messages", { tools: [ANTHROPIC] }, CLAUDE, 402],
    ["/messages", { tools: [ANTHROPIC, { name: "own" }], tool_choice: { type: "tool", name: "web_search" } }, {}, 422],
    ["/responses", { tools: [OPENAI], tool_choice: "required" }, {}, 422],
    ["/responses", { tools: [OWN, OPENAI], tool_choice: OPENAI }, {}, 422],
  ])("is an error where %s demands one with %j", async (path, fields, headers, status) => {
    await using proxy = unsearched();
    const error = await failureOf(proxy.post(path, { ...ASK, ...fields, stream: true }, headers));
    expect(error).toMatchObject({ status, message: expect.stringContaining("ran no web search") });
    expect(proxy.requests).toMatchObject([{ webSearch: true, purpose: "search" }]);
  });

  test("has a notice in Chat Completions, which cannot show the lack", async () => {
    await using proxy = unsearched();
    expect(await (await proxy.chat({ ...HELLO, web_search_options: {} })).text()).toContain("No web search ran");
  });
});
