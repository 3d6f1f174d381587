/** Nothing that a known host sends ends its conversation, or vanishes in silence. */
import { describe, expect, test } from "bun:test";
import { RESPONSES } from "../../src/proxy/dialects/responses.ts";
import { DONE, failure, say, scriptedProxy, START } from "./scripted-proxy.ts";

const user = (content) => ({ role: "user", content });
const BLOB = "QUJD".repeat(100);

const HOSTS = {
  codex: { path: "/v1/responses", headers: { "user-agent": "codex_exec/1", "thread-id": "t" } },
  claude: { path: "/v1/messages", headers: { "x-claude-code-session-id": "s", "x-claude-code-request-class": "main" } },
  opencode: { path: "/v1/chat/completions", headers: { "user-agent": "opencode/2", "x-opencode-session-id": "s" } },
};

function send(proxy, host, entries, more = {}) {
  const history = [user("Hi"), ...entries];
  const body = { input: history, messages: history, thinking: { type: "adaptive", display: "omitted" }, ...more };
  return proxy.post(HOSTS[host].path, body, HOSTS[host].headers);
}
const answering = () => scriptedProxy([START, say("Yes"), DONE]);

test.each([
  ["codex", { type: "novel", id: "n_1", payload: { lines: ["#heron"] } }, true],
  ["codex", { type: "local_shell_call", call_id: "n_1", action: { command: ["ls", "#heron"] } }, true],
  ["codex", { type: "function_call_output", output: "#heron" }, true],
  ["codex", { role: "critic", content: "#heron" }, true],
  ["codex", "#heron", true],
  ["codex", user([{ type: "mention", id: "n_1", name: "#heron" }]), undefined],
  ["codex", { role: "developer", content: [{ type: "skill", body: "#heron" }] }, true],
  ["claude", { role: "tool", content: "#heron" }, true],
  ["claude", user([{ type: "novel", content: [{ type: "text", text: "#heron" }] }]), undefined],
  ["opencode", { role: "function", name: "f", content: "#heron" }, true],
  ["opencode", user([{ type: "input_text", text: "#heron" }]), undefined],
])("the text that %s sends in %j reaches the model", async (host, entry, note) => {
  await using proxy = answering();
  expect(await (await send(proxy, host, [entry])).text()).not.toContain("Left out");

  const [part] = proxy.requests[0].messages.at(-1).content;
  expect([part.text, part.note]).toEqual([expect.stringMatching(/^(?![^]*n_1)[^]*#heron$/), note]);
});

test.each([
  ["codex", "the item novel", [{ type: "novel", id: "n", count: 1 }], {}],
  ["codex", "the item image_generation_call", [{ type: "image_generation_call", result: BLOB }], {}],
  ["codex", "the item compaction", [{ type: "compaction", encrypted_content: "gAAAAABo" }], {}],
  ["codex", "the attachment input_file", [user([{ type: "input_file", filename: "a.pdf" }])], {}],
  ["codex", "the attachment input_image", [user([{ type: "input_image", image_url: "data:image/png;base64," }])], {}],
  ["codex", "the tool image_generation", [], { tools: [{ type: "image_generation" }] }],
  ["codex", "the option reasoning", [], { reasoning: { effort: "cosmic" } }],
  ["claude", "the attachment document", [user([{ type: "document", source: { type: "base64", data: BLOB } }])], {}],
  ["claude", "the tool advisor", [], { tools: [{ type: "advisor_20260301", name: "advisor" }, { name: "Bash" }] }],
  ["claude", "the option mcp_servers", [], { mcp_servers: [{}] }],
  ["opencode", "the attachment file", [user([{ type: "file", file: { filename: "a.pdf" } }])], {}],
  ["opencode", "the tool retrieval", [], { tools: [{ type: "retrieval" }] }],
])("%s is told once that %s is left out, where a library is refused", async (host, what, entries, more) => {
  await using proxy = answering();
  const notice = `Left out, since Cursor cannot take it: ${what}.`;

  expect(await (await send(proxy, host, entries, more)).text()).toContain(notice);
  expect(await (await send(proxy, host, [...entries, user("More")], more)).text()).not.toContain("Left out");
  expect(proxy.requests).toHaveLength(2);
  expect(proxy.logged[0]).toEndWith(notice);
  const history = [user("Hi"), ...entries];
  expect((await proxy.post(HOSTS[host].path, { input: history, messages: history, ...more })).status).toBe(400);
});

test("a notice does not cost a failure its status", async () => {
  await using proxy = scriptedProxy([failure("quota")]);
  expect((await send(proxy, "opencode", [], { stream: true, tools: [{}] })).status).toBe(402);
});

test("an option that stands for a history is never left out", async () => {
  await using proxy = answering();
  expect((await send(proxy, "claude", [], { thread: { id: "t" } })).status).toBe(400);
});

describe("a message to Codex's model from another than the user", () => {
  const goal = { type: "function_call_output", name: "goal", namespace: "goals", output: "#task" };
  const mail = { type: "agent_message", content: [{ type: "encrypted_content", encrypted_content: "#task" }] };
  const round = [
    { type: "function_call", call_id: "a", name: "wait", arguments: "{}" },
    { type: "function_call_output", call_id: "a", output: "Done" },
  ];

  test.each([goal, mail])("%j is a message, or after a result a note, which costs no prompt", async (item) => {
    await using proxy = answering();
    await send(proxy, "codex", [item, ...round, item, item]);

    const [message, note] = [{}, { note: true }].map((mark) => user([{ type: "text", text: "#task", ...mark }]));
    expect(proxy.requests[0].messages.filter(({ role }) => role === "user").slice(1)).toEqual([message, note, note]);
  });

  test("does not look through all the notes before it", () => {
    const input = [...round, ...Array(100_000).fill({ type: "agent_message", content: "#task" })];
    expect(RESPONSES.parse({ input }, { lenient: true }).messages).toHaveLength(100_002);
  });
});
