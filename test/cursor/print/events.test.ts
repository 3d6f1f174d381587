import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { AnswerFilter } from "../../../src/cursor/print/listener.ts";
import { CAPABILITIES } from "../../../src/cursor/session.ts";
import { finalCalls } from "../../support/driven.ts";
import { assistant, delta, play, RESULT, toolCall } from "./streams.ts";

const RETRY = { type: "retry", subtype: "starting" };
const RECONNECTING = { type: "connection", subtype: "reconnecting" };

test.each([
  ["equal deltas", [delta("ha"), delta("ha"), assistant("haha")], "haha"],
  ["no deltas", [assistant("One.", { model_call_id: "m", timestamp_ms: 1 }), assistant("One.")], "One.One."],
  ["a flush that is ahead of its deltas", [delta("On"), assistant("One.")], "One."],
  ["a flush before a retry", [delta("a"), delta("b"), delta("ab"), RETRY, delta("c"), assistant("c")], "abc"],
  ["a flush before a reconnection", [delta("a"), delta("a"), RECONNECTING, RETRY, delta("c")], "ac"],
  ["a flush before a query", [delta("a"), delta("a"), { type: "interaction_query" }, delta("a")], "aa"],
  ["no text but the result's", [{ ...RESULT, result: "Only here" }], "Only here"],
])("text appears once after %s", async (_, lines, text) => {
  expect((await play([...lines, RESULT])).text).toBe(text);
});

test("a delta that was held back is not lost in a crash", async () => {
  const turn = await play([delta("ha"), delta("ha")], { exit: { code: 137, stderr: "" } });
  expect(turn).toMatchObject({ text: "haha", end: { error: { code: "crashed" } } });
});

test("any deltas, flushed in any of the CLI's ways, give the text once", async () => {
  const deltas = fc.array(fc.constantFrom("ha", "haha", "h", "a", "\n"), { minLength: 1, maxLength: 5 });
  const segment = fc.tuple(deltas, fc.constantFrom("tool", "retry", "interaction_query", "last"));
  const property = fc.property(fc.array(segment), fc.boolean(), (segments, streamed) => {
    const events = segments.flatMap(([pieces, end]) => {
      const whole = pieces.join("");
      const flush = {
        tool: [assistant(whole, { model_call_id: "m", timestamp_ms: 1 }), { type: "tool_call" }],
        last: [assistant(whole)],
      }[end];
      return [...(streamed ? pieces.map(delta) : []), ...(flush ?? [delta(whole), { type: end }])];
    });
    const filter = new AnswerFilter();
    expect(events.map((event) => filter.take(event)).join("")).toBe(segments.flatMap(([pieces]) => pieces).join(""));
  });
  await fc.assert(property, { seed: 7, numRuns: 2000 });
});

