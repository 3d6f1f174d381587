/** What holds in all three dialects. */
import { describe, expect, jest, test } from "bun:test";
import * as fc from "fast-check";
import { CHAT } from "../../src/proxy/dialects/chat.ts";
import { ItemStore } from "../../src/proxy/dialects/item-store.ts";
import { MESSAGES } from "../../src/proxy/dialects/messages.ts";
import { RESPONSES } from "../../src/proxy/dialects/responses.ts";
import { Refusal } from "../../src/proxy/failure.ts";
import { router } from "../../src/proxy/routes.ts";
import { HEADERS_MS, KEEP_ALIVE_MS, NOTICE_MS } from "../../src/proxy/writer.ts";
import { DONE, failure, HELLO, say, scriptedProxy, START, TOKEN } from "./scripted-proxy.ts";

const [CHAT_PATH, RESPONSES_PATH, MESSAGES_PATH] = ["/v1/chat/completions", "/v1/responses", "/v1/messages"];
const PATHS = [CHAT_PATH, RESPONSES_PATH, MESSAGES_PATH];
const ASK = { ...HELLO, input: "Hello" };
const schema = { type: "object", required: ["a"] };
const TOOLS = {
  [CHAT_PATH]: ["a", "b"].map((name) => ({ type: "function", function: { name } })),
  [RESPONSES_PATH]: ["a", "b"].map((name) => ({ type: "function", name })),
  [MESSAGES_PATH]: ["a", "b"].map((name) => ({ name })),
};

test.each([
  [
    CHAT_PATH,
    { tool_choice: "required", parallel_tool_calls: false },
    { toolChoice: { required: true }, singleCall: true },
  ],
  [CHAT_PATH, { tool_choice: TOOLS[CHAT_PATH][1] }, { toolChoice: { allowed: ["b"], required: true } }],
  [
    CHAT_PATH,
    { tool_choice: { type: "allowed_tools", allowed_tools: { mode: "auto", tools: [TOOLS[CHAT_PATH][1]] } } },
    { toolChoice: { allowed: ["b"] } },
  ],
  [
    CHAT_PATH,
    { stop: "END", response_format: { type: "json_object" } },
    { stop: ["END"], json: { schema: undefined } },
  ],
  [CHAT_PATH, { response_format: { type: "json_schema", json_schema: { schema } } }, { json: { schema } }],
  [CHAT_PATH, { response_format: { type: "json_object", schema } }, { json: { schema } }],
  [
    RESPONSES_PATH,
    { tool_choice: "none", parallel_tool_calls: false },
    { toolChoice: { allowed: [] }, singleCall: true },
  ],
  [
    RESPONSES_PATH,
    { tool_choice: { type: "function", name: "b" } },
    { toolChoice: { allowed: ["b"], required: true } },
  ],
  [
    RESPONSES_PATH,
    { tool_choice: { type: "allowed_tools", mode: "required", tools: TOOLS[RESPONSES_PATH] } },
    { toolChoice: { allowed: ["a", "b"], required: true } },
  ],
  [RESPONSES_PATH, { text: { format: { type: "json_schema", schema } } }, { json: { schema } }],
  [
    MESSAGES_PATH,
    { tool_choice: { type: "any", disable_parallel_tool_use: true } },
    { toolChoice: { required: true }, singleCall: true },
  ],
  [MESSAGES_PATH, { tool_choice: { type: "tool", name: "b" } }, { toolChoice: { allowed: ["b"], required: true } }],
  [
    MESSAGES_PATH,
    { tool_choice: { type: "none" }, stop_sequences: ["END", ""] },
    { toolChoice: { allowed: [] }, stop: ["END"] },
  ],
  [CHAT_PATH, { max_tokens: 20 }, { maxOutputTokens: 20 }],
  [CHAT_PATH, { max_tokens: 99, max_completion_tokens: 20 }, { maxOutputTokens: 20 }],
  [RESPONSES_PATH, { max_output_tokens: 20 }, { maxOutputTokens: 20 }],
  [MESSAGES_PATH, { max_tokens: 20 }, { maxOutputTokens: 20 }],
  [MESSAGES_PATH, { output_config: { format: { type: "json_schema", schema } } }, { json: { schema } }],
])("%s passes on the constraint %j, with all the tools", async (path, fields, wanted) => {
  await using proxy = scriptedProxy();
  await proxy.post(path, { ...ASK, tools: TOOLS[path], ...fields });
  expect(proxy.requests).toMatchObject([{ ...wanted, tools: [{ name: "a" }, { name: "b" }] }]);
});

