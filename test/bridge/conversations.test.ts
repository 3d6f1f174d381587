import { describe, expect, test } from "bun:test";
import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { foldersOf } from "../../src/core/folders.ts";
import { EVERYDAY_TOOLS, tool } from "../support/openai-host.ts";
import { knowledgeOf, labelsIn, rig } from "../support/rig.ts";
import { until } from "../support/waiting.ts";

const session = (id) => ({ "x-opencode-session-id": id });

/** Gives each reply a label of its own, and stalls in the middle of one when told to. */
function labeller() {
  let replies = 0;
  return async (turn) => {
    const last = labelsIn(turn.prompt).at(-1);
    if (last !== "#silence") await turn.say(`#reply${++replies} `);
    if (last === "#stall" || last === "#silence") await turn.stall();
  };
}

/** Asks, and checks that the model knew the host's history, no more and no less. Returns the model's turn. */
async function askInStep({ cli }, chat, text) {
  await chat.ask(text);
  const turn = cli.turns.findLast(({ prompt }) => prompt.includes(text));
  expect(labelsIn(knowledgeOf(turn))).toEqual(labelsIn(JSON.stringify(chat.messages)));
  return turn;
}

async function twoTurnsIn(options = {}, setup = { headers: session("one") }) {
  const proxy = await rig({ model: labeller(), ...options });
  const chat = proxy.chat(setup);
  await chat.ask("#first");
  await chat.ask("#second");
  return Object.assign(proxy, { started: chat });
}

/** Hangs up on a turn, and returns the text that had arrived. */
async function interrupt({ cli }, chat, text) {
  const abort = new AbortController();
  let partial = "";
  chat.messages.push({ role: "user", content: text });
  const sending = chat.send({ signal: abort.signal, onText: (delta) => (partial += delta) }).catch(() => {});
  const turn = await until(() => cli.turns.find(({ prompt }) => prompt.includes(text)));
  if (text === "#stall") await until(() => partial);
  abort.abort();
  await Promise.all([sending, until(() => turn.signal.aborted)]);
  return partial;
}

describe.each([
  ["with a session id", { headers: session("one") }],
  ["without one", {}],
])("the model knows exactly the host's history, %s", (_name, setup) => {
  test.each([
    ["an undo", (messages) => messages.slice(0, 2)],
    ["an edit of a prompt", (messages) => messages.with(0, { role: "user", content: "#edited" })],
    ["an edit of a reply", (messages) => messages.with(3, { role: "assistant", content: "#added #reply2" })],
    ["a compaction", (messages) => [{ role: "user", content: "#summary" }, ...messages.slice(2)]],
  ])("after %s", async (_change, change) => {
    await using proxy = await twoTurnsIn({}, setup);
    proxy.started.messages = change(proxy.started.messages);

    await askInStep(proxy, proxy.started, "#third");

    expect((await askInStep(proxy, proxy.started, "#fourth")).prompt).toBe("#fourth");
    expect(proxy.sessions()).toBe(2);
  });

  test("in two chats with the same opening", async () => {
    await using proxy = await rig({ model: labeller() });
    const chats = [proxy.chat(setup), proxy.chat({ headers: setup.headers ? session("two") : {} })];

    await Promise.all(chats.map((chat) => chat.ask("#hello")));

    expect((await askInStep(proxy, chats[0], "#left")).prompt).toBe("#left");
    expect((await askInStep(proxy, chats[1], "#right")).prompt).toBe("#right");
    expect(proxy.sessions()).toBe(2);
  });

  test("after a restart, in the same session", async () => {
    await using proxy = await twoTurnsIn({}, setup);
    await proxy.restart();
    expect(proxy.cli.living()).toEqual([]);

    expect((await askInStep(proxy, proxy.started, "#third")).prompt).toBe("#third");
    expect(proxy.started.messages.at(-1).content).toBe("#reply3 ");
  });
});

test("a fork gets a session of its own, and leaves its origin the old one", async () => {
  await using proxy = await twoTurnsIn();
  const fork = proxy.chat({ headers: session("fork"), messages: [...proxy.started.messages] });

  await askInStep(proxy, fork, "#forked");

  expect((await askInStep(proxy, proxy.started, "#third")).prompt).toBe("#third");
});

