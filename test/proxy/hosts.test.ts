/** What the proxy knows of each host. */
import { describe, expect, test } from "bun:test";
import { DONE, failure, failureOf, HELLO, say, scriptedProxy, START } from "./scripted-proxy.ts";

const user = (content) => ({ role: "user", content });
const parts = (...texts) => texts.map((text) => ({ type: "text", text }));
const notesIn = ({ messages }) => messages.flatMap(({ content = [] }) => content.map(({ note }) => note ?? false));
const SHARING = { settings: { model: "auto", tools: "cursor" } };

describe("an unknown client", () => {
  const tools = ["Read", "Bash", "list", "patch", "constructor"].map((name) => ({
    type: "function",
    function: { name },
  }));

  test("has its tools' roles guessed from their names, in any case", async () => {
    await using proxy = scriptedProxy();
    await proxy.chat({ ...HELLO, tools });
    expect(proxy.requests[0].tools.map(({ role }) => role)).toEqual(["read", "shell", "ls", "patch", undefined]);
  });

  test("keeps a `list` or a `patch` under `tools: cursor`, where OpenCode 2 gives up its own `patch`", async () => {
    await using proxy = scriptedProxy(undefined, SHARING);
    for (const agent of ["curl", "opencode/latest/2.2.5/cli"])
      await proxy.chat({ ...HELLO, tools }, { "user-agent": agent });
    expect(proxy.requests.map(({ host, tools }) => [host, ...tools.map(({ name }) => name)].join())).toEqual([
      "proxy,list,patch,constructor",
      "opencode,list,constructor",
    ]);
  });

  test("gets none of Cursor's own tools along with a tool_choice", async () => {
    await using proxy = scriptedProxy(undefined, SHARING);
    await proxy.chat({ ...HELLO, tools, tool_choice: "none" });
    expect(proxy.requests[0].builtIns).toBeUndefined();
  });

  test("has a reminder taken for a note only where none of the user's words are beside it", async () => {
    await using proxy = scriptedProxy();
    const reminder = "<system-reminder>Plan</system-reminder>";
    await proxy.chat({
      messages: [user(parts(`${reminder}\n`, `${reminder} Hi`, `Hi ${reminder}`, `${reminder}Hi${reminder}`))],
    });
    expect(notesIn(proxy.requests[0])).toEqual([true, false, false, false]);
  });
});

test("OpenCode 2's request to go on is its note, and not the user's message", async () => {
  await using proxy = scriptedProxy();
  const messages = [user("Hi"), user("The previous response was interrupted. Continue from where you left off.")];
  await proxy.chat({ messages }, { "user-agent": "opencode/latest/2.2.5/cli" });
  expect(notesIn(proxy.requests[0])).toEqual([false, true]);
});

test("OpenCode marks a subagent by its parent", async () => {
  await using proxy = scriptedProxy();
  for (const parent of [{}, { "x-opencode-parent-session-id": "ses_1" }])
    await proxy.chat(HELLO, { "user-agent": "opencode/1.19.5", ...parent });
  expect(proxy.requests.map(({ subagent }) => subagent)).toEqual([false, true]);
});

describe("Codex", () => {
  const codex = (metadata) => ({
    "thread-id": "child",
    "session-id": "parent",
    "x-codex-turn-metadata": JSON.stringify(metadata ?? {}),
  });

  test("names its conversation, its directory and its notes", async () => {
    await using proxy = scriptedProxy(undefined, { cwd: "/" });
    const context = `<environment_context>\n  <cwd>${import.meta.dir}</cwd>\n</environment_context>`;
    const input = [
      user(parts("# AGENTS.md instructions for /\n<INSTRUCTIONS>x</INSTRUCTIONS>", context)),
      user("Hi"),
      { type: "novel" },
    ];
    await proxy.post("/v1/responses", { input, tools: [{ type: "image_generation" }] }, codex());

    expect(proxy.requests).toMatchObject([{ host: "codex", kind: "turn", hostSession: "child", cwd: import.meta.dir }]);
    expect(notesIn(proxy.requests[0])).toEqual([true, true, false]);
  });

  test.each([
    [{}, { subagent: false, purpose: undefined }],
    [{ "x-openai-subagent": "collab_spawn" }, { subagent: true, purpose: undefined }],
    [{ "x-openai-subagent": "guardian" }, { subagent: false, purpose: "review" }],
    [{ "x-openai-subagent": "review" }, { subagent: false, purpose: "review" }],
  ])("with %j asks as %j", async (headers, marks) => {
    await using proxy = scriptedProxy();
    await proxy.post("/v1/responses", { input: "Hi" }, { ...codex(), ...headers });
    expect(proxy.requests).toMatchObject([marks]);
  });

  test("has its saved effort outranked by one in the model's id", async () => {
    await using proxy = scriptedProxy();
    for (const model of ["gpt-5.5-high", "gpt-5.5"])
      await proxy.post("/v1/responses", { model, input: "Hi", reasoning: { effort: "low" } }, codex());
    expect(proxy.requests.map(({ model }) => model.effort)).toEqual([undefined, "low"]);
  });

  test.each([
    ["User prompt:\nFix the build today", "Fix the…"],
    [
      'Recent messages:\n<conversation>\n<message role="user">a &lt; b &amp;&amp; c</message>\n</conversation>',
      "a < b && c",
    ],
  ])("gets a title for %j that fits its schema, for nothing", async (subject, title) => {
    await using proxy = scriptedProxy();
    const format = { type: "json_schema", schema: { properties: { title: { maxLength: 12 } } } };
    const body = { input: `Generate a title.\n\n${subject}`, text: { format } };
    const { output } = await (await proxy.post("/v1/responses", body, codex({ thread_source: "thread_title" }))).json();
    expect([output[0].content[0].text, proxy.requests]).toEqual([JSON.stringify({ title }), []]);
  });

  test.each([
    ["budget", false, "invalid_prompt"],
    ["stopped", false, "invalid_prompt"],
    ["context_overflow", false, "context_length_exceeded"],
    ["rate_limited", true, "rate_limit_exceeded"],
    ["network", true, "server_error"],
  ])("hears of %s inside a stream", async (ours, retryable, code) => {
    await using proxy = scriptedProxy([failure(ours, retryable)]);
    const events = (await (await proxy.post("/v1/responses", { input: "Hi", stream: true }, codex())).text()).split(
      "data: ",
    );
    expect(JSON.parse(events.at(-2))).toMatchObject({ type: "response.failed", response: { error: { code } } });
  });
});

