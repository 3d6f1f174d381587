import { expect, test } from "bun:test";
import { relative } from "node:path";
import { profilesFolder } from "../../../src/cursor/profile-folders.ts";
import { driven, finalCalls, say } from "../../support/driven.ts";
import { asRecording, oneWay } from "../../support/published-recordings.ts";
import { sandbox } from "../../support/sandbox.ts";
import { finish } from "../../support/turns.ts";

const update = (fields) => ({ method: "session/update", params: { sessionId: "s", update: fields } });

/** An agent with none of Cursor's extensions, and no more than the protocol requires. */
async function plainAgent(messages, { session = {}, methods = ["session/prompt"] } = {}) {
  const box = sandbox();
  const opening = [
    { id: 1, result: { protocolVersion: 1 } },
    { id: 2, result: { sessionId: "s", ...session } },
  ];
  const [replay, record] = [`${box.root}/in.jsonl`, `${box.root}/out.jsonl`];
  await Bun.write(replay, asRecording(oneWay([...opening, ...messages], ["initialize", "session/new", ...methods])));
  const run = driven({ replay, record });
  const dispose = () => run[Symbol.asyncDispose]().then(box[Symbol.dispose]);
  return { ...run, traffic: () => Bun.file(record).text(), [Symbol.asyncDispose]: dispose };
}

test("completes a turn with standard permissions, failures and plans", async () => {
  const options = [
    { optionId: "always", kind: "allow_always" },
    { optionId: "once", kind: "allow_once" },
  ];
  const content = [{ type: "content", content: { type: "text", text: "No such file" } }];
  await using run = await plainAgent([
    update({ sessionUpdate: "plan", entries: [{ content: "Look", priority: "high", status: "pending" }] }),
    update({ sessionUpdate: "tool_call", toolCallId: "t", title: "read", kind: "read" }),
    { id: "p", method: "session/request_permission", params: { toolCall: { toolCallId: "t" }, options } },
    update({ sessionUpdate: "tool_call_update", toolCallId: "t", title: null, status: "failed", content }),
    update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text: "Sorry" } }),
    { id: 3, result: { stopReason: "max_tokens" } },
  ]);
  const turn = await say(await run.open({ mode: "agent" }));
  expect(turn.all("todos")).toMatchObject([{ todos: [{ id: "1", content: "Look" }] }]);
  expect(finalCalls(turn)).toMatchObject([{ title: "read", status: "failed", output: "No such file" }]);
  expect(turn.events.slice(-3)).toMatchObject([{ text: "Sorry" }, { type: "notice" }, { stopReason: "max_tokens" }]);
  expect(await run.traffic()).toContain('"outcome":"selected","optionId":"once"');
});

test.each([
  [{ mcpServers: [{ name: "host", url: "http://127.0.0.1:0" }] }, "tools_unavailable"],
  [{ mode: "plan" }, "usage"],
])("%j, which it lacks, fails with %s", async (options, code) => {
  await using run = await plainAgent([]);
  await expect(run.open(options)).rejects.toMatchObject({ code });
});

test("a session that it cannot load is lost", async () => {
  await using run = await plainAgent([]);
  run.put(`${relative(run.cli.root, profilesFolder(run.cli.env))}/p/kept`, "");
  const resume = { backend: "acp", profile: "p", id: "s" };
  await expect(run.open({ resume })).rejects.toThrow("does not load sessions");
});

test("an image that it cannot take, a refusal and an unreadable reply are errors", async () => {
  const replies = [
    { id: 3, result: { stopReason: "refusal" } },
    { id: 4, result: {} },
  ];
  await using run = await plainAgent(replies, { methods: ["session/prompt", "session/prompt"] });
  const session = await run.open();
  const turns = [
    await finish(session.prompt([{ type: "image", mimeType: "image/png", data: "" }])),
    await say(session),
    await say(session),
  ];
  expect(turns.map(({ end }) => end.error.code)).toEqual(["usage", "refused", "protocol"]);
});
