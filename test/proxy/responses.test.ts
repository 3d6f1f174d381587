import { createOpenAI } from "@ai-sdk/openai";
import { streamText } from "ai";
import { describe, expect, test } from "bun:test";
import { ItemStore } from "../../src/proxy/dialects/item-store.ts";
import { DONE, failure, failureOf, say, scriptedProxy, START, TOKEN } from "./scripted-proxy.ts";

const text = (words) => ({ type: "text", text: words });
const user = (content) => ({ role: "user", content });
const call = (id, name, input) => ({ type: "host_call", call: { id, name, arguments: input } });
const TOOLS = [
  { type: "function", name: "read", parameters: { type: "object" }, strict: null },
  { type: "custom", name: "patch", description: "Edits", format: { type: "grammar", definition: "start: hunk" } },
  { type: "namespace", name: "notes", description: "My notes", tools: [{ type: "function", name: "find" }] },
  { type: "tool_search", execution: "client" },
  { type: "web_search" },
];

describe("a request", () => {
  test("keeps every item, and makes one message of those of one response", async () => {
    await using proxy = scriptedProxy();
    const image = { type: "input_image", image_url: "data:image/png;base64,AAAA" };
    await proxy.client.responses.create({
      instructions: "Be brief.",
      reasoning: { effort: "ultra" },
      input: [
        { role: "developer", content: "Use tabs." },
        user([{ type: "input_text", text: "Look" }, image]),
        { type: "reasoning", id: "rs_1", summary: [] },
        { type: "message", role: "assistant", content: [{ type: "output_text", text: "On it." }] },
        { type: "function_call", call_id: "a", namespace: "notes", name: "find", arguments: '{"q":1}' },
        { type: "custom_tool_call", call_id: "b", name: "patch", input: "+x" },
        { type: "custom_tool_call_output", call_id: "b", output: "Patched" },
        { type: "function_call_output", call_id: "a", output: [image] },
        { role: "developer", content: "Now spaces." },
      ],
    });

    const png = { type: "image", mimeType: "image/png", data: "AAAA" };
    expect(proxy.requests[0]).toMatchObject({ instructions: "Be brief.\n\nUse tabs.", model: { effort: "max" } });
    expect(proxy.requests[0].messages).toEqual([
      user([text("Look"), png]),
      {
        role: "assistant",
        text: "On it.",
        calls: [
          { id: "a", name: "notes__find", arguments: { q: 1 } },
          { id: "b", name: "patch", arguments: { input: "+x" } },
        ],
      },
      { role: "tool", callId: "b", content: [text("Patched")] },
      { role: "tool", callId: "a", content: [png] },
      user([{ ...text("Now spaces."), note: true }]),
    ]);
  });

  test("offers each kind of tool as a function, with those that a search found", async () => {
    await using proxy = scriptedProxy();
    const found = { type: "tool_search_output", call_id: "s", tools: [{ type: "function", name: "late" }] };
    await proxy.client.responses.create({ input: [user("Go"), found], tools: TOOLS });

    expect(proxy.requests[0].tools).toMatchObject([
      { name: "read" },
      { name: "patch", description: expect.stringContaining("start: hunk"), parameters: { required: ["input"] } },
      { name: "notes__find", description: "My notes" },
      { name: "tool_search" },
      { name: "late" },
    ]);
  });

  test.each([
    [{ input: undefined }, "input", "must hold a user message"],
    [{ input: [] }, "input", "must hold a user message"],
    [{ input: [{ type: "computer_call" }] }, "input[0].type", "must be a message"],
    [{ input: [user([{ type: "input_file" }])] }, "input[0].content[0].type", "input_image"],
    [
      { input: [user([{ type: "input_image", image_url: "https://example.com/a.png" }])] },
      "input[0].content[0].image_url",
      "no remote",
    ],
    [{ input: [{ type: "item_reference", id: "msg_gone" }] }, "input[0].id", "names nothing that the proxy holds"],
    [{ previous_response_id: "resp_gone" }, "previous_response_id", "names nothing that the proxy holds"],
    [{ tools: [{ type: "file_search" }] }, "tools[0].type", "hosts no other tools"],
    [{ tools: [TOOLS[2], { type: "function", name: "notes__find" }] }, "tools[1].name", "another tool's"],
    [{ text: { format: { type: "json_schema" } } }, "text.format.schema", "is missing"],
    [{ background: true }, "background", "not supported"],
  ])("%j is refused, naming %s", async (body, param, words) => {
    await using proxy = scriptedProxy();
    const refusal = await failureOf(proxy.post("/v1/responses", { input: "Hi", ...body }));

    expect(refusal).toMatchObject({ status: 400, param, message: expect.stringContaining(words) });
    expect(proxy.requests).toEqual([]);
  });
});