test("another provider's turns are sent, and nothing before them", async () => {
  await using proxy = await twoTurnsIn();
  proxy.started.messages.push({ role: "user", content: "#other" }, { role: "assistant", content: "#foreign" });

  expect(labelsIn((await askInStep(proxy, proxy.started, "#third")).prompt)).toEqual(["#other", "#foreign", "#third"]);
});

test("a model switch keeps the session", async () => {
  await using proxy = await twoTurnsIn();
  proxy.started.model = "composer-2.5";

  const turn = await askInStep(proxy, proxy.started, "#third");

  expect(turn).toMatchObject({ prompt: "#third", model: { id: "composer-2.5", options: { fast: "false" } } });
});

test("a mistyped model is refused, and costs the conversation nothing", async () => {
  await using proxy = await twoTurnsIn();
  const mistyped = proxy.chat({ ...setupOf(proxy.started), model: "composer-25" });

  expect(await mistyped.ask("#lost").catch((error) => error.status)).toBe(404);
  expect((await askInStep(proxy, proxy.started, "#third")).prompt).toBe("#third");
});

test("changed instructions go as an update, once", async () => {
  await using proxy = await twoTurnsIn();
  proxy.started.instructions = "Answer in French.";

  const { prompt } = await askInStep(proxy, proxy.started, "#third");

  expect(prompt).toContain("Answer in French.");
  expect(labelsIn(prompt)).toEqual(["#third"]);
  expect((await askInStep(proxy, proxy.started, "#fourth")).prompt).toBe("#fourth");
});

test("a changed tool list takes effect in the same session, in a new process", async () => {
  await using proxy = await twoTurnsIn();
  proxy.started.tools = [EVERYDAY_TOOLS[0], tool("deploy")];

  const turn = await askInStep(proxy, proxy.started, "#third");

  expect(turn.tools.map(({ name }) => name)).toEqual(["read", "deploy"]);
  expect(labelsIn(turn.prompt)).toEqual(["#third"]);
  expect(proxy.cli.living()).toEqual([turn.pid]);
});

test("a title beside the first turn gets a throw-away session without tools", async () => {
  await using proxy = await rig({ model: labeller(), settings: { titles: "model" } });
  const chat = proxy.chat({ headers: session("one") });
  const title = proxy.chat({ headers: { ...session("one"), "x-cursorx-kind": "title" }, instructions: "Name it." });

  await Promise.all([chat.ask("#first"), title.ask("#first")]);

  const second = await askInStep(proxy, chat, "#second");
  expect(second.prompt).toBe("#second");
  expect(proxy.cli.turns.find(({ prompt }) => prompt.includes("Name it.")).tools).toEqual([]);
  await until(() => proxy.cli.living().join() === String(second.pid));
});

test("a summary that looks like a continuation leaves the session as it was", async () => {
  await using proxy = await twoTurnsIn();
  const headers = { ...session("one"), "x-cursorx-kind": "aside" };

  await askInStep(proxy, proxy.chat({ ...setupOf(proxy.started), headers }), "#summarise");

  expect((await askInStep(proxy, proxy.started, "#third")).prompt).toBe("#third");
});

describe.each([false, true])("when Cursor remembers cancelled turns: %p", (remembersCancelledTurns) => {
  const quirks = { remembersCancelledTurns };

  test("an interrupted prompt and its partial reply are recapped in the same session", async () => {
    await using proxy = await twoTurnsIn({ quirks });
    const partial = await interrupt(proxy, proxy.started, "#stall");
    proxy.started.messages.push({ role: "assistant", content: partial });

    const { prompt } = await askInStep(proxy, proxy.started, "#third");

    expect(labelsIn(prompt)).toEqual(["#stall", "#reply3", "#third"]);
    expect(proxy.sessions()).toBe(1);
  });

  test("what the host dropped of an interrupted turn is not known", async () => {
    await using proxy = await twoTurnsIn({ quirks });
    await interrupt(proxy, proxy.started, "#stall");
    await askInStep(proxy, proxy.started, "#third");

    await interrupt(proxy, proxy.started, "#silence");
    proxy.started.messages.pop();
    await askInStep(proxy, proxy.started, "#fourth");
  });

  test("instructions that came with an interrupted prompt are sent again", async () => {
    await using proxy = await twoTurnsIn({ quirks });
    proxy.started.instructions = "Answer in French.";
    await interrupt(proxy, proxy.started, "#silence");

    expect((await askInStep(proxy, proxy.started, "#third")).prompt).toContain("Answer in French.");
  });
});

