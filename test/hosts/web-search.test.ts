/** Cursor's web search in real Codex and real Claude Code, under each one's own setting. */
import { describe, expect, test } from "bun:test";
import { cursorx } from "../support/binary.ts";
import { launched } from "./launched-host.ts";
import { CLAUDE_OFFLINE, CODEX_OFFLINE } from "./offline.ts";

describe("Codex", () => {
  test.each([
    ["by default", [], true],
    ["unless it is switched off", ["-c", 'web_search="disabled"'], false],
  ])("searches and shows the search %s", async (_, settings, ran) => {
    await using box = launched(
      { name: "codex" },
      { model: async (turn) => turn.say(`Ran: ${(await turn.search("grey heron")).ok}`) },
    );
    const { stdout } = await box.run([
      ...CODEX_OFFLINE,
      ...settings,
      "exec",
      "--skip-git-repo-check",
      "--json",
      "Look it up",
    ]);

    expect(stdout).toContain(`Ran: ${ran}`);
    expect(/"type":"web_search".*"query":"grey heron"/.test(stdout)).toBe(ran);
  });
});

describe("Claude Code's WebSearch", () => {
  /** Resolves to what the conversation's model was told. `searcher` answers the request that the tool makes. */
  async function search(flags, searcher) {
    let result, own;
    await using box = launched(CLAUDE_OFFLINE, {
      async model(turn) {
        if (turn.tools.length === 0) return searcher(turn);
        own = await turn.search("by itself");
        result = await turn.mcp("WebSearch", { query: "grey heron" });
        await turn.say("Done.");
      },
    });
    await box.run(["-p", "Look it up", ...flags]);
    expect(own.ok).toBe(false);
    const { stdout: logs } = await cursorx(["logs"], { env: box.cli.env, cwd: box.cli.workspace });
    return { result, logs, prompts: box.cli.turns.length };
  }
  const ALLOWED = ["--allowedTools", "WebSearch"];
  const searching = (turn) => turn.search("grey heron").then(() => turn.say("Herons #wade."));

  test("gets Cursor's search, which the logs name", async () => {
    const { result, logs, prompts } = await search(ALLOWED, searching);
    expect([result.ok, result.text, prompts]).toEqual([true, expect.stringContaining("#wade"), 2]);
    expect(logs).toMatch(/\bsearch\b/);
  });

  test("gets no answer from memory as its results", async () => {
    const { result, prompts } = await search(ALLOWED, (turn) => turn.say("Herons #wade."));
    expect([result.text, prompts]).toEqual([expect.stringContaining("ran no web search"), 2]);
    expect(result.text).not.toContain("#wade");
  });

  test("needs Claude Code's permission", async () => {
    expect(await search([], searching)).toMatchObject({ result: { ok: false }, prompts: 1 });
  });
});
