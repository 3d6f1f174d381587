/** A compaction in real Codex and real Claude Code is written by the session that holds the history. */
import { expect, test } from "bun:test";
import { launched } from "./launched-host.ts";
import { CLAUDE_OFFLINE, CODEX_OFFLINE } from "./offline.ts";

const CODEX = [...CODEX_OFFLINE, "-c", "model_auto_compact_token_limit=70000"];
const EXEC = ["exec", "--skip-git-repo-check", "Go"];
const WINDOW = JSON.stringify({ env: { CLAUDE_CODE_AUTO_COMPACT_WINDOW: "100000" } });

test.each([
  ["Codex", { name: "codex" }, [...CODEX, ...EXEC], "exec_command", "cmd"],
  [
    "Codex, remotely,",
    { name: "codex" },
    [...CODEX, "-c", 'model_providers.cursorx.name="OpenAI"', ...EXEC],
    "exec_command",
    "cmd",
  ],
  ["Claude Code", CLAUDE_OFFLINE, ["-p", "Go", "--settings", WINDOW, "--allowedTools", "Bash"], "Bash", "command"],
])("%s compacts in mid-turn without sending the history again", async (_, host, args, shell, field) => {
  await using box = launched(host, {
    async model(turn) {
      if (turn === box.cli.turns[1]) return turn.say("<summary>The #summary.</summary>");
      if (turn.prompt.includes("#summary")) return turn.say("Roomy again.");
      for (let round = 1; round < 30; round++) {
        const { text } = await turn.mcp(shell, { [field]: `seq -f round${round}-%g 2000` });
        if (!text.includes(`round${round}-`)) return;
      }
    },
  });

  expect((await box.run(args)).stdout).toContain("Roomy again.");
  const [first, summary, after] = box.cli.turns;
  expect([box.cli.turns.length, summary.sessionId]).toEqual([3, first.sessionId]);
  expect(summary.prompt).not.toContain("round1-");
  expect(after.sessionId).not.toBe(first.sessionId);
});