test.each([
  [
    "glob",
    { globPattern: "*.ts", targetDirectory: "/w" },
    { success: { totalFiles: 1 } },
    { kind: "glob", arguments: { pattern: "*.ts", path: "/w" }, output: "1 file" },
  ],
  [
    "read",
    { path: "/a" },
    { error: { errorMessage: "File not found" } },
    { status: "failed", output: "File not found" },
  ],
  ["read", { path: "/a" }, { readPermissionDenied: {} }, { status: "rejected", arguments: { path: "/a" } }],
  [
    "shell",
    { command: "a\n\x1b[2Jb" },
    { rejected: {} },
    { status: "rejected", title: expect.stringMatching(/^`a \P{Cc}*b`$/u) },
  ],
  [
    "shell",
    { command: "a" },
    { failure: { exitCode: 2, stderr: "No" } },
    { status: "failed", exitCode: 2, output: "No" },
  ],
  [
    "edit",
    { path: "/a" },
    { success: { diffString: "--- a\n+++ b\n@@ -1 +1 @@\n-x\n+y" } },
    { diff: { path: "/a", oldText: "x\n", newText: "y\n", partial: true } },
  ],
  ["edit", { path: "/a" }, { success: { afterFullFileContent: "y" } }, { diff: { partial: true } }],
  ["delete", { path: "/a" }, { success: { prevContent: "x" } }, { diff: { path: "/a", oldText: "x", deleted: true } }],
  ["read", { path: "/a" }, { success: { contentBlobId: "b" } }, { output: expect.stringContaining("Cursor kept") }],
  ["grep", { path: "/w" }, { success: { workspaceResults: { "/w": { files: { files: ["a"] } } } } }, { hits: 1 }],
  [
    "mcp",
    { providerIdentifier: "s", toolName: "t", args: { a: 1 } },
    { success: { content: [{ text: { text: "Bad" } }], isError: true } },
    { mcp: { server: "s", tool: "t" }, arguments: { a: 1 }, status: "failed", output: "Bad" },
  ],
  ["getMcpTools", { server: "s", toolName: "t" }, { success: {} }, { kind: "other", status: "completed" }],
  ["teleport", { to: "Mars" }, { success: {} }, { kind: "other", title: "teleport", arguments: { to: "Mars" } }],
  ["teleport", {}, { vanished: {} }, { status: "failed" }],
])("a %s call with %j that ends in %j", async (name, args, result, call) => {
  expect(finalCalls(await play([...toolCall(name, args, result), RESULT]))).toMatchObject([call]);
});

test("the look-up of a host tool parts the text, and is shown only in a turn without another call", async () => {
  const lookUp = [delta("a"), assistant("a"), ...toolCall("getMcpTools", {}, { success: {} }), delta("b")];
  const policy = { fenced: CAPABILITIES, trustedServer: "host" };
  const alone = await play([...lookUp, RESULT], { policy });
  expect([alone.text, finalCalls(alone)]).toMatchObject(["a\n\nb", [{ kind: "other", status: "completed" }]]);
  const followed = await play([...lookUp, ...toolCall("mcp", {}, { success: {} }), RESULT], { policy });
  expect(finalCalls(followed)).toMatchObject([{ kind: "mcp" }]);
});

test.each(["shell", "read", "edit", "delete", "webFetch", "webSearch"])(
  "the barest success of a fenced %s trips the fence, and its error does not",
  async (name) => {
    const endAfter = async (result) =>
      (await play([...toolCall(name, {}, result), RESULT], { policy: { fenced: CAPABILITIES } })).end;
    expect(await endAfter({ success: {} })).toMatchObject({ error: { code: "fence_breached" } });
    expect(await endAfter({ error: { error: "Blocked" } })).toMatchObject({ type: "done" });
  },
);

test.each([
  ["signed_out", "Error: Authentication required. Please run 'agent login' first."],
  ["signed_out", "⚠ Warning: The provided API key is invalid."],
  ["signed_out", "Error: Your macOS login keychain is locked."],
  ["model_unavailable", "Cannot use this model: x. Available models: auto"],
  ["quota", "ActionRequiredError: Named models unavailable Free plans can only use Auto."],
  ["quota", "ActionRequiredError: Weekly usage limit reached."],
  ["rate_limited", "RetriableError: [resource_exhausted] Error"],
  ["network", "✗ Failed to reach the Cursor API."],
  ["network", "RetriableError: Connection stalled"],
  ["network", "Error: connect ETIMEDOUT 192.0.2.1:443"],
  ["network", "Error: getaddrinfo EAI_AGAIN api2.cursor.sh"],
  ["model_unavailable", "ActionRequiredError: Max Mode Required"],
  ["refused", "ActionRequiredError: Words that nobody has seen"],
  ["refused", "Error: Your team administrator has disabled headless Cursor CLI usage."],
  ["failed", "RetriableError: [invalid_argument] Error"],
  ["settings", "Error: Sandbox mode is enabled but not available on this system."],
  ["crashed", "Segmentation fault"],
])("an exit is %s after %j", async (code, stderr) => {
  expect((await play([], { exit: { code: 1, stderr } })).events).toMatchObject([{ error: { code } }]);
});