test.each([
  ["has lost", { losesSessions: true }],
  ["crashes on loading", { crashesOn: "session/load" }],
])("a session that Cursor %s is rebuilt, with a notice", async (_fault, quirks) => {
  await using proxy = await twoTurnsIn({ quirks, limits: { retries: 0 } });
  await proxy.cli.kill();
  await proxy.restart();

  const answer = await proxy.started.ask("#third");

  expect(answer.reasoning).toContain("rebuilt from the history");
  expect(labelsIn(knowledgeOf(proxy.cli.turns[2]))).toEqual(labelsIn(JSON.stringify(proxy.started.messages)));
});

test("a damaged record of a session costs only a rebuild", async () => {
  await using proxy = await twoTurnsIn();
  await proxy.restart();
  const folder = join(foldersOf(proxy.cli.env).state, "conversations");
  const [record] = readdirSync(folder);
  await Bun.write(join(folder, record), '{"version":1,"ref":');

  await askInStep(proxy, proxy.started, "#third");

  expect(proxy.sessions()).toBe(2);
});

test("two directories, or two keys, never share a process or a session", async () => {
  await using proxy = await twoTurnsIn({ limits: { spareDelayMs: 0 } });
  const elsewhere = join(proxy.cli.root, "elsewhere");
  mkdirSync(elsewhere);
  const withKey = (key) => ({ "x-cursorx-token": proxy.token, authorization: `Bearer ${key}` });
  const scopes = [{ "x-opencode-directory": encodeURIComponent(elsewhere) }, withKey("key_a"), withKey("key_b")];

  for (const headers of scopes) {
    await proxy.chat({ ...setupOf(proxy.started), headers: { ...session("one"), ...headers } }).ask("#third");
  }

  const { workspace, turns } = proxy.cli;
  const distinct = turns.slice(1);
  expect(distinct.map(({ context, apiKey }) => [/:project>\n(.*)/.exec(context[0].text)[1], apiKey])).toEqual([
    [workspace, undefined],
    [elsewhere, undefined],
    [workspace, "key_a"],
    [workspace, "key_b"],
  ]);
  expect(new Set(distinct.map(({ pid }) => pid)).size).toBe(4);
  expect(proxy.sessions()).toBe(4);
});

test("a session is not loaded under another key from the environment", async () => {
  await using proxy = await rig({ model: labeller() });
  const chat = proxy.chat();

  for (const key of ["key_a", "key_a", "key_b"]) {
    proxy.cli.env.CURSOR_API_KEY = key;
    await proxy.restart();
    await askInStep(proxy, chat, `#turn${chat.messages.length}`);
  }

  const [first, ...later] = proxy.cli.turns.map(({ sessionId }) => sessionId);
  expect(later.map((id) => id === first)).toEqual([true, false]);
});

test("usage is the size of the context: it grows with the history and drops after a compaction", async () => {
  await using proxy = await rig({
    async model(turn) {
      for (let round = 0; round < 5 && turn.prompt === "Read"; round++) await turn.mcp("read", { path: "a" });
      await turn.say("Done.");
    },
  });
  const chat = proxy.chat();

  const start = (await chat.ask("Hello")).promptTokens;
  const full = (await chat.work("Read", () => "word ".repeat(4_000))).promptTokens;
  chat.messages = [];
  const compacted = (await chat.ask("A summary")).promptTokens;

  expect(full - start).toBeWithin(25_000, 26_000);
  expect(compacted - start).toBeWithin(0, 10);
});

function setupOf({ headers, messages }) {
  return { headers, messages: [...messages] };
}
