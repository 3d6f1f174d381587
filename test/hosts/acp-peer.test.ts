/** Our ACP client against an agent that nobody here wrote: real `opencode acp`, on a local mock model. */
import { expect, test } from "bun:test";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { CursorAgent } from "../../src/index.ts";
import { openCode } from "../support/opencode-host.ts";
import { hostCommand } from "../support/pinned-hosts.ts";
import { sandbox } from "../support/sandbox.ts";

/** Reads the file when asked to, then reports it. Otherwise it says how many prompts it has been shown. */
function reply({ messages, tools = [] }, file) {
  const last = messages.at(-1);
  const read = tools.find((tool) => tool.function.name === "read")?.function;
  if (last.role === "tool") return { content: `It says ${/heron-\d+/.exec(JSON.stringify(last.content))}.` };
  if (!read || !JSON.stringify(last.content).includes("Read")) {
    return { content: `Prompt ${messages.filter(({ role }) => role === "user").length}.` };
  }
  const input = JSON.stringify({ [read.parameters.required[0]]: file });
  return { tool_calls: [{ index: 0, id: "call_1", type: "function", function: { name: "read", arguments: input } }] };
}

function mockModel(file) {
  const event = (choice) => `data: ${JSON.stringify({ id: "1", choices: [{ index: 0, ...choice }] })}\n\n`;
  return Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    async fetch(request) {
      const delta = reply(await request.json(), file);
      const end = event({ delta: {}, finish_reason: delta.tool_calls ? "tool_calls" : "stop" });
      const headers = { "content-type": "text/event-stream" };
      return new Response(`${event({ delta })}${end}data: [DONE]\n\n`, { headers });
    },
  });
}

test.each([1, 2])("OpenCode %i completes a turn with a tool call, and a second that builds on it", async (major) => {
  using box = sandbox();
  const file = join(box.workspace, "note.txt");
  writeFileSync(file, "heron-42\n");
  await using model = mockModel(file);
  const mock = { npm: "@ai-sdk/openai-compatible", options: { baseURL: `${model.url}v1` }, models: { plain: {} } };
  const config = { model: "mock/plain", enabled_providers: ["mock"], provider: { mock } };
  await using host = await openCode(major, box, { config, install: false });

  // Cursor's flags mean nothing to another agent.
  const hooks = { wrapCommand: () => [...hostCommand(`opencode-${major}`), "acp"] };
  await using agent = new CursorAgent({ cwd: box.workspace, env: host.env, hooks });
  const session = agent.session("peer");

  expect(await session.prompt("Read the note.")).toMatchObject({
    text: "It says heron-42.",
    stopReason: "end_turn",
    model: { id: "mock/plain" },
    completedToolRounds: [{ name: "read", status: "completed" }],
  });
  expect((await session.prompt("And now?")).text).toBe("Prompt 2.");
});
