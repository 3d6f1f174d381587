import { describe, expect, test } from "bun:test";
import { join } from "node:path";
import { toHostSetup } from "../../src/pi/chat-request.ts";
import { readContext } from "../../src/pi/context.ts";
import { CARD_TOOL } from "../../src/pi/protocol.ts";
import { piTool } from "../support/pi-shim-client.ts";
import { CAPTURES } from "../support/shared-material.ts";

const text = (words: string) => ({ type: "text", text: words });
const call = (id: string, name: string) => ({ type: "toolCall", id, name, arguments: {} });
const result = (toolCallId: string, toolName: string) => ({ role: "toolResult", toolCallId, toolName, content: "out" });

test("system messages fold into one prompt and one list of tools", () => {
  const { instructions, tools, messages } = readContext({
    messages: [
      { role: "system", content: "", sections: { a: "A", b: "B", c: "C" }, toolsAdded: [piTool("x"), piTool("y")] },
      { role: "user", content: "hi" },
      { role: "system", content: "Also this.", sections: { a: "A2", b: null }, toolsRemoved: [{ name: "x" }] },
    ],
  });
  expect(instructions).toBe("Also this.\n\nA2\n\nC");
  expect(tools).toEqual([piTool("y")]);
  expect(messages).toEqual([{ role: "user", content: [text("hi")] }]);
});

test("cards and plans are mere activity in the history, and the card tool is not offered", () => {
  const conversation = readContext({
    tools: [piTool("mine"), piTool(CARD_TOOL)],
    messages: [
      {
        role: "assistant",
        content: [
          { type: "thinking", thinking: "hm" },
          text("One"),
          { ...call("c1", CARD_TOOL), arguments: { tool: "Shell", subject: "make" } },
        ],
      },
      { ...result("c1", CARD_TOOL), isError: true },
      { role: "assistant", content: [{ ...text("A plan"), cursorPlan: true }, text("Two"), call("c2", "mine")] },
      result("c2", "mine"),
    ],
  });
  expect(conversation).toMatchObject({ cards: true, tools: [piTool("mine")] });
  expect(conversation.messages).toMatchObject([
    { role: "assistant", text: "One", calls: [], activity: ["Shell make (did not succeed)"] },
    { role: "assistant", text: "Two", calls: [{ id: "c2", name: "mine" }], activity: ["A plan"] },
    { role: "tool", callId: "c2", content: [text("out")] },
  ]);
});

test("calls that never got a card are activity too, and an extension's message is a note", () => {
  const card = { ...call("c", CARD_TOOL), arguments: { tool: "Shell", subject: "make" } };
  const { messages } = readContext({
    messages: [
      { role: "assistant", content: [card], cursorActivity: ["Edit a"] },
      { ...result("c", CARD_TOOL), content: "Meanwhile: Write b\nStopped.", isError: true },
      { role: "user", content: "Be brief.", note: true },
    ],
  });
  expect(messages).toMatchObject([
    { activity: ["Edit a", "Shell make (did not succeed)", "Write b"] },
    { role: "user", content: [{ text: "Be brief.", note: true }] },
  ]);
});

test.each(["aborted", "error"])("a message that ended as %s keeps its text but not its calls", (stopReason) => {
  const { messages } = readContext({
    messages: [{ role: "assistant", stopReason, content: [text("Hal"), call("c", "x")] }],
  });
  expect(messages).toMatchObject([{ text: "Hal", calls: [], cutShort: true }]);
});

test("a block that another provider invented is passed over", () => {
  const { messages } = readContext({ messages: [{ role: "assistant", content: [{ type: "novel" }, text("Hi")] }] });
  expect(messages).toMatchObject([{ text: "Hi" }]);
});

test("a fault is named by its field, without its value", () => {
  const read = () => readContext({ messages: [{ role: "user", content: [{ type: "text", text: ["secret"] }] }] });
  expect(read).toThrow("context.messages.0.content.0.text is missing or invalid");
  expect(read).not.toThrow("secret");
});

describe.skipIf(!CAPTURES)("what real Pi sent", () => {
  test.each(["0.53.0", "0.73.1", "1.10.0"])("%s", async (version) => {
    const { context } = (await Bun.file(join(CAPTURES!, "pi", `pi-${version}.json`)).json()) as { context: unknown };
    const { instructions, tools, messages } = readContext(context);
    expect(instructions).toStartWith("<elided>");
    expect(tools[0]).toMatchObject({ name: "read", parameters: { required: ["path"] } });
    expect(messages).toMatchObject([
      { role: "user", content: [text("What is in this picture?"), { type: "image", mimeType: "image/png" }] },
      { role: "assistant", text: "ok done", calls: [] },
      { role: "user" },
      { role: "assistant", calls: [{ name: "read", arguments: { path: "i.png" } }, { name: "bash" }] },
      { role: "tool", content: [{ type: "text" }, { type: "image" }], isError: false },
      { role: "tool" },
    ]);
  });
});

test("an extension's subagent tool has the role that lets its caller make way", () => {
  const { tools } = toHostSetup({ cwd: "/w", model: "auto" }, ["subagent", "Agent", "notes"].map(piTool), {});
  expect(tools.map(({ role }) => role)).toEqual(["task", "task", undefined]);
});
