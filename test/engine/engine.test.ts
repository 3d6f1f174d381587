import { expect, test } from "bun:test";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { textPart } from "../../src/core/content.ts";
import { CursorxError } from "../../src/core/errors.ts";
import { createCursor } from "../../src/cursor/cursor.ts";
import { CAPABILITIES } from "../../src/cursor/session.ts";
import { launchKey } from "../../src/engine/launch.ts";
import { ManagedSession } from "../../src/engine/managed-session.ts";
import { Host } from "../support/bridge-host.ts";
import { engineOn } from "../support/engine.ts";
import { rig } from "../support/rig.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { finish } from "../support/turns.ts";
import { until } from "../support/waiting.ts";

const launchIn = ({ workspace }, fields) => ({
  cwd: workspace,
  model: { id: "composer-2.5-fast" },
  policy: { fenced: [], approve: "all" },
  ...fields,
});

/** A session whose observer writes down all that it sees, and does `also`. */
function sessionOn(cli, also = {}) {
  const seen = [];
  const observer = {
    prompt: (start) => ({ end: (end) => seen.push({ ...start, ...end }) }),
    failed: (origin, error) => seen.push({ ...origin, error }),
  };
  const observers = [observer, { prompt() {}, ...also }];
  const engine = engineOn(cli, {}, { observers, limits: { retryMs: 1 } });
  const session = new ManagedSession(engine, { host: "test", conversation: "one" });
  const ask = async (text, options) => {
    await session.connect(launchIn(cli));
    return finish(session.prompt([textPart(text)], { purpose: "user", ...options }).leg);
  };
  return { engine, session, seen, ask, [Symbol.asyncDispose]: () => session.forget() };
}

test("an observer sees each try of a prompt, with how its session was found and how it went", async () => {
  await using cli = standIn({
    model: (turn) => (cli.turns.length === 1 ? turn.fail("Error: T: [resource_exhausted] Busy") : turn.shell("true")),
  });
  await using ours = sessionOn(cli);

  await ours.ask("Grüße", { retry: true });
  await cli.kill();
  await until(() => !ours.session.live);
  await ours.ask("Again");

  const facts = {
    host: "test",
    conversation: "one",
    cwd: cli.workspace,
    model: "composer-2.5-fast",
    ms: expect.any(Number),
  };
  expect(ours.seen).toMatchObject([
    {
      ...facts,
      purpose: "user",
      session: "new",
      why: "first",
      sentBytes: 7,
      outcome: "failed",
      error: { code: "rate_limited" },
    },
    {
      ...facts,
      purpose: "retry",
      session: "warm",
      outcome: "completed",
      toolCalls: 1,
      firstTokenMs: expect.any(Number),
    },
    { ...facts, purpose: "user", session: "loaded", why: "died", outcome: "completed" },
  ]);
});

test("an observer hears of a failure before any prompt", async () => {
  await using cli = standIn({ quirks: { signedOut: true } });
  await using ours = sessionOn(cli);

  expect(await ours.ask("Hi").catch((error) => error.code)).toBe("signed_out");
  expect(ours.seen).toMatchObject([{ conversation: "one", purpose: "user", error: { code: "signed_out" } }]);
  expect(ours.engine.running()).toEqual([]);
});

test.each([
  ["admit", 0],
  ["prompt", 1],
])("an observer that throws from %s refuses the prompt", async (method, processes) => {
  const refusal = new CursorxError("budget", "Enough.");
  await using cli = standIn();
  await using ours = sessionOn(cli, {
    [method]() {
      throw refusal;
    },
  });

  const error = await ours.ask("Hi").then(
    ({ end }) => end.error,
    (thrown) => thrown,
  );

  expect(error).toBe(refusal);
  expect([cli.turns.length, cli.living().length]).toEqual([0, processes]);
});

test("the launch key changes with all that a process cannot change, and with nothing else", async () => {
  await using cli = standIn();
  const elsewhere = join(cli.root, "elsewhere");
  mkdirSync(elsewhere);
  const engine = { cursor: createCursor(cli), env: cli.env };
  const keyOf = (launch, more) => launchKey(launchIn(cli, launch), { ...engine, ...more });
  const sealed = { policy: { fenced: CAPABILITIES } };
  const launches = [
    {},
    sealed,
    { cwd: elsewhere },
    { credentials: { apiKey: "k" } },
    { tools: [] },
    { ephemeral: true },
  ];
  const keys = await Promise.all([
    ...launches.map((launch) => keyOf(launch)),
    keyOf({}, { env: { ...cli.env, A: "1" } }),
  ]);

  expect(await keyOf({ model: { id: "auto" }, mode: "plan" })).toBe(keys[0]);
  expect(await keyOf({ ...sealed, cwd: elsewhere })).toBe(keys[1]);
  await Bun.write(join(cli.home, ".cursor/cli-config.json"), '{"permissions":{"deny":["Shell(*)"]}}');
  expect(new Set([...keys, await keyOf({})]).size).toBe(keys.length + 1);
});

