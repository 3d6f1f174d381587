import { describe, expect, test } from "bun:test";
import { failure, HELLO, say, scriptedProxy, START } from "./scripted-proxy.ts";

const text = (words) => ({ type: "text", text: words });
const user = (content) => ({ role: "user", content });
const ASK = { ...HELLO, max_tokens: 100 };

describe("a request", () => {
  test("keeps every block, with each result as a message of its own", async () => {
    await using proxy = scriptedProxy();
    const image = { type: "image", source: { type: "base64", media_type: "image/png", data: "AAAA" } };
    const use = (id) => ({ type: "tool_use", id, name: "read", input: { path: id } });
    await proxy.anthropic.messages.create({
      ...ASK,
      system: [text("Be brief."), { ...text("Use tabs."), cache_control: { type: "ephemeral" } }],
      thinking: { type: "enabled", budget_tokens: 2000 },
      messages: [
        user([text("Look"), image, { type: "document", source: { type: "text", data: "A letter" } }]),
        { role: "system", content: "It is Monday." },
        {
          role: "assistant",
          content: [{ type: "thinking", thinking: "Hm", signature: "" }, text("On it."), use("a"), use("b")],
        },
        user([
          { type: "tool_result", tool_use_id: "a", content: "Gone", is_error: true },
          { type: "tool_result", tool_use_id: "b", content: [image] },
          text("And?"),
        ]),
      ],
    });

    const png = { type: "image", mimeType: "image/png", data: "AAAA" };
    expect(proxy.requests[0]).toMatchObject({ instructions: "Be brief.\n\nUse tabs.", model: { effort: "low" } });
    expect(proxy.requests[0].messages).toEqual([
      user([text("Look"), png, text("A letter")]),
      user([{ ...text("It is Monday."), note: true }]),
      {
        role: "assistant",
        text: "On it.",
        calls: ["a", "b"].map((id) => ({ id, name: "read", arguments: { path: id } })),
      },
      { role: "tool", callId: "a", content: [text("Gone")], isError: true },
      { role: "tool", callId: "b", content: [png], isError: false },
      user([text("And?")]),
    ]);
  });

  test("keeps documents and search results, with what tells them apart", async () => {
    await using proxy = scriptedProxy();
    const content = [
      { type: "document", title: "Lease", context: "Signed", source: { type: "text", data: "Rent" } },
      { type: "document", title: null, source: { type: "content", content: [text("Chunk")] } },
      { type: "search_result", title: "Guide", source: "wiki/1", content: [text("Step")] },
    ];
    await proxy.anthropic.messages.create({ ...ASK, messages: [user(content)] });

    const words = ["title: Lease", "context: Signed", "Rent", "Chunk", "title: Guide", "source: wiki/1", "Step"];
    expect(proxy.requests[0].messages).toEqual([user(words.map(text))]);
  });

  test("that only warms a cache, with `max_tokens: 0`, spends nothing", async () => {
    await using proxy = scriptedProxy();
    const reply = await proxy.anthropic.messages.create({ ...ASK, max_tokens: 0 });

    expect([reply.content, reply.stop_reason, proxy.requests]).toEqual([[], "max_tokens", []]);
  });

  test.each([
    [{ max_tokens: -1 }, "`max_tokens` must not be negative"],
    [{ messages: [] }, "`messages` must hold a user message"],
    [{ messages: [], system: "Be brief." }, "`messages` must hold a user message"],
    [{ messages: [user("JSON?"), { role: "assistant", content: "{" }] }, "cannot continue a prefill"],
    [{ messages: [{ role: "tool" }] }, "`messages[0].role` must be user"],
    [{ messages: [user([{ type: "image", source: { type: "url" } }])] }, "fetches no remote images"],
    [{ messages: [user([{ type: "document", source: { type: "base64" } }])] }, "no PDF"],
    [{ messages: [user([{ type: "tool_result" }])] }, "`messages[0].content[0].tool_use_id` is missing"],
    [{ tools: [{ type: "web_fetch_20250910", name: "web_fetch" }] }, "Anthropic's own tools"],
    [{ stop_sequences: Array(65).fill("x") }, "at most 64"],
  ])("%j is refused", async (body, words) => {
    await using proxy = scriptedProxy();

    expect(await proxy.anthropic.messages.create({ ...ASK, ...body }).catch((error) => error)).toMatchObject({
      status: 400,
      error: { type: "error", error: { type: "invalid_request_error", message: expect.stringContaining(words) } },
    });
    expect(proxy.requests).toEqual([]);
  });

  test("is counted without Cursor, and by its own size", async () => {
    await using proxy = scriptedProxy();
    const { input_tokens: tokens } = await proxy.anthropic.messages.countTokens({
      model: "auto",
      messages: [user("word".repeat(1000)), { role: "assistant", content: "A" }],
    });

    expect(tokens).toBeWithin(1000, 1020);
    expect(proxy.requests).toEqual([]);
  });
});

describe("a response", () => {
  const script = [
    START,
    { type: "thinking", text: "Hm" },
    say('Say "'),
    say('hi"'),
    { type: "host_call", call: { id: "a", name: "read", arguments: { path: "a" } } },
    { type: "usage", usage: { context: { inputTokens: 900, outputTokens: 20 } } },
    { type: "done", stopReason: "tool_calls" },
  ];

  test("is the same streamed and plain, under a new id each time", async () => {
    await using proxy = scriptedProxy(script);
    const body = { ...ASK, thinking: { type: "adaptive" } };
    const both = [
      await proxy.anthropic.messages.stream(body).finalMessage(),
      await proxy.anthropic.messages.create(body),
    ];

    for (const message of both) {
      expect(message).toMatchObject({
        model: "composer-2.5-fast",
        content: [
          { type: "thinking", thinking: "Hm" },
          text('Say "hi"'),
          { type: "tool_use", id: "a", name: "read", input: { path: "a" } },
        ],
        stop_reason: "tool_use",
        usage: { input_tokens: 900, output_tokens: 20 },
      });
    }
    expect(both[0].id).not.toBe(both[1].id);
  });

  test("begins with the text for a client that did not ask for thinking", async () => {
    await using proxy = scriptedProxy(script);
    expect((await proxy.anthropic.messages.create(ASK)).content[0]).toMatchObject(text('Say "hi"'));
  });

  test.each([
    ["signed_out", 401, "authentication_error", "It broke."],
    ["quota", 402, "billing_error", "It broke."],
    ["context_overflow", 400, "invalid_request_error", "prompt is too long"],
  ])("that fails with %s is a final %d", async (code, status, type, words) => {
    await using proxy = scriptedProxy([failure(code)]);
    const response = await proxy.post("/v1/messages", { ...ASK, stream: true });

    expect([response.status, response.headers.get("x-should-retry")]).toEqual([status, "false"]);
    expect((await response.json()).error).toMatchObject({ type, message: expect.stringContaining(words) });
  });

  test("that fails after its first words is an error", async () => {
    await using proxy = scriptedProxy([START, say("Half"), failure("quota")]);
    await expect(proxy.anthropic.messages.stream(ASK).finalMessage()).rejects.toThrow("It broke.");
  });
});
