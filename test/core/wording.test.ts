import { expect, test } from "bun:test";
import { callHeading, callOutcome, planText } from "../../src/core/wording.ts";

const call = (kind, fields) => ({ id: "1", kind, title: "Its title", arguments: {}, status: "completed", ...fields });
const diff = (path, oldText) => ({ path, oldText, newText: "new" });

test.each([
  ["Shell npm test", call("shell", { arguments: { command: "npm test", path: "/project/sub" } })],
  ["Read src/a.ts", call("read", { arguments: { path: "/project/src/a.ts" } })],
  ["Read /projectshop/a.ts", call("read", { arguments: { path: "/projectshop/a.ts" } })],
  ["Edit a", call("edit", { diff: diff("/project/a", "old") })],
  ["Edit a, b", call("edit", { arguments: { path: "a" }, diff: diff("/project/a", "old"), moreDiffs: [diff("b")] })],
  ["Write a", call("edit", { diff: diff("/project/a") })],
  ["Grep x in src", call("grep", { arguments: { pattern: "x", path: "/project/src" } })],
  ["Grep x", call("grep", { arguments: { pattern: "x", path: "/project" } })],
  ['MCP notes: find {"q":1}', call("mcp", { mcp: { server: "notes", tool: "find" }, arguments: { q: 1 } })],
  ["Its title", call("edit")],
  ["Its title", call("mcp", { arguments: { path: "/project/a" } })],
  ["Its title", call("other", { arguments: { path: "/project/a" } })],
])("a call is headed %j", (heading, given) => {
  expect(callHeading(given, "/project")).toBe(heading);
});

test.each([
  ["", {}],
  ["exit 0", { exitCode: 0 }],
  ["failed", { status: "failed" }],
  ["interrupted", { status: "failed", interrupted: true }],
  ["not allowed", { status: "rejected" }],
  ["not allowed: Not on Fridays", { status: "rejected", reason: "Not on Fridays" }],
])("a call's outcome reads %j", (outcome, fields) => {
  expect(callOutcome(call("shell", fields))).toBe(outcome);
});

test("a plan reads as Markdown, with its todos", () => {
  const todos = [{ id: "1", content: "Look", status: "in_progress" }];
  expect(planText({ name: "Fix", overview: "", text: "Soon.\n", todos })).toBe("**Plan: Fix**\n\nSoon.\n\n- [>] Look");
});
