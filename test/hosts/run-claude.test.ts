/** What surrounds a turn in the real Claude Code. */
import { expect, test } from "bun:test";
import { readdirSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { latestRows } from "../../src/engine/journal-queries.ts";
import { cursorx } from "../support/binary.ts";
import { hostCommand } from "../support/pinned-hosts.ts";
import { KEY } from "../support/terminal.ts";
import { until } from "../support/waiting.ts";
import { launched, writeHomeFile } from "./launched-host.ts";
import { numberedAnswers, readHomeFile, resumeArguments, Tui } from "./run-tui.ts";

const SETTINGS = ".claude/settings.json";
const OWN_SETTINGS = '{"model":"opus",  "theme":"dark"}';

function claude(options = {}) {
  const host = { name: "claude", env: { CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" } };
  const box = launched(host, options);
  const { cli } = box;
  cli.model = options.model ?? numberedAnswers(cli);
  const projects = { [cli.workspace]: { hasTrustDialogAccepted: true } };
  writeHomeFile(cli, ".claude.json", JSON.stringify({ hasCompletedOnboarding: true, projects }));
  writeHomeFile(cli, SETTINGS, OWN_SETTINGS);
  return {
    ...box,
    open: (...args) => Tui.open(cli, ["claude", ...args], "for shortcuts"),
    run: (...args) => cursorx(["run", ...args], { env: cli.env, cwd: cli.workspace }),
    settings: () => readHomeFile(cli, SETTINGS),
    remembered: () => Bun.file(join(cli.home, ".local/state/cursorx/run/claude.json")).json(),
  };
}

test("a choice in /model is cursorx's to remember, and every other change of the settings stays", async () => {
  await using box = claude();
  {
    await using tui = await box.open("-m", "gpt-5.6-sol");
    await tui.enter("/model", "Medium effort");
    await tui.press(KEY.down, "❯ 14. GPT-5.6 Sol Fast");
    await tui.press(KEY.left, "Low effort");
    await tui.press("\r", "saved as your default");
    await until(async () => (await box.remembered().catch(() => ({}))).chosen);
    expect(box.settings()).toBe(OWN_SETTINGS);
    expect(await tui.ask("Hello")).toMatchObject({ id: "gpt-5.6-sol", options: { fast: "true", reasoning: "low" } });

    // As a plain `claude` would, meanwhile.
    const changed = '{"model":"claude-opus-5-5","theme":"light"}';
    writeHomeFile(box.cli, SETTINGS, changed);
    const folder = join(box.cli.home, ".local/state/cursorx/run");
    const record = join(folder, `claude.${tui.child.pid}.guard`);
    await until(async () => (await Bun.file(record).text()).includes('"model":"claude-opus-5-5"'));
    await tui.enter("/model default", "Switch model?");
    await tui.press("\r", "(default) and saved");
    await until(() => box.settings() === changed);
    await tui.quit();
    expect([box.settings(), readdirSync(folder)]).toEqual([changed, ["claude.json"]]);
  }

  await box.run("claude", "-p", "Hello");
  expect(box.cli.turns.at(-1).model).toMatchObject({ id: "gpt-5.6-sol", options: { fast: "true", reasoning: "low" } });
});

test.each(["a file", "a link"])("a choice by Alt+P is put back in %s, and the model's own edit stays", async (kind) => {
  await using box = claude({
    async model(turn) {
      await turn.mcp("Read", { file_path: target });
      await turn.mcp("Edit", { file_path: target, old_string: "opus", new_string: "sonnet" });
      await turn.say("Edited.");
    },
  });
  const file = join(box.cli.home, SETTINGS);
  const target = kind === "a link" ? join(box.cli.workspace, "dotfile.json") : file;
  renameSync(file, target);
  if (target !== file) symlinkSync(target, file);
  await using tui = await box.open("--allowedTools", "Read");

  await tui.press("\x1bp", "Select model");
  await tui.press("1", "saved as your default");
  await until(() => box.settings() === OWN_SETTINGS);

  await tui.enter("Make Sonnet my default", "Do you want to");
  await tui.press("\r", "Edited.");
  await tui.quit();
  expect(JSON.parse(box.settings()).model).toBe("sonnet");
});

test("a model that is typed in /model is compacted within its own size", async () => {
  await using box = claude();
  await using tui = await box.open("-m", "gpt-5.5");

  for (const [id, size] of Object.entries({ "claude-opus-5-5": "300k", "composer-2.5": "200k" })) {
    await tui.enter(`/model ${id}`, "saved as your default");
    await tui.enter("/context", `/${size} tokens`);
  }
  expect(box.cli.turns).toEqual([]);
});

test("a choice is put back and remembered although cursorx and Claude Code are killed", async () => {
  await using box = claude();
  {
    await using tui = await box.open();
    // A stopped cursorx cannot be the one that puts it back.
    await tui.enter("/model", "Select model");
    await tui.press(KEY.down, "❯ 3. Grok 4.7");
    tui.child.kill("SIGSTOP");
    await tui.press("\r", "saved as your default");
    await until(() => box.settings().includes("grok"));
  }

  await until(async () => (await box.remembered().catch(() => ({}))).chosen);
  expect(JSON.parse(box.settings())).toEqual(JSON.parse(OWN_SETTINGS));
  await box.run("claude", "-p", "Hello");
  expect(box.cli.turns.at(-1).model.id).toBe("grok-4.7");
});

test("names a session for nothing, has no /background, and prints a command that resumes on the chat's model", async () => {
  await using box = claude();
  await using tui = await box.open("-m", "claude-opus-5-5", "--effort", "high");
  await tui.ask("Fix the login bug, please");
  await tui.enter("/rename", "fix-the-login-bug");
  await tui.enter("/background", "Unknown command");
  const farewell = await tui.quit();
  expect(farewell[0]).toMatch(/^This run spent on Cursor: 1 prompt, 0 tool calls, [\d.]+ KB sent/);

  await using resumed = await Tui.open(box.cli, resumeArguments(farewell), "for shortcuts");
  expect(await resumed.ask("Go on")).toMatchObject({ id: "claude-opus-5-5", options: { effort: "high" } });
  await resumed.quit();
  expect([box.cli.turns.length, box.sessions()]).toEqual([2, 1]);

  await box.run("claude", "--resume", "fix-the-login-bug", "-p", "By name");
  expect(box.cli.turns[2].model).toMatchObject({ id: "claude-opus-5-5", options: { effort: "high" } });

  const { stdout } = await box.run("claude", "-c", "-p", "More", "--output-format", "json");
  expect(JSON.parse(stdout).modelUsage).toMatchObject({ "claude-5.5-opus": { contextWindow: 300_000 } });
  await box.run("claude", "-m", "composer-2.5", "-c", "-p", "More");
  expect(box.cli.turns.slice(3).map(({ model }) => model.id)).toEqual(["claude-opus-5-5", "composer-2.5"]);
});

test.each([
  ["default", "gpt-5.5", 272_000],
  ["claude-opus-5-5", "claude-opus-5-5", 300_000],
  ["claude-opus-5-5[1m]", "claude-opus-5-5", 1_000_000],
  ["opus", "grok-4.7", 256_000],
  ["opus[1M]", "grok-4.7", 256_000],
])("its own --model %s is %s, with %d tokens", async (name, id, contextWindow) => {
  await using box = claude();
  Object.assign(box.cli.env, { CURSORX_MODEL: "gpt-5.5", CURSORX_ALIASES: "opus=grok-4.7" });
  const { stdout } = await box.run("claude", "--", "--model", name, "-p", "Hi", "--output-format", "json");

  expect(Object.values(JSON.parse(stdout).modelUsage)).toMatchObject([{ contextWindow }]);
  expect(box.cli.turns[0].model.id).toBe(id);
});

test("an effort in the id outranks a saved one", async () => {
  await using box = claude();
  writeHomeFile(box.cli, SETTINGS, '{"effortLevel":"low"}');
  for (const id of ["gpt-5.5-high", "gpt-5.5"]) await box.run("claude", "-m", id, "-p", "Hi");

  expect(box.cli.turns.map(({ model }) => model.options.reasoning)).toEqual(["high", "low"]);
});

test.each([
  [{ ANTHROPIC_DEFAULT_HAIKU_MODEL: "composer-2.5" }, {}, "composer-2.5"],
  [{}, { ANTHROPIC_DEFAULT_HAIKU_MODEL: "composer-2.5" }, "composer-2.5"],
  [{ CURSORX_ALIASES: "haiku=composer-2.5", ANTHROPIC_DEFAULT_HAIKU_MODEL: "glm-5" }, {}, "composer-2.5"],
  [{}, { ANTHROPIC_DEFAULT_HAIKU_MODEL: "glm-5", CLAUDE_CODE_SUBAGENT_MODEL: "glm-5" }, "gpt-5.5"],
])("with the variables %j, and %j in its settings, a haiku subagent is %s", async (variables, env, id) => {
  const task = { description: "Look", prompt: "Look", subagent_type: "Explore", model: "haiku" };
  await using box = claude({
    async model(turn) {
      if (turn === box.cli.turns[0]) await turn.mcp("Agent", task);
      await turn.say("Done.");
    },
  });
  Object.assign(box.cli.env, variables);
  writeHomeFile(box.cli, SETTINGS, JSON.stringify({ env }));
  await box.run("claude", "-m", "gpt-5.5", "-p", "Delegate");

  expect(latestRows(box.cli.env, 9).filter(({ purpose }) => purpose === "subagent")).toMatchObject([{ model: id }]);
});

test("the model's commands get the user's own URL, key and script, and nothing of ours", async () => {
  let seen;
  await using box = claude({
    async model(turn) {
      ({ text: seen } = await turn.mcp("Bash", { command: "env | grep -e ^ANTHROPIC -e ^MINE -e ^CURSORX | sort" }));
      await turn.say("Seen.");
    },
  });
  const script = join(box.cli.root, "mine.sh");
  writeFileSync(script, "export MINE=1\n");
  Object.assign(box.cli.env, { ANTHROPIC_API_KEY: `it's "$mine"`, CLAUDE_ENV_FILE: script });
  writeHomeFile(box.cli, SETTINGS, '{"env":{"ANTHROPIC_BASE_URL":"http://127.0.0.1:9"}}');
  await box.run("claude", "-p", "Look", "--allowedTools", "Bash");

  expect(seen.match(/^\w+=.*/gm)).toEqual([
    `ANTHROPIC_API_KEY=it's "$mine"`,
    "ANTHROPIC_BASE_URL=http://127.0.0.1:9",
    "MINE=1",
  ]);
});

test("--version and `mcp list` need no login, and --bg is refused, also by its path", async () => {
  await using box = claude({ quirks: { signedOut: true } });

  expect(await box.run("claude", "--version")).toMatchObject({
    exitCode: 0,
    stdout: expect.stringContaining("Claude Code"),
  });
  expect((await box.run("claude", "mcp", "list")).stdout).toContain("No MCP servers");
  const refused = await box.run(hostCommand("claude")[0], "--", "--bg", "task");
  expect(refused).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("cursorx -p --detach") });
  expect(box.cli.processes).toEqual([]);
});
