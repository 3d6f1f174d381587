/** Our client against an agent that is built on the official SDK, in this process. */
import { agent, ndJsonStream } from "@agentclientprotocol/sdk";
import { expect, test } from "bun:test";
import { readLines } from "../../../src/wire/lines.ts";
import { driven, finalCalls, say } from "../../support/driven.ts";

const text = (words) => ({ sessionUpdate: "agent_message_chunk", content: { type: "text", text: words } });
const thought = (words) => ({ ...text(words), sessionUpdate: "agent_thought_chunk" });
const call = (fields) => ({ sessionUpdate: "tool_call", toolCallId: "t", title: "Edit File", kind: "edit", ...fields });
const diff = (path, oldText, newText) => ({ type: "diff", path, oldText, newText });
const select = (id, currentValue, options, more = {}) => ({
  type: "select",
  id,
  name: id,
  currentValue,
  options,
  ...more,
});
const values = (...names) => names.map((name) => ({ value: name, name }));
const MODEL = select("model", "one", values("one"), { category: "model" });
const TEARDOWN = text("\n\nError: RetriableError: WritableIterable is closed");

function sdkAgent({
  updates = [],
  early = [],
  late = [],
  answer,
  stopReason = "end_turn",
  configOptions = [MODEL],
  limits,
}) {
  const tell = async (client, list) => {
    for (const update of list) await client.notify("session/update", { sessionId: "s", update });
  };
  const cancel = new AbortController();
  const spawn = async () => {
    const [toAgent, fromAgent] = [new TransformStream(), new TransformStream()];
    const input = toAgent.writable.getWriter();
    const { promise: exited, resolve: exit } = Promise.withResolvers();
    agent({ name: "test" })
      .onRequest("initialize", () => ({ protocolVersion: 1, agentCapabilities: { loadSession: true } }))
      .onRequest("session/new", ({ client }) => tell(client, early).then(() => ({ sessionId: "s", configOptions })))
      .onRequest("session/load", ({ client }) => {
        setTimeout(() => void tell(client, late), 5);
        return { configOptions };
      })
      .onRequest("session/set_config_option", ({ params }) => {
        configOptions.find(({ id }) => id === params.configId).currentValue = params.value;
        return { configOptions };
      })
      .onRequest("session/prompt", async ({ client }) => {
        await tell(client, updates);
        await answer?.((...more) => tell(client, more), cancel.signal);
        return { stopReason };
      })
      .onNotification("session/cancel", () => cancel.abort())
      .connect(ndJsonStream(fromAgent.writable, toAgent.readable));
    const stop = () => (exit({ code: 0, stderr: "" }), exited);
    return {
      lines: readLines(fromAgent.readable),
      exited,
      stop,
      write: (line) => void input.write(Buffer.from(`${line}\n`)),
    };
  };
  return driven({ tap: () => spawn, limits });
}

async function turnOf(script, options = {}) {
  await using run = sdkAgent(script);
  return await say(await run.open(options));
}

test.each([
  ["end_turn", { stopReason: "end_turn" }],
  ["max_tokens", { stopReason: "max_tokens" }],
  ["max_turn_requests", { stopReason: "max_tokens" }],
  ["cancelled", { stopReason: "cancelled" }],
  ["refusal", { error: { code: "refused" } }],
])("the stop reason %s ends the turn as %j", async (stopReason, end) => {
  expect(await turnOf({ updates: [text("Half")], stopReason })).toMatchObject({ text: "Half", end });
});

test.each([
  [select("fast", "true", [{ group: "g", name: "Tiers", options: values("false", "true") }]), "false"],
  [select("speed", "fast", values("slow", "standard", "fast")), "standard"],
  [
    select("tier", "b", [
      { value: "a", name: "Standard" },
      { value: "b", name: "Fast" },
    ]),
    "a",
  ],
  [select("speed", "ultrafast", values("ultrafast", "base")), "base"],
  [select("speed", "high", values("high", "normal")), "normal"],
  [select("fast", "1", values("1", "0")), "0"],
  [select("fast-mode", "on", values("off", "on"), { category: "model" }), "off"],
  [{ type: "boolean", id: "turbo", name: "Turbo", currentValue: true }, false],
  [{ type: "boolean", id: "quick", name: "Fast mode", currentValue: true }, false],
])("the tier in %j is standard unless Fast is asked for", async (speed, standard) => {
  const fast = speed.currentValue;
  const model = select("model", "one", [{ group: "g", name: "All", options: values("one", "two") }]);
  await using run = sdkAgent({ configOptions: [speed, model] });
  const session = await run.open({ model: { id: "two" } });
  expect([session.model.id, model.currentValue, speed.currentValue]).toEqual(["two", "two", standard]);
  await session.setModel({ id: "two-fast" });
  expect([session.model.id, speed.currentValue]).toEqual(["two-fast", fast]);
});

test("the last usage_update is the turn's", async () => {
  const usage = (used) => ({ sessionUpdate: "usage_update", used, size: 1000 });
  const turn = await turnOf({ updates: [usage(1), text("Hi"), usage(20)] });
  expect(turn.all("usage")).toEqual([{ type: "usage", usage: { window: { usedTokens: 20, sizeTokens: 1000 } } }]);
});