describe("a response", () => {
  test("is the same streamed and plain, with each call in the form of its tool", async () => {
    await using proxy = scriptedProxy([
      START,
      { type: "thinking", text: "Hm" },
      say('Say "'),
      say('hi"'),
      call("a", "notes__find", { q: 1 }),
      call("b", "patch", { input: "+x\n" }),
      call("c", "tool_search", { query: "q" }),
      { type: "usage", usage: { context: { inputTokens: 900, outputTokens: 20 } } },
      { type: "done", stopReason: "tool_calls" },
    ]);
    const body = { input: "Go", tools: TOOLS };
    const stream = proxy.client.responses.stream(body);
    const events = await Array.fromAsync(stream);

    for (const response of [await stream.finalResponse(), await proxy.client.responses.create(body)]) {
      expect(response).toMatchObject({
        status: "completed",
        model: "composer-2.5-fast",
        output: [
          { type: "reasoning", summary: [{ text: "Hm" }] },
          { type: "message", content: [{ text: 'Say "hi"' }] },
          { type: "function_call", call_id: "a", namespace: "notes", name: "find", arguments: '{"q":1}' },
          { type: "custom_tool_call", call_id: "b", name: "patch", input: "+x\n" },
          { type: "tool_search_call", call_id: "c", arguments: { query: "q" } },
        ],
        usage: { input_tokens: 900, output_tokens: 20, total_tokens: 920 },
      });
    }
    expect(events.map((event) => event.sequence_number)).toEqual([...events.keys()]);
  });

  test("that fails after its first words is an error to `openai` and to `ai`", async () => {
    await using proxy = scriptedProxy([START, say("Half"), failure("quota")]);
    await expect(proxy.client.responses.stream({ input: "Go" }).finalResponse()).rejects.toThrow("It broke.");

    const model = createOpenAI({ baseURL: proxy.url, apiKey: TOKEN })("auto");
    const parts = await Array.fromAsync(streamText({ model, prompt: "Go", onError() {} }).fullStream);
    expect(parts.find(({ type }) => type === "error").error.message).toContain("It broke.");
  });
});

describe("a client of Open Responses", () => {
  const NUMBERS = "created_at temperature top_p top_logprobs presence_penalty frequency_penalty".split(" ");
  const FIELDS = `id object completed_at status incomplete_details model previous_response_id instructions output error
    tools tool_choice truncation parallel_tool_calls text reasoning usage max_output_tokens max_tool_calls store background
    service_tier metadata safety_identifier prompt_cache_key`.split(/\s+/);

  test("is told which item was cut short", async () => {
    await using proxy = scriptedProxy([START, say("Half"), { type: "done", stopReason: "max_tokens" }]);
    const response = await proxy.client.responses.create({ input: "Hi" });
    expect(response).toMatchObject({ status: "incomplete", output: [{ status: "incomplete" }] });
  });

  test.each([DONE, failure("quota")])("finds every field in every response, and the stream's end", async (end) => {
    await using proxy = scriptedProxy([START, say("Hi"), end]);
    const body = { input: "Hi", stream: true, tools: [{ type: "function", name: "a" }], reasoning: { effort: "low" } };
    const data = (await (await proxy.post("/responses", body)).text()).match(/(?<=^data: ).*/gm);

    expect(data.pop()).toBe("[DONE]");
    const responses = data.flatMap((json) => JSON.parse(json).response ?? []);
    expect(responses).toHaveLength(3);
    for (const response of responses) {
      expect(response).toContainKeys(FIELDS);
      expect(NUMBERS.filter((name) => typeof response[name] !== "number")).toEqual([]);
      expect(response).toMatchObject({
        text: { format: { type: "text" } },
        reasoning: { effort: "low", summary: null },
        tools: [{ description: null, parameters: null, strict: false }],
      });
    }
  });

  test("is told of an unknown response by the code that it knows", async () => {
    await using proxy = scriptedProxy();
    const { code } = await failureOf(proxy.post("/responses", { input: "Hi", previous_response_id: "resp_gone" }));
    expect(code).toBe("previous_response_not_found");
  });
});

