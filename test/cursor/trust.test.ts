import { describe, expect, test } from "bun:test";
import { existsSync, readdirSync } from "node:fs";
import { join, relative } from "node:path";
import { rememberTrust, untrustedHooks } from "../../src/cursor/trust.ts";
import { projectData } from "../../src/cursor/user-config.ts";
import { driven, say } from "../support/driven.ts";

const ASKING = { policy: { fenced: ["shell", "write"] } };
const HOOKS = { hooks: { Stop: [{ hooks: [{ type: "command", command: "true" }] }] } };

function plantHook(run) {
  const ran = join(run.cli.root, "ran");
  const hooks = { sessionStart: [{ command: `touch ${ran}` }] };
  return { file: run.put("workspace/.cursor/hooks.json", { version: 1, hooks }), hasRun: () => existsSync(ran) };
}

function trustInCursor(run, folder, workspacePath = folder) {
  const marker = join(projectData(join(run.cli.home, ".cursor"), folder), ".workspace-trusted");
  run.put(relative(run.cli.root, marker), { workspacePath });
}

describe.each(["acp", "print"])("on %s", (backend) => {
  test("Cursor starts in a project with hooks only once it is trusted, and no trust is left with it", async () => {
    await using run = driven({ backend });
    const { file, hasRun } = plantHook(run);
    await expect(run.open(ASKING)).rejects.toMatchObject({ code: "untrusted", message: expect.stringContaining(file) });
    expect([run.cli.processes, run.profiles()]).toEqual([[], []]);

    await say(await run.open({ policy: { ...ASKING.policy, trust: true } }));
    expect(hasRun()).toBe(true);
    expect(readdirSync(run.cli.home, { recursive: true }).filter((path) => /^\.cursor.*trusted/.test(path))).toEqual(
      [],
    );
    await expect(run.open(ASKING)).rejects.toMatchObject({ code: "untrusted" });
  });
});

test("print mode keeps the servers that the user approved for an untrusted project", async () => {
  await using run = driven({ backend: "print" });
  run.cli.addServer("notes", { project: true });
  const data = projectData(join(run.cli.home, ".cursor"), run.cli.workspace);
  run.put(relative(run.cli.root, join(data, "mcp-approvals.json")), ["notes"]);
  await say(await run.open(ASKING));
  expect([run.cli.turns[0].tools.map(({ server }) => server), readdirSync(data)]).toEqual([
    ["notes"],
    ["mcp-approvals.json"],
  ]);
});

test("hooks that appear between two turns of print mode do not run", async () => {
  await using run = driven({ backend: "print" });
  const session = await run.open(ASKING);
  await say(session);
  const { hasRun } = plantHook(run);
  expect([(await say(session)).end.error?.code, hasRun()]).toEqual(["untrusted", false]);
});

test.each([
  [true, "workspace/.cursor/hooks.json", {}],
  [true, "workspace/.claude/settings.json", { enabledPlugins: { "a@b": false, "c@d": true } }],
  [false, "workspace/.claude/settings.json", { hooks: { Stop: [] } }],
  [false, "workspace/.claude/settings.json", { enabledPlugins: { "a@b": false } }],
  [false, "workspace/.cursor/settings.json", { plugins: { lint: { enabled: false } } }],
  [true, "workspace/inner/.claude/settings.json", HOOKS],
  [true, "workspace/.claude/settings.local.json", "{ broken"],
  [true, "workspace/.cursor/settings.json", { plugins: { lint: { enabled: true } } }],
  [false, "workspace/.claude/settings.json", { permissions: {}, hooks: {} }],
  [false, "home/.cursor/hooks.json", HOOKS],
  [false, ".cursor/hooks.json", HOOKS],
])("in a repository's subfolder, the need of trust is %j for %s", async (needed, name, content) => {
  await using run = driven();
  run.put("workspace/.git/HEAD", "");
  const [cwd, file] = [join(run.put("workspace/inner/a", ""), ".."), run.put(name, content)];
  const expected = needed ? { project: run.cli.workspace, files: [file] } : undefined;
  expect(await untrustedHooks(run.cli.env, cwd)).toEqual(expected);
  expect(await untrustedHooks(run.cli.env, run.cli.home)).toBeUndefined();
});

test.each([
  [true, "in Cursor", (run, project) => trustInCursor(run, project)],
  [true, "in Cursor, for the folder above", (run, project) => trustInCursor(run, join(project, ".."))],
  [false, "in Cursor, for the home folder", (run) => trustInCursor(run, run.cli.home)],
  [false, "in Cursor, for a folder of the same slug", (run, project) => trustInCursor(run, project, run.cli.workspace)],
  [true, "to cursorx", (run, project) => rememberTrust(run.cli.env, project)],
  [false, "to cursorx, for the folder above", (run, project) => rememberTrust(run.cli.env, join(project, ".."))],
])("a project is trusted (%j) by trust given %s", async (trusted, _, give) => {
  await using run = driven();
  const project = join(run.put("home/src/app/.cursor/hooks.json", HOOKS), "../..");
  await give(run, project);
  expect((await untrustedHooks(run.cli.env, project)) === undefined).toBe(trusted);
});

test("approve all is trust when it is asked for, and not when it comes from Cursor's configuration", async () => {
  await using run = driven();
  plantHook(run);
  run.put("home/.cursor/cli-config.json", { approvalMode: "unrestricted" });
  await expect(run.open({ policy: { fenced: [] } })).rejects.toMatchObject({ code: "untrusted" });
  expect((await run.open({ policy: { fenced: [], approve: "all" } })).alive).toBe(true);
});
