import { expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { ENGINE_LIMITS } from "../../src/engine/limits.ts";
import { Pool } from "../../src/engine/pool.ts";
import { foldersOf } from "../../src/core/folders.ts";
import { tool } from "../support/openai-host.ts";
import { knowledgeOf, labelsIn, rig } from "../support/rig.ts";
import { until } from "../support/waiting.ts";
import { Host } from "../support/bridge-host.ts";

const echo = (turn) => turn.say(labelsIn(knowledgeOf(turn)).join(" ").replaceAll("#", ""));

function openedSessions({ cli }) {
  return cli.received.filter(({ message }) => message.method === "session/new").map(({ pid }) => pid);
}

test("twenty conversations finish within maxAgents processes, although parents wait on subagents", async () => {
  let most = 0;
  await using proxy = await rig({
    settings: { maxAgents: 3 },
    limits: { awaitingMs: 50, spareDelayMs: 0 },
    async model(turn) {
      most = Math.max(most, proxy.cli.living().length);
      const [label, result] = labelsIn(knowledgeOf(turn));
      if (label.startsWith("#parent") && !result) await turn.mcp("task", { prompt: label.slice(7) });
      await turn.say(labelsIn(knowledgeOf(turn)).join().replaceAll("#", ""));
    },
  });
  const chat = () => proxy.chat({ tools: [tool("task", "prompt")] });
  const parent = async (_, index) => {
    const own = chat();
    const { calls } = await own.ask(`#parent${index}`);
    const child = await chat().ask(`#child${calls[0].arguments.prompt}`);
    return (await own.report(calls, () => `#${child.text}`)).text;
  };

  const answers = await Promise.all(Array.from({ length: 10 }, parent));

  expect(answers).toEqual(Array.from({ length: 10 }, (_, index) => `parent${index},child${index}`));
  expect(most).toBe(3);
}, 90_000);

test("an evicted conversation returns to its session, and its replay stays muted", async () => {
  await using proxy = await rig({ model: echo, settings: { maxAgents: 1 } });
  const [one, two] = [proxy.chat(), proxy.chat()];
  await one.ask("#a");
  await two.ask("#b");

  expect((await one.ask("#c")).text).toBe("a c");
  expect(proxy.cli.turns[2]).toMatchObject({ prompt: "#c", sessionId: proxy.cli.turns[0].sessionId });
});

test("a finished conversation is evicted before one that awaits its host", async () => {
  await using proxy = await rig({
    settings: { maxAgents: 2 },
    limits: { awaitingMs: 0 },
    model: (turn) => (turn.prompt.includes("#call") ? turn.mcp("read", {}).then(() => echo(turn)) : echo(turn)),
  });
  const waiting = proxy.chat();
  const { calls } = await waiting.ask("#call");
  await proxy.chat().ask("#finished");
  await proxy.chat().ask("#newcomer");

  expect((await waiting.report(calls, () => "#result")).text).toBe("call result");
  expect(proxy.cli.turns).toHaveLength(3);
});

test("a new conversation takes the spare, with its own tools, and another spare follows", async () => {
  await using proxy = await rig({ model: echo, limits: { spareDelayMs: 0 } });
  await proxy.chat().ask("#first");
  const spare = await until(() => openedSessions(proxy)[1]);

  await proxy.chat({ tools: [tool("deploy")], model: "composer-2.5" }).ask("#second");

  expect(proxy.cli.turns[1]).toMatchObject({ pid: spare, tools: [{ name: "deploy" }], model: { id: "composer-2.5" } });
  await until(() => openedSessions(proxy).length === 3);
});

test("a build that lists tools as its session opens gets the right ones, cold or from the spare", async () => {
  await using proxy = await rig({ model: echo, quirks: { listsToolsEarly: true }, limits: { spareDelayMs: 0 } });
  await proxy.chat({ tools: [tool("read")] }).ask("#cold");
  const spare = await until(() => openedSessions(proxy)[1]);
  await proxy.chat({ tools: [tool("read")] }).ask("#same-tools");
  await until(() => openedSessions(proxy)[2]);
  await proxy.chat({ tools: [tool("deploy")] }).ask("#other-tools");

  expect(proxy.cli.turns.map(({ tools }) => tools.map(({ name }) => name))).toEqual([["read"], ["read"], ["deploy"]]);
  expect(proxy.cli.turns[1].pid).toBe(spare);
});

test("the spare makes way before any conversation", async () => {
  await using proxy = await rig({ model: echo, settings: { maxAgents: 2 }, limits: { spareDelayMs: 0 } });
  await proxy.chat().ask("#first");
  await until(() => openedSessions(proxy)[1]);

  await proxy.chat({ tools: [] }).ask("#fenced-differently");

  expect(proxy.cli.living().sort()).toEqual(proxy.cli.turns.map(({ pid }) => pid).sort());
});

test("a spare that died is replaced by a cold start", async () => {
  await using proxy = await rig({ model: echo, limits: { spareDelayMs: 0 } });
  await proxy.chat().ask("#first");
  await proxy.cli.kill(await until(() => openedSessions(proxy)[1]));

  expect((await proxy.chat().ask("#second")).text).toBe("second");
});

test("idle processes end, and their conversations go on later", async () => {
  await using proxy = await rig({ model: echo, settings: { idleMinutes: 0.001 }, limits: { spareDelayMs: 0 } });
  const chat = proxy.chat();
  await chat.ask("#a");
  await until(() => proxy.cli.living().length === 0);

  expect((await chat.ask("#b")).text).toBe("a b");
  expect(proxy.sessions()).toBe(1);
});

test("a full queue refuses at once, and a client that hangs up leaves it", async () => {
  const finish = Promise.withResolvers();
  await using proxy = await rig({
    settings: { maxAgents: 1 },
    limits: { queueLength: 1 },
    model: (turn) => finish.promise.then(() => echo(turn)),
  });
  const running = proxy.chat().ask("#running");
  await until(() => proxy.cli.turns.length);
  const abort = new AbortController();
  const queued = ["#x", "#y"].map((text) =>
    proxy
      .chat()
      .ask(text, { signal: abort.signal })
      .catch((error) => error),
  );

  expect(await Promise.race(queued)).toMatchObject({ status: 503, code: "busy" });
  abort.abort();
  await Promise.all(queued);
  finish.resolve();
  await running;

  expect((await proxy.chat().ask("#later")).text).toBe("later");
  expect(proxy.cli.turns).toHaveLength(2);
});

test("a client that hangs up in the queue keeps its evicted session", async () => {
  const finish = Promise.withResolvers();
  await using proxy = await rig({ model: echo, settings: { maxAgents: 1 } });
  const chat = proxy.chat();
  await chat.ask("#a");
  proxy.cli.model = (turn) => finish.promise.then(() => echo(turn));
  const running = proxy.chat().ask("#running");
  await until(() => proxy.cli.turns[1]);
  const { state } = foldersOf(proxy.cli.env);
  const indexed = () => readdirSync(join(state, "conversations")).filter((name) => name.endsWith(".json")).length;

  const abort = new AbortController();
  const queued = chat.ask("#b", { signal: abort.signal }).catch(() => {});
  await until(() => indexed() === 0);
  abort.abort();
  await queued;
  await until(() => indexed() === 1 || readdirSync(join(state, "profiles")).length === 1);
  finish.resolve();
  await running;

  expect((await chat.send()).text).toBe("a b");
  expect(proxy.cli.turns[2]).toMatchObject({ prompt: "#b", sessionId: proxy.cli.turns[0].sessionId });
});

test("only the newest sessions are kept on disk", async () => {
  await using proxy = await rig({ model: echo, settings: { maxAgents: 1 }, limits: { indexSize: 2 } });
  const chats = Array.from({ length: 4 }, () => proxy.chat());
  for (const [index, chat] of chats.entries()) await chat.ask(`#chat${index}`);
  await proxy.restart();

  const { state } = foldersOf(proxy.cli.env);
  expect(readdirSync(join(state, "conversations"))).toHaveLength(2);
  expect(readdirSync(join(state, "profiles"))).toHaveLength(2);
  await chats[3].ask("#more");
  expect(proxy.cli.turns.at(-1).prompt).toBe("#more");
});

test("a warmed spare sends no prompt, serves any directory, and is not started twice", async () => {
  await using proxy = await rig({ model: echo });
  const setup = { host: "pi", cwd: proxy.cli.home, model: { id: "auto" } };
  proxy.bridge.warm(setup);
  const spare = await until(() => openedSessions(proxy)[0]);
  proxy.bridge.warm(setup);
  expect([proxy.engine.running().map(({ state }) => state), proxy.prompts]).toEqual([["spare"], []]);

  await new Host(proxy, { hostSession: "one" }).ask("#first");

  expect([proxy.cli.turns[0].pid, openedSessions(proxy).length]).toEqual([spare, 1]);
  expect(proxy.prompts).toMatchObject([{ session: "spare", conversation: "one", cwd: proxy.cli.workspace }]);
});

test("an unused spare ends, and a later message starts no other", async () => {
  await using proxy = await rig({ model: echo, limits: { spareDelayMs: 0, spareMs: 200 } });
  const chat = proxy.chat();
  await chat.ask("#first");
  await until(() => proxy.engine.running().length === 2);
  await until(() => proxy.engine.running().length === 1);

  await chat.ask("#second");

  expect(proxy.engine.running()).toHaveLength(1);
});

test("a deny rule that is added while the spare waits holds in the next chat", async () => {
  await using proxy = await rig({ model: async (turn) => turn.say(String((await turn.shell("true")).ok)) });
  const host = new Host(proxy, { tools: [], builtIns: { fenced: [], approve: "all" } });
  proxy.bridge.warm(host.chat);
  await until(() => openedSessions(proxy)[0]);
  await Bun.write(join(proxy.cli.home, ".cursor/cli-config.json"), '{"permissions":{"deny":["Shell(*)"]}}');

  expect((await host.ask("Go")).text).toBe("false");
});

test("a request is told that it waits, and gets the place of a chat that is abandoned at once", async () => {
  await using proxy = await rig({
    settings: { maxAgents: 1 },
    limits: { awaitingMs: 3_600_000, urgentAwaitingMs: 3_600_000 },
    model: (turn) => (turn.prompt.includes("#call") ? turn.mcp("read", {}) : echo(turn)),
  });
  await new Host(proxy, { hostSession: "one" }).ask("#call");
  const waiting = Promise.withResolvers();
  const asking = new Host(proxy).ask("#next", { onWait: waiting.resolve });
  expect(await waiting.promise).toContain("maxAgents");

  proxy.bridge.abandon("one");

  expect((await asking).text).toBe("next");
});

test("an abandoned chat keeps its process, as an idle one", async () => {
  await using proxy = await rig({ model: (turn) => turn.mcp("read", {}) });
  await new Host(proxy, { hostSession: "one" }).ask("Go");

  proxy.bridge.abandon("one");

  await until(() => proxy.engine.running()[0].state === "idle");
  expect(proxy.engine.running()).toMatchObject([{ id: "one", pid: proxy.cli.turns[0].pid }]);
});

test("a new message takes the place of a chat that awaits its host, and returning results do not", async () => {
  await using proxy = await rig({
    settings: { maxAgents: 1 },
    limits: { awaitingMs: 3_600_000, urgentAwaitingMs: 0 },
    model: async (turn) => (turn.prompt.includes("#call") && (await turn.mcp("read", {})), echo(turn)),
  });
  const [one, two] = [new Host(proxy), new Host(proxy)];
  const [first, second] = [await one.ask("#call #one"), await two.ask("#call #two")];
  const returning = one.report(first, "#a");
  await until(() => proxy.engine.running().some(({ state }) => state === "waiting"));

  expect((await two.report(second, "#b")).text).toBe("call two b");
  expect((await returning).text).toBe("call one a");
  expect(proxy.prompts.map(({ why }) => why)).toEqual(["first", "first", "evicted"]);
});

test("a seat goes to the request that it was evicted for, and no second one is evicted", async () => {
  const pool = new Pool({ ...ENGINE_LIMITS, size: 2, idleMs: 3_600_000, awaitingMs: 3_600_000, urgentAwaitingMs: 0 });
  const [seats, abort, evicted] = [[pool.vacancy(), pool.vacancy()], new AbortController(), []];
  for (const seat of seats) seat.offer("awaiting host", () => evicted.push(seat));
  const waits = [false, true].map((urgent) => pool.acquire({ signal: abort.signal, urgent }).then(() => urgent));

  (await until(() => evicted[0])).leave();

  expect([await Promise.race(waits), evicted.length]).toEqual([true, 1]);
  abort.abort();
  seats[1].leave();
});
