import { describe, expect, test } from "bun:test";
import type { ChatRequest } from "../../src/bridge/request.ts";
import { CURSOR_PROMPT_TOKENS } from "../../src/core/tokens.ts";
import { TurnChannel } from "../../src/core/channel.ts";
import { CursorxError } from "../../src/core/errors.ts";
import type { ToolCall, TurnEvent } from "../../src/core/events.ts";
import type { Settings } from "../../src/core/settings.ts";
import { toChatRequest } from "../../src/pi/chat-request.ts";
import { readContext } from "../../src/pi/context.ts";
import type { Dialog, ShimReply } from "../../src/pi/protocol.ts";
import { Turns } from "../../src/pi/turns.ts";
import { PI_TOOLS, piTool } from "../support/pi-shim-client.ts";

const DONE: TurnEvent = { type: "done", stopReason: "end_turn" };
const say = (text: string): TurnEvent => ({ type: "text", text });
const tool = (call: Partial<ToolCall>): TurnEvent => ({
  type: "tool",
  call: { id: "a", kind: "shell", title: "Title", arguments: { command: "make" }, status: "running", ...call },
});

/** The shim's turns over a bridge that plays `events`, and ends a turn when it is cancelled. */
function play(events: TurnEvent[], choices: (string | undefined)[] = []) {
  const turns = new Turns();
  const seen = {
    chats: [] as ChatRequest[],
    signals: [] as AbortSignal[],
    dialogs: [] as Dialog[],
    replies: [] as ShimReply[],
  };
  const bridge = {
    respond(chat: ChatRequest, signal?: AbortSignal) {
      const channel = new TurnChannel();
      seen.chats.push(chat);
      seen.signals.push(signal!);
      for (const event of events) channel.push(event);
      signal!.addEventListener("abort", () => channel.push({ type: "done", stopReason: "cancelled" }));
      return channel;
    },
  };
  const replyChannel = (signal = new AbortController().signal) => ({
    signal,
    send: async (reply: ShimReply) => void seen.replies.push(reply),
    ask: async (dialog: Dialog) => (seen.dialogs.push(dialog), choices.shift()),
  });
  const start = ({ tools = PI_TOOLS, settings = { tools: "cursor" }, request = {} } = {}) => {
    const context = { tools, messages: [{ role: "user", content: "go" }] };
    const turn = { type: "turn", cwd: "/w", session: "s", model: "auto", context, ...request } as const;
    const conversation = readContext(turn.context);
    return turns.start(
      toChatRequest(turn, conversation, settings as Settings),
      conversation.cards,
      bridge,
      replyChannel(),
    );
  };
  const card = () => {
    const last = seen.replies.at(-1);
    return last?.type === "call" && last.call.id.startsWith("card_") ? last.call.id : undefined;
  };
  /** Goes through every card as Pi does, and sums up what Pi was sent. */
  const run = async (options?: Parameters<typeof start>[0]) => {
    let closing = await start(options);
    for (let id; (id = card());) {
      await turns.outcome(id, replyChannel());
      closing = await turns.resume(id, replyChannel());
    }
    return [...seen.replies, closing].map(gist);
  };
  return { ...seen, turns, replyChannel, start, card, run };
}

function gist(reply: ShimReply): string {
  if (reply.type === "call") return `call ${(reply.call.arguments.subject as string) ?? reply.call.name}`;
  if (reply.type === "outcome") return `${reply.outcome.failed ? "failed" : "outcome"} ${reply.outcome.text}`;
  if (reply.type === "error") return `error ${reply.message}`;
  if (reply.type === "activity") return `activity ${reply.line}`;
  if (reply.type === "done" && reply.truncated) return "truncated";
  return "text" in reply ? `${reply.type} ${reply.text.trim()}` : reply.type;
}