test.each([
  [CHAT_PATH, '"finish_reason":"stop"', '"finish_reason":"length"'],
  [RESPONSES_PATH, '"status":"completed","error"', '"reason":"max_output_tokens"'],
  [MESSAGES_PATH, '"stop_reason":"end_turn"', '"stop_reason":"max_tokens"'],
])("%s ends an unconfirmed answer as usual, and says when one was cut off", async (path, usual, cut) => {
  for (const [stopReason, words] of [
    ["unconfirmed", usual],
    ["max_tokens", cut],
  ]) {
    await using proxy = scriptedProxy([START, say("Hi"), { type: "done", stopReason }]);
    for (const stream of [false, true])
      expect(await (await proxy.post(path, { ...ASK, stream })).text()).toContain(words);
  }
});

test.each([
  [CHAT_PATH, { choices: [{ logprobs: null, message: { refusal: null } }] }],
  [RESPONSES_PATH, { instructions: null, metadata: {}, tools: [] }],
  [
    MESSAGES_PATH,
    { container: null, stop_details: null, content: [{ citations: null }], usage: { cache_read_input_tokens: 0 } },
  ],
])("%s has the empty fields that its library's types promise", async (path, fields) => {
  await using proxy = scriptedProxy([START, say("Hi"), DONE]);
  expect(await (await proxy.post(path, ASK)).json()).toMatchObject(fields);
});

describe.each(PATHS)("%s", (path) => {
  test("refuses a bad schema before anything is spent", async () => {
    await using proxy = scriptedProxy();
    const format = { type: "json_schema", schema: { type: "thing" }, json_schema: { schema: { type: "thing" } } };
    const response = await proxy.post(path, {
      ...ASK,
      response_format: format,
      text: { format },
      output_config: { format },
    });
    expect([response.status, proxy.requests]).toEqual([400, []]);
  });

  test("takes a lone system message as what is asked", async () => {
    await using proxy = scriptedProxy();
    const messages = [{ role: "system", content: "Write a poem." }];
    await proxy.post(path, { messages, input: messages });
    expect(proxy.requests).toMatchObject([
      { instructions: "", messages: [{ role: "user", content: [{ text: "Write a poem." }] }] },
    ]);
  });

  test("passes over a system message without content", async () => {
    await using proxy = scriptedProxy();
    const messages = [{ role: "system" }, ...HELLO.messages, { role: "system", content: null }];
    await proxy.post(path, { messages, input: messages });
    expect(proxy.requests).toMatchObject([{ instructions: "", messages: [{ content: [{ text: "Hello" }] }] }]);
  });

  test.each([
    ["rate_limited", 429],
    ["busy", 503],
  ])("names a wait with %s, a %d", async (code, wanted) => {
    await using proxy = scriptedProxy([failure(code, true)]);
    const { status, headers } = await proxy.post(path, ASK);
    expect([status, headers.get("retry-after")]).toEqual([wanted, "10"]);
  });

  test("is found with or without /v1, and takes a model id after cursor/", async () => {
    await using proxy = scriptedProxy();
    for (const spelling of [path.slice(3), `/v1${path}`])
      await proxy.post(spelling, { ...ASK, model: "cursor/gpt-5.5" });
    expect(proxy.requests.map(({ model }) => model.id)).toEqual(["gpt-5.5", "gpt-5.5"]);
  });
});

