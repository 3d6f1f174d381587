import { expect, test } from "bun:test";
import { chmodSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { DoctorOptions } from "../../../src/setup/doctor/doctor.ts";
import { hostFilePath, renderHostFile } from "../../../src/setup/host-files.ts";
import { type Quirks, standIn } from "../../support/stand-in/stand-in.ts";
import { checkIn, doctor, HOST_FILE, idsWith, INSTALLATION, leftBehind } from "./examining.ts";

const NO_HOSTS = ["pi", "opencode"];
const NONE_RUN = ["codex", "claude"];
const NONE_DELEGATE = ["codex-mcp", "claude-mcp"];
const NO_CLI = { CURSOR_AGENT_PATH: "/nowhere/cursor-agent" };
const SETTINGS = ".config/cursorx/config.json";
const save = (cli, path, text) => Bun.write(join(cli.home, path), text);

test("a sound set-up passes every check, for no prompt, and nothing is left behind", async () => {
  await using cli = standIn();
  for (const host of ["pi", "opencode"] as const) await Bun.write(hostFilePath(host, cli.env), HOST_FILE);

  const report = await doctor(cli);

  expect(idsWith("passed", report).join(" ")).toBe(
    "settings cursor-config tools hooks state temp git pi opencode failures cli version login acp models mcp",
  );
  expect(report).toMatchObject({ ok: true, checks: { length: 20 } });
  expect(cli.turns).toEqual([]);
  expect(leftBehind(cli)).toEqual([]);
});

interface Fault extends Pick<DoctorOptions, "limits"> {
  fault: string;
  quirks?: Quirks;
  env?: Record<string, string>;
  files?: Record<string, string>;
  fails: string;
  saying: RegExp;
  skips: string[];
}

const FAULTS: Fault[] = [
  {
    fault: "a mistyped setting",
    files: { [SETTINGS]: '{"modle":"auto"}' },
    fails: "settings",
    saying: /modle.*model/,
    skips: ["tools", "models", "mcp"],
  },
  {
    fault: "a damaged Cursor configuration",
    files: { ".cursor/cli-config.json": '{"permissions":' },
    fails: "cursor-config",
    saying: /~\/.cursor\/cli-config.json/,
    skips: ["tools", "login", "acp", "models", "mcp"],
  },
  {
    fault: "a file in place of the state folder",
    files: { ".local/state/cursorx": "" },
    fails: "state",
    saying: /XDG_STATE_HOME/,
    skips: ["login", "acp", "models", "mcp"],
  },
  {
    fault: "a missing temp folder",
    env: { TMPDIR: "/nowhere/tmp" },
    fails: "temp",
    saying: /TMPDIR/,
    skips: ["version", "login", "acp", "models", "mcp"],
  },
  {
    fault: "a missing CLI",
    env: NO_CLI,
    fails: "cli",
    saying: /CURSOR_AGENT_PATH/,
    skips: ["version", "login", "acp", "models", "mcp"],
  },
  {
    fault: "a CLI that hangs at its start",
    quirks: { hangsOn: "start" },
    limits: { requestMs: 200 },
    fails: "version",
    saying: /--version/,
    skips: ["login", "acp", "models", "mcp"],
  },
  { fault: "no login", quirks: { signedOut: true }, fails: "login", saying: /cursorx login/, skips: ["models", "mcp"] },
  {
    fault: "an invalid key",
    quirks: { invalidKeys: ["key_revoked"] },
    env: { CURSOR_API_KEY: "key_revoked" },
    fails: "login",
    saying: /key is invalid/,
    skips: ["models", "mcp"],
  },
  {
    fault: "a build without ACP",
    quirks: { noAcp: true },
    fails: "acp",
    saying: /cursor-agent update/,
    skips: ["mcp"],
  },
  {
    fault: "a handshake that never comes",
    quirks: { hangsOn: "initialize" },
    limits: { startMs: 200 },
    fails: "acp",
    saying: /handshake in 200 ms/,
    skips: ["mcp"],
  },
  { fault: "no network", quirks: { offline: true }, fails: "models", saying: /network/, skips: ["mcp"] },
  { fault: "no models", quirks: { accounts: { "*": [] } }, fails: "models", saying: /no models/, skips: ["mcp"] },
  {
    fault: "a model that the account lacks",
    env: { CURSORX_MODEL: "composer-2.4" },
    fails: "models",
    saying: /Did you mean composer-2.5/,
    skips: ["mcp"],
  },
  {
    fault: "a build that drops MCP servers",
    quirks: { ignoresMcp: "entirely" },
    limits: { greetingMs: 50 },
    fails: "mcp",
    saying: /never contacted.*update/,
    skips: [],
  },
  {
    fault: "a session that never opens",
    quirks: { hangsOn: "session/new" },
    limits: { checkMs: 200 },
    fails: "mcp",
    saying: /did not finish in 200 ms/,
    skips: [],
  },
  {
    fault: "a deny rule that covers the bridge",
    files: { ".cursor/cli-config.json": '{"permissions":{"deny":["Mcp(*:*)"]}}' },
    fails: "mcp",
    saying: /Mcp\(\*:\*\)/,
    skips: [],
  },
];

test.each(FAULTS)("$fault fails $fails and no other check", async ({ fails, saying, skips, ...broken }) => {
  await using cli = standIn({ quirks: broken.quirks });
  for (const [path, text] of Object.entries(broken.files ?? {})) await save(cli, path, text);

  const report = await doctor(cli, { env: broken.env, limits: broken.limits });

  const { title, detail, hint } = checkIn(report, fails);
  expect([report.ok, idsWith("failed", report)]).toEqual([false, [fails]]);
  expect(`${detail} ${hint}`).toMatch(saying);
  expect(hint).toMatch(/\S/);
  expect(idsWith("skipped", report).sort()).toEqual([...NO_HOSTS, ...NONE_RUN, ...NONE_DELEGATE, ...skips].sort());
  for (const id of skips) expect(checkIn(report, id).detail).toContain(title);
  expect(cli.living()).toEqual([]);
});

test("a version that is not Cursor's and an open state folder are warnings, and stop nothing", async () => {
  await using cli = standIn({ quirks: { version: "grok 0.2.106" } });
  const state = join(cli.home, ".local/state/cursorx");
  mkdirSync(state, { recursive: true });
  chmodSync(state, 0o755);

  const report = await doctor(cli);

  expect([report.ok, idsWith("warning", report), idsWith("skipped", report)]).toEqual([
    true,
    ["state", "version"],
    [...NO_HOSTS, "codex", "codex-mcp", "claude", "claude-mcp"],
  ]);
});

test("an old build, Claude Code's hooks and an alias that leads nowhere are named in warnings", async () => {
  await using cli = standIn({ quirks: { version: "2026.08.11-e8db854" } });
  const hooks = ["~/bin/notify.sh --token hunter2", "TOKEN=a/hunter2 curl"].map((command) => ({
    type: "command",
    command,
  }));
  await save(cli, ".claude/settings.json", JSON.stringify({ hooks: { Stop: [{ hooks }], PreToolUse: [] } }));

  const report = await doctor(cli, { env: { CURSORX_ALIASES: "haiku=composer-2.5,old=composer-1" } });

  expect([report.ok, idsWith("warning", report)]).toEqual([true, ["hooks", "version", "models"]]);
  expect(checkIn(report, "hooks").detail).toEndWith("may fire twice: Stop (notify.sh).");
  expect(checkIn(report, "version").detail).toContain("before 2026.09.02");
  expect(checkIn(report, "models").detail).toEndWith("account: old.");
});

test("a user with MCP servers or deny rules in Cursor learns which mode uses them", async () => {
  await using cli = standIn();
  cli.addServer("notes");
  await save(cli, ".cursor/cli-config.json", '{"permissions":{"deny":["Shell(rm)"]}}');
  const toolsUnder = async (env) => checkIn(await doctor(cli, { env: { ...NO_CLI, ...env } }), "tools");

  const [usual, cursors] = [await toolsUnder({}), await toolsUnder({ CURSORX_TOOLS: "cursor" })];

  expect([usual.status, cursors.status]).toEqual(["warning", "passed"]);
  expect(usual.detail).toMatch(/MCP servers \(notes\) and deny rules do not apply in those programs/);
  expect(usual.detail).toStartWith("In the REPL and in scripts, Cursor does.");
  expect(cursors.detail).toContain("with your MCP servers (notes) and deny rules");
});

test("Codex, Claude Code and git are looked for on the PATH, and asked for their version", async () => {
  await using cli = standIn();
  writeFileSync(join(cli.root, "bin/codex"), "#!/bin/sh\necho codex-cli 0.177.3", { mode: 0o755 });
  writeFileSync(join(cli.root, "bin/claude"), "#!/bin/sh\nexit 1", { mode: 0o755 });

  const report = await doctor(cli, { env: { ...NO_CLI, PATH: join(cli.root, "bin") } });

  expect(NONE_RUN.map((id) => checkIn(report, id))).toMatchObject([
    { status: "passed", detail: expect.stringMatching(/0\.177\.3\. `cursorx run codex` starts/) },
    { status: "warning" },
  ]);
  expect(checkIn(report, "git")).toMatchObject({ status: "warning", detail: expect.stringContaining("undone") });
});

test("on Windows, a state folder whose path leaves Cursor no room fails", async () => {
  await using cli = standIn();
  const pathUnder = async (name) =>
    checkIn(
      await doctor(cli, { platform: "win32", env: { ...NO_CLI, XDG_STATE_HOME: join(cli.root, name) } }),
      "store-path",
    );

  expect((await pathUnder("short")).status).toBe("passed");
  expect(await pathUnder("long".repeat(40))).toMatchObject({
    status: "failed",
    hint: expect.stringContaining("XDG_STATE_HOME"),
  });
});

test("a rival extension in Pi is named", async () => {
  await using cli = standIn();
  await Bun.write(hostFilePath("pi", cli.env), HOST_FILE);
  await save(cli, ".pi/agent/settings.json", '{"packages":["npm:@netandreus/pi-cursor-provider"]}');

  const check = checkIn(await doctor(cli, { env: NO_CLI }), "pi");

  expect(check).toMatchObject({ status: "warning", hint: expect.stringContaining("pi-cursor-provider") });
});

test("a user of the print backend does not need ACP", async () => {
  await using cli = standIn({ quirks: { noAcp: true } });

  const report = await doctor(cli, { flags: { backend: "print" } });

  expect([report.ok, idsWith("warning", report)]).toEqual([true, ["acp"]]);
  expect(checkIn(report, "mcp")).toMatchObject({ status: "skipped", detail: expect.stringContaining("--live") });
});

test("the models come from the account, although the cache is fresh", async () => {
  await using cli = standIn();
  await doctor(cli);
  cli.quirks = { accounts: { "*": ["default"] } };

  expect(checkIn(await doctor(cli), "models").detail).toStartWith("1 on the account");
});

test.each([
  ["is from cursorx 0.0.1", renderHostFile("", { ...INSTALLATION, version: "0.0.1" })],
  ["starts /opt/old, not this cursorx", renderHostFile("", { ...INSTALLATION, command: ["/opt/old"] })],
  ["differs from what this cursorx installs", `${HOST_FILE}// edited`],
  ["is damaged, or was not written by cursorx", "// mine"],
])("a host's file fails if it %s", async (fault, text) => {
  await using cli = standIn();
  await Bun.write(hostFilePath("pi", cli.env), text);
  await Bun.write(hostFilePath("opencode", cli.env), HOST_FILE);
  await Bun.write(hostFilePath("opencode", cli.env, cli.workspace), text);

  const report = await doctor(cli, { env: NO_CLI });

  const detail = expect.stringContaining(fault);
  expect(NO_HOSTS.map((id) => checkIn(report, id))).toMatchObject([
    { status: "failed", detail, hint: expect.stringContaining("`cursorx install pi`") },
    { status: "failed", detail, hint: expect.stringContaining("`cursorx install opencode --local`") },
  ]);
});

test("a host's file is still current with a byte-order mark and CRLF, and open-cursor beside it is a warning", async () => {
  await using cli = standIn();
  await Bun.write(hostFilePath("pi", cli.env), `\ufeff${HOST_FILE.replaceAll("\n", "\r\n")}`);
  await Bun.write(hostFilePath("opencode", cli.env), HOST_FILE);
  await save(cli, ".config/opencode/opencode.json", '{"plugin":["cursor-acp"]}');

  const report = await doctor(cli, { env: NO_CLI });

  expect(NO_HOSTS.map((id) => checkIn(report, id))).toMatchObject([
    { status: "passed" },
    { status: "warning", hint: expect.stringContaining('remove "cursor-acp"') },
  ]);
});

test.each([
  '{"token":"hunter2 hunter2"}',
  '{"token":hunter2hunter2}',
  '{"token" "hunter2hunter2"}',
  '{"token":"hunter2hunter2","backend":"no"}',
])("the broken settings %s do not give the token away", async (text) => {
  await using cli = standIn();
  await save(cli, SETTINGS, text);

  const report = await doctor(cli, { env: NO_CLI });

  expect(checkIn(report, "settings").status).toBe("failed");
  expect(JSON.stringify(report)).not.toContain("hunter2");
});