test.each([
  ["crashed", "no result", [delta("Half")]],
  ["quota", "a result that is an error", [{ ...RESULT, is_error: true, result: "You've hit your usage limit" }]],
  ["failed", "a result that is no success", [{ ...RESULT, subtype: "error" }]],
  ["protocol", "a chat id that is a path", [{ ...RESULT, session_id: "../x" }]],
])("a clean exit is %s after %s", async (code, _, lines) => {
  const { text, end } = await play(lines);
  expect([text.includes("limit"), end]).toMatchObject([false, { error: { code } }]);
});

test("noise around a good result changes nothing", async () => {
  const lines = ["Loading…", "[]", { type: "novelty" }, delta("Hi"), RESULT, delta("late"), "{"];
  const turn = await play(lines, { exit: { code: 1, stderr: "Error: Authentication required" } });
  expect(turn).toMatchObject({ text: "Hi", end: { type: "done", stopReason: "end_turn" } });
});

test("events with any value in any field still make a well-formed turn", async () => {
  const success = { content: [{ text: { text: "t" } }], workspaceResults: { w: { content: { matches: [{}] } } } };
  const todos = [{ id: "1", content: "c", status: "TODO_STATUS_PENDING" }];
  const usage = { inputTokens: 1, outputTokens: "2", cacheReadTokens: 3, cacheWriteTokens: 4 };
  const query = (name, args) => ({ type: "interaction_query", query: { [name]: { args } } });
  const samples = [
    ...[delta("a"), assistant("a"), { type: "thinking", text: "t" }, { type: "system", subtype: "init", model: "M" }],
    ...["shell", "edit", "grep", "mcp", "updateTodos", "constructor"].flatMap((name) =>
      toolCall(name, { command: "c", path: "p", todos, serverIdentifier: "s", args: {} }, { success }),
    ),
    ...[
      query("createPlanRequestQuery", { plan: "p", todos }),
      query("askQuestionInteractionQuery", { questions: [{}] }),
    ],
  ];
  const damaged = (value) => {
    const junk = { weight: 1, arbitrary: fc.jsonValue({ maxDepth: 1 }) };
    const whole = Array.isArray(value)
      ? fc.tuple(...value.map(damaged))
      : typeof value === "object"
        ? fc.record(Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, damaged(inner)])))
        : fc.constant(value);
    return fc.oneof({ weight: 9, arbitrary: whole }, junk);
  };
  const lines = fc.array(fc.oneof(...samples.map(damaged)), { maxLength: 30, size: "max" });

  const property = fc.asyncProperty(lines, damaged({ ...RESULT, usage }), async (events, result) => {
    const turn = await play([...events, result].map((event) => JSON.stringify(event)));
    expect([...turn.all("done"), ...turn.all("error")]).toEqual([turn.end]);
    for (const { error } of turn.all("error")) expect(error.message).toMatch(/^(The )?Cursor/);
    for (const { text } of [...turn.all("text"), ...turn.all("thinking")]) expect(text).toBeString();
    for (const { call } of turn.all("tool")) {
      expect([call.title, call.arguments]).toEqual([expect.stringMatching(/^\P{Cc}+$/u), expect.any(Object)]);
      expect(call.output ?? "").toBeString();
    }
    for (const count of turn.all("usage").flatMap((event) => Object.values(event.usage.spend))) {
      expect(Number.isSafeInteger(count) && count >= 0).toBe(true);
    }
  });
  await fc.assert(property, { seed: 8, numRuns: 300 });
});

test("an edit whose file is only in its result is named", async () => {
  const turn = await play([...toolCall("edit", {}, { success: { path: "/a.ts", afterFullFileContent: "x" } }), RESULT]);
  expect(finalCalls(turn)).toMatchObject([{ title: "Edit `/a.ts`", arguments: { path: "/a.ts" } }]);
});
