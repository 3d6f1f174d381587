import { describe, expect, test } from "bun:test";
import { CursorxError, type ErrorCode } from "../../src/core/errors.ts";
import type { ToolCall, TurnEvent } from "../../src/core/events.ts";
import { until } from "../support/waiting.ts";
import { DONE, failure, failureOf, HELLO, say, scriptedProxy, START } from "./scripted-proxy.ts";

const STREAMED = { ...HELLO, stream: true as const };

describe("a reply", () => {
  const script: TurnEvent[] = [
    START,
    { type: "thinking", text: "Two " },
    { type: "thinking", text: "files." },
    say('Reading "both"\n\ndata: [DONE]\n\n\ud83d'),
    say("\ude00"),
    { type: "host_call", call: { id: "a", name: "read", arguments: { path: "a" } } },
    { type: "host_call", call: { id: "b", name: "read", arguments: { path: "b" } } },
    { type: "usage", usage: { context: { inputTokens: 900, outputTokens: 20 } } },
    { type: "done", stopReason: "tool_calls" },
  ];
  const read = (id: string) => ({ id, type: "function", function: { name: "read", arguments: `{"path":"${id}"}` } });

  test("is the same to the openai client whether streamed or plain, and names the applied model", async () => {
    await using proxy = scriptedProxy(script);
    const { completions } = proxy.client.chat;
    let reasoning = "";
    const stream = completions.stream({ ...HELLO, stream_options: { include_usage: true } });
    stream.on("chunk", ({ choices }) => {
      reasoning += (choices[0]?.delta as { reasoning_content?: string } | undefined)?.reasoning_content ?? "";
    });
    const [streamed, plain] = [await stream.finalChatCompletion(), await completions.create(HELLO)];

    const message = { content: 'Reading "both"\n\ndata: [DONE]\n\n😀', tool_calls: [read("a"), read("b")] };
    for (const completion of [streamed, plain]) {
      expect(completion).toMatchObject({
        model: "composer-2.5-fast",
        choices: [{ message, finish_reason: "tool_calls" }],
        usage: { prompt_tokens: 900, completion_tokens: 20, total_tokens: 920 },
      });
    }
    expect(reasoning).toBe("Two files.");
    expect(plain.choices[0]!.message).toMatchObject({ reasoning_content: "Two files." });
  });

  test("gives a custom tool its free text, and reads that call back as the model made it", async () => {
    const call = { id: "a", name: "patch", arguments: { input: "+x" } };
    await using proxy = scriptedProxy([START, { type: "host_call", call }, { type: "done", stopReason: "tool_calls" }]);
    const format = { type: "grammar", grammar: { syntax: "lark", definition: "start: hunk" } };
    const named = { type: "custom", custom: { name: "patch" } };
    const body = { ...HELLO, tools: [{ type: "custom", custom: { name: "patch", format } }], tool_choice: named };
    const { completions } = proxy.client.chat;

    for (const { choices } of [await completions.create(body), await completions.stream(body).finalChatCompletion()]) {
      expect(choices[0].message.tool_calls).toMatchObject([
        { id: "a", type: "custom", custom: { name: "patch", input: "+x" } },
      ]);
      await proxy.chat({ ...body, messages: [...HELLO.messages, choices[0].message] });
      expect(proxy.requests.at(-1)).toMatchObject({
        messages: [{}, { calls: [call] }],
        tools: [{ description: expect.stringContaining("start: hunk"), parameters: { required: ["input"] } }],
        toolChoice: { allowed: ["patch"], required: true },
      });
    }
  });

  test("has no chunk without a choice unless usage was asked for", async () => {
    await using proxy = scriptedProxy(script);
    const body = await (await proxy.chat(STREAMED)).text();
    expect(body).not.toContain('"choices":[]');
    expect(body).toEndWith('"finish_reason":"tool_calls"}]}\n\ndata: [DONE]\n\n');
  });

  test("keeps what Cursor counted apart from the size of the context", async () => {
    const spend = { inputTokens: 5000, outputTokens: 70, cacheReadTokens: 4000, cacheWriteTokens: 0 };
    const usage = { context: { inputTokens: 900, outputTokens: 20 }, spend };
    await using proxy = scriptedProxy([START, { type: "usage", usage }, DONE]);
    expect((await proxy.client.chat.completions.create(HELLO)).usage).toMatchObject({
      prompt_tokens: 900,
      cursor_spend: { input_tokens: 5000, cache_read_tokens: 4000 },
    });
  });

  test("tells Cursor's own activity as reasoning, once each, and says no to what needs a person", async () => {
    const answers: unknown[] = [];
    const answer = (given: unknown) => void answers.push(given);
    const tool = (call: Partial<ToolCall>): TurnEvent => ({
      type: "tool",
      call: { id: "1", kind: "shell", title: "make", arguments: { command: "make" }, status: "running", ...call },
    });
    await using proxy = scriptedProxy([
      { type: "notice", text: "Using print mode." },
      START,
      { type: "thinking", text: "Hm" },
      tool({ title: "Terminal", arguments: {} }),
      tool({}),
      tool({ status: "completed" }),
      tool({ id: "2", status: "failed", exitCode: 2 }),
      { type: "todos", todos: [{ id: "1", content: "Build", status: "completed" }] },
      { type: "permission", request: { kind: "shell", title: "rm x" }, answer },
      { type: "plan", plan: { name: "Fix", overview: "", text: "1. Look", todos: [] }, answer },
      { type: "question", questions: [{ id: "q", prompt: "Which?", options: [], allowMultiple: false }], answer },
      say("Done."),
      DONE,
    ]);
    const { model, choices } = await proxy.client.chat.completions.create(HELLO);
    expect(model).toBe("composer-2.5-fast");
    expect(choices[0]!.message).toMatchObject({
      content: "Done.",
      reasoning_content: [
        "cursorx: Using print mode.",
        "Hm",
        "Cursor: Shell make",
        "Cursor: Shell make (exit 2)",
        "- [x] Build",
        "cursorx: Refused, as nobody can be asked (see the setting `approve`): rm x",
        "**Plan: Fix**\n\n1. Look",
        "cursorx: Skipped Cursor's question: Which?\n\n",
      ].join("\n\n"),
    });
    expect(answers).toMatchObject([false, { accepted: false }, undefined]);
  });
});

