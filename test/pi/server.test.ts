import { expect, test } from "bun:test";
import { PassThrough } from "node:stream";
import * as fc from "fast-check";
import { TurnChannel } from "../../src/core/channel.ts";
import type { Turn } from "../../src/core/events.ts";
import type { Settings } from "../../src/core/settings.ts";
import { toChatRequest } from "../../src/pi/chat-request.ts";
import { readContext } from "../../src/pi/context.ts";
import { PROTOCOL } from "../../src/pi/protocol.ts";
import { serveShim } from "../../src/pi/server.ts";
import { Turns } from "../../src/pi/turns.ts";
import { PI_TOOLS } from "../support/pi-shim-client.ts";
import { until } from "../support/waiting.ts";

const CONTEXT = {
  systemPrompt: "Be brief.",
  tools: PI_TOOLS.slice(0, 1),
  messages: [
    { role: "system", content: "", sections: { cwd: "/w" }, toolsAdded: PI_TOOLS.slice(1, 2), toolsRemoved: [] },
    { role: "user", content: [{ type: "image", mimeType: "image/png", data: "AA==" }] },
    { role: "assistant", content: [{ type: "toolCall", id: "c", name: "read", arguments: {} }] },
    { role: "toolResult", toolCallId: "c", toolName: "read", content: [{ type: "text", text: "x" }] },
  ],
};
const request = (id: number, method: string, params = {}) => ({
  jsonrpc: "2.0",
  id,
  method,
  params: { protocol: PROTOCOL, ...params },
});
const turn = (id: number, changes = {}) =>
  request(id, "turn", { cwd: "/w", model: "auto", context: CONTEXT, ...changes });

async function* hello(): Turn {
  yield { type: "text", text: "Hello" };
  yield { type: "done", stopReason: "end_turn" };
}

/** A server in this process, whose turns are played by `respond`. */
function serve(respond: (chat: unknown, signal?: AbortSignal) => Turn = hello) {
  const turns = new Turns();
  const input = new PassThrough();
  const replies = [];
  const served = serveShim(
    {
      release: (session) => turns.release(session),
      async answer(request, replyChannel) {
        if ("card" in request) return turns[request.type](request.card, replyChannel);
        if (request.type !== "turn") return { type: "done" };
        const chat = toChatRequest(request, readContext(request.context), {} as Settings);
        return turns.start(chat, true, { respond }, replyChannel);
      },
    },
    input,
    { write: (line) => void replies.push(JSON.parse(line)) },
    new AbortController().signal,
  );
  const closings = (id: number | null) =>
    replies.filter((reply) => reply.id === id && !reply.method).map(({ result, error }) => result ?? error);
  return {
    replies,
    closings,
    closing: (id: number | null) => until(() => closings(id)[0]),
    send: (line: unknown) => input.write(`${typeof line === "string" ? line : JSON.stringify(line)}\n`),
    input,
    end: () => (input.end(), served),
  };
}

test("an extension of a later protocol is told to install again", async () => {
  const { send, closing } = serve();
  send(request(1, "something new", { protocol: PROTOCOL + 1 }));
  expect((await closing(1)).message).toContain("Run `cursorx install pi` again");
});

test("an extension from before JSON-RPC is told so in the form that it reads", async () => {
  const { send, replies } = serve();
  send({ protocol: 2, id: 1, type: "status" });
  const message = expect.stringContaining("Run `cursorx install pi` again");
  expect(await until(() => replies[0])).toMatchObject({ id: 1, type: "error", message });
});

test.each(
  [
    ["{oops", null, "not a JSON object"],
    [request(1, "dance"), 1, "request.type is missing or invalid"],
    [turn(1, { effort: "huge" }), 1, "request.effort is missing or invalid"],
    [turn(1, { context: {} }), 1, "context.messages is missing"],
    [`{"jsonrpc":"2.0","id":1,"params":${"[".repeat(200_000)}${"]".repeat(200_000)}}`, 1, "nested more than"],
  ].map((row, index) => [index, ...row] as [number, unknown, number | null, string]),
)("bad line %d is refused with its cause, and the next request is served", async (_index, line, id, cause) => {
  const { send, closing } = serve();
  send(line);
  send(turn(2));
  expect((await closing(id)).message).toContain(cause);
  expect((await closing(2)).type).toBe("done");
});

test("the end of the input cancels a turn and dismisses its dialog", async () => {
  const answers: boolean[] = [];
  const { send, end, replies, closing } = serve((_chat, signal) => {
    const channel = new TurnChannel();
    const answer = (allowed: boolean) => {
      answers.push(allowed);
      if (signal!.aborted) channel.push({ type: "done", stopReason: "cancelled" });
    };
    channel.push({ type: "permission", request: { kind: "shell", title: "ls" }, answer });
    return channel;
  });
  send(turn(1));
  await until(() => replies.some(({ method }) => method === "$/question"));
  await end();
  expect((await closing(1)).message).toBe("The turn was cancelled.");
  expect(answers).toEqual([false]);
});

/** Every path to a value inside `value`. */
function paths(value: unknown): string[][] {
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([key, inner]) => [[key], ...paths(inner).map((path) => [key, ...path])]);
}

const VALID = [
  turn(0),
  request(0, "outcome", { card: "card_1" }),
  request(0, "resume", { card: "card_1" }),
  request(0, "status"),
];

const damagedRequest = fc
  .constantFrom(
    ...VALID.flatMap((valid) => paths(valid).flatMap((path) => (path[0] === "method" ? [] : [{ valid, path }]))),
  )
  .chain(({ valid, path }) =>
    fc.option(fc.jsonValue({ maxDepth: 2 }), { nil: undefined }).map((value) => {
      const damaged: Record<string, unknown> = structuredClone(valid);
      path.slice(0, -1).reduce((parent, key) => parent[key] as typeof damaged, damaged)[path.at(-1)!] = value;
      return damaged;
    }),
  );

const noise = fc.oneof(
  fc.uint8Array().map((bytes) => Buffer.from(bytes)),
  fc.json().map((json) => Buffer.from(json)),
  fc
    .record({
      method: fc.constantFrom("$/cancelRequest", "$/progress", "release"),
      params: fc.oneof(fc.record({ id: fc.nat(5) }), fc.jsonValue()),
    })
    .map((notification) => Buffer.from(JSON.stringify({ jsonrpc: "2.0", ...notification }))),
);

test("among noise, each damaged request gets exactly one closing reply, which blames no internal fault", async () => {
  const property = fc.asyncProperty(fc.array(fc.tuple(noise, damagedRequest), { maxLength: 6 }), async (pairs) => {
    const { input, send, closing, closings, replies, end } = serve();
    for (const [index, [bytes, damaged]] of pairs.entries()) {
      input.write(Buffer.concat([bytes, Buffer.from("\n")]));
      send({ ...damaged, id: index });
    }
    send(turn(99));
    expect((await closing(99)).type).toBe("done");
    await end();
    expect(pairs.map((_, index) => closings(index).length)).toEqual(pairs.map(() => 1));
    for (const { message } of replies.map((reply) => reply.result ?? reply))
      if (message) expect(message).toMatch(/^(Pi sent|Pi's extension|cursorx was)/);
  });
  await fc.assert(property, { seed: 8, numRuns: 300 });
});
