import { expect, test } from "bun:test";
import { chmodSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import type { DoctorOptions } from "../../../src/setup/doctor/doctor.ts";
import { hostFilePath, renderHostFile } from "../../../src/setup/host-files.ts";
import { type Quirks, standIn } from "../../support/stand-in/stand-in.ts";
import { checkIn, doctor, HOST_FILE, idsWith, INSTALLATION, leftBehind } from "./examining.ts";

const NO_HOSTS = ["pi", "opencode"];
const NO_CLI = { CURSOR_AGENT_PATH: "/nowhere/cursor-agent" };
const SETTINGS = ".config/cursorx/config.json";
const save = (cli, path, text) => Bun.write(join(cli.home, path), text);

test("a sound set-up passes every check, for no prompt, and nothing is left behind", async () => {
  await using cli = standIn();
  for (const host of ["pi", "opencode"] as const) await Bun.write(hostFilePath(host, cli.env), HOST_FILE);

  const report = await doctor(cli);

  expect(idsWith("passed", report).join(" ")).toBe(
    "settings cursor-config state temp pi opencode cli version login acp models mcp",
  );
  expect(report).toMatchObject({ ok: true, checks: { length: 12 } });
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
    skips: ["models", "mcp"],
  },
  {
    fault: "a damaged Cursor configuration",
    files: { ".cursor/cli-config.json": '{"permissions":' },
    fails: "cursor-config",
    saying: /~\/.cursor\/cli-config.json/,
    skips: ["login", "acp", "models", "mcp"],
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
  { fault: "a build without ACP", quirks: { noAcp: true }, fails: "acp", saying: /backend print/, skips: ["mcp"] },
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
    limits: { rehearsalMs: 200 },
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
  expect(idsWith("skipped", report)).toEqual([...NO_HOSTS, ...skips]);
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
    NO_HOSTS,
  ]);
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