test("instructions without `input` are what is asked", async () => {
  await using proxy = scriptedProxy();
  await proxy.client.responses.create({ instructions: "Write a poem." });
  expect(proxy.requests).toMatchObject([{ instructions: "", messages: [user([text("Write a poem.")])] }]);
});

test("an effort among the items outranks the request's", async () => {
  await using proxy = scriptedProxy();
  const update = { type: "configuration_update", reasoning: { effort: "high" } };
  await proxy.client.responses.create({ input: [update, user("Hi")], reasoning: { effort: "low" } });
  expect(proxy.requests).toMatchObject([{ model: { effort: "high" }, messages: [user([text("Hi")])] }]);
});

test.each([
  ["a compaction_trigger", "response", (api) => api.create({ input: [user("Hi"), { type: "compaction_trigger" }] })],
  ["/responses/compact", "response.compaction", (api) => api.compact({ input: "Hi" })],
])("%s gets a %s with one compaction item, whose summary a later request brings back", async (_, kind, compact) => {
  await using proxy = scriptedProxy([START, { type: "thinking", text: "Hm" }, say("Of "), say("herons."), DONE]);
  const { object, output } = await compact(proxy.client.responses);
  await proxy.client.responses.create({ input: [...output, user("More")] });

  expect([object, output]).toMatchObject([kind, [{ type: "compaction" }]]);
  expect(proxy.requests.map(({ kind }) => kind)).toEqual(["summary", "turn"]);
  expect(proxy.requests[1].messages[0].content[0].text).toEndWith("Of herons.");
});

describe("the store", () => {
  const as = (key) => ({ "x-cursorx-token": TOKEN, authorization: `Bearer ${key}` });

  test("resolves an item and a response for their own key only, and keeps nothing under `store: false`", async () => {
    await using proxy = scriptedProxy([START, say("Secret"), DONE]);
    const statuses = async ({ id, output }, key) => {
      const bodies = [
        { input: "More", previous_response_id: id },
        { input: [user("Hi"), { id: output[0].id }, user("More")] },
      ];
      return Promise.all(bodies.map(async (body) => (await proxy.post("/responses", body, as(key))).status));
    };
    const kept = await (await proxy.post("/responses", { input: "Hi", instructions: "Once" }, as("a"))).json();
    const unkept = await (await proxy.post("/responses", { input: "Hi", store: false }, as("a"))).json();

    expect([await statuses(kept, "a"), await statuses(kept, "b"), await statuses(unkept, "a")].join(" ")).toBe(
      "200,200 400,400 400,400",
    );
    const messages = [user([text("Hi")]), { role: "assistant", text: "Secret" }, user([text("More")])];
    expect(proxy.requests.slice(2)).toMatchObject([{ instructions: "", messages }, { messages }]);
  });

  test("refuses to repeat an item, by which a small request could stand for a huge one", async () => {
    await using proxy = scriptedProxy([START, say("Long"), DONE]);
    const [{ id }] = (await proxy.client.responses.create({ input: "Hi" })).output;

    expect(await failureOf(proxy.post("/responses", { input: [{ id }, { id }] }))).toMatchObject({
      param: "input[1].id",
    });
  });

  test("drops the least recently used when it is full, and never gives half a conversation", () => {
    const items = new ItemStore(1000).scopedTo(undefined);
    const keep = (id, previous) => items.keep({ id, previous, input: [], output: [{ id, text: "x".repeat(250) }] });
    keep("a");
    keep("b");
    keep("c", "b");
    items.item("a");
    items.conversation("a");
    keep("d");

    expect(["a", "b", "c", "d"].map((id) => items.item(id)?.id)).toEqual(["a", undefined, "c", "d"]);
    expect(["a", "c"].map((id) => items.conversation(id)?.length)).toEqual([1, undefined]);
  });
});