describe("cards", () => {
  test("one turn of the bridge becomes messages and cards in order", async () => {
    const { run, chats } = play([
      say("First"),
      tool({ arguments: {} }),
      tool({}),
      tool({ status: "failed", output: "no rule\n", exitCode: 2 }),
      say("Then"),
      DONE,
    ]);
    expect(await run()).toEqual(["text First", "call make", "failed no rule\nExit 2", "text Then", "done"]);
    expect(chats).toHaveLength(1);
  });

  test("calls that overlap each get one card with their own outcome", async () => {
    const other = { id: "b", arguments: { command: "test" } };
    const { run } = play([
      tool({}),
      tool(other),
      tool({ ...other, status: "completed", output: "B" }),
      tool({ status: "completed", output: "A" }),
      DONE,
    ]);
    expect(await run()).toEqual(["call make", "meanwhile", "meanwhile", "outcome A", "call test", "outcome B", "done"]);
  });

  test("a call that outlasts the model's next words holds nothing up, and is shown again when it ends", async () => {
    const { run } = play([tool({}), say("Meanwhile"), tool({}), tool({ status: "completed", output: "A" }), DONE]);
    expect(await run()).toEqual([
      "call make",
      "outcome No result yet",
      "text Meanwhile",
      "call make",
      "outcome A",
      "done",
    ]);
  });

  test("a quick call that never ends is still shown", async () => {
    const { run } = play([tool({ kind: "read", arguments: { path: "a.txt" } }), DONE]);
    expect(await run()).toEqual(["thinking ```\nRead a.txt\nNo result yet\n```", "activity Read a.txt", "done"]);
  });

  test("without the card tool, a call becomes thinking that its output cannot break out of", async () => {
    const { run } = play([tool({}), tool({ status: "completed", output: "```\n\x1b[2Jx", exitCode: 0 }), DONE]);
    expect(await run({ tools: [piTool("bash")] })).toEqual([
      "thinking ````\nShell make\n```\nx\nExit 0\n````",
      "activity Shell make",
      "done",
    ]);
  });

  test("where Pi runs the tools, what Cursor tries by itself is only thinking", async () => {
    const { run } = play([tool({}), tool({ status: "rejected" }), DONE]);
    expect(await run({ settings: {} })).toEqual(["thinking ```\nShell make\nNot allowed\n```", "done"]);
  });

  test("a long output keeps its end, and says what was left out", async () => {
    const [, outcome] = await play([tool({ status: "completed", output: `${"x".repeat(60_000)}end` }), DONE]).run();
    expect(outcome).toMatch(/^outcome \[10003 characters left out\]\nx+end$/);
  });

  test("a card reports the size of the context, so that Pi's meter does not drop to nothing", async () => {
    const context = { tools: PI_TOOLS, messages: [{ role: "user", content: "word ".repeat(8000) }] };
    const closing = await play([tool({})]).start({ request: { context } });
    expect(closing).toMatchObject({ usage: { input: 0, output: 0 } });
    expect(closing.type === "done" && closing.usage?.totalTokens).toBeCloseTo(CURSOR_PROMPT_TOKENS + 10_000, -2);
  });
});

