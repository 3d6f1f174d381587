import { expect, test } from "bun:test";
import { AgentTurn } from "../../src/agent/turn.ts";
import { CursorxError } from "../../src/core/errors.ts";

test("a breach of the fence is reported even if the turn was cancelled while a hook was at work", async () => {
  const abort = new AbortController();
  const breach = { type: "error", error: new CursorxError("fence_breached", "It ran.") };
  const loop = {
    leg: [{ type: "permission", request: { kind: "fetch", title: "Fetch" }, answer() {} }, breach],
    finish: async () => ({ end: breach, kept: "no", notRun: [], unshown: [] }),
  };
  const turn = new AgentTurn({
    keeper: { prompt: () => loop },
    prompt: [],
    hooks: { onPermission: () => new Promise(() => abort.abort()) },
    signal: abort.signal,
    background: () => ({ messages: [] }),
    onKept() {},
    onEvent() {},
  }).run();

  expect((await turn.next()).value.type).toBe("permission");
  expect(await turn.next()).toEqual({ done: true, value: breach });
});
