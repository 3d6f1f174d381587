import { expect, test } from "bun:test";
import { standIn } from "../support/stand-in/stand-in.ts";
import { until } from "../support/waiting.ts";
import { agentOn } from "./fixtures.ts";

test("a breach of the fence is reported even if the turn was cancelled while a hook was at work", async () => {
  const asked = Promise.withResolvers();
  await using cli = standIn({
    quirks: { ignoresFence: ["write"] },
    model: (turn) => Promise.all([turn.fetch("https://example.com"), asked.promise.then(() => turn.write("a", "b"))]),
  });
  const abort = new AbortController();
  async function onPermission() {
    asked.resolve();
    await until(() => cli.living().length === 0);
    abort.abort();
    await new Promise(() => {});
  }

  const prompt = agentOn(cli, { readOnly: true, hooks: { onPermission } }).prompt("Go", { signal: abort.signal });

  await expect(prompt).rejects.toMatchObject({ code: "fence_breached" });
});