describe("Claude Code", () => {
  const claude = (hint) => ({ "x-claude-code-session-id": "s", ...(hint && { "x-claude-code-request-class": hint }) });
  const tools = [{ name: "Bash" }, { name: "DeferredToolPlaceholder" }];

  test("names its conversation and directory, and loses what is meant for Anthropic's server", async () => {
    await using proxy = scriptedProxy(undefined, { cwd: "/" });
    const pdf = { type: "document", source: { type: "base64" } };
    const messages = [
      user([pdf]),
      { role: "system", content: `# Environment\n - Primary working directory: ${import.meta.dir}\n` },
    ];
    const system = parts("x-anthropic-billing-header: cc_version=1;", "Be brief.");
    const body = { model: "gpt-5.5-low", output_config: { effort: "high" }, system, messages, tools };
    await proxy.post("/v1/messages?beta=true", body, { ...claude(), "x-claude-code-agent-id": "a" });

    expect(proxy.requests).toMatchObject([
      {
        host: "claude",
        hostSession: "s/a",
        cwd: import.meta.dir,
        instructions: "Be brief.",
        model: { effort: undefined },
        tools: [{ role: "shell" }],
      },
    ]);
    expect(proxy.requests[0].messages[0].content[0].text).toContain("left out");
  });

  test.each([
    ["Hi", undefined, ["turn"]],
    ["CRITICAL: Respond with TEXT ONLY", "main", ["turn"]],
    ["CRITICAL: Respond with TEXT ONLY", undefined, ["summary"]],
    ["Sum up", "compaction", ["summary"]],
    ["<system-reminder>This is a side question</system-reminder>", undefined, ["aside"]],
    ["Read this page", "auxiliary", ["aside"]],
    ["[SUGGESTION MODE: Guess]", "auxiliary", []],
  ])("%j with the hint %p reaches the bridge as %j", async (words, hint, kinds) => {
    await using proxy = scriptedProxy([START, say("Yes"), DONE]);
    expect((await proxy.post("/v1/messages", { messages: [user(words)], tools }, claude(hint))).status).toBe(200);
    expect(proxy.requests.map(({ kind }) => kind)).toEqual(kinds);
  });

  test("has its probe of a model answered from the list", async () => {
    await using proxy = scriptedProxy();
    const probe = (model) => proxy.post("/v1/messages", { ...HELLO, model, max_tokens: 1 }, claude("auxiliary"));
    expect((await probe("composer-2.5")).status).toBe(200);
    expect((await failureOf(probe("composer-9"))).message).toContain("no model");
    expect(proxy.requests).toEqual([]);
  });

  test.each([
    ["failed", 402],
    ["model_unavailable", 402],
    ["stopped", 403],
    ["context_overflow", 400],
  ])("hears of %s as a %d, after which it does not ask again", async (code, status) => {
    await using proxy = scriptedProxy([failure(code)]);
    expect((await proxy.post("/v1/messages", HELLO, claude("main"))).status).toBe(status);
  });
});

test.each([
  ["You are a title generator.", "Hi", []],
  ["You are a context summarization agent.", "Hi", ["summary"]],
  ["You are an agent.", "You MUST summarize the conversation above", ["summary"]],
])("OpenCode without the plugin has a side request known by %j and %j", async (system, words, kinds) => {
  await using proxy = scriptedProxy();
  await proxy.chat(
    { messages: [{ role: "system", content: system }, user(words)] },
    { "user-agent": "opencode/1.19.5" },
  );
  expect(proxy.requests.map(({ kind }) => kind)).toEqual(kinds);
});
