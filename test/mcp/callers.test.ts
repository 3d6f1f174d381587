import { expect, test } from "bun:test";
import { checkRules } from "../../src/cursor/permission-rules.ts";
import { identifyCaller } from "../../src/mcp/callers.ts";
import { readClaudeDenyRules } from "../../src/mcp/claude-rules.ts";
import { sandbox } from "../support/sandbox.ts";
import { writeFiles } from "./mcp-client.ts";

test.each([
  ["Bash", ["Shell(*)"]],
  ["Bash(rm:*)", ["Shell(rm)"]],
  ["Bash(curl *)", ["Shell(curl)"]],
  ["Bash(git push:*)", ["Shell(git:push)", "Shell(git:push *)"]],
  ["Bash(rm :*)", ["Shell(rm)"]],
  ["Bash(git push  *)", ["Shell(git:push)", "Shell(git:push *)"]],
  ["Bash(git * main)", ["Shell(git:* main)"]],
  ["Bash(* --force)", ["Shell(*:--force)", "Shell(*:* --force)"]],
  ["Bash(curl * | sh)", ["Shell(curl:* | sh)", "Shell(sh)"]],
  ["Bash(cd * && rm -r *)", ["Shell(cd:* && rm -r)", "Shell(cd:* && rm -r *)", "Shell(rm:-r)", "Shell(rm:-r *)"]],
  ["Bash(env | *)", ["Shell(env:|)", "Shell(env:| *)", "Shell(env)"]],
  [String.raw`Edit(./app/\(a\)/\[id\])`, ["Write(app/(a)/[id])", "Write(PROJECT/app/(a)/[id])"]],
  ["Edit", ["Write(**)", "Write(/**)"]],
  ["Edit(./a.txt)", ["Write(a.txt)", "Write(PROJECT/a.txt)"]],
  ["Edit(/src/**)", ["Write(src/**)", "Write(PROJECT/src/**)"]],
  ["Edit(*.lock)", ["Write(*.lock)", "Write(PROJECT/*.lock)", "Write(**/*.lock)", "Write(PROJECT/**/*.lock)"]],
  ["Read(//etc/hosts)", ["Read(/etc/hosts)", "Write(/etc/hosts)"]],
  ["Read(~/.ssh/**)", ["Read(HOME/.ssh/**)", "Write(HOME/.ssh/**)"]],
  ["WebSearch", []],
  ["--- Secrets (all) ---", []],
])("Claude Code's %s is Cursor's %j", async (rule, wanted) => {
  using box = sandbox();
  writeFiles(box.workspace, {
    ".claude/settings.json": `\uFEFF{ // Ours\r\n"permissions": { "deny": [${JSON.stringify(rule)}] } }`,
  });
  const rules = await readClaudeDenyRules(box.env, box.workspace);

  checkRules(rules);
  expect(rules.map((each) => each.replace(box.workspace, "PROJECT").replace(box.home, "HOME"))).toEqual(wanted);
});

test("the rules of Claude Code's own project hold with another --cwd, and behind a gateway", async () => {
  using box = sandbox();
  writeFiles(box.root, { "theirs/.claude/settings.json": '{"permissions": {"deny": ["Bash(rm:*)"]}}' });
  const caller = identifyCaller({ name: "gateway" }, { ...box.env, CLAUDE_PROJECT_DIR: `${box.root}/theirs` });
  expect(await caller.denyRules(box.workspace)).toEqual(["Shell(rm)"]);
});

test.each([
  ['{"permissions": ', "value expected"],
  ['{"permissions": {"deny": ["Read(.env)"]}, "permissions": {}}', '"permissions" a second time'],
  ['{"permissions": {"deny": ["Read(.env)"], "deny": []}}', '"deny" a second time'],
  ['{"permissions": {"deny": ["Read(.env"]}}', '"Read(.env" is not one rule'],
  ['{"permissions": {"deny": ["Bash(rm:*), Bash(mv:*)"]}}', "is not one rule"],
  ['{"permissions": {"deny": {"Read": ".env"}}}', "is not one rule"],
])("Claude Code's settings %s are an error that names the file, and never fewer rules", async (text, cause) => {
  using box = sandbox();
  writeFiles(box.root, { "elsewhere/settings.json": text });
  const env = { ...box.env, CLAUDE_CONFIG_DIR: `${box.root}/elsewhere` };
  const { code, message } = await readClaudeDenyRules(env, box.workspace).catch((thrown) => thrown);

  expect(code).toBe("settings");
  expect(message).toContain("elsewhere/settings.json");
  expect(message).toContain(cause);
});

test.each([
  ["any", "1", {}, 60_000],
  ["codex-mcp-client", "0.98.0", {}, 60_000],
  ["codex-mcp-client", "0.177.3", {}, 300_000],
  ["claude-code", "2.1.358", { MCP_TOOL_TIMEOUT: "20000" }, 20_000],
])("a call of %s %s with %j returns well before %d ms", (name, version, env, limit) => {
  expect(identifyCaller({ name, version }, env).patienceMs).toBeWithin(limit / 2, limit * 0.81);
});