describe("a slow turn", () => {
  /** In memory and on a fake clock. The turn starts or is queued, and goes on when it is told to. */
  function slow(path, body, { queued } = {}) {
    jest.useFakeTimers();
    const rest = Promise.withResolvers();
    const waiting = Promise.withResolvers();
    async function* respond(_request, _signal, onWait) {
      if (queued) onWait("See maxAgents.");
      else yield START;
      waiting.resolve();
      yield* await rest.promise;
    }
    const serve = router({ bridge: { respond }, settings: { model: "auto" }, token: TOKEN, cwd: import.meta.dir });
    const headers = { host: "localhost", authorization: `Bearer ${TOKEN}` };
    const response = serve(
      new Request(`http://localhost${path}`, { method: "POST", headers, body: JSON.stringify({ ...ASK, ...body }) }),
    );
    let reader;
    const read = async () => (await (reader ??= (await response).body.getReader()).read()).value;
    return {
      read,
      finish: (...events) => rest.resolve(events),
      pass: (ms) => waiting.promise.then(() => jest.advanceTimersByTime(ms)),
      [Symbol.dispose]: () => jest.useRealTimers(),
    };
  }

  test.each([
    [CHAT_PATH, ": ping"],
    [RESPONSES_PATH, "event: response.in_progress"],
    [MESSAGES_PATH, "event: ping"],
  ])("is kept alive on %s by %j", async (path, sign) => {
    using turn = slow(path, { stream: true });
    await turn.read();
    await turn.pass(KEEP_ALIVE_MS);
    expect(await turn.read()).toStartWith(sign);
    turn.finish(DONE);
    await turn.read();
    expect(jest.getTimerCount()).toBe(0);
  });

  test("is kept alive by empty deltas once Claude Code would take pings for silence", async () => {
    using turn = slow(MESSAGES_PATH, { stream: true });
    let latest = await turn.read();
    for (let ms = 0; ms < 270_000; ms += KEEP_ALIVE_MS) latest = await turn.pass(KEEP_ALIVE_MS).then(turn.read);
    expect(latest).toContain('{"type":"text_delta","text":""}');
  });

  test.each(PATHS)("sends a plain reply's headers on %s before Node gives up on them", async (path) => {
    using turn = slow(path, {});
    await turn.pass(HEADERS_MS + 1000);
    const padding = (await turn.read()) + (await turn.pass(KEEP_ALIVE_MS).then(turn.read));
    turn.finish(say("Late"), DONE);
    expect(JSON.stringify(JSON.parse(padding + (await turn.read())))).toContain("Late");
    expect(HEADERS_MS).toBeLessThan(300_000);
  });

  test("that fails after a plain reply's headers says why in the body", async () => {
    using turn = slow(CHAT_PATH, {});
    await turn.pass(HEADERS_MS + 1000);
    turn.finish(failure("quota"));
    expect((await turn.read()) + (await turn.read())).toStartWith(" Error: It broke.");
  });

  test("that waits for a process says so at once", async () => {
    using turn = slow(CHAT_PATH, { stream: true }, { queued: true });
    for (let tries = 0; tries < 30; tries++) await turn.pass(NOTICE_MS / 10);
    expect((await turn.read()) + (await turn.read())).toContain("cursorx: See maxAgents.");
  });
});

