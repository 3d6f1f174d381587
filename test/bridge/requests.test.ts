/** Requests that are not a plain next message: summaries, passing messages, and limits on the reply. */
import { describe, expect, test } from "bun:test";
import { JsonFormat } from "../../src/engine/constraints.ts";
import { Host, hostTool, reply, result, user } from "../support/bridge-host.ts";
import { knowledgeOf, labelsIn, rig } from "../support/rig.ts";
import { until } from "../support/waiting.ts";

const hello = (turn) => turn.say("Hello.");

describe("a summary", () => {
  const BULK = `#bulk ${"x".repeat(50_000)}`;
  const summarise = (host, ...more) =>
    host.send({ kind: "summary", messages: [...host.chat.messages, ...more, user("#sum")] });

  test.each([
    ["running", () => {}],
    ["stored", (proxy) => proxy.restart()],
  ])("goes to the %s session that holds the history, which is then given up", async (_state, meanwhile) => {
    await using proxy = await rig({ model: hello });
    const host = new Host(proxy, { hostSession: "one" });
    await host.ask(BULK);
    await meanwhile(proxy);

    expect((await summarise(host)).text).toBe("Hello.");

    expect([labelsIn(proxy.cli.turns[1].prompt), proxy.sessions()]).toEqual([["#sum"], 1]);
    expect(proxy.prompts[1].purpose).toBe("summary");
    await until(() => proxy.cli.living().length === 0);
    await host.ask("#next");
    expect(labelsIn(knowledgeOf(proxy.cli.turns[2]))).toEqual(["#bulk", "#next"]);
  });

  test("in the middle of a turn gets the open call's result, and its own calls are refused", async () => {
    await using proxy = await rig({
      async model(turn) {
        const { text } = await turn.mcp("read", {});
        if (turn.prompt.includes("#sum")) await turn.say(text);
      },
    });
    const host = new Host(proxy, { hostSession: "one" });
    const { calls } = await host.ask(BULK);

    const summary = await summarise(host, result(calls[0].id, "#result"));

    expect([summary.calls, summary.text]).toEqual([[], expect.stringContaining("Not run")]);
    expect(labelsIn(proxy.cli.turns[1].prompt)).toEqual(["#result", "#sum"]);
    expect(proxy.cli.turns[1].pid).toBe(proxy.cli.turns[0].pid);
  });

  test.each([
    ["its last tool round goes to the session", (host, asked) => host.report(asked), 1],
    [
      "a message of the user's gets a session of its own",
      (host, asked) => host.report(asked, "ok", user("#undone")),
      2,
    ],
  ])("of all but %s", async (_name, goOn, sessions) => {
    await using proxy = await rig({
      async model(turn) {
        for (let round = 0; round < 3 && turn.prompt.includes("#bulk") && !turn.prompt.includes("#sum"); round++)
          await turn.mcp("read", { round });
        await hello(turn);
      },
    });
    const host = new Host(proxy, { hostSession: "one" });
    const asked = await host.report(await host.ask(BULK));
    const earlier = host.chat.messages.slice(0, -1);
    await goOn(host, asked);

    await host.send({ kind: "summary", messages: [...earlier, user("#sum")] });

    expect(proxy.sessions()).toBe(sessions);
    expect(labelsIn(knowledgeOf(proxy.cli.turns.at(-1)))).toEqual(["#bulk", "#sum"]);
  });

  test("cannot use Cursor's own tools to change anything", async () => {
    await using proxy = await rig({ model: async (turn) => turn.say(String((await turn.write("a", "b")).ok)) });
    const host = new Host(proxy, { hostSession: "one", tools: [], builtIns: { fenced: [], approve: "all" } });

    expect([(await host.ask(BULK)).text, (await summarise(host)).text, proxy.sessions()]).toEqual(["true", "false", 1]);
  });

  test.each([
    ["has outgrown the context", ["user", "user", "summary"]],
    ["outgrows the context with it", ["user", "summary", "retry"]],
  ])("of a session that %s is written from a recap that fits", async (_name, purposes) => {
    const full = (turn) => turn.fail("Error: T: [invalid_argument] The conversation is too long");
    await using proxy = await rig({
      model: (turn) => (turn !== proxy.cli.turns[0] && proxy.sessions() === 1 ? full(turn) : hello(turn)),
    });
    const host = new Host(proxy, { hostSession: "one" });
    await host.ask(BULK);
    if (purposes[1] === "user") await host.ask("#more");

    expect((await summarise(host)).text).toBe("Hello.");
    expect(proxy.prompts.map(({ purpose }) => purpose)).toEqual(purposes);
    expect(labelsIn(proxy.cli.turns[2].prompt)).toContain("#bulk");
  });

  test("without a word is a failure, since the host would replace its history with it", async () => {
    await using proxy = await rig({ model: (turn) => (turn.prompt.includes("#sum") ? turn.shell("ls") : hello(turn)) });
    const host = new Host(proxy, { hostSession: "one", tools: [], builtIns: { fenced: [], approve: "all" } });
    await host.ask("#first");

    expect((await summarise(host)).error?.code).toBe("failed");
  });

  test("of another history gets a session of its own, and leaves the chat warm", async () => {
    await using proxy = await rig({ model: hello });
    const host = new Host(proxy, { hostSession: "one" });
    await host.ask("#first");

    await host.send({ kind: "summary", messages: [user("#flattened")] });
    await host.ask("#next");

    expect(proxy.cli.turns[2]).toMatchObject({ prompt: "#next", pid: proxy.cli.turns[0].pid });
  });
});

