import { expect, test } from "bun:test";
import { Bridge } from "../../src/bridge/bridge.ts";
import { textPart } from "../../src/core/content.ts";
import { user } from "../support/bridge-host.ts";
import { engineOn } from "../support/engine.ts";
import { knowledgeOf, labelsIn } from "../support/rig.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { finish } from "../support/turns.ts";

/** A bridge whose host lets Cursor run its own tools, and has a user to ask. */
function bridgeOn(cli) {
  const bridge = new Bridge(engineOn(cli, { maxAgents: 1 }));
  const respond = (messages, signal) =>
    bridge.respond(
      {
        kind: "turn",
        cwd: cli.workspace,
        hostSession: "one",
        model: { id: "auto" },
        instructions: "",
        messages,
        tools: [{ name: "deploy", description: "", parameters: {}, role: "task" }],
        builtIns: { fenced: [], approve: "ask" },
      },
      signal,
    );
  return { bridge, respond, [Symbol.asyncDispose]: () => bridge.close() };
}

test("a recap names the built-in calls that ran, but none that was refused or still awaited permission", async () => {
  await using cli = standIn({
    async model(turn) {
      if (turn.prompt.includes("Next")) return;
      for (const label of ["#allowed", "#refused", "#unanswered"]) await turn.shell(`true '${label}'`);
    },
  });
  await using host = bridgeOn(cli);
  const abort = new AbortController();

  await finish(host.respond([user("Go")], abort.signal), ({ type, request, answer }) => {
    if (type !== "permission") return;
    if (request.title.includes("#unanswered")) abort.abort();
    else answer(request.title.includes("#allowed"));
  });
  await finish(host.respond([user("Go"), user("Next")]));

  expect(labelsIn(cli.turns[1].prompt)).toEqual(["#allowed"]);
});

test("an edit that Cursor makes while the host runs a tool is shown, even when the result goes by prompt", async () => {
  const [hostIsBusy, edited] = [Promise.withResolvers(), Promise.withResolvers()];
  await using cli = standIn({
    async model(turn) {
      if (turn.prompt.includes("Steering")) return turn.say("Done.");
      await Promise.all([
        turn.mcp("deploy"),
        hostIsBusy.promise.then(() => turn.write("a.txt", "x")).then(edited.resolve),
      ]);
    },
  });
  await using host = bridgeOn(cli);
  const [{ call }] = (await finish(host.respond([user("Go")]))).all("host_call");
  hostIsBusy.resolve();
  await edited.promise;

  const round = [
    { role: "assistant", text: "", calls: [call] },
    { role: "tool", callId: call.id, content: [] },
  ];
  const reply = await finish(host.respond([user("Go"), ...round, user("Steering")]));

  expect(reply.events[0].type).toBe("start");
  expect(reply.all("tool").at(-1).call).toMatchObject({ status: "completed", diff: { newText: "x" } });
  expect(reply.text).toBe("Done.");
});

test("a host that gives up its open calls has Cursor's turn cancelled", async () => {
  await using cli = standIn({ model: (turn) => turn.mcp("deploy").then(() => turn.stall()) });
  await using host = bridgeOn(cli);
  await finish(host.respond([user("Go")]));
  const { signal } = cli.turns[0];

  host.bridge.abandon("one");

  await new Promise((resolve) => signal.addEventListener("abort", resolve));
  expect(cli.received.at(-1).message.method).toBe("session/cancel");
});

test("a prompt that is sent again after the host gave up its calls gets a new answer", async () => {
  await using cli = standIn({ model: (turn) => turn.mcp("deploy") });
  await using host = bridgeOn(cli);
  const callOf = async () => (await finish(host.respond([user("Go")]))).all("host_call")[0].call;
  const first = await callOf();

  host.bridge.abandon("one");

  expect((await callOf()).id).not.toBe(first.id);
});

test.each([
  ["killed", (cli) => cli.kill()],
  ["evicted", (_cli, host) => finish(host.respond([user("Bystander")]))],
])("a first turn that is %s while it awaits the host still knows which commands it ran", async (_fate, mishap) => {
  await using cli = standIn({
    async model(turn) {
      if (turn.prompt.includes("#result") || turn.prompt.includes("Bystander")) return;
      await turn.grep("#sought");
      await turn.shell("true '#committed'");
      await turn.mcp("deploy");
    },
  });
  await using host = bridgeOn(cli);
  const [{ call }] = (await finish(host.respond([user("Go")]), ({ answer }) => answer?.(true))).all("host_call");
  await mishap(cli, host);

  const result = { role: "tool", callId: call.id, content: [textPart("#result")] };
  await finish(host.respond([user("Go"), { role: "assistant", text: "", calls: [call] }, result]));

  expect(labelsIn(cli.turns.at(-1).prompt)).toEqual(["#result", "#committed"]);
});

test("a reply that carries on the last one is recapped if Cursor is then killed", async () => {
  const lines = ["#first", "#second"];
  await using cli = standIn({
    async model(turn) {
      await turn.say(lines.shift() ?? "Done.");
      if (cli.turns.length === 2) await turn.mcp("deploy");
    },
  });
  await using host = bridgeOn(cli);
  await finish(host.respond([user("Go")]));
  const history = [user("Go"), { role: "assistant", text: "#first", calls: [] }];
  const [{ call }] = (await finish(host.respond(history))).all("host_call");
  await cli.kill();

  const result = { role: "tool", callId: call.id, content: [textPart("#result")] };
  await finish(host.respond([...history, { role: "assistant", text: "#second", calls: [call] }, result]));

  expect(labelsIn(knowledgeOf(cli.turns[2]))).toEqual(["#first", "#second", "#result"]);
});