describe("any change to a good request gives a request or a refusal that names a field", () => {
  const url = "data:image/png;base64,AAAA";
  const SAMPLES = [
    [
      "chat",
      CHAT,
      {
        messages: [
          { role: "system", name: "n", content: [{ type: "text", text: "s" }] },
          { role: "user", name: "n", content: [{ type: "image_url", image_url: { url } }] },
          {
            role: "assistant",
            content: "a",
            refusal: "r",
            reasoning_content: "h",
            tool_calls: [
              { id: "a", function: { name: "a", arguments: "{}" } },
              { id: "c", type: "custom", custom: { name: "c", input: "x" } },
            ],
          },
          { role: "tool", tool_call_id: "a", content: "r" },
        ],
        tools: [
          ...TOOLS[CHAT_PATH],
          { type: "custom", custom: { name: "c", format: { grammar: { definition: "d" } } } },
        ],
        tool_choice: TOOLS[CHAT_PATH][0],
        stop: ["x"],
        response_format: { type: "json_schema", json_schema: { schema } },
      },
    ],
    [
      "responses",
      RESPONSES,
      {
        instructions: "s",
        input: [
          { role: "developer", content: [{ type: "input_text", text: "s" }] },
          { type: "message", role: "user", content: [{ type: "input_image", image_url: url }] },
          { role: "assistant", content: [{ type: "refusal", refusal: "r" }] },
          { type: "function_call", call_id: "a", name: "a", namespace: "n", arguments: "{}" },
          { type: "custom_tool_call", call_id: "b", name: "b", input: "x" },
          { type: "tool_search_call", call_id: "c", arguments: {} },
          { type: "function_call_output", call_id: "a", output: [{ type: "input_text", text: "r" }] },
          { type: "tool_search_output", call_id: "c", tools: TOOLS[RESPONSES_PATH] },
        ],
        tools: [{ type: "namespace", name: "n", tools: [{ type: "custom", name: "b", format: { definition: "d" } }] }],
        tool_choice: { type: "allowed_tools", mode: "auto", tools: TOOLS[RESPONSES_PATH] },
        text: { format: { type: "json_schema", schema } },
        reasoning: { effort: "low" },
      },
    ],
    [
      "messages",
      MESSAGES,
      {
        system: [{ type: "text", text: "s" }],
        messages: [
          {
            role: "user",
            content: [
              { type: "image", source: { type: "base64", media_type: "image/png", data: "AAAA" } },
              { type: "document", title: "t", source: { type: "content", content: "c" } },
              { type: "search_result", source: "s", content: [{ type: "text", text: "r" }] },
            ],
          },
          { role: "system", content: "s" },
          {
            role: "assistant",
            content: [
              { type: "thinking" },
              { type: "text", text: "a" },
              { type: "tool_use", id: "a", name: "a", input: {} },
            ],
          },
          {
            role: "user",
            content: [{ type: "tool_result", tool_use_id: "a", content: [{ type: "tool_reference", tool_name: "b" }] }],
          },
        ],
        tools: [{ name: "a", input_schema: schema }],
        tool_choice: { type: "tool", name: "a" },
        stop_sequences: ["x"],
        thinking: { type: "enabled", budget_tokens: 1 },
        output_config: { effort: "low", format: { type: "json_schema", schema } },
      },
    ],
  ];
  const placesIn = (value) =>
    value && typeof value === "object"
      ? Object.keys(value).flatMap((key) => [[value, key], ...placesIn(value[key])])
      : [];

  test.each(SAMPLES)("%s", async (_, dialect, sample) => {
    const items = new ItemStore().scopedTo(undefined);
    const ownValues = placesIn(sample).map(([parent, key]) => parent[key]);
    const value = fc.oneof(
      fc.jsonValue({ maxDepth: 2 }),
      fc.constantFrom(undefined, null, "item_reference", "constructor", ...ownValues),
    );
    dialect.parse(sample, { lenient: false, items });

    await fc.assert(
      fc.property(
        fc.array(fc.tuple(fc.nat(), value), { minLength: 1, maxLength: 3 }),
        fc.boolean(),
        (changes, lenient) => {
          const body = JSON.parse(JSON.stringify(sample));
          for (const [index, replacement] of changes) {
            const places = placesIn(body);
            const [parent, key] = places[index % places.length];
            parent[key] = structuredClone(replacement);
          }
          try {
            const { instructions, messages, tools } = dialect.parse(JSON.parse(JSON.stringify(body)), {
              lenient,
              items,
            });
            const words = messages.flatMap(
              (message) => message.content?.map((part) => part.text ?? part.data) ?? [message.text],
            );
            return [...instructions, ...words, ...tools.map(({ name }) => name)].every(
              (text) => typeof text === "string",
            );
          } catch (error) {
            return error instanceof Refusal && Boolean(error.param) && !error.message.includes("undefined");
          }
        },
      ),
      { seed: 1, numRuns: 1500 },
    );
  });
});
