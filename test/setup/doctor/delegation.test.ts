import { expect, test } from "bun:test";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { checkDelegation } from "../../../src/setup/doctor/delegation-checks.ts";
import { writeFiles } from "../../mcp/mcp-client.ts";
import { sandbox } from "../../support/sandbox.ts";

const servers = (command = "env") => ({ mcpServers: { worker: { command, args: ["cursorx", "mcp"] } } });
const claude = (config) => ({ "home/.claude.json": JSON.stringify(config) });
const codex = (more = "") => ({
  "home/.codex/config.toml": `\uFEFF# Mine\r\n[mcp_servers.worker]\r\ncommand = "env"\r\nargs = ["cursorx", "mcp"]\r\n${more}`,
});

test.each([
  ["claude", "skipped", "claude mcp add cursor", {}],
  ["claude", "skipped", "claude mcp add cursor", claude({ projects: { "/elsewhere": servers() } })],
  ["claude", "skipped", "claude mcp add cursor", claude({ mcpServers: { other: { command: "env", args: ["mcp"] } } })],
  ["claude", "skipped", "cannot be read", { "home/.claude.json": "{" }],
  ["claude", "passed", '"worker"', claude(servers())],
  ["claude", "passed", ".claude.json", claude({ history: "x".repeat(5e6), ...servers() })],
  ["claude", "passed", ".mcp.json", { "workspace/.mcp.json": JSON.stringify(servers()) }],
  ["claude", "warning", "/gone/bin is not found", claude(servers("/gone/bin"))],
  ["codex", "skipped", "codex mcp add cursor", {}],
  ["codex", "skipped", "switched off", codex("enabled = false")],
  ["codex", "skipped", "cannot be read", codex("key = sk-hunter2")],
  ["codex", "warning", "does not pass CURSOR_API_KEY", codex()],
  ["codex", "passed", "config.toml", codex('env_vars = ["CURSOR_API_KEY"]')],
])("delegation from %s is %s, with %p", async (host, status, words, files) => {
  using box = sandbox();
  writeFiles(box.root, files);
  const finding = await checkDelegation(host, { ...box.env, CURSOR_API_KEY: "key" }, box.workspace);

  expect(finding).toMatchObject({ status, detail: expect.stringContaining(words) });
  expect(JSON.stringify(finding)).not.toContain("hunter2");
});

test("a pipe in the place of Codex's settings does not hold the doctor up", async () => {
  using box = sandbox();
  mkdirSync(join(box.workspace, ".codex"));
  Bun.spawnSync(["mkfifo", join(box.workspace, ".codex", "config.toml")]);
  expect((await checkDelegation("codex", box.env, box.workspace)).detail).toContain("cannot be read");
});
