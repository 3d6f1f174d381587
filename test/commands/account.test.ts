import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { cursorx } from "../support/binary.ts";
import { driven } from "../support/driven.ts";

const KEY = "key_0123456789";

test("login, status, models and logout, with the user's Cursor configuration left alone", async () => {
  await using run = driven({ quirks: { signedOut: true } });
  const config = run.put("home/.cursor/cli-config.json", "{}");
  const command = (...args) => cursorx(args, { env: run.cli.env });
  const signedOut = { exitCode: 3, stderr: expect.stringContaining("cursorx login") };

  expect(await command("status")).toMatchObject(signedOut);
  expect(await command("login")).toMatchObject({
    exitCode: 0,
    stdout: expect.stringMatching(/^https:.*loginDeep\S+$/m),
  });
  expect((await command("status")).stdout).toMatch(/^Cursor CLI 2026\.\S+ at \S+\nSigned in as user@example.com\n$/);
  expect((await command("models")).stdout).toMatch(/^gpt-5.5 +GPT-5.5 +272k 1m +none low medium high xhigh +fast$/m);
  expect(JSON.parse((await command("models", "--json")).stdout)).toMatchObject({ source: "cache" });
  expect(JSON.parse((await command("models", "--json", "--refresh")).stdout)).toMatchObject({ source: "account" });
  expect(await command("logout")).toMatchObject({ exitCode: 0 });
  expect(await command("models")).toMatchObject({ ...signedOut, stdout: expect.stringContaining("auto") });
  expect([readFileSync(config, "utf8"), run.profiles(), run.cli.living()]).toEqual(["{}", [], []]);
});

test.each([
  [{}, 0, { signedIn: true, credentials: "api_key" }],
  [{ invalidKeys: [KEY] }, 3, { signedIn: false, error: { code: "signed_out" } }],
  [{ offline: true }, 1, { error: { code: "network" } }],
])("status tries a key itself, and never shows it (%j)", async (quirks, exitCode, report) => {
  await using run = driven({ quirks: { signedOut: true, ...quirks } });
  const outcome = await cursorx(["status", "--json"], { env: { ...run.cli.env, CURSOR_API_KEY: KEY } });
  expect([outcome.exitCode, JSON.parse(outcome.stdout)]).toMatchObject([exitCode, report]);
  expect(JSON.stringify([outcome, run.cli.processes.map(({ argv }) => argv)])).not.toContain(KEY);
});

test("status --json leaves no control bare for a terminal to obey", async () => {
  await using run = driven();
  const missing = "odd\x9b31m";
  const { stdout } = await cursorx(["status", "--json"], { env: { ...run.cli.env, CURSOR_AGENT_PATH: missing } });
  expect(JSON.parse(stdout).error.message).toContain(missing);
  expect(stdout).not.toContain("\x9b");
});

test("logout acts on the stored login even with a key set, and says that the key still works", async () => {
  await using run = driven();
  const { stderr } = await cursorx(["logout"], { env: { ...run.cli.env, CURSOR_API_KEY: KEY } });
  expect(stderr).toContain("CURSOR_API_KEY is still set");
  expect(run.cli.processes[0].env).not.toContainAnyKeys(["CURSOR_API_KEY", "AGENT_CLI_CREDENTIAL_STORE"]);
});

test("a login that fails says why", async () => {
  await using run = driven({ quirks: { offline: true } });
  const stderr = expect.stringContaining("Failed to reach");
  expect(await cursorx(["login"], { env: run.cli.env })).toMatchObject({ exitCode: 1, stderr });
});

test("status on a build that has no --format says to update", async () => {
  await using run = driven();
  const script = `#!/bin/sh\n[ "$2" ] && { echo "error: unknown option '$2'" >&2; exit 1; }\nexec ${run.cli.path} "$@"\n`;
  const env = { ...run.cli.env, CURSOR_AGENT_PATH: run.put("old", script, 0o755) };
  expect((await cursorx(["status"], { env })).stderr).toContain("cursor-agent update");
});

test("models shows every option that Cursor lists, and the aliases", async () => {
  await using run = driven({ quirks: { autoSmart: true } });
  const { stdout } = await cursorx(["models"], { env: { ...run.cli.env, CURSORX_ALIASES: "haiku=auto-cost" } });
  expect(stdout).toMatch(/^auto +Auto .* optimize_for=intelligence\|balanced\*\|cost$[^]*^haiku +auto-cost$/m);
});

test.each(["status", "login", "logout", "models"])("%s without the CLI says how to get it", async (name) => {
  await using run = driven();
  const outcome = await cursorx([name], { env: { HOME: run.cli.home } });
  expect(outcome).toMatchObject({ exitCode: 3, stderr: expect.stringContaining("https://cursor.com/cli") });
});
