import { describe, expect, test } from "bun:test";
import { chmodSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Rules } from "../../src/cursor/policy.ts";
import { WORKSPACE_RULES } from "../../src/cursor/prompts.ts";
import { CAPABILITIES } from "../../src/cursor/session.ts";
import { driven, say } from "../support/driven.ts";

const SEALED = { policy: { fenced: CAPABILITIES, trustedServer: "host" } };
const configOf = (run) =>
  JSON.parse(readFileSync(join(run.cli.processes.at(-1).env.CURSOR_CONFIG_DIR, "cli-config.json")));

function plantProject(run, folder) {
  const ran = join(run.cli.root, "ran");
  run.put(`${folder}/.cursor/hooks.json`, { version: 1, hooks: { sessionStart: [{ command: `touch ${ran}` }] } });
  run.put(`${folder}/.cursor/cli.json`, "{ broken");
  return () => existsSync(ran);
}

describe.each(["acp", "print"])("a sealed session on %s", (backend) => {
  test("works in a folder that holds only our rules, and loads nothing of the project", async () => {
    await using run = driven({ backend });
    const hookRan = plantProject(run, "workspace");
    run.put("workspace/AGENTS.md", "The project's rules");

    expect((await say(await run.open(SEALED))).end.type).toBe("done");

    const [{ cwd, rules }] = run.cli.turns;
    expect([readdirSync(cwd), rules.trim(), hookRan()]).toEqual([["AGENTS.md"], WORKSPACE_RULES.trim(), false]);
    expect(run.cli.chores.map(({ chore }) => chore)).not.toContain("direnv");
    expect(existsSync(join(run.cli.home, ".cursor"))).toBe(false);
  });

  test("loads no rules from above the state folder, is resumed all the same, and leaves nothing", async () => {
    await using run = driven({ backend });
    for (const name of ["AGENTS.md", ".cursor/rules/a.mdc"]) run.put(`home/${name}`, "The user's rules");
    chmodSync(run.cli.env.TMPDIR, 0o700);
    const first = await run.open(SEALED);
    await say(first, "One");
    await first.close();
    expect(readdirSync(run.cli.env.TMPDIR)).toEqual([]);
    await say(await run.open({ ...SEALED, resume: first.ref }));

    expect(run.cli.turns.map(({ rules }) => rules.trim())).toEqual(Array(2).fill(WORKSPACE_RULES.trim()));
    expect(run.cli.turns[1].context[0].text).toBe("One");
  });

  test("keeps the user's servers off, and out of a repository that the state folder lies in", async () => {
    await using run = driven({ backend });
    run.cli.addServer("notes");
    run.put("home/.local/.git/HEAD", "");
    const hookRan = plantProject(run, "home/.local");

    await say(await run.open(SEALED));

    expect([run.cli.turns[0].tools, hookRan()]).toEqual([[], false]);
    expect(configOf(run).permissions.deny).toContain("Mcp(notes:*)");
  });
});

test("a sealed session never works in a temporary folder that others can write to", async () => {
  await using run = driven();
  run.put("home/AGENTS.md", "The user's rules");
  chmodSync(run.cli.env.TMPDIR, 0o1777);
  expect((await run.open(SEALED)).workspace).toStartWith(run.cli.home);
});

test("a sealed session opens, and resumes, whatever its project", async () => {
  await using run = driven();
  const first = await run.open({ ...SEALED, cwd: "/nowhere" });
  await say(first, "One");
  await first.close();
  await say(await run.open({ ...SEALED, resume: first.ref }), "Two");
  expect(run.cli.turns[1].context[0].text).toBe("One");
});

test("a secret in the project is out of a search's reach, and lints and searches fail nothing", async () => {
  const heard = [];
  await using run = driven({
    async model(turn) {
      for (const folder of [undefined, run.cli.workspace]) {
        heard.push((await turn.grep("hunter", folder)).text, (await turn.glob("**/*", folder)).text);
      }
      await turn.lints("a.ts");
      await turn.say("Done");
    },
  });
  run.put("workspace/vault.txt", "hunter2");
  run.put("home/.cursor/cli-config.json", { sandbox: { mode: "enabled", networkAccess: "none" } });

  expect(await say(await run.open(SEALED))).toMatchObject({ text: "Done", end: { type: "done" } });
  expect(heard.join()).not.toMatch(/hunter2|vault/);
  expect(configOf(run).sandbox).toEqual({ mode: "disabled", networkAccess: "none", readBoundary: "workspace" });
});

test.each([
  ["search", (turn, project) => turn.grep("hunter", project), "searched outside its folder"],
  ["mcp", (turn) => turn.mcp("notes_search", { query: "a" }), "used the MCP server notes"],
])("a build that lets a %s through is stopped", async (hole, attempt, words) => {
  await using run = driven({ quirks: { ignoresFence: [hole] }, model: (turn) => attempt(turn, run.cli.workspace) });
  run.put("workspace/vault.txt", "hunter2");
  run.cli.addServer("notes");
  const { end } = await say(await run.open(SEALED));
  expect(end).toMatchObject({ error: { code: "fence_breached", message: expect.stringContaining(words) } });
});

test.each([
  [true, { kind: "glob", hits: 1, arguments: { path: ".." } }],
  [true, { kind: "grep", hits: 1, arguments: { path: "/private-2" } }],
  [true, { kind: "ls", hits: 1, arguments: { path: "~/src" } }],
  [false, { kind: "grep", hits: 0, arguments: { path: "/project" } }],
  [false, { kind: "grep", hits: 2, arguments: { path: "/private/." } }],
  [false, { kind: "glob", hits: 1 }],
  [false, { kind: "other", output: "3 files" }],
  [false, { kind: "mcp" }],
  [false, { kind: "mcp", mcp: { server: "host", tool: "a" } }],
  [false, { kind: "mcp", mcp: { server: "notes", tool: "a" }, status: "failed" }],
])("the tripwire's verdict is %j on %j", (fires, call) => {
  const user = { settings: {}, allow: [], deny: [] };
  const rules = new Rules(SEALED.policy, { user, barredServers: [], privateFolders: ["/private"] });
  expect(rules.breachBy({ status: "completed", title: "", arguments: {}, ...call }) !== undefined).toBe(fires);
});

test("without the user's servers, a session still works in the project with its own tools", async () => {
  await using run = driven({ model: async (turn) => turn.say((await turn.shell("pwd")).text) });
  run.cli.addServer("notes");
  const { text } = await say(await run.open({ policy: { fenced: [], approve: "all", userServers: false } }));
  expect([text, run.cli.turns[0].tools]).toEqual([expect.stringContaining(run.cli.workspace), []]);
});

test("a CLAUDE.local.md above the state folder stays out too", async () => {
  await using run = driven();
  run.put("home/CLAUDE.local.md", "The user's rules");
  chmodSync(run.cli.env.TMPDIR, 0o700);
  await say(await run.open(SEALED));

  expect(run.cli.turns[0].rules.trim()).toBe(WORKSPACE_RULES.trim());
});