test("commands are kept, even when they are announced ahead of the session", async () => {
  const availableCommands = [
    { name: "review", description: "Reviews" },
    { name: "\x1b[2J", description: "" },
  ];
  await using run = sdkAgent({ early: [{ sessionUpdate: "available_commands_update", availableCommands }] });
  expect((await run.open()).commands).toEqual([{ name: "review", description: "Reviews" }]);
});

test.each([
  [{ type: "image", mimeType: "image/png", data: "AAAA" }, "[Image: image/png]"],
  [{ type: "resource_link", name: "a.md", uri: "file:///a.md" }, "[Link: a.md, file:///a.md]"],
  [{ type: "resource", resource: { uri: "file:///a.md", text: "Words" } }, "[Resource: file:///a.md]\nWords"],
])("%j in an answer is named", async (content, named) => {
  expect((await turnOf({ updates: [{ sessionUpdate: "agent_message_chunk", content }] })).text.trim()).toBe(named);
});

test.each([
  [
    { content: [diff("/a", "1", "2"), diff("/b", null, "3")] },
    { title: "Edit `/a`, `/b`", diff: { path: "/a", oldText: "1" }, moreDiffs: [{ path: "/b", newText: "3" }] },
  ],
  [{ locations: [{ path: "/a" }] }, { title: "Edit `/a`", arguments: { path: "/a" }, status: "failed" }],
  [{ content: [diff("/a", "-- a//a\nx", "++ b//a\ny")] }, { diff: { oldText: "x", newText: "y", partial: true } }],
  [{ content: [diff("/a\rb", "-- /dev/null", "++ b//a\rb\ny")] }, { diff: { newText: "y" } }],
  [{ kind: "delete", content: [diff("/a", "old", "")] }, { diff: { oldText: "old", deleted: true } }],
])("a finished call with %j is shown as %j", async (fields, shown) => {
  expect(finalCalls(await turnOf({ updates: [call({ status: "completed", ...fields })] }))).toMatchObject([shown]);
});

test("a drop during an edit closes the call, and names the file", async () => {
  const turn = await turnOf({ updates: [call({ rawInput: { path: "/a.ts" } }), text("Done."), TEARDOWN] });
  expect(turn.events.slice(-3)).toMatchObject([
    { call: { status: "failed", interrupted: true } },
    { type: "notice", text: expect.stringContaining("/a.ts, which may be half written") },
    { error: { code: "network", retryable: false, hint: expect.stringContaining("/a.ts") } },
  ]);
});

test("one of Cursor's errors as the last thought fails the turn, and as an earlier one is a thought", async () => {
  const error = thought("\n\nError: T: [unavailable] PING timed out");
  const last = await turnOf({ updates: [text("Half"), error] });
  expect(last).toMatchObject({ text: "Half", thinking: "", end: { error: { code: "network" } } });
  const earlier = await turnOf({ updates: [error, text("Whole")] });
  expect(earlier).toMatchObject({ thinking: error.content.text, end: { stopReason: "end_turn" } });
});

test("white space before a failure is not shown, so the prompt can be sent again", async () => {
  const turn = await turnOf({ updates: [text("\n"), text(" "), TEARDOWN] });
  expect(turn.events).toMatchObject([{ error: { code: "network", retryable: true } }]);
});

test("a watch that keeps reporting its progress still ends with the answer", async () => {
  const watch = call({ kind: "other", title: "Watching: the server", status: "in_progress" });
  const answer = async (tell, cancelled) => {
    while (!cancelled.aborted) await tell({ ...watch, sessionUpdate: "tool_call_update" }).then(() => Bun.sleep(1));
  };
  const turn = await turnOf({ updates: [text("It runs."), watch], answer, limits: { watchMs: 100 } });
  expect(turn).toMatchObject({ text: "It runs.", end: { stopReason: "end_turn" } });
});

test("text that is replayed after the session has loaded is no part of the next answer", async () => {
  const answer = (tell) => Bun.sleep(10).then(() => tell(text("New.")));
  await using run = sdkAgent({ late: [thought("Old"), text("Old.")], answer });
  const first = await run.open();
  await say(first);
  await first.close();
  expect(await say(await run.open({ resume: first.ref }))).toMatchObject({ text: "New.", thinking: "" });
});

test("a fenced edit that stays open never ran, and nobody is alarmed", async () => {
  const turn = await turnOf({ updates: [call({}), TEARDOWN] }, { policy: { fenced: ["write"] } });
  expect([finalCalls(turn)[0].status, turn.all("notice")]).toEqual(["rejected", []]);
});

test.each([
  { kind: "execute", title: "`make`" },
  {
    kind: "other",
    title: "make",
    status: "completed",
    rawInput: { _toolName: "task" },
    rawOutput: { isBackground: true },
  },
])("%j, which the turn does not wait for, is named", async (fields) => {
  const turn = await turnOf({ updates: [call(fields), text("Started.")] });
  expect(turn.events.slice(-2)).toMatchObject([{ text: expect.stringMatching(/stopped.*make/) }, { type: "done" }]);
});