test.each([
  ["starting", { hangsOn: "session/new" }],
  ["answering", {}],
])("a stop ends a request that is %s with a final error, and the next is served", async (state, quirks) => {
  await using proxy = await rig({ model: (turn) => turn.stall(), quirks });
  const host = new Host(proxy, { host: "pi", hostSession: "one" });
  const asking = host.ask("Go");
  await until(() => proxy.engine.running()[0]?.state === state && proxy.cli.living().length > 0);
  expect(proxy.engine.running()).toMatchObject([{ id: "one", host: "pi", cwd: proxy.cli.workspace, model: "auto" }]);

  expect([await proxy.engine.stop("other"), await proxy.engine.stop("one")]).toEqual([[], ["one"]]);

  expect((await asking).error).toMatchObject({ code: "stopped", retryable: false });
  expect([proxy.engine.running(), proxy.cli.living()]).toEqual([[], []]);
  [proxy.cli.quirks, proxy.cli.model] = [{}, (turn) => turn.say("Back.")];
  expect((await host.ask("Next")).text).toBe("Back.");
  await until(() => proxy.engine.running()[0].state === "idle");
});

test("a turn that is stopped while the host runs a tool does not go on with the result", async () => {
  await using proxy = await rig({
    model: (turn) => (turn.prompt.includes("Next") ? turn.say("Back.") : turn.mcp("read", {})),
  });
  const host = new Host(proxy);
  const answer = await host.ask("Go");
  expect(proxy.engine.running()).toMatchObject([{ state: "awaitingTools" }]);

  await proxy.engine.stop();

  expect((await host.report(answer)).error.code).toBe("stopped");
  expect((await host.ask("Next")).text).toBe("Back.");
});

test.each([
  ["one by one", 1, "ok", 0],
  ["two at a time", 2, "ok", 0],
  ["whose results go by prompt", 1, "x".repeat(40_000), 0],
  ["after a call of Cursor's own", 1, "ok", 1],
])("maxToolCalls halts a loop of calls %s, and the next message starts afresh", async (_name, width, content, own) => {
  await using proxy = await rig({
    settings: { maxToolCalls: 3 },
    async model(turn) {
      if (own) await turn.lints("a.ts");
      for (let step = 0; ; step++) {
        const results = await Promise.all(
          Array.from({ length: width }, (_, index) => turn.mcp("read", { step, index })),
        );
        if (results[0].text !== "ok") return;
      }
    },
  });
  const host = new Host(proxy);

  for (const text of ["Go", "Go on"]) {
    let [answer, calls] = [await host.ask(text), 0];
    for (; !answer.error; answer = await host.report(answer, content)) calls += answer.calls.length;

    expect(calls).toBe(3 - own);
    expect(answer.error).toMatchObject({
      code: "budget",
      retryable: false,
      message: expect.stringContaining("maxToolCalls"),
    });
  }
});

test("a command beyond maxToolCalls is refused, although it asks in the same breath as it is announced", async () => {
  await using proxy = await rig({
    settings: { maxToolCalls: 1 },
    async model(turn) {
      const { sessionId } = turn;
      const options = ["allow", "reject"].map((verb) => ({
        optionId: `${verb}-once`,
        kind: `${verb}_once`,
        name: verb,
      }));
      const messages = ["first", "second"].flatMap((id) => {
        const toolCall = {
          toolCallId: id,
          kind: "execute",
          title: "`true`",
          status: "pending",
          rawInput: { command: "true" },
        };
        return [
          { method: "session/update", params: { sessionId, update: { sessionUpdate: "tool_call", ...toolCall } } },
          { id, method: "session/request_permission", params: { sessionId, toolCall, options } },
        ];
      });
      await turn.raw(messages.map((message) => `${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`).join(""));
      await turn.stall();
    },
  });
  const allowed = (id) => proxy.cli.received.find(({ message }) => message.id === id)?.message.result.outcome;

  const { error } = await new Host(proxy, { tools: [], builtIns: { fenced: [], approve: "all" } }).ask("Go");

  expect(error.code).toBe("budget");
  expect([allowed("first"), await until(() => allowed("second"))].map(({ optionId }) => optionId)).toEqual([
    "allow-once",
    "reject-once",
  ]);
});

test("a stop also ends the requests that wait for a process", async () => {
  await using proxy = await rig({ model: (turn) => turn.stall(), settings: { maxAgents: 1 } });
  const asking = ["one", "two"].map((hostSession) => new Host(proxy, { hostSession }).ask("Go"));
  await until(
    () =>
      proxy.engine
        .running()
        .map(({ state }) => state)
        .sort()
        .join() === "answering,waiting",
  );
  await until(() => proxy.cli.turns[0]);

  expect((await proxy.engine.stop()).sort()).toEqual(["one", "two"]);

  expect((await Promise.all(asking)).map(({ error }) => error.code)).toEqual(["stopped", "stopped"]);
  expect([proxy.engine.running(), proxy.cli.turns.length]).toEqual([[], 1]);
});