describe("a turn that is held at a card", () => {
  test("is cancelled when Pi's run ends", async () => {
    const { start, turns, signals, card, replyChannel } = play([tool({})]);
    await start();
    turns.release("another");
    expect(signals[0]!.aborted).toBe(false);
    turns.release("s");
    expect(signals[0]!.aborted).toBe(true);
    expect(() => turns.resume(card()!, replyChannel())).toThrow("in the middle of this turn");
  });

  test("is cancelled by a new request of its session, and not by a summary", async () => {
    const { start, signals } = play([tool({}), DONE]);
    await start();
    await start({ tools: [], request: { session: undefined } });
    expect(signals[0]!.aborted).toBe(false);
    await start();
    expect(signals[0]!.aborted).toBe(true);
  });

  test("loses neither the calls nor the words that were still to come when the user steers it", async () => {
    const deletion = tool({ id: "b", kind: "delete", arguments: { path: "/w/a" }, status: "completed" });
    const { start, replies, chats } = play([tool({}), deletion, say("All gone"), DONE]);
    await start();
    const messages = [
      { role: "assistant", content: [] },
      { role: "user", content: "No, wait" },
    ];
    await start({ request: { context: { tools: PI_TOOLS, messages } } });
    expect(replies.slice(1, -1).map(gist)).toEqual([
      "thinking ```\nDelete a\nDone\n```",
      "activity Delete a",
      "thinking All gone",
    ]);
    expect(chats[1]!.messages[0]).toMatchObject({ activity: ["Delete a"] });
  });

  test("is cancelled when the wait for the outcome is", async () => {
    const { start, turns, signals, card, replyChannel } = play([tool({})]);
    await start();
    const controller = new AbortController();
    const waiting = turns.outcome(card()!, replyChannel(controller.signal));
    controller.abort();
    await waiting;
    expect(signals[0]!.aborted).toBe(true);
  });
});

describe("what the bridge is asked", () => {
  const all = ["read", "bash", "edit", "write", "codemode", "list", "patch"];
  const cursor = { tools: "cursor" };
  async function asked(names, settings, request = {}) {
    const { start, chats } = play([DONE]);
    await start({ tools: names.map(piTool), settings, request });
    return chats[0]!;
  }

  test.each([
    ["by default", all, {}, all, undefined],
    ["under `approve: none`", all, { approve: "none" }, ["read", "list", "patch"], undefined],
    ["when Cursor runs its tools", all, cursor, ["codemode", "list", "patch"], []],
    ["with those and `approve: none`", all, { ...cursor, approve: "none" }, ["list", "patch"], ["shell", "write"]],
    ["with fewer tools", ["read"], cursor, [], ["shell", "write"]],
    ["with no tools", [], cursor, [], undefined],
  ])("%s", async (_name, names, settings, offered, fenced) => {
    const { kind, tools, builtIns } = await asked(names, settings);
    expect<unknown>([kind, tools.map(({ name }) => name), builtIns?.fenced]).toEqual(["turn", offered, fenced]);
  });

  test("only Pi's own tools have roles", async () => {
    const { tools } = await asked(["powershell", "find", "list", "constructor"], {});
    expect(tools.map(({ role }) => role)).toEqual(["shell", "glob", undefined, undefined]);
  });

  test.each([
    [[], { session: undefined }, { kind: "aside" }],
    [[], { session: undefined, summary: true }, { kind: "summary" }],
    [all, { noMcp: true, ephemeral: true }, { builtIns: { userServers: false }, ephemeral: true }],
    [all, { env: { CURSOR_API_KEY: "k", A: "b" } }, { credentials: { apiKey: "k", env: { A: "b" } } }],
  ])("with the tools %j and %j", async (names, request, chat) => {
    expect(await asked(names, cursor, request)).toMatchObject(chat);
  });

  test("a request that forbids tools fences Cursor's own too", async () => {
    const { toolChoice, builtIns } = await asked(all, cursor, { toolChoice: "none" });
    expect([toolChoice, builtIns]).toEqual([{ allowed: [] }, undefined]);
  });
});

test.each([
  [{ status: "rejected", reason: "Not on Fridays\x1b[2J" }, "failed Not allowed: Not on Fridays"],
  [{ status: "failed", interrupted: true }, "failed Interrupted"],
  [
    {
      status: "completed",
      diff: { path: "/w/a", newText: "1" },
      moreDiffs: [{ path: "/w/b", oldText: "2", newText: "" }],
    },
    /^outcome a\n@@.*\n\+1\nb\n@@.*\n-2$/,
  ],
])("a call that ends as %j says so on its card", async (call, outcome) => {
  expect((await play([tool(call), DONE]).run())[1]).toMatch(outcome);
});

