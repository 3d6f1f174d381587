import { expect, test } from "bun:test";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { ECHO_SERVER, launched, sharedScenarios } from "./launched-host.ts";
import { CODEX_OFFLINE } from "./offline.ts";
import { Tui } from "./run-tui.ts";

// Its sandbox would make /tmp writable, and put an empty .git there while a command runs.
const OWN_FOLDERS = ["-c", "sandbox_workspace_write.exclude_slash_tmp=true"];
const exec = (sandbox = "workspace-write") => [...OWN_FOLDERS, "exec", "--skip-git-repo-check", "-s", sandbox];

const codex = {
  name: "codex",
  ask: (prompt, settings = []) => [...CODEX_OFFLINE, ...settings, ...exec(), prompt],
  askReadOnly: (prompt) => [...CODEX_OFFLINE, ...exec("read-only"), prompt],
  resume: (prompt) => [...CODEX_OFFLINE, ...exec(), "resume", "--last", prompt],
  withMcp: Object.entries({ ...ECHO_SERVER, default_tools_approval_mode: "approve", required: true }).flatMap(
    ([key, value]) => ["-c", `mcp_servers.demo.${key}=${JSON.stringify(value)}`],
  ),
  withSmallContext: ["-c", "model_auto_compact_token_limit=70000"],
  settingsFor: (url) => [
    ".codex/config.toml",
    `model = "theirs"\nmodel_provider = "theirs"\n${["theirs", "cursorx"].map((id) => `[model_providers.${id}]\nname = "x"\nbase_url = "${url}"\n`).join("")}`,
  ],
  shell: (turn, cmd) => turn.mcp("exec_command", { cmd }),
  edit: (turn, path, before, after) =>
    turn.mcp("apply_patch", {
      input: `*** Begin Patch\n*** Update File: ${path}\n@@\n-${before}\n+${after}\n*** End Patch\n`,
    }),
  look: (turn, path) => turn.mcp("view_image", { path }),
  async delegate(turn, message) {
    const { text } = await turn.mcp("multi_agent_v1__spawn_agent", { message });
    await turn.mcp("multi_agent_v1__wait_agent", { targets: [/"agent_id":"([^"]+)"/.exec(text)[1]] });
  },
  compactAndAsk: (box, prompt) => box.run(["-c", "model_auto_compact_token_limit=15000", ...codex.resume(prompt)]),
};

sharedScenarios(codex);

test("knows the account's models with their context sizes, and takes our base instructions", async () => {
  await using box = launched(codex, { model: (turn) => turn.say("Hello.") });
  const { models } = JSON.parse((await box.run([...CODEX_OFFLINE, "debug", "models"])).stdout);
  expect(models.find(({ slug }) => slug === "gpt-5.6-sol@1m")).toMatchObject({
    context_window: 1_000_000,
    max_context_window: 1_000_000,
    default_reasoning_level: "medium",
  });

  expect((await box.run(codex.ask("Hi"), ["--model", "gpt-5.6-sol"])).output).not.toContain("metadata");
  const [{ prompt, tools }] = box.cli.turns;
  expect(prompt).toContain("The user works with you through Codex");
  expect(tools.map(({ name }) => name)).toContainValues(["exec_command", "apply_patch"]);
});

test("gets bare JSON for --output-schema, after a tool round", async () => {
  await using box = launched(codex, {
    async model(turn) {
      await codex.shell(turn, "true");
      await turn.say('Here it is:\n```json\n{"a": "b"}\n```');
    },
  });
  const schema = join(box.cli.root, "schema.json");
  writeFileSync(schema, JSON.stringify({ type: "object", required: ["a"] }));

  expect((await box.run([...codex.ask("Go"), "--output-schema", schema])).stdout).toBe('{"a": "b"}\n');
});

test("does not ask again for an answer that was cut off at a limit", async () => {
  await using box = launched(codex, { model: (turn) => turn.say("Half").then(() => turn.stop("max_tokens")) });

  expect((await box.run(codex.ask("Go"))).output).toContain("Half");
  expect(box.cli.turns).toHaveLength(1);
});

test("tells the model how to call apply_patch and write_stdin, in its first message", async () => {
  await using box = launched(codex, { model: (turn) => turn.say("Hello.") });
  await box.run(codex.ask("Hi"));

  const [{ prompt, tools }] = box.cli.turns;
  const patch = tools.find(({ name }) => name === "apply_patch");
  expect(patch.description).toContain("argument `input`");
  expect(patch.description).not.toContain("JSON");
  expect(prompt).toContain(tools.find(({ name }) => name === "write_stdin").description);
});

test("hands the model a /goal, and the thread goes on in the same session", async () => {
  await using box = launched(codex, {
    async model(turn) {
      if (box.cli.turns.length > 1) return turn.say("Still here.");
      await turn.mcp("goals__update_goal", { status: "complete" });
      await turn.say("The goal is met.");
    },
  });
  const { home, workspace } = box.cli;
  await Bun.write(join(home, ".codex/config.toml"), `[projects."${workspace}"]\ntrust_level = "trusted"\n`);
  await using tui = await Tui.open(box.cli, ["codex", "--", ...CODEX_OFFLINE, ...OWN_FOLDERS], "auto");

  await tui.enter("/goal make the tests pass #heron", "The goal is met.");
  await tui.enter("And now #egret", "Still here.");
  expect(box.cli.turns.map(({ prompt }) => prompt.match(/#(?:heron|egret)/)?.[0])).toEqual(["#heron", "#egret"]);
  expect(box.sessions()).toBe(1);
});

test("gives a subagent of multi_agent_v2 its task, and its parent the answer, for one prompt each", async () => {
  await using box = launched(codex, {
    async model(turn) {
      if (turn !== box.cli.turns[0]) return turn.say(turn.prompt.includes("#bird") ? "It is a #heron." : "What task?");
      await turn.mcp("collaboration__spawn_agent", {
        task_name: "bird",
        message: "Find the #bird",
        fork_turns: "none",
      });
      await turn.mcp("collaboration__wait_agent", {});
      await turn.say(JSON.stringify(turn.context).includes("#heron") ? "The parent knows." : "No answer.");
    },
  });

  expect((await box.run(codex.ask("Delegate", ["--enable", "multi_agent_v2"]))).stdout).toContain("The parent knows.");
  expect([box.sessions(), box.cli.turns.length]).toEqual([2, 2]);
});

test("compacts under a provider named OpenAI, and goes on from the summary", async () => {
  await using box = launched(codex, {
    model: (turn) => turn.say(turn.prompt.includes("Write that summary") ? "They spoke of #birds." : "Noted."),
  });
  const named = ["-c", 'model_providers.cursorx.name="OpenAI"'];
  await box.run(codex.ask("Remember #heron", named));
  const small = ["-c", "model_auto_compact_token_limit=15000"];

  expect(await box.run([...named, ...small, ...codex.resume("Go on #after")])).toMatchObject({ exitCode: 0 });
  expect(box.cli.turns).toHaveLength(3);
  expect(box.cli.turns[2].prompt).toMatch(/#birds[^]*#after/);
});
