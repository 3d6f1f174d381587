import { describe, expect, test } from "bun:test";
import { CAPABILITIES } from "../../src/cursor/session.ts";
import { driven, finalCalls, say } from "../support/driven.ts";

const SEARCHING = { policy: { fenced: CAPABILITIES, webSearch: true } };

describe.each(["acp", "print"])("a sealed session on %s", (backend) => {
  const results = [];
  const model = async (turn) => {
    results.length = 0;
    for (const use of [() => turn.search("bun 2"), () => turn.fetch("https://example.com"), () => turn.shell("true")]) {
      results.push((await use()).ok);
    }
    await turn.say("Done");
  };

  test("with `webSearch` searches the web, and can still neither fetch nor run a command", async () => {
    await using site = driven({ backend, model });
    const turn = await say(await site.open(SEARCHING));

    expect(results).toEqual([true, false, false]);
    expect(finalCalls(turn)[0]).toMatchObject({
      kind: "search",
      status: "completed",
      arguments: { searchTerm: "bun 2" },
    });
    const sources = backend === "print" ? [{ url: "https://example.com/", title: "bun 2" }] : undefined;
    expect(finalCalls(turn)[0].sources).toEqual(sources);
    expect(turn.all("done")).toHaveLength(1);
  });

  test("without it does not search", async () => {
    await using site = driven({ backend, model });
    await say(await site.open({ policy: { fenced: CAPABILITIES } }));

    expect(results).toEqual([false, false, false]);
  });
});

test.each([
  ["search", "Web search: bun 2", "allow"],
  ["fetch", "Web Search: bun 2", "allow"],
  ["search", 'grep "key"', "reject"],
  ["fetch", "Fetch https://example.com/web search", "reject"],
])("an unannounced request of the kind %s, titled %s, gets %s", async (kind, title, answer) => {
  let reply;
  const options = ["allow", "reject"].map((verb) => ({ optionId: verb, kind: `${verb}_once` }));
  await using site = driven({
    async model(turn) {
      const toolCall = { toolCallId: "web_search_0", kind, title };
      reply = await turn.request("session/request_permission", { sessionId: turn.sessionId, toolCall, options });
      await turn.say("Done");
    },
  });
  await say(await site.open(SEARCHING));

  expect(reply.result.outcome.optionId).toBe(answer);
});
