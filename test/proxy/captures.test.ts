/** Requests that real Codex and real Claude Code sent. */
import { describe, expect, test } from "bun:test";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { rig } from "../support/rig.ts";
import { CAPTURES } from "../support/shared-material.ts";
import { DONE, say, scriptedProxy, START } from "./scripted-proxy.ts";

function capturesOf(host) {
  const folder = join(CAPTURES, host);
  return new Map(
    readdirSync(folder).map((name) => [Number.parseInt(name), JSON.parse(readFileSync(join(folder, name), "utf8"))]),
  );
}

function send({ url, token }, { method, path, headers, body }) {
  const init = {
    method,
    headers: { ...headers, authorization: `Bearer ${token}` },
    body: body && JSON.stringify(body),
  };
  return fetch(url + path, init);
}

describe.skipIf(!CAPTURES)("every captured request is answered, as a turn unless it is listed here:", () => {
  test.each([
    ["codex", { 15: "200", 18: "200", 24: "200 summary", 26: "200 summary" }],
    [
      "claude-code",
      {
        6: "402 aside",
        12: "200",
        15: "200",
        21: "200",
        23: "200 summary",
        27: "200 aside",
        28: "200 aside",
        29: "200",
        30: "200",
      },
    ],
  ])("%s", async (host, exceptions) => {
    await using proxy = scriptedProxy([START, say("Done."), DONE]);
    const others = {};
    for (const [number, capture] of capturesOf(host)) {
      const { status } = await send(proxy, capture);
      const outcome = [status, proxy.requests.pop()?.kind].join(" ").trim();
      if (outcome !== "200 turn") others[number] = outcome;
    }
    expect(others).toEqual(exceptions);
    expect(proxy.logged.filter((line) => line.includes("Left out"))).toEqual([]);
  });
});

describe.skipIf(!CAPTURES)("a captured conversation", () => {
  /** Resolves to the session of each prompt, by its number. `model` gives the replies that the next capture shows. */
  async function replay(host, numbers, model) {
    const captures = capturesOf(host);
    await using proxy = await rig({ model });
    for (const number of numbers) await (await send(proxy, captures.get(number))).text();
    const sessions = [...new Set(proxy.cli.turns.map(({ sessionId }) => sessionId))];
    return proxy.cli.turns.map(({ sessionId }) => sessions.indexOf(sessionId));
  }
  const saying =
    (...answers) =>
    (turn) =>
      turn.say(answers.shift() ?? "Done.");

  test.each([
    ["codex", "a resume, new instructions and a model switch, until a fork", [7, 8, 9, 10], saying(), [0, 0, 0, 1]],
    ["claude-code", "a resume, new instructions and a model switch", [8, 9, 10], saying(), [0, 0, 0]],
    ["claude-code", "a title, a suggestion and a side question", [14, 12, 15, 28, 16], saying("Wrote it."), [0, 1, 0]],
  ])("of %s keeps its session through %s", async (host, _, numbers, model, sessions) => {
    expect(await replay(host, numbers, model)).toEqual(sessions);
  });

  test("of Claude Code keeps its session when a prompt is merged into the one that failed", async () => {
    const captures = capturesOf("claude-code");
    const opening = structuredClone(captures.get(31));
    opening.body.messages.length = 2;
    await using proxy = await rig({
      model: (turn) => (proxy.cli.turns.length === 2 ? turn.fail("Upgrade your plan to continue") : turn.say("Done.")),
    });
    for (const capture of [opening, captures.get(31), captures.get(32)]) await (await send(proxy, capture)).text();

    expect([proxy.cli.turns.length, proxy.sessions()]).toEqual([3, 1]);
  });
});
