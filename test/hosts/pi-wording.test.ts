/** Puts our error wording to the very code with which each Pi decides to retry or compact. */
import { describe, expect, test } from "bun:test";
import { join } from "node:path";
import { CursorxError } from "../../src/core/errors.ts";
import { wordForPi } from "../../src/pi/error-wording.ts";
import { hostFolder } from "../support/pinned-hosts.ts";

type Judge = (message: object) => boolean;

const CAUSES = [
  "Rate limit exceeded: too many requests (429).",
  "Error: [unavailable] HTTP 503 Service Unavailable, upstream connect error",
  "Internal server error. Please retry your request.",
  "The model is overloaded, or currently experiencing high demand.",
  "Cursor timed out; the timeout was 600 s.",
  "The Cursor CLI (pid 15003) was terminated and ended without a reply.",
  "write EPIPE, read ECONNRESET, getaddrinfo ENOTFOUND, socket hang up",
  "Network error: connection lost. HTTP/2 stream failed, fetch failed.",
  "Provider returned error: stream was interrupted",
  "The budget of 500 prompts in an hour is spent.",
  "The prompt is too long for the context window: too many tokens.",
];

describe.each([
  ["pi-1.11", "@earendil-works"],
  ["pi-1.10", "@earendil-works"],
  ["pi-0.73", "@mariozechner"],
  ["pi-0.53", "@mariozechner"],
])("%s", (version, scope) => {
  async function reaction(errorMessage: string) {
    const load = <Module>(path: string) =>
      import(join(hostFolder(version), "node_modules", scope, path)) as Promise<Module>;
    const { isContextOverflow } = await load<{ isContextOverflow: Judge }>("pi-ai/dist/utils/overflow.js");
    const { AgentSession } = await load<{ AgentSession: { prototype: { _isRetryableError: Judge } } }>(
      "pi-coding-agent/dist/core/agent-session.js",
    );
    const message = { stopReason: "error", errorMessage, usage: { input: 0, cacheRead: 0 } };
    if (isContextOverflow(message)) return "compacts";
    return AgentSession.prototype._isRetryableError.call({ _modelForMessage() {} }, message) ? "retries" : "stops";
  }

  test("retries what is safe to retry", async () => {
    for (const code of ["network", "rate_limited", "crashed"] as const) {
      expect(await reaction(wordForPi(new CursorxError(code, "It went wrong.", { retryable: true })))).toBe("retries");
    }
  });

  test("stops at any other error, whatever it says", async () => {
    for (const cause of CAUSES) {
      expect([cause, await reaction(wordForPi(new CursorxError("failed", cause)))]).toEqual([cause, "stops"]);
      expect(await reaction(wordForPi(new CursorxError("network", cause, { retryable: true }), true))).toBe("stops");
    }
  });

  test("compacts on an overflow, whatever it says", async () => {
    for (const cause of CAUSES) {
      expect(await reaction(wordForPi(new CursorxError("context_overflow", cause)))).toBe("compacts");
    }
  });
});