test.each([
  ["unconfirmed", "done"],
  ["max_tokens", "truncated"],
])("a turn that stops as %s keeps its answer and its notice", async (stopReason, closing) => {
  const { run } = play([say("Hi"), { type: "notice", text: "Short\x1b[2J" }, { type: "done", stopReason }]);
  expect(await run()).toEqual(["text Hi", "notice Short", closing]);
});

describe("dialogs", () => {
  const answerTo = async (ask: object, choices: (string | undefined)[]) => {
    const answers: unknown[] = [];
    const played = play([{ ...ask, answer: (answer: unknown) => answers.push(answer) } as TurnEvent, DONE], choices);
    return { answers, dialogs: played.dialogs, shown: await played.run() };
  };

  test.each([
    ["Allow", true],
    ["Reject", false],
    [undefined, false],
  ])("a permission answered with %s is %p", async (choice, allowed) => {
    const request = { kind: "shell", title: "rm\x1b[2K x", detail: "Not in allowlist" };
    const { answers, dialogs } = await answerTo({ type: "permission", request }, [choice]);
    expect(dialogs[0]!.title).toBe("Allow Cursor to do this?\nrm x\nNot in allowlist");
    expect(answers).toEqual([allowed]);
  });

  test.each(["x\n".repeat(60), "x ".repeat(3000)])(
    "a long request leaves room for the options (%#)",
    async (filler) => {
      const request = { kind: "shell", title: `${filler}rm y` };
      const { dialogs, shown } = await answerTo({ type: "permission", request }, ["Reject"]);
      expect(Bun.wrapAnsi(dialogs[0]!.title, 78).split("\n").length).toBeLessThan(12);
      expect(dialogs[0]!.title).toEndWith("read all of it above.");
      expect(shown[0]).toBe(`notice Allow Cursor to do this?\n${request.title}`);
    },
  );

  test.each([
    [["Accept"], { accepted: true }],
    [["Ask for changes", "Smaller steps"], { accepted: false, reason: "Smaller steps" }],
    [[undefined], { accepted: false }],
  ])("a plan is shown, and %p is its verdict", async (choices, verdict) => {
    const plan = { name: "Move", overview: "In short", text: "1. Step", todos: [] };
    const { answers, shown } = await answerTo({ type: "plan", plan }, [...choices]);
    expect(shown[0]).toBe("plan **Plan: Move**\n\nIn short\n\n1. Step");
    expect(answers).toEqual([verdict]);
  });

  const options = ["x", "y", "z"].map((id) => ({ id, label: "Done" }));
  const questions = [false, true].map((allowMultiple) => ({
    id: `${allowMultiple}`,
    prompt: "?",
    options,
    allowMultiple,
  }));

  test("questions take one option or several, even when the labels are alike", async () => {
    const choices = ["2. Done", "[ ] 1. Done", "[ ] 3. Done", "[x] 1. Done", "[ ] 2. Done", "Done"];
    expect((await answerTo({ type: "question", questions }, choices)).answers).toEqual([
      [
        { questionId: "false", optionIds: ["y"] },
        { questionId: "true", optionIds: ["z", "y"] },
      ],
    ]);
  });

  test("skipping a question skips them all", async () => {
    expect((await answerTo({ type: "question", questions }, ["1. Done", "Skip"])).answers).toEqual([undefined]);
  });
});

test("Pi is told to retry only while none of Cursor's tools has run", async () => {
  const dropped: TurnEvent = { type: "error", error: new CursorxError("network", "It dropped.", { retryable: true }) };
  expect((await play([say("Hal"), dropped]).run()).at(-1)).toBe("error Service unavailable: It dropped.");
  expect((await play([tool({ status: "completed" }), dropped]).run()).at(-1)).toBe("error It dropped.");
  const fenced = await play([tool({ status: "rejected" }), dropped]).run({ settings: {} });
  expect(fenced.at(-1)).toBe("error Service unavailable: It dropped.");
});
