import { expect, test } from "bun:test";
import { runTurn } from "../../src/agent/turn.ts";
import { CursorxError } from "../../src/core/errors.ts";

test("a breach of the fence is reported even if the turn was cancelled while a hook was at work", async () => {
  const abort = new AbortController();
  const breach = { type: "error", error: new CursorxError("fence_breached", "It ran.") };
  const session = {
    async *prompt() {
      yield { type: "permission", request: { kind: "fetch", title: "Fetch" }, answer() {} };
      yield breach;
    },
  };
  const hooks = { onPermission: () => new Promise(() => abort.abort()) };
  const turn = runTurn({ session, parts: [], hooks, reply: [], conversationId: "a", signal: abort.signal });

  expect((await turn.next()).value.type).toBe("permission");
  expect(await turn.next()).toEqual({ done: true, value: breach });
});