describe.each([1, 2, 3])("a client that ends each request in %d messages of its own", (count) => {
  const passing = ["#state", "#time", "#plan"].slice(0, count);
  /** It also strips our ids of their underscore. */
  function passingClient(proxy) {
    const host = new Host(proxy);
    let requests = 0;
    const send = async (...news) => {
      host.chat.messages.push(...news);
      const tail = passing.map((label) => user(`[${label.slice(1)}-${++requests}] ${label}`));
      const answer = await host.send({ messages: [...host.chat.messages, ...tail] });
      host.chat.messages.push(reply(answer.text, ...answer.calls.map(({ id }) => id.replace("_", ""))));
      return host.chat.messages.at(-1);
    };
    return { send, messages: host.chat.messages };
  }
  const model = async (turn) => {
    if (turn.prompt.includes("#call")) await turn.mcp("read", {});
    await hello(turn);
  };

  test.each([
    [["#one", "#call", "#three"], false],
    [["#call", "#two", "#three"], false],
    [["#one", "#two", "#call"], true],
  ])("has one session, and one prompt for each of %p", async (texts, restarts) => {
    await using proxy = await rig({ model });
    const { send } = passingClient(proxy);

    for (const text of texts) {
      const { calls } = await send(user(text));
      if (calls[0]) await send(result(calls[0].id, "#result"));
      if (restarts) await proxy.restart();
    }

    expect(proxy.cli.turns.map(({ prompt }) => labelsIn(prompt))).toEqual(texts.map((text) => [text, ...passing]));
    expect(proxy.sessions()).toBe(1);
    expect(knowledgeOf(proxy.cli.turns[2])).toContain("#result");
  });

  test("still has the model forget what its user takes back", async () => {
    await using proxy = await rig({ model });
    const { send, messages } = passingClient(proxy);
    for (const text of ["#one", "#secret"]) await send(user(text));
    messages.length -= 2;

    await send(user("#three"));

    expect(labelsIn(knowledgeOf(proxy.cli.turns[2]))).toEqual(["#one", "#three", ...passing]);
  });

  test.each([[[user("#next")]], [[user("#next"), user("And #more")]]])(
    "is not a user who deletes a message and keeps the reply",
    async (next) => {
      await using proxy = await rig({ model });
      const host = new Host(proxy, { hostSession: "one" });
      await host.next([user("#one"), user("My #secret")]);
      host.chat.messages.splice(1, 1);

      await host.next(next);

      expect(knowledgeOf(proxy.cli.turns[1])).not.toContain("#secret");
    },
  );
});

test("a call that does not fit a strict tool goes back to the model, and the host gets only one that fits", async () => {
  await using proxy = await rig({
    async model(turn) {
      await turn.say((await turn.mcp("weather", { town: 5 })).text);
      await turn.mcp("weather", { city: "Oslo" });
    },
  });
  const weather = { ...hostTool("weather"), strict: true, parameters: { type: "object", required: ["city"] } };

  const { text, calls } = await new Host(proxy, { tools: [weather] }).ask("Go");

  expect([text, calls.map((call) => call.arguments)]).toEqual([
    expect.stringMatching(/Not run.*city/),
    [{ city: "Oslo" }],
  ]);
});

test.each([
  ["12345678", "12345678", "end_turn"],
  ["123456789", "12345678", "max_tokens"],
  ["1234567€", "1234567", "max_tokens"],
])("with room for two tokens, %p is answered as %p", async (said, text, stopReason) => {
  await using proxy = await rig({ model: (turn) => turn.say(said.slice(0, 3), said.slice(3)) });

  const answer = await new Host(proxy, { maxOutputTokens: 2 }).ask("Go");

  expect([answer.text, answer.end.stopReason, answer.all("usage")[0].usage.context.outputTokens]).toEqual([
    text,
    stopReason,
    2,
  ]);
});

test("JSON that the limit on output cuts is reported as cut, also when the request is sent again", async () => {
  await using proxy = await rig({ model: (turn) => turn.mcp("read", {}).then(() => turn.say('{"city":"Oslo"}')) });
  const host = new Host(proxy, { maxOutputTokens: 2, json: await JsonFormat.of() });
  host.chat.messages.push(result((await host.ask("Go")).calls[0].id, "ok"));

  const ends = [(await host.send()).end, (await host.send()).end];

  expect([ends.map(({ stopReason }) => stopReason), proxy.prompts.length]).toEqual([["max_tokens", "max_tokens"], 1]);
});

test("a limit on output never cuts a call", async () => {
  await using proxy = await rig({ model: (turn) => turn.mcp("read", { path: "x".repeat(500) }) });

  const { calls, end } = await new Host(proxy, { maxOutputTokens: 2 }).ask("Go");

  expect([calls[0].arguments.path.length, end.stopReason]).toEqual([500, "tool_calls"]);
});

test("hosts get Cursor's own count of the context, also in the middle of a turn", async () => {
  await using proxy = await rig({
    quirks: { storesContextSize: { ownTokens: 28_000 } },
    model: (turn) => turn.mcp("read", {}).then(() => hello(turn)),
  });
  const host = new Host(proxy);

  const first = await host.ask("Go");
  const second = await host.report(first, "x".repeat(4_000));

  expect([first, second].map(({ tokens }) => Math.floor(tokens / 1000))).toEqual([28, 29]);
});
