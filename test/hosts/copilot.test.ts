import { expect, test } from "bun:test";
import { join } from "node:path";
import { hostFolder } from "../support/pinned-hosts.ts";
import { ECHO_SERVER, launched, sharedScenarios } from "./launched-host.ts";
import { numberedAnswers, resumeArguments, Tui } from "./run-tui.ts";

const copilot = {
  name: "copilot",
  // It unpacks 235 MB into its cache, which the tests therefore share.
  env: {
    COPILOT_OFFLINE: "true",
    COPILOT_AUTO_UPDATE: "false",
    COPILOT_PKG_CACHE_HOME: join(hostFolder("copilot"), "cache"),
  },
  ask: (prompt, flags = []) => ["--allow-all-tools", ...flags, "-p", prompt],
  askReadOnly: (prompt) => ["-p", prompt],
  resume: (prompt) => copilot.ask(prompt, ["--continue"]),
  withMcp: ["--additional-mcp-config", JSON.stringify({ mcpServers: { demo: { ...ECHO_SERVER, tools: ["*"] } } })],
  echoTool: "demo-shout",
  settingsFor: (url) => [
    ".copilot/providers.json",
    JSON.stringify({ providers: [{ name: "theirs", baseUrl: url }], models: [{ id: "m", provider: "theirs" }] }),
  ],
  shell: (turn, command) => turn.mcp("bash", { command, description: "Run" }),
  edit: (turn, path, before, after) => turn.mcp("edit", { path, old_str: before, new_str: after }),
  delegate: (turn, prompt) => turn.mcp("task", { name: "look", description: "Look", prompt, agent_type: "explore" }),
  compactAndAsk: (box, prompt) => box.run(copilot.resume("/compact")).then(() => box.run(copilot.resume(prompt))),
};

sharedScenarios(copilot);

test("in its TUI, the command that cursorx prints resumes on the chat's model, unless -m is given", async () => {
  await using box = launched(copilot, {});
  box.cli.model = numberedAnswers(box.cli);
  box.cli.env.COPILOT_ALLOW_ALL = "true";
  await using tui = await Tui.open(box.cli, ["copilot", "-m", "gpt-5.5-high"], "commands");
  expect(await tui.ask("Hello")).toMatchObject({ id: "gpt-5.5", options: { reasoning: "high" } });
  const [, ...resume] = resumeArguments(await tui.quit());

  await box.run(copilot.ask("Go on", resume));
  await box.run(copilot.ask("Go on", resume), ["-m", "composer-2.5"]);
  expect(box.cli.turns.map(({ model }) => model.id)).toEqual(["gpt-5.5", "gpt-5.5", "composer-2.5"]);
});
