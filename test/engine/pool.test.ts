import { expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { Bridge } from "../../src/bridge/bridge.ts";
import { ENGINE_LIMITS } from "../../src/engine/limits.ts";
import { Pool } from "../../src/engine/pool.ts";
import { foldersOf } from "../../src/core/folders.ts";
import { agentOn } from "../agent/fixtures.ts";
import { engineOn } from "../support/engine.ts";
import { tool } from "../support/openai-host.ts";
import { knowledgeOf, labelsIn, rig } from "../support/rig.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { catchTimers } from "../support/timers.ts";
import { until } from "../support/waiting.ts";
import { Host, hostTool, user } from "../support/bridge-host.ts";

const echo = (turn) => turn.say(labelsIn(knowledgeOf(turn)).join(" ").replaceAll("#", ""));

function openedSessions({ cli }) {
  return cli.received.filter(({ message }) => message.method === "session/new").map(({ pid }) => pid);
}

const TASK = hostTool("task", "task");

test.each([1, 3])(
  "parents and their subagents finish within maxAgents %d",
  async (maxAgents) => {
    let most = 0;
    await using proxy = await rig({
      settings: { maxAgents },
      limits: { spareDelayMs: 0 },
      async model(turn) {
        most = Math.max(most, proxy.cli.living().length);
        const [label, result] = labelsIn(knowledgeOf(turn));
        if (label.startsWith("#parent") && !result) await turn.mcp("task", { prompt: label.slice(7) });
        await turn.say(labelsIn(knowledgeOf(turn)).join().replaceAll("#", ""));
      },
    });
    const parent = async (_, index) => {
      const own = new Host(proxy, { tools: [TASK] });
      const asked = await own.ask(`#parent${index}`);
      const child = await new Host(proxy, { subagent: true }).ask(`#child${asked.calls[0].arguments.prompt}`);
      return (await own.report(asked, `#${child.text}`)).text;
    };

    const answers = await Promise.all(Array.from({ length: 5 }, parent));

    expect(answers).toEqual(Array.from({ length: 5 }, (_, index) => `parent${index},child${index}`));
    expect(most).toBe(maxAgents);
  },
  90_000,
);

test("chats beyond the cap wait their turn, so that each costs one prompt and one start", async () => {
  await using proxy = await rig({
    settings: { maxAgents: 2 },
    limits: { spareDelayMs: 0 },
    async model(turn) {
      for (const round of [1, 2, 3]) await turn.mcp("read", { round });
      await turn.say("Done.");
    },
  });
  const crowded = until(() => proxy.engine.running().filter(({ state }) => state === "awaitingTools").length === 2);

  await Promise.all(
    ["#a", "#b", "#c", "#d"].map(async (text) => {
      const host = new Host(proxy);
      for (let answer = await host.ask(text); answer.calls.length > 0; answer = await host.report(answer))
        await crowded;
    }),
  );

  expect([proxy.prompts.length, openedSessions(proxy).length]).toEqual([4, 4]);
});

test("a chat that awaits a tool makes way once its call is released", async () => {
  await using proxy = await rig({
    settings: { maxAgents: 1 },
    limits: { parkMs: 1 },
    model: (turn) => (turn.prompt.includes("#call") ? turn.mcp("read", {}) : echo(turn)),
  });
  await new Host(proxy).ask("#call");

  expect((await new Host(proxy).ask("#next")).text).toBe("next");
});

test("the user's message waits for no place while subagents are busy", async () => {
  await using proxy = await rig({
    settings: { maxAgents: 3 },
    model: (turn) => (turn.prompt.includes("#mine") ? echo(turn) : turn.stall()),
  });
  for (const text of ["#a", "#b", "#c"]) void new Host(proxy, { subagent: true }).ask(text);
  await until(() => proxy.cli.turns.length === 2);
  const waits = [];

  const { text } = await new Host(proxy).ask("#mine", { onWait: (notice) => waits.push(notice) });

  expect([text, waits, proxy.prompts.map(({ purpose }) => purpose)]).toEqual([
    "mine",
    [],
    ["subagent", "subagent", "user"],
  ]);
});

test.each([
  ["a search of its own", { kind: "aside", purpose: "search", hostSession: "one", subagent: true }],
  ["the review of its command", { purpose: "review", hostSession: "reviewer" }],
])("a chat makes way for %s, which its call waits for", async (_name, fields) => {
  await using proxy = await rig({
    settings: { maxAgents: 1 },
    limits: { parkMs: 3_600_000 },
    model: (turn) => (turn.prompt.includes("#call") ? turn.mcp("read", {}) : echo(turn)),
  });
  await new Host(proxy, { hostSession: "one" }).ask("#call");

  expect((await new Host(proxy, fields).ask("#nested")).text).toBe("nested");
});

test("a mistyped model leaves the spare for the next chat", async () => {
  await using proxy = await rig({ model: echo });
  const host = new Host(proxy);
  proxy.bridge.warm(host.chat);
  const spare = await until(() => openedSessions(proxy)[0]);

  expect((await host.send({ model: { id: "gpt-55" }, messages: [user("#a")] })).error.code).toBe("model_unavailable");
  await host.ask("#a");

  expect([proxy.cli.turns[0].pid, openedSessions(proxy).length]).toEqual([spare, 1]);
});

test("a live chat stays warm however many one-message requests another proxy serves", async () => {
  await using proxy = await rig({ model: echo, limits: { indexSize: 2 } });
  const other = {
    cli: proxy.cli,
    bridge: new Bridge(engineOn(proxy.cli, { maxAgents: 1 }, { limits: { indexSize: 2 } })),
  };
  const host = new Host(proxy);
  await host.ask("#first");

  for (const text of ["#a", "#b", "#c"]) await new Host(other).ask(text);
  await other.bridge.close();
  await host.ask("#next");

  expect(proxy.prompts[1].session).toBe("warm");
});

test("one-message requests push no stored chat out of the index", async () => {
  await using proxy = await rig({ model: echo, settings: { maxAgents: 1 }, limits: { indexSize: 2 } });
  const host = new Host(proxy);
  for (const text of ["#first", "#second"]) await host.ask(text);

  for (const text of ["#a", "#b", "#c"]) await new Host(proxy).ask(text);
  await host.ask("#next");

  expect(proxy.prompts.at(-1).session).toBe("loaded");
});

test("the library keeps to maxAgents, also when a tool prompts the agent", async () => {
  let most = 0;
  await using cli = standIn({
    async model(turn) {
      most = Math.max(most, cli.living().length);
      if (labelsIn(knowledgeOf(turn)).join() === "#outer") await turn.mcp("consult", {});
      await echo(turn);
    },
  });
  const run = async () => `#${(await agent.prompt("#inner")).text}`;
  await using agent = agentOn(cli, {
    maxAgents: 1,
    tools: [{ name: "consult", description: "", schema: { type: "object" }, run }],
  });

  const answers = await Promise.all(["#outer", "#other"].map((text) => agent.session(text).prompt(text)));

  expect([answers.map(({ finalText }) => finalText), most]).toEqual([["outer inner", "other"], 1]);
});

test("an evicted conversation returns to its session, and its replay stays muted", async () => {
  await using proxy = await rig({ model: echo, settings: { maxAgents: 1 } });
  const [one, two] = [proxy.chat(), proxy.chat()];
  await one.ask("#a");
  await two.ask("#b");

  expect((await one.ask("#c")).text).toBe("a c");
  expect(proxy.cli.turns[2]).toMatchObject({ prompt: "#c", sessionId: proxy.cli.turns[0].sessionId });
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
  const spareMs = 500_000;
  using lifetimes = catchTimers(spareMs);
  await using proxy = await rig({ model: echo, limits: { spareDelayMs: 0, spareMs } });
  const chat = proxy.chat();
  await chat.ask("#first");
  await until(() => proxy.engine.running().length === 2 && lifetimes.callbacks.length > 0);
  lifetimes.callbacks.at(-1)();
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

/** A full pool, with a way to queue for it. */
function fullPool(size, limits) {
  const pool = new Pool({ ...ENGINE_LIMITS, size, idleMs: Infinity, ...limits });
  const seats = Array.from({ length: size }, () => pool.vacancy());
  const evicted = [];
  const offer = (index, idleness) => seats[index].offer(idleness, () => evicted.push(index));
  return {
    seats,
    evicted,
    offer,
    claim: (fields) => pool.acquire({ signal: new AbortController().signal, ...fields }),
  };
}

test("the spare makes way first, then finished chats, released ones and those that await a subagent", () => {
  const { evicted, offer, claim } = fullPool(4);
  ["awaiting subagent", "released", "finished", "spare"].forEach((idleness, index) => offer(index, idleness));

  for (const expected of [[3], [3, 2], [3, 2, 1], [3, 2, 1, 0]]) {
    void claim();
    expect(evicted).toEqual(expected);
  }
});

test("a chat that awaits a tool makes way only for what a call waits on, and only if no other seat can come free", () => {
  const { evicted, offer, claim } = fullPool(2);
  offer(0, "awaiting tool");
  void claim();
  void claim({ servesCall: true });
  expect(evicted).toEqual([]);

  offer(1, "awaiting tool");

  expect(evicted).toEqual([1]);
});

test("results go ahead of new conversations, and a user's message ahead of a subagent's", async () => {
  const { seats, claim } = fullPool(1);
  const served = [];
  const claims = Object.entries({ subagent: { subagent: true }, user: {}, results: { bringsResults: true } });
  const waits = claims.map(([name, fields]) => claim(fields).then((seat) => (served.push(name), seat.leave())));

  seats[0].leave();
  await Promise.all(waits);

  expect(served).toEqual(["results", "user", "subagent"]);
});

test("beyond four processes, idle ones end early, and four stay", async () => {
  const { evicted, offer } = fullPool(6, { crowdedIdleMs: 0 });
  for (let index = 0; index < 6; index++) offer(index, "finished");

  await Bun.sleep(1);

  expect(evicted).toEqual([0, 1]);
});
