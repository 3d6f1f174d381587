import { expect, test } from "bun:test";
import { once } from "node:events";
import { AgentTurn } from "../../src/agent/turn.ts";
import { CursorxError } from "../../src/core/errors.ts";

test("a breach of the fence is reported even if the turn was cancelled while a hook was at work", async () => {
  const abort = new AbortController();
  const aborted = once(abort.signal, "abort");
  const breach = { type: "error", error: new CursorxError("fence_breached", "It ran.") };
  const loop = {
    leg: [{ type: "permission", request: { kind: "fetch", title: "Fetch" }, answer() {} }, breach],
    finish: () => aborted.then(() => ({ end: breach, kept: "no", notRun: [], unshown: [] })),
  };
  const session = {
    setup: { hooks: { onPermission: () => new Promise(() => abort.abort()) } },
    keeper: {},
    lacking: () => ({ messages: [] }),
    prompt: () => loop,
  };
  const turn = new AgentTurn(session, {
    earlier: [],
    record: { prompt: [], reply: [] },
    checkpoints: { now() {} },
    signal: abort.signal,
  }).run();

  expect((await turn.next()).value.type).toBe("permission");
  expect(await turn.next()).toEqual({ done: true, value: breach });
});
