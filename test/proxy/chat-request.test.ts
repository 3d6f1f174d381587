import { describe, expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { CHAT } from "../../src/proxy/dialects/chat.ts";
import { CAPTURES } from "../support/shared-material.ts";
import { failureOf, HELLO, scriptedProxy } from "./scripted-proxy.ts";

const text = (words: string) => ({ type: "text" as const, text: words });
const image = (url: string) => ({ type: "image_url", image_url: { url } });
const user = (content: unknown) => ({ messages: [{ role: "user", content }] });
const tool = (name: string) => ({ type: "function", function: { name } });
const call = (id: string, json: string) => ({ id, type: "function", function: { name: "read", arguments: json } });
const parse = (body: object) => CHAT.parse({ ...HELLO, ...body }, { lenient: false });

describe("the history", () => {
  test("keeps every role, part, call and result", () => {
    const { instructions, messages } = parse({
      messages: [
        { role: "system", content: "Be brief." },
        { role: "developer", content: [text("Use tabs.")] },
        { role: "user", content: [text("Look"), image("data:image/PNG;base64,AAAA")] },
        { role: "assistant", content: null, reasoning_content: "Hm", tool_calls: [call("a", '{"path":"x"}')] },
        { role: "tool", tool_call_id: "a", content: '{"error":{"type":"tool.execution"},"content":[]}' },
        { role: "assistant", content: [text(" It is "), text("gone.\n")] },
        { role: "developer", content: "Now use spaces." },
      ],
    });
    expect(instructions).toEqual(["Be brief.", "Use tabs."]);
    expect(messages).toEqual([
      { role: "user", content: [text("Look"), { type: "image", mimeType: "image/png", data: "AAAA" }] },
      { role: "assistant", text: "", reasoning: "Hm", calls: [{ id: "a", name: "read", arguments: { path: "x" } }] },
      { role: "tool", callId: "a", content: [text('{"error":{"type":"tool.execution"},"content":[]}')], isError: true },
      { role: "assistant", text: " It is gone.\n", calls: [] },
      { role: "user", content: [{ ...text("Now use spaces."), note: true }] },
    ]);
  });

  test("keeps each speaker's name, and a refusal", () => {
    const { instructions, messages } = parse({
      messages: [
        { role: "system", name: "example", content: "Ahoy" },
        { role: "user", name: "alice", content: "Help" },
        { role: "assistant", name: "clerk", content: null, refusal: "I cannot." },
      ],
    });
    expect(instructions).toEqual(["example:\nAhoy"]);
    expect(messages).toMatchObject([{ name: "alice" }, { name: "clerk", text: "I cannot." }]);
  });

  describe("with a user message just after the results", () => {
    const [a, b] = ["AAAA", "BBBB"].map((data) => image(`data:image/png;base64,${data}`));
    const shape = (results: string[], content: unknown[]) => {
      const messages = [
        ...results.map((words) => ({ role: "tool", tool_call_id: "a", content: words })),
        ...user(content).messages,
      ];
      return parse({ messages }).messages.map((message) =>
        [message.role, ...message.content.map((part) => part.data ?? "text")].join(),
      );
    };

    test("returns its images to the results that they are from", () => {
      expect(shape(["Done"], [a, b])).toEqual(["tool,text,AAAA,BBBB"]);
      expect(shape(["Image read", "Image read", "a.txt"], [text("Attached media from tool result:"), a, b])).toEqual([
        "tool,text,AAAA",
        "tool,text,BBBB",
        "tool,text",
      ]);
    });

    test("gives no image to a result that an earlier such message has followed", () => {
      const result = (words) => ({ role: "tool", tool_call_id: "a", content: words });
      const [first, second] = [a, b].map((part) => ({ role: "user", content: [part] }));
      const { messages } = parse({ messages: [result("Image read"), first, result("Done"), second] });
      expect(messages.map(({ content }) => content.at(-1).data)).toEqual(["AAAA", "BBBB"]);
    });

    test("keeps it if it has the user's words", () => {
      expect(shape(["Stopped"], [text("Use this one:"), a])).toEqual(["tool,text", "user,text,AAAA"]);
    });
  });

  test("keeps arguments that are no JSON object as text", () => {
    const deep = `{"a":${"[".repeat(50_000)}${"]".repeat(50_000)}}`;
    const calls = ["", '{"path', "[1]", deep].map((json) => call("a", json));
    expect(parse({ messages: [{ role: "assistant", tool_calls: calls }] }).messages[0]).toMatchObject({
      calls: [{}, { unparsed: '{"path' }, { unparsed: "[1]" }, { unparsed: deep }].map((input) => ({
        arguments: input,
      })),
    });
  });

  test.skipIf(!CAPTURES)("is read from every request that real OpenCode sent", async () => {
    const folder = join(CAPTURES!, "opencode");
    expect(readdirSync(folder)).not.toBeEmpty();
    for (const name of readdirSync(folder)) {
      const { body } = (await Bun.file(join(folder, name)).json()) as { body: { messages: []; tools?: [] } };
      const { messages, tools } = parse(body);
      const folded = body.messages.filter(
        ({ role, content }, at) =>
          body.messages[at - 1]?.role === "tool" && role === "user" && JSON.stringify(content).includes("image_url"),
      );
      expect([name, messages.length + folded.length, tools.length]).toEqual([
        name,
        body.messages.length - 1,
        body.tools?.length ?? 0,
      ]);
    }
  });
});

describe("the bridge", () => {
  const parameters = { type: "object", properties: { mode: { enum: ["a"] } }, required: ["mode"], $defs: {} };
  const tools = [{ type: "function", function: { name: "deploy", description: "Ships", parameters } }, tool("read")];

  test("gets the model, the effort, the session and the exact schemas, with Cursor's own tools fenced", async () => {
    await using proxy = scriptedProxy();
    await proxy.chat({ ...HELLO, tools, reasoning_effort: "high" }, { "x-opencode-session-id": "ses_1" });
    expect(proxy.requests[0]).toMatchObject({
      kind: "turn",
      hostSession: "ses_1",
      model: { id: "auto", effort: "high" },
    });
    expect(proxy.requests[0]!.tools).toEqual([
      { name: "deploy", description: "Ships", parameters },
      { name: "read", description: "", parameters: { type: "object", properties: {} }, role: "read" },
    ]);
    expect(proxy.requests[0]!.builtIns).toBeUndefined();
  });

  test("gets the `model` setting when the request names none", async () => {
    await using proxy = scriptedProxy();
    await proxy.chat({ ...HELLO, model: undefined });
    expect(proxy.requests[0]!.model.id).toBe("the-default");
  });

  test("keeps the tools under tool_choice none, so that the process can stay, and gets none for an aside", async () => {
    await using proxy = scriptedProxy();
    await proxy.chat({ ...HELLO, tools, tool_choice: "none" });
    await proxy.chat({ ...HELLO, tools }, { "x-cursorx-kind": "aside" });
    expect(proxy.requests).toMatchObject([
      { kind: "turn", tools: [{ name: "deploy" }, { name: "read" }], toolChoice: { allowed: [] } },
      { kind: "aside", tools: [] },
    ]);
  });

  test("lets Cursor run the tools that it has too under `tools: cursor`, but none in a plain chat", async () => {
    const settings = { model: "auto", titles: "local", tools: "cursor", approve: "all" } as const;
    await using proxy = scriptedProxy(undefined, { settings });
    await proxy.chat({ ...HELLO, tools });
    await proxy.chat(HELLO);
    const [shared, plain] = proxy.requests;
    expect(shared).toMatchObject({ tools: [{ name: "deploy" }], builtIns: { approve: "all" } });
    expect(shared!.builtIns!.fenced).toContain("shell");
    expect(plain!.builtIns).toBeUndefined();
  });
});

describe("a refusal", () => {
  test.each<[string, string, object]>([
    ["messages", "is missing", { messages: undefined }],
    ["messages", "must be an array", { messages: "Hello" }],
    ["messages", "must hold a user message", { messages: [] }],
    ["messages[0]", "must be an object", { messages: [null] }],
    ["messages[0].role", "must be system, developer, user", { messages: [{ role: "robot" }] }],
    ["messages[0].content", "must be a string or an array of parts", user(7)],
    ["messages[0].content[1].text", "must be a string", user([text(""), { type: "text", text: 7 }])],
    ["messages[0].content[0].type", 'must be "text" or "image_url"', user([{ type: "input_audio" }])],
    ["messages[0].content[0].image_url.url", "fetches no remote images", user([image("https://example.com/a.png")])],
    ["messages[0].content[0].image_url.url", "of an image", user([image("data:application/pdf;base64,AAAA")])],
    ["messages[0].content[0].image_url.url", "base64", user([image("data:image/png;base64,b'AAAA'")])],
    ["messages[0].tool_call_id", "is missing", { messages: [{ role: "tool", content: "x" }] }],
    ["messages[0].tool_calls[0].function", "is missing", { messages: [{ role: "assistant", tool_calls: [{}] }] }],
    ["tools[0]", "must be an object", { tools: [7] }],
    ["tools[1].function.name", "must not be empty", { tools: [tool("a"), tool("")] }],
    ["model", "must be a string", { model: 7 }],
    ["stream", "must be a boolean", { stream: "yes" }],
    ["reasoning_effort", '"high"', { reasoning_effort: "huge" }],
    ["n", "one answer", { n: 2 }],
    ["tool_choice", "no tool to call", { tool_choice: "required" }],
    ["tool_choice", "not in `tools`", { tools: [tool("a")], tool_choice: tool("b") }],
    ["tool_choice", '"required"', { tool_choice: "always" }],
    ["response_format.json_schema", "is missing", { response_format: { type: "json_schema" } }],
    [
      "response_format.json_schema.properties",
      "in `json_schema.schema`",
      { response_format: { type: "json_schema", json_schema: { properties: { city: { type: "string" } } } } },
    ],
    ["stop[1]", "must be a string", { stop: ["\n", 7] }],
    ["logprobs", "not supported", { logprobs: true }],
    ["functions", "send `tools`", { functions: [{ name: "a" }] }],
  ])("names %s: %s", async (param, words, body) => {
    await using proxy = scriptedProxy();
    const failure = await failureOf(proxy.chat({ ...HELLO, ...body }));
    expect(failure).toMatchObject({ status: 400, param });
    expect(failure.message).toStartWith(`\`${param}\` `);
    expect(failure.message).toContain(words);
    expect(proxy.requests).toEqual([]);
  });

  test("spares sampling fields, unknown fields and blank values", () => {
    const sampling = { temperature: 0, top_p: 1, seed: 1, max_tokens: -1, presence_penalty: 1, novel: {} };
    const blank = { n: 1, stop: [], logprobs: false, tools: null, stream: null, response_format: { type: "text" } };
    expect(parse({ ...sampling, ...blank })).toEqual(parse({}));
  });
});
