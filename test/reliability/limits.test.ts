/** Each stated limit, on the compiled binary. The test's time-out is the cap on time. */
import { describe, expect, test } from "bun:test";
import { ENGINE_LIMITS } from "../../src/engine/limits.ts";
import { MAX_BODY_BYTES } from "../../src/proxy/body.ts";
import { MAX_LINE_BYTES } from "../../src/wire/lines.ts";
import { ShimClient, ShimSession } from "../support/pi-shim-client.ts";
import { HAS_PROCESS_TABLE } from "../support/process-table.ts";
import { proxyProcess } from "../support/proxy-process.ts";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";
import { memoryCap } from "./memory-cap.ts";

const MB = 2 ** 20;
const CAP_MB = 400;
const BACKENDS = ["acp", "print"];
const TOOLS = [{ type: "function", function: { name: "probe", parameters: {} } }];

const ask = (content) => JSON.stringify({ messages: [{ role: "user", content }], tools: TOOLS });

/** Runs `overstep` against a capped proxy, which must then still answer. */
async function withProxy(env, overstep) {
  await using cli = standIn();
  await using proxy = await proxyProcess({ ...cli.env, ...env }, cli.workspace);
  using _cap = memoryCap(proxy.child, CAP_MB);
  const post = async (body, signal) => {
    const headers = { authorization: `Bearer ${proxy.token}` };
    const response = await fetch(`${proxy.baseURL}/chat/completions`, { method: "POST", headers, body, signal });
    const { error, choices } = await response.json();
    return `${response.status} ${error?.message ?? choices[0].message.content}`;
  };
  await overstep(post, cli);
  cli.model = (turn) => turn.say("Still here.");
  expect(await post(ask("And now?"))).toBe("200 Still here.");
}

async function writeMegabytes(turn, count, unit) {
  for (let written = 0; written < count; written++) await turn.raw(unit.repeat(MB / unit.length));
}

describe.if(HAS_PROCESS_TABLE)("the proxy refuses, and carries on after,", () => {
  const endless = () => new ReadableStream({ pull: (controller) => controller.enqueue(Buffer.alloc(MB, " ")) });

  test.each([
    ["one byte too long", () => Buffer.alloc(MAX_BODY_BYTES + 1, " "), "413 The request body is over 64 MB."],
    ["endless", endless, "413 The request body is over 64 MB."],
    ["too deep", () => "[".repeat(60 * MB), "400 The request body is nested more than 128 levels deep."],
    ["too wide", () => `[${"{},".repeat(20 * MB)}{}]`, "400 The request body holds more than 2 million values."],
  ])("a body that is %s", (_, body, refusal) =>
    withProxy({}, async (post) => expect(await post(body())).toBe(refusal)),
  );

  test.each(BACKENDS)("a line from Cursor that never ends (%s)", (backend) =>
    withProxy({ CURSORX_BACKEND: backend }, async (post, cli) => {
      cli.model = (turn) => writeMegabytes(turn, Infinity, "x");

      expect(await post(ask("Go"))).toBe(`422 A line is longer than the limit of ${MAX_LINE_BYTES} bytes.`);
      await until(() => !cli.living().includes(cli.turns[0].pid));
    }),
  );

  test.each(BACKENDS)("a message from Cursor that is too deep (%s)", (backend) =>
    withProxy({ CURSORX_BACKEND: backend }, async (post, cli) => {
      cli.model = async (turn) => {
        await turn.raw('{"params":');
        await writeMegabytes(turn, 30, "[");
        await turn.raw("\n");
      };

      expect(await post(ask("Go"))).toBe("422 A message from Cursor is nested more than 128 levels deep.");
    }),
  );

  test("a call to its MCP endpoint that is too deep or too long", () =>
    withProxy({}, async (post, cli) => {
      cli.model = async (turn) => {
        const opening = cli.received.find(({ pid, message }) => pid === turn.pid && message.method === "session/new");
        const [{ url, headers }] = opening.message.params.mcpServers;
        for (const body of ["[".repeat(30 * MB), Buffer.alloc(MAX_BODY_BYTES + 1, " ")]) {
          const { status } = await fetch(url, { method: "POST", headers: { authorization: headers[0].value }, body });
          await turn.say(`(${status})`);
        }
      };

      expect(await post(ask("Go"))).toBe("200 (400)(413)");
    }));

  test("a request beyond the queue's length", () =>
    withProxy({ CURSORX_MAX_AGENTS: "1" }, async (post, cli) => {
      const held = Promise.withResolvers();
      cli.model = (turn) => held.promise.then(() => turn.say("Done."));
      const first = post(ask("First"));
      await until(() => cli.turns.length === 1);
      const leaving = new AbortController();
      const crowd = Array.from({ length: ENGINE_LIMITS.queueLength + 1 }, (_, index) =>
        post(ask(`Number ${index}`), leaving.signal).catch(() => "left"),
      );

      expect(await Promise.race(crowd)).toStartWith("503 128 requests are already waiting for Cursor.");
      leaving.abort();
      expect((await Promise.all(crowd)).filter((outcome) => outcome === "left")).toHaveLength(128);
      held.resolve();
      expect(await first).toBe("200 Done.");
    }));
});

describe.if(HAS_PROCESS_TABLE)("the shim", () => {
  test.each([
    ["deep", "[", "Pi's request is nested more than 128 levels deep."],
    ["wide", "{},", "Pi's request holds more than 2 million values."],
  ])("refuses a request that is too %s under its own id, and carries on", async (_, unit, message) => {
    await using cli = standIn();
    await using shim = await ShimClient.start(cli);
    using _cap = memoryCap(shim.child.process, CAP_MB);
    shim.child.write(`{"protocol":1,"id":1,"type":"turn","context":[${unit.repeat(20 * MB)}\n`);
    // The client takes the first reply with the id 1 for that of its own first request.
    const { closing } = await shim.request({ type: "resume", card: "none" });

    expect(closing).toEqual({ type: "error", message });
    expect((await new ShimSession(shim).prompt("Hello")).text).toBe("You said: Hello");
  });

  test("ends at a line that is too long, with the cause, and takes Cursor with it", async () => {
    await using cli = standIn();
    await using shim = await ShimClient.start(cli);
    using _cap = memoryCap(shim.child.process, CAP_MB);
    await new ShimSession(shim).prompt("Hello");
    shim.child.write(Buffer.alloc(MAX_LINE_BYTES + 1, "x"));

    expect(await shim.child.process.exited).toBe(1);
    expect(await shim.child.stderr).toContain("Pi sent a request of over 128 MB.");
    expect(cli.living()).toEqual([]);
  });
});
