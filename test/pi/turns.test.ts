import { describe, expect, test } from "bun:test";
import type { ChatRequest } from "../../src/bridge/request.ts";
import { CURSOR_PROMPT_TOKENS } from "../../src/bridge/usage.ts";
import { TurnChannel } from "../../src/core/channel.ts";
import { CursorxError } from "../../src/core/errors.ts";
import type { ToolCall, TurnEvent } from "../../src/core/events.ts";
import type { Settings } from "../../src/core/settings.ts";
import type { Dialog, Reply } from "../../src/pi/protocol.ts";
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
    replies: [] as Reply[],
  };
  const abandoned: string[] = [];
  const bridge = {
    abandon: (session: string) => void abandoned.push(session),
    respond(chat: ChatRequest, signal?: AbortSignal) {
      const channel = new TurnChannel();
      seen.chats.push(chat);
      seen.signals.push(signal!);
      for (const event of events) channel.push(event);
      signal!.addEventListener("abort", () => channel.push({ type: "done", stopReason: "cancelled" }));
      return channel;
    },
  };
  const exchange = (signal = new AbortController().signal) => ({
    signal,
    send: async (reply: Reply) => void seen.replies.push(reply),
    ask: async (dialog: Dialog) => (seen.dialogs.push(dialog), choices.shift()),
  });
  const start = ({ tools = PI_TOOLS, settings = {}, request = {} } = {}) => {
    const context = { tools, messages: [{ role: "user", content: "go" }] };
    const turn = { type: "turn", cwd: "/w", session: "s", model: "auto", context, ...request } as const;
    return turns.start(turn, bridge, settings as Settings, exchange());
  };
  const card = () => {
    const last = seen.replies.at(-1);
    return last?.type === "call" && last.call.id.startsWith("card_") ? last.call.id : undefined;
  };
  /** Goes through every card as Pi does, and sums up what Pi was sent. */
  const run = async (options?: Parameters<typeof start>[0]) => {
    let closing = await start(options);
    for (let id; (id = card());) {
      await turns.outcome(id, exchange());
      closing = await turns.resume(id, exchange());
    }
    return [...seen.replies, closing].map(gist);
  };
  return { ...seen, turns, abandoned, exchange, start, card, run };
}

function gist(reply: Reply): string {
  if (reply.type === "call") return `call ${(reply.call.arguments.subject as string) ?? reply.call.name}`;
  if (reply.type === "outcome") return `${reply.outcome.failed ? "failed" : "outcome"} ${reply.outcome.text}`;
  if (reply.type === "error") return `error ${reply.message}`;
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
    expect(await run()).toEqual(["text First", "call make", "failed no rule\nExit code 2", "text Then", "done"]);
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
    expect(await run()).toEqual(["thinking ```\nRead a.txt\nNo result yet\n```", "done"]);
  });

  test("without the card tool, a call becomes thinking that its output cannot break out of", async () => {
    const { run } = play([tool({}), tool({ status: "completed", output: "```\n\x1b[2Jx", exitCode: 0 }), DONE]);
    expect(await run({ tools: [piTool("bash")] })).toEqual([
      "thinking ````\nShell make\n```\nx\nExit code 0\n````",
      "done",
    ]);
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
    const { start, turns, signals, abandoned, card, exchange } = play([tool({})]);
    await start();
    turns.release("another");
    expect(signals[0]!.aborted).toBe(false);
    turns.release("s");
    expect(signals[0]!.aborted).toBe(true);
    expect(abandoned).toEqual(["another", "s"]);
    expect(() => turns.resume(card()!, exchange())).toThrow("in the middle of this turn");
  });

  test("is cancelled by a new request of its session, and not by a summary", async () => {
    const { start, signals } = play([tool({}), DONE]);
    await start();
    await start({ tools: [], request: { session: undefined } });
    expect(signals[0]!.aborted).toBe(false);
    await start();
    expect(signals[0]!.aborted).toBe(true);
  });

  test("shows the calls that were still to come when the user steers it", async () => {
    const { start, replies } = play([
      tool({}),
      tool({ id: "b", kind: "delete", arguments: { path: "/w/a" }, status: "completed" }),
    ]);
    await start();
    await start();
    expect(replies.map(gist)).toEqual(["call make", "thinking ```\nDelete a\nDone\n```", "call make"]);
  });

  test("is cancelled when the wait for the outcome is", async () => {
    const { start, turns, signals, card, exchange } = play([tool({})]);
    await start();
    const controller = new AbortController();
    const waiting = turns.outcome(card()!, exchange(controller.signal));
    controller.abort();
    await waiting;
    expect(signals[0]!.aborted).toBe(true);
  });
});

describe("what the bridge is asked", () => {
  const names = (...list: string[]) => list.map(piTool);
  test.each([
    ["by default", { tools: [...PI_TOOLS, piTool("mine")] }, "turn", ["mine"], []],
    ["with fewer tools", { tools: names("read") }, "turn", [], ["shell", "write"]],
    ["with no tools", { tools: [] }, "turn", [], undefined],
    [
      "when Pi runs them",
      { settings: { tools: "host" as const } },
      "turn",
      ["read", "bash", "edit", "write"],
      undefined,
    ],
    ["for a summary", { tools: [], request: { session: undefined } }, "aside", [], undefined],
  ])("%s", async (_name, options, kind, offered, fenced) => {
    const { start, chats } = play([DONE]);
    await start(options);
    const [chat] = chats;
    expect<unknown>([chat!.kind, chat!.tools.map(({ name }) => name), chat!.builtIns?.fenced]).toEqual([
      kind,
      offered,
      fenced,
    ]);
  });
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
    expect(shown[0]).toBe("plan ## Plan: Move\n\nIn short\n\n1. Step");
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

  test("dismissing a question skips them all", async () => {
    expect((await answerTo({ type: "question", questions }, ["1. Done"])).answers).toEqual([undefined]);
  });
});

test("Pi is told to retry only while none of Cursor's tools has run", async () => {
  const dropped: TurnEvent = { type: "error", error: new CursorxError("network", "It dropped.", { retryable: true }) };
  expect((await play([say("Hal"), dropped]).run()).at(-1)).toBe("error Service unavailable: It dropped.");
  expect((await play([tool({ status: "completed" }), dropped]).run()).at(-1)).toBe("error It dropped.");
});