describe("a failure", () => {
  test.each<[ErrorCode, boolean, number, string]>([
    ["signed_out", false, 401, "signed_out"],
    ["quota", false, 402, "insufficient_quota"],
    ["refused", false, 403, "refused"],
    ["model_unavailable", false, 404, "model_not_found"],
    ["context_overflow", false, 400, "context_length_exceeded"],
    ["budget", false, 402, "budget"],
    ["stopped", false, 403, "stopped"],
    ["cli_missing", false, 422, "cli_missing"],
    ["network", false, 422, "network"],
    ["network", true, 502, "network"],
    ["rate_limited", true, 429, "rate_limited"],
    ["busy", true, 503, "busy"],
    ["timeout", true, 504, "timeout"],
  ])(
    "at the start (%s, retryable: %p) gets the status %d, even after a notice",
    async (ours, retryable, status, code) => {
      await using proxy = scriptedProxy([{ type: "notice", text: "Note" }, failure(ours, retryable)]);
      for (const body of [HELLO, STREAMED]) {
        expect(await failureOf(proxy.chat(body))).toMatchObject({ status, code, message: "It broke. Mend it." });
      }
    },
  );

  test("after the first words fails the reply in both forms, and is logged", async () => {
    await using proxy = scriptedProxy([START, say("Half"), failure("quota")]);
    expect(await failureOf(proxy.chat(HELLO))).toMatchObject({ status: 402 });
    await expect(proxy.client.chat.completions.stream(HELLO).finalContent()).rejects.toThrow("It broke. Mend it.");
    await until(() => proxy.logged.length === 2);
    for (const line of proxy.logged) expect(line).toEndWith("quota: It broke.");
  });

  test("that is final reads the same to OpenCode 1, but has none of the words that make it retry", async () => {
    const wording = "All 500 requests are used. Try again later.";
    await using proxy = scriptedProxy([{ type: "error", error: new CursorxError("quota", wording) }]);
    const { message } = await failureOf(proxy.chat(HELLO, { "user-agent": "opencode/1.19.5" }));
    expect(message).not.toMatch(/500|try again/i);
    expect(message.replaceAll("\u2060", "")).toBe(wording);
    expect((await failureOf(proxy.chat(HELLO))).message).toBe(wording);
  });

  test("is what a cancelled turn is, never a whole answer", async () => {
    await using proxy = scriptedProxy([START, say("Half"), { type: "done", stopReason: "cancelled" }]);
    expect(await failureOf(proxy.chat(HELLO))).toMatchObject({ code: "cancelled" });
  });
});

describe("a stream", () => {
  const aborted = (signal: AbortSignal) => new Promise((resolve) => signal.addEventListener("abort", resolve));

  test.each([
    ["before Cursor's first event", []],
    ["in the middle", [START, say("Half")]],
  ])("cancels the turn when the client leaves %s", async (_, opening) => {
    let released = false;
    await using proxy = scriptedProxy(async function* (signal) {
      try {
        yield* opening;
        await aborted(signal);
        yield { type: "done", stopReason: "cancelled" };
      } finally {
        released = true;
      }
    });
    const leave = new AbortController();
    const init = { method: "POST", body: JSON.stringify(STREAMED), signal: leave.signal };
    const response = proxy.send("/v1/chat/completions", init);
    response.catch(() => {});
    await until(() => proxy.requests.length > 0);
    if (opening.length > 0) await (await response).body!.getReader().read();
    leave.abort();
    await until(() => released && proxy.logged.length > 0);
    expect(proxy.logged[0]).toContain("cancelled");
  });

  test("holds Cursor back while the client does not read, and loses nothing", async () => {
    const [total, piece] = [4000, "x".repeat(16_384)];
    let made = 0;
    await using proxy = scriptedProxy(async function* () {
      yield START;
      for (; made < total; made++) yield say(piece);
      yield DONE;
    });
    const response = await proxy.chat(STREAMED);
    // Each round trip gives the proxy turns in which to run ahead, if it would.
    await until(async () => {
      const before = made;
      for (let trip = 0; trip < 20; trip++) await proxy.send("/health");
      return made === before;
    });
    expect(made).toBeLessThan(total / 2);
    expect((await response.text()).split(piece)).toHaveLength(total + 1);
  });
});
