import { expect, test } from "bun:test";
import { ECHO_SERVER, launched, sharedScenarios } from "./launched-host.ts";
import { CLAUDE_OFFLINE } from "./offline.ts";

const ALLOWED = ["--allowedTools", "Bash,Edit,Read,Agent,mcp__demo"];

const claude = {
  ...CLAUDE_OFFLINE,
  ask: (prompt, flags = []) => ["-p", prompt, ...flags, ...ALLOWED],
  askReadOnly: (prompt) => ["-p", prompt],
  resume: (prompt) => claude.ask(prompt, ["-c"]),
  withMcp: ["--mcp-config", JSON.stringify({ mcpServers: { demo: ECHO_SERVER } })],
  withSmallContext: ["--settings", JSON.stringify({ env: { CLAUDE_CODE_AUTO_COMPACT_WINDOW: "100000" } })],
  settingsFor: (url) => [
    ".claude/settings.json",
    JSON.stringify({ model: "theirs", env: { ANTHROPIC_BASE_URL: url, HTTP_PROXY: url, NO_PROXY: "", no_proxy: "" } }),
  ],
  shell: (turn, command) => turn.mcp("Bash", { command }),
  async edit(turn, path, before, after) {
    await turn.mcp("Read", { file_path: path });
    await turn.mcp("Edit", { file_path: path, old_string: before, new_string: after });
  },
  look: (turn, path) => turn.mcp("Read", { file_path: path }),
  delegate: (turn, prompt) =>
    turn.mcp("Agent", { description: "Look", prompt, subagent_type: "Explore", model: "haiku" }),
  compactAndAsk: (box, prompt) => box.run(claude.resume("/compact")).then(() => box.run(claude.resume(prompt))),
};

sharedScenarios(claude);

test.each([
  ["gpt-5.6-sol", 272_000],
  ["gpt-5.6-sol@1m", 1_000_000],
  ["claude-opus-5-5", 300_000],
])("knows that %s holds %d tokens", async (model, contextWindow) => {
  await using box = launched(claude, { model: (turn) => turn.say("Hello.") });
  const { stdout } = await box.run(claude.ask("Hi", ["--output-format", "json"]), ["--model", model]);

  expect(Object.values(JSON.parse(stdout).modelUsage)).toMatchObject([{ contextWindow }]);
  expect(box.cli.turns[0].model.id).toBe(model.replace("@1m", ""));
});

test("keeps the user's own --settings beside ours", async () => {
  await using box = launched(claude, { model: (turn) => turn.say("Hello.") });
  await box.run(claude.ask("Hi", ["--settings", JSON.stringify({ permissions: { deny: ["Write"] } })]));

  const tools = box.cli.turns[0].tools.map(({ name }) => name);
  expect(tools).toContain("Bash");
  expect(tools).not.toContainAnyValues(["Write", "ToolSearch"]);
});

test("compacts when Cursor says that the context is full", async () => {
  await using box = launched(claude, { model: (turn) => turn.say("Noted.") });
  await box.run(claude.ask("Remember #heron"));
  box.cli.model = (turn) => {
    if (turn.tools.length === 0) return turn.say("<summary>They spoke of #birds.</summary>");
    return turn.prompt.includes("#birds") ? turn.say("Roomy again.") : turn.fail("Error: prompt is too long");
  };

  expect((await box.run(claude.resume("Go on"))).stdout).toContain("Roomy again.");
});
