import { describe, expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { RELEASED } from "../../src/cursor/prompts.ts";
import { rig } from "../support/rig.ts";
import { CAPTURES } from "../support/shared-material.ts";

async function captured(major, number) {
  const folder = join(CAPTURES, "opencode");
  const name = readdirSync(folder).find((file) => file.startsWith(`${major}-${String(number).padStart(2, "0")}`));
  return Bun.file(join(folder, name)).json();
}

/**
 * Sends the captured requests in order, with the requests between them that were not captured. The
 * stand-in's model gives each reply that the next capture shows, and our call ids replace the captured ones.
 */
async function replay(captures) {
  let next;
  await using proxy = await rig({
    limits: { batchMs: 10_000 },
    async model(turn) {
      for (;;) {
        const { content, reasoning_content: reasoning, tool_calls: calls } = next;
        if (reasoning) await turn.think(reasoning);
        if (content) await turn.say(content);
        if (!calls) return;
        const results = await Promise.all(
          calls.map((call) => turn.mcp(call.function.name, JSON.parse(call.function.arguments))),
        );
        if (results[0].text === RELEASED) return;
      }
    },
  });
  const ids = new Map();
  const withOurIds = (messages) =>
    JSON.parse(JSON.stringify(messages), (key, value) => (key.endsWith("id") && ids.get(value)) || value);
  const send = async ({ headers, body }, length, reply) => {
    next = reply;
    const [system, ...messages] = withOurIds(body.messages.slice(0, length));
    const session = { "x-opencode-session-id": headers["x-opencode-session-id"] };
    const model = body.model === "auto" ? "auto" : "composer-2.5";
    const { calls } = await proxy
      .chat({ model, instructions: system.content, messages, tools: body.tools, headers: session })
      .send();
    expect(calls).toHaveLength(reply.tool_calls?.length ?? 0);
    // Parallel calls arrive in any order.
    for (const { id, function: wanted } of reply.tool_calls ?? []) {
      ids.set(id, calls.find((call) => Bun.deepEquals(call.arguments, JSON.parse(wanted.arguments))).id);
    }
  };

  for (const [index, capture] of captures.entries()) {
    const { length } = capture.body.messages;
    const later = captures[index + 1]?.body.messages ?? [];
    // OpenCode 1 shows an earlier reply with its reasoning folded in after a model switch.
    const folded = /^(final thought)(.*)$/s.exec(later[length]?.content ?? "");
    const reply = folded ? { reasoning_content: folded[1], content: folded[2] } : later[length];
    await send(capture, length, reply ?? { content: "The end." });
    for (let at = length + 1; at < later.length; at++) {
      if (later[at].role === "assistant") await send(captures[index + 1], at, later[at]);
    }
  }
  return { sessions: proxy.sessions(), prompts: proxy.cli.turns.map(({ prompt }) => prompt) };
}

describe.skipIf(!CAPTURES)("captured OpenCode requests", () => {
  const sequence = (major, numbers) => Promise.all(numbers.map((number) => captured(major, number)));

  test.each(["v1", "v2"])(
    "%s keeps one session through reminders, images, new instructions and a model switch",
    async (major) => {
      const { sessions, prompts } = await replay(await sequence(major, [2, 3, 4, 5, 6, 7, 8, 9, 10, 11]));

      expect(sessions).toBe(1);
      expect(prompts.filter((prompt) => prompt.includes("DO:tool"))).toHaveLength(1);
      expect(prompts.at(-1)).toContain("<system-reminder>");
    },
  );

  test.each([
    ["v1", 13],
    ["v1", 16],
    ["v2", 14],
    ["v2", 18],
    ["v2", 19],
  ])("%s-%d answers its calls in the session that made them", async (major, number) => {
    const capture = await captured(major, number);
    const opening = { ...capture, body: { ...capture.body, messages: capture.body.messages.slice(0, 2) } };
    // The host rewrites a call that it cannot run, so the model is given the rewritten name to call.
    if (number === 16) capture.body.tools.push({ type: "function", function: { name: "invalid" } });

    expect((await replay([opening, capture])).sessions).toBe(1);
  });
});
